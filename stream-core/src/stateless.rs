//! A receiver that remembers nothing between packets.

use core::fmt;

use ilpv4_packet::{Fulfillment, Prepare, Reply};
use rand_core::CryptoRng;

use crate::{
    CloseCode, Config, Error, Issuer, Now, ReceiptKey, Ticket, TicketId, Verdict,
    receive::{
        Refusal, ReplyDraft, Request,
        check::{self, MAX_RECEIPT_STREAM_ID},
        plain_reject, ticket_deadline,
    },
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

impl StatelessReceiver {
    /// Of `config`, only padding, the packet size and the ticket timeout apply.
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
        let account = self.issuer.account();
        let plainly =
            |refusal| Received::Reply(plain_reject(refusal, Some(account.address())).into());
        let grant = match self.issuer.redeem(&prepare.destination) {
            Ok(grant) => grant,
            Err(refusal) => return plainly(refusal),
        };
        let options = &grant.options;
        let (keys, mut scratch) = (Keys::derive(&grant.secret), Scratch::new());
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
                        deadline: ticket_deadline(now, prepare, &self.config.0),
                        serial: 0,
                    };
                    let ticket =
                        Ticket::new(id, prepare, &packet, shares, account.asset().clone(), &grant);
                    let greeting = asked.greeting.then(|| told_asset.clone());
                    return Received::Money(PendingMoney {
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
        let mut reply = self.reply(
            request,
            close.map_or(decision, |_| Err(Refusal::CLOSED)),
            asked.greeting.then_some(told_asset),
        );
        if let Some((code, message)) = close {
            reply.draft.push(Frame::ConnectionClose { code, message });
        }
        Received::Reply(self.seal(&mut reply, &keys, rng))
    }

    fn reply(
        &self,
        request: Request,
        decision: Result<Fulfillment, Refusal>,
        greeting: Option<&ilpv4_packet::Asset>,
    ) -> ReplyDraft<'_> {
        let mut reply =
            request.reply(decision, Some(self.issuer.account().address()), &self.config.0);
        if let Some(asset) = greeting {
            reply.push_asset(asset);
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

/// What a Prepare's frames ask for.
struct Asked {
    greeting: bool,
    close: bool,
    data: bool,
}

impl Asked {
    fn by(packet: &StreamPacket<'_>) -> Self {
        let mut asked = Self { greeting: check::is_greeting(packet), close: false, data: false };
        for frame in packet.frames() {
            match frame {
                Frame::ConnectionClose { .. } => asked.close = true,
                Frame::StreamData { data, .. } => asked.data |= !data.is_empty(),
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
    keys: Keys,
    fulfillment: Fulfillment,
    ticket: Ticket,
    receipts: Option<alloc::boxed::Box<ReceiptKey>>,
    greeting: Option<ilpv4_packet::Asset>,
}

impl PendingMoney<'_> {
    /// What there is to decide on.
    pub fn ticket(&self) -> &Ticket {
        &self.ticket
    }

    /// The reply to send. It is a Fulfill only for an accept before the ticket's deadline, so
    /// an application that has booked the money must look at what it gets.
    pub fn decide(self, now: Now, verdict: &Verdict, rng: &mut (impl CryptoRng + ?Sized)) -> Reply {
        let decision = match verdict {
            Verdict::Refuse(_) => Err(Refusal::DECLINED),
            Verdict::Replayed => Err(Refusal::REPLAYED),
            _ if verdict.is_accept() && now.instant < self.ticket.deadline() => {
                Ok(self.fulfillment)
            }
            _ => Err(Refusal::DEFERRED),
        };
        let request = Request { sequence: self.ticket.sequence, amount: self.ticket.amount };
        let mut reply = self.receiver.reply(request, decision, self.greeting.as_ref());
        if let Verdict::Refuse(reason) = verdict {
            reply.push_final_refusal(reason);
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
