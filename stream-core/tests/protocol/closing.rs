//! The ends of streams and connections (RFC 29 §4.4.5 and §4.6).

use ilp_stream_core::{
    packet::{Condition, Prepare},
    wire::Frame,
    *,
};

use crate::{peer::*, world::*};

fn with_queued_work() -> (Peer, CallId) {
    let mut peer = Peer::of_client(Config::new().receive_max(100), &[]);
    peer.write(ONE, b"queued");
    let call = peer.ours.pay(ONE, 100).unwrap();
    (peer, call)
}

#[test]
fn the_peers_stream_close_ends_both_directions_at_once() {
    let (mut peer, call) = with_queued_work();
    assert_eq!(
        peer.send(5, &[stream_close(1), money(1, 1), data(1, 0, b"last")]).status(),
        FULFILLED
    );
    let report = peer.report(call).unwrap();
    assert_eq!((report.error(), report.totals().unsent), (Some(&Error::Closed), 100));
    let sent = peer.converse(&[]);
    assert!(bytes_in(&sent) == 0 && !sent.iter().any(Sent::is_money));
    assert_eq!(ready(peer.ours.flush(ONE)), Err(Error::Closed));
    assert_eq!([peer.pay(5), peer.send(0, &[data(1, 4, b"more")]).status()], ["F99", "F99"]);
    assert_eq!((peer.received(1), peer.read(ONE)), (5, b"last".to_vec()));
    assert_eq!(ready(peer.ours.read(ONE, &mut [0])), Ok(0));
}

#[test]
fn the_peers_connection_close_ends_everything_at_once_even_when_unfulfillable() {
    let (mut peer, call) = with_queued_work();
    let goodbye =
        Prepare { condition: Condition::new([0; 32]), ..peer.forge.prepare(0, &[GOODBYE]) };
    assert_eq!(peer.exchange(&goodbye).status(), "F99");
    assert_eq!(ready(peer.ours.outcome()), Ok(()));
    assert_eq!(peer.report(call).unwrap().error(), Some(&Error::Closed));
    assert!(peer.wait(SECOND).is_empty());
    assert_eq!(peer.send(5, &[money(1, 1)]).close().unwrap().0, CloseCode::APPLICATION_ERROR);
}

#[test]
fn a_close_with_an_error_reaches_the_application_escaped() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.send(0, &[Frame::ConnectionClose { code: CloseCode::ENDPOINT_BUSY, message: "later\n" }]);
    let error = ready(peer.ours.outcome()).unwrap_err();
    assert_eq!(error.to_string(), r"closed by the peer (EndpointBusy): later\n");
    assert_eq!(ready(peer.ours.read(ONE, &mut [0])), Err(error));
}

#[test]
fn a_stream_that_closes_with_a_gap_does_not_read_as_complete() {
    let mut peer = Peer::of_server(Config::new());
    peer.send(0, &[data(1, 0, b"ab"), data(1, 5, b"f"), stream_close(1)]);
    assert_eq!(peer.read(ONE), b"ab");
    assert!(ready(peer.ours.read(ONE, &mut [0])).is_err());
}

#[test]
fn our_close_comes_after_what_was_queued() {
    let (mut peer, call) = with_queued_work();
    peer.ours.close(peer.now());
    let sent = peer.converse(&[]);
    assert_eq!((bytes_in(&sent), peer.report(call).unwrap().totals().sent), (6, 100));
    assert!(frames_of(&sent).ends_with(&[stream_close(1), GOODBYE]));
    assert_eq!(ready(peer.ours.outcome()), Ok(()));
}

#[test]
fn our_abort_drops_what_was_queued_and_gives_its_reason() {
    let (mut peer, _) = with_queued_work();
    peer.ours.abort(peer.now(), "changed my mind");
    let close =
        Frame::ConnectionClose { code: CloseCode::APPLICATION_ERROR, message: "changed my mind" };
    assert_eq!(frames_of(&peer.converse(&[])), [close]);
}

#[test]
fn credentials_can_be_used_again_after_a_close() {
    let mut peer = Peer::of_server(Config::new());
    peer.send(0, &[GOODBYE]);
    let greeting = peer.forge.prepare(0, &[new_address("")]);
    assert_eq!(peer.ours.handle_prepare(start(), ReplyToken(0), &greeting), Handling::Reroute);
    assert!(peer.replies().is_empty());
}

#[test]
fn a_server_that_stops_accepting_answers_t99() {
    let mut forge = Forge::issued(&CredentialOptions::new());
    let (mut server, prepare) = (Server::new(Config::new(), issuer()), forge.prepare(0, &[]));
    assert!(matches!(server.route(start(), &prepare, || rng(1)), Route::New(..)));
    server.stop_accepting();
    let Route::Refused(reply) = server.route(start(), &prepare, || rng(2)) else {
        panic!("routed")
    };
    assert_eq!(forge.read(reply).status(), "T99");
}

#[test]
fn a_close_in_a_reply_waits_for_data_that_it_overtook() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.write(ONE, b"question");
    let sent = peer.poll().remove(0);
    peer.answer(&sent, &[stream_close(1)]);
    assert_eq!(ready(peer.ours.write(ONE, b"more")), Err(Error::Closed));
    assert_eq!(peer.send(0, &[data(1, 0, b"answer")]).status(), FULFILLED);
    peer.converse(&[]);
    assert_eq!((ready(peer.ours.stream_outcome(ONE)), peer.read(ONE)), (Ok(()), b"answer".into()));
}

#[test]
fn a_close_first_sends_the_allowance_that_the_peer_has_room_for() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.ours.pay_up_to(ONE, 500).unwrap();
    peer.ours.close_stream(ONE);
    assert!(frames_of(&peer.converse(&[])).contains(&stream_close(1)));
    assert_eq!(peer.ours.totals().sent, 500);
}
