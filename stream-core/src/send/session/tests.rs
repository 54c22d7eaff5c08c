//! A session's counts, limits and timers, and its first and last packets.

use alloc::vec;

use ilpv4_packet::ErrorCode;

use super::*;
use crate::{
    journal::Entry,
    send::{
        Obstacle,
        rig::{Rig, at, lost, money},
        sampled,
    },
};

const PROBE: PacketKind = PacketKind::Probe { amount: 10, round: 0 };

#[test]
fn packets_in_flight_are_counted_by_lane_in_whatever_order_they_end() {
    let mut rig = Rig::new(Config::new());
    let kinds = [PacketKind::Control, money(10), PROBE, PacketKind::Data, money(10)];
    let sent = kinds.map(|kind| rig.send(kind));
    for (index, money, frames) in [(2, 2, 2), (0, 2, 1), (3, 2, 0), (1, 1, 0), (4, 0, 0)] {
        rig.resolve(&sent[index], &lost(), |_| ());
        assert_eq!(Lane::BOTH.map(|lane| rig.session.in_flight_on(lane)), [money, frames]);
        assert_eq!(rig.session.in_flight(), money + frames);
    }
}

#[test]
fn trimming_frees_the_memory_of_packets_that_have_ended() {
    let mut rig = Rig::answered();
    rig.session.trim();
    assert_eq!(rig.session.traffic().sent.in_flight().capacity(), 0);
}

#[test]
fn a_padded_prepare_has_the_largest_size_but_for_what_a_short_address_saves() {
    let (_, prepare) = Rig::new(Config::new().padding(true).max_packet_len(4096)).send(money(10));
    // The length of its address takes one byte, where a long one takes three.
    assert_eq!(prepare.encoded_len(), 4096 - 2);
}

#[test]
fn six_encryptions_are_kept_for_closing_beside_the_replies_that_are_owed() {
    let mut rig = Rig::new(Config::new().max_packets(16));
    (0..3).for_each(|_| drop(rig.send(PacketKind::Control)));
    assert_eq!([0, 2, 14].map(|owed| rig.session.packets_left(owed)), [13, 11, 0]);
    let checks = [6, 7].map(|owed| rig.session.check_packets_left(owed));
    assert_eq!(checks, [Ok(()), Err(Error::KeyExhausted)]);
}

#[test]
fn a_packet_has_room_while_the_money_in_flight_keeps_within_its_cap() {
    let mut rig = Rig::new(Config::new().max_amount_in_flight(100));
    // However much waits, no packet is larger than the cap.
    for (in_flight, amount, fits) in
        [(70, 30, true), (70, 31, false), (0, 500, true), (1, 500, false)]
    {
        assert_eq!(rig.session.has_room_for(in_flight, || amount), fits, "{in_flight} + {amount}");
    }
    assert!(Rig::new(Config::new()).session.has_room_for(u64::MAX, || u64::MAX));
}

#[test]
fn money_stops_once_a_lost_window_would_put_too_many_packets_in_doubt() {
    let mut rig = Rig::new(Config::new().max_in_flight(4096));
    rig.send(money(10));
    let packet = rig.session.traffic().sent.take_oldest().unwrap();
    for sequence in 0..=(MAX_UNSETTLED - 4096) as u64 {
        assert_eq!(rig.session.check_doubts(), Ok(()));
        rig.session
            .traffic()
            .sent
            .put_in_doubt(SentPacket { sequence, ..packet.clone() }, Standing::InDoubt(None));
    }
    assert_eq!(rig.session.check_doubts(), Err(Error::TooMany("packets are in doubt")));
}

#[test]
fn both_lanes_share_the_limit_on_packets_in_flight() {
    let mut rig = Rig::new(Config::new().max_in_flight(2));
    for is_ready in [true, false] {
        rig.send(PacketKind::Control);
        assert_eq!(Lane::BOTH.map(|lane| rig.session.is_ready(lane, at(0))), [is_ready; 2]);
    }
}

#[test]
fn a_lane_sends_nothing_past_its_stall_timeout() {
    let mut rig = Rig::new(Config::new());
    rig.fail(money(10));
    assert_eq!([29_999, 30_000].map(|it| rig.session.is_ready(Lane::Money, at(it))), [true, false]);
    assert!(rig.session.is_ready(Lane::Frames, at(30_000)));
}

#[test]
fn only_money_waits_for_a_journal_that_is_far_behind() {
    let mut rig = Rig::new(Config::new());
    rig.session.start_journal();
    let (_, Prepare { condition, expires_at, .. }) = rig.send(PacketKind::Control);
    let entry = Entry::Opened(Record::new(condition, 1, 1, expires_at));
    for (more, is_ready) in [(16_383, true), (1, false)] {
        let journal = rig.session.journal().unwrap();
        (0..more).for_each(|_| journal.add(entry.clone()));
        assert_eq!(Lane::BOTH.map(|lane| rig.session.is_ready(lane, at(0))), [is_ready, true]);
    }
}

#[test]
fn the_link_is_blamed_for_a_stale_packet_only_if_it_is_full_and_the_journal_is_done() {
    for (is_written, is_link_full) in [(true, true), (true, false), (false, true)] {
        let mut rig = Rig::new(Config::new());
        rig.session.start_journal();
        let sent = rig.send(money(10));
        let journal = rig.session.journal().unwrap();
        assert!(journal.hold(at(0), sent).is_none() && journal.next_group(at(0)).is_some());
        if is_written {
            journal.on_written(Ok(()));
        }
        if is_link_full {
            rig.session.on_link_full(at(0));
        }
        assert!(rig.session.poll_withheld(at(14_999)).is_none());
        let movement = rig.session.poll_withheld(at(15_000)).unwrap().movement;
        assert_eq!(movement.unwrap().fate, Fate::Unpaid);
        match rig.stall(Lane::Money) {
            Some(Error::LinkFailed(_)) => assert!(is_written && is_link_full),
            Some(Error::JournalFailed(_)) => assert!(!is_written || !is_link_full),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_pause_holds_back_a_round_of_probes_and_sets_the_timer_until_it_ends() {
    let mut rig = Rig::new(Config::new());
    (0..2).for_each(|_| rig.fail(money(10)));
    assert!(rig.send_probes().is_empty() && !rig.session.is_paused());
    rig.session.path().probe(vec![10, 20]);
    assert!(rig.send_probes().is_empty());
    rig.session.handle_timeout(at(19));
    assert_eq!((rig.session.is_paused(), rig.session.next_deadline()), (true, Some(at(20))));
    rig.now = at(20);
    rig.session.handle_timeout(rig.now);
    assert_eq!((rig.session.is_paused(), rig.send_probes().len()), (false, 2));
}

#[test]
fn a_session_is_troubled_by_failures_or_probes_until_their_lane_rests() {
    type Trouble = fn(&mut Rig);
    let troubles: [(Trouble, _); 3] = [
        (|rig| rig.fail(money(10)), [Lane::Frames, Lane::Money]),
        (|rig| rig.fail(PacketKind::Control), [Lane::Money, Lane::Frames]),
        (|rig| drop(rig.session.path().probe(vec![10])), [Lane::Frames, Lane::Money]),
    ];
    for (trouble, [other, own]) in troubles {
        let mut rig = Rig::answered();
        trouble(&mut rig);
        rig.session.rest(other);
        assert!(rig.session.is_troubled());
        rig.session.rest(own);
        assert!(!rig.session.is_troubled());
    }
}

#[test]
fn a_stall_waits_for_a_probe_or_a_greeting_only_if_that_left_before_the_failures_began() {
    for (kind, sent_at, waits) in [
        (PROBE, 0, true),
        (PROBE, 1, false),
        (PacketKind::Greeting, 0, true),
        (PacketKind::Greeting, 2, false),
        (PacketKind::Control, 2, true),
        (money(10), 2, true),
    ] {
        let mut rig = Rig::new(Config::new());
        rig.session.note_failure(kind.lane(), at(1), Error::NoReply);
        rig.now = at(sent_at);
        rig.send(kind);
        assert_eq!(rig.stall(kind.lane()).is_none(), waits, "{kind:?} at {sent_at}");
    }
}

#[test]
fn new_money_is_not_refused_on_what_was_learnt_for_earlier_money() {
    let mut session = Rig::new(Config::new()).session;
    *session.path() = sampled(&[(10, 10)]);
    let refuse = |session: &mut Session<()>| {
        session.path().refuse(Error::Overflow, Duration::MAX, &mut Default::default())
    };
    (0..2).for_each(|_| assert!(matches!(refuse(&mut session), Obstacle::Impossible(_))));
    session.on_new_money();
    assert!(matches!(refuse(&mut session), Obstacle::Probing));
}

#[test]
fn a_greeting_is_repeated_after_three_seconds_of_silence() {
    let mut rig = Rig::new(Config::new());
    rig.send(PacketKind::Greeting);
    assert_eq!(rig.session.next_deadline(), Some(at(3000)));
    for (now, is_due) in [(at(2999), false), (at(3000), true)] {
        assert_eq!([rig.session.handle_timeout(now), rig.session.should_greet(now)], [is_due; 2]);
    }
}

#[test]
fn a_greeting_that_the_peer_cannot_read_is_tried_once_more_with_a_placeholder_address() {
    let mut rig = Rig::new(Config::new());
    for (address, is_last) in [("", false), (PLACEHOLDER_ADDRESS, true)] {
        assert!(rig.session.should_greet(at(0)));
        assert_eq!(rig.session.stand_in_address(), address);
        let sent = rig.send(PacketKind::Greeting);
        let failure = rig.reject(&sent, ErrorCode::F06_UNEXPECTED_PAYMENT);
        assert_eq!([failure.is_some(), rig.session.is_greeted()], [is_last; 2]);
    }
}

#[test]
fn a_fulfill_without_data_is_no_reply_to_a_greeting_that_must_be_answered() {
    for (policy, counts) in
        [(GreetingPolicy::MustBeAnswered, false), (GreetingPolicy::BestEffort, true)]
    {
        let mut rig = Rig::greeting_with(Config::new(), policy);
        let sent = rig.send(PacketKind::Greeting);
        let hollow = rig.hollow_fulfill(&sent);
        let is_fulfilled = rig.resolve(&sent, &hollow, |it| it.response.is_fulfilled());
        assert_eq!(
            [is_fulfilled, rig.session.is_greeted(), !rig.session.is_troubled()],
            [counts; 3]
        );
    }
}

#[test]
fn going_back_to_a_known_address_needs_no_greeting_and_disowns_failures_at_the_other() {
    let mut rig = Rig::answered();
    rig.session.on_new_address();
    let before = rig.send(PacketKind::Control);
    rig.session.on_known_address();
    assert!(rig.session.is_greeted());
    let after = rig.send(PacketKind::Control);
    let fails = [before, after].map(|it| rig.reject(&it, ErrorCode::F02_UNREACHABLE).is_some());
    assert_eq!(fails, [false, true]);
}

#[test]
fn a_goodbye_is_tried_four_times_one_at_a_time_while_a_repeat_might_pass() {
    for (code, attempts) in [(ErrorCode::T00_INTERNAL_ERROR, 4), (ErrorCode::F02_UNREACHABLE, 1)] {
        let mut rig = Rig::answered();
        rig.session.close(at(0), true);
        for _ in 0..attempts {
            assert!(rig.session.should_say_goodbye(0));
            let sent = rig.send(PacketKind::Goodbye);
            rig.session.handle_timeout(at(1000));
            assert!(!rig.session.should_say_goodbye(0) && !rig.session.is_drained());
            assert_eq!(rig.session.next_deadline(), Some(at(3000)));
            rig.reject(&sent, code);
        }
        assert!(!rig.session.should_say_goodbye(0) && rig.session.is_drained());
        assert_eq!(rig.session.next_deadline(), None);
    }
}

#[test]
fn a_goodbye_waits_one_second_for_packets_in_flight_and_is_given_up_after_three() {
    let mut rig = Rig::answered();
    rig.send(PacketKind::Control);
    rig.session.close(at(0), true);
    rig.session.handle_timeout(at(999));
    assert!(!rig.session.should_say_goodbye(0));
    assert_eq!(rig.session.next_deadline(), Some(at(1000)));
    rig.session.handle_timeout(at(1000));
    assert_eq!(rig.session.next_deadline(), Some(at(3000)));
    assert!(rig.session.should_say_goodbye(0));
    for (now, is_drained) in [(2999, false), (3000, true)] {
        rig.session.handle_timeout(at(now));
        assert_eq!(rig.session.is_drained(), is_drained);
    }
}

#[test]
fn closing_does_not_wait_for_a_peer_that_has_never_answered() {
    let mut rig = Rig::new(Config::new());
    rig.send(PacketKind::Greeting);
    rig.session.close(at(0), false);
    assert!(rig.session.is_drained());
}

#[test]
fn a_peer_that_has_closed_too_gets_no_goodbye() {
    let mut session = Rig::answered().session;
    session.close(at(0), true);
    session.cancel_goodbye();
    assert!(!session.should_say_goodbye(0) && session.is_drained());
}
