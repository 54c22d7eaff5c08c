//! The source of every key and nonce in this crate. It has no seed option on purpose: both ends
//! of a connection share one AES-GCM key, so a repeated seed would repeat nonces.

use std::convert::Infallible;

use rand::rngs::{SysRng, ThreadRng};
use rand_core::{Rng, TryCryptoRng, TryRng, UnwrapErr};

thread_local!(static GENERATOR: ThreadRng = rand::rng());

/// Draws from the calling thread's generator, so a connection needs none of its own.
#[derive(Clone, Copy, Default)]
pub(crate) struct Generator {
    /// Stands in for the first `u32`, from which the core picks where a sender's sequences start.
    /// That is no secret, and it decides the length of packets, so a simulator must choose it.
    pub(crate) first_u32: Option<u32>,
}

impl TryRng for Generator {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.first_u32.take().unwrap_or_else(|| u32::from_le_bytes(bytes())))
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(u64::from_le_bytes(bytes()))
    }

    fn try_fill_bytes(&mut self, out: &mut [u8]) -> Result<(), Infallible> {
        // A ticket may be dropped, and so answered, while its thread's locals are being torn down.
        match GENERATOR.try_with(ThreadRng::clone) {
            Ok(mut generator) => generator.try_fill_bytes(out),
            Err(_) => UnwrapErr(SysRng).try_fill_bytes(out),
        }
    }
}

impl TryCryptoRng for Generator {}

pub(crate) fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    rng().fill_bytes(&mut bytes);
    bytes
}

/// A generator seeded by the operating system, for [`ServerSecret::generate`](crate::ServerSecret::generate),
/// [`ReceiptKey::generate`](crate::ReceiptKey::generate) and the sans-IO core.
pub fn rng() -> impl rand_core::CryptoRng + Copy + Send + Sync + 'static {
    Generator::default()
}
