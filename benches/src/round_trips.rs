//! The round trips of everyday payments, in virtual time: ours, and those of `@interledger/pay`.
//!
//! Both senders get a price and allow 1% of slippage, and neither is told the receiver's asset.
//! Connectors sit at the far end of the path, so that their Rejects take a whole round trip too.

use std::{cell::Cell, rc::Rc, time::Duration};

use chacha20::ChaCha12Rng;
use ilp_stream_core::{
    Config, Goal, Order, RateFloor, Ratio,
    packet::Asset,
    rand_core::{Rng, SeedableRng},
};
use ilp_stream_sim::{Action, Connector, Network, Receiver};

/// Long enough for the pauses with which `@interledger/pay` paces itself not to dominate.
pub const ROUND_TRIP: Duration = Duration::from_millis(200);
/// Codes, scales, and the worth of a whole unit in millionths of a dollar.
const ASSETS: [(&str, u8, u64); 7] = [
    ("USD", 2, 1_000_000),
    ("USD", 9, 1_000_000),
    ("EUR", 2, 1_094_500),
    ("GBP", 2, 1_271_300),
    ("JPY", 0, 6_725),
    ("ZAR", 2, 54_870),
    ("XRP", 6, 611_900),
];

/// One payment, and the path that it takes.
#[derive(Clone, Debug)]
pub struct Case {
    /// The sender's and the receiver's.
    pub assets: [Asset; 2],
    /// Whole units of the receiver's for one of the sender's.
    pub price: Ratio,
    /// What each connector makes of a base unit.
    pub rates: Vec<Ratio>,
    /// The most that a packet may carry, in the sender's units.
    pub limit: u64,
    /// What is to leave or to arrive.
    pub goal: Goal,
}

fn ratio(numerator: u64, denominator: u64) -> Ratio {
    Ratio::new(numerator, denominator).expect("a denominator")
}

impl Case {
    /// A payment of $5 to $5,000 through one or two connectors, which each keep up to 0.3%. Half of
    /// the paths have a limit, of a fiftieth of the payment up to all of it.
    pub fn draw(seed: u64) -> Self {
        let mut rng = ChaCha12Rng::seed_from_u64(seed);
        let mut below = |bound: u64| rng.next_u64() % bound;
        let links: Vec<_> =
            (0..2 + below(2)).map(|_| ASSETS[below(ASSETS.len() as u64) as usize]).collect();
        let unit = |(_, scale, _): (&str, u8, u64)| 10u64.pow(scale.into());
        let rates = links.windows(2).map(|pair| {
            let price = ratio(pair[0].2 * (10_000 - below(31)), pair[1].2 * 10_000);
            price.times(ratio(unit(pair[1]), unit(pair[0]))).expect("a rate")
        });
        let (rates, from, to) = (rates.collect(), links[0], links[links.len() - 1]);
        let mut scaled = |least: f64, most: f64| {
            least * (most / least).powf(below(1 << 20) as f64 / f64::from(1 << 20))
        };
        let (dollars, packets) = (scaled(5.0, 5000.0), scaled(1.0, 50.0));
        let worth = |link: (&str, u8, u64)| dollars * 1e6 / link.2 as f64 * unit(link) as f64;
        Self {
            assets: [from, to].map(|(code, scale, _)| Asset::new(code, scale)),
            price: ratio(from.2, to.2),
            rates,
            limit: if below(2) == 0 { u64::MAX } else { (worth(from) / packets) as u64 },
            goal: match below(2) {
                0 => Goal::Send(worth(from) as u64),
                _ => Goal::Deliver(worth(to) as u64),
            },
        }
    }

    /// A payment from dollars to euros, both in cents.
    pub fn at_rate(goal: Goal, rate: &str, limit: u64) -> Self {
        let (price, assets) = (rate.parse().expect("a rate"), ["USD", "EUR"]);
        Self { assets: assets.map(|it| Asset::new(it, 2)), price, rates: vec![price], limit, goal }
    }

    /// Its order, which does not name the receiver's asset.
    pub fn order(&self) -> Order {
        Order::from(self.goal).rate_floor(RateFloor::Price(self.price))
    }

    /// From the first Prepare until the last money is answered, unless `order` is refused.
    pub fn round_trips(&self, order: Order) -> Option<f64> {
        let [ours, theirs] = self.assets.clone();
        let mut builder = Network::builder(0)
            .assets(ours, theirs)
            .receiver(Receiver::server(Config::new().receive_max(u64::MAX)))
            .connector(Connector::new().delay(ROUND_TRIP / 2));
        for (&rate, limit) in self.rates.iter().zip([self.limit, u64::MAX]) {
            builder = builder.connector(Connector::new().rate(rate).max_packet(limit));
        }
        let (mut network, last_money) = (builder.build(), Rc::new(Cell::new(Duration::ZERO)));
        let seen = Rc::clone(&last_money);
        network.intercept(move |it| {
            seen.set(if it.is_money() { it.elapsed() } else { seen.get() });
            Action::Pass
        });
        let payer = network.pay(Config::new(), order);
        let report = network.finish_payment(payer, Duration::from_secs(3600)).expect("an end");
        assert!(report.error().is_none() || report.totals().sent == 0, "{self:?}: {report:?}");
        let time = last_money.get() + ROUND_TRIP;
        report.error().is_none().then(|| time.div_duration_f64(ROUND_TRIP))
    }
}
