//! Everything that one end sends under one shared secret.
//!
//! ```text
//! open ──close──> closing ──> drained
//!                    └──terminate──^
//! ```
//!
//! While it is *open* the owner sends as the throttles allow, starting with a greeting. While it
//! is *closing* only the goodbye leaves. It is *drained* when the goodbye is done with. Money may
//! still be in flight then, and the owner waits for that too unless it terminates the session.
//!
//! Every Prepare comes back to the owner as a [`Resolved`], and one whose money is lost comes again
//! for each later word on it. While the receiver is being asked about it, its money stays in flight.

use alloc::{boxed::Box, sync::Arc};
use core::time::Duration;

use bytes::Bytes;
use ilpv4_packet::{Address, Fulfillment, PacketType, Prepare};

use super::{
    goodbye::{GOODBYE_ATTEMPTS, Goodbye},
    greeting::{Greeting, GreetingPolicy, PLACEHOLDER_ADDRESS, ReturnAddress},
    packet::{Lane, PacketKind, SentPacket, Standing},
    path::Path,
    questions::{Asked, Origin, Ruling},
    response::{Disposition, Outcome, Resolved, Response},
    sequence::sequences_left,
    traffic::Traffic,
    write_ahead::{Withheld, WriteAhead},
};
use crate::{
    Config, Doubt, Error, Instant, Now, PrepareId, Settlement, Stats,
    journal::{Breach, Entry, Record},
    time::earliest,
    totals::Fate,
    wire::{Draft, Keys, Scratch, Sealer, condition_of, query_condition},
};

/// A connector answers an expired Prepare with R00, which takes a moment to come back.
const EXPIRY_GRACE: Duration = Duration::from_secs(1);
/// Enough for several tries of a packet, on a path that works at all.
const LAST_CHANCE: Duration = Duration::from_secs(3);
/// A Prepare's bytes other than its address and data: its type and length, amount, expiry and
/// condition, and two length prefixes at their longest.
const PREPARE_OVERHEAD: usize = 4 + 8 + 17 + 32 + 3 + 3;
/// The encryptions that are kept back from the limit on one secret: each attempt at the goodbye,
/// and replies that tell the peer of the close.
const PACKET_RESERVE: u64 = GOODBYE_ATTEMPTS as u64 + 2;
/// The most Prepares with money that may be in doubt, or in flight and so able to become so.
const MAX_UNSETTLED: usize = 8192;

/// `P` rides along with each Prepare, and tells the owner what that carried.
pub(crate) struct Session<P> {
    config: Config,
    sealer: Sealer,
    next_sequence: u64,
    policy: GreetingPolicy,
    greeting: Greeting,
    return_address: ReturnAddress,
    /// The first sequence that went to the peer's present address.
    address_since: u64,
    /// It is there from the moment that the session is closing.
    goodbye: Option<Box<Goodbye>>,
    /// When a throttle lets the next packet go.
    wake_at: Option<Instant>,
    /// An end that only receives never needs it.
    traffic: Option<Box<Traffic<P>>>,
}

/// Setting up, and looking.
impl<P: Clone> Session<P> {
    pub(crate) fn new(
        config: Config,
        sealer: Sealer,
        first_sequence: u64,
        policy: GreetingPolicy,
        return_address: ReturnAddress,
    ) -> Self {
        Self {
            config,
            sealer,
            next_sequence: first_sequence,
            policy,
            greeting: Greeting::Due,
            return_address,
            address_since: first_sequence,
            goodbye: None,
            wake_at: None,
            traffic: None,
        }
    }

    fn traffic(&mut self) -> &mut Traffic<P> {
        self.traffic.get_or_insert_with(|| Box::new(Traffic::new(&self.config.0)))
    }

    pub(crate) fn keys(&mut self) -> &Keys {
        self.sealer.keys()
    }

    pub(crate) fn path(&mut self) -> &mut Path {
        &mut self.traffic().recovery.path
    }

    pub(crate) fn next_sequence(&self) -> u64 {
        self.next_sequence
    }

    pub(crate) fn round_trip(&mut self) -> Duration {
        self.traffic().recovery.round_trip()
    }

    /// Whether the peer has ever replied to one of our Prepares.
    pub(crate) fn was_answered(&self) -> bool {
        self.traffic.as_ref().is_some_and(|traffic| traffic.recovery.was_answered())
    }

    pub(crate) fn stats(&self) -> Stats {
        self.traffic.as_ref().map(|traffic| traffic.recovery.stats()).unwrap_or_default()
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.traffic.as_ref().map_or(0, |traffic| traffic.sent.in_flight().len())
    }

    pub(crate) fn in_flight_on(&self, lane: Lane) -> usize {
        self.traffic.as_ref().map_or(0, |traffic| traffic.sent.count_in(lane))
    }

    pub(crate) fn doubts(&self) -> impl Iterator<Item = (Doubt, &P)> {
        self.traffic.iter().flat_map(|traffic| traffic.sent.doubts())
    }

    /// The packets that the secret and our range of sequences still allow, after the replies that
    /// are `owed`.
    pub(crate) fn packets_left(&self, owed: usize) -> u64 {
        let encryptions =
            self.config.0.max_packets.saturating_sub(self.sealer.sealed() + owed as u64);
        encryptions.min(sequences_left(self.next_sequence))
    }

    /// Fails once only the reserve for closing is left (RFC 29 §5.1.3).
    pub(crate) fn check_packets_left(&self, owed: usize) -> Result<(), Error> {
        if self.packets_left(owed) > PACKET_RESERVE { Ok(()) } else { Err(Error::KeyExhausted) }
    }

    /// Fails for good once the path has been paid and has not delivered.
    pub(crate) fn check_trust(&self) -> Result<(), Error> {
        self.traffic.as_ref().map_or(Ok(()), |traffic| traffic.trust.check())
    }

    /// Whether a packet with up to `amount` keeps within the cap on the money in flight.
    pub(crate) fn has_room_for(&mut self, in_flight: u64, amount: impl FnOnce() -> u64) -> bool {
        let cap = self.config.0.max_amount_in_flight;
        cap == u64::MAX || amount().min(self.path().packet_limit()) <= cap.saturating_sub(in_flight)
    }

    /// Fails if more money in flight could put more in doubt than is remembered.
    pub(crate) fn check_doubts(&self) -> Result<(), Error> {
        let doubts = self.traffic.as_ref().map_or(0, |traffic| traffic.sent.doubt_count());
        let fits = doubts + self.config.0.max_in_flight <= MAX_UNSETTLED;
        if fits { Ok(()) } else { Err(Error::TooMany("packets are in doubt")) }
    }

    pub(crate) fn trim(&mut self) {
        self.sealer.trim();
        self.traffic.iter_mut().for_each(|traffic| traffic.sent.trim());
    }
}

/// Keeping a journal.
impl<P: Clone> Session<P> {
    pub(crate) fn start_journal(&mut self) {
        let journal = Box::new(WriteAhead::new(&self.config.0));
        self.traffic().journal.get_or_insert(journal);
    }

    /// Refuses all money, because the path did not deliver in an earlier attempt.
    pub(crate) fn inherit_breach(&mut self, breach: Breach) {
        self.traffic().trust.inherit(breach);
    }

    /// Nothing waits for the journal any longer.
    pub(crate) fn stop_journal(&mut self) {
        if let Some(journal) = self.journal().filter(|journal| !journal.is_idle()) {
            journal.fail("sending was stopped before the last entries were written");
        }
    }

    pub(crate) fn journal(&mut self) -> Option<&mut WriteAhead> {
        self.traffic.as_mut()?.journal.as_deref_mut()
    }

    pub(crate) fn has_journal(&self) -> bool {
        self.view_journal().is_some()
    }

    fn view_journal(&self) -> Option<&WriteAhead> {
        self.traffic.as_ref()?.journal.as_deref()
    }

    /// Fails for good once the journal has.
    pub(crate) fn check_journal(&self) -> Result<(), Error> {
        self.view_journal().map_or(Ok(()), WriteAhead::check)
    }

    pub(crate) fn is_journal_idle(&self) -> bool {
        self.view_journal().is_none_or(WriteAhead::is_idle)
    }

    /// Resolves the next Prepare that has waited for the journal and is never to leave.
    fn poll_withheld(&mut self, now: Instant) -> Option<Resolved<'static, P>> {
        let Traffic { sent, trust, journal, link_full_since, .. } = &mut **self.traffic.as_mut()?;
        let journal = journal.as_mut()?;
        let (id, why) = journal.withhold(now, self.goodbye.is_some() || trust.check().is_err())?;
        let disposition = match why {
            // Only a poll ends the wait of a Prepare whose record is durable.
            Withheld::Stale if journal.is_idle() && link_full_since.is_some() => {
                Disposition::NotSent("it has no room for another packet")
            }
            Withheld::Stale | Withheld::Stopped => Disposition::Withheld,
        };
        let sent = sent.take(id)?;
        Some(self.resolve(now, sent, Response::without_reply(disposition)))
    }
}

/// Asking the receiver about doubts.
impl<P: Clone> Session<P> {
    /// Asks about a record that an earlier session left open.
    pub(crate) fn ask_about(&mut self, now: Instant, id: PrepareId, record: Record) {
        let config = self.config.clone();
        self.traffic().ask(now, &config.0, Asked { id, record, origin: Origin::Journal });
    }

    pub(crate) fn is_asking(&self) -> bool {
        self.traffic.as_ref().is_some_and(|traffic| traffic.questions.is_some())
    }

    /// Whatever has no answer yet stays in doubt.
    pub(crate) fn stop_asking(&mut self) {
        let questions = self.traffic.as_mut().and_then(|traffic| traffic.questions.as_mut());
        questions.into_iter().for_each(|questions| questions.give_up());
    }

    /// The next query. It waits for no throttle, since money may be waiting for its answer.
    pub(crate) fn next_query(
        &mut self,
        now: Now,
        destination: &Address,
        payload: P,
    ) -> Option<(PrepareId, Prepare)> {
        let has_unasked = self.traffic.as_mut()?.questions.as_mut()?.has_unasked();
        let has_room = self.in_flight() < self.config.0.max_in_flight;
        if !has_unasked || !has_room || self.check_packets_left(0).is_err() {
            return None;
        }
        let mut draft = self.draft(PacketKind::Query, destination);
        self.traffic().questions.as_mut()?.fill(now.instant, &mut draft);
        Some(self.send(now, destination, &mut draft, PacketKind::Query, payload))
    }

    /// The next record of an earlier session that has its ruling. The journal has been told.
    pub(crate) fn poll_inherited(&mut self) -> Option<(PrepareId, Ruling)> {
        let traffic = self.traffic.as_mut()?;
        let (Asked { id, record, .. }, ruling) = traffic.poll_answered(Origin::Journal)?;
        match ruling {
            Ruling::Settled(settlement) => traffic.close_record(record, settlement),
            Ruling::Denied if record.receiver_says.is_none() => {
                traffic.write(Entry::Denied(record))
            }
            Ruling::Denied | Ruling::Unknown => {}
        }
        Some((id, ruling))
    }

    /// Closes a record of an earlier session. That can end the sending, as any packet's fate can.
    pub(crate) fn close_record(&mut self, record: Record, settlement: Settlement) {
        self.traffic().close_record(record, settlement);
    }

    /// Resolves the next packet of this session that has its ruling.
    fn poll_questioned(&mut self, now: Instant) -> Option<Resolved<'static, P>> {
        let traffic = self.traffic.as_mut()?;
        let (Asked { id, .. }, ruling) = traffic.poll_answered(Origin::ThisSession)?;
        let sent = traffic.sent.take(id)?;
        let response = match ruling {
            Ruling::Settled(settlement) => Response::from_settlement(settlement),
            Ruling::Denied | Ruling::Unknown => Response::without_reply(Disposition::TimedOut),
        };
        let resolved = self.resolve(now, sent, response);
        if ruling == Ruling::Denied {
            self.traffic().deny(id);
        }
        Some(resolved)
    }
}

/// Greeting the peer.
impl<P: Clone> Session<P> {
    pub(crate) fn is_greeted(&self) -> bool {
        self.greeting == Greeting::Done
    }

    pub(crate) fn should_greet(&mut self, now: Instant) -> bool {
        self.greeting == Greeting::Due && self.is_ready(Lane::Frames, now)
    }

    /// What an owner with no address of its own greets with.
    pub(crate) fn stand_in_address(&self) -> &'static str {
        if self.return_address == ReturnAddress::Placeholder { PLACEHOLDER_ADDRESS } else { "" }
    }

    /// Stops waiting for the greeting that is out.
    pub(crate) fn abandon_greeting(&mut self) {
        self.greeting.on_failed();
    }

    /// Packets go to an address that has yet to answer. Failures at the old one no longer count.
    pub(crate) fn on_new_address(&mut self) {
        (self.greeting, self.address_since) = (Greeting::Due, self.next_sequence);
    }

    /// Packets go back to an address that has answered before.
    pub(crate) fn on_known_address(&mut self) {
        (self.greeting, self.address_since) = (Greeting::Done, self.next_sequence);
    }

    /// Whether the Prepare numbered `sequence` went to the peer's present address.
    pub(crate) fn is_current(&self, sequence: u64) -> bool {
        sequence >= self.address_since
    }
}

/// Sending.
impl<P: Clone> Session<P> {
    /// The link has room, and the owner is about to look for something to send.
    pub(crate) fn on_link_ready(&mut self) {
        self.wake_at = None;
        self.on_link_idle();
    }

    /// The application has asked for more money to be sent.
    pub(crate) fn on_new_money(&mut self) {
        self.traffic.iter_mut().for_each(|traffic| traffic.recovery.path.on_new_money());
    }

    /// Nothing waits for the link.
    pub(crate) fn on_link_idle(&mut self) {
        self.traffic.iter_mut().for_each(|traffic| traffic.link_full_since = None);
    }

    /// Starts the link's stall clock, if it is not running.
    pub(crate) fn on_link_full(&mut self, now: Instant) {
        self.traffic().link_full_since.get_or_insert(now);
    }

    /// Whether `lane` may send now. If only time is lacking, this sets the timer.
    pub(crate) fn is_ready(&mut self, lane: Lane, now: Instant) -> bool {
        // Past its stall timeout a lane only waits for what is in flight, which may yet save it.
        if self.in_flight() >= self.config.0.max_in_flight
            || self.overdue_at(lane).is_some_and(|at| at <= now)
            || lane == Lane::Money && self.view_journal().is_some_and(WriteAhead::is_behind)
        {
            return false;
        }
        let ready_at = self.traffic().recovery.ready_at(lane);
        self.wake_at = earliest([self.wake_at, ready_at.filter(|&at| at > now)]);
        ready_at.is_some_and(|at| at <= now)
    }

    /// Whether a throttle has set the timer since the link was last ready.
    pub(crate) fn is_paused(&self) -> bool {
        self.wake_at.is_some()
    }

    /// The next probe of the path's round, if one may leave now.
    pub(crate) fn next_probe(&mut self, now: Instant) -> Option<PacketKind> {
        if !self.path().is_probing() || !self.is_ready(Lane::Money, now) {
            return None;
        }
        let round_trip = self.round_trip();
        let (amount, round) = self.path().next_probe(now, round_trip)?;
        Some(PacketKind::Probe { amount, round })
    }

    /// An empty STREAM packet, for the owner to fill and then [`send`](Self::send).
    #[inline(always)]
    pub(crate) fn draft(&self, kind: PacketKind, destination: &Address) -> Draft {
        let minimum = if let PacketKind::Money(portion) = kind { portion.minimum } else { 0 };
        let overhead = PREPARE_OVERHEAD + destination.as_bytes().len();
        let capacity = self.config.0.max_packet_len - overhead;
        Draft::new(PacketType::Prepare, self.next_sequence, minimum, capacity)
    }

    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        now: Now,
        destination: &Address,
        draft: &mut Draft,
        kind: PacketKind,
        payload: P,
    ) -> (PrepareId, Prepare) {
        let data = self.seal(draft);
        let (fulfillment, condition) = match kind {
            PacketKind::Probe { .. } => (Fulfillment::new([0; 32]), self.sealer.random_condition()),
            PacketKind::Query => (Fulfillment::new([0; 32]), query_condition(&data)),
            _ => {
                let fulfillment = self.sealer.keys().fulfillment(&data);
                (fulfillment, condition_of(&fulfillment))
            }
        };
        if kind == PacketKind::Greeting {
            self.greeting.on_sent(now.instant);
        }
        let (sequence, sent_at) = (self.next_sequence, now.instant);
        self.next_sequence += 1;
        let expires_at = now.wall.saturating_add(self.config.0.packet_expiry);
        let (traffic, standing) = (self.traffic(), Standing::InFlight);
        let sent =
            SentPacket { sequence, sent_at, kind, fulfillment, expires_at, standing, payload };
        if let (true, PacketKind::Money(portion)) = (traffic.journal.is_some(), kind) {
            let record = traffic.record_of(&sent, condition, portion);
            traffic.journal.iter_mut().for_each(|it| it.open(PrepareId(sequence), record));
        }
        traffic.recovery.on_sent(sent_at, kind);
        traffic.sent.push(sent);
        let (destination, amount) = (destination.clone(), kind.amount());
        (PrepareId(sequence), Prepare { destination, amount, condition, expires_at, data })
    }

    /// Encrypts a packet. Replies come here too, since they count against the same secret.
    pub(crate) fn seal(&mut self, draft: &mut Draft) -> Bytes {
        self.sealer.seal(draft, self.config.0.padding)
    }
}

/// Resolving Prepares.
impl<P: Clone> Session<P> {
    /// `None` if the Prepare is unknown, or was resolved before.
    #[inline(always)]
    pub(crate) fn on_outcome<'a>(
        &mut self,
        now: Instant,
        id: PrepareId,
        outcome: &'a Outcome,
        scratch: &'a mut Scratch,
    ) -> Option<Resolved<'a, P>> {
        let sent = self.traffic.as_mut()?.sent.take(id)?;
        let mut response = Response::read(self.sealer.keys(), &sent, outcome, scratch);
        let is_hollow = response.is_fulfilled() && !response.is_authentic();
        if is_hollow && sent.kind == PacketKind::Greeting && self.must_be_answered() {
            response =
                Response::without_reply(Disposition::Lost("the reply carried no STREAM data"));
        }
        Some(self.resolve(now, sent, response))
    }

    pub(crate) fn settle(
        &mut self,
        now: Instant,
        id: PrepareId,
        settlement: Settlement,
    ) -> Result<Resolved<'static, P>, Error> {
        let sent = self.traffic.as_mut().and_then(|traffic| traffic.sent.take_doubt(id));
        Ok(self.resolve(now, sent.ok_or(Error::NotInDoubt)?, Response::from_settlement(settlement)))
    }

    /// Resolves the next Prepare that has ended with no reply of its own: one that the journal
    /// withholds, or one that the receiver was asked about.
    pub(crate) fn poll_resolved(&mut self, now: Instant) -> Option<Resolved<'static, P>> {
        self.poll_withheld(now).or_else(|| self.poll_questioned(now))
    }

    /// Gives up on the next packet whose reply is overdue.
    pub(crate) fn poll_expired(&mut self, now: Instant) -> Option<Resolved<'static, P>> {
        self.traffic.as_mut()?.recovery.handle_timeout(now);
        self.journal().into_iter().for_each(|journal| journal.handle_timeout(now));
        self.traffic().questions.iter_mut().for_each(|questions| questions.handle_timeout(now));
        let is_overdue = self.next_expiry().is_some_and(|at| at <= now);
        if is_overdue { self.abandon_oldest(now) } else { self.poll_resolved(now) }
    }

    /// Gives up on the oldest packet in flight, overdue or not.
    pub(crate) fn abandon_oldest(&mut self, now: Instant) -> Option<Resolved<'static, P>> {
        if let Some(resolved) = self.poll_resolved(now) {
            return Some(resolved);
        }
        let sent = self.traffic.as_mut()?.sent.take_oldest()?;
        Some(self.resolve(now, sent, Response::without_reply(Disposition::TimedOut)))
    }

    #[inline(always)]
    fn resolve<'a>(
        &mut self,
        now: Instant,
        sent: SentPacket<P>,
        response: Response<'a>,
    ) -> Resolved<'a, P> {
        let (mut movement, mut failure, mut breach) = (response.movement(&sent), None, None);
        let is_moot = sent.kind == PacketKind::Greeting && self.is_greeted();
        if let Some(traffic) = &mut self.traffic {
            let (config, next) = (&self.config.0, self.next_sequence);
            // The throttles counted a packet in doubt when it was lost, and its news is stale.
            if sent.standing == Standing::InFlight {
                if sent.kind != PacketKind::Query {
                    failure = (traffic.recovery)
                        .on_response(now, config, &sent, &response, next, is_moot)
                        .err()
                        .map(Box::new);
                }
                traffic.link_full_since = traffic.link_full_since.map(|_| now);
            }
            let is_lost = movement.is_some_and(|it| it.fate == Fate::InDoubt);
            let is_questioned = is_lost
                && match sent.standing {
                    Standing::InFlight => {
                        self.goodbye.is_none() && traffic.question(now, config, &sent)
                    }
                    // A late reply that proves nothing leaves the question open.
                    Standing::Questioned => !matches!(response.disposition, Disposition::TimedOut),
                    Standing::InDoubt(_) => false,
                };
            match movement {
                None => traffic.note(now, sent.kind, &response, next),
                Some(_) if is_questioned => {
                    traffic.sent.put_in_doubt(sent.clone(), Standing::Questioned);
                    movement = None;
                }
                Some(movement) => breach = traffic.book(&sent, movement, &response).map(Box::new),
            }
        }
        let SentPacket { sequence, kind, payload, .. } = sent;
        failure.take_if(|_| !self.is_current(sequence));
        if !self.is_greeted() {
            self.advance_greeting(sequence, kind, &response, &mut failure);
        }
        match (kind, &mut self.goodbye) {
            (PacketKind::Goodbye, Some(goodbye)) if response.may_pass_later() => goodbye.on_lost(),
            (PacketKind::Goodbye, Some(goodbye)) => goodbye.cancel(),
            _ => {}
        }
        Resolved { sequence, kind, payload, response, movement, failure, breach }
    }

    fn advance_greeting(
        &mut self,
        sequence: u64,
        kind: PacketKind,
        response: &Response<'_>,
        failure: &mut Option<Box<Error>>,
    ) {
        let is_greeting = kind == PacketKind::Greeting;
        let is_unread = matches!(failure.as_deref(), Some(Error::WrongSecret(_)));
        if is_greeting && is_unread && self.return_address == ReturnAddress::Empty {
            (self.return_address, *failure) = (ReturnAddress::Placeholder, None);
            // As after a move, what earlier greetings still bring no longer counts.
            return self.on_new_address();
        }
        let is_done = match self.policy {
            GreetingPolicy::MustBeAnswered => response.is_authentic() && self.is_current(sequence),
            GreetingPolicy::BestEffort => {
                is_greeting
                    && self.is_current(sequence)
                    && (failure.is_some() || !response.may_pass_later())
            }
        };
        if is_done {
            self.greeting = Greeting::Done;
        } else if is_greeting {
            self.greeting.on_failed();
        }
    }

    fn must_be_answered(&self) -> bool {
        self.policy == GreetingPolicy::MustBeAnswered
    }
}

/// Timers and stalls.
impl<P: Clone> Session<P> {
    /// Runs the timers of the greeting and the goodbye. Returns whether a greeting went unanswered.
    pub(crate) fn handle_timeout(&mut self, now: Instant) -> bool {
        if let Some(goodbye) = &mut self.goodbye {
            goodbye.handle_timeout(now);
            return false;
        }
        self.wake_at.take_if(|at| *at <= now);
        let is_overdue = self.greeting.deadline().is_some_and(|at| at <= now);
        if is_overdue {
            self.greeting.on_failed();
            self.note_failure(Lane::Frames, now, Error::NoReply);
        }
        is_overdue
    }

    /// Starts `lane`'s stall clock, for a failure that no reply reports.
    pub(crate) fn note_failure(&mut self, lane: Lane, now: Instant, cause: Error) {
        self.traffic().recovery.backoff(lane).note(now, cause);
    }

    /// Gives frames only a short while to get through, since packets have just failed to for the
    /// whole stall timeout.
    pub(crate) fn hurry_frames(&mut self, now: Instant, cause: Error) {
        let spent = self.config.0.stall_timeout.saturating_sub(LAST_CHANCE);
        self.note_failure(
            Lane::Frames,
            now.minus_nanos(spent.as_nanos().try_into().unwrap_or(u64::MAX)),
            cause,
        );
    }

    /// Whether a stall clock is running or probes are out. If not, there is nothing to rest.
    pub(crate) fn is_troubled(&self) -> bool {
        self.traffic.as_ref().is_some_and(|traffic| {
            let is_failing = |lane| traffic.recovery.failing_since(lane).is_some();
            traffic.recovery.path.is_probing() || Lane::BOTH.into_iter().any(is_failing)
        })
    }

    /// Stops `lane`'s stall clock, when it has nothing left to send.
    pub(crate) fn rest(&mut self, lane: Lane) {
        self.traffic.iter_mut().for_each(|traffic| traffic.recovery.rest(lane));
    }

    /// The error, if `lane` has made no progress for the stall timeout.
    pub(crate) fn take_stall(&mut self, lane: Lane, now: Instant) -> Option<Error> {
        self.stalls_at(lane).filter(|&at| at <= now)?;
        self.traffic.as_mut()?.recovery.backoff(lane).take_stall()
    }

    /// The error, if the link has had no room for the stall timeout.
    pub(crate) fn take_link_stall(&mut self, now: Instant) -> Option<Error> {
        self.link_stalls_at().filter(|&at| at <= now)?;
        self.on_link_idle();
        Some(Error::Stalled(Arc::new(Error::LinkFailed(
            "it has no room for another packet".into(),
        ))))
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        let recovery = self.traffic.as_ref().map(|traffic| &traffic.recovery);
        let (expiry, probes) = (self.next_expiry(), recovery.and_then(|it| it.path.deadline()));
        let questions = self.traffic.as_ref().and_then(|it| it.questions.as_ref()?.deadline());
        let expiry =
            earliest([expiry, questions, self.view_journal().and_then(WriteAhead::deadline)]);
        if let Some(goodbye) = &self.goodbye {
            return earliest([expiry, probes, goodbye.deadline()]);
        }
        let [money, frames] = Lane::BOTH.map(|lane| self.stalls_at(lane));
        let (link, greeting) = (self.link_stalls_at(), self.greeting.deadline());
        earliest([expiry, probes, money, frames, link, greeting, self.wake_at])
    }

    fn overdue_at(&self, lane: Lane) -> Option<Instant> {
        Some(self.traffic.as_ref()?.recovery.failing_since(lane)? + self.config.0.stall_timeout)
    }

    /// Waiting for a packet that has not expired is no stall.
    fn stalls_at(&self, lane: Lane) -> Option<Instant> {
        let traffic = self.traffic.as_ref()?;
        let since = traffic.recovery.failing_since(lane)?;
        let is_probing = lane == Lane::Money && traffic.recovery.path.deadline().is_some();
        self.overdue_at(lane).filter(|_| !is_probing && !traffic.sent.holds_off_stall(lane, since))
    }

    /// Packets in flight may be what fills the link, so its clock runs from the last one's end.
    fn link_stalls_at(&self) -> Option<Instant> {
        let since = self.traffic.as_ref()?.link_full_since.filter(|_| self.in_flight() == 0)?;
        Some(since + self.config.0.stall_timeout)
    }

    fn next_expiry(&self) -> Option<Instant> {
        let oldest = self.traffic.as_ref()?.sent.in_flight().front()?;
        Some(oldest.sent_at + self.config.0.packet_expiry + EXPIRY_GRACE)
    }
}

/// Closing.
impl<P: Clone> Session<P> {
    /// Stops all sending but for the goodbye, which leaves only if it `tells_peer`.
    pub(crate) fn close(&mut self, now: Instant, tells_peer: bool) {
        self.rest(Lane::Money);
        self.stop_asking();
        self.goodbye.get_or_insert_with(|| Box::new(Goodbye::new(now, tells_peer)));
    }

    /// Whether to send the goodbye now. `owed` replies come first if encryptions run out.
    pub(crate) fn should_say_goodbye(&mut self, owed: usize) -> bool {
        if self.packets_left(owed) == 0 {
            self.stop_draining();
        }
        let awaited = self.awaited();
        self.goodbye.as_mut().is_some_and(|goodbye| goodbye.take_attempt(awaited))
    }

    /// The peer has closed too, and needs no telling.
    pub(crate) fn cancel_goodbye(&mut self) {
        self.goodbye.iter_mut().for_each(|goodbye| goodbye.cancel());
    }

    /// Makes a closing session drained at once.
    pub(crate) fn stop_draining(&mut self) {
        self.goodbye.iter_mut().for_each(|goodbye| goodbye.give_up());
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.goodbye.as_ref().is_some_and(|goodbye| goodbye.is_done(self.awaited()))
    }

    /// Packets to a peer that has never answered are not worth waiting for.
    fn awaited(&self) -> usize {
        if self.was_answered() { self.in_flight() } else { 0 }
    }
}

#[cfg(test)]
mod tests;
