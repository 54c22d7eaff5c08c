//! What a payment will cost, as far as is known, so that its probes can be in proportion to that.

use ilpv4_packet::Asset;

use super::Order;
use crate::{
    Goal, RateFloor, Ratio, Totals,
    config::Settings,
    send::{Aim, Path, RateBounds},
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

/// The rate of a quote, or that of the floor with no slippage.
pub(super) fn expected_rate(order: &Order, config: &Settings, asset: &Asset) -> Option<Ratio> {
    let quoted = order.quote.as_ref().map(|quote| quote.low_rate).filter(|rate| !rate.is_zero());
    match order.floor(config) {
        // Par needs the same currency, and most such receivers count it as we do.
        RateFloor::Par if order.receiver_asset.is_none() => Some(Ratio::ONE),
        floor => quoted.or(rate_at(floor, order, asset)),
    }
}

fn rate_at(floor: RateFloor, order: &Order, asset: &Asset) -> Option<Ratio> {
    let rate = floor.resolve(Ratio::ZERO, asset, order.receiver_asset.as_ref(), Ratio::ZERO);
    rate.ok().filter(|rate| !rate.is_zero())
}

/// Where the rate is likely to be, within what samples allow: between the floor and the `expected`
/// rate, or at that rate if it is whole.
pub(super) fn likely_rate(
    known: Option<RateBounds>,
    floor: Ratio,
    expected: Option<Ratio>,
) -> RateBounds {
    let known = known.unwrap_or(RateBounds::UNKNOWN);
    let high = expected.filter(|rate| (known.low..known.high).contains(rate)).unwrap_or(known.high);
    let is_whole = Some(high) == expected && high.mul_floor(1) == high.mul_ceil(1);
    let low = if is_whole { high } else { known.low.max(floor).min(high) };
    RateBounds { low, high }
}

/// Once anything has been probed this is a guess from below, above any amount that fell short.
fn cost_of_delivery(
    order: &Order,
    (config, asset): (&Settings, &Asset),
    missing: u64,
    path: &Path,
) -> u64 {
    let samples = path.samples();
    let short = samples.all().iter().rfind(|sample| sample.arrived < missing);
    let above_short = short.map_or(1, |sample| sample.sent.saturating_add(1));
    let guess = match (samples.rate(), expected_rate(order, config, asset)) {
        (Some(rate), _) if !rate.low.is_zero() => match rate.high.div_floor(missing) {
            guess if guess > path.passed() => guess / ROUNDING_MARGIN,
            guess => guess,
        },
        (_, Some(expected)) => expected.div_ceil(missing),
        (None, None) => 1,
        // Nothing arrives so far, and the scales say roughly where that ends.
        (Some(_), None) => rate_at(RateFloor::Price(Ratio::ONE), order, asset)
            .map_or(1, |par| par.div_ceil(1) / UNKNOWN_PRICE_MARGIN),
    };
    guess.max(above_short)
}
