//! What a payment will cost, as far as is known, so that its probes can be in proportion to that.

use ilpv4_packet::Asset;

use super::Order;
use crate::{
    Goal, RateFloor, Ratio, Totals,
    config::Settings,
    send::{Aim, Path},
};

/// With no price to go by, a unit of the receiver's is taken to cost as little as one part in this
/// many of par.
const UNKNOWN_PRICE_MARGIN: u64 = 64;
/// A small probe can lose most of itself where several connectors round, and so make a larger
/// amount look this many times as dear as it is.
const ROUNDING_MARGIN: u64 = 4;

/// `wants_rate` says that what one packet delivers would not be enough to know.
pub(super) fn aim(
    order: &Order,
    (config, asset): (&Settings, &Asset),
    totals: Totals,
    path: &Path,
    wants_rate: bool,
) -> Aim {
    let (cost, wants_rate) = match order.goal {
        Goal::Send(amount) => (amount.saturating_sub(totals.committed()), wants_rate),
        // The first guess is exact only at the expected rate, so the true one is asked for too.
        Goal::Deliver(amount) => {
            let missing = amount.saturating_sub(totals.delivered);
            (cost_of_delivery(order, (config, asset), missing, path), true)
        }
    };
    Aim::new(cost.min(config.max_amount_in_flight), wants_rate)
}

/// Once anything has been probed this is a guess from below, above any amount that fell short.
fn cost_of_delivery(
    order: &Order,
    (config, asset): (&Settings, &Asset),
    missing: u64,
    path: &Path,
) -> u64 {
    let curve = path.curve();
    let short = curve.samples().iter().rfind(|sample| sample.arrived < missing);
    let above_short = short.map_or(1, |sample| sample.sent.saturating_add(1));
    let at = |floor: RateFloor| {
        let rate = floor.resolve(Ratio::ZERO, asset, order.receiver_asset.as_ref(), Ratio::ZERO);
        rate.ok().filter(|rate| !rate.is_zero())
    };
    let floor = order.floor(config);
    let quoted = order.quote.as_ref().map(|quote| quote.low_rate).filter(|rate| !rate.is_zero());
    let guess = match (curve.rate(), quoted.or_else(|| at(floor))) {
        (Some(rate), _) if !rate.low.is_zero() => match rate.high.div_floor(missing) {
            guess if guess > path.passed() => guess / ROUNDING_MARGIN,
            guess => guess,
        },
        (_, Some(expected)) => expected.div_ceil(missing),
        // Par needs the same currency, and most such receivers count it as we do.
        (None, None) if floor == RateFloor::Par && order.receiver_asset.is_none() => missing,
        (None, None) => 1,
        // Nothing arrives so far, and the scales say roughly where that ends.
        (Some(_), None) => {
            at(RateFloor::Price(Ratio::ONE)).map_or(1, |par| par.div_ceil(1) / UNKNOWN_PRICE_MARGIN)
        }
    };
    guess.max(above_short)
}

#[cfg(test)]
mod tests;
