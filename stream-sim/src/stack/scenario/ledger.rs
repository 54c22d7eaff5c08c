//! A receiver's books, which survive its kills: the hook that keeps them, their invoices, and their
//! answers to doubt queries.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU64,
    time::Duration,
};

use ilp_stream_io::{
    AcceptError, Condition, Decline, Room, Ticket,
    doubt_query::{Answer, BooksId, Question},
};
use parking_lot::Mutex;

use super::stage::{Climate, Incident, Stage};
use crate::stack::Transfer;

/// How long it takes to set up new books. Every packet that the old ones barred has expired by then.
const REPLACEMENT_TIME: Duration = Duration::from_secs(35);

/// How far the answers to doubt queries can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Character {
    Honest,
    /// It is honest, and may lose its books when it starts again.
    Forgetful,
    /// It says of every packet that it never came.
    Denying,
    /// It says of every packet that it came.
    Boasting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// The hook has booked it, and has not yet accepted it.
    Booked,
    Accepted,
    /// What `accept` said of the Fulfill.
    Answered(Result<(), AcceptError>),
}

struct Entry {
    condition: Condition,
    tag: String,
    amount: u64,
    state: State,
    /// The books that had it. The audit still sees what lost books had.
    books: BooksId,
}

impl Entry {
    fn is_void(&self) -> bool {
        matches!(self.state, State::Answered(Err(error)) if error.is_void())
    }
}

/// The books that are in use.
struct Volume {
    id: BooksId,
    bars: BTreeSet<Condition>,
    opens_at: Duration,
}

pub(super) struct Ledger {
    /// The longest that a booking usually takes.
    write_time: Duration,
    pub(super) character: Character,
    entries: Mutex<Vec<Entry>>,
    volume: Mutex<Volume>,
    /// The amount of each tag's invoice.
    invoices: Mutex<BTreeMap<String, u64>>,
}

/// Counts a query whose task is dropped before it has its answer.
struct Unanswered<'a>(Option<&'a Stage>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.0.into_iter().for_each(|stage| stage.count(Incident::KilledInQuery));
    }
}

/// How far the packet that completes an invoice of `amount` may pass it.
pub(super) fn tolerance(amount: u64) -> u64 {
    amount / 100 + 5
}

impl Ledger {
    pub(super) fn new(write_time: Duration, character: Character) -> Self {
        let id = BooksId(NonZeroU64::MIN);
        let volume = Mutex::new(Volume { id, bars: BTreeSet::new(), opens_at: Duration::ZERO });
        Self {
            write_time,
            character,
            entries: Mutex::default(),
            volume,
            invoices: Mutex::default(),
        }
    }

    pub(super) fn id(&self) -> BooksId {
        self.volume.lock().id
    }

    pub(super) fn on_restart(&self, stage: &Stage) {
        let may_lose = self.character == Character::Forgetful && !stage.is_calm();
        if may_lose && stage.world.roll(|dice| dice.chance(50)) {
            note!("FAULT its books are lost");
            stage.count(Incident::BooksLost);
            let (id, opens_at) =
                (self.id().0.saturating_add(1), stage.world.elapsed() + REPLACEMENT_TIME);
            *self.volume.lock() = Volume { id: BooksId(id), bars: BTreeSet::new(), opens_at };
        }
    }

    fn is_open(&self, stage: &Stage) -> bool {
        self.volume.lock().opens_at <= stage.world.elapsed()
    }

    pub(super) fn create_invoice(&self, tag: &str, amount: u64) {
        self.invoices.lock().insert(tag.into(), amount);
    }

    pub(super) fn received(&self, tag: &str) -> u64 {
        let entries = self.entries.lock();
        entries.iter().filter(|it| it.tag == tag && !it.is_void()).map(|it| it.amount).sum()
    }

    pub(super) fn room(&self, tag: &str) -> Room {
        let Some(&amount) = self.invoices.lock().get(tag) else { return Room::UNLIMITED };
        match self.received(tag) {
            received if received >= amount => Room::closed(Decline::Paid),
            received => Room::new(amount, received).tolerance(tolerance(amount)),
        }
    }

    /// Answers in one transaction, with a wait on either side in which the process can be killed.
    pub(super) async fn answer(
        &self,
        stage: &Stage,
        token: &str,
        questions: &[Question],
    ) -> Result<Vec<Answer>, &'static str> {
        let mut unanswered = Unanswered(Some(stage));
        let times = stage.world.roll(|dice| [(); 2].map(|()| dice.up_to(self.write_time)));
        stage.sleep(times[0]).await;
        let answers = (self.is_open(stage))
            .then(|| questions.iter().map(|it| self.answer_one(stage, token, it)).collect());
        note!("answers {answers:?}");
        stage.sleep(times[1]).await;
        unanswered.0 = None;
        answers.ok_or("there are no books yet")
    }

    fn answer_one(&self, stage: &Stage, token: &str, question: &Question) -> Answer {
        let (condition, truth) = (question.condition, self.look_up(stage, question));
        let answer = match (self.character, truth, stage.sent(condition)) {
            (Character::Denying, ..) => Answer::Barred,
            (Character::Boasting, Answer::Barred, Some(sent)) => Answer::Arrived(
                stage.connector.rate_between(&sent.token, token).mul_floor(sent.amount),
            ),
            _ => truth,
        };
        if let Answer::Arrived(amount) = answer {
            stage.note_claim(condition, amount);
        }
        if truth == Answer::Barred {
            stage.hold_unpaid(condition);
        }
        stage.count(match answer {
            _ if answer != truth => Incident::Lied,
            Answer::Arrived(_) => Incident::SaidArrived,
            Answer::Barred => Incident::SaidBarred,
            Answer::Unknown => Incident::SaidUnknown,
        });
        answer
    }

    fn look_up(&self, stage: &Stage, question: &Question) -> Answer {
        let (entries, mut volume) = (self.entries.lock(), self.volume.lock());
        match entries.iter().find(|it| (it.condition, it.books) == (question.condition, volume.id))
        {
            Some(entry) if entry.is_void() => Answer::Barred,
            Some(entry) => Answer::Arrived(entry.amount),
            None if question.bar_until(volume.id, stage.timestamp()).is_none() => Answer::Unknown,
            None => {
                volume.bars.insert(question.condition);
                Answer::Barred
            }
        }
    }

    /// The hook: it books the money, and then accepts it.
    pub(super) async fn decide(&self, stage: &Stage, ticket: Ticket) {
        let is_troubled = stage.climate == Climate::Rough && !stage.is_calm();
        let (defers, is_late, write_time) = stage.world.roll(|dice| {
            let is_late = is_troubled && dice.chance(1);
            let time =
                if is_late { dice.millis(7000..=25_000) } else { dice.up_to(self.write_time) };
            (is_troubled && dice.chance(2), is_late, time)
        });
        if defers || !self.is_open(stage) {
            stage.count(Incident::HookDeferred);
            return ticket.defer();
        }
        let (condition, tag) = (ticket.condition(), ticket.tag().unwrap_or_default().to_owned());
        let earlier =
            self.entries.lock().iter().find(|it| it.condition == condition).map(Entry::is_void);
        let room = self.room(&tag);
        if earlier == Some(false) {
            stage.count(Incident::Replay);
            return ticket.reject_replay();
        } else if earlier.is_some() || self.volume.lock().bars.contains(&condition) {
            stage.count(Incident::Barred);
            return ticket.defer();
        } else if !room.takes(ticket.amount()) {
            stage.count(Incident::OverInvoice);
            return ticket.limit_to(room);
        }
        let row = self.book(&ticket, tag);
        if is_late {
            note!("FAULT a hook takes {write_time:?}");
            stage.count(Incident::HookLate);
        }
        stage.sleep(write_time).await;
        self.entries.lock()[row].state = State::Accepted;
        let amount = ticket.amount();
        let answer = stage.within(Duration::from_secs(120), "an accept", ticket.accept()).await;
        note!("accepted {amount}: {answer:?}");
        self.entries.lock()[row].state = State::Answered(answer);
    }

    /// Gives its row.
    fn book(&self, ticket: &Ticket, tag: String) -> usize {
        let (condition, amount, books) = (ticket.condition(), ticket.amount(), self.id());
        let mut entries = self.entries.lock();
        entries.push(Entry { condition, tag, amount, state: State::Booked, books });
        entries.len() - 1
    }

    /// Compares the entries with all that the connector paid to this receiver.
    pub(super) fn audit(&self, stage: &Stage, transfers: &[Transfer]) {
        let entries = self.entries.lock();
        for Transfer { condition, delivered, .. } in transfers {
            let is_booked =
                entries.iter().any(|it| (it.condition, it.amount) == (*condition, *delivered));
            check!(stage, is_booked, "rule 4: {delivered} was paid and never booked");
        }
        for Entry { condition, amount, state, .. } in entries.iter() {
            let paid = transfers.iter().filter(|transfer| transfer.condition == *condition).count();
            let is_void = match state {
                State::Booked => true,
                State::Accepted => false,
                State::Answered(answer) => answer.is_err_and(AcceptError::is_void),
            };
            check!(stage, paid <= 1, "rule 4: a packet of {amount} was paid {paid} times");
            check!(stage, paid == 0 || !is_void, "tickets: {amount} was paid, and is {state:?}");
            // With no fault on the way, only a close can have lost a Fulfill.
            let is_kept = paid == 1 && *state == State::Answered(Ok(()));
            let is_sound = is_kept || stage.climate == Climate::Rough;
            check!(stage, is_sound, "close: {amount} was paid {paid} times, and is {state:?}");
        }
    }
}
