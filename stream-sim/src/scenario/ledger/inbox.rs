//! What one end has received: money rules 4 and 5, tickets and receipts.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use ilp_stream_core::{
    Connection, Receipt, ReceiptKey, StreamId,
    packet::{Address, Condition, ErrorClass, Prepare, Reply},
    wire::{Frame, Keys, StreamPacket, condition_of},
};

use crate::{
    EndId, PacketNumber,
    scenario::{Check, terms::Terms},
};

/// A server carries receipt totals from one connection to the next for the ids up to this.
const CARRIED_STREAMS: u64 = 16;

/// The latest totals that were signed, by nonce, by stream, and by the end whose own they are.
pub(super) type ReceiptTotals = BTreeMap<([u8; 16], StreamId, Option<EndId>), u64>;

struct Arrival {
    at: Duration,
    prepare: Prepare,
    is_accepted: bool,
}

/// The incoming money of a stream.
#[derive(Clone, Copy)]
pub(in crate::scenario) struct Takings {
    /// Its shares, each rounded down.
    pub(in crate::scenario) least: u64,
    /// The remainders of the packets that it shared in, any of which it may have got.
    remainders: u64,
    /// The most that the application has made room for, overshoots included.
    pub(in crate::scenario) room: u64,
}

pub(in crate::scenario) struct Inbox {
    needs_approval: bool,
    ticket_timeout: Duration,
    initial_room: u64,
    owed: BTreeMap<PacketNumber, Arrival>,
    fulfilled: BTreeSet<Condition>,
    streams: BTreeMap<StreamId, Takings>,
    pub(super) received: u128,
}

impl Inbox {
    pub(super) fn new(terms: &Terms) -> Self {
        Self {
            needs_approval: terms.approval,
            ticket_timeout: terms.ticket_timeout,
            initial_room: terms.receive_max,
            owed: BTreeMap::new(),
            fulfilled: BTreeSet::new(),
            streams: BTreeMap::new(),
            received: 0,
        }
    }

    pub(in crate::scenario) fn stream(&mut self, id: StreamId) -> &mut Takings {
        self.streams.entry(id).or_insert(Takings {
            least: 0,
            remainders: 0,
            room: self.initial_room,
        })
    }

    pub(super) fn owed(&self) -> usize {
        self.owed.len()
    }

    /// Copies of a Prepare share its ticket.
    pub(super) fn distinct_owed(&self) -> usize {
        self.owed.values().map(|it| it.prepare.condition).collect::<BTreeSet<_>>().len()
    }

    pub(super) fn destination(&self, packet: PacketNumber) -> Option<&Address> {
        Some(&self.owed.get(&packet)?.prepare.destination)
    }

    /// The end has taken the application's accept, so a Fulfill must follow.
    pub(in crate::scenario) fn accept(&mut self, packet: PacketNumber) -> Check {
        self.owed
            .get_mut(&packet)
            .ok_or("tickets: an answered Prepare was accepted")?
            .is_accepted = true;
        Ok(())
    }

    /// The stateless receiver has restarted.
    pub(in crate::scenario) fn forget_owed(&mut self) {
        self.owed.clear();
    }

    pub(super) fn on_arrived(&mut self, at: Duration, packet: PacketNumber, prepare: &Prepare) {
        self.owed.insert(packet, Arrival { at, prepare: prepare.clone(), is_accepted: false });
    }

    /// Returns the amount of the Prepare.
    pub(super) fn on_answered(
        &mut self,
        now: Duration,
        end: EndId,
        (keys, receipts): (&Keys, Option<(&ReceiptKey, &mut ReceiptTotals)>),
        packet: PacketNumber,
        reply: &Reply,
    ) -> Check<u64> {
        let Arrival { at, prepare, is_accepted } =
            self.owed.remove(&packet).ok_or("one reply: a Prepare got a second")?;
        let Reply::Fulfill(fulfill) = reply else {
            let is_original = |it: &Arrival| it.at < at && it.prepare == prepare;
            ensure!(
                end == EndId::RECEIVER
                    || matches!(reply, Reply::Reject(it) if it.code().class() == ErrorClass::Relative)
                    || !self.owed.values().any(is_original),
                "rule 4: {packet} repeats a pending Prepare, and was answered before it"
            );
            ensure!(!is_accepted, "tickets: {packet} was accepted and not fulfilled");
            return Ok(prepare.amount);
        };
        ensure!(
            condition_of(&fulfill.fulfillment) == prepare.condition,
            "rule 2: {packet} got a wrong fulfillment"
        );
        let plaintext = keys.open(&prepare.data).unwrap_or_default();
        let contents = StreamPacket::decode(&plaintext)
            .map_err(|_| format!("{packet} is unreadable, and was fulfilled"))?;
        ensure!(
            prepare.amount >= contents.amount(),
            "rule 6: {packet} was fulfilled below its minimum"
        );
        if prepare.amount == 0 {
            return Ok(0);
        }
        ensure!(
            is_accepted || !self.needs_approval,
            "tickets: {packet} was fulfilled without an accept"
        );
        ensure!(
            now - at < self.ticket_timeout,
            "tickets: {packet} was fulfilled after its deadline"
        );
        let is_first = self.fulfilled.insert(prepare.condition) || end == EndId::RECEIVER;
        ensure!(is_first, "rule 4: {packet} repeats a fulfilled condition, and was fulfilled");
        self.received += u128::from(prepare.amount);
        self.credit(prepare.amount, &contents)?;
        if let Some((key, totals)) = receipts {
            let plaintext = keys.open(&fulfill.data).unwrap_or_default();
            let answer = StreamPacket::decode(&plaintext)
                .map_err(|_| format!("the Fulfill of {packet} is unreadable"))?;
            Self::check_receipts(totals, end, key, prepare.amount, &answer)?;
        }
        Ok(prepare.amount)
    }

    fn credit(&mut self, amount: u64, contents: &StreamPacket<'_>) -> Check {
        let shares = contents.frames().iter().filter_map(|frame| match *frame {
            Frame::StreamMoney { stream, shares } if shares > 0 => {
                Some((stream, u128::from(shares)))
            }
            _ => None,
        });
        let all: u128 = shares.clone().map(|(_, shares)| shares).sum();
        ensure!(all > 0, "rule 4: money for no stream was fulfilled");
        let part = |shares| (u128::from(amount) * shares / all) as u64;
        let remainder = amount - shares.clone().map(|(_, shares)| part(shares)).sum::<u64>();
        for (stream, shares) in shares {
            let takings = self.stream(stream);
            takings.least = takings.least.saturating_add(part(shares));
            takings.remainders += remainder;
        }
        Ok(())
    }

    fn check_receipts(
        totals: &mut ReceiptTotals,
        end: EndId,
        key: &ReceiptKey,
        amount: u64,
        answer: &StreamPacket<'_>,
    ) -> Check {
        let (mut count, mut gain) = (0, 0);
        for frame in answer.frames() {
            let Frame::StreamReceipt { stream, receipt } = *frame else { continue };
            let total = Receipt::decode(receipt).ok().and_then(|receipt| key.verify(&receipt).ok());
            let total = total.ok_or("receipts: one does not verify")?;
            let owner = (end == EndId::RECEIVER || stream.get() > CARRIED_STREAMS).then_some(end);
            let before = totals.insert((*key.nonce(), stream, owner), total).unwrap_or(0);
            (count, gain) = (count + 1, gain + total.saturating_sub(before));
        }
        ensure!(count > 0 && gain == amount, "receipts: {end} took {amount} and signed for {gain}");
        Ok(())
    }

    pub(super) fn audit(&self, now: Duration, connection: &Connection) -> Check {
        if let Some((packet, arrival)) =
            self.owed.iter().find(|(_, it)| it.at + self.ticket_timeout < now)
        {
            return Err(format!("one reply: {packet} has waited since {:?}", arrival.at));
        }
        let (received, claimed) = (self.received, connection.totals().received);
        ensure!(
            received == claimed.into(),
            "rule 4: Fulfills took {received}, and the total is {claimed}"
        );
        let mut credited = Some(0);
        for (&id, &Takings { least, remainders, room }) in &self.streams {
            let total = connection.stream_totals(id).ok().map(|totals| totals.received);
            let known = total.or((remainders == 0).then_some(least));
            credited = credited.zip(known).map(|(sum, total)| sum + total);
            let total = total.unwrap_or(least);
            ensure!(
                (least..=least + remainders).contains(&total),
                "rule 4: Fulfills gave stream {id} {least}, and its total is {total}"
            );
            ensure!(total <= room, "rule 5: stream {id} took {total}, over its limit of {room}");
        }
        let credited = credited.unwrap_or(claimed);
        ensure!(
            credited == claimed,
            "rule 4: {claimed} arrived, and streams were given {credited}"
        );
        Ok(())
    }
}
