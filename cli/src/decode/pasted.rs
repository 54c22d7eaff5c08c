//! From whatever was pasted or saved to a packet's bytes.
//!
//! The forms cannot be confused. Every packet starts with a byte from 1 to 14, so its hex starts
//! with `0` and its base64 with `A`, `B` or `D`.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use ilp_stream_tokio::packet::Packet;

use crate::input::{is_blank, trim};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(super) fn to_bytes(input: Vec<u8>) -> Result<Vec<u8>, String> {
    // Two of the type bytes are whitespace, so a raw ILP packet can pass for text.
    let is_raw = Packet::decode(input.clone().into()).is_ok();
    match as_text(&input).map(|text| from_text(&text)) {
        Some(Ok(bytes)) => Ok(bytes),
        Some(Err(why)) if !is_raw => Err(why),
        _ => Ok(input),
    }
}

/// UTF-8, or the UTF-16 that Windows tools write.
fn as_text(input: &[u8]) -> Option<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
        String::from_utf16(&units).ok()
    };
    let text = match input {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => String::from_utf8(input.into()).ok()?,
    };
    // DOS marks the end of a file with Ctrl-Z.
    let text = text.trim_end_matches('\x1a');
    text.chars().all(|c| !c.is_control() || c.is_whitespace()).then(|| text.into())
}

fn from_text(text: &str) -> Result<Vec<u8>, String> {
    let text = trim(text).trim_matches(|c| "\"'`“”‘’[]".contains(c));
    let text = trim(text.strip_prefix("<Buffer").map_or(text, |rest| rest.trim_end_matches('>')));
    let is_all_hex = text.chars().all(|c| c.is_ascii_hexdigit() || is_blank(c));
    if text.is_empty() {
        Err("the input is empty: give a packet as hex, base64 or raw bytes".into())
    } else if text.starts_with(['0', '\\']) || is_all_hex && !text.starts_with(['A', 'B', 'D']) {
        from_hex(text)
    } else {
        from_base64(text)
    }
}

fn from_hex(text: &str) -> Result<Vec<u8>, String> {
    let text = text.to_ascii_lowercase().replace("\\x", " 0x");
    let words = text.split(|c| is_blank(c) || matches!(c, ',' | ':' | '-'));
    let digits: String = words
        .map(|word| match word.strip_prefix("0x") {
            Some(digit) if digit.len() == 1 => format!("0{digit}"),
            digits => digits.unwrap_or(word).into(),
        })
        .collect();
    if let Some(stray) = digits.chars().find(|c| !c.is_ascii_hexdigit()) {
        return Err(format!("the input starts as hex, but has {stray:?} in it"));
    }
    hex::decode(&digits)
        .map_err(|_| format!("the hex has an odd number of digits ({})", digits.len()))
}

fn from_base64(text: &str) -> Result<Vec<u8>, String> {
    let standard = text.replace(is_blank, "").replace('-', "+").replace('_', "/");
    let is_stray = |c: &char| !c.is_ascii_alphanumeric() && !matches!(c, '+' | '/' | '=');
    if let Some(stray) = standard.chars().find(is_stray) {
        return Err(format!("the input is neither hex nor base64: it has {stray:?} in it"));
    }
    BASE64.decode(standard).map_err(|error| format!("the base64 is cut short or damaged: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_gives_the_same_bytes() {
        let utf16: Vec<u8> =
            "\u{feff}0dfbff3e\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            "0dfbff3e",
            "0x0DFBFF3E",
            "0X0d 0Xfb 0Xff 0X3e",
            "[0xd, 0xfb, 0xff, 0x3e]",
            "0d:fb:ff:3e",
            "0D-FB-FF-3E",
            r"\x0d\xfb\xff\x3e",
            "<Buffer 0d fb ff 3e>",
            "\r\n0d fb\u{a0}ff\r\n\t3e\r\n\x1a",
            "\u{feff}Dfv/Pg==\r\n",
            "\"Dfv_Pg\"",
            "Dfv/\nPg",
        ];
        let inputs = texts.map(str::as_bytes).into_iter().chain([&utf16[..], b"\x0d\xfb\xff\x3e"]);
        for input in inputs {
            let shown = input.escape_ascii();
            assert_eq!(to_bytes(input.into()).as_deref(), Ok(&b"\x0d\xfb\xff\x3e"[..]), "{shown}");
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (text, cause) in [
            (" \r\n", "empty"),
            ("0c1", "odd number"),
            ("0c1g", "'g'"),
            ("Dfv/P", "cut short"),
            ("{\"amount\": 1}", "'{'"),
        ] {
            assert!(to_bytes(text.into()).is_err_and(|why| why.contains(cause)), "{text}");
        }
    }
}
