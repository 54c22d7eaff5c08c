//! One-shot payments, as wallets make them: quote, then a fixed send or a fixed delivery.

mod order;
mod plan;
mod quote;
#[cfg(feature = "serde")]
mod stored_quote;

use alloc::boxed::Box;
use core::fmt;

use ilpv4_packet::{Address, Asset, Prepare};
pub use order::{Goal, Order};
use plan::{Plan, Step};
pub use quote::Quote;
use rand_core::CryptoRng;

use crate::{
    CloseCode, Config, Credentials, Doubt, Error, Instant, Now, Outcome, PrepareId, RateFloor,
    Report, Settlement, StreamId, Totals,
    connection::{Goodbye, learn_asset},
    send::{
        Answer, Departure, FIRST_SEQUENCE, Flight, GREETING_PATIENCE, Heard, Lane, Load, Obstacle,
        RateBounds, Sender,
    },
    time::earliest,
    totals::Fate,
    wire::{Draft, Frame, Scratch, Sealer},
};

const STREAM: StreamId = StreamId::new(1);

/// Something that happened in a [`Payment`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum PaymentEvent {
    /// The path has been probed, and the payment is possible on these terms.
    Quoted(Box<Quote>),
    /// The totals have changed since the last such event.
    Progress(Totals),
    /// It is over, and no packet is in flight. This is the last event.
    Ended(Box<Report>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cargo {
    Greeting,
    Probe,
    Money { rounds_down: bool },
    Goodbye,
}

/// The packet that draws the receiver's asset and limit.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Greeting {
    Due,
    AwaitedUntil(Instant),
    Done,
}

enum Phase {
    Quoting,
    Paying,
    Ending(Goodbye),
    Ended,
}

/// Quotes a payment and makes it, from a client that only sends. It is driven as a
/// [`Connection`](crate::Connection) is, less the incoming Prepares.
pub struct Payment {
    config: Config,
    order: Order,
    asset: Asset,
    destination: Address,
    sealer: Sealer,
    sender: Box<Sender<Cargo>>,
    plan: Plan,
    quote: Option<Quote>,
    moves_money: bool,
    greeting: Greeting,
    phase: Phase,
    error: Option<Error>,
    wake_at: Option<Instant>,
    was_answered: bool,
    unreported: Unreported,
}

#[derive(Default)]
struct Unreported {
    quote: bool,
    progress: bool,
    end: bool,
}

impl Payment {
    /// Starts a payment from a link in `asset`. `rng` must have a fresh seed, since a repeated
    /// one repeats nonces and breaks the cipher.
    pub fn new(
        now: Now,
        config: Config,
        credentials: &Credentials,
        asset: Asset,
        order: Order,
        rng: impl CryptoRng + Send + 'static,
    ) -> Self {
        let refusal = match &order.quote {
            Some(quote) if quote.sender_asset != asset => Some(Error::AssetConflict {
                expected: quote.sender_asset.clone(),
                found: asset.clone(),
            }),
            _ if order.application_data.len() > Order::MAX_APPLICATION_DATA_LEN => {
                Some(Error::TooLarge("the application data"))
            }
            _ => None,
        };
        let mut payment = Self {
            config,
            plan: Plan::new(order.earlier),
            order,
            asset,
            destination: credentials.address().clone(),
            sealer: Sealer::for_secret(credentials.secret(), rng),
            sender: Sender::new(FIRST_SEQUENCE),
            quote: None,
            moves_money: true,
            greeting: Greeting::Due,
            phase: Phase::Quoting,
            error: None,
            wake_at: None,
            was_answered: false,
            unreported: Unreported::default(),
        };
        payment.sender.on_link_full(now.instant);
        if refusal.is_some() {
            payment.end(now.instant, refusal);
        }
        payment
    }

    /// Makes it end after [`PaymentEvent::Quoted`], having moved no money.
    #[must_use]
    pub fn quote_only(mut self) -> Self {
        self.moves_money = false;
        self
    }

    /// Builds the next Prepare. Call it only when the link has room, since the expiry starts now.
    pub fn poll_prepare(&mut self, now: Now) -> Option<(PrepareId, Prepare)> {
        self.wake_at = None;
        self.sender.on_link_ready();
        let (load, cargo) = self.next_load(now.instant).unwrap_or_else(|error| {
            self.end(now.instant, error);
            self.next_goodbye()
        })?;
        let mut draft = self.sender.draft(load, &self.destination, &self.config.0);
        self.fill(&mut draft, cargo);
        let departure = Departure {
            now,
            config: &self.config.0,
            sealer: &mut self.sealer,
            destination: &self.destination,
        };
        Some(self.sender.launch(departure, &mut draft, load, cargo))
    }

    /// Takes what became of a Prepare. A late reply still settles money in doubt after the end.
    pub fn handle_reply(&mut self, now: Now, id: PrepareId, outcome: &Outcome) {
        let Some(flight) = self.sender.flights.take(id) else { return };
        let mut scratch = Scratch::new();
        let answer = Answer::read(&self.sealer.keys, &flight, outcome, &mut scratch);
        self.land(now.instant, flight, &answer);
        self.sender.on_link_full(now.instant);
    }

    /// Runs the timers that are due. An early call does nothing.
    pub fn handle_timeout(&mut self, now: Now) {
        let now = now.instant;
        self.wake_at.take_if(|at| *at <= now);
        while let Some(flight) = self.sender.take_overdue(now, &self.config.0) {
            self.land(now, flight, &Answer::bare(Heard::Silence));
        }
        if matches!(self.greeting, Greeting::AwaitedUntil(deadline) if deadline <= now) {
            self.greeting = Greeting::Due;
            self.sender.note(Lane::Frames, now, Error::NoReply);
        }
        let config = &*self.config.0;
        let stall = (self.sender.take_stall(Lane::Money, now, config))
            .or_else(|| self.sender.take_stall(Lane::Frames, now, config))
            .or_else(|| self.sender.take_link_stall(now, config));
        if stall.is_some() {
            self.end(now, stall);
        }
        self.sender.on_link_full(now);
        if let Phase::Ending(goodbye) = &mut self.phase {
            goodbye.handle_timeout(now);
        }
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
        let phase = match (&self.phase, self.greeting) {
            (Phase::Ended, _) => return None,
            (Phase::Ending(goodbye), _) => goodbye.deadline(),
            (_, Greeting::AwaitedUntil(deadline)) => Some(deadline),
            _ => None,
        };
        earliest([phase, self.wake_at, self.stalls_at(), self.sender.deadline(&self.config.0)])
    }

    /// Stops sending. The payment ends once the packets in flight have landed or expired.
    pub fn cancel(&mut self, now: Now) {
        self.end(now.instant, Some(Error::Cancelled));
    }

    /// Settles money in doubt from what the application has learnt elsewhere.
    pub fn settle(&mut self, now: Now, id: PrepareId, settlement: Settlement) -> Result<(), Error> {
        let flight = self.sender.flights.take_doubt(id).ok_or(Error::NotInDoubt)?;
        self.land(now.instant, flight, &Answer::settled(settlement));
        Ok(())
    }

    /// The money so far, with that of the attempt that it resumes.
    pub fn totals(&self) -> Totals {
        let unsent = match self.order.goal {
            Goal::Send(amount) => amount.saturating_sub(self.plan.totals.committed()),
            Goal::Deliver(_) => 0,
        };
        Totals { unsent, ..self.plan.totals }
    }

    /// The totals and the evidence as they stand, and the error if it has ended with one.
    pub fn report(&self) -> Report {
        let totals = self.totals();
        let is_complete = self.moves_money
            && match self.order.goal {
                Goal::Send(amount) => totals.sent >= amount,
                Goal::Deliver(amount) => totals.delivered >= amount,
            };
        let has_ended = matches!(self.phase, Phase::Ended) && self.moves_money;
        // Money that was in doubt at the end and has come back since leaves the payment short.
        let error = self.error.clone().or(has_ended.then_some(if totals.in_doubt > 0 {
            Error::InDoubt
        } else {
            Error::NoReply
        }));
        let error =
            if is_complete { (totals.in_doubt > 0).then_some(Error::InDoubt) } else { error };
        // A breach stands even if everything was sent, and outranks an error that invites a retry.
        let error = self.sender.trust.check().err().or(error);
        Report {
            totals,
            error,
            evidence: self.plan.evidence.clone(),
            doubts: self.doubts().collect(),
        }
    }

    /// The terms, once the path has been probed.
    pub fn quote(&self) -> Option<&Quote> {
        self.quote.as_ref()
    }

    /// The receiver's asset, once it is known.
    pub fn receiver_asset(&self) -> Option<&Asset> {
        self.order.receiver_asset.as_ref()
    }

    /// The number of Prepares that await a reply.
    pub fn packets_in_flight(&self) -> usize {
        self.sender.flights.open_count()
    }

    /// The Prepares of this attempt whose money is in doubt.
    pub fn doubts(&self) -> impl Iterator<Item = Doubt> {
        self.sender.flights.doubts()
    }

    fn stalls_at(&self) -> Option<Instant> {
        let (sender, config) = (&self.sender, &*self.config.0);
        let [money, frames] =
            [Lane::Money, Lane::Frames].map(|lane| sender.stalls_at(lane, config));
        earliest([money, frames, sender.link_stalls_at(config)])
            .filter(|_| matches!(self.phase, Phase::Quoting | Phase::Paying))
    }

    /// Sets the timer if `lane` must wait for time to pass.
    fn is_ready(&mut self, lane: Lane, now: Instant) -> bool {
        let ready_at = self.sender.ready_at(lane, &self.config.0);
        self.wake_at = earliest([self.wake_at, ready_at.filter(|&at| at > now)]);
        ready_at.is_some_and(|at| at <= now)
    }

    /// `Err` ends the payment, and holds its error if it has one.
    fn next_load(&mut self, now: Instant) -> Result<Option<(Load, Cargo)>, Option<Error>> {
        if !matches!(self.phase, Phase::Quoting | Phase::Paying) {
            return Ok(self.next_goodbye());
        }
        if self.sealer.sealed() + 6 >= self.config.0.max_packets {
            return Err(Some(Error::KeyExhausted));
        }
        if self.greeting == Greeting::Due && self.is_ready(Lane::Frames, now) {
            self.greeting = Greeting::AwaitedUntil(now + GREETING_PATIENCE);
            return Ok(Some((Load::Frames, Cargo::Greeting)));
        }
        if matches!(self.phase, Phase::Quoting) && !self.sender.path.is_probing() {
            self.try_quote()?;
        }
        if matches!(self.phase, Phase::Paying) && !self.sender.path.is_probing() {
            let is_alone =
                self.order.application_data.is_empty() || self.plan.totals.in_flight == 0;
            let may_send = is_alone && self.is_ready(Lane::Money, now);
            // With nothing in flight the plan may find that it is done, which need not wait.
            if let Some(quote) = self
                .quote
                .as_ref()
                .filter(|_| may_send || self.plan.totals.in_flight == 0 && self.wake_at.is_none())
            {
                match self.plan.next(quote, &mut self.sender.path)? {
                    Step::Done => return Err(None),
                    Step::Send(portion) if may_send => {
                        self.sender.check_doubts(&self.config.0)?;
                        self.plan.totals.in_flight += portion.amount;
                        self.unreported.progress = true;
                        self.plan.has_rounded_down |= portion.rounds_down;
                        let load = Load::Money { amount: portion.amount, minimum: portion.minimum };
                        return Ok(Some((load, Cargo::Money { rounds_down: portion.rounds_down })));
                    }
                    Step::Send(_) | Step::Wait => {}
                }
            }
        }
        let is_due = self.sender.path.is_probing() && self.is_ready(Lane::Money, now);
        Ok(is_due
            .then(|| self.sender.next_probe(now, &self.config.0))
            .flatten()
            .map(|load| (load, Cargo::Probe)))
    }

    fn next_goodbye(&mut self) -> Option<(Load, Cargo)> {
        let Phase::Ending(goodbye) = &mut self.phase else { return None };
        goodbye
            .take_attempt(self.sender.flights.open_count())
            .then_some((Load::Frames, Cargo::Goodbye))
    }

    fn try_quote(&mut self) -> Result<(), Option<Error>> {
        let quoted = self.sender.path.survey().and_then(|rate| {
            if self.greeting != Greeting::Done {
                return Err(Obstacle::Probing);
            }
            let quote = self.draw_up(rate).map_err(Obstacle::Impossible)?;
            self.plan.check(&quote, &mut self.sender.path, rate).map(|()| quote)
        });
        match quoted {
            Ok(quote) => {
                (self.quote, self.unreported.quote) = (Some(quote), true);
                self.phase = Phase::Paying;
                self.sender.rest(Lane::Money);
                if self.moves_money { Ok(()) } else { Err(None) }
            }
            Err(Obstacle::Impossible(error)) => Err(Some(error)),
            Err(_) => Ok(()),
        }
    }

    fn draw_up(&self, rate: RateBounds) -> Result<Quote, Error> {
        let (order, config) = (&self.order, &self.config.0);
        let slippage = order.slippage.unwrap_or(config.slippage);
        let resolve = |floor: RateFloor| {
            floor.resolve(slippage, &self.asset, order.receiver_asset.as_ref(), rate.low)
        };
        let mut rate_floor = match &order.quote {
            Some(quote) => quote.rate_floor,
            None => resolve(order.rate_floor.unwrap_or(config.rate_floor))?,
        };
        if rate_floor.is_zero() && matches!(order.goal, Goal::Deliver(_)) {
            rate_floor = Some(resolve(RateFloor::Probed)?)
                .filter(|floor| !floor.is_zero())
                .unwrap_or(rate.low);
        }
        Ok(Quote {
            goal: order.goal,
            sender_asset: self.asset.clone(),
            receiver_asset: order.receiver_asset.clone(),
            low_rate: rate.low.reduced(),
            high_rate: rate.high.reduced(),
            rate_floor,
            max_packet: self.sender.path.stated_limit(),
            application_data: order.application_data.clone(),
            earlier: order.earlier,
        })
    }

    fn fill(&self, draft: &mut Draft, cargo: Cargo) {
        if matches!(cargo, Cargo::Greeting | Cargo::Probe) && !self.was_answered
            || cargo == Cargo::Greeting
        {
            draft.push(Frame::ConnectionAssetDetails {
                code: self.asset.code(),
                scale: self.asset.scale(),
            });
        }
        match cargo {
            // Probes go without the empty address, which interledger-rs cannot parse.
            Cargo::Probe => {}
            Cargo::Greeting => {
                draft.push(Frame::ConnectionNewAddress { address: "" });
                draft.push(Frame::StreamMaxMoney {
                    stream: STREAM,
                    receive_max: 0,
                    total_received: 0,
                });
            }
            Cargo::Money { .. } => {
                draft.push(Frame::StreamMoney { stream: STREAM, shares: 1 });
                if !self.order.application_data.is_empty() {
                    draft.push(Frame::StreamData {
                        stream: STREAM,
                        offset: 0,
                        data: &self.order.application_data,
                    });
                }
            }
            Cargo::Goodbye => {
                let (code, message) = self.report().error.map_or((CloseCode::NO_ERROR, ""), |_| {
                    (CloseCode::APPLICATION_ERROR, "the payment ended early")
                });
                draft.push(Frame::ConnectionClose { code, message });
            }
        }
    }

    fn land(&mut self, now: Instant, flight: Flight<Cargo>, answer: &Answer<'_>) {
        let learnt = self.sender.learn(now, &self.config.0, &flight, answer);
        let heard = self.hear(answer, flight.cargo);
        let movement = flight.movement(answer);
        let breach = self.sender.trust.judge(&flight, answer, movement).err();
        match (flight.cargo, flight.load, movement) {
            (Cargo::Money { rounds_down }, _, Some(movement)) => {
                self.plan.totals.apply(movement);
                self.plan.has_rounded_down &= !(rounds_down && movement.fate == Fate::Unpaid);
                self.unreported.progress |= !matches!(self.phase, Phase::Ended);
                if let Fate::Paid { .. } = movement.fate {
                    self.order.application_data.clear();
                }
            }
            (Cargo::Probe, Load::Probe { amount }, _) => {
                answer.arrived().into_iter().for_each(|arrived| self.plan.on_probe(amount, arrived))
            }
            (Cargo::Greeting, ..) if self.greeting != Greeting::Done => {
                self.greeting = if answer.may_pass_later() && learnt.is_ok() {
                    Greeting::Due
                } else {
                    Greeting::Done
                };
            }
            (Cargo::Goodbye, ..) => {
                if let Phase::Ending(goodbye) = &mut self.phase {
                    goodbye.on_landing(answer.may_pass_later());
                }
            }
            _ => {}
        }
        // The probes decide whether the receiver can be reached, so a greeting may fail.
        let learnt = learnt.err().filter(|_| flight.load != Load::Frames);
        self.sender.flights.retire(flight, movement);
        if let Some(error) = breach.or(heard.err()).or(learnt) {
            self.end(now, Some(error));
        }
        self.advance();
    }

    fn hear(&mut self, answer: &Answer<'_>, cargo: Cargo) -> Result<(), Error> {
        self.was_answered |= answer.packet.is_some();
        let mut closed = None;
        for frame in answer.frames() {
            match *frame {
                Frame::ConnectionAssetDetails { code, scale } => {
                    learn_asset(&mut self.order.receiver_asset, code, scale)?
                }
                Frame::StreamMaxMoney { stream: STREAM, .. }
                | Frame::StreamReceipt { stream: STREAM, .. } => {
                    self.plan.evidence.note(frame);
                }
                Frame::ConnectionClose { code, message }
                | Frame::StreamClose { stream: STREAM, code, message } => {
                    closed = Some(Error::from_close(code, message).unwrap_or(Error::Closed));
                }
                _ => {}
            }
        }
        closed
            .filter(|_| cargo != Cargo::Goodbye)
            .map_or(Ok(()), |closed| Err(answer.decline().unwrap_or(closed)))
    }

    /// Stops sending. The first cause stands.
    fn end(&mut self, now: Instant, error: Option<Error>) {
        if matches!(self.phase, Phase::Quoting | Phase::Paying) {
            self.error = error;
            self.sender.rest(Lane::Money);
            self.phase = Phase::Ending(Goodbye::new(now, self.was_answered));
            self.advance();
        }
    }

    fn advance(&mut self) {
        if self.greeting == Greeting::Done {
            self.sender.rest(Lane::Frames);
        }
        let is_settled = self.plan.totals.in_flight == 0;
        let open_flights = self.sender.awaited();
        if matches!(&self.phase, Phase::Ending(goodbye) if is_settled && goodbye.is_done(open_flights))
        {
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
