//! How long each piece of news stays owed.

use super::*;

const UPDATES: [Update; 5] = [
    Update::ConnectionLimits,
    Update::StreamLimits(StreamId::new(1)),
    Update::StreamLimits(StreamId::new(2)),
    Update::IdBlocked,
    Update::Address,
];

/// Whether the address is owed, and whether it is known.
fn address(owed: &Owed) -> (bool, bool) {
    (owed.has(Update::Address), !owed.needs_address_in_reply(false))
}

#[test]
fn each_update_is_owed_by_itself_until_a_prepare_with_it_is_heard() {
    for update in UPDATES {
        let mut owed = Owed::new(Side::Server);
        assert!(!owed.take(update) && !owed.needs_address_in_reply(false));
        owed.add(update);
        for was_heard in [false, true] {
            assert_eq!(UPDATES.map(|it| owed.has(it)), UPDATES.map(|it| it == update));
            assert!(owed.take(update) && !owed.take(update));
            owed.on_resolved(update, was_heard);
        }
        assert_eq!(UPDATES.map(|it| owed.has(it)), [false; 5]);
        assert!(!owed.needs_address_in_reply(false));
    }
}

#[test]
fn news_that_came_after_a_prepare_left_is_still_owed_when_that_is_heard() {
    for update in UPDATES {
        let mut owed = Owed::new(Side::Server);
        owed.add(update);
        owed.take(update);
        owed.add(update);
        owed.on_resolved(update, true);
        assert!(owed.has(update));
    }
}

#[test]
fn a_clients_first_address_is_known_once_a_greeting_is_heard() {
    let mut owed = Owed::new(Side::Client);
    for was_heard in [false, true] {
        assert_eq!(address(&owed), (true, false));
        owed.on_greeting_sent();
        assert_eq!(address(&owed), (false, false));
        owed.on_greeting_resolved(was_heard);
    }
    owed.on_greeting_resolved(false);
    assert_eq!(address(&owed), (false, true));
}

#[test]
fn no_greeting_stands_for_a_later_address() {
    let mut owed = Owed::new(Side::Client);
    owed.add(Update::Address);
    owed.on_greeting_sent();
    owed.on_greeting_resolved(true);
    assert_eq!(address(&owed), (true, false));
}

#[test]
fn a_peer_that_cannot_be_reached_is_owed_no_prepare_about_the_connection() {
    let mut owed = Owed::new(Side::Server);
    owed.add(Update::ConnectionLimits);
    owed.add(Update::Address);
    owed.give_up();
    assert!(!owed.has(Update::ConnectionLimits) && !owed.has(Update::Address));
}
