//! A STREAM connection. This file is its public face and its life cycle; each part that it
//! coordinates owns its own state.

mod calls;
mod control;
mod coverage;
mod credit;
mod event;
mod incoming;
mod lifecycle;
mod outgoing;
mod peer;
mod replay;
mod shared;
mod stream;
mod streams;
mod tickets;

use alloc::{boxed::Box, collections::VecDeque};
use core::{fmt, task::Poll};

use credit::Side;
pub use event::{CallId, Event, ReplyToken};
use ilpv4_packet::{Address, Asset, Prepare, Reply, ildcp::Account};
pub(crate) use lifecycle::Goodbye;
use lifecycle::{End, Phase, Stage, Timers};
use outgoing::Cargo;
use peer::Peer;
pub(crate) use peer::learn_asset;
use rand_core::CryptoRng;
use replay::ReplayMemory;
use shared::Queue;
use streams::Streams;
use tickets::Tickets;

use crate::{
    Config, CredentialOptions, Credentials, Doubt, Error, Instant, Now, Outcome, PrepareId, Ratio,
    Settlement, TicketId, Totals, Verdict,
    capacity::Lease,
    receive::Grant,
    send::{Answer, Heard, Lane, Sender},
    time::earliest,
    wire::{Frame, Scratch, Sealer},
};

/// Packets kept back from the limit of 2^31, for saying goodbye.
const PACKETS_IN_RESERVE: u64 = 6;

/// What [`Connection::handle_prepare`] did with a Prepare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a Prepare that was not taken has no reply yet"]
pub enum Handling {
    /// It will get exactly one reply from [`Connection::poll_reply`].
    Taken,
    /// It starts a new connection under the same credentials. [`remove`](crate::Server::remove)
    /// this one from its server and route the Prepare again, but go on driving this one until
    /// [`Event::Finished`]. A client never says this.
    Reroute,
}

/// One end of a STREAM connection, with its streams.
///
/// Feed it packets, time and commands in any order. After each input, drain
/// [`poll_reply`](Self::poll_reply), [`poll_prepare`](Self::poll_prepare) and
/// [`poll_event`](Self::poll_event), and then arm one timer for
/// [`next_deadline`](Self::next_deadline).
pub struct Connection {
    side: Side,
    config: Config,
    sealer: Sealer,
    grant: Grant,
    local: Local,
    peer: Peer,
    streams: Streams,
    /// An end that only receives never needs it.
    sender: Option<Box<Sender<Cargo>>>,
    tickets: Option<Box<Tickets>>,
    /// The money that tickets hold.
    held: u64,
    replays: ReplayMemory,
    /// Of a client's latest packets with frames, if it can be sent to.
    own_nonces: Option<Box<ReplayMemory>>,
    replies: VecDeque<(ReplyToken, Reply)>,
    phase: Phase,
    timers: Timers,
    /// Fixed once set, so that it cannot drift down with the rate.
    floor: Option<Ratio>,
    next_call: u64,
    is_connected: bool,
    wants_stream: bool,
    /// An opener was waiting at the last poll, and the peer is yet to be told.
    owes_id_blocked: bool,
    money_went_last: bool,
}

struct Local {
    address: Option<Address>,
    asset: Asset,
    announcement: Announcement,
}

/// Whether the peer knows our address.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Announcement {
    Due,
    /// It is in a greeting that awaits its answer.
    Greeted,
    Sent,
    Done,
}

impl Local {
    /// Even an empty address is worth sending: only this frame draws asset details from peers.
    fn address_frame(&self) -> Frame<'_> {
        Frame::ConnectionNewAddress { address: self.address.as_ref().map_or("", Address::as_str) }
    }

    #[inline]
    fn is_unannounced(&self) -> bool {
        self.announcement != Announcement::Done
    }
}

/// What ends a connection, which decides whether the peer must be told.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ender {
    Us,
    Peer,
    /// Silence or a failed path, over which nothing can be told.
    Path,
}

impl Connection {
    /// Starts a client. `asset` is its link's. Without an `address` it only sends: it learns
    /// limits and closes from replies, and the server can neither pay it nor write to it.
    ///
    /// `rng` must have a fresh seed. Both ends share one AES-GCM key, so a repeated seed repeats
    /// nonces and breaks the cipher.
    pub fn client(
        now: Now,
        config: Config,
        credentials: &Credentials,
        asset: Asset,
        address: Option<Address>,
        rng: impl CryptoRng + Send + 'static,
    ) -> Self {
        let grant =
            Grant { secret: credentials.secret().clone(), options: CredentialOptions::new() };
        let local = Local { address, asset, announcement: Announcement::Due };
        let mut client = Self::new(
            now,
            Side::Client,
            config,
            local,
            grant,
            Sealer::for_secret(credentials.secret(), rng),
        );
        client.peer = Peer::new(Some(credentials.address().clone()));
        client
    }

    pub(crate) fn server(
        now: Now,
        config: Config,
        account: &Account,
        grant: Grant,
        sealer: Sealer,
        lease: Lease,
    ) -> Self {
        let local = Local {
            address: Some(account.address().clone()),
            asset: account.asset().clone(),
            announcement: Announcement::Done,
        };
        let mut server = Self::new(now, Side::Server, config, local, grant, sealer);
        server.streams.shared.lease = lease;
        server
    }

    fn new(
        now: Now,
        side: Side,
        config: Config,
        local: Local,
        grant: Grant,
        sealer: Sealer,
    ) -> Self {
        Self {
            side,
            streams: Streams::new(side, config.clone()),
            config,
            sealer,
            grant,
            local,
            peer: Peer::new(None),
            sender: None,
            tickets: None,
            held: 0,
            replays: ReplayMemory::default(),
            own_nonces: None,
            replies: VecDeque::new(),
            phase: Phase::Open,
            timers: Timers::new(now.instant),
            floor: None,
            next_call: 0,
            is_connected: side == Side::Server,
            wants_stream: false,
            owes_id_blocked: false,
            money_went_last: false,
        }
    }

    /// Takes a Prepare from the link. Its reply comes out with the same `token`.
    pub fn handle_prepare(&mut self, now: Now, token: ReplyToken, prepare: &Prepare) -> Handling {
        let handling = self.receive(now, token, prepare);
        self.advance(now.instant);
        handling
    }

    /// Takes what became of a Prepare. A late reply still settles money in doubt, even after the
    /// connection has closed. Anything else about a Prepare that has ended is ignored.
    pub fn handle_reply(&mut self, now: Now, id: PrepareId, outcome: &Outcome) {
        let Some(flight) = self.sender.as_mut().and_then(|sender| sender.flights.take(id)) else {
            return;
        };
        let mut scratch = Scratch::new();
        let answer = Answer::read(&self.sealer.keys, &flight, outcome, &mut scratch);
        self.land(now.instant, flight, &answer);
        self.advance(now.instant);
    }

    /// Runs the timers that are due. An early call does nothing.
    pub fn handle_timeout(&mut self, now: Now) {
        let now = now.instant;
        while let Some(id) = self.first_ticket().filter(|id| id.deadline <= now) {
            self.resolve(now, id, &Verdict::Defer);
        }
        while let Some(flight) =
            self.sender.as_mut().and_then(|sender| sender.take_overdue(now, &self.config.0))
        {
            self.land(now, flight, &Answer::bare(Heard::Silence));
        }
        match &mut self.phase {
            Phase::Ended(end) => end.goodbye.handle_timeout(now),
            _ => self.run_timers(now),
        }
        self.advance(now);
    }

    /// The next reply to hand to the link. Replies never wait behind Prepares.
    #[inline]
    pub fn poll_reply(&mut self) -> Option<(ReplyToken, Reply)> {
        self.replies.pop_front()
    }

    /// Builds the next Prepare. Call it only when the link has room, since the expiry starts now.
    pub fn poll_prepare(&mut self, now: Now) -> Option<(PrepareId, Prepare)> {
        self.sender.iter_mut().for_each(|sender| sender.on_link_ready());
        if let Some(prepare) = self.next_prepare(now) {
            self.check_packet_count(now.instant);
            return Some(prepare);
        }
        let was_ended = matches!(self.phase, Phase::Ended(_));
        self.advance(now.instant);
        if let Phase::Ended(_) = self.phase {
            return if was_ended { None } else { self.next_prepare(now) };
        }
        if self.wants_stream || self.streams.shared.queue_len(Queue::Waiting) > 0 {
            let round_trip = self
                .sender
                .get_or_insert_with(|| Sender::new(self.side.first_sequence()))
                .round_trip_nanos();
            self.timers.arm_poll(now.instant, round_trip, &self.config.0);
        }
        None
    }

    /// Call this in place of [`poll_prepare`](Self::poll_prepare) while the link has no room. If
    /// that lasts for the stall timeout, whatever waits to be sent fails.
    pub fn handle_link_full(&mut self, now: Now) {
        if self.has_anything_to_send() {
            let sender = self.sender.get_or_insert_with(|| Sender::new(self.side.first_sequence()));
            sender.on_link_full(now.instant);
        } else if let Some(sender) = &mut self.sender {
            sender.on_link_ready();
        }
    }

    fn has_anything_to_send(&self) -> bool {
        self.has_work(Lane::Money)
            || self.has_work(Lane::Frames)
            || self.wants_stream
            || self.streams.shared.queue_len(Queue::Waiting) > 0
    }

    /// The next thing that has happened.
    pub fn poll_event(&mut self) -> Option<Event> {
        match self.streams.poll_event() {
            Some(Event::CallEnded(call, mut report)) if report.totals.in_doubt > 0 => {
                let flights = &self.sender.as_ref()?.flights;
                report.doubts = flights.doubts_with(|cargo| cargo.is_of(call)).collect();
                Some(Event::CallEnded(call, report))
            }
            None => {
                let (token, ticket) = self.tickets.as_mut()?.announce()?;
                Some(Event::Ticket(token, ticket))
            }
            event => event,
        }
    }

    /// When to call [`handle_timeout`](Self::handle_timeout), if nothing happens before.
    pub fn next_deadline(&self) -> Option<Instant> {
        let config = &*self.config.0;
        let ticket = self.first_ticket().map(|id| id.deadline);
        let sender = self.sender.as_ref();
        let flights = sender.and_then(|sender| sender.deadline(config));
        if let Phase::Ended(end) = &self.phase {
            return earliest([ticket, flights, end.deadline()]);
        }
        let [money, frames] =
            [Lane::Money, Lane::Frames].map(|lane| sender?.stalls_at(lane, config));
        earliest([
            ticket,
            flights,
            money,
            frames,
            sender.and_then(|sender| sender.link_stalls_at(config)),
            self.peer.deadline(),
            self.timers.deadline(config),
        ])
    }

    /// Answers a ticket. After an accept that returns `Ok`, the Fulfill is certain to come out of
    /// [`poll_reply`](Self::poll_reply). After an error the packet was not fulfilled.
    pub fn decide(&mut self, now: Now, ticket: TicketId, verdict: &Verdict) -> Result<(), Error> {
        let in_time = now.instant < ticket.deadline;
        let was_open =
            self.resolve(now.instant, ticket, if in_time { verdict } else { &Verdict::Defer });
        self.advance(now.instant);
        if was_open && in_time { Ok(()) } else { Err(Error::TicketClosed) }
    }

    /// Settles money in doubt from what the application has learnt elsewhere.
    pub fn settle(&mut self, now: Now, id: PrepareId, settlement: Settlement) -> Result<(), Error> {
        let flight = self
            .sender
            .as_mut()
            .and_then(|sender| sender.flights.take_doubt(id))
            .ok_or(Error::NotInDoubt)?;
        self.land(now.instant, flight, &Answer::settled(settlement));
        self.advance(now.instant);
        Ok(())
    }

    /// Turns [`Config::approval`] on or off for this connection, from the next packet on.
    pub fn set_approval(&mut self, approval: bool) {
        if self.config.0.approval != approval {
            self.config = self.config.clone().approval(approval);
        }
    }

    /// Moves this end to a new address (RFC 29 §4.3.2). Keep taking Prepares at the old one until
    /// the peer has switched.
    pub fn set_address(&mut self, address: Address) {
        self.local.address = Some(address);
        self.local.announcement = Announcement::Due;
    }

    /// Closes every stream as [`close_stream`](Self::close_stream) does, and then the connection.
    pub fn close(&mut self, now: Now) {
        if let Phase::Open = self.phase {
            self.phase = Phase::Closing;
            self.streams.with_all(|stream, _| stream.close());
            self.wake_opener();
            self.advance(now.instant);
        }
    }

    /// Drops what is unsent and tells the peer `reason`. Money in flight and open tickets are
    /// still awaited, so that the totals are right.
    pub fn abort(&mut self, now: Now, reason: &str) {
        self.end(now.instant, Some(Error::Aborted(reason.into())), Ender::Us);
        self.advance(now.instant);
    }

    /// Ends the connection this instant, with `error` unless it has ended already. Open tickets
    /// get T99, money in flight becomes in doubt, and the peer is not told.
    pub fn terminate(&mut self, now: Now, error: Error) {
        self.end(now.instant, Some(error), Ender::Path);
        while let Some(id) = self.first_ticket() {
            self.resolve(now.instant, id, &Verdict::Defer);
        }
        self.abandon_flights(now.instant);
        if let Phase::Ended(end) = &mut self.phase {
            end.is_ours = false;
            end.goodbye.give_up();
        }
        self.advance(now.instant);
    }

    /// Whether the server has answered. A server's connection is connected from the start.
    pub fn is_connected(&self) -> bool {
        self.is_connected
    }

    /// How the connection ended, once it has and its totals are final.
    pub fn outcome(&self) -> Poll<Result<(), Error>> {
        match &self.phase {
            Phase::Ended(end) if end.stage != Stage::Settling => {
                Poll::Ready(end.error.clone().map_or(Ok(()), Err))
            }
            _ => Poll::Pending,
        }
    }

    /// The money of all streams, past and present.
    pub fn totals(&self) -> Totals {
        self.streams.shared.totals
    }

    /// The Prepares whose money is in doubt.
    pub fn doubts(&self) -> impl Iterator<Item = Doubt> {
        self.sender.iter().flat_map(|sender| sender.flights.doubts())
    }

    /// The number of Prepares that wait on a ticket, with the copies that wait behind them.
    pub fn open_tickets(&self) -> usize {
        self.tickets.as_ref().map_or(0, |tickets| tickets.count())
    }

    /// The bytes that are held for reading, gaps included, and the bytes that await acknowledgement.
    pub fn buffered_bytes(&self) -> (u64, u64) {
        (
            self.streams.shared.receive_credit.buffered(),
            self.streams.iter().map(|stream| stream.buffered().1 as u64).sum(),
        )
    }

    /// The tag that a server's connection was issued with.
    pub fn tag(&self) -> Option<&str> {
        self.grant.options.tag.as_deref()
    }

    /// The peer's asset, once it has told us.
    pub fn peer_asset(&self) -> Option<&Asset> {
        self.peer.asset.as_ref()
    }

    /// Where our Prepares go, if anywhere.
    pub fn peer_address(&self) -> Option<&Address> {
        self.peer.address.as_ref()
    }

    /// The rate floor in base units, once money has been planned.
    pub fn rate_floor(&self) -> Option<Ratio> {
        self.floor
    }

    fn first_ticket(&self) -> Option<TicketId> {
        self.tickets.as_ref()?.first()
    }

    /// Every open ticket is owed one more encryption.
    #[inline]
    fn packets_left(&self) -> u64 {
        self.config.0.max_packets.saturating_sub(self.sealer.sealed() + self.open_tickets() as u64)
    }

    #[inline]
    fn check_packet_count(&mut self, now: Instant) {
        if self.packets_left() <= PACKETS_IN_RESERVE {
            self.end(now, Some(Error::KeyExhausted), Ender::Us);
        }
    }

    fn wake_opener(&mut self) {
        if core::mem::take(&mut self.wants_stream) {
            self.streams.shared.emit(Event::StreamsAvailable);
        }
    }

    fn run_timers(&mut self, now: Instant) {
        self.timers.wake_at.take_if(|at| *at <= now);
        if self.timers.idle_at(&self.config.0).is_some_and(|at| at <= now) {
            return self.end(now, Some(Error::IdleTimeout), Ender::Path);
        }
        if let Some(sender) =
            self.sender.as_mut().filter(|_| self.peer.deadline().is_some_and(|at| at <= now))
        {
            self.peer.on_greeting_failed();
            self.streams.shared.limits_due = true;
            sender.note(Lane::Frames, now, Error::NoReply);
        }
        for lane in [Lane::Money, Lane::Frames] {
            if let Some(error) =
                self.sender.as_mut().and_then(|sender| sender.take_stall(lane, now, &self.config.0))
            {
                self.fail(now, lane, error);
            }
        }
        if let Some(error) =
            self.sender.as_mut().and_then(|sender| sender.take_link_stall(now, &self.config.0))
        {
            self.fail(now, Lane::Money, error.clone());
            self.fail(now, Lane::Frames, error);
        }
        if self.timers.take_poll(now) {
            for _ in 0..self.streams.shared.queue_len(Queue::Waiting) {
                self.streams.with_next(Queue::Waiting, |stream, config, shared| {
                    stream.on_poll(now, config, shared);
                    None::<()>
                });
            }
            self.streams.shared.limits_due |=
                self.wants_stream || self.streams.shared.queue_len(Queue::Credit) > 0;
            self.owes_id_blocked |= self.wants_stream;
            // An opener that still waits asks again. One that has gone is polled for no longer.
            self.wake_opener();
        }
        self.streams.shared.limits_due |= self.timers.take_ping(now, &self.config.0);
        if self.timers.take_trim(now) {
            self.streams.trim();
            self.replies.shrink_to_fit();
            self.sender.iter_mut().for_each(|sender| sender.flights.trim());
        }
    }

    /// Stops all sending and receiving. The first cause stands.
    fn end(&mut self, now: Instant, error: Option<Error>, ender: Ender) {
        if let Phase::Ended(_) = self.phase {
            return;
        }
        let can_tell = self.streams.shared.has_route && self.is_connected;
        self.streams.shared.has_route = false;
        self.streams.with_all(|stream, shared| stream.shut(error.clone(), shared));
        self.wake_opener();
        if let Some(sender) = &mut self.sender {
            sender.rest(Lane::Money);
        }
        let is_ours = ender == Ender::Us;
        self.phase = Phase::Ended(Box::new(End {
            error,
            is_ours,
            has_hidden_abort: self.streams.shared.has_hidden_abort,
            stage: Stage::Settling,
            goodbye: Goodbye::new(now, is_ours && can_tell),
        }));
    }

    fn abandon_flights(&mut self, now: Instant) {
        while let Some(flight) =
            self.sender.as_mut().and_then(|sender| sender.flights.take_oldest())
        {
            self.land(now, flight, &Answer::bare(Heard::Silence));
        }
    }

    /// Draws the connection-wide consequences of any input.
    #[inline]
    fn advance(&mut self, now: Instant) {
        self.check_packet_count(now);
        match self.phase {
            Phase::Closing if self.streams.shared.is_ready_to_close() => {
                self.end(now, None, Ender::Us)
            }
            Phase::Open | Phase::Closing => return self.rest_idle_lanes(),
            Phase::Ended(_) => {}
        }
        self.advance_end(now);
    }

    /// The stall clock runs only while there is something to send.
    #[inline]
    fn rest_idle_lanes(&mut self) {
        let (has_money, has_frames) = (self.has_work(Lane::Money), self.has_work(Lane::Frames));
        let Some(sender) = &mut self.sender else { return };
        if !has_money && self.streams.shared.totals.in_flight == 0 {
            sender.rest(Lane::Money);
        }
        if !has_frames && sender.flights.open_count() == 0 && (!has_money || self.peer.is_proven())
        {
            sender.rest(Lane::Frames);
        }
    }

    fn advance_end(&mut self, now: Instant) {
        let open_flights = self.sender.as_ref().map_or(0, |sender| sender.awaited());
        let is_settled = self.open_tickets() == 0 && self.streams.shared.totals.in_flight == 0;
        if matches!(&self.phase, Phase::Ended(end) if end.stage == Stage::Settling && is_settled && end.goodbye.is_done(open_flights))
        {
            self.abandon_flights(now);
            self.streams.shared.emit(Event::Closed);
            if let Phase::Ended(end) = &mut self.phase {
                end.linger(now);
            }
        }
        let Phase::Ended(end) = &mut self.phase else { return };
        if matches!(end.stage, Stage::LingeringUntil(until) if until <= now || !end.is_ours || self.side == Side::Client)
        {
            end.stage = Stage::Finished;
            self.replays.clear(&mut self.streams.shared.lease);
            self.streams.shared.lease.on_finished();
            self.streams.shared.emit(Event::Finished);
        }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("side", &self.side)
            .field("totals", &self.totals())
            .field("outcome", &self.outcome())
            .finish_non_exhaustive()
    }
}
