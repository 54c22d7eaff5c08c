//! What is kept of a Prepare between its checks and its reply.

use ilpv4_packet::{Condition, Fulfillment, Prepare};
use smallvec::SmallVec;

use crate::{
    StreamId,
    receive::{Request, Shares},
    wire::{Frame, StreamPacket},
};

/// A stream that a Prepare mentions, and so its reply must answer for.
#[derive(Clone, Copy)]
pub(super) struct Mention {
    pub(super) stream: StreamId,
    /// Whether anything but money mentions it.
    pub(super) beyond_money: bool,
    pub(super) is_new: bool,
}

/// What a Prepare's frames ask of its reply.
#[derive(Default)]
pub(super) struct Asked {
    pub(super) mentions: SmallVec<[Mention; 1]>,
    pub(super) greeting: bool,
    pub(super) limits: bool,
    pub(super) is_blocked: bool,
    pub(super) has_data: bool,
    pub(super) has_close: bool,
    pub(super) uses_closed_stream: bool,
}

/// A packet that has passed every check.
pub(super) struct Accepted {
    pub(super) request: Request,
    pub(super) condition: Condition,
    pub(super) fulfillment: Fulfillment,
    pub(super) shares: Shares,
    pub(super) asked: Asked,
}

/// Each data frame's stream, offset and bytes.
pub(super) fn data_frames<'a>(
    packet: &StreamPacket<'a>,
) -> impl Iterator<Item = (StreamId, u64, &'a [u8])> {
    packet.frames().iter().filter_map(|frame| match *frame {
        Frame::StreamData { stream, offset, data } => Some((stream, offset, data)),
        _ => None,
    })
}

/// Whether the packet has a payment's application data: the start of a stream, beside money.
pub(super) fn is_memo(prepare: &Prepare, packet: &StreamPacket<'_>) -> bool {
    let mut offsets = data_frames(packet).map(|(_, offset, _)| offset).peekable();
    prepare.amount > 0 && offsets.peek().is_some() && offsets.all(|offset| offset == 0)
}
