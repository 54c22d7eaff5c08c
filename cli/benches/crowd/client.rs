//! One client of the crowd. It keeps within every limit that the receiver states.

use std::cell::{Cell, RefCell};

use futures_util::future::join_all;
use ilp_stream_tokio::{
    Link, Prepare, Reply, StreamId,
    sans_io::wire::{Frame, StreamPacket},
};

use crate::harness::{Payer, Receiver};

const STREAMS: usize = 10;
/// The streams that grow their windows. Three of 4 MiB leave room in the connection's 16 MiB.
const WIDE_STREAMS: usize = 3;
const WIDE_WINDOW: u64 = 4_000_000;
/// What a stream may send before it has heard of a limit.
const FIRST_WINDOW: u64 = 16_384;
const CHUNK: &[u8] = &[7; 30_000];
/// Just under the most runs that one stream may have beyond a gap.
const FRAGMENTS: u64 = 1000;
/// The packets with money that go out between two tests of what the receiver remembers.
const BATCH: u64 = 32;

pub(crate) struct Hoarder<'a> {
    receiver: &'a Receiver,
    payer: Payer,
    sequence: Cell<u64>,
    windows: RefCell<Windows>,
    /// In packets of one unit each.
    paid: Cell<u64>,
    accepted_bytes: Cell<u64>,
}

struct Windows {
    /// For each stream, the end of the furthest data that was sent, and its limit.
    ends: [u64; STREAMS],
    limits: [u64; STREAMS],
    connection_limit: u64,
    /// What the receiver last said that the first stream had received.
    received: u64,
}

fn id(index: usize) -> StreamId {
    StreamId::new(2 * index as u64 + 1)
}

impl<'a> Hoarder<'a> {
    pub(crate) fn new(receiver: &'a Receiver) -> Self {
        let windows = Windows {
            ends: [0; STREAMS],
            limits: [FIRST_WINDOW; STREAMS],
            connection_limit: FIRST_WINDOW,
            received: 0,
        };
        Self {
            receiver,
            payer: Payer::tagged("crowd"),
            sequence: Cell::new(0),
            windows: RefCell::new(windows),
            paid: Cell::new(0),
            accepted_bytes: Cell::new(0),
        }
    }

    /// The packets with money and the bytes that were fulfilled.
    pub(crate) fn tally(&self) -> (u64, u64) {
        (self.paid.get(), self.accepted_bytes.get())
    }

    pub(crate) async fn hoard_data(&self, has_address: bool) {
        let address = if has_address { "test.crowd" } else { "" };
        let mut greeting = vec![Frame::ConnectionNewAddress { address }];
        greeting.extend((0..STREAMS).map(|index| self.blocked(index)));
        self.send(&self.prepare(0, &greeting)).await;

        // A window doubles each time that a blocked sender's byte is read.
        for _ in 0..10 {
            let narrow = (0..WIDE_STREAMS).filter(|&index| self.room(index) < WIDE_WINDOW);
            let frames = narrow.flat_map(|index| [self.blocked(index), self.next(index, 0, 1)]);
            self.send_data(&frames.collect::<Vec<_>>()).await;
        }
        // Data in order fills the application's buffers, and an echo's.
        for index in 0..STREAMS {
            let frame = self.next(index, 0, 8000);
            if !self.send_data(&[frame]).await {
                self.windows.borrow_mut().ends[index] -= len_of(&frame);
            }
        }
        let gaps = self.windows.borrow().ends;
        let crumbs: Vec<_> = (0..FRAGMENTS).map(|_| self.next(STREAMS - 1, 1, 1)).collect();
        self.send_data(&crumbs).await;
        // One byte at the far end of each window, and then all that lies between it and the gap.
        let far_end = |index| self.next(index, self.room(index).saturating_sub(1), 1);
        for index in (0..STREAMS).rev() {
            self.send_data(&[far_end(index)]).await;
        }
        for index in (0..STREAMS).rev() {
            let end = self.windows.borrow().ends[index];
            for offset in (gaps[index] + 1..end).step_by(CHUNK.len()) {
                let data = &CHUNK[..CHUNK.len().min((end - offset) as usize)];
                if !self.send_data(&[Frame::StreamData { stream: id(index), offset, data }]).await {
                    return;
                }
            }
        }
    }

    /// Pays until the receiver has forgotten the first packet, and so remembers all that it will.
    pub(crate) async fn fill_replay_memory(&self, max_packets: u64) {
        let pay = async |prepare: &Prepare| {
            let is_fulfilled = self.send(prepare).await;
            self.paid.set(self.paid.get() + u64::from(is_fulfilled));
            is_fulfilled
        };
        let money = || self.prepare(1, &[Frame::StreamMoney { stream: id(0), shares: 1 }]);
        let first = money();
        assert!(pay(&first).await, "money was refused");
        while self.paid.get() < max_packets && !pay(&first).await {
            let batch = join_all((0..BATCH).map(async |_| pay(&money()).await)).await;
            assert!(!batch.contains(&false), "money was refused");
        }
    }

    /// A connection that was lost would start again with nothing received.
    pub(crate) async fn is_still_connected(&self) -> bool {
        self.windows.borrow_mut().received = 0;
        let ping = Frame::StreamMoneyBlocked { stream: id(0), send_max: 0, total_sent: 0 };
        self.send(&self.prepare(0, &[ping])).await;
        self.windows.borrow().received == self.paid.get()
    }

    fn blocked(&self, index: usize) -> Frame<'static> {
        Frame::StreamDataBlocked { stream: id(index), max_offset: u64::MAX }
    }

    /// How much further a stream's data may reach.
    fn room(&self, index: usize) -> u64 {
        let Windows { ends, limits, connection_limit, .. } = &*self.windows.borrow();
        (limits[index] - ends[index]).min(connection_limit - ends.iter().sum::<u64>())
    }

    /// A stream's next `len` bytes after a `gap`, or as many as there is room for.
    fn next(&self, index: usize, gap: u64, len: u64) -> Frame<'static> {
        let room = self.room(index);
        let (gap, len) = (gap.min(room), len.min(room.saturating_sub(gap)));
        let end = &mut self.windows.borrow_mut().ends[index];
        *end += gap + len;
        Frame::StreamData { stream: id(index), offset: *end - len, data: &CHUNK[..len as usize] }
    }

    async fn send_data(&self, frames: &[Frame<'_>]) -> bool {
        let is_fulfilled = self.send(&self.prepare(0, frames)).await;
        let len = if is_fulfilled { frames.iter().map(len_of).sum() } else { 0 };
        self.accepted_bytes.set(self.accepted_bytes.get() + len);
        is_fulfilled
    }

    fn prepare(&self, amount: u64, frames: &[Frame<'_>]) -> Prepare {
        self.sequence.set(self.sequence.get() + 1);
        self.payer.forge(self.sequence.get(), amount, frames)
    }

    /// Notes the limits in the reply, and says whether it was a Fulfill.
    async fn send(&self, prepare: &Prepare) -> bool {
        let reply = self.receiver.link.send(prepare.clone()).await;
        let reply = reply.unwrap_or_else(|error| panic!("{error}\n{}", self.receiver.log()));
        let plaintext = self.payer.open(&reply).unwrap_or_else(|| panic!("{reply:?}"));
        let windows = &mut *self.windows.borrow_mut();
        for frame in StreamPacket::decode(&plaintext).unwrap().frames() {
            match *frame {
                Frame::StreamMaxData { stream, max_offset } => {
                    windows.limits[stream.get() as usize / 2] = max_offset;
                }
                Frame::ConnectionMaxData { max_offset } => windows.connection_limit = max_offset,
                Frame::StreamMaxMoney { total_received, .. } => windows.received = total_received,
                _ => {}
            }
        }
        matches!(reply, Reply::Fulfill(_))
    }
}

fn len_of(frame: &Frame<'_>) -> u64 {
    if let Frame::StreamData { data, .. } = frame { data.len() as u64 } else { 0 }
}
