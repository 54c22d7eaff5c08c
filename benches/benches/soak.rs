//! 1,000 connections at a time open, pay and close over a BTP socket for five minutes. The
//! totals must agree, memory must stay flat, and no task may be left.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::{join, join_all};
use ilp_stream_benches::{
    measure::{Effort, median},
    pair::PACKET_AMOUNT,
    sockets::{Conditions, client_and_server, run_on, spawn},
};
use ilp_stream_tokio::{Client, CredentialOptions, Runtime, Server};

const SAMPLES: u32 = 30;

/// Gives the money delivered and the connections made.
async fn pay_in_turn(client: Client, server: Server, until: Instant) -> (u128, u64) {
    let (mut delivered, mut connections) = (0, 0);
    while connections == 0 || Instant::now() < until {
        let credentials = server.credentials(&CredentialOptions::new()).expect("credentials");
        let stream = client
            .connect(credentials.address().clone(), credentials.secret().clone())
            .await
            .expect("a stream");
        stream.pay(5 * PACKET_AMOUNT + connections % 1000).await.expect("a payment");
        delivered +=
            u128::from(stream.connection().close().await.expect("a normal close").delivered);
        connections += 1;
    }
    (delivered, connections)
}

/// Gives the money that the server's streams saw.
async fn serve(runtime: Arc<dyn Runtime>, server: Server) -> u128 {
    let (totals, all) = futures_channel::mpsc::unbounded();
    let accept = async move {
        while let Some(connection) = server.accept().await {
            let totals = totals.clone();
            runtime.spawn(Box::pin(async move {
                let stream = connection.accept_stream().await.expect("a stream");
                connection.closed().await.expect("a normal close");
                totals.unbounded_send(stream.totals().received).expect("a listener");
            }));
        }
    };
    join(
        accept,
        futures_util::StreamExt::fold(all, 0, async |sum, received| sum + u128::from(received)),
    )
    .await
    .1
}

fn resident_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status")
        .expect("the soak reads its memory from Linux's /proc");
    let kib = status.lines().find_map(|line| {
        line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<f64>().ok()
    });
    kib.expect("a VmRSS line") / 1024.0
}

async fn soak(runtime: Arc<dyn Runtime>, concurrent: usize, length: Duration) -> Vec<f64> {
    let (client, server) = client_and_server(&runtime, Conditions::default()).await;
    let (served, until) =
        (spawn(&runtime, serve(runtime.clone(), server.clone())), Instant::now() + length);
    let payers = join_all(
        (0..concurrent)
            .map(|_| spawn(&runtime, pay_in_turn(client.clone(), server.clone(), until))),
    );
    let mut memory = Vec::new();
    for _ in 0..SAMPLES {
        runtime.sleep(length / SAMPLES).await;
        memory.push(resident_mib());
    }
    let (delivered, connections) =
        payers.await.into_iter().fold((0, 0), |sum, payer| (sum.0 + payer.0, sum.1 + payer.1));
    let fulfilled = server.close().await;
    client.close().await;
    assert_eq!((fulfilled.received, served.await), (delivered, delivered));
    println!(
        "{connections} connections, {} packets: {delivered} sent, fulfilled and credited",
        fulfilled.packets
    );
    memory
}

fn main() {
    let effort = Effort::from_args();
    let (concurrent, length) =
        effort.pick((1000, Duration::from_secs(300)), (20, Duration::from_millis(600)));
    let tokio =
        tokio::runtime::Builder::new_multi_thread().enable_all().build().expect("a runtime");
    let runtime = ilp_stream_tokio::runtime_on(tokio.handle().clone());
    let memory = run_on(&runtime, soak(runtime.clone(), concurrent, length));

    let (early, late) = (median(memory[5..10].to_vec()), median(memory[25..].to_vec()));
    println!(
        "resident memory: {early:.1} MiB in the second sixth of the run, {late:.1} MiB in the last"
    );
    assert!(effort == Effort::Smoke || late <= early * 1.1, "memory grew: {memory:.0?}");

    let patience = Instant::now() + Duration::from_secs(10);
    while tokio.metrics().num_alive_tasks() > 0 {
        assert!(
            Instant::now() < patience,
            "{} tasks were left behind",
            tokio.metrics().num_alive_tasks()
        );
        std::thread::sleep(Duration::from_millis(10));
    }
    println!("no task left");
}
