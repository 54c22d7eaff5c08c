//! Both directions of a stream's bytes. A stream that carries only money never allocates this.

use alloc::boxed::Box;

use super::{
    receive_buffer::ReceiveBuffer,
    send_buffer::{SendBuffer, Span},
};
use crate::{
    CloseCode, Error, Instant, StreamId,
    config::Settings,
    connection::shared::Shared,
    receive::Refusal,
    wire::{Draft, Frame},
};

/// The most that a StreamData frame adds to its bytes, and a StreamDataBlocked frame after it.
const FRAME_OVERHEAD: usize = (1 + 3 + 9 + 9 + 3) + (2 + 9 + 9);

pub(in crate::connection) struct Data {
    outgoing: SendBuffer,
    incoming: ReceiveBuffer,
    /// Why the bytes that were written can no longer be sent.
    send_error: Option<Box<Error>>,
    blocked_since: Option<Instant>,
    readable_news: bool,
    writable_news: bool,
}

impl Data {
    pub(super) fn new(
        config: &Settings,
        peer_limit: Option<u64>,
        shared: &mut Shared,
    ) -> Box<Self> {
        shared.receive_credit.widen(ReceiveBuffer::initial_window(config), config);
        shared.has_carried_data = true;
        let mut outgoing = SendBuffer::default();
        if let Some(limit) = peer_limit {
            outgoing.on_limit(limit);
        }
        Box::new(Self {
            outgoing,
            incoming: ReceiveBuffer::new(config),
            send_error: None,
            blocked_since: None,
            readable_news: false,
            writable_news: false,
        })
    }

    pub(super) fn initial_limit(config: &Settings) -> u64 {
        ReceiveBuffer::initial_window(config)
    }

    pub(super) fn write(&mut self, bytes: &[u8], config: &Settings) -> usize {
        self.outgoing.write(bytes, config.send_buffer)
    }

    pub(super) fn send_error(&self) -> Option<&Error> {
        self.send_error.as_deref()
    }

    pub(super) fn unacknowledged(&self) -> usize {
        self.outgoing.len()
    }

    pub(super) fn was_written(&self) -> bool {
        self.outgoing.written() > 0
    }

    pub(super) fn has_in_flight(&self) -> bool {
        self.outgoing.has_in_flight()
    }

    pub(super) fn has_lost(&self) -> bool {
        self.send_error.is_none() && self.outgoing.has_lost()
    }

    /// Whether it has new bytes that its own window allows.
    pub(super) fn has_new(&self) -> bool {
        self.send_error.is_none() && self.outgoing.unsent().min(self.outgoing.credit()) > 0
    }

    pub(super) fn is_blocked(&self, shared: &Shared) -> bool {
        self.send_error.is_none()
            && self.outgoing.unsent() > 0
            && self.outgoing.credit().min(shared.send_credit.room()) == 0
    }

    /// Whether it has been blocked for the stall timeout, counting from the first call.
    pub(super) fn has_stalled(&mut self, now: Instant, config: &Settings) -> bool {
        *self.blocked_since.get_or_insert(now) + config.stall_timeout <= now
    }

    pub(super) fn blocked_frame(&self, stream: StreamId) -> Option<Frame<'static>> {
        let is_blocked = self.outgoing.unsent() > 0 && self.outgoing.credit() == 0;
        is_blocked.then(|| Frame::StreamDataBlocked { stream, max_offset: self.outgoing.written() })
    }

    /// Adds one frame of bytes to `draft`, lost ones first.
    pub(super) fn fill(
        &mut self,
        stream: StreamId,
        draft: &mut Draft,
        is_empty: bool,
        shared: &mut Shared,
    ) -> Option<Span> {
        if self.send_error.is_some() || !draft.has_room(2, FRAME_OVERHEAD + 1) {
            return None;
        }
        let room = (draft.room() - FRAME_OVERHEAD) as u64;
        let span = if self.outgoing.has_lost() {
            self.outgoing.take_lost(room, is_empty)?
        } else {
            // A later packet's sequence may take more bytes, and a resent frame must still fit.
            let span =
                self.outgoing.take_new(room.saturating_sub(8).min(shared.send_credit.room()))?;
            shared.send_credit.spend(span.len);
            span
        };
        self.blocked_since = None;
        draft.push_data(stream, span.offset, self.outgoing.bytes(span));
        if let Some(frame) = self.blocked_frame(stream) {
            draft.push(frame);
        }
        Some(span)
    }

    pub(super) fn on_landing(&mut self, span: Span, acknowledged: bool) {
        self.outgoing.on_landing(span, acknowledged);
        self.writable_news = true;
    }

    pub(super) fn on_limit(&mut self, limit: u64) -> bool {
        self.outgoing.on_limit(limit)
    }

    pub(super) fn on_peer_blocked(&mut self) {
        self.incoming.on_peer_blocked();
    }

    pub(super) fn fail_sending(&mut self, error: &Error) {
        if self.outgoing.len() > 0 && self.send_error.is_none() {
            self.send_error = Some(Box::new(error.clone()));
            self.writable_news = true;
        }
    }

    /// The stream has closed, so its bytes move to the connection's closed count.
    pub(super) fn stop_sending(&mut self, shared: &mut Shared) {
        shared.send_credit.on_stream_closed(
            self.outgoing.sent(),
            self.outgoing.acknowledged_end(),
            shared.next_sequence,
        );
    }

    /// Sets memory aside for a frame. `gaps` counts the packet's earlier frames beyond a gap.
    pub(super) fn admit(
        &mut self,
        offset: u64,
        len: usize,
        gaps: &mut usize,
        config: &Settings,
        shared: &mut Shared,
    ) -> Result<Result<(), Refusal>, Error> {
        let Some(end) = offset.checked_add(len as u64).filter(|&end| end <= self.incoming.limit())
        else {
            return Err(Error::Violation {
                code: CloseCode::FLOW_CONTROL_ERROR,
                reason: "it sent data beyond a stream's limit",
            });
        };
        if let Some(fragments) = self.incoming.fragments_with(offset) {
            if fragments + *gaps > config.max_fragments {
                return Ok(Err(Refusal::for_now("the stream has too many gaps")));
            }
            *gaps += 1;
        }
        if !shared.receive_credit.try_reserve(self.incoming.growth_to(end), config) {
            return Ok(Err(Refusal::for_now("the connection's buffer is full")));
        }
        self.incoming.reserve(end);
        Ok(Ok(()))
    }

    pub(super) fn insert(&mut self, offset: u64, bytes: &[u8]) {
        self.incoming.insert(offset, bytes);
        self.readable_news |= self.incoming.readable() > 0;
    }

    /// With no buffer, discards everything that is readable.
    pub(super) fn read(
        &mut self,
        out: Option<&mut [u8]>,
        config: &Settings,
        shared: &mut Shared,
    ) -> usize {
        let len = match out {
            Some(out) => self.incoming.read(out),
            None => {
                let len = self.incoming.readable();
                self.incoming.skip(len);
                len
            }
        };
        if len > 0 {
            shared.receive_credit.widen(self.incoming.grow(config), config);
            shared.limits_due |= shared.receive_credit.consume(len as u64);
        }
        len
    }

    pub(super) fn is_update_due(&self) -> bool {
        self.incoming.is_update_due()
    }

    pub(super) fn advertise(&mut self) -> u64 {
        self.incoming.advertise()
    }

    pub(super) fn has_gap(&self) -> bool {
        self.incoming.has_gap()
    }

    pub(super) fn held(&self) -> u64 {
        self.incoming.held()
    }

    pub(super) fn has_news(&self) -> bool {
        self.readable_news || self.writable_news
    }

    pub(super) fn take_news(&mut self, stream: StreamId) -> Option<crate::Event> {
        if core::mem::take(&mut self.readable_news) {
            return Some(crate::Event::Readable(stream));
        }
        core::mem::take(&mut self.writable_news).then_some(crate::Event::Writable(stream))
    }

    pub(super) fn trim(&mut self) {
        self.outgoing.trim();
        self.incoming.trim();
    }
}
