//! One-shot payments, as wallets make them: quote, then a fixed send or a fixed delivery.
//!
//! ```text
//! Unprobed ──refused──> Quoting ──quoted──> Paying ──all paid──> Closing
//!    └── paid, or ─────────┴──────────────────┴── failed, or cancelled ──^
//!
//! Closing ──no money in flight──> SayingGoodbye ──the goodbye is done with──> Ended
//! ```
//!
//! It starts as *unprobed* only if its order asks for that. One that takes over a journal's doubts
//! asks the receiver about them before it quotes.

mod aim;
mod delivery;
mod event;
mod frames;
mod inherited;
mod inquiry;
mod order;
mod plan;
#[cfg(feature = "serde")]
mod stored;

use alloc::{boxed::Box, vec::Vec};
use core::fmt;

pub use event::PaymentEvent;
use event::Unreported;
use ilpv4_packet::{Address, Asset, Prepare};
use inherited::Inherited;
use inquiry::Inquiry;
pub use order::Order;
use plan::{Plan, Step};
use rand_core::CryptoRng;

use crate::{
    Config, Credentials, Doubt, Error, Goal, Instant, Now, Outcome, PrepareId, Quote, RateFloor,
    Ratio, Report, Settlement, Stats, Totals,
    journal::Entry,
    send::{
        Epoch, GreetingPolicy, Lane, Obstacle, PacketKind, Portion, RateBounds, Resolved,
        ReturnAddress, Ruling, Session,
    },
    time::earliest,
    totals::Fate,
    wire::{Draft, Scratch, Sealer},
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// All of the money is tried as one packet, and nothing else leaves.
    Unprobed,
    Quoting,
    Paying,
    /// No more money leaves. Packets in flight may still change the totals.
    Closing,
    /// The report is final, and only the goodbye is left.
    SayingGoodbye,
    Ended,
}

/// Quotes a payment and makes it, from a client that only sends. It is driven as a
/// [`Connection`](crate::Connection) is, less the incoming Prepares.
pub struct Payment {
    config: Config,
    order: Order,
    asset: Asset,
    destination: Address,
    session: Session<()>,
    plan: Plan,
    inquiry: Inquiry,
    /// Fixed before the payment is planned, so that later probes cannot move it under the plan.
    rate_floor: Option<Ratio>,
    quote: Option<Quote>,
    moves_money: bool,
    phase: Phase,
    error: Option<Error>,
    unreported: Unreported,
}

impl Payment {
    /// Starts a payment from a link in `asset`. `rng` must have a fresh seed, since a repeated
    /// one repeats nonces and breaks the cipher.
    pub fn new(
        now: Now,
        config: Config,
        credentials: &Credentials,
        asset: Asset,
        mut order: Order,
        rng: impl CryptoRng + Send + 'static,
    ) -> Self {
        let refusal = order.admit(&asset).err();
        let mut sealer = Sealer::new(credentials.secret(), rng);
        let first_sequence = Epoch::random(&mut sealer).first_sequence();
        let phase = if order.skips_probes { Phase::Unprobed } else { Phase::Quoting };
        let mut payment = Self {
            session: Session::new(
                config.clone(),
                sealer,
                first_sequence,
                GreetingPolicy::BestEffort,
                ReturnAddress::Empty,
            ),
            plan: Plan::new(order.earlier, &config.0),
            config,
            order,
            asset,
            destination: credentials.address().clone(),
            inquiry: Inquiry::default(),
            rate_floor: None,
            quote: None,
            moves_money: true,
            phase,
            error: None,
            unreported: Unreported::default(),
        };
        if let Some(inherited) = &payment.order.inherited {
            payment.plan.inherit(inherited);
            inherited.records().for_each(|(id, it)| payment.session.ask_about(now.instant, id, it));
            inherited.breach.into_iter().for_each(|breach| payment.session.inherit_breach(breach));
        }
        let refusal = payment.session.check_trust().err().or(refusal);
        // A payment always has something to send, so time without a poll means a full link.
        payment.session.on_link_full(now.instant);
        if refusal.is_some() {
            payment.end(now.instant, refusal);
        }
        payment
    }

    /// Makes it end after [`PaymentEvent::Quoted`], having moved no money.
    #[must_use]
    pub fn quote_only(mut self) -> Self {
        self.moves_money = false;
        self.session.stop_asking();
        self
    }

    /// Makes it hold each Prepare with money until the [`journal`](crate::journal) has its record.
    /// It then ends only once every entry has been written, or the journal has failed.
    #[must_use]
    pub fn journalled(mut self) -> Self {
        self.session.start_journal();
        self
    }

    /// Builds the next Prepare. Call it only when the link has room, since the expiry starts now.
    pub fn poll_prepare(&mut self, now: Now) -> Option<(PrepareId, Prepare)> {
        self.session.on_link_ready();
        loop {
            self.withhold_packets(now.instant);
            if let Some(recorded) = self.session.journal().and_then(|it| it.release()) {
                return Some(recorded);
            }
            let packet = self.build_prepare(now)?;
            let Some(journal) = self.session.journal() else { return Some(packet) };
            if let Some(packet) = journal.hold(now.instant, packet) {
                return Some(packet);
            }
        }
    }

    /// The next group of entries to make durable, all or none of them. Poll it after
    /// [`poll_prepare`](Self::poll_prepare). There is no next one until this one has been handled.
    pub fn poll_journal(&mut self, now: Now) -> Option<Vec<Entry>> {
        self.session.journal()?.next_group(now.instant)
    }

    /// Takes the result of writing the last group.
    pub fn handle_journal(&mut self, now: Now, result: Result<(), &str>) {
        self.session.journal().into_iter().for_each(|journal| journal.on_written(result));
        self.withhold_packets(now.instant);
        self.session.on_link_full(now.instant);
        self.advance();
    }

    /// Takes what became of a Prepare. A late reply still settles money in doubt after the end.
    pub fn handle_reply(&mut self, now: Now, id: PrepareId, outcome: &Outcome) {
        let mut scratch = Scratch::new();
        if let Some(resolved) = self.session.on_outcome(now.instant, id, outcome, &mut scratch) {
            self.on_resolved(now.instant, resolved);
            self.take_in_resolved(now.instant);
            self.session.on_link_full(now.instant);
        }
    }

    /// Runs the timers that are due. An early call does nothing.
    pub fn handle_timeout(&mut self, now: Now) {
        let now = now.instant;
        while let Some(resolved) = self.session.poll_expired(now) {
            self.on_resolved(now, resolved);
        }
        self.withhold_packets(now);
        self.session.handle_timeout(now);
        self.inquiry.handle_timeout(now);
        let stall = (self.session.take_stall(Lane::Money, now))
            .or_else(|| self.session.take_stall(Lane::Frames, now))
            .or_else(|| self.session.take_link_stall(now));
        if stall.is_some() {
            self.end(now, stall);
        }
        self.session.on_link_full(now);
        self.advance();
    }

    /// The next thing that has happened.
    pub fn poll_event(&mut self) -> Option<PaymentEvent> {
        if core::mem::take(&mut self.unreported.quote) {
            return self.quote.clone().map(|quote| PaymentEvent::Quoted(Box::new(quote)));
        }
        if core::mem::take(&mut self.unreported.progress) {
            return Some(PaymentEvent::Progress(self.totals()));
        }
        core::mem::take(&mut self.unreported.end)
            .then(|| PaymentEvent::Ended(Box::new(self.report())))
    }

    /// When to call [`handle_timeout`](Self::handle_timeout), if nothing happens before.
    pub fn next_deadline(&self) -> Option<Instant> {
        let inquiry = self.inquiry.deadline().filter(|_| self.phase == Phase::Quoting);
        earliest([self.session.next_deadline(), inquiry]).filter(|_| self.phase != Phase::Ended)
    }

    /// Stops sending. The payment ends once the packets in flight are answered or have expired.
    pub fn cancel(&mut self, now: Now) {
        self.end(now.instant, Some(Error::Cancelled));
    }

    /// Ends the payment this instant, with `error` unless it had stopped already. Money in flight
    /// becomes in doubt, and the receiver is not told.
    pub fn terminate(&mut self, now: Now, error: Error) {
        self.end(now.instant, Some(error));
        self.session.stop_draining();
        while let Some(resolved) = self.session.abandon_oldest(now.instant) {
            self.on_resolved(now.instant, resolved);
        }
        self.session.stop_journal();
        self.advance();
    }

    /// Settles money in doubt from what the application has learnt elsewhere. A journal's open
    /// record cannot be called unpaid until it has expired.
    pub fn settle(&mut self, now: Now, id: PrepareId, settlement: Settlement) -> Result<(), Error> {
        let Some(record) = self.order.inherited.as_ref().and_then(|it| it.record(id)) else {
            let resolved = self.session.settle(now.instant, id, settlement)?;
            self.on_resolved(now.instant, resolved);
            return Ok(());
        };
        // After a quick restart the Prepare may still be on its way, and in nobody's books yet.
        if settlement == Settlement::Unpaid && now.wall < record.expires_at {
            return Err(Error::NotExpired);
        }
        self.session.close_record(record, settlement);
        self.on_inherited(now.instant, id, Ruling::Settled(settlement));
        Ok(())
    }

    /// The money so far, with that of the attempt that it resumes.
    pub fn totals(&self) -> Totals {
        let unsent = match self.order.goal {
            Goal::Send(amount) => amount.saturating_sub(self.plan.totals().committed()),
            Goal::Deliver(_) => 0,
        };
        Totals { unsent, ..self.plan.totals() }
    }

    /// The totals and the evidence as they stand, and the error if it has ended with one.
    pub fn report(&self) -> Report {
        let totals = self.totals();
        let is_complete = self.moves_money && self.order.goal.is_reached(totals);
        let has_ended = self.is_final() && self.moves_money;
        // Money that was in doubt at the end and has come back since leaves the payment short.
        let error = self.error.clone().or(has_ended.then_some(if totals.in_doubt > 0 {
            Error::InDoubt
        } else {
            Error::NoReply
        }));
        let error = match error {
            // Money that left before any answer was judged by the wrong asset.
            Some(Error::AssetConflict { .. }) if self.order.skips_probes => error,
            _ if is_complete => (totals.in_doubt > 0).then_some(Error::InDoubt),
            _ => error,
        };
        // A breach stands even if everything was sent, and outranks an error that invites a retry.
        let error =
            self.session.check_trust().err().or(error).or(self.session.check_journal().err());
        Report {
            totals,
            error,
            evidence: self.plan.evidence.clone(),
            doubts: self.doubts().collect(),
            is_journalled: self.session.has_journal() && self.session.check_journal().is_ok(),
        }
    }

    /// Whether the [`report`](Self::report) is final: no money is in flight, and no more will leave.
    /// That is a round trip before [`PaymentEvent::Ended`], which waits for the receiver to answer
    /// the goodbye. Drive it until then, and start no other sender on the same credentials, since
    /// a receiver may take the goodbye for theirs.
    pub fn is_final(&self) -> bool {
        matches!(self.phase, Phase::SayingGoodbye | Phase::Ended)
    }

    /// The terms, once the path has been probed.
    pub fn quote(&self) -> Option<&Quote> {
        self.quote.as_ref()
    }

    /// The rate floor in base units, once it is fixed. A payment that is refused may have one too.
    pub fn rate_floor(&self) -> Option<Ratio> {
        self.rate_floor
    }

    /// The receiver's asset, once it is known.
    pub fn receiver_asset(&self) -> Option<&Asset> {
        self.order.receiver_asset.as_ref()
    }

    /// How sending is going.
    pub fn stats(&self) -> Stats {
        self.session.stats()
    }

    /// The number of Prepares that await a reply, until the report [is final](Self::is_final).
    pub fn packets_in_flight(&self) -> usize {
        if self.is_final() { 0 } else { self.session.in_flight() }
    }

    /// The Prepares whose money is in doubt: those of this attempt, and a journal's open records.
    pub fn doubts(&self) -> impl Iterator<Item = Doubt> {
        let inherited = self.order.inherited.iter().flat_map(Inherited::doubts);
        inherited.chain(self.session.doubts().map(|(doubt, ())| doubt))
    }

    fn is_active(&self) -> bool {
        matches!(self.phase, Phase::Unprobed | Phase::Quoting | Phase::Paying)
    }

    fn build_prepare(&mut self, now: Now) -> Option<(PrepareId, Prepare)> {
        if let Some(query) = self.session.next_query(now, &self.destination, ()) {
            return Some(query);
        }
        let kind = self.next_packet(now.instant).unwrap_or_else(|error| {
            self.end(now.instant, Some(error));
            None
        });
        let kind =
            kind.or_else(|| self.session.should_say_goodbye(0).then_some(PacketKind::Goodbye))?;
        let mut draft = self.session.draft(kind, &self.destination);
        self.fill(&mut draft, kind);
        Some(self.session.send(now, &self.destination, &mut draft, kind, ()))
    }

    /// Takes back the Prepares that wait for the journal in vain.
    fn withhold_packets(&mut self, now: Instant) {
        if let Err(error) = self.session.check_journal() {
            self.end(now, Some(error));
        }
        self.take_in_resolved(now);
    }

    /// Books what has ended with no reply of its own.
    fn take_in_resolved(&mut self, now: Instant) {
        while let Some(resolved) = self.session.poll_resolved(now) {
            self.on_resolved(now, resolved);
        }
        while let Some((id, ruling)) = self.session.poll_inherited() {
            self.on_inherited(now, id, ruling);
        }
    }

    fn on_inherited(&mut self, now: Instant, id: PrepareId, ruling: Ruling) {
        let Some(movement) = self.order.inherited.as_mut().and_then(|it| it.rule(id, ruling))
        else {
            return;
        };
        self.order.earlier.apply(movement);
        self.plan.on_inherited_resolved(movement);
        self.unreported.progress |= self.phase != Phase::Ended;
        if let Err(breach) = self.session.check_trust() {
            self.end(now, Some(breach));
        }
    }

    /// Whether a journal shows that all has left, so that the receiver need not even be there.
    fn has_nothing_to_resume(&self) -> bool {
        self.order.inherited.is_some()
            && self.moves_money
            && self.order.goal.is_exhausted(self.totals())
    }

    /// What to send now, other than the goodbye. An error ends the payment.
    fn next_packet(&mut self, now: Instant) -> Result<Option<PacketKind>, Error> {
        if self.phase == Phase::Unprobed {
            let whole = self.send_unprobed(now);
            if self.phase == Phase::Unprobed {
                return Ok(whole);
            }
        }
        // The plan is all or nothing only if it starts from the true totals.
        if self.phase == Phase::Quoting && self.session.is_asking() {
            return Ok(None);
        }
        if self.phase == Phase::Quoting && self.has_nothing_to_resume() {
            self.end(now, None);
        }
        if !self.is_active() {
            return Ok(None);
        }
        self.session.check_packets_left(0)?;
        if self.session.should_greet(now) {
            return Ok(Some(PacketKind::Greeting));
        }
        if self.phase == Phase::Quoting
            && self.inquiry.is_due()
            && self.session.is_ready(Lane::Frames, now)
        {
            self.inquiry.on_sent(now);
            return Ok(Some(PacketKind::Control));
        }
        if self.phase == Phase::Quoting && !self.session.path().is_probing() {
            self.try_quote(now)?;
        }
        let may_pay = self.phase == Phase::Paying && !self.session.path().is_probing();
        let money = if may_pay { self.next_money(now)? } else { None };
        Ok(money.or_else(|| self.session.next_probe(now)))
    }

    /// Gives the one packet of an unprobed payment, or moves on once that has had its turn.
    fn send_unprobed(&mut self, now: Instant) -> Option<PacketKind> {
        let totals = self.totals();
        if self.quote.is_none()
            && self.moves_money
            && let Some(quote) = self.order.draw_up_unprobed(&self.config.0, &self.asset)
        {
            let whole = self.plan.whole(&quote);
            self.rate_floor = Some(quote.rate_floor);
            self.adopt(quote);
            return Some(self.spend(whole));
        }
        match totals {
            Totals { in_flight: 1.., .. } => {}
            Totals { unsent: 0, .. } if self.quote.is_some() => self.end(now, None),
            _ => self.phase = Phase::Quoting,
        }
        None
    }

    fn spend(&mut self, portion: Portion) -> PacketKind {
        self.plan.on_sent(portion);
        self.unreported.progress = true;
        PacketKind::Money(portion)
    }

    fn next_money(&mut self, now: Instant) -> Result<Option<PacketKind>, Error> {
        let in_flight = self.plan.totals().in_flight;
        let is_idle = in_flight == 0;
        // Application data goes alone, so that the receiver can decline before more is paid.
        let may_send = (is_idle || self.order.application_data.is_empty())
            && self.session.is_ready(Lane::Money, now);
        // With nothing in flight the plan may find that it is done, which needs no room to send.
        let should_plan = may_send || is_idle && !self.session.is_paused();
        let Some(quote) = self.quote.as_ref().filter(|_| should_plan) else { return Ok(None) };
        match self.plan.next(now, quote, self.session.path())? {
            Step::Send(portion)
                if may_send && self.session.has_room_for(in_flight, || portion.amount) =>
            {
                self.session.check_doubts()?;
                return Ok(Some(self.spend(portion)));
            }
            Step::Send(_) | Step::Wait => {}
            Step::Done => self.end(now, None),
        }
        Ok(None)
    }

    /// Moves on to paying once the path is known well enough to say that the payment can finish.
    fn try_quote(&mut self, now: Instant) -> Result<(), Error> {
        match self.find_terms(now) {
            Ok(quote) => {
                self.adopt(quote);
                self.phase = Phase::Paying;
                self.session.rest(Lane::Money);
                if !self.moves_money {
                    self.end(now, None);
                }
                Ok(())
            }
            Err(Obstacle::Impossible(error)) => Err(error),
            Err(_) => Ok(()),
        }
    }

    fn find_terms(&mut self, now: Instant) -> Result<Quote, Obstacle> {
        let (config, totals) = (&*self.config.0, self.plan.totals());
        // A quote reports the rate, and a probed floor follows from it.
        let wants_rate = !self.moves_money || self.order.floor(config) == RateFloor::Probed;
        let path = self.session.path();
        path.aim_at(aim::aim(&self.order, (config, &self.asset), totals, path, wants_rate));
        let foreseen =
            if path.is_surveyed() { Vec::new() } else { self.foresee_probes(wants_rate)? };
        let path = self.session.path();
        let rate = path.survey(now).inspect_err(|_| path.also_probe(foreseen))?;
        let quote = self.draw_up(rate)?;
        // A path that delivers nothing has shown no rate to tie the floor to.
        self.rate_floor = Some(quote.rate_floor).filter(|_| !rate.low.is_zero());
        match self.plan.check(&quote, self.session.path(), rate) {
            // A limit that is still being asked for may yet change the verdict.
            Ok(()) | Err(Obstacle::Impossible(Error::ReceiverLimit { .. }))
                if !self.inquiry.is_done() =>
            {
                Err(Obstacle::AwaitingReplies)
            }
            checked => checked.map(|()| quote),
        }
    }

    /// Ends the survey if there is a plan already, and else gives the probes that one will need.
    fn foresee_probes(&mut self, wants_rate: bool) -> Result<Vec<u64>, Obstacle> {
        let Self { order, config, asset, plan, session, .. } = self;
        let (is_greeted, path) = (session.is_greeted(), session.path());
        let (known, expected) =
            (path.samples().rate(), aim::expected_rate(order, &config.0, asset));
        let rate = known.unwrap_or(RateBounds::UNKNOWN);
        let floor = match order.draw_up(&config.0, asset, self.rate_floor, (rate, u64::MAX)) {
            Err(error) if is_greeted && known.is_some() => return Err(Obstacle::Impossible(error)),
            quote => quote.map_or(Ratio::ZERO, |quote| quote.rate_floor),
        };
        if !wants_rate && !rate.low.is_zero() && plan.is_solved(order.goal, path, floor, rate) {
            if !is_greeted {
                return Err(Obstacle::AwaitingReplies);
            }
            path.cut_survey_short();
        }
        // While the limit is far from known, so are the packets.
        let is_near = path.preferred_size() >= path.size_to_hope_for() / 2;
        let rate = aim::likely_rate(known, floor, expected);
        Ok(if is_near { plan.foresee(order.goal, path, floor, rate) } else { Vec::new() })
    }

    /// The terms at `rate`, which wait for what the greeting draws from the receiver.
    fn draw_up(&mut self, rate: RateBounds) -> Result<Quote, Obstacle> {
        if !self.session.is_greeted() {
            return Err(Obstacle::AwaitingReplies);
        }
        let path = (rate, self.session.path().stated_limit());
        let quote = self.order.draw_up(&self.config.0, &self.asset, self.rate_floor, path);
        quote.map_err(Obstacle::Impossible)
    }

    fn adopt(&mut self, quote: Quote) {
        if let Some(journal) = self.session.journal().filter(|_| self.moves_money) {
            journal.add(Entry::Quoted(Box::new(quote.clone())));
        }
        (self.quote, self.unreported.quote) = (Some(quote), true);
    }

    fn fill(&self, draft: &mut Draft, kind: PacketKind) {
        match kind {
            PacketKind::Greeting => {
                frames::greet(draft, &self.asset, self.session.stand_in_address())
            }
            // A probe may overtake the greeting, so it introduces us too until there is an answer.
            PacketKind::Probe { .. } if !self.session.was_answered() => {
                frames::introduce(draft, &self.asset)
            }
            PacketKind::Probe { .. } | PacketKind::Data | PacketKind::Query => {}
            PacketKind::Control => frames::ask_for_limit(draft),
            PacketKind::Money(_) => {
                if self.phase == Phase::Unprobed {
                    frames::introduce(draft, &self.asset);
                }
                frames::pay(draft, &self.order.application_data);
            }
            PacketKind::Goodbye => frames::say_goodbye(draft, self.report().error()),
        }
    }

    fn on_resolved(&mut self, now: Instant, resolved: Resolved<'_, ()>) {
        let Resolved { sequence, kind, response, movement, failure, breach, .. } = resolved;
        // Any failure of a query, a close too, only leaves its doubts as they were.
        if kind == PacketKind::Query {
            return self.advance();
        }
        let Self { order, plan, .. } = self;
        let close =
            frames::take(&response, kind, &mut order.receiver_asset, &mut plan.evidence).err();
        self.plan.evidence.note_offer(response.frames(), self.session.next_sequence());
        if matches!(kind, PacketKind::Greeting | PacketKind::Control) {
            let has_none = self.plan.evidence.stream_room(0).is_none_or(|room| room == 0);
            self.inquiry.on_resolved(now, has_none && frames::keeps_limits(&response));
        }
        if let Some(movement) = movement {
            self.plan.on_resolved(movement);
            self.unreported.progress |= self.phase != Phase::Ended;
            if let Fate::Paid { delivered, .. } = movement.fate {
                self.plan.evidence.on_delivered(sequence, delivered);
                self.order.application_data.clear();
            }
        }
        // The probes decide whether the receiver can be reached, so a greeting or an unprobed packet
        // may fail, unless the link says that it will carry nothing.
        let is_decisive = kind.lane() == Lane::Money && self.phase != Phase::Unprobed;
        let failure =
            failure.filter(|error| is_decisive || matches!(**error, Error::LinkRefused(_)));
        if let Some(error) = breach.map(|it| *it).or(close).or(failure.map(|it| *it)) {
            self.end(now, Some(error));
        }
        self.advance();
    }

    /// Stops sending. The first cause stands.
    fn end(&mut self, now: Instant, error: Option<Error>) {
        if self.is_active() {
            (self.phase, self.error) = (Phase::Closing, error);
            self.session.close(now, self.session.was_answered());
            self.take_in_resolved(now);
            self.advance();
        }
    }

    /// Draws the consequences of any input.
    fn advance(&mut self) {
        if self.session.is_greeted() {
            self.session.rest(Lane::Frames);
        }
        let is_settled = self.plan.totals().in_flight == 0 && self.session.is_journal_idle();
        if self.phase == Phase::Closing && is_settled {
            self.phase = Phase::SayingGoodbye;
        }
        if self.phase == Phase::SayingGoodbye && self.session.is_drained() {
            (self.phase, self.unreported.end) = (Phase::Ended, true);
        }
    }
}

impl fmt::Debug for Payment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Payment")
            .field("goal", &self.order.goal)
            .field("totals", &self.totals())
            .finish_non_exhaustive()
    }
}
