//! The Prepares that have left and are not yet resolved.
//!
//! ```text
//! sent ──> in flight ──────────────> resolved   a reply, or proof that it never left
//!              │                       ^ ^
//!              ├──> questioned ────────┘ │      the receiver's books know of it
//!              v        │                │
//!          in doubt <───┘ ───────────────┘      a late reply, or the application's settlement
//! ```

use alloc::collections::{BTreeMap, VecDeque};

use ilpv4_packet::{Fulfillment, Timestamp};

use super::plan::Portion;
use crate::{Doubt, Instant, PrepareId, ReceiverSays, wire::condition_of};

/// Money and frames are throttled apart, so that a path that has run dry still carries data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// Packets with an amount, probes among them.
    Money,
    /// Packets with an amount of zero.
    Frames,
}

impl Lane {
    pub(crate) const BOTH: [Self; 2] = [Self::Money, Self::Frames];
}

/// What a Prepare is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PacketKind {
    /// Nobody can fulfil it. It only shows what would arrive.
    Probe {
        amount: u64,
        round: u32,
    },
    Money(Portion),
    /// Stream data, and perhaps control frames beside it.
    Data,
    Control,
    Greeting,
    Goodbye,
    /// It asks the receiver about packets in doubt, and its failure is nobody's setback.
    Query,
}

impl PacketKind {
    pub(crate) fn lane(self) -> Lane {
        match self {
            Self::Probe { .. } | Self::Money(_) => Lane::Money,
            Self::Data | Self::Control | Self::Greeting | Self::Goodbye | Self::Query => {
                Lane::Frames
            }
        }
    }

    pub(super) fn amount(self) -> u64 {
        match self {
            Self::Probe { amount, .. } | Self::Money(Portion { amount, .. }) => amount,
            Self::Data | Self::Control | Self::Greeting | Self::Goodbye | Self::Query => 0,
        }
    }

    pub(super) fn is_probe(self) -> bool {
        matches!(self, Self::Probe { .. })
    }
}

/// How a Prepare that is not resolved counts. Only one with money is kept once it is lost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    InFlight,
    /// It is lost, and the receiver is being asked. Its owner still counts it as in flight.
    Questioned,
    InDoubt(Option<ReceiverSays>),
}

/// A Prepare that has left. `P` is what its owner needs to credit or resend its contents.
#[derive(Clone)]
pub(super) struct SentPacket<P> {
    pub(super) sequence: u64,
    pub(super) sent_at: Instant,
    pub(super) kind: PacketKind,
    /// The one that a genuine Fulfill has. Comparing it saves hashing the reply's.
    pub(super) fulfillment: Fulfillment,
    pub(super) expires_at: Timestamp,
    pub(super) standing: Standing,
    pub(super) payload: P,
}

pub(super) struct SentPackets<P> {
    /// In order of sequence, and so of expiry.
    in_flight: VecDeque<SentPacket<P>>,
    /// How many of them are in each lane.
    lane_counts: [u16; 2],
    /// Those that are questioned too.
    in_doubt: BTreeMap<u64, SentPacket<P>>,
}

impl<P> SentPackets<P> {
    pub(super) fn new() -> Self {
        Self { in_flight: VecDeque::new(), lane_counts: [0; 2], in_doubt: BTreeMap::new() }
    }

    pub(super) fn in_flight(&self) -> &VecDeque<SentPacket<P>> {
        &self.in_flight
    }

    pub(super) fn count_in(&self, lane: Lane) -> usize {
        self.lane_counts[lane as usize].into()
    }

    /// Whether a stall of `lane`, which has been failing `since` then, must wait for a reply.
    /// Probes and greetings are repeated without waiting, so only the earliest are waited for.
    pub(super) fn holds_off_stall(&self, lane: Lane, since: Instant) -> bool {
        self.in_flight.iter().filter(|packet| packet.kind.lane() == lane).any(|packet| {
            matches!(packet.kind, PacketKind::Money(_) | PacketKind::Data | PacketKind::Control)
                || packet.sent_at < since
        })
    }

    pub(super) fn doubt_count(&self) -> usize {
        self.in_doubt.len()
    }

    pub(super) fn push(&mut self, packet: SentPacket<P>) {
        self.lane_counts[packet.kind.lane() as usize] += 1;
        self.in_flight.push_back(packet);
    }

    /// Takes out a packet that is in flight or in doubt.
    pub(super) fn take(&mut self, id: PrepareId) -> Option<SentPacket<P>> {
        // Replies mostly come in order, which needs no search.
        if self.in_flight.front().is_some_and(|packet| packet.sequence == id.0) {
            return self.take_oldest();
        }
        match self.in_flight.binary_search_by_key(&id.0, |packet| packet.sequence) {
            Ok(index) => self
                .in_flight
                .remove(index)
                .inspect(|it| self.lane_counts[it.kind.lane() as usize] -= 1),
            Err(_) => self.in_doubt.remove(&id.0),
        }
    }

    pub(super) fn take_oldest(&mut self) -> Option<SentPacket<P>> {
        self.in_flight.pop_front().inspect(|it| self.lane_counts[it.kind.lane() as usize] -= 1)
    }

    pub(super) fn take_doubt(&mut self, id: PrepareId) -> Option<SentPacket<P>> {
        self.in_doubt.get(&id.0).filter(|packet| packet.standing != Standing::Questioned)?;
        self.in_doubt.remove(&id.0)
    }

    /// Keeps a lost packet for a late reply or a settlement.
    pub(super) fn put_in_doubt(&mut self, packet: SentPacket<P>, standing: Standing) {
        self.in_doubt.insert(packet.sequence, SentPacket { standing, ..packet });
    }

    pub(super) fn doubts(&self) -> impl Iterator<Item = (Doubt, &P)> {
        self.in_doubt.values().filter_map(|packet| {
            let (PacketKind::Money(portion), Standing::InDoubt(receiver_says)) =
                (packet.kind, packet.standing)
            else {
                return None;
            };
            let (id, condition) = (PrepareId(packet.sequence), condition_of(&packet.fulfillment));
            let (amount, min_delivery) = (portion.amount, portion.minimum);
            Some((Doubt { id, amount, min_delivery, condition, receiver_says }, &packet.payload))
        })
    }

    pub(super) fn trim(&mut self) {
        self.in_flight.shrink_to_fit();
    }
}
