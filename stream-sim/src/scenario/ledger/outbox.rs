//! What one end has sent: money rules 1, 2, 3, 6 and 9.

use std::{collections::BTreeMap, time::Duration};

use ilp_stream_core::{
    Connection, Outcome, PrepareId, Ratio, Receipt, Settlement, StreamId, Totals,
    packet::{Condition, PacketType, Prepare, Reply},
    wire::{Frame, Keys, StreamPacket, condition_of},
};

use crate::{
    PacketNumber,
    record::is_replay,
    scenario::{Check, terms::Terms},
};

/// How long after its expiry a silent Prepare may still count as in flight.
const GRACE: Duration = Duration::from_secs(1);
/// No money may leave after this many unreadable Fulfills in a row.
const UNREADABLE_RUN: u32 = 8;

/// What became of a Prepare's money, as far as its sender was told.
#[derive(Clone, Copy)]
enum Landing {
    Unpaid,
    Stated(u64),
    /// It was paid, and nobody said what arrived.
    Unstated,
}

struct Flight {
    packet: PacketNumber,
    condition: Condition,
    overdue_at: Duration,
    has_data: bool,
    money: Option<Money>,
}

#[derive(Clone, Copy)]
struct Money {
    stream: StreamId,
    amount: u64,
    minimum: u64,
    rounds_down: bool,
}

/// The outgoing money of a stream, or of all together.
#[derive(Clone, Copy, Default)]
pub(in crate::scenario) struct Spending {
    pub(in crate::scenario) sent: u64,
    pub(in crate::scenario) delivered: u64,
    pub(in crate::scenario) assumed: u64,
    /// In flight or in doubt.
    pub(in crate::scenario) unsettled: u64,
    /// What the application has allowed.
    pub(in crate::scenario) budget: u64,
    /// One for each pay, less the packets that have rounded down and were not rejected.
    pub(in crate::scenario) roundings_left: u64,
    /// The highest total of the receipts that came back.
    pub(in crate::scenario) best_receipt: Option<u64>,
}

pub(in crate::scenario) struct Outbox {
    expiry: Duration,
    max_in_flight: usize,
    pub(super) known_floor: Option<Ratio>,
    floor: Option<Ratio>,
    last_id: Option<PrepareId>,
    open: BTreeMap<PrepareId, Flight>,
    in_doubt: BTreeMap<PrepareId, Flight>,
    doubted: u64,
    /// How long a receiver is asked about a lost packet, and when that ends once it has begun.
    asking: (Duration, Option<Duration>),
    pub(in crate::scenario) total: Spending,
    streams: BTreeMap<StreamId, Spending>,
    pub(in crate::scenario) was_answered: bool,
    unreadable_run: u32,
    /// Whether a packet delivered less than its minimum, or a run of replies was unreadable.
    pub(in crate::scenario) must_stop: bool,
}

impl Outbox {
    pub(super) fn new(terms: &Terms) -> Self {
        Self {
            expiry: terms.expiry,
            max_in_flight: terms.max_in_flight,
            known_floor: terms.known_floor,
            floor: None,
            last_id: None,
            open: BTreeMap::new(),
            in_doubt: BTreeMap::new(),
            doubted: 0,
            asking: (terms.stall / 2, None),
            total: Spending::default(),
            streams: BTreeMap::new(),
            was_answered: false,
            unreadable_run: 0,
            must_stop: false,
        }
    }

    pub(in crate::scenario) fn stream(&mut self, id: StreamId) -> &mut Spending {
        self.streams.entry(id).or_default()
    }

    pub(super) fn stream_count(&self) -> usize {
        self.streams.len()
    }

    /// Starts from what earlier attempts at a payment came to.
    pub(in crate::scenario) fn resume(&mut self, stream: StreamId, earlier: Totals) {
        self.total = Spending {
            sent: earlier.sent,
            delivered: earlier.delivered,
            assumed: earlier.assumed,
            unsettled: earlier.in_flight + earlier.in_doubt,
            ..Spending::default()
        };
        self.streams.insert(stream, self.total);
    }

    pub(super) fn on_sent(
        &mut self,
        now: Duration,
        keys: &Keys,
        (packet, id): (PacketNumber, PrepareId),
        prepare: &Prepare,
        floor: Option<Ratio>,
    ) -> Check {
        let plaintext = keys.open(&prepare.data).unwrap_or_default();
        let contents = StreamPacket::decode(&plaintext)
            .map_err(|error| format!("encryption: {packet} cannot be read: {error}"))?;
        let is_new = self.last_id.replace(id) < Some(id) && contents.sequence() == id.sequence();
        ensure!(is_new, "sequence: {packet} does not have a new one");

        let has = |wanted: fn(&Frame<'_>) -> bool| contents.frames().iter().any(wanted);
        if self.open.len() >= self.max_in_flight
            && !has(|it| matches!(it, Frame::ConnectionClose { .. }))
        {
            let awaited = self.open.values().filter(|flight| now < flight.overdue_at).count();
            ensure!(awaited < self.max_in_flight, "buffers: {packet} exceeds the limit in flight");
        }
        let is_money = prepare.amount > 0
            && condition_of(&keys.fulfillment(&prepare.data)) == prepare.condition;
        let money = is_money.then(|| self.spend(prepare.amount, &contents, floor)).transpose()?;
        let (condition, overdue_at) = (prepare.condition, now + self.expiry + GRACE);
        let has_data = has(|it| matches!(it, Frame::StreamData { .. }));
        self.open.insert(id, Flight { packet, condition, overdue_at, has_data, money });
        Ok(())
    }

    fn spend(
        &mut self,
        amount: u64,
        contents: &StreamPacket<'_>,
        floor: Option<Ratio>,
    ) -> Check<Money> {
        let stream = contents.frames().iter().find_map(|frame| match *frame {
            Frame::StreamMoney { stream, .. } => Some(stream),
            _ => None,
        });
        ensure!(!self.must_stop, "rule 9: money left after the sender had cause to stop");
        let stream = stream.ok_or("rule 4: money names no stream")?;
        let floor = floor.ok_or("rule 6: money left before there was a floor")?;
        ensure!(*self.floor.get_or_insert(floor) == floor, "rule 6: the floor moved to {floor}");
        let expected = self.known_floor.unwrap_or(floor);
        ensure!(
            floor == expected,
            "rule 6: the floor is {floor}, and the settings make it {expected}"
        );

        let minimum = contents.amount();
        let rounds_down = minimum < floor.mul_ceil(amount);
        let spending = self.stream(stream);
        ensure!(
            minimum >= floor.mul_floor(amount).max(1)
                && (!rounds_down || spending.roundings_left > 0),
            "rule 6: {amount} may be fulfilled for {minimum}, below the floor of {floor}"
        );
        spending.roundings_left -= u64::from(rounds_down);
        spending.unsettled += amount;
        let Spending { sent, unsettled, budget, .. } = *spending;
        ensure!(
            sent + unsettled <= budget,
            "rule 1: stream {stream} has {sent} sent and {unsettled} out, over its budget of {budget}"
        );
        self.total.unsettled += amount;
        Ok(Money { stream, amount, minimum, rounds_down })
    }

    /// Returns whether it was a valid Fulfill for money or bytes.
    pub(super) fn on_heard(&mut self, keys: &Keys, id: PrepareId, outcome: &Outcome) -> bool {
        let Some(flight) = self.take(id) else { return false };
        let reply = if let Outcome::Reply(reply) = outcome { Some(reply) } else { None };
        let is_paid = matches!(reply, Some(Reply::Fulfill(it)) if condition_of(&it.fulfillment) == flight.condition);
        let is_replay =
            flight.money.is_some() && matches!(reply, Some(Reply::Reject(it)) if is_replay(it));
        let is_unclear = matches!(outcome, Outcome::Lost(_) | Outcome::Reply(Reply::Fulfill(_)));
        if !is_paid && is_unclear || is_replay {
            self.doubt(id, flight);
            return false;
        }
        let plaintext = reply.and_then(|reply| keys.open(reply.data())).unwrap_or_default();
        let expected = if is_paid { PacketType::Fulfill } else { PacketType::Reject };
        let contents = StreamPacket::decode(&plaintext)
            .ok()
            .filter(|it| it.packet_type() == expected && it.sequence() == id.sequence());
        self.was_answered |= contents.is_some();
        let Some(money) = flight.money else { return is_paid && flight.has_data };
        for frame in contents.iter().flat_map(StreamPacket::frames) {
            if let Frame::StreamReceipt { receipt, .. } = frame {
                let best = &mut self.stream(money.stream).best_receipt;
                *best = Receipt::decode(receipt).ok().map(|receipt| receipt.total()).max(*best);
            }
        }
        if is_paid {
            self.unreadable_run = if contents.is_some() { 0 } else { self.unreadable_run + 1 };
            self.must_stop |= self.unreadable_run >= UNREADABLE_RUN;
        }
        let paid = contents.map_or(Landing::Unstated, |it| Landing::Stated(it.amount()));
        self.land(money, if is_paid { paid } else { Landing::Unpaid });
        is_paid
    }

    fn take(&mut self, id: PrepareId) -> Option<Flight> {
        self.open.remove(&id).or_else(|| {
            let flight = self.in_doubt.remove(&id)?;
            self.doubted -= flight.money?.amount;
            Some(flight)
        })
    }

    fn doubt(&mut self, id: PrepareId, flight: Flight) {
        if let Some(money) = flight.money {
            self.doubted += money.amount;
            self.in_doubt.insert(id, flight);
        }
    }

    fn land(&mut self, money: Money, landing: Landing) {
        self.must_stop |= matches!(landing, Landing::Stated(arrived) if arrived < money.minimum);
        for spending in [self.streams.entry(money.stream).or_default(), &mut self.total] {
            spending.unsettled -= money.amount;
            let (delivered, assumed) = match landing {
                Landing::Stated(arrived) => (arrived, 0),
                Landing::Unstated => (money.minimum, money.minimum),
                Landing::Unpaid => {
                    spending.roundings_left += u64::from(money.rounds_down);
                    continue;
                }
            };
            spending.sent += money.amount;
            spending.delivered = spending.delivered.saturating_add(delivered);
            spending.assumed = spending.assumed.saturating_add(assumed);
        }
    }

    /// The Prepares with money whose fate the end has not heard.
    pub(in crate::scenario) fn unsettled(&self) -> Vec<(PrepareId, PacketNumber)> {
        let flights = self.open.iter().chain(&self.in_doubt);
        flights.filter(|(_, it)| it.money.is_some()).map(|(&id, it)| (id, it.packet)).collect()
    }

    pub(in crate::scenario) fn settle(&mut self, id: PrepareId, settlement: Settlement) {
        if let Some(money) = self.take(id).and_then(|flight| flight.money) {
            let landing = match settlement {
                Settlement::Delivered(arrived) => Landing::Stated(arrived),
                Settlement::Paid => Landing::Unstated,
                _ => Landing::Unpaid,
            };
            self.land(money, landing);
        }
    }

    pub(super) fn audit(&mut self, now: Duration, totals: Totals) -> Check {
        while let Some(entry) = self.open.first_entry().filter(|entry| entry.get().overdue_at < now)
        {
            let (id, flight) = entry.remove_entry();
            self.doubt(id, flight);
        }
        // These receivers name no books, so only one that has yet to answer anything is asked.
        let (doubted, (patience, until)) = (self.doubted, &mut self.asking);
        if doubted > 0 && !self.was_answered {
            until.get_or_insert(now + *patience);
        }
        let asked_about =
            if until.is_some_and(|until| now <= until) { totals.in_flight } else { 0 };
        ensure!(
            totals.in_doubt + asked_about >= doubted,
            "rule 3: {doubted} got no reply, and the totals are {totals:?}"
        );
        self.total.compare(totals)
    }

    pub(super) fn audit_streams(&self, connection: &Connection) -> Check {
        for (&id, spending) in &self.streams {
            if let Ok(totals) = connection.stream_totals(id) {
                spending.compare(totals).map_err(|reason| format!("{reason}, on stream {id}"))?;
            }
        }
        Ok(())
    }
}

impl Spending {
    fn compare(&self, totals: Totals) -> Check {
        let Self { sent, delivered, assumed, unsettled, .. } = *self;
        ensure!(
            (totals.sent, totals.delivered) == (sent, delivered),
            "rule 2: Fulfills show {sent} sent and {delivered} delivered, and the totals are {totals:?}"
        );
        ensure!(
            totals.assumed == assumed,
            "rule 9: {assumed} was never stated by the receiver, and the totals are {totals:?}"
        );
        ensure!(
            totals.in_flight + totals.in_doubt == unsettled,
            "rule 3: {unsettled} is unanswered, and the totals are {totals:?}"
        );
        Ok(())
    }
}
