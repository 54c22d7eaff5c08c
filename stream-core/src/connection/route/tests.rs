//! Which of the peer's addresses counts.

use super::*;

fn address(peer: &Peer) -> Option<&str> {
    peer.address.as_ref().map(Address::as_str)
}

#[test]
fn an_address_is_a_move_if_it_is_real_new_and_not_overtaken() {
    let mut peer = Peer::new(None);
    for (text, named_at, has_moved) in [
        ("test.a", Some(5), true),
        ("test.b", Some(4), false),
        ("test.b", Some(5), true),
        // A repeat is no move, but it overtakes what was sent before it.
        ("test.b", Some(8), false),
        ("test.c", Some(7), false),
        // A reply has no place among the peer's Prepares.
        ("test.c", None, true),
        ("test.d", Some(7), false),
        // What is no address overtakes nothing.
        ("", Some(20), false),
        (PLACEHOLDER_ADDRESS, Some(20), false),
        ("test.d", Some(9), true),
    ] {
        let before = peer.address.clone();
        assert_eq!(peer.on_address(text, named_at, true), has_moved, "{text} at {named_at:?}");
        assert_eq!(peer.address, if has_moved { text.parse().ok() } else { before });
    }
}

#[test]
fn the_way_back_leads_once_to_the_last_address_that_answered() {
    let mut peer = Peer::new("test.silent".parse().ok());
    peer.on_address("test.answering", None, false);
    assert!(!peer.revert());
    peer.on_address("test.unproven", None, true);
    peer.on_address("test.latest", None, false);
    assert!(peer.revert() && !peer.revert());
    assert_eq!(address(&peer), Some("test.answering"));
}
