//! Credentials that need no storage: the address carries an encrypted token, and the shared
//! secret is derived from that token (RFC 29 §4.1).
//!
//! A token's plaintext is a flag byte and then the fields that it flags, in order. The first
//! three are those of `@interledger/stream-receiver`, under the same keys.

use alloc::{string::String, sync::Arc, vec, vec::Vec};
use core::fmt;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ilpv4_packet::{
    Address, Asset, Timestamp,
    ildcp::Account,
    oer::{Reader, Writer},
};
use rand_core::CryptoRng;

use crate::{
    CredentialOptions, Credentials, Error, ReceiptKey, ServerSecret, SharedSecret,
    refusal::Refusal,
    wire::{Cipher, ENVELOPE_LEN, KeyedHmac, Scratch},
};

const HAS_TAG: u8 = 1;
const HAS_RECEIPTS: u8 = 2;
const HAS_ASSET: u8 = 4;
const HAS_EXPIRY: u8 = 8;

/// Issues credentials for one address, and reads them back from any packet.
///
/// Issuers with the same address and secret are interchangeable, across machines and restarts.
/// They also read the credentials that `@interledger/stream-receiver` and the server of
/// `ilp-protocol-stream` issued under that secret.
#[derive(Clone)]
pub struct Issuer {
    account: Account,
    /// The one that issues comes first.
    secrets: Vec<Arc<SecretKeys>>,
}

struct SecretKeys {
    token: Cipher,
    /// `ilp-protocol-stream` encrypts its tokens with the server secret itself.
    legacy_token: Cipher,
    shared_secret: KeyedHmac,
}

/// What a genuine token gives.
pub(crate) struct Grant {
    pub(crate) secret: SharedSecret,
    pub(crate) options: CredentialOptions,
    pub(crate) name: TokenName,
}

/// The first letters and digits of a token's text. They are part of its random nonce, so they name
/// one set of credentials, and a sender cannot choose them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TokenName([u8; 16]);

impl TokenName {
    pub(crate) fn of(text: &[u8]) -> Self {
        let mut name = [b'0'; 16];
        let characters = text.iter().filter(|it| it.is_ascii_alphanumeric());
        name.iter_mut().zip(characters).for_each(|(slot, &character)| *slot = character);
        Self(name)
    }

    pub(crate) fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

impl Issuer {
    /// Issues addresses below `account`'s.
    pub fn new(account: Account, secret: &ServerSecret) -> Self {
        Self { account, secrets: Vec::new() }.with_retired_secret(secret)
    }

    /// Also honours the credentials that were issued under `secret`. Each retired secret adds
    /// a decryption to the packets that are not under the current one.
    #[must_use]
    pub fn with_retired_secret(mut self, secret: &ServerSecret) -> Self {
        let seed = KeyedHmac::new(secret.expose_bytes());
        self.secrets.push(Arc::new(SecretKeys {
            token: Cipher::new(&seed.sign(b"ilp_stream_connection_token")),
            legacy_token: Cipher::new(secret.expose_bytes()),
            shared_secret: KeyedHmac::new(&seed.sign(b"ilp_stream_shared_secret")),
        }));
        self
    }

    /// The receiver's own address and asset.
    pub fn account(&self) -> &Account {
        &self.account
    }

    /// New credentials, for one connection.
    pub fn issue(
        &self,
        options: &CredentialOptions,
        rng: &mut (impl CryptoRng + ?Sized),
    ) -> Result<Credentials, Error> {
        let keys = &self.secrets[0];
        let mut token = vec![0; ENVELOPE_LEN];
        write_options(options, &mut token);
        keys.token.seal_in_place(&mut token, rng);
        let address = self
            .account
            .address()
            .with_suffix(&URL_SAFE_NO_PAD.encode(&token))
            .map_err(|_| Error::TagTooLong)?;
        Ok(Credentials::new(address, SharedSecret::new(keys.shared_secret.sign(&token))))
    }

    /// The tag in `address`, if this issuer made that address and gave it one.
    pub fn tag(&self, address: &Address) -> Option<Arc<str>> {
        self.redeem(address).ok()?.options.tag
    }

    pub(crate) fn token_text<'a>(&self, address: &'a Address) -> Result<&'a [u8], Refusal> {
        address.segment_after(self.account.address()).ok_or(Refusal::UNKNOWN_ADDRESS)
    }

    #[inline(always)]
    pub(crate) fn redeem(&self, address: &Address) -> Result<Grant, Refusal> {
        let text = self.token_text(address)?;
        let (mut token, mut scratch) = (Scratch::new(), Scratch::new());
        let token = token.take(text.len() * 3 / 4);
        URL_SAFE_NO_PAD.decode_slice(text, token).map_err(|_| Refusal::UNREADABLE)?;
        for keys in &self.secrets {
            let options = match keys.token.open(token, &mut scratch) {
                Some(plaintext) => read_options(plaintext),
                None => keys.legacy_token.open(token, &mut scratch).and_then(read_legacy_options),
            };
            if let Some(options) = options {
                return Ok(Grant {
                    secret: SharedSecret::new(keys.shared_secret.sign(token)),
                    options,
                    name: TokenName::of(text),
                });
            }
        }
        Err(Refusal::UNREADABLE)
    }
}

impl fmt::Debug for Issuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Issuer").field("account", &self.account).finish_non_exhaustive()
    }
}

fn write_options(options: &CredentialOptions, out: &mut Vec<u8>) {
    let flags_at = out.len();
    out.push(0);
    if let Some(tag) = &options.tag {
        out[flags_at] |= HAS_TAG;
        out.put_octets(tag.as_bytes());
    }
    if let Some(key) = &options.receipts {
        out[flags_at] |= HAS_RECEIPTS;
        out.put(key.nonce());
        out.put(key.expose_secret());
    }
    if let Some(asset) = &options.asset {
        out[flags_at] |= HAS_ASSET;
        out.put_octets(asset.code().as_bytes());
        out.push(asset.scale());
    }
    if let Some(expiry) = options.expires_at {
        out[flags_at] |= HAS_EXPIRY;
        out.put(&expiry.unix_millis().to_be_bytes());
    }
}

/// Refuses unknown flags: they may stand for a restriction that this version cannot enforce.
#[inline(always)]
fn read_options(plaintext: &[u8]) -> Option<CredentialOptions> {
    let mut reader = Reader::new(plaintext);
    let flags = reader.u8("flags").ok().filter(|&flags| flags < 2 * HAS_EXPIRY)?;
    let mut options = CredentialOptions::new();
    if flags & HAS_TAG != 0 {
        let tag = reader.octets("tag").ok()?;
        // `@interledger/stream-receiver` writes its tags in Latin-1.
        let latin_1 = |_| tag.iter().copied().map(char::from).collect::<String>().into();
        options.tag =
            (!tag.is_empty()).then(|| str::from_utf8(tag).map_or_else(latin_1, Arc::from));
    }
    if flags & HAS_RECEIPTS != 0 {
        options = options
            .receipts(ReceiptKey::new(*reader.array("nonce").ok()?, *reader.array("secret").ok()?));
    }
    if flags & HAS_ASSET != 0 {
        options = options
            .asset(Asset::new(reader.text("asset code").ok()?, reader.u8("asset scale").ok()?));
    }
    if flags & HAS_EXPIRY != 0 {
        options = options.expires_at(Timestamp::from_unix_millis(i64::from_be_bytes(
            *reader.array("expiry").ok()?,
        )));
    }
    Some(options)
}

fn read_legacy_options(plaintext: &[u8]) -> Option<CredentialOptions> {
    let mut reader = Reader::new(plaintext);
    reader.array::<18>("salt").ok()?;
    let options = CredentialOptions::new().tag(reader.text("tag").ok()?);
    Some(
        match (reader.octets("nonce").ok()?.try_into(), reader.octets("secret").ok()?.try_into()) {
            (Ok(nonce), Ok(secret)) => options.receipts(ReceiptKey::new(nonce, secret)),
            _ => options,
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_that_are_not_utf_8_stay_distinct() {
        let tag = |byte| read_options(&[HAS_TAG, 1, byte]).unwrap().tag.unwrap();
        assert_eq!([&*tag(0xe8), &*tag(0xe9)], ["è", "é"]);
    }

    #[test]
    fn every_known_flag_is_read_at_once_and_an_unknown_one_is_refused() {
        let (asset, expiry) = (Asset::new("EUR", 2), Timestamp::from_unix_millis(77));
        let key = ReceiptKey::new([1; 16], [2; 32]);
        let options = CredentialOptions::new().tag("a").receipts(key).asset(asset.clone());
        let mut token = Vec::new();
        write_options(&options.expires_at(expiry), &mut token);
        let read = read_options(&token).unwrap();
        assert_eq!((read.tag.as_deref(), read.receipts.unwrap().nonce()), (Some("a"), &[1; 16]));
        assert_eq!((read.asset, read.expires_at), (Some(asset), Some(expiry)));
        assert!([16, 32, 64, 128].iter().all(|&flags| read_options(&[flags]).is_none()));
    }
}
