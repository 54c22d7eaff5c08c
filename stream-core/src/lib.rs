//! Interledger's STREAM protocol (RFC 29) as deterministic state machines. Packets, time and
//! commands go in; packets and events come out. Nothing here does I/O, reads a clock or needs `std`.
//!
//! This program pays a receiver over a link that is a function call:
//!
//! ```
//! use chacha20::ChaCha12Rng;
//! use ilp_stream_core::{packet::{Asset, Timestamp, ildcp::Account}, rand_core::SeedableRng, *};
//!
//! // Fixed seeds are for examples only. Seed from the operating system.
//! let [mut rng, sender_rng] = [1, 2].map(ChaCha12Rng::seed_from_u64);
//! let now = Now::new(Instant::START, Timestamp::from_unix_millis(1_800_000_000_000));
//! let usd = Asset::new("USD", 2);
//!
//! let issuer = Issuer::new(Account::new("test.bob".parse()?, usd.clone()), &ServerSecret::generate(&mut rng));
//! let credentials = issuer.issue(&CredentialOptions::new().tag("invoice-7"), &mut rng)?;
//! let receiver = StatelessReceiver::new(Config::new(), issuer);
//!
//! let mut payment = Payment::new(now, Config::new(), &credentials, usd, Order::deliver(1250), sender_rng);
//! while let Some((id, prepare)) = payment.poll_prepare(now) {
//!     let reply = match receiver.receive(now, &prepare, &mut rng) {
//!         Received::Reply(reply) => reply,
//!         Received::Money(money) => money.decide(now, &Verdict::Accept, &mut rng),
//!     };
//!     payment.handle_reply(now, id, &reply.into());
//! }
//! assert_eq!(payment.totals().delivered, 1250);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Send and receive money and data on streams | [`Connection`] |
//! | Accept such connections | [`Server`] |
//! | Quote and make one payment | [`Payment`] |
//! | Send money that is accounted for after a crash | [`journal`] |
//! | Tell a sender what became of its packets in doubt | [`doubt_query`] |
//! | Receive payments with no state | [`StatelessReceiver`] |
//!
//! The same inputs and the same generator give the same bytes. Any call order is safe, and no
//! input causes a panic.

// The few `#[inline(always)]` are on a money packet's path, where the benchmark shows that they pay.
#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]

extern crate alloc;

mod capacity;
mod config;
mod connection;
mod credentials;
mod doubt;
pub mod doubt_query;
mod error;
pub mod journal;
mod payment;
mod quote;
mod ratio;
mod receipt;
mod receive;
mod refusal;
mod report;
mod room;
mod secret;
mod send;
mod server;
#[cfg(feature = "serde")]
mod stored;
mod time;
mod totals;
pub mod wire;

pub use capacity::Limit;
pub use config::{Config, RateFloor};
pub use connection::{CallId, Connection, Event, Handling, ReplyToken};
pub use credentials::{CredentialOptions, Credentials};
pub use doubt::{Doubt, PrepareId, ReceiverSays, Settlement};
pub use error::Error;
pub use ilpv4_packet as packet;
pub use payment::{Order, Payment, PaymentEvent};
pub use quote::{Goal, Quote};
pub use rand_core;
pub use ratio::{ParseRatioError, Ratio};
pub use receipt::{Receipt, ReceiptError, ReceiptKey};
pub use receive::{
    Examined, Issuer, PacketId, PendingMoney, PendingRoom, Received, RoomQuery, Share,
    StatelessReceiver, Ticket, TicketId, Verdict,
};
pub use refusal::RejectHold;
pub use report::{Report, Stats};
pub use room::{Decline, Room};
pub use secret::{ParseSecretError, ServerSecret, SharedSecret};
pub use send::Outcome;
pub use server::{ConnectionId, Route, Server};
pub use time::{Instant, Now};
pub use totals::Totals;
pub use wire::{CloseCode, StreamId};

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(29);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
