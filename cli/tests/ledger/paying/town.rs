//! A connector with its own books, a receiver with its own ledger, and the commands of a payer.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    time::Duration,
};

use ilp_stream_sim::stack::{Connector, Fault};
use ilp_stream_tokio::{Asset, Ratio, runtime};
use serde_json::Value;
use tempfile::TempDir;
use tokio::time::sleep;

use super::gate::{self, Answers};
use crate::harness::{Books, command, server_secret, until};

pub(super) const MAX_PACKET: u64 = 1000;
/// The receiver's units for each of the payer's.
pub(super) const PRICE: Ratio = Ratio::percent(92);
/// Long enough for a loaded machine, and short enough to wait for.
pub(super) const EXPIRY: Duration = Duration::from_secs(6);
pub(super) const DELAY: Duration = Duration::from_millis(2);

pub(super) struct Town {
    pub(super) connector: Connector,
    pub(super) folder: TempDir,
    pub(super) pointer: String,
    pub(super) receiver: Option<Running>,
    /// The payer's ledger.
    ledger: String,
    receivers_ledger: String,
    /// The link of every command that is started from now on.
    pub(super) link: String,
}

/// Dropping it kills the process.
pub(super) struct Running(pub(super) Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

impl Running {
    pub(super) fn start(mut command: Command) -> Self {
        Self(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap())
    }

    pub(super) fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    /// Its exit code and its last event.
    pub(super) async fn finish(mut self) -> (i32, Value) {
        let stdout = self.0.stdout.take().unwrap();
        let reading = tokio::task::spawn_blocking(|| std::io::read_to_string(stdout).unwrap());
        until("the command ends", async || self.has_ended()).await;
        let last = reading.await.unwrap().lines().last().map(|line| line.parse().unwrap());
        (self.0.wait().unwrap().code().unwrap(), last.unwrap_or_default())
    }
}

impl Town {
    /// The payer's ledger is a new file, unless `database` is given.
    pub(super) async fn new(database: Option<&str>) -> Self {
        Self::build([database, None], DELAY, Answers::Truly).await
    }

    /// Its receiver answers no doubt query, so doubts stay open until `settle` closes them.
    pub(super) async fn mute(ledgers: [Option<&str>; 2]) -> Self {
        Self::build(ledgers, DELAY, Answers::Never).await
    }

    /// The payer's and the receiver's ledger, or `None` for a new file.
    pub(super) async fn build(
        [payers, receivers]: [Option<&str>; 2],
        delay: Duration,
        answers: Answers,
    ) -> Self {
        let builder = Connector::builder().asset(Asset::new("USD", 2)).max_packet(MAX_PACKET);
        let builder = builder.account("shop", Asset::new("EUR", 2), PRICE);
        let builder = builder.account("wallet", Asset::new("EUR", 2), PRICE);
        let connector = builder.delay(delay).start(runtime()).unwrap();
        let link =
            format!("btp+ws://{}", connector.listen_btp(([127, 0, 0, 1], 0).into()).await.unwrap());
        let folder = TempDir::new().unwrap();
        let [ledger, receivers_ledger] =
            [(payers, "payer.db"), (receivers, "shop.db")].map(|(url, name)| {
                let path = folder.path().join(name).display().to_string();
                url.unwrap_or_else(|| Books(&path).init().0).to_owned()
            });
        let pointer = String::new();
        let mut town =
            Self { connector, folder, pointer, receiver: None, ledger, receivers_ledger, link };

        let mut receive = town.command("receive --stateless --spsp 0 --token shop");
        receive.args(["--ledger", town.receivers_ledger()]);
        receive.env("ILP_STREAM_SERVER_SECRET", server_secret().to_base64());
        if answers != Answers::Truly {
            receive.env("ILP_STREAM_LINK", gate::open(&town.connector, "shop", answers).await);
        }
        let mut receiver = Running::start(receive);
        let mut lines = BufReader::new(receiver.0.stdout.take().unwrap()).lines();
        let reading = tokio::task::spawn_blocking(move || {
            let ready: Value = lines.next().unwrap().unwrap().parse().unwrap();
            std::thread::spawn(move || lines.count());
            ready
        });
        let spsp =
            reading.await.unwrap()["spsp"].as_str().unwrap().trim_end_matches('/').to_owned();
        (town.pointer, town.receiver) = (format!("{spsp}/bob"), Some(receiver));
        town
    }

    pub(super) fn ledger(&self) -> &str {
        &self.ledger
    }

    pub(super) fn receivers_ledger(&self) -> &str {
        &self.receivers_ledger
    }

    pub(super) fn command(&self, arguments: &str) -> Command {
        let mut command = command();
        command.args(arguments.split_whitespace()).arg("--json").env("ILP_STREAM_LINK", &self.link);
        command
    }

    /// `pay`, with the payer's ledger.
    pub(super) fn pay(&self, flags: &str) -> Running {
        let (pointer, expiry) = (&self.pointer, EXPIRY.as_secs());
        let mut pay =
            self.command(&format!("pay {pointer} --price 0.92 --expiry {expiry} {flags}"));
        pay.args(["--ledger", &self.ledger]);
        Running::start(pay)
    }

    /// Kills the payer that `start` gives, with all of `sum` in doubt though it has arrived.
    pub(super) async fn lose_the_replies(&self, sum: u64, start: impl FnOnce() -> Running) {
        self.connector.set_fault(Fault::LoseFulfill, Ratio::ONE);
        let (due, mut payer) = (self.books()[0] + sum, start());
        until("all is paid", async || self.books()[0] == due || payer.has_ended()).await;
        self.connector.set_fault(Fault::LoseFulfill, Ratio::ZERO);
    }

    /// `pay --batch` of a file in the town's folder, whose payees may be on loopback.
    pub(super) fn batch(&self, file: &str, flags: &str) -> Command {
        let mut pay = self.command(&format!("pay --batch {file} --allow-private {flags}"));
        pay.args(["--ledger", &self.ledger]).current_dir(&self.folder);
        pay
    }

    /// `settle`, with each flag's text in a file.
    pub(super) async fn settle(&self, files: &[(&str, &str)], flags: &str) -> (i32, Value) {
        let mut settle = self.command(&format!("settle {flags}"));
        settle.args(["--ledger", &self.ledger]);
        for (flag, text) in files {
            let path = self.folder.path().join(format!("file{flag}"));
            std::fs::write(&path, text).unwrap();
            settle.arg(flag).arg(path);
        }
        Running::start(settle).finish().await
    }

    /// Waits out the doubts of `id`, and settles them all: those that were paid from the
    /// receiver's export, and the rest from the connector's books. Gives the `done` event.
    pub(super) async fn settle_from_the_books(&self, id: &str) -> Value {
        // A file's time is coarser than a packet's.
        sleep(EXPIRY + Duration::from_millis(100)).await;
        self.skip_clock_margin().await;
        let payment = self.listed(id).unwrap();
        let doubts = payment["doubts"].as_array().unwrap().iter();
        let mut unpaid: Vec<_> = doubts.map(|it| it["condition"].as_str().unwrap()).collect();
        for transfer in self.connector.transfers() {
            let paid = transfer.condition.to_string();
            unpaid.retain(|condition| *condition != paid);
        }
        let files = [("--paid", &*self.export()), ("--unpaid", &unpaid.join("\n"))];
        let (code, done) = self.settle(&files, &format!("--id {id}")).await;
        assert_eq!((code, &done["in_doubt"]), (0, &"0".into()), "{done}");
        done
    }

    /// Makes every doubt look as it will once the margin for clocks has passed too.
    pub(super) async fn skip_clock_margin(&self) {
        let margin = ilp_stream_ledger::PaymentJournal::CLOCK_MARGIN.as_millis();
        let sql = format!("UPDATE open_records SET expires_at = expires_at - {margin}");
        if self.ledger.starts_with("postgres://") {
            let connecting = tokio_postgres::connect(&self.ledger, tokio_postgres::NoTls);
            let (client, connection) = connecting.await.unwrap();
            tokio::spawn(connection);
            client.batch_execute(&sql).await.unwrap();
        } else {
            rusqlite::Connection::open(&self.ledger).unwrap().execute_batch(&sql).unwrap();
        }
    }

    pub(super) fn export(&self) -> String {
        Books(&self.receivers_ledger).text(&["--csv"])
    }

    /// The `payment` event of `id`.
    pub(super) fn listed(&self, id: &str) -> Option<Value> {
        Books(&self.ledger).events(&["--payments"]).0.into_iter().find(|it| it["id"] == id)
    }

    /// What the connector has debited and delivered.
    pub(super) fn books(&self) -> [u64; 2] {
        let books = self.connector.books();
        [books.sent, books.delivered].map(|sum| sum.try_into().unwrap())
    }
}

#[track_caller]
pub(super) fn amount(event: &Value, field: &str) -> u64 {
    event[field].as_str().unwrap_or_else(|| panic!("no {field} in {event}")).parse().unwrap()
}

/// `sent` and `delivered`.
#[track_caller]
pub(super) fn totals(event: &Value) -> [u64; 2] {
    [amount(event, "sent"), amount(event, "delivered")]
}

#[track_caller]
pub(super) fn assert_refused((code, last): (i32, Value), expected: i32, words: &str) {
    let says = last["message"].as_str().is_some_and(|message| message.contains(words));
    assert!(code == expected && says, "exit {code}: {last}");
}
