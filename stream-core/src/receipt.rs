//! Receipts (RFC 39): a receiver's signed statement of what a stream has received.

use core::fmt;

use ilpv4_packet::{DecodeError, DecodeErrorKind, oer::Reader};
use rand_core::CryptoRng;
use subtle::ConstantTimeEq;

use crate::{SharedSecret, StreamId, wire::hmac};

const VERSION: u8 = 1;
const BODY_LEN: usize = 26;

/// The nonce and secret that a verifier gives a receiver, and keeps from the sender.
///
/// ```
/// use ilp_stream_core::{ReceiptKey, StreamId};
///
/// let key = ReceiptKey::new([1; 16], [2; 32]);
/// let receipt = key.sign(StreamId::new(1), 500).unwrap();
/// assert_eq!(key.verify(&receipt), Ok(500));
/// assert!(ReceiptKey::new([1; 16], [3; 32]).verify(&receipt).is_err());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReceiptKey {
    nonce: [u8; 16],
    secret: SharedSecret,
}

impl ReceiptKey {
    /// A key from its parts. A nonce must serve one connection only.
    pub fn new(nonce: [u8; 16], secret: [u8; 32]) -> Self {
        Self { nonce, secret: SharedSecret::new(secret) }
    }

    /// Draws a new key.
    pub fn generate(rng: &mut (impl CryptoRng + ?Sized)) -> Self {
        let mut nonce = [0; 16];
        rng.fill_bytes(&mut nonce);
        Self { nonce, secret: SharedSecret::generate(rng) }
    }

    /// The key for `nonce` under a verifier's `seed`. A verifier that derives its keys stores
    /// none: it finds each again from [`Receipt::nonce`].
    pub fn derive(seed: &[u8; 32], nonce: [u8; 16]) -> Self {
        Self::new(nonce, hmac(&hmac(seed, b"receipt_secret"), &nonce))
    }

    /// What tells this connection's receipts from others.
    pub fn nonce(&self) -> &[u8; 16] {
        &self.nonce
    }

    /// The secret itself.
    pub fn expose_secret(&self) -> &[u8; 32] {
        self.secret.expose_bytes()
    }

    /// States that `stream` has received `total`. The format has no room for ids above 255.
    pub fn sign(&self, stream: StreamId, total: u64) -> Option<Receipt> {
        let mut bytes = [VERSION; Receipt::LEN];
        bytes[1..17].copy_from_slice(&self.nonce);
        bytes[17] = stream.get().try_into().ok()?;
        bytes[18..BODY_LEN].copy_from_slice(&total.to_be_bytes());
        let signature = hmac(self.expose_secret(), &bytes[..BODY_LEN]);
        bytes[BODY_LEN..].copy_from_slice(&signature);
        Some(Receipt(bytes))
    }

    /// Checks a receipt and gives its total. Totals are cumulative: credit only the increase
    /// over the best earlier receipt with the same nonce and stream.
    pub fn verify(&self, receipt: &Receipt) -> Result<u64, ReceiptError> {
        if receipt.nonce() != self.nonce {
            return Err(ReceiptError::WrongNonce);
        }
        let (body, signature) = receipt.0.split_at(BODY_LEN);
        let genuine = bool::from(hmac(self.expose_secret(), body).ct_eq(signature));
        genuine.then(|| receipt.total()).ok_or(ReceiptError::WrongSignature)
    }
}

/// Why a receipt proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReceiptError {
    /// It belongs to another connection.
    #[error("the receipt is for another connection")]
    WrongNonce,
    /// It was not signed with this key, or was changed since.
    #[error("the receipt's signature is wrong")]
    WrongSignature,
}

/// A receipt. Its fields are mere claims until [`ReceiptKey::verify`] passes it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Receipt([u8; Self::LEN]);

impl Receipt {
    /// The size of an encoded receipt.
    pub const LEN: usize = 58;

    /// Reads a receipt, without verifying it.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let receipt = Self(*Reader::new(bytes).array("receipt")?);
        match receipt.0[0] {
            VERSION if bytes.len() == Self::LEN => Ok(receipt),
            VERSION => Err(DecodeError::new("receipt", 0, DecodeErrorKind::TooLong(Self::LEN))),
            other => {
                Err(DecodeError::new("receipt version", 0, DecodeErrorKind::UnexpectedValue(other)))
            }
        }
    }

    /// The encoded receipt.
    pub fn as_bytes(&self) -> &[u8; Self::LEN] {
        &self.0
    }

    /// The nonce of the key that signed it.
    pub fn nonce(&self) -> [u8; 16] {
        core::array::from_fn(|at| self.0[1 + at])
    }

    /// The stream that received the money.
    pub fn stream(&self) -> StreamId {
        StreamId::new(self.0[17].into())
    }

    /// All that the stream has received, in the receiver's units.
    pub fn total(&self) -> u64 {
        u64::from_be_bytes(core::array::from_fn(|at| self.0[18 + at]))
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt")
            .field("stream", &self.stream())
            .field("total", &self.total())
            .finish_non_exhaustive()
    }
}
