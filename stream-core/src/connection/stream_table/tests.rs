//! The table finds every stream, whether it is the first or another.

use alloc::collections::BTreeSet;

use super::*;
use crate::config::Settings;

#[test]
fn streams_are_found_until_they_are_removed_and_an_emptied_table_is_freed() {
    let mut table = StreamTable::default();
    let mut ids: Vec<_> = (0..40).map(|index| StreamId::new((index * 7 + 20) % 40)).collect();
    ids.iter().for_each(|&id| table.insert(Stream::new(id, &Settings::default())));
    let mut visited = 0;
    table.trim(|_| visited += 1);
    assert_eq!(visited, 40);
    ids.sort();
    while let Some(&id) = ids.last() {
        assert_eq!((table.len(), &table.ids()), (ids.len(), &ids));
        assert_eq!(table.get(id).map(|stream| stream.id), Some(id));
        assert_eq!(table.get_mut(id).map(|stream| stream.id), Some(id));
        assert_eq!(table.remove(id).map(|stream| stream.id), ids.pop());
        assert!(table.get(id).is_none() && table.get_mut(id).is_none());
        assert!(table.remove(id).is_none());
    }
    table.trim(|_| {});
    assert_eq!(table.others.capacity(), 0);
}

#[test]
fn ids_of_one_parity_spread_over_the_buckets() {
    let buckets: BTreeSet<_> = (0..64).map(|n| hash(StreamId::new(2 * n + 1)) % 64).collect();
    assert!(buckets.len() >= 24, "{buckets:?}");
}
