//! The stored forms of quotes, orders and reports, which later releases must still read.
#![cfg(feature = "serde")]

use ilp_stream_core::{packet::Asset, *};

use crate::{
    peer::{pay_honestly, payment},
    world::*,
};

/// Frozen. Add a constant for a new version, and leave this one as it is.
const VERSION_1: &str = concat!(
    r#"{"version":1,"goal":{"deliver":"9007199254740993"},"#,
    r#""sender_asset":{"code":"USD","scale":2},"receiver_asset":{"code":"EUR","scale":6},"#,
    r#""low_rate":"9000/1","high_rate":"90001/10","rate_floor":"8910/1","max_packet":"500"}"#,
);

const VERSION_2: &str = concat!(
    r#"{"version":2,"goal":{"send_with":{"amount":"100","application_data":"bWVtbw==","#,
    r#""earlier":{"sent":"30","delivered":"30","in_flight":"0","in_doubt":"0","unsent":"0","#,
    r#""received":"0","assumed":"9"},"max_send":"150"}},"#,
    r#""sender_asset":{"code":"USD","scale":2},"receiver_asset":{"code":"USD","scale":2},"#,
    r#""low_rate":"1/1","high_rate":"1001/1000","rate_floor":"99/100","max_packet":"500"}"#,
);

#[test]
fn version_2_keeps_the_application_data_the_cap_and_the_resumed_totals() {
    let quote: Quote = serde_json::from_str(VERSION_2).unwrap();
    assert_eq!(serde_json::to_string(&quote).unwrap(), VERSION_2);
    let bytes = postcard::to_allocvec(&quote).unwrap();
    let binary: Quote = postcard::from_bytes(&bytes).unwrap();
    assert_eq!(serde_json::to_string(&binary).unwrap(), VERSION_2.replace(r#","assumed":"9""#, ""));
    let totals = payment(quote.into(), 2).totals();
    assert_eq!((totals.sent, totals.assumed, totals.unsent), (30, 9, 70));
}

#[test]
fn a_quote_is_stored_and_paid_later() {
    for order in [Order::send(1250), Order::deliver(1250)] {
        let quoted = pay_honestly(payment(order, 1).quote_only());
        let stored = serde_json::to_string(quoted.quote().unwrap()).unwrap();
        let quote: Quote = serde_json::from_str(&stored).unwrap();
        assert_eq!((Some(&quote), quoted.totals().sent), (quoted.quote(), 0));
        let report = pay_honestly(payment(quote.into(), 2)).report();
        assert_eq!((report.error(), report.totals().delivered), (None, 1250));
    }
}

#[test]
fn version_1_is_read_and_written_as_version_2() {
    let quote: Quote = serde_json::from_str(VERSION_1).unwrap();
    assert_eq!(quote.goal(), Goal::Deliver((1 << 53) + 1));
    assert_eq!(
        (quote.sender_asset(), quote.receiver_asset()),
        (&usd(), Some(&Asset::new("EUR", 6)))
    );
    assert_eq!((quote.low_rate(), quote.rate_floor()), (9000.into(), 8910.into()));
    assert_eq!((Some(quote.high_rate()), quote.max_packet()), (Ratio::new(90_001, 10), Some(500)));
    let stored = serde_json::to_string(&quote).unwrap();
    assert!(stored.starts_with(r#"{"version":2,"#), "{stored}");
    assert_eq!(serde_json::from_str::<Quote>(&stored).unwrap(), quote);
}

fn refusal(text: &str) -> String {
    serde_json::from_str::<Quote>(text).unwrap_err().to_string()
}

#[test]
fn a_newer_version_is_refused_as_such() {
    assert!(refusal(&VERSION_1.replace(":1,", ":3,")).contains("format version 3"));
}

#[test]
fn a_newer_version_with_other_fields_is_refused_as_such() {
    let error = refusal(r#"{"version":3,"terms":{}}"#);
    assert!(error.contains("format version 3"), "{error}");
}

#[test]
fn a_damaged_quote_is_refused() {
    assert!(refusal(&VERSION_1.replace("9000/1", "9000/0")).contains("low_rate"));
    assert!(refusal(&VERSION_1.replace("9007199254740993", "-1")).contains("goal"));
    assert!(refusal(&VERSION_1.replace("8910/1", "0")).contains("no rate floor"));
}

#[cfg(feature = "serde")]
#[test]
fn stored_totals_keep_their_format() {
    let text = r#"{"sent":"18446744073709551615","delivered":"2","in_flight":"3","in_doubt":"4","unsent":"5","received":"6"}"#;
    let totals: ilp_stream_core::Totals = serde_json::from_str(text).unwrap();
    assert_eq!((totals.sent, totals.delivered, totals.in_doubt), (u64::MAX, 2, 4));
    assert_eq!(serde_json::to_string(&totals).unwrap(), text);
}

#[test]
fn totals_in_a_binary_format_keep_their_six_fields() {
    let bytes = b"\x011\x012\x013\x014\x015\x016";
    let mut totals: Totals = postcard::from_bytes(bytes).unwrap();
    assert_eq!((totals.sent, totals.received), (1, 6));
    totals.assumed = 2;
    assert_eq!(postcard::to_allocvec(&totals).unwrap(), bytes);
}

/// Frozen, as the quotes above are.
const ORDER: &str = concat!(
    r#"{"goal":{"send":"9007199254740993"},"quote":null,"rate_floor":{"price":"9/10"},"slippage":"2/100","#,
    r#""receiver_asset":{"code":"USD","scale":2},"earlier":{"sent":"3","delivered":"2","in_flight":"0","#,
    r#""in_doubt":"1","unsent":"0","received":"0"},"max_send":"150","application_data":"bWVtbw==","no_probe":true}"#,
);

#[test]
fn an_order_is_stored_whole_unless_it_holds_a_journal() {
    let order = Order::send((1 << 53) + 1)
        .rate_floor(RateFloor::Price(Ratio::new(9, 10).unwrap()))
        .slippage(Ratio::percent(2))
        .receiver_asset(usd())
        .resume(Totals::new(3, 2, 1))
        .max_send(150)
        .application_data("memo")
        .no_probe();
    assert_eq!(serde_json::to_string(&order).unwrap(), ORDER);
    let bytes = postcard::to_allocvec(&order).unwrap();
    for read in
        [serde_json::from_str::<Order>(ORDER).unwrap(), postcard::from_bytes(&bytes).unwrap()]
    {
        assert_eq!(format!("{read:?}"), format!("{order:?}"));
    }
    assert!(serde_json::from_str::<Order>(&ORDER.replace("{\"goal", "{\"cap\":1,\"goal")).is_err());
    assert!(serde_json::to_string(&order.resume_from(journal::History::default())).is_err());
}

#[test]
fn a_report_is_stored_with_its_totals_and_the_text_of_its_error() {
    let mut timed_out = payment(Order::send(1250), 1);
    timed_out.terminate(start(), Error::TimedOut);
    for report in [pay_honestly(payment(Order::send(1250), 1)).report(), timed_out.report()] {
        let read: Report = serde_json::from_str(&serde_json::to_string(&report).unwrap()).unwrap();
        let shown = |it: &Report| {
            (it.totals(), it.error().map(Error::to_string), it.is_retryable(), it.receiver_total())
        };
        assert_eq!(shown(&read), shown(&report));
        assert_eq!(read.is_retryable(), read.totals().sent == 0);
    }
}
