//! The sending parts that streams and one-shot payments share.

mod congestion;
mod flights;
mod path;
mod policy;
mod probe;
mod rate;
mod retry;
mod size;
mod split;
mod trust;

use alloc::boxed::Box;
use core::time::Duration;

use congestion::Congestion;
pub(crate) use flights::{Answer, Flight, Heard, Load};
pub use flights::{Doubt, Outcome, PrepareId, Settlement};
use flights::{Flights, MAX_UNSETTLED};
use ilpv4_packet::{Address, ErrorCode, Fulfillment, PacketType, Prepare};
pub(crate) use path::{Obstacle, Path, Want};
use policy::{Setback, classify};
pub(crate) use probe::spread;
pub(crate) use rate::RateBounds;
use retry::Retry;
pub(crate) use split::{Portion, Tail};
use trust::Trust;

use crate::{
    Error, Instant, Now,
    config::Settings,
    time::earliest,
    wire::{Draft, Sealer, condition_of},
};

/// A connector answers an expired Prepare with R00, which takes a moment to come back.
const EXPIRY_GRACE: Duration = Duration::from_secs(1);
/// A Prepare's bytes other than its address and data, with every length prefix at its longest.
const PREPARE_OVERHEAD: usize = 4 + 8 + 17 + 32 + 3 + 3;
/// After this many failed rounds, expiries or shortfalls are no longer bad luck.
const PERSISTENT_ROUNDS: u32 = 5;
/// After this many failed rounds of probes, the liquidity that was once there has gone.
const STARVED_ROUNDS: u32 = 3;
const LINK_FULL: &str = "it has no room for another packet";
pub(crate) const FIRST_SEQUENCE: u64 = 1;
pub(crate) const GREETING_PATIENCE: Duration = probe::PATIENCE;

/// Money and frames are throttled apart, so that a path that has run dry still carries data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Money,
    Frames,
}

impl Load {
    #[inline]
    pub(crate) fn lane(self) -> Lane {
        if self == Self::Frames { Lane::Frames } else { Lane::Money }
    }

    #[inline]
    fn amount(self) -> u64 {
        match self {
            Self::Probe { amount } | Self::Money { amount, .. } => amount,
            Self::Frames => 0,
        }
    }
}

struct Throttle {
    congestion: Congestion,
    retry: Retry,
    /// Rounds in a row in which the rate fell short or packets expired.
    strikes: u32,
}

/// Sends Prepares and learns from their replies. `C` rides along with each.
pub(crate) struct Sender<C> {
    pub(crate) flights: Flights<C>,
    pub(crate) path: Path,
    pub(crate) trust: Trust,
    /// Since when the link has taken no Prepare although there was one to send.
    link_full_since: Option<Instant>,
    lanes: [Throttle; 2],
    round_trip_nanos: Option<u64>,
}

impl<C> Sender<C> {
    pub(crate) fn new(first_sequence: u64) -> Box<Self> {
        let lanes = core::array::from_fn(|_| Throttle {
            congestion: Congestion::new(),
            retry: Retry::default(),
            strikes: 0,
        });
        Box::new(Self {
            flights: Flights::new(),
            path: Path::new(first_sequence),
            trust: Trust::default(),
            link_full_since: None,
            lanes,
            round_trip_nanos: None,
        })
    }

    #[inline]
    pub(crate) fn next_sequence(&self) -> u64 {
        self.path.next_sequence
    }

    /// Never under a millisecond, which is all that timers resolve.
    #[inline]
    pub(crate) fn round_trip_nanos(&self) -> u64 {
        self.round_trip_nanos.unwrap_or(0).max(1_000_000)
    }

    /// When `lane` may send next, or `None` while it must wait for a reply.
    #[inline]
    pub(crate) fn ready_at(&self, lane: Lane, config: &Settings) -> Option<Instant> {
        let Throttle { congestion, retry, .. } = &self.lanes[lane as usize];
        if self.flights.open_count() >= config.max_in_flight {
            return None;
        }
        match &self.path.round {
            Some(round) if lane == Lane::Money => round
                .has_unsent()
                .then(|| if round.is_under_way() { Instant::START } else { retry.paused_until() }),
            _ => congestion.has_room().then(|| congestion.next_send().max(retry.paused_until())),
        }
    }

    #[inline]
    pub(crate) fn is_ready(&self, lane: Lane, now: Instant, config: &Settings) -> bool {
        self.ready_at(lane, config).is_some_and(|at| at <= now)
    }

    /// Fails if more money in flight could put more in doubt than is remembered.
    #[inline]
    pub(crate) fn check_doubts(&self, config: &Settings) -> Result<(), Error> {
        let fits = self.flights.doubt_count() + config.max_in_flight <= MAX_UNSETTLED;
        if fits { Ok(()) } else { Err(Error::TooMany("packets are in doubt")) }
    }

    pub(crate) fn next_probe(&mut self, now: Instant, config: &Settings) -> Option<Load> {
        let round_trip = self.round_trip_nanos();
        let is_ready = self.is_ready(Lane::Money, now, config);
        let round = self.path.round.as_mut().filter(|_| is_ready)?;
        round.next_amount(now, round_trip).map(|amount| Load::Probe { amount })
    }

    #[inline]
    pub(crate) fn draft(&self, load: Load, destination: &Address, config: &Settings) -> Draft {
        let minimum = if let Load::Money { minimum, .. } = load { minimum } else { 0 };
        let capacity = config.max_packet_len - PREPARE_OVERHEAD - destination.as_bytes().len();
        Draft::new(PacketType::Prepare, self.next_sequence(), minimum, capacity)
    }

    #[inline]
    pub(crate) fn launch(
        &mut self,
        departure: Departure<'_>,
        draft: &mut Draft,
        load: Load,
        cargo: C,
    ) -> (PrepareId, Prepare) {
        let Departure { now, config, sealer, destination } = departure;
        let data = sealer.seal(draft, config.padding);
        let (fulfillment, condition) = if let Load::Probe { .. } = load {
            (Fulfillment::new([0; 32]), sealer.random_condition())
        } else {
            let round_trip = self.round_trip_nanos();
            let lane = &mut self.lanes[load.lane() as usize];
            lane.congestion.on_send(now.instant, round_trip);
            lane.retry.on_send(now.instant);
            let fulfillment = sealer.keys.fulfillment(&data);
            (fulfillment, condition_of(&fulfillment))
        };
        let sequence = self.next_sequence();
        self.path.next_sequence += 1;
        self.flights.push(Flight {
            sequence,
            sent_at: now.instant,
            load,
            fulfillment,
            in_doubt: false,
            cargo,
        });
        let expires_at = now.wall.saturating_add(config.packet_expiry);
        (
            PrepareId(sequence),
            Prepare {
                destination: destination.clone(),
                amount: load.amount(),
                condition,
                expires_at,
                data,
            },
        )
    }

    /// Takes in what `answer` says about the path. An error ends all sending on the flight's lane.
    #[inline]
    pub(crate) fn learn(
        &mut self,
        now: Instant,
        config: &Settings,
        flight: &Flight<C>,
        answer: &Answer<'_>,
    ) -> Result<(), Error> {
        if flight.in_doubt {
            return Ok(());
        }
        if answer.is_fulfilled() {
            self.link_full_since = None;
        }
        let (amount, is_probe) = (flight.load.amount(), matches!(flight.load, Load::Probe { .. }));
        let rounded_away = matches!(answer.verdict, Heard::Rejected(reject) if reject.code() == ErrorCode::R01_INSUFFICIENT_SOURCE_AMOUNT);
        let arrived = answer.arrived().or(rounded_away.then_some(0));
        if answer.packet.is_some() {
            let sample = now.nanos_since(flight.sent_at);
            self.round_trip_nanos =
                Some(self.round_trip_nanos.map_or(sample, |mean| mean - mean / 8 + sample / 8));
        }
        if let Some(arrived) = arrived.filter(|_| amount > 0) {
            self.path.on_arrival(amount, arrived, is_probe);
        }
        if is_probe {
            return self.learn_from_probe(now, flight, answer.verdict, arrived.is_some());
        }
        let lane = &mut self.lanes[flight.load.lane() as usize];
        lane.congestion.on_landing();
        if !answer.is_fulfilled() {
            return self.learn_from_failure(now, flight, answer, arrived);
        }
        lane.congestion.on_fulfill(config.max_in_flight);
        lane.retry.clear();
        lane.strikes = 0;
        if amount > 0 {
            self.path.on_fulfill(amount);
        }
        Ok(())
    }

    fn learn_from_failure(
        &mut self,
        now: Instant,
        flight: &Flight<C>,
        answer: &Answer<'_>,
        arrived: Option<u64>,
    ) -> Result<(), Error> {
        let (round_trip, next_sequence) = (self.round_trip_nanos(), self.next_sequence());
        let lane = &mut self.lanes[flight.load.lane() as usize];
        let (mut setback, mut cause) = classify(answer.verdict, flight.load.amount());
        match (flight.load, arrived) {
            (Load::Money { amount, minimum }, Some(arrived)) if arrived < minimum => {
                let (rate, floor) =
                    (crate::Ratio::of(arrived, amount), crate::Ratio::of(minimum, amount));
                (setback, cause) = (Setback::Shortfall, Error::RateTooLow { rate, floor });
            }
            _ => {}
        }
        match setback {
            Setback::Final => return Err(cause),
            Setback::TooLarge(details) => {
                self.path.surveyed &= !self.path.size.on_too_large(flight.load.amount(), details)
            }
            Setback::NoLiquidity | Setback::Busy => {
                let (window, starved) = (lane.congestion.window(), lane.congestion.is_starved());
                if setback == Setback::Busy
                    || !self.path.size.on_no_liquidity(flight.load.amount(), window, starved)
                {
                    lane.congestion.on_congestion(round_trip);
                }
                lane.retry.note(now, cause);
                return Ok(());
            }
            Setback::Fault | Setback::Expired => lane.congestion.on_fault(),
            Setback::Shortfall | Setback::Declined => {}
        }
        // Once the peer has answered, the clock is right and an expiry is only a slow path.
        let is_strike = setback == Setback::Shortfall
            || (setback == Setback::Expired && self.round_trip_nanos.is_none());
        lane.back_off(now, cause, is_strike, flight.sequence, next_sequence)
    }

    fn learn_from_probe(
        &mut self,
        now: Instant,
        flight: &Flight<C>,
        verdict: Heard<'_>,
        arrived: bool,
    ) -> Result<(), Error> {
        let (round_trip, next_sequence, amount) =
            (self.round_trip_nanos(), self.next_sequence(), flight.load.amount());
        let failure = (!arrived).then(|| classify(verdict, amount));
        match failure {
            Some((Setback::TooLarge(details), _)) => {
                self.path.surveyed &= !self.path.size.on_too_large(amount, details)
            }
            // After the survey a probe tries out a real packet, which must shrink as that would.
            Some((Setback::NoLiquidity, _)) if self.path.surveyed => {
                let lane = &self.lanes[Lane::Money as usize];
                let is_starved = lane.retry.rounds() >= STARVED_ROUNDS;
                self.path.size.on_no_liquidity(amount, lane.congestion.window(), is_starved);
                self.path.on_refusal(amount);
            }
            Some((Setback::NoLiquidity | Setback::Final, _)) => self.path.on_refusal(amount),
            _ => {}
        }
        let Some(round) = self.path.round.as_mut().filter(|round| round.includes(flight.sequence))
        else {
            return Ok(());
        };
        round.on_landing(now, arrived, round_trip);
        let mut result = Ok(());
        match failure {
            None => {}
            // Until something has arrived, ever lower limits could go on without end.
            Some((Setback::TooLarge(_), cause)) if self.path.size.passed == 0 => {
                self.lanes[Lane::Money as usize].retry.note(now, cause)
            }
            Some((Setback::TooLarge(_), _)) => {}
            Some((Setback::Final, cause)) => round.refusal = Some(cause),
            Some((setback, cause)) => {
                round.may_pass_later = true;
                let is_strike = setback == Setback::Expired && self.round_trip_nanos.is_none();
                result = self.lanes[Lane::Money as usize].back_off(
                    now,
                    cause,
                    is_strike,
                    flight.sequence,
                    next_sequence,
                );
            }
        }
        if round.is_complete() { result.and(self.end_round()) } else { result }
    }

    fn end_round(&mut self) -> Result<(), Error> {
        let Some(round) = self.path.round.take() else { return Ok(()) };
        if round.answered {
            self.lanes[Lane::Money as usize].retry.ease();
        }
        // A round that the path merely dropped uses up no attempt: the stall timeout bounds those.
        if self.path.size.passed > 0
            && (round.answered || !round.may_pass_later || !self.path.surveyed)
        {
            self.path.rounds = self.path.rounds.saturating_add(1);
        }
        let is_hopeless = !round.answered
            && !round.may_pass_later
            && (self.path.size.passed == 0 || self.path.surveyed);
        round.refusal.filter(|_| is_hopeless).map_or(Ok(()), Err)
    }

    /// Starts `lane`'s stall clock, for trouble that no reply reports.
    pub(crate) fn note(&mut self, lane: Lane, now: Instant, cause: Error) {
        self.lanes[lane as usize].retry.note(now, cause);
    }

    pub(crate) fn on_link_full(&mut self, now: Instant) {
        self.link_full_since.get_or_insert(now);
    }

    pub(crate) fn on_link_ready(&mut self) {
        self.link_full_since = None;
    }

    pub(crate) fn link_stalls_at(&self, config: &Settings) -> Option<Instant> {
        self.link_full_since.map(|since| since + config.stall_timeout)
    }

    /// The error for a link that has had no room for the stall timeout.
    pub(crate) fn take_link_stall(&mut self, now: Instant, config: &Settings) -> Option<Error> {
        self.link_full_since.take_if(|since| *since + config.stall_timeout <= now)?;
        Some(Error::Stalled(Error::LinkFailed(LINK_FULL.into()).into()))
    }

    /// Packets to a peer that has never answered are not worth waiting for.
    pub(crate) fn awaited(&self) -> usize {
        if self.round_trip_nanos.is_some() { self.flights.open_count() } else { 0 }
    }

    /// Forgets `lane`'s trouble, when it has nothing left to send.
    #[inline]
    pub(crate) fn rest(&mut self, lane: Lane) {
        let throttle = &mut self.lanes[lane as usize];
        throttle.retry.clear();
        throttle.strikes = 0;
        if lane == Lane::Money {
            self.path.round = None;
        }
    }

    pub(crate) fn take_stall(
        &mut self,
        lane: Lane,
        now: Instant,
        config: &Settings,
    ) -> Option<Error> {
        self.lanes[lane as usize].retry.take_stall(now, config.stall_timeout)
    }

    #[inline]
    pub(crate) fn stalls_at(&self, lane: Lane, config: &Settings) -> Option<Instant> {
        self.lanes[lane as usize].retry.stalls_at(config.stall_timeout)
    }

    /// Ends an overdue round of probes, and gives the next flight whose time is up.
    pub(crate) fn take_overdue(&mut self, now: Instant, config: &Settings) -> Option<Flight<C>> {
        if let Some(round) =
            self.path.round.as_mut().filter(|round| round.deadline.is_some_and(|at| at <= now))
        {
            round.may_pass_later = true;
            if !round.answered {
                self.note(Lane::Money, now, Error::NoReply);
            }
            // A round that may pass later has no error to give.
            let _ = self.end_round();
        }
        self.expiry(config).filter(|&at| at <= now).and_then(|_| self.flights.take_oldest())
    }

    #[inline]
    pub(crate) fn deadline(&self, config: &Settings) -> Option<Instant> {
        earliest([self.expiry(config), self.path.round.as_ref().and_then(|round| round.deadline)])
    }

    #[inline]
    fn expiry(&self, config: &Settings) -> Option<Instant> {
        self.flights.oldest().map(|sent_at| sent_at + config.packet_expiry + EXPIRY_GRACE)
    }
}

/// What [`Sender::launch`] borrows from its owner.
pub(crate) struct Departure<'a> {
    pub(crate) now: Now,
    pub(crate) config: &'a Settings,
    pub(crate) sealer: &'a mut Sealer,
    pub(crate) destination: &'a Address,
}

impl Throttle {
    fn back_off(
        &mut self,
        now: Instant,
        cause: Error,
        is_strike: bool,
        sequence: u64,
        next_sequence: u64,
    ) -> Result<(), Error> {
        let before = self.retry.rounds();
        self.retry.back_off(now, cause.clone(), sequence, next_sequence);
        if self.retry.rounds() > before {
            self.strikes = if is_strike { self.strikes + 1 } else { 0 };
        }
        if self.strikes >= PERSISTENT_ROUNDS { Err(cause) } else { Ok(()) }
    }
}
