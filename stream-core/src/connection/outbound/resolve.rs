//! Books the end of one of our Prepares: what the peer said, and what became of the payload.

use crate::{
    Error, Event, Instant,
    connection::{
        control::{Carrier, is_close},
        endpoint::Endpoint,
        lifecycle::ClosedBy,
        payload::{Item, Payload},
        streams::Streams,
    },
    room::EVERY_STREAM,
    send::{Lane, PacketKind, Resolved, Response},
    totals::Fate,
    wire::Frame,
};

/// The order matters. Limits and receipts come first, so that a pay's report has them. Closes come
/// after the payload, so that the money and bytes which the closing reply accepted still count.
#[inline(always)]
pub(in crate::connection) fn on_resolved(
    now: Instant,
    endpoint: &mut Endpoint,
    resolved: Resolved<'_, Payload>,
) {
    let Resolved { sequence, kind, payload, response, movement, failure, breach } = resolved;
    // A query is answered by the receiver's books, which know nothing of this connection.
    if kind == PacketKind::Query {
        return;
    }
    let (frames, carrier) = (response.frames(), Carrier::Reply(sequence));
    let violation =
        response.is_authentic().then(|| on_answer(now, endpoint, &response, carrier).err());
    let has_landed = movement.map_or(kind.lane() == Lane::Frames, |it| !it.was_in_doubt);
    if payload.is_awaited() && has_landed {
        endpoint.timers.on_payload_resolved(now);
    }
    let (next_sequence, streams) = (endpoint.session.next_sequence(), &mut endpoint.streams);
    // It is the whole connection's. A stream that is paying hears of it in its own replies.
    let states_room =
        |frame: &Frame<'_>| matches!(frame, Frame::StreamMaxMoney { stream: EVERY_STREAM, .. });
    if movement.is_none() && frames.iter().any(states_room) {
        streams.with_all(|stream, _| stream.money.on_offer(frames, next_sequence));
    }
    match (payload, movement) {
        (Payload::Money(id, source), Some(movement)) => {
            streams.shared.totals.apply(movement);
            streams.with(id, |stream, _, shared| {
                stream.money.on_offer(frames, next_sequence);
                if let Fate::Paid { delivered, .. } = movement.fate {
                    stream.money.evidence_mut().on_delivered(sequence, delivered);
                }
                stream.money.on_resolved(source, movement, breach.as_deref(), shared);
            });
        }
        (Payload::Frames(items), _) => {
            items.into_iter().for_each(|item| resolve_item(streams, item, &response))
        }
        _ if kind == PacketKind::Greeting => streams.shared.owed.on_greeting_resolved(false),
        _ => {}
    }
    if let Some(breach) = breach {
        endpoint.fail(now, Lane::Money, *breach);
    }
    if frames.iter().any(is_close) {
        match response.decline() {
            Some(declined) => endpoint.end(now, Some(declined), ClosedBy::Peer),
            None => endpoint.apply_closes(now, frames, carrier),
        }
    }
    if let Some(violation) = violation.flatten() {
        endpoint.end(now, Some(violation), ClosedBy::Us);
    }
    if let Some(failure) = failure {
        endpoint.fail(now, kind.lane(), *failure);
    }
}

/// Takes in the peer's own reply. An error means that the peer has broken the protocol.
fn on_answer(
    now: Instant,
    endpoint: &mut Endpoint,
    response: &Response<'_>,
    carrier: Carrier,
) -> Result<(), Error> {
    endpoint.timers.on_heard(now);
    endpoint.streams.shared.owed.on_reached();
    if !endpoint.is_connected && !endpoint.has_ended() {
        endpoint.is_connected = true;
        endpoint.streams.shared.emit(Event::Connected);
        endpoint.streams.wake_opener();
        endpoint.streams.shared.owed.on_greeting_resolved(true);
    }
    response.frames().iter().try_for_each(|frame| endpoint.apply_control(now, frame, carrier))
}

/// Only a Fulfill acknowledges data (RFC 29 §3.6). Control frames count on any true answer.
fn resolve_item(streams: &mut Streams, item: Item, response: &Response<'_>) {
    let was_heard = response.is_fulfilled() || response.is_authentic();
    match item {
        Item::Data(id, span) => {
            streams.with(id, |stream, _, _| stream.on_data_resolved(span, response.is_fulfilled()));
        }
        Item::Update(update) => streams.on_update_resolved(update, was_heard),
        Item::Close(id) => {
            streams.with(id, |stream, _, shared| stream.on_close_resolved(was_heard, shared));
        }
    }
}
