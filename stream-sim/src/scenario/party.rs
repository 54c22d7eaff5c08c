//! The applications at the two ends of one set of credentials.

use std::{collections::BTreeMap, task::Poll, time::Duration};

use ilp_stream_core::{Error, Event, StreamId};

use super::{
    Check,
    actor::Actor,
    stage::{Approval, Cue, Stage},
    tally::Job,
    terms::Terms,
    workload::{Conversation, Role, Step, StreamPlan, other},
};
use crate::{EndId, PacketNumber, Site};

/// A keepalive that is slower than the server's idle timeout reopens a connection for ever. Calls
/// that end are progress only on this many of them.
const PARTIES_THAT_COUNT: usize = 16;

/// The application on one connection.
pub(super) struct Party<'a> {
    pub(super) end: EndId,
    site: Site,
    terms: &'a Terms,
    actors: BTreeMap<StreamId, Actor<'a>>,
    /// How many of the conversation's streams it has considered opening.
    opened: usize,
    joined_at: Duration,
    has_closed: bool,
    outcome: Option<Result<(), Error>>,
    is_finished: bool,
}

/// Every connection under one set of credentials. There are more than two after a restart, or
/// when a stray packet reopens one that has closed.
pub(super) struct Parties<'a> {
    /// `None` at the server of a payment, which only takes what comes.
    conversation: Option<&'a Conversation>,
    /// For streams that are in no plan.
    idle_role: &'a Role,
    pub(super) all: Vec<Party<'a>>,
    plans: BTreeMap<StreamId, &'a StreamPlan>,
}

impl<'a> Parties<'a> {
    pub(super) fn new(conversation: Option<&'a Conversation>, idle_role: &'a Role) -> Self {
        Self { conversation, idle_role, all: Vec::new(), plans: BTreeMap::new() }
    }

    pub(super) fn join(&mut self, stage: &mut Stage<'_>, end: EndId, terms: &'a Terms) -> Check {
        stage.ledger.open(end, terms);
        self.all.push(Party {
            end,
            site: stage.network.site(end),
            terms,
            actors: BTreeMap::new(),
            opened: 0,
            joined_at: stage.network.elapsed(),
            has_closed: false,
            outcome: None,
            is_finished: false,
        });
        self.open_streams(stage, self.all.len() - 1)?;
        self.advance(stage)
    }

    fn first_at(&self, site: Site) -> Option<&Party<'a>> {
        self.all.iter().find(|party| party.site == site)
    }

    /// Where everything must be delivered, a later connection is a stray and takes no part.
    fn plays(&self, stage: &Stage<'_>, index: usize) -> bool {
        let party = &self.all[index];
        !stage.must_deliver()
            || self.first_at(party.site).is_some_and(|first| first.end == party.end)
    }

    fn open_streams(&mut self, stage: &mut Stage<'_>, index: usize) -> Check {
        let Some(conversation) = self.conversation.filter(|_| self.plays(stage, index)) else {
            return Ok(());
        };
        let party = &mut self.all[index];
        while let Some(plan) = conversation.streams.get(party.opened) {
            if plan.opener == party.site {
                let Poll::Ready(Ok(id)) = stage.network.connection(party.end).open_stream() else {
                    break;
                };
                self.plans.insert(id, plan);
                let role = &plan.roles[party.site as usize];
                party.actors.insert(id, Actor::start(stage, (party.end, id), role, party.terms)?);
            }
            party.opened += 1;
        }
        Ok(())
    }

    pub(super) fn on_event(&mut self, stage: &mut Stage<'_>, end: EndId, event: Event) -> Check {
        let index =
            self.all.iter().position(|party| party.end == end).ok_or("an unknown end spoke")?;
        let plays = self.plays(stage, index);
        let party = &mut self.all[index];
        match event {
            Event::StreamsAvailable => self.open_streams(stage, index)?,
            Event::StreamOpened(id) => {
                let plan = self.plans.get(&id).filter(|_| plays);
                let role = plan.map_or(self.idle_role, |plan| &plan.roles[party.site as usize]);
                let mut actor = Actor::start(stage, (end, id), role, party.terms)?;
                actor.has_closed |= party.has_closed;
                ensure!(
                    party.actors.insert(id, actor).is_none(),
                    "endings: stream {id} opened twice"
                );
            }
            Event::Readable(id) => party.actor(id)?.on_readable(stage)?,
            Event::Writable(id) => party.actor(id)?.write(stage)?,
            Event::CallEnded(call, report) => {
                stage.ledger.progress += u64::from(index < PARTIES_THAT_COUNT);
                party.actor(call.stream())?.on_call_ended(stage, call, &report)?
            }
            Event::StreamClosed(id) => party.actor(id)?.on_closed(stage)?,
            Event::AllowanceFailed(id, error) => {
                ensure!(
                    !stage.must_deliver(),
                    "delivery: the allowance of stream {id} failed at {end}: {error}"
                );
            }
            Event::Ticket(token, ticket) => {
                stage.consider(Approval::Held(end, ticket.id(), PacketNumber(token.0)), &ticket)?;
            }
            Event::Closed => party.on_closed(stage)?,
            Event::Finished => party.is_finished = true,
            _ => {}
        }
        self.advance(stage)
    }

    pub(super) fn on_cue(&mut self, stage: &mut Stage<'_>, cue: &Cue) -> Check {
        let (&Cue::Step(end, id, _) | &Cue::Read(end, id)) = cue else { return Ok(()) };
        let Some(party) = self.all.iter_mut().find(|party| party.end == end) else { return Ok(()) };
        match *cue {
            _ if !stage.ledger.account(end).is_alive => {}
            Cue::Step(_, _, step) => party.actor(id)?.take_step(stage, step)?,
            _ => party.actor(id)?.read_on(stage)?,
        }
        self.advance(stage)
    }

    /// Closes the streams that are done, and then the connection.
    fn advance(&mut self, stage: &mut Stage<'_>) -> Check {
        let Some(conversation) = self.conversation else { return Ok(()) };
        for index in 0..self.all.len() {
            let party = &self.all[index];
            if party.has_closed
                || !stage.ledger.account(party.end).is_alive
                || !self.plays(stage, index)
            {
                continue;
            }
            let has_opened_all = party.opened == conversation.streams.len();
            let is_hasty = conversation.is_hasty
                && has_opened_all
                && party.actors.values().all(Actor::has_queued_all);
            if party.site == conversation.closer
                && (is_hasty || self.has_closed_every_stream(stage))
            {
                self.all[index].close(stage);
                continue;
            }
            let done: Vec<_> =
                party.actors.keys().copied().filter(|&id| self.is_done(stage, party, id)).collect();
            for id in done {
                let party = &mut self.all[index];
                let connection = stage.network.connection(party.end);
                party.actor(id)?.interrupt(connection, Step::Close);
            }
        }
        Ok(())
    }

    fn is_done(&self, stage: &mut Stage<'_>, party: &Party<'a>, id: StreamId) -> bool {
        let actor = &party.actors[&id];
        let is_ours = |plan: &&&StreamPlan| {
            plan.closer == party.site && !actor.has_closed && actor.outcome.is_none()
        };
        let Some(plan) = self.plans.get(&id).filter(is_ours) else { return false };
        let peer = self.first_at(other(party.site)).and_then(|peer| peer.actors.get(&id));
        if plan.is_hasty {
            return actor.has_queued_all();
        }
        actor.has_sent_all(stage)
            && (stage.script.is_stateless || peer.is_some_and(|it| it.has_sent_all(stage)))
    }

    fn has_closed_every_stream(&self, stage: &Stage<'_>) -> bool {
        let count = self.conversation.map_or(0, |conversation| conversation.streams.len());
        let has_closed_all = |site| {
            let actors = self.first_at(site).into_iter().flat_map(|party| party.actors.values());
            actors.filter(|actor| actor.outcome.is_some()).count() >= count
        };
        has_closed_all(Site::Clients)
            && (stage.script.is_stateless || has_closed_all(Site::Receiver))
    }

    /// Whether the conversation is over, one way or another.
    pub(super) fn is_over(&self, stage: &mut Stage<'_>) -> bool {
        let Some(conversation) = self.conversation else { return true };
        let mut is_gone = |party: &Party<'_>| {
            party.outcome.is_some() || !stage.ledger.account(party.end).is_alive
        };
        self.all.iter().all(&mut is_gone)
            || self.first_at(conversation.closer).is_some_and(|it| it.has_closed && is_gone(it))
    }

    /// Nothing has moved for longer than any timeout, so nothing may still be trying.
    pub(super) fn check_no_hang(&self, stage: &mut Stage<'_>) -> Check {
        for party in &self.all {
            let end = party.end;
            let is_young = stage.network.elapsed() < party.joined_at + stage.script.patience();
            if is_young || !stage.ledger.account(end).is_alive {
                continue;
            }
            for (id, actor) in &party.actors {
                ensure!(
                    actor.open_pay().is_none(),
                    "liveness: a pay hangs on stream {id} at {end}"
                );
                // An open stream may wait for credit as long as the peer is there and gives none.
                let may_wait = stage.script.conditions.has_rogue() || self.all.len() > 2;
                ensure!(
                    may_wait || !actor.awaits_flush(stage),
                    "liveness: bytes hang on stream {id} at {end}"
                );
                let is_closing = actor.has_closed && actor.outcome.is_none();
                ensure!(!is_closing, "liveness: the close of stream {id} hangs at {end}");
            }
            ensure!(
                !party.has_closed || party.outcome.is_some(),
                "liveness: the close of {end} hangs"
            );
        }
        ensure!(
            !stage.must_deliver() || self.is_over(stage),
            "delivery: a conversation has stopped short"
        );
        Ok(())
    }

    pub(super) fn close_all(&mut self, stage: &mut Stage<'_>) {
        self.all.iter_mut().for_each(|party| party.close(stage));
    }

    /// The last look, once nothing moves.
    pub(super) fn check_end(&self, stage: &mut Stage<'_>) -> Check {
        for party in &self.all {
            let is_alive = stage.ledger.account(party.end).is_alive;
            ensure!(party.is_finished || !is_alive, "liveness: {} never finished", party.end);
        }
        let Some(conversation) = self.conversation else { return Ok(()) };
        if stage.must_deliver() {
            ensure!(
                self.plans.len() == conversation.streams.len(),
                "delivery: a stream was never opened"
            );
            let outcome =
                self.first_at(conversation.closer).and_then(|party| party.outcome.as_ref());
            ensure!(outcome == Some(&Ok(())), "delivery: the connection closed with {outcome:?}");
        } else if self.all.len() != 2 || stage.script.conditions.has_rogue() {
            return Ok(());
        }
        for site in [Site::Clients, Site::Receiver] {
            let Some(party) = self.first_at(site) else { continue };
            for &id in self.plans.keys() {
                let checked = party.check_stream(stage, id, self.first_at(other(site)));
                checked.map_err(|reason| format!("{reason}, on stream {id} from {}", party.end))?;
            }
        }
        Ok(())
    }
}

impl<'a> Party<'a> {
    fn actor(&mut self, id: StreamId) -> Check<&mut Actor<'a>> {
        self.actors
            .get_mut(&id)
            .ok_or_else(|| format!("endings: stream {id} has events and never opened"))
    }

    pub(super) fn close(&mut self, stage: &mut Stage<'_>) {
        if !self.has_closed && stage.ledger.account(self.end).is_alive {
            let now = stage.network.now_at(self.site);
            stage.network.note(format_args!("{} closes", self.end));
            stage.network.connection(self.end).close(now);
            self.has_closed = true;
            let open = self.actors.values_mut().filter(|actor| actor.outcome.is_none());
            open.for_each(|actor| actor.has_closed = true);
        }
    }

    fn on_closed(&mut self, stage: &mut Stage<'_>) -> Check {
        let (end, now) = (self.end, stage.network.now_at(self.site));
        let connection = stage.network.connection(end);
        let (Poll::Ready(outcome), totals) = (connection.outcome(), connection.totals()) else {
            return Err(format!("endings: {end} closed with no outcome"));
        };
        ensure!(totals.in_flight == 0, "rule 7: {end} closed with money in flight");
        let is_last =
            self.outcome.is_none() && self.actors.values().all(|actor| actor.outcome.is_some());
        ensure!(is_last, "endings: {end} closed twice, or before its streams");
        stage.tally.ending(Job::Connection, outcome.as_ref().err());
        self.outcome = Some(outcome);
        for (id, packet) in stage.ledger.account(end).outbox.unsettled() {
            if stage.dice.chance(50) {
                let settlement = stage.look_up(packet);
                stage.ledger.account(end).outbox.settle(id, settlement);
                let settled = stage.network.connection(end).settle(now, id, settlement);
                settled.map_err(|error| format!("rule 3: {packet} cannot be settled: {error}"))?;
            }
        }
        Ok(())
    }

    /// Compares what this end sent on a stream with what its peer got.
    fn check_stream(&self, stage: &mut Stage<'_>, id: StreamId, peer: Option<&Self>) -> Check {
        let (writer, reader) = (self.actors.get(&id), peer.and_then(|peer| peer.actors.get(&id)));
        if stage.must_deliver() {
            let sent = stage.ledger.account(self.end).outbox.stream(id).sent;
            let writer = writer.ok_or("delivery: the stream never showed")?;
            ensure!(
                writer.outcome == Some(Ok(())),
                "delivery: it closed with {:?}",
                writer.outcome
            );
            ensure!(writer.has_delivered(stage, sent), "delivery: only {sent} was sent");
        }
        let (Some(writer), Some(reader)) = (writer, reader) else { return Ok(()) };
        let (written, read) = (writer.written, reader.read);
        ensure!(read <= written, "bytes: {read} were read, and {written} written");
        let was_acknowledged = writer.outcome == Some(Ok(())) && reader.eof.is_some();
        ensure!(
            !was_acknowledged || read == written,
            "bytes: {written} were acknowledged, and {read} read"
        );
        // A reader that closes may cut the writer short, and still sees a normal end.
        let seems_whole = reader.eof == Some(Ok(())) && !reader.has_closed;
        ensure!(
            !seems_whole || read == written,
            "bytes: a normal end came after {read} of {written}"
        );
        Ok(())
    }
}
