//! An outgoing Prepare's way through the connection: what goes in it, and what its reply undoes
//! or confirms. Money and frames travel apart: `ilp-protocol-stream` keeps the data of a packet
//! that it rejects, and the resent copy then stalls its stream for good.

use alloc::vec::Vec;

use ilpv4_packet::Prepare;

use super::{
    Announcement, Connection, Ender, Phase, Side, Streams,
    control::Carrier,
    replay::nonce_fingerprint,
    shared::Queue,
    stream::{Source, Span, Stream},
};
use crate::{
    Error, Event, Instant, Now, PrepareId, RateFloor, Ratio, StreamId,
    config::Settings,
    send::{Answer, Departure, Flight, Heard, Lane, Load, Obstacle, RateBounds, Sender},
    time::earliest,
    wire::{Draft, Frame},
};

/// What a packet in flight carries.
pub(super) enum Cargo {
    Probe,
    Money(StreamId, Source),
    Frames(Vec<Item>),
    Greeting,
    Goodbye,
}

impl Cargo {
    pub(super) fn is_of(&self, call: crate::CallId) -> bool {
        matches!(*self, Self::Money(_, Source::Pay { serial, .. }) if serial == call.serial)
    }
}

pub(super) enum Item {
    Data(StreamId, Span),
    Control { stream: StreamId, closes: bool },
    Limits,
    Address,
}

impl Connection {
    #[inline]
    pub(super) fn next_prepare(&mut self, now: Now) -> Option<(PrepareId, Prepare)> {
        self.timers.wake_at = None;
        if let Phase::Ended(_) = self.phase {
            return self.next_goodbye(now);
        }
        if !self.has_work(Lane::Money) && !self.has_work(Lane::Frames) {
            return None;
        }
        let sender = self.sender.get_or_insert_with(|| Sender::new(self.side.first_sequence()));
        if !self.streams.shared.has_route {
            sender.note(Lane::Frames, now.instant, Error::NoAddress);
            return None;
        }
        if !self.peer.is_proven() {
            return self.next_greeting(now);
        }
        self.money_went_last = !self.money_went_last;
        let lanes = if self.money_went_last {
            [Lane::Money, Lane::Frames]
        } else {
            [Lane::Frames, Lane::Money]
        };
        for lane in lanes {
            let prepare = match lane {
                _ if !self.has_work(lane) => None,
                Lane::Money => self.next_money(now),
                Lane::Frames => self.next_frames(now),
            };
            if prepare.is_some() {
                return prepare;
            }
        }
        // Planning money can end a pay and so start a close, after the frames had their turn.
        self.has_work(Lane::Frames).then(|| self.next_frames(now))?
    }

    #[inline]
    pub(super) fn has_work(&self, lane: Lane) -> bool {
        let shared = &self.streams.shared;
        match lane {
            Lane::Money => shared.queue_len(Queue::Money) > 0,
            Lane::Frames => {
                shared.has_frames()
                    || (shared.has_route && self.local.announcement == Announcement::Due)
            }
        }
    }

    /// Sets the timer if `lane` must wait for time to pass.
    #[inline]
    fn is_ready(&mut self, lane: Lane, now: Instant) -> bool {
        let ready_at =
            self.sender.as_ref().and_then(|sender| sender.ready_at(lane, &self.config.0));
        self.timers.wake_at = earliest([self.timers.wake_at, ready_at.filter(|&at| at > now)]);
        ready_at.is_some_and(|at| at <= now)
    }

    #[inline]
    fn draft(&self, load: Load) -> Option<Draft> {
        Some(self.sender.as_ref()?.draft(load, self.peer.address.as_ref()?, &self.config.0))
    }

    #[inline]
    fn launch(
        &mut self,
        now: Now,
        draft: &mut Draft,
        load: Load,
        cargo: Cargo,
    ) -> Option<(PrepareId, Prepare)> {
        let departure = Departure {
            now,
            config: &self.config.0,
            sealer: &mut self.sealer,
            destination: self.peer.address.as_ref()?,
        };
        self.streams.shared.next_sequence += 1;
        let (id, prepare) = self.sender.as_mut()?.launch(departure, draft, load, cargo);
        if load == Load::Frames && self.side == Side::Client && self.local.address.is_some() {
            self.own_nonces.get_or_insert_default().insert(
                nonce_fingerprint(&prepare),
                self.config.0.replay_memory,
                &mut self.streams.shared.lease,
            );
        }
        Some((id, prepare))
    }

    fn next_greeting(&mut self, now: Now) -> Option<(PrepareId, Prepare)> {
        if !self.peer.needs_greeting() || !self.is_ready(Lane::Frames, now.instant) {
            return None;
        }
        let mut draft = self.draft(Load::Frames)?;
        if self.side == Side::Client && !self.is_connected {
            draft.push(self.local.address_frame());
            draft.push(Frame::ConnectionAssetDetails {
                code: self.local.asset.code(),
                scale: self.local.asset.scale(),
            });
            self.local.announcement = Announcement::Greeted;
        }
        self.push_limits(&mut draft);
        self.peer.on_greeting_sent(now.instant);
        self.launch(now, &mut draft, Load::Frames, Cargo::Greeting)
    }

    fn next_goodbye(&mut self, now: Now) -> Option<(PrepareId, Prepare)> {
        let is_exhausted = self.packets_left() == 0;
        let Phase::Ended(end) = &mut self.phase else { return None };
        if is_exhausted {
            end.goodbye.give_up();
        }
        let open_flights = self.sender.as_ref().map_or(0, |sender| sender.awaited());
        if !end.goodbye.take_attempt(open_flights) {
            return None;
        }
        let sender = self.sender.get_or_insert_with(|| Sender::new(self.side.first_sequence()));
        let mut draft = sender.draft(Load::Frames, self.peer.address.as_ref()?, &self.config.0);
        let (code, message) = end.close_reason();
        draft.push(Frame::ConnectionClose { code, message });
        self.launch(now, &mut draft, Load::Frames, Cargo::Goodbye)
    }

    fn push_limits(&mut self, draft: &mut Draft) {
        let Streams { shared, ids, .. } = &mut self.streams;
        draft.push(Frame::ConnectionMaxData { max_offset: shared.receive_credit.advertise() });
        draft.push(Frame::ConnectionMaxStreamId { max_stream_id: ids.local_max() });
        if shared.queue_len(Queue::Credit) > 0 && shared.send_credit.room() == 0 {
            draft.push(Frame::ConnectionDataBlocked { max_offset: shared.send_credit.used() + 1 });
        }
        if core::mem::take(&mut self.owes_id_blocked) || self.wants_stream {
            draft.push(Frame::ConnectionStreamIdBlocked { max_stream_id: ids.next_local() });
        }
    }

    fn next_frames(&mut self, now: Now) -> Option<(PrepareId, Prepare)> {
        if !self.is_ready(Lane::Frames, now.instant) {
            return None;
        }
        let mut draft = self.draft(Load::Frames)?;
        let mut items = Vec::new();
        if self.local.announcement == Announcement::Due {
            self.local.announcement = Announcement::Sent;
            draft.push(self.local.address_frame());
            items.push(Item::Address);
        }
        if core::mem::take(&mut self.streams.shared.limits_due) {
            self.push_limits(&mut draft);
            items.push(Item::Limits);
        }
        while self.streams.shared.queue_len(Queue::Control) > 0
            && Stream::has_room_for_control(&draft)
        {
            items.extend(self.streams.with_next(Queue::Control, |stream, config, _| {
                stream
                    .fill_control(&mut draft, config)
                    .map(|closes| Item::Control { stream: stream.id, closes })
            }));
        }
        fill_data(&mut self.streams, &mut draft, &mut items);
        if items.is_empty() {
            return None;
        }
        self.launch(now, &mut draft, Load::Frames, Cargo::Frames(items))
    }

    #[inline]
    fn next_money(&mut self, now: Now) -> Option<(PrepareId, Prepare)> {
        while self.has_work(Lane::Money) && self.is_ready(Lane::Money, now.instant) {
            let (load, cargo) = match self.plan_money(now.instant) {
                Ok(Some(planned)) => planned,
                Ok(None) => continue,
                Err(error) => {
                    self.fail(now.instant, Lane::Money, error);
                    return None;
                }
            };
            let mut draft = self.draft(load)?;
            if let Cargo::Money(stream, _) = cargo {
                draft.push(Frame::StreamMoney { stream, shares: 1 });
                self.streams.shared.lease.on_money();
            }
            return self.launch(now, &mut draft, load, cargo);
        }
        None
    }

    /// `Ok(None)` has changed something, and is worth another call.
    #[inline]
    fn plan_money(&mut self, now: Instant) -> Result<Option<(Load, Cargo)>, Error> {
        let Some(sender) = &mut self.sender else { return Ok(None) };
        sender.trust.check()?;
        if sender.path.is_probing() {
            return Ok(sender.next_probe(now, &self.config.0).map(|load| (load, Cargo::Probe)));
        }
        sender.check_doubts(&self.config.0)?;
        let rate = match sender.path.survey() {
            Ok(rate) => rate,
            Err(Obstacle::Impossible(error)) => return Err(error),
            Err(_) => return Ok(None),
        };
        let floor = match self.floor {
            Some(floor) => floor,
            None => {
                stream_floor(&self.config.0, &self.local.asset, self.peer.asset.as_ref(), rate)?
            }
        };
        // A path that delivers nothing has shown no rate to tie the floor to.
        self.floor = self.floor.or((!rate.low.is_zero()).then_some(floor));
        Ok(self.streams.with_next(Queue::Money, |stream, _, shared| {
            let (portion, source) = stream
                .can_send()
                .then(|| stream.money.take_portion(now, &mut sender.path, rate, floor, shared))??;
            Some((
                Load::Money { amount: portion.amount, minimum: portion.minimum },
                Cargo::Money(stream.id, source),
            ))
        }))
    }

    /// Books a flight's end.
    #[inline]
    pub(super) fn land(&mut self, now: Instant, flight: Flight<Cargo>, answer: &Answer<'_>) {
        let unproven = Answer::bare(Heard::Lost("the reply carried no STREAM data"));
        let is_hollow = matches!(flight.cargo, Cargo::Greeting)
            && answer.is_fulfilled()
            && answer.packet.is_none();
        let answer = if is_hollow { &unproven } else { answer };
        let Some(sender) = &mut self.sender else { return };
        let mut verdict = sender
            .learn(now, &self.config.0, &flight, answer)
            .map_err(|error| (flight.load.lane(), error));
        if !self.peer.is_current(flight.sequence) {
            verdict = Ok(());
        }
        let breach = sender.trust.judge(&flight, answer, flight.movement(answer)).err();
        let frames = answer.frames();
        let carrier = Carrier::Reply(flight.sequence);
        let mut violation = None;
        if answer.packet.is_some() {
            self.on_answer(now, flight.sequence);
            violation =
                frames.iter().try_for_each(|frame| self.apply_control(now, frame, carrier)).err();
        }
        self.unload(flight, answer, breach.as_ref());
        if let Some(breach) = breach {
            self.fail(now, Lane::Money, breach);
        }
        if frames
            .iter()
            .any(|frame| matches!(frame, Frame::StreamClose { .. } | Frame::ConnectionClose { .. }))
        {
            match answer.decline() {
                Some(declined) => self.end(now, Some(declined), Ender::Peer),
                None => self.apply_closes(now, frames, carrier),
            }
        }
        if violation.is_some() {
            self.end(now, violation, Ender::Us);
        }
        if let Err((lane, error)) = verdict {
            self.fail(now, lane, error);
        }
    }

    #[inline]
    fn on_answer(&mut self, now: Instant, sequence: u64) {
        self.timers.on_heard(now);
        self.peer.on_answer(sequence);
        if !self.is_connected && !matches!(self.phase, Phase::Ended(_)) {
            self.is_connected = true;
            self.streams.shared.emit(Event::Connected);
            if core::mem::take(&mut self.wants_stream) {
                self.streams.shared.emit(Event::StreamsAvailable);
            }
            if self.local.announcement == Announcement::Greeted {
                self.local.announcement = Announcement::Done;
            }
        }
    }

    #[inline]
    fn unload(&mut self, flight: Flight<Cargo>, answer: &Answer<'_>, breach: Option<&Error>) {
        let movement = flight.movement(answer);
        match (&flight.cargo, movement) {
            (&Cargo::Money(id, source), Some(movement)) => {
                self.streams.shared.totals.apply(movement);
                self.streams.with(id, |stream, _, shared| {
                    stream.money.settle(source, movement, breach, shared)
                });
            }
            (Cargo::Frames(items), _) => {
                items.iter().for_each(|item| self.unload_item(item, answer))
            }
            (Cargo::Greeting, _) => {
                self.peer.on_greeting_failed();
                if self.local.announcement == Announcement::Greeted {
                    self.local.announcement = Announcement::Due;
                }
            }
            (Cargo::Goodbye, _) => {
                if let Phase::Ended(end) = &mut self.phase {
                    end.goodbye.on_landing(answer.may_pass_later());
                }
            }
            _ => {}
        }
        if let Some(sender) = &mut self.sender {
            sender.flights.retire(flight, movement);
        }
    }

    /// Only a Fulfill acknowledges data (RFC 29 §3.6). Control frames count on any true answer.
    fn unload_item(&mut self, item: &Item, answer: &Answer<'_>) {
        let was_heard = answer.is_fulfilled() || answer.packet.is_some();
        match *item {
            Item::Data(id, span) => {
                self.streams
                    .with(id, |stream, _, _| stream.on_data_landed(span, answer.is_fulfilled()));
            }
            Item::Control { stream, closes } => {
                self.streams.with(stream, |stream, _, shared| {
                    stream.limits_due |= !was_heard;
                    if closes {
                        stream.on_notice_landed(was_heard, shared);
                    }
                });
            }
            Item::Limits => self.streams.shared.limits_due |= !was_heard,
            Item::Address if self.local.announcement == Announcement::Sent => {
                self.local.announcement =
                    if was_heard { Announcement::Done } else { Announcement::Due };
            }
            Item::Address => {}
        }
    }

    /// `lane` has met a final error, or has stalled.
    pub(super) fn fail(&mut self, now: Instant, lane: Lane, error: Error) {
        if let Some(sender) = &mut self.sender {
            sender.rest(lane);
        }
        if let Phase::Ended(_) = self.phase {
            return;
        }
        if lane == Lane::Money {
            self.streams.with_all(|stream, shared| {
                if stream.can_send() {
                    stream.money.fail_sending(&error, shared);
                }
            });
        } else if self.peer.revert(self.streams.shared.next_sequence) {
            return;
        } else if self.side == Side::Client {
            return self.end(now, Some(error), Ender::Path);
        } else {
            // A client that cannot be reached may still pay, and hears from us in replies.
            self.streams.with_all(|stream, shared| stream.give_up_sending(&error, shared));
            self.streams.shared.limits_due = false;
            self.local.announcement = Announcement::Done;
            self.peer.on_greeting_failed();
        }
        Queue::SENDING.into_iter().for_each(|queue| self.streams.sift(queue));
    }

    pub(super) fn on_route_found(&mut self) {
        if let Some(sender) = &mut self.sender {
            sender.rest(Lane::Frames);
        }
        self.streams.with_all(|_, _| {});
    }
}

/// Gives each stream with bytes a turn, while the packet has room.
fn fill_data(streams: &mut Streams, draft: &mut Draft, items: &mut Vec<Item>) {
    const WORTHWHILE: usize = 256;
    while draft.has_room(2, WORTHWHILE) {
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

/// A stream has nobody to ask for a price, so where par does not apply it trusts its first probe.
fn stream_floor(
    config: &Settings,
    ours: &ilpv4_packet::Asset,
    theirs: Option<&ilpv4_packet::Asset>,
    rate: RateBounds,
) -> Result<Ratio, Error> {
    let resolve = |floor: RateFloor| floor.resolve(config.slippage, ours, theirs, rate.low);
    match resolve(config.rate_floor) {
        Err(Error::FloorNeeded { .. }) if config.rate_floor == RateFloor::Par => {
            resolve(RateFloor::Probed)
        }
        other => other,
    }
}
