//! Backups, restores done well and badly, and files that are damaged.

use std::{
    fs,
    os::unix::fs::{FileExt, PermissionsExt},
};

use ilp_stream_tokio::{Prepare, doubt_query::Answer};
use rustix::process::Signal;

use crate::{
    doubts::{ask, id_of},
    feed::Follower,
    harness::{Books, Cluster, Payer, Receiver},
    process::{Ended, Run, assert_says, ilp_stream},
    sqlite::File,
};

fn run(command: &str, books: Books<'_>) -> Ended {
    ilp_stream(command).env("ILP_STREAM_LEDGER", books.0).run()
}

async fn start(books: Books<'_>) -> Receiver {
    Receiver::start(&["--ledger", books.0, "--stateless", "--metrics", "0"]).await
}

async fn book(receiver: &Receiver, amount: u64) -> Prepare {
    let packet = Payer::tagged("alice").packet(amount);
    assert!(receiver.takes(&packet).await);
    packet
}

async fn kill(mut receiver: Receiver) {
    receiver.signal(Signal::KILL);
    receiver.exit().await;
}

fn remove_log(file: &File) {
    for suffix in ["-wal", "-shm"] {
        fs::remove_file(format!("{}{suffix}", file.path)).ok();
    }
}

/// A ledger whose receiver booked 1, was backed up in three ways, booked 2 and was killed.
struct Story {
    file: File,
    /// By `backup` and by a plain copy while it ran, and by a plain copy before that.
    backups: [File; 3],
    books: ilp_stream_tokio::doubt_query::BooksId,
    last: Prepare,
}

async fn story() -> Story {
    let (file, backups) = (File::new(), [(); 3].map(|()| File::absent()));
    fs::copy(&file.path, &backups[2].path).unwrap();
    let (books, mut receiver) = (id_of(file.books()).await, start(file.books()).await);
    book(&receiver, 1).await;
    run(&format!("backup --to {}", backups[0].path), file.books()).exited(0);
    fs::copy(&file.path, &backups[1].path).unwrap();
    receiver.stop().await;
    let receiver = start(file.books()).await;
    let last = book(&receiver, 2).await;
    kill(receiver).await;
    Story { file, backups, books, last }
}

#[tokio::test]
async fn a_restore_overwrites_nothing_and_vouches_for_nothing_that_it_lost() {
    let Story { file, backups: [backup, ..], books, last } = story().await;
    let (before, restore) =
        (fs::read(&backup.path).unwrap(), format!("restore --from {}", backup.path));
    run(&format!("backup --to {}", backup.path), file.books()).exited(2);
    assert_says(&run(&restore, file.books()).exited(2).stderr, &["left untouched"]);
    assert_eq!(file.books().totals()["received"], "3");
    let receiver = start(file.books()).await;
    assert_eq!(ask(&receiver, books, &Payer::tagged("a").packet(1)).await, Answer::Barred);
    kill(receiver).await;

    fs::remove_file(&file.path).unwrap();
    assert_says(&run(&restore, file.books()).exited(1).stderr, &["-wal has the last commits"]);
    remove_log(&file);
    assert_says(&run(&restore, file.books()).exited(0).stderr, &["paid again"]);
    assert_eq!(file.books().totals()["received"], "1");
    assert_eq!(ask(&start(file.books()).await, books, &last).await, Answer::Unknown);
    assert!(fs::read(&backup.path).unwrap() == before);
    for path in [&file.path, &backup.path] {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[tokio::test]
async fn a_backup_that_is_copied_beside_a_stale_log_is_refused() {
    let Story { file, backups, books, last } = story().await;
    for backup in &backups {
        fs::copy(&backup.path, &file.path).unwrap();
        assert_says(&file.books().refusal(), &["does not belong with the log"]);
        assert!(fs::read(&file.path).unwrap() == fs::read(&backup.path).unwrap());
    }
    for backup in &backups[..2] {
        remove_log(&file);
        fs::copy(&backup.path, &file.path).unwrap();
        assert_eq!(ask(&start(file.books()).await, books, &last).await, Answer::Unknown);
    }
}

#[tokio::test]
async fn a_killed_ledger_is_whole_only_with_its_log() {
    let (Story { file, books, last, .. }, [copy, moved, restored]) =
        (story().await, [(); 3].map(|()| File::absent()));
    fs::copy(&file.path, &copy.path).unwrap();
    fs::rename(&file.path, &moved.path).unwrap();
    for alone in [&copy, &moved] {
        assert_says(&alone.books().refusal(), &["without its -wal file"]);
    }
    fs::rename(format!("{}-wal", file.path), format!("{}-wal", moved.path)).unwrap();
    assert_eq!(moved.books().totals()["received"], "3");
    run(&format!("restore --from {}", copy.path), restored.books()).exited(0);
    assert_eq!(restored.books().totals()["received"], "1");
    assert_eq!(ask(&start(restored.books()).await, books, &last).await, Answer::Unknown);

    // Another program that folds the log in leaves a file that is whole by itself.
    let receiver = start(moved.books()).await;
    book(&receiver, 4).await;
    kill(receiver).await;
    moved.run("SELECT count(*) FROM packets");
    fs::rename(&moved.path, &copy.path).unwrap();
    remove_log(&copy);
    assert_eq!(copy.books().totals()["received"], "7");
    let before = id_of(copy.books()).await;
    run("restore --renew", copy.books()).exited(0);
    assert_ne!(id_of(copy.books()).await, before);
}

#[tokio::test]
async fn a_follower_ends_when_its_ledger_is_restored_under_it() {
    for way in 0..4 {
        let Story { file, backups, .. } = story().await;
        let mut follower = Follower::start(file.books(), "");
        follower.take(2);
        remove_log(&file);
        if let Some(backup) = backups.get(way) {
            fs::copy(&backup.path, &file.path).unwrap();
        } else {
            fs::remove_file(&file.path).unwrap();
            run(&format!("restore --from {}", backups[0].path), file.books()).exited(0);
        }
        follower.0.finish().last("error", 1);
        // A plain copy lacks what was in the log.
        assert_eq!(file.books().totals()["received"], ["1", "0", "0", "1"][way]);
    }
}

#[tokio::test]
async fn a_corrupt_ledger_is_refused_and_its_receiver_says_so() {
    let (file, backup) = (File::new(), File::absent());
    let root = "SELECT rootpage FROM sqlite_schema WHERE name = 'totals'";
    let page: u32 = file.run("").query_row(root, [], |row| row.get(0)).unwrap();
    let receiver = start(file.books()).await;
    let pages = fs::File::options().write(true).open(&file.path).unwrap();
    pages.write_all_at(&[0xff; 4096], u64::from(page - 1) * 4096).unwrap();
    // A commit of another program makes the receiver read its pages afresh.
    file.run("REPLACE INTO ballast VALUES (1, x'00')");
    assert!(!receiver.takes(&Payer::tagged("alice").packet(1)).await);
    receiver.await_health(503).await;
    assert_says(&receiver.get("/health").await, &["the ledger is corrupt"]);
    assert_says(&file.books().refusal(), &["it is corrupt"]);
    run(&format!("backup --to {}", backup.path), file.books()).exited(1);
    assert_eq!(fs::read_dir(&backup.folder).unwrap().count(), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_database_that_is_restored_from_a_dump_vouches_for_nothing_that_it_lost() {
    let cluster = Cluster::start();
    let url = cluster.url();
    let ledger = Books(&url).init();
    let (books, receiver) = (id_of(ledger).await, start(ledger).await);
    let first = book(&receiver, 1).await;
    assert_says(&run("backup --to unused", ledger).exited(2).stderr, &["pg_dump"]);
    cluster.tool("pg_dump", &format!("--format=custom --file=books.dump {url}"));
    let last = book(&receiver, 2).await;
    let mut follower = Follower::start(ledger, "");
    follower.take(2);
    kill(receiver).await;
    cluster.crash();
    cluster.resume();
    assert_eq!(id_of(ledger).await, books);

    cluster.tool("pg_restore", &format!("--clean --single-transaction --dbname={url} books.dump"));
    follower.0.finish().last("error", 1);
    let receiver = start(ledger).await;
    assert_eq!(ask(&receiver, books, &first).await, Answer::Arrived(1));
    assert_eq!(ask(&receiver, books, &last).await, Answer::Unknown);
    book(&receiver, 4).await;
    assert_eq!(ledger.totals()["received"], "5");
    let before = id_of(ledger).await;
    run("restore --renew", ledger).exited(0);
    assert_eq!(ask(&receiver, before, &last).await, Answer::Unknown);
}
