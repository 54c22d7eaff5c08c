//! The source of every key and nonce in this crate. It has no seed option on purpose: both ends
//! of a connection share one AES-GCM key, so a repeated seed would repeat nonces.

use std::{cell::RefCell, convert::Infallible};

use chacha20::ChaCha12Rng;
use rand_core::{Rng, SeedableRng, TryCryptoRng, TryRng};

thread_local! {
    static GENERATOR: RefCell<ChaCha12Rng> = RefCell::new(seeded_by_os());
}

fn seeded_by_os() -> ChaCha12Rng {
    let mut seed = [0; 32];
    // Nothing can be encrypted safely on a system that has no randomness.
    getrandom::fill(&mut seed).expect("the operating system gave no random bytes");
    ChaCha12Rng::from_seed(seed)
}

/// Draws from the calling thread's generator, so a connection needs no state of its own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ThreadRng;

impl TryRng for ThreadRng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(u32::from_le_bytes(bytes()))
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(u64::from_le_bytes(bytes()))
    }

    fn try_fill_bytes(&mut self, out: &mut [u8]) -> Result<(), Infallible> {
        // A handle may be dropped while its thread's locals are being torn down.
        if GENERATOR.try_with(|generator| generator.borrow_mut().fill_bytes(out)).is_err() {
            seeded_by_os().fill_bytes(out);
        }
        Ok(())
    }
}

impl TryCryptoRng for ThreadRng {}

/// As [`ThreadRng`], but for the first `u32`, from which the core picks where a sender's sequences
/// start. That is no secret, and it decides the length of packets, so a simulator must choose it.
pub(crate) struct SenderRng {
    first_u32: Option<u32>,
}

impl SenderRng {
    pub(crate) fn new(first_u32: u32) -> Self {
        Self { first_u32: Some(first_u32) }
    }
}

impl TryRng for SenderRng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.first_u32.take().map_or_else(|| ThreadRng.try_next_u32(), Ok)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        ThreadRng.try_next_u64()
    }

    fn try_fill_bytes(&mut self, out: &mut [u8]) -> Result<(), Infallible> {
        ThreadRng.try_fill_bytes(out)
    }
}

impl TryCryptoRng for SenderRng {}

pub(crate) fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    ThreadRng.fill_bytes(&mut bytes);
    bytes
}

/// A generator seeded by the operating system, for [`ServerSecret::generate`](crate::ServerSecret::generate),
/// [`ReceiptKey::generate`](crate::ReceiptKey::generate) and the sans-IO core.
pub fn rng() -> impl rand_core::CryptoRng + Copy + Send + Sync + 'static {
    ThreadRng
}
