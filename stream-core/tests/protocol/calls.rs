//! How pays, allowances and charges wait and end.

use ilp_stream_core::{wire::Frame, *};

use crate::{peer::*, world::*};

/// What was sent and received, and the error, of each call that has ended.
fn endings(peer: &mut Peer) -> Vec<(u64, u64, Option<Error>)> {
    let ending = |event| match event {
        Event::CallEnded(_, it) => {
            Some((it.totals().sent, it.totals().received, it.error().cloned()))
        }
        _ => None,
    };
    peer.events().into_iter().filter_map(ending).collect()
}

#[test]
fn a_charge_that_is_cancelled_or_closed_reports_what_it_had_received() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    let [first, _] = [100, 50].map(|amount| peer.ours.charge(ONE, amount).unwrap());
    peer.pay(30);
    peer.ours.cancel(first);
    assert_eq!(endings(&mut peer), [(0, 30, Some(Error::Cancelled))]);
    peer.send(20, &[money(1, 1), stream_close(1)]);
    assert_eq!(endings(&mut peer), [(0, 20, Some(Error::Closed))]);
}

#[test]
fn a_blocked_pay_fails_after_a_stall_timeout_that_pays_behind_it_do_not_renew() {
    let limit = [max_money(1, 0, 0)];
    let mut peer = Peer::of_client(Config::new().stall_timeout(4 * SECOND), &limit);
    let answer_for = |peer: &mut Peer, span| {
        peer.run(span, |peer, sent| peer.answer(sent, &limit));
        endings(peer)
    };
    // The time for which an allowance has waited does not count.
    peer.ours.pay_up_to(ONE, 100).unwrap();
    answer_for(&mut peer, 6 * SECOND);
    peer.ours.pay(ONE, 100).unwrap();
    assert_eq!(answer_for(&mut peer, 4 * SECOND - SECOND / 100), []);
    peer.ours.pay(ONE, 100).unwrap();
    // A blocked stream is looked at four times in a stall timeout.
    let ended = answer_for(&mut peer, SECOND + SECOND / 100);
    let is_refused = |error: &_| matches!(error, &Some(Error::ReceiverLimit { room: 0, .. }));
    assert!(ended.len() == 2 && ended.iter().all(|(.., error)| is_refused(error)), "{ended:?}");
}

#[test]
fn the_receiver_hears_of_a_block_as_soon_as_no_money_can_come_back() {
    let mut peer = Peer::of_client(Config::new(), &[max_money(1, 100, 0)]);
    peer.ours.pay_up_to(ONE, 150).unwrap();
    let [sent] = peer.withhold_money().try_into().unwrap();
    assert_eq!((sent.prepare.amount, peer.wait(5 * SECOND).len()), (100, 0));
    peer.answer(&sent, &[]);
    let blocked = Frame::StreamMoneyBlocked { stream: ONE, send_max: 150, total_sent: 100 };
    assert!(frames_of(&peer.poll()).contains(&blocked));
}

#[test]
fn a_close_does_not_wait_for_an_allowance_with_no_room_or_no_address() {
    let no_room = Peer::of_client(Config::new(), &[max_money(1, 0, 0)]);
    let mut no_address = Peer::of_server(Config::new());
    no_address.send(0, &[money(1, 1)]);
    for mut peer in [no_room, no_address] {
        peer.ours.pay_up_to(ONE, 100).unwrap();
        peer.ours.close_stream(ONE);
        peer.converse(&[]);
        assert_eq!(ready(peer.ours.stream_outcome(ONE)), Ok(()));
        assert_eq!(peer.ours.stream_totals(ONE).unwrap().unsent, 100);
    }
}

#[test]
fn an_allowance_is_withdrawn_on_a_path_below_the_floor() {
    let floor = RateFloor::Exact(Ratio::new(2, 1).unwrap());
    let mut peer = Peer::of_client(Config::new().rate_floor(floor), &[]);
    peer.ours.pay_up_to(ONE, 1000).unwrap();
    peer.events();
    peer.converse(&[]);
    let events = peer.events();
    let [Event::AllowanceFailed(ONE, error)] = &events[..] else { panic!("{events:?}") };
    assert!(matches!(**error, Error::RateTooLow { .. }), "{error}");
    assert_eq!(peer.ours.stream_totals(ONE), Ok(Totals::default()));
}

#[test]
fn a_price_is_never_traded_for_the_probed_rate_when_the_peer_names_no_asset() {
    let mut peer = Peer::unmet(Config::new().rate_floor(RateFloor::Price(Ratio::ONE)));
    let stream = peer.open();
    peer.ours.pay(stream, 100).unwrap();
    peer.converse(&[]);
    let ended = endings(&mut peer);
    let is_refused = matches!(ended[..], [(0, 0, Some(Error::FloorNeeded { receiver: None, .. }))]);
    assert!(is_refused, "{ended:?}");
}

#[test]
fn a_stream_keeps_its_highest_receipt() {
    let (mut peer, key) = (Peer::of_client(Config::new(), &[]), ReceiptKey::new([1; 16], [2; 32]));
    for total in [10, 30, 20] {
        let receipt = key.sign(ONE, total).unwrap();
        peer.ours.pay(ONE, 10).unwrap();
        peer.converse(&[Frame::StreamReceipt { stream: ONE, receipt: receipt.as_bytes() }]);
    }
    assert_eq!(peer.ours.receipt(ONE), key.sign(ONE, 30).as_ref());
}
