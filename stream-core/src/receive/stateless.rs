//! A receiver that remembers nothing between packets.

use alloc::boxed::Box;
use core::fmt;

use ilpv4_packet::{Asset, Fulfillment, Prepare, Reply};
use rand_core::CryptoRng;

use crate::{
    CloseCode, Config, Error, Instant, Issuer, Now, ReceiptKey, Room, RoomQuery, StreamId, Ticket,
    TicketId, Verdict,
    receive::{
        ReplyDraft, Request,
        check::{self, MAX_RECEIPT_STREAM_ID},
        reply_deadline,
    },
    refusal::{Refusal, plain_reject},
    wire::{Frame, Keys, Scratch, StreamPacket},
};

/// Receives money through `&self`, so that any number of threads or machines serve one secret.
///
/// It keeps no totals, has no limits, cannot send, and takes data only beside money. It cannot
/// tell a replay either: book each [`Ticket::condition`] once.
#[derive(Clone, Debug)]
pub struct StatelessReceiver {
    issuer: Issuer,
    config: Config,
}

/// What [`StatelessReceiver::receive`] made of a Prepare.
#[derive(Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "money is the common case, and a box would cost it an allocation"
)]
pub enum Received<'a> {
    /// It carries no money to take. Send this.
    Reply(Reply),
    /// It carries money, which awaits a decision.
    Money(PendingMoney<'a>),
}

/// What [`StatelessReceiver::examine`] made of a Prepare.
#[derive(Debug)]
pub enum Examined<'a> {
    /// It needs nothing of the application. Send this.
    Reply(Reply),
    /// It carries money, which awaits a decision.
    Money(PendingMoney<'a>),
    /// It carries no money to take, and its sender would want to know the room.
    Question(PendingRoom<'a>),
}

impl StatelessReceiver {
    /// Of `config`, only padding, the packet size and the timeouts of tickets and lookups apply.
    pub fn new(config: Config, issuer: Issuer) -> Self {
        Self { issuer, config }
    }

    /// Issues its credentials, and reads a tag from an address alone.
    pub fn issuer(&self) -> &Issuer {
        &self.issuer
    }

    /// Decrypts and checks a Prepare.
    #[inline(always)]
    pub fn receive(
        &self,
        now: Now,
        prepare: &Prepare,
        rng: &mut (impl CryptoRng + ?Sized),
    ) -> Received<'_> {
        match self.examine(now, prepare, rng) {
            Examined::Reply(reply) => Received::Reply(reply),
            Examined::Money(money) => Received::Money(money),
            Examined::Question(question) => Received::Reply(question.lapse(rng)),
        }
    }

    /// As [`receive`](Self::receive), for an application that keeps a limit and looks up its room.
    #[inline(always)]
    pub fn examine(
        &self,
        now: Now,
        prepare: &Prepare,
        rng: &mut (impl CryptoRng + ?Sized),
    ) -> Examined<'_> {
        let account = self.issuer.account();
        let plainly =
            |refusal| Examined::Reply(plain_reject(refusal, Some(account.address())).into());
        let grant = match self.issuer.redeem(&prepare.destination) {
            Ok(grant) => grant,
            Err(refusal) => return plainly(refusal),
        };
        let options = &grant.options;
        let (keys, mut scratch) = (Keys::boxed(&grant.secret), Scratch::new());
        let packet = match check::authenticate(&keys, now, prepare, &mut scratch) {
            Ok(packet) => packet,
            Err(refusal) => return plainly(refusal),
        };
        let (request, asked) = (Request::of(prepare, &packet), Asked::by(&packet));
        let told_asset = options.asset.as_ref().unwrap_or(account.asset());
        let mut decision = check::fulfillment(&keys, prepare, &packet);
        let mut close = None;
        if options.has_expired(now.wall) {
            close = Some(Error::CredentialsExpired.as_close());
        } else if asked.close && prepare.amount == 0 {
            close = Some((CloseCode::NO_ERROR, ""));
        } else if asked.data && prepare.amount == 0 {
            close =
                Some((CloseCode::APPLICATION_ERROR, "this receiver takes data only beside money"));
        } else if let Some(fulfillment) = decision.ok().filter(|_| prepare.amount > 0) {
            match check::shares(prepare.amount, &packet, options) {
                Ok((mut shares, left)) => {
                    shares.0[0].amount += left;
                    let id = TicketId {
                        deadline: reply_deadline(now, prepare, self.config.0.ticket_timeout),
                        serial: 0,
                    };
                    let ticket =
                        Ticket::new(id, prepare, &packet, shares, account.asset().clone(), &grant);
                    let greeting = asked.greeting.then(|| told_asset.clone());
                    return Examined::Money(PendingMoney {
                        receiver: self,
                        keys,
                        fulfillment,
                        ticket,
                        receipts: grant.options.receipts,
                        greeting,
                    });
                }
                Err(refusal) => decision = Err(refusal),
            }
        }
        let Some((code, message)) = close else {
            return Examined::Question(PendingRoom {
                receiver: self,
                query: RoomQuery::new(&grant, account.asset()),
                deadline: reply_deadline(now, prepare, self.config.0.lookup_timeout),
                keys,
                request,
                decision,
                asked,
            });
        };
        let greeting = asked.greeting.then_some(told_asset);
        let mut reply = self.reply(request, Err(Refusal::CLOSED), greeting);
        reply.draft.push(Frame::ConnectionClose { code, message });
        Examined::Reply(self.seal(&mut reply, &keys, rng))
    }

    fn reply(
        &self,
        request: Request,
        decision: Result<Fulfillment, Refusal>,
        greeting: Option<&Asset>,
    ) -> ReplyDraft<'_> {
        let mut reply =
            request.reply(decision, Some(self.issuer.account().address()), &self.config.0);
        if let Some(asset) = greeting {
            reply.introduce(asset);
            reply.draft.push(Frame::ConnectionMaxStreamId { max_stream_id: MAX_RECEIPT_STREAM_ID });
        }
        reply
    }

    fn seal(
        &self,
        reply: &mut ReplyDraft<'_>,
        keys: &Keys,
        rng: &mut (impl CryptoRng + ?Sized),
    ) -> Reply {
        if self.config.0.padding {
            reply.draft.pad();
        }
        reply.finish(|draft| draft.seal(&keys.cipher, rng))
    }
}

fn push_room(
    reply: &mut ReplyDraft<'_>,
    request: Request,
    room: Room,
    streams: impl Iterator<Item = StreamId>,
    is_blocked: bool,
) {
    if request.is_from_kin() {
        reply.draft.push(room.frame());
    } else if !room.is_unlimited() {
        for stream in streams {
            let own = Frame::StreamMaxMoney { stream, receive_max: u64::MAX, total_received: 0 };
            reply.draft.push(room.narrow(own, is_blocked));
        }
    }
}

/// What a Prepare's frames ask for.
#[derive(Default)]
struct Asked {
    greeting: bool,
    close: bool,
    data: bool,
    is_blocked: bool,
    /// The first stream that it pays or says is blocked.
    stream: Option<StreamId>,
}

impl Asked {
    fn by(packet: &StreamPacket<'_>) -> Self {
        let mut asked = Self { greeting: check::is_greeting(packet), ..Self::default() };
        for frame in packet.frames() {
            match frame {
                Frame::ConnectionClose { .. } => asked.close = true,
                Frame::StreamData { data, .. } => asked.data |= !data.is_empty(),
                Frame::StreamMoney { stream, .. } => asked.stream = asked.stream.or(Some(*stream)),
                Frame::StreamMoneyBlocked { stream, .. } => {
                    (asked.is_blocked, asked.stream) = (true, asked.stream.or(Some(*stream)));
                }
                _ => {}
            }
        }
        asked
    }
}

/// A packet with money that has passed every check. It may be held across an `await`.
#[must_use = "the Prepare gets no reply until this is decided"]
pub struct PendingMoney<'a> {
    receiver: &'a StatelessReceiver,
    keys: Box<Keys>,
    fulfillment: Fulfillment,
    ticket: Ticket,
    receipts: Option<Box<ReceiptKey>>,
    greeting: Option<Asset>,
}

impl PendingMoney<'_> {
    /// What there is to decide on.
    pub fn ticket(&self) -> &Ticket {
        &self.ticket
    }

    /// The reply to send. It is a Fulfill only for an accept before the ticket's deadline, so
    /// an application that has booked the money must look at what it gets.
    pub fn decide(self, now: Now, verdict: &Verdict, rng: &mut (impl CryptoRng + ?Sized)) -> Reply {
        let request = Request { sequence: self.ticket.sequence, amount: self.ticket.amount };
        let decision = match verdict.is_accept() {
            true if now.instant < self.ticket.deadline() => Ok(self.fulfillment),
            true => Err(Refusal::DEFERRED),
            false => Err(verdict.refusal(request)),
        };
        let mut reply = self.receiver.reply(request, decision, self.greeting.as_ref());
        if let Some(reason) = verdict.final_refusal() {
            reply.push_final_refusal(reason);
        } else if let Some(room) =
            verdict.room().filter(|_| decision.is_ok() == verdict.is_accept())
        {
            let streams = self.ticket.shares().iter().map(|share| share.stream);
            push_room(&mut reply, request, room, streams, false);
        }
        if let Some(key) = self.receipts.as_ref().filter(|_| decision.is_ok()) {
            reply.push_receipts(key, self.ticket.shares(), |stream| verdict.total_of(stream));
        }
        self.receiver.seal(&mut reply, &self.keys, rng)
    }
}

impl fmt::Debug for PendingMoney<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingMoney").field("ticket", &self.ticket).finish_non_exhaustive()
    }
}

/// A greeting, a probe or a blocked sender's question. It may be held across an `await`.
#[must_use = "the Prepare gets no reply until this is answered"]
pub struct PendingRoom<'a> {
    receiver: &'a StatelessReceiver,
    query: RoomQuery,
    deadline: Instant,
    keys: Box<Keys>,
    request: Request,
    decision: Result<Fulfillment, Refusal>,
    asked: Asked,
}

impl PendingRoom<'_> {
    /// What to look up.
    pub fn query(&self) -> &RoomQuery {
        &self.query
    }

    /// When to stop waiting for the lookup, and [`lapse`](Self::lapse).
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// The reply to send. `None` means that the lookup failed, which gives T99.
    pub fn answer(self, room: Option<Room>, rng: &mut (impl CryptoRng + ?Sized)) -> Reply {
        // A reply with a STREAM packet would let the sender go on without knowing.
        let Some(room) = room else {
            let origin = self.receiver.issuer.account().address();
            return plain_reject(Refusal::ROOM_UNKNOWN, Some(origin)).into();
        };
        let wants_to_pay = self.request.amount > 0 || self.asked.is_blocked;
        let closed = room.closed_because().filter(|_| wants_to_pay);
        let mut reply = self.reply(self.decision.and_then(|fulfillment| match closed {
            Some(_) => Err(Refusal::DECLINED),
            None => Ok(fulfillment),
        }));
        match closed {
            Some(reason) => reply.push_final_refusal(reason.as_str()),
            None => {
                // A probe names no stream, and is made on behalf of the first.
                let stream = self.asked.stream.unwrap_or(StreamId::new(1));
                push_room(
                    &mut reply,
                    self.request,
                    room,
                    [stream].into_iter(),
                    self.asked.is_blocked,
                );
            }
        }
        self.receiver.seal(&mut reply, &self.keys, rng)
    }

    /// The reply that says nothing of the room. A slow lookup must not fail a payment, and the
    /// verdicts still guard the limit.
    pub fn lapse(self, rng: &mut (impl CryptoRng + ?Sized)) -> Reply {
        self.receiver.seal(&mut self.reply(self.decision), &self.keys, rng)
    }

    fn reply(&self, decision: Result<Fulfillment, Refusal>) -> ReplyDraft<'_> {
        let greeting = self.asked.greeting.then(|| self.query.credentials_asset());
        self.receiver.reply(self.request, decision, greeting)
    }
}

impl fmt::Debug for PendingRoom<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingRoom").field("query", &self.query).finish_non_exhaustive()
    }
}
