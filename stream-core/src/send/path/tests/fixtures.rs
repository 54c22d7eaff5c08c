//! Puts a [`Path`] in a given state, and reads what it does next.

use super::*;

/// Later than any packet that a fixture has sent.
pub(super) const LATER: u64 = 1000;

pub(super) fn at(seconds: u64) -> Instant {
    Instant::START + Duration::from_secs(seconds)
}

pub(super) fn arrive(path: &mut Path, sent: u64, arrived: u64) {
    path.on_arrival(Sample { sent, arrived }, LATER + 1, false);
}

/// An F08 for `amount` from a connector at par, with its `maximum` if it states one.
pub(super) fn too_large(path: &mut Path, amount: u64, maximum: Option<u64>) {
    let details = maximum.map(|maximum| AmountTooLarge { received: amount, maximum });
    path.on_too_large(amount, details, LATER);
}

/// Surveyed at the start of time, at par and with a stated limit.
pub(super) fn limited(limit: u64) -> Path {
    let mut path = Path::default();
    survey(&mut Chain::new(&["1"], limit), &mut path, 0).unwrap();
    path
}

pub(super) fn aimed(amount: u64) -> Path {
    let mut path = Path::default();
    path.aim_at(Aim::new(amount, false));
    path
}

/// Sends all of the round that may leave before a reply.
pub(super) fn burst(path: &mut Path) -> Vec<u64> {
    let next = || path.round()?.ready_at().and_then(|_| path.next_probe(at(0), Duration::ZERO));
    core::iter::from_fn(next).map(|(amount, _)| amount).take(99).collect()
}

/// The probes that the survey asks for, if any. Their round is then dropped.
pub(super) fn surveys(path: &mut Path, seconds: u64) -> Vec<u64> {
    let has_rate = path.survey(at(seconds)).is_ok();
    let amounts = burst(path);
    assert_eq!(has_rate, amounts.is_empty());
    path.stop_probing();
    amounts
}

/// A round of one probe, which is answered after `seconds`.
pub(super) fn spend(path: &mut Path, seconds: u64, result: ProbeResult) -> Round {
    path.probe(vec![1]);
    path.next_probe(at(100), Duration::ZERO);
    *path.on_probe_result(at(100 + seconds), 1, result, Duration::ZERO).unwrap()
}

/// Whether the path refuses money at once, and does not look afresh.
pub(super) fn refuses(path: &mut Path) -> bool {
    is_refusal(path.refuse(Error::Overflow, Duration::MAX, &mut Resurveys::default()))
}

pub(super) fn is_refusal(obstacle: Obstacle) -> bool {
    match obstacle {
        Obstacle::Impossible(Error::Overflow) => true,
        Obstacle::Probing => false,
        other => panic!("{other:?}"),
    }
}
