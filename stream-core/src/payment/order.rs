use bytes::Bytes;
use ilpv4_packet::Asset;

use super::{Goal, Quote};
use crate::{RateFloor, Ratio, Totals};

/// What a one-shot payment is to do.
#[derive(Clone, Debug)]
pub struct Order {
    pub(super) goal: Goal,
    pub(super) quote: Option<Quote>,
    pub(super) rate_floor: Option<RateFloor>,
    pub(super) slippage: Option<Ratio>,
    pub(super) receiver_asset: Option<Asset>,
    pub(super) earlier: Totals,
    pub(super) application_data: Bytes,
}

impl Order {
    /// The most bytes of [`application_data`](Self::application_data).
    pub const MAX_APPLICATION_DATA_LEN: usize = 2048;

    /// Sends exactly `amount` of our base units.
    pub fn send(amount: u64) -> Self {
        Goal::Send(amount).into()
    }

    /// Delivers `amount` of the receiver's base units. See [`Goal::Deliver`].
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
        let in_doubt = earlier.in_doubt.saturating_add(earlier.in_flight);
        self.earlier = Totals {
            sent: earlier.sent,
            delivered: earlier.delivered,
            assumed: earlier.assumed,
            in_doubt,
            ..Totals::default()
        };
        self
    }

    /// Bytes for the receiver's [`Ticket`](crate::Ticket). They ride on the first packet with
    /// money, and no other leaves until that one is fulfilled.
    #[must_use]
    pub fn application_data(mut self, data: impl Into<Bytes>) -> Self {
        self.application_data = data.into();
        self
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
            application_data: Bytes::new(),
        }
    }
}

/// Pays within the quote's floor and budget, over the path as it is by then. The application data
/// and the resumed totals of the order that was quoted carry over.
impl From<Quote> for Order {
    fn from(quote: Quote) -> Self {
        Self {
            quote: Some(quote.clone()),
            receiver_asset: quote.receiver_asset,
            application_data: quote.application_data,
            ..quote.goal.into()
        }
        .resume(quote.earlier)
    }
}
