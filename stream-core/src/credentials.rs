use alloc::{boxed::Box, string::String, sync::Arc};
use core::{fmt, str::FromStr};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig, general_purpose::STANDARD},
};
use ilpv4_packet::{Address, Asset, Timestamp};
use rand_core::CryptoRng;
use subtle::ConstantTimeEq;
use zeroize::{Zeroize, Zeroizing};

use crate::ReceiptKey;

macro_rules! secret {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// It is wiped when dropped, compared in constant time, and absent from `Debug` output.
        #[derive(Clone)]
        pub struct $name([u8; 32]);

        impl $name {
            /// Wraps 32 bytes that nobody else can guess.
            pub fn new(bytes: [u8; 32]) -> Self {
                Self(bytes)
            }

            /// Draws a new secret.
            pub fn generate(rng: &mut (impl CryptoRng + ?Sized)) -> Self {
                let mut secret = Self([0; 32]);
                rng.fill_bytes(&mut secret.0);
                secret
            }

            /// The secret itself.
            pub fn expose_bytes(&self) -> &[u8; 32] {
                &self.0
            }

            /// The secret itself, in padded standard base64.
            pub fn to_base64(&self) -> String {
                STANDARD.encode(self.0)
            }
        }

        /// Reads base64 in either alphabet, with or without padding and whitespace.
        impl FromStr for $name {
            type Err = ParseSecretError;

            fn from_str(text: &str) -> Result<Self, ParseSecretError> {
                parse_secret(text).map(Self)
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.0.ct_eq(&other.0).into()
            }
        }

        impl Eq for $name {}

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(concat!(stringify!($name), "(..)"))
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                self.0.zeroize();
            }
        }
    };
}

secret! {
    /// The secret that both ends of one connection hold.
    SharedSecret
}

secret! {
    /// The secret from which a receiver derives every [`SharedSecret`] that it issues.
    ServerSecret
}

/// Text that is not a secret. It never repeats the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseSecretError {
    /// It is not base64.
    #[error("the secret is not base64")]
    NotBase64,
    /// It decodes to this many bytes.
    #[error("the secret is {0} bytes long, and must be 32 (44 characters of base64)")]
    WrongLength(usize),
}

fn parse_secret(text: &str) -> Result<[u8; 32], ParseSecretError> {
    const ANY_PADDING: GeneralPurpose = GeneralPurpose::new(
        &alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    let mut standard = Zeroizing::new([0; 128]);
    let mut len = 0;
    for c in text.chars().filter(|&c| !c.is_whitespace() && c != '\u{feff}') {
        let slot =
            standard.get_mut(len).ok_or(ParseSecretError::WrongLength(text.len() * 3 / 4))?;
        *slot = match c {
            '-' => b'+',
            '_' => b'/',
            other => u8::try_from(other).map_err(|_| ParseSecretError::NotBase64)?,
        };
        len += 1;
    }
    let mut bytes = Zeroizing::new([0; 96]);
    let len = ANY_PADDING
        .decode_slice(&standard[..len], &mut *bytes)
        .map_err(|_| ParseSecretError::NotBase64)?;
    bytes[..len].try_into().map_err(|_| ParseSecretError::WrongLength(len))
}

/// What a sender needs to reach a receiver. Pass it over an encrypted channel only.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    address: Address,
    secret: SharedSecret,
}

impl Credentials {
    /// Credentials that a receiver issued.
    pub fn new(address: Address, secret: SharedSecret) -> Self {
        Self { address, secret }
    }

    /// Where packets go.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// What they are encrypted with.
    pub fn secret(&self) -> &SharedSecret {
        &self.secret
    }
}

/// What a receiver seals into the address of the [`Credentials`] that it issues, and reads back
/// from every packet. Senders can neither read nor change it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CredentialOptions {
    pub(crate) tag: Option<Arc<str>>,
    pub(crate) receipts: Option<Box<ReceiptKey>>,
    pub(crate) asset: Option<Asset>,
    pub(crate) expires_at: Option<Timestamp>,
}

impl CredentialOptions {
    /// No tag, no receipts and no expiry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Labels the money that arrives: with an account or an invoice, say. The address must
    /// still fit in 1,023 characters, which leaves a tag some 600 bytes.
    #[must_use]
    pub fn tag(mut self, tag: &str) -> Self {
        self.tag = (!tag.is_empty()).then(|| tag.into());
        self
    }

    /// Signs a receipt (RFC 39) into every Fulfill with money.
    #[must_use]
    pub fn receipts(mut self, key: ReceiptKey) -> Self {
        self.receipts = Some(Box::new(key));
        self
    }

    /// The asset to tell the sender, where it is not the receiver's own: for a receiver that
    /// serves accounts in several assets.
    #[must_use]
    pub fn asset(mut self, asset: Asset) -> Self {
        self.asset = Some(asset);
        self
    }

    /// Refuses every packet from this moment on.
    #[must_use]
    pub fn expires_at(mut self, moment: Timestamp) -> Self {
        self.expires_at = Some(moment);
        self
    }

    pub(crate) fn has_expired(&self, wall: Timestamp) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= wall)
    }
}
