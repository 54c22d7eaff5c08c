//! Builds outgoing packets in the buffer that they are then encrypted in.

use alloc::{boxed::Box, vec::Vec};

use bytes::Bytes;
use ilpv4_packet::{
    Condition, PacketType,
    oer::{Writer, octets_len, var_uint_len},
};
use rand_core::CryptoRng;

use super::{
    Cipher, ENVELOPE_LEN, Frame, Keys, StreamId, frame::STREAM_DATA, packet::write_header,
};
use crate::SharedSecret;

const INLINE_LEN: usize = 96;

/// A packet under construction. Frames that do not fit are refused.
pub(crate) struct Draft {
    buffer: Buffer,
    /// Where the frame count's one digit lies.
    count_at: usize,
    frames: u8,
    capacity: usize,
}

impl Draft {
    /// `capacity` bounds the whole envelope.
    #[inline(always)]
    pub(crate) fn new(
        packet_type: PacketType,
        sequence: u64,
        amount: u64,
        capacity: usize,
    ) -> Self {
        let mut header = Header { bytes: [0; INLINE_LEN], len: ENVELOPE_LEN };
        write_header(&mut header, packet_type, sequence, amount);
        header.put_var_uint(0);
        let buffer = Buffer { inline: header.bytes, len: header.len, heap: Vec::new() };
        Self { buffer, count_at: header.len - 1, frames: 0, capacity }
    }

    /// Whether `frames` more frames, of `len` bytes together, fit.
    pub(crate) fn has_room(&self, frames: u8, len: usize) -> bool {
        self.frames.checked_add(frames).is_some() && len <= self.room()
    }

    pub(crate) fn room(&self) -> usize {
        self.capacity.saturating_sub(self.buffer.len)
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, frame: Frame<'_>) {
        if self.has_room(1, frame.encoded_len()) {
            frame.encode(&mut self.buffer);
            self.frames += 1;
        }
    }

    /// Adds a StreamData frame from the two halves of a ring. The caller has checked the room.
    pub(crate) fn push_data(&mut self, stream: StreamId, offset: u64, halves: [&[u8]; 2]) {
        let len = halves[0].len() + halves[1].len();
        self.buffer.put(&[STREAM_DATA]);
        self.buffer.put_length(var_uint_len(stream.get()) + var_uint_len(offset) + octets_len(len));
        self.buffer.put_var_uint(stream.get());
        self.buffer.put_var_uint(offset);
        self.buffer.put_length(len);
        self.buffer.put(halves[0]);
        self.buffer.put(halves[1]);
        self.frames += 1;
    }

    /// Fills the packet to its capacity with zeros.
    pub(crate) fn pad(&mut self) {
        self.buffer.put(&alloc::vec![0; self.room()]);
    }

    #[inline(always)]
    pub(crate) fn seal(&mut self, cipher: &Cipher, rng: &mut (impl CryptoRng + ?Sized)) -> Bytes {
        let Buffer { inline, len, heap } = &mut self.buffer;
        let envelope = inline.get_mut(..*len).unwrap_or(heap);
        envelope[self.count_at] = self.frames;
        cipher.seal_in_place(envelope, rng);
        if *len <= INLINE_LEN {
            Bytes::copy_from_slice(envelope)
        } else {
            core::mem::take(heap).into()
        }
    }
}

/// The start of a draft. It always fits, and with no way to spill it is built where it will stay.
struct Header {
    bytes: [u8; INLINE_LEN],
    len: usize,
}

impl Writer for Header {
    #[inline(always)]
    fn put_first(&mut self, bytes: &[u8; 9], len: usize) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += len;
    }

    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }
}

/// Stays on the stack while small, so that a money packet costs one allocation of exact size.
struct Buffer {
    inline: [u8; INLINE_LEN],
    len: usize,
    heap: Vec<u8>,
}

impl Buffer {
    #[cold]
    fn put_on_heap(&mut self, bytes: &[u8]) {
        if self.heap.is_empty() {
            self.heap.reserve(self.len + bytes.len() + 2 * INLINE_LEN);
            self.heap.extend_from_slice(&self.inline[..self.len]);
        }
        self.heap.extend_from_slice(bytes);
    }
}

impl Writer for Buffer {
    #[inline(always)]
    fn put_first(&mut self, bytes: &[u8; 9], len: usize) {
        match self.inline.get_mut(self.len..).and_then(<[u8]>::first_chunk_mut) {
            Some(slot) => {
                *slot = *bytes;
                self.len += len;
            }
            None => self.put(&bytes[..len]),
        }
    }

    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        match self.inline.get_mut(self.len..self.len + bytes.len()) {
            Some(slot) => slot.copy_from_slice(bytes),
            None => self.put_on_heap(bytes),
        }
        self.len += bytes.len();
    }
}

/// One end's keys and generator, and the count of packets that it has encrypted.
pub(crate) struct Sealer {
    secret: SharedSecret,
    /// They take half a kilobyte, so an idle connection derives them again when it needs them.
    keys: Option<Box<Keys>>,
    rng: Box<dyn CryptoRng + Send>,
    sealed: u64,
}

impl Sealer {
    pub(crate) fn new(secret: &SharedSecret, rng: impl CryptoRng + Send + 'static) -> Self {
        Self { secret: secret.clone(), keys: None, rng: Box::new(rng), sealed: 0 }
    }

    /// `keys` are those of its secret, which the caller has derived already.
    pub(crate) fn with_keys(self, keys: Box<Keys>) -> Self {
        Self { keys: Some(keys), ..self }
    }

    pub(crate) fn keys(&mut self) -> &Keys {
        self.keys.get_or_insert_with(|| Keys::boxed(&self.secret))
    }

    pub(crate) fn trim(&mut self) {
        self.keys = None;
    }

    pub(crate) fn seal(&mut self, draft: &mut Draft, padded: bool) -> Bytes {
        if padded {
            draft.pad();
        }
        self.sealed += 1;
        let keys = self.keys.get_or_insert_with(|| Keys::boxed(&self.secret));
        draft.seal(&keys.cipher, &mut *self.rng)
    }

    pub(crate) fn sealed(&self) -> u64 {
        self.sealed
    }

    pub(crate) fn random_u32(&mut self) -> u32 {
        self.rng.next_u32()
    }

    /// A condition that nobody can fulfil (RFC 29 §6.1).
    pub(crate) fn random_condition(&mut self) -> Condition {
        let mut bytes = [0; 32];
        self.rng.fill_bytes(&mut bytes);
        Condition::new(bytes)
    }
}
