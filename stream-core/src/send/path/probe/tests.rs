//! The probes of a round: which amounts they have, and when they leave.

mod amounts;
mod round;
