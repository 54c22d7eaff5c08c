//! What a connection and a server say about themselves.

use ilp_stream_core::*;

use crate::{peer::*, world::*};

#[test]
fn a_client_shows_its_settings_and_how_its_sending_went() {
    let mut peer = Peer::of_client(Config::new().slippage(Ratio::percent(3)), &[]);
    assert_eq!(peer.ours.config().get_slippage(), Ratio::percent(3));
    assert_eq!((peer.ours.rate_floor(), peer.ours.tag()), (None, None));
    let before = peer.ours.stats().prepares();
    assert_eq!(peer.ours.pay(ONE, 100).unwrap().stream(), ONE);
    let sent = peer.converse(&[]);
    assert_eq!(peer.ours.stats().prepares() - before, sent.len() as u64);
    assert_eq!(peer.ours.rate_floor(), Some(Ratio::percent(97)));
    peer.ours.charge_up_to(ONE, 30).unwrap();
    peer.pay(30);
    assert_eq!(peer.ours.totals().balance(), -70);
}

#[test]
fn buffered_bytes_are_those_unread_with_their_gaps_and_those_unacknowledged() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    let other = peer.open();
    peer.write(ONE, b"abc");
    peer.write(other, b"de");
    peer.send(0, &[data(1, 0, b"ab"), data(1, 6, b"g")]);
    assert_eq!(peer.ours.buffered_bytes(), (7, 5));
    peer.read(ONE);
    peer.converse(&[]);
    assert_eq!(peer.ours.buffered_bytes(), (5, 0));
}

#[test]
fn a_server_counts_its_connections_and_their_memory() {
    let mut server = Server::new(Config::new(), issuer());
    let mut connections = [1, 2].map(|seed| {
        let options = CredentialOptions::new().tag("order-7");
        let mut forge = Forge::new(server.issuer().issue(&options, &mut rng(seed)).unwrap());
        let prepare = forge.prepare(0, &[data(1, 0, &[7; 100])]);
        let Route::New(id, ours) = server.route(start(), &prepare, || rng(2)) else {
            panic!("refused")
        };
        let mut peer = Peer::new(*ours, forge);
        assert_eq!(peer.exchange(&prepare).status(), FULFILLED);
        (id, peer)
    });
    let [(id, first), (_, second)] = &mut connections;
    assert_eq!((first.ours.tag(), server.connection_count()), (Some("order-7"), 2));
    assert!(first.ours.memory_used() >= 100);
    assert_eq!(server.memory_used(), first.ours.memory_used() + second.ours.memory_used());
    server.remove(*id);
    assert!(format!("{server:?}").contains("connections: 1"));
    let shown = format!("{:?}", first.ours);
    assert!(shown.contains("side: Server") && shown.contains("outcome: Pending"), "{shown}");
}
