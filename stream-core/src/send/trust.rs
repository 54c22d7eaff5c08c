//! Whether the path still delivers what it is paid for (money rule 9).
//!
//! A packet's minimum protects the sender only if the receiver enforces it, and some do not:
//! `@interledger/stream-receiver` fulfils any packet that arrives as 0. The receiver's reply is
//! then the only sign that a connector kept the money, and the connector can ruin that reply too.

use super::response::Response;
use crate::{
    Error,
    journal::Breach,
    totals::{Fate, Movement},
};

/// This many unreadable Fulfills in a row stop the sending. Fewer would end payments over a
/// passing fault; more would let a connector keep more.
const UNREADABLE_RUN: u32 = 8;
/// This many readable Fulfills make up for one that was not, so that a connector cannot go on
/// for ever by letting one through now and then.
const READABLE_TO_FORGIVE: u32 = 8;

#[derive(Default)]
pub(super) struct Trust {
    /// Rises by [`READABLE_TO_FORGIVE`] with an unreadable Fulfill, and falls by one with another.
    suspicion: u32,
    /// Why no more money may leave. It is never lifted, since an application that pays in small
    /// steps would otherwise lose each of them in turn.
    breach: Option<Error>,
}

impl Trust {
    pub(super) fn check(&self) -> Result<(), Error> {
        self.breach.clone().map_or(Ok(()), Err)
    }

    /// Takes over the verdict of an earlier attempt.
    pub(super) fn inherit(&mut self, breach: Breach) {
        self.breach.get_or_insert(Error::BreachedEarlier(breach));
    }

    /// What a journal must remember of this attempt's verdict.
    pub(super) fn breach(&self) -> Option<Breach> {
        match self.breach.as_ref()? {
            Error::Underdelivered { .. } => Some(Breach::Underdelivered),
            Error::UnreadableReplies => Some(Breach::UnreadableReplies),
            _ => None,
        }
    }

    /// Judges what became of a packet, and fails if this packet is a reason to stop.
    pub(super) fn judge(
        &mut self,
        Movement { amount, minimum, fate, .. }: Movement,
        response: &Response<'_>,
    ) -> Result<(), Error> {
        let Fate::Paid { delivered, is_assumed } = fate else { return Ok(()) };
        let breach = if delivered < minimum {
            Error::Underdelivered { sent: amount, delivered, minimum }
        } else if response.is_settlement() {
            return Ok(());
        } else if !is_assumed {
            self.suspicion = self.suspicion.saturating_sub(1);
            return Ok(());
        } else {
            self.suspicion = self.suspicion.saturating_add(READABLE_TO_FORGIVE);
            if self.suspicion < UNREADABLE_RUN * READABLE_TO_FORGIVE {
                return Ok(());
            }
            Error::UnreadableReplies
        };
        Err(self.breach.get_or_insert(breach).clone())
    }
}

#[cfg(test)]
mod tests;
