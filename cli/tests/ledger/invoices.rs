//! Invoices on both stores: packet by packet, and with real payers on `ilp-stream net`.

use std::time::Duration;

use ilp_stream_tokio::{
    ErrorCode, Prepare, Reply, StreamId,
    sans_io::{
        rand_core::{Rng, SeedableRng},
        wire::{Frame, StreamPacket},
    },
};
use serde_json::Value;

use crate::{
    feed::Follower,
    harness::{Books, Cluster, Payer, Receiver, repeats, server_secret},
    process::{Ended, Net, Process, Run, amount, assert_says, ilp_stream, text},
    sqlite::File,
};

pub(crate) fn invoice(books: Books<'_>, arguments: &str) -> Ended {
    ilp_stream(&format!("invoice --json {arguments}")).env("ILP_STREAM_LEDGER", books.0).run()
}

/// Its status, and what it has received.
pub(crate) fn state(books: Books<'_>, tag: &str) -> (String, u64) {
    let shown = invoice(books, tag).last("done", 0);
    (text(&shown["status"]).into(), amount(&shown["received"]))
}

/// A Reject's close reason or limit, and `None` for a Fulfill.
pub(crate) async fn refusal(
    receiver: &Receiver,
    payer: &Payer,
    packet: &Prepare,
) -> Option<String> {
    let reply = receiver.send(packet).await;
    let Reply::Reject(reject) = &reply else { return None };
    assert_eq!(reject.code(), ErrorCode::F99_APPLICATION_ERROR, "{reject}");
    let plaintext = payer.open(&reply).unwrap();
    let said =
        StreamPacket::decode(&plaintext).unwrap().frames().iter().find_map(|frame| match *frame {
            Frame::ConnectionClose { message, .. } => Some(message.into()),
            Frame::StreamMaxMoney { receive_max, total_received, .. } => {
                Some(format!("{total_received} of {receive_max}"))
            }
            _ => None,
        });
    said.or(Some(reject.message().into()))
}

async fn the_limit_holds_packet_by_packet(books: Books<'_>) {
    let terms = "order --amount 10.00USD --asset USD:2 --expires-in 600";
    let created = invoice(books, terms).last("done", 0);
    assert_eq!(["status", "amount", "tolerance"].map(|it| &created[it]), ["open", "1000", "10"]);
    assert_eq!(invoice(books, terms).last("done", 0), created);
    for (from, to) in
        [("10.00", "10.01"), (":2", ":3"), ("600", "60"), ("600", "600 --tolerance 0")]
    {
        let error = invoice(books, &terms.replace(from, to)).last("error", 2);
        assert_says(text(&error["message"]), &["already has an invoice"]);
    }
    let receiver = Receiver::start(&["--ledger", books.0, "--stateless"]).await;
    let payer = Payer::tagged("order");
    let pay = async |packet: &Prepare| refusal(&receiver, &payer, packet).await;
    let (first, last) = (payer.packet(600), payer.packet(410));
    assert_eq!(pay(&first).await, None);
    assert_eq!(pay(&payer.packet(411)).await.unwrap(), "600 of 1000");
    assert_eq!(pay(&last).await, None);
    assert_eq!(pay(&payer.packet(1)).await.unwrap(), "the invoice is paid");
    // Its original's Fulfill may still be on its way, so it must wait as a replay does.
    assert_says(&pay(&last).await.unwrap(), &["fulfilled before"]);
    assert_eq!(state(books, "order"), ("paid".into(), 1010));

    books.text(&["--void", &hex::encode(first.condition.as_bytes())]);
    assert_eq!(state(books, "order"), ("open".into(), 410));
    assert_eq!(pay(&payer.packet(590)).await, None);
    let events = Follower::start(books, "").take(8).0;
    let story = events.iter().map(|it| {
        format!("{} {}", text(&it["status"]), it.get("received").unwrap_or(&it["amount"]))
    });
    assert_eq!(
        story.collect::<Vec<_>>().join(", ").replace('"', ""),
        "open 0, booked 600, booked 410, paid 1010, void 600, open 410, booked 590, paid 1000"
    );
}

async fn only_an_open_invoice_in_the_links_asset_takes_money(books: Books<'_>) {
    let open_to_all = Receiver::start(&["--ledger", books.0]).await;
    let strict = Receiver::start(&["--ledger", books.0, "--invoices-only"]).await;
    let pay = async |receiver, tag| {
        let payer = Payer::tagged(tag);
        refusal(receiver, &payer, &payer.packet(30)).await
    };
    assert_eq!(pay(&open_to_all, "early").await, None);
    for tag in ["early", ""] {
        assert_eq!(pay(&strict, tag).await.unwrap(), "there is no such invoice");
    }
    assert_eq!(invoice(books, "early --amount 60 --asset USD:2").last("done", 0)["received"], "30");
    assert_eq!(pay(&strict, "early").await, None);
    assert_eq!(pay(&open_to_all, "early").await.unwrap(), "the invoice is paid");

    invoice(books, "micro --amount 60 --asset USD:6").exited(0);
    assert_says(&pay(&strict, "micro").await.unwrap(), &["another asset or scale"]);

    // Nobody pays this one, and the feed must tell of its end all the same, once.
    invoice(books, "brief --amount 60 --asset USD:2 --expires-in 1").exited(0);
    let mut follower = Follower::start(books, "--tag brief");
    while follower.0.next_json()["status"] != "expired" {}
    assert_eq!(pay(&strict, "brief").await.unwrap(), "the invoice has expired");
    follower.0.signal("TERM");
    assert_eq!((&*follower.0.finish().stdout, state(books, "brief")), ("", ("expired".into(), 0)));
}

async fn rows_tell_payments_apart_and_memos_stay_text(books: Books<'_>) {
    let receiver = Receiver::start(&["--ledger", books.0, "--stateless"]).await;
    let (stream, long) = (StreamId::new(1), "x".repeat(5000));
    let memos: [(&[u8], _, _); 4] = [
        (b"=1+1", "=1+1", "'=1+1"),
        (b"'); --\0\\\x1b[2J\n", "'); --\0\\\x1b[2J\n", r"''); --\0\\\u{1b}[2J\n"),
        (b"a\xff", "a\u{fffd}", "a\u{fffd}"),
        (long.as_bytes(), &long[..2048], &long[..2048]),
    ];
    for (data, ..) in memos {
        let payer = Payer::tagged("alice");
        let frames = [
            Frame::StreamMoney { stream, shares: 1 },
            Frame::StreamData { stream, offset: 0, data },
        ];
        assert!(receiver.takes(&payer.forge(1, 1, &frames)).await);
        assert!(receiver.takes(&payer.packet(1)).await);
    }
    let (rows, csv) = (books.events(&["--csv"]).0, books.text(&["--csv"]));
    let mut cells = csv::Reader::from_reader(csv.as_bytes()).into_records().step_by(2);
    let payments: Vec<_> = rows.chunk_by(|a, b| a["connection_id"] == b["connection_id"]).collect();
    assert_eq!(payments.len(), memos.len());
    for (payment, (_, memo, cell)) in payments.into_iter().zip(memos) {
        assert_eq!((&payment[0]["memo"], &payment[1]["memo"]), (&memo.into(), &Value::Null));
        assert_eq!(&cells.next().unwrap().unwrap()[11], cell);
    }
    let mut lines = ilp_stream("ledger --follow").env("ILP_STREAM_LEDGER", books.0).start();
    let line = std::iter::repeat_with(|| lines.next_line()).nth(2).unwrap();
    assert!(line.ends_with("memo \"'); --\\0\\\\\\u{1b}[2J\\n\"\n"), "{line:?}");
}

/// `receive` on the network, and its SPSP endpoint.
pub(crate) fn shop(net: &Net, books: Books<'_>, flags: &str) -> (Process, String) {
    let mut command = net.command(&format!("receive --json --spsp 0 --invoices-only {flags}"));
    command.env("ILP_STREAM_SERVER_SECRET", server_secret().to_base64());
    let mut process = command.env("ILP_STREAM_LEDGER", books.0).start();
    let spsp = text(&process.ready()["spsp"]).into();
    (process, spsp)
}

/// Each payer wants to pay most or all of the invoice. Some are killed, and so is one receiver.
fn twenty_payers_race(books: Books<'_>, seed: u64) {
    let mut random = chacha20::ChaCha12Rng::seed_from_u64(seed);
    let net = Net::start("--asset USD:2 --rate 4.9637 --max-packet 25 --delay 10ms");
    let tag = format!("race-{seed}");
    invoice(books, &format!("{tag} --amount 100000 --asset USD:2 --tolerance 0.1%")).exited(0);
    let mut shops = vec![shop(&net, books, ""), shop(&net, books, "--stateless")];
    let pay = |spsp: &str, amount: u64| {
        net.command(&format!("pay {spsp}/{tag} --json --deliver {amount} --expiry 3 --timeout 3"))
            .start()
    };
    let mut follower = Follower::start(books, &format!("--tag {tag}"));
    let amounts = std::iter::repeat_with(|| 20_000 + random.next_u64() % 80_001);
    let mut payers: Vec<_> = amounts
        .take(20)
        .zip(shops.iter().cycle())
        .map(|(amount, (_, spsp))| pay(spsp, amount))
        .collect();
    for _ in 0..5 {
        follower.take(1 + random.next_u32() as usize % 30);
        payers.swap_remove(random.next_u32() as usize % payers.len());
    }
    shops.swap_remove(seed as usize % 2);
    let reported = payers.iter_mut().map(|payer| payer.finish().events().pop().unwrap());
    let delivered: Vec<_> = reported.filter_map(|it| it.get("delivered").map(amount)).collect();
    // Packets of the payers that were killed may still be on their way.
    let (_, spsp) = &shops[0];
    let is_paid = (0..3).any(|_| match state(books, &tag).1 {
        100_000.. => true,
        received => pay(spsp, 100_000 - received).finish().code == Some(0),
    });
    assert!(is_paid, "seed {seed}: the rest cannot be paid");

    let (status, received) = state(books, &tag);
    let rows = books.events(&["--csv"]).0;
    let standing = rows.iter().filter(|row| row["tag"] == tag && row["status"] == "booked");
    assert_eq!(standing.map(|row| amount(&row["amount"])).sum::<u64>(), received, "seed {seed}");
    assert!(status == "paid" && (100_000..=100_100).contains(&received), "seed {seed}: {received}");
    assert!(delivered.iter().sum::<u64>() <= received, "seed {seed}: {delivered:?}");
    println!("seed {seed}: {received} booked; survivors delivered {delivered:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_file_keeps_invoices_and_memos() {
    the_limit_holds_packet_by_packet(File::new().books()).await;
    only_an_open_invoice_in_the_links_asset_takes_money(File::new().books()).await;
    rows_tell_payments_apart_and_memos_stay_text(File::new().books()).await;
}

#[test]
fn twenty_payers_race_for_an_invoice_in_a_file() {
    (0..repeats(1)).for_each(|seed| twenty_payers_race(File::new().books(), seed));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_database_keeps_invoices_and_memos_and_twenty_payers_race_for_one() {
    let cluster = Cluster::start();
    let schema = async |name| cluster.new_schema(name).await.0;
    the_limit_holds_packet_by_packet(Books(&schema("a").await).init()).await;
    only_an_open_invoice_in_the_links_asset_takes_money(Books(&schema("b").await).init()).await;
    rows_tell_payments_apart_and_memos_stay_text(Books(&schema("c").await).init()).await;
    Books(&cluster.url()).init();
    (1..=repeats(1)).for_each(|seed| twenty_payers_race(Books(&cluster.url()), seed));
    assert!(!cluster.log().contains("deadlock"), "{}", cluster.log());
}

#[test]
fn a_payer_pays_at_an_awkward_rate_and_is_told_why_not() {
    let (net, file) = (Net::start("--asset USD:2 --rate 4.9637 --max-packet 300"), File::new());
    for (tag, kind) in [("a", ""), ("b", "--stateless")] {
        let books = file.books();
        let mut receiver =
            net.command(&format!("receive --json --spsp 0 --ledger {} {kind}", books.0)).start();
        let (lenient, (_strict, strict)) =
            (text(&receiver.ready()["spsp"]).to_owned(), shop(&net, books, kind));
        let pay = |spsp: &str, tag: &str, amount: u64| {
            net.command(&format!("pay {spsp}/{tag} --json --deliver {amount}")).run()
        };
        let refused = |ended: Ended, words| {
            let error = ended.last("error", 1);
            assert_says(text(&error["message"]), &[words]);
            assert!(
                error.get("sent").is_none_or(|sent| sent == "0") && error["retryable"] == false,
                "{error}"
            );
        };
        invoice(books, &format!("{tag} --amount 10000 --asset USD:2")).exited(0);
        invoice(books, "late --amount 10000 --asset USD:2 --expires-in 1ms").exited(0);
        refused(pay(&lenient, tag, 10_101), "room for only 100.00 USD");
        let delivered = amount(&pay(&lenient, tag, 10_000).last("done", 0)["delivered"]);
        assert!((10_000..10_005).contains(&delivered), "{delivered}");
        for spsp in [&lenient, &strict] {
            refused(pay(spsp, tag, 100), "the invoice is paid");
            refused(pay(spsp, "late", 100), "the invoice has expired");
        }
        refused(pay(&strict, "other", 100), "there is no such invoice");
        assert_eq!((state(books, tag), state(books, "late").1), (("paid".into(), delivered), 0));
    }
}

#[test]
fn an_invoice_that_makes_no_sense_is_wrong_usage_and_makes_no_ledger() {
    let file = File::absent();
    for (arguments, cause) in [
        ("a --amount 0 --asset USD:2", "above zero"),
        ("a --amount 5", "--asset"),
        ("a --amount 5EUR --asset USD:2", "asset code is wrong"),
        ("a --amount 1.005USD --asset USD:2", "too many decimals"),
        ("a --amount 5 --asset USD:2 --tolerance 5", "from 0 to 1"),
        ("a --amount 5 --asset USD:2 --expires-in -1", "expected seconds"),
        ("a --expires-in 5", "--amount"),
        ("/a --amount 5 --asset USD:2", "outer slashes"),
        (&format!("{} --amount 5 --asset USD:2", "a".repeat(257)), "256 bytes"),
    ] {
        assert_says(text(&invoice(file.books(), arguments).last("error", 2)["message"]), &[cause]);
    }
    assert_says(&invoice(file.books(), "a").exited(2).stderr, &["no ledger at"]);
}

#[tokio::test]
async fn a_packet_that_lapses_in_its_commit_gives_its_room_back_before_the_next() {
    let (file, payer) = (File::new(), Payer::tagged("order"));
    invoice(file.books(), "order --amount 10 --asset USD:2").exited(0);
    let flags = ["--ledger", &file.path, "--stateless", "--metrics", "0"];
    let receiver = Receiver::start(&flags).await;
    let lock = file.run("BEGIN IMMEDIATE");
    assert!(!receiver.takes(&crate::contract::expiring(payer.packet(10))).await);
    let retry = payer.packet(10);
    // It asserts that the retry is not told that the invoice is paid.
    tokio::join!(receiver.takes(&retry), async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        drop(lock);
    });
}
