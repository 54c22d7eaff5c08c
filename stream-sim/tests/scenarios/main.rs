//! Faults that users of other STREAM implementations have reported, each with its right outcome.
//! The ones that need sockets or tasks are in the `conformance` crate.

mod accounting;
mod believing;
mod closing;
mod every_fault;
mod finishing;
mod flow_control;
mod metering;
mod one_way;
mod ordinary;
mod patience;
mod restarting;
mod retrying;
mod searching;
mod sizing;
mod story;
