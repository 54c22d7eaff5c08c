//! The receiver's own flags, with no ledger.

use ilp_stream_tokio::{
    Asset, Client, CredentialOptions, Credentials, ReceiptKey, Reply, runtime, spsp,
};

use crate::{
    harness::{Payer, Receiver},
    sqlite::File,
};

#[tokio::test]
async fn it_echoes_counts_and_keeps_its_limit() {
    let flags = ["--echo", "--window", "16384", "--receive-max", "1.50USD"];
    let mut receiver = Receiver::start(&flags).await;
    let alice =
        Client::builder(runtime()).account("test.alice".parse().unwrap(), Asset::new("USD", 2));
    let alice = alice.open(receiver.link.clone()).await.unwrap();
    let connection = alice.open_connection(&Payer::of(&receiver.ready).credentials).await.unwrap();
    let stream = connection.open_stream().await.unwrap();
    stream.pay(150).await.unwrap();

    let sent: Vec<_> = (0..100_000u32).map(|at| (at % 251) as u8).collect();
    stream.write_all(&sent).await.unwrap();
    let (mut echoed, mut len) = (vec![0; sent.len()], 0);
    while len < sent.len() {
        let read = stream.read(&mut echoed[len..]).await.unwrap();
        assert_ne!(read, 0);
        len += read;
    }
    assert!(echoed == sent);
    assert!(matches!(receiver.send(&Payer::tagged("a").packet(151)).await, Reply::Reject(_)));

    let stopped = receiver.stop().await;
    assert_eq!((&stopped["received"], &stopped["bytes"]), (&"150".into(), &100_000.into()));
    assert!(receiver.ready["metrics"].is_null());
    assert_eq!(receiver.log().matches("keeps no records").count(), 1);
}

#[tokio::test]
async fn receipts_need_no_ledger() {
    for flags in [&[][..], &["--stateless"]] {
        let (receiver, key) = (Receiver::start(flags).await, ReceiptKey::new([1; 16], [2; 32]));
        let payer = Payer::new(&CredentialOptions::new().receipts(key.clone()));
        for total in [5, 10, 15] {
            let reply = receiver.send(&payer.packet(5)).await;
            assert_eq!(key.verify(&payer.receipts(&reply)[0]), Ok(total));
        }
    }
}

#[tokio::test]
async fn the_path_of_an_spsp_query_is_the_tag() {
    let file = File::new();
    let receiver = Receiver::start(&["--spsp", "0", "--ledger", &file.path, "--tag", "own"]).await;
    let pointer = format!("{}/invoice%2007", receiver.ready["spsp"].as_str().unwrap());
    let resolved =
        spsp::Query::new(pointer.parse().unwrap()).allow_loopback().send(runtime()).await.unwrap();
    let credentials: Credentials = resolved.credentials().clone();
    assert!(receiver.takes(&Payer::with(credentials).packet(5)).await);
    assert!(receiver.takes(&Payer::of(&receiver.ready).packet(5)).await);
    let totals = file.books().events(&[]).0;
    assert_eq!([0, 1].map(|at| &totals[at]["tag"]), ["invoice 07", "own"]);
}

#[tokio::test]
async fn metrics_count_packets_amounts_and_latency_despite_idle_sockets() {
    let receiver = Receiver::start(&["--metrics", "0"]).await;
    let address = receiver.ready["metrics"].as_str().unwrap();
    let _idle: Vec<_> = (0..100).map(|_| std::net::TcpStream::connect(address).unwrap()).collect();
    for amount in [3, 4] {
        assert!(receiver.takes(&Payer::tagged("alice").packet(amount)).await);
    }
    receiver.await_health(200).await;
    for sample in [
        r#"packets_total{outcome="fulfilled"} 2"#,
        r#"amount_total{asset="USD",outcome="fulfilled",scale="2"} 7"#,
        r#"hook_seconds_bucket{le="+Inf"} 2"#,
        "hook_seconds_count 2",
    ] {
        receiver.await_metric(sample).await;
    }
    assert!(receiver.get("/alice").await.starts_with("HTTP/1.1 404"));
}
