//! Every error of this crate's calls. They depend on nothing else here, so any layer can give one.

mod link;
mod send;
#[cfg(feature = "spsp")]
mod spsp;

use std::{fmt, io};

use ilp_stream_core::{Error as StreamError, Report, Totals};
use ilpv4_packet::{DecodeError, Reject};
pub use link::{LinkError, LinkErrorKind};
pub use send::SendError;
#[cfg(feature = "spsp")]
pub use spsp::{SpspError, SpspErrorKind};

/// Why a call failed. Its text is safe to print, and holds no secret.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// A pay, a charge or a payment ended short, or a stream or a connection did not close normally.
    /// Money may have moved, and both the report and the error's text say how much.
    Incomplete(Box<Report>),
    /// A call that moves no money of its own failed, or a raw packet did.
    Stream(StreamError),
    /// The link could not be opened.
    Link(LinkError),
    /// A raw packet got no reply.
    Send(SendError),
    /// The link did not tell us our address and asset.
    Ildcp(Box<Error>),
    /// A reply's data is malformed.
    Decode(DecodeError),
    /// The link cannot take a server.
    Listen(&'static str),
    /// An SPSP query failed.
    #[cfg(feature = "spsp")]
    Spsp(SpspError),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Incomplete(report) => {
                let cause = report.error().unwrap_or(&StreamError::Closed);
                write!(f, "{cause} ({})", describe_money(report.totals()))
            }
            Self::Stream(error) => error.fmt(f),
            Self::Link(error) => error.fmt(f),
            Self::Send(error) => error.fmt(f),
            Self::Ildcp(cause) => write!(
                f,
                "the connector did not tell us our address and asset over ILDCP, so you must give them: {cause}"
            ),
            Self::Decode(error) => error.fmt(f),
            Self::Listen(why) => write!(f, "cannot listen: {why}"),
            #[cfg(feature = "spsp")]
            Self::Spsp(error) => error.fmt(f),
        }
    }
}

fn describe_money(totals: Totals) -> String {
    let amounts =
        [(totals.sent, "sent"), (totals.in_doubt, "in doubt"), (totals.received, "received")];
    let moved = amounts.iter().filter(|(amount, _)| *amount > 0);
    let moved: Vec<_> = moved.map(|(amount, fate)| format!("{amount} {fate}")).collect();
    if moved.is_empty() {
        "no money moved".into()
    } else {
        format!("base units: {}", moved.join(", "))
    }
}

/// A variant that shows another error's text as its own also has that error's source. Where a Reject
/// is the cause, it is the source.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Incomplete(_) | Self::Stream(_) => match self.reject() {
                Some(reject) => Some(reject),
                None => self.stream_error()?.source(),
            },
            Self::Link(error) => error.source(),
            Self::Send(error) => error.source(),
            Self::Ildcp(cause) => Some(&**cause),
            Self::Decode(error) => error.source(),
            Self::Listen(_) => None,
            #[cfg(feature = "spsp")]
            Self::Spsp(error) => error.source(),
        }
    }
}

macro_rules! from {
    ($($(#[$attribute:meta])* $variant:ident($error:ty),)*) => {$(
        $(#[$attribute])*
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self::$variant(error)
            }
        }
    )*};
}

from! {
    Stream(StreamError),
    Link(LinkError),
    Send(SendError),
    Decode(DecodeError),
    #[cfg(feature = "spsp")]
    Spsp(SpspError),
}

impl Error {
    /// Whether making the same call again is safe and could succeed. It is false once money has
    /// moved, unless the payment has a journal: see [`is_resumable`](Self::is_resumable).
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::Incomplete(report) => report.is_retryable(),
            Self::Link(error) => error.is_retryable(),
            Self::Send(error) => error.is_retryable() && !error.is_in_doubt(),
            Self::Stream(StreamError::WrongFulfillment) => false,
            // The query carries no money, so it is safe to repeat even when it is in doubt.
            Self::Ildcp(cause) => cause.is_in_doubt() || cause.is_retryable(),
            #[cfg(feature = "spsp")]
            Self::Spsp(error) => error.is_retryable(),
            _ => self.stream_error().is_some_and(StreamError::is_retryable),
        }
    }

    /// Whether what is left of a pay or a payment could be sent later. Go on with
    /// [`Order::resume`](crate::Order::resume) and this error's [`totals`](Self::totals), or on a
    /// stream with a pay of their `unsent`.
    pub fn is_resumable(&self) -> bool {
        self.report().and_then(Report::error).is_some_and(StreamError::is_retryable)
    }

    /// Whether money may have left without our knowing.
    pub fn is_in_doubt(&self) -> bool {
        match self {
            Self::Send(error) => error.is_in_doubt(),
            // It may be the reply to another packet, and then ours is still unanswered.
            Self::Stream(StreamError::WrongFulfillment) => true,
            _ => self.totals().is_some_and(|totals| totals.in_doubt > 0),
        }
    }

    /// The protocol's reason, to match on.
    pub fn stream_error(&self) -> Option<&StreamError> {
        match self {
            Self::Incomplete(report) => report.error(),
            Self::Stream(error) => Some(error),
            Self::Ildcp(cause) => cause.stream_error(),
            _ => None,
        }
    }

    /// The Reject behind this error, if there is one.
    pub fn reject(&self) -> Option<&Reject> {
        self.stream_error()?.reject()
    }

    /// What a pay, a charge, a payment or whatever was closed had moved when it ended. `None` if it
    /// never began.
    pub fn totals(&self) -> Option<Totals> {
        self.report().map(Report::totals)
    }

    /// The whole ending of a pay, a charge or a payment, with its doubts and its receipt.
    pub fn report(&self) -> Option<&Report> {
        if let Self::Incomplete(report) = self { Some(report) } else { None }
    }

    pub(crate) fn unless_closed(
        outcome: Result<(), StreamError>,
        totals: Totals,
    ) -> Result<Totals, Self> {
        let report = |error| Box::new(Report::of_close(totals, error));
        outcome.map(|()| totals).map_err(|error| Self::Incomplete(report(error)))
    }

    pub(crate) fn unless_complete(report: Report) -> Result<Report, Self> {
        if report.error().is_some() { Err(Self::Incomplete(Box::new(report))) } else { Ok(report) }
    }
}

/// The original can be had back with [`io::Error::downcast`].
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.stream_error() {
            Some(StreamError::Closed) => io::ErrorKind::BrokenPipe,
            Some(StreamError::ClosedByPeer { .. } | StreamError::PeerRestarted) => {
                io::ErrorKind::ConnectionReset
            }
            Some(StreamError::Aborted(_)) => io::ErrorKind::ConnectionAborted,
            Some(StreamError::IdleTimeout | StreamError::Stalled(_) | StreamError::TimedOut) => {
                io::ErrorKind::TimedOut
            }
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
