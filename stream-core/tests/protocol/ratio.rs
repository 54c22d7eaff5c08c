use ilp_stream_core::Ratio;
use proptest::prelude::*;

use crate::world::{number, seeded};

fn ratio() -> impl Strategy<Value = Ratio> {
    (number(), number()).prop_map(|(over, under)| Ratio::new(over, under.max(1)).unwrap())
}

proptest! {
    #![proptest_config(seeded(5000))]

    #[test]
    fn products_round_to_the_neighbouring_integers_or_saturate(ratio in ratio(), amount in number()) {
        let exact = u128::from(amount) * u128::from(ratio.numerator());
        let unit = u128::from(ratio.denominator());
        let (floor, ceil) = (ratio.mul_floor(amount), ratio.mul_ceil(amount));
        let (below, above) = (u128::from(floor) * unit, u128::from(ceil) * unit);
        prop_assert!(below <= exact && (floor == u64::MAX || exact - below < unit));
        prop_assert_eq!(ceil, floor.saturating_add((below != exact).into()));
        prop_assert!(ceil == u64::MAX || above >= exact);
    }

    #[test]
    fn order_agrees_with_multiplication(a in ratio(), b in ratio(), amount in number()) {
        prop_assert_eq!(a.cmp(&b), b.cmp(&a).reverse());
        prop_assert!(a.min(b).mul_floor(amount) <= a.max(b).mul_floor(amount));
    }

    #[test]
    fn equal_fractions_are_equal(over: u32, under in 1..=u32::MAX, factor in 1..=u64::from(u32::MAX)) {
        let (over, under) = (u64::from(over), u64::from(under));
        prop_assert_eq!(Ratio::new(over, under), Ratio::new(over * factor, under * factor));
        prop_assert!(Ratio::new(over, under) < Ratio::new(over * factor + 1, under * factor));
    }

    #[test]
    fn the_exact_form_round_trips(ratio in ratio()) {
        prop_assert_eq!(format!("{ratio:#}").parse(), Ok(ratio));
    }

    #[test]
    fn decimals_are_read_exactly(digits in number(), places in 0..20usize) {
        let text = format!("{digits:020}");
        let (whole, fraction) = text.split_at(20 - places);
        let expected = Ratio::new(digits, 10u64.pow(places as u32));
        prop_assert_eq!(format!("{whole}.{fraction}").parse().ok(), expected);
    }
}

#[test]
fn what_is_no_exact_ratio_is_refused() {
    let too_large = ["18446744073709551616", "1/18446744073709551616", "0.00000000000000000001"];
    let malformed =
        ["", ".", "/", "1/", "1/0", "-1", "+1", "1e3", "1.5/2", "1/2/3", "1.2.3", "1 2", "٣"];
    for text in malformed.into_iter().chain(too_large) {
        assert!(text.parse::<Ratio>().is_err(), "{text:?}");
    }
    assert_eq!(Ratio::new(1, 0), None);
}

#[test]
fn the_decimal_form_is_cut_and_never_rounded_up() {
    for (text, shown) in
        [(" 7 ", "7"), (".50", "0.5"), ("2/3", "0.666666666"), ("1/3000", "0.000333333333")]
    {
        assert_eq!(text.parse::<Ratio>().unwrap().to_string(), shown);
    }
}
