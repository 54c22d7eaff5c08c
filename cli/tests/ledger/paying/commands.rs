//! `pay --id` and `ledger --payments`, as a script meets them.

use ilp_stream_sim::stack::Fault;
use ilp_stream_tokio::Ratio;

use super::town::{Running, Town, assert_refused, totals};
use crate::harness::Books;

pub(super) async fn a_complete_payment_needs_no_receiver_and_its_id_is_taken(
    database: Option<&str>,
) {
    let mut town = Town::new(database).await;
    let (code, done) = town.pay("--deliver 46.00EUR --id may --memo =rent").finish().await;
    assert_eq!((code, totals(&done)), (0, [5000, 4600]));
    let packets = Books(town.receivers_ledger()).events(&["--csv"]).0;
    assert_eq!(packets[0]["memo"], "=rent");
    assert_refused(
        town.pay("--deliver 4600 --id june --max-send 49.99USD").finish().await,
        1,
        "--max-send is 49.99 USD",
    );

    let mut dear = town.command(&format!("pay {} --send 700 --price 2 --id june", town.pointer));
    dear.args(["--ledger", town.ledger()]);
    assert_refused(Running::start(dear).finish().await, 1, "floor of 1.98 EUR per USD");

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
    let csv = Books(town.ledger()).text(&["--payments", "--csv"]);
    let rows: Vec<_> = csv.lines().collect();
    assert!(
        rows.len() == 3 && rows[0].starts_with(r#""id","state","destination","goal","amount""#)
    );
    // A spreadsheet would make a date of the id.
    assert!(rows[1].starts_with(r#""'may","complete","http://127.0.0.1"#), "{csv}");
    assert!(rows[1].contains(r#""deliver",4600,5000,4600,0,0,"EUR",2,"USD",2,"20"#), "{csv}");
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
    // Only a file has a dry run, and no payment may pass for one.
    assert_refused(with_variable("--id may --dry-run").await, 2, "--dry-run");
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
    let town = Town::mute([None; 2]).await;
    town.connector.set_fault(Fault::LoseFulfill, Ratio::ONE);
    let pay = town.command(&format!("pay {} --any-rate --send 700 --expiry 3", town.pointer));
    let (code, last) = Running::start(pay).finish().await;
    let paid = town.connector.transfers().pop().unwrap();
    let expected = serde_json::json!([{ "condition": paid.condition.to_string(), "amount": "700", "receiver_says": null }]);
    assert_eq!((code, &last["doubts"]), (3, &expected));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_log_has_a_payouts_id_and_its_totals() {
    let town = Town::new(None).await;
    for sent_now in [700, 0] {
        let mut pay =
            town.command(&format!("pay {} --any-rate --send 700 --id may -vv", town.pointer));
        pay.args(["--ledger", town.ledger()]).stderr(std::process::Stdio::piped());
        let output = tokio::task::spawn_blocking(move || pay.output()).await.unwrap().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        let totals = format!("ended sent=700 delivered=644 in_doubt=0 sent_now={sent_now}");
        assert!(
            log.lines().any(|it| it.contains("payout{id=may}") && it.ends_with(&totals)),
            "{log}"
        );
    }
}
