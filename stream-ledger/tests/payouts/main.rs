//! The payout loop, over a connector in memory and servers on loopback.

mod doubts;
mod fitting;
mod outages;
mod running;
mod totals;
mod world;
