//! How many packets may be in flight, and how far apart.
//!
//! ```text
//! slow start ──heavy rejects──> descent ──a Fulfill──> avoidance
//!     ^                                                    │
//!     └── cuts cure nothing or cease, or an outage ends ───┘
//! ```
//!
//! *Slow start* doubles the window with each round trip, and overlooks light rejects. They are
//! noise until shown otherwise, so a lossy path stays as fast as a clean one. Heavy rejects mean a
//! limit, which slow start has overshot. The *descent* gets below it in a few round trips.
//!
//! In *avoidance* a reject cuts the window, once a round trip, and it then grows back. At first it
//! climbs quickly, which wins a second sender its place. From then on a slow sender grows by a far
//! larger part of itself than a fast one, so the two end up sharing evenly, even though the faster
//! one sees fewer rejects.
//!
//! Once the path has said that it is full, packets are also paced over the round trip, and a
//! window below one packet means waiting several round trips for each.
//!
//! The constants were tuned together on bottlenecks drawn as in `benches/src/bottlenecks.rs`.

use core::time::Duration;

use crate::Instant;

/// One packet. Windows are fixed-point, so that they can be less than that and grow by less.
const PACKET: u64 = 1 << 16;
/// Small payments leave in one round trip. More would flood a small bottleneck at the start.
const INITIAL_WINDOW: u64 = 16 * PACKET;
/// Faults that do not speak of capacity leave at least this much, so a lossy path stays usable.
const FAULT_FLOOR: u64 = 4 * PACKET;
/// The least window, which keeps enough fixed-point digits to grow from.
const MIN_WINDOW: u64 = 16;

/// The longest wait between paced packets. A longer one would notice late that the path is back.
const MAX_GAP_NANOS: u64 = 1_000_000_000;
/// Timers fire late, so a paced sender may catch up by this much, or by one gap if that is more.
const CATCH_UP_NANOS: u64 = 2_000_000;
/// Pacing spreads a window over this much of a round trip, in percent. The pauses that this leaves
/// are where a second sender gets into a path that counts packets in flight.
const SPREAD_PERCENT: u64 = 105;
/// A paced packet leaves late by up to this much of a gap, in percent. Even gaps would lock two
/// senders in step, with the same one always the loser.
const JITTER_PERCENT: u64 = 90;
/// A paced window must exceed the packets in flight by this much, in percent of a packet.
const HEADROOM_PERCENT: u64 = 33;

/// What a Fulfill takes off the pressure is 1, and this is what a reject for lack of capacity
/// adds. Pressure thus builds up only while more than one packet in seven is rejected.
const CONGESTION_PRESSURE: u16 = 6;
/// A fault may have nothing to do with load, so it takes more than one in three.
const FAULT_PRESSURE: u16 = 2;
/// Rejects are *heavy* from this pressure on, and one more for each packet of the window, since a
/// round's rejects tend to come back before its Fulfills. Less would let chance end a slow start.
const HEAVY_PRESSURE: u16 = 38;

/// Every reject takes this much off the window, in percent, but at most `REJECT_COST`.
const REJECT_PERCENT: u64 = 12;
/// This keeps a window of rejects from leaving much less than the packets that passed.
const REJECT_COST: u64 = PACKET * 2 / 3;
/// What a cut takes off besides, in percent. More would leave the path idle for longer.
const CUT_PERCENT: u64 = 9;
/// The same during the descent.
const DESCENT_PERCENT: u64 = 38;
/// What a round of avoidance adds until its first cut, in percent. No later round adds more.
const CLIMB_PERCENT: u64 = 25;
/// A smaller window stops climbing at its first cut, or its few packets would be mostly rejects.
const LEAST_CLIMBING_WINDOW: u64 = 4 * PACKET;
/// Besides that, a Fulfill adds this many thousandths of the window, over the packets a second to
/// the power of 1.5.
const GROWTH: u64 = 230;
/// The rate counts from just below the least that pacing allows, so that a sender which has been
/// pushed down there recovers. Both are in thousandths of a packet a second.
const RATE_OFFSET: u64 = 900;
/// Growth quickens with the square of the rounds since the last cut, and has doubled after this
/// many. The longer a limit stays away, the likelier it has risen.
const ROUNDS_TO_DOUBLE_GROWTH: u64 = 10;
/// After this many rounds without a cut the old limit has probably gone, and slow start resumes.
const CLEAN_ROUNDS: u16 = 128;
/// Light rejects that have cut the window to one part in this many were noise, since a second
/// sender takes only half.
const NOISE_DIVISOR: u64 = 4;
/// After this many cuts for light rejects, slow start tests whether those come from a limit at all.
const CUTS_BETWEEN_TESTS: u8 = 64;

/// This many rejects in a row, with one packet out at a time, mean that not even one packet of
/// this size finds liquidity. Fewer would shrink packets for another sender's burst.
const STARVED_REJECTS: u8 = 3;
/// This many mean an outage and not a limit, so the next Fulfill resumes slow start.
const OUTAGE_REJECTS: u8 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    SlowStart,
    Descent,
    /// Each cut halves the climb.
    Avoidance {
        cuts: u8,
    },
}

pub(super) struct Congestion {
    window: u64,
    /// The largest window that has been cut since rejects were last heavy.
    peak: u64,
    /// When the next packet would leave if pacing were even.
    next_slot: Instant,
    /// When pacing lets it go.
    next_send: Instant,
    in_flight: u16,
    /// Replies still to come for packets that left before the last cut. They say nothing of it.
    stale: u16,
    /// The Fulfills of the current round, which is a window's worth of them.
    fulfills: u16,
    rounds_since_cut: u16,
    light_cuts: u8,
    pressure: u16,
    /// Rejects in a row with a window below one packet.
    lone_rejects: u8,
    phase: Phase,
    /// Whether the packet that was last resolved left after the last cut.
    is_fresh: bool,
    is_paced: bool,
}

impl Default for Congestion {
    fn default() -> Self {
        Self {
            window: INITIAL_WINDOW,
            peak: 0,
            next_slot: Instant::START,
            next_send: Instant::START,
            in_flight: 0,
            stale: 0,
            fulfills: 0,
            rounds_since_cut: 0,
            light_cuts: 0,
            pressure: 0,
            lone_rejects: 0,
            phase: Phase::SlowStart,
            is_fresh: true,
            is_paced: false,
        }
    }
}

impl Congestion {
    /// When the next packet may leave, or `None` while the window is full.
    pub(super) fn ready_at(&self) -> Option<Instant> {
        let headroom = if self.is_paced { percent(PACKET, HEADROOM_PERCENT) } else { 0 };
        let has_room = u64::from(self.in_flight) * PACKET + headroom < self.window;
        (has_room || self.in_flight == 0).then_some(self.next_send)
    }

    /// In whole packets.
    pub(super) fn window(&self) -> u64 {
        self.window / PACKET
    }

    /// Whether even single packets keep being refused.
    pub(super) fn is_starved(&self) -> bool {
        self.lone_rejects >= STARVED_REJECTS
    }

    pub(super) fn on_sent(&mut self, now: Instant, round_trip: Duration) {
        self.in_flight += 1;
        if self.is_paced {
            let gap = percent(self.gap_nanos(round_trip), SPREAD_PERCENT);
            let earliest = now.minus_nanos(gap.max(CATCH_UP_NANOS));
            self.next_slot = self.next_slot.max(earliest).plus_nanos(gap);
            let seed = self.next_slot.nanos_since(Instant::START) ^ self.window;
            self.next_send = self.next_slot.plus_nanos(part_of(percent(gap, JITTER_PERCENT), seed));
        }
    }

    /// A packet is no longer in flight. One of the three calls below may follow.
    pub(super) fn on_resolved(&mut self) {
        self.in_flight -= 1;
        self.is_fresh = self.stale == 0;
        self.stale = self.stale.saturating_sub(1);
    }

    pub(super) fn on_fulfill(&mut self, max_in_flight: usize, round_trip: Duration) {
        self.pressure = self.pressure.saturating_sub(1);
        if core::mem::take(&mut self.lone_rejects) >= OUTAGE_REJECTS {
            self.restart();
        }
        let largest = max_in_flight as u64 * PACKET;
        match self.phase {
            Phase::SlowStart => {
                self.window += self.window.min(PACKET);
                self.is_paced &= self.window < largest;
            }
            Phase::Descent if self.is_fresh => self.phase = Phase::Avoidance { cuts: 0 },
            Phase::Descent => {}
            Phase::Avoidance { cuts } => self.grow(cuts, round_trip),
        }
        self.window = self.window.min(largest);
    }

    /// The path said that it is out of liquidity or capacity.
    pub(super) fn on_congestion(&mut self, round_trip: Duration) {
        self.is_paced = true;
        if self.window < PACKET && self.is_fresh {
            self.lone_rejects = self.lone_rejects.saturating_add(1);
        }
        // Below the window that gives the longest gap, a cut would slow nothing down. The floor
        // stays under one packet so that lone rejects are counted on a slow path too.
        let floor = (scaled_nanos(round_trip) / MAX_GAP_NANOS).clamp(MIN_WINDOW, PACKET / 2);
        self.on_reject(CONGESTION_PRESSURE, floor);
    }

    /// A packet failed for a passing reason that may or may not be load.
    pub(super) fn on_fault(&mut self) {
        self.on_reject(FAULT_PRESSURE, FAULT_FLOOR);
    }

    /// It leaves a window of at least `floor`, unless it was smaller before.
    fn on_reject(&mut self, pressure: u16, floor: u64) {
        let floor = floor.min(self.window);
        let heavy = HEAVY_PRESSURE + self.window() as u16;
        self.pressure = (self.pressure + pressure).min(heavy);
        self.window -= percent(self.window, REJECT_PERCENT).min(REJECT_COST);
        let is_heavy = self.pressure == heavy;
        match self.phase {
            Phase::SlowStart if is_heavy => self.cut(CUT_PERCENT, Phase::Descent),
            Phase::Descent if self.is_fresh => self.cut(DESCENT_PERCENT, Phase::Descent),
            Phase::Avoidance { cuts } if self.is_fresh => {
                self.cut(CUT_PERCENT, Phase::Avoidance { cuts: cuts.saturating_add(1) })
            }
            _ => {}
        }
        if is_heavy {
            (self.peak, self.light_cuts) = (0, 0);
        } else if self.window < self.peak / NOISE_DIVISOR || self.light_cuts >= CUTS_BETWEEN_TESTS {
            self.restart();
        }
        self.window = self.window.max(floor);
    }

    fn cut(&mut self, by_percent: u64, phase: Phase) {
        (self.peak, self.light_cuts) = (self.peak.max(self.window), self.light_cuts + 1);
        self.window -= percent(self.window, by_percent);
        (self.phase, self.stale) = (phase, self.in_flight);
        (self.fulfills, self.rounds_since_cut) = (0, 0);
    }

    fn restart(&mut self) {
        (self.phase, self.pressure) = (Phase::SlowStart, 0);
        (self.peak, self.light_cuts) = (0, 0);
    }

    /// Counts a Fulfill, and grows the window at the end of a round.
    fn grow(&mut self, cuts: u8, round_trip: Duration) {
        self.fulfills += 1;
        if u64::from(self.fulfills) < self.window() {
            return;
        }
        let fulfills = u64::from(core::mem::take(&mut self.fulfills));
        self.rounds_since_cut += 1;
        let most = percent(self.window, CLIMB_PERCENT);
        let is_climbing = cuts == 0 || self.window > LEAST_CLIMBING_WINDOW;
        let climb = most.checked_shr(cuts.into()).filter(|_| is_climbing).unwrap_or(0);
        let rate = 1000 * MAX_GAP_NANOS / self.gap_nanos(round_trip).max(1000) - RATE_OFFSET;
        let step = self.window * fulfills * GROWTH * 1000 / (rate * (1000 * rate).isqrt());
        let rounds = u64::from(self.rounds_since_cut);
        let quickened = step + step * rounds.pow(2) / ROUNDS_TO_DOUBLE_GROWTH.pow(2);
        self.window += (climb + quickened).min(most).max(1);
        if self.rounds_since_cut >= CLEAN_ROUNDS {
            self.restart();
        }
    }

    /// The time between packets, if the window were spread over a round trip.
    fn gap_nanos(&self, round_trip: Duration) -> u64 {
        (scaled_nanos(round_trip) / self.window).min(MAX_GAP_NANOS)
    }
}

fn percent(whole: u64, percent: u64) -> u64 {
    whole * percent / 100
}

/// A round trip in the unit that, divided by a window, gives nanoseconds for each packet.
fn scaled_nanos(round_trip: Duration) -> u64 {
    u64::try_from(round_trip.as_nanos()).unwrap_or(u64::MAX).saturating_mul(PACKET)
}

/// Anything from nothing up to `whole`. A hash of `seed` is random enough, and keeps runs repeatable.
fn part_of(whole: u64, seed: u64) -> u64 {
    /// 2^64 over the golden ratio, which spreads nearby seeds over the top bits.
    const FIBONACCI: u64 = 0x9e37_79b9_7f4a_7c15;
    const STEPS: u64 = 256;
    whole * (seed.wrapping_mul(FIBONACCI) >> (u64::BITS - STEPS.ilog2())) / STEPS
}

#[cfg(test)]
mod tests;
