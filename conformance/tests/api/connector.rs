//! The simulator's connector, as an ordinary async test uses it.

use std::{pin::pin, time::Duration};

use futures_util::future::{join, select};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_sim::stack::{Connector, ConnectorBuilder, ConnectorError, Fault};
use ilp_stream_tokio::{
    Asset, Client, ErrorCode, Link, Order, RateFloor, Ratio, Reply, Server,
    link::{HttpConfig, LinkConfig},
};

use crate::{
    Rt,
    ends::{Desk, client, credentials, money},
    faults::Faulty,
    pairs::any_port,
};

on_every_runtime!(
    two_clients_pay_across_a_rate_and_the_books_list_each_packet,
    an_error_after_forwarding_hides_a_packet_that_was_paid,
    a_fulfill_that_is_found_after_the_expiry_is_not_paid,
    a_connector_that_exits_rejects_nothing_that_it_has_forwarded,
    dropping_it_closes_its_links,
    settings_out_of_range_are_refused,
);

async fn bob(connector: &Connector) -> Server {
    connector.client("bob").await.unwrap().server().stateless().listen().unwrap()
}

async fn two_clients_pay_across_a_rate_and_the_books_list_each_packet(runtime: Rt) {
    let euros = Asset::new("EUR", 2);
    let builder = Connector::builder().asset(Asset::new("USD", 2)).max_packet(1000).history_len(3);
    let connector = builder.account("bob", euros, Ratio::percent(92)).start(runtime).unwrap();
    let (alice, server) = (connector.client("alice").await.unwrap(), bob(&connector).await);
    let (to, floor) = (credentials(&server), RateFloor::Price(Ratio::percent(92)));
    alice.pay(&to, Order::send(5000).rate_floor(floor)).await.unwrap();

    let (books, transfers) = (connector.books(), connector.transfers());
    assert_eq!((books.packets, books.sent, books.delivered, transfers.len()), (5, 5000, 4600, 3));
    for transfer in transfers {
        assert_eq!(
            (&transfer.destination, transfer.sent, transfer.delivered),
            (to.address(), 1000, 920)
        );
        assert_eq!(connector.transfer(transfer.condition), Some(transfer));
    }
}

async fn an_error_after_forwarding_hides_a_packet_that_was_paid(runtime: Rt) {
    let connector = Connector::builder().start(runtime.clone()).unwrap();
    let server = bob(&connector).await;
    let btp = connector.listen_btp(any_port()).await.unwrap();
    let http = connector.peer_http("alice", HttpConfig::receive_only(any_port())).await.unwrap();
    for url in [format!("btp+ws://{btp}"), format!("http://{}", http.unwrap())] {
        let link = LinkConfig::new(&url).unwrap().token("alice").open(runtime.clone()).await;
        let alice = Client::builder(runtime.clone()).open(link.unwrap()).await.unwrap();
        for (share, sequence) in [Ratio::ONE; 20].into_iter().chain([Ratio::ZERO]).zip(1..) {
            connector.set_fault(Fault::ErrorAfterForwarding, share);
            let prepare = money(&runtime, &credentials(&server), sequence, 7);
            let condition = prepare.condition;
            assert_eq!(connector.transfer(condition), None);
            let is_in_doubt = alice.send_packet(prepare).await.err().map(|it| it.is_in_doubt());
            assert_eq!(is_in_doubt, (share == Ratio::ONE).then_some(true), "{url}");
            assert_eq!(connector.transfer(condition).unwrap().delivered, 7);
        }
    }
}

/// A connector on `faulty`, and a server whose tickets wait.
async fn held_up(runtime: &Rt, faulty: &Faulty) -> (Connector, Server, Desk) {
    let connector = Connector::builder().start(faulty.runtime()).unwrap();
    let bob = Client::builder(runtime.clone()).open(connector.link("bob")).await.unwrap();
    let (server, desk) = Desk::listen(bob.server().stateless());
    (connector, server, desk)
}

/// By then its sender may have looked in the books, and sent the money again.
async fn a_fulfill_that_is_found_after_the_expiry_is_not_paid(runtime: Rt) {
    let faulty = Faulty::new(&runtime);
    let (connector, server, mut desk) = held_up(&runtime, &faulty).await;
    let prepare = money(&runtime, &credentials(&server), 1, 7);
    let accept = async {
        let ticket = desk.next().await;
        // The time passes with no timer firing, as for a process that was paused.
        faulty.quirks().wall_clock_lead = Duration::from_secs(61);
        ticket.accept().await.unwrap();
    };
    let (reply, ()) = join(connector.link("alice").send(prepare), accept).await;
    let Ok(Reply::Reject(reject)) = reply else { panic!("{reply:?}") };
    assert_eq!((reject.code(), connector.books().sent), (ErrorCode::R00_TRANSFER_TIMED_OUT, 0));
}

async fn a_connector_that_exits_rejects_nothing_that_it_has_forwarded(runtime: Rt) {
    let faulty = Faulty::new(&runtime);
    let (connector, server, mut desk) = held_up(&runtime, &faulty).await;
    let (alice, prepare) = (connector.link("alice"), money(&runtime, &credentials(&server), 1, 7));
    let exit = async {
        let ticket = desk.next().await;
        faulty.quirks().has_exited = true;
        let _ = ticket.accept().await;
    };
    let mut reply = pin!(alice.send(prepare));
    select(&mut reply, pin!(exit)).await;
    assert!(runtime.timeout(Duration::from_millis(200), reply).await.is_none());
}

async fn dropping_it_closes_its_links(runtime: Rt) {
    let connector = Connector::builder().start(runtime.clone()).unwrap();
    let bob = client(&runtime, "test.bob", connector.link("bob")).await;
    let server = bob.server().listen().unwrap();
    drop(connector);
    assert!(server.accept().await.is_none());
}

async fn settings_out_of_range_are_refused(runtime: Rt) {
    let refusal = |builder: ConnectorBuilder| builder.start(runtime.clone()).unwrap_err();
    let account =
        |builder: ConnectorBuilder, price| builder.account("bob", Asset::new("EUR", 2), price);
    let long = format!("test.{}", "a".repeat(252)).parse().unwrap();
    assert_eq!(refusal(Connector::builder().address(long)), ConnectorError::AddressTooLong);
    assert_eq!(refusal(account(Connector::builder(), Ratio::ZERO)), ConnectorError::RateOverflow);
    let crowded = [Ratio::ONE; 65].into_iter().fold(Connector::builder(), account);
    assert_eq!(refusal(crowded), ConnectorError::TooManyAccounts);
}
