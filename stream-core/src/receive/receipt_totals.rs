//! What has arrived under one set of credentials, over all of its connections.
//!
//! A verifier credits only the increase of a receipt's total (RFC 39). A payment that is resumed
//! on a new connection would lose its credit if the totals began again.

#[cfg(not(target_has_atomic = "64"))]
use core::sync::atomic::AtomicU32 as AtomicTotal;
#[cfg(target_has_atomic = "64")]
use core::sync::atomic::AtomicU64 as AtomicTotal;
use core::sync::atomic::Ordering::Relaxed;

use crate::StreamId;

/// Totals carry over for the ids up to this. Payments use stream 1, and a slot for every id that
/// a receipt can name would double what a connection costs.
const CARRIED_STREAMS: usize = 16;

/// A few small targets have no 64-bit atomics. There a total sticks at 2^32 - 1, which errs low.
#[cfg(not(target_has_atomic = "64"))]
type Total = u32;
#[cfg(target_has_atomic = "64")]
type Total = u64;

#[derive(Default)]
pub(crate) struct ReceiptTotals([AtomicTotal; CARRIED_STREAMS]);

impl ReceiptTotals {
    fn slot(&self, stream: StreamId) -> Option<&AtomicTotal> {
        self.0.get(usize::try_from(stream.get().checked_sub(1)?).ok()?)
    }

    pub(crate) fn add(&self, stream: StreamId, amount: u64) {
        let amount = Total::try_from(amount).unwrap_or(Total::MAX);
        let add = |total: Total| Some(total.saturating_add(amount));
        self.slot(stream).map(|slot| slot.fetch_update(Relaxed, Relaxed, add));
    }

    /// Zero for a stream whose total does not carry over.
    pub(crate) fn get(&self, stream: StreamId) -> u64 {
        self.slot(stream).map_or(0, |slot| slot.load(Relaxed) as _)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.iter().all(|slot| slot.load(Relaxed) == 0)
    }
}
