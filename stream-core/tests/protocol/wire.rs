//! Frames, packets and the envelope (RFC 29 §5).

use std::num::NonZeroU64;

use ilp_stream_core::{
    CloseCode, SharedSecret, StreamId,
    doubt_query::{Answer, BooksId},
    packet::{DecodeErrorKind, PacketType, Timestamp, oer::Writer},
    wire::{ENVELOPE_LEN, Frame, Keys, StreamPacket},
};
use proptest::{collection::vec, prelude::*};

use crate::world::*;

/// What any frame can be built from.
type Parts = (u8, [u64; 3], u8, String, Vec<u8>);

fn parts() -> impl Strategy<Value = Parts> {
    (0..18u8, [number(), number(), number()], any::<u8>(), ".{0,40}", vec(any::<u8>(), 0..200))
}

fn frame((kind, [id, first, second], byte, text, bytes): &Parts) -> Frame<'_> {
    let (stream, code, first, second) =
        (StreamId::new(*id), CloseCode::new(*byte), *first, *second);
    [
        Frame::ConnectionClose { code, message: text },
        new_address(text),
        connection_max_data(first),
        Frame::ConnectionDataBlocked { max_offset: first },
        max_stream_id(first),
        Frame::ConnectionStreamIdBlocked { max_stream_id: first },
        Frame::ConnectionAssetDetails { code: text, scale: *byte },
        Frame::StreamClose { stream, code, message: text },
        money(*id, first),
        max_money(*id, first, second),
        Frame::StreamMoneyBlocked { stream, send_max: first, total_sent: second },
        data(*id, first, bytes),
        max_data(*id, first),
        Frame::StreamDataBlocked { stream, max_offset: first },
        Frame::StreamReceipt { stream, receipt: bytes },
        Frame::ConnectionBooks { books: BooksId(NonZeroU64::MIN.saturating_add(first)) },
        Frame::DoubtQuestion {
            condition: &[7; 32],
            books: NonZeroU64::new(first).map(BooksId),
            expires_at: Timestamp::from_unix_millis((second >> 20) as i64),
        },
        Frame::DoubtAnswer {
            condition: &[7; 32],
            answer: [Answer::Arrived(first), Answer::Barred, Answer::Unknown]
                [usize::from(*byte % 3)],
        },
    ][usize::from(*kind)]
}

/// A plaintext from the types and bodies of its frames.
pub(crate) fn plaintext(frames: &[(u8, &[u8])]) -> Vec<u8> {
    let mut out = vec![1, 12, 1, 9, 1, 0];
    out.put_var_uint(frames.len() as u64);
    for (kind, body) in frames {
        out.push(*kind);
        out.put_octets(body);
    }
    out
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn packets_round_trip_and_every_cut_fails(kind in 0..3usize, sequence in number(), amount in number(), parts in vec(parts(), 0..6)) {
        let kind = [PacketType::Prepare, PacketType::Fulfill, PacketType::Reject][kind];
        let frames: Vec<_> = parts.iter().map(frame).collect();
        let wire = StreamPacket::new(kind, sequence, amount, &frames).to_vec();
        let packet = StreamPacket::decode(&wire).unwrap();
        prop_assert_eq!((packet.packet_type(), packet.sequence(), packet.amount()), (kind, sequence, amount));
        prop_assert_eq!(packet.frames(), frames);
        for len in 0..wire.len() {
            let error = StreamPacket::decode(&wire[..len]).unwrap_err();
            prop_assert_eq!(error.kind(), &DecodeErrorKind::Truncated);
        }
    }

    #[test]
    fn a_frame_knows_its_length(parts in parts()) {
        let mut wire = Vec::new();
        frame(&parts).encode(&mut wire);
        prop_assert_eq!(wire.len(), frame(&parts).encoded_len());
    }

    #[test]
    fn an_envelope_opens_only_unchanged(text in vec(any::<u8>(), 0..400), bit: usize) {
        let keys = Keys::derive(&SharedSecret::new(counting()));
        let mut envelope = keys.seal(&text, &mut rng(1)).to_vec();
        prop_assert_eq!(envelope.len(), text.len() + ENVELOPE_LEN);
        prop_assert_eq!(keys.open(&envelope), Some(text));
        let index = bit / 8 % envelope.len();
        prop_assert_eq!(keys.open(&envelope[..index]), None);
        envelope[index] ^= 1 << (bit % 8);
        prop_assert_eq!(keys.open(&envelope), None);
    }
}

#[test]
fn only_receive_max_and_send_max_saturate() {
    let huge = [9, 1, 0, 0, 0, 0, 0, 0, 0, 0];
    let body = [&[1, 1], &huge[..], &[1, 5]].concat();
    let wire = plaintext(&[(0x12, &body), (0x13, &body)]);
    let blocked = Frame::StreamMoneyBlocked { stream: ONE, send_max: u64::MAX, total_sent: 5 };
    assert_eq!(StreamPacket::decode(&wire).unwrap().frames(), [max_money(1, u64::MAX, 5), blocked]);
    for kind in [0x11, 0x14, 0x15, 0x16] {
        let error = StreamPacket::decode(&plaintext(&[(kind, &body)])).unwrap_err();
        assert_eq!(error.kind(), &DecodeErrorKind::IntegerTooLarge);
    }
}

#[test]
fn fields_after_a_frames_own_are_ignored() {
    let wire = plaintext(&[(0x11, &[1, 1, 1, 5, 0xff, 0xff]), (0x05, &[1, 20])]);
    assert_eq!(StreamPacket::decode(&wire).unwrap().frames(), [money(1, 5), max_stream_id(20)]);
}

#[test]
fn another_version_is_refused() {
    let error = StreamPacket::decode(&[2, 12, 1, 0, 1, 0, 1, 0]).unwrap_err();
    assert_eq!(
        (error.field(), error.kind()),
        ("STREAM version", &DecodeErrorKind::UnexpectedValue(2))
    );
}

#[test]
fn a_huge_frame_count_is_a_truncation() {
    let mut wire = vec![1, 12, 1, 0, 1, 0];
    wire.put_var_uint(u64::MAX);
    assert_eq!(StreamPacket::decode(&wire).unwrap_err().kind(), &DecodeErrorKind::Truncated);
}
