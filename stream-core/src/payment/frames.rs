//! The frames of each kind of Prepare that a payment sends, and of the replies.

use ilpv4_packet::Asset;

use crate::{
    CloseCode, Error, StreamId,
    report::Evidence,
    room::EVERY_STREAM,
    send::learn_asset,
    send::{PacketKind, Response},
    wire::{Draft, Frame},
};

/// A payment has one stream, the first that a client may open.
const STREAM: StreamId = StreamId::new(1);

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

/// Takes in what the receiver says in its reply to a packet of `kind`. An error ends the payment.
pub(super) fn take(
    response: &Response<'_>,
    kind: PacketKind,
    receiver_asset: &mut Option<Asset>,
    evidence: &mut Evidence,
) -> Result<(), Error> {
    let mut closed = None;
    for frame in response.frames() {
        match *frame {
            Frame::ConnectionAssetDetails { code, scale } => {
                learn_asset(receiver_asset, code, scale)?
            }
            Frame::StreamMaxMoney { stream: STREAM, .. }
            | Frame::StreamReceipt { stream: STREAM, .. } => {
                evidence.note(frame);
            }
            Frame::ConnectionClose { code, message }
            | Frame::StreamClose { stream: STREAM, code, message } => {
                closed = Some(Error::from_close(code, message).unwrap_or(Error::Closed));
            }
            _ => {}
        }
    }
    closed
        .filter(|_| kind != PacketKind::Goodbye)
        .map_or(Ok(()), |closed| Err(response.decline().unwrap_or(closed)))
}

/// Whether the reply is from a receiver that keeps limits for each stream.
pub(super) fn keeps_limits(response: &Response<'_>) -> bool {
    response.frames().iter().any(|frame| match *frame {
        Frame::StreamMaxMoney { stream, .. } => stream != EVERY_STREAM,
        _ => matches!(frame, Frame::StreamMaxData { .. }),
    })
}
