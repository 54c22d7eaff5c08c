//! One client and the server, with everything that either was told kept for the assertions.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, task::Poll, time::Duration};

use ilp_stream_sim::{
    Action, Connector, Direction, EndId, Event, Network, Reach, Receiver, Sighting,
    stream::{
        self, CallId, Config, Connection, CredentialOptions, Error, Order, RateFloor, Ratio,
        Report, StreamId, Ticket,
        packet::{Asset, ErrorCode, Reject},
        wire::{Frame, StreamPacket},
    },
};

pub(crate) const STREAM: StreamId = StreamId::new(1);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn ratio(text: &str) -> Ratio {
    text.parse().unwrap()
}

/// A round trip of 20 ms.
pub(crate) fn hop() -> Connector {
    Connector::new().delay(millis(10))
}

pub(crate) fn takes_anything() -> Config {
    Config::new().receive_max(u64::MAX)
}

pub(crate) fn trusts_probes() -> Config {
    Config::new().rate_floor(RateFloor::Probed)
}

pub(crate) fn reject(code: ErrorCode) -> Action {
    Action::Reject(Reject::new(code, "no").with_triggered_by("test.conn".parse().unwrap()))
}

pub(crate) fn carries(sighting: &Sighting<'_>, is_it: impl Fn(&Frame<'_>) -> bool) -> bool {
    let plaintext = sighting.keys().open(&sighting.prepare().data).unwrap();
    StreamPacket::decode(&plaintext).unwrap().frames().iter().any(is_it)
}

pub(crate) fn pattern(len: usize, salt: usize) -> Vec<u8> {
    (0..len).map(|at| ((at + salt) % 251) as u8).collect()
}

/// A Prepare as it left its sender.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seen {
    pub(crate) at: Duration,
    pub(crate) direction: Direction,
    pub(crate) amount: u64,
    pub(crate) is_money: bool,
    pub(crate) data_len: usize,
}

pub(crate) struct Story {
    pub(crate) network: Network,
    pub(crate) tickets: Vec<Ticket>,
    /// Whether the server reads what arrives, into `read`.
    pub(crate) is_reading: bool,
    pub(crate) read: BTreeMap<StreamId, Vec<u8>>,
    /// The ends that have heard of a room which they cannot fill, with its size.
    pub(crate) unfillable: Vec<(EndId, u64)>,
    reports: BTreeMap<(EndId, CallId), Report>,
    seen: Rc<RefCell<Vec<Seen>>>,
}

impl Story {
    pub(crate) fn new(connector: Connector, server: Config) -> Self {
        Self::on(
            Network::builder(1).connector(connector).receiver(Receiver::server(server)).build(),
        )
    }

    /// The receiver's asset has another code, so par does not apply.
    pub(crate) fn across_assets(connector: Connector, server: Config) -> Self {
        let builder = Network::builder(1).assets(Asset::new("USD", 2), Asset::new("EUR", 2));
        Self::on(builder.connector(connector).receiver(Receiver::server(server)).build())
    }

    pub(crate) fn on(network: Network) -> Self {
        let mut story = Self {
            network,
            tickets: Vec::new(),
            is_reading: true,
            read: BTreeMap::new(),
            unfillable: Vec::new(),
            reports: BTreeMap::new(),
            seen: Rc::default(),
        };
        story.intercept(|_| Action::Pass);
        story
    }

    pub(crate) fn intercept(&mut self, mut decide: impl FnMut(&Sighting<'_>) -> Action + 'static) {
        let seen = self.seen.clone();
        self.network.intercept(move |sighting| {
            let (amount, data_len) = (sighting.prepare().amount, sighting.prepare().data.len());
            seen.borrow_mut().push(Seen {
                at: sighting.elapsed(),
                direction: sighting.direction(),
                amount,
                is_money: sighting.is_money(),
                data_len,
            });
            decide(sighting)
        });
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.borrow().clone()
    }

    pub(crate) fn money(&self) -> Vec<Seen> {
        self.seen().into_iter().filter(|seen| seen.is_money).collect()
    }

    /// A client with [`STREAM`] open. Nothing has been sent yet.
    pub(crate) fn client(&mut self, config: Config, reach: Reach) -> EndId {
        let credentials = self.network.issue(&CredentialOptions::new()).unwrap();
        let client = self.network.connect_with(config, &credentials, reach);
        assert_eq!(self.at(client).open_stream(), Poll::Ready(Ok(STREAM)));
        client
    }

    /// Such a client, and the server's end once it has the stream.
    pub(crate) fn connected(&mut self, config: Config, reach: Reach) -> (EndId, EndId) {
        let client = self.client(config, reach);
        self.run(millis(100));
        (client, self.network.peer(client).unwrap())
    }

    pub(crate) fn at(&mut self, end: EndId) -> &mut Connection {
        self.network.connection(end)
    }

    pub(crate) fn run(&mut self, time: Duration) {
        self.run_while(time, |_| true);
    }

    fn run_while(&mut self, time: Duration, goes_on: impl Fn(&Self) -> bool) {
        let limit = self.network.now().instant() + time;
        while goes_on(self) {
            match self.network.step(limit).unwrap() {
                Poll::Ready(Some(Event::Connection(end, event))) => self.note(end, event),
                Poll::Ready(None) => {
                    let rest = limit.saturating_duration_since(self.network.now().instant());
                    return self.network.run_for(rest, |_, _| {}).unwrap();
                }
                _ => {}
            }
        }
    }

    fn note(&mut self, end: EndId, event: stream::Event) {
        match event {
            stream::Event::CallEnded(call, report) => {
                drop(self.reports.insert((end, call), *report))
            }
            stream::Event::RoomUnfillable(_, room) => self.unfillable.push((end, room)),
            stream::Event::Ticket(_, ticket) => self.tickets.push(*ticket),
            stream::Event::Readable(stream) if self.is_reading => drop(self.read_all(end, stream)),
            _ => {}
        }
    }

    /// Gives what stopped the reading.
    pub(crate) fn read_all(&mut self, end: EndId, stream: StreamId) -> Poll<Result<usize, Error>> {
        let mut buffer = [0; 4096];
        loop {
            match self.at(end).read(stream, &mut buffer) {
                Poll::Ready(Ok(len @ 1..)) => {
                    self.read.entry(stream).or_default().extend(&buffer[..len])
                }
                stop => return stop,
            }
        }
    }

    pub(crate) fn write(&mut self, end: EndId, stream: StreamId, bytes: &[u8]) {
        assert_eq!(self.at(end).write(stream, bytes), Poll::Ready(Ok(bytes.len())));
    }

    /// Runs until the call has ended.
    pub(crate) fn finish(&mut self, end: EndId, call: CallId) -> Report {
        self.run_while(HOUR, |story| !story.reports.contains_key(&(end, call)));
        self.reports.get(&(end, call)).expect("the call never ended").clone()
    }

    pub(crate) fn pay(&mut self, end: EndId, amount: u64) -> Report {
        let call = self.at(end).pay(STREAM, amount).unwrap();
        self.finish(end, call)
    }

    pub(crate) fn order(&mut self, config: Config, order: Order) -> Report {
        let payer = self.network.pay(config, order);
        self.network.finish_payment(payer, HOUR).unwrap()
    }

    pub(crate) fn delivered(&self) -> u128 {
        self.network.books(Direction::Forward).delivered
    }
}

/// The two ways to send money, which share their sending parts and so every sending scenario.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Way {
    Stream,
    OneShot,
}

pub(crate) const WAYS: [Way; 2] = [Way::Stream, Way::OneShot];

impl Way {
    pub(crate) fn send(self, story: &mut Story, config: Config, amount: u64) -> Report {
        match self {
            Self::OneShot => story.order(config, Order::send(amount)),
            Self::Stream => {
                let client = story.client(config, Reach::Addressed);
                story.pay(client, amount)
            }
        }
    }
}

#[track_caller]
pub(crate) fn assert_paid(report: &Report, sent: u64, delivered: u64) {
    assert_eq!(
        (report.error(), report.totals().sent, report.totals().delivered),
        (None, sent, delivered)
    );
}
