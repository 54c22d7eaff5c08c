//! The `ilp-stream` command: pay, receive and keep books over Interledger STREAM.
//!
//! ```text
//! cargo install ilp-stream
//! ilp-stream demo
//! ```
//!
//! This crate has no stable Rust API. Programs use `ilp-stream-tokio`, `ilp-stream-smol` or
//! `ilp-stream-async-std`.

mod amount;
mod command;
mod decode;
mod demo;
mod destination;
mod doubts;
mod failure;
mod input;
mod ledger;
mod link;
mod logging;
mod net;
mod output;
mod pay;
mod pipe;
mod receive;
mod settle;
mod signals;
mod sim;
mod table;
mod threads;

#[doc(hidden)]
pub use command::main;
