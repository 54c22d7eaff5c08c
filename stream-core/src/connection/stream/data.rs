//! Both directions of a stream's bytes. A stream that carries only money never allocates this.

use alloc::boxed::Box;

use super::{
    receive_buffer::ReceiveBuffer,
    send_buffer::{SendBuffer, Span},
};
use crate::{
    CloseCode, Error, Instant, Limit, StreamId,
    capacity::{Lease, Need, Purpose},
    config::Settings,
    connection::{owed::Update, shared::Shared},
    refusal::{Objection, Refusal},
    wire::{Draft, Frame},
};

/// The most that a StreamData frame adds to its bytes, and a StreamDataBlocked frame after it.
const FRAME_OVERHEAD: usize = (1 + 3 + 9 + 9 + 3) + (2 + 9 + 9);

const TOO_MANY_GAPS: Refusal =
    Refusal::for_now("the stream has too many gaps").at(Limit::Fragments);
const WINDOW_FULL: Refusal = Refusal::for_now("the connection's buffer is full").at(Limit::Window);

/// What a stream may always have unacknowledged, however short of memory its server is.
const ESSENTIAL_WRITE: usize = 16 * 1024;

/// What the earlier frames of a packet will take when the packet is committed.
#[derive(Default)]
pub(in crate::connection) struct Pending {
    gaps: usize,
    memory: usize,
}

pub(in crate::connection) struct Data {
    outgoing: SendBuffer,
    incoming: ReceiveBuffer,
    /// Why the bytes that were written can no longer be sent.
    send_error: Option<Box<Error>>,
    blocked_since: Option<Instant>,
    became_readable: bool,
    became_writable: bool,
    /// A write found no memory. No acknowledgement is due that would wake the writer.
    awaits_memory: bool,
    /// The memory that the connection's lease counts for it.
    leased: usize,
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
            became_readable: false,
            became_writable: false,
            awaits_memory: false,
            leased: 0,
        })
    }

    pub(super) fn initial_limit(config: &Settings) -> u64 {
        ReceiveBuffer::initial_window(config)
    }

    pub(super) fn write(&mut self, bytes: &[u8], config: &Settings, lease: &Lease) -> usize {
        let essential = ESSENTIAL_WRITE.saturating_sub(self.outgoing.footprint());
        let memory = lease
            .room(Purpose::Buffers, Need::Essential)
            .min(essential)
            .max(lease.room(Purpose::Buffers, Need::Optional));
        let taken = self.outgoing.write(bytes, config.send_buffer, memory);
        // An empty write says nothing of memory, and another writer may be waiting for some.
        if !bytes.is_empty() {
            self.awaits_memory = self.outgoing.len() == 0;
        }
        taken
    }

    pub(super) fn awaits_memory(&self) -> bool {
        self.awaits_memory
    }

    /// Lets a writer that found no memory try again.
    pub(super) fn on_poll(&mut self) {
        self.became_writable |= core::mem::take(&mut self.awaits_memory);
    }

    /// Brings the lease up to date. Memory that others are short of is not kept for later.
    pub(super) fn update_lease(&mut self, lease: &mut Lease) {
        if self.leased > 0 && lease.room(Purpose::Buffers, Need::Optional) == 0 {
            self.trim();
        }
        let footprint = self.outgoing.footprint() + self.incoming.footprint();
        lease.resize(Purpose::Buffers, core::mem::replace(&mut self.leased, footprint), footprint);
    }

    pub(super) fn end_lease(&self, lease: &mut Lease) {
        lease.resize(Purpose::Buffers, self.leased, 0);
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

    pub(super) fn on_resolved(&mut self, span: Span, acknowledged: bool) {
        self.outgoing.on_resolved(span, acknowledged);
        self.became_writable = true;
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
            self.became_writable = true;
        }
    }

    /// Why bytes that have used up the connection's credit will never be read, if there are any.
    pub(super) fn stranded_by(&self) -> Option<&Error> {
        self.send_error().filter(|_| self.outgoing.has_lost() && !self.was_forgotten())
    }

    pub(super) fn on_peer_forgot(&mut self) {
        self.send_error = Some(Box::new(Error::PeerRestarted));
        (self.became_readable, self.became_writable) = (true, true);
    }

    pub(super) fn was_forgotten(&self) -> bool {
        self.send_error() == Some(&Error::PeerRestarted)
    }

    /// The stream has closed, so its bytes move to the connection's closed count.
    pub(super) fn stop_sending(&mut self, shared: &mut Shared) {
        shared.send_credit.on_stream_closed(self.outgoing.sent(), self.outgoing.acknowledged_end());
    }

    /// Checks that a frame fits every limit, and counts it against the connection's window.
    pub(super) fn admit(
        &mut self,
        offset: u64,
        len: usize,
        pending: &mut Pending,
        config: &Settings,
        shared: &mut Shared,
    ) -> Result<(), Objection> {
        let Some(end) = offset.checked_add(len as u64).filter(|&end| end <= self.incoming.limit())
        else {
            shared.lease.count_refusal(Limit::Window);
            return Err(Objection::Close(Error::Violation {
                code: CloseCode::FLOW_CONTROL_ERROR,
                reason: "it sent data beyond a stream's limit",
            }));
        };
        let fragments = self.incoming.fragments_with(offset);
        if let Some(fragments) = fragments {
            if fragments + pending.gaps > config.max_fragments {
                return Err(TOO_MANY_GAPS.into());
            }
            pending.gaps += 1;
        }
        // The next bytes for a reader that has none may draw on the reserve, so that a gap can
        // always be filled and a stream that is read never stops.
        let is_awaited = fragments.is_none() && self.incoming.readable() == 0;
        let need = if is_awaited { Need::Essential } else { Need::Optional };
        let cost = self.incoming.cost_of(offset, len);
        pending.memory += cost;
        if cost > 0 && pending.memory > shared.lease.room(Purpose::Buffers, need) {
            return Err(Refusal::NO_MEMORY.into());
        }
        if !shared.receive_credit.try_reserve(self.incoming.growth_to(end), config) {
            return Err(WINDOW_FULL.into());
        }
        self.incoming.reserve(end);
        Ok(())
    }

    pub(super) fn insert(&mut self, offset: u64, bytes: &[u8]) {
        self.incoming.insert(offset, bytes);
        self.became_readable |= self.incoming.readable() > 0;
    }

    /// With no buffer, discards everything that is readable.
    pub(super) fn read(
        &mut self,
        stream: StreamId,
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
            let memory = shared.lease.room(Purpose::Buffers, Need::Optional);
            shared.receive_credit.widen(self.incoming.slide_window(config, memory), config);
            shared.on_consumed(len as u64);
            if self.incoming.is_update_due() {
                shared.owed.add(Update::StreamLimits(stream));
            }
        }
        len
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

    pub(super) fn has_events(&self) -> bool {
        self.became_readable || self.became_writable
    }

    pub(super) fn take_event(&mut self, stream: StreamId) -> Option<crate::Event> {
        if core::mem::take(&mut self.became_readable) {
            return Some(crate::Event::Readable(stream));
        }
        core::mem::take(&mut self.became_writable).then_some(crate::Event::Writable(stream))
    }

    pub(super) fn trim(&mut self) {
        self.outgoing.trim();
        self.incoming.trim();
    }
}
