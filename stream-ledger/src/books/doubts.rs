//! What the books say of packets that their senders hold in doubt.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    num::NonZeroU64,
};

use ilp_stream_tokio::{
    Condition, Timestamp,
    doubt_query::{Answer, BooksId, Question},
};

use crate::records::BatchId;

/// The most bars that a ledger holds. Anybody can get credentials, and so can ask for one.
const MAX_BARS: usize = 65_536;

/// A store draws `bits` from a random number that it keeps and from where it is kept, so that a
/// copy, which may lack packets, does not pass for the original.
pub(crate) fn books_id(bits: u64) -> BooksId {
    BooksId(NonZeroU64::new(bits).unwrap_or(NonZeroU64::MIN))
}

/// Questions for one commit, and the bookings of this receiver that may yet become void.
pub(crate) struct Inquiry {
    pub(crate) questions: Vec<Question>,
    pub(crate) open_batches: HashSet<BatchId>,
    pub(crate) pending_voids: HashSet<Condition>,
}

/// The row of a packet that is asked about.
pub(crate) struct Booked {
    pub(crate) amount: u64,
    pub(crate) is_void: bool,
    pub(crate) batch: BatchId,
}

/// What an inquiry depends on. No packet may be booked until it has ended.
pub(crate) struct Evidence {
    pub(crate) books: BooksId,
    pub(crate) packets: HashMap<Condition, Booked>,
    /// How many bars have yet to expire.
    pub(crate) bars: usize,
}

pub(crate) struct Findings {
    /// One for each question, or `None` where it is too early to say.
    pub(crate) answers: Vec<Option<Answer>>,
    /// These must be durable before any answer is given. One that is stored already is written
    /// again, since the commit that stored it may have been in doubt.
    pub(crate) bars: BTreeMap<Condition, Timestamp>,
}

impl Inquiry {
    pub(crate) fn weigh(&self, evidence: &Evidence, now: Timestamp) -> Findings {
        let mut bars = BTreeMap::new();
        let mut answer_absent = |question: &Question| match question.bar_until(evidence.books, now)
        {
            Some(until) if until <= now => Answer::Barred,
            Some(until) if evidence.bars + bars.len() < MAX_BARS => {
                let latest = bars.entry(question.condition).or_insert(until);
                *latest = until.max(*latest);
                Answer::Barred
            }
            _ => Answer::Unknown,
        };
        let answer = |question: &Question| match evidence.packets.get(&question.condition) {
            None => Some(answer_absent(question)),
            Some(packet) if packet.is_void => Some(Answer::Barred),
            Some(packet) if self.open_batches.contains(&packet.batch) => None,
            Some(_) if self.pending_voids.contains(&question.condition) => None,
            Some(packet) => Some(Answer::Arrived(packet.amount)),
        };
        Findings { answers: self.questions.iter().map(answer).collect(), bars }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inquiry(count: u8) -> Inquiry {
        let expires_at = Timestamp::from_unix_millis(0);
        let ask = |n| Question::new(Condition::new([n; 32]), Some(books_id(1)), expires_at);
        let questions = (0..count).map(ask).collect();
        Inquiry { questions, open_batches: HashSet::new(), pending_voids: HashSet::new() }
    }

    #[test]
    fn bars_are_bounded_and_a_packet_that_expired_long_ago_needs_none() {
        let evidence = Evidence { books: books_id(1), packets: HashMap::new(), bars: MAX_BARS - 1 };
        let soon = inquiry(2).weigh(&evidence, Timestamp::from_unix_millis(0));
        assert_eq!(soon.answers, [Some(Answer::Barred), Some(Answer::Unknown)]);
        assert_eq!(soon.bars.len(), 1);
        let late = inquiry(2).weigh(&evidence, Timestamp::from_unix_millis(86_400_000));
        assert_eq!((late.answers, late.bars.len()), (vec![Some(Answer::Barred); 2], 0));
    }

    #[test]
    fn a_booking_that_may_become_void_has_not_arrived_yet() {
        let mut inquiry = inquiry(3);
        inquiry.open_batches.insert(BatchId(0));
        inquiry.pending_voids.insert(Condition::new([1; 32]));
        let booked = |n: u8| Booked { amount: 5, is_void: false, batch: BatchId(n.into()) };
        let packets = (0..3).map(|n| (Condition::new([n; 32]), booked(n))).collect();
        let evidence = Evidence { books: books_id(1), packets, bars: 0 };
        let findings = inquiry.weigh(&evidence, Timestamp::from_unix_millis(0));
        assert_eq!(findings.answers, [None, None, Some(Answer::Arrived(5))]);
    }
}
