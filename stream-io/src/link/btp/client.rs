//! The connecting side: logging in, and doing so again.

use std::{sync::Arc, time::Duration};

use async_tungstenite::{
    client_async_with_config,
    tungstenite::{Error as SocketError, Message},
};
use futures_util::StreamExt;
use ilpv4_packet::{
    ErrorClass,
    btp::{self, Kind},
};

use super::{
    frames,
    messages::{self, WebSocket},
    queues::Owner,
    session::{self, PING_INTERVAL},
};
use crate::{
    Runtime,
    link::{LinkError, LinkErrorKind},
    net::{
        target::{CONNECT_TIMEOUT, LinkUrl, Target, Transport},
        tls::TlsClientConfig,
        token::Token,
    },
};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// Where and how a [`BtpLink`](super::BtpLink) connects.
#[derive(Clone, Debug)]
#[must_use]
pub struct BtpConfig {
    target: Target,
    username: Token,
    token: Token,
    /// Whether the token is one that we made up, and so no other process has.
    pub(super) is_token_random: bool,
    tls: Option<TlsClientConfig>,
    pub(in crate::link) allows_cleartext: bool,
    connect_timeout: Duration,
    ping_interval: Duration,
}

impl BtpConfig {
    /// From `btp+ws://host:port/path` or `btp+wss://…`, with an optional `username:token@` before
    /// the host. Without a token a random one is used, which moneyd takes as a new account.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if `url` is not a valid
    /// `btp+ws` or `btp+wss` URL.
    pub fn new(url: &str) -> Result<Self, LinkError> {
        Ok(Self::from_url(LinkUrl::parse_as(Transport::Btp, url)?, None))
    }

    pub(in crate::link) fn from_url(url: LinkUrl, tls: Option<TlsClientConfig>) -> Self {
        Self {
            target: url.target,
            username: url.username,
            is_token_random: url.token.is_none(),
            token: url.token.unwrap_or_else(Token::random),
            tls,
            allows_cleartext: false,
            connect_timeout: CONNECT_TIMEOUT,
            ping_interval: PING_INTERVAL,
        }
    }

    /// The token to log in with, in place of the URL's.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Token::new(token), is_token_random: false, ..self }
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

    pub(super) async fn log_in(&self, runtime: &Arc<dyn Runtime>) -> Result<WebSocket, LinkError> {
        let attempt = Box::pin(async {
            let target = self.target.for_token(self.allows_cleartext);
            let socket = target.connect(runtime, self.tls.as_ref()).await?;
            let url = self.target.url().as_str();
            let upgrade = client_async_with_config(url, socket, Some(messages::socket_config()));
            let (socket, _) = upgrade.await.map_err(|error| self.upgrade_failed(error))?;
            self.authenticate(runtime, socket).await
        });
        let outcome = runtime.timeout(self.connect_timeout, attempt).await;
        outcome.ok_or_else(|| self.target.timed_out(self.connect_timeout))?
    }

    fn upgrade_failed(&self, error: SocketError) -> LinkError {
        use async_tungstenite::tungstenite::error::ProtocolError::HandshakeIncomplete;
        match error {
            SocketError::Http(response) => self.target.answered(response.status().as_u16()),
            SocketError::Io(_) | SocketError::Protocol(HandshakeIncomplete) => self.broken(error),
            _ => LinkError::new(
                LinkErrorKind::Protocol,
                format_args!("{} is not a WebSocket server: {error}", self.target),
            ),
        }
    }

    /// Only an I/O error is kept as the source, since others may hold the message with our token.
    fn broken(&self, error: SocketError) -> LinkError {
        let broken = self.target.disconnected(&error);
        if let SocketError::Io(source) = error { broken.caused_by(source) } else { broken }
    }

    async fn authenticate(
        &self,
        runtime: &Arc<dyn Runtime>,
        mut socket: WebSocket,
    ) -> Result<WebSocket, LinkError> {
        // Answers to another process with our token can arrive even before our own.
        let id = u32::from_le_bytes(runtime.random_bytes());
        let auth = btp::Packet::auth(id, self.username.expose(), self.token.expose());
        let sent = frames::write_login(&mut socket, auth.to_bytes()).await;
        sent.map_err(|error| self.broken(error.into()))?;
        let mut stray_error = None;
        while let Some(Ok(message)) = socket.next().await {
            let Message::Binary(message) = message else { continue };
            let Ok(packet) = btp::Packet::decode(message) else { continue };
            match (packet.kind, packet.request_id == id) {
                (Kind::Response, true) => return Ok(socket),
                (Kind::Error(error), true) => return Err(self.refused(&error)),
                (Kind::Error(error), false) => stray_error = Some(self.refused(&error)),
                _ => {}
            }
        }
        // interledger-rs refuses a token with a bare close, but so does a server that is going down.
        Err(stray_error.unwrap_or_else(|| {
            self.target.disconnected("it was closed during the login; the token may be wrong")
        }))
    }

    fn refused(&self, error: &btp::Error) -> LinkError {
        let (kind, what) = match error.code.class() {
            ErrorClass::Temporary => (LinkErrorKind::Unavailable, "cannot take a login now"),
            _ => (LinkErrorKind::TokenRefused, "refused the token"),
        };
        let why = self.token.quote_without(&error.data);
        LinkError::new(kind, format_args!("{} {what} ({}: {why})", self.target, error.code))
    }

    /// Runs `socket` and its replacements until the link is closed. No failure is given up on,
    /// since a peer may mend its certificate or its accounts while a receiver stays up.
    pub(super) async fn stay_connected(
        self,
        runtime: Arc<dyn Runtime>,
        mut socket: WebSocket,
        mut owner: Owner,
    ) {
        let closing = owner.closing.clone();
        let mut backoff = FIRST_BACKOFF;
        loop {
            let since = runtime.now();
            let why = session::run(&runtime, socket, &mut owner, self.ping_interval).await;
            // A peer that drops each socket just after the login must not be hammered.
            if runtime.now().saturating_duration_since(since) > MAX_BACKOFF {
                backoff = FIRST_BACKOFF;
            }
            let cause = self.target.disconnected(why);
            let replacement = self.reconnect(&runtime, &owner, cause, &mut backoff);
            let Some(replacement) = closing.unless_set(replacement).await else { return };
            socket = replacement;
            owner.came_up();
            tracing::info!(peer = %self.target, "the BTP link is up again");
        }
    }

    async fn reconnect(
        &self,
        runtime: &Arc<dyn Runtime>,
        owner: &Owner,
        mut cause: LinkError,
        backoff: &mut Duration,
    ) -> WebSocket {
        loop {
            tracing::warn!(%cause, "the BTP link is down");
            owner.went_down(cause);
            // Jitter spreads out the clients of a connector that restarts.
            let [jitter] = runtime.random_bytes();
            runtime.sleep(*backoff - *backoff * u32::from(jitter) / 512).await;
            *backoff = MAX_BACKOFF.min(*backoff * 2);
            match self.log_in(runtime).await {
                Ok(socket) => return socket,
                Err(error) => cause = error,
            }
        }
    }
}
