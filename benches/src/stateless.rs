//! The stateless receiver, from a Prepare's bytes to its Fulfill's.

use std::hint::black_box;

use bytes::Bytes;
use chacha20::ChaCha12Rng;
use ilp_stream_core::{
    Config, CredentialOptions, Received, StatelessReceiver, StreamId, Verdict,
    packet::{PacketType, Prepare, Reply},
    rand_core::SeedableRng,
    wire::{Frame, Keys, StreamPacket, condition_of},
};

use crate::{
    floor::Sizes,
    pair::{PACKET_AMOUNT, Wire, issuer, start},
};

/// A receiver and a Prepare for it, under credentials with a tag.
#[derive(Debug)]
pub struct Stateless {
    receiver: StatelessReceiver,
    /// The encoded Prepare.
    pub prepare: Bytes,
    rng: ChaCha12Rng,
    wire: Wire,
    /// The envelopes of the Prepare and its Fulfill.
    pub sizes: Sizes,
    /// The bytes of the token in the address.
    pub token_len: usize,
}

impl Stateless {
    /// Issues the credentials and builds the Prepare.
    pub fn new() -> Self {
        let mut rng = ChaCha12Rng::seed_from_u64(1);
        let credentials = issuer()
            .issue(&CredentialOptions::new().tag("invoice-1234"), &mut rng)
            .expect("a short tag");
        let keys = Keys::derive(credentials.secret());
        let money = Frame::StreamMoney { stream: StreamId::new(1), shares: 1 };
        let data = keys.seal(
            &StreamPacket::new(PacketType::Prepare, 1000, PACKET_AMOUNT, &[money]).to_vec(),
            &mut rng,
        );
        let prepare = Prepare {
            destination: credentials.address().clone(),
            amount: PACKET_AMOUNT,
            condition: condition_of(&keys.fulfillment(&data)),
            expires_at: start().wall().saturating_add(Config::new().get_packet_expiry()),
            data,
        };
        let mut workload = Self {
            receiver: StatelessReceiver::new(Config::new(), issuer()),
            prepare: prepare.to_bytes(),
            rng,
            wire: Wire::default(),
            sizes: Sizes { prepare: prepare.data.len(), fulfill: 0 },
            token_len: credentials.address().last_segment().len() * 3 / 4,
        };
        workload.receive(1);
        workload
    }

    /// Fulfils the Prepare `packets` times.
    pub fn receive(&mut self, packets: u64) {
        let mut received = 0;
        for _ in 0..packets {
            let (now, prepare) = (
                black_box(start()),
                Prepare::decode(black_box(self.prepare.clone())).expect("a Prepare"),
            );
            let Received::Money(money) = self.receiver.receive(now, &prepare, &mut self.rng) else {
                panic!("no money")
            };
            received += money.ticket().amount();
            let Reply::Fulfill(fulfill) = money.decide(now, &Verdict::Accept, &mut self.rng) else {
                panic!("no Fulfill")
            };
            self.sizes.fulfill = fulfill.data.len();
            black_box(self.wire.carry(|out| fulfill.encode(out)));
        }
        assert_eq!(received, packets * PACKET_AMOUNT);
    }
}

impl Default for Stateless {
    fn default() -> Self {
        Self::new()
    }
}
