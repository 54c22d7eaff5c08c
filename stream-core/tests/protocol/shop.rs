//! A receiver whose application keeps a limit, behind a path, in virtual time.

use std::{collections::BTreeMap, time::Duration};

use chacha20::ChaCha8Rng;
use ilp_stream_core::{
    packet::{AmountTooLarge, Prepare, Reject, Reply},
    *,
};

use crate::{
    sender::{Sender, on_sender},
    world::*,
};

const LATENCY: Duration = Duration::from_millis(20);
/// Nothing here takes nearly as long.
const TIME_LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Stateless,
    Stateful,
}

pub(crate) const KINDS: [Kind; 2] = [Kind::Stateless, Kind::Stateful];

enum Step {
    Arrival(ReplyToken, Prepare),
    Return(ReplyToken, Reply),
    /// A connection's lookup has ended.
    Found(ConnectionId),
    Question(ReplyToken, Box<PendingRoom<'static>>, bool),
}

pub(crate) struct Shop {
    pub(crate) limit: u64,
    pub(crate) tolerance: u64,
    pub(crate) received: u64,
    pub(crate) closed: Option<Decline>,
    pub(crate) rate: Ratio,
    pub(crate) cap: u64,
    /// `None` is a receiver that has only its hook.
    pub(crate) lookup_time: Option<Duration>,
    /// The lookups that are still to fail.
    pub(crate) failures: usize,
    pub(crate) payers: Vec<Sender>,
    pub(crate) elapsed: Duration,
    stateless: Option<&'static StatelessReceiver>,
    server: Option<Server>,
    connections: BTreeMap<ConnectionId, Connection>,
    agenda: BTreeMap<(Duration, u64), Step>,
    /// Each Prepare's payer and id, by its token.
    sent: Vec<(usize, PrepareId)>,
    serial: u64,
    rng: ChaCha8Rng,
}

impl Shop {
    /// An invoice of 10,000 with a tolerance of 100, at par.
    pub(crate) fn new(kind: Kind) -> Self {
        let stateless = || &*Box::leak(Box::new(StatelessReceiver::new(Config::new(), issuer())));
        Self {
            limit: 10_000,
            tolerance: 100,
            received: 0,
            closed: None,
            rate: Ratio::ONE,
            cap: u64::MAX,
            lookup_time: Some(Duration::from_millis(5)),
            failures: 0,
            payers: Vec::new(),
            elapsed: Duration::ZERO,
            stateless: (kind == Kind::Stateless).then(stateless),
            server: None,
            connections: BTreeMap::new(),
            agenda: BTreeMap::new(),
            sent: Vec::new(),
            serial: 0,
            rng: rng(3),
        }
    }

    pub(crate) fn now(&self) -> Now {
        after(self.elapsed)
    }

    fn new_payer(&mut self) -> (Credentials, Config, ChaCha8Rng) {
        let credentials = issuer().issue(&CredentialOptions::new(), &mut self.rng).unwrap();
        let config = Config::new().rate_floor(RateFloor::Probed).slippage(Ratio::percent(5));
        (credentials, config, rng(100 + self.payers.len() as u64))
    }

    pub(crate) fn start(&mut self, order: Order) {
        let (to, config, rng) = self.new_payer();
        let payment = Payment::new(self.now(), config, &to, usd(), order, rng);
        self.payers.push(Sender::Payment(Box::new(payment)));
    }

    /// Runs until all payments have ended, and gives their reports.
    pub(crate) fn finish(&mut self) -> Vec<Report> {
        self.run_for(TIME_LIMIT);
        let reports = self.payers.iter().filter_map(|payer| match payer {
            Sender::Payment(payment) if payment.next_deadline().is_none() => Some(payment.report()),
            Sender::Payment(payment) => panic!("it never ended: {payment:?}"),
            Sender::Connection(_) => None,
        });
        reports.collect()
    }

    pub(crate) fn pay(&mut self, order: Order) -> Report {
        self.start(order);
        self.finish().pop().unwrap()
    }

    /// A client with no address, whose first stream may send `amount`.
    pub(crate) fn stream_up_to(&mut self, amount: u64) {
        let (to, config, rng) = self.new_payer();
        let mut client = Connection::client(self.now(), config, &to, usd(), None, rng);
        assert_eq!(client.open_stream(), std::task::Poll::Ready(Ok(ONE)));
        client.pay_up_to(ONE, amount).unwrap();
        self.payers.push(Sender::Connection(Box::new(client)));
    }

    pub(crate) fn run_for(&mut self, span: Duration) {
        let end = self.elapsed + span;
        loop {
            self.drive();
            let payers =
                self.payers.iter().map(|payer| on_sender!(payer, it => it.next_deadline()));
            let timers = payers.chain(self.connections.values().map(Connection::next_deadline));
            let timers = timers.flatten().map(|at| at.saturating_duration_since(Instant::START));
            let next = timers.chain(self.agenda.keys().next().map(|(at, _)| *at)).min();
            let Some(next) = next.filter(|&next| next <= end) else { return };
            self.elapsed = self.elapsed.max(next);
            if let Some(due) = self.agenda.first_entry().filter(|due| due.key().0 <= self.elapsed) {
                let step = due.remove();
                self.take(step);
            }
        }
    }

    fn plan(&mut self, wait: Duration, step: Step) {
        self.serial += 1;
        self.agenda.insert((self.elapsed + wait, self.serial), step);
    }

    fn drive(&mut self) {
        let now = self.now();
        for at in 0..self.payers.len() {
            on_sender!(&mut self.payers[at], it => it.handle_timeout(now));
            while let Some((id, prepare)) =
                on_sender!(&mut self.payers[at], it => it.poll_prepare(now))
            {
                let (token, amount) = (ReplyToken(self.sent.len() as u64), prepare.amount);
                self.sent.push((at, id));
                let step = if amount > self.cap {
                    let excess = AmountTooLarge { received: amount, maximum: self.cap };
                    Step::Return(token, Reject::from(excess).into())
                } else {
                    Step::Arrival(token, Prepare { amount: self.rate.mul_floor(amount), ..prepare })
                };
                self.plan(LATENCY, step);
            }
        }
        for (id, mut connection) in std::mem::take(&mut self.connections) {
            connection.handle_timeout(now);
            while let Some(event) = connection.poll_event() {
                match event {
                    Event::RoomQuery(_) => self.plan(self.lookup_time.unwrap(), Step::Found(id)),
                    Event::Ticket(_, ticket) => {
                        connection.decide(now, ticket.id(), &self.book(&ticket)).unwrap();
                    }
                    _ => {}
                }
            }
            while let Some((token, reply)) = connection.poll_reply() {
                self.plan(LATENCY, Step::Return(token, reply));
            }
            self.connections.insert(id, connection);
        }
    }

    fn take(&mut self, step: Step) {
        let now = self.now();
        match step {
            Step::Return(token, reply) => {
                let (at, id) = self.sent[token.0 as usize];
                on_sender!(&mut self.payers[at], it => it.handle_reply(now, id, &reply.into()));
            }
            Step::Arrival(token, prepare) => match self.stateless {
                Some(receiver) => self.examine(receiver, token, &prepare),
                None => self.route(token, &prepare),
            },
            Step::Found(id) => {
                let room = self.look_up();
                self.connections.get_mut(&id).unwrap().set_room(now, room);
            }
            Step::Question(token, question, is_in_time) => {
                let reply = match is_in_time {
                    true => question.answer(self.look_up(), &mut self.rng),
                    false => question.lapse(&mut self.rng),
                };
                self.plan(LATENCY, Step::Return(token, reply));
            }
        }
    }

    fn examine(
        &mut self,
        receiver: &'static StatelessReceiver,
        token: ReplyToken,
        prepare: &Prepare,
    ) {
        let now = self.now();
        let reply = match (receiver.examine(now, prepare, &mut self.rng), self.lookup_time) {
            (Examined::Reply(reply), _) => reply,
            (Examined::Money(money), _) => {
                let verdict = self.book(money.ticket());
                money.decide(now, &verdict, &mut self.rng)
            }
            (Examined::Question(question), None) => question.lapse(&mut self.rng),
            (Examined::Question(question), Some(time)) => {
                let left = question.deadline().saturating_duration_since(now.instant());
                let step = Step::Question(token, Box::new(question), time < left);
                return self.plan(time.min(left), step);
            }
        };
        self.plan(LATENCY, Step::Return(token, reply));
    }

    fn route(&mut self, token: ReplyToken, prepare: &Prepare) {
        let config = Config::new().receive_max(u64::MAX).approval(true);
        let (config, now) = (config.room_lookup(self.lookup_time.is_some()), self.now());
        let server = self.server.get_or_insert_with(|| Server::new(config, issuer()));
        let id = match server.route(now, prepare, || rng(token.0)) {
            Route::Refused(reply) => return self.plan(LATENCY, Step::Return(token, reply)),
            Route::Existing(id) => id,
            Route::New(id, connection) => {
                self.connections.insert(id, *connection);
                id
            }
        };
        if self.connections.get_mut(&id).unwrap().handle_prepare(now, token, prepare)
            == Handling::Reroute
        {
            server.remove(id);
            self.route(token, prepare);
        }
    }

    fn room(&self) -> Room {
        let closed = self.closed.or((self.received >= self.limit).then_some(Decline::Paid));
        closed.map_or(Room::new(self.limit, self.received).tolerance(self.tolerance), Room::closed)
    }

    fn look_up(&mut self) -> Option<Room> {
        let has_failed = self.failures > 0;
        self.failures -= usize::from(has_failed);
        (!has_failed).then(|| self.room())
    }

    fn book(&mut self, ticket: &Ticket) -> Verdict {
        if !self.room().takes(ticket.amount()) {
            return Verdict::LimitTo(self.room());
        }
        self.received += ticket.amount();
        let left = Room::new(self.limit, self.received).tolerance(self.tolerance);
        Verdict::AcceptWithRoom(left, Vec::new())
    }
}
