//! What becomes of the packets of one commit.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ilp_stream_tokio::{Condition, Decline, Room, StreamId, Timestamp};

use super::{Counter, CounterKey, Entry, ReceiptTotals};
use crate::{Invoice, records::BatchId};

/// Which tags take money.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    AnyTag,
    InvoicesOnly,
}

impl Admission {
    pub(crate) fn room_without_invoice(self) -> Room {
        match self {
            Self::AnyTag => Room::UNLIMITED,
            Self::InvoicesOnly => Room::closed(Decline::Unknown),
        }
    }
}

/// Packets with distinct conditions, to be booked in one commit.
pub(crate) struct Batch {
    pub(crate) id: BatchId,
    pub(crate) entries: Vec<Entry>,
    pub(crate) admission: Admission,
}

/// The rows that a batch depends on. Nobody else may change them until it has ended.
#[derive(Default)]
pub(crate) struct Loaded<'a> {
    pub(crate) invoices: Vec<Invoice>,
    pub(crate) counters: BTreeMap<&'a CounterKey, Counter>,
    /// The conditions that have a bar, and those that are booked already, of at least the entries
    /// that [need the check](Batch::needs_check).
    pub(crate) known: HashMap<Condition, Known>,
    /// By tag, the money of commits whose receivers may not have heard that they worked.
    pub(crate) unconfirmed: HashMap<String, u128>,
}

/// Why a condition cannot be booked.
#[derive(Clone, Copy)]
pub(crate) enum Known {
    Standing,
    /// It is void, or its sender was told that it would never be booked.
    Barred,
}

impl Known {
    pub(crate) fn decision(self) -> Decision {
        match self {
            Self::Standing => Decision::Replay,
            Self::Barred => Decision::Deferred,
        }
    }
}

/// What became of one entry.
#[derive(Debug)]
pub(crate) enum Decision {
    /// It comes with the room that its invoice has left, if it has one.
    Booked(ReceiptTotals, Option<Room>),
    Replay,
    /// It is barred, or would fit its invoice if an unconfirmed commit became void.
    Deferred,
    /// Its invoice cannot take it, or it has none and needs one.
    Declined(Room),
}

/// All that a batch writes.
pub(crate) struct Posting<'a> {
    /// One for each entry.
    pub(crate) decisions: Vec<Decision>,
    /// The packets to insert: each one's place in the batch, and its `shares` column.
    pub(crate) rows: Vec<(usize, Option<String>)>,
    pub(crate) counters: BTreeMap<&'a CounterKey, Counter>,
    pub(crate) invoices: Vec<Invoice>,
    /// The invoices whose status changed, for the feed.
    pub(crate) announced: Vec<Invoice>,
}

impl Batch {
    pub(crate) fn for_rehearsal() -> Self {
        Self { id: BatchId(0), entries: vec![Entry::for_rehearsal()], admission: Admission::AnyTag }
    }

    pub(crate) fn tags(&self) -> BTreeSet<&str> {
        self.entries.iter().filter_map(|entry| entry.tag.as_deref()).collect()
    }

    /// In the order in which every receiver locks them.
    pub(crate) fn counter_keys(&self) -> Vec<&CounterKey> {
        let keys = self.entries.iter().flat_map(|entry| &entry.shares).map(|(key, _)| key);
        Vec::from_iter(keys.collect::<BTreeSet<_>>())
    }

    /// Whether it must be known beforehand if `entry` is a replay. A replay must move no counter
    /// and no invoice, and must be answered as one even when its invoice is paid (money rule 4).
    /// Of any other entry, the insert finds that out at no cost.
    pub(crate) fn needs_check(&self, entry: &Entry, has_invoice: bool) -> bool {
        has_invoice || !entry.shares.is_empty() || self.admission == Admission::InvoicesOnly
    }

    pub(crate) fn post<'a>(&'a self, loaded: Loaded<'a>, now: Timestamp) -> Posting<'a> {
        let Loaded { invoices, mut counters, known, unconfirmed } = loaded;
        let mut invoices: BTreeMap<_, _> =
            invoices.into_iter().map(|it| (it.tag.clone(), it)).collect();
        let (mut rows, mut announced) = (Vec::with_capacity(self.entries.len()), Vec::new());
        let mut review = |invoice: &mut Invoice| {
            if invoice.review(now) {
                announced.push(invoice.clone());
            }
        };
        invoices.values_mut().for_each(&mut review);
        let decide = |(at, entry): (usize, &'a Entry)| {
            if let Some(known) = known.get(&entry.condition) {
                return known.decision();
            }
            let invoice = entry.tag.as_ref().and_then(|tag| invoices.get_mut(tag));
            let unsure = invoice.as_ref().and_then(|it| unconfirmed.get(&it.tag).copied());
            let unsure = unsure.unwrap_or(0);
            let room = invoice.as_ref().map(|invoice| invoice.room_without(unsure, &entry.asset));
            let room = room.unwrap_or(self.admission.room_without_invoice());
            if !room.takes(entry.amount) {
                return Decision::Declined(room);
            }
            if invoice.as_ref().is_some_and(|it| !it.room(&entry.asset).takes(entry.amount)) {
                return Decision::Deferred;
            }
            let left = invoice.map(|invoice| {
                invoice.received += u128::from(entry.amount);
                review(invoice);
                invoice.room_while_open(unsure)
            });
            let mut column = String::new();
            let totals = entry.shares.iter().map(|&(ref key, amount)| {
                let counter = counters.entry(key).or_default();
                counter.add(key.stream(), amount).append_to(&mut column);
                (StreamId::new(key.stream().into()), counter.signed)
            });
            let totals = totals.collect();
            rows.push((at, Some(column).filter(|column| !column.is_empty())));
            Decision::Booked(totals, left)
        };
        let decisions = self.entries.iter().enumerate().map(decide).collect();
        let invoices = invoices.into_values().collect();
        Posting { decisions, rows, counters, invoices, announced }
    }
}
