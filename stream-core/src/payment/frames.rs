//! The frames of each kind of Prepare that a payment sends.

use ilpv4_packet::Asset;

use crate::{
    CloseCode, Error, StreamId,
    wire::{Draft, Frame},
};

/// A payment has one stream, the first that a client may open.
pub(super) const STREAM: StreamId = StreamId::new(1);

/// It leaves out the empty address, which interledger-rs cannot parse.
pub(super) fn introduce(draft: &mut Draft, asset: &Asset) {
    draft.push(Frame::ConnectionAssetDetails { code: asset.code(), scale: asset.scale() });
}

pub(super) fn greet(draft: &mut Draft, asset: &Asset, address: &str) {
    introduce(draft, asset);
    draft.push(Frame::ConnectionNewAddress { address });
    ask_for_limit(draft);
}

/// Stating our own limit opens the stream, and draws the receiver's limit in reply.
pub(super) fn ask_for_limit(draft: &mut Draft) {
    draft.push(Frame::StreamMaxMoney { stream: STREAM, receive_max: 0, total_received: 0 });
}

pub(super) fn pay(draft: &mut Draft, data: &[u8]) {
    draft.push(Frame::StreamMoney { stream: STREAM, shares: 1 });
    if !data.is_empty() {
        draft.push(Frame::StreamData { stream: STREAM, offset: 0, data });
    }
}

pub(super) fn say_goodbye(draft: &mut Draft, error: Option<&Error>) {
    let (code, message) = match error {
        None => (CloseCode::NO_ERROR, ""),
        Some(_) => (CloseCode::APPLICATION_ERROR, "the payment ended early"),
    };
    draft.push(Frame::ConnectionClose { code, message });
}
