//! How a packet's money divides among the streams that it names (RFC 29 §5.3.8).

use smallvec::SmallVec;

use crate::{
    StreamId,
    wire::{Frame, StreamPacket},
};

/// One stream's part of a packet's money.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Share {
    /// The stream.
    pub stream: StreamId,
    /// Its part.
    pub amount: u64,
}

/// A packet's money by stream, in order of id and with each stream once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shares(pub(crate) SmallVec<[Share; 1]>);

impl Shares {
    /// Rounds each share down (RFC 29 §5.3.8) and returns what that leaves over.
    /// `None` if the packet names no stream, or gives none a share.
    pub(super) fn divide(amount: u64, packet: &StreamPacket<'_>) -> Option<(Self, u64)> {
        if let [Frame::StreamMoney { stream, shares: 1.. }] = *packet.frames() {
            return Some((Self(SmallVec::from_buf([Share { stream, amount }])), 0));
        }
        Self::divide_among_many(amount, packet)
    }

    fn divide_among_many(amount: u64, packet: &StreamPacket<'_>) -> Option<(Self, u64)> {
        let named = packet.frames().iter().filter_map(|frame| match *frame {
            Frame::StreamMoney { stream, shares } if shares > 0 => {
                Some(Share { stream, amount: shares })
            }
            _ => None,
        });
        let mut shares = Self(named.collect());
        let total: u128 = shares.0.iter().map(|share| u128::from(share.amount)).sum();
        let mut left = amount;
        for share in &mut shares.0 {
            share.amount = (u128::from(amount) * u128::from(share.amount) / total) as u64;
            left -= share.amount;
        }
        shares.0.sort_unstable_by_key(|share| share.stream);
        shares.0.dedup_by(|later, first| {
            let repeats = later.stream == first.stream;
            first.amount += if repeats { later.amount } else { 0 };
            repeats
        });
        // A ticket keeps these, and a peer may have named one stream thousands of times.
        shares.0.shrink_to_fit();
        (total > 0).then_some((shares, left))
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use ilpv4_packet::PacketType;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn shares_add_up_over_all_of_u64(amount: u64, named in prop::collection::vec((1..6u64, any::<u64>(), 0..64u32), 0..8)) {
            let frames: Vec<_> = named.iter().map(|&(id, shares, shift)| Frame::StreamMoney { stream: StreamId::new(id), shares: shares >> shift }).collect();
            let packet = StreamPacket::new(PacketType::Prepare, 1, 0, &frames);
            match Shares::divide(amount, &packet) {
                None => prop_assert!(named.iter().all(|&(_, shares, shift)| shares >> shift == 0)),
                Some((Shares(shares), left)) => {
                    prop_assert_eq!(shares.iter().map(|share| share.amount).sum::<u64>() + left, amount);
                    prop_assert!(left < frames.len() as u64);
                    prop_assert!(shares.is_sorted_by(|a, b| a.stream < b.stream));
                }
            }
        }
    }
}
