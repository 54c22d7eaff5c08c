//! The `ilp-stream` command: pay, receive and keep books over Interledger STREAM.
//!
//! ```text
//! cargo install ilp-stream
//! ilp-stream demo
//! ```
//!
//! This crate has no stable Rust API. Programs use `ilp-stream-tokio`, `ilp-stream-smol` or
//! `ilp-stream-async-std`.

#[doc(hidden)]
pub mod amount;
#[doc(hidden)]
pub mod failure;
#[doc(hidden)]
pub mod input;
#[doc(hidden)]
pub mod link;
#[doc(hidden)]
pub mod output;
#[doc(hidden)]
pub mod signals;

mod command;
mod decode;
mod demo;
mod destination;
mod ledger;
mod logging;
mod net;
mod pay;
mod pipe;
mod receive;
mod sim;

#[doc(hidden)]
pub use command::main;
