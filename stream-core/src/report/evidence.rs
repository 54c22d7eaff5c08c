//! What a receiver says about a stream in its replies: its limit, its total and its receipts.

use alloc::boxed::Box;

use crate::{Receipt, room::EVERY_STREAM, wire::Frame};

/// What the receiver has said about one stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Evidence {
    limit: Option<PeerLimit>,
    /// Replies to our Prepares from this sequence on were made after the total was known.
    fresh_from: u64,
    /// Whether the receiver has started over, so that what we delivered may not count any more.
    was_forgotten: bool,
    pub(crate) receipt: Option<Box<Receipt>>,
    offer: Option<Box<Offer>>,
}

/// The [`Room`](crate::Room) that the receiver stated last. Other payers may share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Offer {
    due: u64,
    tolerance: u64,
    /// What our earlier Prepares delivered may have been counted in it. Taking that to be so can
    /// only overstate the room, which the receiver then corrects.
    counts_from: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct PeerLimit {
    max: u64,
    total: u64,
}

impl Evidence {
    /// What a stored report has kept.
    #[cfg(feature = "serde")]
    pub(crate) fn restored(total: Option<u64>, receipt: Option<Box<Receipt>>) -> Self {
        Self {
            limit: total.map(|total| PeerLimit { max: total, total }),
            receipt,
            ..Self::default()
        }
    }

    /// Frames arrive in any order, so only increases count (RFC 29 §4.4.4).
    /// Returns whether the limit rose.
    pub(crate) fn note(&mut self, frame: &Frame<'_>) -> bool {
        match *frame {
            Frame::StreamMaxMoney { receive_max, total_received, .. } => {
                let rose = self.would_rise(frame);
                let limit = self.limit.get_or_insert_default();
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

    /// Looks in a reply for a statement of the room, and returns whether it had one.
    pub(crate) fn note_offer(&mut self, frames: &[Frame<'_>], next_sequence: u64) -> bool {
        let offer = frames.iter().find_map(|frame| match *frame {
            Frame::StreamMaxMoney { stream: EVERY_STREAM, receive_max, total_received: due } => {
                let tolerance = receive_max.checked_sub(due)?;
                Some(Offer { due, tolerance, counts_from: next_sequence })
            }
            _ => None,
        });
        offer.map(|offer| self.offer = Some(Box::new(offer))).is_some()
    }

    /// Our Prepare numbered `sequence` has delivered `amount`.
    pub(crate) fn on_delivered(&mut self, sequence: u64, amount: u64) {
        if let Some(offer) = self.offer.as_mut().filter(|offer| sequence >= offer.counts_from) {
            offer.due = offer.due.saturating_sub(amount);
        }
    }

    /// What is due, if the receiver has stated a room.
    pub(crate) fn due(&self) -> Option<u64> {
        self.offer.as_ref().map(|offer| offer.due)
    }

    pub(crate) fn would_rise(&self, frame: &Frame<'_>) -> bool {
        let known = self.limit.map_or(0, |limit| limit.max);
        matches!(*frame, Frame::StreamMaxMoney { receive_max, .. } if receive_max > known)
    }

    /// Looks at a stated total before it is noted. Returns whether it has gone backwards, which
    /// only a receiver that has forgotten the stream can say. `in_reply_to` is the sequence of our
    /// Prepare, if the frame came in its reply.
    pub(crate) fn has_regressed(
        &mut self,
        total: u64,
        in_reply_to: Option<u64>,
        next_sequence: u64,
    ) -> bool {
        let known = self.total().unwrap_or(0);
        if total > known {
            self.fresh_from = next_sequence;
        }
        total < known && in_reply_to.is_some_and(|sequence| sequence >= self.fresh_from)
    }

    /// The receiver has started over. Its receipts still prove what they did.
    pub(crate) fn forget(&mut self) {
        (self.limit, self.was_forgotten) = (None, true);
    }

    pub(crate) fn total(&self) -> Option<u64> {
        self.limit.map(|limit| limit.total)
    }

    /// What the receiver still takes, given that we know of `delivered`. `None` is no limit.
    pub(crate) fn room(&self, delivered: u64) -> Option<u64> {
        self.room_with(delivered, 0)
    }

    /// As [`room`](Self::room), with up to `slack` of a stated room's tolerance.
    pub(crate) fn room_with(&self, delivered: u64, slack: u64) -> Option<u64> {
        let offered = self.offer.as_ref().map(|offer| match offer.due {
            0 => 0,
            due => due.saturating_add(slack.min(offer.tolerance)),
        });
        let own = self.stream_room(delivered);
        own.zip(offered).map(|(own, offered)| own.min(offered)).or(own).or(offered)
    }

    /// What the stream's own limit leaves.
    pub(crate) fn stream_room(&self, delivered: u64) -> Option<u64> {
        let delivered = if self.was_forgotten { 0 } else { delivered };
        self.limit.map(|limit| limit.max.saturating_sub(limit.total.max(delivered)))
    }
}

#[cfg(test)]
mod tests;
