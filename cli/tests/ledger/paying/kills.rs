//! SIGKILL at random moments of a journalled payment, and processes that race for one.

use std::{os::unix::process::ExitStatusExt, time::Duration};

use futures_util::future::join_all;
use ilp_stream_tokio::{
    rng,
    sans_io::rand_core::{Rng, SeedableRng},
};
use tokio::time::sleep;

use super::town::{MAX_PACKET, Town, amount, totals};
use crate::harness::until;

/// A number of kills, in place of 20.
const KILLS_VARIABLE: &str = "ILP_TEST_KILLS";
const KILLS_A_PAYMENT: usize = 5;
const PAYMENTS_AT_ONCE: usize = 4;

/// Kills a payment until it has had its share or has sent all that it can, settles it and finishes
/// it. Gives the kills that met a running process, and the packets that they left in doubt.
async fn survive(database: Option<&str>, seed: u64, is_delivery: bool) -> (usize, usize) {
    let (town, mut random) =
        (Town::mute([database, None]).await, chacha20::ChaCha12Rng::seed_from_u64(seed));
    let (id, goal) = (seed.to_string(), 400_000 + random.next_u64() % 200_000);
    let cap = MAX_PACKET * [2, 8, 1000][random.next_u32() as usize % 3];
    let verb = if is_delivery { "deliver" } else { "send" };
    let flags = format!("--{verb} {goal} --id {id} --max-in-flight {cap}");
    // The floor is the price less 1%.
    let most = if is_delivery { (goal * 10_000).div_ceil(92 * 99) } else { goal };

    let mut kills = 0;
    while kills < KILLS_A_PAYMENT {
        let (mut payer, before) = (town.pay(&flags), town.connector.books().packets);
        // One in four strikes early: in the journal's creation, the lock, the query or the probes.
        let (packets, longest) = match random.next_u32() % 4 {
            0 => (0, 80_000),
            _ => (1 + random.next_u64() % 50, 8000),
        };
        let is_due = || town.connector.books().packets >= before + packets;
        until("the payer pays", async || is_due() || payer.has_ended()).await;
        sleep(Duration::from_micros(random.next_u64() % longest)).await;
        payer.0.kill().unwrap();
        if payer.0.wait().unwrap().signal().is_none() {
            break;
        }
        kills += 1;
        assert!(town.books()[0] <= most, "seed {seed}: {:?} is over {most}", town.books());
    }

    // A run that nothing stops must leave the money in doubt alone.
    let (code, last) = town.pay(&flags).finish().await;
    let doubts = last["doubts"].as_array().map_or(0, Vec::len);
    assert_eq!(code, if doubts > 0 { 3 } else { 0 }, "seed {seed}: {last}");
    assert!(amount(&last, "in_doubt") <= cap * kills as u64, "seed {seed}: {last}");
    assert!(town.books()[0] <= most, "seed {seed}: {:?} is over {most}", town.books());

    let settled = town.settle_from_the_books(&id).await;
    assert_eq!(totals(&settled), town.books(), "seed {seed}: {settled}");
    let (code, done) = town.pay(&flags).finish().await;
    assert_eq!((code, totals(&done)), (0, town.books()), "seed {seed}: {done}");
    assert_eq!(town.books()[usize::from(is_delivery)], goal, "seed {seed}");
    assert!(town.books()[0] <= most, "seed {seed}: {:?} is over {most}", town.books());

    let books = town.connector.books();
    let (code, again) = town.pay(&flags).finish().await;
    assert_eq!((code, totals(&again), town.connector.books()), (0, totals(&done), books));
    (kills, doubts)
}

pub(super) async fn a_payer_that_is_killed_at_random_never_pays_twice(database: Option<&str>) {
    let wanted = std::env::var(KILLS_VARIABLE).map_or(20, |kills| kills.parse().unwrap());
    let (mut payments, mut kills, mut doubts) = (0, 0, 0);
    while kills < wanted {
        let runs = (0..PAYMENTS_AT_ONCE).map(|at| survive(database, rng().next_u64(), at % 2 == 0));
        for (more_kills, more_doubts) in join_all(runs).await {
            (payments, kills, doubts) = (payments + 1, kills + more_kills, doubts + more_doubts);
        }
    }
    println!("{kills} kills of {payments} payments left {doubts} packets in doubt");
    assert!(doubts > 0, "no kill met a packet in flight");
}

pub(super) async fn three_processes_start_one_id_and_it_is_paid_once(database: Option<&str>) {
    let town = Town::new(database).await;
    for round in 1..=3 {
        let flags = format!("--send 50000 --id race-{round}");
        let endings = join_all([(); 3].map(|()| town.pay(&flags).finish())).await;
        assert!(endings.iter().any(|(code, _)| *code == 0), "{endings:?}");
        for (code, last) in endings {
            let is_busy = last["message"].as_str().is_some_and(|it| it.contains("another process"));
            match code {
                0 => assert_eq!(amount(&last, "sent"), 50_000),
                _ => assert!(code == 1 && is_busy && last["retryable"] == true, "{last}"),
            }
        }
        assert_eq!(town.books()[0], 50_000 * round);
    }
}
