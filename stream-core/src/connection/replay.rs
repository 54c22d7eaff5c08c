use hashbrown::HashTable;
use ilpv4_packet::{Condition, Prepare};

/// The most recent conditions or nonces, in two generations of bounded size.
///
/// Both are random already, so their first eight bytes serve as both key and hash. A false
/// match only makes the sender resend under new ones.
#[derive(Default)]
pub(super) struct ReplayMemory {
    newer: HashTable<u64>,
    older: HashTable<u64>,
}

#[inline]
pub(super) fn fingerprint(condition: &Condition) -> u64 {
    u64::from_le_bytes(core::array::from_fn(|at| condition.as_bytes()[at]))
}

#[inline]
pub(super) fn nonce_fingerprint(prepare: &Prepare) -> u64 {
    prepare.data.first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

impl ReplayMemory {
    #[inline]
    pub(super) fn contains(&self, key: u64) -> bool {
        [&self.newer, &self.older]
            .iter()
            .any(|table| table.find(key, |&other| other == key).is_some())
    }

    #[inline]
    pub(super) fn insert(&mut self, key: u64, generation_len: usize) {
        if self.newer.len() >= generation_len {
            core::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert_unique(key, key, |&key| key);
    }
}
