//! The checks that both receivers make of a Prepare, in the order in which they make them.

use ilpv4_packet::{Fulfillment, PacketType, Prepare};

use super::shares::Shares;
use crate::{
    CredentialOptions, Now,
    refusal::Refusal,
    wire::{Frame, Keys, Scratch, StreamPacket, condition_of},
};

/// Receipts have one byte for the stream id (RFC 39).
pub(crate) const MAX_RECEIPT_STREAM_ID: u64 = 255;

/// Decrypts a Prepare, and checks that it is one and is still good.
#[inline(always)]
pub(crate) fn authenticate<'s>(
    keys: &Keys,
    now: Now,
    prepare: &Prepare,
    scratch: &'s mut Scratch,
) -> Result<StreamPacket<'s>, Refusal> {
    let plaintext = keys.cipher.open(&prepare.data, scratch).ok_or(Refusal::UNREADABLE)?;
    let packet = StreamPacket::decode(plaintext).map_err(|_| Refusal::MALFORMED)?;
    if packet.packet_type() != PacketType::Prepare {
        return Err(Refusal::UNREADABLE);
    }
    if prepare.expires_at <= now.wall {
        return Err(Refusal::EXPIRED);
    }
    Ok(packet)
}

/// The fulfillment, if enough arrived and the sender meant it to be fulfilled.
#[inline(always)]
pub(crate) fn fulfillment(
    keys: &Keys,
    prepare: &Prepare,
    packet: &StreamPacket<'_>,
) -> Result<Fulfillment, Refusal> {
    if prepare.amount < packet.amount() {
        return Err(Refusal::BELOW_MINIMUM);
    }
    let fulfillment = keys.fulfillment(&prepare.data);
    if condition_of(&fulfillment) != prepare.condition {
        return Err(Refusal::UNFULFILLABLE);
    }
    Ok(fulfillment)
}

/// Divides a packet's money among its streams, and gives what rounding leaves over.
pub(crate) fn shares(
    amount: u64,
    packet: &StreamPacket<'_>,
    options: &CredentialOptions,
) -> Result<(Shares, u64), Refusal> {
    let (shares, left) = Shares::divide(amount, packet).ok_or(Refusal::NO_STREAM)?;
    let fits_receipts = || shares.0.iter().all(|it| it.stream.get() <= MAX_RECEIPT_STREAM_ID);
    if options.receipts.is_some() && !fits_receipts() {
        return Err(Refusal::NO_RECEIPT);
    }
    Ok((shares, left))
}

/// Whether a sender introduces itself in the packet, and so expects our asset in the reply.
pub(crate) fn is_greeting(packet: &StreamPacket<'_>) -> bool {
    packet.frames().iter().any(|frame| {
        matches!(frame, Frame::ConnectionNewAddress { .. } | Frame::ConnectionAssetDetails { .. })
    })
}
