//! One payment at the default settings, between real kinds of asset, in amounts where rounding
//! matters. It runs over a steady path, and then again with a few faults that pass.

mod charge;
mod market;
mod oracle;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use ilp_stream_core::{
    Config, CredentialOptions, Error, Goal, Order, RateFloor, Ratio, Report,
    packet::{AmountTooLarge, ErrorCode, Reject},
};
use market::Market;
use oracle::Oracle;

use super::{
    Check,
    dice::Dice,
    route::ratio,
    tally::{STEADY_COMPLETE, STEADY_REFUSED},
};
use crate::{Action, Builder, Direction, Network, Planning, Receiver, Summary, planning::MILLION};

const HOUR: Duration = Duration::from_secs(3600);
/// What the default slippage leaves of a rate.
const KEPT: Ratio = Ratio::percent(99);
/// The most packets' worth that a payment has.
const MAX_PACKETS: u64 = 40;
/// A probe is at most this many times its payment.
const MAX_PROBE_SHARE: u64 = 100;

#[derive(Debug)]
pub(super) struct Case {
    seed: u64,
    market: Market,
    goal: Goal,
    floor: RateFloor,
    /// The receiver's limit.
    room: u64,
}

/// How one attempt ended.
struct Attempt {
    report: Report,
    /// The floor of its quote.
    floor: Option<Ratio>,
    /// The floor that it had settled on, even if it was refused.
    planned_floor: Option<Ratio>,
    /// From its start until the last money was answered.
    time: Duration,
    prepares: u64,
    packets: u64,
    /// The amount of each Prepare.
    tried: Vec<u64>,
}

/// Runs one attempt after another, and keeps the latest network for its trace.
pub(super) struct Runner {
    pub(super) network: Network,
    adjust: fn(Builder) -> Builder,
    summary: Summary,
}

impl Case {
    pub(super) fn draw(seed: u64, dice: &mut Dice) -> Self {
        let market = Market::draw(dice);
        let most = market.limit.saturating_mul(MAX_PACKETS).min(market.grain * 100_000);
        let amount = dice.scaled(market.grain.div_ceil(2)..=most);
        let worth = market.worth(amount);
        let goal = if dice.chance(50) { Goal::Send(amount) } else { Goal::Deliver(worth.max(1)) };
        let floor = match dice.chance(30) {
            true => RateFloor::Probed,
            false if market.assets[0].code() == market.assets[1].code() => RateFloor::Par,
            false => RateFloor::Price(market.price),
        };
        let room = match dice.within(0..=9) {
            0..=1 => worth + dice.within(0..=2),
            2 => worth - dice.scaled(0..=worth / 20),
            _ => u64::MAX,
        };
        Self { seed, market, goal, floor, room }
    }

    fn with_amount(&self, amount: u64) -> Goal {
        if let Goal::Send(_) = self.goal { Goal::Send(amount) } else { Goal::Deliver(amount) }
    }

    /// The floor in base units, unless it depends on what the probes showed.
    fn fixed_floor(&self) -> Option<Ratio> {
        let [ours, theirs] = self.market.assets.each_ref().map(|it| 10u64.pow(it.scale().into()));
        let floor = self.market.price.times(KEPT)?;
        floor.times(ratio(theirs, ours)).filter(|_| self.floor != RateFloor::Probed)
    }
}

impl Runner {
    pub(super) fn new(case: &Case, adjust: fn(Builder) -> Builder) -> Self {
        Self { network: Network::builder(case.seed).build(), adjust, summary: Summary::default() }
    }

    pub(super) fn play(&mut self, case: &Case, dice: &mut Dice) -> Check<Summary> {
        let order = Order::from(case.goal).rate_floor(case.floor);
        let attempt = self.attempt(case, order.clone(), false, |_| Action::Pass)?;
        self.summary.planning.paths = 1;
        let ending = match (attempt.report.error(), attempt.floor) {
            (None, Some(floor)) => {
                check_complete(case, &attempt.report, floor)?;
                check_probes(case, &attempt)?;
                self.summary.planning.add(&Self::measure(case, &attempt));
                self.pay_under_faults(case, &attempt, floor, dice)?;
                STEADY_COMPLETE
            }
            (None, None) => return Err("quotes: a payment completed without one".into()),
            (Some(error), _) => {
                let (totals, books) =
                    (attempt.report.totals(), self.network.books(Direction::Forward));
                ensure!(
                    totals.sent == 0 && books.delivered == 0,
                    "rule 10: it stopped part-paid: {error} ({totals:?})"
                );
                ensure!(
                    attempt.floor.is_none(),
                    "rule 10: it was quoted, and then failed: {error}"
                );
                self.judge_refusal(case, error, &attempt)?;
                STEADY_REFUSED
            }
        };
        if matches!(case.goal, Goal::Send(_)) && case.seed.is_multiple_of(4) {
            self.pay_unprobed(case, &attempt)?;
        }
        if let (Goal::Deliver(amount), true) = (case.goal, case.seed.is_multiple_of(4)) {
            self.charge(case, amount)?;
        }
        self.summary.endings.insert(ending, 1);
        Ok(Summary { seeds: 1, ..std::mem::take(&mut self.summary) })
    }

    fn measure(case: &Case, attempt: &Attempt) -> Planning {
        let (market, totals) = (&case.market, attempt.report.totals());
        Planning {
            completed: 1,
            round_trips: (attempt.time * MILLION as u32).div_duration_f64(market.round_trip) as u64,
            prepares: attempt.prepares,
            packets: attempt.packets,
            loss: market.loss(case.goal, totals),
            ..Planning::default()
        }
    }

    /// A new network on the case's path, whose receiver takes `room` on each stream.
    fn start(&mut self, case: &Case, room: u64) -> &mut Network {
        let [ours, theirs] = case.market.assets.clone();
        let builder = Network::builder(case.seed)
            .assets(ours, theirs)
            .receiver(Receiver::server(Config::new().receive_max(room)));
        let builder = case.market.connectors.iter().cloned().fold(builder, Builder::connector);
        self.network = (self.adjust)(builder).build();
        &mut self.network
    }

    fn attempt(
        &mut self,
        case: &Case,
        order: Order,
        is_quote: bool,
        mut strike: impl FnMut(u64) -> Action + 'static,
    ) -> Check<Attempt> {
        let network = self.start(case, case.room);
        network.note(format_args!("{case:?}, as {order:?}"));
        let seen = Rc::new(RefCell::new(Vec::new()));
        let sightings = Rc::clone(&seen);
        network.intercept(move |it| {
            sightings.borrow_mut().push((it.prepare().amount, it.is_money().then(|| it.elapsed())));
            strike(it.number())
        });
        let credentials =
            network.issue(&CredentialOptions::new()).map_err(|error| error.to_string())?;
        let start = if is_quote { Network::quote_with } else { Network::pay_with };
        let end = start(network, Config::new(), &credentials, order);
        let report = network
            .finish_payment(end, HOUR)
            .map_err(|failure| format!("liveness: {}", failure.reason))?;
        self.count_steps();
        let payment = self.network.payment(end);
        let (floor, stats) = (payment.quote().map(|quote| quote.rate_floor()), payment.stats());
        let (tried, paid_at): (Vec<_>, Vec<_>) = seen.take().into_iter().unzip();
        Ok(Attempt {
            report,
            floor,
            planned_floor: payment.rate_floor(),
            time: paid_at
                .iter()
                .flatten()
                .last()
                .map_or(Duration::ZERO, |&at| at + case.market.round_trip),
            packets: paid_at.iter().flatten().count() as u64,
            prepares: stats.prepares(),
            tried,
        })
    }

    fn count_steps(&mut self) {
        let (steps, digest) = (self.network.steps(), self.network.digest());
        self.summary.add(&Summary { seeds: 1, steps, digest, ..Summary::default() });
    }

    /// Skipping the probes must leave a payment all or nothing, and must not be why it fails.
    fn pay_unprobed(&mut self, case: &Case, probed: &Attempt) -> Check {
        let floor = case.fixed_floor().map_or(case.floor, RateFloor::Exact);
        let order = Order::from(case.goal).rate_floor(floor);
        let Attempt { report, floor, .. } =
            self.attempt(case, order.clone().no_probe(), false, |_| Action::Pass)?;
        let Some(error) = report.error() else {
            return check_complete(case, &report, floor.ok_or("quotes: there was none")?);
        };
        // Another split may deliver a little more, and so pass a limit that this one just met.
        let is_tight = matches!(error, Error::ReceiverLimit { .. })
            && probed.packets > 1
            && case.room < case.market.most_arriving(case.goal);
        let is_hard =
            probed.report.error().is_some() || is_tight || self.is_refused(case, order)?;
        ensure!(
            is_hard && report.totals().sent == 0,
            "rule 10: without probes it failed: {error} ({:?})",
            report.totals()
        );
        Ok(())
    }

    /// No fault that passes may end a payment. One that hides a reply leaves only that in doubt.
    fn pay_under_faults(
        &mut self,
        case: &Case,
        steady: &Attempt,
        floor: Ratio,
        dice: &mut Dice,
    ) -> Check {
        let strikes: Vec<_> = (0..dice.within(1..=2))
            .map(|_| (dice.within(0..=steady.prepares), dice.within(0..=11)))
            .collect();
        let may_doubt = Rc::new(Cell::new(false));
        let hides_reply = Rc::clone(&may_doubt);
        let strike = move |number| {
            let reject = |code| Action::Reject(Reject::new(code, "injected"));
            let kind = strikes.iter().find(|&&(at, _)| at == number).map(|&(_, kind)| kind);
            hides_reply.set(hides_reply.get() || matches!(kind, Some(0..=2)));
            match kind {
                Some(0) => Action::Lose,
                Some(1) => Action::LoseReply,
                Some(2) => Action::BreakLink,
                Some(3) => Action::Expire,
                Some(4) => Action::NotSent,
                Some(5) => Action::Delay(Duration::from_secs(20)),
                Some(6) => reject(ErrorCode::T00_INTERNAL_ERROR),
                Some(7) => reject(ErrorCode::T04_INSUFFICIENT_LIQUIDITY),
                Some(8) => reject(ErrorCode::T05_RATE_LIMITED),
                Some(9) => reject(ErrorCode::F99_APPLICATION_ERROR),
                Some(10) => reject(ErrorCode::F08_AMOUNT_TOO_LARGE),
                Some(_) => Action::Reject(AmountTooLarge { received: 1, maximum: 1 }.into()),
                None => Action::Pass,
            }
        };
        // Another split may deliver a little more, so the limit is out of the way.
        let case = Case { market: case.market.clone(), room: u64::MAX, ..*case };
        let order = Order::from(case.goal).rate_floor(RateFloor::Exact(floor));
        let report = self.attempt(&case, order.clone(), false, strike)?.report;
        let totals = report.totals();
        match (report.error(), case.goal) {
            (None, _) => check_complete(&case, &report, floor),
            (Some(Error::InDoubt), Goal::Deliver(_)) if may_doubt.get() => Ok(()),
            (Some(Error::InDoubt), Goal::Send(amount))
                if may_doubt.get() && totals.sent + totals.in_doubt == amount =>
            {
                Ok(())
            }
            (Some(error), _) => {
                ensure!(
                    totals.sent + totals.in_doubt == 0 && self.is_refused(&case, order)?,
                    "delivery: a passing fault ended it: {error} ({totals:?})"
                );
                Ok(())
            }
        }
    }

    /// Whether a payment that has completed once is refused as `order`, on a path with no fault. An
    /// exact floor leads to other probes, which may miss a rare split. That is a needless refusal.
    fn is_refused(&mut self, case: &Case, order: Order) -> Check<bool> {
        let mut control = Self::new(case, self.adjust);
        let report = control.attempt(case, order, false, |_| Action::Pass)?.report;
        self.summary.planning.needless_refusals |= u64::from(report.error().is_some());
        Ok(report.error().is_some())
    }

    /// Checks that what a refusal says is true of the path, and counts it if it is needless.
    fn judge_refusal(&mut self, case: &Case, error: &Error, attempt: &Attempt) -> Check {
        let market = &case.market;
        // A path that delivered nothing has given a probed floor no value. It would have been at most
        // the path's rate less the slippage, so a split that meets this one meets that too.
        let highest = || market.rate().times(KEPT);
        let floor = case
            .fixed_floor()
            .or(attempt.planned_floor)
            .or_else(highest)
            .ok_or("the floor overflows")?;
        let oracle = Oracle { market, floor, tried: &attempt.tried };
        let (Goal::Send(amount) | Goal::Deliver(amount)) = case.goal;
        let cost = if let Goal::Send(_) = case.goal { amount } else { market.cost(amount) };
        let is_true = match *error {
            Error::RateTooLow { .. } => {
                market.rate() < floor
                    || !oracle.has_packet_within(market.limit.min(market.grain << 20))
            }
            Error::AmountTooSmall { minimum, .. } => {
                minimum > amount && !oracle.passes_as_last(amount)
            }
            Error::LostToRounding { .. } => {
                !oracle.passes_as_last(cost)
                    || cost > floor.inverse().map_or(u64::MAX, |it| it.mul_ceil(amount))
            }
            Error::PacketLimitTooLow { max_packet, .. } => {
                // The limit that it names has passed, and is within a sixteenth of the true one.
                (market.limit - market.limit / 16..=market.limit).contains(&max_packet)
                    && cost > max_packet
            }
            Error::ReceiverLimit { room, .. } => {
                room == case.room && room < market.most_arriving(case.goal)
            }
            _ => false,
        };
        ensure!(is_true, "causes: this is not true of the path: {error}");
        let may_change =
            matches!(error, Error::RateTooLow { .. } | Error::ReceiverLimit { room: 0, .. });
        ensure!(
            error.is_retryable() == may_change,
            "causes: only the rate, or a limit of nothing, may differ on a retry: {error}"
        );
        if let Some(nearest) = error.nearest_amount().map(|amount| case.with_amount(amount)) {
            let room = if let Error::ReceiverLimit { .. } = error { case.room } else { u64::MAX };
            let case = Case { market: market.clone(), room, ..*case };
            let order = Order::from(nearest).rate_floor(RateFloor::Exact(floor));
            let works = oracle.finds_split_within(nearest, room)
                || market.rounds_to_nearest && oracle.finds_any_split(nearest)
                || self.attempt(&case, order, true, |_| Action::Pass)?.report.error().is_none();
            ensure!(works, "causes: the amount does not work: {error}");
        }
        let is_needless = oracle.finds_split_within(case.goal, case.room);
        self.summary.planning.needless_refusals += u64::from(is_needless);
        Ok(())
    }
}

fn check_complete(case: &Case, report: &Report, floor: Ratio) -> Check {
    let totals = report.totals();
    let is_kept = match case.goal {
        Goal::Send(amount) => totals.sent == amount && totals.delivered >= floor.mul_floor(amount),
        Goal::Deliver(amount) => {
            (amount..amount + case.market.unit_worth()).contains(&totals.delivered)
                && floor.inverse().is_none_or(|inverse| totals.sent <= inverse.mul_ceil(amount))
        }
    };
    ensure!(
        is_kept && totals.delivered <= case.room,
        "quotes: {totals:?} is not {:?} at {floor}",
        case.goal
    );
    Ok(())
}

/// No probe of a payment that completes is out of proportion to it. Only a delivery at par starts
/// blind: it guesses that the receiver's scale is ours.
fn check_probes(case: &Case, attempt: &Attempt) -> Check {
    let [ours, theirs] = &case.market.assets;
    let is_blind = matches!(case.goal, Goal::Deliver(_))
        && case.floor == RateFloor::Par
        && theirs.scale() > ours.scale();
    // Connectors that round up can make a payment cost less than it is worth.
    let (largest, totals) = (attempt.tried.iter().max(), attempt.report.totals());
    let worth = case.market.rate().inverse().map_or(0, |it| it.mul_floor(totals.delivered));
    let sent = totals.sent.max(worth);
    ensure!(
        is_blind || largest.is_none_or(|&largest| largest <= sent.saturating_mul(MAX_PROBE_SHARE)),
        "probes: one of {largest:?} for a payment of {sent}"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An oracle that found nothing would excuse every refusal.
    #[test]
    fn the_oracle_finds_a_split_wherever_the_sender_does() {
        let (mut completed, mut needed_hints) = (0, 0);
        for seed in 0..3000 {
            let case = Case::draw(seed, &mut Dice::new(seed));
            let order = Order::from(case.goal).rate_floor(case.floor);
            let attempt =
                Runner::new(&case, |it| it).attempt(&case, order, true, |_| Action::Pass).unwrap();
            if let Some(floor) = attempt.floor {
                let finds = |tried| {
                    Oracle { market: &case.market, floor, tried }.finds_any_split(case.goal)
                };
                assert!(finds(&attempt.tried), "{seed}: {case:?}");
                needed_hints += u64::from(!finds(&[]));
                completed += 1;
            }
        }
        assert!(
            completed > 300 && needed_hints * 500 <= completed,
            "{needed_hints} of {completed}"
        );
    }
}
