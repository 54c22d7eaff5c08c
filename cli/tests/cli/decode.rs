//! `decode`.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use ilp_stream_tokio::{
    Asset, Bytes, ErrorCode, Prepare, ReceiptKey, Reject, SharedSecret, StreamId, Timestamp,
    condition_of,
    packet::{AmountTooLarge, PacketType, btp, ildcp},
    rng,
    sans_io::wire::{Frame, Keys, StreamPacket},
};
use serde_json::{Value, json};

use crate::process::{Run, assert_says, ilp_stream};

fn secret() -> SharedSecret {
    SharedSecret::new([0xfb; 32])
}

fn prepare() -> Bytes {
    let (keys, stream) = (Keys::derive(&secret()), StreamId::new(1));
    let frames = [
        Frame::StreamMoney { stream, shares: 1 },
        Frame::StreamData { stream, offset: 4, data: b"hi" },
    ];
    let plaintext = StreamPacket::new(PacketType::Prepare, 9, 99, &frames).to_vec();
    let data = keys.seal(&plaintext, &mut rng());
    let (destination, condition) =
        ("test.bob".parse().unwrap(), condition_of(&keys.fulfillment(&data)));
    let expires_at = Timestamp::from_unix_millis(1_800_000_000_000);
    Prepare { destination, amount: u64::MAX, condition, expires_at, data }.to_bytes()
}

fn decoded(input: &[u8]) -> Value {
    ilp_stream("decode --json").run_with(input).last("packet", 0)
}

#[test]
fn every_pasted_form_reads_the_same() {
    let packet = prepare();
    let expected = decoded(&packet);
    assert_eq!(expected["amount"], "18446744073709551615");
    assert_eq!(expected["destination"], "test.bob");
    let spaced: Vec<_> = packet.iter().map(|byte| format!("{byte:02X}")).collect();
    for form in [
        hex::encode(&packet),
        format!("0x{}", hex::encode_upper(&packet)),
        spaced.join(" "),
        STANDARD.encode(&packet),
        URL_SAFE_NO_PAD.encode(&packet),
        format!("{:?}", &packet[..]),
        json!({ "type": "Buffer", "data": &packet[..] }).to_string(),
    ] {
        assert_eq!(decoded(format!("\u{feff}\r\n {form}\r\n").as_bytes()), expected, "{form}");
        assert_eq!(ilp_stream(&format!("decode --json {form}")).run().last("packet", 0), expected);
    }
}

#[test]
fn the_secret_opens_the_frames_inside_btp() {
    let message = btp::Packet::ilp(5, btp::Kind::Message, prepare()).to_bytes();
    let decode = |flags: &str, secret: SharedSecret| {
        let secret = URL_SAFE_NO_PAD.encode(secret.expose_bytes());
        ilp_stream(&format!("decode {flags} --secret {secret}")).run_with(&message)
    };
    let packet = &decode("--json", secret()).last("packet", 0)["entries"][0]["packet"];
    let frames = json!([
        { "type": "StreamMoney", "stream": "1", "shares": "1" },
        { "type": "StreamData", "stream": "1", "offset": "4", "data": "6869" },
    ]);
    let stream =
        json!({ "type": "STREAM Prepare", "sequence": "9", "minimum": "99", "frames": frames });
    assert_eq!((&packet["stream"], &packet["fulfillable"]), (&stream, &json!(true)));
    assert_says(&decode("", secret()).exited(0).stdout, &["BTP Message", "StreamData", "\"hi\""]);
    let wrong = decode("", SharedSecret::new([1; 32])).exited(1);
    assert_says(&wrong.printed(), &["test.bob", "does not decrypt"]);
}

#[test]
fn ildcp_limits_logins_and_trailing_bytes_are_explained() {
    let account = ildcp::Account::new("test.a".parse().unwrap(), Asset::new("XRP", 9));
    assert_eq!(decoded(&account.to_fulfill().to_bytes())["ildcp"]["asset"], "XRP");
    let limit = Reject::from(AmountTooLarge { received: 9, maximum: 5 }).to_bytes();
    let two = decoded(&[&limit[..], &limit].concat());
    assert_eq!((&two["maximum"], &two["trailing"]), (&json!("5"), &json!(hex::encode(&limit))));
    let login = decoded(&btp::Packet::auth(1, "alice", "hunter2").to_bytes()).to_string();
    assert!(login.contains("alice") && !login.contains("hunter2") && !login.contains("trailing"));
}

#[test]
fn a_receipt_is_told_from_a_btp_response() {
    // The second nonce makes the receipt start as an empty Response does.
    for nonce in [[0xfb; 16], *b"\0\0\0\0\x02\x01\0 and more"] {
        let receipt = ReceiptKey::new(nonce, [2; 32]).sign(StreamId::new(1), 500).unwrap();
        let shown = decoded(STANDARD.encode(receipt.as_bytes()).as_bytes());
        assert_eq!([&shown["type"], &shown["total"]], ["STREAM receipt", "500"]);
        assert_eq!(shown["nonce"], hex::encode(nonce));
    }
    let response = (0..58)
        .map(|len| Reject::new(ErrorCode::F02_UNREACHABLE, "x".repeat(len)).to_bytes())
        .map(|reject| btp::Packet::ilp(5, btp::Kind::Response, reject).to_bytes())
        .find(|response| response.len() == 58);
    assert_eq!(decoded(&response.unwrap())["type"], "BTP Response");
}

#[test]
fn a_packets_text_cannot_control_the_terminal() {
    let message = "a\x1b]0;x\x07\u{9b}\nb";
    let reject =
        Reject::new(ErrorCode::new(*b"\x1b[J").unwrap(), message).with_data(message.into());
    assert_eq!(decoded(&reject.to_bytes())["message"], message);
    for command in ["decode", "decode --json"] {
        let printed = ilp_stream(command).run_with(&reject.to_bytes()).exited(0).printed();
        assert!(!printed.contains(['\x1b', '\x07', '\u{9b}']) && !printed.contains("\nb"));
    }
}

#[test]
fn bad_input_names_its_cause() {
    for (input, cause) in [
        (&b""[..], "empty"),
        (b"0x", "not a packet"),
        (b"ff00", "first byte is 255"),
        (b"0600", "malformed BTP packet"),
        (&prepare()[..40], "cut short"),
        (&vec![b'0'; 5 << 20], "over 4 MiB"),
    ] {
        assert_says(&ilp_stream("decode").run_with(input).exited(1).stderr, &[cause]);
    }
}
