//! The contract on SQLite, and the faults of a file.

use ilp_stream_tokio::Reply;
use rusqlite::Connection;
use tempfile::TempDir;

use crate::{
    contract,
    harness::{Books, Payer, Receiver},
};

pub(crate) struct File {
    pub(crate) path: String,
    pub(crate) folder: TempDir,
}

impl File {
    /// A new ledger.
    pub(crate) fn new() -> Self {
        let file = Self::absent();
        file.books().init();
        file
    }

    /// A path with nothing there.
    pub(crate) fn absent() -> Self {
        let folder = TempDir::new().unwrap();
        Self { path: folder.path().join("books.db").display().to_string(), folder }
    }

    pub(crate) fn books(&self) -> Books<'_> {
        Books(&self.path)
    }

    /// Runs `sql` as another program, which stays connected while the result is kept.
    pub(crate) fn run(&self, sql: &str) -> Connection {
        let connection = Connection::open(&self.path).unwrap();
        connection.execute_batch(sql).unwrap();
        connection
    }
}

macro_rules! contract {
    ($($check:ident),*) => {$(
        #[tokio::test]
        async fn $check() {
            contract::$check(File::new().books()).await;
        }
    )*};
}

contract!(
    a_condition_is_booked_once_and_a_packet_id_often,
    sums_pass_64_bits_and_receipts_stop_there,
    tags_stay_text,
    receipts_come_from_the_ledger_and_never_fall
);

#[tokio::test]
async fn version_1_still_opens() {
    let file = File::absent();
    file.run(include_str!("frozen/sqlite-v1.sql"));
    contract::version_1_still_opens(file.books()).await;
}

#[tokio::test]
async fn a_fulfill_that_never_left_is_void() {
    let file = File::new();
    let lock = async || file.run("BEGIN IMMEDIATE");
    contract::a_fulfill_that_never_left_is_void(file.books(), lock).await;
}

#[tokio::test]
async fn a_packet_that_lapses_in_the_queue_is_never_booked() {
    let (file, payer) = (File::new(), Payer::tagged("alice"));
    let flags = ["--ledger", &file.path, "--stateless", "--metrics", "0", "--max-batch", "1"];
    let mut receiver = Receiver::start(&flags).await;
    let lock = file.run("BEGIN IMMEDIATE");
    let first = payer.packet(1);
    let (is_first_taken, ()) = tokio::join!(receiver.takes(&first), async {
        receiver.await_metric("ledger_open_bookings 1").await;
        let reply = receiver.send(&contract::expiring(payer.packet(10))).await;
        assert!(matches!(reply, Reply::Reject(_)));
        drop(lock);
    });
    receiver.stop().await;
    assert_eq!(file.books().events(&["--csv"]).0.len(), usize::from(is_first_taken));
}

/// Checks the whole course of a fault, from the first Reject to the first Fulfill after it.
async fn outlast<G>(
    file: &File,
    mut receiver: Receiver,
    cause: &str,
    begin: impl FnOnce(&Receiver) -> G,
) {
    let payer = Payer::tagged("alice");
    assert!(receiver.takes(&payer.packet(1)).await);
    let fault = begin(&receiver);
    assert!(!receiver.takes(&payer.packet(10)).await);
    receiver.await_health(503).await;
    assert!(!receiver.takes(&payer.packet(100)).await);
    receiver.stays_unhealthy().await;
    drop(fault);
    receiver.await_health(200).await;
    assert!(receiver.takes(&payer.packet(1000)).await);
    assert_eq!(receiver.stop().await["received"], "1001");
    assert_eq!(file.books().totals()["received"], "1001");
    let log = receiver.log();
    assert!(log.contains(cause) && log.contains("can be written again"), "{log}");
}

#[tokio::test]
async fn service_resumes_after_a_locked_file() {
    let file = File::new();
    let receiver = Receiver::start(&["--ledger", &file.path, "--metrics", "0"]).await;
    outlast(&file, receiver, "database is locked", |_| file.run("BEGIN IMMEDIATE")).await;
}

#[tokio::test]
async fn nothing_is_booked_into_a_file_that_has_gone() {
    struct Away<'a>(&'a str, String);
    impl Drop for Away<'_> {
        fn drop(&mut self) {
            std::fs::rename(&self.1, self.0).ok();
        }
    }

    let file = File::new();
    let receiver = Receiver::start(&["--ledger", &file.path, "--metrics", "0"]).await;
    let remove = |_: &Receiver| {
        let away = Away(&file.path, format!("{}.away", file.path));
        std::fs::rename(away.0, &away.1).unwrap();
        away
    };
    outlast(&file, receiver, "moved, replaced or deleted", remove).await;
}

/// A limit on file size stands in for the disk, since filling a real one takes privileges.
/// Passing it also raises SIGXFSZ, which must not end the receiver.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn service_resumes_after_a_full_disk() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    struct Full(Pid);
    impl Drop for Full {
        fn drop(&mut self) {
            prlimit(Some(self.0), Resource::Fsize, getrlimit(Resource::Fsize)).ok();
        }
    }

    let file = File::new();
    let receiver = Receiver::start(&["--ledger", &file.path, "--metrics", "0"]).await;
    let fill = |receiver: &Receiver| {
        let used = std::fs::metadata(format!("{}-wal", file.path)).unwrap().len();
        // A page or two still fit, and no booking does.
        let limit = Rlimit { current: Some(used + 10_000), ..getrlimit(Resource::Fsize) };
        prlimit(Some(receiver.pid()), Resource::Fsize, limit).unwrap();
        Full(receiver.pid())
    };
    outlast(&file, receiver, "full", fill).await;
}

#[tokio::test]
async fn a_ticket_lapses_at_its_timeout() {
    let file = File::new();
    let flags =
        ["--ledger", &file.path, "--stateless", "--metrics", "0", "--ticket-timeout", "0.1"];
    let receiver = Receiver::start(&flags).await;
    let lock = file.run("BEGIN IMMEDIATE");
    assert!(!receiver.takes(&Payer::tagged("alice").packet(1)).await);
    drop(lock);
    // The Reject came from the timeout, and not from a commit that gave up on the lock.
    receiver.await_metric("ledger_open_bookings 0").await;
    receiver.await_metric(r#"packets_total{outcome="unavailable"} 0"#).await;
}

#[test]
fn an_export_that_nobody_reads_keeps_no_snapshot() {
    use std::{io::Read, process::Stdio};

    let file = File::absent();
    crate::harness::old::sqlite(&file.path, 3000);
    let mut command = crate::harness::command();
    command.args(["ledger", "--csv", "--ledger", &file.path]).stdout(Stdio::piped());
    let mut export = command.spawn().unwrap();
    let mut stdout = export.stdout.take().unwrap();
    stdout.read_exact(&mut [0; 1000]).unwrap();
    let writer = file.run("UPDATE packets SET batch = 5 WHERE id = 1");
    let is_held_up = writer.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    assert_eq!(is_held_up, Ok(false));
    assert!(std::io::read_to_string(stdout).unwrap().lines().count() > 2990);
    assert!(export.wait().unwrap().success());
}

/// Closing any descriptor of a file drops all of the process's locks on it.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_second_handle_leaves_the_first_its_locks() {
    use std::os::unix::fs::MetadataExt;

    use ilp_stream_ledger::{Ledger, Terms};

    let (file, terms) = (File::new(), Terms::new(1, ilp_stream_tokio::Asset::new("USD", 2)));
    let first = Ledger::open(&file.path).await.unwrap();
    first.create_invoice("a", &terms).await.unwrap();
    drop(Ledger::open(&file.path).await.unwrap());
    let inode = format!(":{} ", std::fs::metadata(&file.path).unwrap().ino());
    // The kernel can skip a line of this list while other locks come and go.
    assert!((0..10).any(|_| std::fs::read_to_string("/proc/locks").unwrap().contains(&inode)));
}
