//! The state that both directions of a connection act on, and the ways in which it ends.

use alloc::boxed::Box;

use super::{
    lifecycle::{ClosedBy, End, Phase, Stage},
    owed::Update,
    payload::Payload,
    route::{Local, Peer},
    shared::Queue,
    side::Side,
    streams::Streams,
    timers::Timers,
};
use crate::{
    Config, Error, Event, Instant,
    send::{Epoch, FIRST_SERVER_SEQUENCE, GreetingPolicy, Lane, ReturnAddress, Session},
    wire::Sealer,
};

pub(super) struct Endpoint {
    pub(super) side: Side,
    pub(super) config: Config,
    pub(super) session: Session<Payload>,
    pub(super) local: Local,
    pub(super) peer: Peer,
    pub(super) streams: Streams,
    pub(super) phase: Phase,
    pub(super) timers: Timers,
    /// Whether the server has answered. It is true of a server from the start.
    pub(super) is_connected: bool,
}

impl Endpoint {
    pub(super) fn new(
        now: Instant,
        side: Side,
        config: Config,
        mut sealer: Sealer,
        local: Local,
        peer: Peer,
    ) -> Self {
        let first_sequence = match side {
            Side::Client => Epoch::random(&mut sealer).first_sequence(),
            Side::Server => FIRST_SERVER_SEQUENCE,
        };
        let policy = GreetingPolicy::MustBeAnswered;
        let address =
            if local.address.is_some() { ReturnAddress::Own } else { ReturnAddress::Empty };
        Self {
            side,
            session: Session::new(config.clone(), sealer, first_sequence, policy, address),
            streams: Streams::new(side, config.clone()),
            config,
            local,
            peer,
            phase: Phase::Open,
            timers: Timers::new(now),
            is_connected: side == Side::Server,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended(_))
    }

    pub(super) fn has_work(&self, lane: Lane) -> bool {
        match lane {
            Lane::Money => self.streams.shared.queue_len(Queue::Money) > 0,
            Lane::Frames => self.streams.shared.has_frames(),
        }
    }

    pub(super) fn is_ready_to_close(&self) -> bool {
        self.streams.shared.is_ready_to_close() && !self.session.is_asking()
    }

    /// Stops the stall clock of each lane that has nothing to send.
    pub(super) fn rest_idle_lanes(&mut self) {
        if !self.session.is_troubled() {
            return;
        }
        // A stream that has closed keeps its place until its turn, which a pause may put off until
        // after the stall timeout.
        Queue::SENDING.into_iter().for_each(|queue| self.streams.drop_idle(queue));
        let [has_money, has_frames] = Lane::BOTH.map(|lane| self.has_work(lane));
        if !has_money && self.streams.shared.totals.in_flight == 0 {
            self.session.rest(Lane::Money);
        }
        // Money that waits for the greeting's answer is work for the greeting's lane.
        let awaits_greeting = has_money && !self.session.is_greeted();
        if !has_frames && self.session.in_flight_on(Lane::Frames) == 0 && !awaits_greeting {
            self.session.rest(Lane::Frames);
        }
    }

    /// Runs the timers of a connection that has not ended.
    pub(super) fn handle_timeout(&mut self, now: Instant) {
        if self.timers.idle_at(&self.config.0).is_some_and(|at| at <= now) {
            return self.end(now, Some(Error::IdleTimeout), ClosedBy::Path);
        }
        let is_greeting_overdue = self.session.handle_timeout(now);
        if is_greeting_overdue {
            self.streams.shared.owed.add(Update::ConnectionLimits);
        }
        for lane in Lane::BOTH {
            if let Some(error) = self.session.take_stall(lane, now) {
                self.fail(now, lane, error);
            }
        }
        if let Some(error) = self.session.take_link_stall(now) {
            Lane::BOTH.into_iter().for_each(|lane| self.fail(now, lane, error.clone()));
        }
        if self.timers.take_poll(now) {
            self.streams.poll_peer(now);
        }
        if self.timers.take_ping(now, &self.config.0) {
            self.streams.shared.owed.add(Update::ConnectionLimits);
        }
    }

    /// `lane` has met a final error, or has stalled.
    #[cold]
    pub(super) fn fail(&mut self, now: Instant, lane: Lane, error: Error) {
        self.session.rest(lane);
        if self.has_ended() {
            return;
        }
        // A close that has waited out one stall must not wait out another.
        if let Error::Stalled(cause) = &error
            && self.streams.iter().any(|stream| stream.is_closing_behind(lane))
        {
            self.session.hurry_frames(now, Error::clone(cause));
        }
        if lane == Lane::Money {
            self.streams.with_all(|stream, shared| {
                if stream.can_send() {
                    stream.money.fail_sending(&error, shared);
                }
            });
        } else if !self.session.is_greeted() && self.peer.revert() {
            return self.session.on_known_address();
        } else if self.side == Side::Client {
            return self.end(now, Some(error), ClosedBy::Path);
        } else {
            // A client that cannot be reached may still pay, and hears from us in replies.
            self.streams.with_all(|stream, shared| stream.give_up_sending(&error, shared));
            self.streams.shared.owed.give_up();
            self.session.abandon_greeting();
        }
        Queue::SENDING.into_iter().for_each(|queue| self.streams.sift(queue));
    }

    /// Stops all sending and receiving. The first cause stands.
    #[cold]
    pub(super) fn end(&mut self, now: Instant, error: Option<Error>, closed_by: ClosedBy) {
        if self.has_ended() {
            return;
        }
        let can_tell = self.streams.shared.has_route && self.is_connected;
        self.streams.shared.has_route = false;
        self.streams.with_all(|stream, shared| stream.shut(error.clone(), shared));
        self.streams.wake_opener();
        let is_news_to_peer = closed_by == ClosedBy::Us;
        self.session.close(now, is_news_to_peer && can_tell);
        let (has_hidden_abort, stage) = (self.streams.shared.has_hidden_abort, Stage::Settling);
        self.phase =
            Phase::Ended(Box::new(End { error, is_news_to_peer, has_hidden_abort, stage }));
    }

    /// The peer of a connection that has ended knows that, or can no longer be told.
    pub(super) fn stop_telling_peer(&mut self) {
        if let Phase::Ended(end) = &mut self.phase {
            end.is_news_to_peer = false;
            self.session.cancel_goodbye();
        }
    }

    /// Whether an ended connection's totals are final, if no ticket is open.
    pub(super) fn has_settled(&self) -> bool {
        matches!(&self.phase, Phase::Ended(end) if end.stage == Stage::Settling)
            && self.streams.shared.totals.in_flight == 0
            && self.session.is_drained()
            && self.session.is_journal_idle()
    }

    pub(super) fn start_lingering(&mut self, now: Instant) {
        if let Phase::Ended(end) = &mut self.phase {
            self.session.stop_draining();
            self.streams.shared.emit(Event::Closed);
            end.linger(now);
        }
    }

    /// Returns whether the connection has finished just now. Only a server lingers, since only a
    /// server's peer may have no address to be told at.
    pub(super) fn finish_if_due(&mut self, now: Instant) -> bool {
        let Phase::Ended(end) = &mut self.phase else { return false };
        let Stage::LingeringUntil(until) = end.stage else { return false };
        let is_due = until <= now || !end.is_news_to_peer || self.side == Side::Client;
        if is_due {
            end.stage = Stage::Finished;
            self.streams.shared.emit(Event::Finished);
        }
        is_due
    }
}
