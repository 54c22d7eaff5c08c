use std::{error::Error, fmt};

type Cause = Box<dyn Error + Send + Sync>;

/// A Prepare got no reply. Whether it may have left decides the fate of its money.
///
/// The links of this crate decide as follows. Money that was *not sent* is sent again, money that
/// was *refused* is safe but sending stops, and money that was *lost* is in doubt.
///
/// | Link | What happens | Error |
/// |---|---|---|
/// | BTP, HTTP | No connection can be made, the link is down or full, or the socket breaks before the write begins | not sent |
/// | BTP, HTTP | The link is closed, the certificate is untrusted, or the last BTP login failed on the token | refused |
/// | BTP, HTTP | The socket breaks, or the link closes, between the start of the write and the end of the reply | lost |
/// | BTP, HTTP | The answer is malformed, too long or no ILP reply | lost |
/// | BTP | The Prepare is too large to send | refused |
/// | BTP | An Error with a `T` code | lost |
/// | BTP | Any other Error | lost † |
/// | HTTP | 429, or the peer's `Retry-After` has not passed | not sent |
/// | HTTP/2 | A `GOAWAY` whose last stream is below the request's | not sent |
/// | HTTP/2 | Any reset, `REFUSED_STREAM` too, or the socket ends after a `GOAWAY` that covers the request | lost |
/// | HTTP/2 | The peer does not speak it, or refuses our certificate | refused |
/// | HTTP/1.1 | The peer refuses our certificate, once the request has been written | lost † |
/// | HTTP | 413, or a 401 that is not a web page | refused |
/// | HTTP | 408, 500 and above, or 202 outside callback mode | lost |
/// | HTTP | Any other status but 2xx, such as a redirect, 400, 403 or 404, and a 401 in `text/html` | lost † |
///
/// † This is *refused* if the Prepare's amount is 0. Payments, connections and ILDCP all open with
/// such a packet, so a wrong URL fails at once with nothing in doubt.
///
/// A proof that a Prepare was not taken must hold behind HAProxy, nginx and Envoy at their stock
/// settings. A proxy can answer 408 or 5xx after the server behind it has taken the money, and a
/// redirect, 401, 403 or 404 when it then looks for its error page. HAProxy sends `REFUSED_STREAM`
/// when a server hangs up on a request that it was given. None of the three repeats a POST that it
/// has sent, or leaves a stream that it has read out of its `GOAWAY`. `ilp-plugin-btp` sends an
/// Error for any exception, even one that was thrown after the packet was forwarded.
///
/// In callback mode a callback settles the Prepare whatever became of its request, so a lost one is
/// reported only at its expiry.
#[derive(Debug)]
pub struct SendError {
    fate: Fate,
    cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    NotSent,
    Refused,
    Lost,
}

impl SendError {
    /// The Prepare certainly never reached the peer, and a later one might.
    pub fn not_sent(cause: impl Into<Cause>) -> Self {
        Self { fate: Fate::NotSent, cause: cause.into() }
    }

    /// The Prepare certainly paid nothing, and no later one will be taken: the token is wrong,
    /// say, or the link is closed.
    pub fn refused(cause: impl Into<Cause>) -> Self {
        Self { fate: Fate::Refused, cause: cause.into() }
    }

    /// The Prepare may have reached the peer, so its money is in doubt.
    pub fn lost(cause: impl Into<Cause>) -> Self {
        Self { fate: Fate::Lost, cause: cause.into() }
    }

    /// Whether the Prepare may have been paid.
    pub fn is_in_doubt(&self) -> bool {
        self.fate == Fate::Lost
    }

    /// Whether a later Prepare could get through.
    pub fn is_retryable(&self) -> bool {
        self.fate != Fate::Refused
    }

    /// What went wrong. Its text is this error's `Display`.
    pub fn get_ref(&self) -> &(dyn Error + Send + Sync + 'static) {
        &*self.cause
    }
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl Error for SendError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause.source()
    }
}
