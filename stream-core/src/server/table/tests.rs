//! Which connection makes way, and when.

use super::*;
use crate::capacity::Capacity;

fn at(millis: u64) -> Instant {
    Instant::START + Duration::from_millis(millis)
}

#[test]
fn a_connection_makes_way_two_seconds_after_it_was_last_heard_unless_it_has_moved_money() {
    let (mut table, (lease, paid)) = (Table::default(), Capacity::new(1 << 20).admit());
    table.insert(at(0), (0, 0), paid);
    let [heard, silent] = [1, 2].map(|token| table.insert(at(0), (0, token), Arc::default()));
    lease.on_money();
    assert_eq!(table.hear(at(500), (0, 1)).map(|(id, _)| id), Some(heard));
    let evicted = [1999, 2000, 2499, 2500, 9000].map(|now| table.evict(at(now)));
    assert_eq!(evicted, [None, Some(silent), None, Some(heard), None]);
    assert_eq!(table.len(), 1);
}

#[test]
fn an_old_id_neither_removes_nor_ages_the_next_connection_of_its_credentials() {
    let mut table = Table::default();
    let old = table.insert(at(0), (0, 1), Arc::default());
    assert!(table.remove(old).is_some());
    let new = table.insert(at(1000), (0, 1), Arc::default());
    assert!(table.remove(old).is_none());
    assert_eq!([2999, 3000].map(|now| table.evict(at(now))), [None, Some(new)]);
}
