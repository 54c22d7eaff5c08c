//! The table of what is retried, and the error that each failure is reported as.

use bytes::Bytes;

use super::{Setback::*, *};

fn reject(code: &str) -> Reject {
    Reject::new(ErrorCode::new(code.as_bytes().try_into().unwrap()).unwrap(), "why")
}

#[test]
fn each_code_calls_for_its_own_reaction() {
    type Report = fn(Arc<Reject>) -> Error;
    let cases: [(&str, u64, Setback, Report); 10] = [
        ("F08", 1, TooLarge(None), Error::Rejected),
        ("T04", 1, NoLiquidity, Error::Rejected),
        ("T02 T03 T05", 1, Busy, Error::Rejected),
        ("T00 T01 T99 R01 R99", 1, Fault, Error::Rejected),
        ("F04 F05 F99", 1, Declined, Error::Rejected),
        ("F00 F01 F02 F03 F07 X00", 1, Final, Error::Rejected),
        ("F06", 1, Final, Error::WrongSecret),
        ("R00 R02", 1, Expired, Error::Expired),
        // A packet without money cannot be made smaller.
        ("F08", 0, Fault, Error::Rejected),
        ("T04", 0, Busy, Error::Rejected),
    ];
    for (codes, amount, expected, report) in cases {
        for reject in codes.split(' ').map(reject) {
            let (setback, error) = classify(Disposition::Rejected(&reject), amount);
            assert!(setback == expected, "{} for {amount}", reject.code());
            assert_eq!(error, report(Arc::new(reject)));
        }
    }
}

#[test]
fn without_a_reject_only_a_link_that_refuses_is_final() {
    for (disposition, setback, error) in [
        (Disposition::Refused("why"), Final, Error::LinkRefused("why".into())),
        (Disposition::NotSent("why"), Fault, Error::LinkFailed("why".into())),
        (Disposition::Lost("why"), Fault, Error::LinkFailed("why".into())),
        (Disposition::WrongFulfillment, Fault, Error::WrongFulfillment),
        (Disposition::TimedOut, Fault, Error::NoReply),
    ] {
        assert!(classify(disposition, 1) == (setback, error), "{disposition:?}");
    }
    assert!(matches!(classify(Disposition::Withheld, 1), (Fault, Error::JournalFailed(_))));
}

#[test]
fn the_figures_of_an_f08_are_read_and_its_error_keeps_all_but_the_data() {
    let bare = reject("F08").with_triggered_by("test.connector".parse().unwrap());
    let data: Bytes = [9, 5].into_iter().flat_map(u64::to_be_bytes).collect();
    let (setback, error) = classify(Disposition::Rejected(&bare.clone().with_data(data)), 1);
    assert!(setback == TooLarge(Some(AmountTooLarge { received: 9, maximum: 5 })));
    assert_eq!(error, Error::Rejected(Arc::new(bare)));
}

#[test]
fn only_shortfalls_and_expiries_are_suspicious() {
    assert!([Shortfall, Expired].iter().all(|it| it.severity() == Severity::Suspicious));
    let others = [TooLarge(None), NoLiquidity, Busy, Fault, Declined, Final];
    assert!(others.iter().all(|it| it.severity() == Severity::Passing));
}
