//! The stored forms of the small types, which later releases must still read.
#![cfg(feature = "serde")]

use std::fmt::Debug;

use ilp_stream_core::{
    packet::{Address, Asset},
    *,
};
use serde::{Serialize, de::DeserializeOwned};

const SECRET: &str = "BwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwc=";

/// Checks both frozen forms in both directions, and that no cut of either is accepted.
#[track_caller]
fn assert_stored<T>(value: &T, json: &str, binary: impl Serialize)
where
    T: Serialize + DeserializeOwned + PartialEq + Debug,
{
    let binary = postcard::to_allocvec(&binary).unwrap();
    assert_eq!(serde_json::to_string(value).unwrap(), json);
    assert_eq!(postcard::to_allocvec(value).unwrap(), binary);
    assert_eq!(&serde_json::from_str::<T>(json).unwrap(), value);
    assert_eq!(&serde_json::from_reader::<_, T>(json.as_bytes()).unwrap(), value);
    assert_eq!(&postcard::from_bytes::<T>(&binary).unwrap(), value);
    assert!(
        (0..json.len()).all(|len| serde_json::from_slice::<T>(&json.as_bytes()[..len]).is_err())
    );
    assert!((0..binary.len()).all(|len| postcard::from_bytes::<T>(&binary[..len]).is_err()));
}

/// Gives the message for `json`.
#[track_caller]
fn refusal<T: DeserializeOwned + Debug>(json: &str, binary: impl Serialize) -> String {
    postcard::from_bytes::<T>(&postcard::to_allocvec(&binary).unwrap()).unwrap_err();
    serde_json::from_str::<T>(json).unwrap_err().to_string()
}

#[test]
fn an_address_is_a_string_that_is_validated() {
    assert_stored(&"g.bob".parse::<Address>().unwrap(), r#""g.bob""#, "g.bob");
    for text in ["", "bob", "g..bob", "g.bob ", &format!("g.{}", "b".repeat(1022))] {
        assert!(refusal::<Address>(&format!("{text:?}"), text).contains("not an ILP address"));
    }
}

#[test]
fn an_asset_keeps_any_code() {
    assert_stored(&Asset::new("USD", 2), r#"{"code":"USD","scale":2}"#, ("USD", 2_u8));
    assert_stored(&Asset::new("€:\n", 255), r#"{"code":"€:\n","scale":255}"#, ("€:\n", 255_u8));
    assert!(refusal::<Asset>(r#"{"code":"USD","scale":256}"#, (&[0xff_u8][..], 2)).contains("256"));
    assert!(refusal::<Asset>(r#"{"code":"USD"}"#, "USD").contains("scale"));
}

#[test]
fn credentials_are_an_spsp_reply_and_no_error_quotes_the_secret() {
    let json =
        |secret: &str| format!(r#"{{"destination_account":"g.bob","shared_secret":"{secret}"}}"#);
    let credentials = Credentials::new("g.bob".parse().unwrap(), SharedSecret::new([7; 32]));
    assert_stored(&credentials, &json(SECRET), ("g.bob", SECRET));
    let reply = json(SECRET).replace('{', r#"{"receipts_enabled":false,"#);
    assert_eq!(serde_json::from_str::<Credentials>(&reply).unwrap(), credentials);
    for secret in ["", &SECRET[4..], &SECRET.replace('=', "!"), &SECRET.replace('=', "BwcHB")] {
        let message = refusal::<Credentials>(&json(secret), ("g.bob", secret));
        assert!(message.starts_with("the secret is") && !message.contains("BwcH"), "{message}");
    }
    let message = refusal::<Credentials>(&json(SECRET).replace("g.bob", "bob"), ("bob", SECRET));
    assert!(message.contains("not an ILP address"), "{message}");
}

#[test]
fn a_receipt_is_base64_of_the_right_length_and_version() {
    const TEXT: &str =
        "AQEBAQEBAQEBAQEBAQEBAQEBAAAAAAAAAfTSaWPp+YSjgAAUIU8GZPW9595KNt4vcqjCS+qsww7ORA==";
    let receipt = ReceiptKey::new([1; 16], [2; 32]).sign(StreamId::new(1), 500).unwrap();
    assert_stored(&receipt, &format!("{TEXT:?}"), TEXT);
    for (text, why) in [
        ("not base64", "not base64"),
        (&TEXT[..76], "cut short"),
        (&TEXT.replace("==", "AA"), "longer than 58"),
        (&TEXT.replacen("AQ", "Ag", 1), "version"),
    ] {
        assert!(refusal::<Receipt>(&format!("{text:?}"), text).contains(why), "{text}");
    }
}

#[test]
fn a_doubt_keeps_amounts_that_json_numbers_would_round() {
    let (most, hex) = (u64::MAX.to_string(), "ab".repeat(32));
    let json = |amount: &str, hex: &str| {
        format!(r#"{{"id":"3","amount":"{amount}","min_delivery":"9","condition":"{hex}"}}"#)
    };
    let doubt: Doubt = serde_json::from_str(&json(&most, &hex)).unwrap();
    assert_eq!((doubt.id.sequence(), doubt.amount, doubt.min_delivery), (3, u64::MAX, 9));
    assert_eq!(doubt.condition.as_bytes(), &[0xab; 32]);
    assert_stored(&doubt, &json(&most, &hex), ("3", &most, "9", &hex));
    for amount in ["", "-1", "1.5", "1,000", "18446744073709551616"] {
        refusal::<Doubt>(&json(amount, &hex), ("3", amount, "9", &hex));
    }
    for hex in [&hex[2..], &hex.replace('a', "x"), &hex.repeat(2)] {
        assert!(refusal::<Doubt>(&json("1", hex), ("3", "1", "9", hex)).contains("64 hex digits"));
    }
}
