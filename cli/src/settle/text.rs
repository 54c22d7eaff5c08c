//! A saved file as text, whichever program saved it.

use std::io::Read;

/// About two million rows of a receiver's export.
const MAX_LEN: u64 = 512 << 20;

/// Reads UTF-8, or UTF-16 with a byte order mark. Every line then ends in `\n`.
///
/// Other bytes, as a spreadsheet's local encoding makes of a tag, become U+FFFD. No condition or
/// amount can be mistaken for that.
pub(super) fn read(file: impl Read) -> Result<String, String> {
    let mut bytes = Vec::new();
    file.take(MAX_LEN + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 > MAX_LEN {
        return Err(
            "it is larger than 512 MiB; keep its header and the rows of this payee's tag".into()
        );
    }
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err("it is a workbook or an archive; save the sheet as CSV".into());
        }
        other => String::from_utf8_lossy(other).into_owned(),
    };
    if text.contains('\0') {
        return Err("it is not text in UTF-8, or in UTF-16 with a byte order mark".into());
    }
    // Files that were joined have a byte order mark each.
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{feff}', ""))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, []) = bytes.as_chunks() else { return Err("it is cut short".into()) };
    let units = pairs.iter().copied().map(unit);
    Ok(char::decode_utf16(units).map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
}
