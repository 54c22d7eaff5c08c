//! `ledger --doubts` and `settle`, as a script meets them.

use std::{
    fs::File,
    time::{Duration, SystemTime},
};

use ilp_stream_ledger::Ledger;
use serde_json::{Value, json};

use super::town::{Running, Town, amount, assert_refused, totals};
use crate::harness::Books;

/// Leaves all of a payment in doubt, though all of it has arrived.
async fn lose_the_replies(town: &Town, id: &str, sum: u64) {
    town.lose_the_replies(sum, || town.pay(&format!("--send {sum} --id {id}"))).await;
}

fn doubts(town: &Town) -> Vec<Value> {
    Books(town.ledger()).events(&["--doubts"]).0
}

pub(super) async fn doubts_are_listed_and_settled_only_as_far_as_is_safe(database: Option<&str>) {
    let town = Town::mute([database, None]).await;
    lose_the_replies(&town, "may", 4000).await;
    let (code, last) = town.pay("--send 4000 --id may").finish().await;
    // The receiver has named its books, so it may answer another time.
    assert_eq!((code, amount(&last, "in_doubt"), &last["retryable"]), (3, 4000, &true.into()));
    assert_eq!(last["doubts"], town.listed("may").unwrap()["doubts"]);
    let [first, second, third] =
        [0, 1, 2].map(|at| last["doubts"][at]["condition"].as_str().unwrap());

    let settle = async |flag, text: &str| town.settle(&[(flag, text)], "--id may").await;
    let failed = format!("condition,state\n{first},failed\n");
    assert_refused(settle("--paid", &failed).await, 2, "line 1: the column \"state\"");
    assert_refused(settle("--paid", &format!("{first}\n{}", &second[1..])).await, 2, "line 2");
    assert_refused(
        settle("--unpaid", &town.export()).await,
        2,
        "line 2: it says that money arrived",
    );
    assert_refused(town.settle(&[("--paid", first)], "--id june").await, 2, "no payment");
    let old_script = town.settle(&[("--paid", first)], "--id may --rest-unpaid").await;
    assert_refused(old_script, 2, "with --unpaid FILE");
    // The same file would be no truer later, so a script must not try it again.
    let early = settle("--unpaid", first).await;
    assert_eq!(early.1["retryable"], false);
    assert_refused(early, 2, "look it up again");
    assert_eq!(doubts(&town).len(), 4);

    let (code, done) = settle("--paid", &format!("{}\n{first}\n", "0".repeat(64))).await;
    assert_eq!((code, amount(&done, "paid"), amount(&done, "in_doubt")), (0, 1000, 3000));
    // A list does not say what arrived, so the packet's minimum stands in.
    assert_eq!((totals(&done), amount(&done, "assumed")), ([1000, 911], 911));

    // Twice is enough for the expiry too.
    town.skip_clock_margin().await;
    town.skip_clock_margin().await;
    let stale = town.folder.path().join("stale.csv");
    std::fs::write(&stale, second).unwrap();
    File::open(&stale).unwrap().set_modified(SystemTime::now() - Duration::from_secs(500)).unwrap();
    let mut command = town.command("settle --id may");
    command.args(["--ledger", town.ledger(), "--unpaid"]).arg(stale);
    assert_refused(Running::start(command).finish().await, 2, "look it up again");

    let voids = format!("condition;amount;status\n{first};920;void\n{second};920;void\n");
    let (code, done) = settle("--paid", &voids).await;
    assert_eq!((code, amount(&done, "in_doubt"), amount(&done, "sent")), (0, 3000, 1000));
    let (code, done) = settle("--unpaid", &voids).await;
    assert_eq!((code, amount(&done, "unpaid"), amount(&done, "sent")), (0, 1000, 1000));

    let ours = Books(town.ledger()).text(&["--doubts", "--csv"]);
    let ours = ours.lines().filter(|line| line.contains("condition") || line.contains(third));
    let (code, done) = settle("--paid", &ours.collect::<Vec<_>>().join("\n")).await;
    assert_eq!((code, totals(&done), amount(&done, "assumed")), (0, [2000, 1822], 1822));
    let (code, done) = settle("--paid", &town.export()).await;
    assert_eq!((code, totals(&done), &done["state"]), (0, [3000, 2742], &"incomplete".into()));
}

pub(super) async fn one_file_settles_every_payment_or_none(database: Option<&str>) {
    let town = Town::mute([database, None]).await;
    for (id, sum) in [("=ann", 700), ("bob", 2000)] {
        lose_the_replies(&town, id, sum).await;
    }
    let (listed, done) = Books(town.ledger()).events(&["--doubts"]);
    assert_eq!(done, json!({ "event": "done", "doubts": 3, "payments": 2 }));
    let (condition, expiry) = (town.connector.transfers()[0].condition, &listed[0]["expires_at"]);
    let expected = json!({
        "event": "doubt", "id": "=ann", "condition": condition.to_string(), "amount": "700",
        "expires_at": expiry, "receiver_says": null, "sent_asset": "USD", "sent_scale": 2,
    });
    assert_eq!(listed[0], expected);
    let [table, csv] =
        [&["--doubts"][..], &["--doubts", "--csv"]].map(|it| Books(town.ledger()).text(it));
    assert!(table.contains(&format!("{condition}           7.00 USD  20")), "{table}");
    assert!(
        csv.contains(&format!("\n\"'=ann\",\"{condition}\",700,{expiry},\"\",\"USD\",2\n")),
        "{csv}"
    );

    town.skip_clock_margin().await;
    town.skip_clock_margin().await;
    let (export, bobs) = (town.export(), listed[2]["condition"].as_str().unwrap());
    let both = town.settle(&[("--paid", &export), ("--unpaid", bobs)], "").await;
    assert_refused(both, 2, "--paid names this packet too");
    assert_eq!(doubts(&town).len(), 3);

    // A payment that is running holds up no other.
    let ledger = Ledger::open(town.ledger()).await.unwrap();
    let running = ledger.existing_journal("=ann").await.unwrap();
    let (code, last) = town.settle(&[("--paid", &export)], "").await;
    assert_eq!((code, &last["retryable"], &last["doubts"]), (1, &true.into(), &1.into()), "{last}");
    drop(running);
    let (code, done) = town.settle(&[("--paid", &export)], "").await;
    assert_eq!((code, done), (0, json!({ "event": "done", "payments": 1, "doubts": 0 })));
    assert_eq!(
        ["=ann", "bob"].map(|id| totals(&town.listed(id).unwrap())),
        [[700, 644], [2000, 1840]]
    );
}
