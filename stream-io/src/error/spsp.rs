use std::fmt;

use ilp_stream_core::Decline;

use super::{LinkError, LinkErrorKind};

/// A payment pointer is malformed, or gave no credentials. The message names the cause.
/// Where the connection was at fault, its `source()` is a [`LinkError`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct SpspError {
    kind: SpspErrorKind,
    message: String,
    source: Option<LinkError>,
    decline: Option<Decline>,
    is_open_payments: bool,
}

/// The message already says all that the source does.
impl PartialEq for SpspError {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.message == other.message
    }
}

impl Eq for SpspError {}

/// The cause of an [`SpspError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SpspErrorKind {
    /// The text is neither a payment pointer nor a URL.
    InvalidPointer,
    /// The URL, or a redirect, would carry the shared secret in the clear.
    Insecure,
    /// No connection could be made, or it broke.
    Unreachable,
    /// The server's certificate failed verification.
    UntrustedCertificate,
    /// TLS failed for another reason, or its cargo feature is off.
    Tls,
    /// The server did not answer in time.
    TimedOut,
    /// The server answered with this HTTP status. 404 means that there is no such receiver.
    Status(u16),
    /// The server's answer is not an SPSP reply.
    InvalidReply,
    /// The host, or that of a redirect, has no public address, and the query allows no other.
    NotPublic,
}

impl SpspError {
    pub(crate) fn new(kind: SpspErrorKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            source: None,
            decline: None,
            is_open_payments: false,
        }
    }

    pub(crate) fn declined(self, reason: Decline) -> Self {
        Self { decline: Some(reason), message: format!("{}: {reason}", self.message), ..self }
    }

    pub(crate) fn open_payments(self) -> Self {
        Self { is_open_payments: true, ..self }
    }

    pub(crate) fn from_link(error: LinkError) -> Self {
        let kind = match error.kind() {
            LinkErrorKind::AddressNotAllowed => {
                let message = format!(
                    "no SPSP query was made: {error}, and private addresses need `allow_private`"
                );
                return Self::new(SpspErrorKind::NotPublic, message);
            }
            LinkErrorKind::UntrustedCertificate => SpspErrorKind::UntrustedCertificate,
            LinkErrorKind::TimedOut => SpspErrorKind::TimedOut,
            _ if error.is_retryable() => SpspErrorKind::Unreachable,
            _ => SpspErrorKind::Tls,
        };
        let message = format!("the SPSP query failed: {error}");
        Self { source: Some(error), ..Self::new(kind, message) }
    }

    /// The cause.
    pub fn kind(&self) -> SpspErrorKind {
        self.kind
    }

    /// Why the receiver takes no more money, if it gave one of the reasons that this library knows.
    pub fn decline(&self) -> Option<Decline> {
        self.decline
    }

    /// Whether the [invalid reply](SpspErrorKind::InvalidReply) was an Open Payments wallet address.
    /// Its credentials come from an incoming payment, which an Open Payments client creates.
    pub fn is_open_payments(&self) -> bool {
        self.is_open_payments
    }

    /// Whether the same query could succeed later.
    pub fn is_retryable(&self) -> bool {
        use SpspErrorKind::{Status, TimedOut, Unreachable};
        matches!(self.kind, Unreachable | TimedOut | Status(408 | 429 | 500..))
    }
}
