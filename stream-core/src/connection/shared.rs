//! What the streams of one connection have in common: totals, credit, queues and events.

use alloc::collections::VecDeque;

use super::{
    credit::{ReceiveCredit, SendCredit},
    owed::{Owed, Update},
    side::Side,
};
use crate::{Event, StreamId, Totals, capacity::Lease};

/// Streams take turns, first come first served, in each of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Queue {
    Money,
    Data,
    /// Limits, blocked frames and closes.
    Control,
    /// For the connection's data credit.
    Credit,
    /// For the peer, which is polled meanwhile.
    Waiting,
}

impl Queue {
    pub(super) const SENDING: [Self; 4] = [Self::Money, Self::Data, Self::Control, Self::Credit];

    pub(super) fn bit(self) -> u8 {
        1 << self as u8
    }
}

pub(super) enum Queued {
    /// The stream has merged events to give.
    EventsOf(StreamId),
    Event(Event),
}

pub(super) struct Shared {
    pub(super) totals: Totals,
    pub(super) send_credit: SendCredit,
    pub(super) receive_credit: ReceiveCredit,
    pub(super) lease: Lease,
    pub(super) events: VecDeque<Queued>,
    /// An end that only receives never needs them.
    queues: Option<alloc::boxed::Box<[VecDeque<StreamId>; 5]>>,
    pub(super) owed: Owed,
    pub(super) unfinished_streams: usize,
    /// Aborted streams that the peer is still to hear of.
    pub(super) untold_aborts: u32,
    /// Whether bytes were cut short by an abort that could not be told.
    pub(super) has_hidden_abort: bool,
    /// Whether Prepares can be sent at all.
    pub(super) has_route: bool,
    pub(super) has_carried_data: bool,
}

impl Shared {
    pub(super) fn new(side: Side) -> Self {
        Self {
            totals: Totals::default(),
            send_credit: SendCredit::new(),
            receive_credit: ReceiveCredit::new(),
            lease: Lease::default(),
            events: VecDeque::new(),
            queues: None,
            owed: Owed::new(side),
            unfinished_streams: 0,
            untold_aborts: 0,
            has_hidden_abort: false,
            has_route: side == Side::Client,
            has_carried_data: false,
        }
    }

    pub(super) fn emit(&mut self, event: Event) {
        self.events.push_back(Queued::Event(event));
    }

    pub(super) fn queue_events_of(&mut self, stream: StreamId) {
        self.events.push_back(Queued::EventsOf(stream));
    }

    /// A goodbye that overtook an abort would pass the stream off as whole.
    pub(super) fn is_ready_to_close(&self) -> bool {
        self.unfinished_streams == 0 && self.untold_aborts == 0
    }

    pub(super) fn on_stream_finished(&mut self, stream: StreamId) {
        self.unfinished_streams -= 1;
        self.emit(Event::StreamClosed(stream));
    }

    /// Bytes have left our buffers, which may be worth telling the peer.
    pub(super) fn on_consumed(&mut self, bytes: u64) {
        if self.receive_credit.consume(bytes) {
            self.owed.add(Update::ConnectionLimits);
        }
    }

    pub(super) fn enqueue(&mut self, queue: Queue, stream: StreamId) {
        self.queues.get_or_insert_default()[queue as usize].push_back(stream);
    }

    pub(super) fn dequeue(&mut self, queue: Queue) -> Option<StreamId> {
        self.queues.as_mut()?[queue as usize].pop_front()
    }

    pub(super) fn first_in(&self, queue: Queue) -> Option<StreamId> {
        self.queues.as_ref()?[queue as usize].front().copied()
    }

    pub(super) fn queue_len(&self, queue: Queue) -> usize {
        self.queues.as_ref().map_or(0, |queues| queues[queue as usize].len())
    }

    /// Whether there is data or control to send.
    pub(super) fn has_frames(&self) -> bool {
        (self.has_route
            && (self.owed.has(Update::ConnectionLimits) || self.owed.has(Update::Address)))
            || self.queue_len(Queue::Data) + self.queue_len(Queue::Control) > 0
            || (self.queue_len(Queue::Credit) > 0 && self.send_credit.room() > 0)
    }

    pub(super) fn trim(&mut self) {
        self.events.shrink_to_fit();
        self.queues.take_if(|queues| queues.iter().all(VecDeque::is_empty));
    }
}
