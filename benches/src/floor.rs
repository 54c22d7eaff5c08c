//! The cryptography that no implementation can skip: the same crates, in place, with keys made
//! ahead where the protocol allows, and no framing, state or allocation.

use std::hint::black_box;

use aes_gcm::{AeadInOut, AesGcm, KeyInit, aead::consts::U12, aes::Aes256Enc};
use chacha20::ChaCha12Rng;
use hmac::{Hmac, Mac};
use ilp_stream_core::{
    rand_core::{Rng, SeedableRng},
    wire::ENVELOPE_LEN,
};
use sha2::{Digest, Sha256};

type Cipher = AesGcm<Aes256Enc, U12>;
type Key = Hmac<Sha256>;

/// The sizes of the envelopes that the measured workload puts on the wire.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sizes {
    /// The Prepare's data.
    pub prepare: usize,
    /// The Fulfill's data.
    pub fulfill: usize,
}

fn key(bytes: &[u8; 32]) -> Key {
    Key::new_from_slice(bytes).expect("HMAC takes any key")
}

fn sign(key: &Key, message: &[u8]) -> [u8; 32] {
    key.clone().chain_update(message).finalize().into_bytes().into()
}

fn seal(cipher: &Cipher, envelope: &mut [u8], rng: &mut ChaCha12Rng) {
    let mut nonce = [0; 12];
    rng.fill_bytes(&mut nonce);
    let (head, text) = envelope.split_at_mut(ENVELOPE_LEN);
    let tag =
        cipher.encrypt_inout_detached((&nonce).into(), &[], text.into()).expect("a short text");
    head[..12].copy_from_slice(&nonce);
    head[12..].copy_from_slice(&tag);
}

fn open(cipher: &Cipher, envelope: &mut [u8]) {
    let (nonce, rest) = envelope.split_first_chunk_mut::<12>().expect("a nonce");
    let (tag, text) = rest.split_first_chunk_mut::<16>().expect("a tag");
    cipher
        .decrypt_inout_detached((&*nonce).into(), &[], text.into(), (&*tag).into())
        .expect("a genuine envelope");
}

/// Both ends of one packet. The sender seals, signs, hashes and opens the reply; the receiver
/// signs, hashes, opens and seals.
pub fn round_trip(sizes: Sizes) -> impl FnMut(u64) {
    let (cipher, fulfillment_key) = (Cipher::new((&[1; 32]).into()), key(&[2; 32]));
    let (mut prepare, mut fulfill) = (vec![0; sizes.prepare], vec![0; sizes.fulfill]);
    let mut rng = ChaCha12Rng::seed_from_u64(1);
    move |packets| {
        for _ in 0..packets {
            seal(&cipher, &mut prepare, &mut rng);
            let expected = sign(&fulfillment_key, &prepare);
            let condition = Sha256::digest(expected);

            let fulfillment = sign(&fulfillment_key, black_box(&prepare));
            assert!(Sha256::digest(fulfillment) == black_box(condition));
            open(&cipher, &mut prepare);
            seal(&cipher, &mut fulfill, &mut rng);

            assert!(black_box(fulfillment) == expected);
            open(&cipher, black_box(&mut fulfill));
        }
    }
}

/// A receiver with no state: it opens the token, derives the secret and both keys, and then
/// does a receiver's half of [`round_trip`].
pub fn stateless(sizes: Sizes, token_len: usize) -> impl FnMut(u64) {
    let mut rng = ChaCha12Rng::seed_from_u64(1);
    let (token_cipher, secret_key) = (Cipher::new((&[1; 32]).into()), key(&[2; 32]));
    let derive = move |token: &[u8]| {
        let secret = key(&sign(&secret_key, token));
        (
            Cipher::new((&sign(&secret, b"ilp_stream_encryption")).into()),
            key(&sign(&secret, b"ilp_stream_fulfillment")),
        )
    };
    let (mut token, mut prepare) = (vec![0; token_len], vec![0; sizes.prepare]);
    seal(&token_cipher, &mut token, &mut rng);
    let (cipher, fulfillment_key) = derive(&token);
    seal(&cipher, &mut prepare, &mut rng);
    let condition = Sha256::digest(sign(&fulfillment_key, &prepare));
    let (mut token_copy, mut prepare_copy, mut fulfill) =
        (token.clone(), prepare.clone(), vec![0; sizes.fulfill]);
    move |packets| {
        for _ in 0..packets {
            token_copy.copy_from_slice(black_box(&token));
            open(&token_cipher, &mut token_copy);
            let (cipher, fulfillment_key) = derive(black_box(&token));
            assert!(Sha256::digest(sign(&fulfillment_key, black_box(&prepare))) == condition);
            prepare_copy.copy_from_slice(&prepare);
            open(&cipher, &mut prepare_copy);
            seal(&cipher, &mut fulfill, &mut rng);
            black_box(&fulfill);
        }
    }
}
