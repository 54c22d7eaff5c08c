//! Learns from each response: about the round trip, the path, and how fast to go on.

use core::time::Duration;

use ilpv4_packet::ErrorCode;

use super::{
    backoff::{Backoff, Failed},
    congestion::Congestion,
    packet::{Lane, PacketKind, SentPacket},
    path::{Path, ProbeResult, Sample},
    plan::Portion,
    policy::{Setback, classify},
    response::{Disposition, Response},
};
use crate::{Error, Instant, Ratio, Stats, config::Settings};

/// Timers resolve no less, so pacing by a shorter round trip would only spin.
const MIN_ROUND_TRIP: Duration = Duration::from_millis(1);
/// A new sample counts for one part in this many of the smoothed round trip, as in RFC 6298.
const ROUND_TRIP_SMOOTHING: u32 = 8;
/// After this many failed rounds of probes, the liquidity that was once there has gone.
const DRY_ROUNDS: u32 = 3;

#[derive(Default)]
struct Throttle {
    congestion: Congestion,
    backoff: Backoff,
}

#[derive(Default)]
pub(super) struct Recovery {
    pub(super) path: Path,
    /// In the order of [`Lane`].
    throttles: [Throttle; 2],
    /// In nanoseconds. It is `None` until the peer has answered.
    round_trip: Option<u64>,
    /// Whether a packet with data has failed, and none has been fulfilled since.
    is_data_failing: bool,
    /// Only its counts are kept up to date.
    stats: Stats,
}

impl Recovery {
    pub(super) fn new(config: &Settings) -> Self {
        Self { path: Path::new(config.max_amount_in_flight), ..Self::default() }
    }

    pub(super) fn round_trip(&self) -> Duration {
        Duration::from_nanos(self.round_trip.unwrap_or(0)).max(MIN_ROUND_TRIP)
    }

    pub(super) fn was_answered(&self) -> bool {
        self.round_trip.is_some()
    }

    pub(super) fn stats(&self) -> Stats {
        let mut stats = self.stats.clone();
        stats.round_trip = self.round_trip.map(Duration::from_nanos);
        stats.window = self.throttles[Lane::Money as usize].congestion.window();
        stats.packet_size = self.path.is_bounded().then(|| self.path.preferred_size());
        stats
    }

    pub(super) fn backoff(&mut self, lane: Lane) -> &mut Backoff {
        &mut self.throttles[lane as usize].backoff
    }

    /// Where `lane`'s stall clock counts from, while it runs.
    pub(super) fn failing_since(&self, lane: Lane) -> Option<Instant> {
        self.throttles[lane as usize].backoff.since()
    }

    /// When `lane` may send next, or `None` while it must wait for a reply.
    pub(super) fn ready_at(&self, lane: Lane) -> Option<Instant> {
        let Throttle { congestion, backoff } = &self.throttles[lane as usize];
        match self.path.round().filter(|_| lane == Lane::Money) {
            // A round is small and has a pace of its own, so only its start waits for a pause.
            Some(round) if round.is_under_way() => round.ready_at(),
            Some(_) => Some(backoff.paused_until()),
            None => congestion.ready_at().map(|at| at.max(backoff.paused_until())),
        }
    }

    pub(super) fn on_sent(&mut self, now: Instant, kind: PacketKind) {
        self.stats.prepares += 1;
        self.stats.probes += u64::from(kind.is_probe());
        if !kind.is_probe() && kind != PacketKind::Query {
            let round_trip = self.round_trip();
            let throttle = &mut self.throttles[kind.lane() as usize];
            throttle.congestion.on_sent(now, round_trip);
            throttle.backoff.on_sent(now);
        }
    }

    /// Forgets `lane`'s failures, when it has nothing left to send.
    pub(super) fn rest(&mut self, lane: Lane) {
        self.backoff(lane).clear();
        match lane {
            Lane::Money => self.path.stop_probing(),
            Lane::Frames => self.is_data_failing = false,
        }
    }

    /// Ends a round of probes whose answers are overdue.
    pub(super) fn handle_timeout(&mut self, now: Instant) {
        let Some(round) = self.path.end_overdue_round(now) else { return };
        // A round that is answered only in part starts the clock too, so that none goes on for ever.
        let backoff = self.backoff(Lane::Money);
        backoff.note(now, Error::NoReply);
        if round.was_answered() {
            backoff.ease();
        }
    }

    /// Takes in the response to a packet that was in flight. An error ends all sending on its lane.
    /// `is_moot` says that another packet has done its job, so that its failure does not count.
    #[inline(always)]
    pub(super) fn on_response<P>(
        &mut self,
        now: Instant,
        config: &Settings,
        sent: &SentPacket<P>,
        response: &Response<'_>,
        next_sequence: u64,
        is_moot: bool,
    ) -> Result<(), Error> {
        let amount = sent.kind.amount();
        let SentPacket { sequence, sent_at, .. } = *sent;
        let failed = Failed { sequence, sent_at, next_sequence, is_probe: sent.kind.is_probe() };
        match response.disposition {
            Disposition::Fulfilled => self.stats.fulfills += 1,
            Disposition::Rejected(_) if sent.kind.is_probe() && response.is_authentic() => {}
            Disposition::Rejected(reject) => self.stats.count_reject(reject.code()),
            _ => self.stats.unanswered += 1,
        }
        if response.is_authentic() {
            let (sample, weight) = (now.nanos_since(sent.sent_at), u64::from(ROUND_TRIP_SMOOTHING));
            let smoothed = self.round_trip.map(|mean| mean - mean / weight + sample / weight);
            self.round_trip = Some(smoothed.unwrap_or(sample));
        }
        // A packet without money tries the path again, before more money falls into doubt on it.
        if matches!(
            (sent.kind, response.disposition),
            (PacketKind::Money(_), Disposition::TimedOut)
        ) {
            self.path.on_silence(amount);
        }
        let arrived = arrived(response);
        if let Some(arrived) = arrived.filter(|_| amount > 0) {
            self.path.on_arrival(
                Sample { sent: amount, arrived },
                sent.sequence,
                response.is_fulfilled(),
            );
        }
        if let PacketKind::Probe { round, .. } = sent.kind {
            let failure = arrived.is_none().then(|| self.classify(response.disposition, amount));
            return self.on_probe(now, (amount, round), failure, failed);
        }
        let round_trip = self.round_trip();
        let throttle = &mut self.throttles[sent.kind.lane() as usize];
        throttle.congestion.on_resolved();
        if response.is_fulfilled() {
            throttle.congestion.on_fulfill(config.max_in_flight, round_trip);
            // Small packets that pass are no progress for bytes that do not.
            self.is_data_failing &= sent.kind != PacketKind::Data;
            if self.is_data_failing && sent.kind.lane() == Lane::Frames {
                throttle.backoff.ease();
            } else {
                throttle.backoff.clear();
            }
            if amount > 0 {
                self.path.on_fulfill(amount);
                // The reverse does not hold, or keepalives would make a dry path wait for ever.
                self.backoff(Lane::Frames).excuse(Instant::START, now);
            }
            return Ok(());
        }
        self.is_data_failing |= sent.kind == PacketKind::Data;
        if is_moot {
            return Ok(());
        }
        let (setback, cause) = match (sent.kind, arrived) {
            (PacketKind::Money(Portion { amount, minimum, .. }), Some(arrived))
                if arrived < minimum =>
            {
                let (rate, floor) = (Ratio::of(arrived, amount), Ratio::of(minimum, amount));
                (Setback::Shortfall, Error::RateTooLow { rate, floor })
            }
            _ => self.classify(response.disposition, amount),
        };
        self.on_setback(now, sent.kind, setback, cause, failed)
    }

    fn on_setback(
        &mut self,
        now: Instant,
        kind: PacketKind,
        setback: Setback,
        cause: Error,
        failed: Failed,
    ) -> Result<(), Error> {
        let (round_trip, severity) = (self.round_trip(), setback.severity());
        let Throttle { congestion, backoff } = &mut self.throttles[kind.lane() as usize];
        match setback {
            Setback::Final => return Err(cause),
            Setback::TooLarge(details) => {
                self.path.on_too_large(kind.amount(), details, failed.sequence)
            }
            Setback::NoLiquidity | Setback::Busy => {
                let is_size_to_blame = setback == Setback::NoLiquidity
                    && self.path.on_no_liquidity(
                        kind.amount(),
                        congestion.window(),
                        congestion.is_starved(),
                    );
                if !is_size_to_blame {
                    congestion.on_congestion(round_trip);
                    self.path.postpone_limit_check();
                }
                // Pacing has slowed the lane down already, so it needs no pause.
                backoff.note(now, cause);
                return Ok(());
            }
            Setback::Fault | Setback::Expired => congestion.on_fault(),
            // What arrived has told the path already whether the rate has moved.
            Setback::Shortfall | Setback::Declined => {}
        }
        if backoff.rounds() >= DRY_ROUNDS {
            self.path.postpone_limit_check();
        }
        backoff.on_failure(now, cause, severity, failed)
    }

    /// Once the peer has answered, the clock is right and an expiry is a fault like any other.
    fn classify(&self, disposition: Disposition<'_>, amount: u64) -> (Setback, Error) {
        match classify(disposition, amount) {
            (_, Error::Expired(reject)) if self.was_answered() => {
                (Setback::Fault, Error::Rejected(reject))
            }
            other => other,
        }
    }

    /// `failure` is `None` if the probe arrived.
    fn on_probe(
        &mut self,
        now: Instant,
        (amount, round): (u64, u32),
        failure: Option<(Setback, Error)>,
        failed: Failed,
    ) -> Result<(), Error> {
        let round_trip = self.round_trip();
        let Throttle { congestion, backoff } = &mut self.throttles[Lane::Money as usize];
        match failure {
            Some((Setback::TooLarge(details), _)) => {
                self.path.on_too_large(amount, details, failed.sequence)
            }
            // After the survey a probe tries out a real packet, which must shrink as that would.
            Some((Setback::NoLiquidity, _)) if self.path.is_surveyed() => {
                let is_dry = backoff.rounds() >= DRY_ROUNDS;
                self.path.on_no_liquidity(amount, congestion.window(), is_dry);
                self.path.on_probe_refused(amount);
            }
            Some((Setback::NoLiquidity | Setback::Final, _)) => self.path.on_probe_refused(amount),
            _ => {}
        }
        // That the whole payment is too large for one packet says nothing against the path.
        let is_only_too_large = self.path.is_opening(round)
            && matches!(failure, Some((Setback::TooLarge(_) | Setback::NoLiquidity, _)));
        // A straggler from an earlier round has taught what it can, and holds nothing up.
        if !self.path.is_current_round(round) {
            // If it got through, its round was given up on a path that was only slow.
            if failure.is_none() || is_only_too_large {
                backoff.excuse(failed.sent_at, now);
            }
            return Ok(());
        }
        let mut persistent = Ok(());
        let result = match failure {
            None => ProbeResult::Arrived,
            Some(_) if is_only_too_large => ProbeResult::TooLarge,
            Some((Setback::TooLarge(_), cause)) => {
                // Until something has arrived, ever lower limits could go on without end.
                if !self.path.has_carried_anything() {
                    backoff.note(now, cause);
                }
                ProbeResult::TooLarge
            }
            Some((Setback::Final, cause)) => ProbeResult::Refused(cause),
            Some((setback, cause)) => {
                persistent = backoff.on_failure(now, cause, setback.severity(), failed);
                match setback {
                    Setback::Busy => ProbeResult::Busy,
                    // During the survey, it is about the size of the largest probes.
                    Setback::NoLiquidity if self.path.is_surveyed() => ProbeResult::NoLiquidity,
                    _ => ProbeResult::MayPassLater,
                }
            }
        };
        let Some(round) = self.path.on_probe_result(now, amount, result, round_trip) else {
            return persistent;
        };
        if round.was_answered() {
            backoff.ease();
        }
        round.clean_since().into_iter().for_each(|since| backoff.excuse(since, now));
        persistent.and(self.path.check_round(*round))
    }
}

/// What reached the receiver. An R01 says that a connector rounded the amount down to nothing.
fn arrived(response: &Response<'_>) -> Option<u64> {
    let is_rounded_away = matches!(
        response.disposition,
        Disposition::Rejected(reject) if reject.code() == ErrorCode::R01_INSUFFICIENT_SOURCE_AMOUNT
    );
    response.arrived().or(is_rounded_away.then_some(0))
}

#[cfg(test)]
mod tests;
