//! What a sender writes down so that it can be killed at any moment, and never pay twice.
//!
//! A Prepare with money leaves only after its [`Record`] is durable. What became of it may be
//! stored later, since a record with no outcome is simply a doubt. No entry holds a secret.
//!
//! [`Payment`](crate::Payment) and [`Connection`](crate::Connection) hold such Prepares back
//! themselves. Their driver takes groups of entries from `poll_journal`, makes each group durable,
//! and says so through `handle_journal`. After a crash, the entries add up to a [`History`].

mod total;

use alloc::{boxed::Box, collections::BTreeMap, vec::Vec};

use ilpv4_packet::{Asset, Condition, Timestamp};

pub use crate::error::Breach;
use crate::{Error, Quote, Ratio, ReceiverSays, Settlement, Totals, doubt::BooksId};

/// A Prepare with money.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// What to look it up by in the connector's or the receiver's books.
    pub condition: Condition,
    /// Its money.
    pub amount: u64,
    /// The least that arrived if it was paid, in the receiver's units.
    pub min_delivery: u64,
    /// Until then it can still be paid, whatever anybody's books say.
    pub expires_at: Timestamp,
    /// The books that the receiver had named before it left. Only they can say that it never came.
    pub books: Option<BooksId>,
    /// The receiver's word on it, from an [`Entry::Denied`].
    pub receiver_says: Option<ReceiverSays>,
}

impl Record {
    /// A record as it was stored. Set its other fields too, if they were.
    pub const fn new(
        condition: Condition,
        amount: u64,
        min_delivery: u64,
        expires_at: Timestamp,
    ) -> Self {
        Self { condition, amount, min_delivery, expires_at, books: None, receiver_says: None }
    }
}

/// One line of a journal. A journal may leave out a kind of entry that it does not know.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Entry {
    /// A payment goes ahead on these terms. It comes before the attempt's first record.
    Quoted(Box<Quote>),
    /// This Prepare is about to leave.
    Opened(Record),
    /// This became of it.
    Closed(Record, Settlement),
    /// The receiver says that it never arrived and never will. It stays open.
    Denied(Record),
    /// The path was paid and did not deliver, so no later attempt may send money.
    Breached(Breach),
}

/// What a journal's entries add up to: the totals, and the records that are still open.
///
/// ```
/// # use ilp_stream_core::{Order, Settlement, Totals, journal::*, packet::{Condition, Timestamp}};
/// # let condition = Condition::new([7; 32]);
/// # let record = Record::new(condition, 100, 99, Timestamp::default());
/// let mut history = History::new(Totals::new(400, 398, 0));
/// history.apply(&Entry::Opened(record))?;
/// assert_eq!(history.totals().in_doubt, 100);
///
/// history.apply(&Entry::Closed(record, Settlement::Delivered(100)))?;
/// let order = Order::send(1000).resume_from(history);
/// # Ok::<(), ilp_stream_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    totals: Totals,
    open: BTreeMap<Condition, Record>,
    rate_floor: Option<Ratio>,
    high_rate: Option<Ratio>,
    receiver_asset: Option<Asset>,
    breach: Option<Breach>,
}

impl History {
    /// Starts from the totals of the records that are closed.
    pub fn new(closed: Totals) -> Self {
        Self { totals: closed.to_resume_from(), ..Self::default() }
    }

    /// Sets what a journal has kept of its [`Entry::Quoted`] entries: the values of
    /// [`rate_floor`](Self::rate_floor), [`high_rate`](Self::high_rate) and
    /// [`receiver_asset`](Self::receiver_asset).
    #[must_use]
    pub fn terms(
        mut self,
        rate_floor: Ratio,
        high_rate: Ratio,
        receiver_asset: Option<Asset>,
    ) -> Self {
        (self.rate_floor, self.high_rate) = (Some(rate_floor), Some(high_rate));
        self.receiver_asset = receiver_asset;
        self
    }

    /// Sets what a journal has kept of [`breach`](Self::breach).
    #[must_use]
    pub fn breached(mut self, breach: Breach) -> Self {
        self.breach = Some(breach);
        self
    }

    /// Adds an entry. A failure changes nothing.
    ///
    /// # Errors
    ///
    /// [`Error::NotInDoubt`] if it closes or denies a record that is not open, and [`Error::Overflow`] if
    /// the money would not fit in 64 bits.
    pub fn apply(&mut self, entry: &Entry) -> Result<(), Error> {
        match entry {
            Entry::Quoted(quote) => {
                self.rate_floor = Some(quote.rate_floor());
                self.high_rate = self.high_rate.max(Some(quote.high_rate()));
                self.receiver_asset = quote.receiver_asset().cloned();
            }
            Entry::Opened(record) if self.open.contains_key(&record.condition) => {}
            Entry::Opened(record) => {
                self.spent().checked_add(record.amount).ok_or(Error::Overflow)?;
                self.totals.in_doubt += record.amount;
                self.open.insert(record.condition, *record);
            }
            Entry::Closed(record, settlement) => {
                let record = self.open.remove(&record.condition).ok_or(Error::NotInDoubt)?;
                self.totals.apply(settlement.movement(record.amount, record.min_delivery));
                // A doubt that is settled between attempts has no sender to judge it.
                if matches!(*settlement, Settlement::Delivered(it) if it < record.min_delivery) {
                    self.breach.get_or_insert(Breach::Underdelivered);
                }
            }
            Entry::Denied(record) => {
                let record = self.open.get_mut(&record.condition).ok_or(Error::NotInDoubt)?;
                record.receiver_says = Some(ReceiverSays::Unpaid);
            }
            Entry::Breached(breach) => self.breach = self.breach.or(Some(*breach)),
        }
        Ok(())
    }

    /// The entries that follow from the receiver's word that `total` has arrived of this payment,
    /// in its own units. Read the total after the last entry was written. `as_of` is a time before
    /// you began to read it, less a margin for clocks that differ and for credits that show late:
    /// packets that had expired by then are taken to be in the total or never to be.
    ///
    /// While a packet may still arrive, doubts are settled as paid only if no other set of them
    /// fits the total. Once all have expired, the set that frees the least is taken as paid, and
    /// the rest are [denied](Entry::Denied). A total below what is known to have arrived is not
    /// this payment's, and says nothing.
    ///
    /// A total cannot tell 100 packets that each lost 1% from 99 that lost nothing, so a fixed send
    /// can end short by the slippage on its doubts. Under a floor that is more than a sixteenth
    /// below the rate that could be much, so a total then settles only a set that no other fits.
    /// Doubts of so many sizes that they make over a million sets are settled all together or not
    /// at all.
    pub fn weigh_total(&self, total: u64, as_of: Timestamp) -> Vec<Entry> {
        let records: Vec<_> = self.open_records().collect();
        let surplus = total.checked_sub(self.totals.delivered);
        surplus.map_or(Vec::new(), |surplus| total::weigh(records, surplus, self.high_rate, as_of))
    }

    /// The entries that free the money which the receiver has denied, for a caller who trusts it.
    pub fn trust_receiver(&self) -> Vec<Entry> {
        let denied = self.open_records().filter(|record| record.receiver_says.is_some());
        denied.map(|record| Entry::Closed(record, Settlement::Unpaid)).collect()
    }

    /// The money so far. That of the open records is `in_doubt`.
    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// All that has left or may have. It counts against the budget.
    pub fn spent(&self) -> u64 {
        self.totals.committed()
    }

    /// The Prepares whose fate is unknown, in order of condition.
    pub fn open_records(&self) -> impl ExactSizeIterator<Item = Record> {
        self.open.values().copied()
    }

    /// The rate floor of the latest attempt, in base units.
    pub fn rate_floor(&self) -> Option<Ratio> {
        self.rate_floor
    }

    /// The highest rate that any attempt was quoted. An open record may have been paid at that.
    pub fn high_rate(&self) -> Option<Ratio> {
        self.high_rate
    }

    /// The receiver's asset, if the latest attempt learnt it.
    pub fn receiver_asset(&self) -> Option<&Asset> {
        self.receiver_asset.as_ref()
    }

    /// Why no attempt may send any more, if the path has been paid and has not delivered.
    pub fn breach(&self) -> Option<Breach> {
        self.breach
    }
}
