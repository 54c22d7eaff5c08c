//! The two kinds of secret, and how they are read from text.

use alloc::string::String;
use core::{fmt, str::FromStr};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig, general_purpose::STANDARD},
};
use rand_core::CryptoRng;
use subtle::ConstantTimeEq;
use zeroize::{Zeroize, Zeroizing};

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
