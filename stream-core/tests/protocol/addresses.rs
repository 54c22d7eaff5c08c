//! Addresses, migration and asset details (RFC 29 §4.3).

use ilp_stream_core::{
    packet::{Asset, ErrorCode},
    wire::Frame,
    *,
};

use crate::{peer::*, world::*};

fn busy_after_a_move() -> Peer {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.send(0, &[new_address("test.moved")]);
    peer.ours.pay(ONE, 100).unwrap();
    peer.write(ONE, b"hello");
    peer
}

fn has_payload(sent: &Sent) -> bool {
    sent.prepare.amount > 0 || bytes_in(std::slice::from_ref(sent)) > 0
}

#[test]
fn a_client_introduces_itself_and_a_server_answers_with_its_asset() {
    let greeting = frames_of(&Peer::unmet(Config::new()).poll());
    assert!(greeting.contains(&new_address("test.alice")) && greeting.contains(&USD));
    let (peer, answer) = Peer::greeting(Config::new(), &CredentialOptions::new(), &greeting);
    assert!(answer.frames().contains(&USD));
    assert_eq!(
        (peer.ours.peer_address(), peer.ours.peer_asset()),
        (Some(&address("test.alice")), Some(&usd()))
    );
}

#[test]
fn a_server_that_only_receives_sends_nothing() {
    for text in ["", "not an address", "test.alice"] {
        let config = Config::new().receive_max(100);
        let (mut peer, _) = Peer::greeting(config, &CredentialOptions::new(), &[new_address(text)]);
        assert_eq!(peer.pay(100), FULFILLED);
        assert!(peer.wait(30 * SECOND).is_empty());
    }
}

#[test]
fn a_pay_to_a_client_without_an_address_fails_and_says_so() {
    let mut peer = Peer::of_server(Config::new());
    let stream = peer.open();
    let call = peer.ours.pay(stream, 5).unwrap();
    peer.wait(31 * SECOND);
    assert_eq!(peer.report(call).unwrap().error(), Some(&Error::Stalled(Error::NoAddress.into())));
}

#[test]
fn a_new_address_gets_no_money_or_data_until_it_has_answered() {
    let mut peer = busy_after_a_move();
    let [challenge] = peer.wait(SECOND).try_into().unwrap();
    assert!(challenge.prepare.destination == address("test.moved") && !has_payload(&challenge));
    peer.land(&challenge, peer.forge.fulfill(&challenge, "not STREAM".into()));
    let [challenge] = peer.wait(SECOND).try_into().unwrap();
    assert!(!has_payload(&challenge));

    peer.answer(&challenge, &[]);
    let sent = peer.converse(&[]);
    assert!(sent.iter().all(|sent| sent.prepare.destination == address("test.moved")));
    assert_eq!((peer.ours.totals().sent, bytes_in(&sent)), (100, 5));
}

#[test]
fn a_new_address_that_never_answers_is_given_up_for_the_old_one() {
    let mut peer = busy_after_a_move();
    peer.run(5 * SECOND, |peer, sent| {
        if sent.prepare.destination == address("test.moved") {
            assert!(!has_payload(sent));
            peer.reject(sent, ErrorCode::F02_UNREACHABLE);
        } else {
            peer.answer(sent, &[]);
        }
    });
    assert_eq!((peer.ours.totals().sent, ready(peer.ours.flush(ONE))), (100, Ok(())));
}

#[test]
fn an_overtaken_address_frame_is_ignored() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    let older = peer.forge.prepare(0, &[new_address("test.older")]);
    peer.send(0, &[new_address("test.newer")]);
    peer.exchange(&older);
    assert_eq!(peer.ours.peer_address(), Some(&address("test.newer")));
}

#[test]
fn our_own_move_is_announced_until_it_is_heard() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.ours.set_address(address("test.away"));
    let first = peer.poll();
    peer.reject(&first[0], ErrorCode::T01_PEER_UNREACHABLE);
    for sent in [first, peer.converse(&[])] {
        assert_eq!(frames_of(&sent), [new_address("test.away")]);
    }
}

#[test]
fn asset_details_that_change_close_the_connection() {
    for (code, scale) in [("EUR", 2), ("USD", 3)] {
        let changed = Frame::ConnectionAssetDetails { code, scale };
        let is_conflict = |peer: &Peer| {
            let error = ready(peer.ours.outcome()).unwrap_err();
            matches!(error, Error::AssetConflict { found, .. } if found == Asset::new(code, scale))
        };
        let mut peer = Peer::of_server(Config::new().receive_max(100));
        assert_eq!(peer.send(0, &[USD]).status(), FULFILLED);
        let answer = peer.send(5, &[money(1, 1), changed]);
        assert_eq!(answer.close().unwrap().0, CloseCode::PROTOCOL_VIOLATION);
        assert!(is_conflict(&peer) && peer.ours.totals().received == 0);

        let mut peer = Peer::of_client(Config::new(), &[]);
        peer.ours.pay(ONE, 100).unwrap();
        let sent = peer.converse(&[changed]);
        assert_eq!(close_in(&frames_of(&sent)).unwrap().0, CloseCode::PROTOCOL_VIOLATION);
        assert!(is_conflict(&peer) && peer.ours.totals().sent == 0);
    }
}

#[test]
fn one_set_of_credentials_has_one_connection_until_it_is_removed() {
    let mut server = Server::new(Config::new(), issuer());
    let mut prepare = Forge::issued(&CredentialOptions::new()).prepare(0, &[]);
    let Route::New(id, _) = server.route(start(), &prepare, || rng(1)) else { panic!("refused") };
    let genuine = prepare.destination.clone();
    for suffix in ["", ".more", "~"] {
        prepare.destination = address(&format!("{genuine}{suffix}"));
        assert!(
            matches!(server.route(start(), &prepare, || rng(2)), Route::Existing(same) if same == id)
        );
    }
    server.remove(id);
    prepare.destination = genuine;
    assert!(
        matches!(server.route(start(), &prepare, || rng(2)), Route::New(other, _) if other != id)
    );
}

#[test]
fn a_lost_frame_is_cut_only_to_fit_a_longer_address() {
    let mut peer = Peer::of_client(Config::new().max_packet_len(4096), &[]);
    peer.write(ONE, &[7; 3800]);
    let [lost] = peer.poll().try_into().unwrap();
    peer.send(0, &[new_address(&format!("test.{}", "a".repeat(1000)))]);
    peer.reject(&lost, ErrorCode::T01_PEER_UNREACHABLE);
    let sent = peer.converse(&[]);
    assert_eq!((fragments_of(&sent).len(), bytes_in(&sent)), (2, 3800));
    assert!(sent.iter().all(|sent| sent.prepare.encoded_len() <= 4096));
}

#[test]
fn a_server_that_gave_up_on_a_silent_client_greets_it_again_for_the_next_write() {
    let config = Config::new().stall_timeout(SECOND).packet_expiry(SECOND).idle_timeout(None);
    let frames = [new_address("test.alice")];
    let (mut peer, _) = Peer::greeting(config, &CredentialOptions::new(), &frames);
    let stream = peer.open();
    peer.write(stream, b"hello");
    while peer.ours.flush(stream).is_pending() {
        peer.wait(SECOND / 100);
    }
    let stream = peer.open();
    peer.write(stream, b"again");
    assert_eq!(peer.wait(SECOND / 2).len(), 1);
}

#[test]
fn a_reply_moves_the_peer_only_if_it_comes_from_the_present_address() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.write(ONE, b"hello");
    let [old] = peer.poll().try_into().unwrap();
    peer.send(0, &[new_address("test.second")]);
    peer.answer(&old, &[new_address("test.stale")]);
    assert_eq!(peer.ours.peer_address(), Some(&address("test.second")));
    peer.write(ONE, b"again");
    let [challenge] = peer.poll().try_into().unwrap();
    peer.answer(&challenge, &[new_address("test.third")]);
    assert_eq!(peer.ours.peer_address(), Some(&address("test.third")));
}

#[test]
fn what_waited_for_an_address_leaves_once_the_client_names_a_real_one() {
    let mut peer = Peer::of_server(Config::new());
    let stream = peer.open();
    peer.write(stream, b"hello");
    peer.send(0, &[new_address("")]);
    assert!(peer.wait(SECOND).is_empty());
    peer.send(0, &[new_address("test.alice")]);
    assert_eq!(bytes_in(&peer.converse(&[])), 5);
}

#[test]
fn a_token_that_differs_anywhere_in_its_first_16_characters_reaches_no_connection() {
    let mut server = Server::new(Config::new(), issuer());
    let mut prepare = Forge::issued(&CredentialOptions::new()).prepare(0, &[]);
    assert!(matches!(server.route(start(), &prepare, || rng(1)), Route::New(..)));
    let genuine = prepare.destination.to_string();
    for index in ("test.bob.".len()..).take(16) {
        let (before, rest) = genuine.split_at(index);
        let other = if rest.starts_with('A') { 'B' } else { 'A' };
        prepare.destination = address(&format!("{before}{other}{}", &rest[1..]));
        assert!(matches!(server.route(start(), &prepare, || rng(2)), Route::Refused(_)), "{index}");
    }
}

#[test]
fn a_move_that_no_prepare_could_tell_of_goes_in_replies_until_one_can() {
    let config = Config::new().stall_timeout(2 * SECOND);
    let frames = [new_address("test.alice")];
    let (mut peer, _) = Peer::greeting(config, &CredentialOptions::new(), &frames);
    let news = new_address("test.away");
    peer.ours.set_address(address("test.away"));
    peer.run(10 * SECOND, |peer, sent| peer.reject(sent, ErrorCode::T01_PEER_UNREACHABLE));
    assert!(peer.send(0, &[]).frames().contains(&news));
    let stream = peer.open();
    peer.write(stream, b"hello");
    assert!(frames_of(&peer.converse(&[])).contains(&news));
    assert!(!peer.send(0, &[]).frames().contains(&news));
}

#[test]
fn a_connection_that_has_ended_says_goodbye_at_the_address_that_it_had() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.ours.pay(ONE, 100).unwrap();
    let [sent] = peer.withhold_money().try_into().unwrap();
    peer.ours.abort(peer.now(), "stop");
    peer.answer(&sent, &[new_address("test.other")]);
    let [goodbye] = peer.converse(&[]).try_into().unwrap();
    assert_eq!(goodbye.prepare.destination, sent.prepare.destination);
}
