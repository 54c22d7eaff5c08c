//! Fills a Prepare that has no money: what the peer is owed first, and then bytes.

use alloc::vec::Vec;

use crate::{
    connection::{
        owed::Update, payload::Item, route::Local, shared::Queue, stream::Stream, streams::Streams,
    },
    wire::{Draft, Frame},
};

/// Less room than this is not worth another frame's overhead.
const WORTHWHILE_DATA: usize = 256;

/// Returns what went in.
pub(super) fn fill(streams: &mut Streams, local: &Local, draft: &mut Draft) -> Vec<Item> {
    let mut items = Vec::new();
    if streams.shared.owed.take(Update::Address) {
        draft.push(local.address_frame());
        items.push(Item::Update(Update::Address));
    }
    if streams.shared.owed.take(Update::ConnectionLimits) {
        push_limits(streams, draft);
        items.push(Item::Update(Update::ConnectionLimits));
    }
    while streams.shared.queue_len(Queue::Control) > 0 && Stream::has_room_for_control(draft) {
        streams.with_next(Queue::Control, |stream, config, shared| {
            if stream.push_limits(draft, config, shared) {
                items.push(Item::Update(Update::StreamLimits(stream.id)));
                items.extend(stream.push_close(draft).then_some(Item::Close(stream.id)));
            }
            None::<()>
        });
    }
    fill_data(streams, draft, &mut items);
    items
}

/// Adds the connection's limits, and says which of the peer's limits block us.
pub(super) fn push_limits(streams: &mut Streams, draft: &mut Draft) {
    let has_waiting_opener = streams.has_waiting_opener();
    let Streams { shared, ids, .. } = streams;
    draft.push(Frame::ConnectionMaxData { max_offset: shared.receive_credit.advertise() });
    draft.push(Frame::ConnectionMaxStreamId { max_stream_id: ids.local_max() });
    if shared.queue_len(Queue::Credit) > 0 && shared.send_credit.room() == 0 {
        draft.push(Frame::ConnectionDataBlocked { max_offset: shared.send_credit.used() + 1 });
    }
    if shared.owed.take(Update::IdBlocked) || has_waiting_opener {
        draft.push(Frame::ConnectionStreamIdBlocked { max_stream_id: ids.next_local() });
    }
}

/// Gives each stream with bytes a turn, while the packet has room.
fn fill_data(streams: &mut Streams, draft: &mut Draft, items: &mut Vec<Item>) {
    while draft.has_room(2, WORTHWHILE_DATA) {
        let has_credit =
            streams.shared.send_credit.room() > 0 && streams.shared.queue_len(Queue::Credit) > 0;
        let queue = if has_credit { Queue::Credit } else { Queue::Data };
        let Some(first) = streams.shared.first_in(queue) else { return };
        // A lost frame may need a whole packet, so its stream keeps its place until one starts.
        if !items.is_empty() && streams.get(first).is_some_and(Stream::has_lost_data) {
            return;
        }
        let is_empty = items.is_empty();
        items.extend(streams.with_next(queue, |stream, _, shared| {
            Some(Item::Data(stream.id, stream.fill_data(draft, is_empty, shared)?))
        }));
    }
}
