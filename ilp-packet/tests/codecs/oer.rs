use ilpv4_packet::{
    DecodeErrorKind::*,
    oer::{Reader, Writer, octets_len, var_uint_len},
};
use proptest::prelude::*;

use crate::strategies::{amount, seeded};

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn integers_round_trip_in_their_shortest_form(value in amount()) {
        let mut wire = Vec::new();
        wire.put_var_uint(value);
        prop_assert_eq!(wire.len(), var_uint_len(value));
        prop_assert!(wire[1] != 0 || wire.len() == 2);
        let mut reader = Reader::new(&wire);
        prop_assert_eq!(reader.var_uint("n"), Ok(value));
        prop_assert!(reader.rest().is_empty());
    }
}

#[test]
fn length_prefixes_take_their_shortest_form() {
    let cases = [
        (0, "00"),
        (127, "7f"),
        (128, "8180"),
        (255, "81ff"),
        (256, "820100"),
        (65_536, "83010000"),
    ];
    for (len, prefix) in cases {
        let (octets, mut wire) = (vec![9; len], Vec::new());
        wire.put_octets(&octets);
        assert_eq!(hex::encode(&wire[..wire.len() - len]), prefix);
        assert_eq!(wire.len(), octets_len(len));
        assert_eq!(Reader::new(&wire).octets("x").unwrap(), octets);
    }
}

#[test]
fn a_length_prefix_that_could_be_shorter_is_refused() {
    for prefix in ["80", "8100", "817f", "820080", "83000100"] {
        let wire = [hex::decode(prefix).unwrap(), vec![0; 300]].concat();
        assert_eq!(Reader::new(&wire).octets("x").unwrap_err().kind(), &NonCanonicalLength);
    }
}

#[test]
fn an_absurd_length_is_a_truncation() {
    for wire in [&[0x88; 9][..], &[0x89; 20], &[0xff; 200]] {
        assert_eq!(Reader::new(wire).octets("x").unwrap_err().kind(), &Truncated);
    }
}

#[test]
fn integers_may_have_leading_zeros_but_must_have_a_digit() {
    assert_eq!(Reader::new(&[10, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2]).var_uint("n"), Ok(258));
    assert_eq!(Reader::new(&[0]).var_uint("n").unwrap_err().kind(), &EmptyInteger);
    assert_eq!(Reader::new(&[0]).saturating_var_uint("n").unwrap_err().kind(), &EmptyInteger);
}

#[test]
fn an_integer_of_65_bits_fails_or_saturates() {
    let wire = [9, 1, 0, 0, 0, 0, 0, 0, 0, 0];
    assert_eq!(Reader::new(&wire).var_uint("n").unwrap_err().kind(), &IntegerTooLarge);
    assert_eq!(Reader::new(&wire).saturating_var_uint("n"), Ok(u64::MAX));
}

#[test]
fn an_error_names_its_field_and_its_place_in_the_outermost_input() {
    let mut inner = Reader::new(&[3, 7, 1, 0xff, 0]).nested("outer").unwrap();
    assert_eq!(inner.u8("first"), Ok(7));
    assert_eq!(inner.text("name").unwrap_err().to_string(), "name at byte 2 is not valid text");
}
