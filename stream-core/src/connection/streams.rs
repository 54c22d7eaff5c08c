//! A connection's streams, and the one way in which they are changed.

use alloc::vec::Vec;

use super::{
    owed::Update,
    shared::{Queue, Queued, Shared},
    side::Side,
    stream::Stream,
    stream_ids::{Absent, StreamIds},
    stream_table::StreamTable,
};
use crate::{
    Config, Error, Event, Instant, Limit, StreamId,
    capacity::{Need, Purpose},
    config::Settings,
};

/// What a stream counts for in its server's memory budget, apart from its buffers.
const STREAM_COST: usize = 512;

/// The first stream is part of what a connection costs, so that a payment is never short of one.
fn cost_of_streams(count: usize) -> usize {
    count.saturating_sub(1) * STREAM_COST
}

pub(super) struct Streams {
    table: StreamTable,
    pub(super) ids: StreamIds,
    pub(super) shared: Shared,
    config: Config,
    /// The application asked for a stream when the peer allowed no more.
    has_waiting_opener: bool,
}

impl Streams {
    pub(super) fn new(side: Side, config: Config) -> Self {
        Self {
            table: StreamTable::default(),
            ids: StreamIds::new(side, &config.0),
            shared: Shared::new(side),
            config,
            has_waiting_opener: false,
        }
    }

    pub(super) fn get(&self, id: StreamId) -> Option<&Stream> {
        self.table.get(id)
    }

    /// For changes that cannot give the stream work, events or an end.
    pub(super) fn get_mut(&mut self, id: StreamId) -> Option<&mut Stream> {
        self.table.get_mut(id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Stream> {
        self.table.iter()
    }

    /// Changes a stream, and then lets it draw the consequences.
    #[inline(always)]
    pub(super) fn with<T>(
        &mut self,
        id: StreamId,
        change: impl FnOnce(&mut Stream, &Settings, &mut Shared) -> T,
    ) -> Option<T> {
        let stream = self.table.get_mut(id)?;
        let result = change(stream, &self.config.0, &mut self.shared);
        stream.review(&self.config.0, &mut self.shared);
        if stream.is_disposable() {
            self.dispose(id);
        }
        Some(result)
    }

    /// Gives the first stream in `queue` its turn. It joins the back again if it has more to do.
    pub(super) fn with_next<T>(
        &mut self,
        queue: Queue,
        turn: impl FnOnce(&mut Stream, &Settings, &mut Shared) -> Option<T>,
    ) -> Option<T> {
        let id = self.shared.dequeue(queue)?;
        self.with(id, |stream, config, shared| {
            stream.leave(queue);
            turn(stream, config, shared)
        })?
    }

    pub(super) fn with_all(&mut self, mut change: impl FnMut(&mut Stream, &mut Shared)) {
        for id in self.table.ids() {
            self.with(id, |stream, _, shared| change(stream, shared));
        }
    }

    /// Takes every stream out of `queue` that has nothing to do there.
    pub(super) fn sift(&mut self, queue: Queue) {
        for _ in 0..self.shared.queue_len(queue) {
            self.with_next(queue, |_, _, _| None::<()>);
        }
    }

    /// Leaves `queue` empty, or with a stream at its front that has something to do there.
    pub(super) fn drop_idle(&mut self, queue: Queue) {
        while self.shared.first_in(queue).is_some_and(|id| {
            !self.get(id).is_some_and(|stream| stream.has_work_in(queue, &self.shared))
        }) {
            self.with_next(queue, |_, _, _| None::<()>);
        }
    }

    #[cold]
    fn dispose(&mut self, id: StreamId) {
        if let Some(stream) = self.table.remove(id) {
            stream.end_lease(&mut self.shared.lease);
            self.update_lease(self.table.len() + 1);
            self.shared.on_consumed(stream.buffered().0);
            self.shared.owed.take(Update::StreamLimits(id));
            if self.ids.retire(id) {
                self.shared.owed.add(Update::ConnectionLimits);
            }
        }
    }

    /// `None` if the peer allows no more streams for now.
    pub(super) fn open_local(&mut self, peer_was_heard: bool) -> Option<StreamId> {
        let opened = self.ids.open(peer_was_heard);
        self.has_waiting_opener |= opened.is_none();
        let id = opened?;
        self.insert(id);
        // Its limits announce it, so that the peer can be the first to pay or write.
        self.with(id, |_, _, shared| shared.owed.add(Update::StreamLimits(id)));
        Some(id)
    }

    pub(super) fn on_update_resolved(&mut self, update: Update, was_heard: bool) {
        match update {
            // A stream that has gone owes nothing, and one that is here must queue for its turn.
            Update::StreamLimits(id) => {
                self.with(id, |_, _, shared| shared.owed.on_resolved(update, was_heard));
            }
            _ => self.shared.owed.on_resolved(update, was_heard),
        }
    }

    pub(super) fn has_waiting_opener(&self) -> bool {
        self.has_waiting_opener
    }

    pub(super) fn wake_opener(&mut self) {
        if core::mem::take(&mut self.has_waiting_opener) {
            self.shared.emit(Event::StreamsAvailable);
        }
    }

    /// Whether anything waits for credit from the peer.
    pub(super) fn awaits_peer(&self) -> bool {
        self.has_waiting_opener || self.shared.queue_len(Queue::Waiting) > 0
    }

    /// Has everything that waits for credit ask for it again.
    pub(super) fn poll_peer(&mut self, now: Instant) {
        for _ in 0..self.shared.queue_len(Queue::Waiting) {
            self.with_next(Queue::Waiting, |stream, config, shared| {
                stream.on_poll(now, config, shared);
                None::<()>
            });
        }
        self.drop_idle(Queue::Credit);
        let awaits_credit = self.shared.queue_len(Queue::Credit) > 0;
        if awaits_credit && self.shared.send_credit.room() == 0 {
            self.with_all(Stream::free_stranded_credit);
        }
        if self.has_waiting_opener || awaits_credit {
            self.shared.owed.add(Update::ConnectionLimits);
        }
        if self.has_waiting_opener {
            self.shared.owed.add(Update::IdBlocked);
        }
        // An opener that still waits asks again. One that has gone is polled for no longer.
        self.wake_opener();
    }

    /// Opens a stream that is not in the table, if the peer's frame is its first.
    pub(super) fn admit(&mut self, id: StreamId) -> Result<Absent, Error> {
        let absent = self
            .ids
            .admit(id, &self.config.0)
            .inspect_err(|_| self.shared.lease.count_refusal(Limit::Streams))?;
        if let Absent::New = absent {
            self.insert(id);
            self.shared.emit(Event::StreamOpened(id));
        }
        Ok(absent)
    }

    fn insert(&mut self, id: StreamId) {
        self.table.insert(Stream::new(id, &self.config.0));
        self.shared.unfinished_streams += 1;
        self.update_lease(self.table.len() - 1);
    }

    fn update_lease(&mut self, count_before: usize) {
        let [before, after] = [count_before, self.table.len()].map(cost_of_streams);
        self.shared.lease.resize(Purpose::Streams, before, after);
    }

    /// Whether the server has memory for the streams that a packet about `ids` would open.
    pub(super) fn can_afford(&self, ids: impl Iterator<Item = StreamId>) -> bool {
        let mut ids = ids.filter(|&id| self.get(id).is_none() && self.ids.is_new(id));
        let Some(first) = ids.next() else { return true };
        let mut new: Vec<_> = ids.chain([first]).collect();
        new.sort_unstable();
        new.dedup();
        let open = self.table.len();
        let cost = cost_of_streams(open + new.len()) - cost_of_streams(open);
        cost == 0 || cost <= self.shared.lease.room(Purpose::Streams, Need::Essential)
    }

    pub(super) fn poll_event(&mut self) -> Option<Event> {
        loop {
            let id = match self.shared.events.pop_front()? {
                Queued::Event(event) => return Some(event),
                Queued::EventsOf(id) => id,
            };
            let Some(stream) = self.table.get_mut(id) else { continue };
            if let Some(event) = stream.take_event() {
                if stream.has_events() {
                    self.shared.events.push_front(Queued::EventsOf(id));
                }
                return Some(event);
            }
        }
    }

    pub(super) fn trim(&mut self) {
        self.table.trim(|stream| stream.trim(&mut self.shared.lease));
        self.shared.trim();
    }
}
