//! `--max-connections` and `--max-memory`, and what the metrics and the log say of them.

use ilp_stream_tokio::{Asset, Client, Order, StreamId, runtime, sans_io::wire::Frame};

use crate::harness::{Payer, Receiver, command};

async fn pay(receiver: &Receiver, amount: u64) {
    let alice =
        Client::builder(runtime()).account("test.alice".parse().unwrap(), Asset::new("USD", 2));
    let alice = alice.open(receiver.link.clone()).await.unwrap();
    let report = alice.pay(&Payer::tagged("honest").credentials, Order::deliver(amount)).await;
    assert_eq!(report.unwrap().totals().delivered, amount);
}

async fn metric(receiver: &Receiver, name: &str) -> u64 {
    let (metrics, start) = (receiver.get("/metrics").await, format!("ilp_stream_{name} "));
    metrics.lines().find_map(|line| line.strip_prefix(&start)).expect(name).parse().unwrap()
}

/// The counts in the log's lines about `limit`.
fn logged(receiver: &Receiver, limit: &str) -> Vec<u64> {
    let start = format!(r#"refused at a limit limit="{limit}" count="#);
    let log = receiver.log();
    log.lines().filter_map(|line| Some(line.split_once(&start)?.1.parse().unwrap())).collect()
}

#[tokio::test]
async fn empty_connections_that_fill_the_table_make_way_for_a_payer() {
    let mut receiver = Receiver::start(&["--max-connections", "20", "--metrics", "0"]).await;
    let mut refused = 0;
    while refused < 200 {
        refused += u64::from(!receiver.takes(&Payer::tagged("idle").forge(1, 0, &[])).await);
    }
    assert_eq!(metric(&receiver, "connections").await, 20);
    pay(&receiver, 1000).await;

    let refusals = metric(&receiver, r#"refusals_total{limit="connections"}"#).await;
    let evictions = metric(&receiver, r#"refusals_total{limit="idle_connections"}"#).await;
    assert!(refusals >= 200 && evictions >= 1, "{refusals} and {evictions}");
    assert!(metric(&receiver, "connections").await <= 20);
    assert_eq!(receiver.stop().await["received"], "1000");
    let counts = logged(&receiver, "connections");
    assert!(counts.iter().sum::<u64>() == refusals && counts.len() < 20, "{counts:?}");
    assert_eq!(logged(&receiver, "idle_connections").iter().sum::<u64>(), evictions);
}

#[tokio::test]
async fn data_past_the_budget_gets_t99_while_money_flows() {
    let mut receiver = Receiver::start(&["--max-memory", "2MiB", "--metrics", "0"]).await;
    let data = |offset, data| Frame::StreamData { stream: StreamId::new(1), offset, data };
    let behind_a_gap = [data(0, &[0][..]), data(2, &[0; 16_000])];
    let mut refused = 0;
    for _ in 0..200 {
        let prepare = Payer::tagged("hoarder").forge(1, 0, &behind_a_gap);
        refused += u64::from(!receiver.takes(&prepare).await);
    }
    pay(&receiver, 1000).await;
    assert!(refused > 100, "{refused}");
    assert_eq!(metric(&receiver, r#"refusals_total{limit="memory"}"#).await, refused);
    assert!((400_000..2 << 20).contains(&metric(&receiver, "memory_bytes").await));
    receiver.stop().await;
    assert_eq!(logged(&receiver, "memory").iter().sum::<u64>(), refused);
}

#[test]
fn limits_that_make_no_sense_are_wrong_usage() {
    for (flags, cause) in [
        ("--max-memory 256", "at least 1MiB"),
        ("--max-memory lots", "as in 268435456, 256MiB"),
        ("--max-memory -1GB", "as in 268435456, 256MiB"),
        ("--max-connections 0", "from 1 up"),
        ("--max-connections -5", "from 1 up"),
        ("--max-connections 5 --stateless", "cannot be used with"),
        ("--window 2GiB", "to 1GiB"),
    ] {
        let mut receive = command();
        let output = receive.args(["receive", "--link", "none"]).args(flags.split(' ')).output();
        let output = output.unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && stderr.contains(cause), "{flags}: {stderr}");
    }
}
