//! The table of a connection's streams.

use alloc::{boxed::Box, vec::Vec};

use hashbrown::HashTable;

use super::{
    credit::{Absent, Side, StreamIds},
    shared::{Queue, Queued, Shared},
    stream::Stream,
};
use crate::{
    Config, Error, Event, Limit, StreamId,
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
    table: Table,
    pub(super) ids: StreamIds,
    pub(super) shared: Shared,
    config: Config,
}

impl Streams {
    pub(super) fn new(side: Side, config: Config) -> Self {
        Self {
            table: Table::default(),
            ids: StreamIds::new(side, &config.0),
            shared: Shared::new(side),
            config,
        }
    }

    #[inline]
    pub(super) fn get(&self, id: StreamId) -> Option<&Stream> {
        self.table.get(id)
    }

    /// For changes that cannot give the stream work, events or an end.
    #[inline]
    pub(super) fn get_mut(&mut self, id: StreamId) -> Option<&mut Stream> {
        self.table.get_mut(id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Stream> {
        self.table.0.iter().map(|stream| &**stream)
    }

    /// Changes a stream, and then lets it draw the consequences.
    #[inline]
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
    #[inline]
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

    fn dispose(&mut self, id: StreamId) {
        if let Some(stream) = self.table.remove(id) {
            stream.end_lease(&mut self.shared.lease);
            self.update_lease(self.table.0.len() + 1);
            self.shared.limits_due |=
                self.shared.receive_credit.consume(stream.buffered().0) | self.ids.retire(id);
        }
    }

    pub(super) fn open_local(&mut self, peer_was_heard: bool) -> Option<StreamId> {
        let id = self.ids.open(peer_was_heard)?;
        self.insert(id);
        // Its limits announce it, so that the peer can be the first to pay or write.
        self.with(id, |stream, _, _| stream.limits_due = true);
        Some(id)
    }

    /// Opens a stream that is not in the table, if the peer's frame is its first.
    pub(super) fn admit(&mut self, id: StreamId) -> Result<Absent, Error> {
        let absent =
            self.ids.admit(id).inspect_err(|_| self.shared.lease.count_refusal(Limit::Streams))?;
        if let Absent::New = absent {
            self.insert(id);
            self.shared.emit(Event::StreamOpened(id));
        }
        Ok(absent)
    }

    fn insert(&mut self, id: StreamId) {
        self.table.insert(Stream::new(id, &self.config.0));
        self.shared.unfinished_streams += 1;
        self.update_lease(self.table.0.len() - 1);
    }

    fn update_lease(&mut self, count_before: usize) {
        let [before, after] = [count_before, self.table.0.len()].map(cost_of_streams);
        self.shared.lease.resize(Purpose::Streams, before, after);
    }

    /// Whether the server has memory for the streams that a packet about `ids` would open.
    pub(super) fn can_afford(&self, ids: impl Iterator<Item = StreamId>) -> bool {
        let mut new: Vec<_> = ids.filter(|&id| self.ids.is_new(id)).collect();
        new.sort_unstable();
        new.dedup();
        let open = self.table.0.len();
        let cost = cost_of_streams(open + new.len()) - cost_of_streams(open);
        cost == 0 || cost <= self.shared.lease.room(Purpose::Streams, Need::Essential)
    }

    #[inline]
    pub(super) fn poll_event(&mut self) -> Option<Event> {
        loop {
            let id = match self.shared.events.pop_front()? {
                Queued::Event(event) => return Some(event),
                Queued::News(id) => id,
            };
            let Some(stream) = self.table.get_mut(id) else { continue };
            if let Some(event) = stream.take_news() {
                if stream.has_news() {
                    self.shared.events.push_front(Queued::News(id));
                }
                return Some(event);
            }
        }
    }

    pub(super) fn trim(&mut self) {
        self.table.0.iter_mut().for_each(|stream| stream.trim(&mut self.shared.lease));
        self.table.0.shrink_to_fit(|stream| hash(stream.id));
        self.shared.trim();
    }
}

/// The hash is fixed, and whatever depends on order goes by [`ids`](Self::ids), so runs repeat.
#[derive(Default)]
struct Table(HashTable<Box<Stream>>);

#[inline]
fn hash(id: StreamId) -> u64 {
    id.get().wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
}

impl Table {
    #[inline]
    fn get(&self, id: StreamId) -> Option<&Stream> {
        self.0.find(hash(id), |stream| stream.id == id).map(|stream| &**stream)
    }

    #[inline]
    fn get_mut(&mut self, id: StreamId) -> Option<&mut Stream> {
        self.0.find_mut(hash(id), |stream| stream.id == id).map(|stream| &mut **stream)
    }

    fn insert(&mut self, stream: Box<Stream>) {
        self.0.insert_unique(hash(stream.id), stream, |stream| hash(stream.id));
    }

    fn remove(&mut self, id: StreamId) -> Option<Box<Stream>> {
        Some(self.0.find_entry(hash(id), |stream| stream.id == id).ok()?.remove().0)
    }

    fn ids(&self) -> Vec<StreamId> {
        let mut ids: Vec<_> = self.0.iter().map(|stream| stream.id).collect();
        ids.sort_unstable();
        ids
    }
}
