//! `ilp-stream receive` with its default limits and 1 GiB of address space, against a crowd of
//! clients that each make it hold all that the protocol lets them.
//!
//! It fails unless the receiver lives, honest payments complete throughout, and the books agree.
//! With `--bench` there are 10,000 clients. Without it (under `cargo test`), or with `--quick`,
//! there are 100, which send few packets with money. `--echo` is passed on to the receiver.

#[cfg(target_os = "linux")]
mod client;
#[cfg(target_os = "linux")]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/ledger/harness/mod.rs"]
mod harness;
#[cfg(target_os = "linux")]
mod run;

#[cfg(not(target_os = "linux"))]
fn main() {
    panic!("this benchmark needs Linux, to limit and measure another process's memory");
}

#[cfg(target_os = "linux")]
#[tokio::main(flavor = "current_thread")]
async fn main() {
    let has = |flag: &str| std::env::args().any(|argument| argument == flag);
    let size = if has("--quick") || !has("--bench") { run::SMALL } else { run::FULL };
    let flags: &[&str] = if has("--echo") { &["--echo"] } else { &[] };
    tokio::time::timeout(size.time_limit, run::run(size, flags)).await.expect("it took too long");
}
