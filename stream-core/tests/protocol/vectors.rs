//! Bytes that the JavaScript libraries produced.

use base64::{Engine, engine::general_purpose::STANDARD};
use ilp_stream_core::{
    packet::PacketType,
    wire::{Frame, Keys, StreamPacket, condition_of},
    *,
};
use serde_json::Value;

use crate::{peer::Forge, world::*};

const ENVELOPE: &str =
    "1c9f28b6aeae502331cd1cacd3c6aa3bfac839fa9f5543fcea17bd83bbae5e617dbd49e0672688dc1f41";

#[test]
fn the_envelope_its_fulfillment_and_its_condition() {
    let keys = Keys::derive(&SharedSecret::new(counting()));
    let envelope = hex::decode(ENVELOPE).unwrap();
    let plaintext = StreamPacket::new(PacketType::Prepare, 1, 99, &[money(1, 1)]).to_vec();
    assert_eq!(hex::encode(&plaintext), "010c010101630101110401010101");
    assert_eq!(keys.open(&envelope), Some(plaintext));
    let fulfillment = keys.fulfillment(&envelope);
    assert_eq!(
        fulfillment.to_string(),
        "0b18977f0b9847591c39b2a942e3e36167c3476fdd193e6cf55b24482e5dbb3b"
    );
    assert_eq!(
        condition_of(&fulfillment).to_string(),
        "a01c594c3b0786163c01bd567c929727a3b5f1636711540d81a964549cd5b790"
    );
}

/// The keys are private, so each is checked by using it outside the crate.
#[test]
fn the_cipher_key_and_the_fulfillment_key() {
    use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
    use hmac::{Hmac, Mac};

    let keys = Keys::derive(&SharedSecret::new(counting()));
    let envelope = keys.seal(b"hello", &mut rng(1));

    let key = hex::decode("86926a93b5d853c1f71309d3180a3d34f835509c499ae6c7134bafcc127f04cf");
    let (nonce, mut text) = (envelope[..12].try_into().unwrap(), *b"hello");
    let cipher = Aes256Gcm::new_from_slice(&key.unwrap()).unwrap();
    let tag = cipher.encrypt_inout_detached(nonce, &[], (&mut text[..]).into()).unwrap();
    assert_eq!(envelope[12..], [&tag[..], &text].concat());

    let key = hex::decode("040b878b96ebfb6bcbc0fb02baabe8602649cff00be7cfbc0d8135cc905230a8");
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&key.unwrap()).unwrap().chain_update(&envelope);
    mac.verify_slice(keys.fulfillment(&envelope).as_bytes()).unwrap();
}

#[test]
fn packet_ids() {
    for (sequence, id) in [
        (1, "a7406d2129cf88023141f39febb5af7bae14efc1322a8d2cafb769996768b325"),
        (258, "c2d21047c9a297107f9b4feed91708a1e1cc011733c5f6cf2df8c2fa1dd07d8d"),
        (4_294_967_301, "3e322abd51317f2ae7698f7f8b9b78bad6134d5f75d8a8a1ded0b3df8197fde5"),
    ] {
        assert_eq!(PacketId::derive(&SharedSecret::new(counting()), sequence).to_string(), id);
    }
}

#[test]
fn a_receipt() {
    let receipt = ReceiptKey::new(counting(), counting()).sign(ONE, 500).unwrap();
    assert_eq!(
        hex::encode(receipt.as_bytes()),
        "01000102030405060708090a0b0c0d0e0f0100000000000001f4\
         b07a07f66b8b181e0162645868cf3ce44b395c8f1d0f7bbeee74f6fec27e1e43"
    );
}

/// Computed with Node's `crypto`, by the formula of the JavaScript `generateReceiptSecret`.
#[test]
fn a_derived_receipt_key() {
    assert_eq!(
        hex::encode(ReceiptKey::derive(&counting(), counting()).expose_secret()),
        "8043bd9c4d60a51d188fb613a8712a0c97d8ae7bb958ea9711c9ec92df8208be"
    );
}

#[test]
fn the_tokens_of_ilp_protocol_stream_and_of_stream_receiver() {
    let receiver = StatelessReceiver::new(Config::new(), issuer());
    for (token, secret) in [
        (
            "c4OXWsbyt8uXWJmDtHNnhHn_FkbaMwaZx-KZq1fWDQnXvnO4a_F9vGR3YeCzZWjuwAVlwg",
            "c7ba7f68be8ed9cc48c3fcbc85bad15df7d95f86ecead1900117988b36d9fc07",
        ),
        (
            "RJ_R8Rm4tDTFVjUPF-HFp2xXVutFlJ80HD401kam4lg0oXGHMCQ",
            "5d1b51bc77637d8294ac8b40ae789867bf5adda93081636fde9e34ce34825e7f",
        ),
    ] {
        let secret = SharedSecret::new(hex::decode(secret).unwrap().try_into().unwrap());
        let destination = address("test.bob").with_suffix(token).unwrap();
        let prepare = Forge::new(Credentials::new(destination, secret)).prepare(5, &[money(1, 1)]);
        let Received::Money(money) = receiver.receive(start(), &prepare, &mut rng(1)) else {
            panic!("{token} was not honoured");
        };
        assert_eq!(money.ticket().tag(), Some("tag"));
    }
}

/// Given the same nonce, we issue the very token that `@interledger/stream-receiver` did.
#[test]
fn our_tokens_are_those_of_stream_receiver() {
    struct Replay(Vec<u8>);
    impl rand_core::TryCryptoRng for Replay {}
    impl rand_core::TryRng for Replay {
        type Error = std::convert::Infallible;

        fn try_next_u32(&mut self) -> Result<u32, Self::Error> {
            unreachable!("a nonce is drawn as bytes")
        }

        fn try_next_u64(&mut self) -> Result<u64, Self::Error> {
            unreachable!("a nonce is drawn as bytes")
        }

        fn try_fill_bytes(&mut self, out: &mut [u8]) -> Result<(), Self::Error> {
            out.copy_from_slice(&self.0);
            Ok(())
        }
    }
    let mut nonce = Replay(STANDARD.decode("RJ/R8Rm4tDTFVjUP").unwrap());
    let issued = issuer().issue(&CredentialOptions::new().tag("tag").asset(usd()), &mut nonce);
    assert_eq!(
        issued.unwrap().address().last_segment(),
        "RJ_R8Rm4tDTFVjUPF-HFp2xXVutFlJ80HD401kam4lg0oXGHMCQ"
    );
}

#[test]
#[ignore = "needs the published vectors in the folder that ILP_VECTORS names"]
fn the_published_stream_packets() {
    let folder = std::env::var_os("ILP_VECTORS").expect("ILP_VECTORS names the folder of vectors");
    let text = std::fs::read(std::path::Path::new(&folder).join("stream-packets.json")).unwrap();
    let cases: Vec<Value> = serde_json::from_slice(&text).unwrap();
    assert_eq!(cases.len(), 53);
    for case in &cases {
        let (name, expected, wire) = (&case["name"], &case["packet"], base64(&case["buffer"]));
        let frames: Vec<_> = expected["frames"].as_array().unwrap().iter().map(frame).collect();
        let packet = StreamPacket::decode(wire).unwrap();
        assert_eq!(packet.packet_type() as u8, expected["packetType"], "{name}");
        assert_eq!(packet.sequence().to_string(), expected["sequence"], "{name}");
        assert_eq!(packet.amount().to_string(), expected["amount"], "{name}");
        assert_eq!(packet.frames(), frames, "{name}");
        assert_eq!(packet.to_vec() != wire, case["decode_only"] == true, "{name}");
    }
}

fn base64(text: &Value) -> &'static [u8] {
    STANDARD.decode(text.as_str().unwrap()).unwrap().leak()
}

fn frame(json: &Value) -> Frame<'_> {
    let text = |field: &str| json[field].as_str().unwrap();
    let number = |field| text(field).parse::<u64>().unwrap();
    let byte = |field: &str| u8::try_from(json[field].as_u64().unwrap()).unwrap();
    let (id, offset) = (|| number("streamId"), || number("maxOffset"));
    let (stream, code) = (|| StreamId::new(id()), || CloseCode::new(byte("errorCode")));
    match text("name") {
        "ConnectionClose" => Frame::ConnectionClose { code: code(), message: text("errorMessage") },
        "ConnectionNewAddress" => new_address(text("sourceAccount")),
        "ConnectionAssetDetails" => Frame::ConnectionAssetDetails {
            code: text("sourceAssetCode"),
            scale: byte("sourceAssetScale"),
        },
        "ConnectionMaxData" => connection_max_data(offset()),
        "ConnectionDataBlocked" => Frame::ConnectionDataBlocked { max_offset: offset() },
        "ConnectionMaxStreamId" => max_stream_id(number("maxStreamId")),
        "ConnectionStreamIdBlocked" => {
            Frame::ConnectionStreamIdBlocked { max_stream_id: number("maxStreamId") }
        }
        "StreamClose" => {
            Frame::StreamClose { stream: stream(), code: code(), message: text("errorMessage") }
        }
        "StreamMoney" => money(id(), number("shares")),
        "StreamMaxMoney" => max_money(id(), number("receiveMax"), number("totalReceived")),
        "StreamMoneyBlocked" => Frame::StreamMoneyBlocked {
            stream: stream(),
            send_max: number("sendMax"),
            total_sent: number("totalSent"),
        },
        "StreamData" => data(id(), number("offset"), base64(&json["data"])),
        "StreamMaxData" => max_data(id(), offset()),
        "StreamDataBlocked" => Frame::StreamDataBlocked { stream: stream(), max_offset: offset() },
        "StreamReceipt" => {
            Frame::StreamReceipt { stream: stream(), receipt: base64(&json["receipt"]) }
        }
        other => panic!("unknown frame {other}"),
    }
}
