use std::collections::BTreeMap;

use ilp_stream_core::packet::{ErrorCode, Reply};

/// The ledger of one connector or of the whole path, in one direction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Books {
    /// The Prepares that came in.
    pub prepares: u64,
    /// The Fulfills that went back.
    pub fulfills: u64,
    /// The Rejects that went back, by code, whoever made them.
    pub rejects: BTreeMap<ErrorCode, u64>,
    /// The money of the Fulfills that went back, in the paying side's units.
    pub paid: u128,
    /// The money of the Fulfills that came from the paid side, in its units. For the whole path
    /// this includes those that never got back.
    pub delivered: u128,
}

impl Books {
    /// The number of Rejects with any code.
    pub fn rejected(&self) -> u64 {
        self.rejects.values().sum()
    }

    /// The number of Rejects with `code`.
    pub fn rejected_with(&self, code: ErrorCode) -> u64 {
        self.rejects.get(&code).copied().unwrap_or(0)
    }

    pub(crate) fn count_reply(&mut self, reply: &Reply, paid: u64) {
        match reply {
            Reply::Fulfill(_) => {
                self.fulfills += 1;
                self.paid += u128::from(paid);
            }
            Reply::Reject(reject) => *self.rejects.entry(reject.code()).or_default() += 1,
        }
    }
}
