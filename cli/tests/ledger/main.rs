//! `ilp-stream receive` and its ledger, as processes. The tests play the connector.
#![cfg(unix)]

mod contract;
mod crash;
mod files;
mod harness;
mod limits;
mod paying;
mod postgres;
mod receiving;
mod sqlite;
