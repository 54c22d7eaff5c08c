//! An account that is paid, and the one or two processes that receive for it.

use std::{
    future::{pending, ready},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::{Either, select};
use ilp_stream_io::{
    Client, Config, CredentialOptions, Credentials, Issuer, RateFloor, Server, ServerBuilder,
    ServerSecret, doubt_query::BooksId, rng,
};
use parking_lot::Mutex;

use super::{
    access::Access,
    ledger::{Character, Ledger},
    process::{Ending, Life, Process, Role},
    stage::{Climate, Cue, OPENING_TIME, Stage},
    streams::{self, Deal, Terms},
};
use crate::scenario::dice::Dice;

/// The server's default close timeout, and a moment.
const CLOSE_TIME: Duration = Duration::from_millis(10_100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Stateless,
    /// Its streams take any amount.
    Open,
    /// Its streams take only what it makes room for.
    Charging,
}

pub(super) struct Payee {
    pub(super) access: Access,
    pub(super) kind: Kind,
    /// A second process on the same token and ledger.
    twin: Option<Access>,
    pub(super) ledger: Option<Ledger>,
    linger: Duration,
    secret: ServerSecret,
    issuer: Issuer,
    /// A connection's tag is its place here.
    deals: Mutex<Vec<Arc<Deal>>>,
    /// What its servers said that they had received, when they closed.
    reported: Mutex<u128>,
}

impl Payee {
    pub(super) fn draw(dice: &mut Dice, stage: &Stage, access: Access) -> Arc<Self> {
        use Character::*;
        let kind =
            dice.pick(&[Kind::Stateless, Kind::Stateless, Kind::Open, Kind::Open, Kind::Charging]);
        let write_time = dice.chance(70).then(|| dice.millis(1..=100) * dice.pick(&[0, 1, 1]));
        let may_have_twin = kind == Kind::Stateless && write_time.is_some();
        let twin = access.shared_with(format!("{}-twin", access.host));
        let twin = twin.filter(|_| may_have_twin && dice.chance(50));
        let linger = Duration::from_millis(dice.pick(&[0, 100]));
        let character = match stage.climate {
            Climate::Rough => dice.pick(&[Honest, Honest, Honest, Forgetful, Denying, Boasting]),
            _ => Honest,
        };
        let (account, secret) =
            (stage.connector.account_of(&access.token), ServerSecret::generate(&mut rng()));
        note!(
            "{access:?} at {} is {kind:?}; hook: {write_time:?}, {character:?}; twin: {}; linger: {linger:?}",
            account.address(),
            twin.is_some(),
        );
        Arc::new(Self {
            access,
            kind,
            twin,
            ledger: write_time.map(|write_time| Ledger::new(write_time, character)),
            linger,
            issuer: Issuer::new(account, &secret),
            secret,
            deals: Mutex::default(),
            reported: Mutex::default(),
        })
    }

    /// New credentials for one-shot payments, if it takes those. They hold across its restarts.
    pub(super) fn credentials_for_payments(&self) -> Option<Credentials> {
        (self.kind != Kind::Charging).then(|| self.credentials_for_streams(Terms::default()).0)
    }

    /// Other credentials with the same options.
    pub(super) fn issue(&self, options: &CredentialOptions) -> Credentials {
        self.issuer.issue(options, &mut rng()).expect("the tag is short")
    }

    pub(super) fn tag_of(&self, credentials: &Credentials) -> String {
        self.issuer.tag(credentials.address()).expect("it issued the tag").to_string()
    }

    /// How it answers doubt queries, if it keeps books.
    pub(super) fn character(&self) -> Option<Character> {
        self.ledger.as_ref().map(|ledger| ledger.character)
    }

    pub(super) fn credentials_for_streams(&self, terms: Terms) -> (Credentials, Arc<Deal>) {
        let (mut deals, deal) = (self.deals.lock(), Arc::new(Deal { terms, ..Deal::default() }));
        let options = CredentialOptions::new().tag(&deals.len().to_string());
        deals.push(deal.clone());
        (self.issue(&options), deal)
    }

    /// One future for each of its processes.
    pub(super) fn supervise(
        self: &Arc<Self>,
        stage: &Arc<Stage>,
    ) -> impl Iterator<Item = impl Future<Output = ()>> {
        [&self.access].into_iter().chain(&self.twin).map(move |access| {
            let process = Process::new(stage, &access.host, Role::Receiver);
            process.supervise(move |life| self.clone().receive(access.clone(), life))
        })
    }

    async fn receive(self: Arc<Self>, access: Access, life: Life) -> Ending {
        let stage = &*life.stage;
        let room = if self.kind == Kind::Charging { 0 } else { u64::MAX };
        let config = Config::new().receive_max(room).rate_floor(RateFloor::Any);
        self.ledger.iter().filter(|_| life.is_restart).for_each(|ledger| ledger.on_restart(stage));
        // The connector's process starts at the same moment.
        stage.sleep(Duration::from_millis(10)).await;
        let client = match select(pin!(access.join(&life, &config)), stage.payers_done.wait()).await
        {
            Either::Left((client, _)) => client,
            Either::Right(_) => return Ending::Returned,
        };
        let (closes_early, tickets, time) = stage.world.roll(|dice| {
            let may_close = stage.climate != Climate::Smooth;
            let percent = if stage.climate == Climate::Gentle { 70 } else { 20 };
            (may_close && dice.chance(percent), dice.scaled(1..=20), dice.millis(10..=1000))
        });
        let is_busy = Arc::new(Cue::new());
        let server = self.listen(&life, &client, tickets, is_busy.clone());
        let early = async {
            match self.ledger {
                Some(_) => is_busy.wait().await,
                None => stage.sleep_until(stage.world.elapsed().max(OPENING_TIME) + time).await,
            }
            if !closes_early || stage.is_calm() {
                pending::<()>().await;
            }
        };
        let (early, accepting) = (pin!(early), pin!(self.accept(&life, &server)));
        let ending = match select(select(early, accepting), stage.payers_done.wait()).await {
            Either::Left(_) => Ending::Restarting,
            Either::Right(_) => stage.world.roll(|it| it.pick(&[Ending::Returned, Ending::Exited])),
        };
        note!("closes its server");
        let totals = stage.within(CLOSE_TIME, "closing a server", server.close()).await;
        *self.reported.lock() += totals.received;
        ending
    }

    /// `is_busy` is set when the hook gets its ticket number `tickets`.
    fn listen(
        self: &Arc<Self>,
        life: &Life,
        client: &Client,
        tickets: u64,
        is_busy: Arc<Cue>,
    ) -> Server {
        let mut builder = client.server().secret(self.secret.clone()).linger(self.linger);
        if self.kind == Kind::Stateless {
            builder = builder.stateless();
        }
        if let Some(ledger) = &self.ledger {
            builder = self.with_lookups(builder, ledger.id(), life);
            let (payee, stage, seen) = (self.clone(), life.stage.clone(), AtomicU64::new(0));
            builder = builder.should_fulfill(move |ticket| {
                if seen.fetch_add(1, Relaxed) + 1 == tickets {
                    is_busy.set();
                }
                let (payee, stage) = (payee.clone(), stage.clone());
                async move {
                    if let Some(ledger) = &payee.ledger {
                        ledger.decide(&stage, ticket).await;
                    }
                }
            });
        }
        builder.listen().expect("the link is open, and has no other server")
    }

    /// Has the ledger say how much room an invoice has, and what became of packets in doubt.
    fn with_lookups(
        self: &Arc<Self>,
        builder: ServerBuilder,
        books: BooksId,
        life: &Life,
    ) -> ServerBuilder {
        let (payee, stage) = (self.clone(), life.stage.clone());
        let builder = builder.room(move |query| {
            // A replica that lags may not know the invoice yet, and the hook must then enforce it.
            let lags = stage.climate == Climate::Rough
                && !stage.is_calm()
                && stage.world.roll(|dice| dice.chance(30));
            let tag = query.tag().filter(|_| !lags).unwrap_or_default();
            let room = payee.ledger.as_ref().map(|it| it.room(tag));
            ready(room.ok_or("it keeps no books"))
        });
        let (payee, life) = (self.clone(), life.clone());
        builder.answer_doubts(books, move |questions| {
            life.aim_kill();
            let (payee, stage) = (payee.clone(), life.stage.clone());
            async move {
                let ledger = payee.ledger.as_ref().ok_or("it keeps no books")?;
                ledger.answer(&stage, &payee.access.token, &questions).await
            }
        })
    }

    async fn accept(&self, life: &Life, server: &Server) {
        while let Some(connection) = server.accept().await {
            let place = connection.tag().and_then(|tag| tag.parse::<usize>().ok());
            let deal = self.deals.lock()[place.expect("it issued the tag")].clone();
            life.runtime.spawn(Box::pin(streams::serve(life.clone(), connection, deal)));
        }
        life.stage.world.fail("liveness: a server stopped by itself".into());
    }

    pub(super) fn audit(&self, stage: &Stage) {
        let mut transfers = stage.connector.transfers();
        transfers.retain(|transfer| self.issuer.tag(&transfer.destination).is_some());
        if let Some(ledger) = &self.ledger {
            ledger.audit(stage, &transfers);
        }
        let paid: u128 = transfers.iter().map(|transfer| u128::from(transfer.delivered)).sum();
        let reported = *self.reported.lock();
        let is_sound = reported == paid || stage.climate == Climate::Rough;
        check!(stage, is_sound, "close: its servers fulfilled {reported}, and {paid} was paid");
    }
}
