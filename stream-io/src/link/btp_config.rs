use std::time::Duration;

use crate::{
    link::LinkError,
    net::{
        target::{CONNECT_TIMEOUT, LinkUrl, Target, Transport},
        tls::TlsClientConfig,
        token::Token,
    },
};

pub(super) const PING_INTERVAL: Duration = Duration::from_secs(10);

/// Where and how a [`BtpLink`](super::BtpLink) connects.
#[derive(Clone, Debug)]
#[must_use]
pub struct BtpConfig {
    pub(super) target: Target,
    pub(super) username: Token,
    /// Without one the link makes one up, which no other process has.
    pub(super) token: Option<Token>,
    pub(super) tls: Option<TlsClientConfig>,
    pub(super) allows_cleartext: bool,
    pub(super) connect_timeout: Duration,
    pub(super) ping_interval: Duration,
}

impl BtpConfig {
    /// From `btp+ws://host:port/path` or `btp+wss://…`, with an optional `username:token@` before
    /// the host. Without a token a random one is used, which moneyd takes as a new account.
    ///
    /// A token in the URL is percent-decoded, whereas `ilp-plugin-btp` sends it as its URL parser
    /// has encoded it. From `btp+ws://:abc=@host` we send `abc=` and it sends `abc%3D`, which on
    /// moneyd are two accounts. To reach the plugin's, give `abc%3D` to [`token`](Self::token).
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if `url` is not a valid
    /// `btp+ws` or `btp+wss` URL.
    pub fn new(url: &str) -> Result<Self, LinkError> {
        Ok(Self::from_url(LinkUrl::parse_as(Transport::Btp, url)?))
    }

    pub(super) fn from_url(url: LinkUrl) -> Self {
        Self {
            target: url.target,
            username: url.username,
            token: url.token,
            tls: None,
            allows_cleartext: false,
            connect_timeout: CONNECT_TIMEOUT,
            ping_interval: PING_INTERVAL,
        }
    }

    /// The token to log in with, in place of the URL's.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(Token::new(token)), ..self }
    }

    /// The username to log in with, in place of the URL's. It is empty by default.
    pub fn username(self, username: impl Into<String>) -> Self {
        Self { username: Token::new(username), ..self }
    }

    /// Whom to trust for `btp+wss`, in place of the system's roots.
    #[cfg(feature = "tls")]
    pub fn tls(self, tls: TlsClientConfig) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Lets the token go unencrypted to a public address, where anybody on the way can read it and
    /// spend from the account. Without this, `btp+ws` reaches only loopback and private networks.
    pub fn allow_cleartext(self) -> Self {
        Self { allows_cleartext: true, ..self }
    }

    /// The time to connect and log in: 10 seconds by default.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// The time between pings: 10 seconds by default. Three silent intervals end the socket.
    pub fn ping_interval(self, ping_interval: Duration) -> Self {
        Self { ping_interval, ..self }
    }
}
