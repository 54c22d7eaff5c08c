use ilpv4_packet::*;
use proptest::{option, prelude::*};

use crate::strategies::*;

fn packet() -> impl Strategy<Value = Packet> {
    let prepare = (address(), amount(), any::<[u8; 32]>(), timestamp(), bytes()).prop_map(
        |(destination, amount, hash, expires_at, data)| {
            let condition = Condition::new(hash);
            Packet::Prepare(Prepare { destination, amount, condition, expires_at, data })
        },
    );
    let fulfill = (any::<[u8; 32]>(), bytes()).prop_map(|(preimage, data)| {
        Packet::Reply(Fulfill { fulfillment: Fulfillment::new(preimage), data }.into())
    });
    let reject = (error_code(), option::of(address()), ".{0,80}", bytes()).prop_map(
        |(code, origin, message, data)| {
            let reject = Reject::new(code, message).with_data(data);
            Packet::Reply(origin.into_iter().fold(reject, Reject::with_triggered_by).into())
        },
    );
    prop_oneof![prepare, fulfill, reject]
}

fn decode_reject(code: &[u8], parts: [&[u8]; 3]) -> Result<Reject, DecodeError> {
    Reply::decode(fields(&[14], &[&fields(code, &parts)])).map(|reply| match reply {
        Reply::Reject(reject) => reject,
        Reply::Fulfill(_) => unreachable!(),
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn packets_round_trip(packet in packet()) {
        let wire = packet.to_bytes();
        prop_assert_eq!(wire.len(), packet.encoded_len());
        prop_assert_eq!(Packet::decode(wire), Ok(packet));
    }

    #[test]
    fn every_truncation_is_a_typed_error(packet in packet()) {
        assert_every_cut_is_truncated(&packet.to_bytes(), 1, Packet::decode);
    }

    #[test]
    fn bytes_after_the_last_field_are_ignored(packet in packet(), junk in bytes()) {
        let wire = packet.to_bytes();
        let body = oer::Reader::new(&wire[1..]).octets("body").unwrap();
        let inside = fields(&wire[..1], &[&[body, &junk].concat()]);
        prop_assert_eq!(Packet::decode([inside, junk].concat().into()), Ok(packet));
    }

    #[test]
    fn decoding_copies_nothing(packet in packet()) {
        let wire = packet.to_bytes();
        let (address, data) = match Packet::decode(wire.clone()).unwrap() {
            Packet::Prepare(prepare) => (Some(prepare.destination), prepare.data),
            Packet::Reply(Reply::Fulfill(fulfill)) => (None, fulfill.data),
            Packet::Reply(Reply::Reject(reject)) => (reject.triggered_by().cloned(), reject.data().clone()),
        };
        prop_assert!(is_slice_of(&data, &wire));
        prop_assert!(address.is_none_or(|address| is_slice_of(address.as_bytes(), &wire)));
    }

    #[test]
    fn f08_details_round_trip(received in amount(), maximum in amount()) {
        let details = AmountTooLarge { received, maximum };
        let reject = Reject::from(details);
        prop_assert_eq!(reject.data(), &[received.to_be_bytes(), maximum.to_be_bytes()].concat());
        prop_assert_eq!(reject.amount_too_large(), Some(details));
    }
}

#[test]
fn f08_details_need_the_code_and_sixteen_bytes() {
    let details = |code, len| decode_reject(code, [b"", b"", &[1; 20][..len]]).unwrap();
    assert!(details(b"F08", 20).amount_too_large().is_some());
    assert_eq!(details(b"F08", 15).amount_too_large(), None);
    assert_eq!(details(b"F99", 16).amount_too_large(), None);
}

#[test]
fn the_wrong_type_is_refused() {
    let reject = Reject::new(ErrorCode::F02_UNREACHABLE, "").to_bytes();
    let unexpected = DecodeErrorKind::UnexpectedValue;
    assert_eq!(Prepare::decode(reject).unwrap_err().kind(), &unexpected(14));
    assert_eq!(Reply::decode(prepare().to_bytes()).unwrap_err().kind(), &unexpected(12));
    assert_eq!(Packet::decode(vec![1, 0].into()).unwrap_err().kind(), &unexpected(1));
}

#[test]
fn a_bad_destination_is_named_with_its_offset() {
    let mut wire = prepare().to_bytes().to_vec();
    wire[65] = b' ';
    let error = Prepare::decode(wire.into()).unwrap_err();
    assert_eq!((error.field(), error.offset()), ("destination", 59));
    assert_eq!(error.kind(), &DecodeErrorKind::InvalidAddress(AddressError::InvalidCharacter(5)));
}

#[test]
fn overfilled_data_is_read_up_to_a_limit() {
    for len in [MAX_DATA_LEN, MAX_INCOMING_DATA_LEN, MAX_INCOMING_DATA_LEN + 1] {
        let data = Bytes::from(vec![0; len]);
        for wire in [
            Prepare { data: data.clone(), ..prepare() }.to_bytes(),
            Fulfill { fulfillment: Fulfillment::new([0; 32]), data: data.clone() }.to_bytes(),
            Reject::new(ErrorCode::F99_APPLICATION_ERROR, "").with_data(data).to_bytes(),
        ] {
            let error = Packet::decode(wire).err().map(|error| error.kind().clone());
            assert_eq!(error, (len > 33_792).then_some(DecodeErrorKind::TooLong(33_792)));
        }
    }
}

#[test]
fn the_largest_packet_has_the_stated_size() {
    let origin = format!("g.{}", "a".repeat(1021));
    let parts = [origin.as_bytes(), &[b'm'; 8191], &[0; MAX_INCOMING_DATA_LEN]];
    assert_eq!(decode_reject(b"F00", parts).unwrap().encoded_len(), MAX_INCOMING_PACKET_LEN);
}

#[test]
fn a_message_is_at_most_8191_bytes() {
    let error = decode_reject(b"F00", [b"", &[b'm'; 8192], b""]).unwrap_err();
    assert_eq!(error.kind(), &DecodeErrorKind::TooLong(8191));
    let cut = Reject::new(ErrorCode::F00_BAD_REQUEST, "é".repeat(5000));
    assert_eq!(cut.message(), "é".repeat(4095));
}

#[test]
fn a_reject_survives_a_bad_origin_or_message() {
    for origin in [&b""[..], b"not an address"] {
        let reject = decode_reject(b"T04", [origin, b"a\xffb", b"d"]).unwrap();
        assert_eq!(reject.triggered_by(), None);
        assert_eq!((&*reject.message(), &reject.data()[..]), ("a\u{fffd}b", &b"d"[..]));
    }
}

#[test]
fn error_codes_are_any_ascii_and_classed_by_their_letter() {
    let code = |text| decode_reject(text, [b""; 3]).map(|reject| reject.code());
    assert_eq!(code(b"T42").unwrap().class(), ErrorClass::Temporary);
    assert_eq!(code(b"R00").unwrap().class(), ErrorClass::Relative);
    assert_eq!(code(b"F08").unwrap().class(), ErrorClass::Final);
    assert_eq!(code(b"X00").unwrap().class(), ErrorClass::Final);
    assert_eq!(code(b"F\xff0").unwrap_err().kind(), &DecodeErrorKind::InvalidText);
}

#[test]
fn a_reject_displays_with_its_control_characters_escaped() {
    let reject = decode_reject(b"F02", [b"test.c", "no\n\u{202e}route".as_bytes(), b""]).unwrap();
    assert_eq!(reject.to_string(), r"F02 (Unreachable) from test.c: no\n\u{202e}route");
}
