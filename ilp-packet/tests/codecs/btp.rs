use ilpv4_packet::{Bytes, DecodeErrorKind, ErrorCode, Prepare, Reject, Reply, btp::*};
use proptest::{collection::vec, prelude::*};

use crate::strategies::*;

fn packet() -> impl Strategy<Value = Packet> {
    let error = (error_code(), bytes(), timestamp(), bytes()).prop_map(
        |(code, name, triggered_at, data)| Kind::Error(Error { code, name, triggered_at, data }),
    );
    let kind = prop_oneof![
        Just(Kind::Response),
        Just(Kind::Message),
        amount().prop_map(Kind::Transfer),
        error
    ];
    let entry = ("[a-z_]{0,12}", any::<u8>(), bytes()).prop_map(|(name, content_type, data)| {
        Entry { name: name.into(), content_type: ContentType(content_type), data }
    });
    (any::<u32>(), kind, vec(entry, 0..4)).prop_map(|(request_id, kind, entries)| Packet {
        request_id,
        kind,
        entries,
    })
}

fn error_at(time: &str) -> Bytes {
    let body = [&fields(b"F00", &[b"Error", time.as_bytes(), b""])[..], &[1, 0]].concat();
    fields(&[2, 0, 0, 0, 1], &[&body])
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn packets_round_trip_without_a_copy(packet in packet()) {
        let wire = packet.to_bytes();
        prop_assert_eq!(wire.len(), packet.encoded_len());
        let decoded = Packet::decode(wire.clone()).unwrap();
        prop_assert!(decoded.entries.iter().all(|entry| is_slice_of(&entry.data, &wire)));
        prop_assert_eq!(decoded, packet);
    }

    #[test]
    fn every_truncation_is_a_typed_error(packet in packet()) {
        assert_every_cut_is_truncated(&packet.to_bytes(), 5, Packet::decode);
    }
}

#[test]
fn the_login_is_that_of_ilp_plugin_btp() {
    assert_eq!(
        hex::encode(Packet::auth(1, "", "s").to_bytes()),
        "0600000001270103046175746800000d617574685f757365726e616d6501000a617574685f746f6b656e010173"
    );
}

#[test]
fn debug_output_has_no_token() {
    let login = Packet::auth(1, "alice", "hunter2");
    assert_eq!(login.entry("auth_token").unwrap(), "hunter2");
    assert!(!format!("{login:?}").contains("hunter2"));
}

#[test]
fn a_full_ilp_packet_fits_behind_a_three_byte_prefix() {
    let packet = Packet::ilp(1, Kind::Message, vec![0; 34_000].into());
    assert_eq!(packet.to_bytes()[5], 0x82);
    assert_eq!(Packet::decode(packet.to_bytes()), Ok(packet));
}

#[test]
fn the_types_of_btp_1_are_refused() {
    for kind in [0, 3, 4, 5, 8] {
        let error = Packet::decode(vec![kind, 0, 0, 0, 1, 2, 1, 0].into()).unwrap_err();
        assert_eq!(error.kind(), &DecodeErrorKind::UnexpectedValue(kind));
    }
}

#[test]
fn entries_are_limited() {
    let mut packet = Packet::auth(1, "", "");
    packet.entries.resize(MAX_ENTRIES, packet.entries[0].clone());
    assert!(Packet::decode(packet.to_bytes()).is_ok());
    packet.entries.push(packet.entries[0].clone());
    let error = Packet::decode(packet.to_bytes()).unwrap_err();
    assert_eq!(error.kind(), &DecodeErrorKind::TooMany(MAX_ENTRIES));
}

#[test]
fn error_times_are_read_leniently_and_written_canonically() {
    for (read, written) in [
        ("20250102030405.678Z", "20250102030405.678Z"),
        ("20250102030405.60Z", "20250102030405.6Z"),
        ("20250102030405.000Z", "20250102030405Z"),
        ("20250102030400Z", "20250102030400Z"),
        ("20150630235960.25Z", "20150701000000.25Z"),
    ] {
        assert_eq!(Packet::decode(error_at(read)).unwrap().to_bytes(), error_at(written));
    }
}

#[test]
fn malformed_error_times_are_refused() {
    for time in [
        "",
        "20250102030405",
        "20250102030405+0100",
        "20250102030405.Z",
        "20250102030405,6Z",
        "20250102030405.6789Z",
        "20250102030461Z",
        "20250102240000Z",
        "202501020304Z",
    ] {
        let error = Packet::decode(error_at(time)).unwrap_err();
        assert_eq!(error.kind(), &DecodeErrorKind::InvalidTime, "{time}");
    }
}

#[test]
fn the_short_ways_with_ilp_match_the_codec_at_every_prefix_width() {
    for len in (0..400).chain([32_767]) {
        let data = Bytes::from(vec![7; len]);
        let prepare = Prepare { data: data.clone(), ..prepare() };
        let (mut message, packet) = (ilp_message(0, &prepare), prepare.to_bytes());
        set_request_id(&mut message, 0x0102_0304);
        assert_eq!(message, Packet::ilp(0x0102_0304, Kind::Message, packet.clone()).to_bytes());
        assert_eq!(split_ilp(&message), Some((0x0102_0304, Kind::Message, &*packet)));
        assert_eq!(split_ilp(&message[..message.len() - 1]), None);

        let reply = Reply::from(Reject::new(ErrorCode::F00_BAD_REQUEST, "").with_data(data));
        let (response, packet) = (ilp_response(9, &reply), reply.to_bytes());
        assert_eq!(response, Packet::ilp(9, Kind::Response, packet.clone()).to_bytes());
        assert_eq!(split_ilp(&response), Some((9, Kind::Response, &*packet)));
    }
}

#[test]
fn the_short_ways_leave_other_input_alone() {
    assert_eq!(split_ilp(&Packet::auth(1, "", "token").to_bytes()), None);
    assert_eq!(split_ilp(&Packet::ilp(1, Kind::Transfer(5), Bytes::new()).to_bytes()), None);
    let mut short = [6, 0, 0, 0];
    set_request_id(&mut short, u32::MAX);
    assert_eq!((short, split_ilp(&short)), ([6, 0, 0, 0], None));
}
