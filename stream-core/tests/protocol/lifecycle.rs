//! The stages of a connection's end, and what the peer is told of it.

use std::time::Duration;

use ilp_stream_core::{packet::ErrorCode, wire::Frame, *};

use crate::{peer::*, world::*};

const MOMENT: Duration = Duration::from_millis(1);

/// Whether the connection has said since the last look that it is closed, and that it is finished.
fn stages(peer: &mut Peer) -> (bool, bool) {
    let events = peer.events();
    let has = |is_it: fn(&Event) -> bool| events.iter().any(is_it);
    (has(|it| matches!(it, Event::Closed)), has(|it| matches!(it, Event::Finished)))
}

#[test]
fn a_server_that_closes_first_stays_ten_seconds_to_say_so() {
    let mut peer = Peer::of_server(Config::new());
    peer.ours.close(peer.now());
    assert_eq!(stages(&mut peer), (true, false));
    assert_eq!(peer.ours.next_deadline(), Some(after(10 * SECOND).instant()));
    peer.wait(10 * SECOND - MOMENT);
    assert_eq!(peer.send(0, &[]).close(), Some((CloseCode::NO_ERROR, "")));
    assert_eq!(stages(&mut peer), (false, false));
    peer.wait(MOMENT);
    assert_eq!((stages(&mut peer), peer.ours.next_deadline()), ((false, true), None));
}

#[test]
fn a_server_does_not_stay_for_a_client_that_knows_or_cannot_be_told() {
    let endings: [fn(&mut Peer); 4] = [
        |peer| drop(peer.send(0, &[GOODBYE])),
        |peer| drop(peer.wait(60 * SECOND)),
        |peer| peer.ours.terminate(peer.now(), Error::Cancelled),
        |peer| {
            peer.ours.close(peer.now());
            peer.send(0, &[GOODBYE]);
        },
    ];
    for end in endings {
        let mut peer = Peer::of_server(Config::new());
        end(&mut peer);
        assert_eq!(stages(&mut peer), (true, true));
    }
}

#[test]
fn a_client_is_finished_as_soon_as_its_goodbye_is_answered() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.ours.abort(peer.now(), "enough");
    let [goodbye] = peer.poll().try_into().unwrap();
    assert_eq!(stages(&mut peer), (false, false));
    peer.answer(&goodbye, &[]);
    assert_eq!(stages(&mut peer), (true, true));
}

#[test]
fn a_server_that_never_answered_gets_no_goodbye() {
    let mut peer = Peer::unmet(Config::new());
    assert!(!peer.ours.is_connected());
    peer.ours.close(peer.now());
    assert_eq!((stages(&mut peer), peer.poll().len()), ((true, true), 0));
}

#[test]
fn the_first_cause_of_the_end_stands_and_no_stream_opens_after_it() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.ours.close(peer.now());
    assert_eq!(ready(peer.ours.open_stream()), Err(Error::Closed));
    peer.ours.abort(peer.now(), "first");
    peer.ours.close(peer.now());
    peer.ours.terminate(peer.now(), Error::Cancelled);
    assert!(peer.poll().is_empty());
    assert_eq!(ready(peer.ours.outcome()), Err(Error::Aborted("first".into())));
    assert_eq!(ready(peer.ours.open_stream()), Err(Error::Aborted("first".into())));
}

#[test]
fn a_close_is_an_error_to_the_peer_if_it_never_heard_that_its_bytes_were_cut_short() {
    for (is_aborted, told) in [
        (false, (CloseCode::NO_ERROR, "")),
        (true, (CloseCode::APPLICATION_ERROR, "a stream was aborted")),
    ] {
        let mut peer = Peer::of_server(Config::new());
        let stream = peer.open();
        if is_aborted {
            peer.write(stream, b"half");
            peer.ours.abort_stream(stream, "no more");
        }
        peer.ours.close(peer.now());
        assert_eq!(peer.send(0, &[]).close(), Some(told));
    }
}

#[test]
fn the_peers_own_error_is_not_told_back_to_it() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.send(0, &[Frame::ConnectionClose { code: CloseCode::ENDPOINT_BUSY, message: "later" }]);
    assert_eq!(peer.send(0, &[]).close(), Some((CloseCode::NO_ERROR, "")));
}

#[test]
fn a_close_that_has_waited_out_a_stall_of_money_waits_only_three_seconds_more() {
    let mut peer = Peer::of_client(Config::new().stall_timeout(10 * SECOND), &[]);
    let call = peer.ours.pay(ONE, 100).unwrap();
    peer.ours.close(peer.now());
    let mut ended_at = [None; 2];
    for second in 1..=25 {
        peer.run(SECOND, |peer, sent| peer.reject(sent, ErrorCode::T01_PEER_UNREACHABLE));
        let has_ended = [peer.report(call).is_some(), peer.ours.outcome().is_ready()];
        ended_at = [0, 1].map(|it| ended_at[it].or(has_ended[it].then_some(second)));
    }
    assert_eq!(ended_at, [Some(10), Some(13)]);
}

#[test]
fn a_servers_close_waits_out_one_stall_of_its_bytes_and_three_seconds_for_each_try_after_it() {
    // It tries the client's earlier address, if it has moved, and then its close without the bytes.
    for (has_moved, seconds) in [(false, 13), (true, 16)] {
        let config = Config::new().stall_timeout(10 * SECOND);
        let greeting = [new_address("test.alice")];
        let (mut peer, _) = Peer::greeting(config, &CredentialOptions::new(), &greeting);
        let stream = peer.open();
        peer.write(stream, b"heard");
        peer.converse(&[]);
        if has_moved {
            peer.send(0, &[new_address("test.moved")]);
        }
        peer.write(stream, b"unheard");
        peer.ours.close(peer.now());
        let ended_at = (1..=40).find(|_| {
            peer.run(SECOND, |peer, sent| peer.reject(sent, ErrorCode::T01_PEER_UNREACHABLE));
            peer.ours.outcome().is_ready()
        });
        assert_eq!(ended_at, Some(seconds));
    }
}

#[test]
fn a_close_in_a_prepare_or_to_a_client_with_no_address_has_overtaken_nothing() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.send(0, &[stream_close(1)]);
    assert_eq!(ready(peer.ours.stream_outcome(ONE)), Ok(()));

    let forge = Forge::issued(&CredentialOptions::new());
    let ours = Connection::client(start(), Config::new(), &forge.credentials, usd(), None, rng(2));
    let mut peer = Peer::new(ours, forge);
    peer.open();
    let [greeting] = peer.poll().try_into().unwrap();
    peer.answer(&greeting, &[USD, stream_close(1)]);
    assert_eq!(ready(peer.ours.stream_outcome(ONE)), Ok(()));
}

#[test]
fn a_goodbye_opens_a_connection_only_if_it_comes_with_money() {
    let mut forge = Forge::issued(&CredentialOptions::new());
    let mut server = Server::new(Config::new(), issuer());
    let Route::Refused(reply) = server.route(start(), &forge.prepare(0, &[GOODBYE]), || rng(2))
    else {
        panic!("routed")
    };
    assert_eq!(forge.read(reply).close(), Some((CloseCode::NO_ERROR, "")));
    let paying = forge.prepare(5, &[money(1, 1), GOODBYE]);
    assert!(matches!(server.route(start(), &paying, || rng(2)), Route::New(..)));
}
