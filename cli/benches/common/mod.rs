//! The flags and the stores that the benchmarks share.

#[cfg(unix)]
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/ledger/harness/cluster.rs"]
mod cluster;

use ilp_stream_ledger::Ledger;

pub(crate) fn has_flag(flag: &str) -> bool {
    std::env::args().any(|argument| argument == flag)
}

/// Gives `measure` a new ledger in each store that is wanted, and says whether all were fast enough.
pub(crate) async fn in_each_store(measure: impl AsyncFn(&str, &Ledger) -> bool) -> bool {
    // Beside the build, since the system's temporary folder may be in memory.
    let folder = tempfile::TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let ledger = Ledger::create(folder.path().join("books.db")).await.unwrap();
    let is_fast = measure("SQLite", &ledger).await;
    #[cfg(unix)]
    if !has_flag("--no-postgres") && !has_flag("--million") {
        let cluster = cluster::Cluster::start();
        return measure("PostgreSQL", &Ledger::create(cluster.url()).await.unwrap()).await
            && is_fast;
    }
    is_fast
}
