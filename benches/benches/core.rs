//! criterion benchmarks of the codecs and the core.

use std::{hint::black_box, time::Instant};

use chacha20::ChaCha12Rng;
use criterion::{Criterion, Throughput};
use ilp_stream_benches::{
    measure::Effort,
    pair::{Pair, start},
    stateless::Stateless,
};
use ilp_stream_core::{
    SharedSecret, StreamId,
    packet::{PacketType, Prepare, btp},
    rand_core::SeedableRng,
    wire::{Frame, Keys, StreamPacket},
};

fn codecs(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("codec");
    let (bytes, mut out) = (Stateless::new().prepare, Vec::new());
    let prepare = Prepare::decode(bytes.clone()).expect("a Prepare");
    let message = btp::Packet::ilp(1, btp::Kind::Message, bytes.clone());
    let packet = StreamPacket::new(
        PacketType::Prepare,
        1000,
        990,
        &[Frame::StreamMoney { stream: StreamId::new(1), shares: 1 }],
    );
    let (framed, plaintext) = (message.to_bytes(), packet.to_vec());
    group.bench_function("decode Prepare", |b| b.iter(|| Prepare::decode(bytes.clone())));
    group.bench_function("decode BTP", |b| b.iter(|| btp::Packet::decode(framed.clone())));
    group.bench_function("decode STREAM", |b| {
        b.iter(|| StreamPacket::decode(black_box(&plaintext)))
    });
    let mut encode = |name: &str, encode: &dyn Fn(&mut Vec<u8>)| {
        group.bench_function(name, |b| {
            b.iter(|| {
                out.clear();
                encode(black_box(&mut out));
            });
        });
    };
    encode("encode Prepare", &|out| prepare.encode(out));
    encode("encode BTP", &|out| message.encode(out));
    encode("encode STREAM", &|out| packet.encode(out));
}

fn envelopes(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("envelope");
    let (keys, mut rng) =
        (Keys::derive(&SharedSecret::new([7; 32])), ChaCha12Rng::seed_from_u64(1));
    for len in [40, Pair::CHUNK_LEN] {
        let plaintext = vec![0; len];
        let envelope = keys.seal(&plaintext, &mut rng);
        group.throughput(Throughput::Bytes(len as u64));
        group.bench_function(format!("seal {len}"), |b| b.iter(|| keys.seal(&plaintext, &mut rng)));
        group.bench_function(format!("open {len}"), |b| {
            b.iter(|| keys.open(&envelope).expect("our envelope"))
        });
    }
}

fn each_packet(criterion: &mut Criterion, name: &str, mut workload: impl FnMut(u64)) {
    criterion.bench_function(name, |b| {
        b.iter_custom(|packets| {
            let start = Instant::now();
            workload(packets);
            start.elapsed()
        });
    });
}

fn receivers(criterion: &mut Criterion) {
    let mut stateless = Stateless::new();
    each_packet(criterion, "receiver/stateless", |packets| stateless.receive(packets));
    let Pair { mut sender, mut receiver, .. } = Pair::new(0, 0);
    criterion.bench_function("receiver/stateful", |b| {
        b.iter_custom(|packets| {
            sender.queue(packets);
            let mut elapsed = std::time::Duration::ZERO;
            // A window at a time, so that reading the clock costs little.
            while let window @ [_, ..] =
                &std::iter::from_fn(|| sender.send()).collect::<Vec<_>>()[..]
            {
                let began = Instant::now();
                let replies: Vec<_> = window
                    .iter()
                    .map(|(id, prepare)| {
                        (*id, receiver.answer(start(), prepare.clone(), ChaCha12Rng::from_rng))
                    })
                    .collect();
                elapsed += began.elapsed();
                replies.into_iter().for_each(|(id, reply)| sender.land(id, reply));
            }
            elapsed
        });
    });
}

fn round_trips(criterion: &mut Criterion) {
    let (streams, connections) = Effort::from_args().pick((10_000, 100_000), (100, 100));
    for (name, streams, connections) in [
        ("money", 0, 0),
        ("money among idle streams", streams, 0),
        ("money among idle connections", 0, connections),
    ] {
        let mut pair = Pair::new(streams, connections);
        each_packet(criterion, &format!("round trip/{name}"), |packets| pair.pay(packets));
    }
    let mut pair = Pair::new(0, 0);
    each_packet(criterion, "round trip/32 KiB of data", |packets| pair.write(packets));
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for benchmarks in [codecs, envelopes, receivers, round_trips] {
        benchmarks(&mut criterion);
    }
    criterion.final_summary();
}
