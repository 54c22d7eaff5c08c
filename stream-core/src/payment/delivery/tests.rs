//! How many packets of a fixed delivery leave at once, and how it comes to its end.

use alloc::{vec, vec::Vec};
use core::{iter, time::Duration};

use super::*;
use crate::{
    Instant,
    send::{
        Chain, RateBounds, Rounding,
        plan::fixtures::{asked, drain_to, limited, refuse_without_figures},
        sampled,
    },
};

/// A delivery at a rate of exactly 1, in packets of at most 100.
struct AtPar {
    total: u64,
    delivery: Delivery,
    budget: Budget,
    path: Path,
}

const PAR: Terms = Terms {
    rate: RateBounds { low: Ratio::ONE, high: Ratio::ONE },
    floor: Ratio::percent(50),
    patience: Duration::MAX,
};

fn ample(in_doubt: u64) -> Budget {
    Budget::of_payment(Totals { unsent: 1 << 40, in_doubt, ..Totals::default() }, Rounding::Never)
}

fn paid(delivered: u64) -> Fate {
    Fate::Paid { delivered, is_assumed: false }
}

impl AtPar {
    fn new(total: u64, in_doubt: u64) -> Self {
        let mut path = Path::default();
        Chain::new(&["1"], 100).run(&mut path, Instant::START, |it, _| it.check_limit()).unwrap();
        Self { total, delivery: Delivery::default(), budget: ample(in_doubt), path }
    }

    fn next(&mut self) -> Result<Option<Portion>, Obstacle> {
        self.delivery.next(self.total, &mut self.budget, &mut self.path, PAR)
    }

    fn send(&mut self) -> Option<u64> {
        let portion = self.next().ok()??;
        self.budget.on_sent(portion);
        self.delivery.on_sent(portion);
        Some(portion.amount)
    }

    /// The amounts that leave without waiting for a reply.
    fn burst(&mut self) -> Vec<u64> {
        iter::from_fn(|| self.send()).take(20).collect()
    }

    /// Ends a packet of 100.
    fn resolve(&mut self, fate: Fate) {
        let movement =
            Movement { amount: 100, minimum: 50, was_in_doubt: false, rounds_down: false, fate };
        self.budget.on_resolved(movement);
        self.delivery.on_resolved(movement);
    }
}

#[test]
fn no_more_leaves_at_once_than_would_fit_at_a_rate_an_eighth_higher() {
    // Eight packets would then deliver 900, and a ninth 112 more.
    assert_eq!(AtPar::new(1011, 0).burst(), [100; 8]);
    assert_eq!(AtPar::new(1012, 0).burst(), [100; 9]);
}

#[test]
fn a_plan_outlasts_a_reject_and_a_packet_that_delivers_as_planned_and_nothing_else() {
    // Each leaves room for just one more packet, which only a plan sends so near the end.
    for (total, fate, more) in
        [(1012, Fate::Unpaid, &[100][..]), (1011, paid(100), &[100]), (1011, paid(99), &[])]
    {
        let mut par = AtPar::new(total, 0);
        par.burst();
        par.resolve(fate);
        assert_eq!(par.burst(), more, "{fate:?}");
    }
}

#[test]
fn an_unsteady_delivery_waits_for_replies_once_two_more_packets_might_complete_it() {
    // At a rate an eighth higher, the packet in flight would deliver 112, and two more twice that.
    for (missing, packets) in [(335, 1), (336, 2)] {
        let mut par = AtPar::new(99 + missing, 0);
        assert_eq!(par.send(), Some(100));
        par.resolve(paid(99));
        assert_eq!(par.burst(), vec![100; packets]);
    }
}

#[test]
fn with_money_in_doubt_only_full_packets_leave_and_none_that_might_complete_the_delivery() {
    for (missing, packets) in [(111, 0), (112, 1), (223, 1), (224, 2)] {
        let mut par = AtPar::new(50 + missing, 50);
        assert_eq!(par.burst(), vec![100; packets], "{missing}");
        assert!(matches!(par.next(), Ok(None)));
    }
}

#[test]
fn a_planned_packet_does_not_leave_beyond_the_budget() {
    let mut par = AtPar::new(1000, 0);
    assert!(par.next().is_ok());
    par.budget.set_unsent(100);
    assert_eq!(par.next().unwrap().unwrap().amount, 100);
    par.budget.set_unsent(99);
    assert!(matches!(par.next(), Err(Obstacle::Impossible(Error::BudgetSpent))));
}

#[test]
fn only_a_delivery_above_an_old_limit_has_it_probed_again() {
    for (total, probes) in [(99, false), (100, false), (101, true)] {
        let mut par = AtPar::new(total, 0);
        par.path.survey(Instant::START + Duration::from_secs(60)).unwrap();
        assert_eq!((par.next().is_err(), par.path.is_probing()), (probes, probes), "{total}");
    }
}

/// The first packet of `total`, in packets of up to a million at a rate that rises from 1 by a
/// thousandth with each round of probes. Also gives whether another would follow it at once.
fn start_drifting(total: u64) -> (u64, bool) {
    let (mut chain, mut path) = (Chain::new(&["1"], 1_000_000), Path::default());
    let (mut delivery, mut budget) = (Delivery::default(), ample(0));
    for round in 1..20 {
        chain.rates = vec![Ratio::of(1000 + round, 1000)];
        let rate = chain.run(&mut path, Instant::START, |_, rate| Ok(rate)).unwrap();
        let terms = Terms { rate, ..PAR };
        if let Ok(Some(first)) = delivery.next(total, &mut budget, &mut path, terms) {
            budget.on_sent(first);
            delivery.on_sent(first);
            return (first.amount, delivery.next(total, &mut budget, &mut path, terms).is_ok());
        }
    }
    panic!("it waits for the rate to stand still");
}

#[test]
fn at_a_drifting_rate_packets_leave_unplanned_and_the_last_two_share_what_is_safe() {
    let (first, has_second) = start_drifting(10_500_000);
    assert!(first > 999_000 && has_second, "{first}");
    // Eight ninths of it are safe, which at a rate of just over 1 cost a little under 960,000.
    let (first, has_second) = start_drifting(1_080_000);
    assert!((475_000..480_000).contains(&first) && !has_second, "{first}");
}

fn check(total: u64, path: &mut Path, terms: Terms, room: Option<u64>) -> Result<(), Obstacle> {
    Delivery::default().check(total, &mut ample(0), path, terms, room)
}

#[test]
fn a_delivery_whose_cost_passes_64_bits_is_an_overflow_unless_the_rate_is_below_the_floor() {
    for (percent, is_overflow) in [(50, true), (49, false), (0, false)] {
        let low = Ratio::percent(percent);
        let mut path = sampled(&[(100, percent)]);
        let terms = Terms { rate: RateBounds { low, high: low }, ..PAR };
        let found = check(u64::MAX, &mut path, terms, None).unwrap_err();
        assert_eq!(
            matches!(found, Obstacle::Impossible(Error::Overflow)),
            is_overflow,
            "{percent}"
        );
    }
}

#[test]
fn a_delivery_that_misses_the_room_names_one_that_the_steps_of_the_path_cannot_take_past_it() {
    // Where a connector rounds to tens, the amount that is named stays two such steps below.
    for (samples, nearest) in
        [(&[(1, 1), (1000, 1000)][..], 999), (&[(10, 10), (999, 990), (1000, 1000)], 970)]
    {
        let (mut path, terms) = (sampled(samples), Terms { floor: Ratio::ONE, ..PAR });
        assert!(check(1000, &mut path, terms, Some(1000)).is_ok());
        let Err(Obstacle::Impossible(error)) = check(1000, &mut path, terms, Some(999)) else {
            panic!("it was not refused");
        };
        assert_eq!(error, Error::ReceiverLimit { room: 999, nearest: Some(nearest) });
    }
}

#[test]
fn the_amount_that_is_named_stays_a_step_below_the_room_wherever_the_last_packet_lands() {
    // Steps are 52 or 53 high. Two halves of the last packet deliver 312, which hides its step.
    let mut path = sampled(&[(10_029, 52), (18_904, 52), (30_088, 156), (60_370, 313)]);
    let terms = Terms { rate: path.curve().rate().unwrap(), floor: Ratio::of(1, 200), ..PAR };
    let Err(Obstacle::Impossible(error)) = check(313, &mut path, terms, Some(270)) else {
        panic!("it was not refused");
    };
    assert_eq!(error, Error::ReceiverLimit { room: 270, nearest: Some(156) });
}

#[test]
fn a_split_that_overshoots_the_room_gives_way_to_a_single_packet_if_the_limit_lets_one_pass() {
    // The survey leaves the limit unsure, with the cost of the delivery just above what has passed.
    let (total, cost) = (2_562_643, 134_340_000);
    for (limit, room, packets) in
        [(136_408_652, total, Some(1)), (136_408_652, 2 * total, Some(2)), (cost - 1, total, None)]
    {
        let mut chain = Chain::new(&["1/10000", "999000/5237"], limit);
        chain.states_limit = false;
        let mut path = sampled(&[(134_338_592, 2_562_453)]);
        refuse_without_figures(&mut path, 136_437_633);
        path.cut_survey_short();
        let (mut delivery, mut budget) = (Delivery::default(), ample(0));
        let checked = chain.run(&mut path, Instant::START, |path, rate| {
            let terms = Terms { rate, floor: Ratio::of(1, 100), ..PAR };
            delivery.check(total, &mut budget, path, terms, Some(room))
        });
        let found = checked.ok().and(delivery.plan.get()).map(|it| it.split.packet_count());
        assert_eq!(found, packets, "{limit} and {room}");
    }
}

#[test]
fn a_search_starts_over_when_another_amount_is_missing_or_packets_must_be_smaller() {
    let (mut path, mut delivery) = (limited(&[(1000, 1000)], 1000), Delivery::default());
    let mut search_for = |total, path: &mut Path| {
        asked(delivery.check(total, &mut ample(0), path, PAR, None), path);
        delivery.search.as_ref().map(|it| (it.missing, it.began_at_size))
    };
    assert_eq!(search_for(1700, &mut path), Some((1700, 1000)));
    assert_eq!(search_for(1600, &mut path), Some((1600, 1000)));
    drain_to(&mut path, 300);
    assert_eq!(search_for(1600, &mut path), Some((1600, 300)));
}

#[test]
fn the_last_two_packets_share_evenly_where_rounding_leaves_the_limit_just_short() {
    // By the best rate one packet would do, but an odd amount loses a unit at the first connector.
    let (limit, total) = (186_941, 934_705);
    let mut path = limited(&[(1000, 5000), (limit, 934_700)], limit);
    path.cut_survey_short();
    let (mut delivery, mut budget) = (Delivery::default(), ample(0));
    let checked = Chain::new(&["1/2", "10"], limit).run(&mut path, Instant::START, |path, rate| {
        delivery.check(total, &mut budget, path, Terms { rate, ..PAR }, None)
    });
    checked.unwrap();
    let sizes: Vec<_> = delivery.plan.get().unwrap().split.runs().map(|run| run.amount).collect();
    assert!(sizes.len() == 2 && sizes.iter().all(|it| it.abs_diff(limit / 2) < 5), "{sizes:?}");
}
