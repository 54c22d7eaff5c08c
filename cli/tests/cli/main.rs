//! End-to-end tests of the built binary.

mod decode;
mod failures;
mod javascript;
mod net;
mod pay;
mod peer;
mod pipe;
mod process;
mod receive;
#[cfg(unix)]
mod signals;
mod standalone;
mod tampering;
