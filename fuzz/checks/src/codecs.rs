//! The binary codecs. Whatever decodes must encode to bytes that decode to the same thing.

use ilp_stream_core::{
    Receipt, ReceiptKey,
    packet::{
        self, Bytes, DecodeError, Fulfill, Fulfillment, MAX_INCOMING_DATA_LEN, Packet, Prepare,
        Reply, ildcp::Account,
    },
    wire::{Frame, StreamPacket},
};

use crate::fixtures::assert_printable;

/// ILPv4 packets, and the same bytes as the data of an ILDCP reply.
pub fn ilp_packet(input: &[u8]) {
    let input = Bytes::copy_from_slice(input);
    ildcp(input.clone());
    let typed = Prepare::decode(input.clone())
        .map(Packet::Prepare)
        .or_else(|_| Reply::decode(input.clone()).map(Packet::Reply));
    let packet = match Packet::decode(input.clone()) {
        Ok(packet) => packet,
        Err(error) => {
            assert!(typed.is_err());
            return assert_points_into(&error, &input);
        }
    };
    assert_eq!(typed.as_ref(), Ok(&packet));
    let encoded = packet.to_bytes();
    assert_eq!(encoded.len(), packet.encoded_len());
    assert!(encoded.len() <= input.len());
    assert!(Packet::decode(encoded.slice(..encoded.len() - 1)).is_err());
    assert_eq!(Packet::decode(encoded).as_ref(), Ok(&packet));
    let data = match &packet {
        Packet::Prepare(prepare) => &prepare.data,
        Packet::Reply(reply) => reply.data(),
    };
    assert!(data.len() <= MAX_INCOMING_DATA_LEN);
    assert!(data.is_empty() || input.as_ptr_range().contains(&data.as_ptr()), "data was copied");
    if let Packet::Reply(Reply::Reject(reject)) = &packet {
        assert_printable(reject);
        if let Some(details) = reject.amount_too_large() {
            assert!(data.starts_with(packet::Reject::from(details).data()));
        }
    }
}

fn ildcp(data: Bytes) {
    let fulfill = Fulfill { fulfillment: Fulfillment::new([0; 32]), data };
    match Account::from_fulfill(&fulfill) {
        Ok(account) => {
            assert!(fulfill.data.starts_with(&account.to_fulfill().data));
            assert_printable(account.asset());
        }
        Err(error) => assert_points_into(&error, &fulfill.data),
    }
}

/// BTP packets.
pub fn btp(input: &[u8]) {
    use packet::btp::{Kind, MAX_ENTRIES, Packet};

    let packet = match Packet::decode(Bytes::copy_from_slice(input)) {
        Ok(packet) => packet,
        Err(error) => return assert_points_into(&error, input),
    };
    assert!(packet.entries.len() <= MAX_ENTRIES);
    let encoded = packet.to_bytes();
    assert_eq!(encoded.len(), packet.encoded_len());
    assert!(Packet::decode(encoded.slice(..encoded.len() - 1)).is_err());
    assert_eq!(Packet::decode(encoded).as_ref(), Ok(&packet));
    if let Kind::Error(error) = &packet.kind {
        assert_printable(error);
    }
}

/// STREAM plaintexts with their frames, and receipts.
pub fn stream_packet(input: &[u8]) {
    receipt(input);
    let (padded, encoded) = (
        [input, &[0; 3]].concat(),
        StreamPacket::decode(input).map(|packet| packet.to_vec()).unwrap_or_default(),
    );
    let packet = match StreamPacket::decode(input) {
        Ok(packet) => packet,
        Err(error) => return assert_points_into(&error, input),
    };
    assert!(encoded.len() <= input.len());
    assert!(StreamPacket::decode(&encoded[..encoded.len() - 1]).is_err());
    assert_eq!(StreamPacket::decode(&encoded).as_ref(), Ok(&packet));
    assert_eq!(StreamPacket::decode(&padded).as_ref(), Ok(&packet));
    for frame in packet.frames() {
        let mut bytes = Vec::new();
        frame.encode(&mut bytes);
        assert_eq!(bytes.len(), frame.encoded_len());
        if let Frame::StreamReceipt { receipt: bytes, .. } = frame {
            receipt(bytes);
        }
    }
}

/// A receipt verifies only if it is the very one that the key signs for its fields.
fn receipt(input: &[u8]) {
    let Ok(claimed) = Receipt::decode(input) else {
        return assert!(input.len() != Receipt::LEN || input[0] != 1);
    };
    assert_eq!(claimed.as_bytes(), input);
    let key = ReceiptKey::new(claimed.nonce(), [5; 32]);
    let signed = key.sign(claimed.stream(), claimed.total()).unwrap();
    assert_eq!(signed.as_bytes()[..26], input[..26]);
    assert_eq!(key.verify(&signed), Ok(claimed.total()));
    assert_eq!(key.verify(&claimed).is_ok(), signed == claimed);
}

fn assert_points_into(error: &DecodeError, input: &[u8]) {
    assert!(error.offset() <= input.len(), "{error}, of {} bytes", input.len());
}
