//! A wallet with a ledger, a bank, and a link between them that can lose packets with money.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use ilp_stream_ledger::{
    Bookkeeper, Ledger, Payment,
    payouts::{Outcome, Payout, Payouts},
};
use ilp_stream_sim::stack::Connector;
use ilp_stream_tokio::{
    Asset, Client, CredentialOptions, Credentials, Issuer, Link, Prepare, Reply, Server,
    ServerBuilder,
    link::{MemoryLink, SendError},
    runtime,
    spsp::{CredentialRequest, PaymentPointer, Query, Refusal, SpspListener, SpspListenerConfig},
};
use tempfile::TempDir;
use tokio::sync::Notify;

/// The packets to addresses below this one get no reply.
pub(crate) const STALLED: &str = "test.stalled";

pub(crate) struct World {
    pub(crate) connector: Connector,
    pub(crate) wallet: Client,
    pub(crate) bank: Server,
    pub(crate) ledger: Ledger,
    folder: TempDir,
    trap: Arc<Trap>,
}

/// What becomes of a packet with money whose reply the wallet never gets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    Arrives,
    IsLost,
}

#[derive(Default)]
struct Trap {
    /// The payment whose next packet is caught.
    set: Mutex<Option<(String, Fate)>>,
    sprung: Notify,
}

struct TrappedLink(MemoryLink, Arc<Trap>, Ledger);

impl Link for TrappedLink {
    async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        if prepare.destination.as_str().starts_with(STALLED) {
            return std::future::pending().await;
        }
        let set = self.1.set.lock().unwrap().clone();
        if let Some((id, fate)) = set
            && let Some(payment) = self.2.payment(&id).await.unwrap()
            && payment.history().open_records().any(|it| it.condition == prepare.condition)
        {
            if fate == Fate::Arrives {
                assert!(matches!(self.0.send(prepare).await, Ok(Reply::Fulfill(_))));
            }
            *self.1.set.lock().unwrap() = None;
            self.1.sprung.notify_one();
            return std::future::pending().await;
        }
        self.0.send(prepare).await
    }
}

pub(crate) fn usd() -> Asset {
    Asset::new("USD", 2)
}

impl World {
    /// Its bank keeps no books.
    pub(crate) async fn new() -> Self {
        Self::with_bank(|bank| bank).await
    }

    pub(crate) async fn with_bank(set_up: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Self {
        let connector = Connector::builder().asset(usd()).max_packet(1000);
        let connector = connector.delay(Duration::from_millis(1)).start(runtime()).unwrap();
        let bank = connector.client("bank").await.unwrap().server().stateless();
        let (folder, trap) = (TempDir::new().unwrap(), Arc::<Trap>::default());
        let ledger = Ledger::create(folder.path().join("payer.db")).await.unwrap();
        let link = TrappedLink(connector.link("wallet"), trap.clone(), ledger.clone());
        let wallet = Client::builder(runtime()).open(link).await.unwrap();
        Self { connector, wallet, bank: set_up(bank).listen().unwrap(), ledger, folder, trap }
    }

    pub(crate) fn payee(&self) -> Credentials {
        self.bank.credentials(&CredentialOptions::new()).unwrap()
    }

    /// The bank's SPSP server, which answers the queries that `admit` lets through.
    pub(crate) async fn spsp(
        &self,
        admit: impl Fn(&CredentialRequest) -> Result<(), Refusal> + Send + Sync + 'static,
    ) -> SpspListener {
        let issuer: Issuer = self.bank.issuer().clone();
        let issue = move |request: &CredentialRequest| {
            admit(request)?;
            Ok(issuer.issue(&request.options(), &mut ilp_stream_tokio::rng()).unwrap())
        };
        let config = SpspListenerConfig::new(([127, 0, 0, 1], 0).into());
        SpspListener::bind(runtime(), config, issue).await.unwrap()
    }

    /// They neither try again nor wait.
    pub(crate) fn payouts(&self) -> Payouts {
        let payouts = Payouts::new(&self.ledger, &self.wallet).queries(Query::allow_loopback);
        payouts.attempts(1).max_wait(Duration::ZERO)
    }

    pub(crate) async fn pay(&self, payout: Payout) -> Outcome {
        only(self.payouts(), payout).await
    }

    /// Kills the payout `id` with its one packet in flight.
    pub(crate) async fn kill(&self, id: &str, payout: Payout, fate: Fate) {
        *self.trap.set.lock().unwrap() = Some((id.into(), fate));
        let mut run = self.payouts().run([payout]);
        tokio::select! {
            outcome = run.next() => panic!("it has ended: {}", outcome.unwrap()),
            () = self.trap.sprung.notified() => run.terminate(),
        }
        run.next().await.unwrap();
        assert_eq!(self.stored(id).await.history().open_records().len(), 1);
    }

    /// Makes every doubt one that expired `seconds` ago.
    pub(crate) fn age_doubts(&self, seconds: i64) {
        let expiry = runtime().timestamp().unix_millis() - seconds * 1000;
        let file = rusqlite::Connection::open(self.folder.path().join("payer.db")).unwrap();
        file.execute("UPDATE open_records SET expires_at = ?", [expiry]).unwrap();
    }

    pub(crate) async fn stored(&self, id: &str) -> Payment {
        self.ledger.payment(id).await.unwrap().unwrap()
    }

    /// What the connector has debited.
    pub(crate) fn paid(&self) -> u64 {
        self.connector.books().sent.try_into().unwrap()
    }
}

/// A world whose bank keeps books, answers for doubts and signs receipts.
pub(crate) async fn with_books() -> (World, Bookkeeper, TempDir) {
    let folder = TempDir::new().unwrap();
    let books = Ledger::create(folder.path().join("bank.db")).await.unwrap();
    let bookkeeper = books.bookkeeper().start().await.unwrap();
    (World::with_bank(|bank| bookkeeper.attach(bank)).await, bookkeeper, folder)
}

pub(crate) fn pointer(server: &SpspListener, name: &str) -> PaymentPointer {
    format!("{}/{name}", server.url()).parse().unwrap()
}

pub(crate) async fn only(payouts: Payouts, payout: Payout) -> Outcome {
    payouts.run([payout]).next().await.unwrap()
}

#[track_caller]
pub(crate) fn assert_complete(outcome: &Outcome, sent_now: u64) {
    assert!(outcome.is_complete(), "{outcome}");
    assert_eq!(outcome.sent_now, sent_now);
}

#[track_caller]
pub(crate) fn assert_fails(outcome: &Outcome, words: &str, is_retryable: bool) {
    assert!(!outcome.is_complete() && outcome.to_string().contains(words), "{outcome}");
    assert_eq!(outcome.is_retryable(), is_retryable, "{outcome}");
}
