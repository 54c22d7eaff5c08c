//! Draws a path between real kinds of asset, and knows exactly what it does to each amount.

use std::time::Duration;

use ilp_stream_core::{Goal, Ratio, Totals, packet::Asset};

use crate::{
    Connector, Direction,
    planning::MILLION,
    scenario::{dice::Dice, route::ratio},
};

/// Codes, and the worth of a whole unit in millionths of a dollar.
const CURRENCIES: [(&str, u64); 5] =
    [("USD", 1_000_000), ("EUR", 1_086_400), ("JPY", 6_713), ("XRP", 523_700), ("MXN", 58_310)];
const END_SCALES: [u8; 9] = [0, 2, 2, 3, 4, 6, 6, 9, 9];
/// Between connectors, cents are the usual.
const MIDDLE_SCALES: [u8; 6] = [0, 2, 2, 2, 6, 9];
/// What one connector keeps, in hundredths of a percent.
const SPREADS: [u64; 7] = [0, 0, 1, 10, 10, 20, 50];

#[derive(Clone, Debug)]
pub(super) struct Market {
    pub(super) connectors: Vec<Connector>,
    rates: Vec<Ratio>,
    pub(super) assets: [Asset; 2],
    /// Between whole units of the two ends' assets, before any spread.
    pub(super) price: Ratio,
    /// The most that one packet can carry.
    pub(super) limit: u64,
    /// The least that delivers anything.
    pub(super) grain: u64,
    /// Whether the connectors round to the nearest unit, and not down.
    pub(super) rounds_to_nearest: bool,
    pub(super) round_trip: Duration,
}

impl Market {
    pub(super) fn draw(dice: &mut Dice) -> Self {
        let (hops, converts) = (dice.within(1..=4) as usize, dice.chance(60));
        let mut currency = dice.pick(&CURRENCIES);
        let links: Vec<_> = (0..=hops)
            .map(|link| {
                if converts && link > 0 && dice.chance(60) {
                    currency = dice.pick(&CURRENCIES);
                }
                (
                    currency,
                    dice.pick(if link % hops == 0 { &END_SCALES[..] } else { &MIDDLE_SCALES }),
                )
            })
            .collect();
        let rates = links.windows(2).map(|pair| {
            let [((_, from), from_scale), ((_, to), to_scale)] = [pair[0], pair[1]];
            let price = ratio(from * (10_000 - dice.pick(&SPREADS)), to * 10_000);
            price
                .times(ratio(10u64.pow(to_scale.into()), 10u64.pow(from_scale.into())))
                .unwrap_or(Ratio::ONE)
        });
        let ends = [links[0], links[hops]];
        let mut market = Self {
            connectors: Vec::new(),
            rates: rates.collect(),
            assets: ends.map(|((code, _), scale)| Asset::new(code, scale)),
            price: ratio(ends[0].0.1, ends[1].0.1),
            limit: u64::MAX,
            grain: 0,
            rounds_to_nearest: dice.chance(10),
            round_trip: Duration::ZERO,
        };
        for &rate in &market.rates {
            let delay = Duration::from_micros(dice.scaled(500..=100_000));
            let connector = Connector::new().rate(rate).delay(delay);
            market.round_trip += 2 * delay;
            market.connectors.push(match market.rounds_to_nearest {
                true => connector.round_to_nearest(),
                false => connector,
            });
        }
        market.grain = market.cost(1);
        // From a limit that barely lets a unit through, to one that rounding does not matter to.
        let packet = market.grain * dice.scaled(1..=20_000);
        for link in 0..hops {
            let limit = market.convert_to(link, packet + dice.within(0..=packet));
            if dice.chance(45) {
                market.limit = market.limit.min(market.cost_at(link, limit + 1) - 1);
                let connector = market.connectors[link].clone();
                market.connectors[link] = match dice.chance(80) {
                    true => connector.max_packet(limit),
                    false => connector.unstated_max_packet(limit),
                };
            }
        }
        market
    }

    fn convert_to(&self, link: usize, amount: u64) -> u64 {
        let forward = |amount, connector: &Connector| connector.convert(Direction::Forward, amount);
        self.connectors[..link].iter().fold(amount, forward)
    }

    fn cost_at(&self, link: usize, arriving: u64) -> u64 {
        let back = |arriving: u64, rate: &Ratio| {
            let denominator = u128::from(rate.denominator());
            let half = if self.rounds_to_nearest { denominator / 2 } else { 0 };
            let needed = (u128::from(arriving) * denominator).saturating_sub(half);
            needed.div_ceil(rate.numerator().into()).try_into().unwrap_or(u64::MAX)
        };
        self.rates[..link].iter().rev().fold(arriving, back)
    }

    /// What a packet of `amount` delivers.
    pub(super) fn convert(&self, amount: u64) -> u64 {
        self.convert_to(self.rates.len(), amount)
    }

    /// The least packet that delivers `arriving`.
    pub(super) fn cost(&self, arriving: u64) -> u64 {
        self.cost_at(self.rates.len(), arriving)
    }

    /// What `amount` would deliver if nothing were lost to rounding, or a little more.
    pub(super) fn worth(&self, amount: u64) -> u64 {
        self.rate().mul_floor(amount)
    }

    /// The most that any split of a payment delivers. One that is rounded up can gain much.
    pub(super) fn most_arriving(&self, goal: Goal) -> u64 {
        match goal {
            Goal::Send(_) if self.rounds_to_nearest => u64::MAX,
            Goal::Send(amount) => self.worth(amount),
            Goal::Deliver(amount) => amount + self.unit_worth() - 1,
        }
    }

    /// By how much a payment did worse than one packet would without a limit, in millionths.
    pub(super) fn loss(&self, goal: Goal, totals: Totals) -> u64 {
        let (actual, best) = match goal {
            Goal::Send(amount) => (totals.delivered, self.convert(amount)),
            Goal::Deliver(amount) => (self.cost(amount), totals.sent),
        };
        ratio(best.saturating_sub(actual), best).mul_floor(MILLION)
    }

    /// The product of the rates, rounded up.
    pub(super) fn rate(&self) -> Ratio {
        self.rates
            .iter()
            .try_fold(Ratio::ONE, |product, &rate| product.times(rate))
            .unwrap_or(Ratio::ZERO)
    }

    /// The most that one more unit in a packet can add to what arrives.
    pub(super) fn unit_worth(&self) -> u64 {
        self.rates.iter().fold(1, |worth, rate| rate.mul_ceil(worth))
    }
}
