//! How much one packet may carry: under the path's limit (F08) and its liquidity (T04).

use ilpv4_packet::AmountTooLarge;

use crate::Ratio;

/// Each failed attempt to grow makes the wait for the next this many times longer, since an
/// attempt costs a window of rejects.
const GROWTH_BACKOFF: u64 = 4;
/// No wait is longer than this many windows, or new liquidity would go unused for too long.
const MAX_WINDOWS_BETWEEN_GROWTHS: u64 = 16;
/// So many paid packets of half the size or less count for one of the full size. They prove little,
/// but rounding may allow none between them and a size that only growth can reach.
const SMALL_FULFILLS_PER_FULL: u64 = 32;

/// What F08s have shown of the path's limit. They are not authentic, so later packets overrule them.
#[derive(Clone, Copy)]
pub(super) struct Ceiling {
    /// The least amount that has got an F08.
    pub(super) too_large: u64,
    /// What a connector's figures point to, unless a packet has shown them to be wrong.
    pub(super) stated: Option<Stated>,
    /// One for the F08 that set it, and one for each since that refused the least amount above it.
    pub(super) witnesses: u8,
    /// The Prepare that set it.
    sequence: u64,
}

/// A connector's limit in our units. It lies in this range, unless amounts are rounded more than
/// once on their way there.
#[derive(Clone, Copy)]
pub(super) struct Stated {
    pub(super) least: u64,
    most: u64,
}

impl Ceiling {
    /// The most that is thought to pass.
    fn top(self) -> u64 {
        self.stated.map_or(self.too_large - 1, |stated| stated.most)
    }
}

pub(super) struct PacketSize {
    /// The largest amount that is known to get through.
    pub(super) passed: u64,
    pub(super) ceiling: Option<Ceiling>,
    /// The size that liquidity is taken to allow.
    liquid: u64,
    /// The largest amount that has found liquidity lately.
    funded: u64,
    fulfills_until_growth: u64,
    small_fulfills: u64,
    failed_growths: u32,
}

impl Default for PacketSize {
    fn default() -> Self {
        Self {
            passed: 0,
            ceiling: None,
            liquid: u64::MAX,
            funded: 0,
            fulfills_until_growth: 0,
            small_fulfills: 0,
            failed_growths: 0,
        }
    }
}

impl PacketSize {
    pub(super) fn limit(&self) -> u64 {
        self.ceiling
            .map_or(u64::MAX, |ceiling| ceiling.stated.map_or(0, |it| it.least).max(self.passed))
    }

    /// The most that may yet turn out to pass.
    pub(super) fn top(&self) -> u64 {
        self.ceiling.map_or(u64::MAX, Ceiling::top)
    }

    /// The size to try first. The limit remains available if this one is too small to work.
    pub(super) fn preferred(&self) -> u64 {
        self.liquid.min(self.limit())
    }

    pub(super) fn hoped_for(&self) -> u64 {
        self.liquid.min(self.top())
    }

    /// Returns whether that lifts the limit.
    pub(super) fn on_arrival(&mut self, amount: u64, sequence: u64) -> bool {
        // A packet from before the F08 may have passed a limit that has shrunk since.
        // But one that misses the F08's figures narrowly shows that rounding has put them off.
        let is_narrow = |it: &Ceiling| amount < it.too_large && amount / 2 <= it.top();
        let overruled = self
            .ceiling
            .take_if(|it| amount > it.top() && (sequence > it.sequence || is_narrow(it)));
        if let Some(ceiling) = overruled.filter(|it| amount < it.too_large) {
            self.ceiling = Some(Ceiling { stated: None, witnesses: 0, ..ceiling });
        }
        self.passed = self.passed.max(if amount <= self.top() { amount } else { 0 });
        self.funded = self.funded.max(amount);
        overruled.is_some()
    }

    /// Packets that liquidity has shrunk grow again by half, once enough of them have been paid.
    pub(super) fn on_fulfill(&mut self, amount: u64) {
        if self.liquid >= self.limit() {
            return;
        }
        if amount <= self.liquid / 2 {
            self.small_fulfills = (self.small_fulfills + 1) % SMALL_FULFILLS_PER_FULL;
            if self.small_fulfills > 0 {
                return;
            }
        }
        self.fulfills_until_growth = self.fulfills_until_growth.saturating_sub(1);
        if self.fulfills_until_growth == 0 {
            self.liquid = amount.max(self.liquid).saturating_add(amount.div_ceil(2));
        }
    }

    /// Returns whether that lowers the limit. `amount` is never zero.
    pub(super) fn on_too_large(
        &mut self,
        amount: u64,
        details: Option<AmountTooLarge>,
        sequence: u64,
    ) -> bool {
        if amount <= self.passed {
            self.passed = 0;
        }
        // Figures are not believed if by them this packet fitted, or a smaller one that passed did not.
        let stated = details.filter(|it| it.received > it.maximum).map(|it| Stated {
            least: Ratio::of(it.maximum, it.received).mul_floor(amount),
            most: Ratio::of(it.maximum + 1, it.received).mul_ceil(amount) - 1,
        });
        let stated = stated.filter(|it| it.most >= self.passed);
        let new = Ceiling { too_large: amount, stated, witnesses: 1, sequence };
        let Some(known) = self.ceiling.as_mut().filter(|known| new.top() >= known.top()) else {
            let too_large = self.ceiling.map_or(amount, |known| known.too_large.min(amount));
            self.ceiling = Some(Ceiling { too_large, ..new });
            return true;
        };
        let agrees = amount - 1 <= known.top();
        known.witnesses = known.witnesses.saturating_add(agrees.into());
        known.too_large = known.too_large.min(amount);
        false
    }

    /// Returns whether the size is the likelier cause, and not the number of packets. `is_dry`
    /// says that even single packets keep failing, so that what was funded before no longer counts.
    pub(super) fn on_no_liquidity(&mut self, amount: u64, window: u64, is_dry: bool) -> bool {
        if is_dry {
            (self.funded, self.failed_growths) = (0, 0);
        }
        if amount <= self.funded {
            return false;
        }
        let smaller = (amount / 2).max(self.funded).max(1);
        if smaller < self.liquid {
            self.liquid = smaller;
            let longest = MAX_WINDOWS_BETWEEN_GROWTHS * (window + 1);
            self.fulfills_until_growth =
                GROWTH_BACKOFF.saturating_pow(self.failed_growths).min(longest);
            self.failed_growths =
                self.failed_growths.saturating_add((smaller == self.funded).into());
        }
        self.funded > 0
    }
}

#[cfg(test)]
mod tests;
