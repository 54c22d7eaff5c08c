//! Prints the tables of `docs/performance.md` and `docs/stress.md`. Arguments pick sections by name, and `plot`
//! redraws the figure.

use std::time::Duration;

use ilp_stream_benches::{
    bottlenecks::{Bottleneck, Kind, Usage},
    floor, growth,
    measure::{Effort, Workload, fresh_seed, heading, interleaved, median},
    memory,
    pair::Pair,
    paths::{self, Noise},
    stateless::Stateless,
};
use ilp_stream_core::{Order, RateFloor, Ratio, packet::ErrorCode};

const TEN_MIB: usize = 10 << 20;
const NOISES: [(&str, Option<Noise>); 3] = [
    ("1,000 packets", None),
    ("The same with 5% T04", Some(Noise(20, ErrorCode::T04_INSUFFICIENT_LIQUIDITY))),
    ("The same with 5% R00", Some(Noise(20, ErrorCode::R00_TRANSFER_TIMED_OUT))),
];

fn cpu(effort: Effort) {
    let (streams, connections) = effort.pick((10_000, 100_000), (100, 100));
    let [mut money, mut data] = [Pair::new(0, 0), Pair::new(0, 0)];
    let [mut among_streams, mut among_connections] =
        [Pair::new(streams, 0), Pair::new(0, connections)];
    let mut stateless = Stateless::new();
    data.write(4);
    let mut workloads: Vec<(u64, Workload<'_>)> = vec![
        (20_000, Box::new(floor::round_trip(money.sender.sizes))),
        (20_000, Box::new(|packets| money.pay(packets))),
        (20_000, Box::new(|packets| among_streams.pay(packets))),
        (20_000, Box::new(|packets| among_connections.pay(packets))),
        (20_000, Box::new(floor::stateless(stateless.sizes, stateless.token_len))),
        (20_000, Box::new(|packets| stateless.receive(packets))),
        (300, Box::new(floor::round_trip(data.sender.sizes))),
        (300, Box::new(|packets| data.write(packets))),
    ];
    #[cfg(feature = "peers")]
    {
        let (payer, receiver) =
            <(ilp_stream_benches::peers::RustPeer, ilp_stream_benches::peers::RustPeer)>::default();
        workloads.push((2000, Box::new(move |packets| payer.pay(packets))));
        workloads.push((2000, Box::new(move |packets| receiver.receive(packets))));
    }
    let times = interleaved(effort, &mut workloads);
    let [
        money_floor,
        money,
        among_streams,
        among_connections,
        stateless_floor,
        stateless,
        data_floor,
        data,
        ref rust_peer @ ..,
    ] = times[..]
    else {
        unreachable!()
    };
    let speed = |nanos: f64| Pair::CHUNK_LEN as f64 * 1000.0 / nanos;
    heading(&["Work", "Ours", "Floor", "Ratio"]);
    println!(
        "| Money packet, both cores | {money:.0} ns | {money_floor:.0} ns | {:.2} x floor |",
        money / money_floor
    );
    println!(
        "| Stateless receiver, a packet | {stateless:.0} ns | {stateless_floor:.0} ns | {:.2} x floor |",
        stateless / stateless_floor
    );
    println!(
        "| Data, 32 KiB packets | {:.0} MB/s | {:.0} MB/s | {:.0}% of floor |",
        speed(data),
        speed(data_floor),
        100.0 * data_floor / data
    );
    println!(
        "| Money among {streams} idle streams | {among_streams:.0} ns | | {:.2} x one |",
        among_streams / money
    );
    println!(
        "| Money among {connections} idle connections | {among_connections:.0} ns | | {:.2} x one |",
        among_connections / money
    );
    if let &[peer_money, peer_stateless] = rust_peer {
        heading(&["Peer", "Work", "A packet", "Against the floor", "We are faster by"]);
        let row = |peer: &str, work: &str, theirs: f64, floor: f64, ours: f64| {
            println!(
                "| {peer} | {work} | {:.1} µs | {:.1} x | {:.1} x |",
                theirs / 1000.0,
                theirs / floor,
                theirs / ours
            );
        };
        row("interledger-stream", "Money, both ends", peer_money, money_floor, money);
        row("interledger-stream", "Stateless receiver", peer_stateless, stateless_floor, stateless);
        #[cfg(feature = "peers")]
        {
            let javascript = ilp_stream_benches::peers::javascript(effort.pick(500, 10));
            row(
                "ilp-protocol-stream",
                "Money, both ends",
                javascript("stream"),
                money_floor,
                money,
            );
            row("ilp-protocol-stream", "Data, 32 KiB", javascript("data"), data_floor, data);
            row(
                "pay and stream-receiver",
                "Money, both ends",
                javascript("pay"),
                money_floor,
                money,
            );
            row(
                "stream-receiver",
                "Stateless receiver",
                javascript("receiver"),
                stateless_floor,
                stateless,
            );
        }
    }
}

fn memory(effort: Effort) {
    let ((sending, receiving), (server, client)) =
        (memory::allocations_a_packet(), memory::idle_core_bytes());
    heading(&["Memory", "Ours"]);
    println!("| Allocations for a money packet | sender {sending:.2}, receiver {receiving:.2} |");
    println!(
        "| An idle connection with one stream, in the core | server {server} B, client {client} B |"
    );
    let _connections = effort.pick(1000, 10);
    #[cfg(feature = "sockets")]
    println!(
        "| The same with its driver, mean of both ends | {} B |",
        memory::idle_driven_bytes(_connections)
    );
}

fn growth(effort: Effort) {
    heading(&["Ten times as many", "From", "Time", "Memory"]);
    for (name, usual, build) in growth::CASES {
        let sizes = [1, 10].map(|factor| factor * effort.pick(usual, 2));
        let repeated = |size: usize| -> (u64, Workload<'_>) {
            (1, Box::new(move |times| (0..times).for_each(|_| drop(build(size)))))
        };
        let times = interleaved(effort, &mut sizes.map(repeated));
        let bytes = sizes.map(|size| {
            let mut kept = None;
            allocation_counter::measure(|| kept = Some(build(size))).bytes_current as f64
        });
        println!(
            "| {name} | {} | {:.1} x | {:.1} x |",
            sizes[0],
            times[1] / times[0],
            bytes[1] / bytes[0]
        );
    }
}

fn ordinary(_: Effort) {
    heading(&["A payment that fits in one packet", "Round trips", "Prepares"]);
    let unprobed = Order::send(500).rate_floor(RateFloor::Exact(Ratio::percent(99))).no_probe();
    for (name, order) in [
        ("A fixed send", Order::send(500)),
        ("The same with `no_probe`", unprobed),
        ("A fixed delivery in one asset", Order::deliver(500)),
    ] {
        let (round_trips, prepares) = paths::one_packet(order);
        println!("| {name} | {round_trips} | {prepares} |");
    }
}

fn delay(effort: Effort) {
    let first = fresh_seed();
    let slowest = |round_trip, noise| {
        let seeds = first..first + effort.pick(50, 1);
        seeds.map(|seed| paths::thousand_packets(seed, round_trip, noise)).max()
    };
    heading(&["Over a 50 ms round trip", "Virtual time", "Real sockets"]);
    let seconds = |time: Option<Duration>| {
        time.map_or(String::new(), |time| format!("{:.2} s", time.as_secs_f64()))
    };
    for (name, noise) in NOISES {
        let real = real::pay(effort, noise.map(|Noise(_, code)| code));
        println!("| {name} | {} | {} |", seconds(slowest(paths::ROUND_TRIP, noise)), seconds(real));
    }
    let len = effort.pick(TEN_MIB, 100_000);
    println!(
        "| 10 MiB | {} | {} |",
        seconds(Some(paths::transfer(len))),
        seconds(real::write(len))
    );
    heading(&["Over a 200 ms round trip", "Virtual time"]);
    let faults = Some(Noise(5, ErrorCode::T00_INTERNAL_ERROR));
    for (name, noise) in [("1,000 packets", None), ("The same with 20% T00", faults)] {
        println!("| {name} | {} |", seconds(slowest(4 * paths::ROUND_TRIP, noise)));
    }
}

fn manners(effort: Effort) {
    let (first, time) = (fresh_seed(), Duration::from_secs(effort.pick(60, 1)));
    let bottlenecks = (first..first + effort.pick(200, 3)).map(Bottleneck::draw);
    let usages: Vec<_> = bottlenecks.map(|it| (it.kind, it.usage(time))).collect();
    heading(&[
        "Bottleneck",
        "Drawn",
        "Within all three bounds",
        "Carried",
        "Rejected",
        "The lesser share",
    ]);
    for kind in Kind::ALL {
        let usages: Vec<_> = usages.iter().filter(|it| it.0 == kind).map(|it| it.1).collect();
        if usages.is_empty() {
            continue;
        }
        let figure = |part: fn(&Usage) -> f64, worse: fn(f64, f64) -> f64| {
            let (values, worst) = (usages.iter().map(part), usages.iter().map(part).reduce(worse));
            format!("{:.0}% ({:.0}%)", median(values.collect()), worst.expect("a bottleneck"))
        };
        println!(
            "| {kind} | {} | {} | {} | {} | {} |",
            usages.len(),
            usages.iter().filter(|usage| usage.is_good()).count(),
            figure(|it| it.carried, f64::min),
            figure(|it| it.rejected, f64::max),
            figure(|it| it.lesser_share, f64::min),
        );
    }
}

#[cfg(feature = "sockets")]
mod real {
    use ilp_stream_benches::sockets::{self, Conditions, Flush, run_on};

    use super::*;

    pub(super) fn pay(effort: Effort, reject: Option<ErrorCode>) -> Option<Duration> {
        let runtime = ilp_stream_smol::runtime();
        Some(run_on(
            &runtime,
            sockets::pay(
                runtime.clone(),
                effort.pick(1000, 10),
                Conditions { delay: paths::ROUND_TRIP, reject },
            ),
        ))
    }

    pub(super) fn write(len: usize) -> Option<Duration> {
        let runtime = ilp_stream_smol::runtime();
        Some(run_on(
            &runtime,
            sockets::write(
                runtime.clone(),
                len,
                Conditions { delay: paths::ROUND_TRIP, reject: None },
            ),
        ))
    }

    pub(super) fn btp(effort: Effort) {
        const IN_FLIGHT: u64 = 256;
        let packets = effort.pick(100_000, 300);
        let tokio =
            tokio::runtime::Builder::new_multi_thread().enable_all().build().expect("a runtime");
        let runtimes = [
            ("tokio", ilp_stream_tokio::runtime_on(tokio.handle().clone())),
            ("smol", ilp_stream_smol::runtime()),
            ("async-std", ilp_stream_async_std::runtime()),
        ];
        heading(&[
            "Round trips a second",
            "Bare echo, flushed in batches",
            "Bare echo, flushed singly",
            "BTP",
            "A payment over BTP",
        ]);
        for (name, runtime) in runtimes {
            let round = |_| {
                let bare = |flush| {
                    run_on(&runtime, sockets::bare_echo(runtime.clone(), packets, IN_FLIGHT, flush))
                };
                let payment =
                    run_on(&runtime, sockets::pay(runtime.clone(), packets, Conditions::default()));
                [
                    bare(Flush::EachBatch),
                    bare(Flush::EachMessage),
                    run_on(&runtime, sockets::btp_echo(runtime.clone(), packets, IN_FLIGHT)),
                    packets as f64 / payment.as_secs_f64(),
                ]
            };
            let rounds: Vec<_> = (0..effort.pick(7, 1)).map(round).collect();
            let [batched, single, btp, payment] = std::array::from_fn(|column| {
                median(rounds.iter().map(|round| round[column]).collect())
            });
            let against = |rate: f64| {
                format!(
                    "{:.0}k ({:.0}%, {:.0}%)",
                    rate / 1000.0,
                    100.0 * rate / batched,
                    100.0 * rate / single
                )
            };
            println!(
                "| {name} | {:.0}k | {:.0}k | {} | {} |",
                batched / 1000.0,
                single / 1000.0,
                against(btp),
                against(payment)
            );
        }
    }
}

#[cfg(not(feature = "sockets"))]
mod real {
    use super::*;

    pub(super) fn pay(_: Effort, _: Option<ErrorCode>) -> Option<Duration> {
        None
    }

    pub(super) fn write(_: usize) -> Option<Duration> {
        None
    }

    pub(super) fn btp(_: Effort) {
        println!("\nThe BTP rows need the `sockets` feature.");
    }
}

fn main() {
    let picked: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let sections = [
        ("cpu", cpu as fn(Effort)),
        ("memory", memory),
        ("growth", growth),
        ("ordinary", ordinary),
        ("delay", delay),
        ("manners", manners),
        ("btp", real::btp),
    ];
    for (name, section) in sections {
        if picked.is_empty() || picked.iter().any(|picked| picked == name) {
            section(Effort::from_args());
        }
    }
    if picked.iter().any(|picked| picked == "plot") {
        std::fs::write(
            concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/packets-in-flight.svg"),
            paths::plot(),
        )
        .expect("a writable docs folder");
    }
}
