//! Interledger's codecs: OER, addresses, ILPv4, ILDCP and BTP.
//!
//! ```
//! use ilpv4_packet::{Condition, Packet, Prepare, Timestamp};
//!
//! let prepare = Prepare {
//!     destination: "example.alice".parse()?,
//!     amount: 107,
//!     condition: Condition::new([7; 32]),
//!     expires_at: Timestamp::from_unix_millis(1_800_000_000_000),
//!     data: "hello".into(),
//! };
//! let wire = prepare.to_bytes();
//! assert_eq!(Packet::decode(wire)?, Packet::Prepare(prepare));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Nothing here keeps state or needs `std`. Decoding slices the [`Bytes`] that it is given, so
//! a decoded field keeps the whole buffer alive. Encoding is canonical.

#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod address;
mod asset;
pub mod btp;
mod error;
pub mod ildcp;
pub mod oer;
mod packet;
mod reject;
#[cfg(feature = "serde")]
mod stored;
mod text;
mod timestamp;

pub use address::{Address, AddressError};
pub use asset::{Asset, ParseAssetError};
pub use bytes::Bytes;
pub use error::{DecodeError, DecodeErrorKind};
pub use packet::{
    Condition, Fulfill, Fulfillment, MAX_DATA_LEN, MAX_INCOMING_DATA_LEN, MAX_INCOMING_PACKET_LEN,
    Packet, PacketType, Prepare, Reply,
};
pub use reject::{AmountTooLarge, ErrorClass, ErrorCode, Grounds, Reject};
pub use text::Printable;
pub use timestamp::Timestamp;
