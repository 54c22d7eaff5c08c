//! Which ids each end may use.

use super::*;

fn config() -> Settings {
    Settings { max_streams: 3, ..Settings::default() }
}

fn ids(side: Side) -> StreamIds {
    StreamIds::new(side, &config())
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
