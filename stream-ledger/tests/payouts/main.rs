//! The payout loop, over a connector in memory and servers on loopback.

mod doubts;
mod running;
mod totals;
mod world;
