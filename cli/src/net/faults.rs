//! Faults, drawn at random.

use std::sync::{Mutex, PoisonError};

use chacha20::ChaCha8Rng;
use ilp_stream_tokio::{
    Ratio,
    sans_io::rand_core::{Rng, SeedableRng},
};

use crate::input;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Faults (each a share of packets, as 0.05 or 5%)")]
pub(crate) struct FaultArgs {
    /// Reject these at once, with a temporary code
    #[arg(long, value_name = "F", value_parser = input::share)]
    reject: Option<Ratio>,
    /// Never forward these, and reject them when they expire
    #[arg(long, value_name = "F", value_parser = input::share)]
    drop: Option<Ratio>,
    /// Withhold the Fulfills of these, so that their money is in doubt
    #[arg(long, value_name = "F", value_parser = input::share)]
    lose: Option<Ratio>,
    /// Seeds the choice of packets
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Reject,
    Drop,
    LoseFulfill,
}

pub(super) struct Faults {
    shares: Vec<(Fault, Ratio)>,
    rng: Mutex<ChaCha8Rng>,
}

impl Faults {
    pub(super) fn new(args: &FaultArgs) -> Self {
        let shares = [
            (Fault::Reject, args.reject),
            (Fault::Drop, args.drop),
            (Fault::LoseFulfill, args.lose),
        ];
        let shares = shares.into_iter().filter_map(|(fault, share)| Some((fault, share?)));
        Self { shares: shares.collect(), rng: Mutex::new(ChaCha8Rng::seed_from_u64(args.seed)) }
    }

    /// The fault that strikes the next packet, if any does.
    pub(super) fn draw(&self) -> Option<Fault> {
        let strikes = |share: Ratio| {
            let roll = self.rng.lock().unwrap_or_else(PoisonError::into_inner).next_u32();
            u64::from(roll) < share.mul_floor(1 << 32)
        };
        self.shares.iter().find(|(_, share)| strikes(*share)).map(|(fault, _)| *fault)
    }
}
