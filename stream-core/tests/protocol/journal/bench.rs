//! A sender, its journal and a receiver, with the test deciding what happens next.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    task::Poll,
    time::Duration,
};

use ilp_stream_core::{
    doubt_query::{Answer, BooksId, DoubtQuery},
    journal::{Entry, History},
    packet::{AmountTooLarge, Condition, Prepare, Reject, Reply},
    wire::{Keys, condition_of},
    *,
};

use crate::{
    sender::{Sender, on_sender},
    world::*,
};

pub(super) const MAX_PACKET: u64 = 100;

/// What outlives a crash: the receiver, the connector's books, and the journal.
pub(super) struct Bench {
    pub(super) sender: Option<Sender>,
    pub(super) config: Config,
    pub(super) rate: Ratio,
    pub(super) elapsed: Duration,
    pub(super) durable: History,
    /// The group that is being written.
    pub(super) writing: Option<Vec<Entry>>,
    pub(super) groups: usize,
    /// Prepares that have left, and await their reply.
    pub(super) out: VecDeque<(PrepareId, Prepare)>,
    pub(super) prepares: usize,
    /// What each packet that was paid cost and delivered.
    pub(super) paid: BTreeMap<Condition, (u64, u64)>,
    /// The receiver's settings, which name its books if it keeps any.
    pub(super) receiving: Config,
    pub(super) barred: BTreeSet<Condition>,
    /// What the receiver answers to every question, if it lies.
    pub(super) lie: Option<Answer>,
    pub(super) credentials: Credentials,
    starts: u64,
}

impl Bench {
    pub(super) fn new() -> Self {
        Self {
            sender: None,
            config: Config::new(),
            rate: Ratio::ONE,
            elapsed: Duration::ZERO,
            durable: History::default(),
            writing: None,
            groups: 0,
            out: VecDeque::new(),
            prepares: 0,
            paid: BTreeMap::new(),
            receiving: Config::new(),
            barred: BTreeSet::new(),
            lie: None,
            credentials: issuer().issue(&CredentialOptions::new(), &mut rng(0)).unwrap(),
            starts: 0,
        }
    }

    pub(super) fn now(&self) -> Now {
        after(self.elapsed)
    }

    /// Starts an attempt at `order`, from what the journal holds.
    pub(super) fn start_payment(&mut self, order: Order) {
        self.starts += 1;
        let (config, order) = (self.config.clone(), order.resume_from(self.durable.clone()));
        let payment =
            Payment::new(self.now(), config, &self.credentials, usd(), order, rng(self.starts));
        self.sender = Some(Sender::Payment(Box::new(payment.journalled())));
    }

    /// Starts a connection with the stream [`ONE`].
    pub(super) fn start_connection(&mut self) {
        self.starts += 1;
        let (now, config) = (self.now(), self.config.clone());
        let mut client =
            Connection::client(now, config, &self.credentials, usd(), None, rng(self.starts));
        client.start_journal();
        client.resume_from(now, &self.durable);
        assert_eq!(client.open_stream(), Poll::Ready(Ok(ONE)));
        self.sender = Some(Sender::Connection(Box::new(client)));
    }

    pub(super) fn payment(&mut self) -> &mut Payment {
        let Some(Sender::Payment(payment)) = &mut self.sender else { panic!("no payment") };
        payment
    }

    pub(super) fn connection(&mut self) -> &mut Connection {
        let Some(Sender::Connection(connection)) = &mut self.sender else {
            panic!("no connection")
        };
        connection
    }

    pub(super) fn totals(&self) -> Totals {
        on_sender!(self.sender.as_ref().unwrap(), it => it.totals())
    }

    /// What the connector has debited and delivered.
    pub(super) fn books(&self) -> (u64, u64) {
        self.paid.values().fold((0, 0), |sum, paid| (sum.0 + paid.0, sum.1 + paid.1))
    }

    /// Takes the sender's output, and checks that no money leaves without a durable record.
    pub(super) fn poll(&mut self) {
        let (now, keys) = (self.now(), Keys::derive(self.credentials.secret()));
        let sender = self.sender.as_mut().unwrap();
        while let Some((id, prepare)) = on_sender!(sender, it => it.poll_prepare(now)) {
            if prepare.amount > 0
                && condition_of(&keys.fulfillment(&prepare.data)) == prepare.condition
            {
                let record =
                    self.durable.open_records().find(|it| it.condition == prepare.condition);
                assert_eq!(
                    record.map(|it| (it.amount, it.expires_at)),
                    Some((prepare.amount, prepare.expires_at))
                );
            }
            self.prepares += 1;
            self.out.push_back((id, prepare));
        }
        if let Some(group) = on_sender!(sender, it => it.poll_journal(now)) {
            self.groups += 1;
            assert!(self.writing.replace(group).is_none(), "two writes are under way");
        }
    }

    /// Ends the write that is under way, if there is one.
    pub(super) fn end_write(&mut self, result: Result<(), &str>) -> bool {
        let (Some(group), now) = (self.writing.take(), self.now()) else { return false };
        group
            .iter()
            .filter(|_| result.is_ok())
            .for_each(|entry| self.durable.apply(entry).unwrap());
        on_sender!(self.sender.as_mut().unwrap(), it => it.handle_journal(now, result));
        self.poll();
        true
    }

    /// Answers the oldest Prepare, if there is one.
    pub(super) fn answer(&mut self) -> bool {
        let Some((id, prepare)) = self.out.pop_front() else { return false };
        let (reply, now) = (self.carry(prepare), self.now());
        on_sender!(self.sender.as_mut().unwrap(), it => it.handle_reply(now, id, &reply.clone().into()));
        self.poll();
        true
    }

    pub(super) fn carry(&mut self, prepare: Prepare) -> Reply {
        let Prepare { amount, condition, .. } = prepare;
        if amount > MAX_PACKET {
            return Reject::from(AmountTooLarge { received: amount, maximum: MAX_PACKET }).into();
        }
        let (arriving, now) = (self.rate.mul_floor(amount), self.now());
        if let Some(reply) = self.answer_query(&prepare) {
            return reply;
        }
        let receiver = StatelessReceiver::new(self.receiving.clone(), issuer());
        let verdict =
            if self.barred.contains(&condition) { Verdict::Defer } else { Verdict::Accept };
        let reply =
            match receiver.receive(now, &Prepare { amount: arriving, ..prepare }, &mut rng(0)) {
                Received::Reply(reply) => reply,
                Received::Money(money) => money.decide(now, &verdict, &mut rng(0)),
            };
        if amount > 0 && matches!(reply, Reply::Fulfill(_)) {
            self.paid.insert(condition, (amount, arriving));
        }
        reply
    }

    /// From now on the receiver answers doubt queries, from the books numbered `id`.
    pub(super) fn keep_books(&mut self, id: u64) {
        self.receiving = Config::new().books(Some(BooksId(id.try_into().unwrap())));
    }

    fn answer_query(&mut self, prepare: &Prepare) -> Option<Reply> {
        let (books, now) = (self.receiving.get_books()?, self.now());
        let query = DoubtQuery::read(&issuer(), &self.receiving, now, prepare)?;
        let answers = query.questions().iter().map(|it| match self.paid.get(&it.condition) {
            _ if self.lie.is_some() => self.lie.unwrap(),
            Some(&(_, arrived)) => Answer::Arrived(arrived),
            None if it.bar_until(books, now.wall()).is_none() => Answer::Unknown,
            None => {
                self.barred.insert(it.condition);
                Answer::Barred
            }
        });
        let answers: Vec<_> = answers.collect();
        Some(query.answer(Some(&answers), &mut rng(0)))
    }

    /// Runs the sender's timers for `time`.
    pub(super) fn wait(&mut self, time: Duration) {
        let end = self.elapsed + time;
        while let Some(at) = self.deadline().filter(|&at| at <= end) {
            self.elapsed = self.elapsed.max(at);
            let now = self.now();
            on_sender!(self.sender.as_mut().unwrap(), it => it.handle_timeout(now));
            self.poll();
        }
        self.elapsed = end;
    }

    fn deadline(&self) -> Option<Duration> {
        let deadline = on_sender!(self.sender.as_ref()?, it => it.next_deadline())?;
        Some(deadline.saturating_duration_since(Instant::START))
    }

    /// Answers packets, and leaves the journal's write where it is.
    pub(super) fn answer_all(&mut self) {
        self.poll();
        while self.answer() {}
    }

    /// Runs round trips and writes until nothing moves.
    pub(super) fn run(&mut self) {
        self.answer_all();
        while self.end_write(Ok(())) {
            (0..self.out.len()).for_each(|_| assert!(self.answer()));
            if self.writing.is_none() {
                self.answer_all();
            }
        }
    }

    /// Kills the sender. Of the group that was being written, the first `kept` entries survive,
    /// and of its Prepares the first `carried` go on their way.
    pub(super) fn crash(&mut self, kept: usize, carried: usize) {
        self.sender = None;
        let group = self.writing.take().unwrap_or_default();
        group.iter().take(kept).for_each(|entry| self.durable.apply(entry).unwrap());
        for (_, prepare) in std::mem::take(&mut self.out).into_iter().take(carried) {
            self.carry(prepare);
        }
    }

    pub(super) fn settlement(&self, condition: Condition) -> Settlement {
        self.paid.get(&condition).map_or(Settlement::Unpaid, |paid| Settlement::Delivered(paid.1))
    }

    /// The report of a payment that has ended.
    pub(super) fn report(&mut self) -> Option<Report> {
        std::iter::from_fn(|| self.payment().poll_event()).find_map(|event| match event {
            PaymentEvent::Ended(report) => Some(*report),
            _ => None,
        })
    }

    /// The reports of the pays that have ended.
    pub(super) fn calls(&mut self) -> Vec<Report> {
        let events = std::iter::from_fn(|| self.connection().poll_event());
        events
            .filter_map(
                |it| if let Event::CallEnded(_, report) = it { Some(*report) } else { None },
            )
            .collect()
    }
}
