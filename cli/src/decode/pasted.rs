//! From whatever was pasted or saved to a packet's bytes.
//!
//! The forms cannot be confused. Every packet starts with a byte from 1 to 14, so its hex starts
//! with `0` and its base64 with `A`, `B` or `D`, and a list of decimal bytes with neither. A receipt
//! starts with 1.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use ilp_stream_tokio::packet::Packet;
use serde_json::Value;

use crate::input::{self, is_blank, trim};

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

fn as_text(bytes: &[u8]) -> Option<String> {
    let text = std::io::read_to_string(input::text(bytes)).ok()?;
    // DOS marks the end of a file with Ctrl-Z.
    let text = text.trim_end_matches('\x1a');
    text.chars()
        .all(|c| c != '\u{fffd}' && (!c.is_control() || c.is_whitespace()))
        .then(|| text.into())
}

fn from_text(text: &str) -> Result<Vec<u8>, String> {
    let text = trim(text).trim_matches(|c| "\"'`“”‘’[]".contains(c));
    if text.starts_with('{') {
        return from_buffer_json(text);
    }
    let text = trim(text.strip_prefix("<Buffer").map_or(text, |rest| rest.trim_end_matches('>')));
    let is_all_hex = text.chars().all(|c| c.is_ascii_hexdigit() || is_blank(c));
    if text.is_empty() {
        Err("the input is empty: give a packet as hex, base64 or raw bytes".into())
    } else if is_decimal_list(text) {
        from_decimal_list(text)
    } else if text.starts_with(['0', '\\']) || is_all_hex && !text.starts_with(['A', 'B', 'D']) {
        from_hex(text)
    } else {
        from_base64(text)
    }
}

/// What `JSON.stringify` makes of a Node.js `Buffer`.
fn from_buffer_json(text: &str) -> Result<Vec<u8>, String> {
    let mut json: Value = serde_json::from_str(text)
        .map_err(|error| format!("the input starts as JSON, but is not: {error}"))?;
    if json["type"] != "Buffer" {
        return Err(r#"the JSON is not a Buffer, as in {"type":"Buffer","data":[14,12]}"#.into());
    }
    serde_json::from_value(json["data"].take())
        .map_err(|error| format!("the Buffer's data is not a list of bytes: {error}"))
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c| is_blank(c) || c == ',').filter(|word| !word.is_empty())
}

/// It starts with a type byte that has no leading zero, which the hex of a packet never does.
fn is_decimal_list(text: &str) -> bool {
    let mut words = words(text);
    words.next().is_some_and(|first| ["1", "2", "6", "7", "12", "13", "14"].contains(&first))
        && words.next().is_some()
}

fn from_decimal_list(text: &str) -> Result<Vec<u8>, String> {
    let stray =
        |word| format!("the input starts as a list of decimal bytes, but has {word:?} in it");
    let byte =
        |word: &str| word.parse().map_err(|_| stray(word.chars().take(20).collect::<String>()));
    words(text).map(byte).collect()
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
            "13,251,255,62",
            "[\n  13, 251,\n  255, 62,\n]",
            "13 251 255 62",
            r#"'{"type":"Buffer","data":[13,251,255,62]}'"#,
        ];
        let inputs = texts.map(str::as_bytes).into_iter().chain([&utf16[..], b"\x0d\xfb\xff\x3e"]);
        for input in inputs {
            let shown = input.escape_ascii();
            assert_eq!(to_bytes(input.into()).as_deref(), Ok(&b"\x0d\xfb\xff\x3e"[..]), "{shown}");
        }
    }

    #[test]
    fn hex_that_has_only_decimal_digits_stays_hex() {
        for text in ["06,12,70", "06 12 70", "061270"] {
            assert_eq!(to_bytes(text.into()), Ok(vec![0x06, 0x12, 0x70]), "{text}");
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (text, cause) in [
            (" \r\n", "empty"),
            ("0c1", "odd number"),
            ("0c1g", "'g'"),
            ("Dfv/P", "cut short"),
            ("{\"amount\": 1}", "not a Buffer"),
            (r#"{"type":"Buffer","data":[14,"#, "starts as JSON"),
            (r#"{"type":"Buffer","data":[14,256]}"#, "not a list of bytes"),
            ("14,12,256", "\"256\""),
        ] {
            assert!(to_bytes(text.into()).is_err_and(|why| why.contains(cause)), "{text}");
        }
    }
}
