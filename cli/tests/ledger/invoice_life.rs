//! An invoice from its path to its end, and the ways to watch it.

use std::{
    io::{BufRead, BufReader},
    time::Duration,
};

use ilp_stream_ledger::{Event, InvoiceStatus, Ledger};
use serde_json::Value;

use crate::{
    feed::Follower,
    harness::{Books, Cluster, PATIENCE, Payer, Receiver, server_secret, until},
    invoices::{invoice, refusal, state},
    process::{Net, Run, assert_says, ilp_stream, text},
    sqlite::File,
};

fn create(books: Books<'_>, tag: &str) -> Value {
    invoice(books, &format!("{tag} --amount 10 --asset USD:2")).last("done", 0)
}

async fn an_invoice_is_awaited_cancelled_and_listed(books: Books<'_>) {
    let receiver = Receiver::start(&["--ledger", books.0, "--stateless"]).await;
    let [mut kept, mut dropped] = ["kept", "dropped"].map(|tag| {
        create(books, tag);
        ilp_stream(&format!("invoice {tag} --wait --json"))
            .env("ILP_STREAM_LEDGER", books.0)
            .start()
    });
    create(books, "=idle");
    let (payer, part) = (Payer::tagged("dropped"), Payer::tagged("dropped").packet(4));
    assert!(receiver.takes(&Payer::tagged("kept").packet(10)).await && receiver.takes(&part).await);
    for _ in 0..2 {
        assert_eq!(invoice(books, "dropped --cancel").last("done", 0)["received"], "4");
    }
    let paid = kept.finish().last("done", 0);
    assert!(text(&paid["paid_at"]) > text(&paid["created_at"]), "{paid}");
    assert_eq!(dropped.finish().last("error", 1)["status"], "cancelled");
    assert_eq!(invoice(books, "=idle --wait --timeout 1ms").last("error", 1)["retryable"], true);
    assert_says(text(&invoice(books, "kept --cancel").last("error", 1)["message"]), &["is paid"]);
    invoice(books, "nobody --cancel").last("error", 1);
    let reason = refusal(&receiver, &payer, &payer.packet(1)).await;
    assert_eq!(reason.unwrap(), "the invoice is cancelled");
    books.text(&["--void", &hex::encode(part.condition.as_bytes())]);
    assert_eq!(state(books, "dropped"), ("cancelled".into(), 0));

    let statuses = |events: &[Value]| {
        events.iter().map(|it| text(&it["status"])).collect::<Vec<_>>().join(" ")
    };
    let (all, done) = books.events(&["--invoices"]);
    assert_eq!((&*statuses(&all), &done["invoices"]), ("open cancelled paid", &3.into()));
    let only = books.events(&["--invoices", "--status", "paid"]).0;
    assert_eq!((only.len(), &only[0]["paid_at"]), (1, &paid["paid_at"]));
    assert_says(
        &books.text(&["--invoices", "--csv"]),
        &["\"paid_at\"", "\"'=idle\",\"open\",10,0"],
    );
    assert_says(&books.text(&["--invoices"]), &["cancelled", "0.10 USD  \"kept\""]);

    let (past, done) = books.events(&["--follow", "--until-now", "--tag", "dropped"]);
    assert_eq!(statuses(&past), "open booked cancelled void");
    assert_eq!(past[3]["cursor"], done["cursor"]);
    let past = books.events(&["--follow", "--until-now", "--tag", "kept"]).0;
    assert_eq!(past[2]["paid_at"], paid["paid_at"]);

    let mut follower = Follower::start(books, "--from-now");
    let first = tokio::task::spawn_blocking(move || follower.0.next_json());
    let newcomer = Payer::tagged("new");
    until("an event", async || receiver.takes(&newcomer.packet(1)).await && first.is_finished())
        .await;
    assert_eq!(first.await.unwrap()["tag"], "new");
}

fn a_mistyped_path_moves_no_money(books: Books<'_>) {
    let net = Net::start("--asset USD:2");
    let mut receiver = net.command("receive --json --spsp 0");
    receiver.env("ILP_STREAM_SERVER_SECRET", server_secret().to_base64());
    let mut receiver = receiver.env("ILP_STREAM_LEDGER", books.0).start();
    let spsp = text(&receiver.ready()["spsp"]).to_owned();
    let pay = |path: &str| net.command(&format!("pay {spsp}{path} --json --deliver 10")).run();
    pay("/Alice").exited(0);
    let tags = ["order-0", "no#12", "why?1", "Über", "a/../50%", "alice"];
    let paths = tags.map(|tag| text(&create(books, tag)["path"]).to_owned());
    invoice(books, ". --amount 10 --asset USD:2").last("error", 2);
    for path in ["/Order-0", "/no#12", "/no", "/why?1", "/über", "/.", "/a/%2E./50%25"] {
        assert_ne!(pay(path).code, Some(0), "{path}");
    }
    assert_eq!(books.totals()["received"], "10");
    for (tag, path) in tags.into_iter().zip(paths) {
        pay(&path).exited(0);
        assert_eq!(state(books, tag), ("paid".into(), 10));
    }
    // A tag that has had money of its own is no mistake.
    pay("/Alice").exited(0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_file_keeps_the_life_of_an_invoice() {
    an_invoice_is_awaited_cancelled_and_listed(File::new().books()).await;
    a_mistyped_path_moves_no_money(File::new().books());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_database_keeps_the_life_of_an_invoice() {
    let cluster = Cluster::start();
    an_invoice_is_awaited_cancelled_and_listed(Books(&cluster.new_schema("a").await.0).init())
        .await;
    a_mistyped_path_moves_no_money(Books(&cluster.url()).init());
    let (url, client) = cluster.new_schema("b").await;
    Books(&url).init();
    client.batch_execute(CROWD).await.unwrap();
    a_crowd_expires_without_a_pause(&url).await;
}

const CROWD: &str = "
    WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
    INSERT INTO invoices SELECT 'order-' || i, 'USD', 2, '1', '0', 0, 1, 'open', '0', NULL FROM n";

/// A writer that paused between pages would leave a second after each one. On a busy machine some
/// may be as slow as that.
async fn a_crowd_expires_without_a_pause(location: &str) {
    let ledger = Ledger::open(location).await.unwrap();
    let (_bookkeeper, mut feed) = (ledger.bookkeeper().start().await.unwrap(), ledger.feed());
    let (mut pauses, mut last) = (0, std::time::Instant::now());
    for _ in 0..20_000 {
        let (_, event) = tokio::time::timeout(PATIENCE, feed.next()).await.unwrap().unwrap();
        assert!(matches!(event, Event::Invoice(it) if it.status == InvoiceStatus::Expired));
        pauses += u32::from(last.elapsed() > Duration::from_millis(800));
        last = std::time::Instant::now();
    }
    assert!(pauses < 15, "{pauses} pauses");
}

#[tokio::test]
async fn invoices_that_expire_together_are_announced_together() {
    let file = File::new();
    file.run(CROWD);
    a_crowd_expires_without_a_pause(&file.path).await;
    assert_eq!(file.books().events(&["--invoices", "--status", "expired"]).1["invoices"], 20_000);
}

#[tokio::test]
async fn a_follower_ends_when_its_reader_has_gone() {
    let file = File::new();
    create(file.books(), "order");
    let mut command = ilp_stream("ledger --follow --json");
    let mut follower = command.env("ILP_STREAM_LEDGER", &file.path).spawn().unwrap();
    BufReader::new(follower.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    until("its end", async || follower.try_wait().unwrap().is_some()).await;
    assert!(follower.wait().unwrap().success());
}
