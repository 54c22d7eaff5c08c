//! Draws the path, and knows what amounts it can carry.

use std::time::Duration;

use ilp_stream_core::{Ratio, packet::Asset};

use super::dice::Dice;
use crate::{Connector, Direction};

/// A drifting rate stays within this many thousandths of where it began.
pub(super) const DRIFT: u64 = 3;

#[derive(Clone, Debug)]
pub(super) struct Route {
    pub(super) connectors: Vec<Connector>,
    pub(super) rates: Vec<Ratio>,
    pub(super) assets: [Asset; 2],
    /// The rate between whole units of the two assets.
    pub(super) price: Ratio,
    pub(super) round_trip: Duration,
    /// Whether every amount arrives as it left.
    pub(super) is_exact: bool,
    /// From this amount on, rounding costs a packet at most 0.25%, in either direction.
    /// Like `packet`, it is in the clients' units.
    pub(super) grain: u64,
    /// An amount that every connector takes in one packet.
    pub(super) packet: u64,
}

pub(super) fn ratio(numerator: u64, denominator: u64) -> Ratio {
    Ratio::new(numerator, denominator).unwrap_or(Ratio::ZERO)
}

/// The terms here are small enough to multiply.
pub(super) fn times(a: Ratio, b: Ratio) -> Ratio {
    ratio(a.numerator() * b.numerator(), a.denominator() * b.denominator())
}

pub(super) fn towards(direction: Direction, forward: Ratio) -> Ratio {
    match direction {
        Direction::Forward => forward,
        Direction::Backward => ratio(forward.denominator(), forward.numerator()),
    }
}

impl Route {
    /// A route that `is_ample` has limits that leave room for packets of a few grains.
    pub(super) fn draw(dice: &mut Dice, drifts: bool, is_ample: bool) -> Self {
        let (hops, converts) = (dice.pick(&[1, 1, 1, 2, 2, 3, 4]), dice.chance(50));
        let mut rates: Vec<_> = (0..hops)
            .map(|_| match converts && dice.chance(70) {
                true => ratio(dice.scaled(1..=60), dice.scaled(1..=60)),
                false => Ratio::ONE,
            })
            .collect();
        let price = rates.iter().copied().fold(Ratio::ONE, times);
        let shift: i8 = dice.pick(&[0, 0, 0, 0, 0, 1, -1, 3, -3, 6, -6]);
        let power = 10u64.pow(shift.unsigned_abs().into());
        let scaled = &mut rates[dice.index(hops)];
        *scaled = times(*scaled, if shift < 0 { ratio(1, power) } else { ratio(power, 1) });

        let code = if price == Ratio::ONE { "USD" } else { "EUR" };
        let mut route = Self {
            connectors: Vec::new(),
            is_exact: !drifts && rates.iter().all(|&rate| rate == Ratio::ONE),
            rates,
            assets: [Asset::new("USD", 6), Asset::new(code, 6u8.saturating_add_signed(shift))],
            price,
            round_trip: Duration::ZERO,
            grain: 1,
            packet: 0,
        };
        if !route.is_exact {
            let unit = |link| towards(Direction::Backward, route.rate_to(link)).mul_ceil(400);
            route.grain = (0..=hops).map(unit).sum();
        }
        route.packet = match is_ample {
            true => route.grain * dice.scaled(4..=4000),
            false => dice.scaled(route.grain.div_ceil(1000)..=route.grain * 4),
        };
        for index in 0..hops {
            let connector = route.draw_connector(dice, index);
            route.connectors.push(connector);
        }
        route
    }

    fn draw_connector(&mut self, dice: &mut Dice, index: usize) -> Connector {
        let delay = Duration::from_micros(dice.scaled(200..=50_000));
        self.round_trip += delay * 2;
        let packet = self.at_link(index, self.packet);
        let mut connector = Connector::new().rate(self.rates[index]).delay(delay);
        let limit = packet + dice.within(0..=packet / 2);
        connector = match dice.within(0..=9) {
            0..=3 => connector.max_packet(limit),
            4..=5 => connector.unstated_max_packet(limit),
            _ => connector,
        };
        let several = packet * dice.scaled(2..=16);
        match dice.within(0..=19) {
            0..=1 => connector.max_in_flight(several),
            2 => connector.liquidity(several, packet * dice.scaled(8..=200)),
            3 => connector.packet_rate(dice.scaled(4..=30), dice.scaled(30..=500)),
            _ => connector,
        }
    }

    fn rate_to(&self, link: usize) -> Ratio {
        self.rates[..link].iter().copied().fold(Ratio::ONE, times)
    }

    /// The worth of `amount` of the clients' units, after `link` connectors.
    pub(super) fn at_link(&self, link: usize, amount: u64) -> u64 {
        self.rate_to(link).mul_ceil(amount)
    }

    /// The same in the units of whoever sends in `direction`.
    pub(super) fn for_sender(&self, direction: Direction, amount: u64) -> u64 {
        self.at_link(if direction == Direction::Forward { 0 } else { self.rates.len() }, amount)
    }

    pub(super) fn rate(&self, direction: Direction) -> Ratio {
        towards(direction, self.rate_to(self.rates.len()))
    }

    /// The most that one more unit in a forward packet can add to what arrives.
    pub(super) fn unit_worth(&self) -> u64 {
        self.rates.iter().fold(1, |worth, rate| rate.mul_ceil(worth))
    }
}
