use std::{error::Error, fmt};

type Cause = Box<dyn Error + Send + Sync>;

/// A Prepare got no reply. Whether it may have left decides the fate of its money.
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
