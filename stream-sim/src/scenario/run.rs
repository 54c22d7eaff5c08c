//! Plays a script: it starts the applications, audits every step, and winds everything down.

use std::{collections::BTreeMap, rc::Rc, task::Poll, time::Duration};

use ilp_stream_core::{Instant, packet::ErrorCode};

use super::{
    Check,
    chaos::Chaos,
    dice::Dice,
    incident,
    ledger::Ledger,
    script::Script,
    session::Session,
    stage::{Approval, Cue, Stage},
    tally::{Fault, Harm, Tally},
    workload::{Role, Step, Workload},
};
use crate::{Direction, EndId, Event, Network, Record, Summary};

/// No workload needs nearly this many.
const MAX_STEPS: u64 = 300_000;
/// A sender that was told of a tiny packet limit keeps to it, and its application loses patience.
const CRAWLING_STEPS: u64 = 30_000;

struct Run<'a> {
    stage: Stage<'a>,
    sessions: Vec<Session<'a>>,
    session_of: BTreeMap<EndId, usize>,
    /// The ledger's progress at the last look.
    progress: Option<u64>,
    /// Once everything has been told to close, when it must have.
    closing_until: Option<Instant>,
    has_given_up: bool,
}

pub(super) fn play(network: &mut Network, script: &Script, mut dice: Dice) -> Check<Summary> {
    let (tally, signals) = (Tally::default(), Rc::default());
    let mut chaos = Chaos {
        dice: dice.fork(),
        conditions: script.conditions.clone(),
        signals: Rc::clone(&signals),
        tally: tally.clone(),
        memory: Default::default(),
    };
    network.intercept(move |sighting| chaos.strike(sighting));
    network.take_records();
    script.describe(network);

    let idle_roles: Vec<_> =
        script.workloads.iter().map(|(_, workload)| idle_role(workload)).collect();
    let ledger = Ledger::new(&script.receiver);
    let mut stage = Stage { network, script, dice, ledger, tally, signals, cues: Vec::new() };
    incident::schedule(&mut stage);
    let sessions =
        idle_roles.iter().enumerate().map(|(index, role)| Session::start(&mut stage, index, role));
    let sessions = sessions.collect::<Check<_>>()?;
    let mut run = Run {
        stage,
        sessions,
        session_of: BTreeMap::new(),
        progress: None,
        closing_until: None,
        has_given_up: false,
    };
    run.drive()?;
    run.finish()
}

/// What a server does with a stream that is in no plan.
fn idle_role(workload: &Workload) -> Role {
    let Workload::Payment(purchase) = workload else { return Role::default() };
    Role {
        steps: vec![(Duration::ZERO, Step::ReceiveMax(purchase.receive_max))],
        ..Role::default()
    }
}

impl Run<'_> {
    fn drive(&mut self) -> Check {
        let mut is_audit_due = false;
        loop {
            is_audit_due |= self.stage.network.has_unpolled_ends();
            let limit = self.closing_until.unwrap_or(Instant::START + Duration::MAX);
            let step = self.stage.network.step(limit).map_err(|failure| failure.reason)?;
            ensure!(self.stage.network.steps() < MAX_STEPS, "liveness: the run does not end");
            self.book_records()?;
            if !self.has_given_up
                && !self.stage.must_deliver()
                && self.stage.network.steps() > CRAWLING_STEPS
            {
                self.give_up();
            }
            match step {
                Poll::Ready(None) => return Ok(()),
                Poll::Ready(Some(event)) => self.on_event(event)?,
                Poll::Pending => {}
            }
            self.book_records()?;
            if is_audit_due && !self.stage.network.has_unpolled_ends() {
                is_audit_due = false;
                self.stage.ledger.audit(self.stage.network)?;
            }
        }
    }

    fn book_records(&mut self) -> Check {
        let stage = &mut self.stage;
        for record in stage.network.take_records() {
            if let Record::Sent { .. } = record {
                let payers = self.sessions.iter_mut().filter_map(|session| session.payer.as_mut());
                payers.for_each(|payer| payer.adopt_quote(stage));
            }
            stage.ledger.book(stage.network, &record)?;
            let mut answered = stage.signals.answered.borrow_mut();
            if stage.ledger.account(record.end()).outbox.was_answered
                && !answered.contains(&record.end())
            {
                answered.push(record.end());
            }
        }
        Ok(())
    }

    fn session_of(&mut self, end: EndId) -> Check<usize> {
        if let Some(&index) = self.session_of.get(&end) {
            return Ok(index);
        }
        let credentials = self.stage.network.credentials(end);
        let index =
            self.sessions.iter().position(|session| Some(&session.credentials) == credentials);
        Ok(*self.session_of.entry(end).or_insert(index.ok_or("an end has unknown credentials")?))
    }

    fn on_event(&mut self, event: Event) -> Check {
        match event {
            Event::Accepted(end) => {
                let (index, terms) = (self.session_of(end)?, &self.stage.script.receiver);
                self.sessions[index].parties.join(&mut self.stage, end, terms)?;
                if self.closing_until.is_some() {
                    self.close_all();
                }
            }
            Event::Connection(end, event) => {
                let index = self.session_of(end)?;
                self.sessions[index].parties.on_event(&mut self.stage, end, event)?;
            }
            Event::Payment(end, event) => {
                let index = self.session_of(end)?;
                let payer =
                    self.sessions[index].payer.as_mut().ok_or("an unknown payment spoke")?;
                payer.on_event(&mut self.stage, end, event)?;
            }
            Event::Money(money, ticket) => {
                self.stage.consider(Approval::Stateless(money), &ticket)?
            }
            Event::Timer(label) => self.on_cue(self.stage.cues[label as usize].clone())?,
            Event::RawReply(..) => {}
        }
        if self.closing_until.is_none()
            && self.sessions.iter().all(|it| it.is_over(&mut self.stage))
        {
            self.close_all();
        }
        Ok(())
    }

    fn on_cue(&mut self, cue: Cue) -> Check {
        let stage = &mut self.stage;
        match cue {
            Cue::Step(end, ..) | Cue::Read(end, _) => {
                let index = self.session_of(end)?;
                self.sessions[index].parties.on_cue(&mut self.stage, &cue)?;
            }
            Cue::Decide(approval, verdict) => stage.decide(approval, &verdict)?,
            Cue::Resume(index) => {
                self.sessions[index].payer.iter_mut().for_each(|it| it.attempt(stage))
            }
            Cue::Reconnect => stage.network.set_partitioned(false),
            Cue::Heal => {
                incident::heal(stage);
                self.check_progress()?;
            }
            Cue::Strike(_) if self.closing_until.is_some() || stage.faults_have_stopped() => {}
            Cue::Strike(fault) => incident::strike(stage, &mut self.sessions, fault)?,
            Cue::CheckProgress => self.check_progress()?,
        }
        Ok(())
    }

    /// Once faults have stopped, every job must move on, finish or fail.
    fn check_progress(&mut self) -> Check {
        let stage = &mut self.stage;
        if self.closing_until.is_some() {
            return Ok(());
        }
        if self.progress.replace(stage.ledger.progress) != Some(stage.ledger.progress) {
            stage.cue(stage.script.patience() + Duration::from_secs(10), Cue::CheckProgress);
            return Ok(());
        }
        for session in &self.sessions {
            let current = session.payer.as_ref().and_then(|payer| payer.current);
            current.map_or(Ok(()), |end| Err(format!("liveness: the payment at {end} hangs")))?;
            session.parties.check_no_hang(stage)?;
        }
        self.close_all();
        Ok(())
    }

    fn give_up(&mut self) {
        self.has_given_up = true;
        self.close_all();
        let stage = &mut self.stage;
        for session in &mut self.sessions {
            session.payer.iter_mut().for_each(|payer| payer.give_up(stage));
            for end in session.parties.all.iter().map(|party| party.end) {
                let now = stage.network.now_at(stage.network.site(end));
                stage.network.connection(end).abort(now, "too slow");
            }
        }
    }

    fn close_all(&mut self) {
        let stage = &mut self.stage;
        let time =
            stage.script.conditions.window + stage.script.patience() * 2 + Duration::from_secs(600);
        self.closing_until = Some(stage.network.now().instant() + time);
        self.sessions.iter_mut().for_each(|session| session.parties.close_all(stage));
    }

    fn finish(mut self) -> Check<Summary> {
        let stage = &mut self.stage;
        ensure!(stage.network.is_idle(), "liveness: timers go on after everything was closed");
        self.sessions.iter().try_for_each(|session| session.parties.check_end(stage))?;
        let conditions = &stage.script.conditions;
        let loses_replies =
            [Fault::LoseReply, Fault::BreakLink, Fault::LateReply, Fault::RestartPayer];
        let may_lose = !conditions.is_recoverable
            || conditions.has_any(&loses_replies)
            || conditions.faults.iter().any(|(fault, _)| fault.harm() == Harm::Overpays);
        stage.ledger.close(stage.network, may_lose)?;

        let codes = [
            ErrorCode::F08_AMOUNT_TOO_LARGE,
            ErrorCode::T04_INSUFFICIENT_LIQUIDITY,
            ErrorCode::T05_RATE_LIMITED,
        ];
        for (&fault, code) in Fault::OF_THE_PATH.iter().zip(codes) {
            // Each reject passes the connector that is nearest to its sender.
            let nearest = [
                (0, Direction::Forward),
                (stage.script.route.rates.len() - 1, Direction::Backward),
            ];
            for (index, direction) in nearest {
                stage.tally.faults(
                    fault,
                    stage.network.connector_books(index, direction).rejected_with(code),
                );
            }
        }
        let [faults, endings] = stage.tally.finish();
        Ok(Summary {
            planning: Default::default(),
            seeds: 1,
            recoverable_seeds: conditions.is_recoverable.into(),
            steps: stage.network.steps(),
            digest: stage.network.digest(),
            faults,
            endings,
        })
    }
}
