//! Interledger STREAM.

#![no_std]

extern crate alloc;

mod config;
mod credentials;
mod error;
mod ratio;
mod receipt;
mod time;
mod totals;
pub mod wire;

pub use config::{Config, RateFloor};
pub use credentials::{
    CredentialOptions, Credentials, ParseSecretError, ServerSecret, SharedSecret,
};
pub use error::Error;
pub use ilpv4_packet as packet;
pub use rand_core;
pub use ratio::{ParseRatioError, Ratio};
pub use receipt::{Receipt, ReceiptError, ReceiptKey};
pub use time::{Instant, Now};
pub use totals::{Report, Totals};
pub use wire::{CloseCode, StreamId};
