//! Which ids each end may use.

use alloc::vec::Vec;

use super::*;

fn config() -> Settings {
    Settings { max_streams: 3, ..Settings::default() }
}

fn ids(side: Side) -> StreamIds {
    StreamIds::new(side, &config())
}

#[test]
fn we_open_one_stream_unheard_then_ten_and_then_as_many_as_the_highest_limit_allows() {
    for side in [Side::Client, Side::Server] {
        let mut ids = ids(side);
        let count = |ids: &mut StreamIds, heard| (0..20).map_while(|_| ids.open(heard)).count();
        assert_eq!([false, true].map(|heard| count(&mut ids, heard)), [1, 9]);
        assert_eq!([24, 24, 22, 26].map(|max| ids.on_limit(max)), [true, false, false, true]);
        assert_eq!(count(&mut ids, true), 3);
    }
}

#[test]
fn an_id_is_new_if_it_is_the_peers_unused_and_within_its_credit() {
    for (side, used, new) in [(Side::Server, 3, [1, 5, 7]), (Side::Client, 4, [2, 6, 8])] {
        let (mut ids, used) = (ids(side), StreamId::new(used));
        let new_ids = |ids: &StreamIds| -> Vec<_> {
            (0..12).filter(|&id| ids.is_new(StreamId::new(id))).collect()
        };
        assert!(matches!(ids.admit(used, &config()), Ok(Absent::New)));
        let ours = ids.open(true).unwrap();
        assert!(!ids.retire(ours));
        assert_eq!(new_ids(&ids), new[..2]);
        assert!(ids.retire(used));
        assert_eq!(new_ids(&ids), new);
    }
}

#[test]
fn an_absent_id_is_closed_only_if_it_was_once_opened() {
    let mut ids = ids(Side::Client);
    ids.open(true);
    let admitted = [0, 1, 3, 6, 6, 4, 8].map(|id| match ids.admit(StreamId::new(id), &config()) {
        Ok(Absent::New) => "new",
        Ok(Absent::Closed) => "closed",
        Ok(Absent::Unopened) => "unopened",
        Err(_) => "refused",
    });
    assert_eq!(admitted, ["unopened", "closed", "unopened", "new", "closed", "new", "refused"]);
}

#[test]
fn a_peer_that_continues_a_connection_can_hold_neither_streams_nor_gaps_without_bound() {
    for is_retired in [false, true] {
        let mut ids = ids(Side::Server);
        ids.on_continued();
        let admitted = (1..100)
            .map(|it| StreamId::new(u64::MAX - 100 * it))
            .take_while(|&id| ids.admit(id, &config()).is_ok() && (!is_retired || ids.retire(id)));
        assert_eq!(admitted.count(), 6);
    }
}
