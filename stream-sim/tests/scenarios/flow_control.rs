//! Flow control and wakeups.

use std::{cell::RefCell, rc::Rc, task::Poll};

use chacha20::ChaCha12Rng;
use ilp_stream_sim::{
    Action, Direction, Reach,
    stream::{
        Config, Error, StreamId,
        packet::{ErrorCode, Fulfill, MAX_DATA_LEN, PacketType},
        rand_core::SeedableRng,
        wire::{Frame, StreamPacket},
    },
};

use crate::story::*;

#[test]
fn a_late_reader_reopens_the_window() {
    for reach in [Reach::Addressed, Reach::SendOnly] {
        let mut story = Story::new(hop(), Config::new().stream_window(16_384));
        story.is_reading = false;
        let (client, server) = story.connected(Config::new(), reach);
        story.write(client, STREAM, &pattern(100_000, 0));
        story.run(secs(5));
        assert_eq!(story.at(server).buffered_bytes().0, 16_384);
        story.is_reading = true;
        assert!(story.read_all(server, STREAM).is_pending());
        story.run(secs(3));
        assert_eq!(
            (story.at(client).flush(STREAM), &story.read[&STREAM]),
            (Poll::Ready(Ok(())), &pattern(100_000, 0))
        );
    }
}

#[test]
fn a_late_smaller_limit_is_ignored() {
    let mut story = Story::new(hop(), Config::new());
    let (mut limits, bytes) = ([2000, 2000].into_iter(), Rc::new(RefCell::new(0)));
    let seen_bytes = bytes.clone();
    // The interceptor plays a receiver whose limits are 2,000 at first and 1,000 ever after.
    story.intercept(move |sighting| {
        if sighting.is_probe() {
            return Action::Pass;
        }
        let (keys, prepare, limit) =
            (sighting.keys(), sighting.prepare(), limits.next().unwrap_or(1000));
        let plaintext = keys.open(&prepare.data).unwrap();
        let packet = StreamPacket::decode(&plaintext).unwrap();
        for frame in packet.frames() {
            *seen_bytes.borrow_mut() +=
                if let Frame::StreamData { data, .. } = frame { data.len() } else { 0 };
        }
        let frames = [
            Frame::StreamMaxMoney { stream: STREAM, receive_max: limit, total_received: 0 },
            Frame::StreamMaxData { stream: STREAM, max_offset: limit },
        ];
        let reply =
            StreamPacket::new(PacketType::Fulfill, packet.sequence(), prepare.amount, &frames);
        let data = keys.seal(&reply.to_vec(), &mut ChaCha12Rng::seed_from_u64(packet.sequence()));
        Action::Reply(Fulfill { fulfillment: keys.fulfillment(&prepare.data), data }.into())
    });
    let client = story.client(trusts_probes(), Reach::SendOnly);
    assert_paid(&story.pay(client, 1), 1, 1);
    story.at(client).pay_up_to(STREAM, 5000).unwrap();
    story.write(client, STREAM, &pattern(5000, 0));
    story.run(secs(5));
    assert_eq!((story.at(client).totals().sent, *bytes.borrow()), (2000, 2000));
}

#[test]
fn an_advertised_limit_cannot_be_lowered() {
    let mut story = Story::new(hop(), Config::new());
    let (client, server) = story.connected(Config::new(), Reach::Addressed);
    assert_eq!(story.at(server).set_receive_max(STREAM, 2000), Ok(()));
    assert_eq!(story.at(server).set_receive_max(STREAM, 1000), Err(Error::LimitLowered));
    assert_paid(&story.pay(client, 2000), 2000, 2000);
}

#[test]
fn resent_data_arrives_byte_for_byte_in_packets_of_legal_size() {
    let mut story = Story::new(hop(), Config::new());
    story.intercept(|sighting| {
        if sighting.number() % 3 == 2 {
            reject(ErrorCode::T00_INTERNAL_ERROR)
        } else {
            Action::Pass
        }
    });
    let (client, _) = story.connected(Config::new(), Reach::Addressed);
    assert!(story.at(client).open_stream().is_ready());
    story.run(secs(1));
    for id in [1, 3] {
        story.write(client, StreamId::new(id), &pattern(40_000, id as usize));
    }
    story.run(secs(5));
    for id in [1, 3] {
        assert_eq!(story.read[&StreamId::new(id)], pattern(40_000, id as usize));
    }
    let largest = story.seen().iter().map(|seen| seen.data_len).max().unwrap();
    assert!((32_000..=MAX_DATA_LEN).contains(&largest));
}

#[test]
fn a_limit_raised_while_a_control_packet_is_out_is_not_lost() {
    let mut story = Story::new(hop().max_packet(10), takes_anything());
    let (client, _) = story.connected(Config::new().max_in_flight(2), Reach::Addressed);
    story.at(client).set_send_max(STREAM, 100).unwrap();
    story.run(secs(1));
    story.intercept(|sighting| {
        if sighting.prepare().amount == 0 { Action::DelayReply(secs(5)) } else { Action::Pass }
    });
    story.at(client).charge_up_to(STREAM, 1).unwrap();
    story.run(millis(100));
    story.at(client).set_send_max(STREAM, 200).unwrap();
    story.run(secs(10));
    assert_eq!(story.network.books(Direction::Forward).paid, 200);
    // The control packet holds one of the two places, so the money goes a packet at a time.
    assert!(story.money()[10..].windows(2).all(|pair| pair[1].at - pair[0].at >= millis(20)));
}

#[test]
fn streams_take_turns() {
    let mut story = Story::new(hop().max_packet(10), takes_anything());
    let (client, _) = story.connected(Config::new(), Reach::Addressed);
    let Poll::Ready(Ok(other)) = story.at(client).open_stream() else { panic!("no second stream") };
    story.at(client).pay(STREAM, 1_000_000).unwrap();
    let small = story.at(client).pay(other, 1000).unwrap();
    assert_paid(&story.finish(client, small), 1000, 1000);
    assert!((900..=1100).contains(&story.at(client).stream_totals(STREAM).unwrap().sent));
}

#[test]
fn a_released_stream_gives_back_the_credit_of_bytes_that_were_never_readable() {
    let mut story = Story::new(hop(), takes_anything().connection_window(1 << 16));
    let (client, server) = story.connected(Config::new().max_packet_len(4096), Reach::Addressed);
    // The first bytes never arrive, so the rest are held behind a gap.
    story.intercept(|it| {
        match carries(it, |frame| {
            matches!(frame, Frame::StreamData { stream: STREAM, offset: 0, .. })
        }) {
            true => reject(ErrorCode::T00_INTERNAL_ERROR),
            false => Action::Pass,
        }
    });
    story.write(client, STREAM, &pattern(15_000, 0));
    story.run(secs(1));
    assert!(story.at(server).buffered_bytes().0 >= 15_000);
    story.at(client).abort_stream(STREAM, "never mind");
    story.run(secs(5));
    story.at(server).release_stream(STREAM);
    assert_eq!(story.at(server).buffered_bytes().0, 0);
}

/// Each poll is due again before the last is answered, so frames always have something to say.
#[test]
fn polls_for_a_stream_id_leave_money_its_turn() {
    for stall in (40..80).step_by(3).map(millis) {
        let mut story = Story::new(hop(), takes_anything().max_streams(1));
        let config = Config::new().max_in_flight(1).stall_timeout(stall);
        let (client, _) = story.connected(config, Reach::Addressed);
        assert!(story.at(client).open_stream().is_pending());
        story.run(millis(100));
        story.at(client).pay(STREAM, 1000).unwrap();
        for _ in 0..200 {
            assert!(story.at(client).open_stream().is_pending());
            story.run(millis(5));
        }
        assert_eq!(story.delivered(), 1000, "{stall:?}");
    }
}
