//! What a payment is thought to cost, as its first round of probes shows it.

use super::*;
use crate::{
    Instant,
    send::{RateBounds, probes_of, sampled},
};

fn ratio(text: &str) -> Ratio {
    text.parse().unwrap()
}

fn ours() -> Asset {
    Asset::new("USD", 9)
}

/// The amount aimed at, and whether a larger probe asks for the rate too.
fn opening(aim: Aim) -> (u64, bool) {
    let mut path = Path::default();
    path.aim_at(aim);
    assert!(path.survey(Instant::START).is_err());
    let amounts = probes_of(&mut path);
    (amounts[0], amounts.len() > 1)
}

fn cost(order: &Order, samples: &[(u64, u64)]) -> u64 {
    let settings = (&Settings::default(), &ours());
    opening(aim(order, settings, Totals::default(), &sampled(samples), false)).0
}

#[test]
fn the_aim_is_what_is_left_to_pay_up_to_the_cap_on_money_in_flight() {
    let totals = Totals { sent: 100, in_doubt: 20, delivered: 400, ..Totals::default() };
    for (order, max_amount_in_flight, wants_rate, expected) in [
        (Order::send(1000), u64::MAX, false, (880, false)),
        (Order::send(1000), 879, true, (879, true)),
        (Order::deliver(1000), u64::MAX, false, (600, true)),
    ] {
        let config = Settings { max_amount_in_flight, ..Settings::default() };
        let aim = aim(&order, (&config, &ours()), totals, &Path::default(), wants_rate);
        assert_eq!(opening(aim), expected, "{order:?}");
    }
}

#[test]
fn before_any_probe_a_delivery_is_priced_by_its_floor_or_else_at_one_unit() {
    let to = |code, scale| Order::deliver(1000).receiver_asset(Asset::new(code, scale));
    for (order, expected) in [
        (Order::deliver(1000), 1000),
        (to("USD", 7), 100_000),
        (to("EUR", 9), 1),
        (to("EUR", 9).rate_floor(RateFloor::Price(ratio("4"))), 250),
        (Order::deliver(1000).rate_floor(RateFloor::Exact(ratio("3"))), 334),
        (Order::deliver(1000).rate_floor(RateFloor::Probed), 1),
        (Order::deliver(1000).rate_floor(RateFloor::Any), 1),
    ] {
        assert_eq!(cost(&order, &[]), expected, "{order:?}");
    }
}

#[test]
fn a_quoted_delivery_is_priced_at_the_quoted_rate_if_there_was_one() {
    let costs = ["1/2", "0"].map(|low| {
        let path = (RateBounds { low: ratio(low), high: Ratio::ONE }, u64::MAX);
        let quote =
            Order::deliver(1000).draw_up(&Settings::default(), &ours(), Some(ratio("1/4")), path);
        cost(&quote.unwrap().into(), &[])
    });
    assert_eq!(costs, [2000, 4000]);
}

#[test]
fn a_probed_rate_prices_a_delivery_from_below_and_warily_beyond_the_probes() {
    // The rate is below 1/2, and an amount above 1000 may cost a quarter of what that suggests.
    let costs = [100, 499, 500, 1000, 10_000].map(|it| cost(&Order::deliver(it), &[(1000, 499)]));
    assert_eq!(costs, [200, 998, 1001, 1001, 5000]);
    assert_eq!(cost(&Order::deliver(u64::MAX), &[(1000, u64::MAX)]), 1000);
}

#[test]
fn while_nothing_arrives_a_delivery_is_priced_by_its_floor_or_else_by_the_scales() {
    let probed = Order::deliver(5).rate_floor(RateFloor::Probed);
    for (order, expected) in [
        (Order::deliver(5).rate_floor(RateFloor::Exact(ratio("1/100"))), 500),
        (probed.clone().receiver_asset(Asset::new("EUR", 2)), 10_000_000 / 64),
        (probed, 11),
    ] {
        assert_eq!(cost(&order, &[(10, 0)]), expected, "{order:?}");
    }
}
