//! How many packets may be in flight, and how far apart.
//!
//! A reject takes one packet off the window and a Fulfill adds a fraction of one, so the window
//! settles where 6% to 13% of packets are rejected. Below that, rejects count as noise and the
//! window still grows. The fraction is larger for small windows, which evens out senders that
//! share a bottleneck. Once the path has said that it is full, packets are also paced over the
//! round trip, and a window below one packet means waiting several round trips for each.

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

pub(super) struct Congestion {
    window: u64,
    next_send: Instant,
    in_flight: u32,
    fulfills_in_a_row: u32,
    lone_rejects: u8,
    doubling: bool,
    paced: bool,
}

impl Congestion {
    pub(super) fn new() -> Self {
        Self {
            window: INITIAL_WINDOW,
            next_send: Instant::START,
            in_flight: 0,
            fulfills_in_a_row: 0,
            lone_rejects: 0,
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
            self.next_send = self.next_send.max(now.minus_nanos(CATCH_UP_NANOS)).plus_nanos(gap);
        }
    }

    #[inline]
    pub(super) fn on_landing(&mut self) {
        self.in_flight -= 1;
    }

    #[inline]
    pub(super) fn on_fulfill(&mut self, max_in_flight: usize) {
        self.fulfills_in_a_row = self.fulfills_in_a_row.saturating_add(1);
        let limit_is_gone = u64::from(self.fulfills_in_a_row) > 32 + 2 * self.window();
        self.doubling |= limit_is_gone || self.lone_rejects >= OUTAGE_REJECTS;
        self.paced &= !limit_is_gone || self.window < max_in_flight as u64 * ONE;
        self.lone_rejects = 0;
        let increase = if self.doubling {
            self.window.min(ONE)
        } else {
            (self.step() * (6 + 9 * 32 / (32 + self.window())) / 100).max(1)
        };
        self.window = (self.window + increase).min(max_in_flight as u64 * ONE);
    }

    /// The path said that it is out of liquidity or capacity.
    pub(super) fn on_congestion(&mut self, round_trip_nanos: u64) {
        self.paced = true;
        if self.window < ONE {
            self.lone_rejects = self.lone_rejects.saturating_add(1);
        }
        let slowest = (round_trip_nanos.saturating_mul(ONE) / MAX_GAP_NANOS).clamp(16, ONE / 2);
        self.shrink(slowest);
    }

    /// A packet failed for a passing reason that may or may not be load.
    pub(super) fn on_fault(&mut self) {
        self.shrink(FAULT_FLOOR);
    }

    fn shrink(&mut self, floor: u64) {
        self.doubling = false;
        self.fulfills_in_a_row = 0;
        self.window = (self.window - self.step()).max(floor.min(self.window));
    }

    /// What one reject costs.
    #[inline]
    fn step(&self) -> u64 {
        (self.window * 2 / 5).min(ONE)
    }
}
