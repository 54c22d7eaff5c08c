//! The event loop: it polls the ends, and then jumps to whatever is due next.

use std::{task::Poll, time::Duration};

use chacha20::ChaCha12Rng;
use ilp_stream_core::{
    Error, Handling, Instant, PaymentEvent, PrepareId, Received, ReplyToken, Report, Route,
    Verdict,
    packet::{ErrorCode, Fulfill, PacketType, Prepare, Reject, Reply},
    wire::StreamPacket,
};
use rand_core::SeedableRng;

use super::{
    Event, MoneyId, Network, Site, agenda::Task, end::Machine, path::Origin, receiver::Running,
};
use crate::{
    Action, Direction, EndId, Failure, PacketNumber, Record, Sighting,
    action::{Fate, Plan},
};

/// More steps than this with no time passing are a livelock.
const MAX_STEPS_AN_INSTANT: u64 = 20_000_000;

/// Running. Each method fails if a timer of the core spins, a Prepare gets a second reply, or a
/// packet does not decode.
impl Network {
    /// Runs for `time`, and hands each event to `application`.
    pub fn run_for(
        &mut self,
        time: Duration,
        mut application: impl FnMut(&mut Self, Event),
    ) -> Result<(), Failure> {
        let limit = self.agenda.now + time;
        while let Some(event) = self.next_event(limit)? {
            application(self, event);
        }
        self.agenda.now = self.agenda.now.max(limit);
        Ok(())
    }

    /// Runs until `application` returns something, and fails if that takes longer than `time`.
    pub fn run_until<T>(
        &mut self,
        time: Duration,
        mut application: impl FnMut(&mut Self, Event) -> Option<T>,
    ) -> Result<T, Failure> {
        let limit = self.agenda.now + time;
        while let Some(event) = self.next_event(limit)? {
            if let Some(result) = application(self, event) {
                return Ok(result);
            }
        }
        Err(self.failure(format_args!("the goal was not reached within {time:?}")))
    }

    /// Runs until the payment at `end` has ended, dropping every other event.
    pub fn finish_payment(&mut self, end: EndId, time: Duration) -> Result<Report, Failure> {
        self.run_until(time, |_, event| match event {
            Event::Payment(id, PaymentEvent::Ended(report)) if id == end => Some(*report),
            _ => None,
        })
    }

    fn next_event(&mut self, limit: Instant) -> Result<Option<Event>, Failure> {
        loop {
            match self.step(limit)? {
                Poll::Ready(event) => return Ok(event),
                Poll::Pending => {}
            }
        }
    }

    /// Does the next small thing, for callers that look at the network in between. Gives
    /// `Pending` after work that has no event, and `Ready(None)` when nothing is due by `limit`.
    pub fn step(&mut self, limit: Instant) -> Result<Poll<Option<Event>>, Failure> {
        if self.failure.is_none() {
            if let Some(event) = self.events.pop_front() {
                return Ok(Poll::Ready(Some(event)));
            } else if let Some(end) = self.stirred.pop_front() {
                self.poll(end);
            } else if !self.run_next_task(limit) {
                return Ok(Poll::Ready(None));
            }
        }
        self.failure.as_ref().map_or(Ok(Poll::Pending), |reason| Err(self.failure(reason)))
    }

    /// Whether nothing will ever happen again unless the application acts.
    pub fn is_idle(&self) -> bool {
        self.events.is_empty() && self.stirred.is_empty() && self.agenda.is_empty()
    }

    /// Whether some end has had input whose output is still to come.
    pub(crate) fn has_unpolled_ends(&self) -> bool {
        !self.stirred.is_empty()
    }

    fn run_next_task(&mut self, limit: Instant) -> bool {
        let before = self.agenda.now;
        let Some(task) = self.agenda.next(limit) else { return false };
        self.steps += 1;
        self.steps_this_instant =
            if self.agenda.now == before { self.steps_this_instant + 1 } else { 0 };
        if self.steps_this_instant > MAX_STEPS_AN_INSTANT {
            self.check(Err("packets circle without time passing".into()));
        }
        match task {
            Task::Advance(packet) => match self.path.advance(&mut self.agenda, packet) {
                Some((Direction::Forward, prepare)) => self.reach_receiver(packet, &prepare),
                Some((Direction::Backward, prepare)) => self.reach_client(packet, &prepare),
                None => {}
            },
            Task::Return(packet, reply) => self.path.retreat(&mut self.agenda, packet, reply),
            Task::Expire(packet) => self.path.expire(&mut self.agenda, packet),
            Task::Tell(end, ..) if self.is_partitioned || !self.ends[end.0].is_alive => {}
            Task::Tell(end, packet, id, outcome) => {
                let now = self.now_at(self.site(end));
                self.ends[end.0].handle_reply(now, id, &outcome);
                self.record(end, || Record::Heard { end, packet, id, outcome });
                self.stir(end);
            }
            Task::Deadline(end) => {
                let now = self.now_at(self.site(end));
                self.note(format_args!("{end} wakes"));
                if self.ends[end.0].handle_timeout(now) {
                    self.check(Err(format!("the timer of {end} spins")));
                }
                self.stir(end);
            }
            Task::Timer(label) => self.events.push_back(Event::Timer(label)),
        }
        let raw_replies = self.path.raw_replies.drain(..);
        self.events.extend(raw_replies.map(|(packet, reply)| Event::RawReply(packet, reply)));
        true
    }

    pub(super) fn stir(&mut self, end: EndId) {
        if !std::mem::replace(&mut self.ends[end.0].is_stirred, true) {
            self.stirred.push_back(end);
        }
    }

    pub(super) fn check(&mut self, result: Result<(), String>) {
        self.failure = self.failure.take().or(result.err());
    }

    fn record(&mut self, end: EndId, make: impl FnOnce() -> Record) {
        let keys = self.ends.get(end.0).and_then(|end| end.keys.as_ref());
        self.journal.record(self.agenda.now, keys, make);
    }

    fn poll(&mut self, end: EndId) {
        self.ends[end.0].is_stirred = false;
        if !self.ends[end.0].is_alive {
            return;
        }
        while let Some((token, reply)) =
            self.ends[end.0].connection().and_then(|it| it.poll_reply())
        {
            self.ends[end.0].on_answer();
            self.answer(end, PacketNumber(token.0), &reply);
        }
        let now = self.now_at(self.site(end));
        while let Some((id, prepare)) = self.ends[end.0].poll_prepare(now) {
            self.launch(end, id, prepare);
        }
        while let Some(event) = self.poll_event(end) {
            match &event {
                Event::Connection(_, event) => self.note(format_args!("{end}: {event:?}")),
                Event::Payment(_, event) => self.note(format_args!("{end}: {event:?}")),
                _ => {}
            }
            if let Event::Connection(_, ilp_stream_core::Event::Finished) = event {
                self.forget(end);
            }
            self.events.push_back(event);
        }
        self.ends[end.0].arm(end, &mut self.agenda);
    }

    fn poll_event(&mut self, end: EndId) -> Option<Event> {
        Some(match &mut self.ends[end.0].machine {
            Machine::Client(it) | Machine::Accepted(it, _) => {
                Event::Connection(end, it.poll_event()?)
            }
            Machine::Payment(it) => Event::Payment(end, it.poll_event()?),
        })
    }

    /// Stops the server from routing to `end`.
    pub(super) fn forget(&mut self, end: EndId) {
        if let (Machine::Accepted(_, id), Running::Server(server)) =
            (&self.ends[end.0].machine, &mut self.running)
            && self.accepted.get(id) == Some(&end)
        {
            server.remove(*id);
            self.accepted.remove(id);
        }
    }

    fn launch(&mut self, end: EndId, id: PrepareId, prepare: Prepare) {
        let (packet, direction) = (self.path.next_number(), self.ends[end.0].direction());
        self.record(end, || Record::Sent { end, packet, id, prepare: prepare.clone() });
        let (number, elapsed) = (self.sightings, self.elapsed());
        self.sightings += 1;
        let action = match (&mut self.interceptor, &self.ends[end.0].keys) {
            _ if self.is_partitioned => Action::Lose,
            (Some(decide), Some(keys)) => decide(&Sighting {
                number,
                elapsed,
                direction,
                sender: end,
                prepare: &prepare,
                keys,
            }),
            _ => Action::Pass,
        };
        if !matches!(action, Action::Pass) {
            self.note(format_args!("{packet} meets {action:?}"));
        }
        let mut plan = Plan::default();
        plan.add(action);
        if let (Fate::FulfilledShort(arrived), Some(keys)) = (&plan.fate, &self.ends[end.0].keys) {
            let contents = StreamPacket::new(PacketType::Fulfill, id.sequence(), *arrived, &[]);
            let data = keys.seal(&contents.to_vec(), &mut self.rng);
            let fulfillment = keys.fulfillment(&prepare.data);
            plan.fate = Fate::Answered(Fulfill { fulfillment, data }.into());
        }
        let sent = self.path.send(&mut self.agenda, Origin::End(end, id), direction, prepare, plan);
        self.check(sent);
    }

    fn arrive(&mut self, end: EndId, packet: PacketNumber, prepare: &Prepare) {
        let is_receiver = self.site(end) == Site::Receiver;
        let direction = if is_receiver { Direction::Forward } else { Direction::Backward };
        self.owed.insert(packet, (direction, prepare.amount));
        self.record(end, || Record::Arrived { end, packet, prepare: prepare.clone() });
    }

    pub(super) fn answer(&mut self, end: EndId, packet: PacketNumber, reply: &Reply) {
        self.record(end, || Record::Answered { end, packet, reply: reply.clone() });
        let answered = match self.owed.remove(&packet) {
            Some(owed) => self.path.answer(&mut self.agenda, packet, owed, reply),
            None => Err(format!("{end} answered {packet}, which was owed no reply")),
        };
        self.check(answered);
    }

    fn offer(&mut self, end: EndId, packet: PacketNumber, prepare: &Prepare) -> Handling {
        let now = self.now_at(self.site(end));
        let handling = self.connection(end).handle_prepare(now, ReplyToken(packet.0), prepare);
        if handling == Handling::Taken {
            self.arrive(end, packet, prepare);
        }
        handling
    }

    fn reach_client(&mut self, packet: PacketNumber, prepare: &Prepare) {
        let code = match self.routes.get(&prepare.destination) {
            Some(&end) if self.ends[end.0].is_alive => {
                if self.offer(end, packet, prepare) == Handling::Reroute {
                    self.check(Err(format!("{end} is a client, and handed {packet} back")));
                }
                return;
            }
            Some(_) => ErrorCode::T01_PEER_UNREACHABLE,
            None => ErrorCode::F02_UNREACHABLE,
        };
        let reply = Reject::new(code, "no such client is connected").into();
        let answered = self.path.answer(&mut self.agenda, packet, (Direction::Backward, 0), &reply);
        self.check(answered);
    }

    fn reach_receiver(&mut self, packet: PacketNumber, prepare: &Prepare) {
        let now = self.now_at(Site::Receiver);
        let reply = match &mut self.running {
            Running::Server(_) => match self.route(packet, prepare) {
                Some(refusal) => Some(refusal),
                None => return,
            },
            Running::Stateless(it) if !it.asks => {
                Some(it.decide((now, prepare), now, &Verdict::Accept, &mut self.rng))
            }
            Running::Stateless(it) => match it.receiver.receive(now, prepare, &mut self.rng) {
                Received::Reply(reply) => Some(reply),
                Received::Money(money) => {
                    let ticket = Box::new(money.ticket().clone());
                    self.events.push_back(Event::Money(MoneyId(packet), ticket));
                    it.pending.insert(MoneyId(packet), (now, prepare.clone()));
                    None
                }
            },
        };
        self.arrive(EndId::RECEIVER, packet, prepare);
        if let Some(reply) = reply {
            self.answer(EndId::RECEIVER, packet, &reply);
        }
    }

    /// Returns the server's own reply, if no connection takes the Prepare.
    fn route(&mut self, packet: PacketNumber, prepare: &Prepare) -> Option<Reply> {
        let now = self.now_at(Site::Receiver);
        for _ in 0..2 {
            let Running::Server(server) = &mut self.running else { return None };
            let end = match server.route(now, prepare, || ChaCha12Rng::from_rng(&mut self.rng)) {
                Route::Refused(reply) => return Some(reply),
                Route::Existing(id) => self.accepted[&id],
                Route::New(id, connection) => {
                    if let Some(&idle) = server.poll_evicted().and_then(|id| self.accepted.get(&id))
                    {
                        self.connection(idle).terminate(now, Error::IdleTimeout);
                    }
                    let credentials = self.credentials.get(&prepare.destination).cloned();
                    let end = self.add(Machine::Accepted(connection, id), credentials);
                    self.accepted.insert(id, end);
                    self.events.push_back(Event::Accepted(end));
                    end
                }
            };
            match self.offer(end, packet, prepare) {
                Handling::Taken => return None,
                Handling::Reroute => self.forget(end),
            }
        }
        self.check(Err(format!("a new connection handed {packet} back")));
        None
    }
}
