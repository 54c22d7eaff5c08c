//! An incoming Prepare's way through the connection: checks, holds, commit and reply.

use alloc::vec::Vec;

use ilpv4_packet::{Condition, Fulfillment, Prepare};
use smallvec::SmallVec;

use super::{
    Connection, Ender, Handling, Phase, ReplyToken, Side,
    control::{Carrier, peer_close, stream_of},
    credit::Absent,
    replay::{fingerprint, nonce_fingerprint},
    shared::Shared,
    stream::{CLOSED_BEFORE, Pending},
    tickets::Held,
};
use crate::{
    CloseCode, Error, Instant, Limit, Now, StreamId, Ticket, TicketId, Verdict,
    capacity::{Need, Purpose},
    receive::{Refusal, Request, Shares, authenticate, plain_reject, ticket_deadline},
    wire::{Draft, Frame, Scratch, StreamPacket},
};

/// A stream that a Prepare mentions, and so its reply must answer for.
#[derive(Clone, Copy)]
struct Mention {
    stream: StreamId,
    /// Whether anything but money mentions it.
    beyond_money: bool,
    is_new: bool,
}

/// What a Prepare's frames ask of its reply.
#[derive(Default)]
pub(super) struct Asked {
    mentions: SmallVec<[Mention; 1]>,
    greeting: bool,
    limits: bool,
    has_data: bool,
    has_close: bool,
    uses_closed_stream: bool,
}

/// A packet that has passed every check.
pub(super) struct Accepted {
    request: Request,
    pub(super) condition: Condition,
    fulfillment: Fulfillment,
    shares: Shares,
    asked: Asked,
}

impl Connection {
    #[inline]
    pub(super) fn receive(&mut self, now: Now, token: ReplyToken, prepare: &Prepare) -> Handling {
        let mut scratch = Scratch::new();
        let opened = authenticate(&self.sealer.keys, now, prepare, &mut scratch);
        let packet = match opened.and_then(|packet| self.refuse_echo(prepare, packet)) {
            Ok(packet) => packet,
            Err(refusal) => return self.refuse_plainly(token, refusal),
        };
        let request = Request::of(prepare, &packet);
        // Whatever else is true of a copy, its Reject must not overtake the original's Fulfill.
        if let Some(tickets) = self.tickets.as_mut().filter(|it| it.is_pending(&prepare.condition))
        {
            if tickets.follow(&prepare.condition, token, request) {
                return Handling::Taken;
            }
            return self.refuse_plainly(token, TOO_MANY_TICKETS);
        }
        if self.streams.shared.lease.is_server_closing() {
            return self.refuse_plainly(token, Refusal::SHUTTING_DOWN);
        }
        if self.belongs_to_successor(now, prepare, &packet) {
            self.on_succeeded();
            return Handling::Reroute;
        }
        if !matches!(self.phase, Phase::Ended(_)) {
            self.timers.on_heard(now.instant);
            match self.process(now, token, prepare, &packet) {
                Ok(()) => return Handling::Taken,
                Err(error) => self.end(now.instant, Some(error), Ender::Us),
            }
        }
        self.answer(token, request, Err(Refusal::CLOSED), &Asked::default(), None);
        if let (Phase::Ended(end), Some(_)) = (&mut self.phase, peer_close(packet.frames())) {
            end.is_ours = false;
            end.goodbye.on_landing(false);
        }
        Handling::Taken
    }

    fn refuse_plainly(&mut self, token: ReplyToken, refusal: Refusal) -> Handling {
        refusal.limit.into_iter().for_each(|limit| self.streams.shared.lease.count_refusal(limit));
        self.replies.push_back((token, plain_reject(refusal, self.local.address.as_ref()).into()));
        Handling::Taken
    }

    /// The credentials have a new connection, so there is nobody left to tell that this one has
    /// closed. Lingering would only keep its place from that successor.
    fn on_succeeded(&mut self) {
        if let Phase::Ended(end) = &mut self.phase {
            end.is_ours = false;
            end.goodbye.give_up();
        }
    }

    /// Our own Prepare decrypts too, if a connector turns it round. A server knows its own by
    /// their sequence. Other servers count from 1 as a client does, so a client goes by nonces.
    #[inline]
    fn refuse_echo<'a>(
        &self,
        prepare: &Prepare,
        packet: StreamPacket<'a>,
    ) -> Result<StreamPacket<'a>, Refusal> {
        let ours = Side::Server.first_sequence()..self.streams.shared.next_sequence;
        let is_echo = ours.contains(&packet.sequence())
            || self.own_nonces.as_ref().is_some_and(|own| own.contains(nonce_fingerprint(prepare)));
        if is_echo { Err(Refusal::UNREADABLE) } else { Ok(packet) }
    }

    /// Credentials may be used again: after a close, or by a client that has lost its state.
    #[inline]
    fn belongs_to_successor(
        &mut self,
        now: Now,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
    ) -> bool {
        if self.side == Side::Client {
            return false;
        }
        let is_greeting = packet.frames().iter().any(|frame| {
            matches!(
                frame,
                Frame::ConnectionNewAddress { .. } | Frame::ConnectionAssetDetails { .. }
            )
        });
        if let Phase::Ended(end) = &self.phase {
            return is_greeting || !end.is_ours || end.stage == super::Stage::Finished;
        }
        // Money needs no fresh start, and some senders give every packet the same sequence.
        let has_history = self.streams.shared.has_carried_data || self.peer.address.is_some();
        let has_restarted = is_greeting
            && self.peer.has_restarted(packet.sequence(), &prepare.condition)
            && has_history;
        if has_restarted {
            self.end(now.instant, Some(Error::PeerRestarted), Ender::Peer);
        }
        has_restarted
    }

    /// An error closes the connection, and leaves the reply to the caller.
    #[inline]
    fn process(
        &mut self,
        now: Now,
        token: ReplyToken,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
    ) -> Result<(), Error> {
        if self.grant.options.has_expired(now.wall) {
            return Err(Error::CredentialsExpired);
        }
        let request = Request::of(prepare, packet);
        if !self.streams.can_afford(packet.frames().iter().filter_map(stream_of)) {
            self.answer(token, request, Err(Refusal::NO_MEMORY), &Asked::default(), None);
            return Ok(());
        }
        let asked = self.take_frames(now.instant, packet)?;
        let has_close = asked.has_close;
        match self.check(prepare, packet, &asked)? {
            Ok((fulfillment, shares)) => {
                let accepted =
                    Accepted { request, condition: prepare.condition, fulfillment, shares, asked };
                if self.config.0.approval && prepare.amount > 0 {
                    self.hold(now, token, prepare, packet, accepted);
                } else {
                    self.commit(token, &accepted, data_frames(packet), &Verdict::Accept);
                }
            }
            Err(refusal) => self.answer(token, request, Err(refusal), &asked, None),
        }
        if has_close {
            self.apply_closes(now.instant, packet.frames(), Carrier::Prepare(packet.sequence()));
        }
        Ok(())
    }

    /// Opens streams and applies control frames, which count even if the packet is rejected.
    #[inline]
    fn take_frames(&mut self, now: Instant, packet: &StreamPacket<'_>) -> Result<Asked, Error> {
        let mut asked = Asked::default();
        for frame in packet.frames() {
            let is_money = matches!(frame, Frame::StreamMoney { .. });
            asked.limits |= !is_money;
            match frame {
                Frame::ConnectionNewAddress { .. } | Frame::ConnectionAssetDetails { .. } => {
                    asked.greeting = true
                }
                Frame::ConnectionClose { .. } | Frame::StreamClose { .. } => asked.has_close = true,
                Frame::StreamData { .. } => asked.has_data = true,
                _ => {}
            }
            if let Some(stream) = stream_of(frame) {
                self.mention(
                    stream,
                    is_money,
                    is_money || matches!(frame, Frame::StreamData { .. }),
                    &mut asked,
                )?;
            }
            if !is_money {
                self.apply_control(now, frame, Carrier::Prepare(packet.sequence()))?;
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

    #[inline]
    fn mention(
        &mut self,
        id: StreamId,
        is_money: bool,
        is_payload: bool,
        asked: &mut Asked,
    ) -> Result<(), Error> {
        let (is_new, is_open) = match self.streams.get(id) {
            Some(stream) => (false, stream.can_receive()),
            None => match self.streams.admit(id)? {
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
        if is_new && matches!(self.phase, Phase::Closing) {
            self.streams.with(id, |stream, _, _| stream.close());
        }
        asked.uses_closed_stream |= is_payload && !is_open;
        asked.mentions.push(Mention { stream: id, beyond_money: !is_money, is_new });
        Ok(())
    }

    #[inline]
    fn check(
        &mut self,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
        asked: &Asked,
    ) -> Result<Result<(Fulfillment, Shares), Refusal>, Error> {
        let mut check_money = || {
            let fulfillment = Request::fulfillment(&self.sealer.keys, prepare, packet)?;
            if prepare.amount == 0 {
                return if asked.uses_closed_stream {
                    Err(STREAM_CLOSED)
                } else {
                    Ok((fulfillment, Shares::default()))
                };
            }
            if self.replays.contains(fingerprint(&prepare.condition)) {
                return Err(Refusal::REPLAYED);
            }
            if self.config.0.approval {
                self.check_room_for_ticket(packet)?;
            }
            self.divide(prepare.amount, packet, asked).map(|shares| (fulfillment, shares))
        };
        Ok(match check_money() {
            Ok(passed) if asked.has_data => self.admit_data(packet)?.map(|()| passed),
            other => other,
        })
    }

    fn check_room_for_ticket(&self, packet: &StreamPacket<'_>) -> Result<(), Refusal> {
        if self.tickets.as_ref().is_some_and(|it| it.is_full(self.config.0.max_tickets)) {
            return Err(TOO_MANY_TICKETS);
        }
        let need = if self.open_tickets() == 0 { Need::Essential } else { Need::Optional };
        let fits = memory_to_hold(packet) <= self.streams.shared.lease.room(Purpose::Buffers, need);
        if fits { Ok(()) } else { Err(Refusal::NO_MEMORY) }
    }

    /// Splits the money among its streams, within every limit.
    #[inline]
    fn divide(
        &mut self,
        amount: u64,
        packet: &StreamPacket<'_>,
        asked: &Asked,
    ) -> Result<Shares, Refusal> {
        if asked.uses_closed_stream {
            return Err(STREAM_CLOSED);
        }
        let (mut shares, mut left) = Shares::divide(amount, packet).ok_or(Refusal::NO_STREAM)?;
        shares.check_receipts(&self.grant.options)?;
        let last = shares.0.len() - 1;
        for (index, share) in shares.0.iter_mut().enumerate() {
            let money = &mut self.streams.get_mut(share.stream).ok_or(STREAM_CLOSED)?.money;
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
                    Refusal::for_now("the application has not seen the stream yet")
                } else {
                    money.refuse(share.amount)
                });
            }
        }
        match self.streams.shared.totals.received.checked_add(amount) {
            None => Err(Refusal::OVERFLOW),
            Some(total) if total.checked_add(self.held).is_none() => {
                Err(Refusal::for_now(Refusal::OVERFLOW.message))
            }
            Some(_) => Ok(shares),
        }
    }

    fn admit_data(&mut self, packet: &StreamPacket<'_>) -> Result<Result<(), Refusal>, Error> {
        // Otherwise the rest of an earlier connection's data would be acknowledged and never read.
        let is_stranger = self.side == Side::Server
            && !self.peer.was_introduced()
            && !self.streams.shared.has_carried_data;
        if is_stranger && data_frames(packet).all(|(_, offset, _)| offset > 0) {
            return Err(Error::Violation {
                code: CloseCode::STREAM_STATE_ERROR,
                reason: "its data continues a connection that has ended",
            });
        }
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
            let admitted = self.streams.with(id, |stream, config, shared| {
                stream.admit_data(offset, len, &mut pending, config, shared)
            });
            if let Err(refusal) = admitted.unwrap_or(Ok(Err(STREAM_CLOSED)))? {
                return Ok(Err(refusal));
            }
        }
        Ok(Ok(()))
    }

    fn hold(
        &mut self,
        now: Now,
        token: ReplyToken,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
        accepted: Accepted,
    ) {
        self.held += prepare.amount;
        for share in &accepted.shares.0 {
            self.streams.with(share.stream, |stream, _, _| stream.money.hold(share.amount));
        }
        let data: Vec<_> = data_frames(packet)
            .map(|(stream, offset, bytes)| (stream, offset, bytes.to_vec()))
            .collect();
        for id in holders(&accepted, &data) {
            self.streams.with(id, |stream, _, _| stream.tickets += 1);
        }
        let tickets = self.tickets.get_or_insert_default();
        let id = tickets.next_id(ticket_deadline(now, prepare, &self.config.0));
        let ticket = Ticket::new(
            id,
            prepare,
            packet,
            accepted.shares.clone(),
            self.grant.secret.clone(),
            self.local.asset.clone(),
            &self.grant.options,
        );
        let memory = memory_to_hold(packet);
        tickets.insert(ticket, Held { token, packet: accepted, data, memory, repeats: Vec::new() });
        let lease = &mut self.streams.shared.lease;
        lease.resize(Purpose::Buffers, 0, memory);
        lease.set_open_tickets(tickets.count());
        lease.on_money();
    }

    /// Returns whether the ticket was open.
    pub(super) fn resolve(&mut self, now: Instant, id: TicketId, verdict: &Verdict) -> bool {
        let Some(Held { token, packet, data, memory, repeats }) =
            self.tickets.as_mut().and_then(|tickets| tickets.take(id))
        else {
            return false;
        };
        self.held -= packet.request.amount;
        self.streams.shared.lease.resize(Purpose::Buffers, memory, 0);
        self.streams.shared.lease.set_open_tickets(self.open_tickets());
        for share in &packet.shares.0 {
            self.streams.with(share.stream, |stream, _, _| stream.money.release(share.amount));
        }
        let refusal = match verdict {
            Verdict::Refuse(reason) => {
                self.end(now, Some(Error::Aborted(reason.as_str().into())), Ender::Us);
                Refusal::DECLINED
            }
            Verdict::Defer => Refusal::DEFERRED,
            _ => Refusal::REPLAYED,
        };
        if verdict.is_accept() {
            self.commit(
                token,
                &packet,
                data.iter().map(|(stream, offset, bytes)| (*stream, *offset, &bytes[..])),
                verdict,
            );
        } else {
            self.answer(token, packet.request, Err(refusal), &packet.asked, Some(verdict));
        }
        for (token, request) in repeats {
            self.answer(token, request, Err(refusal), &Asked::default(), None);
        }
        for id in holders(&packet, &data) {
            self.streams.with(id, |stream, _, _| stream.tickets -= 1);
        }
        true
    }

    /// Nothing here can fail: after an accept there is always a Fulfill.
    #[inline]
    fn commit<'a>(
        &mut self,
        token: ReplyToken,
        packet: &Accepted,
        data: impl Iterator<Item = (StreamId, u64, &'a [u8])>,
        verdict: &Verdict,
    ) {
        if packet.request.amount > 0 {
            let Shared { totals, lease, .. } = &mut self.streams.shared;
            totals.received += packet.request.amount;
            lease.on_money();
            self.replays.insert(fingerprint(&packet.condition), self.config.0.replay_memory, lease);
        }
        for share in &packet.shares.0 {
            self.streams.with(share.stream, |stream, _, _| stream.money.credit(share.amount));
        }
        for (id, offset, bytes) in data {
            self.streams.with(id, |stream, _, _| stream.insert_data(offset, bytes));
        }
        self.answer(
            token,
            packet.request,
            Ok((packet.fulfillment, &packet.shares)),
            &packet.asked,
            Some(verdict),
        );
    }

    /// Frames on replies are never acknowledged, so each reply is made afresh from the state.
    #[inline]
    fn answer(
        &mut self,
        token: ReplyToken,
        request: Request,
        decision: Result<(Fulfillment, &Shares), Refusal>,
        asked: &Asked,
        verdict: Option<&Verdict>,
    ) {
        let config = &*self.config.0;
        if let Err(Refusal { limit: Some(limit), .. }) = decision {
            self.streams.shared.lease.count_refusal(limit);
        }
        if let (Err(refusal), true) = (decision, self.packets_left() == 0) {
            return self
                .replies
                .push_back((token, plain_reject(refusal, self.local.address.as_ref()).into()));
        }
        let mut reply = request.reply(
            decision.map(|(fulfillment, _)| fulfillment),
            self.local.address.as_ref(),
            config,
        );
        match (&self.phase, verdict) {
            (_, Some(Verdict::Refuse(reason))) => reply.push_final_refusal(reason),
            (Phase::Ended(end), _) if decision.is_err() => {
                let (code, message) = match end.close_reason() {
                    // After a normal close `ilp-protocol-stream` would resend its money forever.
                    (CloseCode::NO_ERROR, _) if request.amount > 0 => {
                        (CloseCode::APPLICATION_ERROR, Refusal::CLOSED.message)
                    }
                    reason => reason,
                };
                reply.draft.push(Frame::ConnectionClose { code, message });
            }
            _ => {}
        }
        if let (Ok((_, shares)), Some(key), Some(verdict)) =
            (decision, &self.grant.options.receipts, verdict)
        {
            let total = |id| {
                verdict.total_of(id).or_else(|| Some(self.streams.get(id)?.money.totals().received))
            };
            for receipt in
                shares.0.iter().filter_map(|share| key.sign(share.stream, total(share.stream)?))
            {
                reply.draft.push(Frame::StreamReceipt {
                    stream: receipt.stream(),
                    receipt: receipt.as_bytes(),
                });
            }
        }
        if asked.greeting {
            let asset = self.grant.options.asset.as_ref().unwrap_or(&self.local.asset);
            reply
                .draft
                .push(Frame::ConnectionAssetDetails { code: asset.code(), scale: asset.scale() });
        }
        if self.local.is_unannounced() && !self.streams.shared.has_route {
            reply.draft.push(self.local.address_frame());
        }
        if !matches!(self.phase, Phase::Ended(_)) || decision.is_ok() {
            push_limits(&mut self.streams, &mut reply.draft, asked, config);
        }
        self.replies
            .push_back((token, reply.finish(|draft| self.sealer.seal(draft, config.padding))));
    }
}

const STREAM_CLOSED: Refusal = Refusal::firm("the stream is closed");
const TOO_MANY_TICKETS: Refusal =
    Refusal::for_now("too many packets await the application").at(Limit::Tickets);

/// What a ticket keeps of its packet beyond its own fixed size. Plain money takes nothing, so that
/// it flows however short of memory the server is.
fn memory_to_hold(packet: &StreamPacket<'_>) -> usize {
    /// What a frame can leave in a ticket's lists of streams, shares and data.
    const FRAME_COST: usize = 128;
    /// The most frames that other senders put beside one stream's money.
    const FREE_FRAMES: usize = 8;
    let data: usize = data_frames(packet).map(|(.., bytes)| bytes.len()).sum();
    // The application's ticket has a copy of the data too.
    2 * data + FRAME_COST * packet.frames().len().saturating_sub(FREE_FRAMES)
}

#[inline]
fn push_limits(
    streams: &mut super::Streams,
    draft: &mut Draft,
    asked: &Asked,
    config: &crate::config::Settings,
) {
    if asked.limits {
        draft.push(Frame::ConnectionMaxData {
            max_offset: streams.shared.receive_credit.advertise(),
        });
        draft.push(Frame::ConnectionMaxStreamId { max_stream_id: streams.ids.local_max() });
    }
    for mention in &asked.mentions {
        match streams.get_mut(mention.stream) {
            Some(stream) if stream.can_receive() => {
                // `@interledger/pay` gives up on a limit of 0, which the application may yet raise.
                if stream.money.has_limit() || !mention.is_new {
                    draft.push(stream.money.limit_frame());
                }
                if mention.beyond_money {
                    draft.push(stream.data_limit_frame(config));
                }
            }
            Some(stream) => draft.push(stream.close_frame()),
            None => draft.push(Frame::StreamClose {
                stream: mention.stream,
                code: CLOSED_BEFORE.0,
                message: CLOSED_BEFORE.1,
            }),
        }
    }
}

#[inline]
fn data_frames<'a>(packet: &StreamPacket<'a>) -> impl Iterator<Item = (StreamId, u64, &'a [u8])> {
    packet.frames().iter().filter_map(|frame| match *frame {
        Frame::StreamData { stream, offset, data } => Some((stream, offset, data)),
        _ => None,
    })
}

/// The streams that must outlive a ticket, once for each thing that it holds for them.
fn holders(packet: &Accepted, data: &[(StreamId, u64, Vec<u8>)]) -> impl Iterator<Item = StreamId> {
    packet.shares.0.iter().map(|share| share.stream).chain(data.iter().map(|(stream, ..)| *stream))
}
