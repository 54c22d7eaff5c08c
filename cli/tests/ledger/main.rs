//! `ilp-stream receive` and its ledger, as processes. The tests play the connector.
#![cfg(unix)]

mod backups;
mod breaches;
mod contract;
mod crash;
mod creating;
mod doubts;
mod feed;
mod files;
mod harness;
mod hooks;
mod invoice_life;
mod invoices;
mod limits;
mod migration;
mod paying;
mod postgres;
#[expect(dead_code, reason = "the tests of the other commands use the rest")]
#[path = "../cli/process.rs"]
mod process;
mod receiving;
mod secrets;
mod sqlite;
mod upgrading;
