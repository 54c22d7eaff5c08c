//! The network's public face. `drive` moves it.

mod agenda;
mod builder;
mod drive;
mod end;
mod journal;
mod path;
mod receiver;

use std::{
    collections::{BTreeMap, VecDeque},
    fmt,
    time::Duration,
};

use agenda::{Agenda, Task};
pub use builder::Builder;
use chacha20::ChaCha12Rng;
use end::{End, Machine};
use ilp_stream_core::{
    Config, Connection, CredentialOptions, Credentials, Error, Issuer, Now, Order, Payment,
    PaymentEvent, Server, ServerSecret, Ticket, Verdict,
    packet::{Address, Asset, Prepare, Reply, ildcp::Account},
};
use journal::Journal;
use path::{Hop, Origin, Path};
use rand_core::SeedableRng;
use receiver::Running;
pub use receiver::{MoneyId, Receiver};

use crate::{
    Action, Books, Connector, Digest, Direction, EndId, Failure, PacketNumber, Record, Sighting,
    action::Plan,
};

/// Something for the application to act on. No time passes until it has.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// The server has a new connection. This comes before that connection's own events.
    Accepted(EndId),
    /// Something happened on a client or on one of the server's connections.
    Connection(EndId, ilp_stream_core::Event),
    /// Something happened in a payment.
    Payment(EndId, PaymentEvent),
    /// Money at the stateless receiver awaits [`Network::decide_money`].
    Money(MoneyId, Box<Ticket>),
    /// The timer that was set with this label is due.
    Timer(u64),
    /// A Prepare from [`Network::send_raw`] was answered.
    RawReply(PacketNumber, Reply),
}

/// Whether a client can be sent to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// It has an address.
    Addressed,
    /// It has none, and hears from the server only in replies.
    SendOnly,
}

/// One of the two places that have a wall clock of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// Every client and payment.
    Clients,
    /// The receiver and its connections.
    Receiver,
}

type Interceptor = Box<dyn FnMut(&Sighting<'_>) -> Action>;

/// Clients and payments, a path of connectors, and one receiver, in virtual time.
///
/// Time jumps from one packet arrival, user timer or deadline of the core to the next. The same
/// seed and the same calls give the same bytes.
///
/// | To | Use |
/// |---|---|
/// | Start a client, a payment or a quote | `connect`, `pay`, or `issue` and then `connect_with`, `pay_with` or `quote_with` |
/// | Call the core between steps | `connection`, `payment`, `server`, `decide_money` |
/// | Run | `run_until`, `run_for`, `finish_payment`, `step`, and `set_timer` for your own timers |
/// | Reject, lose, delay, duplicate or alter chosen packets | `intercept` |
/// | Change the world midway | `change_connector`, `set_partitioned`, `set_clock_offset`, `move_client`, `crash`, `restart_receiver` |
/// | Forge a Prepare | `send_raw` |
/// | See what happened | `books`, `connector_books`, `take_records`, `trace`, `digest` |
///
/// A run fails if a timer spins, a Prepare gets two replies or a packet does not decode. Links have
/// no limit on packets in flight, and connectors do not shorten expiries.
///
/// # Panics
///
/// As with a slice, a method panics on a connector index or an [`EndId`] that names nothing of
/// the kind that it asks for.
pub struct Network {
    seed: u64,
    rng: ChaCha12Rng,
    agenda: Agenda,
    path: Path,
    ends: Vec<End>,
    /// The ends that have had input since they were last polled.
    stirred: VecDeque<EndId>,
    issuer: Issuer,
    receiver: Receiver,
    running: Running,
    client_asset: Asset,
    credentials: BTreeMap<Address, Credentials>,
    routes: BTreeMap<Address, EndId>,
    accepted: BTreeMap<ilp_stream_core::ConnectionId, EndId>,
    /// The Prepares that ends owe a reply, with their amounts.
    owed: BTreeMap<PacketNumber, (Direction, u64)>,
    events: VecDeque<Event>,
    interceptor: Option<Interceptor>,
    is_partitioned: bool,
    clock_offsets: [i64; 2],
    journal: Journal,
    sightings: u64,
    steps: u64,
    steps_this_instant: u64,
    failure: Option<String>,
}

/// Setting up.
impl Network {
    /// Describes a network whose secrets and nonces all come from `seed`.
    pub fn builder(seed: u64) -> Builder {
        Builder::new(seed)
    }

    fn new(builder: Builder) -> Self {
        let mut rng = ChaCha12Rng::seed_from_u64(builder.seed);
        let account = Account::new(address("receiver", 0), builder.receiver_asset);
        let issuer = Issuer::new(account, &ServerSecret::generate(&mut rng));
        let hop = |(index, settings)| Hop {
            settings,
            lanes: Default::default(),
            address: address("connector", index),
        };
        Self {
            seed: builder.seed,
            rng,
            agenda: Agenda::default(),
            path: Path::new(builder.connectors.into_iter().enumerate().map(hop).collect()),
            ends: Vec::new(),
            stirred: VecDeque::new(),
            running: builder.receiver.start(issuer.clone()),
            issuer,
            receiver: builder.receiver,
            client_asset: builder.client_asset,
            credentials: BTreeMap::new(),
            routes: BTreeMap::new(),
            accepted: BTreeMap::new(),
            owed: BTreeMap::new(),
            events: VecDeque::new(),
            interceptor: None,
            is_partitioned: false,
            clock_offsets: [0; 2],
            journal: Journal::new(builder.is_traced),
            sightings: 0,
            steps: 0,
            steps_this_instant: 0,
            failure: None,
        }
    }

    /// New credentials from the receiver.
    pub fn issue(&mut self, options: &CredentialOptions) -> Result<Credentials, Error> {
        let credentials = self.issuer.issue(options, &mut self.rng)?;
        self.credentials.insert(credentials.address().clone(), credentials.clone());
        Ok(credentials)
    }

    fn issue_plain(&mut self) -> Credentials {
        self.issue(&CredentialOptions::new()).expect("a token without a tag always fits")
    }

    /// Starts a client that has an address, under new credentials.
    pub fn connect(&mut self, config: Config) -> EndId {
        let credentials = self.issue_plain();
        self.connect_with(config, &credentials, Reach::Addressed)
    }

    /// Starts a client under `credentials`.
    pub fn connect_with(
        &mut self,
        config: Config,
        credentials: &Credentials,
        reach: Reach,
    ) -> EndId {
        let address = (reach == Reach::Addressed).then(|| self.route_to(EndId(self.ends.len())));
        let (asset, rng) = (self.client_asset.clone(), ChaCha12Rng::from_rng(&mut self.rng));
        let client = Connection::client(self.now(), config, credentials, asset, address, rng);
        self.add(Machine::Client(Box::new(client)), Some(credentials.clone()))
    }

    /// Starts a payment under new credentials.
    pub fn pay(&mut self, config: Config, order: Order) -> EndId {
        let credentials = self.issue_plain();
        self.pay_with(config, &credentials, order)
    }

    /// Starts a payment under `credentials`.
    pub fn pay_with(&mut self, config: Config, credentials: &Credentials, order: Order) -> EndId {
        let payment = self.new_payment(config, credentials, order);
        self.add(Machine::Payment(Box::new(payment)), Some(credentials.clone()))
    }

    /// Starts a payment that ends with its quote.
    pub fn quote_with(&mut self, config: Config, credentials: &Credentials, order: Order) -> EndId {
        let payment = self.new_payment(config, credentials, order).quote_only();
        self.add(Machine::Payment(Box::new(payment)), Some(credentials.clone()))
    }

    fn new_payment(&mut self, config: Config, credentials: &Credentials, order: Order) -> Payment {
        let rng = ChaCha12Rng::from_rng(&mut self.rng);
        Payment::new(self.now(), config, credentials, self.client_asset.clone(), order, rng)
    }

    fn route_to(&mut self, end: EndId) -> Address {
        let address = address("client", self.routes.len());
        self.routes.insert(address.clone(), end);
        address
    }

    fn add(&mut self, machine: Machine, credentials: Option<Credentials>) -> EndId {
        let id = EndId(self.ends.len());
        self.ends.push(End::new(machine, credentials));
        self.stir(id);
        id
    }
}

/// Acting as the application. What a call sets off happens when the network next runs.
impl Network {
    /// A client, or a connection of the server. It stays here after it has closed.
    pub fn connection(&mut self, end: EndId) -> &mut Connection {
        self.stir(end);
        self.ends[end.0].connection().expect("this end is a payment")
    }

    /// A payment. It stays here after it has ended.
    pub fn payment(&mut self, end: EndId) -> &mut Payment {
        self.stir(end);
        match &mut self.ends[end.0].machine {
            Machine::Payment(payment) => payment,
            _ => panic!("this end is a connection"),
        }
    }

    /// The server, unless the receiver is stateless.
    pub fn server(&mut self) -> Option<&mut Server> {
        if let Running::Server(server) = &mut self.running { Some(server) } else { None }
    }

    /// Answers an [`Event::Money`]. Returns whether that gave a Fulfill.
    pub fn decide_money(&mut self, money: MoneyId, verdict: &Verdict) -> bool {
        let now = self.now_at(Site::Receiver);
        let Running::Stateless(stateless) = &mut self.running else { return false };
        let Some((arrived, prepare)) = stateless.pending.remove(&money) else { return false };
        let reply = stateless.decide((arrived, &prepare), now, verdict, &mut self.rng);
        self.answer(EndId::RECEIVER, money.0, &reply);
        matches!(reply, Reply::Fulfill(_))
    }

    /// Asks for an [`Event::Timer`] with `label`, after `delay`.
    pub fn set_timer(&mut self, delay: Duration, label: u64) {
        self.agenda.after(delay, Task::Timer(label));
    }

    /// Gives a client a new address. Its old one goes on working.
    pub fn move_client(&mut self, end: EndId) {
        let address = self.route_to(end);
        self.connection(end).set_address(address);
    }

    /// Sends a Prepare of the caller's making, past the interceptor and any partition.
    pub fn send_raw(&mut self, direction: Direction, prepare: Prepare) -> PacketNumber {
        let number = self.path.next_number();
        let sent =
            self.path.send(&mut self.agenda, Origin::Raw, direction, prepare, Plan::default());
        self.check(sent);
        number
    }
}

/// Causing trouble.
impl Network {
    /// Lets `decide` choose what becomes of each Prepare that an end sends from now on.
    pub fn intercept(&mut self, decide: impl FnMut(&Sighting<'_>) -> Action + 'static) {
        self.interceptor = Some(Box::new(decide));
    }

    /// Changes the connector at `index`, counting from the clients. Its books carry on.
    pub fn change_connector(&mut self, index: usize, change: impl FnOnce(Connector) -> Connector) {
        let settings = &mut self.path.hops[index].settings;
        *settings = change(settings.clone());
        self.journal.note(self.agenda.now, format_args!("connector {index} becomes {settings:?}"));
    }

    /// While the path is partitioned, new Prepares vanish and no end hears a reply. For an
    /// outage that a connector or the link reports, [`intercept`](Self::intercept) instead.
    pub fn set_partitioned(&mut self, is_partitioned: bool) {
        self.is_partitioned = is_partitioned;
        self.note(format_args!("partitioned: {is_partitioned}"));
    }

    /// Sets a wall clock ahead of the connectors' by `millis`, or behind if that is negative.
    pub fn set_clock_offset(&mut self, site: Site, millis: i64) {
        self.clock_offsets[site as usize] = millis;
        self.note(format_args!("the clock of the {site:?} is off by {millis} ms"));
    }

    /// Stops an end dead. It can still be looked at, and Prepares for it get T01.
    pub fn crash(&mut self, end: EndId) {
        self.ends[end.0].is_alive = false;
        self.ends[end.0].arm(end, &mut self.agenda);
        self.forget(end);
        self.note(format_args!("{end} crashes"));
    }

    /// Crashes the receiver and its connections, and starts it again with the same secret.
    pub fn restart_receiver(&mut self) {
        let ends = (0..self.ends.len()).map(EndId);
        for end in ends.filter(|&end| self.site(end) == Site::Receiver).collect::<Vec<_>>() {
            self.crash(end);
        }
        match &mut self.running {
            Running::Server(_) => self.running = self.receiver.start(self.issuer.clone()),
            Running::Stateless(stateless) => stateless.pending.clear(),
        }
    }
}

/// Looking.
impl Network {
    /// The present as the clients see it.
    pub fn now(&self) -> Now {
        self.now_at(Site::Clients)
    }

    /// The present at `site`.
    pub fn now_at(&self, site: Site) -> Now {
        Now::new(self.agenda.now, self.agenda.wall(self.clock_offsets[site as usize]))
    }

    /// The virtual time since the network was built.
    pub fn elapsed(&self) -> Duration {
        self.agenda.now.since_start()
    }

    /// Where an end is.
    pub fn site(&self, end: EndId) -> Site {
        self.ends.get(end.0).map_or(Site::Receiver, End::site)
    }

    /// The credentials that an end works under.
    pub fn credentials(&self, end: EndId) -> Option<&Credentials> {
        self.ends.get(end.0)?.credentials.as_ref()
    }

    /// The latest end on the other side that has the same credentials.
    pub fn peer(&self, end: EndId) -> Option<EndId> {
        let (site, address) = (self.site(end), self.credentials(end)?.address());
        let is_peer = |other: &End| {
            other.site() != site
                && other.credentials.as_ref().is_some_and(|it| it.address() == address)
        };
        self.ends.iter().rposition(is_peer).map(EndId)
    }

    /// The connection at `end`, to look at. `None` for a payment.
    pub fn view_connection(&self, end: EndId) -> Option<&Connection> {
        match &self.ends.get(end.0)?.machine {
            Machine::Client(connection) | Machine::Accepted(connection, _) => Some(connection),
            Machine::Payment(_) => None,
        }
    }

    /// The payment at `end`, to look at. `None` for a connection.
    pub fn view_payment(&self, end: EndId) -> Option<&Payment> {
        if let Machine::Payment(payment) = &self.ends.get(end.0)?.machine {
            Some(payment)
        } else {
            None
        }
    }

    /// The ledger of the whole path, with what the interceptor rejected or altered.
    pub fn books(&self, direction: Direction) -> &Books {
        &self.path.books[direction as usize]
    }

    /// The ledger of the connector at `index`.
    pub fn connector_books(&self, index: usize, direction: Direction) -> &Books {
        &self.path.hops[index].lanes[direction as usize].books
    }

    /// The digest of every byte exchanged so far.
    pub fn digest(&self) -> Digest {
        self.path.digest()
    }

    /// The number of packet movements and timers so far.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The [`Record`]s since the last call. The first call starts the recording.
    pub fn take_records(&mut self) -> Vec<Record> {
        self.journal.records.replace(Vec::new()).unwrap_or_default()
    }

    /// The lines of a [`traced`](Builder::traced) network, or the last 200,000 of them.
    pub fn trace(&self) -> impl Iterator<Item = &str> {
        self.journal.lines()
    }

    /// Adds a line to the trace.
    pub fn note(&mut self, text: fmt::Arguments<'_>) {
        self.journal.note(self.agenda.now, text);
    }

    /// A failure with this network's seed, time and trace, for checks of the caller's own.
    pub fn failure(&self, reason: impl fmt::Display) -> Failure {
        Failure {
            seed: self.seed,
            reason: reason.to_string(),
            elapsed: self.elapsed(),
            trace: self.trace().map(String::from).collect(),
        }
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network")
            .field("seed", &self.seed)
            .field("elapsed", &self.elapsed())
            .finish_non_exhaustive()
    }
}

fn address(role: &str, index: usize) -> Address {
    format!("test.{role}{index}").parse().expect("letters and digits make a valid address")
}
