//! Payments and transfers over simulated paths, in virtual time.

use std::{task::Poll, time::Duration};

use chacha20::ChaCha12Rng;
use ilp_stream_core::{
    Config, Order,
    packet::{ErrorCode, Reject},
    rand_core::{Rng, SeedableRng},
};
use ilp_stream_sim::{Action, Connector, Event, Network, Receiver};

use crate::pair::PACKET_AMOUNT;

/// The round trip of a path, unless another is named.
pub const ROUND_TRIP: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(3600);

/// A connector with the round trip and the packet limit.
pub fn connector() -> Connector {
    Connector::new().delay(ROUND_TRIP / 2).max_packet(PACKET_AMOUNT)
}

pub(crate) fn network(seed: u64, connector: Connector) -> Network {
    Network::builder(seed)
        .connector(connector)
        .receiver(Receiver::server(Config::new().receive_max(u64::MAX)))
        .build()
}

/// One Prepare in so many gets a Reject with this code, at random.
#[derive(Clone, Copy, Debug)]
pub struct Noise(pub u32, pub ErrorCode);

/// How long 1,000 packets take, from the first probe to the answer to the goodbye.
pub fn thousand_packets(seed: u64, round_trip: Duration, noise: Option<Noise>) -> Duration {
    let mut network = network(seed, connector().delay(round_trip / 2));
    let mut rng = ChaCha12Rng::seed_from_u64(seed);
    network.intercept(move |_| match noise {
        Some(Noise(one_in, code)) if rng.next_u32() % one_in == 0 => {
            Action::Reject(Reject::new(code, ""))
        }
        _ => Action::Pass,
    });
    let payer = network.pay(Config::new(), Order::send(1000 * PACKET_AMOUNT));
    let report = network.finish_payment(payer, PATIENCE).expect("an end");
    assert_eq!((report.error(), report.totals().delivered), (None, 1000 * PACKET_AMOUNT));
    network.elapsed()
}

/// The round trips until the report of `order` is final, and all of its Prepares, over a path that
/// takes it in one packet.
pub fn one_packet(order: Order) -> (u128, u64) {
    let mut network = network(0, connector());
    let (payer, limit) = (network.pay(Config::new(), order), network.now().instant() + PATIENCE);
    while !network.view_payment(payer).expect("a payment").is_final() {
        assert!(!matches!(network.step(limit).expect("no failure"), Poll::Ready(None)));
    }
    let round_trips = network.elapsed().as_millis().div_ceil(ROUND_TRIP.as_millis());
    assert_eq!(network.finish_payment(payer, PATIENCE).expect("an end").error(), None);
    (round_trips, network.payment(payer).stats().prepares())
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
