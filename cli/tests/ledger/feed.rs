//! `ledger --follow`.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use futures_util::future::join_all;
use ilp_stream_tokio::sans_io::rand_core::{Rng, SeedableRng};
use serde_json::Value;
use tokio::task::block_in_place;

use crate::{
    harness::{Books, Cluster, Payer, Receiver},
    process::{Process, Run, assert_says, ilp_stream, text},
    sqlite::File,
};

pub(crate) struct Follower(pub(crate) Process);

#[derive(Default)]
pub(crate) struct Events(pub(crate) Vec<Value>);

impl Follower {
    pub(crate) fn start(books: Books<'_>, flags: &str) -> Self {
        let mut command = ilp_stream(&format!("ledger --follow --json {flags}"));
        Self(command.env("ILP_STREAM_LEDGER", books.0).start())
    }

    pub(crate) fn take(&mut self, count: usize) -> Events {
        Events((0..count).map(|_| self.0.next_json()).collect())
    }
}

impl Events {
    fn resume(&self) -> String {
        self.0.last().map(|last| format!("--after {}", text(&last["cursor"]))).unwrap_or_default()
    }

    /// Each packet must come once, and each void once and after its packet.
    pub(crate) fn assert_equal_to(&self, rows: &[Value]) {
        let entry = |event: &Value| {
            let mut row = event.as_object().unwrap().clone();
            row.retain(|name, _| !["event", "cursor", "covered"].contains(&name.as_str()));
            (text(&event["condition"]).to_owned(), row)
        };
        let mut followed = BTreeMap::new();
        for event in &self.0 {
            let (condition, row) = entry(event);
            let before = followed.insert(condition, row).map(|row| row["status"].clone());
            assert_eq!(before, (event["event"] == "void").then(|| "booked".into()), "{event}");
        }
        let rows: BTreeMap<_, _> = rows.iter().map(entry).collect();
        assert!(followed == rows, "{} rows were followed, of {}", followed.len(), rows.len());
    }
}

async fn a_follower_that_is_killed_fifty_times_has_exactly_the_rows(
    books: Books<'_>,
    writers: [Receiver; 2],
) {
    let (url, is_done) = (books.0.to_owned(), std::sync::Arc::new(AtomicBool::new(false)));
    let has_ended = is_done.clone();
    let following = tokio::task::spawn_blocking(move || {
        let (mut events, mut random) = (Events::default(), chacha20::ChaCha12Rng::seed_from_u64(1));
        for _ in 0..50 {
            let mut follower = Follower::start(Books(&url), &events.resume());
            events.0.extend(follower.take(1 + random.next_u32() as usize % 20).0);
            follower.0.signal("KILL");
            // What it printed counts, but for a last line that the kill cut short.
            let printed = follower.0.finish().stdout;
            events.0.extend(printed.lines().map_while(|line| line.parse().ok()));
        }
        has_ended.store(true, SeqCst);
        events
    });
    let write = async |receiver: &Receiver, tag| {
        let payer = Payer::tagged(tag);
        for round in (0..).take_while(|_| !is_done.load(SeqCst) && !following.is_finished()) {
            let packets: Vec<_> = (0..1 + round % 7).map(|_| payer.packet(1 + round)).collect();
            let taken = join_all(packets.iter().map(|packet| receiver.takes(packet))).await;
            if round % 20 == 0 && taken[0] {
                let condition = hex::encode(packets[0].condition.as_bytes());
                block_in_place(|| books.text(&["--void", &condition]));
            }
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::join!(write(&writers[0], "left"), write(&writers[1], "right"));
    let mut events = following.await.unwrap();
    let (rows, done) = books.events(&["--csv"]);
    let count = rows.len() + done["void_packets"].as_u64().unwrap() as usize;

    // One more packet marks the end, so that a missing event fails the test and does not hang it.
    assert!(writers[0].takes(&Payer::tagged("end").packet(1)).await);
    let mut follower = Follower::start(books, &events.resume());
    let rest = std::iter::repeat_with(|| follower.0.next_json());
    events.0.extend(rest.take_while(|event| event["tag"] != "end"));
    events.assert_equal_to(&rows);
    println!("{count} events, of which {} voids", done["void_packets"]);
    assert_eq!(books.totals()["packets"], done["packets"].as_u64().unwrap() + 1);
}

async fn writers(books: Books<'_>) -> [Receiver; 2] {
    let flags = ["--ledger", books.0, "--stateless"];
    tokio::join!(Receiver::start(&flags), Receiver::start(&flags)).into()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_file_is_followed_through_kills() {
    let file = File::new();
    let writers = writers(file.books()).await;
    a_follower_that_is_killed_fifty_times_has_exactly_the_rows(file.books(), writers).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_database_is_followed_through_kills_while_commits_overtake_each_other() {
    let cluster = Cluster::start();
    let url = cluster.url();
    let writers = writers(Books(&url).init()).await;
    // Each transaction dawdles after it has drawn an id, and after it has drawn its position.
    let dawdle = "
        CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(random() ^ 3 * TG_ARGV[0]::float); RETURN NEW; END';
        CREATE TRIGGER dawdle BEFORE INSERT ON packets FOR EACH ROW EXECUTE FUNCTION dawdle(0.02);
        CREATE TRIGGER dawdle BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION dawdle(0.1)";
    cluster.connect().await.batch_execute(dawdle).await.unwrap();
    a_follower_that_is_killed_fifty_times_has_exactly_the_rows(Books(&url), writers).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_feed_has_one_tag_and_three_forms_and_knows_its_own_cursors() {
    let (file, other) = (File::new(), File::new());
    let receiver = Receiver::start(&["--ledger", &file.path]).await;
    for (tag, amount) in [("a", 1), ("b", 2), ("a", 3), ("", 4)] {
        assert!(receiver.takes(&Payer::tagged(tag).packet(amount)).await);
    }
    let mut follower = Follower::start(file.books(), "--tag a");
    let events = follower.take(2).0;
    assert_eq!([0, 1].map(|at| &events[at]["amount"]), ["1", "3"]);
    follower.0.signal("TERM");
    assert_eq!(follower.0.finish().exited(0).stdout, "");

    let follow = |ledger: &str, flags: &str| {
        ilp_stream(&format!("ledger --follow --ledger {ledger} {flags}")).start()
    };
    let [first, cursor] = [0, 1].map(|at| text(&events[at]["cursor"]));
    let lines = follow(&file.path, &format!("--after \"{first}\" --tag a")).next_line();
    assert_eq!(lines, format!("{cursor}  packet   0.03 USD  \"a\"\n"));
    let mut csv = follow(&file.path, &format!("--after {first} --tag a --csv"));
    assert!(csv.next_line().ends_with("\"memo\",\"cursor\"\n"));
    assert_says(&csv.next_line(), &["\"a\",3,", cursor]);

    let elsewhere = Receiver::start(&["--ledger", &other.path]).await;
    assert!(elsewhere.takes(&Payer::tagged("a").packet(1)).await);
    for (ledger, cursor) in
        [(&other.path, first), (&other.path, cursor), (&file.path, &cursor[..cursor.len() - 1])]
    {
        let ended = follow(ledger, &format!("--after {cursor}")).finish().exited(2);
        assert_says(&ended.stderr, &["not one of this ledger's"]);
    }
}
