//! Sending that survives a crash. No Prepare with money leaves before a [`Journal`] has its record.
//!
//! `ilp-stream-ledger` has a journal on SQLite and PostgreSQL. Give one to
//! [`Client::pay_journalled`](crate::Client::pay_journalled) or to
//! [`Connection::set_journal`](crate::Connection::set_journal).

use std::{fmt::Display, pin::Pin, sync::Arc, time::Duration};

pub use ilp_stream_core::journal::{Breach, Entry, History, Record};

use crate::Runtime;

/// Durable storage for one payment, or for one connection's outgoing money.
///
/// Whoever opens one must make sure that nobody else has it, in any process, until it is dropped.
/// It is dropped once its payment or connection is over and nothing is in doubt, or else when the
/// last handle has gone.
///
/// A journal holds no secret. If a write fails, the journal may have more in doubt than the
/// payment's totals do, and never less. A packet whose record took half of its life to write is not
/// sent, and a fresh one takes its place. A payment ends, and a connection closes, only once its
/// last outcome is stored.
///
/// ```
/// use ilp_stream_io::{StreamError, journal::{Entry, History, Journal}};
///
/// /// It shows what a write must do, and survives no crash.
/// struct InMemory(History);
///
/// impl Journal for InMemory {
///     type Error = StreamError;
///
///     fn history(&self) -> History {
///         self.0.clone()
///     }
///
///     async fn write(&mut self, entries: Vec<Entry>) -> Result<(), StreamError> {
///         entries.iter().try_for_each(|entry| self.0.apply(entry))
///     }
/// }
/// ```
pub trait Journal: Send + 'static {
    /// Why a write failed.
    type Error: Display;

    /// What the entries of earlier attempts add up to.
    fn history(&self) -> History;

    /// Makes the entries durable, in their order: a crash may keep the first few without the
    /// rest, but never the other way round. One write is under way at a time.
    ///
    /// # Errors
    ///
    /// Any error stops the sending, and so does a write that outlasts the stall timeout, whose
    /// future is then dropped. No write follows either, so it does not matter what was stored.
    fn write(
        &mut self,
        entries: Vec<Entry>,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;
}

type Writing<'a> = Pin<Box<dyn Future<Output = Result<(), String>> + Send + 'a>>;

/// A [`Journal`] as a trait object.
trait AnyJournal: Send {
    fn write(&mut self, entries: Vec<Entry>) -> Writing<'_>;
}

impl<J: Journal> AnyJournal for J {
    fn write(&mut self, entries: Vec<Entry>) -> Writing<'_> {
        Box::pin(async move { Journal::write(self, entries).await.map_err(|why| why.to_string()) })
    }
}

/// The application's journal. It is the application's code, so it is never dropped under a lock.
pub(crate) struct Writer {
    journal: Box<dyn AnyJournal>,
    patience: Duration,
}

/// Where a payment or a connection keeps its journal between writes.
#[derive(Default)]
pub(crate) struct Slot {
    /// `None` during a write, and after one has failed.
    pub(crate) writer: Option<Box<Writer>>,
    /// Whether the application has dropped the last handle.
    pub(crate) is_abandoned: bool,
    /// Whether the journal is being dropped. Nobody hears of the end meanwhile, so whoever does
    /// can open the journal again at once.
    pub(crate) is_closing: bool,
}

/// What to do with a journal, once its owner's lock has been released.
pub(crate) enum Step {
    Write(Box<Writer>, Vec<Entry>),
    Close(Box<Writer>),
}

/// A payment or a connection, as its journal's writes see it.
pub(crate) trait Journalled: Send + Sync + 'static {
    /// Takes the journal back after a write, or the reason why that failed.
    fn on_written(self: &Arc<Self>, result: Result<Box<Writer>, &str>);

    /// The journal has been dropped, so the end can be reported.
    fn on_closed(&self);
}

impl Writer {
    pub(crate) fn new(journal: impl Journal, patience: Duration) -> Box<Self> {
        Box::new(Self { journal: Box::new(journal), patience })
    }
}

impl Slot {
    pub(crate) fn new(writer: Option<Box<Writer>>) -> Self {
        Self { writer, ..Self::default() }
    }

    /// A journal stays open after the end while a late reply or a settlement could be written to it.
    pub(crate) fn next_step(
        &mut self,
        next_group: impl FnOnce() -> Option<Vec<Entry>>,
        is_over: bool,
        has_doubts: bool,
    ) -> Option<Step> {
        self.writer.as_ref()?;
        match next_group() {
            Some(entries) => self.writer.take().map(|writer| Step::Write(writer, entries)),
            None if is_over && (self.is_abandoned || !has_doubts) => {
                self.is_closing = true;
                self.writer.take().map(Step::Close)
            }
            None => None,
        }
    }
}

impl Step {
    /// A write has a task of its own, so that replies and timers go on meanwhile.
    pub(crate) fn take(self, runtime: &Arc<dyn Runtime>, owner: &Arc<impl Journalled>) {
        let (mut writer, entries) = match self {
            Self::Write(writer, entries) => (writer, entries),
            Self::Close(writer) => {
                // The end is reported even if the journal's `Drop` panics.
                let _closed = Closing(&**owner);
                return drop(writer);
            }
        };
        let (mut owed, clock) = (OwedResult(Some(owner.clone())), runtime.clone());
        runtime.spawn(Box::pin(async move {
            match clock.timeout(writer.patience, writer.journal.write(entries)).await {
                Some(Ok(())) => owed.give(Ok(writer)),
                failure => {
                    // The next attempt may begin as soon as this one hears of the failure.
                    drop(writer);
                    let reason = failure.and_then(Result::err);
                    owed.give(Err(reason
                        .as_deref()
                        .unwrap_or("a write did not end within the stall timeout")));
                }
            }
        }));
    }
}

struct Closing<'a, O: Journalled>(&'a O);

impl<O: Journalled> Drop for Closing<'_, O> {
    fn drop(&mut self) {
        self.0.on_closed();
    }
}

/// Fails the write if its task is dropped or panics.
struct OwedResult<O: Journalled>(Option<Arc<O>>);

impl<O: Journalled> OwedResult<O> {
    fn give(&mut self, result: Result<Box<Writer>, &str>) {
        if let Some(owner) = self.0.take() {
            owner.on_written(result);
        }
    }
}

impl<O: Journalled> Drop for OwedResult<O> {
    fn drop(&mut self) {
        self.give(Err("the task of a write has stopped"));
    }
}
