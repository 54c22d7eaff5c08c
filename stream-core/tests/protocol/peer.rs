//! The other end of a connection, which sends exactly the frames that a test gives it.

use std::{task::Poll, time::Duration};

use chacha20::ChaCha8Rng;
use ilp_stream_core::{
    packet::{Bytes, ErrorCode, Fulfill, PacketType, Prepare, Reject, Reply},
    wire::{Frame, Keys, StreamPacket, condition_of},
    *,
};

use crate::world::*;

pub(crate) const FULFILLED: &str = "fulfilled";
/// A sequence after which a sender of this library could start. Other senders start at 1.
pub(crate) const KIN: u64 = 1 << 28;

/// Makes and reads the packets of one set of credentials.
pub(crate) struct Forge {
    pub(crate) credentials: Credentials,
    pub(crate) keys: Keys,
    pub(crate) now: Now,
    pub(crate) sequence: u64,
    rng: ChaCha8Rng,
}

/// A reply from the end under test.
#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) reply: Reply,
    pub(crate) packet: Option<StreamPacket<'static>>,
}

/// A Prepare from the end under test.
#[derive(Debug)]
pub(crate) struct Sent {
    pub(crate) id: PrepareId,
    pub(crate) prepare: Prepare,
    pub(crate) packet: StreamPacket<'static>,
    pub(crate) is_fulfillable: bool,
}

impl Forge {
    pub(crate) fn new(credentials: Credentials) -> Self {
        let keys = Keys::derive(credentials.secret());
        Self { credentials, keys, now: start(), sequence: 0, rng: rng(7) }
    }

    pub(crate) fn issued(options: &CredentialOptions) -> Self {
        Self::new(issuer().issue(options, &mut rng(1)).unwrap())
    }

    pub(crate) fn seal(&mut self, packet: &StreamPacket<'_>) -> Bytes {
        self.keys.seal(&packet.to_vec(), &mut self.rng)
    }

    /// A fulfillable Prepare around any plaintext.
    pub(crate) fn wrap(&mut self, amount: u64, plaintext: &[u8]) -> Prepare {
        let data = self.keys.seal(plaintext, &mut self.rng);
        Prepare {
            destination: self.credentials.address().clone(),
            amount,
            condition: condition_of(&self.keys.fulfillment(&data)),
            expires_at: self.now.wall().saturating_add(30 * SECOND),
            data,
        }
    }

    pub(crate) fn prepare(&mut self, amount: u64, frames: &[Frame<'_>]) -> Prepare {
        self.sequence += 1;
        let packet = StreamPacket::new(PacketType::Prepare, self.sequence, amount, frames);
        self.wrap(amount, &packet.to_vec())
    }

    pub(crate) fn read(&self, reply: Reply) -> Answer {
        Answer { packet: self.open(reply.data()), reply }
    }

    pub(crate) fn receive(&self, (id, prepare): (PrepareId, Prepare)) -> Sent {
        let is_fulfillable =
            condition_of(&self.keys.fulfillment(&prepare.data)) == prepare.condition;
        Sent { id, packet: self.open(&prepare.data).unwrap(), prepare, is_fulfillable }
    }

    /// What an honest receiver at par would say.
    pub(crate) fn honest_reply(&mut self, sent: &Sent, frames: &[Frame<'_>]) -> Reply {
        let kind = if sent.is_fulfillable { PacketType::Fulfill } else { PacketType::Reject };
        let data =
            self.seal(&StreamPacket::new(kind, sent.id.sequence(), sent.prepare.amount, frames));
        if sent.is_fulfillable {
            self.fulfill(sent, data)
        } else {
            Reject::new(ErrorCode::F99_APPLICATION_ERROR, "").with_data(data).into()
        }
    }

    pub(crate) fn fulfill(&self, sent: &Sent, data: Bytes) -> Reply {
        Fulfill { fulfillment: self.keys.fulfillment(&sent.prepare.data), data }.into()
    }

    /// Leaks the plaintext, so that tests can keep frames without a thought for lifetimes.
    fn open(&self, envelope: &[u8]) -> Option<StreamPacket<'static>> {
        Some(StreamPacket::decode(self.keys.open(envelope)?.leak()).unwrap())
    }
}

impl Answer {
    /// [`FULFILLED`], or the Reject's code.
    pub(crate) fn status(&self) -> String {
        match &self.reply {
            Reply::Fulfill(_) => FULFILLED.into(),
            Reply::Reject(reject) => reject.code().to_string(),
        }
    }

    pub(crate) fn frames(&self) -> &[Frame<'static>] {
        self.packet.as_ref().map_or(&[], StreamPacket::frames)
    }

    pub(crate) fn close(&self) -> Option<(CloseCode, &'static str)> {
        close_in(self.frames())
    }

    pub(crate) fn receipts(&self) -> Vec<Receipt> {
        let receipts = self.frames().iter().filter_map(|frame| match frame {
            Frame::StreamReceipt { receipt, .. } => Some(Receipt::decode(receipt).unwrap()),
            _ => None,
        });
        receipts.collect()
    }
}

impl Sent {
    pub(crate) fn is_money(&self) -> bool {
        self.is_fulfillable && self.prepare.amount > 0
    }
}

pub(crate) fn close_in<'a>(frames: &[Frame<'a>]) -> Option<(CloseCode, &'a str)> {
    frames.iter().find_map(|frame| match *frame {
        Frame::ConnectionClose { code, message } => Some((code, message)),
        _ => None,
    })
}

pub(crate) fn frames_of(sent: &[Sent]) -> Vec<Frame<'static>> {
    sent.iter().flat_map(|sent| sent.packet.frames()).copied().collect()
}

/// The offset and bytes of each StreamData frame.
pub(crate) fn fragments_of(sent: &[Sent]) -> Vec<(u64, &'static [u8])> {
    let fragments = frames_of(sent).into_iter().filter_map(|frame| match frame {
        Frame::StreamData { offset, data, .. } => Some((offset, data)),
        _ => None,
    });
    fragments.collect()
}

pub(crate) fn bytes_in(sent: &[Sent]) -> usize {
    fragments_of(sent).iter().map(|(_, data)| data.len()).sum()
}

/// A scripted peer, and `ours`: the connection under test.
pub(crate) struct Peer {
    pub(crate) ours: Connection,
    pub(crate) forge: Forge,
    tokens: u64,
}

impl Peer {
    pub(crate) fn new(ours: Connection, forge: Forge) -> Self {
        Self { ours, forge, tokens: 0 }
    }

    /// A client with no address, which has greeted our server.
    pub(crate) fn of_server(config: Config) -> Self {
        Self::greeting(config, &CredentialOptions::new(), &[new_address(""), USD]).0
    }

    pub(crate) fn greeting(
        config: Config,
        options: &CredentialOptions,
        frames: &[Frame<'_>],
    ) -> (Self, Answer) {
        let mut forge = Forge::issued(options);
        let prepare = forge.prepare(0, frames);
        let mut peer = Self::opened_by(config, forge, &prepare);
        let answer = peer.exchange(&prepare);
        (peer, answer)
    }

    /// A client whose `first` Prepare has made our server's connection, and is yet to be offered.
    pub(crate) fn opened_by(config: Config, forge: Forge, first: &Prepare) -> Self {
        let Route::New(_, ours) = Server::new(config, issuer()).route(start(), first, || rng(2))
        else {
            panic!("the Prepare opened no connection");
        };
        Self::new(*ours, forge)
    }

    /// A server that our client has not yet greeted.
    pub(crate) fn unmet(config: Config) -> Self {
        let forge = Forge::issued(&CredentialOptions::new());
        let ours = Some(address("test.alice"));
        let ours = Connection::client(start(), config, &forge.credentials, usd(), ours, rng(2));
        Self::new(ours, forge)
    }

    /// A server that has given our client `limits`, with stream 1 open.
    pub(crate) fn of_client(config: Config, limits: &[Frame<'_>]) -> Self {
        let mut peer = Self::unmet(config);
        assert_eq!(peer.open(), ONE);
        peer.converse(&[&[USD], limits].concat());
        assert!(peer.ours.is_connected());
        peer
    }

    pub(crate) fn now(&self) -> Now {
        self.forge.now
    }

    pub(crate) fn open(&mut self) -> StreamId {
        ready(self.ours.open_stream()).unwrap()
    }

    pub(crate) fn offer(&mut self, prepare: &Prepare) -> ReplyToken {
        self.tokens += 1;
        let token = ReplyToken(self.tokens);
        assert_eq!(self.ours.handle_prepare(self.now(), token, prepare), Handling::Taken);
        token
    }

    pub(crate) fn replies(&mut self) -> Vec<(ReplyToken, Answer)> {
        let replies = std::iter::from_fn(|| self.ours.poll_reply());
        replies.map(|(token, reply)| (token, self.forge.read(reply))).collect()
    }

    /// The one reply that is due.
    pub(crate) fn reply(&mut self) -> Answer {
        let [(_, answer)] = self.replies().try_into().expect("exactly one reply");
        answer
    }

    pub(crate) fn exchange(&mut self, prepare: &Prepare) -> Answer {
        self.offer(prepare);
        self.reply()
    }

    pub(crate) fn send(&mut self, amount: u64, frames: &[Frame<'_>]) -> Answer {
        let prepare = self.forge.prepare(amount, frames);
        self.exchange(&prepare)
    }

    /// Sends money to stream 1, and gives the reply's status.
    pub(crate) fn pay(&mut self, amount: u64) -> String {
        self.send(amount, &[money(1, 1)]).status()
    }

    pub(crate) fn events(&mut self) -> Vec<Event> {
        std::iter::from_fn(|| self.ours.poll_event()).collect()
    }

    pub(crate) fn report(&mut self, call: CallId) -> Option<Report> {
        self.events().into_iter().find_map(|event| match event {
            Event::CallEnded(ended, report) if ended == call => Some(*report),
            _ => None,
        })
    }

    pub(crate) fn received(&self, stream: u64) -> u64 {
        self.ours.stream_totals(StreamId::new(stream)).unwrap().received
    }

    pub(crate) fn read(&mut self, stream: StreamId) -> Vec<u8> {
        let mut buffer = vec![0; 1 << 20];
        let Poll::Ready(len) = self.ours.read(stream, &mut buffer) else { return Vec::new() };
        buffer[..len.unwrap()].to_vec()
    }

    pub(crate) fn write(&mut self, stream: StreamId, bytes: &[u8]) {
        assert_eq!(self.ours.write(stream, bytes), Poll::Ready(Ok(bytes.len())));
    }

    /// The Prepares that are ready now.
    pub(crate) fn poll(&mut self) -> Vec<Sent> {
        let prepares = std::iter::from_fn(|| self.ours.poll_prepare(self.forge.now));
        prepares.map(|prepare| self.forge.receive(prepare)).collect()
    }

    pub(crate) fn land(&mut self, sent: &Sent, outcome: impl Into<Outcome>) {
        self.ours.handle_reply(self.now(), sent.id, &outcome.into());
    }

    pub(crate) fn answer(&mut self, sent: &Sent, frames: &[Frame<'_>]) {
        let reply = self.forge.honest_reply(sent, frames);
        self.land(sent, reply);
    }

    pub(crate) fn reject(&mut self, sent: &Sent, code: ErrorCode) {
        self.land(sent, Reply::from(Reject::new(code, "")));
    }

    /// Lets `span` pass from deadline to deadline, and gives each Prepare to `react`.
    pub(crate) fn run(
        &mut self,
        span: Duration,
        mut react: impl FnMut(&mut Self, &Sent),
    ) -> Vec<Sent> {
        let (end, mut all) = (self.now().instant() + span, Vec::new());
        for _ in 0..10_000 {
            let batch = self.poll();
            batch.iter().for_each(|sent| react(self, sent));
            if batch.is_empty() {
                if self.now().instant() == end {
                    return all;
                }
                let next =
                    self.ours.next_deadline().unwrap_or(end).clamp(self.now().instant(), end);
                self.forge.now = after(next.since_start());
                self.ours.handle_timeout(self.now());
            }
            all.extend(batch);
        }
        panic!("the connection never rests");
    }

    /// Answers nothing for `span`.
    pub(crate) fn wait(&mut self, span: Duration) -> Vec<Sent> {
        self.run(span, |_, _| {})
    }

    /// Answers everything honestly for a second, with `frames` in every reply.
    pub(crate) fn converse(&mut self, frames: &[Frame<'_>]) -> Vec<Sent> {
        self.run(SECOND, |peer, sent| peer.answer(sent, frames))
    }

    /// Answers honestly for a moment, but for the Prepares with money, which it gives back.
    pub(crate) fn withhold_money(&mut self) -> Vec<Sent> {
        let mut sent = self.run(SECOND / 2, |peer, sent| {
            if !sent.is_money() {
                peer.answer(sent, &[]);
            }
        });
        sent.retain(Sent::is_money);
        sent
    }

    /// Checks that `answer` closes the connection with `code`, and that the connection agrees.
    pub(crate) fn assert_closed_with(&mut self, answer: &Answer, code: CloseCode) {
        assert_eq!(answer.status(), "F99");
        assert_eq!(answer.close().map(|(code, _)| code), Some(code));
        self.converse(&[]);
        let error = ready(self.ours.outcome()).unwrap_err();
        assert!(matches!(error, Error::Violation { code: told, .. } if told == code), "{error}");
    }
}

#[track_caller]
pub(crate) fn ready<T>(poll: Poll<T>) -> T {
    let Poll::Ready(value) = poll else { panic!("it is still pending") };
    value
}

/// A server that puts no limit on our client's data.
pub(crate) fn unlimited(config: Config) -> Peer {
    Peer::of_client(config, &[max_data(1, PLENTY), connection_max_data(PLENTY)])
}

/// Runs `payment` against an honest receiver at par.
pub(crate) fn pay_honestly(mut payment: Payment) -> Payment {
    let mut forge = Forge::issued(&CredentialOptions::new());
    while let Some(prepare) = payment.poll_prepare(start()) {
        let sent = forge.receive(prepare);
        payment.handle_reply(start(), sent.id, &forge.honest_reply(&sent, &[USD]).into());
    }
    payment
}

pub(crate) fn payment(order: Order, seed: u64) -> Payment {
    let credentials = Forge::issued(&CredentialOptions::new()).credentials;
    Payment::new(start(), Config::new(), &credentials, usd(), order, rng(seed))
}
