//! Ledgers of schema 1. Those under `frozen/release-0.1` were written by that release's binary, and
//! come with what it printed of them, the packets that it fulfilled and the credentials it issued.

use std::time::Duration;

use futures_util::future::join_all;
use ilp_stream_tokio::{Condition, Credentials, ErrorCode, Prepare, ReceiptKey, Reply};
use serde_json::{Value, json};

use crate::{
    feed::Follower,
    harness::{Books, Cluster, Payer, Receiver, old, repeats},
    process::{Run, amount, ilp_stream, text},
    sqlite::File,
};

/// What it prints, less the columns and fields that schema 2 added.
fn reports(books: Books<'_>) -> Value {
    let csv = books.text(&["--csv"]).replace(r#","connection_id","memo""#, "");
    json!({ "totals": books.text(&["--json"]), "csv": csv.replace(",\"\",\"\"\n", "\n") })
}

async fn it_opens_whole(books: Books<'_>, known: &str, version: impl AsyncFn() -> i32) {
    let known: Value = known.parse().unwrap();
    let refusal = ilp_stream_ledger::Ledger::open_existing(books.0).await.unwrap_err();
    assert!(refusal.to_string().contains("once with `Ledger::open`"), "{refusal}");
    assert_eq!(version().await, 1);
    assert_eq!((&reports(books), version().await), (&known["reports"], 3));
    ilp_stream_ledger::Ledger::open_existing(books.0).await.unwrap();
    let receiver = Receiver::start(&["--ledger", books.0, "--stateless"]).await;
    let (rows, done) = books.events(&["--csv"]);
    let count = rows.len() + done["void_packets"].as_u64().unwrap() as usize;
    Follower::start(books, "").take(count).assert_equal_to(&rows);

    let list = |name: &str| known[name].as_array().unwrap().iter();
    let payers: Vec<_> = list("credentials").map(Payer::of).collect();
    let replays = list("packets").map(async |packet| {
        let credentials: &Credentials =
            &payers[packet["payer"].as_u64().unwrap() as usize].credentials;
        let prepare = Prepare {
            destination: credentials.address().clone(),
            amount: amount(&packet["amount"]),
            condition: Condition::new(hex::FromHex::from_hex(text(&packet["condition"])).unwrap()),
            data: hex::decode(text(&packet["data"])).unwrap().into(),
            ..payers[0].packet(1)
        };
        let Reply::Reject(reject) = receiver.send(&prepare).await else { panic!("booked twice") };
        let row = rows.iter().find(|row| row["condition"] == packet["condition"]).unwrap();
        if row["status"] == "void" {
            return assert_eq!(reject.code(), ErrorCode::T99_APPLICATION_ERROR, "{reject}");
        }
        assert_eq!(reject.code(), ErrorCode::F99_APPLICATION_ERROR, "{reject}");
        assert!(reject.message().contains("fulfilled before"), "{reject}");
    });
    assert_eq!(join_all(replays).await.len(), rows.len());

    // The old binary went on to do the same, and these are the receipts and totals that it gave.
    let voids: Vec<_> = list("later_voids").map(text).collect();
    books.text(&["--void", &voids.join(",")]);
    let key = ReceiptKey::new([1; 16], [2; 32]);
    for (payer, expected) in payers.iter().zip(list("later_receipts")) {
        let reply = receiver.send(&payer.split(2, &[1, 171])).await;
        assert!(matches!(reply, Reply::Fulfill(_)), "{reply:?}");
        let totals = payer.receipts(&reply).into_iter().map(|it| key.verify(&it).unwrap());
        assert_eq!(&totals.collect::<Value>(), expected);
    }
    assert_eq!(books.text(&["--json"]), known["later_totals"]);
}

/// Kills migrations ever later, until one ends by itself. Its twin is migrated in peace.
async fn kills_leave_it_whole(books: Books<'_>, twin: Books<'_>, version: impl AsyncFn() -> i32) {
    let (step, mut kills) = (1.0 + 4.0 / repeats(4) as f64, 0);
    while version().await == 1 {
        let process = ilp_stream("ledger").env("ILP_STREAM_LEDGER", books.0).start();
        process.wait_for_stderr_or_end("migrating");
        tokio::time::sleep(Duration::from_millis(8).mul_f64(step.powi(kills) - 1.0)).await;
        drop(process);
        kills += 1;
    }
    println!("{kills} migrations were started");
    assert!(kills > 1, "no kill came in time");
    assert_eq!(version().await, 3);
    assert!(books.text(&["--json"]) == twin.text(&["--json"]), "after {kills} kills");
}

fn file_version(file: &File) -> i32 {
    file.run("").pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

async fn database_version(client: &tokio_postgres::Client) -> i32 {
    client.query_one("SELECT version FROM ilp_stream_ledger", &[]).await.unwrap().get(0)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_file_of_the_first_release_opens_whole() {
    let file = File::absent();
    file.run(include_str!("frozen/release-0.1/sqlite.sql"));
    let known = include_str!("frozen/release-0.1/sqlite.json");
    it_opens_whole(file.books(), known, async || file_version(&file)).await;
}

#[tokio::test]
async fn the_migration_of_a_file_is_atomic_and_stops_an_old_receiver() {
    let file = File::absent();
    old::sqlite(&file.path, 6000);
    let old_receiver = file.run("");
    let mut insert = old_receiver
        .prepare(
            "INSERT INTO packets (condition, packet_id, amount, asset_code, asset_scale,
                      booked_at, batch)
             VALUES (randomblob(32), randomblob(32), '1', 'USD', 2, 0, 0) ON CONFLICT DO NOTHING",
        )
        .unwrap();
    insert.execute([]).unwrap();
    let twin = File::absent();
    file.run(&format!("VACUUM INTO '{}'", twin.path));
    kills_leave_it_whole(file.books(), twin.books(), async || file_version(&file)).await;
    assert!(insert.execute([]).unwrap_err().to_string().contains("connection_id"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_database_opens_whole_migrates_atomically_and_stops_an_old_receiver() {
    let cluster = Cluster::start();
    let restore = include_str!("frozen/release-0.1/postgres.sql");
    cluster.connect().await.batch_execute(restore).await.unwrap();
    let (client, known) =
        (cluster.connect().await, include_str!("frozen/release-0.1/postgres.json"));
    it_opens_whole(Books(&cluster.url()), known, async || database_version(&client).await).await;

    let url = old::postgres(&cluster, "large", 6000).await;
    client.batch_execute("SET search_path = large").await.unwrap();
    // The first writes of that release's booking and of its void.
    let insert = "INSERT INTO packets (condition, packet_id, amount, asset_code, asset_scale,
                      booked_at, batch)
                  VALUES (sha256(random()::text::bytea), sha256(''), 1, 'USD', 2, now(), 0)
                  ON CONFLICT DO NOTHING";
    let lock =
        "SELECT FROM receipt_counters WHERE counter IN (SELECT counter FROM receipts) FOR UPDATE";
    let statements = [client.prepare(insert).await.unwrap(), client.prepare(lock).await.unwrap()];
    for statement in &statements {
        client.execute(statement, &[]).await.unwrap();
    }
    let twin = old::postgres(&cluster, "twin", 6000).await;
    client.batch_execute(&insert.replace("INTO packets", "INTO twin.packets")).await.unwrap();
    kills_leave_it_whole(Books(&url), Books(&twin), async || database_version(&client).await).await;
    for statement in &statements {
        client.execute(statement, &[]).await.unwrap_err();
    }
}
