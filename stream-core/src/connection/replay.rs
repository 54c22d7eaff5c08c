use hashbrown::HashTable;
use ilpv4_packet::Condition;

/// The conditions that were fulfilled most recently, in two generations of bounded size.
///
/// A condition is a hash already, so its first eight bytes serve as both key and hash. A false
/// match only makes the sender resend under a new condition.
#[derive(Default)]
pub(super) struct ReplayMemory {
    newer: HashTable<u64>,
    older: HashTable<u64>,
}

#[inline]
pub(super) fn fingerprint(condition: &Condition) -> u64 {
    u64::from_le_bytes(core::array::from_fn(|at| condition.as_bytes()[at]))
}

impl ReplayMemory {
    #[inline]
    pub(super) fn contains(&self, condition: &Condition) -> bool {
        let key = fingerprint(condition);
        [&self.newer, &self.older]
            .iter()
            .any(|table| table.find(key, |&other| other == key).is_some())
    }

    #[inline]
    pub(super) fn insert(&mut self, condition: &Condition, generation_len: usize) {
        if self.newer.len() >= generation_len {
            core::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        let key = fingerprint(condition);
        self.newer.insert_unique(key, key, |&key| key);
    }
}
