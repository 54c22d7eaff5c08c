//! The receipt totals of the credentials that have been used lately.

use alloc::{collections::BTreeMap, sync::Arc};

use super::table::TokenKey;
use crate::receive::ReceiptTotals;

/// The totals of this many sets of credentials outlive their connections, at about 250 bytes each.
const MAX_RETIRED: usize = 10_000;

#[derive(Default)]
pub(super) struct ReceiptBook {
    totals: BTreeMap<TokenKey, Entry>,
    /// Those with no connection, the longest unused first.
    retired: BTreeMap<u64, TokenKey>,
    retirements: u64,
}

#[derive(Default)]
struct Entry {
    totals: Arc<ReceiptTotals>,
    /// Its place in `retired`, unless it has a connection.
    place: Option<u64>,
    /// Whether any connection has been retired with open tickets, which may yet be accepted.
    may_rise: bool,
}

impl ReceiptBook {
    /// The totals for a new connection to go on from.
    pub(super) fn open(&mut self, token: TokenKey) -> Arc<ReceiptTotals> {
        let Entry { totals, place, .. } = self.totals.entry(token).or_default();
        place.take().and_then(|place| self.retired.remove(&place));
        Arc::clone(totals)
    }

    /// The credentials no longer have a connection.
    pub(super) fn retire(&mut self, token: TokenKey, has_open_tickets: bool) {
        let Some(Entry { totals, place, may_rise }) = self.totals.get_mut(&token) else { return };
        *may_rise |= has_open_tickets;
        if totals.is_empty() && !*may_rise {
            self.totals.remove(&token);
            return;
        }
        self.retirements += 1;
        *place = Some(self.retirements);
        self.retired.insert(self.retirements, token);
        if self.retired.len() > MAX_RETIRED {
            self.retired.pop_first().and_then(|(_, oldest)| self.totals.remove(&oldest));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StreamId;

    const STREAM: StreamId = StreamId::new(1);

    #[test]
    fn a_ticket_that_outlives_two_connections_counts_for_a_third() {
        let mut book = ReceiptBook::default();
        let first = book.open((0, 1));
        book.retire((0, 1), true);
        book.open((0, 1));
        book.retire((0, 1), false);
        let third = book.open((0, 1));
        first.add(STREAM, 132);
        assert_eq!(third.get(STREAM), 132);
    }

    #[test]
    fn only_paid_credentials_are_kept_and_the_longest_unused_go_first() {
        let mut book = ReceiptBook::default();
        let mut pay = |token, amount| {
            let totals = book.open((0, token));
            totals.add(STREAM, amount);
            book.retire((0, token), false);
            totals.get(STREAM)
        };
        (0..MAX_RETIRED as u64).for_each(|token| assert_eq!(pay(token, 5), 5));
        assert_eq!([pay(u64::MAX, 0), pay(0, 1), pay(u64::MAX, 1)], [0, 6, 1]);
        assert_eq!([pay(0, 0), pay(1, 0), pay(2, 0)], [6, 0, 5]);
        assert_eq!((book.totals.len(), book.retired.len()), (MAX_RETIRED, MAX_RETIRED));
    }
}
