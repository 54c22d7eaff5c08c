//! Which connection makes way, and when.

use super::*;

fn at(millis: u64) -> Instant {
    Instant::START + Duration::from_millis(millis)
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
