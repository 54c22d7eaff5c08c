//! How much one packet may carry: under the path's limit (F08) and its liquidity (T04).

use ilpv4_packet::AmountTooLarge;

pub(super) struct PacketSize {
    /// The largest amount that is known to get through.
    pub(super) passed: u64,
    /// Anything larger is known to get an F08.
    pub(super) ceiling: u64,
    /// Whether a connector stated the ceiling, so that it need not be searched for.
    pub(super) stated: bool,
    liquid: u64,
    /// The largest amount that has found liquidity lately.
    funded: u64,
    fulfills_until_growth: u64,
    failed_growths: u8,
}

impl Default for PacketSize {
    fn default() -> Self {
        Self {
            passed: 0,
            ceiling: u64::MAX,
            stated: true,
            liquid: u64::MAX,
            funded: 0,
            fulfills_until_growth: 0,
            failed_growths: 0,
        }
    }
}

impl PacketSize {
    pub(super) fn limit(&self) -> u64 {
        if self.stated { self.ceiling } else { self.passed }
    }

    /// The size to try first. The limit remains available if this one is too small to work.
    pub(super) fn preferred(&self) -> u64 {
        self.liquid.min(self.limit())
    }

    pub(super) fn on_arrival(&mut self, amount: u64) {
        self.passed = self.passed.max(amount.min(self.ceiling));
        self.funded = self.funded.max(amount);
    }

    pub(super) fn on_fulfill(&mut self, amount: u64) {
        if self.liquid < self.limit() && amount > self.liquid / 2 {
            self.fulfills_until_growth = self.fulfills_until_growth.saturating_sub(1);
            if self.fulfills_until_growth == 0 {
                self.liquid = amount.max(self.liquid).saturating_add(amount.div_ceil(2));
            }
        }
    }

    /// Returns whether the new limit must be searched for.
    pub(super) fn on_too_large(&mut self, amount: u64, details: Option<AmountTooLarge>) -> bool {
        let details = details.filter(|details| details.received > details.maximum);
        let ceiling = details.map_or(amount - 1, |details| {
            crate::Ratio::of(details.maximum, details.received).mul_floor(amount)
        });
        // What the connector received was rounded down, so its figure can be a little generous,
        // and a second F08 follows. It is never too low.
        if ceiling >= self.ceiling {
            return false;
        }
        (self.ceiling, self.stated) = (ceiling, details.is_some());
        if self.passed > ceiling {
            self.passed = if self.stated { ceiling } else { 0 };
        }
        !self.stated
    }

    /// Returns whether the size is the likelier cause, and not the number of packets.
    pub(super) fn on_no_liquidity(&mut self, amount: u64, window: u64, starved: bool) -> bool {
        if starved {
            (self.funded, self.failed_growths) = (0, 0);
        }
        if amount <= self.funded {
            return false;
        }
        let smaller = (amount / 2).max(self.funded).max(1);
        if smaller < self.liquid {
            self.liquid = smaller;
            // Each failed attempt to grow costs a window of rejects, so attempts grow rare.
            self.fulfills_until_growth = (1 << (2 * self.failed_growths)).min(16 * window + 16);
            self.failed_growths = (self.failed_growths + u8::from(smaller == self.funded)).min(10);
        }
        self.funded > 0
    }
}
