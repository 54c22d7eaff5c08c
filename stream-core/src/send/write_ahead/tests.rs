//! Which held Prepares leave, and when the journal has nothing left to do.

use core::iter;

use super::*;
use crate::{
    Config,
    send::rig::{Rig, at, money},
};

/// A journal that holds the Prepares numbered from 1 to 3.
fn holding() -> Rig {
    let mut rig = Rig::new(Config::new());
    rig.session.start_journal();
    for _ in 0..3 {
        let sent = rig.send(money(10));
        assert!(rig.session.journal().unwrap().hold(at(0), sent).is_none());
    }
    rig
}

#[test]
fn a_journal_is_idle_only_once_its_entries_have_been_taken_and_written() {
    let mut rig = holding();
    let journal = rig.session.journal().unwrap();
    assert!(!journal.is_idle());
    assert_eq!(journal.next_group(at(0)).map(|group| group.len()), Some(3));
    assert!(!journal.is_idle());
    journal.on_written(Ok(()));
    assert!(journal.is_idle());
}

#[test]
fn a_prepare_that_is_resolved_while_it_is_held_never_leaves() {
    for (resolved, others) in [(1, [2, 3]), (2, [1, 3]), (3, [1, 2])] {
        let mut rig = holding();
        let journal = rig.session.journal().unwrap();
        journal.on_resolved(resolved, Fate::Unpaid);
        journal.next_group(at(0));
        journal.on_written(Ok(()));
        let left: Vec<_> =
            iter::from_fn(|| journal.release()).map(|(id, _)| id.0).take(3).collect();
        assert_eq!(left, others);
    }
}
