//! How much a replay memory keeps, and what that costs its server.

use super::*;
use crate::capacity::Capacity;

/// Replay memory gets a quarter of this, and fifteen sixteenths of that are ever promised.
const MAX_MEMORY: usize = 256_000;
const PROMISED: usize = 60_000;

/// Keys are their own hashes, so they must be spread.
fn key(index: u64) -> u64 {
    index.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[test]
fn the_older_generation_is_forgotten_when_the_newer_is_full() {
    let (mut memory, mut lease) = (ReplayMemory::default(), Lease::default());
    for count in 1..=20u64 {
        memory.insert(key(count), 5, &mut lease);
        let forgotten = ((count - 1) / 5).saturating_sub(1) * 5;
        assert!((1..=20).filter(|&it| memory.contains(key(it))).eq(forgotten + 1..=count));
    }
}

#[test]
fn a_generation_doubles_only_while_the_server_has_room_for_that() {
    for (spare, len) in [
        (0, 14),
        (14 * SLOT_COST - 1, 14),
        (14 * SLOT_COST, 28),
        ((14 + 28) * SLOT_COST - 1, 28),
        ((14 + 28) * SLOT_COST, 56),
        // Only the reserve is left, which serves no generation that has its essential length.
        (20_000, 448),
        // The shared half is 32,000 bytes, and 3,584 slots would pass it.
        (PROMISED, 1792),
    ] {
        let capacity = Capacity::new(MAX_MEMORY);
        let [mut lease, mut others] = [(); 2].map(|()| capacity.admit().0);
        others.resize(Purpose::ReplayMemory, 0, PROMISED - spare);
        let mut memory = ReplayMemory::default();
        (0..=len).for_each(|index| memory.insert(key(index), usize::MAX, &mut lease));
        assert_eq!((memory.older.len() as u64, memory.newer.len()), (len, 1), "{spare}");
    }
}

#[test]
fn both_generations_count_beyond_their_free_slots_until_they_are_cleared() {
    let (mut memory, (mut lease, _)) = (ReplayMemory::default(), Capacity::new(MAX_MEMORY).admit());
    (0..56 + 28).for_each(|index| memory.insert(key(index), 56, &mut lease));
    assert_eq!(lease.held(), (56 + 28 - 2 * FREE_LEN) * SLOT_COST);
    memory.clear(&mut lease);
    assert_eq!((lease.held(), memory.contains(key(60))), (0, false));
}
