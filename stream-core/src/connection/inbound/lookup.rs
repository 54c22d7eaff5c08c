//! Replies that wait until the application has looked up the connection's room.
//!
//! ```text
//! Idle ──a greeting, a probe or a blocked sender──> Due ──polled──> Asked ──answered──> Idle
//! ```
//!
//! A packet's frames take effect at once, and only its reply waits. Such a packet carries neither
//! money to take nor data, so any reply to it is safe.

use alloc::{boxed::Box, vec::Vec};

use ilpv4_packet::Fulfillment;

use super::{Inbound, accepted::Asked};
use crate::{
    Error, Event, Instant, ReplyToken, Room, RoomQuery,
    capacity::{Need, Purpose},
    connection::{endpoint::Endpoint, lifecycle::ClosedBy},
    receive::{Request, Shares},
    refusal::Refusal,
};

/// The most replies that wait on one connection: a sender's rounds of probes, for the longest wait.
const MAX_WAITING: usize = 64;
/// A packet that names more streams is answered with the room that is known.
const MAX_MENTIONS: usize = 8;
/// What a waiting reply counts for in the server's memory budget.
const WAITING_COST: usize = 384;

#[derive(Default)]
pub(super) struct Lookup {
    /// The application's last word, less what has arrived since.
    pub(super) room: Option<Room>,
    state: State,
    waiting: Vec<Waiting>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Idle,
    Due,
    Asked,
}

pub(super) struct Waiting {
    pub(super) token: ReplyToken,
    pub(super) request: Request,
    pub(super) decision: Result<Fulfillment, Refusal>,
    pub(super) asked: Asked,
    pub(super) deadline: Instant,
}

impl Inbound {
    pub(super) fn room(&self) -> Option<Room> {
        self.lookup.as_ref()?.room
    }

    /// Whether the reply to a packet should have fresh news of the room.
    pub(super) fn should_look_up(
        &self,
        request: Request,
        refusal: Option<&Refusal>,
        asked: &Asked,
    ) -> bool {
        let Some(lookup) = &self.lookup else { return false };
        let wants_room = match refusal {
            None if request.amount > 0 || asked.has_data => false,
            None => asked.greeting || asked.is_blocked || lookup.room.is_none(),
            Some(&refusal) => matches!(
                refusal,
                Refusal::UNFULFILLABLE | Refusal::BELOW_MINIMUM | Refusal::ROOM_UNKNOWN
            ),
        };
        wants_room && !asked.has_close && asked.mentions.len() <= MAX_MENTIONS
    }

    pub(super) fn await_room(&mut self, endpoint: &mut Endpoint, reply: Waiting) {
        let (lookup, lease) =
            (self.lookup.get_or_insert_default(), &mut endpoint.streams.shared.lease);
        if lookup.state == State::Idle {
            lookup.state = State::Due;
        }
        // The first one is part of what a connection costs, so that money flows on a full server.
        let is_affordable = lookup.waiting.is_empty()
            || WAITING_COST <= lease.room(Purpose::Buffers, Need::Essential);
        if lookup.waiting.len() >= MAX_WAITING || !is_affordable {
            return self.refuse_plainly(endpoint, reply.token, Refusal::ROOM_UNKNOWN);
        }
        lease.resize(Purpose::Buffers, 0, WAITING_COST);
        lookup.waiting.push(reply);
    }

    pub(in crate::connection) fn poll_room_query(&mut self, endpoint: &Endpoint) -> Option<Event> {
        let lookup = self.lookup.as_mut().filter(|lookup| lookup.state == State::Due)?;
        lookup.state = State::Asked;
        Some(Event::RoomQuery(Box::new(RoomQuery::new(&self.grant, &endpoint.local.asset))))
    }

    pub(in crate::connection) fn room_deadline(&self) -> Option<Instant> {
        self.lookup.as_ref()?.waiting.iter().map(|reply| reply.deadline).min()
    }

    /// `None` means that the lookup failed.
    pub(in crate::connection) fn on_room(
        &mut self,
        now: Instant,
        endpoint: &mut Endpoint,
        room: Option<Room>,
    ) {
        let Some(lookup) = &mut self.lookup else { return };
        // With no hook, nobody but this connection may be counting its money.
        let counted = if self.approval { 0 } else { endpoint.streams.shared.totals.received };
        lookup.room = room.map(|room| room.with_at_least(counted)).or(lookup.room);
        lookup.state = State::Idle;
        let wants_to_pay = |reply: &Waiting| reply.request.amount > 0 || reply.asked.is_blocked;
        if let Some(reason) = room.and_then(Room::closed_because)
            && lookup.waiting.iter().any(wants_to_pay)
        {
            endpoint.end(now, Some(Error::Aborted(reason.as_str().into())), ClosedBy::Us);
        }
        for reply in self.take_waiting(endpoint, |_| true) {
            match room {
                // A reply with a STREAM packet would let the sender go on without knowing.
                None => self.refuse_plainly(endpoint, reply.token, Refusal::ROOM_UNKNOWN),
                Some(_) => self.send_waiting(endpoint, reply),
            }
        }
    }

    /// Sends the replies that can wait no longer, with the room that is known. A slow lookup must
    /// not fail a payment, and the hook still guards the limit.
    pub(in crate::connection) fn stop_awaiting_room(
        &mut self,
        now: Instant,
        endpoint: &mut Endpoint,
    ) {
        let has_ended = endpoint.has_ended();
        for reply in self.take_waiting(endpoint, |reply| has_ended || reply.deadline <= now) {
            self.send_waiting(endpoint, reply);
        }
    }

    fn take_waiting(
        &mut self,
        endpoint: &mut Endpoint,
        is_due: impl Fn(&Waiting) -> bool,
    ) -> Vec<Waiting> {
        let Some(lookup) = &mut self.lookup else { return Vec::new() };
        let due: Vec<_> = lookup.waiting.extract_if(.., |reply| is_due(reply)).collect();
        lookup.waiting.shrink_to_fit();
        endpoint.streams.shared.lease.resize(Purpose::Buffers, due.len() * WAITING_COST, 0);
        due
    }

    fn send_waiting(&mut self, endpoint: &mut Endpoint, reply: Waiting) {
        let Waiting { token, request, decision, asked, .. } = reply;
        // Unlike a ticket, it has no encryption set aside for it.
        let can_fulfil =
            !endpoint.has_ended() && endpoint.session.packets_left(self.open_tickets()) > 0;
        let no_shares = Shares::default();
        let decision = match decision {
            Ok(fulfillment) if can_fulfil => Ok((fulfillment, &no_shares)),
            Ok(_) => Err(Refusal::CLOSED),
            Err(refusal) => Err(refusal),
        };
        self.answer(endpoint, token, request, decision, &asked, None);
    }
}
