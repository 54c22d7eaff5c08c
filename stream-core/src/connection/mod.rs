//! A STREAM connection. This file is its public face. Each layer knows only those below it:
//!
//! | Layer | Owns |
//! |---|---|
//! | `inbound` | The peer's Prepares: tickets, replay memory and replies |
//! | `outbound` | Our Prepares: the rate floor, and whose turn it is |
//! | `endpoint`, `control` | The session, the `route`, the `lifecycle` and its `timers` |
//! | `streams`, `stream` | Each stream's life, money and bytes |
//! | `shared` | What streams have in common: totals, `credit`, queues, and what is `owed` |

mod calls;
mod control;
mod coverage;
mod credit;
mod endpoint;
mod event;
mod inbound;
mod lifecycle;
mod outbound;
mod owed;
mod payload;
mod route;
mod shared;
mod side;
mod stream;
mod stream_ids;
mod stream_table;
mod streams;
mod timers;

use alloc::{sync::Arc, vec::Vec};
use core::{fmt, task::Poll};

use endpoint::Endpoint;
pub use event::{CallId, Event, ReplyToken};
use ilpv4_packet::{Address, Asset, Prepare, Reply, ildcp::Account};
pub use inbound::Handling;
use inbound::Inbound;
use lifecycle::{ClosedBy, Phase, Stage};
use outbound::{Outbound, resolve::on_resolved};
use owed::Update;
use rand_core::CryptoRng;
use route::{Local, Peer};
use side::Side;

use crate::{
    Config, CredentialOptions, Credentials, Doubt, Error, Instant, Now, Outcome, PrepareId, Ratio,
    Room, Settlement, Stats, TicketId, Totals, Verdict,
    capacity::Lease,
    journal::{Entry, History},
    receive::{Grant, ReceiptTotals, TokenName},
    send::Lane,
    time::earliest,
    wire::{Scratch, Sealer},
};

/// One end of a STREAM connection, with its streams.
///
/// Feed it packets, time and commands in any order. After each input, drain
/// [`poll_reply`](Self::poll_reply), [`poll_prepare`](Self::poll_prepare) and
/// [`poll_event`](Self::poll_event), and then arm one timer for
/// [`next_deadline`](Self::next_deadline).
pub struct Connection {
    endpoint: Endpoint,
    inbound: Inbound,
    outbound: Outbound,
    /// The serial of the latest pay or charge.
    last_call: u64,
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
        let grant = Grant {
            secret: credentials.secret().clone(),
            options: CredentialOptions::new(),
            name: TokenName::of(credentials.address().last_segment().as_bytes()),
        };
        let sealer = Sealer::new(credentials.secret(), rng);
        let (local, peer) =
            (Local { address, asset }, Peer::new(Some(credentials.address().clone())));
        Self::new(Endpoint::new(now.instant, Side::Client, config, sealer, local, peer), grant)
    }

    pub(crate) fn server(
        now: Now,
        config: Config,
        account: &Account,
        grant: Grant,
        sealer: Sealer,
        lease: Lease,
        receipt_totals: Option<Arc<ReceiptTotals>>,
    ) -> Self {
        let local =
            Local { address: Some(account.address().clone()), asset: account.asset().clone() };
        let mut endpoint =
            Endpoint::new(now.instant, Side::Server, config, sealer, local, Peer::new(None));
        endpoint.streams.shared.lease = lease;
        let mut server = Self::new(endpoint, grant);
        server.inbound.receipt_totals = receipt_totals;
        if server.endpoint.config.0.room_lookup {
            server.inbound.enable_lookup();
        }
        server
    }

    fn new(endpoint: Endpoint, grant: Grant) -> Self {
        let inbound = Inbound::new(grant, endpoint.config.0.approval);
        Self { endpoint, inbound, outbound: Outbound::default(), last_call: 0 }
    }

    /// Takes a Prepare from the link. Its reply comes out with the same `token`.
    pub fn handle_prepare(&mut self, now: Now, token: ReplyToken, prepare: &Prepare) -> Handling {
        let handling = self.inbound.receive(now, &mut self.endpoint, token, prepare);
        self.advance(now.instant);
        handling
    }

    /// Takes what became of a Prepare. A late reply still settles money in doubt, even after the
    /// connection has closed. Anything else about a Prepare that has ended is ignored.
    pub fn handle_reply(&mut self, now: Now, id: PrepareId, outcome: &Outcome) {
        let mut scratch = Scratch::new();
        if let Some(resolved) =
            self.endpoint.session.on_outcome(now.instant, id, outcome, &mut scratch)
        {
            on_resolved(now.instant, &mut self.endpoint, resolved);
            self.advance(now.instant);
        }
    }

    /// Runs the timers that are due. An early call does nothing.
    pub fn handle_timeout(&mut self, now: Now) {
        let (now, endpoint) = (now.instant, &mut self.endpoint);
        while let Some(id) = self.inbound.first_ticket().filter(|id| id.deadline <= now) {
            self.inbound.resolve(now, endpoint, id, &Verdict::Defer);
        }
        self.inbound.stop_awaiting_room(now, endpoint);
        while let Some(resolved) = endpoint.session.poll_expired(now) {
            on_resolved(now, endpoint, resolved);
        }
        if endpoint.has_ended() {
            endpoint.session.handle_timeout(now);
        } else {
            endpoint.handle_timeout(now);
            if endpoint.timers.take_trim(now) {
                endpoint.streams.trim();
                endpoint.session.trim();
                self.inbound.replies.shrink_to_fit();
            }
        }
        self.advance(now);
    }

    /// The next reply to hand to the link. Replies never wait behind Prepares.
    pub fn poll_reply(&mut self) -> Option<(ReplyToken, Reply)> {
        self.inbound.replies.pop_front()
    }

    /// Builds the next Prepare. Call it only when the link has room, since the expiry starts now.
    pub fn poll_prepare(&mut self, now: Now) -> Option<(PrepareId, Prepare)> {
        self.endpoint.session.on_link_ready();
        if let Some(prepare) = self.next_prepare(now) {
            self.check_packets_left(now.instant);
            return Some(prepare);
        }
        let had_ended = self.endpoint.has_ended();
        self.advance(now.instant);
        if self.endpoint.has_ended() {
            // Finding nothing to send can complete a close, whose goodbye is then due.
            return if had_ended { None } else { self.next_prepare(now) };
        }
        let Endpoint { streams, session, timers, config, .. } = &mut self.endpoint;
        if streams.awaits_peer() {
            timers.arm_poll(now.instant, session.round_trip(), &config.0);
        }
        None
    }

    /// Call this in place of [`poll_prepare`](Self::poll_prepare) while the link has no room. If
    /// that lasts for the stall timeout, whatever waits to be sent fails.
    pub fn handle_link_full(&mut self, now: Now) {
        let endpoint = &mut self.endpoint;
        if Lane::BOTH.into_iter().any(|lane| endpoint.has_work(lane))
            || endpoint.streams.awaits_peer()
        {
            endpoint.session.on_link_full(now.instant);
        } else {
            endpoint.session.on_link_idle();
        }
    }

    /// The next thing that has happened.
    pub fn poll_event(&mut self) -> Option<Event> {
        match self.endpoint.streams.poll_event() {
            Some(Event::CallEnded(call, mut report)) if report.totals.in_doubt > 0 => {
                let doubts =
                    self.endpoint.session.doubts().filter(|(_, payload)| payload.is_of(call));
                report.doubts = doubts.map(|(doubt, _)| doubt).collect();
                Some(Event::CallEnded(call, report))
            }
            None => {
                self.inbound.poll_ticket().or_else(|| self.inbound.poll_room_query(&self.endpoint))
            }
            event => event,
        }
    }

    /// When to call [`handle_timeout`](Self::handle_timeout), if nothing happens before.
    pub fn next_deadline(&self) -> Option<Instant> {
        let Endpoint { phase, session, timers, config, .. } = &self.endpoint;
        let own = match phase {
            Phase::Ended(end) => end.deadline(),
            Phase::Open | Phase::Closing => timers.deadline(&config.0),
        };
        let ticket = self.inbound.first_ticket().map(|id| id.deadline);
        earliest([ticket, self.inbound.room_deadline(), session.next_deadline(), own])
    }

    /// Answers a ticket. After an accept that returns `Ok`, the Fulfill is certain to come out of
    /// [`poll_reply`](Self::poll_reply). After an error the packet was not fulfilled.
    pub fn decide(&mut self, now: Now, ticket: TicketId, verdict: &Verdict) -> Result<(), Error> {
        let in_time = now.instant < ticket.deadline;
        let verdict = if in_time { verdict } else { &Verdict::Defer };
        let was_open = self.inbound.resolve(now.instant, &mut self.endpoint, ticket, verdict);
        self.advance(now.instant);
        if was_open && in_time { Ok(()) } else { Err(Error::TicketClosed) }
    }

    /// Answers an [`Event::RoomQuery`]. `None` means that the lookup failed, so the packets that
    /// wait get T99.
    ///
    /// The room applies beside each stream's own limit. With [`Config::approval`] it only informs
    /// the sender, and the verdicts must keep to it. Without, the connection keeps to it.
    pub fn set_room(&mut self, now: Now, room: Option<Room>) {
        self.inbound.on_room(now.instant, &mut self.endpoint, room);
        self.advance(now.instant);
    }

    /// Settles money in doubt from what the application has learnt elsewhere.
    pub fn settle(&mut self, now: Now, id: PrepareId, settlement: Settlement) -> Result<(), Error> {
        let resolved = self.endpoint.session.settle(now.instant, id, settlement)?;
        on_resolved(now.instant, &mut self.endpoint, resolved);
        self.advance(now.instant);
        Ok(())
    }

    /// From now on, no Prepare with money comes out before the [`journal`](crate::journal) has its
    /// record. If the journal fails, so does every pay, while data still flows.
    pub fn start_journal(&mut self) {
        self.endpoint.session.start_journal();
    }

    /// Takes in what the journal holds from earlier connections. The receiver is asked about its
    /// open records, and the journal is told the answers; they change no total of this connection.
    /// If an earlier path kept money, every pay fails with [`Error::BreachedEarlier`].
    pub fn resume_from(&mut self, now: Now, history: &History) {
        let session = &mut self.endpoint.session;
        history.breach().into_iter().for_each(|breach| session.inherit_breach(breach));
        if !matches!(self.endpoint.phase, Phase::Ended(_)) {
            let records = (1..).map(PrepareId).zip(history.open_records());
            records.for_each(|(id, record)| session.ask_about(now.instant, id, record));
        }
    }

    /// The next group of entries to make durable, all or none of them. Poll it after
    /// [`poll_prepare`](Self::poll_prepare). There is no next one until this one has been handled.
    pub fn poll_journal(&mut self, now: Now) -> Option<Vec<Entry>> {
        self.endpoint.session.journal()?.next_group(now.instant)
    }

    /// Takes the result of writing the last group.
    pub fn handle_journal(&mut self, now: Now, result: Result<(), &str>) {
        self.endpoint.session.journal().into_iter().for_each(|it| it.on_written(result));
        self.advance(now.instant);
    }

    /// Turns [`Config::approval`] on or off for this connection, from the next packet on.
    pub fn set_approval(&mut self, approval: bool) {
        self.inbound.approval = approval;
    }

    /// Moves this end to a new address (RFC 29 §4.3.2). Keep taking Prepares at the old one until
    /// the peer has switched.
    pub fn set_address(&mut self, address: Address) {
        self.endpoint.local.address = Some(address);
        self.endpoint.streams.shared.owed.add(Update::Address);
    }

    /// Closes every stream as [`close_stream`](Self::close_stream) does, and then the connection.
    pub fn close(&mut self, now: Now) {
        if let Phase::Open = self.endpoint.phase {
            self.endpoint.phase = Phase::Closing;
            self.endpoint.streams.with_all(|stream, _| stream.close());
            self.endpoint.streams.wake_opener();
            self.advance(now.instant);
        }
    }

    /// Drops what is unsent and tells the peer `reason`. Money in flight and open tickets are
    /// still awaited, so that the totals are right.
    pub fn abort(&mut self, now: Now, reason: &str) {
        self.endpoint.end(now.instant, Some(Error::Aborted(reason.into())), ClosedBy::Us);
        self.advance(now.instant);
    }

    /// Ends the connection this instant, with `error` unless it has ended already. Open tickets
    /// get T99, money in flight becomes in doubt, and the peer is not told.
    pub fn terminate(&mut self, now: Now, error: Error) {
        self.endpoint.end(now.instant, Some(error), ClosedBy::Path);
        while let Some(id) = self.inbound.first_ticket() {
            self.inbound.resolve(now.instant, &mut self.endpoint, id, &Verdict::Defer);
        }
        self.abandon_packets(now.instant);
        self.endpoint.stop_telling_peer();
        self.endpoint.session.stop_draining();
        self.endpoint.session.stop_journal();
        self.advance(now.instant);
    }

    /// Whether the server has answered. A server's connection is connected from the start.
    pub fn is_connected(&self) -> bool {
        self.endpoint.is_connected
    }

    /// How the connection ended, once it has and its totals are final.
    pub fn outcome(&self) -> Poll<Result<(), Error>> {
        match &self.endpoint.phase {
            Phase::Ended(end) if end.stage != Stage::Settling => {
                Poll::Ready(end.error.clone().map_or(Ok(()), Err))
            }
            _ => Poll::Pending,
        }
    }

    /// The money of all streams, past and present.
    pub fn totals(&self) -> Totals {
        self.endpoint.streams.shared.totals
    }

    /// Its settings.
    pub fn config(&self) -> &Config {
        &self.endpoint.config
    }

    /// How sending is going.
    pub fn stats(&self) -> Stats {
        self.endpoint.session.stats()
    }

    /// The Prepares whose money is in doubt.
    pub fn doubts(&self) -> impl Iterator<Item = Doubt> {
        self.endpoint.session.doubts().map(|(doubt, _)| doubt)
    }

    /// The number of Prepares that wait on a ticket, with the copies that wait behind them.
    pub fn open_tickets(&self) -> usize {
        self.inbound.open_tickets()
    }

    /// The bytes that are held for reading, gaps included, and the bytes that await acknowledgement.
    pub fn buffered_bytes(&self) -> (u64, u64) {
        (
            self.endpoint.streams.shared.receive_credit.buffered(),
            self.endpoint.streams.iter().map(|stream| stream.buffered().1 as u64).sum(),
        )
    }

    /// The bytes that it holds of its server's [`Config::max_memory`]. Those of a finished
    /// connection count until its streams are released or it is dropped.
    pub fn memory_used(&self) -> usize {
        self.endpoint.streams.shared.lease.held()
    }

    /// The tag that a server's connection was issued with.
    pub fn tag(&self) -> Option<&str> {
        self.inbound.grant.options.tag.as_deref()
    }

    /// The peer's asset, once it has told us.
    pub fn peer_asset(&self) -> Option<&Asset> {
        self.endpoint.peer.asset.as_ref()
    }

    /// Where our Prepares go, if anywhere.
    pub fn peer_address(&self) -> Option<&Address> {
        self.endpoint.peer.address.as_ref()
    }

    /// The rate floor in base units, once money has been planned.
    pub fn rate_floor(&self) -> Option<Ratio> {
        self.outbound.floor
    }

    fn next_prepare(&mut self, now: Now) -> Option<(PrepareId, Prepare)> {
        loop {
            self.take_in_resolved(now.instant);
            if let Some(recorded) = self.endpoint.session.journal().and_then(|it| it.release()) {
                return Some(recorded);
            }
            let open_tickets = self.open_tickets();
            let packet = self.outbound.next_prepare(now, &mut self.endpoint, open_tickets)?;
            self.inbound.on_own_prepare(&mut self.endpoint, &packet.1);
            let Some(journal) = self.endpoint.session.journal() else { return Some(packet) };
            if let Some(packet) = journal.hold(now.instant, packet) {
                return Some(packet);
            }
            self.check_packets_left(now.instant);
        }
    }

    /// Books what has ended with no reply of its own.
    fn take_in_resolved(&mut self, now: Instant) {
        if self.endpoint.session.has_journal() || self.endpoint.session.is_asking() {
            self.take_in_withheld_and_answered(now);
        }
    }

    #[inline(never)]
    fn take_in_withheld_and_answered(&mut self, now: Instant) {
        let endpoint = &mut self.endpoint;
        while let Some(resolved) = endpoint.session.poll_resolved(now) {
            on_resolved(now, endpoint, resolved);
        }
        while endpoint.session.poll_inherited().is_some() {}
        if let Err(error) = endpoint.session.check_journal()
            && endpoint.has_work(Lane::Money)
        {
            endpoint.fail(now, Lane::Money, error);
        }
    }

    /// Every open ticket is owed one more encryption.
    fn check_packets_left(&mut self, now: Instant) {
        if let Err(error) = self.endpoint.session.check_packets_left(self.open_tickets()) {
            self.endpoint.end(now, Some(error), ClosedBy::Us);
        }
    }

    fn abandon_packets(&mut self, now: Instant) {
        while let Some(resolved) = self.endpoint.session.abandon_oldest(now) {
            on_resolved(now, &mut self.endpoint, resolved);
        }
    }

    /// Draws the connection-wide consequences of any input.
    fn advance(&mut self, now: Instant) {
        self.check_packets_left(now);
        self.take_in_resolved(now);
        match self.endpoint.phase {
            Phase::Closing if self.endpoint.is_ready_to_close() => {
                self.endpoint.end(now, None, ClosedBy::Us);
            }
            Phase::Open | Phase::Closing => return self.endpoint.rest_idle_lanes(),
            Phase::Ended(_) => {}
        }
        self.advance_end(now);
    }

    #[cold]
    fn advance_end(&mut self, now: Instant) {
        self.inbound.stop_awaiting_room(now, &mut self.endpoint);
        if self.open_tickets() == 0 && self.endpoint.has_settled() {
            self.abandon_packets(now);
            self.endpoint.start_lingering(now);
        }
        if self.endpoint.finish_if_due(now) {
            self.inbound.on_finished(&mut self.endpoint);
        }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("side", &self.endpoint.side)
            .field("totals", &self.totals())
            .field("outcome", &self.outcome())
            .finish_non_exhaustive()
    }
}
