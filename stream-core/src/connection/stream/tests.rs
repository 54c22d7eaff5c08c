//! One stream by itself, reviewed after each change as it is in a connection.

mod closing;
mod receiving;
mod sending;

use alloc::{vec, vec::Vec};

use ilpv4_packet::PacketType;
use rand_core::SeedableRng;

use super::*;
use crate::{
    SharedSecret,
    capacity::{Capacity, Need, Purpose},
    connection::{shared::Queued, side::Side},
    refusal::Refusal,
    wire::{Sealer, StreamPacket},
};

const ID: StreamId = StreamId::new(1);
const NOW: Instant = Instant::START;
const NANO: Duration = Duration::from_nanos(1);
const LIMITS: Update = Update::StreamLimits(ID);
const DONE: Poll<Result<(), Error>> = Poll::Ready(Ok(()));

fn failed<T>(error: Error) -> Poll<Result<T, Error>> {
    Poll::Ready(Err(error))
}

fn max_data(max_offset: u64) -> Frame<'static> {
    Frame::StreamMaxData { stream: ID, max_offset }
}

/// A packet with exactly `room` bytes for frames.
fn draft(room: usize) -> Draft {
    let with_capacity = |capacity| Draft::new(PacketType::Prepare, 1, 0, capacity);
    with_capacity(room + 1000 - with_capacity(1000).room())
}

fn frames_in(mut draft: Draft) -> Vec<Frame<'static>> {
    let rng = chacha20::ChaCha8Rng::seed_from_u64(1);
    let mut sealer = Sealer::new(&SharedSecret::new([1; 32]), rng);
    let envelope = sealer.seal(&mut draft, false);
    StreamPacket::decode(sealer.keys().open(&envelope).unwrap().leak()).unwrap().frames().to_vec()
}

struct Rig {
    stream: Box<Stream>,
    config: Settings,
    shared: Shared,
    /// The memory of the server's other connections.
    others: Lease,
}

impl Rig {
    fn new() -> Self {
        let (config, capacity) = (Settings::default(), Capacity::new(4 << 20));
        let mut shared = Shared::new(Side::Client);
        (shared.lease, shared.unfinished_streams) = (capacity.admit().0, 1);
        Self { stream: Stream::new(ID, &config), config, shared, others: capacity.admit().0 }
    }

    /// A stream with `len` bytes in flight.
    fn sending(len: usize) -> (Self, Span) {
        let mut rig = Self::new();
        assert_eq!(rig.write(len), Poll::Ready(Ok(len)));
        let span = rig.send().unwrap();
        (rig, span)
    }

    /// Has other connections take all but `room` of the memory for `need`.
    fn leave_memory(&mut self, need: Need, room: usize) {
        self.others.resize(Purpose::Buffers, self.others.held(), 0);
        self.others.resize(Purpose::Buffers, 0, self.others.room(Purpose::Buffers, need) - room);
    }

    fn with<T>(&mut self, change: impl FnOnce(&mut Stream, &Settings, &mut Shared) -> T) -> T {
        let result = change(&mut self.stream, &self.config, &mut self.shared);
        self.stream.review(&self.config, &mut self.shared);
        result
    }

    fn write(&mut self, len: usize) -> Poll<Result<usize, Error>> {
        self.with(|stream, config, shared| stream.write(&vec![0; len], config, shared))
    }

    fn read(&mut self, len: usize) -> Poll<Result<usize, Error>> {
        self.with(|stream, config, shared| stream.read(&mut vec![0; len], config, shared))
    }

    fn send_in(&mut self, draft: &mut Draft) -> Option<Span> {
        self.with(|stream, _, shared| stream.fill_data(draft, true, shared))
    }

    fn send(&mut self) -> Option<Span> {
        self.send_in(&mut draft(30_000))
    }

    fn resolve(&mut self, span: Span, acknowledged: bool) {
        self.with(|stream, _, _| stream.on_data_resolved(span, acknowledged));
    }

    /// Takes one packet with a frame of each offset and length.
    fn offer(&mut self, frames: &[(u64, usize)]) -> Result<(), Refusal> {
        self.with(|stream, config, shared| {
            let pending = &mut Pending::default();
            for &(offset, len) in frames {
                match stream.admit_data(offset, len, pending, config, shared) {
                    Ok(()) => {}
                    Err(Objection::Reject(refusal)) => return Err(refusal),
                    Err(Objection::Close(error)) => panic!("{error}"),
                }
            }
            frames.iter().for_each(|&(offset, len)| stream.insert_data(offset, &vec![0; len]));
            Ok(())
        })
    }

    fn receive(&mut self, offset: u64, len: usize) {
        assert_eq!(self.offer(&[(offset, len)]), Ok(()));
    }

    fn hear(&mut self, frame: Frame<'_>) -> bool {
        self.with(|stream, _, shared| {
            stream.on_frame(NOW, &frame, false, &crate::Config::new().0, shared)
        })
    }

    fn hear_close(&mut self, code: CloseCode, in_reply: bool) -> bool {
        let frame = Frame::StreamClose { stream: ID, code, message: "why" };
        self.with(|stream, _, shared| {
            stream.on_frame(NOW, &frame, in_reply, &crate::Config::new().0, shared)
        })
    }

    fn poll(&mut self, after: Duration) {
        self.with(|stream, config, shared| stream.on_poll(NOW + after, config, shared));
    }

    fn close(&mut self) {
        self.with(|stream, _, _| stream.close());
    }

    fn abort(&mut self) {
        self.with(|stream, _, shared| stream.abort(Error::Cancelled, shared));
    }

    fn give_up(&mut self, error: Error) {
        self.with(|stream, _, shared| stream.give_up_sending(&error, shared));
    }

    /// The limits, blocked frames and close that it sends in its turn.
    fn control(&mut self) -> Vec<Frame<'static>> {
        let mut draft = draft(2000);
        let (has_limits, has_close) = self.with(|stream, config, shared| {
            (stream.push_limits(&mut draft, config, shared), stream.push_close(&mut draft))
        });
        let frames = frames_in(draft);
        assert_eq!(has_limits, !frames.is_empty());
        assert_eq!(has_close, matches!(frames.last(), Some(Frame::StreamClose { .. })));
        frames
    }

    /// The queues that it joins again after a turn in each.
    fn queues(&mut self) -> Vec<Queue> {
        let all = Queue::SENDING.into_iter().chain([Queue::Waiting]);
        for queue in all.clone() {
            self.shared.dequeue(queue).into_iter().for_each(|_| self.stream.leave(queue));
            self.with(|_, _, _| {});
            assert!(self.shared.queue_len(queue) <= 1);
        }
        all.filter(|&queue| self.shared.queue_len(queue) == 1).collect()
    }

    /// Whether it has woken its reader, and its writer.
    fn wakeups(&mut self) -> (bool, bool) {
        let is_queued = self.shared.events.drain(..).any(|it| matches!(it, Queued::EventsOf(ID)));
        let events: Vec<_> = (0..5).map_while(|_| self.stream.take_event()).collect();
        assert!(is_queued != events.is_empty() && !self.stream.has_events());
        (
            events.iter().any(|event| matches!(event, Event::Readable(ID))),
            events.iter().any(|event| matches!(event, Event::Writable(ID))),
        )
    }
}
