//! Faults, drawn at random.

use std::{collections::BTreeMap, mem, time::Duration};

use chacha20::ChaCha8Rng;
use ilp_stream_io::Ratio;
use rand_core::{Rng, SeedableRng};

/// What a [`Connector`](super::Connector) can do to a share of its packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// Rejects the packet at once, with T00.
    Reject,
    /// Never forwards the packet, and rejects it when it expires.
    Drop,
    /// Pays the packet, and withholds its Fulfill until a minute after it has expired.
    LoseFulfill,
    /// Keeps the packet for up to half of its life before it forwards it.
    Delay,
    /// Forwards only half of what the rate gives.
    Skim,
    /// Handles the packet and then answers with an error in place of the reply, as a proxy or a
    /// plugin does: a BTP Error, or an HTTP status such as 404, 408 or 502. A link in memory has
    /// no such answer.
    ErrorAfterForwarding,
    /// Pays a packet that came over HTTP/2, and then resets its stream with `REFUSED_STREAM` and
    /// hangs up, as HAProxy does when it loses its server.
    RefuseAfterForwarding,
    /// Forwards a packet again once it has been paid, and passes on the second answer if that is
    /// the receiver's Reject of a replay. No payer can keep its books right against any other, so
    /// the first answer then stands, and the copy costs the payer nothing.
    Repeat,
}

pub(super) struct Faults {
    pub(super) shares: BTreeMap<Fault, Ratio>,
    pub(super) counts: BTreeMap<Fault, u64>,
    /// Whether a packet has just been paid, so that the next answer is likely to be its Fulfill.
    pub(super) has_paid: bool,
    rng: ChaCha8Rng,
}

impl Faults {
    pub(super) fn new(seed: u64) -> Self {
        let rng = ChaCha8Rng::seed_from_u64(seed);
        Self { shares: BTreeMap::new(), counts: BTreeMap::new(), has_paid: false, rng }
    }

    /// The fault that strikes the next Prepare, if any does.
    pub(super) fn draw(&mut self) -> Option<Fault> {
        let faults = [
            Fault::Reject,
            Fault::Drop,
            Fault::LoseFulfill,
            Fault::Skim,
            Fault::Repeat,
            Fault::Delay,
        ];
        let fault = faults.into_iter().find(|&fault| self.strikes(fault))?;
        // Those count only if there turns out to be a Fulfill to lose.
        if !matches!(fault, Fault::LoseFulfill | Fault::Repeat) {
            self.count(fault);
        }
        Some(fault)
    }

    pub(super) fn draw_delay(&mut self, longest: Duration) -> Duration {
        longest / 100 * (self.rng.next_u32() % 100)
    }

    pub(super) fn count(&mut self, fault: Fault) {
        *self.counts.entry(fault).or_default() += 1;
    }

    pub(super) fn has_errors(&self) -> bool {
        self.shares.contains_key(&Fault::ErrorAfterForwarding)
    }

    /// Whether the next answer over HTTP/2 gives way to a refusal.
    pub(super) fn draw_refusal(&mut self) -> bool {
        let strikes = mem::take(&mut self.has_paid) && self.strikes(Fault::RefuseAfterForwarding);
        if strikes {
            self.count(Fault::RefuseAfterForwarding);
        }
        strikes
    }

    /// The one of `errors` that takes the place of the next answer, if any does.
    pub(super) fn draw_error<T: Copy>(&mut self, errors: &[T]) -> Option<T> {
        if !self.strikes(Fault::ErrorAfterForwarding) {
            return None;
        }
        self.count(Fault::ErrorAfterForwarding);
        Some(errors[self.rng.next_u32() as usize % errors.len()])
    }

    fn strikes(&mut self, fault: Fault) -> bool {
        let Some(share) = self.shares.get(&fault) else { return false };
        u64::from(self.rng.next_u32()) < share.mul_floor(1 << 32)
    }
}
