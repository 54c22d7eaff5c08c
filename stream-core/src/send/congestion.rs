//! How many packets may be in flight, and how far apart.
//!
//! The window is judged once a round, a round being a window's worth of replies. A round with
//! rejects cuts it, and it then grows back over many rounds. The path is therefore full only for
//! moments, which is what lets a second sender in. If light rejects go on after a cut, they are
//! noise and not a limit, and are overlooked for a while. Once the path has said that it is full,
//! packets are also spread over the round trip, and a window below one packet means waiting
//! several round trips for each.
//!
//! The constants were tuned together on the bottlenecks of `benches/tests/paths.rs`.

use crate::Instant;

/// Windows are fixed-point numbers of packets.
const ONE: u64 = 1 << 16;
const INITIAL_WINDOW: u64 = 16 * ONE;
/// Faults that do not speak of capacity leave at least this much.
const FAULT_FLOOR: u64 = 4 * ONE;
const MAX_GAP_NANOS: u64 = 1_000_000_000;
/// Timers fire late, so a paced sender may catch up by this much.
const CATCH_UP_NANOS: u64 = 2_000_000;
/// This many rejects in a row, with one packet out at a time, mean an outage and not a limit.
const OUTAGE_REJECTS: u8 = 6;
/// What a cut leaves of the window, in percent.
const KEPT: u64 = 78;
/// Light rejects this soon after a cut were not cured by it.
const TRIAL_ROUNDS: u16 = 2;
const NOISY_ROUNDS: u8 = 16;
/// This long without a reject, the old limit has probably gone.
const CLEAN_ROUNDS: u16 = 48;

pub(super) struct Congestion {
    window: u64,
    next_send: Instant,
    in_flight: u16,
    /// Replies still to come for packets that left before the last cut.
    stale: u16,
    fulfills: u16,
    rejects: u16,
    rounds_since_cut: u16,
    noisy_rounds: u8,
    lone_rejects: u8,
    last_cut_was_light: bool,
    doubling: bool,
    paced: bool,
}

impl Congestion {
    pub(super) fn new() -> Self {
        Self {
            window: INITIAL_WINDOW,
            next_send: Instant::START,
            in_flight: 0,
            stale: 0,
            fulfills: 0,
            rejects: 0,
            rounds_since_cut: 0,
            noisy_rounds: NOISY_ROUNDS,
            lone_rejects: 0,
            last_cut_was_light: false,
            doubling: true,
            paced: false,
        }
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        u64::from(self.in_flight) * ONE < self.window
    }

    #[inline]
    pub(super) fn next_send(&self) -> Instant {
        self.next_send
    }

    pub(super) fn window(&self) -> u64 {
        self.window / ONE
    }

    /// Whether even single packets keep being refused.
    pub(super) fn is_starved(&self) -> bool {
        self.lone_rejects >= 3
    }

    #[inline]
    pub(super) fn on_send(&mut self, now: Instant, round_trip_nanos: u64) {
        self.in_flight += 1;
        if self.paced {
            let gap = (round_trip_nanos.saturating_mul(ONE) / self.window).min(MAX_GAP_NANOS);
            // A third either way. Even gaps would lock two senders in step, one always the loser.
            let dice = (now.nanos_since(Instant::START) ^ self.window)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                >> 56;
            let gap = gap * (256 + dice) / 384;
            self.next_send = self.next_send.max(now.minus_nanos(CATCH_UP_NANOS)).plus_nanos(gap);
        }
    }

    #[inline]
    pub(super) fn on_landing(&mut self) {
        self.in_flight -= 1;
        self.stale = self.stale.saturating_sub(1);
    }

    #[inline]
    pub(super) fn on_fulfill(&mut self, max_in_flight: usize) {
        self.doubling |= core::mem::take(&mut self.lone_rejects) >= OUTAGE_REJECTS;
        let largest = max_in_flight as u64 * ONE;
        if self.doubling {
            self.window = (self.window + self.window.min(ONE)).min(largest);
            self.paced &= self.window < largest;
        } else if self.stale == 0 {
            self.fulfills += 1;
            self.end_round_if_due(0);
            self.window = self.window.min(largest);
        }
    }

    /// The path said that it is out of liquidity or capacity.
    pub(super) fn on_congestion(&mut self, round_trip_nanos: u64) {
        self.paced = true;
        if self.window < ONE {
            self.lone_rejects = self.lone_rejects.saturating_add(1);
        }
        self.on_reject((round_trip_nanos.saturating_mul(ONE) / MAX_GAP_NANOS).clamp(16, ONE / 2));
    }

    /// A packet failed for a passing reason that may or may not be load.
    pub(super) fn on_fault(&mut self) {
        self.on_reject(FAULT_FLOOR);
    }

    fn on_reject(&mut self, floor: u64) {
        self.doubling = false;
        if self.stale == 0 {
            self.rejects += 1;
            self.end_round_if_due(floor);
        }
    }

    fn end_round_if_due(&mut self, floor: u64) {
        let (fulfills, rejects) = (u64::from(self.fulfills), u64::from(self.rejects));
        if fulfills + rejects < self.window() {
            return;
        }
        (self.fulfills, self.rejects) = (0, 0);
        let is_light = fulfills > 0 && rejects < 2 + (fulfills + rejects + 7) / 10;
        let was_not_cured = rejects > 0 && self.rounds_since_cut < TRIAL_ROUNDS;
        if is_light && was_not_cured && core::mem::take(&mut self.last_cut_was_light) {
            self.noisy_rounds = NOISY_ROUNDS;
        }
        if rejects == 0 || (is_light && self.noisy_rounds > 0) {
            return self.grow();
        }
        // One bad round may be another sender starting up. A second is believed.
        let passed = match self.rounds_since_cut {
            _ if is_light => 100,
            1.. if rejects == 1 => 100,
            0 if !self.last_cut_was_light && self.window > 2 * ONE => {
                (100 * fulfills / (fulfills + rejects)).max(37)
            }
            _ => (100 * fulfills / (fulfills + rejects)).max(80),
        };
        let floor = if self.paced { floor.max(16) } else { FAULT_FLOOR };
        self.window = (self.window * passed * KEPT / 10_000).max(floor.min(self.window));
        (self.rounds_since_cut, self.noisy_rounds, self.last_cut_was_light) = (0, 0, is_light);
        self.stale = self.in_flight;
    }

    /// Growth quickens with the time since the last cut. A large window grows by less of itself,
    /// which evens out senders that share a bottleneck.
    fn grow(&mut self) {
        const DOUBLES_AFTER: u64 = 28;
        let round_trips = (ONE * 4 / 5 / self.window).clamp(1, 11);
        self.rounds_since_cut = self.rounds_since_cut.saturating_add(round_trips as u16);
        self.doubling = self.rounds_since_cut > CLEAN_ROUNDS;
        let step = round_trips * (self.window / 167).min((self.window * ONE).isqrt() / 28);
        let quickened =
            step + step * u64::from(self.rounds_since_cut).pow(2) / DOUBLES_AFTER.pow(2);
        let growth =
            if self.noisy_rounds > 0 { self.window / 8 } else { quickened.min(self.window / 7) };
        self.window += growth.max(1);
        self.noisy_rounds = self.noisy_rounds.saturating_sub(1);
    }
}
