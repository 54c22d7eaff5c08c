//! Payments and transfers over simulated paths, in virtual time.

use std::{task::Poll, time::Duration};

use chacha20::ChaCha12Rng;
use ilp_stream_core::{
    Config, Order,
    packet::{ErrorCode, Reject},
    rand_core::{Rng, SeedableRng},
};
use ilp_stream_sim::{Action, Connector, Direction, EndId, Event, Network, Receiver};

use crate::pair::PACKET_AMOUNT;

/// The round trip of every path here.
pub const ROUND_TRIP: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(3600);

/// A connector with the round trip and the packet limit.
pub fn connector() -> Connector {
    Connector::new().delay(ROUND_TRIP / 2).max_packet(PACKET_AMOUNT)
}

fn network(seed: u64, connector: Connector) -> Network {
    Network::builder(seed)
        .connector(connector)
        .receiver(Receiver::server(Config::new().receive_max(u64::MAX)))
        .build()
}

/// How long 1,000 packets take, from the first probe to the goodbye, with 5% of Prepares
/// getting `reject` at random.
pub fn thousand_packets(seed: u64, reject: Option<ErrorCode>) -> Duration {
    let (mut network, mut rng) = (network(seed, connector()), ChaCha12Rng::seed_from_u64(seed));
    network.intercept(move |_| match reject {
        Some(code) if rng.next_u32() % 20 == 0 => Action::Reject(Reject::new(code, "")),
        _ => Action::Pass,
    });
    let payer = network.pay(Config::new(), Order::send(1000 * PACKET_AMOUNT));
    let report = network.finish_payment(payer, PATIENCE).expect("an end");
    assert_eq!((report.error(), report.totals().delivered), (None, 1000 * PACKET_AMOUNT));
    network.elapsed()
}

/// How long `len` bytes take, from the connect to their last acknowledgement.
pub fn transfer(len: usize) -> Duration {
    let mut network = network(0, connector());
    let client = network.connect(Config::new());
    let Poll::Ready(Ok(stream)) = network.connection(client).open_stream() else {
        panic!("no first stream")
    };
    let (payload, mut buffer, mut written, mut read) = (vec![7; len], vec![0; 1 << 16], 0, 0);
    let application = |network: &mut Network, event| {
        let Event::Connection(end, _) = event else { return None };
        if end != client {
            while let Poll::Ready(Ok(got @ 1..)) = network.connection(end).read(stream, &mut buffer)
            {
                read += got;
            }
            return None;
        }
        if let Poll::Ready(Ok(taken)) =
            network.connection(client).write(stream, &payload[written..])
        {
            written += taken;
        }
        (written == len && network.connection(client).flush(stream) == Poll::Ready(Ok(())))
            .then_some(())
    };
    network.run_until(PATIENCE, application).expect("an end");
    assert_eq!(read, len);
    network.elapsed()
}

/// A path that carries only so much.
#[derive(Clone, Debug)]
pub struct Bottleneck {
    /// What limits it.
    pub name: String,
    connector: Connector,
    packets_a_second: u64,
}

/// Limits on money in flight, on money a second and on packets a second, each at three sizes.
pub fn bottlenecks() -> Vec<Bottleneck> {
    let in_flight = |packets: u64| Bottleneck {
        name: format!("T04 above {packets} packets' money in flight"),
        connector: connector().max_in_flight(packets * PACKET_AMOUNT),
        packets_a_second: packets * 1000 / ROUND_TRIP.as_millis() as u64,
    };
    let refilling = |rate: u64| Bottleneck {
        name: format!("T04 above {rate} packets' money a second"),
        connector: connector().liquidity(rate * PACKET_AMOUNT, rate * PACKET_AMOUNT),
        packets_a_second: rate,
    };
    let rate_limited = |rate: u64| Bottleneck {
        name: format!("T05 above {rate} packets a second"),
        connector: connector().packet_rate((rate / 50).max(5), rate),
        packets_a_second: rate,
    };
    [[4, 20, 100].map(in_flight), [10, 200, 1000].map(refilling), [10, 200, 1000].map(rate_limited)]
        .concat()
}

/// How senders used a [`Bottleneck`], in percent.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Of what it can carry.
    pub carried: u64,
    /// Of all Prepares, probes and start-up included.
    pub rejected: u64,
    /// The smallest sender's part of the money.
    pub least_share: u64,
}

impl Bottleneck {
    /// Starts `senders` endless payments a second apart, and watches for `time` after the last.
    pub fn usage(&self, senders: usize, time: Duration) -> Usage {
        let mut network = network(0, self.connector.clone());
        let mut payers = Vec::new();
        for earlier in 0..senders {
            network
                .run_for(Duration::from_secs(earlier.min(1) as u64), |_, _| {})
                .expect("no failure");
            payers.push(network.pay(Config::new(), Order::send(1 << 40)));
        }
        let before: Vec<_> = payers.iter().map(|&payer| sent(&network, payer)).collect();
        network.run_for(time, |_, _| {}).expect("no failure");
        let shares: Vec<_> = payers
            .iter()
            .zip(before)
            .map(|(&payer, before)| sent(&network, payer) - before)
            .collect();
        let (total, books) = (shares.iter().sum::<u64>(), network.books(Direction::Forward));
        Usage {
            carried: 100 * total / (self.packets_a_second * PACKET_AMOUNT * time.as_secs()),
            rejected: (100 * books.rejected()).div_ceil(books.prepares),
            least_share: 100 * shares.iter().min().expect("a sender") / total,
        }
    }
}

fn sent(network: &Network, payer: EndId) -> u64 {
    network.view_payment(payer).expect("a payment").totals().sent
}

/// An SVG of one payment's packets in flight, on a path whose liquidity falls and returns.
pub fn plot() -> String {
    const STEP: Duration = Duration::from_millis(10);
    let limit_at = |step: usize| if (150..300).contains(&step) { 60 } else { 160 };
    let (x, y) =
        (|step: usize| 50.0 + step as f64 * 1.4, |packets: usize| 250.0 - packets as f64 * 0.85);
    let mut network = network(0, connector());
    let payer = network.pay(Config::new(), Order::send(10_000 * PACKET_AMOUNT));
    let (mut flights, mut limits) = (String::new(), String::new());
    for step in 0..500 {
        network.change_connector(0, |connector| {
            connector.max_in_flight(limit_at(step) as u64 * PACKET_AMOUNT)
        });
        network.run_for(STEP, |_, _| {}).expect("no failure");
        flights += &format!(
            "{:.0},{:.0} ",
            x(step),
            y(network.view_payment(payer).expect("a payment").packets_in_flight())
        );
        if step % 150 == 0 || step % 150 == 149 || step == 499 {
            limits += &format!("{:.0},{:.0} ", x(step), y(limit_at(step)));
        }
    }
    let seconds = (0..=5).map(|second| {
        format!(
            r#"<text x="{:.0}" y="268" text-anchor="middle">{second} s</text>"#,
            x(second * 100)
        )
    });
    let counts = (0..=5).map(|tick| {
        format!(
            r#"<text x="42" y="{:.0}" text-anchor="end">{}</text>"#,
            y(tick * 50) + 4.0,
            tick * 50
        )
    });
    let labels: String = seconds.chain(counts).collect();
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 770 280" font-family="sans-serif" font-size="12">
<rect width="770" height="280" fill="#fff"/><path d="M50 20V250H750" fill="none" stroke="#888"/>
{labels}
<text x="60" y="16" fill="#1a5fb4">packets in flight</text><text x="180" y="16" fill="#c01c28">packets that the connector has liquidity for</text>
<polyline fill="none" stroke="#c01c28" stroke-dasharray="5 4" points="{limits}"/>
<polyline fill="none" stroke="#1a5fb4" stroke-width="1.5" points="{flights}"/>
</svg>
"##
    )
}
