//! The simulator's own behaviour, and the core's under it.

mod seeds;
