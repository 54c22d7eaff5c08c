//! The floor that an order comes to, and what is refused before any packet.

use alloc::vec;

use super::*;

fn usd() -> Asset {
    Asset::new("USD", 2)
}

fn quote_at_rate_two(order: &Order) -> Quote {
    let rate = RateBounds { low: 2.into(), high: Ratio::percent(201) };
    order.draw_up(&Settings::default(), &usd(), None, (rate, u64::MAX)).unwrap()
}

#[test]
fn an_earlier_attempts_floor_stands_in_only_for_a_probed_one_and_never_if_it_was_zero() {
    for (floor, earlier, percent) in [
        (RateFloor::Probed, 50, 50),
        (RateFloor::Probed, 0, 198),
        (RateFloor::Exact(Ratio::ONE), 50, 100),
    ] {
        let history =
            History::new(Totals::new(1, 1, 0)).terms(Ratio::percent(earlier), 2.into(), None);
        let order = Order::send(100).rate_floor(floor).resume_from(history);
        assert_eq!(quote_at_rate_two(&order).rate_floor(), Ratio::percent(percent), "{floor:?}");
    }
}

#[test]
fn a_delivery_without_a_floor_takes_the_probed_one_or_else_the_rate_itself() {
    for (order, percent) in [
        (Order::send(100).rate_floor(RateFloor::Any), 0),
        (Order::deliver(100).rate_floor(RateFloor::Exact(Ratio::ONE)), 100),
        (Order::deliver(100).rate_floor(RateFloor::Any), 198),
        (Order::deliver(100).rate_floor(RateFloor::Any).slippage(Ratio::ONE), 200),
    ] {
        assert_eq!(quote_at_rate_two(&order).rate_floor(), Ratio::percent(percent), "{order:?}");
    }
}

#[test]
fn an_order_is_admitted_up_to_its_cap_and_to_the_limit_on_application_data() {
    let with_data = |len| Order::send(1).application_data(vec![0; len]);
    for (mut order, verdict) in [
        (with_data(2048), Ok(())),
        (with_data(2049), Err(Error::TooLarge("the application data"))),
        (Order::send(100).max_send(100), Ok(())),
        (Order::send(101).max_send(100), Err(Error::OverMaxSend { cost: 101, max_send: 100 })),
    ] {
        assert_eq!(order.admit(&usd()), verdict);
    }
}

#[test]
fn the_order_of_a_quote_keeps_all_of_its_terms() {
    let order = Order::deliver(1000).receiver_asset(usd()).max_send(600).application_data("memo");
    let quote = quote_at_rate_two(&order.resume(Totals::new(10, 20, 5)));
    assert_eq!(quote_at_rate_two(&quote.clone().into()), quote);
}
