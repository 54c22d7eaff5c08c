//! One stream: its life from open to closed, over its money and its data.
//!
//! ```text
//! Open ──close──> Draining ──all sent──> Closing ──the peer has heard──> Closed ──> Finished
//!   ├────────────────┴── the peer's close, in a reply ──> Lingering ──────^
//!   └────────────────┴── an abort, or the peer's close in a Prepare ──────^
//! ```
//!
//! A close ends both directions, because `ilp-protocol-stream` has no half-close.

mod data;
mod money;
mod payee;
mod payer;
mod receive_buffer;
mod ring;
mod send_buffer;

use alloc::{boxed::Box, sync::Arc};
use core::{task::Poll, time::Duration};

use data::Data;
pub(super) use data::Pending;
use money::Money;
pub(super) use payer::Source;
pub(super) use send_buffer::Span;

use super::{
    owed::Update,
    shared::{Queue, Shared},
};
use crate::{
    CloseCode, Error, Event, Instant, StreamId,
    capacity::Lease,
    config::Settings,
    error::MAX_REASON_LEN,
    refusal::Objection,
    send::Lane,
    wire::{Draft, Frame},
};

/// The most pays, and the most charges, that wait on one stream.
const MAX_CALLS: usize = 4096;
/// A close in a reply can overtake the peer's last data, which gets this long to arrive.
const OVERTAKEN_DATA_GRACE: Duration = Duration::from_millis(300);
/// The most bytes that a stream's limits and blocked frames take, with a close's fixed part.
const CONTROL_LEN: usize = 2 * (2 + 27) + 2 * (2 + 18) + 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Open,
    /// Closing from this end, once what is queued has been sent.
    Draining,
    /// Closing from this end, once the peer has heard. It still receives.
    Closing,
    /// The peer closed it in a reply. It still receives until then.
    Lingering(Instant),
    /// Packets in flight and open tickets may still change its totals.
    Closed,
    Finished,
}

/// Where our own StreamClose frame stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CloseFrame {
    None,
    Due,
    Sent,
    Delivered,
}

impl CloseFrame {
    fn is_pending(self) -> bool {
        matches!(self, Self::Due | Self::Sent)
    }
}

pub(super) struct Stream {
    pub(super) id: StreamId,
    pub(super) money: Money,
    data: Option<Box<Data>>,
    /// The peer's data limit, until there is data to apply it to.
    peer_data_limit: Option<u64>,
    /// Likewise. The frame that says so can come in the packet with the first bytes.
    peer_was_blocked: bool,
    phase: Phase,
    error: Option<Box<Error>>,
    own_close: CloseFrame,
    /// Tickets that have money or data for it.
    pub(super) tickets: u32,
    /// One bit for each [`Queue`] that it waits in.
    queued: u8,
    is_in_event_queue: bool,
    released: bool,
    has_untold_abort: bool,
}

impl Stream {
    pub(super) fn new(id: StreamId, config: &Settings) -> Box<Self> {
        Box::new(Self {
            id,
            money: Money::new(id, config),
            data: None,
            peer_data_limit: None,
            peer_was_blocked: false,
            phase: Phase::Open,
            error: None,
            own_close: CloseFrame::None,
            tickets: 0,
            queued: 0,
            is_in_event_queue: false,
            released: false,
            has_untold_abort: false,
        })
    }

    pub(super) fn can_send(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Draining)
    }

    pub(super) fn can_receive(&self) -> bool {
        !matches!(self.phase, Phase::Closed | Phase::Finished)
    }

    /// Whether its close waits for packets of `lane`.
    pub(super) fn is_closing_behind(&self, lane: Lane) -> bool {
        match lane {
            Lane::Money => self.phase == Phase::Draining && self.money.wants_to_send(),
            Lane::Frames => self.phase == Phase::Draining || self.own_close.is_pending(),
        }
    }

    /// Fails unless the application may still queue money or data.
    pub(super) fn check_open(&self) -> Result<(), Error> {
        if self.phase == Phase::Open { Ok(()) } else { Err(self.ending()) }
    }

    fn ending(&self) -> Error {
        self.error.as_deref().cloned().unwrap_or(Error::Closed)
    }

    pub(super) fn outcome(&self) -> Poll<Result<(), Error>> {
        if self.phase != Phase::Finished {
            return Poll::Pending;
        }
        let undelivered = self.data.as_ref().is_some_and(|data| data.unacknowledged() > 0);
        Poll::Ready(if self.error.is_some() || undelivered { Err(self.ending()) } else { Ok(()) })
    }

    fn data(&mut self, config: &Settings, shared: &mut Shared) -> &mut Data {
        let data = self.data.get_or_insert_with(|| Data::new(config, self.peer_data_limit, shared));
        if core::mem::take(&mut self.peer_was_blocked) {
            data.on_peer_blocked();
        }
        data
    }

    pub(super) fn write(
        &mut self,
        bytes: &[u8],
        config: &Settings,
        shared: &mut Shared,
    ) -> Poll<Result<usize, Error>> {
        self.check_open()?;
        let data = self.data(config, shared);
        if let Some(error) = data.send_error() {
            return Poll::Ready(Err(error.clone()));
        }
        match data.write(bytes, config, &shared.lease) {
            0 if !bytes.is_empty() => Poll::Pending,
            taken => Poll::Ready(Ok(taken)),
        }
    }

    pub(super) fn flush(&self) -> Poll<Result<(), Error>> {
        match self
            .data
            .as_ref()
            .filter(|data| data.unacknowledged() > 0)
            .map(|data| data.send_error())
        {
            None => Poll::Ready(Ok(())),
            Some(Some(error)) => Poll::Ready(Err(error.clone())),
            Some(None) if self.phase == Phase::Finished => Poll::Ready(Err(self.ending())),
            Some(None) => Poll::Pending,
        }
    }

    pub(super) fn read(
        &mut self,
        out: &mut [u8],
        config: &Settings,
        shared: &mut Shared,
    ) -> Poll<Result<usize, Error>> {
        let len =
            self.data.as_mut().map_or(0, |data| data.read(self.id, Some(out), config, shared));
        if len > 0 || out.is_empty() {
            Poll::Ready(Ok(len))
        } else if self.data.as_ref().is_some_and(|data| data.was_forgotten()) {
            Poll::Ready(Err(Error::PeerRestarted))
        } else if self.phase != Phase::Finished {
            Poll::Pending
        } else if self.error.is_some() || self.data.as_ref().is_some_and(|data| data.has_gap()) {
            Poll::Ready(Err(self.ending()))
        } else {
            Poll::Ready(Ok(0))
        }
    }

    pub(super) fn close(&mut self) {
        if self.phase == Phase::Open {
            self.phase = Phase::Draining;
        }
    }

    pub(super) fn release(&mut self) {
        self.close();
        self.released = true;
    }

    pub(super) fn abort(&mut self, error: Error, shared: &mut Shared) {
        if matches!(self.phase, Phase::Open | Phase::Draining) {
            (self.own_close, self.has_untold_abort) = (CloseFrame::Due, true);
            shared.untold_aborts += 1;
            self.shut(Some(error), shared);
        }
    }

    /// Closes it now, with no word to the peer.
    pub(super) fn shut(&mut self, error: Option<Error>, shared: &mut Shared) {
        if self.can_receive() {
            self.error = error.map(Box::new);
            self.leave_sending(Phase::Closed, shared);
        }
    }

    fn leave_sending(&mut self, phase: Phase, shared: &mut Shared) {
        if self.can_send() {
            self.money.stop_sending(&self.ending());
            if let Some(data) = &mut self.data {
                data.stop_sending(shared);
            }
        }
        self.phase = phase;
    }

    /// The path has failed for good, or the connection has ended.
    pub(super) fn give_up_sending(&mut self, error: &Error, shared: &mut Shared) {
        shared.owed.take(Update::StreamLimits(self.id));
        if self.own_close != CloseFrame::None {
            self.give_up_close(shared);
        }
        if self.can_send() {
            self.money.fail_sending(error, shared);
            if let Some(data) = &mut self.data {
                data.fail_sending(error);
            }
        }
    }

    /// Aborts it if its bytes have failed and left a gap. The peer can read nothing from there on,
    /// so only a close gives their share of the connection's window back.
    pub(super) fn free_stranded_credit(&mut self, shared: &mut Shared) {
        if let Some(error) = self.data.as_ref().and_then(|data| data.stranded_by()).cloned() {
            self.abort(error, shared);
        }
    }

    /// The peer has lost its state. Money can go on, but bytes in either direction cannot.
    pub(super) fn on_peer_forgot(&mut self) {
        self.money.on_peer_forgot();
        let is_open = self.can_receive();
        self.data.iter_mut().filter(|_| is_open).for_each(|data| data.on_peer_forgot());
    }

    /// Takes in a frame that is neither money nor data. Returns whether we gained credit.
    pub(super) fn on_frame(
        &mut self,
        now: Instant,
        frame: &Frame<'_>,
        may_be_early: bool,
        config: &Settings,
        shared: &mut Shared,
    ) -> bool {
        match (*frame, &mut self.data) {
            (Frame::StreamMaxData { max_offset, .. }, Some(data)) => {
                return data.on_limit(max_offset);
            }
            (Frame::StreamMaxData { max_offset, .. }, None) => {
                self.peer_data_limit = self.peer_data_limit.max(Some(max_offset))
            }
            (Frame::StreamDataBlocked { .. }, Some(data)) => data.on_peer_blocked(),
            (Frame::StreamDataBlocked { .. }, None) => self.peer_was_blocked = true,
            (Frame::StreamClose { code, message, .. }, _) => match Error::from_close(code, message)
            {
                None if may_be_early && self.can_send() => {
                    self.leave_sending(Phase::Lingering(now + OVERTAKEN_DATA_GRACE), shared);
                    return true;
                }
                // Our own close, or the peer's earlier one, explains why it has forgotten the stream.
                _ if !self.can_send()
                    && (may_be_early || code == CloseCode::STREAM_STATE_ERROR)
                    && self.phase != Phase::Closing => {}
                Some(_) if !self.can_send() && code == CloseCode::STREAM_STATE_ERROR => {
                    self.shut(None, shared)
                }
                error => self.shut(error, shared),
            },
            _ => return self.money.on_frame(now, frame, config, shared),
        }
        false
    }

    pub(super) fn admit_data(
        &mut self,
        offset: u64,
        len: usize,
        pending: &mut Pending,
        config: &Settings,
        shared: &mut Shared,
    ) -> Result<(), Objection> {
        self.data(config, shared).admit(offset, len, pending, config, shared)
    }

    pub(super) fn insert_data(&mut self, offset: u64, bytes: &[u8]) {
        if let Some(data) = &mut self.data {
            data.insert(offset, bytes);
        }
    }

    pub(super) fn fill_data(
        &mut self,
        draft: &mut Draft,
        is_empty: bool,
        shared: &mut Shared,
    ) -> Option<Span> {
        let can_send = self.can_send();
        self.data.as_mut().filter(|_| can_send)?.fill(self.id, draft, is_empty, shared)
    }

    pub(super) fn has_lost_data(&self) -> bool {
        self.can_send() && self.data.as_ref().is_some_and(|data| data.has_lost())
    }

    pub(super) fn on_data_resolved(&mut self, span: Span, acknowledged: bool) {
        if let Some(data) = &mut self.data {
            data.on_resolved(span, acknowledged);
        }
    }

    pub(super) fn data_limit_frame(&mut self, config: &Settings) -> Frame<'static> {
        let max_offset =
            self.data.as_mut().map_or(Data::initial_limit(config), |data| data.advertise());
        Frame::StreamMaxData { stream: self.id, max_offset }
    }

    /// What to tell a peer that still uses the stream, once it takes nothing more.
    pub(super) fn close_frame(&self) -> Frame<'_> {
        let (code, message) = match self.error.as_deref() {
            Some(Error::ClosedByPeer { .. }) => CLOSED_BEFORE,
            Some(error) => error.as_close(),
            None => (CloseCode::NO_ERROR, ""),
        };
        Frame::StreamClose { stream: self.id, code, message }
    }

    pub(super) fn has_room_for_control(draft: &Draft) -> bool {
        draft.has_room(5, CONTROL_LEN + MAX_REASON_LEN)
    }

    /// Adds its limits and blocked frames, if it owes the peer anything. Returns whether it did.
    pub(super) fn push_limits(
        &mut self,
        draft: &mut Draft,
        config: &Settings,
        shared: &mut Shared,
    ) -> bool {
        if !self.owes_control(shared) {
            return false;
        }
        shared.owed.take(Update::StreamLimits(self.id));
        draft.push(self.money.limit_frame());
        draft.push(self.data_limit_frame(config));
        let data_blocked = self.data.as_ref().and_then(|data| data.blocked_frame(self.id));
        if self.can_send() {
            self.money
                .blocked_frame()
                .into_iter()
                .chain(data_blocked)
                .for_each(|frame| draft.push(frame));
        }
        true
    }

    /// Adds its close, if that is due. Returns whether it was.
    pub(super) fn push_close(&mut self, draft: &mut Draft) -> bool {
        let closes = self.own_close == CloseFrame::Due;
        if closes {
            draft.push(self.close_frame());
            self.own_close = CloseFrame::Sent;
        }
        closes
    }

    fn owes_control(&self, shared: &Shared) -> bool {
        let owes_limits = shared.owed.has(Update::StreamLimits(self.id));
        self.own_close == CloseFrame::Due
            || (self.can_receive() && (owes_limits || self.money.owes_blocked_frame()))
    }

    fn give_up_close(&mut self, shared: &mut Shared) {
        shared.has_hidden_abort |=
            self.has_untold_abort && self.data.as_ref().is_some_and(|data| data.was_written());
        self.on_close_resolved(true, shared);
    }

    pub(super) fn on_close_resolved(&mut self, delivered: bool, shared: &mut Shared) {
        if delivered {
            shared.untold_aborts -= u32::from(core::mem::take(&mut self.has_untold_abort));
            self.own_close = CloseFrame::Delivered;
            self.shut(None, shared);
        } else if self.own_close == CloseFrame::Sent {
            self.own_close = CloseFrame::Due;
        }
    }

    /// The periodic look at a stream that waits for its peer.
    pub(super) fn on_poll(&mut self, now: Instant, config: &Settings, shared: &mut Shared) {
        if matches!(self.phase, Phase::Lingering(until) if until <= now) {
            self.shut(None, shared);
        }
        self.money.on_poll(now, config);
        self.data.iter_mut().for_each(|data| data.on_poll());
        let is_draining = self.phase == Phase::Draining;
        let blocked = self.data.as_mut().filter(|data| data.is_blocked(shared));
        if blocked.is_some() || self.money.is_blocked() {
            shared.owed.add(Update::StreamLimits(self.id));
        }
        if blocked.is_some_and(|data| is_draining && data.has_stalled(now, config)) {
            self.abort(
                Error::Stalled(Arc::new(Error::TooMany("bytes are waiting for the peer to read"))),
                shared,
            );
        }
    }

    /// Whether it still has a reason to be in `queue`. It is true wherever a review would join it.
    pub(super) fn has_work_in(&self, queue: Queue, shared: &Shared) -> bool {
        match queue {
            Queue::Money => self.can_send() && self.money.wants_to_send(),
            Queue::Data | Queue::Credit => {
                self.can_send()
                    && self.data.as_ref().is_some_and(|it| it.has_lost() || it.has_new())
            }
            Queue::Control => self.owes_control(shared),
            Queue::Waiting => true,
        }
    }

    pub(super) fn leave(&mut self, queue: Queue) {
        self.queued &= !queue.bit();
    }

    fn join(&mut self, queue: Queue, shared: &mut Shared) {
        if self.queued & queue.bit() == 0 {
            self.queued |= queue.bit();
            shared.enqueue(queue, self.id);
        }
    }

    pub(super) fn take_event(&mut self) -> Option<Event> {
        let event = self.money.take_event().or_else(|| self.data.as_mut()?.take_event(self.id));
        self.is_in_event_queue = self.has_events();
        event
    }

    pub(super) fn has_events(&self) -> bool {
        self.money.has_events() || self.data.as_ref().is_some_and(|data| data.has_events())
    }

    /// Draws the consequences of any change: events, the next step of a close, and work.
    pub(super) fn review(&mut self, config: &Settings, shared: &mut Shared) {
        if !self.is_in_event_queue && self.has_events() {
            self.is_in_event_queue = true;
            shared.queue_events_of(self.id);
        }
        if self.phase != Phase::Open {
            self.advance_close(config, shared);
        }
        self.money.end_calls(shared);
        if let Some(data) = &mut self.data {
            data.update_lease(&mut shared.lease);
        }
        if self.can_send() {
            self.queue_sending(shared);
        }
        if shared.has_route && self.owes_control(shared) {
            self.join(Queue::Control, shared);
        }
    }

    fn queue_sending(&mut self, shared: &mut Shared) {
        if self.money.wants_to_send() {
            self.join(Queue::Money, shared);
        }
        if self.money.is_blocked() {
            self.join(Queue::Waiting, shared);
        }
        let Some(data) = &self.data else { return };
        let (has_lost, has_new, is_blocked) =
            (data.has_lost(), data.has_new(), data.is_blocked(shared));
        if is_blocked || data.awaits_memory() {
            self.join(Queue::Waiting, shared);
        }
        if has_lost || (has_new && !is_blocked) {
            self.join(Queue::Data, shared);
        } else if has_new {
            self.join(Queue::Credit, shared);
        }
    }

    #[cold]
    fn advance_close(&mut self, config: &Settings, shared: &mut Shared) {
        self.money.end_calls(shared);
        if let Some(data) = self.data.as_mut().filter(|_| self.released) {
            data.read(self.id, None, config, shared);
        }
        if self.phase == Phase::Draining && self.money.is_drained(shared.has_route) {
            match self
                .data
                .as_ref()
                .filter(|data| data.unacknowledged() > 0)
                .map(|data| data.send_error().cloned())
            {
                None => {
                    self.own_close = CloseFrame::Due;
                    self.leave_sending(Phase::Closing, shared);
                }
                Some(Some(error)) => self.abort(error, shared),
                Some(None) => {}
            }
        }
        if !shared.has_route && self.own_close.is_pending() {
            self.give_up_close(shared);
        }
        if let Phase::Lingering(_) = self.phase {
            self.join(Queue::Waiting, shared);
        }
        // After a normal close the last bytes may well have arrived, so their replies are awaited.
        let awaits_data =
            self.error.is_none() && self.data.as_ref().is_some_and(|data| data.has_in_flight());
        if self.phase == Phase::Closed
            && self.tickets == 0
            && self.money.totals().in_flight == 0
            && !awaits_data
        {
            self.phase = Phase::Finished;
            self.money.end_calls(shared);
            self.money.fail_charges(&self.ending(), shared);
            shared.on_stream_finished(self.id);
        }
    }

    pub(super) fn is_disposable(&self) -> bool {
        self.released && self.phase == Phase::Finished && !self.own_close.is_pending()
    }

    /// The bytes that it holds in either direction.
    pub(super) fn buffered(&self) -> (u64, usize) {
        self.data.as_ref().map_or((0, 0), |data| (data.held(), data.unacknowledged()))
    }

    pub(super) fn trim(&mut self, lease: &mut Lease) {
        self.money.trim();
        if let Some(data) = &mut self.data {
            data.trim();
            data.update_lease(lease);
        }
    }

    pub(super) fn end_lease(&self, lease: &mut Lease) {
        self.data.iter().for_each(|data| data.end_lease(lease));
    }
}

/// The close for a stream whose ending is no longer known.
pub(super) const CLOSED_BEFORE: (CloseCode, &str) =
    (CloseCode::STREAM_STATE_ERROR, "the stream is closed");

#[cfg(test)]
mod tests;
