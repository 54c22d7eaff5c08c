//! Workloads at a usual size and at ten times that, to show that cost grows in proportion.

use chacha20::ChaCha12Rng;
use ilp_stream_core::{
    StreamId,
    packet::{PacketType, Prepare, Reply},
    rand_core::SeedableRng,
    wire::{Frame, Keys, StreamPacket, condition_of},
};

use crate::pair::{Receiver, Sender, start};

/// What grows, its usual size, and a function that builds that much and gives what holds it.
pub type Case = (&'static str, usize, fn(usize) -> Box<dyn std::any::Any>);

/// The things that a peer can have many of.
pub const CASES: [Case; 4] = [
    ("Connections", 2000, connections),
    ("Streams", 2000, streams),
    ("One-byte frames in a packet, in order", 300, |count| frames((0..count as u64).collect())),
    ("One-byte frames in a packet, apart and backwards", 100, |count| {
        frames((1..=count as u64).rev().map(|at| 2 * at).collect())
    }),
];

fn connections(count: usize) -> Box<dyn std::any::Any> {
    let mut receiver = Receiver::new();
    (0..count).for_each(|_| drop(Sender::connect(&mut receiver, 0)));
    Box::new(receiver)
}

fn streams(count: usize) -> Box<dyn std::any::Any> {
    let mut receiver = Receiver::new();
    Box::new((Sender::connect(&mut receiver, count), receiver))
}

fn frames(offsets: Vec<u64>) -> Box<dyn std::any::Any> {
    let mut receiver = Receiver::new();
    let credentials = receiver.issue();
    let keys = Keys::derive(credentials.secret());
    let data = offsets.iter().map(|&offset| Frame::StreamData {
        stream: StreamId::new(1),
        offset,
        data: b"x",
    });
    let frames: Vec<_> = data.chain([Frame::ConnectionNewAddress { address: "" }]).collect();
    let data = keys.seal(
        &StreamPacket::new(PacketType::Prepare, 1, 0, &frames).to_vec(),
        &mut ChaCha12Rng::seed_from_u64(0),
    );
    let prepare = Prepare {
        destination: credentials.address().clone(),
        amount: 0,
        condition: condition_of(&keys.fulfillment(&data)),
        expires_at: start().wall().saturating_add(std::time::Duration::from_secs(30)),
        data,
    };
    let reply = Reply::decode(receiver.answer(start(), prepare.to_bytes(), ChaCha12Rng::from_rng));
    assert!(matches!(reply, Ok(Reply::Fulfill(_))), "{reply:?}");
    Box::new(receiver.without_wire())
}
