//! An incoming Prepare's way through the connection.
//!
//! ```text
//! authenticated ──> frames applied ──> admitted ──────────────> committed, and a Fulfill
//!       │                 │               │  └─> held ──accept──^
//!       v                 v               v        └─ declined, or lapsed ─> a Reject
//!  a plain Reject   the connection    a Reject
//!                      closes
//! ```

mod accepted;
mod admit;
mod answer;
mod identity;
mod lookup;
mod replay;
mod tickets;

use alloc::{boxed::Box, collections::VecDeque, sync::Arc, vec::Vec};

use accepted::{Accepted, data_frames, is_memo};
use identity::{Identity, Sender};
use ilpv4_packet::{Condition, Prepare, Reply};
use lookup::{Lookup, Waiting};
use replay::{ReplayMemory, fingerprint, nonce_fingerprint};
use tickets::{Held, Tickets, memory_to_hold};

use super::{
    control::{Carrier, is_close, stream_of},
    endpoint::Endpoint,
    lifecycle::{ClosedBy, Phase, Stage},
    shared::Shared,
    side::Side,
};
use crate::{
    Error, Event, Instant, Limit, Now, ReplyToken, StreamId, Ticket, TicketId, Verdict,
    capacity::Purpose,
    receive::{Grant, ReceiptTotals, Request, Shares, check, reply_deadline},
    refusal::{Objection, Refusal},
    send::FIRST_SERVER_SEQUENCE,
    wire::{Frame, Scratch, StreamPacket, condition_of},
};

/// What [`handle_prepare`](crate::Connection::handle_prepare) did with a Prepare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a Prepare that was not taken has no reply yet"]
pub enum Handling {
    /// It will get exactly one reply from [`poll_reply`](crate::Connection::poll_reply).
    Taken,
    /// It starts a new connection under the same credentials. [`remove`](crate::Server::remove)
    /// this one from its server and route the Prepare again, but go on driving this one until
    /// [`Event::Finished`]. A client never says this.
    Reroute,
}

pub(super) struct Inbound {
    pub(super) grant: Grant,
    /// Whether money waits for the application's verdict.
    pub(super) approval: bool,
    pub(super) replies: VecDeque<(ReplyToken, Reply)>,
    /// Shared with the earlier and later connections of credentials that ask for receipts.
    pub(super) receipt_totals: Option<Arc<ReceiptTotals>>,
    tickets: Option<Box<Tickets>>,
    /// Only a server that looks up its room has one.
    lookup: Option<Box<Lookup>>,
    /// The money that tickets hold.
    held: u64,
    /// The conditions that were fulfilled last.
    replays: ReplayMemory,
    /// Of a client's latest packets with frames, if it can be sent to.
    own_nonces: Option<Box<ReplayMemory>>,
    /// Only a server has one, from its first Prepare on.
    client: Option<Identity>,
}

impl Inbound {
    pub(super) fn new(grant: Grant, approval: bool) -> Self {
        Self {
            grant,
            approval,
            replies: VecDeque::new(),
            receipt_totals: None,
            tickets: None,
            lookup: None,
            held: 0,
            replays: ReplayMemory::default(),
            own_nonces: None,
            client: None,
        }
    }

    pub(super) fn enable_lookup(&mut self) {
        self.lookup = Some(Box::default());
    }

    pub(super) fn open_tickets(&self) -> usize {
        self.tickets.as_ref().map_or(0, |tickets| tickets.count())
    }

    /// The ticket that lapses first.
    pub(super) fn first_ticket(&self) -> Option<TicketId> {
        self.tickets.as_ref()?.first()
    }

    pub(super) fn poll_ticket(&mut self) -> Option<Event> {
        let (token, ticket) = self.tickets.as_mut()?.announce()?;
        Some(Event::Ticket(token, ticket))
    }

    /// Remembers a Prepare of ours, in case a connector turns it round.
    pub(super) fn on_own_prepare(&mut self, endpoint: &mut Endpoint, prepare: &Prepare) {
        if prepare.amount == 0 && endpoint.side == Side::Client && endpoint.local.address.is_some()
        {
            let (len, lease) =
                (endpoint.config.0.replay_memory, &mut endpoint.streams.shared.lease);
            self.own_nonces.get_or_insert_default().insert(nonce_fingerprint(prepare), len, lease);
        }
    }

    /// Gives the server back what a finished connection still counts for.
    pub(super) fn on_finished(&mut self, endpoint: &mut Endpoint) {
        self.replays.clear(&mut endpoint.streams.shared.lease);
        endpoint.streams.shared.lease.on_finished();
    }

    pub(super) fn receive(
        &mut self,
        now: Now,
        endpoint: &mut Endpoint,
        token: ReplyToken,
        prepare: &Prepare,
    ) -> Handling {
        let mut scratch = Scratch::new();
        let refusal = match check::authenticate(endpoint.session.keys(), now, prepare, &mut scratch)
        {
            Err(refusal) => refusal,
            Ok(ref packet) if self.is_echo(endpoint, prepare, packet) => Refusal::UNREADABLE,
            Ok(ref packet) if self.take_copy(endpoint, token, prepare, packet) => {
                return Handling::Taken;
            }
            Ok(_) if endpoint.streams.shared.lease.is_server_closing() => Refusal::SHUTTING_DOWN,
            Ok(ref packet) => return self.take(now, endpoint, token, prepare, packet),
        };
        self.refuse_plainly(endpoint, token, refusal);
        Handling::Taken
    }

    /// Deals with a Prepare that repeats one which was paid or awaits its verdict, and returns
    /// whether it does. No other refusal may hide that a packet was paid, or its money would be
    /// sent again. Nor may a copy's Reject overtake the original's Fulfill.
    fn take_copy(
        &mut self,
        endpoint: &mut Endpoint,
        token: ReplyToken,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
    ) -> bool {
        let (condition, request) = (&prepare.condition, Request::of(prepare, packet));
        let was_paid = self.replays.contains(fingerprint(condition));
        let tickets = self.tickets.as_mut().filter(|it| !was_paid && it.is_pending(condition));
        // A connector can put any condition on a packet, to have it answered with its frames unread.
        if !was_paid && tickets.is_none()
            || condition_of(&endpoint.session.keys().fulfillment(&prepare.data)) != *condition
        {
            return false;
        }
        match tickets.map(|tickets| tickets.follow(condition, token, request)) {
            None => self.refuse(endpoint, token, request, Refusal::REPLAYED),
            Some(false) => {
                self.refuse_plainly(endpoint, token, Refusal::REPLAYED.at(Limit::Tickets))
            }
            Some(true) => {}
        }
        true
    }

    /// Our own Prepare decrypts too, if a connector turns it round. A server knows its own by
    /// their sequence. Other servers count from 1 as a client does, so a client goes by nonces.
    fn is_echo(&self, endpoint: &Endpoint, prepare: &Prepare, packet: &StreamPacket<'_>) -> bool {
        match endpoint.side {
            Side::Server => (FIRST_SERVER_SEQUENCE..endpoint.session.next_sequence())
                .contains(&packet.sequence()),
            Side::Client => {
                self.own_nonces.as_ref().is_some_and(|own| own.contains(nonce_fingerprint(prepare)))
            }
        }
    }

    /// Takes a Prepare that is known to be the peer's.
    fn take(
        &mut self,
        now: Now,
        endpoint: &mut Endpoint,
        token: ReplyToken,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
    ) -> Handling {
        match self.identify(now, endpoint, prepare, packet) {
            Sender::Client => {}
            Sender::Newcomer => {
                // Nobody is left to tell of the close, and lingering would keep out the successor.
                endpoint.stop_telling_peer();
                endpoint.session.stop_draining();
                return Handling::Reroute;
            }
            Sender::Stranger => {
                self.dismiss(endpoint, token, Request::of(prepare, packet));
                return Handling::Taken;
            }
            Sender::Unclear => {
                self.refuse_plainly(
                    endpoint,
                    token,
                    Refusal::for_now("the credentials are in use"),
                );
                return Handling::Taken;
            }
        }
        if !endpoint.has_ended() {
            endpoint.timers.on_heard(now.instant);
            match self.process(now, endpoint, token, prepare, packet) {
                Ok(()) => return Handling::Taken,
                Err(error) => endpoint.end(now.instant, Some(error), ClosedBy::Us),
            }
        }
        self.refuse(endpoint, token, Request::of(prepare, packet), Refusal::CLOSED);
        if packet.frames().iter().any(|frame| matches!(frame, Frame::ConnectionClose { .. })) {
            endpoint.stop_telling_peer();
        }
        Handling::Taken
    }

    /// Credentials may be used again: after a close, or by a client that has lost its state. A
    /// newcomer ends this connection.
    fn identify(
        &mut self,
        now: Now,
        endpoint: &mut Endpoint,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
    ) -> Sender {
        if endpoint.side == Side::Client {
            return Sender::Client;
        }
        if let Phase::Ended(end) = &endpoint.phase {
            let is_vacant =
                check::is_greeting(packet) || !end.is_news_to_peer || end.stage == Stage::Finished;
            return if is_vacant { Sender::Newcomer } else { Sender::Client };
        }
        let has_carried_data = endpoint.streams.shared.has_carried_data;
        // Money needs no fresh start, and some senders give every packet the same sequence.
        let has_history = has_carried_data || endpoint.peer.address.is_some();
        let client = self.client.get_or_insert_with(|| Identity::new(prepare, packet));
        match client.identify(prepare, packet, has_carried_data) {
            Sender::Newcomer if has_history => {
                endpoint.end(now.instant, Some(Error::PeerRestarted), ClosedBy::Peer);
                Sender::Newcomer
            }
            Sender::Newcomer => {
                *client = Identity::new(prepare, packet);
                client.identify(prepare, packet, has_carried_data)
            }
            // A late greeting may have passed for a newcomer's, so whoever writes first is the
            // client. But the memo may be the late one.
            Sender::Stranger if !has_history && is_memo(prepare, packet) => {
                match client.challenge(prepare.expires_at) {
                    Sender::Newcomer => {
                        *client = Identity::new(prepare, packet);
                        Sender::Client
                    }
                    unclear => unclear,
                }
            }
            Sender::Stranger => {
                let is_harmless = |frame: &Frame<'_>| match frame {
                    Frame::StreamMoney { .. } => true,
                    Frame::StreamData { .. } => false,
                    // What a sender of money alone says of itself changes nothing.
                    Frame::StreamMaxMoney { receive_max: 0, .. } => true,
                    _ => !has_history && !is_close(frame),
                };
                if packet.frames().iter().all(is_harmless) {
                    Sender::Client
                } else {
                    Sender::Stranger
                }
            }
            sender => sender,
        }
    }

    /// An error closes the connection, and leaves the reply to the caller.
    fn process(
        &mut self,
        now: Now,
        endpoint: &mut Endpoint,
        token: ReplyToken,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
    ) -> Result<(), Error> {
        if self.grant.options.has_expired(now.wall) {
            return Err(Error::CredentialsExpired);
        }
        if self.client.as_ref().is_some_and(Identity::is_continuing) {
            endpoint.streams.ids.on_continued();
        }
        let request = Request::of(prepare, packet);
        if !endpoint.streams.can_afford(packet.frames().iter().filter_map(stream_of)) {
            self.refuse(endpoint, token, request, Refusal::NO_MEMORY);
            return Ok(());
        }
        let asked = admit::take_frames(now.instant, endpoint, packet)?;
        let has_close = asked.has_close;
        let admitted = match self.admit(endpoint, prepare, packet, &asked) {
            Ok(admitted) => Ok(admitted),
            Err(Objection::Reject(refusal)) => Err(refusal),
            Err(Objection::Close(error)) => return Err(error),
        };
        match admitted {
            _ if self.should_look_up(request, admitted.as_ref().err(), &asked) => {
                let deadline = reply_deadline(now, prepare, endpoint.config.0.lookup_timeout);
                let decision = admitted.map(|(fulfillment, _)| fulfillment);
                self.await_room(endpoint, Waiting { token, request, decision, asked, deadline });
            }
            Ok((fulfillment, shares)) => {
                let condition = prepare.condition;
                if self.approval && prepare.amount > 0 {
                    let accepted = Accepted { request, condition, fulfillment, shares, asked };
                    self.hold(now, endpoint, token, prepare, packet, accepted);
                } else {
                    self.credit(
                        endpoint,
                        (request.amount, &condition),
                        &shares,
                        data_frames(packet),
                    );
                    self.answer(
                        endpoint,
                        token,
                        request,
                        Ok((fulfillment, &shares)),
                        &asked,
                        Some(&Verdict::Accept),
                    );
                }
            }
            Err(refusal) => self.answer(endpoint, token, request, Err(refusal), &asked, None),
        }
        if has_close {
            endpoint.apply_closes(
                now.instant,
                packet.frames(),
                Carrier::Prepare(packet.sequence()),
            );
        }
        Ok(())
    }

    /// Sets the money aside within every limit, so that an accept cannot fail.
    fn hold(
        &mut self,
        now: Now,
        endpoint: &mut Endpoint,
        token: ReplyToken,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
        accepted: Accepted,
    ) {
        self.held += prepare.amount;
        for share in &accepted.shares.0 {
            endpoint.streams.with(share.stream, |stream, _, _| stream.money.hold(share.amount));
        }
        let data: Vec<_> = data_frames(packet)
            .map(|(stream, offset, bytes)| (stream, offset, bytes.to_vec()))
            .collect();
        let tickets = self.tickets.get_or_insert_default();
        let id = tickets.next_id(reply_deadline(now, prepare, endpoint.config.0.ticket_timeout));
        let ticket = Ticket::new(
            id,
            prepare,
            packet,
            accepted.shares.clone(),
            endpoint.local.asset.clone(),
            &self.grant,
        );
        let memory = memory_to_hold(packet);
        let held = Held { token, packet: accepted, data, memory, repeats: Vec::new() };
        for id in held.streams() {
            endpoint.streams.with(id, |stream, _, _| stream.tickets += 1);
        }
        tickets.insert(ticket, held);
        let lease = &mut endpoint.streams.shared.lease;
        lease.resize(Purpose::Buffers, 0, memory);
        lease.set_open_tickets(tickets.count());
        lease.on_money();
    }

    /// Returns whether the ticket was open.
    pub(super) fn resolve(
        &mut self,
        now: Instant,
        endpoint: &mut Endpoint,
        id: TicketId,
        verdict: &Verdict,
    ) -> bool {
        let Some(held) = self.tickets.as_mut().and_then(|tickets| tickets.take(id)) else {
            return false;
        };
        let &Held { token, ref packet, ref data, memory, ref repeats } = &held;
        self.held -= packet.request.amount;
        endpoint.streams.shared.lease.resize(Purpose::Buffers, memory, 0);
        endpoint.streams.shared.lease.set_open_tickets(self.open_tickets());
        for share in &packet.shares.0 {
            endpoint.streams.with(share.stream, |stream, _, _| stream.money.release(share.amount));
        }
        if let Some(reason) = verdict.final_refusal() {
            endpoint.end(now, Some(Error::Aborted(reason.into())), ClosedBy::Us);
        }
        let refusal = verdict.refusal(packet.request);
        if verdict.is_accept() {
            let data = data.iter().map(|(stream, offset, bytes)| (*stream, *offset, &bytes[..]));
            self.credit(endpoint, (packet.request.amount, &packet.condition), &packet.shares, data);
            let decision = Ok((packet.fulfillment, &packet.shares));
            self.answer(endpoint, token, packet.request, decision, &packet.asked, Some(verdict));
        } else {
            self.answer(
                endpoint,
                token,
                packet.request,
                Err(refusal),
                &packet.asked,
                Some(verdict),
            );
        }
        if let Some(lookup) = &mut self.lookup {
            lookup.room = verdict.room().or(lookup.room);
        }
        for &(token, request) in repeats {
            self.refuse(endpoint, token, request, refusal);
        }
        for id in held.streams() {
            endpoint.streams.with(id, |stream, _, _| stream.tickets -= 1);
        }
        true
    }

    /// Takes a packet's money and data. Nothing here can fail, so after an accept there is always
    /// a Fulfill.
    fn credit<'a>(
        &mut self,
        endpoint: &mut Endpoint,
        (amount, condition): (u64, &Condition),
        shares: &Shares,
        data: impl Iterator<Item = (StreamId, u64, &'a [u8])>,
    ) {
        if amount > 0 {
            let Shared { totals, lease, .. } = &mut endpoint.streams.shared;
            totals.received += amount;
            lease.on_money();
            if let Some(lookup) = &mut self.lookup {
                lookup.room = lookup.room.map(|room| room.after(amount));
            }
            self.replays.insert(fingerprint(condition), endpoint.config.0.replay_memory, lease);
        }
        for share in &shares.0 {
            endpoint.streams.with(share.stream, |stream, _, _| stream.money.credit(share.amount));
            self.receipt_totals.iter().for_each(|totals| totals.add(share.stream, share.amount));
        }
        for (id, offset, bytes) in data {
            endpoint.streams.with(id, |stream, _, _| stream.insert_data(offset, bytes));
        }
    }
}
