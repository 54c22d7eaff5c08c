//! How a command fails: a message, what to try, the `error` event and the exit code.

mod hints;
mod payout;

use std::{fmt::Display, process::ExitCode};

use ilp_stream_tokio::{
    Error, ErrorCode, StreamError, Totals,
    link::{LinkError, LinkErrorKind},
    spsp::{SpspError, SpspErrorKind},
};
use serde_json::{Map, Value};

use crate::output::Output;

/// The library's errors convert with `?`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
#[must_use]
pub(crate) struct Failure {
    message: String,
    hint: Option<String>,
    exit: Exit,
    is_retryable: bool,
    rerun: Rerun,
    fields: Map<String, Value>,
}

/// What the same command would do about the work of this run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rerun {
    /// It would start afresh, and repeat nothing that matters.
    Harmless,
    /// A journal remembers what was sent, so it would go on from there.
    Resumes,
    /// It would send money a second time.
    RepeatsMoney,
    /// It would send data a second time, or lack the input that this run has used up.
    RepeatsData,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Failed = 1,
    Usage = 2,
    InDoubt = 3,
}

impl Failure {
    /// Exit code 1.
    pub(crate) fn new(message: impl Display) -> Self {
        let message = message.to_string();
        Self {
            message,
            hint: None,
            exit: Exit::Failed,
            is_retryable: false,
            rerun: Rerun::Harmless,
            fields: Map::new(),
        }
    }

    /// Exit code 2: the command was given wrongly, and did nothing.
    pub(crate) fn usage(message: impl Display) -> Self {
        Self { exit: Exit::Usage, ..Self::new(message) }
    }

    /// A signal has stopped the command, which is no reason for it to fail another time.
    pub(crate) fn interrupted() -> Self {
        Self::new("interrupted").retryable(true)
    }

    pub(crate) fn no_receipts() -> Self {
        Self::new("the receiver does not sign receipts, so nothing was sent")
            .hint("leave out --receipts to pay without them")
    }

    pub(crate) fn reworded(self, message: String) -> Self {
        Self { message, ..self }
    }

    /// What to try, as a sentence that starts in lower case.
    pub(crate) fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Whether the cause may pass. The event says `retryable` only if a rerun is also safe.
    pub(crate) fn retryable(self, is_retryable: bool) -> Self {
        Self { is_retryable, ..self }
    }

    pub(crate) fn journalled(self) -> Self {
        Self { rerun: Rerun::Resumes, ..self }
    }

    /// Nothing remembers the money in this failure's [`totals`](Self::totals).
    pub(crate) fn unjournalled(self) -> Self {
        let has_sent = self.fields.get("sent").is_some_and(|sent| sent != "0");
        if has_sent { Self { rerun: Rerun::RepeatsMoney, ..self } } else { self }
    }

    /// Some of the input has been read, and may have reached the peer.
    pub(crate) fn after_data(self) -> Self {
        Self { rerun: Rerun::RepeatsData, ..self }
    }

    pub(crate) fn is_usage(&self) -> bool {
        self.exit == Exit::Usage
    }

    /// Exit code 3.
    pub(crate) fn in_doubt(self) -> Self {
        Self { exit: Exit::InDoubt, ..self }
    }

    /// Adds a field to the `error` event.
    pub(crate) fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(name.into(), value.into());
        self
    }

    /// Adds the members of the object `fields` to the `error` event.
    pub(crate) fn fields(mut self, fields: Value) -> Self {
        if let Value::Object(fields) = fields {
            self.fields.extend(fields);
        }
        self
    }

    /// Adds what a payment had moved. Money still in flight at the exit is in doubt.
    pub(crate) fn totals(self, totals: Totals) -> Self {
        let in_doubt = totals.in_doubt.saturating_add(totals.in_flight);
        let failure = if in_doubt > 0 { self.in_doubt() } else { self };
        failure
            .field("sent", totals.sent.to_string())
            .field("delivered", totals.delivered.to_string())
            .field("assumed", totals.assumed.to_string())
            .field("in_doubt", in_doubt.to_string())
    }

    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn what_to_try(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    pub(crate) fn may_pass(&self) -> bool {
        self.is_retryable
    }

    pub(crate) fn report(mut self, output: Output) -> ExitCode {
        output.note(format_args!("error: {}", self.message));
        let is_safe_to_rerun = self.rerun == Rerun::Resumes
            || self.rerun == Rerun::Harmless && self.exit != Exit::InDoubt;
        if let Some(hint) = self.hint.take().filter(|it| is_safe_to_rerun || it != hints::TRY_LATER)
        {
            output.note(format_args!("hint: {hint}"));
            self.fields.insert("hint".into(), hint.into());
        }
        for note in [self.money(), self.advice()].into_iter().flatten() {
            output.note(format_args!("note: {note}"));
        }
        self.fields.insert("message".into(), self.message.into());
        // A script reruns the command as it stands, with nobody to read the advice.
        self.fields.insert("retryable".into(), (self.is_retryable && is_safe_to_rerun).into());
        output.event("error", self.fields.into());
        ExitCode::from(self.exit as u8)
    }

    /// Whether a payment has moved money in this run, unless the advice says so.
    fn money(&self) -> Option<&'static str> {
        let sent = self.fields.get("sent_now").or(self.fields.get("sent"))?;
        match (self.exit, self.rerun) {
            (Exit::InDoubt, _) => None,
            _ if sent == "0" => Some("this run sent no money"),
            (_, Rerun::Resumes) => {
                Some("this run sent a part of the money, which is not sent again")
            }
            _ => None,
        }
    }

    /// What another run would do.
    fn advice(&self) -> Option<&'static str> {
        Some(match (self.exit, self.rerun) {
            (Exit::InDoubt, Rerun::Resumes) if self.is_retryable => {
                "run the same command again: it asks the receiver about the money in doubt, and \
                 never sends that twice"
            }
            (Exit::InDoubt, Rerun::Resumes) => {
                "running the same command again is safe, but cannot settle the money in doubt"
            }
            (Exit::InDoubt, _) => {
                "money in doubt may have arrived, so ask the receiver before sending it again"
            }
            (_, Rerun::RepeatsMoney) => {
                "a part was paid, and the same command would pay it again; \
                 only a payment with --id goes on from where it stopped"
            }
            (_, Rerun::RepeatsData) => {
                "a part of the input may have arrived, and the same command would send it again"
            }
            (Exit::Failed, Rerun::Resumes) if self.is_retryable => {
                "a retry could help; the same command goes on from here"
            }
            (Exit::Failed, Rerun::Harmless) if self.is_retryable => "a retry could help",
            _ if self.fields.contains_key("code") => "a retry will not help",
            _ => return None,
        })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        (&error).into()
    }
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        let hint = match error {
            Error::Link(error) => return error.clone().into(),
            Error::Spsp(error) => return error.clone().into(),
            Error::Send(error) => error.get_ref().downcast_ref().and_then(hints::for_link),
            Error::Ildcp(_) => Some("give --address and --asset CODE:SCALE"),
            Error::Listen(_) => Some("an HTTP link takes incoming packets on --listen HOST:PORT"),
            _ => error.stream_error().and_then(hints::for_stream),
        };
        let mut failure = match error.stream_error() {
            // A receiver that has stopped is the likeliest cause, and it may be back for a retry.
            Some(StreamError::Expired(reject))
                if reject.code() == ErrorCode::R00_TRANSFER_TIMED_OUT =>
            {
                Self::new(format_args!("packets expire with no answer: {reject}")).retryable(true)
            }
            // The command line gives the totals in whole units, and so leaves out the library's.
            Some(cause) if error.report().is_some() => {
                Self::new(cause).retryable(error.is_retryable())
            }
            _ => Self::new(error).retryable(error.is_retryable()),
        };
        failure.hint = hint.map(String::from);
        if let Some(reject) = error.reject() {
            let origin = reject.triggered_by().map_or("", |address| address.as_str());
            failure = failure.field("code", reject.code().as_str()).field("triggered_by", origin);
        }
        match error.totals() {
            Some(totals) => failure.totals(totals),
            None => failure,
        }
    }
}

impl From<StreamError> for Failure {
    fn from(error: StreamError) -> Self {
        Error::from(error).into()
    }
}

impl From<LinkError> for Failure {
    fn from(error: LinkError) -> Self {
        let failure = match error.kind() {
            LinkErrorKind::InvalidConfig => Self::usage(&error),
            _ => Self::new(&error).retryable(error.is_retryable()),
        };
        Self { hint: hints::for_link(&error).map(String::from), ..failure }
    }
}

impl From<SpspError> for Failure {
    fn from(error: SpspError) -> Self {
        if error.kind() == SpspErrorKind::InvalidPointer {
            return Self::usage(&error);
        }
        let failure = Self::new(&error).retryable(error.is_retryable());
        Self { hint: hints::for_spsp(&error).map(String::from), ..failure }
    }
}
