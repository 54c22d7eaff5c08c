//! What a payment takes over from a journal, beyond the totals of its earlier attempts.

use alloc::collections::BTreeMap;

use ilpv4_packet::{Asset, Timestamp};

use crate::{
    Doubt, Error, PrepareId, Ratio, Settlement,
    journal::{Breach, History, Record},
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

    pub(super) fn doubts(&self) -> impl Iterator<Item = Doubt> {
        self.doubts.iter().map(|(&id, &Record { condition, amount, min_delivery, .. })| Doubt {
            id,
            amount,
            min_delivery,
            condition,
        })
    }

    /// Whether one of the open records is the packet that rounded down (money rule 6).
    pub(super) fn may_have_rounded_down(&self) -> bool {
        self.doubts.values().any(|record| self.rounds_down(record))
    }

    fn rounds_down(&self, record: &Record) -> bool {
        self.rate_floor.is_some_and(|floor| record.min_delivery < floor.mul_ceil(record.amount))
    }

    /// `None` if `id` is not one of the open records.
    pub(super) fn settle(
        &mut self,
        now: Timestamp,
        id: PrepareId,
        settlement: Settlement,
    ) -> Option<Result<(Record, Movement), Error>> {
        let record = *self.doubts.get(&id)?;
        // After a quick restart the Prepare may still be on its way, and in nobody's books yet.
        if settlement == Settlement::Unpaid && now < record.expires_at {
            return Some(Err(Error::NotExpired));
        }
        self.doubts.remove(&id);
        let movement = settlement.movement(record.amount, record.min_delivery);
        Some(Ok((record, Movement { rounds_down: self.rounds_down(&record), ..movement })))
    }
}
