//! What counts as work for the connection, and what it keeps when it is idle.

use super::*;

const ID: StreamId = StreamId::new(1);

#[test]
fn streams_have_frames_to_send_unless_they_wait_or_have_only_money() {
    for (queues, has_credit, expected) in [
        (&[Queue::Money, Queue::Waiting][..], true, false),
        (&[Queue::Data], true, true),
        (&[Queue::Control], false, true),
        (&[Queue::Data, Queue::Control], false, true),
        (&[Queue::Credit], true, true),
        (&[Queue::Credit], false, false),
    ] {
        let mut shared = Shared::new(Side::Server);
        queues.iter().for_each(|&queue| shared.enqueue(queue, ID));
        shared.send_credit.spend(shared.send_credit.room() - u64::from(has_credit));
        assert_eq!(shared.has_frames(), expected, "{queues:?}");
    }
}

#[test]
fn news_of_the_connection_is_work_only_where_there_is_a_route() {
    for update in [Update::ConnectionLimits, Update::Address] {
        let mut shared = Shared::new(Side::Server);
        shared.owed.add(update);
        assert!(!shared.has_frames());
        shared.has_route = true;
        assert!(shared.has_frames() && shared.owed.take(update) && !shared.has_frames());
    }
}

#[test]
fn trimming_frees_the_queues_once_all_are_empty() {
    let mut shared = Shared::new(Side::Client);
    shared.emit(Event::Connected);
    shared.events.clear();
    shared.enqueue(Queue::Waiting, ID);
    shared.trim();
    assert_eq!((shared.dequeue(Queue::Waiting), shared.events.capacity()), (Some(ID), 0));
    shared.trim();
    assert!(shared.queues.is_none());
}
