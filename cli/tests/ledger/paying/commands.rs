//! `pay --id`, `settle` and `ledger --payments`, as a script meets them.

use ilp_stream_sim::stack::Fault;
use ilp_stream_tokio::Ratio;
use serde_json::Value;
use tokio::time::sleep;

use super::town::{EXPIRY, Running, Town, amount, totals};
use crate::harness::Books;

#[track_caller]
fn assert_refused((code, last): (i32, Value), expected: i32, words: &str) {
    let says = last["message"].as_str().is_some_and(|message| message.contains(words));
    assert!(code == expected && says, "exit {code}: {last}");
}

pub(super) async fn a_complete_payment_needs_no_receiver_and_its_id_is_taken(
    database: Option<&str>,
) {
    let mut town = Town::new(database).await;
    let (code, done) = town.pay("--deliver 46.00EUR --id may --memo =rent").finish().await;
    assert_eq!((code, totals(&done)), (0, [5000, 4600]));
    let packets = Books(&town.receivers_ledger()).events(&["--csv"]).0;
    assert_eq!(packets[0]["memo"], "=rent");
    assert_refused(
        town.pay("--deliver 4600 --id june --max-send 49.99USD").finish().await,
        1,
        "--max-send is 49.99 USD",
    );

    town.receiver = None;
    for amount in ["46.00EUR", "4600"] {
        let (code, again) = town.pay(&format!("--deliver {amount} --id may")).finish().await;
        assert_eq!((code, totals(&again), &again["asset"]), (0, [5000, 4600], &done["asset"]));
    }
    assert_refused(town.pay("--deliver 4601 --id may").finish().await, 2, "another amount");
    assert_refused(town.pay("--send 4600 --id may").finish().await, 2, "another amount");
    town.pointer += "by";
    assert_refused(town.pay("--deliver 4600 --id may").finish().await, 2, "another destination");
    assert_eq!(town.books(), [5000, 4600]);

    let states = ["may", "june"].map(|id| town.listed(id).unwrap()["state"].clone());
    assert_eq!(states, ["complete", "incomplete"]);
    let table = Books(town.ledger()).text(&["--payments"]);
    assert!(table.contains("\"may\": deliver 46.00 EUR to http://127.0.0.1"), "{table}");
}

pub(super) async fn doubts_are_listed_and_settled_only_as_far_as_is_safe(database: Option<&str>) {
    let town = Town::new(database).await;
    town.connector.set_fault(Fault::LoseFulfill, Ratio::ONE);
    let (started, mut payer) = (std::time::SystemTime::now(), town.pay("--send 3000 --id may"));
    crate::harness::until("all is paid", async || town.books()[0] == 3000 || payer.has_ended())
        .await;
    drop(payer);

    let (code, last) = town.pay("--send 3000 --id may").finish().await;
    assert_eq!((code, amount(&last, "in_doubt"), &last["retryable"]), (3, 3000, &false.into()));
    assert_eq!(last["doubts"], town.listed("may").unwrap()["doubts"]);
    let doubts = last["doubts"].as_array().unwrap();
    let [first, second, _] = [0, 1, 2].map(|at| doubts[at]["condition"].as_str().unwrap());

    assert_refused(town.settle("", "--id may --rest-unpaid").await, 2, "it is empty");
    assert_refused(
        town.settle(&format!("{first}\n{}", &second[1..]), "--id may").await,
        2,
        "line 2",
    );
    assert_refused(town.settle(first, "--id june").await, 2, "no payment");
    assert_eq!(amount(&town.listed("may").unwrap(), "in_doubt"), 3000);

    let stranger = "0".repeat(64);
    let (code, done) = town.settle(&format!("{stranger}\n{first}\n"), "--id may").await;
    assert_eq!((code, amount(&done, "paid"), amount(&done, "in_doubt")), (0, 1000, 2000));
    // A list does not say what arrived, so the packet's minimum stands in.
    assert_eq!((totals(&done), amount(&done, "assumed")), ([1000, 911], 911));

    let stale = town.folder.path().join("stale.csv");
    std::fs::write(&stale, first).unwrap();
    std::fs::File::open(&stale).unwrap().set_modified(started).unwrap();
    sleep(EXPIRY).await;
    let mut settle = town.command("settle --id may --rest-unpaid");
    settle.args(["--ledger", town.ledger(), "--paid"]).arg(stale);
    assert_refused(Running::start(settle).finish().await, 2, "it was saved before");

    town.skip_clock_margin().await;
    let table = format!("condition;amount;status\n{first};920;void\n{second};920;void\n");
    let (code, done) = town.settle(&table, "--id may").await;
    assert_eq!((code, amount(&done, "unpaid"), amount(&done, "sent")), (0, 1000, 1000));
    let (code, done) = town.settle(&town.export(), "--id may").await;
    assert_eq!((code, totals(&done), &done["state"]), (0, [2000, 1831], &"incomplete".into()));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_ledger_is_used_with_an_id_and_only_then() {
    let town = Town::new(None).await;
    let pay =
        |flags: &str| town.command(&format!("pay {} --any-rate --send 100 {flags}", town.pointer));
    let with_variable = |flags| {
        let mut command = pay(flags);
        command.env("ILP_STREAM_LEDGER", town.ledger());
        Running::start(command).finish()
    };
    assert_refused(Running::start(pay("--id may")).finish().await, 2, "--id needs a ledger");
    assert_refused(town.pay("--send 100").finish().await, 2, "--id");
    assert_eq!(with_variable("").await.0, 0);
    assert_eq!(Books(town.ledger()).events(&["--payments"]).1["payments"], 0);
    assert_eq!(
        [with_variable("--id may").await.0, with_variable("--id \u{feff}may").await.0],
        [0, 0]
    );
    assert_eq!(town.books()[0], 200);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn exit_3_lists_the_doubts_without_a_ledger_too() {
    let town = Town::new(None).await;
    town.connector.set_fault(Fault::LoseFulfill, Ratio::ONE);
    let pay = town.command(&format!("pay {} --any-rate --send 700 --expiry 3", town.pointer));
    let (code, last) = Running::start(pay).finish().await;
    let paid = town.connector.transfers().pop().unwrap();
    let expected =
        serde_json::json!([{ "condition": paid.condition.to_string(), "amount": "700" }]);
    assert_eq!((code, &last["doubts"]), (3, &expected));
}
