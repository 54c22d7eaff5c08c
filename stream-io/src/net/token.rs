use std::fmt;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ilpv4_packet::Printable;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use crate::random;

/// The most characters of a peer's text that go into an error.
const MAX_QUOTE: usize = 200;

/// A shorter token turns up inside ordinary words, so it is hidden only where it stands alone.
const MIN_HIDDEN_IN_WORDS: usize = 6;

/// A link's password, hidden from `Debug`.
#[derive(Clone)]
pub(crate) struct Token {
    text: String,
    digest: [u64; 4],
}

impl Token {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { digest: digest_of(text.as_bytes()), text }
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
        let digest = digest_of(offered);
        let matches = tokens.iter().map(|token| digest[..].ct_eq(&token.digest));
        matches.fold(Choice::from(0), |any, this| any | this).into()
    }

    /// Makes a peer's text fit for an error. Some peers repeat the token that they refuse.
    pub(crate) fn quote_without(&self, text: &[u8]) -> String {
        let text = String::from_utf8_lossy(text);
        let (mut quote, mut quoted_to) = (String::new(), 0);
        let is_long = self.text.len() >= MIN_HIDDEN_IN_WORDS;
        let places = text.match_indices(&self.text).filter(|_| !self.text.is_empty());
        for (start, end) in places.map(|(start, token)| (start, start + token.len())) {
            if is_long
                || !(joins_word(text[..start].chars().rev()) || joins_word(text[end..].chars()))
            {
                quote.extend([&text[quoted_to..start], "<token>"]);
                quoted_to = end;
            }
        }
        quote.push_str(&text[quoted_to..]);
        Printable(&quote.chars().take(MAX_QUOTE).collect::<String>()).to_string()
    }
}

/// In wide words, since a comparison in constant time takes as long for each word.
fn digest_of(token: &[u8]) -> [u64; 4] {
    let digest = Sha256::digest(token);
    let (words, _) = digest.as_chunks();
    std::array::from_fn(|at| u64::from_ne_bytes(words[at]))
}

/// Whether these characters, read away from a match, make it part of a longer word, as in `isn't`.
fn joins_word(neighbours: impl Iterator<Item = char>) -> bool {
    neighbours.take(2).find(|&next| next != '\'').is_some_and(char::is_alphanumeric)
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}
