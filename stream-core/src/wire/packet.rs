use alloc::vec::Vec;

use ilpv4_packet::{
    DecodeError, DecodeErrorKind, PacketType,
    oer::{Reader, Writer},
};
use smallvec::SmallVec;

use super::Frame;

const VERSION: u8 = 1;

/// The plaintext of a STREAM packet (RFC 29 §5.2).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamPacket<'a> {
    packet_type: PacketType,
    sequence: u64,
    amount: u64,
    frames: SmallVec<[Frame<'a>; 2]>,
}

impl<'a> StreamPacket<'a> {
    /// A packet from its parts, which the accessors describe.
    pub fn new(packet_type: PacketType, sequence: u64, amount: u64, frames: &[Frame<'a>]) -> Self {
        Self { packet_type, sequence, amount, frames: frames.into() }
    }

    /// Reads a plaintext, skipping frames of unknown types and any padding.
    #[inline(always)]
    pub fn decode(plaintext: &'a [u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(plaintext);
        let version = reader.u8("STREAM version")?;
        if version != VERSION {
            return Err(DecodeError::new(
                "STREAM version",
                0,
                DecodeErrorKind::UnexpectedValue(version),
            ));
        }
        let packet_type = PacketType::read(&mut reader)?;
        let (sequence, amount) = (reader.var_uint("sequence")?, reader.var_uint("amount")?);
        let frames = match reader.var_uint("frame count")? {
            // A packet with money has one frame, which then need not be moved twice.
            1 => Frame::read(&mut reader)?
                .map_or_else(SmallVec::new, |it| SmallVec::from_buf_and_len([it; 2], 1)),
            count => read_frames(&mut reader, count)?,
        };
        Ok(Self { packet_type, sequence, amount, frames })
    }

    /// Appends the plaintext to `out`.
    pub fn encode(&self, out: &mut impl Writer) {
        write_header(out, self.packet_type, self.sequence, self.amount);
        out.put_var_uint(self.frames.len() as u64);
        self.frames.iter().for_each(|frame| frame.encode(out));
    }

    /// The plaintext, in a new buffer.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut plaintext = Vec::new();
        self.encode(&mut plaintext);
        plaintext
    }

    /// The type of ILP packet that it must travel in.
    pub fn packet_type(&self) -> PacketType {
        self.packet_type
    }

    /// The number that pairs a reply with its Prepare.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// In a Prepare, the least that the receiver may accept. In a reply, what arrived.
    pub fn amount(&self) -> u64 {
        self.amount
    }

    /// The frames, in order.
    pub fn frames(&self) -> &[Frame<'a>] {
        &self.frames
    }
}

fn read_frames<'a>(
    reader: &mut Reader<'a>,
    count: u64,
) -> Result<SmallVec<[Frame<'a>; 2]>, DecodeError> {
    (0..count).filter_map(|_| Frame::read(reader).transpose()).collect()
}

#[inline(always)]
pub(super) fn write_header(
    out: &mut impl Writer,
    packet_type: PacketType,
    sequence: u64,
    amount: u64,
) {
    out.put(&[VERSION, packet_type as u8]);
    out.put_var_uint(sequence);
    out.put_var_uint(amount);
}
