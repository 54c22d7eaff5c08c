//! The `Authorization` header: what we show, and what we let in.

use std::{ops::Range, sync::Arc};

use http::HeaderValue;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

use super::jwt::{self, Invalid};
use crate::{
    Runtime,
    link::{HttpConfig, LinkError},
    net::token::Token,
};

/// What our requests show.
pub(super) enum Credential {
    None,
    Token(HeaderValue),
    Jwt(Box<Signer>),
}

pub(super) struct Signer {
    key: jwt::Key,
    subject: Option<String>,
    /// The newest token, and the seconds in which it is shown.
    current: Mutex<(Option<HeaderValue>, Range<u64>)>,
}

impl Credential {
    pub(super) fn new(config: &HttpConfig) -> Result<Self, LinkError> {
        match (&config.token, &config.jwt_secret) {
            (None, None) => Ok(Self::None),
            (Some(token), None) => bearer(token.expose()).map(Self::Token).ok_or_else(|| {
                LinkError::invalid("the token has a line break or a control character")
            }),
            (None, Some(secret)) => {
                let key = jwt::Key::new(secret)?;
                let subject = config.jwt_subject.clone().or_else(|| account_in_url(config));
                let signer = Signer { key, subject, current: Mutex::default() };
                Ok(Self::Jwt(Box::new(signer)))
            }
            (Some(_), Some(_)) => {
                Err(LinkError::invalid("a link shows a token or signs JWTs, so give only one"))
            }
        }
    }

    pub(super) fn header(&self, runtime: &Arc<dyn Runtime>) -> Option<HeaderValue> {
        match self {
            Self::None => None,
            Self::Token(header) => Some(header.clone()),
            Self::Jwt(signer) => signer.header(unix_seconds(runtime)),
        }
    }
}

impl Signer {
    /// A token is replaced halfway through its life. The rest is for the way, and for a peer
    /// whose clock is ahead.
    fn header(&self, now: u64) -> Option<HeaderValue> {
        let mut current = self.current.lock();
        if !current.1.contains(&now) {
            *current = (
                bearer(&self.key.issue(self.subject.as_deref(), now)),
                now..now + jwt::LIFETIME / 2,
            );
        }
        current.0.clone()
    }
}

/// The Java connector takes packets at `/accounts/ID/ilp`, and by custom that ID is the subject.
fn account_in_url(config: &HttpConfig) -> Option<String> {
    let path = config.target.as_ref()?.url().path().trim_end_matches('/');
    let (before, id) = path.strip_suffix("/ilp")?.rsplit_once('/')?;
    before.ends_with("/accounts").then(|| percent_decode_str(id).decode_utf8_lossy().into())
}

fn bearer(token: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    header.set_sensitive(true);
    Some(header)
}

fn unix_seconds(runtime: &Arc<dyn Runtime>) -> u64 {
    (runtime.timestamp().unix_millis() / 1000).try_into().unwrap_or_default()
}

/// What incoming requests may show.
pub(super) struct Gate {
    runtime: Arc<dyn Runtime>,
    tokens: Vec<Token>,
    keys: Vec<jwt::Key>,
}

impl Gate {
    /// With no incoming token or secret, the peer must show what we show.
    pub(super) fn new(runtime: &Arc<dyn Runtime>, config: &HttpConfig) -> Result<Self, LinkError> {
        let (tokens, secrets) = match (&config.incoming_tokens, &config.incoming_jwt_secrets) {
            (None, None) => (config.token.as_slice(), config.jwt_secret.as_slice()),
            (tokens, secrets) => {
                (tokens.as_deref().unwrap_or_default(), secrets.as_deref().unwrap_or_default())
            }
        };
        let mut all = tokens.iter().chain(secrets).peekable();
        if all.peek().is_none() || all.any(|token| token.expose().is_empty()) {
            return Err(LinkError::invalid(
                "a link that listens needs a token or a JWT secret, and none that is empty, \
                 or anyone could claim to pay",
            ));
        }
        let keys = secrets.iter().map(jwt::Key::new).collect::<Result<_, _>>()?;
        Ok(Self { runtime: runtime.clone(), tokens: tokens.to_vec(), keys })
    }

    pub(super) fn check(&self, header: Option<&HeaderValue>) -> Result<(), Invalid> {
        let offered = header.map_or(&[][..], HeaderValue::as_bytes);
        // ilp-plugin-http may leave the scheme out.
        let offered = match offered.split_at_checked(7) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"bearer ") => token.trim_ascii(),
            _ => offered,
        };
        if Token::any_matches(&self.tokens, offered) {
            return Ok(());
        }
        let mut verdicts =
            self.keys.iter().map(|key| key.verify(offered, unix_seconds(&self.runtime)));
        verdicts
            .find(|verdict| *verdict != Err(Invalid::Unsigned))
            .unwrap_or(Err(Invalid::Unsigned))
    }
}
