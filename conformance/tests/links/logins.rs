//! A client whose connector is asked for its account again at each login.

use std::time::Duration;

use futures_util::future::join;
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Asset, Client,
    packet::{
        ErrorCode, Prepare,
        btp::{Kind, Packet},
        ildcp::{self, Account},
    },
};

use crate::{
    Rt,
    btp_faults::connected,
    clock::Clock,
    packets::btp_error,
    pairs::TOKEN,
    raw::{Btp, Port},
};

on_every_runtime!(a_new_address_stops_the_server, a_new_asset_closes_the_link);

pub(crate) fn account(address: &str, asset: &str) -> Account {
    Account::new(address.parse().unwrap(), Asset::new(asset, 2))
}

async fn read_query(peer: &mut Btp) -> u32 {
    let (id, packet) = peer.read_ilp().await;
    assert!(ildcp::is_request(&Prepare::decode(packet).unwrap()));
    id
}

pub(crate) async fn assign(peer: &mut Btp, account: &Account) {
    let id = read_query(peer).await;
    peer.write(Packet::ilp(id, Kind::Response, account.to_fulfill().to_bytes())).await;
}

/// A client that was given `test.bob` in USD, and whose socket has then broken.
async fn cut_off(runtime: &Rt) -> (Clock, Port, Client) {
    let (clock, port, mut peer, link) = connected(runtime).await;
    let open = Client::builder(clock.runtime()).open(link);
    let client = join(open, assign(&mut peer, &account("test.bob", "USD"))).await.0.unwrap();
    (clock, port, client)
}

pub(crate) const STEP: Duration = Duration::from_millis(10);

async fn a_new_address_stops_the_server(runtime: Rt) {
    let (clock, port, client) = cut_off(&runtime).await;
    let server = client.server().listen().unwrap();
    let mut peer = clock.run(STEP, port.let_in(TOKEN)).await;
    assign(&mut peer, &account("test.bob", "USD")).await;
    drop(peer);

    // The same account changed nothing, so it is asked again. One failure does not end the asking.
    let mut peer = clock.run(STEP, port.let_in(TOKEN)).await;
    let id = read_query(&mut peer).await;
    assert_eq!(client.new_account(), None);
    peer.write(btp_error(id, ErrorCode::T00_INTERNAL_ERROR)).await;
    let moved = account("test.robert", "USD");
    clock.run(STEP, assign(&mut peer, &moved)).await;
    assert!(server.accept().await.is_none());
    assert_eq!(client.new_account(), Some(&moved));
    // Payments need no address, so the link stays open for them.
    peer.sync().await;
}

async fn a_new_asset_closes_the_link(runtime: Rt) {
    let (clock, port, client) = cut_off(&runtime).await;
    let mut peer = clock.run(STEP, port.let_in(TOKEN)).await;
    assign(&mut peer, &account("test.bob", "EUR")).await;
    assert!(peer.next().await.is_close());
    assert_eq!(client.new_account(), Some(&account("test.bob", "EUR")));
}
