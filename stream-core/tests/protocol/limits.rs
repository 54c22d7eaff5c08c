//! What happens past each limit of `Config`. The windows are in `data`, and tickets in `tickets`.

use std::task::Poll;

use ilp_stream_core::{
    packet::{AmountTooLarge, ErrorCode, Reject, Reply},
    *,
};

use crate::{peer::*, world::*};

#[test]
fn a_sender_closes_within_max_packets() {
    let mut peer = Peer::unmet(Config::new().max_packets(40).max_packet_len(4096));
    let stream = peer.open();
    peer.write(stream, &[0; 400_000]);
    let sent = peer.converse(&[max_data(1, PLENTY), connection_max_data(PLENTY)]);
    assert!((30..=40).contains(&sent.len()));
    assert_eq!(
        close_in(sent.last().unwrap().packet.frames()).unwrap().0,
        CloseCode::INTERNAL_ERROR
    );
    assert_eq!(ready(peer.ours.outcome()), Err(Error::KeyExhausted));
}

#[test]
fn replies_count_towards_max_packets() {
    let mut peer = Peer::of_client(Config::new().max_packets(40).receive_max(100), &[]);
    let answers: Vec<_> = (0..100).map(|_| peer.send(1, &[money(1, 1)])).collect();
    let encrypted = answers.iter().filter(|answer| answer.packet.is_some()).count();
    assert!((30..40).contains(&encrypted) && answers.iter().any(|answer| answer.close().is_some()));
    assert!(answers[encrypted..].iter().all(|answer| answer.status() == "F99"));
    assert!(peer.converse(&[]).is_empty(), "a goodbye was encrypted past the limit");
    peer.wait(5 * SECOND);
    assert_eq!(ready(peer.ours.outcome()), Err(Error::KeyExhausted));
}

#[test]
fn a_payment_ends_within_max_packets() {
    let mut forge = Forge::issued(&CredentialOptions::new());
    let config = Config::new().max_packets(40);
    let mut payment =
        Payment::new(start(), config, &forge.credentials, usd(), Order::send(1 << 20), rng(1));
    let mut count = 0;
    for now in (0..1000).map(|tick| after(SECOND / 100 * tick)) {
        payment.handle_timeout(now);
        let Some(sent) = payment.poll_prepare(now).map(|prepare| forge.receive(prepare)) else {
            continue;
        };
        let reply = match sent.prepare.amount {
            received @ 1001.. => Reject::from(AmountTooLarge { received, maximum: 1000 }).into(),
            _ => forge.honest_reply(&sent, &[USD]),
        };
        payment.handle_reply(now, sent.id, &reply.into());
        count += 1;
    }
    assert!(count <= 40 && payment.totals().sent > 0);
    assert_eq!(payment.report().error(), Some(&Error::KeyExhausted));
}

#[test]
fn no_more_than_max_in_flight_await_a_reply() {
    let mut peer = unlimited(Config::new().max_in_flight(3));
    peer.write(ONE, &vec![0; 1 << 20]);
    peer.ours.pay(ONE, 100).unwrap();
    let sent = peer.wait(SECOND);
    assert_eq!(sent.len(), 3);
    peer.answer(&sent[0], &[]);
    assert_eq!(peer.wait(SECOND).len(), 1);
}

#[test]
fn no_packet_exceeds_max_packet_len() {
    for (asked, limit) in [(0, 4096), (5000, 5000), (usize::MAX, 32_767)] {
        let mut peer = unlimited(Config::new().max_packet_len(asked).max_streams(2000));
        peer.write(ONE, &[0; 100_000]);
        let largest =
            peer.converse(&[]).iter().map(|sent| sent.prepare.encoded_len()).max().unwrap();
        assert!((limit - 100..=limit).contains(&largest));
        let many: Vec<_> = (1..=2000).map(|index| max_data(2 * index, 1)).collect();
        let answer = peer.send(0, &many);
        assert!(answer.status() == FULFILLED && answer.reply.encoded_len() <= limit);
    }
}

#[test]
fn a_write_waits_while_the_send_buffer_is_full() {
    let mut peer = unlimited(Config::new().send_buffer(100));
    assert_eq!(peer.ours.write(ONE, &[0; 150]), Poll::Ready(Ok(100)));
    assert!(peer.ours.write(ONE, &[0; 50]).is_pending());
    peer.events();
    peer.converse(&[]);
    assert!(matches!(peer.events()[..], [Event::Writable(ONE)]));
    peer.write(ONE, &[0; 50]);
}

#[test]
fn past_max_fragments_a_new_gap_gets_t99_and_data_in_order_still_flows() {
    let mut peer = Peer::of_server(Config::new().max_fragments(2));
    let statuses = [2, 4, 6, 0, 1, 6].map(|offset| peer.send(0, &[data(1, offset, b"x")]).status());
    assert_eq!(statuses, [FULFILLED, FULFILLED, "T99", FULFILLED, FULFILLED, FULFILLED]);
    assert_eq!(peer.read(ONE), b"xxx");
}

#[test]
fn a_packet_full_of_tiny_frames_in_order_is_taken() {
    let mut peer = Peer::of_server(Config::new());
    let bytes: Vec<u8> = (0..=250).cycle().take(3500).collect();
    let frames: Vec<_> =
        (0..).zip(bytes.chunks(1)).map(|(offset, byte)| data(1, offset, byte)).collect();
    assert_eq!(peer.send(0, &frames).status(), FULFILLED);
    assert_eq!(peer.read(ONE), bytes);
}

#[test]
fn a_packet_full_of_scattered_frames_gets_t99_and_delivers_nothing() {
    let mut peer = Peer::of_server(Config::new());
    let frames: Vec<_> = (0..3500).rev().map(|index| data(1, 2 * index, b"x")).collect();
    assert_eq!((&*peer.send(0, &frames).status(), peer.read(ONE)), ("T99", vec![]));
    assert_eq!(peer.send(0, &frames[2500..]).status(), FULFILLED);
    assert_eq!(peer.read(ONE), b"x");
}

#[test]
fn a_packet_full_of_money_frames_is_credited_in_full() {
    let mut peer = Peer::of_server(Config::new().receive_max(u64::MAX));
    let frames: Vec<_> = (0..5000).map(|index| money(1 + index % 10 * 2, 1)).collect();
    assert_eq!(peer.send(123_456_789, &frames).status(), FULFILLED);
    assert_eq!((0..10).map(|index| peer.received(1 + 2 * index)).sum::<u64>(), 123_456_789);
}

#[test]
fn replay_memory_holds_at_least_its_size_and_then_forgets() {
    let mut peer = Peer::of_server(Config::new().receive_max(100).replay_memory(4));
    let prepares: Vec<_> = (0..20).map(|_| peer.forge.prepare(1, &[money(1, 1)])).collect();
    for (index, prepare) in prepares.iter().enumerate() {
        assert_eq!(peer.exchange(prepare).status(), FULFILLED);
        assert_eq!(peer.exchange(&prepares[index.saturating_sub(3)]).status(), "F99");
    }
    assert_eq!((&*peer.exchange(&prepares[0]).status(), peer.received(1)), (FULFILLED, 21));
}

#[test]
fn past_max_connections_a_new_client_gets_t99() {
    let mut server = Server::new(Config::new().max_connections(1), issuer());
    let [first, second] = [1, 2].map(|seed| {
        Forge::new(issuer().issue(&CredentialOptions::new(), &mut rng(seed)).unwrap())
            .prepare(0, &[])
    });
    let Route::New(id, _) = server.route(start(), &first, || rng(3)) else { panic!("refused") };
    let route = server.route(start(), &second, || rng(4));
    assert!(
        matches!(route, Route::Refused(Reply::Reject(reject)) if reject.code().as_str() == "T99")
    );
    assert!(matches!(server.route(start(), &first, || rng(5)), Route::Existing(_)));
    server.remove(id);
    assert!(matches!(server.route(start(), &second, || rng(6)), Route::New(..)));
}

#[test]
fn waiting_calls_are_limited() {
    let mut peer = unlimited(Config::new());
    for call in [Connection::pay, Connection::charge] {
        let refusal = (0..5000).find_map(|_| call(&mut peer.ours, ONE, 1).err());
        assert!(matches!(refusal, Some(Error::TooMany(_))));
    }
}

#[test]
fn a_pay_fails_after_the_stall_timeout_with_the_latest_cause() {
    let mut peer = unlimited(Config::new().stall_timeout(5 * SECOND));
    let call = peer.ours.pay(ONE, 100).unwrap();
    let refuse = |peer: &mut Peer, sent: &Sent| peer.reject(sent, ErrorCode::T01_PEER_UNREACHABLE);
    assert!(peer.run(4 * SECOND, refuse).len() < 100 && peer.report(call).is_none());
    peer.run(2 * SECOND, refuse);
    let report = peer.report(call).unwrap();
    assert!(matches!(report.error(), Some(Error::Stalled(_))) && report.totals().unsent == 100);
    assert_eq!(report.error().unwrap().reject().unwrap().code(), ErrorCode::T01_PEER_UNREACHABLE);
}

#[test]
fn prepares_expire_after_the_packet_expiry() {
    let greeting = Peer::unmet(Config::new().packet_expiry(7 * SECOND)).poll().remove(0);
    assert_eq!(greeting.prepare.expires_at, after(7 * SECOND).wall());
}

#[test]
fn the_idle_timeout_runs_from_the_peers_last_packet_and_can_be_off() {
    let mut peer = Peer::of_server(Config::new().idle_timeout(Some(10 * SECOND)));
    peer.wait(9 * SECOND);
    peer.send(0, &[]);
    peer.wait(9 * SECOND);
    assert!(peer.ours.outcome().is_pending());
    peer.wait(SECOND);
    assert_eq!(ready(peer.ours.outcome()), Err(Error::IdleTimeout));

    let mut peer = Peer::of_server(Config::new().idle_timeout(None));
    peer.wait(100_000 * SECOND);
    assert!(peer.ours.outcome().is_pending() && peer.ours.next_deadline().is_none());
}

#[test]
fn keepalive_is_opt_in_and_keeps_a_connection_only_while_it_is_answered() {
    assert!(unlimited(Config::new()).wait(50 * SECOND).is_empty());
    let mut peer = unlimited(Config::new().keepalive(Some(20 * SECOND)));
    let pings = peer.run(200 * SECOND, |peer, sent| peer.answer(sent, &[]));
    assert!(pings.len() == 10 && pings.iter().all(|ping| ping.prepare.amount == 0));
    assert!(peer.ours.outcome().is_pending());
    peer.wait(70 * SECOND);
    assert!(ready(peer.ours.outcome()).is_err());
}

#[test]
fn the_floor_is_par_less_the_slippage_unless_it_is_given() {
    let half = RateFloor::Exact(Ratio::percent(50));
    for (config, minimum) in [
        (Config::new(), 990),
        (Config::new().slippage(Ratio::percent(10)), 900),
        (Config::new().rate_floor(half), 500),
    ] {
        let mut peer = unlimited(config);
        peer.ours.pay(ONE, 1000).unwrap();
        assert_eq!(peer.withhold_money()[0].packet.amount(), minimum);
    }
    let mut peer = unlimited(Config::new().rate_floor(RateFloor::Exact(2.into())));
    let call = peer.ours.pay(ONE, 1000).unwrap();
    assert!(peer.withhold_money().is_empty());
    assert!(matches!(peer.report(call).unwrap().error(), Some(Error::RateTooLow { .. })));
}

/// Lets `span` pass over a link that never has room.
fn keep_link_full(peer: &mut Peer, span: std::time::Duration) {
    let end = peer.now().instant() + span;
    while peer.now().instant() < end {
        peer.ours.handle_link_full(peer.now());
        let next = peer.ours.next_deadline().map_or(end, |deadline| deadline.min(end));
        peer.forge.now = after(next.since_start());
        peer.ours.handle_timeout(peer.now());
    }
}

#[test]
fn a_link_that_stays_full_fails_money_and_data_at_the_stall_timeout() {
    let mut peer = unlimited(Config::new().stall_timeout(5 * SECOND));
    keep_link_full(&mut peer, 20 * SECOND);
    let call = peer.ours.pay(ONE, 100).unwrap();
    peer.write(ONE, b"hello");
    keep_link_full(&mut peer, 4 * SECOND);
    assert!(peer.report(call).is_none());
    keep_link_full(&mut peer, 2 * SECOND);
    let error = peer.report(call).unwrap().error().unwrap().clone();
    assert!(matches!(error, Error::Stalled(_)) && error.to_string().contains("no room"), "{error}");
    assert_eq!(ready(peer.ours.flush(ONE)), Err(error));
}

#[test]
fn a_link_that_is_only_often_full_is_no_stall() {
    let mut peer = unlimited(Config::new().stall_timeout(5 * SECOND));
    for _ in 0..4 {
        let call = peer.ours.pay(ONE, 100).unwrap();
        keep_link_full(&mut peer, 4 * SECOND);
        peer.converse(&[]);
        assert_eq!(peer.report(call).unwrap().error(), None);
    }
}
