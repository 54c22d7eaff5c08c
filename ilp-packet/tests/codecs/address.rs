use ilpv4_packet::{Address, AddressError::*};

fn parse(text: &str) -> Address {
    text.parse().unwrap()
}

#[test]
fn every_scheme_of_rfc_15_is_known() {
    for scheme in "g private example peer self test test1 test2 test3 local".split(' ') {
        let text = format!("{scheme}.a-Z_9~.b");
        assert_eq!(parse(&text).to_string(), text);
    }
}

#[test]
fn a_malformed_address_says_why() {
    let cases = [
        ("", UnknownScheme),
        ("g", UnknownScheme),
        (".g.a", UnknownScheme),
        ("G.a", UnknownScheme),
        ("test4.a", UnknownScheme),
        ("g.", EmptySegment),
        ("g.a.", EmptySegment),
        ("g..a", EmptySegment),
        ("g.a b", InvalidCharacter(3)),
        ("g.é", InvalidCharacter(2)),
    ];
    for (text, error) in cases {
        assert_eq!(text.parse::<Address>(), Err(error), "{text:?}");
    }
}

#[test]
fn exactly_the_characters_of_rfc_15_are_allowed() {
    for byte in 0..=u8::MAX {
        let is_allowed = byte.is_ascii_alphanumeric() || b"_~-.".contains(&byte);
        let address = Address::try_from(&[b'g', b'.', b'a', byte, b'a'][..]);
        assert_eq!(address.is_ok(), is_allowed, "{byte}");
    }
}

#[test]
fn the_longest_address_has_1023_characters() {
    let parent = parse(&format!("g.{}", "a".repeat(1019)));
    assert_eq!(parent.with_suffix("b").unwrap().as_str().len(), 1023);
    assert_eq!(parent.with_suffix("bc"), Err(TooLong));
}

#[test]
fn segments_are_matched_whole() {
    let parent = parse("g.bob");
    assert_eq!(parse("g.bob.token").segment_after(&parent), Some(&b"token"[..]));
    assert_eq!(parse("g.bob.token.more").segment_after(&parent), Some(&b"token"[..]));
    assert_eq!(parse("g.bobby.token").segment_after(&parent), None);
    assert_eq!(parent.segment_after(&parent), None);
    assert_eq!(parse("g.bob.token.more").last_segment(), "more");
}
