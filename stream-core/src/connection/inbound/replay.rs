use hashbrown::HashTable;
use ilpv4_packet::{Condition, Prepare};

use crate::capacity::{Lease, Need, Purpose};

/// The length of a generation that needs no room in the server's budget.
const FREE_LEN: usize = 14;
/// The length up to which a generation may draw on the budget's reserve. It outlasts what one
/// sender has in flight, which is where copies come from.
const ESSENTIAL_LEN: usize = 256;
/// What a slot of a table takes: a key and its control byte, at a load of seven eighths.
const SLOT_COST: usize = 11;

/// The most recent conditions or nonces, in two generations of bounded size.
///
/// Both are random already, so their first eight bytes serve as both key and hash. A false
/// match rejects a packet, and so moves no money.
#[derive(Default)]
pub(super) struct ReplayMemory {
    newer: HashTable<u64>,
    older: HashTable<u64>,
}

pub(super) fn fingerprint(condition: &Condition) -> u64 {
    u64::from_le_bytes(core::array::from_fn(|at| condition.as_bytes()[at]))
}

pub(super) fn nonce_fingerprint(prepare: &Prepare) -> u64 {
    prepare.data.first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

impl ReplayMemory {
    pub(super) fn contains(&self, key: u64) -> bool {
        [&self.newer, &self.older]
            .iter()
            .any(|table| table.find(key, |&other| other == key).is_some())
    }

    /// A generation ends early when it cannot grow, so a full server forgets sooner.
    pub(super) fn insert(&mut self, key: u64, generation_len: usize, lease: &mut Lease) {
        let before = self.footprint();
        if self.newer.len() >= generation_len || !self.has_room(lease) {
            core::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert_unique(key, key, |&key| key);
        lease.resize(Purpose::ReplayMemory, before, self.footprint());
    }

    pub(super) fn clear(&mut self, lease: &mut Lease) {
        lease.resize(Purpose::ReplayMemory, core::mem::take(self).footprint(), 0);
    }

    /// Whether the newer table has a free slot, or may double.
    fn has_room(&self, lease: &Lease) -> bool {
        let len = self.newer.len();
        let need = if len < ESSENTIAL_LEN { Need::Essential } else { Need::Optional };
        len < self.newer.capacity().max(FREE_LEN)
            || len * SLOT_COST <= lease.room(Purpose::ReplayMemory, need)
    }

    fn footprint(&self) -> usize {
        let slots = |table: &HashTable<u64>| table.capacity().saturating_sub(FREE_LEN);
        (slots(&self.newer) + slots(&self.older)) * SLOT_COST
    }
}
