//! Ctrl-C during a payment.

use std::sync::mpsc::{self, Receiver};

use ilp_stream_tokio::Ticket;

use crate::{
    peer::{Peer, block_on},
    process::{Net, PATIENCE, Process, Run, assert_says, totals},
};

/// A payment of many packets that has been interrupted once, with its first ticket still open.
fn interrupted(net: &Net) -> (Peer, Process, Ticket, Receiver<Ticket>) {
    let (sender, tickets) = mpsc::channel();
    let bob = Peer::start_with(net, |server| {
        server.should_fulfill(move |ticket| {
            sender.send(ticket).ok();
            async {}
        })
    });
    let pay = net.command(&format!("pay {} --send 1000000 --json", bob.destination())).start();
    let first = tickets.recv_timeout(PATIENCE).unwrap();
    pay.signal("INT");
    pay.wait_for_stderr("waiting for the packets in flight");
    (bob, pay, first, tickets)
}

#[test]
fn the_first_waits_for_the_packets_in_flight() {
    let net = Net::start("--max-packet 1000");
    let (bob, mut pay, first, tickets) = interrupted(&net);
    std::thread::spawn(move || {
        for ticket in [first].into_iter().chain(tickets) {
            block_on(async { ticket.accept().await }).unwrap();
        }
    });
    let ended = pay.finish();
    let [sent, delivered, in_doubt] = totals(&ended.last("error", 1));
    assert!((1000..1_000_000).contains(&sent), "{ended:?}");
    assert_eq!([delivered, in_doubt], [bob.received(), 0]);
    assert_says(&ended.stderr, &["interrupted"]);
}

#[test]
fn the_second_exits_with_them_in_doubt() {
    let net = Net::start("--max-packet 1000");
    let (_bob, mut pay, first, _tickets) = interrupted(&net);
    pay.signal("INT");
    let ended = pay.finish();
    let [sent, _, in_doubt] = totals(&ended.last("error", 3));
    assert!(sent == 0 && (first.amount()..1_000_000).contains(&in_doubt), "{ended:?}");
}
