//! Processes that log in with one token, on `net` and on `ilp-connector` with mini-accounts.
//!
//! `SHARED_TOKEN_ROUNDS` sets the rounds on the real connector.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    node::Node,
    process::{Net, Process, Run, amount, ilp_stream, text, totals},
    receive::destination,
};

/// Payers on one account and receivers on another, with a limit of 100 a packet.
enum Connector {
    Net(Net),
    Real { node: Node, accounts: [Value; 2] },
}

#[derive(Clone, Copy, Debug)]
enum Side {
    Payers,
    Receivers,
}

impl Connector {
    fn net() -> Self {
        Self::Net(Net::start("--asset USD:4 --max-packet 100"))
    }

    fn real() -> Self {
        let mut node = Node::start();
        let accounts =
            [(); 2].map(|()| node.call("account", json!({ "transport": "btp", "scale": 4 })));
        Self::Real { node, accounts }
    }

    fn rounds(&self) -> u64 {
        match (self, std::env::var("SHARED_TOKEN_ROUNDS")) {
            (Self::Net(_), _) => 1,
            (Self::Real { .. }, rounds) => rounds.map_or(2, |rounds| rounds.parse().unwrap()),
        }
    }

    fn command(&self, side: Side, arguments: &str) -> Command {
        let link = match self {
            Self::Net(net) => net.url.clone(),
            Self::Real { accounts, .. } => {
                format!("btp+ws://127.0.0.1:{}", accounts[side as usize]["port"])
            }
        };
        ilp_stream(&format!("{arguments} --json --link {link} --token {side:?}"))
    }

    fn receive(&self, side: Side, flags: &str) -> (Process, Value) {
        let mut process = self.command(side, &format!("receive {flags}")).start();
        let ready = process.ready();
        (process, ready)
    }

    /// Runs `count` payers of `amount` at once, and gives what they say that they delivered.
    fn pay(&self, ready: &Value, count: usize, amount: u64) -> u64 {
        let pay = format!("pay {} --send {amount} --slippage 0.05", destination(ready));
        let payers: Vec<_> = (0..count).map(|_| self.command(Side::Payers, &pay).start()).collect();
        let delivered = payers.into_iter().map(|mut payer| {
            let [sent, delivered, in_doubt] = totals(&payer.finish().last("done", 0));
            assert_eq!((sent, in_doubt), (amount, 0));
            delivered
        });
        delivered.sum()
    }

    /// What the payers were debited and the receivers credited, by the connector's own books.
    fn books(self) -> [u64; 2] {
        let books = match self {
            Self::Net(mut net) => {
                let books = net.process.stop();
                [amount(&books["sent"]), amount(&books["delivered"])]
            }
            Self::Real { mut node, accounts } => accounts.map(|account| {
                let balance = node.call("balance", json!({ "account": account["account"] }));
                text(&balance).parse::<i64>().unwrap().unsigned_abs()
            }),
        };
        println!("debited and credited: {books:?}");
        books
    }
}

/// The ledger of stateless receivers, which gives them one secret too.
struct Ledger(tempfile::TempDir);

impl Ledger {
    fn new() -> Self {
        let ledger = Self(tempfile::tempdir().unwrap());
        ilp_stream(&format!("init {}", ledger.flag())).run().exited(0);
        ledger
    }

    fn flag(&self) -> String {
        format!("--ledger {}", self.0.path().join("books.db").display())
    }

    fn receive(&self, connector: &Connector) -> (Process, Value) {
        connector.receive(Side::Receivers, &format!("--stateless {}", self.flag()))
    }

    fn booked(&self) -> u64 {
        amount(
            &ilp_stream(&format!("ledger --json {}", self.flag())).run().last("done", 0)["received"],
        )
    }
}

fn three_payers_are_debited_what_they_ordered(connector: Connector) {
    let (mut receiver, ready) = connector.receive(Side::Receivers, "--stateless");
    let rounds = connector.rounds();
    let delivered = (0..rounds).map(|_| connector.pay(&ready, 3, 50_000)).sum();
    assert_eq!(amount(&receiver.stop()["received"]), delivered);
    assert_eq!(connector.books(), [rounds * 150_000, delivered]);
}

fn two_receivers_book_what_was_credited(connector: Connector) {
    let (ledger, rounds) = (Ledger::new(), connector.rounds());
    let ((mut first, ready), (mut second, _)) =
        (ledger.receive(&connector), ledger.receive(&connector));
    let delivered = (0..rounds).map(|_| connector.pay(&ready, 1, 200_000)).sum();
    let received = amount(&first.stop()["received"]) + amount(&second.stop()["received"]);
    assert_eq!([ledger.booked(), received], [delivered; 2]);
    assert_eq!(connector.books(), [rounds * 200_000, delivered]);
}

fn bystanders_leave_a_receivers_packets_alone(connector: Connector) {
    let ledger = Ledger::new();
    let (mut receiver, ready) = ledger.receive(&connector);
    let (_other_secret, _) = connector.receive(Side::Receivers, "");
    let (_echo, echo) = connector.receive(Side::Payers, "--echo");
    let mut pipe =
        connector.command(Side::Receivers, &format!("pipe {}", destination(&echo))).start();
    let mut assert_echoes = || {
        pipe.write_line("ping");
        assert_eq!(pipe.next_json()["base64"], "cGluZwo=");
    };
    assert_echoes();
    let delivered = connector.pay(&ready, 1, 20_000);
    assert_echoes();
    receiver.stop();
    assert_eq!(ledger.booked(), delivered);
    assert_eq!(connector.books(), [20_000, delivered]);
}

macro_rules! on_both_connectors {
    ($($test:ident),+) => {$(
        mod $test {
            #[test]
            fn net() {
                super::$test(super::Connector::net());
            }

            #[test]
            #[ignore = "needs Node, and `npm ci` in conformance/js"]
            fn mini_accounts() {
                super::$test(super::Connector::real());
            }
        }
    )+};
}

on_both_connectors!(
    three_payers_are_debited_what_they_ordered,
    two_receivers_book_what_was_credited,
    bystanders_leave_a_receivers_packets_alone
);
