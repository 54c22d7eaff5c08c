//! End-to-end tests of the built binary.

mod arrivals;
mod decode;
mod failures;
#[cfg(target_os = "linux")]
mod floods;
mod hints;
mod http;
mod javascript;
mod net;
mod node;
mod pay;
mod peer;
mod pipe;
mod process;
mod receive;
mod relogin;
mod shared_tokens;
#[cfg(unix)]
mod signals;
mod standalone;
mod tampering;
#[cfg(unix)]
mod tutorial;
