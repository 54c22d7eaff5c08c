//! The seeded runtime, and the whole stack's seeds.

mod checks;
mod hosts;
mod seeds;

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
