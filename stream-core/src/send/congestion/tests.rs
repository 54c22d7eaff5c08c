mod pacing;
mod window;

use super::*;

const ROUND_TRIP: Duration = Duration::from_millis(100);

/// Fills the window, and answers each packet in turn. Gives how many were sent.
fn round(congestion: &mut Congestion, mut answer: impl FnMut(&mut Congestion, u64)) -> u64 {
    let mut sent = 0;
    while congestion.ready_at().is_some() {
        congestion.on_sent(Instant::START, ROUND_TRIP);
        sent += 1;
    }
    for index in 0..sent {
        congestion.on_resolved();
        answer(congestion, index);
    }
    sent
}

/// A round in which the packets that `is_rejected` picks find the path full.
fn congested(congestion: &mut Congestion, is_rejected: impl Fn(u64) -> bool) -> u64 {
    round(congestion, |congestion, index| match is_rejected(index) {
        true => congestion.on_congestion(ROUND_TRIP),
        false => congestion.on_fulfill(256, ROUND_TRIP),
    })
}

fn clean(congestion: &mut Congestion) -> u64 {
    congested(congestion, |_| false)
}

fn in_avoidance(packets: u64) -> Congestion {
    let phase = Phase::Avoidance { cuts: u8::MAX };
    Congestion { window: packets * PACKET, phase, ..Default::default() }
}

#[test]
fn slow_start_doubles_up_to_the_limit_in_flight_without_pacing() {
    let mut congestion = Congestion::default();
    assert_eq!([(); 6].map(|()| clean(&mut congestion)), [16, 32, 64, 128, 256, 256]);
    assert_eq!(congestion.ready_at(), Some(Instant::START));
}

#[test]
fn slow_start_overlooks_one_reject_in_eight_and_one_fault_in_four() {
    let mut congestion = Congestion::default();
    let windows = [(); 8].map(|()| congested(&mut congestion, |index| index % 8 == 0));
    assert!(windows[7] > 250, "{windows:?}");
    let mut congestion = Congestion::default();
    let windows = [(); 10].map(|()| {
        round(&mut congestion, |congestion, index| match index % 4 {
            0 => congestion.on_fault(),
            _ => congestion.on_fulfill(256, ROUND_TRIP),
        })
    });
    assert!(windows[9] > 250, "{windows:?}");
}

#[test]
fn an_overshoot_comes_down_to_the_limit_within_a_few_rounds_and_stays_near_it() {
    for limit in [5, 40, 150] {
        let mut congestion = Congestion::default();
        let windows = [(); 100].map(|()| congested(&mut congestion, |index| index >= limit));
        let near = limit * 7 / 10..=limit * 5 / 4;
        assert!(windows[12..].iter().all(|window| near.contains(window)), "{windows:?}");
    }
}

#[test]
fn a_round_cuts_once_and_then_by_its_rejects() {
    for (rejects, window) in [(1, 90), (4, 88), (60, 51)] {
        let mut congestion = in_avoidance(100);
        congested(&mut congestion, |index| index < rejects);
        assert_eq!(congestion.window(), window, "{rejects} rejects");
    }
}

#[test]
fn light_rejects_that_cuts_do_not_cure_are_noise() {
    let mut congestion = in_avoidance(200);
    let windows = [(); 25].map(|()| congested(&mut congestion, |index| index % 20 == 0));
    assert!(windows.iter().all(|&window| window >= 40) && windows[24] > 250, "{windows:?}");
}

#[test]
fn a_slow_sender_grows_by_more_of_itself_than_a_fast_one() {
    let [slow, fast] = [2, 100].map(|packets| {
        let mut congestion = in_avoidance(packets);
        (0..10).for_each(|_| _ = clean(&mut congestion));
        100 * congestion.window / (packets * PACKET) - 100
    });
    assert!((8..=15).contains(&slow) && fast <= 1, "{slow}% and {fast}%");
}

#[test]
fn a_limit_that_has_gone_is_forgotten() {
    let mut congestion = in_avoidance(20);
    let windows = [(); 135].map(|()| clean(&mut congestion));
    assert!(windows[10] <= 22 && windows[134] == 256, "{windows:?}");
}

#[test]
fn faults_leave_a_usable_window_and_do_not_pace() {
    let mut congestion = Congestion::default();
    for _ in 0..50 {
        round(&mut congestion, |congestion, _| congestion.on_fault());
    }
    assert_eq!((congestion.window(), congestion.ready_at()), (4, Some(Instant::START)));
}

#[test]
fn an_outage_is_paced_to_about_a_packet_a_second_and_then_forgotten() {
    let mut congestion = Congestion::default();
    for _ in 0..30 {
        congested(&mut congestion, |_| true);
    }
    assert!(congestion.is_starved());
    let before = congestion.next_slot;
    congested(&mut congestion, |_| true);
    assert_eq!(congestion.next_slot.saturating_duration_since(before).as_millis(), 1050);
    let windows = [(); 13].map(|()| clean(&mut congestion));
    assert!(!congestion.is_starved() && windows[12] > 100, "{windows:?}");
}
