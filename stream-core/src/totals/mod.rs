#[cfg(feature = "serde")]
mod stored;

use alloc::{boxed::Box, vec::Vec};

use crate::{Doubt, Error, Receipt, wire::Frame};

/// Where the money of a call, a stream, a connection or a payment stands.
/// All but `delivered` and `assumed` are in base units of the local asset.
///
/// With the `serde` feature they can be stored, to [`resume`](crate::Order::resume) from. Binary
/// formats keep every field but `assumed`, which does not affect what is sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Paid, by the proof of valid fulfillments.
    pub sent: u64,
    /// What the receiver said that `sent` came to, in its units.
    pub delivered: u64,
    /// The part of `delivered` that is a guess. Where a Fulfill's data was unreadable, or a doubt
    /// was settled without an amount, the packet's minimum stands in for the receiver's word.
    pub assumed: u64,
    /// In packets that await a reply.
    pub in_flight: u64,
    /// In packets that got no reply. It may have been paid, and is never sent again.
    pub in_doubt: u64,
    /// Allowed but not sent. It is always zero for a connection and for a fixed delivery.
    pub unsent: u64,
    /// Taken from the peer.
    pub received: u64,
}

impl Totals {
    /// Received less sent.
    pub fn balance(&self) -> i128 {
        i128::from(self.received) - i128::from(self.sent)
    }

    /// All that has left or may have.
    #[inline]
    pub(crate) fn committed(&self) -> u64 {
        self.sent.saturating_add(self.in_flight).saturating_add(self.in_doubt)
    }

    #[inline]
    pub(crate) fn apply(&mut self, movement: Movement) {
        let Movement { amount, was_in_doubt, fate } = movement;
        *(if was_in_doubt { &mut self.in_doubt } else { &mut self.in_flight }) -= amount;
        match fate {
            Fate::Paid { delivered, is_assumed } => {
                self.sent += amount;
                self.delivered = self.delivered.saturating_add(delivered);
                self.assumed = self.assumed.saturating_add(if is_assumed { delivered } else { 0 });
            }
            Fate::InDoubt => self.in_doubt += amount,
            Fate::Unpaid => {}
        }
    }
}

/// What became of one packet's money.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Paid { delivered: u64, is_assumed: bool },
    Unpaid,
    InDoubt,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Movement {
    pub(crate) amount: u64,
    pub(crate) was_in_doubt: bool,
    pub(crate) fate: Fate,
}

/// How a pay, a charge or a payment ended. It has the totals whatever the ending.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub(crate) totals: Totals,
    pub(crate) error: Option<Error>,
    pub(crate) evidence: Evidence,
    pub(crate) doubts: Vec<Doubt>,
}

impl Report {
    pub(crate) fn new(totals: Totals, error: Option<Error>, evidence: Evidence) -> Self {
        Self { totals, error, evidence, doubts: Vec::new() }
    }

    /// The money of this call alone.
    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// Why it did not finish, if it did not.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// The packets that make up `in_doubt`, but for those of an attempt that this one resumed.
    pub fn doubts(&self) -> &[Doubt] {
        &self.doubts
    }

    /// The receipt with the highest total so far on the stream.
    pub fn receipt(&self) -> Option<&Receipt> {
        self.evidence.receipt.as_deref()
    }

    /// What the receiver last said the stream had received, in its units. Like the receipt it
    /// is evidence about money in doubt and settles nothing, since other packets move it too.
    pub fn receiver_total(&self) -> Option<u64> {
        self.evidence.limit.map(|limit| limit.total)
    }
}

/// What the receiver has said about one stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Evidence {
    limit: Option<PeerLimit>,
    pub(crate) receipt: Option<Box<Receipt>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct PeerLimit {
    max: u64,
    total: u64,
}

impl Evidence {
    /// Frames arrive in any order, so only increases count (RFC 29 §4.4.4).
    /// Returns whether the limit rose.
    #[inline]
    pub(crate) fn note(&mut self, frame: &Frame<'_>) -> bool {
        match *frame {
            Frame::StreamMaxMoney { receive_max, total_received, .. } => {
                let limit = self.limit.get_or_insert_default();
                let rose = receive_max > limit.max;
                *limit = PeerLimit {
                    max: limit.max.max(receive_max),
                    total: limit.total.max(total_received),
                };
                return rose;
            }
            Frame::StreamReceipt { stream, receipt } => {
                match (Receipt::decode(receipt), &mut self.receipt) {
                    (Ok(new), Some(best))
                        if new.stream() == stream && new.total() > best.total() =>
                    {
                        **best = new
                    }
                    (Ok(new), None) if new.stream() == stream => self.receipt = Some(Box::new(new)),
                    _ => {}
                }
            }
            _ => {}
        }
        false
    }

    /// What the receiver still takes, given that we know of `delivered`. `None` is no limit.
    #[inline]
    pub(crate) fn room(&self, delivered: u64) -> Option<u64> {
        self.limit.map(|limit| limit.max.saturating_sub(limit.total.max(delivered)))
    }
}
