//! Keeps text from outside whole in SQL. PostgreSQL's `text` cannot hold NUL, and SQLite's tools
//! stop at it.

pub(crate) fn to_sql(text: &str) -> String {
    if text.contains(['\\', '\0']) {
        text.replace('\\', r"\\").replace('\0', r"\0")
    } else {
        text.into()
    }
}

pub(crate) fn from_sql(stored: &str) -> String {
    if !stored.contains('\\') {
        return stored.into();
    }
    let parts: Vec<_> = stored.split(r"\\").map(|part| part.replace(r"\0", "\0")).collect();
    parts.join("\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_mix_of_backslash_nul_and_zero_survives_sql() {
        for mut digits in 0..4usize.pow(6) {
            let mut text = String::new();
            for _ in 0..6 {
                text += ["", "\\", "\0", "0"][digits % 4];
                digits /= 4;
            }
            assert!(!to_sql(&text).contains('\0'));
            assert_eq!(from_sql(&to_sql(&text)), text);
        }
    }
}
