//! What a receiver says about a stream in its replies: its limit, its total and its receipts.

use alloc::boxed::Box;

use crate::{Receipt, wire::Frame};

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

    pub(crate) fn total(&self) -> Option<u64> {
        self.limit.map(|limit| limit.total)
    }

    /// What the receiver still takes, given that we know of `delivered`. `None` is no limit.
    pub(crate) fn room(&self, delivered: u64) -> Option<u64> {
        self.limit.map(|limit| limit.max.saturating_sub(limit.total.max(delivered)))
    }
}
