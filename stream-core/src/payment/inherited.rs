//! What a payment takes over from a journal, beyond the totals of its earlier attempts.

use alloc::collections::BTreeMap;

use ilpv4_packet::Asset;

use crate::{
    Doubt, PrepareId, Ratio, ReceiverSays,
    journal::{Breach, History, Record},
    send::Ruling,
    totals::Movement,
};

#[derive(Clone, Debug)]
pub(super) struct Inherited {
    /// The open records. They are numbered from 1, far below any sequence that a payment uses.
    doubts: BTreeMap<PrepareId, Record>,
    /// It stands in for a probed floor, which would else drift down with each attempt.
    pub(super) rate_floor: Option<Ratio>,
    pub(super) high_rate: Option<Ratio>,
    pub(super) receiver_asset: Option<Asset>,
    pub(super) breach: Option<Breach>,
}

impl Inherited {
    /// Terms bind only once money has left on them.
    pub(super) fn new(history: &History) -> Self {
        let has_begun = history.spent() > 0;
        Self {
            doubts: (1..).map(PrepareId).zip(history.open_records()).collect(),
            rate_floor: history.rate_floor().filter(|_| has_begun),
            high_rate: history.high_rate().filter(|_| history.open_records().len() > 0),
            receiver_asset: history.receiver_asset().filter(|_| has_begun).cloned(),
            breach: history.breach(),
        }
    }

    pub(super) fn records(&self) -> impl Iterator<Item = (PrepareId, Record)> {
        self.doubts.iter().map(|(&id, &record)| (id, record))
    }

    pub(super) fn record(&self, id: PrepareId) -> Option<Record> {
        self.doubts.get(&id).copied()
    }

    pub(super) fn doubts(&self) -> impl Iterator<Item = Doubt> {
        self.records().map(|(id, Record { condition, amount, min_delivery, receiver_says, .. })| {
            Doubt { id, amount, min_delivery, condition, receiver_says }
        })
    }

    /// Whether one of the open records is the packet that rounded down (money rule 6).
    pub(super) fn may_have_rounded_down(&self) -> bool {
        self.doubts.values().any(|record| self.rounds_down(record))
    }

    fn rounds_down(&self, record: &Record) -> bool {
        self.rate_floor.is_some_and(|floor| record.min_delivery < floor.mul_ceil(record.amount))
    }

    /// Gives the movement of the record's money, if the ruling closes it.
    pub(super) fn rule(&mut self, id: PrepareId, ruling: Ruling) -> Option<Movement> {
        if ruling == Ruling::Denied {
            self.doubts.get_mut(&id)?.receiver_says = Some(ReceiverSays::Unpaid);
        }
        let Ruling::Settled(settlement) = ruling else { return None };
        let record = self.doubts.remove(&id)?;
        let movement = settlement.movement(record.amount, record.min_delivery);
        Some(Movement { rounds_down: self.rounds_down(&record), ..movement })
    }
}
