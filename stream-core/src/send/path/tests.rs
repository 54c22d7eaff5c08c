//! Drives a [`Path`] over a chain of connectors, with no packets and no clock.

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
fn where_packets_deliver_only_a_few_units_the_survey_finds_the_least_that_does() {
    let (mut chain, mut path) = (Chain::new(&["1/20"], 30), Path::default());
    let rate = chain.run(&mut path, Instant::START, |_, rate| Ok(rate)).unwrap();
    assert_eq!(rate.low, Ratio::of(1, 20));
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
