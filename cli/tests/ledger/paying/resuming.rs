//! What the same `pay --id` makes of its doubts, its failures and its receipt.

use std::{
    io::{Read, Write},
    net::TcpListener,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{
    gate::Answers,
    town::{DELAY, Running, Town, amount, assert_refused, totals},
    wallet::Wallet,
};
use crate::{
    harness::{Books, command, until},
    process::{assert_says, text},
};

pub(super) async fn money_that_has_all_left_is_asked_about(database: Option<&str>) {
    let town = Town::new(database).await;
    let pay = || town.pay("--send 4000 --id may");
    town.lose_the_replies(4000, pay).await;
    assert_eq!(town.listed("may").unwrap()["retryable"], true);
    let (code, done) = pay().finish().await;
    assert_eq!((code, totals(&done), town.books()), (0, [4000, 3680], [4000, 3680]), "{done}");
    assert_eq!(["sent_now", "assumed", "in_doubt"].map(|it| amount(&done, it)), [0; 3]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_payment_in_doubt_gives_one_true_account_and_says_what_can_settle_it() {
    let mut town = Town::build([None; 2], DELAY, Answers::Falsely).await;
    for id in ["ann", "bob", "cy"] {
        let pay = || town.pay(&format!("--send 700 --id {id}"));
        town.lose_the_replies(700, pay).await;
    }
    let mut plain = command();
    plain.args(["pay", &town.pointer, "--send", "700", "--price", "0.92", "--id", "ann"]);
    let output = plain.args(["--ledger", town.ledger(), "--link", &town.link]).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let rows = ["sent       0.00 USD", "in doubt   7.00 USD", "this run   sent 0.00 USD"];
    assert_says(&printed, &rows);
    assert_says(&printed, &["unpaid by the receiver's word", "--trust-receiver"]);
    assert!(output.status.code() == Some(3) && !printed.contains("have sent"), "{printed}");

    let (code, last) = town.pay("--send 700 --id bob").finish().await;
    assert_eq!((code, &last["retryable"], town.books()[0]), (3, &json!(false), 2100), "{last}");
    let doubts = Books(town.ledger()).events(&["--doubts"]).0;
    let words: Vec<_> = doubts.iter().map(|it| it["receiver_says"].as_str()).collect();
    assert_eq!(words, [Some("unpaid"), Some("unpaid"), None]);

    // Either command takes the receiver's word when it is told to, and only for what was denied.
    let (code, done) = town.pay("--send 700 --id ann --trust-receiver").finish().await;
    assert_eq!((code, amount(&done, "sent_now"), town.books()[0]), (0, 700, 2800), "{done}");
    let (code, done) = town.settle(&[], "--trust-receiver").await;
    assert_eq!((code, done), (0, json!({ "event": "done", "payments": 1, "doubts": 1 })));
    assert_eq!(town.listed("bob").unwrap()["state"], "incomplete");

    // A receiver that is away may answer another time.
    town.receiver = None;
    let (code, last) = town.pay("--send 700 --id cy").finish().await;
    assert_eq!((code, &last["retryable"]), (3, &json!(true)), "{last}");
}

pub(super) async fn a_total_settles_what_it_proves_and_an_abandoned_payment_stays_so(
    database: Option<&str>,
) {
    let town = Town::mute([database, None]).await;
    for id in ["may", "june"] {
        let pay = || town.pay(&format!("--send 4000 --id {id}"));
        town.lose_the_replies(4000, pay).await;
    }
    let settle = async |flags: &str| town.settle(&[], flags).await;
    let sums = |done: &Value| ["paid", "unpaid", "in_doubt"].map(|it| amount(done, it));
    assert_refused(settle("--received-total 920").await, 2, "--id");
    assert_refused(settle("--id may --received-total 9.20USD").await, 2, "code is wrong");
    // What has not expired may still arrive, however far the receiver is trusted.
    let (code, done) = settle("--id may --received-total 0 --trust-receiver").await;
    assert_eq!((code, sums(&done)), (0, [0, 0, 4000]), "{done}");
    town.skip_clock_margin().await;
    town.skip_clock_margin().await;
    let (code, done) = settle("--id may --received-total 27.60EUR").await;
    assert_eq!((code, sums(&done), totals(&done)), (0, [3000, 0, 1000], [3000, 2760]), "{done}");
    assert_refused(settle("--id may --received-total 920").await, 2, "cannot settle");
    let (code, done) = settle("--id may --received-total 2760 --trust-receiver").await;
    assert_eq!((code, sums(&done)), (0, [0, 1000, 0]), "{done}");

    for id in ["may", "june"] {
        assert_eq!(settle(&format!("--id {id} --abandon")).await.1["state"], "abandoned");
    }
    assert_refused(town.pay("--send 4000 --id may").finish().await, 1, "abandoned");
    assert_refused(town.pay("--send 4000 --id june").finish().await, 3, "abandoned");
    assert_eq!(town.books()[0], 8000);
    let (doubts, done) = Books(town.ledger()).events(&["--doubts"]);
    assert_eq!((doubts.len(), &done["payments"]), (4, &json!(1)));
    // Its doubts can still be settled, and here they show that all of it had been paid.
    let (_, done) = town.settle(&[("--paid", &town.export())], "").await;
    assert_eq!(
        (&done["doubts"], &town.listed("june").unwrap()["state"]),
        (&json!(0), &json!("complete"))
    );
}

/// The URL of a server that answers everything with `status`.
fn server_of(status: u16) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/bob", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            if socket.read(&mut [0; 4096]).is_ok() {
                write!(socket, "HTTP/1.1 {status} No\r\ncontent-length: 0\r\n\r\n").ok();
            }
        }
    });
    url
}

pub(super) async fn a_failure_is_listed_and_its_id_can_be_corrected(database: Option<&str>) {
    let town = Town::new(database).await;
    // Bound but not listening, so the port stays ours and refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let cases = [
        ("404", server_of(404), false),
        ("503", server_of(503), true),
        ("F02", format!("test.net.nobody --secret {}", "A".repeat(43)), false),
        (
            "reach",
            format!("{} --link btp+ws://{}", town.pointer, socket.local_addr().unwrap()),
            true,
        ),
    ];
    for (id, to, is_retryable) in &cases {
        let mut pay = town.command(&format!("pay {to} --send 7USD --any-rate --id {id}"));
        pay.args(["--ledger", town.ledger()]);
        let (code, last) = Running::start(pay).finish().await;
        let listed = town.listed(id).unwrap_or_else(|| panic!("{id} is not listed: {last}"));
        assert_says(text(&listed["error"]), &[id]);
        assert_eq!([&last["retryable"], &listed["retryable"]], [is_retryable; 2], "{listed}");
        assert_eq!((code, &listed["state"]), (1, &json!("incomplete")));
    }
    let table = Books(town.ledger()).text(&["--payments"]);
    assert_says(&table, &["404", "F02", "; a retry will not help", "; run it again"]);

    for (id, ..) in &cases {
        assert_eq!(town.pay(&format!("--deliver 920 --id {id}")).finish().await.0, 0);
        assert_eq!(town.listed(id).unwrap()["error"], Value::Null);
    }
    assert_eq!(town.books(), [4000, 3680]);
}

pub(super) async fn a_repeat_gives_the_same_receipt_and_sends_nothing(database: Option<&str>) {
    let town = Town::new(database).await;
    let (_, first) = town.pay("--send 2500 --id may --receipts").finish().await;
    assert_eq!([amount(&first, "sent_now"), amount(&first, "receipt_total")], [2500, 2300]);
    for flags in ["--receipts", ""] {
        let (code, again) = town.pay(&format!("--send 2500 --id may {flags}")).finish().await;
        assert_eq!((code, amount(&again, "sent_now"), totals(&again)), (0, 0, [2500, 2300]));
        assert_eq!(text(&again["receipt"]), text(&first["receipt"]));
    }
    assert_eq!(town.listed("may").unwrap()["receipt"], first["receipt"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Node, and `npm ci` in conformance/js"]
async fn a_later_run_reads_the_incoming_payment_unasked() {
    let town = Town::new(None).await;
    // Somebody else has paid into it, and it closes with our last packet.
    let mut wallet = Wallet::start(&town, false);
    let to = wallet.ask_for(&[Some(3680)], 5000).remove(0);
    let pay = |flags: &str| {
        let order = "--deliver 36.80EUR --price 0.92 --id may";
        let mut pay =
            town.command(&format!("pay {} --secret {} {order} {flags}", to.address, to.secret));
        pay.args(["--ledger", town.ledger()]);
        Running::start(pay)
    };
    let first = || pay(&format!("--incoming-payment {}", to.url));
    town.lose_the_replies(4000, first).await;
    let (code, done) = pay("").finish().await;
    assert_eq!((code, totals(&done), amount(&done, "sent_now")), (0, [4000, 3680], 0), "{done}");
    assert_eq!(town.books(), [4000, 3680]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_signal_stops_it_in_good_order_and_the_next_run_sends_the_rest() {
    let town = Town::build([None; 2], Duration::from_millis(50), Answers::Truly).await;
    let payer = town.pay("--send 200000 --id may --max-in-flight 1000");
    until("it pays", async || town.books()[0] > 0).await;
    kill_process(Pid::from_child(&payer.0), Signal::TERM).unwrap();
    let (code, last) = payer.finish().await;
    assert_eq!(
        (code, totals(&last), &last["retryable"]),
        (1, town.books(), &json!(true)),
        "{last}"
    );
    let (code, done) = town.pay("--send 200000 --id may").finish().await;
    let both = amount(&last, "sent_now") + amount(&done, "sent_now");
    assert_eq!((code, both, town.books()[0]), (0, 200_000, 200_000), "{done}");
}
