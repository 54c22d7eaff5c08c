//! What the conformance tests share.

#[cfg(any(test, doctest))]
mod docs;
mod runtimes;

#[doc(hidden)]
pub use runtimes::{on_async_std, on_simulator, on_smol, on_tokio};

/// `len` bytes in which a lost, repeated or misplaced run shows. `js/pattern.js` makes the same.
pub fn pattern(seed: u32, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len.next_multiple_of(4)];
    for (word, index) in bytes.chunks_exact_mut(4).zip(0_u32..) {
        word.copy_from_slice(&(index ^ (seed << 24)).to_le_bytes());
    }
    bytes.truncate(len);
    bytes
}
