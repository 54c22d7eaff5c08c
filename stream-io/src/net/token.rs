use std::fmt;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ilpv4_packet::Printable;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use crate::random;

/// The most characters of a peer's text that go into an error.
const MAX_QUOTE: usize = 200;

/// A link's password, hidden from `Debug`.
#[derive(Clone)]
pub(crate) struct Token {
    text: String,
    digest: [u8; 32],
}

impl Token {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { digest: Sha256::digest(&text).into(), text }
    }

    pub(crate) fn random() -> Self {
        Self::new(URL_SAFE_NO_PAD.encode(random::bytes::<24>()))
    }

    pub(crate) fn expose(&self) -> &str {
        &self.text
    }

    /// Compares digests in constant time, which hides the token's length too.
    pub(crate) fn matches(&self, offered: &[u8]) -> bool {
        Self::any_matches(std::slice::from_ref(self), offered)
    }

    /// As [`matches`](Self::matches), in a time that does not tell which of `tokens` it was.
    pub(crate) fn any_matches(tokens: &[Self], offered: &[u8]) -> bool {
        let digest = Sha256::digest(offered);
        let matches = tokens.iter().map(|token| digest[..].ct_eq(&token.digest));
        matches.fold(Choice::from(0), |any, this| any | this).into()
    }

    /// Makes a peer's text fit for an error. Some peers repeat the token that they refuse.
    pub(crate) fn quote_without(&self, text: &[u8]) -> String {
        let mut text = String::from_utf8_lossy(text).into_owned();
        if !self.text.is_empty() {
            text = text.replace(&self.text, "<token>");
        }
        Printable(&text.chars().take(MAX_QUOTE).collect::<String>()).to_string()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}
