//! A limit that the application keeps: what senders are told, and what they do about it.

use std::time::Duration;

use ilp_stream_core::{
    packet::{Asset, Condition, Prepare},
    wire::Frame,
    *,
};
use proptest::prelude::*;

use crate::{peer::*, sender::Sender, shop::*, world::*};

const AWKWARD_RATE: Ratio = Ratio::new(49_637, 10_000).unwrap();

/// Both kinds of receiver, with payments in one packet and in many.
fn shops() -> impl Iterator<Item = Shop> {
    let caps = KINDS.into_iter().flat_map(|kind| [(kind, u64::MAX), (kind, 300), (kind, 40)]);
    caps.map(|(kind, cap)| {
        let mut shop = Shop::new(kind);
        shop.cap = cap;
        shop
    })
}

#[track_caller]
fn assert_refused_first(report: &Report, due: u64) {
    let error = report.error();
    assert!(matches!(error, Some(Error::ReceiverLimit { room, .. }) if *room == due), "{error:?}");
    assert_eq!(report.totals().sent, 0);
}

#[test]
fn a_payment_that_is_too_large_moves_nothing_and_the_rest_can_be_paid_exactly() {
    for mut shop in shops() {
        assert_refused_first(&shop.pay(Order::deliver(10_101)), 10_000);
        assert_eq!(shop.pay(Order::send(4_000)).error(), None);
        assert_refused_first(&shop.pay(Order::send(6_101)), 6_000);
        assert_eq!(shop.pay(Order::deliver(6_000)).error(), None);
        assert_eq!(shop.received, 10_000);
    }
}

#[test]
fn a_payment_into_the_tolerance_is_all_or_nothing() {
    for excess in [1, 19, 20, 39, 40, 99, 100] {
        for order in [Order::send, Order::deliver] {
            for mut shop in shops() {
                let report = shop.pay(order(10_000 + excess));
                if report.error().is_some() && shop.cap <= 2 * excess {
                    assert_refused_first(&report, 10_000);
                } else {
                    assert_eq!((report.error(), shop.received), (None, 10_000 + excess));
                }
            }
        }
    }
}

#[test]
fn above_rate_1_only_a_tolerance_makes_every_amount_payable() {
    for mut shop in shops() {
        shop.rate = AWKWARD_RATE;
        assert_eq!(shop.pay(Order::deliver(10_000)).error(), None);
        assert!((10_000..10_005).contains(&shop.received), "{}", shop.received);
    }
    for kind in KINDS {
        let mut shop = Shop::new(kind);
        (shop.rate, shop.tolerance) = (AWKWARD_RATE, 0);
        assert_refused_first(&shop.pay(Order::deliver(10_000)), 10_000);
    }
}

#[test]
fn a_closed_room_moves_nothing_and_its_reason_can_be_matched() {
    for reason in [Decline::Paid, Decline::Expired, Decline::Unknown, Decline::OtherAsset] {
        for (mut shop, has_lookup) in shops().zip([true, false].into_iter().cycle()) {
            (shop.closed, shop.lookup_time) =
                (Some(reason), shop.lookup_time.filter(|_| has_lookup));
            let report = shop.pay(Order::send(500));
            let error = report.error().unwrap();
            assert_eq!((error.decline(), report.totals().sent), (Some(reason), 0), "{error}");
            assert!(!error.is_retryable() && error.to_string().ends_with(reason.as_str()));
        }
    }
}

#[test]
fn a_slow_or_failing_lookup_delays_a_payment_and_never_fails_it() {
    for seconds in [1, 4, 12, 19, 25, 500] {
        for (mut shop, rate) in shops().zip([Ratio::ONE, AWKWARD_RATE].into_iter().cycle()) {
            (shop.lookup_time, shop.rate) = (Some(seconds * SECOND), rate);
            if seconds < 20 {
                assert_refused_first(&shop.pay(Order::deliver(20_000)), 10_000);
            }
            let report = shop.pay(Order::deliver(10_000));
            assert_eq!(report.error(), None, "{seconds} s, cap {}, rate {rate}", shop.cap);
        }
    }
    for mut shop in shops() {
        shop.failures = 7;
        assert_refused_first(&shop.pay(Order::deliver(20_000)), 10_000);
        shop.failures = 7;
        assert_eq!(shop.pay(Order::deliver(10_000)).error(), None);
    }
}

#[test]
fn a_hook_alone_has_the_sender_fill_its_room() {
    for rate in [Ratio::ONE, AWKWARD_RATE] {
        for order in [Some(Order::send(25_000)), Some(Order::deliver(25_000)), None] {
            for mut shop in shops() {
                (shop.lookup_time, shop.rate, shop.received) = (None, rate, 123);
                match order.clone() {
                    Some(order) => shop.start(order),
                    None => shop.stream_up_to(25_000),
                }
                shop.finish();
                // A packet that left before the sender knew may use any of the tolerance.
                let most = if shop.cap == u64::MAX { 9_999 + rate.mul_ceil(1) } else { 10_100 };
                let filled = shop.received;
                assert!((10_000..=most).contains(&filled), "{filled}: {order:?}, cap {}", shop.cap);
            }
        }
    }
}

#[test]
fn a_blocked_stream_hears_of_room_that_has_come_back_and_of_the_end() {
    for kind in KINDS {
        let mut shop = Shop::new(kind);
        (shop.rate, shop.tolerance) = (Ratio::new(100, 1).unwrap(), 0);
        shop.received = 50;
        shop.stream_up_to(1_000);
        shop.run_for(5 * SECOND);
        assert_eq!(shop.received, 9_950);
        shop.received -= 350;
        shop.run_for(20 * SECOND);
        let Sender::Connection(client) = &shop.payers[0] else { unreachable!() };
        assert_eq!((shop.received, client.totals().delivered), (10_000, 10_300));
        let error = ready(client.outcome()).unwrap_err();
        assert_eq!(error.decline(), Some(Decline::Paid), "{error}");
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn payers_who_race_complete_the_invoice(
        is_stateless: bool,
        is_at_par: bool,
        cap in 40..3_000u64,
        orders in prop::collection::vec((any::<bool>(), 6_000..=10_000u64, 0..100u64), 2..8),
    ) {
        let mut shop = Shop::new(if is_stateless { Kind::Stateless } else { Kind::Stateful });
        (shop.cap, shop.rate) = (cap, if is_at_par { Ratio::ONE } else { AWKWARD_RATE });
        for (is_send, amount, pause) in orders {
            let cost = shop.rate.inverse().unwrap().mul_floor(amount);
            shop.start(if is_send { Order::send(cost) } else { Order::deliver(amount) });
            shop.run_for(Duration::from_millis(pause));
        }
        let delivered: u64 = shop.finish().iter().map(|report| report.totals().delivered).sum();
        prop_assert_eq!(delivered, shop.received);
        // Those who came late enough were refused before they began, which can leave a rest.
        if let due @ 1.. = 10_000u64.saturating_sub(shop.received) {
            let report = shop.pay(Order::deliver(due));
            prop_assert_eq!(report.error(), None);
        }
        prop_assert!((10_000..=10_100).contains(&shop.received), "{}", shop.received);
    }
}

fn probe(forge: &mut Forge, frames: &[Frame<'_>]) -> Prepare {
    Prepare { condition: Condition::new([0; 32]), ..forge.prepare(1_000, frames) }
}

const BLOCKED: Frame<'_> = Frame::StreamMoneyBlocked { stream: ONE, send_max: 9, total_sent: 0 };

fn limits(answer: &Answer) -> Vec<Frame<'static>> {
    let is_limit = |frame: &&Frame<'_>| matches!(frame, Frame::StreamMaxMoney { .. });
    answer.frames().iter().filter(is_limit).copied().collect()
}

fn queries(peer: &mut Peer) -> usize {
    peer.events().iter().filter(|event| matches!(event, Event::RoomQuery(_))).count()
}

/// A connection with no hook, whose first packet waits for the room.
fn looking_up() -> Peer {
    looking_up_under(Config::new().receive_max(5_000))
}

fn looking_up_under(config: Config) -> Peer {
    let mut forge = Forge::issued(&CredentialOptions::new());
    let first = probe(&mut forge, &[]);
    let mut peer = Peer::opened_by(config.room_lookup(true), forge, &first);
    peer.offer(&first);
    assert_eq!((peer.replies().len(), queries(&mut peer)), (0, 1));
    peer
}

#[test]
fn other_senders_are_told_in_the_frame_of_their_own_stream() {
    let receiver = StatelessReceiver::new(Config::new(), issuer());
    let ask = |room, frames: &[Frame<'_>]| {
        let mut forge = Forge::issued(&CredentialOptions::new());
        let Examined::Question(question) =
            receiver.examine(start(), &probe(&mut forge, frames), &mut rng(1))
        else {
            panic!("a probe drew no question");
        };
        forge.read(question.answer(Some(room), &mut rng(1)))
    };
    let (far, near) = (Room::new(1_000, 300).tolerance(10), Room::new(1_000, 997).tolerance(10));
    assert_eq!(limits(&ask(far, &[BLOCKED])), [max_money(1, 1_000, 300)]);
    assert_eq!(limits(&ask(near, &[])), [max_money(1, 1_000, 997)]);
    assert_eq!(limits(&ask(near, &[BLOCKED])), [max_money(1, 1_010, 997)]);
    assert_eq!(ask(Room::UNLIMITED, &[]).frames(), []);
    let closed = ask(Room::closed(Decline::Expired), &[]);
    assert_eq!(closed.close(), Some((CloseCode::APPLICATION_ERROR, "the invoice has expired")));

    for (room, limit) in [(far, 1_000), (Room::new(9_000, 300), 5_300)] {
        let mut peer = looking_up();
        peer.ours.set_room(start(), Some(room));
        assert_eq!(limits(&peer.reply()), [max_money(1, limit, 300)]);
    }
}

#[test]
fn a_connection_with_no_hook_keeps_to_its_room_and_slows_a_sender_that_does_not() {
    let mut peer = looking_up();
    let early = peer.forge.prepare(10, &[money(1, 1)]);
    peer.offer(&early);
    peer.ours.set_room(start(), Some(Room::new(100, 0).tolerance(5)));
    assert_eq!(peer.replies()[1].1.status(), "T99");
    assert_eq!([60, 46, 45].map(|amount| peer.pay(amount)), [FULFILLED, "T99", FULFILLED]);
    assert_eq!([1, 1, 1].map(|amount| peer.pay(amount)), ["F99", "F99", "T99"]);

    // An application that counts nothing gives the same room again.
    let again = probe(&mut peer.forge, &[]);
    peer.offer(&again);
    peer.ours.set_room(start(), Some(Room::new(100, 0)));
    assert_eq!(limits(&peer.reply()), [max_money(1, 105, 105)]);
    assert_eq!(peer.received(1), 105);
}

#[test]
fn replies_that_wait_are_bounded_share_one_lookup_and_all_leave_in_the_end() {
    let ends: [fn(&mut Connection); 4] = [
        |ours| ours.set_room(start(), None),
        |ours| ours.set_room(start(), Some(Room::closed(Decline::Paid))),
        |ours| ours.handle_timeout(after(20 * SECOND)),
        |ours| ours.terminate(start(), Error::IdleTimeout),
    ];
    for end in ends {
        let mut peer = looking_up();
        for _ in 0..99 {
            let prepare = probe(&mut peer.forge, &[]);
            peer.offer(&prepare);
        }
        let turned_away = peer.replies();
        assert!(turned_away.iter().all(|(_, it)| it.status() == "T99" && it.packet.is_none()));
        assert_eq!((turned_away.len(), queries(&mut peer)), (36, 0));
        assert!(peer.ours.memory_used() > 0);
        end(&mut peer.ours);
        assert_eq!((peer.replies().len(), peer.ours.memory_used()), (64, 0));
    }
}

#[test]
fn data_flows_without_a_lookup_even_when_the_room_is_closed() {
    let mut peer = looking_up();
    peer.ours.set_room(start(), Some(Room::new(10, 0)));
    peer.reply();
    let greeting = peer.forge.prepare(0, &[USD]);
    peer.offer(&greeting);
    assert_eq!(queries(&mut peer), 1);
    peer.ours.set_room(start(), Some(Room::closed(Decline::Paid)));
    assert_eq!(peer.reply().status(), FULFILLED);
    assert_eq!(peer.send(0, &[data(1, 0, b"receipt, please")]).status(), FULFILLED);
    assert_eq!(queries(&mut peer), 0);
}

#[test]
fn a_ticket_names_its_credentials_whatever_the_sender_adds_to_the_address() {
    let receiver = StatelessReceiver::new(Config::new(), issuer());
    let ticket = |seed, options: &CredentialOptions, suffix: Option<&str>| {
        let mut forge = Forge::new(issuer().issue(options, &mut rng(seed)).unwrap());
        let mut prepare = forge.prepare(1, &[money(1, 1)]);
        if let Some(suffix) = suffix {
            prepare.destination = prepare.destination.with_suffix(suffix).unwrap();
        }
        let Received::Money(money) = receiver.receive(start(), &prepare, &mut rng(1)) else {
            panic!()
        };
        money.ticket().clone()
    };
    let (plain, euro) = (CredentialOptions::new(), Asset::new("EUR", 2));
    let first = ticket(1, &plain, None);
    assert_eq!((first.connection_id().len(), first.credentials_asset()), (16, &usd()));
    assert_eq!(ticket(1, &plain, Some("chosen")).connection_id(), first.connection_id());
    let other = ticket(2, &plain.asset(euro.clone()), None);
    assert_ne!(other.connection_id(), first.connection_id());
    assert_eq!((other.asset(), other.credentials_asset()), (&usd(), &euro));
}

#[test]
fn a_pay_gives_up_on_a_stated_room_that_no_amount_fills() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    let call = peer.ours.pay(ONE, 500).unwrap();
    peer.run(100 * SECOND, |peer, sent| peer.answer(sent, &[max_money(0, 0, 0)]));
    let report = peer.report(call).unwrap();
    assert!(matches!(report.error(), Some(Error::ReceiverLimit { room: 0, .. })), "{report:?}");
}

/// A connection with no hook, which has been told that it has room for 100.
fn with_known_room() -> Peer {
    let mut peer = looking_up();
    peer.ours.set_room(start(), Some(Room::new(100, 0)));
    peer.reply();
    peer
}

#[test]
fn a_known_room_is_looked_up_again_for_a_greeting_or_a_block_with_no_payload() {
    for (amount, frames, waits) in [
        (0, &[USD][..], true),
        (0, &[BLOCKED], true),
        (0, &[max_data(1, 0)], false),
        (5, &[BLOCKED, money(1, 1)], false),
        (0, &[BLOCKED, data(1, 0, b"bytes")], false),
    ] {
        let mut peer = with_known_room();
        let prepare = peer.forge.prepare(amount, frames);
        peer.offer(&prepare);
        assert_eq!((queries(&mut peer) == 1, peer.replies().is_empty()), (waits, waits));
        assert_eq!(peer.ours.totals().received, amount);
    }
}

#[test]
fn each_reply_waits_for_the_room_until_its_own_deadline() {
    let mut peer = looking_up_under(Config::new().lookup_timeout(2 * SECOND));
    peer.wait(SECOND);
    let second = probe(&mut peer.forge, &[]);
    peer.offer(&second);
    for seconds in [2, 3] {
        assert_eq!(peer.ours.next_deadline(), Some(after(seconds * SECOND).instant()));
        peer.wait(SECOND);
        assert_eq!(peer.reply().packet.unwrap().amount(), 1_000);
    }
}

#[test]
fn replies_that_waited_keep_within_max_packets() {
    let mut peer = looking_up_under(Config::new().max_packets(16));
    for _ in 0..17 {
        let greeting = peer.forge.prepare(0, &[USD]);
        peer.offer(&greeting);
    }
    peer.ours.set_room(start(), Some(Room::UNLIMITED));
    let is_sealed: Vec<_> = peer.replies().iter().map(|(_, it)| it.packet.is_some()).collect();
    assert_eq!(is_sealed, [[true; 16].as_slice(), &[false; 2]].concat());
}

#[test]
fn a_probe_is_told_no_limit_while_the_application_has_yet_to_give_streams_one() {
    let mut peer = looking_up_under(Config::new());
    peer.ours.set_room(start(), Some(Room::new(100, 0)));
    assert_eq!(limits(&peer.reply()), []);
}
