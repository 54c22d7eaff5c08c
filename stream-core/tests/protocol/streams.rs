//! Stream ids and their credit (RFC 29 §3.3 and §4.4.1).

use ilp_stream_core::{wire::Frame, *};

use crate::{peer::*, world::*};

#[test]
fn clients_count_from_1_and_servers_from_2() {
    let mut client = Peer::of_client(Config::new(), &[]);
    assert_eq!([client.open().get(), client.open().get()], [3, 5]);
    let mut server = Peer::of_server(Config::new());
    assert_eq!([server.open().get(), server.open().get()], [2, 4]);
}

#[test]
fn opening_an_id_of_the_wrong_parity_is_a_protocol_violation() {
    for frame in [money(2, 1), data(2, 0, b"x"), money(0, 1)] {
        let mut peer = Peer::of_server(Config::new());
        let answer = peer.send(0, &[frame]);
        peer.assert_closed_with(&answer, CloseCode::PROTOCOL_VIOLATION);
    }
    let mut peer = Peer::of_client(Config::new(), &[]);
    assert_eq!(peer.send(0, &[data(1, 0, b"ours"), data(2, 0, b"its own")]).status(), FULFILLED);
    let answer = peer.send(0, &[money(3, 1)]);
    peer.assert_closed_with(&answer, CloseCode::PROTOCOL_VIOLATION);
}

#[test]
fn streams_open_in_any_order_and_by_a_limit_frame() {
    let mut peer = Peer::of_server(Config::new());
    peer.send(0, &[money(5, 1), max_money(1, 9, 0), max_data(5, 9), max_money(2, 9, 0)]);
    let opened = peer.events().into_iter().filter_map(|event| match event {
        Event::StreamOpened(id) => Some(id.get()),
        _ => None,
    });
    assert_eq!(opened.collect::<Vec<_>>(), [5, 1]);
}

#[test]
fn an_id_past_max_streams_is_a_stream_id_error() {
    for (config, limit) in [(Config::new(), 20), (Config::new().max_streams(2), 4)] {
        let mut peer = Peer::of_server(config);
        assert!(peer.send(0, &[data(limit - 1, 0, b"x")]).frames().contains(&max_stream_id(limit)));
        let answer = peer.send(0, &[money(limit + 1, 1)]);
        peer.assert_closed_with(&answer, CloseCode::STREAM_ID_ERROR);
    }
}

#[test]
fn the_peer_gains_an_id_when_the_application_releases_a_stream() {
    let mut peer = Peer::of_server(Config::new().max_streams(1));
    let blocked = [Frame::ConnectionStreamIdBlocked { max_stream_id: 3 }];
    peer.send(0, &[stream_close(1)]);
    assert!(peer.send(0, &blocked).frames().contains(&max_stream_id(2)));
    peer.ours.release_stream(ONE);
    assert!(peer.send(0, &blocked).frames().contains(&max_stream_id(4)));
    assert_eq!(peer.send(0, &[money(3, 1)]).status(), FULFILLED);
}

#[test]
fn a_released_id_never_opens_again() {
    let mut peer = Peer::of_server(Config::new().receive_max(100));
    peer.send(100, &[money(1, 1), stream_close(1)]);
    peer.ours.release_stream(ONE);
    let answer = peer.send(100, &[money(1, 1)]);
    assert_eq!(
        (&*answer.status(), answer.close(), peer.ours.totals().received),
        ("F99", None, 100)
    );
    let code = CloseCode::STREAM_STATE_ERROR;
    assert!(
        matches!(answer.frames(), [Frame::StreamClose { stream: ONE, code: told, .. }] if *told == code)
    );
}

#[test]
fn opening_waits_for_credit_and_ignores_a_lower_limit() {
    let mut peer = Peer::of_client(Config::new(), &[max_stream_id(4)]);
    peer.send(0, &[max_stream_id(2)]);
    assert_eq!(peer.open(), THREE);
    assert!(peer.ours.open_stream().is_pending());
    let sent = peer.converse(&[]);
    assert!(frames_of(&sent).contains(&Frame::ConnectionStreamIdBlocked { max_stream_id: 5 }));
    peer.events();
    assert!(peer.ours.open_stream().is_pending());
    peer.send(0, &[max_stream_id(5)]);
    assert!(matches!(peer.events()[..], [Event::StreamsAvailable]));
    assert_eq!(peer.open().get(), 5);
}
