//! Draws an end's settings, and keeps them for the checks.

use std::time::Duration;

use ilp_stream_core::{Config, RateFloor, Ratio, packet::Asset};

use super::{
    conditions::Conditions,
    dice::Dice,
    route::{Route, ratio, times, towards},
};
use crate::Direction;

#[derive(Clone, Debug)]
pub(super) struct Terms {
    pub(super) rate_floor: RateFloor,
    slippage: Ratio,
    /// The floor in base units, where it follows from the settings alone.
    pub(super) known_floor: Option<Ratio>,
    /// The scale that a price was turned into that floor by.
    peer_scale: u8,
    pub(super) expiry: Duration,
    pub(super) stall: Duration,
    idle: Option<Duration>,
    keepalive: Option<Duration>,
    pub(super) max_in_flight: usize,
    pub(super) max_packet_len: usize,
    padding: bool,
    pub(super) max_packets: u64,
    pub(super) receive_max: u64,
    pub(super) overshoot: u64,
    pub(super) approval: bool,
    pub(super) ticket_timeout: Duration,
    pub(super) max_tickets: usize,
    max_streams: u64,
    stream_window: u64,
    pub(super) connection_window: u64,
    pub(super) send_buffer: usize,
    max_fragments: usize,
}

impl Terms {
    pub(super) fn draw(
        dice: &mut Dice,
        conditions: &Conditions,
        route: &Route,
        direction: Direction,
    ) -> Self {
        let is_harsh = !conditions.is_recoverable;
        let expiry = dice.millis(5_000..=30_000);
        // A job recovers only if it waits out the faults, a lost packet and the longest backoff.
        let patient = conditions.window + expiry * 2 + Duration::from_secs(30);
        let stall = if is_harsh && dice.chance(50) { dice.millis(500..=30_000) } else { patient };
        let idle =
            if is_harsh && dice.chance(25) { dice.millis(1_000..=60_000) } else { patient * 2 };
        let padding = dice.chance(2);
        let slack =
            if route.is_exact || is_harsh { dice.pick(&[0, 1, 5]) } else { dice.pick(&[1, 1, 5]) };
        let has_limit = conditions.allows_limits && dice.chance(70);
        let mut terms = Self {
            rate_floor: RateFloor::Any,
            slippage: Ratio::percent(slack),
            known_floor: None,
            peer_scale: route.assets[usize::from(direction == Direction::Forward)].scale(),
            expiry,
            stall,
            idle: dice.chance(80).then_some(idle),
            keepalive: dice.chance(10).then(|| dice.millis(3_000..=20_000)),
            max_in_flight: dice.rarely(30, 1..=20, 256) as usize,
            max_packet_len: dice.rarely(50, 4096..=16_000, if padding { 4096 } else { 32_767 })
                as usize,
            padding,
            max_packets: dice.rarely(if is_harsh { 4 } else { 0 }, 16..=100, 1 << 31),
            receive_max: if has_limit { 0 } else { u64::MAX },
            overshoot: dice.rarely(15, 1..=1000, 0),
            approval: dice.chance(35),
            ticket_timeout: dice.millis(500..=3_000),
            max_tickets: dice.rarely(20, 1..=8, 1024) as usize,
            max_streams: dice.rarely(30, 1..=4, 10),
            stream_window: dice.rarely(60, 16_384..=40_000, 4 << 20),
            connection_window: dice.rarely(50, 65_536..=100_000, 16 << 20),
            send_buffer: dice.rarely(30, 2_000..=50_000, 4 << 20) as usize,
            max_fragments: dice.rarely(15, 1..=4, 1024) as usize,
        };
        terms.draw_floor(dice, is_harsh, route, direction);
        terms
    }

    fn draw_floor(&mut self, dice: &mut Dice, is_harsh: bool, route: &Route, direction: Direction) {
        let kept = ratio(100 - self.slippage.numerator(), 100);
        let fair = times(route.rate(direction), kept);
        (self.rate_floor, self.known_floor) = match dice.within(0..=19) {
            0 if is_harsh => {
                let greedy = times(route.rate(direction), ratio(dice.scaled(100..=200), 100));
                (RateFloor::Exact(greedy), Some(greedy))
            }
            1 if is_harsh && route.price != Ratio::ONE => (RateFloor::Par, None),
            0..=9 if route.price == Ratio::ONE => (RateFloor::Par, Some(fair)),
            0..=11 => (RateFloor::Price(towards(direction, route.price)), Some(fair)),
            12..=14 => (RateFloor::Exact(fair), Some(fair)),
            15..=18 => (RateFloor::Probed, None),
            _ => (RateFloor::Any, None),
        };
    }

    /// The known floor, for a peer that says it has `asset`. A rogue names one that is not true.
    pub(super) fn floor_towards(&self, asset: &Asset) -> Option<Ratio> {
        match self.rate_floor {
            RateFloor::Par => self.known_floor.filter(|_| asset.code() == "USD"),
            RateFloor::Price(_) => {
                let [stated, real] =
                    [asset.scale(), self.peer_scale].map(|it| 10u64.checked_pow(it.into()));
                self.known_floor?.times(ratio(stated?, real?))
            }
            _ => self.known_floor,
        }
    }

    pub(super) fn config(&self) -> Config {
        Config::new()
            .rate_floor(self.rate_floor)
            .slippage(self.slippage)
            .packet_expiry(self.expiry)
            .stall_timeout(self.stall)
            .idle_timeout(self.idle)
            .keepalive(self.keepalive)
            .max_in_flight(self.max_in_flight)
            .max_packet_len(self.max_packet_len)
            .padding(self.padding)
            .max_packets(self.max_packets)
            .receive_max(self.receive_max)
            .receive_overshoot(self.overshoot)
            .approval(self.approval)
            .ticket_timeout(self.ticket_timeout)
            .max_tickets(self.max_tickets)
            .max_streams(self.max_streams)
            .stream_window(self.stream_window)
            .connection_window(self.connection_window)
            .send_buffer(self.send_buffer)
            .max_fragments(self.max_fragments)
    }
}
