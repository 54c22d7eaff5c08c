//! How many packets may be in flight, and how far apart.
//!
//! ```text
//! slow start ──any reject──> avoidance ──48 clean rounds, or the end of an outage──> slow start
//! ```
//!
//! In *slow start* the window doubles with each round trip. In *avoidance* it is judged once a
//! round, a round being a window's worth of replies. A round with rejects cuts it, and it then
//! grows back over many rounds. The path is therefore full only for moments, which is what lets a
//! second sender in. If light rejects go on after a cut, they are noise and not a limit, and are
//! overlooked for a while.
//!
//! Once the path has said that it is full, packets are also paced over the round trip, and a
//! window below one packet means waiting several round trips for each.
//!
//! The constants were tuned together on the bottlenecks of `benches/tests/paths.rs`.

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
/// Timers fire late, so a paced sender may catch up by this much. More would make bursts.
const CATCH_UP_NANOS: u64 = 2_000_000;

/// What every cut leaves of the window, in percent. Less would leave the path idle for longer,
/// and more would leave a second sender no room.
const KEPT_PERCENT: u64 = 78;
/// A heavy round also cuts by the share of packets that failed, but counts at least this many
/// percent as passed, since one bad round may only be another sender starting up.
const FIRST_LEAST_PASSED: u64 = 80;
/// A second heavy round in a row is believed further, which ends an overshoot in few rounds.
const REPEATED_LEAST_PASSED: u64 = 37;
/// Below this window a round has too few packets for its share of rejects to mean anything.
const LEAST_TELLING_WINDOW: u64 = 2 * PACKET;

/// A round is *light* if it has one reject, and one more for every this many replies. Counting
/// heavier rounds as light would overlook real limits.
const REPLIES_PER_LIGHT_REJECT: u64 = 10;
/// Small rounds reach their second light reject this many replies early, since chance alone
/// often gives them two.
const LIGHT_HEAD_START: u64 = 7;
/// Light rejects within this many rounds of a cut were not cured by it, and so are noise.
const TRIAL_ROUNDS: u16 = 2;
/// How many rounds noise is then overlooked for, before a cut tests it again.
const NOISY_ROUNDS: u8 = 16;
/// During those rounds the window grows by one part in this many, to make up for the test.
const NOISY_GROWTH_DIVISOR: u64 = 8;

/// Just after a cut, a round adds one part in this many to a small window. Faster growth meets
/// the limit, and its rejects, more often; slower growth leaves the path idle.
const GROWTH_DIVISOR: u64 = 167;
/// A large window grows only by its square root over this, which is less from 36 packets on.
/// The larger of two senders thus gains less of itself, and their shares even out.
const ROOT_GROWTH_DIVISOR: u64 = 28;
/// Growth quickens with the square of the rounds since the last cut, and has doubled after this
/// many. The longer a limit stays away, the likelier it has risen.
const ROUNDS_TO_DOUBLE_GROWTH: u64 = 28;
/// No round of avoidance adds more than one part in this many, which bounds the overshoot.
const MAX_GROWTH_DIVISOR: u64 = 7;
/// A window below one packet takes several round trips for a round, and is credited with four
/// fifths of them, so that it grows nearly as fast by the clock as a larger one.
const SLOW_ROUND_CREDIT: u64 = PACKET * 4 / 5;
/// No round is credited with more round trips than this, or one Fulfill could undo a cut.
const MAX_ROUND_TRIPS_A_ROUND: u64 = 11;
/// After this many rounds without a cut the old limit has probably gone, and slow start resumes.
const CLEAN_ROUNDS: u16 = 48;

/// This many rejects in a row, with one packet out at a time, mean that not even one packet of
/// this size finds liquidity. Fewer would shrink packets for another sender's burst.
const STARVED_REJECTS: u8 = 3;
/// This many mean an outage and not a limit, so the next Fulfill resumes slow start.
const OUTAGE_REJECTS: u8 = 6;

pub(super) struct Congestion {
    window: u64,
    /// When pacing lets the next packet go.
    next_send: Instant,
    in_flight: u16,
    /// Replies still to come for packets that left before the last cut. They say nothing of it.
    stale: u16,
    /// The current round's Fulfills and rejects.
    fulfills: u16,
    rejects: u16,
    rounds_since_cut: u16,
    /// Rounds for which light rejects are still overlooked.
    noisy_rounds: u8,
    /// Rejects in a row with a window below one packet.
    lone_rejects: u8,
    last_cut_was_light: bool,
    is_slow_start: bool,
    is_paced: bool,
}

impl Default for Congestion {
    fn default() -> Self {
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
            is_slow_start: true,
            is_paced: false,
        }
    }
}

impl Congestion {
    /// When the next packet may leave, or `None` while the window is full.
    pub(super) fn ready_at(&self) -> Option<Instant> {
        (u64::from(self.in_flight) * PACKET < self.window).then_some(self.next_send)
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
            let gap = (scaled_nanos(round_trip) / self.window).min(MAX_GAP_NANOS);
            let gap = jittered(gap, now.nanos_since(Instant::START) ^ self.window);
            self.next_send = self.next_send.max(now.minus_nanos(CATCH_UP_NANOS)).plus_nanos(gap);
        }
    }

    /// A packet is no longer in flight. One of the three calls below may follow.
    pub(super) fn on_resolved(&mut self) {
        self.in_flight -= 1;
        self.stale = self.stale.saturating_sub(1);
    }

    pub(super) fn on_fulfill(&mut self, max_in_flight: usize) {
        self.is_slow_start |= core::mem::take(&mut self.lone_rejects) >= OUTAGE_REJECTS;
        let largest = max_in_flight as u64 * PACKET;
        if self.is_slow_start {
            self.window = (self.window + self.window.min(PACKET)).min(largest);
            self.is_paced &= self.window < largest;
        } else if self.stale == 0 {
            self.fulfills += 1;
            self.end_round_if_due(0);
            self.window = self.window.min(largest);
        }
    }

    /// The path said that it is out of liquidity or capacity.
    pub(super) fn on_congestion(&mut self, round_trip: Duration) {
        self.is_paced = true;
        if self.window < PACKET {
            self.lone_rejects = self.lone_rejects.saturating_add(1);
        }
        // Below the window that gives the longest gap, a cut would slow nothing down. The floor
        // stays under one packet so that lone rejects are counted on a slow path too.
        self.on_reject((scaled_nanos(round_trip) / MAX_GAP_NANOS).clamp(MIN_WINDOW, PACKET / 2));
    }

    /// A packet failed for a passing reason that may or may not be load.
    pub(super) fn on_fault(&mut self) {
        self.on_reject(FAULT_FLOOR);
    }

    fn on_reject(&mut self, floor: u64) {
        self.is_slow_start = false;
        if self.stale == 0 {
            self.rejects += 1;
            self.end_round_if_due(floor);
        }
    }

    /// A cut leaves at least `floor`.
    fn end_round_if_due(&mut self, floor: u64) {
        let (fulfills, rejects) = (u64::from(self.fulfills), u64::from(self.rejects));
        let replies = fulfills + rejects;
        if replies < self.window() {
            return;
        }
        (self.fulfills, self.rejects) = (0, 0);
        let light_rejects = 1 + (replies + LIGHT_HEAD_START) / REPLIES_PER_LIGHT_REJECT;
        let is_light = fulfills > 0 && rejects <= light_rejects;
        let was_not_cured = rejects > 0 && self.rounds_since_cut < TRIAL_ROUNDS;
        if is_light && was_not_cured && core::mem::take(&mut self.last_cut_was_light) {
            self.noisy_rounds = NOISY_ROUNDS;
        }
        if rejects == 0 || (is_light && self.noisy_rounds > 0) {
            return self.grow();
        }
        let follows_heavy_cut = self.rounds_since_cut == 0 && !self.last_cut_was_light;
        let least_passed = if is_light || (rejects == 1 && self.rounds_since_cut > 0) {
            100
        } else if follows_heavy_cut && self.window > LEAST_TELLING_WINDOW {
            REPEATED_LEAST_PASSED
        } else {
            FIRST_LEAST_PASSED
        };
        let passed = (100 * fulfills / replies).max(least_passed);
        let floor = if self.is_paced { floor.max(MIN_WINDOW) } else { FAULT_FLOOR };
        self.window =
            (self.window * passed * KEPT_PERCENT / (100 * 100)).max(floor.min(self.window));
        (self.rounds_since_cut, self.noisy_rounds, self.last_cut_was_light) = (0, 0, is_light);
        self.stale = self.in_flight;
    }

    fn grow(&mut self) {
        let round_trips = (SLOW_ROUND_CREDIT / self.window).clamp(1, MAX_ROUND_TRIPS_A_ROUND);
        self.rounds_since_cut = self.rounds_since_cut.saturating_add(round_trips as u16);
        self.is_slow_start = self.rounds_since_cut > CLEAN_ROUNDS;
        let growth = if self.noisy_rounds > 0 {
            self.window / NOISY_GROWTH_DIVISOR
        } else {
            let root = (self.window * PACKET).isqrt();
            let step = round_trips * (self.window / GROWTH_DIVISOR).min(root / ROOT_GROWTH_DIVISOR);
            let rounds = u64::from(self.rounds_since_cut);
            let quickened = step + step * rounds.pow(2) / ROUNDS_TO_DOUBLE_GROWTH.pow(2);
            quickened.min(self.window / MAX_GROWTH_DIVISOR)
        };
        self.window += growth.max(1);
        self.noisy_rounds = self.noisy_rounds.saturating_sub(1);
    }
}

/// A round trip in the unit that, divided by a window, gives nanoseconds for each packet.
fn scaled_nanos(round_trip: Duration) -> u64 {
    u64::try_from(round_trip.as_nanos()).unwrap_or(u64::MAX).saturating_mul(PACKET)
}

/// Moves `gap` by up to a third either way. Even gaps would lock two senders in step, with the
/// same one always the loser. A hash of `seed` is random enough, and keeps runs repeatable.
fn jittered(gap: u64, seed: u64) -> u64 {
    /// 2^64 over the golden ratio, which spreads nearby seeds over the top bits.
    const FIBONACCI: u64 = 0x9e37_79b9_7f4a_7c15;
    const STEPS: u64 = 256;
    let step = seed.wrapping_mul(FIBONACCI) >> (u64::BITS - STEPS.ilog2());
    gap * (STEPS + step) / (STEPS + STEPS / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROUND_TRIP: Duration = Duration::from_millis(100);

    /// Fills the window, and rejects the first `rejects` packets as over the path's capacity.
    fn round(congestion: &mut Congestion, rejects: u64) -> u64 {
        let mut sent = 0;
        while congestion.ready_at().is_some() {
            congestion.on_sent(Instant::START, ROUND_TRIP);
            sent += 1;
        }
        for index in 0..sent {
            congestion.on_resolved();
            if index < rejects {
                congestion.on_congestion(ROUND_TRIP);
            } else {
                congestion.on_fulfill(256);
            }
        }
        sent
    }

    fn in_avoidance(packets: u64) -> Congestion {
        let (window, rounds_since_cut) = (packets * PACKET, TRIAL_ROUNDS);
        Congestion {
            window,
            rounds_since_cut,
            noisy_rounds: 0,
            is_slow_start: false,
            ..Default::default()
        }
    }

    #[test]
    fn slow_start_doubles_up_to_the_limit_in_flight_without_pacing() {
        let mut congestion = Congestion::default();
        assert_eq!([(); 6].map(|()| round(&mut congestion, 0)), [16, 32, 64, 128, 256, 256]);
        assert_eq!(congestion.ready_at(), Some(Instant::START));
    }

    #[test]
    fn a_round_cuts_once_by_how_heavy_it_was() {
        for (rejects, window) in [(1, 78), (11, 78), (12, 68), (90, 62)] {
            let mut congestion = in_avoidance(100);
            round(&mut congestion, rejects);
            assert_eq!(congestion.window(), window, "{rejects} rejects");
        }
    }

    #[test]
    fn a_second_heavy_round_is_believed() {
        let mut congestion = in_avoidance(100);
        round(&mut congestion, 100);
        round(&mut congestion, 100);
        assert_eq!(congestion.window(), 18);
    }

    #[test]
    fn light_rejects_that_a_cut_does_not_cure_are_overlooked_for_a_while() {
        let mut congestion = in_avoidance(50);
        round(&mut congestion, 2);
        let windows = [(); 5].map(|()| round(&mut congestion, 2));
        assert!(windows.is_sorted() && windows[4] > 50, "{windows:?}");
    }

    #[test]
    fn growth_is_slow_after_a_cut_and_ends_in_slow_start() {
        let mut congestion = in_avoidance(20);
        let windows: [u64; 56] = core::array::from_fn(|_| round(&mut congestion, 0));
        assert!(windows[10] <= 22 && windows[40] <= 40 && windows[55] == 256, "{windows:?}");
    }

    #[test]
    fn faults_leave_a_usable_window_and_do_not_pace() {
        let mut congestion = Congestion::default();
        for _ in 0..200 {
            congestion.on_sent(Instant::START, ROUND_TRIP);
            congestion.on_resolved();
            congestion.on_fault();
        }
        assert_eq!((congestion.window(), congestion.ready_at()), (4, Some(Instant::START)));
    }

    #[test]
    fn an_outage_is_paced_to_about_a_packet_a_second_and_then_forgotten() {
        let mut congestion = Congestion::default();
        for _ in 0..30 {
            round(&mut congestion, u64::MAX);
        }
        assert!(congestion.is_starved());
        let before = congestion.next_send;
        round(&mut congestion, u64::MAX);
        let gap = congestion.next_send.saturating_duration_since(before).as_millis();
        assert!((660..=1340).contains(&gap), "{gap} ms");
        let windows = [(); 13].map(|()| round(&mut congestion, 0));
        assert!(!congestion.is_starved() && windows[12] > 100, "{windows:?}");
    }
}
