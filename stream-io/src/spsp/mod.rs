//! SPSP (RFC 9) and payment pointers (RFC 26): how a sender gets STREAM credentials over HTTPS.
//!
//! A sender parses a [`PaymentPointer`] and calls [`query`]. A receiver mounts [`respond`] in its
//! web framework, or runs an [`SpspListener`].

mod client;
mod incoming_payment;
mod listener;
mod pointer;
mod server;

pub use client::{Query, Resolved, query};
/// The version of `http` whose requests and responses [`respond`] uses.
pub use http;
pub use incoming_payment::Received;
pub use listener::{SpspListener, SpspListenerConfig};
pub use pointer::PaymentPointer;
pub use server::{CredentialRequest, Refusal, respond, respond_async};

pub use crate::error::{SpspError, SpspErrorKind};

const MEDIA_TYPE: &str = "application/spsp4+json";
const RECEIPT_NONCE: &str = "receipt-nonce";
const RECEIPT_SECRET: &str = "receipt-secret";
