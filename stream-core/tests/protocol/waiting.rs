//! What starts and stops a connection's clocks: for stalls, for idling and for asking the peer.

use ilp_stream_core::{packet::ErrorCode, wire::Frame, *};

use crate::{peer::*, world::*};

fn impatient() -> Peer {
    Peer::of_client(Config::new().stall_timeout(4 * SECOND), &[])
}

#[test]
fn money_that_is_withdrawn_leaves_the_next_pay_a_whole_stall_timeout() {
    let withdrawals: [fn(&mut Peer, CallId); 2] = [
        |peer, call| peer.ours.cancel(call),
        |peer, call| peer.ours.abort_stream(call.stream(), "stop"),
    ];
    for withdraw in withdrawals {
        let mut peer = impatient();
        let other = peer.open();
        peer.converse(&[]);
        let first = peer.ours.pay(ONE, 100).unwrap();
        refuse_for(&mut peer, 3 * SECOND);
        withdraw(&mut peer, first);
        let second = peer.ours.pay(other, 100).unwrap();
        peer.run(3 * SECOND, |peer, sent| match sent.prepare.amount {
            0 => peer.answer(sent, &[]),
            _ => peer.reject(sent, ErrorCode::T01_PEER_UNREACHABLE),
        });
        assert_eq!(peer.report(second), None);
    }
}

fn refuse_for(peer: &mut Peer, span: std::time::Duration) {
    peer.run(span, |peer, sent| peer.reject(sent, ErrorCode::T01_PEER_UNREACHABLE));
}

#[test]
fn a_stream_that_the_peer_closes_takes_its_stall_clocks_with_it() {
    let starts: [fn(&mut Peer); 3] = [
        |peer| peer.write(ONE, b"hello"),
        |peer| peer.ours.charge_up_to(ONE, 100).unwrap(),
        |peer| assert!(peer.ours.pay(ONE, 100).is_ok()),
    ];
    for start in starts {
        let mut peer = impatient();
        let other = peer.open();
        peer.converse(&[]);
        start(&mut peer);
        refuse_for(&mut peer, 3 * SECOND);
        peer.send(0, &[stream_close(1)]);
        peer.wait(SECOND / 2);
        let call = peer.ours.pay(other, 100).unwrap();
        peer.run(10 * SECOND, |peer, sent| peer.answer(sent, &[]));
        assert_eq!(peer.report(call).unwrap().error(), None);
        assert!(peer.ours.outcome().is_pending());
    }
}

#[test]
fn bytes_that_waited_for_an_address_take_their_clock_with_them_when_they_are_aborted() {
    let mut peer = Peer::of_server(Config::new().stall_timeout(4 * SECOND));
    let [first, second] = [peer.open(), peer.open()];
    peer.write(first, b"a");
    peer.wait(SECOND);
    peer.ours.abort_stream(first, "stop");
    peer.wait(2 * SECOND);
    peer.write(second, b"b");
    peer.wait(2 * SECOND);
    assert!(peer.ours.flush(second).is_pending());
}

#[test]
fn only_a_packet_that_the_application_waits_for_holds_off_the_idle_timeout() {
    type Start = fn(&mut Peer);
    let starts: [(Start, bool); 5] = [
        (|peer| peer.write(ONE, b"hello"), true),
        (|peer| peer.ours.close_stream(ONE), true),
        (
            |peer| {
                peer.ours.pay(ONE, 100).unwrap();
                peer.withhold_money();
            },
            true,
        ),
        (|peer| peer.ours.charge_up_to(ONE, 100).unwrap(), false),
        (|peer| peer.ours.pay_up_to(ONE, 100).unwrap(), false),
    ];
    for (start, is_awaited) in starts {
        let mut peer = Peer::of_client(Config::new().idle_timeout(Some(2 * SECOND)), &[]);
        start(&mut peer);
        peer.wait(4 * SECOND);
        let expected = if is_awaited { Ok(THREE) } else { Err(Error::IdleTimeout) };
        assert_eq!(ready(peer.ours.open_stream()), expected);
    }
}

#[test]
fn a_blocked_sender_asks_often_again_only_after_it_has_gained_credit() {
    type Block = fn(&mut Peer);
    let write: Block = |peer| peer.write(ONE, &[7; 100]);
    let pay: Block = |peer| peer.ours.pay_up_to(ONE, 10_000).unwrap();
    let credits: [(Block, [Frame<'_>; 2]); 4] = [
        (write, [10, 20].map(connection_max_data)),
        (write, [10, 20].map(|max| max_data(1, max))),
        (pay, [100, 200].map(|max| max_money(1, max, 0))),
        (pay, [1, 3].map(max_stream_id)),
    ];
    for (block, [old, new]) in credits {
        let mut peer = Peer::of_client(Config::new(), &[old, max_money(1, 100, 0)]);
        block(&mut peer);
        peer.run(10 * SECOND, |peer, sent| peer.answer(sent, &[]));
        let asked = [old, new].map(|frame| {
            peer.send(0, &[frame]);
            peer.converse(&[]).len()
        });
        // Gaps that double from a millisecond fit nine times into a second.
        assert!(asked[0] <= 1 && asked[1] >= 9, "{new:?}: {asked:?}");
    }
}

#[test]
fn a_full_link_is_a_stall_only_for_a_connection_with_something_to_send_or_to_ask() {
    let blocked = || {
        let mut peer = Peer::of_client(Config::new().stall_timeout(4 * SECOND), &[max_data(1, 0)]);
        peer.write(ONE, b"hello");
        peer.converse(&[]);
        peer
    };
    for (mut peer, is_stalled) in [(impatient(), false), (blocked(), true)] {
        peer.ours.handle_link_full(peer.now());
        peer.ours.handle_timeout(after(peer.now().instant().since_start() + 4 * SECOND));
        assert_eq!(peer.ours.outcome().is_ready(), is_stalled);
    }
}

#[test]
fn a_pay_that_waited_for_an_address_takes_its_clock_with_it_when_it_is_cancelled() {
    let mut peer = Peer::of_server(Config::new().stall_timeout(4 * SECOND));
    let stream = peer.open();
    let first = peer.ours.pay(stream, 100).unwrap();
    peer.wait(3 * SECOND);
    peer.ours.cancel(first);
    let second = peer.ours.pay(stream, 100).unwrap();
    let has_ended = [3, 1].map(|seconds| {
        peer.wait(seconds * SECOND);
        peer.report(second).is_some()
    });
    assert_eq!(has_ended, [false, true]);
}

#[test]
fn a_limit_that_rises_is_used_without_waiting_for_the_money_in_flight() {
    let mut peer = Peer::of_client(Config::new(), &[max_money(1, 100, 0)]);
    peer.ours.pay_up_to(ONE, 150).unwrap();
    let amounts = [100, 200].map(|limit| {
        peer.send(0, &[max_money(1, limit, 0)]);
        peer.withhold_money().iter().map(|sent| sent.prepare.amount).sum::<u64>()
    });
    assert_eq!(amounts, [100, 50]);
}

#[test]
fn the_last_packet_of_a_pay_waits_for_a_small_one_that_may_come_back() {
    for (first, early) in [(1, None), (600, Some(1200)), (599, None)] {
        let mut peer = Peer::of_client(Config::new(), &[max_money(1, first, 0)]);
        peer.ours.pay(ONE, first + 1200).unwrap();
        let cut = peer.withhold_money().remove(0);
        peer.send(0, &[max_money(1, 5000, 0)]);
        let amount = |peer: &mut Peer| peer.withhold_money().pop().map(|sent| sent.prepare.amount);
        assert_eq!((cut.prepare.amount, amount(&mut peer)), (first, early));
        peer.answer(&cut, &[]);
        assert_eq!(amount(&mut peer), early.xor(Some(1200)));
    }
}
