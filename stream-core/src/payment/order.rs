use bytes::Bytes;
use ilpv4_packet::Asset;

use super::inherited::Inherited;
use crate::{
    Error, Goal, Quote, RateFloor, Ratio, Totals, config::Settings, journal::History,
    send::RateBounds, send::learn_asset,
};

/// What a one-shot payment is to do. With the `serde` feature it can be stored.
#[derive(Clone, Debug)]
pub struct Order {
    pub(super) goal: Goal,
    pub(super) quote: Option<Quote>,
    pub(super) rate_floor: Option<RateFloor>,
    pub(super) slippage: Option<Ratio>,
    pub(super) receiver_asset: Option<Asset>,
    pub(super) earlier: Totals,
    pub(super) inherited: Option<Inherited>,
    pub(super) max_send: u64,
    pub(super) application_data: Bytes,
    pub(super) skips_probes: bool,
}

impl Order {
    /// The most bytes of [`application_data`](Self::application_data).
    pub const MAX_APPLICATION_DATA_LEN: usize = 2048;

    /// Sends exactly `amount` of our base units.
    pub fn send(amount: u64) -> Self {
        Goal::Send(amount).into()
    }

    /// Delivers `amount` of the receiver's base units. See [`Goal::Deliver`].
    ///
    /// It stays exact while the rate rises by less than an eighth within a round trip, and holds
    /// still for the last packet, which leaves alone. If the rate never holds still, the delivery
    /// ends over by at most one round trip's drift.
    pub fn deliver(amount: u64) -> Self {
        Goal::Deliver(amount).into()
    }

    /// Overrides [`Config::rate_floor`](crate::Config::rate_floor). A quote's own floor stands.
    #[must_use]
    pub fn rate_floor(mut self, floor: RateFloor) -> Self {
        self.rate_floor = Some(floor);
        self
    }

    /// Overrides [`Config::slippage`](crate::Config::slippage). A quote's own floor stands.
    #[must_use]
    pub fn slippage(mut self, slippage: Ratio) -> Self {
        self.slippage = Some(slippage);
        self
    }

    /// The asset that the receiver is known to have. If it names another, no money moves.
    #[must_use]
    pub fn receiver_asset(mut self, asset: Asset) -> Self {
        self.receiver_asset = Some(asset);
        self
    }

    /// Continues from the totals that an earlier attempt at this order ended with. What was in
    /// flight or in doubt counts as spent; move it to `sent` and `delivered`, or zero it, once
    /// its fate is known. Until then a fixed delivery keeps its last packet back. The new totals
    /// include the earlier ones.
    #[must_use]
    pub fn resume(mut self, earlier: Totals) -> Self {
        (self.earlier, self.inherited) = (earlier.to_resume_from(), None);
        self
    }

    /// Continues from what a [`journal`](crate::journal) holds, in place of
    /// [`resume`](Self::resume). Its open records become the payment's doubts, which it asks the
    /// receiver about. Once money has
    /// left, a probed floor stays as it was, and the receiver must keep its asset. If nothing is
    /// left to send, or the journal has a [`Breach`](crate::journal::Breach), the payment ends
    /// without sending any.
    #[must_use]
    pub fn resume_from(mut self, history: History) -> Self {
        (self.earlier, self.inherited) = (history.totals(), Some(Inherited::new(&history)));
        self
    }

    /// Caps what the payment sends in all, whatever its floor allows. One that would need more is
    /// refused with [`OverMaxSend`](crate::Error::OverMaxSend). The lowest cap stands.
    #[must_use]
    pub fn max_send(mut self, amount: u64) -> Self {
        self.max_send = self.max_send.min(amount);
        self
    }

    /// Sends a fixed amount at once, in one packet, before the receiver has answered anything. If
    /// the path refuses that packet, the payment goes on as any other: it probes, and is all or
    /// nothing.
    ///
    /// Its terms must need no answer: a [`Quote`], or the floor [`Exact`](RateFloor::Exact) or
    /// [`Any`](RateFloor::Any) with no [`receiver_asset`](Self::receiver_asset) to check. With any
    /// other terms, and for a fixed delivery or a resumed payment, this changes nothing.
    ///
    /// Such a packet leaves before the receiver has named its books. If it is lost, the receiver
    /// can say that it arrived, but never that it did not.
    #[must_use]
    pub fn no_probe(mut self) -> Self {
        self.skips_probes = true;
        self
    }

    /// What is to be sent or delivered.
    pub fn goal(&self) -> Goal {
        self.goal
    }

    /// Bytes for the receiver's [`Ticket`](crate::Ticket). They ride on the first packet with
    /// money, and no other leaves until that one is fulfilled.
    #[must_use]
    pub fn application_data(mut self, data: impl Into<Bytes>) -> Self {
        self.application_data = data.into();
        self
    }
}

impl Order {
    /// The terms over a path with that rate and packet limit. `fixed_floor` is one that this
    /// attempt has settled on already.
    pub(super) fn draw_up(
        &self,
        config: &Settings,
        asset: &Asset,
        fixed_floor: Option<Ratio>,
        (rate, max_packet): (RateBounds, u64),
    ) -> Result<Quote, Error> {
        let slippage = self.slippage.unwrap_or(config.slippage);
        let inherited = self.inherited.as_ref().and_then(|it| it.rate_floor);
        let resolve = |floor: RateFloor| match inherited {
            Some(earlier) if floor == RateFloor::Probed && !earlier.is_zero() => Ok(earlier),
            _ => floor.resolve(slippage, asset, self.receiver_asset.as_ref(), rate.low),
        };
        let mut rate_floor = match self.quote.as_ref().map(Quote::rate_floor).or(fixed_floor) {
            Some(floor) => floor,
            None => resolve(self.floor(config))?,
        };
        if rate_floor.is_zero() && matches!(self.goal, Goal::Deliver(_)) {
            rate_floor = Some(resolve(RateFloor::Probed)?)
                .filter(|floor| !floor.is_zero())
                .unwrap_or(rate.low);
        }
        Ok(Quote {
            goal: self.goal,
            sender_asset: asset.clone(),
            receiver_asset: self.receiver_asset.clone(),
            low_rate: rate.low.reduced(),
            high_rate: rate.high.reduced(),
            rate_floor,
            max_packet,
            application_data: self.application_data.clone(),
            earlier: self.earlier,
            send_cap: self.max_send,
        })
    }

    pub(super) fn floor(&self, config: &Settings) -> RateFloor {
        let quoted = self.quote.as_ref().map(|quote| RateFloor::Exact(quote.rate_floor));
        quoted.or(self.rate_floor).unwrap_or(config.rate_floor)
    }

    /// The terms on which it is sent without probes, if it is to be and can be.
    pub(super) fn draw_up_unprobed(&self, config: &Settings, asset: &Asset) -> Option<Quote> {
        let Goal::Send(amount) = self.goal else { return None };
        let path = self.quote.as_ref().map_or((RateBounds::UNKNOWN, u64::MAX), |quote| {
            (RateBounds { low: quote.low_rate, high: quote.high_rate }, quote.max_packet)
        });
        let is_possible = self.skips_probes
            && self.earlier.committed() == 0
            // A packet's minimum names no asset, so only an answer can show that this one is right.
            && self.receiver_asset.as_ref() == self.quote.as_ref().and_then(Quote::receiver_asset)
            && self.floor(config) != RateFloor::Probed
            && (1..=path.1.min(config.max_amount_in_flight)).contains(&amount);
        let quote = is_possible.then(|| self.draw_up(config, asset, None, path).ok())?;
        quote.filter(|quote| !quote.rate_floor.mul_overflows(amount))
    }

    /// Refuses what is wrong before any packet, for a link in `asset`.
    pub(super) fn admit(&mut self, asset: &Asset) -> Result<(), Error> {
        if let Some(quote) = self.quote.as_ref().filter(|quote| quote.sender_asset != *asset) {
            let (expected, found) = (quote.sender_asset.clone(), asset.clone());
            return Err(Error::AssetConflict { expected, found });
        }
        if let Some(earlier) = self.inherited.as_ref().and_then(|it| it.receiver_asset.as_ref()) {
            learn_asset(&mut self.receiver_asset, earlier.code(), earlier.scale())?;
        }
        match self.goal {
            _ if self.application_data.len() > Self::MAX_APPLICATION_DATA_LEN => {
                Err(Error::TooLarge("the application data"))
            }
            Goal::Send(cost) if cost > self.max_send => {
                Err(Error::OverMaxSend { cost, max_send: self.max_send })
            }
            _ => Ok(()),
        }
    }
}

impl From<Goal> for Order {
    fn from(goal: Goal) -> Self {
        Self {
            goal,
            quote: None,
            rate_floor: None,
            slippage: None,
            receiver_asset: None,
            earlier: Totals::default(),
            inherited: None,
            max_send: u64::MAX,
            application_data: Bytes::new(),
            skips_probes: false,
        }
    }
}

/// Pays within the quote's floor and budget, over the path as it is by then. The application data,
/// the cap and the resumed totals of the order that was quoted carry over.
impl From<Quote> for Order {
    fn from(quote: Quote) -> Self {
        Self {
            quote: Some(quote.clone()),
            receiver_asset: quote.receiver_asset,
            application_data: quote.application_data,
            max_send: quote.send_cap,
            ..quote.goal.into()
        }
        .resume(quote.earlier)
    }
}

#[cfg(test)]
mod tests;
