//! Drives a [`Path`] over a chain of connectors, with no packets and no clock.

mod fixtures;
mod learning;
mod refusing;
mod rounds;
mod sizes;
mod surveying;

use super::*;
use crate::send::Terms;

pub(crate) struct Chain {
    pub(crate) rates: Vec<Ratio>,
    pub(crate) limit: u64,
    pub(crate) states_limit: bool,
    pub(crate) rounds: u32,
    sequence: u64,
}

impl Chain {
    pub(crate) fn new(rates: &[&str], limit: u64) -> Self {
        let rates = rates.iter().map(|rate| rate.parse().unwrap()).collect();
        Self { rates, limit, states_limit: true, rounds: 0, sequence: 0 }
    }

    pub(crate) fn convert(&self, amount: u64) -> u64 {
        self.rates.iter().fold(amount, |amount, rate| rate.mul_floor(amount))
    }

    /// Surveys the path and calls `plan`, answering every probe, until that has a result.
    pub(crate) fn run<T>(
        &mut self,
        path: &mut Path,
        now: Instant,
        mut plan: impl FnMut(&mut Path, RateBounds) -> Result<T, Obstacle>,
    ) -> Result<T, Obstacle> {
        loop {
            match path.survey(now).and_then(|rate| plan(path, rate)) {
                Err(Obstacle::Probing) => self.answer_round(path, now),
                other => return other,
            }
        }
    }

    fn answer_round(&mut self, path: &mut Path, now: Instant) {
        self.rounds += 1;
        assert!(self.rounds < 200 && path.is_probing());
        while let Some((sent, _)) = path.next_probe(now, Duration::ZERO) {
            self.sequence += 1;
            let result = if sent > self.limit {
                let details = AmountTooLarge { received: sent, maximum: self.limit };
                path.on_too_large(sent, self.states_limit.then_some(details), self.sequence);
                ProbeResult::TooLarge
            } else {
                path.on_arrival(Sample { sent, arrived: self.convert(sent) }, self.sequence, false);
                ProbeResult::Arrived
            };
            if path.on_probe_result(now, sent, result, Duration::ZERO).is_some() {
                return;
            }
        }
    }
}

fn survey(chain: &mut Chain, path: &mut Path, seconds: u64) -> Result<u64, Obstacle> {
    let now = Instant::START + Duration::from_secs(seconds);
    chain.run(path, now, |path, _| path.check_limit().map(|()| path.packet_limit()))
}

#[test]
fn a_stated_limit_takes_two_rounds_and_none_takes_one() {
    for (limit, rounds) in [(u64::MAX, 1), (123_456, 2)] {
        let mut chain = Chain::new(&["1"], limit);
        let found = survey(&mut chain, &mut Path::default(), 1).unwrap();
        assert!(found == limit || found > 1 << 60, "{found}");
        assert_eq!(chain.rounds, rounds);
    }
}

#[test]
fn an_unstated_limit_is_found_to_a_sixteenth() {
    for limit in [1, 7, 999, 123_456, 987_654_321_000] {
        let mut chain = Chain { states_limit: false, ..Chain::new(&["1"], limit) };
        let found = survey(&mut chain, &mut Path::default(), 1).unwrap();
        assert!((limit - limit / 16..=limit).contains(&found), "{found} of {limit}");
        assert!(chain.rounds <= 5, "{} rounds for {limit}", chain.rounds);
    }
}

#[test]
fn a_limit_is_tried_again_once_it_is_old() {
    let (mut chain, mut path) = (Chain::new(&["1"], 50), Path::default());
    assert_eq!(survey(&mut chain, &mut path, 1).unwrap(), 50);
    chain.limit = 5000;
    assert_eq!(survey(&mut chain, &mut path, 20).unwrap(), 50);
    assert_eq!(survey(&mut chain, &mut path, 21).unwrap(), 5000);
}

#[test]
fn a_limit_of_zero_takes_three_witnesses() {
    let mut chain = Chain { states_limit: false, ..Chain::new(&["1"], 0) };
    let refusal = survey(&mut chain, &mut Path::default(), 1);
    assert!(matches!(
        refusal,
        Err(Obstacle::Impossible(Error::PacketLimitTooLow { max_packet: 0, .. }))
    ));
    assert_eq!(chain.rounds, 3);
}

#[test]
fn only_fresh_knowledge_refuses() {
    let (mut chain, mut path) = (Chain::new(&["1"], u64::MAX), Path::default());
    let rounds = [0, 4, 5, 6].map(|seconds| {
        let now = Instant::START + Duration::from_secs(seconds);
        let refuse = |path: &mut Path, _| {
            Err::<(), _>(path.refuse_within(Error::Overflow, Duration::from_secs(5)))
        };
        assert!(matches!(chain.run(&mut path, now, refuse), Err(Obstacle::Impossible(_))));
        chain.rounds
    });
    assert_eq!(rounds, [1, 1, 2, 2]);
}

/// Ends a round of one probe for each of `results`.
fn end_round_with(path: &mut Path, results: Vec<ProbeResult>) -> Box<Round> {
    path.probe((1..=results.len() as u64).collect());
    let sent: Vec<_> =
        core::iter::from_fn(|| path.next_probe(Instant::START, Duration::ZERO)).collect();
    let mut results = sent.into_iter().zip(results);
    results
        .find_map(|((amount, _), it)| {
            path.on_probe_result(Instant::START, amount, it, Duration::ZERO)
        })
        .unwrap()
}

fn surveyed() -> (Chain, Path) {
    let (mut chain, mut path) = (Chain::new(&["1"], u64::MAX), Path::default());
    survey(&mut chain, &mut path, 0).unwrap();
    (chain, path)
}

#[test]
fn only_a_round_that_could_teach_is_counted() {
    let mut path = Path::default();
    end_round_with(&mut path, vec![ProbeResult::TooLarge]);
    assert_eq!(path.clean_rounds(), 0);
    let (_, mut path) = surveyed();
    end_round_with(&mut path, vec![ProbeResult::Arrived, ProbeResult::MayPassLater]);
    assert_eq!(path.clean_rounds(), 1);
    end_round_with(&mut path, vec![ProbeResult::Arrived, ProbeResult::TooLarge]);
    assert_eq!(path.clean_rounds(), 2);
}

#[test]
fn a_final_reject_counts_only_if_its_round_has_nothing_else_to_show() {
    let others = [ProbeResult::TooLarge, ProbeResult::Arrived, ProbeResult::MayPassLater];
    let is_final = others.map(|other| {
        let (_, mut path) = surveyed();
        let round = end_round_with(&mut path, vec![ProbeResult::Refused(Error::Closed), other]);
        path.check_round(*round).is_err()
    });
    assert_eq!(is_final, [true, false, false]);
}

#[test]
fn knowledge_that_was_used_or_disturbed_gets_a_fresh_look_before_it_refuses() {
    let is_refused = |spoil: fn(&mut Path), patience| {
        let (_, mut path) = surveyed();
        spoil(&mut path);
        let obstacle = path.refuse(Error::Overflow, patience, &mut Resurveys::default());
        matches!(obstacle, Obstacle::Impossible(_))
    };
    let disturb = |path: &mut Path| drop(end_round_with(path, vec![ProbeResult::MayPassLater]));
    assert!(is_refused(|_| {}, Duration::MAX));
    assert!(!is_refused(Path::on_used, Duration::MAX));
    assert!(!is_refused(disturb, Duration::MAX));
    assert!(is_refused(disturb, Duration::ZERO));
}

#[test]
fn where_packets_deliver_only_a_few_units_the_survey_finds_the_least_that_does() {
    let (mut chain, mut path) = (Chain::new(&["1/20"], 30), Path::default());
    let rate = chain.run(&mut path, Instant::START, |_, rate| Ok(rate)).unwrap();
    assert_eq!(rate.low, Ratio::of(1, 20));
}

#[test]
fn a_limit_that_is_known_to_a_sixteenth_is_not_searched_for() {
    let amounts = [18, 19].map(|too_large| {
        let mut path = Path::default();
        path.on_arrival(Sample { sent: 16, arrived: 16 }, 1, false);
        path.on_too_large(too_large, None, 2);
        probe::next_amounts(&path.size, &path.samples, None, None).into_iter().max()
    });
    assert_eq!(amounts, [None, Some(18)]);
}

/// The amounts of the round that has begun.
pub(crate) fn probes_of(path: &mut Path) -> Vec<u64> {
    core::iter::from_fn(|| Some(path.next_probe(Instant::START, Duration::ZERO)?.0)).collect()
}

/// The rate that `path` has shown, with this floor and no end to patience.
pub(crate) fn terms(path: &Path, floor: &str) -> Terms {
    Terms {
        rate: path.samples().rate().unwrap(),
        floor: floor.parse().unwrap(),
        patience: Duration::MAX,
    }
}

/// A path that has carried these amounts, with these arrivals.
pub(crate) fn sampled(samples: &[(u64, u64)]) -> Path {
    let mut path = Path::default();
    samples.iter().for_each(|&(sent, arrived)| path.on_arrival(Sample { sent, arrived }, 1, false));
    path
}

#[test]
fn an_amount_just_above_what_has_passed_is_tried_if_the_limit_may_allow_it() {
    let mut path = sampled(&[(1_000_000, 1)]);
    path.on_too_large(1_000_100, None, 2);
    let is_tried = [1_000_000, 1_000_001, 1_000_099, 1_000_101]
        .map(|wanted| path.larger_probes(wanted, true, false).contains(&wanted));
    assert_eq!(is_tried, [false, true, true, false]);
}

#[test]
fn a_refusal_holds_for_the_other_money_that_was_waiting_until_it_is_old() {
    let is_refused = [19, 20].map(|seconds| {
        let (mut chain, mut path) = surveyed();
        path.refuse(Error::Overflow, Duration::MAX, &mut Resurveys::default());
        survey(&mut chain, &mut path, seconds).unwrap();
        let obstacle = path.refuse(Error::Overflow, Duration::MAX, &mut Resurveys::default());
        matches!(obstacle, Obstacle::Impossible(_))
    });
    assert_eq!(is_refused, [true, false]);
}
