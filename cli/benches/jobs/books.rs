//! What users do with a ledger, on a small one and a large one in each store.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use ilp_stream_ledger::{Error, Ledger, Listing, Terms};
use ilp_stream_tokio::{
    Asset, Condition,
    doubt_query::{Answer, BooksId},
    rng, runtime,
    sans_io::{
        rand_core::Rng,
        wire::{Frame, StreamPacket},
    },
    spsp::Query,
};

use crate::{
    harness::{Cluster, Payer, Receiver, old},
    site::{Site, has_flag, median, size, text, timed},
};

/// Gives an invoice to each tag that [`old`] has made.
const INVOICES: &str = "
    INSERT INTO invoices SELECT tag, asset_code, asset_scale, '1000', '0', 0, NULL, 'open', received, NULL
    FROM totals WHERE tag LIKE 'order-%'";
const AT_ONCE: usize = 32;

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn books() {
    let (site, sizes) = (Site::new(), size(&[2_000, 100_000][..], &[40]));
    println!("With no ledger");
    queries(&Receiver::start(&["--stateless", "--spsp", "0"]).await).await;
    for &rows in sizes {
        let path = site.path(&format!("{rows}.db"));
        old::sqlite(&path, rows);
        let ledger = Ledger::open(&path).await.unwrap();
        rusqlite::Connection::open(&path).unwrap().execute_batch(INVOICES).unwrap();
        println!("SQLite, with {rows} packets and an invoice for every 20");
        measure(&site, &ledger, &path).await;
    }
    if !has_flag("--no-postgres") {
        let cluster = Cluster::start();
        for &rows in sizes {
            let url = old::postgres(&cluster, &format!("rows_{rows}"), rows).await;
            let ledger = Ledger::open(&url).await.unwrap();
            let sql = format!("SET search_path = rows_{rows}; {INVOICES}; ANALYZE");
            cluster.connect().await.batch_execute(&sql).await.unwrap();
            println!("PostgreSQL, with {rows} packets and an invoice for every 20");
            measure(&site, &ledger, &url).await;
        }
    }
}

async fn measure(site: &Site, ledger: &Ledger, location: &str) {
    lists(site, ledger, location).await;
    invoices(site, ledger, location).await;
    let mut receiver = Receiver::start(&["--stateless", "--spsp", "0", "--ledger", location]).await;
    queries(&receiver).await;
    doubts(&receiver, ledger.bookkeeper().start().await.unwrap().books_id()).await;
    receiver.stop().await;
}

fn show_rate(what: &str, count: usize, time: Duration) {
    println!("  {what:<44} {:>9.0} a second", count as f64 / time.as_secs_f64());
}

/// Shows the median time of a call.
async fn show_time(what: &str, mut call: impl AsyncFnMut(usize)) {
    let mut times = Vec::new();
    for at in 0..size(9, 1) {
        let began = Instant::now();
        call(at).await;
        times.push(began.elapsed());
    }
    println!("  {what:<44} {:>9.1?}", median(times));
}

/// Shows the rate of calls that are made [`AT_ONCE`].
async fn show_calls(what: &str, count: usize, call: impl AsyncFn(usize)) {
    let (count, began) = (size(count, 2), Instant::now());
    stream::iter(0..count).for_each_concurrent(AT_ONCE, |at| call(at)).await;
    show_rate(&format!("{what}, {AT_ONCE} at a time"), count, began.elapsed());
}

async fn lists(site: &Site, ledger: &Ledger, location: &str) {
    let at = (site, location);
    compare(at, "packets", len_of(ledger.packets()), &["--csv", "--csv --json"]).await;
    compare(at, "totals", len_of(ledger.totals()), &["--json"]).await;
    compare(at, "invoices", len_of(ledger.invoices()), &["--invoices", "--invoices --csv"]).await;
    let events = async {
        let (mut feed, mut len) = (ledger.feed(), 0);
        while feed.try_next().await.unwrap().is_some() {
            len += 1;
        }
        len
    };
    compare(at, "the feed", events, &["--follow --until-now --json"]).await;
}

async fn len_of<T>(opening: impl Future<Output = Result<Listing<T>, Error>>) -> usize {
    let (mut listing, mut len) = (opening.await.unwrap(), 0);
    while listing.next().await.unwrap().is_some() {
        len += 1;
    }
    len
}

/// Reads a list through the library, and then through the command, which must give as many items.
async fn compare(
    (site, location): (&Site, &str),
    name: &str,
    reading: impl Future<Output = usize>,
    forms: &[&str],
) {
    let began = Instant::now();
    let len = reading.await;
    show_rate(&format!("{name}, from the library"), len, began.elapsed());
    for flags in forms {
        let (time, stdout) =
            timed(&mut site.command(&format!("ledger --ledger {location} {flags}")));
        assert_eq!(stdout.lines().count(), len + 1, "a line for each, and a heading or `done`");
        show_rate(&format!("  `ledger {flags}`"), len, time);
    }
}

async fn invoices(site: &Site, ledger: &Ledger, location: &str) {
    let terms = Terms::new(1000, Asset::new("USD", 2));
    show_calls("new invoices", 200, async |at| {
        ledger.create_invoice(&format!("new-{at}"), &terms).await.unwrap();
    })
    .await;
    show_calls("lookups of an invoice", 1000, async |_| {
        assert!(ledger.invoice("order-0").await.unwrap().is_some());
    })
    .await;
    show_time("`invoice`, as a whole process", async |at| {
        let command = format!("invoice typed-{at} --ledger {location} --amount 1000 --asset USD:2");
        assert_eq!(site.run(&command).1["status"], "open");
    })
    .await;
}

/// SPSP queries, each on a connection of its own.
async fn queries(receiver: &Receiver) {
    let spsp = text(&receiver.ready, "spsp").trim_end_matches('/');
    show_calls("SPSP queries", 1000, async |at| {
        let query = Query::new(format!("{spsp}/order-{at}").parse().unwrap());
        query.allow_loopback().send(runtime()).await.unwrap();
    })
    .await;
}

/// Doubt queries about packets that never arrived, each of which the receiver must bar.
async fn doubts(receiver: &Receiver, books: BooksId) {
    let payer = Payer::tagged("asker");
    for len in [1, 48] {
        show_time(&format!("a doubt query with {len}, back to back"), async |_| {
            let mut conditions = vec![[0; 32]; len];
            rng().fill_bytes(conditions.as_flattened_mut());
            let (books, expires_at) = (Some(books), runtime().timestamp());
            let ask = |condition| Frame::DoubtQuestion { condition, books, expires_at };
            let mut query = payer.forge(1, 0, &Vec::from_iter(conditions.iter().map(ask)));
            query.condition = Condition::new(*query.data.first_chunk().unwrap());
            let reply = payer.open(&receiver.send(&query).await).unwrap();
            let reply = StreamPacket::decode(&reply).unwrap();
            let is_bar =
                |it: &&Frame| matches!(it, Frame::DoubtAnswer { answer: Answer::Barred, .. });
            assert_eq!(reply.frames().iter().filter(is_bar).count(), len);
        })
        .await;
    }
}
