//! Money and data over every form of link, and between runtimes.

use futures_util::{AsyncReadExt, future::join};
use ilp_stream_conformance::{on_every_runtime, pattern};
use ilp_stream_tokio::Order;

use crate::{
    Rt,
    ends::{Ends, credentials},
    pairs::FORMS,
};

on_every_runtime!(a_stream_works_over_every_link, a_payment_works_over_every_link);

async fn exchange(ends: Ends) {
    let (mut alice, mut bob, server) = ends.streams().await;
    let (paid, charged) = join(alice.pay(1000), bob.charge(1000)).await;
    assert_eq!((paid.unwrap().totals().sent, charged.unwrap().totals().received), (1000, 1000));
    bob.pay_up_to(300).unwrap();
    alice.charge(300).await.unwrap();

    let (up, down) = (pattern(1, 100_000), pattern(2, 100_000));
    alice.write_all(&up).await.unwrap();
    bob.write_all(&down).await.unwrap();
    let (mut at_alice, mut at_bob) = (vec![0; down.len()], Vec::new());
    let alice_reads = async {
        alice.read_exact(&mut at_alice).await.unwrap();
        alice.close().await.unwrap()
    };
    let (totals, read) = join(alice_reads, bob.read_to_end(&mut at_bob)).await;
    read.unwrap();
    assert!(at_bob == up && at_alice == down);
    assert_eq!((totals.sent, totals.received, bob.balance()), (1000, 300, 700));
    alice.connection().close().await.unwrap();
    assert_eq!(server.close().await.received, 1000);
}

async fn a_stream_works_over_every_link(runtime: Rt) {
    for form in FORMS {
        exchange(Ends::over(&runtime, form.pair(&runtime).await).await).await;
    }
}

async fn a_payment_works_over_every_link(runtime: Rt) {
    for form in FORMS {
        let ends = Ends::over(&runtime, form.pair(&runtime).await).await;
        let server = ends.open_server().should_fulfill(async |ticket| {
            ticket.accept().await.unwrap();
        });
        let server = server.listen().unwrap();
        let report = ends.alice.pay(&credentials(&server), Order::deliver(1250)).await.unwrap();
        assert_eq!((report.totals().sent, report.totals().delivered), (1250, 1250));
        assert_eq!(server.close().await.received, 1250);
    }
}
