//! What each kind of response does to the stall clocks, the packet size and the pace.

use alloc::{vec, vec::Vec};

use ilpv4_packet::PacketType;

use super::*;
use crate::{
    Config,
    send::{
        Aim,
        rig::{Rig, at, money},
    },
};

const FAULT: ErrorCode = ErrorCode::T00_INTERNAL_ERROR;
const DRY: ErrorCode = ErrorCode::T04_INSUFFICIENT_LIQUIDITY;
const BUSY: ErrorCode = ErrorCode::T05_RATE_LIMITED;
const TOO_LARGE: ErrorCode = ErrorCode::F08_AMOUNT_TOO_LARGE;

/// Runs a round of probes that all get `code`, a second after the last, and gives how many left.
fn reject_round(rig: &mut Rig, amounts: &[u64], code: ErrorCode) -> usize {
    rig.now = rig.now + Duration::from_secs(1);
    rig.session.path().probe(amounts.to_vec());
    let probes = rig.send_probes();
    probes.iter().for_each(|sent| assert_eq!(rig.reject(sent, code), None));
    probes.len()
}

fn answered(is_surveyed: bool) -> Rig {
    let mut rig = Rig::answered();
    if is_surveyed {
        rig.session.path().cut_survey_short();
    }
    rig
}

#[test]
fn a_probe_counts_as_a_reject_only_if_it_did_not_reach_the_receiver() {
    let mut rig = Rig::new(Config::new());
    rig.session.path().probe(vec![10, 20]);
    let probes = rig.send_probes();
    rig.answer(&probes[0], PacketType::Reject);
    rig.reject(&probes[1], FAULT);
    let stats = rig.session.stats();
    assert_eq!((stats.probes(), stats.rejects().collect()), (2, vec![(FAULT, 1)]));
}

#[test]
fn only_data_that_passes_stops_the_stall_clock_of_data_that_failed() {
    use PacketKind::{Control, Data};
    for (failed, passed, stalls) in
        [(Data, Control, true), (Data, Data, false), (Control, Control, false)]
    {
        let mut rig = Rig::new(Config::new());
        rig.fail(failed);
        rig.pass(passed);
        assert_eq!(rig.stall(Lane::Frames).is_some(), stalls, "{failed:?}, then {passed:?}");
    }
}

#[test]
fn failed_data_is_held_neither_against_money_nor_against_frames_after_a_rest() {
    let mut rig = Rig::new(Config::new());
    rig.fail(PacketKind::Data);
    for kind in [money(10), PacketKind::Control] {
        rig.session.rest(kind.lane());
        rig.fail(kind);
        rig.pass(kind);
        assert_eq!(rig.stall(kind.lane()), None);
    }
}

#[test]
fn money_that_passes_puts_off_a_stall_of_frames_and_not_the_other_way_round() {
    for (failed, passed, stalls_at) in [
        (PacketKind::Data, money(10), 40_000),
        (PacketKind::Data, PacketKind::Control, 30_000),
        (money(10), PacketKind::Control, 30_000),
    ] {
        let mut rig = Rig::new(Config::new());
        rig.fail(failed);
        rig.now = at(10_000);
        rig.pass(passed);
        assert_eq!(rig.session.next_deadline(), Some(at(stalls_at)), "{failed:?}, then {passed:?}");
    }
}

#[test]
fn the_receivers_reject_is_put_down_to_the_rate_only_below_the_minimum() {
    let [short, enough] = [49, 50].map(|arrived| {
        let mut rig = Rig::new(Config::new());
        let sent = rig.send(money(100));
        let reply = rig.reply(&sent, PacketType::Reject, arrived, &[]);
        rig.resolve(&sent, &reply, |_| ());
        rig.stall(Lane::Money).unwrap()
    });
    assert_eq!(short, Error::RateTooLow { rate: Ratio::percent(49), floor: Ratio::percent(50) });
    assert!(matches!(enough, Error::Rejected(_)), "{enough}");
}

#[test]
fn an_expiry_is_put_down_to_the_clock_only_until_the_peer_has_answered() {
    let causes = [Rig::new(Config::new()), Rig::answered()].map(|mut rig| {
        let sent = rig.send(money(100));
        rig.reject(&sent, ErrorCode::R00_TRANSFER_TIMED_OUT);
        rig.stall(Lane::Money).unwrap()
    });
    assert!(matches!(causes, [Error::Expired(_), Error::Rejected(_)]), "{causes:?}");
}

#[test]
fn a_lack_of_liquidity_halves_a_packet_larger_than_any_that_passed_and_else_cuts_the_window() {
    // The window began at 16, and has grown by one Fulfill.
    for (code, amount, size, window) in
        [(DRY, 4000, Some(2000), 17), (DRY, 1000, None, 16), (BUSY, 4000, None, 16)]
    {
        let mut rig = Rig::answered();
        let sent = rig.send(money(amount));
        rig.reject(&sent, code);
        let stats = rig.session.stats();
        assert_eq!((stats.packet_size(), stats.window()), (size, window), "{code} for {amount}");
    }
}

#[test]
fn after_the_survey_a_size_that_has_passed_is_halved_once_three_rounds_have_found_it_dry() {
    for (is_surveyed, size) in [(true, Some(500)), (false, None)] {
        let mut rig = answered(is_surveyed);
        let sizes = [(); 4].map(|()| {
            reject_round(&mut rig, &[1000], DRY);
            rig.session.stats().packet_size()
        });
        assert_eq!(sizes, [None, None, None, size]);
    }
}

#[test]
fn the_survey_stays_below_an_amount_that_was_refused_for_its_size() {
    for (code, stays_below) in [(DRY, true), (ErrorCode::F02_UNREACHABLE, true), (FAULT, false)] {
        let mut rig = Rig::answered();
        reject_round(&mut rig, &[1_000_000], code);
        assert!(rig.session.path().survey(rig.now).is_err());
        let amounts: Vec<_> = rig.send_probes().iter().map(|(_, it)| it.amount).collect();
        assert_eq!(*amounts.last().unwrap() < 1_000_000, stays_below, "{code}: {amounts:?}");
    }
}

#[test]
fn a_failed_probe_starts_the_stall_clock_unless_it_was_only_too_large() {
    let unknown: fn() -> Rig = || Rig::new(Config::new());
    let opening: fn() -> Rig = || {
        let mut rig = Rig::new(Config::new());
        rig.session.path().aim_at(Aim::new(5000, false));
        assert!(rig.session.path().survey(rig.now).is_err());
        rig
    };
    for (row, (rig, code, stalls)) in [
        (opening, TOO_LARGE, false),
        (opening, DRY, false),
        (opening, FAULT, true),
        (Rig::answered, TOO_LARGE, false),
        (Rig::answered, DRY, true),
        // Nothing has arrived, so ever lower limits could go on without end.
        (unknown, TOO_LARGE, true),
    ]
    .into_iter()
    .enumerate()
    {
        let mut rig = rig();
        if !rig.session.path().is_probing() {
            rig.session.path().probe(vec![5000]);
        }
        let [probe] = &rig.send_probes()[..] else { panic!("row {row}") };
        assert_eq!(rig.reject(probe, code), None);
        assert_eq!(rig.stall(Lane::Money).is_some(), stalls, "row {row}");
    }
}

#[test]
fn half_as_many_probes_leave_at_once_after_a_round_that_found_the_path_busy_or_full() {
    // During the survey, a lack of liquidity is about the size of probes and not their number.
    for (code, is_surveyed, burst) in
        [(BUSY, false, 2), (DRY, true, 2), (DRY, false, 4), (FAULT, true, 4)]
    {
        let mut rig = answered(is_surveyed);
        let bursts = [(); 2].map(|()| reject_round(&mut rig, &[10, 20, 30, 40], code));
        assert_eq!(bursts, [4, burst], "{code}, {is_surveyed}");
    }
}
