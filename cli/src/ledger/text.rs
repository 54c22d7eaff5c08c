//! Keeps text from outside harmless on a terminal and in a spreadsheet. Each form can be turned
//! back into the original.

/// Escapes what is not printable: control characters, bidirectional overrides and the like.
pub(super) fn printable(text: &str) -> String {
    // Every quote gains one backslash, which a reader of tables has no use for.
    text.escape_debug().to_string().replace("\\'", "'").replace("\\\"", "\"")
}

/// Quoted, so that no tag can pass for one of our labels.
pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(text))
}

/// Puts `'` before whatever a spreadsheet could take for a formula, number, date or boolean.
pub(super) fn to_cell(text: &str) -> String {
    const WORDS: &str = "true false january february march april may june july august september \
                         october november december";
    let text = printable(text);
    let word = text.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default().to_lowercase();
    let is_special = word.len() >= 3 && WORDS.split(' ').any(|known| known.starts_with(&word));
    if !text.is_empty() && (word.is_empty() || is_special) { format!("'{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_no_control_characters() {
        assert_eq!(printable("\x1b[2J\u{9b}\u{202e}\n\0\\"), r"\u{1b}[2J\u{9b}\u{202e}\n\0\\");
        assert_eq!(printable(r#"José's "店" \'"#), r#"José's "店" \\'"#);
    }

    #[test]
    fn a_spreadsheet_gets_only_text() {
        for risky in "=1+1 +1 -1 @SUM(A1) 007 1e5 12/03 ＝1 'a TRUE SEPT2 Mar-1 $5".split(' ') {
            assert_eq!(to_cell(risky), format!("'{risky}"));
        }
        assert_eq!(to_cell("\t=1"), r"'\t=1");
        assert_eq!(to_cell(" =1"), "' =1");
        for plain in ["alice", "invoice-007", "marco", "店1", ""] {
            assert_eq!(to_cell(plain), plain);
        }
    }
}
