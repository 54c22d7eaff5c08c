//! Packets with money that await the application's decision.

use alloc::{
    boxed::Box,
    collections::{BTreeMap, VecDeque},
    vec::Vec,
};

use ilpv4_packet::Condition;

use super::accepted::{Accepted, data_frames};
use crate::{
    Instant, Limit, ReplyToken, StreamId, Ticket, TicketId, receive::Request, refusal::Refusal,
    wire::StreamPacket,
};

/// The most copies of pending Prepares that wait for their originals, on one connection. They
/// have a limit of their own, so that a full table of tickets never lets a copy overtake.
const MAX_REPEATS: usize = 1024;

pub(super) const TOO_MANY_TICKETS: Refusal =
    Refusal::for_now("too many packets await the application").at(Limit::Tickets);

/// What a ticket keeps of its packet beyond its own fixed size. Plain money takes nothing, so that
/// it flows however short of memory the server is.
pub(super) fn memory_to_hold(packet: &StreamPacket<'_>) -> usize {
    /// What a frame can leave in a ticket's lists of streams, shares and data.
    const FRAME_COST: usize = 128;
    /// The most frames that other senders put beside one stream's money.
    const FREE_FRAMES: usize = 8;
    let data: usize = data_frames(packet).map(|(.., bytes)| bytes.len()).sum();
    // The application's ticket has a copy of the data too.
    2 * data + FRAME_COST * packet.frames().len().saturating_sub(FREE_FRAMES)
}

/// All that is needed to commit a packet later.
pub(super) struct Held {
    pub(super) token: ReplyToken,
    pub(super) packet: Accepted,
    pub(super) data: Vec<(StreamId, u64, Vec<u8>)>,
    /// What it counts for in the server's memory budget.
    pub(super) memory: usize,
    /// Copies of the Prepare, which are answered after it.
    pub(super) repeats: Vec<(ReplyToken, Request)>,
}

impl Held {
    /// The streams that must outlive it, once for each thing that it holds for them.
    pub(super) fn streams(&self) -> impl Iterator<Item = StreamId> {
        let paid = self.packet.shares.0.iter().map(|share| share.stream);
        paid.chain(self.data.iter().map(|(stream, ..)| *stream))
    }
}

#[derive(Default)]
pub(super) struct Tickets {
    open: BTreeMap<TicketId, Held>,
    by_condition: BTreeMap<Condition, TicketId>,
    unannounced: VecDeque<Box<Ticket>>,
    repeats: usize,
    next_serial: u64,
}

impl Tickets {
    /// The Prepares that wait, copies included.
    pub(super) fn count(&self) -> usize {
        self.open.len() + self.repeats
    }

    pub(super) fn is_full(&self, limit: usize) -> bool {
        self.open.len().max(self.unannounced.len()) >= limit
    }

    pub(super) fn next_id(&mut self, deadline: Instant) -> TicketId {
        self.next_serial += 1;
        TicketId { deadline, serial: self.next_serial }
    }

    pub(super) fn insert(&mut self, ticket: Ticket, held: Held) {
        self.by_condition.insert(ticket.condition, ticket.id);
        self.open.insert(ticket.id, held);
        self.unannounced.push_back(Box::new(ticket));
    }

    pub(super) fn is_pending(&self, condition: &Condition) -> bool {
        self.by_condition.contains_key(condition)
    }

    /// Queues a copy behind the open ticket with its condition. Returns whether there was room.
    pub(super) fn follow(
        &mut self,
        condition: &Condition,
        token: ReplyToken,
        request: Request,
    ) -> bool {
        let held = self.by_condition.get(condition).and_then(|id| self.open.get_mut(id));
        let Some(held) = held.filter(|_| self.repeats < MAX_REPEATS) else { return false };
        held.repeats.push((token, request));
        self.repeats += 1;
        true
    }

    pub(super) fn take(&mut self, id: TicketId) -> Option<Held> {
        let held = self.open.remove(&id)?;
        self.by_condition.remove(&held.packet.condition);
        self.repeats -= held.repeats.len();
        Some(held)
    }

    /// The ticket that lapses first.
    pub(super) fn first(&self) -> Option<TicketId> {
        self.open.keys().next().copied()
    }

    pub(super) fn announce(&mut self) -> Option<(ReplyToken, Box<Ticket>)> {
        core::iter::from_fn(|| self.unannounced.pop_front())
            .find_map(|ticket| Some((self.open.get(&ticket.id)?.token, ticket)))
    }
}
