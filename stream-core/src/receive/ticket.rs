use alloc::{string::String, sync::Arc, vec::Vec};
use core::{fmt, time::Duration};

use ilpv4_packet::{Asset, Condition, Prepare};
use smallvec::SmallVec;

use crate::{
    CredentialOptions, Instant, Now, SharedSecret, StreamId,
    config::Settings,
    wire::{Frame, StreamPacket, hmac},
};

/// What a ticket's deadline leaves for the Fulfill to travel, where the expiry allows.
const RETURN_TIME: Duration = Duration::from_secs(1);

pub(crate) fn ticket_deadline(now: Now, prepare: &Prepare, config: &Settings) -> Instant {
    let left = prepare.expires_at.saturating_duration_since(now.wall);
    now.instant + (left - RETURN_TIME.min(left / 2)).min(config.ticket_timeout)
}

/// Names a [`Ticket`] within its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TicketId {
    /// First, so that tickets sort by deadline.
    pub(crate) deadline: Instant,
    pub(crate) serial: u64,
}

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
    #[inline]
    pub(crate) fn divide(amount: u64, packet: &StreamPacket<'_>) -> Option<(Self, u64)> {
        if let [Frame::StreamMoney { stream, shares: 1.. }] = *packet.frames() {
            return Some((Self(SmallVec::from_buf([Share { stream, amount }])), 0));
        }
        Self::divide_among_many(amount, packet)
    }

    pub(crate) fn check_receipts(&self, options: &CredentialOptions) -> Result<(), super::Refusal> {
        let fits = options.receipts.is_none() || self.0.iter().all(|it| it.stream.get() <= 255);
        let message = "receipts allow no stream id above 255";
        if fits { Ok(()) } else { Err(super::Refusal { message, ..super::Refusal::OVERFLOW }) }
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
        (total > 0).then_some((shares, left))
    }
}

/// Money that has passed every check and awaits the application's [`Verdict`].
#[derive(Clone, Debug)]
pub struct Ticket {
    pub(crate) id: TicketId,
    pub(crate) amount: u64,
    pub(crate) sequence: u64,
    pub(crate) condition: Condition,
    pub(crate) shares: Shares,
    pub(crate) secret: SharedSecret,
    pub(crate) asset: Asset,
    pub(crate) tag: Option<Arc<str>>,
    pub(crate) receipt_nonce: Option<[u8; 16]>,
    pub(crate) data: Vec<u8>,
}

impl Ticket {
    #[inline]
    pub(crate) fn new(
        id: TicketId,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
        shares: Shares,
        secret: SharedSecret,
        asset: Asset,
        options: &CredentialOptions,
    ) -> Self {
        let data = packet.frames().iter().find_map(|frame| match *frame {
            Frame::StreamData { data, offset: 0, .. } => Some(data.to_vec()),
            _ => None,
        });
        Self {
            id,
            amount: prepare.amount,
            sequence: packet.sequence(),
            condition: prepare.condition,
            shares,
            secret,
            asset,
            tag: options.tag.clone(),
            receipt_nonce: options.receipts.as_ref().map(|key| *key.nonce()),
            data: data.unwrap_or_default(),
        }
    }

    /// What to decide it by.
    pub fn id(&self) -> TicketId {
        self.id
    }

    /// The money, in base units of [`asset`](Self::asset). It is never zero.
    pub fn amount(&self) -> u64 {
        self.amount
    }

    /// The asset of the link that the money arrived on.
    pub fn asset(&self) -> &Asset {
        &self.asset
    }

    /// The money by stream. The parts add up to the amount.
    pub fn shares(&self) -> &[Share] {
        &self.shares.0
    }

    /// The packet's id, as `ilp-protocol-stream` computes it. A sender that reuses credentials
    /// repeats ids with new money, so tell replays by the [`condition`](Self::condition).
    pub fn packet_id(&self) -> PacketId {
        PacketId::derive(&self.secret, self.sequence)
    }

    /// The packet's condition. Only a replay repeats it.
    pub fn condition(&self) -> Condition {
        self.condition
    }

    /// The tag that the credentials were issued with.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// The nonce that receipts carry, if the credentials ask for receipts. Keep receipt totals
    /// by tag, nonce and stream: whoever asks for credentials picks the nonce, and could
    /// otherwise raise another tag's total by paying its own.
    pub fn receipt_nonce(&self) -> Option<&[u8; 16]> {
        self.receipt_nonce.as_ref()
    }

    /// The start of a stream's data, if the packet carries it: a payment's application data.
    pub fn application_data(&self) -> &[u8] {
        &self.data
    }

    /// When the ticket lapses and its packet gets T99.
    pub fn deadline(&self) -> Instant {
        self.id.deadline
    }
}

/// The application's answer to a [`Ticket`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Fulfil the packet. A stateless receiver knows no totals, and so signs no receipt.
    Accept,
    /// Fulfil it, and sign receipts for these totals from the application's own books. They
    /// include this packet.
    AcceptWithTotals(Vec<(StreamId, u64)>),
    /// Reject it with T99. The sender backs off and tries again.
    Defer,
    /// Reject it with F99, as one that the application has booked before. The connection stays.
    Replayed,
    /// Reject it and close the connection. The sender is told this reason.
    Refuse(String),
}

impl Verdict {
    /// Whether it fulfils the packet.
    pub fn is_accept(&self) -> bool {
        matches!(self, Self::Accept | Self::AcceptWithTotals(_))
    }

    pub(crate) fn total_of(&self, stream: StreamId) -> Option<u64> {
        let Self::AcceptWithTotals(totals) = self else { return None };
        totals.iter().find_map(|&(id, total)| (id == stream).then_some(total))
    }
}

/// Names a packet under one shared secret. It displays as hex.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PacketId([u8; 32]);

impl PacketId {
    /// The id of the packet numbered `sequence`. Either end can compute it.
    pub fn derive(secret: &SharedSecret, sequence: u64) -> Self {
        let mut message = *b"ilp_stream_packet_id........";
        message[20..].copy_from_slice(&sequence.to_be_bytes());
        Self(hmac(secret.expose_bytes(), &message))
    }

    /// The 32 bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Display for PacketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for PacketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PacketId({self})")
    }
}

#[cfg(test)]
mod tests {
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
