//! `pay --batch`, as a script meets it.

use std::{fmt::Write, time::Duration};

use ilp_stream_sim::stack::Fault;
use ilp_stream_tokio::Ratio;
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::{
    gate::Answers,
    town::{Town, amount, totals},
};
use crate::{
    harness::{Books, until},
    process::{Ended, Run, assert_says, ilp_stream, text},
};

/// `pay --batch -`, which reads `rows`. In them `@` is our receiver's SPSP server.
fn pay(town: &Town, flags: &str, rows: &str) -> Ended {
    let mut command = ilp_stream(&format!("pay --batch - {flags}"));
    command.env("ILP_STREAM_LINK", &town.link).env("ILP_STREAM_LEDGER", town.ledger());
    let rows = rows.replace('@', town.pointer.trim_end_matches("bob"));
    block_in_place(|| command.run_with(rows.as_bytes()))
}

fn event_of(ended: &Ended, id: &str) -> Value {
    ended.events().into_iter().find(|it| it["id"] == id).unwrap_or_else(|| panic!("{ended:?}"))
}

const FLAGS: &str = "--json --allow-private --price 0.92";

pub(super) async fn a_file_is_paid_once_and_a_dead_payee_holds_up_nobody(database: Option<&str>) {
    let town = Town::new(database).await;
    let secret = "B".repeat(42) + "A=";
    let rows = format!(
        "id,to,send,deliver,price,memo,secret\n\
         gone,test.net.nobody,1.00 USD,,,,{secret}\n\
         ann,@ann,25.00 USD,,,\"May, in full\"\n\
         bob,@bob,,46.00 EUR\n\
         dear,@dear,5.00 USD,,1.50\n"
    );
    let first = pay(&town, &format!("{FLAGS} --jobs 1 -vvv"), &rows);
    let last = first.last("error", 1);
    assert_eq!([&last["payments"], &last["complete"], &last["failed"]], [4, 2, 2], "{last}");
    assert_eq!((town.books(), amount(&last, "sent_now")), ([7500, 6900], 7500));
    assert_eq!(
        ["ann", "bob"].map(|id| totals(&event_of(&first, id))),
        [[2500, 2300], [5000, 4600]]
    );
    assert_eq!(event_of(&first, "gone")["code"], "F02");
    assert_says(text(&event_of(&first, "dear")["error"]), &["below the floor"]);
    assert!(!first.printed().contains(&secret[..20]));
    let packets = Books(town.receivers_ledger()).events(&["--csv"]).0;
    assert!(packets.iter().any(|it| it["tag"] == "ann" && it["memo"] == "May, in full"));

    let summary = pay(&town, "--allow-private --price 0.92", &rows).exited(1).stdout;
    let lines =
        ["complete   2 of 4", "this run   sent 0.00 USD", "\"gone\": ", "check the address"];
    assert_says(&summary, &lines);

    // The rows that moved nothing can be corrected.
    let rows = rows.replace("1.50", "").replace("test.net.nobody", "@gone").replace(&secret, "");
    let last = pay(&town, FLAGS, &rows).last("done", 0);
    assert_eq!(
        (&last["complete"], amount(&last, "sent_now"), town.books()[0]),
        (&4.into(), 600, 8100)
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_bad_last_line_or_a_dry_run_pays_nothing() {
    let town = Town::new(None).await;
    let start = "id,to,send,deliver\nann,@ann,1.00USD\n";
    pay(&town, FLAGS, start).last("done", 0);
    let (start, books) = (format!("{start}bob,@bob,2.00USD\n"), town.connector.books());
    for (rows, cause) in [
        (format!("{start}bob,@cy,3.00USD"), "line 4: line 3 has the same `id`"),
        (format!("{start}cy,@cy,300"), "line 4: `send`: a number needs its asset code"),
        (format!("{start}cy,@cy,3.00EUR"), "line 4: cannot use 3.00 EUR"),
        (format!("{start}cy,@cy,3.001USD"), "line 4: cannot use 3.001 USD: too many decimals"),
        (format!("{start}cy,@cy,,3.00EUR"), "line 4: a delivery of 3.00 EUR"),
        (format!("{start}cy,@cy,,{}USD", "9".repeat(20)), "too large"),
        (format!("{start}cy,test.cy,3.00USD"), "line 4: an ILP address needs its shared secret"),
        ("bob,@bob,2.00USD\nann,@ann,1.01USD".into(), "line 2: "),
        ("bob,@bob,2.00USD\nann,@anne,1.00USD".into(), "line 2: "),
    ] {
        let last = pay(&town, "--json --allow-private --slippage 10%", &rows).last("error", 2);
        assert_says(text(&last["message"]), &["nothing was paid", cause]);
    }
    for flags in ["--send 5", "--id may", "--jobs 0", "$a.example"] {
        pay(&town, &format!("{FLAGS} {flags}"), &start).last("error", 2);
    }

    let deliveries = "cy,@cy,,3EUR\ndi,@di,,0.125eur\ned,@ed,,7.5EUR\nfay,@fay,,40JPY";
    let dry = pay(&town, &format!("{FLAGS} --dry-run"), &format!("{start}{deliveries}"));
    let done = dry.last("done", 0);
    assert_eq!([&done["payments"], &done["complete"], &done["deliveries"]], [6, 1, 4]);
    assert_eq!(amount(&done, "to_send"), 200);
    let sum = |asset, scale, amount| json!({ "asset": asset, "scale": scale, "amount": amount });
    assert_eq!(done["to_deliver"], json!([sum("EUR", 3, "10625"), sum("JPY", 0, "40")]));
    assert_eq!(["ann", "bob"].map(|id| event_of(&dry, id)["state"].take()), ["complete", "new"]);
    assert_eq!(town.connector.books(), books);
    assert_eq!(Books(town.ledger()).events(&["--payments"]).1["payments"], 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_file_cannot_name_a_host_that_is_not_public() {
    let (town, trap) = (Town::new(None).await, std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (url, secret) = (format!("http://{}/x", trap.local_addr().unwrap()), "A".repeat(43));
    let rows = format!(
        "id,to,send,secret,incoming_payment\nann,{url},1USD\nbob,test.net.b,1USD,{secret},{url}"
    );
    let ended = pay(&town, "--json --price 0.92", &rows);
    assert_eq!(ended.last("error", 1)["retryable"], json!(false));
    for id in ["ann", "bob"] {
        assert_says(text(&event_of(&ended, id)["hint"]), &["--allow-private"]);
    }
    trap.set_nonblocking(true).unwrap();
    assert!(trap.accept().is_err());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_signal_leaves_no_doubt_and_the_same_command_finishes() {
    let town = Town::build([None; 2], Duration::from_millis(50), Answers::Truly).await;
    let mut rows = String::new();
    (0..40).for_each(|row| writeln!(rows, "{row},{}{row},30USD", town.pointer).unwrap());
    let mut command = ilp_stream(&format!("pay --batch - --jobs 2 {FLAGS} --link {}", town.link));
    let mut payer = command.args(["--ledger", town.ledger()]).start();
    payer.write_line(&rows);
    payer.close_stdin();
    until("it pays", async || town.books()[0] > 0).await;
    payer.signal("TERM");
    let last = block_in_place(|| payer.finish()).last("error", 1);
    assert_says(text(&last["message"]), &["interrupted"]);
    assert!(last["retryable"] == true && last["not_tried"].as_u64() > Some(0), "{last}");
    assert_eq!([amount(&last, "sent_now"), amount(&last, "in_doubt")], [town.books()[0], 0]);

    pay(&town, FLAGS, &rows).last("done", 0);
    assert_eq!(town.books()[0], 40 * 3000);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn payouts_that_never_began_are_listed_in_whole_units() {
    let (town, secret) = (Town::new(None).await, "A".repeat(43));
    let rows = format!(
        "id,to,send,deliver,asset,price,secret\n\
         dear,@dear,,10.23,EUR,1.50\n\
         gone,test.net.nobody,,10.24,EUR:2,,{secret}\n\
         sent,test.net.nobody,10.25,,USD,,{secret}\n"
    );
    for (rows, order) in [(&rows, "10.24 EUR"), (&rows.replace("EUR:2", "GBP:2"), "10.24 GBP")] {
        assert_eq!(pay(&town, FLAGS, rows).last("error", 1)["failed"], 3);
        let table = Books(town.ledger()).text(&["--payments"]);
        assert_says(&table, &["deliver 10.23 EUR", &format!("deliver {order}"), "send 10.25 USD"]);
        assert!(!table.contains("base units"), "{table}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_dry_run_leaves_out_what_may_have_been_delivered() {
    let town = Town::new(None).await;
    town.connector.set_fault(Fault::LoseFulfill, Ratio::ONE);
    let payer = town.pay("--deliver 46.00EUR --id bob --max-in-flight 1000");
    until("it pays", async || town.books()[0] > 0).await;
    drop(payer);
    let dry = pay(&town, &format!("{FLAGS} --dry-run"), "id,to,deliver\nbob,@bob,46EUR");
    let left = amount(&dry.last("done", 0)["to_deliver"][0], "amount");
    assert!((1..4600).contains(&left), "{left}");
}
