//! Rounds of unfulfillable packets that find the rate and the packet limit.

use alloc::{vec, vec::Vec};
use core::time::Duration;

use super::{
    aim::Aim,
    samples::{RateBounds, Samples},
    size::PacketSize,
};
use crate::{Error, Instant, Ratio};

/// Enough, with those below, to show a rate between any two scales that 64 bits can span.
const FIRST_AMOUNTS: [u64; 5] = [1, 1_000, 1_000_000, 1_000_000_000, 1_000_000_000_000];
/// Tried only if the first amounts deliver too little to show the rate.
const HUGE_AMOUNTS: [u64; 3] = [1_000_000_000_000_000, 1_000_000_000_000_000_000, u64::MAX];
/// A probe that delivers this much gives the rate to 0.01%.
const PRECISE: u64 = 10_000;
/// More would find a limit in fewer round trips, and look more like a flood.
const PROBES_A_ROUND: u64 = 8;
/// The search for an unstated limit ends within one part in this many of it. Closer would cost
/// more round trips than the larger packets save.
const LIMIT_PRECISION: u64 = 16;
/// A range of more than this many doublings is searched by ratio, and a smaller one evenly.
const WIDE_RANGE_BITS: u64 = 4;
/// Waste of less than one part in this many is not worth a probe.
const WASTE_PRECISION: u64 = 500;
/// How long a round waits for its first answer. A lost probe must not cost a whole expiry.
pub(in crate::send) const PATIENCE: Duration = Duration::from_secs(3);

/// How long a round waits for the rest of its answers once one has come.
const STRAGGLER_PATIENCE: Duration = Duration::from_millis(250);
/// Both kinds of patience grow by this many round trips, so that a slow path is not hurried.
const PATIENT_ROUND_TRIPS: u32 = 2;
/// So many probes may find the path full or busy by chance, and slow nothing down.
const STRAY_REJECTS: u32 = 2;
/// The longest wait between two probes of a round. More would use up a search's time in one round.
const MAX_GAP: Duration = Duration::from_millis(500);

/// How one probe ended.
pub(in crate::send) enum ProbeResult {
    Arrived,
    TooLarge,
    /// A final Reject, which counts only if nothing arrives and nothing else goes wrong.
    Refused(Error),
    /// It may pass when fewer probes are out beside it.
    NoLiquidity,
    /// It may pass when probes come more slowly.
    Busy,
    MayPassLater,
}

/// How fast a round's probes leave: all at once, unless earlier rounds were too much for the path.
#[derive(Clone, Copy, Default)]
pub(super) struct Pace {
    /// The most that may be out at once.
    burst: Option<usize>,
    gap: Duration,
    /// The probes that found the path full or busy.
    rejects: u32,
}

/// Probes that leave together. The round ends when all are resolved, or at its deadline.
pub(in crate::send) struct Round {
    unsent: Vec<u64>,
    unanswered: usize,
    /// How much more the unanswered probes may add up to. Each fits in it alone.
    allowance: Option<u64>,
    pace: Pace,
    next_pace: Pace,
    next_at: Instant,
    most_out: usize,
    began_at: Option<Instant>,
    deadline: Option<Instant>,
    refusal: Option<Error>,
    may_pass_later: bool,
    was_answered: bool,
}

impl Round {
    pub(super) fn new(amounts: Vec<u64>, pace: Pace, allowance: Option<u64>) -> Self {
        let mut round = Self {
            unsent: Vec::new(),
            unanswered: 0,
            allowance,
            pace,
            next_pace: pace,
            next_at: Instant::START,
            most_out: 0,
            began_at: None,
            deadline: None,
            refusal: None,
            may_pass_later: false,
            was_answered: false,
        };
        round.add(&amounts);
        round
    }

    pub(super) fn add(&mut self, amounts: &[u64]) {
        // Sent from the back, so the smallest goes first and takes the least liquidity.
        self.unsent.extend(amounts);
        self.unsent.sort_unstable_by(|a, b| b.cmp(a));
        self.unsent.dedup();
    }

    /// When the next probe may leave, if there is one and it need not wait for a reply.
    pub(in crate::send) fn ready_at(&self) -> Option<Instant> {
        let has_room = self.pace.burst.is_none_or(|burst| self.unanswered < burst);
        let is_allowed = |&amount: &u64| self.allowance.is_none_or(|left| amount <= left);
        (has_room && self.unsent.last().is_some_and(is_allowed)).then_some(self.next_at)
    }

    pub(super) fn next_pace(&self) -> Pace {
        self.next_pace
    }

    pub(in crate::send) fn is_under_way(&self) -> bool {
        self.deadline.is_some()
    }

    /// Whether any of its probes arrived.
    pub(in crate::send) fn was_answered(&self) -> bool {
        self.was_answered
    }

    /// Whether a probe failed for a reason that may pass.
    pub(super) fn had_setback(&self) -> bool {
        self.may_pass_later
    }

    pub(super) fn began_at(&self) -> Option<Instant> {
        self.began_at
    }

    /// When it began, if it got through and every probe taught something.
    pub(in crate::send) fn clean_since(&self) -> Option<Instant> {
        self.began_at.filter(|_| self.was_answered && !self.may_pass_later)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        // The gap before a probe is no part of the wait for it.
        self.deadline.map(|deadline| deadline + self.pace.gap)
    }

    pub(super) fn next_amount(&mut self, now: Instant, round_trip: Duration) -> Option<u64> {
        let amount = self.unsent.pop()?;
        self.unanswered += 1;
        self.allowance = self.allowance.map(|left| left.saturating_sub(amount));
        self.most_out = self.most_out.max(self.unanswered);
        self.began_at.get_or_insert(now);
        self.next_at = now + self.pace.gap;
        self.deadline = Some(now + PATIENCE + round_trip.saturating_mul(PATIENT_ROUND_TRIPS));
        Some(amount)
    }

    pub(super) fn on_result(
        &mut self,
        now: Instant,
        amount: u64,
        result: ProbeResult,
        round_trip: Duration,
    ) {
        self.unanswered = self.unanswered.saturating_sub(1);
        self.allowance = self.allowance.map(|left| left.saturating_add(amount));
        match result {
            ProbeResult::Arrived => {
                self.was_answered = true;
                let slack = round_trip.saturating_mul(PATIENT_ROUND_TRIPS);
                self.deadline = self.deadline.min(Some(now + STRAGGLER_PATIENCE + slack));
            }
            ProbeResult::TooLarge => {}
            ProbeResult::Refused(error) => self.refusal = Some(error),
            ProbeResult::NoLiquidity | ProbeResult::Busy => {
                self.may_pass_later = true;
                self.next_pace.rejects = self.next_pace.rejects.saturating_add(1);
                if self.next_pace.rejects <= STRAY_REJECTS {
                    return;
                }
                self.next_pace.burst = Some((self.most_out / 2).max(1));
                if self.most_out == 1 && matches!(result, ProbeResult::Busy) {
                    self.next_pace.gap =
                        self.pace.gap.max(round_trip).saturating_mul(2).min(MAX_GAP);
                }
            }
            ProbeResult::MayPassLater => self.may_pass_later = true,
        }
    }

    /// The probes that are still out count as lost.
    pub(super) fn give_up(&mut self) {
        self.may_pass_later = true;
    }

    pub(super) fn is_complete(&self) -> bool {
        self.unsent.is_empty() && self.unanswered == 0
    }

    /// The final Reject, if that is all that the round has to show.
    pub(super) fn into_refusal(self) -> Option<Error> {
        self.refusal.filter(|_| !self.was_answered && !self.may_pass_later)
    }
}

/// The amounts that would teach the most. None at all means that enough is known.
/// `refused` is the least amount above `size.passed` that failed for a reason other than F08.
pub(super) fn next_amounts(
    size: &PacketSize,
    samples: &Samples,
    refused: Option<u64>,
    aim: Option<Aim>,
) -> Vec<u64> {
    let (passed, rate) = (size.passed, samples.rate());
    let (reach, search_reach) =
        aim.map_or((u64::MAX, u64::MAX), |it| (it.reach(), it.search_reach()));
    // The reach grows as a delivery's cost becomes clearer, which is not worth another round.
    if aim.is_some() && passed >= search_reach / 2 && (size.ceiling.is_none() || passed >= reach) {
        return Vec::new();
    }
    let refused = refused.filter(|&refused| passed > 0 && refused > passed);
    let top = refused.map_or(size.top(), |refused| size.top().min(refused - 1));
    let stated = size.ceiling.and_then(|ceiling| ceiling.stated).map(|stated| stated.least);
    let precise = rate.is_some_and(|rate| rate.low.mul_floor(passed) >= PRECISE);
    let untried = |amounts: &[u64]| {
        amounts
            .iter()
            .copied()
            .filter(|&amount| amount > passed && amount <= top.min(reach))
            .collect::<Vec<_>>()
    };
    let search_top = top.min(search_reach);
    let gap_is_wide = search_top.saturating_sub(passed) > passed / LIMIT_PRECISION;
    let amounts = if top == u64::MAX && reach < u64::MAX {
        [untried(&FIRST_AMOUNTS), vec![reach]].concat()
    } else if top == u64::MAX {
        let first = untried(&FIRST_AMOUNTS);
        if first.is_empty() && !precise { untried(&HUGE_AMOUNTS) } else { first }
    } else if let Some(stated) = stated.filter(|&stated| (1..=top).contains(&stated)) {
        [untried(&FIRST_AMOUNTS), untried(&[stated])].concat()
    } else if gap_is_wide
        && (!precise || size.ceiling.is_some() && stated.is_none() || top == size.top())
    {
        spread(passed, search_top)
    } else {
        Vec::new()
    };
    match rate {
        Some(rate) if amounts.is_empty() && !precise => {
            rounding_steps(samples, rate, passed.min(search_reach))
        }
        _ => amounts,
    }
}

/// Amounts above `low` and up to `high`: evenly apart, or by ratio if the range is wide.
pub(crate) fn spread(low: u64, high: u64) -> Vec<u64> {
    let bits = u64::from(high.ilog2() - low.max(1).ilog2());
    let point = |step: u64| {
        if bits >= WIDE_RANGE_BITS {
            high >> (bits * step / PROBES_A_ROUND)
        } else {
            high - Ratio::of(step, PROBES_A_ROUND).mul_floor(high - low)
        }
    };
    (0..PROBES_A_ROUND).map(point).filter(|&amount| amount > low).collect()
}

/// Where packets deliver only a few units, looks for the least amounts that deliver as many.
/// Otherwise 30 would be paid for the one unit that 20 buys.
fn rounding_steps(samples: &Samples, rate: RateBounds, passed: u64) -> Vec<u64> {
    let best = rate.low.mul_floor(passed);
    let point = |step: u64| {
        let units = best - step % best;
        let short = samples.all().iter().take_while(|it| it.arrived < units).last();
        let may = rate.high.div_floor(units).max(short.map_or(0, |it| it.sent));
        let does = rate.low.div_ceil(units);
        let unknown = does
            .checked_sub(may)?
            .checked_sub(1)
            .filter(|&unknown| unknown > does / WASTE_PRECISION)?;
        Some(may + Ratio::of(step + 1, PROBES_A_ROUND + 1).mul_ceil(unknown))
    };
    if best == 0 { Vec::new() } else { (0..PROBES_A_ROUND).filter_map(point).collect() }
}
