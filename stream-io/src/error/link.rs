use std::{error::Error, fmt, panic::AssertUnwindSafe, sync::Arc};

use super::SendError;

/// A link could not be opened, or stopped working. The message names the peer and the cause, and
/// never a token. Its `source()` is the I/O, TLS, HTTP or parsing error behind it, if there is one.
///
/// It is also what [`SendError::get_ref`] holds for the links of this crate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LinkError {
    kind: LinkErrorKind,
    message: Arc<str>,
    /// It is only ever read, so a panic cannot leave it half changed.
    source: Option<Arc<AssertUnwindSafe<Box<dyn Error + Send + Sync>>>>,
}

impl fmt::Display for LinkError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for LinkError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.source.as_ref()?.0)
    }
}

/// The cause of a [`LinkError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LinkErrorKind {
    /// A URL, token, certificate or other setting is malformed or missing.
    InvalidConfig,
    /// The URL's scheme needs a cargo feature that is off.
    FeatureOff,
    /// The address could not be bound.
    Listen,
    /// No connection could be made.
    Unreachable,
    /// The peer's certificate failed verification.
    UntrustedCertificate,
    /// The peer refused the token.
    TokenRefused,
    /// The peer does not speak the link's protocol, or not at this URL.
    Protocol,
    /// The peer did not answer in time.
    TimedOut,
    /// The connection broke.
    Disconnected,
    /// The peer, or this link, has too much to do or a fault of its own.
    Unavailable,
    /// The link cannot carry this packet: it is too large, or the link only receives.
    Unsupported,
    /// The link is closed for good.
    Closed,
    /// The peer answered a request with a final BTP Error.
    PeerError,
    /// The host's address may not be dialled. For a link, its token would cross a public network in
    /// clear, which takes `allow_cleartext`.
    AddressNotAllowed,
}

impl LinkError {
    pub(crate) fn new(kind: LinkErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string().into(), source: None }
    }

    /// Keeps `source` for callers to inspect. Neither its text nor its `Debug` may hold a token.
    pub(crate) fn caused_by(self, source: impl Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(AssertUnwindSafe(Box::new(source)))), ..self }
    }

    /// Names the setting or the variable that was at fault.
    pub(crate) fn about(self, name: &str) -> Self {
        Self { message: format!("{name}: {self}").into(), ..self }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(LinkErrorKind::InvalidConfig, message)
    }

    pub(crate) fn closed() -> Self {
        Self::new(LinkErrorKind::Closed, "the link is closed")
    }

    pub(crate) fn feature_off(feature: &str) -> Self {
        let message = format!("this needs the `{feature}` cargo feature, which is off");
        Self::new(LinkErrorKind::FeatureOff, message)
    }

    pub(crate) fn disconnected(peer: impl fmt::Display, why: impl fmt::Display) -> Self {
        let message = format!("the connection to {peer} broke: {why}");
        Self::new(LinkErrorKind::Disconnected, message)
    }

    /// The cause.
    pub fn kind(&self) -> LinkErrorKind {
        self.kind
    }

    /// Whether trying again, with the same settings, could help.
    pub fn is_retryable(&self) -> bool {
        use LinkErrorKind::{Disconnected, TimedOut, Unavailable, Unreachable};
        matches!(self.kind, Unreachable | TimedOut | Disconnected | Unavailable)
    }

    /// For a Prepare that the peer certainly did not take.
    pub(crate) fn unsent(self) -> SendError {
        if self.is_retryable() { SendError::not_sent(self) } else { SendError::refused(self) }
    }

    /// For a Prepare of `amount` that got an error in place of a reply, and may have been taken
    /// all the same. With no money at stake a lasting fault can stop the sender at once. Every
    /// payment opens with such a Prepare, so a wrong URL is reported before money is put in doubt.
    #[cfg(any(feature = "btp", feature = "http"))]
    pub(crate) fn unproven(self, amount: u64) -> SendError {
        if amount == 0 && !self.is_retryable() {
            SendError::refused(self)
        } else {
            SendError::lost(self)
        }
    }
}
