//! The checks of a Prepare that need the connection's state: its streams, limits and memory.

use ilpv4_packet::{Fulfillment, Prepare};

use super::{
    Inbound,
    accepted::{Asked, Mention, data_frames, is_memo},
    tickets::{TOO_MANY_TICKETS, memory_to_hold},
};
use crate::{
    CloseCode, Error, Instant, StreamId,
    capacity::{Need, Purpose},
    connection::{
        control::{Carrier, is_close, stream_of},
        endpoint::Endpoint,
        lifecycle::Phase,
        stream::Pending,
        stream_ids::Absent,
    },
    receive::{Request, Shares, check},
    refusal::{Objection, Refusal},
    wire::{Frame, StreamPacket},
};

const STREAM_CLOSED: Refusal = Refusal::firm("the stream is closed");

/// Opens streams and applies control frames, which count even if the packet is rejected.
pub(super) fn take_frames(
    now: Instant,
    endpoint: &mut Endpoint,
    packet: &StreamPacket<'_>,
) -> Result<Asked, Error> {
    let mut asked = Asked { greeting: check::is_greeting(packet), ..Asked::default() };
    for frame in packet.frames() {
        let is_money = matches!(frame, Frame::StreamMoney { .. });
        asked.limits |= !is_money;
        asked.has_close |= is_close(frame);
        asked.is_blocked |= matches!(frame, Frame::StreamMoneyBlocked { .. });
        asked.has_data |= matches!(frame, Frame::StreamData { .. });
        if let Some(stream) = stream_of(frame) {
            mention(endpoint, stream, frame, &mut asked)?;
        }
        if !is_money {
            endpoint.apply_control(now, frame, Carrier::Prepare(packet.sequence()))?;
        }
    }
    if asked.mentions.len() > 1 {
        asked.mentions.sort_unstable_by_key(|mention| mention.stream);
        asked.mentions.dedup_by(|later, first| {
            let repeats = later.stream == first.stream;
            first.beyond_money |= repeats && later.beyond_money;
            first.is_new |= repeats && later.is_new;
            repeats
        });
    }
    Ok(asked)
}

fn mention(
    endpoint: &mut Endpoint,
    id: StreamId,
    frame: &Frame<'_>,
    asked: &mut Asked,
) -> Result<(), Error> {
    let is_money = matches!(frame, Frame::StreamMoney { .. });
    let is_payload = is_money || matches!(frame, Frame::StreamData { .. });
    let (is_new, is_open) = match endpoint.streams.get(id) {
        Some(stream) => (false, stream.can_receive()),
        None => match endpoint.streams.admit(id)? {
            Absent::New => (true, true),
            Absent::Closed => (false, false),
            Absent::Unopened if is_payload => {
                return Err(Error::Violation {
                    code: CloseCode::PROTOCOL_VIOLATION,
                    reason: "it opened a stream with one of our ids",
                });
            }
            Absent::Unopened => return Ok(()),
        },
    };
    if is_new && matches!(endpoint.phase, Phase::Closing) {
        endpoint.streams.with(id, |stream, _, _| stream.close());
    }
    asked.uses_closed_stream |= is_payload && !is_open;
    asked.mentions.push(Mention { stream: id, beyond_money: !is_money, is_new });
    Ok(())
}

impl Inbound {
    /// Makes every check that stands between a Prepare and its Fulfill.
    pub(super) fn admit(
        &self,
        endpoint: &mut Endpoint,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
        asked: &Asked,
    ) -> Result<(Fulfillment, Shares), Objection> {
        let fulfillment = check::fulfillment(endpoint.session.keys(), prepare, packet)?;
        if prepare.amount > 0 {
            if self.approval {
                self.check_room_for_ticket(endpoint, packet)?;
            } else if self.lookup.is_some() {
                self.check_room(Request::of(prepare, packet))?;
            }
        }
        if asked.uses_closed_stream {
            return Err(STREAM_CLOSED.into());
        }
        let shares = match prepare.amount {
            0 => Shares::default(),
            amount => self.divide(endpoint, amount, packet, asked)?,
        };
        self.refuse_continued_data(endpoint, prepare, packet)?;
        if asked.has_data {
            self.admit_data(endpoint, packet)?;
        }
        Ok((fulfillment, shares))
    }

    /// Only a connection with no hook does this. A hook knows better, and must see every replay.
    fn check_room(&self, request: Request) -> Result<(), Refusal> {
        match self.room().filter(|room| room.closed_because().is_none()) {
            Some(room) if room.takes(request.amount) => Ok(()),
            Some(_) => Err(request.over_room()),
            // Asking again is what closes the connection, if the room is still closed.
            None => Err(Refusal::ROOM_UNKNOWN),
        }
    }

    fn check_room_for_ticket(
        &self,
        endpoint: &Endpoint,
        packet: &StreamPacket<'_>,
    ) -> Result<(), Refusal> {
        if self.tickets.as_ref().is_some_and(|it| it.is_full(endpoint.config.0.max_tickets)) {
            return Err(TOO_MANY_TICKETS);
        }
        let need = if self.open_tickets() == 0 { Need::Essential } else { Need::Optional };
        let fits =
            memory_to_hold(packet) <= endpoint.streams.shared.lease.room(Purpose::Buffers, need);
        if fits { Ok(()) } else { Err(Refusal::NO_MEMORY) }
    }

    /// Splits the money among its streams, within every limit.
    fn divide(
        &self,
        endpoint: &mut Endpoint,
        amount: u64,
        packet: &StreamPacket<'_>,
        asked: &Asked,
    ) -> Result<Shares, Refusal> {
        let (mut shares, mut left) = check::shares(amount, packet, &self.grant.options)?;
        let last = shares.0.len() - 1;
        for (index, share) in shares.0.iter_mut().enumerate() {
            let money = &mut endpoint.streams.get_mut(share.stream).ok_or(STREAM_CLOSED)?.money;
            // The remainder goes to the lowest streams that have room (RFC 29 §5.3.8).
            let extra = if index == last {
                left
            } else {
                left.min(money.room().saturating_sub(share.amount))
            };
            (share.amount, left) = (share.amount + extra, left - extra);
            if share.amount > money.room() {
                let is_unseen = !money.has_limit()
                    && asked
                        .mentions
                        .iter()
                        .any(|mention| mention.stream == share.stream && mention.is_new);
                return Err(if is_unseen {
                    Refusal::UNSEEN_STREAM
                } else {
                    money.refuse(share.amount)
                });
            }
        }
        match endpoint.streams.shared.totals.received.checked_add(amount) {
            None => Err(Refusal::OVERFLOW),
            Some(total) if total.checked_add(self.held).is_none() => {
                Err(Refusal::OVERFLOW.for_the_moment())
            }
            Some(_) => Ok(shares),
        }
    }

    /// An earlier connection may have acknowledged any part of a continuing client's streams, so
    /// none of them can be known to be whole. Only a payment's application data stands by itself.
    /// A writer that waits for credit is told too, since only bytes that are read would bring any.
    fn refuse_continued_data(
        &self,
        endpoint: &mut Endpoint,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
    ) -> Result<(), Objection> {
        if !self.client.as_ref().is_some_and(|client| client.is_continuing())
            || is_memo(prepare, packet)
        {
            return Ok(());
        }
        let error = Error::Violation {
            code: CloseCode::STREAM_STATE_ERROR,
            reason: "its data continues a connection that has ended",
        };
        let mut verdict = Ok(());
        for frame in packet.frames() {
            if let Frame::StreamData { stream, .. } | Frame::StreamDataBlocked { stream, .. } =
                *frame
            {
                endpoint.streams.with(stream, |it, _, shared| it.shut(Some(error.clone()), shared));
                verdict = Err(STREAM_CLOSED.into());
            }
        }
        verdict
    }

    fn admit_data(
        &self,
        endpoint: &mut Endpoint,
        packet: &StreamPacket<'_>,
    ) -> Result<(), Objection> {
        let mut pending = Pending::default();
        let mut frames = data_frames(packet).peekable();
        while let Some((id, offset, bytes)) = frames.next() {
            // Frames that follow on from each other leave no gap between them.
            let mut len = bytes.len();
            while let Some((.., more)) = frames
                .next_if(|&(next, at, _)| next == id && offset.checked_add(len as u64) == Some(at))
            {
                len += more.len();
            }
            let admitted = endpoint.streams.with(id, |stream, config, shared| {
                stream.admit_data(offset, len, &mut pending, config, shared)
            });
            admitted.ok_or(STREAM_CLOSED)??;
        }
        Ok(())
    }
}
