//! What is known about the path: what each amount delivers, and how large a packet may be.
//!
//! ```text
//! unknown ──rounds of probes──> surveyed ──a plan or a refusal──> in use ──time, or a surprise──> stale
//!    ^                                                                                             │
//!    └──────────────────────────── money is about to be refused ───────────────────────────────────┘
//! ```
//!
//! Stale knowledge is good enough to send on, since each packet's minimum protects the money. It
//! is never good enough to refuse on. Nor is a search that a fault has led astray: each round's
//! probes follow from the answers to the last, so it may have missed what it would else have found.

mod aim;
mod probe;
mod samples;
mod size;

use alloc::{boxed::Box, vec, vec::Vec};
use core::time::Duration;

pub(crate) use aim::Aim;
use ilpv4_packet::AmountTooLarge;
use probe::Pace;
pub(crate) use probe::spread;
pub(super) use probe::{PATIENCE, ProbeResult, Round};
pub(crate) use samples::{RateBounds, Sample, Samples};
use size::PacketSize;

use crate::{Error, Instant, Ratio};

/// The most rounds that a survey takes once something has arrived. It then makes do.
const MAX_SURVEY_ROUNDS: u32 = 12;
/// A passing shortage of liquidity can cut the search for an unstated limit short. It resumes
/// after this many Fulfills, and then ever less often.
const FULFILLS_BEFORE_SEARCH: u64 = 32;
/// A limit that holds packets down is tried this often. Each try costs a round trip.
const LIMIT_LIFETIME: Duration = Duration::from_secs(20);
/// A limit refuses money only once this many F08s agree on it, so that a stray one or two cannot.
const LIMIT_WITNESSES: u8 = 3;
/// Money that the limit stands in the way of searches for it to within one part in this many.
const LIMIT_PRECISION: u64 = 4096;
/// While no packet passes, each round tries amounts up to this many times the largest so far.
const LARGER_BY: u64 = 256;
/// How often the path is surveyed again for the same money before a refusal stands.
const MAX_RESURVEYS: u8 = 3;

/// Why no packet can be planned.
#[derive(Debug)]
pub(crate) enum Obstacle {
    /// Probes must come back first.
    Probing,
    /// Packets in flight must be answered first.
    AwaitingReplies,
    /// No valid packet fits in the receiver's room.
    NoRoom,
    /// The rate moves in every round, most recently from this one, so no plan for an exact total lasts.
    Drifting {
        from: Ratio,
    },
    Impossible(Error),
}

/// How often the path has been surveyed again for one budget's money, since any was paid.
/// The budget keeps the count, so that what other streams do with the path cannot undo it.
#[derive(Default)]
pub(crate) struct Resurveys(u8);

/// How far what is known can be trusted.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Freshness {
    /// It has all been learnt for the money that is waiting now.
    #[default]
    Unused,
    /// It has refused some money, and still holds for the rest of what was waiting then.
    RefusedAt(Instant),
    UsedSince(Instant),
    Contradicted,
}

#[derive(Default)]
pub(crate) struct Path {
    samples: Samples,
    size: PacketSize,
    /// Our own cap on a packet, which planning treats as the path's.
    own_limit: Option<u64>,
    round: Option<Box<Round>>,
    /// Numbers the rounds, so that a straggler is not taken for part of a later one.
    round_number: u32,
    /// The number of the survey's first round, if that asked only about a payment's whole amount.
    opening: Option<u32>,
    /// The rounds that have taught all that they could. The stall timeout bounds the others.
    clean_rounds: u32,
    /// How long those rounds have taken for the money that is waiting, its first survey aside.
    search_time: Duration,
    pace: Pace,
    /// The value of `clean_rounds` when the survey began.
    survey_from: u32,
    is_surveyed: bool,
    /// How often a packet has shown that the rate has moved.
    rate_changes: u32,
    /// The least amount that a probe was refused for, other than by an F08.
    refused: Option<u64>,
    /// The amount of a packet that vanished, until another arrives.
    silent_for: Option<u64>,
    /// A connection has none, since it cannot know what it will be asked to pay.
    aim: Option<Aim>,
    /// Fulfills of packets at the limit, where the true one may be far higher.
    fulfills_at_limit: u64,
    /// When the limit is to be tried again. `None` until it is first used, and the start of
    /// time while it is in doubt.
    limit_expiry: Option<Instant>,
    freshness: Freshness,
    /// Whether a full survey of a path without faults might have shown more.
    is_partial: bool,
    /// The time of the latest call of [`survey`](Self::survey).
    now: Instant,
}

/// Running rounds of probes.
impl Path {
    pub(super) fn new(own_limit: u64) -> Self {
        Self { own_limit: Some(own_limit), ..Self::default() }
    }

    pub(super) fn round(&self) -> Option<&Round> {
        self.round.as_deref()
    }

    pub(crate) fn is_probing(&self) -> bool {
        self.round.is_some()
    }

    pub(super) fn is_current_round(&self, number: u32) -> bool {
        self.is_probing() && number == self.round_number
    }

    pub(super) fn is_opening(&self, number: u32) -> bool {
        self.opening == Some(number)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.round()?.deadline()
    }

    /// Starts a round. `amounts` is not empty, and has no zero.
    pub(crate) fn probe(&mut self, amounts: Vec<u64>) -> Obstacle {
        let allowance = self.bound().and_then(|aim| aim.allowance(&amounts));
        self.round = Some(Box::new(Round::new(amounts, self.pace, allowance)));
        self.round_number = self.round_number.wrapping_add(1);
        Obstacle::Probing
    }

    /// Adds to a round that has not begun those of `amounts` that are in proportion to the money.
    pub(crate) fn also_probe(&mut self, mut amounts: Vec<u64>) {
        amounts.retain(|&amount| amount <= self.reach());
        self.round.iter_mut().for_each(|round| round.add(&amounts));
    }

    /// The next probe's amount, and the number of its round.
    pub(super) fn next_probe(&mut self, now: Instant, round_trip: Duration) -> Option<(u64, u32)> {
        Some((self.round.as_mut()?.next_amount(now, round_trip)?, self.round_number))
    }

    pub(super) fn stop_probing(&mut self) {
        self.round = None;
    }

    /// Gives the round if this was its last probe.
    pub(super) fn on_probe_result(
        &mut self,
        now: Instant,
        amount: u64,
        result: ProbeResult,
        round_trip: Duration,
    ) -> Option<Box<Round>> {
        let round = self.round.as_mut()?;
        round.on_result(now, amount, result, round_trip);
        round.is_complete().then(|| self.end_round(now))?
    }

    pub(super) fn end_overdue_round(&mut self, now: Instant) -> Option<Box<Round>> {
        self.round.as_mut().filter(|round| round.deadline().is_some_and(|at| at <= now))?.give_up();
        self.end_round(now)
    }

    fn end_round(&mut self, now: Instant) -> Option<Box<Round>> {
        let round = self.round.take()?;
        self.is_partial |= round.had_setback();
        self.pace = round.next_pace();
        // During the survey, silence about larger amounts tells something too.
        if self.has_carried_anything() && !(round.had_setback() && self.is_surveyed) {
            self.clean_rounds = self.clean_rounds.wrapping_add(1);
            let counts = self.is_surveyed || !self.search_time.is_zero();
            let began_at = round.began_at().filter(|_| counts).unwrap_or(now);
            self.search_time =
                self.search_time.saturating_add(now.saturating_duration_since(began_at));
        }
        Some(round)
    }

    /// Fails if a round that has ended shows that no packet will pass. During the survey, a final
    /// Reject of amounts above one that has passed only shows that they are too large. So may one
    /// of a payment's first round, which has no small amount.
    pub(super) fn check_round(&self, round: Round) -> Result<(), Error> {
        let is_opening = self.is_opening(self.round_number);
        let is_conclusive = self.is_surveyed || !(self.has_carried_anything() || is_opening);
        round.into_refusal().filter(|_| is_conclusive).map_or(Ok(()), Err)
    }
}

/// Learning from packets.
impl Path {
    pub(super) fn on_arrival(&mut self, sample: Sample, sequence: u64, was_paid: bool) {
        self.silent_for = None;
        if self.size.on_arrival(sample.sent, sequence) {
            self.limit_expiry = None;
            self.is_partial |= self.size.ceiling.is_none();
            self.restart_survey();
        }
        if !self.samples.add(sample, was_paid) {
            self.rate_changes = self.rate_changes.wrapping_add(1);
            self.on_surprise();
        }
    }

    pub(super) fn on_fulfill(&mut self, amount: u64) {
        (self.search_time, self.pace) = (Duration::ZERO, Pace::default());
        self.size.on_fulfill(amount);
        if self.size.limit() < self.size.top() / 2 && amount > self.size.limit() / 2 {
            self.fulfills_at_limit += 1;
            if self.fulfills_at_limit >= FULFILLS_BEFORE_SEARCH
                && self.fulfills_at_limit.is_power_of_two()
            {
                self.restart_survey();
            }
        }
    }

    pub(super) fn on_too_large(
        &mut self,
        amount: u64,
        details: Option<AmountTooLarge>,
        sequence: u64,
    ) {
        let passed = self.size.passed;
        self.silent_for = None;
        self.is_partial |= amount <= passed || details.is_some_and(|it| it.received <= it.maximum);
        if !self.size.on_too_large(amount, details, sequence) {
            return;
        }
        // An F08 that contradicts packets which passed is put to the test at once.
        if self.size.passed < passed {
            self.limit_expiry = Some(Instant::START);
            self.on_surprise();
        }
        if self.is_surveyed && (self.size.passed == 0 || self.size.limit() == self.size.passed) {
            self.restart_survey();
        }
    }

    /// Returns whether the packet's size is the likelier cause, and not the number of packets.
    pub(super) fn on_no_liquidity(&mut self, amount: u64, window: u64, is_dry: bool) -> bool {
        self.size.on_no_liquidity(amount, window, is_dry)
    }

    pub(super) fn on_probe_refused(&mut self, amount: u64) {
        self.is_partial = true;
        let is_untried = |&amount: &u64| amount > self.size.passed;
        self.refused = self.refused.into_iter().chain([amount]).filter(is_untried).min();
    }

    /// On a path that is down or full, a probe of the limit would only cost real packets their turn.
    pub(super) fn postpone_limit_check(&mut self) {
        self.limit_expiry.take_if(|expiry| *expiry > Instant::START);
    }

    /// A packet of `amount` got no reply at all.
    pub(super) fn on_silence(&mut self, amount: u64) {
        self.silent_for = Some(amount);
    }

    /// A packet has fared otherwise than what is known would have it.
    fn on_surprise(&mut self) {
        if self.freshness != Freshness::Unused {
            self.freshness = Freshness::Contradicted;
        }
    }

    fn restart_survey(&mut self) {
        (self.is_surveyed, self.survey_from, self.refused) = (false, self.clean_rounds, None);
    }
}

/// What planning needs.
impl Path {
    pub(crate) fn samples(&self) -> &Samples {
        &self.samples
    }

    pub(crate) fn clean_rounds(&self) -> u32 {
        self.clean_rounds
    }

    pub(crate) fn search_time(&self) -> Duration {
        self.search_time
    }

    pub(crate) fn rate_changes(&self) -> u32 {
        self.rate_changes
    }

    pub(crate) fn is_surveyed(&self) -> bool {
        self.is_surveyed
    }

    pub(super) fn has_carried_anything(&self) -> bool {
        self.size.passed > 0
    }

    /// The largest amount that is known to get through.
    pub(crate) fn passed(&self) -> u64 {
        self.capped(self.size.passed)
    }

    /// The path's own limit, or `u64::MAX` if none has shown.
    pub(crate) fn stated_limit(&self) -> u64 {
        self.capped(self.size.limit())
    }

    fn capped(&self, amount: u64) -> u64 {
        self.own_limit.map_or(amount, |limit| amount.min(limit))
    }

    /// The most that one packet can carry, as far as is known.
    pub(crate) fn packet_limit(&self) -> u64 {
        match (self.stated_limit(), self.samples.rate()) {
            // Beyond this, what arrives would not fit in 64 bits.
            (limit, Some(rate)) if limit > self.size.passed && rate.high.mul_overflows(limit) => {
                rate.high.div_floor(u64::MAX).max(self.size.passed)
            }
            (limit, _) => limit,
        }
    }

    /// The size that both the limit and liquidity allow.
    pub(crate) fn preferred_size(&self) -> u64 {
        self.size.preferred().min(self.packet_limit())
    }

    /// The most that liquidity allows, and that the limit may yet turn out to.
    pub(crate) fn size_to_hope_for(&self) -> u64 {
        self.capped(self.size.hoped_for())
    }

    /// Whether a limit or liquidity holds packets down, and not only the range of 64 bits.
    pub(super) fn is_bounded(&self) -> bool {
        self.capped(self.size.preferred()) < u64::MAX
    }

    pub(crate) fn aim_at(&mut self, aim: Aim) {
        self.aim = Some(aim);
    }

    /// The aim, while it holds probes down.
    fn bound(&self) -> Option<Aim> {
        self.aim.filter(|aim| !aim.is_in_vain(&self.samples))
    }

    /// The largest probe that is in proportion to the money.
    pub(super) fn reach(&self) -> u64 {
        self.bound().map_or(u64::MAX, Aim::reach)
    }

    /// What is known is enough for the money. A refusal would still survey the path again first.
    pub(crate) fn cut_survey_short(&mut self) {
        (self.is_surveyed, self.is_partial) = (true, true);
    }

    /// Gives the rate once the path has been probed well enough, and starts probes until then.
    pub(crate) fn survey(&mut self, now: Instant) -> Result<RateBounds, Obstacle> {
        self.now = now;
        match self.samples.rate() {
            _ if self.round.is_some() => Err(Obstacle::Probing),
            Some(rate) if self.is_surveyed && self.limit_expiry == Some(Instant::START) => {
                self.check_limit().map(|()| rate)
            }
            Some(rate) if self.is_surveyed => match self.silent_for {
                Some(amount) => Err(self.probe(vec![amount.min(self.preferred_size())])),
                None => Ok(rate),
            },
            _ => self.continue_survey(),
        }
    }

    #[cold]
    fn continue_survey(&mut self) -> Result<RateBounds, Obstacle> {
        if self.size.top() == 0 {
            if let Some(amount) = self.unconfirmed_refusal() {
                return Err(self.probe(vec![amount]));
            }
            self.forget();
            let error = Error::PacketLimitTooLow { max_packet: 0, nearest: None };
            return Err(Obstacle::Impossible(error));
        }
        let is_blank = self.opening.is_none() && !self.has_carried_anything();
        if let Some(aim) = self.aim.filter(|_| is_blank && self.size.ceiling.is_none()) {
            let probing = self.probe(aim.opening());
            self.opening = Some(self.round_number);
            return Err(probing);
        }
        let mut amounts =
            probe::next_amounts(&self.size, &self.samples, self.refused, self.bound());
        // Where a connector's figures have proved wrong, the limit may have been lifted altogether.
        amounts.extend(self.size.ceiling.filter(|it| it.witnesses == 0).map(|it| it.too_large));
        let is_over = amounts.is_empty()
            || self.clean_rounds.wrapping_sub(self.survey_from) >= MAX_SURVEY_ROUNDS;
        match self.samples.rate() {
            Some(_) if self.has_carried_anything() && is_over => {
                self.is_surveyed = true;
                self.survey(self.now)
            }
            _ => {
                let is_due = |&it: &u64| !self.has_carried_anything() && it <= self.size.top();
                let whole = self.aim.map(Aim::amount).filter(is_due);
                amounts.extend(whole.or(amounts.is_empty().then_some(1)));
                Err(self.probe(amounts))
            }
        }
    }

    /// Probes the limit if it is old or in doubt. Only money that it holds down need ask.
    pub(crate) fn check_limit(&mut self) -> Result<(), Obstacle> {
        let now = self.now;
        if self.size.ceiling.is_none()
            || now < *self.limit_expiry.get_or_insert_with(|| now + LIMIT_LIFETIME)
        {
            return Ok(());
        }
        self.limit_expiry = Some(now + LIMIT_LIFETIME);
        Err(self.probe(vec![self.size.top() + 1]))
    }

    /// The probes that could still show that larger packets pass, for money of `cost` that has no plan.
    /// Those out of proportion to it come only `as_last_resort`.
    pub(crate) fn larger_probes(
        &self,
        cost: u64,
        has_packet: bool,
        as_last_resort: bool,
    ) -> Vec<u64> {
        let (passed, top, mut amounts) = (self.size.passed, self.size.top(), Vec::new());
        if self.size.ceiling.is_some() && (cost.saturating_add(cost / 64) > passed || !has_packet) {
            amounts.extend(
                (top - passed > passed / LIMIT_PRECISION)
                    .then(|| spread(passed, top))
                    .into_iter()
                    .flatten(),
            );
            amounts.extend((passed < cost && cost <= top).then_some(cost));
            amounts.extend(self.unconfirmed_refusal());
        }
        // Amounts that liquidity allows, and that are in proportion to the money, come first.
        let (largest, usual) =
            (self.samples.largest().sent, self.preferred_size().min(self.reach()));
        let most = if as_last_resort && largest >= usual / 2 { self.packet_limit() } else { usual };
        if !has_packet && largest < most / 2 {
            amounts.extend(spread(largest, largest.saturating_mul(LARGER_BY).clamp(1, most)));
        }
        amounts
    }

    /// The least amount above the limit, while too few F08s agree that it is too large.
    fn unconfirmed_refusal(&self) -> Option<u64> {
        self.size.ceiling.filter(|it| it.witnesses < LIMIT_WITNESSES).map(|_| self.size.top() + 1)
    }

    /// Money has been planned on what is known, which starts to age.
    pub(crate) fn on_used(&mut self) {
        if let Freshness::Unused | Freshness::RefusedAt(_) = self.freshness {
            self.freshness = Freshness::UsedSince(self.now);
        }
    }

    /// More money has been queued, which is owed a survey of its own.
    pub(super) fn on_new_money(&mut self) {
        if let Freshness::RefusedAt(at) = self.freshness {
            (self.freshness, self.search_time) = (Freshness::UsedSince(at), Duration::ZERO);
        }
    }

    /// Refuses with `error` if all that is known was learnt for this money, and undisturbed. Else it
    /// surveys the path again. Surveys after the first share its `patience`.
    pub(crate) fn refuse(
        &mut self,
        error: Error,
        patience: Duration,
        resurveys: &mut Resurveys,
    ) -> Obstacle {
        let is_stale = match self.freshness {
            Freshness::Contradicted => true,
            _ => resurveys.0 == 0 && !self.is_fresh_within(Duration::ZERO),
        };
        let is_settled = matches!(self.freshness, Freshness::RefusedAt(_));
        let is_doubtful = self.is_partial && !is_settled && self.search_time < patience;
        if resurveys.0 < MAX_RESURVEYS && (is_stale || is_doubtful) {
            // A search on stale knowledge must leave the fresh one some time.
            let spent =
                if resurveys.0 == 0 && is_stale { self.search_time / 2 } else { self.search_time };
            resurveys.0 += 1;
            return self.resurvey(spent);
        }
        *resurveys = Resurveys::default();
        if self.freshness == Freshness::Unused {
            self.freshness = Freshness::RefusedAt(self.now);
        }
        Obstacle::Impossible(error)
    }

    /// Refuses with `error` if what is known has been in use for less than `lifetime`. Else it
    /// surveys the path again.
    pub(crate) fn refuse_within(&mut self, error: Error, lifetime: Duration) -> Obstacle {
        if !self.is_fresh_within(lifetime) {
            return self.resurvey(self.search_time / 2);
        }
        if self.freshness == Freshness::Unused {
            self.freshness = Freshness::UsedSince(self.now);
        }
        Obstacle::Impossible(error)
    }

    fn is_fresh_within(&self, lifetime: Duration) -> bool {
        match self.freshness {
            Freshness::Unused => true,
            Freshness::RefusedAt(at) => self.now < at + LIMIT_LIFETIME,
            Freshness::UsedSince(since) => self.now < since + lifetime,
            Freshness::Contradicted => false,
        }
    }

    /// The new search starts as the first did, so it finds what that would have found without a
    /// fault. It has `spent` of its time used up.
    fn resurvey(&mut self, spent: Duration) -> Obstacle {
        self.forget();
        self.search_time = spent;
        self.continue_survey().err().unwrap_or(Obstacle::Probing)
    }

    fn forget(&mut self) {
        let Self { own_limit, round_number, clean_rounds, rate_changes, aim, pace, now, .. } =
            *self;
        *self = Self {
            own_limit,
            round_number,
            clean_rounds,
            survey_from: clean_rounds,
            rate_changes,
            aim,
            pace,
            now,
            ..Self::default()
        };
    }
}

#[cfg(test)]
pub(crate) mod tests;
