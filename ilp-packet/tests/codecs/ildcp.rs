use ilpv4_packet::{
    Asset, DecodeErrorKind, Fulfill, Prepare, Timestamp,
    ildcp::{self, Account},
};
use proptest::prelude::*;

use crate::strategies::{address, prepare, seeded};

#[test]
fn the_request_is_that_of_rfc_31() {
    let request = ildcp::request(Timestamp::default());
    assert_eq!((request.destination.as_str(), request.amount), ("peer.config", 0));
    assert_eq!(
        request.condition.to_string(),
        "66687aadf862bd776c8fc18b8e9f8e20089714856ee233b3902a591d0d5f2925"
    );
    assert!(request.data.is_empty() && ildcp::is_request(&request));
    assert!(!ildcp::is_request(&Prepare { condition: request.condition, ..prepare() }));
    assert!(!ildcp::is_request(&Prepare { destination: request.destination, ..prepare() }));
}

#[test]
fn the_reply_is_that_of_ilp_connector() {
    let account = Account::new("test.a".parse().unwrap(), Asset::new("XRP", 9));
    let expected = format!("0d2d{}0c06746573742e610903585250", "00".repeat(32));
    assert_eq!(hex::encode(account.to_fulfill().to_bytes()), expected);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn an_account_round_trips_and_every_cut_fails(address in address(), code in ".{0,8}", scale: u8) {
        let account = Account::new(address, Asset::new(&code, scale));
        let fulfill = account.to_fulfill();
        let with = |data| Account::from_fulfill(&Fulfill { data, ..fulfill.clone() });
        prop_assert_eq!(with([&fulfill.data[..], b"later"].concat().into()), Ok(account));
        for len in 0..fulfill.data.len() {
            let error = with(fulfill.data.slice(..len)).unwrap_err();
            prop_assert_eq!(error.kind(), &DecodeErrorKind::Truncated);
        }
    }
}
