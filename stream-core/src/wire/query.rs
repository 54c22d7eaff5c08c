//! The Prepare of a doubt query.

use ilpv4_packet::{Condition, Prepare};

/// The most questions in one Prepare. They and their answers fit the smallest packets.
pub(crate) const MAX_QUESTIONS: usize = 48;

/// The start of the query's own envelope. Nobody can fulfil that, and it lets a receiver pick out
/// a query without decrypting every packet twice.
pub(crate) fn query_condition(envelope: &[u8]) -> Condition {
    Condition::new(envelope.first_chunk().copied().unwrap_or_default())
}

pub(crate) fn is_query(prepare: &Prepare) -> bool {
    prepare.amount == 0 && prepare.data.starts_with(prepare.condition.as_bytes())
}
