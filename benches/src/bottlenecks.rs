//! Paths that carry only so much, drawn at random, and how senders use them in virtual time.

use std::{fmt, time::Duration};

use chacha20::ChaCha12Rng;
use ilp_stream_core::{
    Config, Order,
    rand_core::{Rng, SeedableRng},
};
use ilp_stream_sim::{Connector, Direction, EndId, Network};

use crate::{pair::PACKET_AMOUNT, paths};

/// The most packets that a round trip holds. Above 256, a sender's own limit would be the bottleneck.
const MAX_WINDOW: f64 = 200.0;

/// What a bottleneck counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// T04 above an amount in flight.
    InFlight,
    /// T04 above an amount a second.
    Liquidity,
    /// T05 above a number of packets a second.
    PacketRate,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::InFlight, Self::Liquidity, Self::PacketRate];
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::InFlight => "T04 above an amount in flight",
            Self::Liquidity => "T04 above an amount a second",
            Self::PacketRate => "T05 above a number of packets a second",
        })
    }
}

/// A path that carries only so much.
#[derive(Clone, Debug)]
pub struct Bottleneck {
    /// What it counts.
    pub kind: Kind,
    connector: Connector,
    packets_a_second: f64,
}

/// How senders used a [`Bottleneck`], in percent.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// What one sender carried, of what the path can.
    pub carried: f64,
    /// That sender's Prepares that were rejected, probes and start-up included.
    pub rejected: f64,
    /// The part of the money that the lesser of two senders had.
    pub lesser_share: f64,
}

impl Usage {
    /// Whether the senders filled the path, politely, and shared it.
    pub fn is_good(self) -> bool {
        self.carried >= 85.0 && self.rejected <= 15.0 && self.lesser_share >= 35.0
    }
}

impl Bottleneck {
    /// Any kind, over a round trip of 10 to 400 ms, for 3 to 200 packets in flight or 5 to 1,000
    /// a second. A refilling limit holds from three packets to a second's worth.
    pub fn draw(seed: u64) -> Self {
        let mut rng = ChaCha12Rng::seed_from_u64(seed);
        let kind = Kind::ALL[rng.next_u32() as usize % Kind::ALL.len()];
        // Each doubling is as likely as the next.
        let mut between = |least: f64, most: f64| {
            (least * (most / least).powf(f64::from(rng.next_u32()) / f64::from(u32::MAX))).round()
        };
        let round_trip = Duration::from_millis(between(10.0, 400.0) as u64);
        let seconds = round_trip.as_secs_f64();
        let (size, burst) = match kind {
            Kind::InFlight => (between(3.0, (2000.0 * seconds).min(MAX_WINDOW)), 0.0),
            Kind::Liquidity | Kind::PacketRate => {
                let rate = between(5.0, (MAX_WINDOW / seconds).min(1000.0));
                let burst = match kind {
                    Kind::Liquidity => between(rate / 10.0, rate).max(3.0),
                    _ => between(3.0, (rate / 5.0).max(5.0)),
                };
                (rate, burst)
            }
        };
        Self::new(kind, round_trip, size as u64, burst as u64)
    }

    /// `size` is in packets, in flight or a second. A limit that refills holds `burst` of them.
    pub fn new(kind: Kind, round_trip: Duration, size: u64, burst: u64) -> Self {
        let connector = paths::connector().delay(round_trip / 2);
        let (connector, seconds) = match kind {
            Kind::InFlight => {
                (connector.max_in_flight(size * PACKET_AMOUNT), round_trip.as_secs_f64())
            }
            Kind::Liquidity => {
                (connector.liquidity(burst * PACKET_AMOUNT, size * PACKET_AMOUNT), 1.0)
            }
            Kind::PacketRate => (connector.packet_rate(burst, size), 1.0),
        };
        Self { kind, connector, packets_a_second: size as f64 / seconds }
    }

    /// Watches one endless payment for `time`. Then it does the same with two, which start a
    /// second apart.
    pub fn usage(&self, time: Duration) -> Usage {
        let mut network = paths::network(0, self.connector.clone());
        let alone = start_endless(&mut network);
        let [carried] = sent_within(&mut network, [alone], time);
        let books = network.books(Direction::Forward);
        let rejected = 100.0 * books.rejected() as f64 / books.prepares as f64;

        let mut network = paths::network(0, self.connector.clone());
        let first = start_endless(&mut network);
        sent_within(&mut network, [first], Duration::from_secs(1));
        let payers = [first, start_endless(&mut network)];
        let [first, second] = sent_within(&mut network, payers, time);
        let capacity = self.packets_a_second * PACKET_AMOUNT as f64 * time.as_secs_f64();
        Usage {
            carried: 100.0 * carried / capacity,
            rejected,
            lesser_share: 100.0 * first.min(second) / (first + second),
        }
    }
}

fn start_endless(network: &mut Network) -> EndId {
    network.pay(Config::new(), Order::send(1 << 40))
}

/// Runs for `time`, and gives what each payment sent meanwhile.
fn sent_within<const N: usize>(
    network: &mut Network,
    payers: [EndId; N],
    time: Duration,
) -> [f64; N] {
    let sent = |network: &Network| {
        payers.map(|payer| network.view_payment(payer).expect("a payment").totals().sent)
    };
    let before = sent(network);
    network.run_for(time, |_, _| {}).expect("no failure");
    let after = sent(network);
    std::array::from_fn(|at| (after[at] - before[at]) as f64)
}
