//! What both stores must do. Each check takes a new, empty ledger.

use futures_util::future::join_all;
use ilp_stream_tokio::{CredentialOptions, ErrorCode, Prepare, ReceiptKey, Reply};
use serde_json::json;

use crate::harness::{Books, Payer, Receiver};

async fn stateless(books: Books<'_>) -> Receiver {
    Receiver::start(&["--ledger", books.0, "--stateless", "--metrics", "0"]).await
}

fn name(packet: &Prepare) -> String {
    hex::encode(packet.condition.as_bytes())
}

pub(crate) async fn a_condition_is_booked_once_and_a_packet_id_often(books: Books<'_>) {
    let (payer, mut receiver) = (Payer::tagged("alice"), stateless(books).await);
    let packets: Vec<_> = (0..20).map(|_| payer.packet(5)).collect();
    let copies = packets.iter().flat_map(|packet| [packet; 5]).map(|copy| receiver.takes(copy));
    for taken in join_all(copies).await.chunks(5) {
        assert_eq!(taken.iter().filter(|&&taken| taken).count(), 1);
    }
    receiver.await_metric(r#"packets_total{outcome="replay"} 80"#).await;
    assert_eq!(receiver.stop().await["received"], "100");

    let receiver = Receiver::start(&["--ledger", books.0, "--metrics", "0"]).await;
    assert!(receiver.takes(&payer.packet(1)).await);
    let sent_at = std::time::Instant::now();
    let Reply::Reject(replay) = receiver.send(&packets[0]).await else { panic!("booked twice") };
    assert_eq!(replay.code(), ErrorCode::F99_APPLICATION_ERROR);
    // Whoever booked it could still have been writing its Fulfill.
    assert!(sent_at.elapsed().as_secs() >= 2);
    assert!(receiver.takes(&payer.packet(2)).await);
    receiver.await_metric("connections 1").await;

    let (rows, done) = books.events(&["--csv"]);
    assert_eq!((&done["received"], &done["packets"]), (&json!("103"), &json!(22)));
    let id = ilp_stream_tokio::PacketId::derive(payer.credentials.secret(), 1).to_string();
    assert!(rows.iter().all(|row| row["packet_id"] == id && row["tag"] == "alice"));
    let now = ilp_stream_tokio::runtime().timestamp().unix_millis();
    let [earliest, latest] =
        [now - 600_000, now].map(ilp_stream_tokio::Timestamp::from_unix_millis);
    let time = rows[0]["time"].as_str().unwrap().to_owned();
    assert!((earliest.to_string()..=latest.to_string()).contains(&time), "{time}");
}

pub(crate) async fn sums_pass_64_bits_and_receipts_stop_there(books: Books<'_>) {
    let key = ReceiptKey::new([1; 16], [2; 32]);
    let payer = Payer::new(&CredentialOptions::new().receipts(key));
    let mut receiver = stateless(books).await;
    for _ in 0..3 {
        let reply = receiver.send(&payer.packet(u64::MAX)).await;
        assert_eq!(payer.receipts(&reply)[0].total(), u64::MAX);
    }
    let expected = (3 * u128::from(u64::MAX)).to_string();
    assert_eq!(receiver.stop().await["received"], expected);
    assert_eq!(books.totals()["received"], expected);
}

pub(crate) async fn tags_stay_text(books: Books<'_>) {
    let tags_and_cells = [
        ("007", "'007"),
        ("7", "'7"),
        ("=HYPERLINK(\"x\")", "'=HYPERLINK(\"x\")"),
        ("'); DROP TABLE packets; --", "''); DROP TABLE packets; --"),
        ("a\0b", r"a\0b"),
        ("a\0c", r"a\0c"),
        ("a\\0b", r"a\\0b"),
        ("x\x1b[2J\u{202e}\r\n=1", r"x\u{1b}[2J\u{202e}\r\n=1"),
        ("a;=1,\"店\"", "a;=1,\"店\""),
    ];
    let receiver = stateless(books).await;
    for (tag, _) in tags_and_cells {
        assert!(receiver.takes(&Payer::tagged(tag).packet(1)).await);
    }
    let totals = books.events(&[]).0;
    assert_eq!(totals.len(), tags_and_cells.len());
    for (tag, _) in tags_and_cells {
        assert!(
            totals.iter().any(|total| total["tag"] == tag && total["received"] == "1"),
            "{tag:?}"
        );
    }
    let (table, csv) = (books.text(&[]), books.text(&["--csv"]));
    for text in [&table, &csv] {
        assert!(!text.contains(['\0', '\x1b', '\u{202e}', '\r']), "{text:?}");
    }
    assert_eq!(table.lines().count(), tags_and_cells.len() + 2);
    assert!(csv.lines().all(|line| line.starts_with('"')), "{csv}");
    let rows = csv::Reader::from_reader(csv.as_bytes()).into_records();
    let cells: Vec<_> = rows.map(|row| row.unwrap()[0].to_owned()).collect();
    assert_eq!(cells, tags_and_cells.map(|(_, cell)| cell));
}

pub(crate) async fn receipts_come_from_the_ledger_and_never_fall(books: Books<'_>) {
    let key = ReceiptKey::new([1; 16], [2; 32]);
    let payer = Payer::new(&CredentialOptions::new().receipts(key.clone()));
    let totals = |reply: Reply| -> Vec<_> {
        payer.receipts(&reply).iter().map(|receipt| key.verify(receipt).unwrap()).collect()
    };
    let void = |packet| assert_eq!(books.events(&["--void", &name(packet)]).1["voided"], 1);
    let (covered, last) = (payer.packet(30), payer.packet(1000));
    let mut receiver = stateless(books).await;
    assert_eq!(totals(receiver.send(&covered).await), [30]);
    assert_eq!(totals(receiver.send(&payer.split(20, &[1, 3])).await), [40, 10]);
    receiver.stop().await;

    let receiver = Receiver::start(&["--ledger", books.0]).await;
    assert_eq!(totals(receiver.send(&last).await), [1040]);
    // No receipt that stands includes the last packet, and one includes the first.
    void(&last);
    void(&covered);
    assert_eq!(totals(receiver.send(&payer.packet(10)).await), [40]);
    assert_eq!(totals(receiver.send(&payer.packet(25)).await), [45]);
    assert_eq!(books.events(&["--void", &name(&covered)]).1["voided"], 0);

    let done = books.totals();
    let sums = ["received", "void", "covered"].map(|field| done[field].as_str().unwrap());
    assert_eq!((sums, &done["void_packets"]), (["55", "1030", "30"], &json!(2)));
    assert!(books.text(&[]).contains("receipts covered 0.30 USD"));
    assert_eq!(books.events(&["--csv"]).0[0]["covered"], "30");

    let stranger = Payer::new(&CredentialOptions::new().receipts(key.clone()).tag("mallory"));
    assert!(receiver.takes(&stranger.packet(500)).await);
    assert_eq!(totals(receiver.send(&payer.packet(1)).await), [46]);
}

/// The ledger holds the rows of `frozen/*-v1.sql`.
pub(crate) async fn version_1_still_opens(books: Books<'_>) {
    let done = books.totals();
    let sums = ["received", "void", "covered"].map(|field| done[field].as_str().unwrap());
    assert_eq!(sums, ["18446744073709551635", "10", "10"]);
    let first = &books.events(&["--csv"]).0[0];
    assert_eq!(
        (&first["tag"], &first["time"]),
        (&json!("a\0\\"), &json!("2027-01-15T08:00:00.001Z"))
    );

    let payer = Payer::new(&CredentialOptions::new().receipts(ReceiptKey::new([1; 16], [2; 32])));
    let reply = stateless(books).await.send(&payer.packet(15)).await;
    assert_eq!(payer.receipts(&reply)[0].total(), 35);
}

/// Sends packets that lapse while their commit waits for `lock`, until one is void.
/// On a busy machine a packet may lapse before its commit begins, and then is never booked.
pub(crate) async fn a_fulfill_that_never_left_is_void<G>(
    books: Books<'_>,
    lock: impl AsyncFn() -> G,
) {
    let key = ReceiptKey::new([1; 16], [2; 32]);
    let payer = Payer::new(&CredentialOptions::new().receipts(key));
    let mut receiver = stateless(books).await;
    crate::harness::until("a void", async || {
        let guard = lock().await;
        assert!(matches!(receiver.send(&expiring(payer.packet(7))).await, Reply::Reject(_)));
        drop(guard);
        receiver.await_metric("ledger_open_bookings 0").await;
        books.totals()["void_packets"] != 0
    })
    .await;
    receiver.await_health(200).await;
    assert_eq!(payer.receipts(&receiver.send(&payer.packet(2)).await)[0].total(), 2);
    assert_eq!(receiver.stop().await["received"], "2");
    let done = books.totals();
    assert_eq!(["received", "void", "covered"].map(|field| &done[field]), ["2", "7", "0"]);
}

pub(crate) fn expiring(packet: Prepare) -> Prepare {
    let soon = std::time::Duration::from_millis(500);
    Prepare { expires_at: ilp_stream_tokio::runtime().timestamp().saturating_add(soon), ..packet }
}
