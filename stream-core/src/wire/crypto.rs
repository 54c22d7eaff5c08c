use alloc::{boxed::Box, vec::Vec};
use core::fmt;

use aes_gcm::{
    AeadInOut, AesGcm, KeyInit,
    aead::{consts::U12, inout::InOutBuf},
    aes::Aes256Enc,
};
use bytes::Bytes;
use hmac::{Hmac, Mac};
use ilpv4_packet::{Condition, Fulfillment};
use rand_core::CryptoRng;
use sha2::{Digest, Sha256};

use crate::SharedSecret;

const NONCE_LEN: usize = 12;

/// What encryption adds to a plaintext: a 12-byte nonce and a 16-byte tag, both in front.
pub const ENVELOPE_LEN: usize = NONCE_LEN + 16;

/// The condition that `fulfillment` fulfils.
#[inline(always)]
pub fn condition_of(fulfillment: &Fulfillment) -> Condition {
    Condition::new(Sha256::digest(fulfillment.as_bytes()).into())
}

/// The keys that one [`SharedSecret`] gives (RFC 29 §5.1.2 and §6.2).
#[derive(Clone)]
pub struct Keys {
    pub(crate) cipher: Cipher,
    fulfillment: KeyedHmac,
}

impl Keys {
    /// Derives the cipher key and the fulfillment key.
    #[inline(always)]
    pub fn derive(secret: &SharedSecret) -> Self {
        let secret = KeyedHmac::new(secret.expose_bytes());
        Self {
            cipher: Cipher::new(&secret.sign(b"ilp_stream_encryption")),
            fulfillment: KeyedHmac::new(&secret.sign(b"ilp_stream_fulfillment")),
        }
    }

    /// Derives them in one place, since they are too large to move about.
    #[inline(never)]
    pub(crate) fn boxed(secret: &SharedSecret) -> Box<Self> {
        Box::new(Self::derive(secret))
    }

    /// Encrypts `plaintext` under a nonce drawn from `rng`.
    pub fn seal(&self, plaintext: &[u8], rng: &mut (impl CryptoRng + ?Sized)) -> Bytes {
        let mut envelope = [&[0; ENVELOPE_LEN], plaintext].concat();
        self.cipher.seal_in_place(&mut envelope, rng);
        envelope.into()
    }

    /// Decrypts `envelope`, if it was sealed with these keys and not changed since.
    pub fn open(&self, envelope: &[u8]) -> Option<Vec<u8>> {
        self.cipher.open(envelope, &mut Scratch::new()).map(Vec::from)
    }

    /// The fulfillment of a Prepare whose data is `envelope`.
    pub fn fulfillment(&self, envelope: &[u8]) -> Fulfillment {
        Fulfillment::new(self.fulfillment.sign(envelope))
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Keys(..)")
    }
}

/// AES-256-GCM in STREAM's envelope. GCM only ever encrypts blocks, hence `Aes256Enc`.
#[derive(Clone)]
pub(crate) struct Cipher(AesGcm<Aes256Enc, U12>);

impl Cipher {
    pub(crate) fn new(key: &[u8; 32]) -> Self {
        Self(AesGcm::new(key.into()))
    }

    /// `envelope` is `ENVELOPE_LEN` spare bytes and then the plaintext.
    pub(crate) fn seal_in_place(&self, envelope: &mut [u8], rng: &mut (impl CryptoRng + ?Sized)) {
        let mut nonce = [0; NONCE_LEN];
        rng.fill_bytes(&mut nonce);
        let (head, text) = envelope.split_at_mut(ENVELOPE_LEN);
        let tag = self.0.encrypt_inout_detached((&nonce).into(), &[], text.into());
        head[..NONCE_LEN].copy_from_slice(&nonce);
        head[NONCE_LEN..].copy_from_slice(&tag.expect("GCM refuses only texts of 64 GiB or more"));
    }

    #[inline(always)]
    pub(crate) fn open<'s>(&self, envelope: &[u8], scratch: &'s mut Scratch) -> Option<&'s [u8]> {
        let (nonce, rest) = envelope.split_first_chunk::<NONCE_LEN>()?;
        let (tag, ciphertext) = rest.split_first_chunk::<16>()?;
        let plaintext = scratch.take(ciphertext.len());
        let text = InOutBuf::new(ciphertext, plaintext).ok()?;
        self.0.decrypt_inout_detached(nonce.into(), &[], text, tag.into()).ok()?;
        Some(plaintext)
    }
}

/// Room for one plaintext. Packets with only money fit on the stack.
pub(crate) struct Scratch {
    small: [u8; 128],
    large: Vec<u8>,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        Self { small: [0; 128], large: Vec::new() }
    }

    pub(crate) fn take(&mut self, len: usize) -> &mut [u8] {
        if len <= self.small.len() {
            return &mut self.small[..len];
        }
        self.large.resize(len, 0);
        &mut self.large
    }
}

/// HMAC-SHA256 with its key already absorbed, which halves the cost of a short message.
#[derive(Clone)]
pub(crate) struct KeyedHmac(Hmac<Sha256>);

impl KeyedHmac {
    pub(crate) fn new(key: &[u8; 32]) -> Self {
        Self(Hmac::new_from_slice(key).expect("HMAC takes a key of any length"))
    }

    #[inline(always)]
    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 32] {
        let mut mac = self.0.clone();
        mac.update(message);
        mac.finalize().into_bytes().into()
    }
}

pub(crate) fn hmac(key: &[u8; 32], message: &[u8]) -> [u8; 32] {
    KeyedHmac::new(key).sign(message)
}
