//! Whole jobs through the command line and the ledger, each beside its baseline. Runs of a job and of
//! its baseline take turns, the medians count, and every run's money is checked.
//!
//! The words `network`, `payouts`, `https` and `books` pick sections, and `--no-postgres` leaves
//! PostgreSQL out. Without `--bench` (under `cargo test`) each job runs once, and small.

#[cfg(unix)]
mod books;
#[cfg(unix)]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/ledger/harness/mod.rs"]
mod harness;
#[cfg(unix)]
mod paying;
#[cfg(unix)]
mod site;

#[cfg(not(unix))]
fn main() {
    panic!("this benchmark needs Unix signals");
}

#[cfg(unix)]
fn main() {
    let sections: [(&str, fn()); 4] = [
        ("network", paying::network),
        ("payouts", paying::payouts),
        ("https", paying::https),
        ("books", books::books),
    ];
    let wants_all = !sections.iter().any(|(name, _)| site::has_flag(name));
    sections.iter().filter(|(name, _)| wants_all || site::has_flag(name)).for_each(|it| it.1());
}
