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
    session,
};
use crate::{
    Runtime,
    link::{BtpConfig, LinkError, LinkErrorKind},
    net::{target::Target, token::Token},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

pub(super) struct Dialer {
    config: BtpConfig,
    target: Target,
    /// Every login shows the same one, so a random token keeps its account.
    token: Token,
}

impl Dialer {
    pub(super) fn new(config: BtpConfig) -> Self {
        let target = config.target.for_token(config.allows_cleartext);
        Self { target, token: config.token.clone().unwrap_or_else(Token::random), config }
    }

    pub(super) async fn log_in(&self, runtime: &Arc<dyn Runtime>) -> Result<WebSocket, LinkError> {
        let attempt = Box::pin(async {
            let (socket, _) = self.target.connect(runtime, self.config.tls.as_ref(), &[]).await?;
            let url = self.target.url().as_str();
            let upgrade = client_async_with_config(url, socket, Some(messages::socket_config()));
            let (socket, _) = upgrade.await.map_err(|error| self.upgrade_failed(error))?;
            self.authenticate(runtime, socket).await
        });
        let outcome = runtime.timeout(self.config.connect_timeout, attempt).await;
        outcome.ok_or_else(|| self.target.timed_out(self.config.connect_timeout))?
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
        let auth = btp::Packet::auth(id, self.config.username.expose(), self.token.expose());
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
        owner: Owner,
    ) {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let since = runtime.now();
            let why = session::run(&runtime, socket, &owner, self.config.ping_interval).await;
            // A peer that drops each socket just after the login must not be hammered.
            if runtime.now().saturating_duration_since(since) > MAX_BACKOFF {
                backoff = FIRST_BACKOFF;
            }
            let cause = self.target.disconnected(why);
            let replacement = self.reconnect(&runtime, &owner, cause, &mut backoff);
            let Some(replacement) = owner.closing.unless_set(replacement).await else { return };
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
