//! Streams as a set: their memory, their turns, their events and their disposal.

use core::task::Poll;

use super::*;
use crate::{
    capacity::{Capacity, Lease},
    connection::stream::Pending,
    wire::Frame,
};

const NOW: Instant = Instant::START;
const ONE: StreamId = StreamId::new(1);
const THREE: StreamId = StreamId::new(3);

/// A server's streams, with `room` left for more of them, and the lease that holds the rest.
fn server(room: usize, opened: &[StreamId]) -> (Streams, Lease) {
    let (capacity, mut streams) =
        (Capacity::new(1 << 20), Streams::new(Side::Server, Config::new()));
    let mut others = capacity.admit().0;
    streams.shared.lease = capacity.admit().0;
    opened.iter().for_each(|&id| assert!(matches!(streams.admit(id), Ok(Absent::New))));
    others.resize(Purpose::Streams, 0, others.room(Purpose::Streams, Need::Essential) - room);
    streams.shared.events.clear();
    (streams, others)
}

fn receive(streams: &mut Streams, id: StreamId, offset: u64, bytes: &[u8]) {
    streams.with(id, |stream, config, shared| {
        let pending = &mut Pending::default();
        assert!(stream.admit_data(offset, bytes.len(), pending, config, shared).is_ok());
        stream.insert_data(offset, bytes);
    });
}

fn write(streams: &mut Streams, id: StreamId) {
    let written = streams.with(id, |stream, config, shared| stream.write(b"abc", config, shared));
    assert_eq!(written, Some(Poll::Ready(Ok(3))));
}

fn events(streams: &mut Streams) -> Vec<Event> {
    core::iter::from_fn(|| streams.poll_event()).take(10).collect()
}

#[test]
fn a_packet_is_affordable_if_each_new_stream_but_the_connections_first_has_memory() {
    for (opened, ids, cost) in [
        (&[][..], &[1, 1][..], 0),
        (&[], &[1, 3, 1, 5], 1024),
        (&[ONE], &[1, 2, 21], 0),
        (&[ONE], &[1, 3], 512),
        (&[ONE, THREE], &[5, 7, 9], 1536),
    ] {
        let can_afford =
            |room| server(room, opened).0.can_afford(ids.iter().copied().map(StreamId::new));
        assert!(can_afford(cost) && can_afford(cost + 1), "{ids:?}");
        assert!(cost == 0 || !can_afford(cost - 1), "{ids:?}");
    }
}

#[test]
fn a_stream_that_is_disposed_of_gives_back_its_memory_its_window_and_its_id() {
    let (mut streams, _others) = server(0, &[ONE, THREE, StreamId::new(5)]);
    assert_eq!(streams.shared.lease.held(), 1024);
    for (id, held, local_max) in [(ONE, 512, 22), (THREE, 0, 24)] {
        receive(&mut streams, id, 100, b"beyond a gap");
        streams.shared.owed.add(Update::StreamLimits(id));
        assert_eq!(streams.shared.receive_credit.buffered(), 112);
        streams.with(id, |stream, _, _| stream.release());
        assert!(streams.get(id).is_none());
        let Streams { shared, ids, .. } = &mut streams;
        assert_eq!((shared.lease.held(), shared.receive_credit.buffered()), (held, 0));
        assert_eq!(ids.local_max(), local_max);
        assert!(shared.owed.take(Update::ConnectionLimits));
        assert!(!shared.owed.has(Update::StreamLimits(id)));
    }
}

#[test]
fn trimming_gives_back_the_memory_of_bytes_that_were_read() {
    let (mut streams, _others) = server(0, &[ONE]);
    receive(&mut streams, ONE, 0, &[0; 100]);
    streams.with(ONE, |stream, config, shared| stream.read(&mut [0; 90], config, shared));
    assert_eq!(streams.shared.lease.held(), 100);
    streams.trim();
    assert_eq!(streams.shared.lease.held(), 10);
}

#[test]
fn a_streams_events_come_together_and_ahead_of_later_ones() {
    let (mut streams, _others) = server(0, &[ONE, THREE]);
    for _ in 0..2 {
        receive(&mut streams, ONE, 0, b"x");
        receive(&mut streams, THREE, 0, b"x");
        streams.with(ONE, |stream, _, _| stream.money.credit(7));
        assert!(matches!(
            events(&mut streams)[..],
            [Event::MoneyReceived(ONE, 7), Event::Readable(ONE), Event::Readable(THREE)]
        ));
    }
}

#[test]
fn sifting_leaves_only_the_streams_that_still_have_work() {
    let (mut streams, _others) = server(0, &[ONE, THREE]);
    [ONE, THREE].into_iter().for_each(|id| write(&mut streams, id));
    streams.with(ONE, |stream, _, shared| stream.shut(None, shared));
    streams.sift(Queue::Data);
    assert_eq!([(); 2].map(|()| streams.shared.dequeue(Queue::Data)), [Some(THREE), None]);
}

#[test]
fn lost_limits_are_owed_again_and_queue_their_stream_unless_it_has_gone() {
    let (mut streams, _others) = server(0, &[ONE]);
    streams.shared.has_route = true;
    for (update, is_owed) in [
        (Update::StreamLimits(ONE), true),
        (Update::StreamLimits(THREE), false),
        (Update::ConnectionLimits, true),
    ] {
        streams.on_update_resolved(update, true);
        assert!(!streams.shared.owed.has(update));
        streams.on_update_resolved(update, false);
        assert_eq!(streams.shared.owed.has(update), is_owed);
    }
    assert_eq!(streams.shared.first_in(Queue::Control), Some(ONE));
}

#[test]
fn an_opener_that_waits_is_polled_for_once_and_woken_to_ask_again() {
    let mut streams = Streams::new(Side::Client, Config::new());
    assert_eq!(streams.open_local(false), Some(ONE));
    assert!(!streams.has_waiting_opener() && !streams.awaits_peer());
    assert_eq!(
        [false, false, true].map(|heard| streams.open_local(heard)),
        [None, None, Some(THREE)]
    );
    for waits in [true, false] {
        assert_eq!([streams.has_waiting_opener(), streams.awaits_peer()], [waits; 2]);
        streams.poll_peer(NOW);
        let owed = [Update::ConnectionLimits, Update::IdBlocked];
        assert_eq!(owed.map(|update| streams.shared.owed.take(update)), [waits; 2]);
        assert_eq!(matches!(events(&mut streams)[..], [Event::StreamsAvailable]), waits);
    }
}

#[test]
fn a_poll_asks_for_the_connections_limit_only_if_that_is_what_blocks_a_stream() {
    for by_connection in [false, true] {
        let (mut streams, _others) = server(0, &[ONE]);
        let limit = Frame::StreamMaxData { stream: ONE, max_offset: u64::from(by_connection) };
        streams.with(ONE, |stream, _, shared| {
            stream.on_frame(NOW, &limit, false, &Config::new().0, shared)
        });
        streams.shared.send_credit.on_limit(NOW, u64::from(!by_connection), None);
        write(&mut streams, ONE);
        streams.poll_peer(NOW);
        assert!(streams.awaits_peer());
        let owed = [Update::StreamLimits(ONE), Update::ConnectionLimits, Update::IdBlocked];
        assert_eq!(
            owed.map(|update| streams.shared.owed.has(update)),
            [true, by_connection, false]
        );
    }
}
