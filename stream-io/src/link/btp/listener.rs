//! The listening side: one link for each socket that logs in.

use std::{error::Error, net::SocketAddr, sync::Arc, time::Duration};

use async_channel::{Receiver, Sender};
use async_tungstenite::{accept_async_with_config, tungstenite::Message};
use futures_util::StreamExt;
use ilpv4_packet::btp::{self, Kind};

use super::{
    BtpLink, frames,
    messages::{self, WebSocket},
    queues::Sharing,
    session,
};
use crate::{
    Runtime,
    link::{LinkError, LinkErrorKind, btp_config::PING_INTERVAL},
    net::{
        acceptor::{Acceptor, Arrival, MAX_STRANGERS},
        target::CONNECT_TIMEOUT,
        tls::TlsServerConfig,
        token::Token,
    },
    wait::Latch,
};

/// The links that may wait for `accept`. Past it a login waits, within its own time limit.
const MAX_UNACCEPTED: usize = 128;

/// Where a [`BtpListener`] listens, and whom it lets in.
#[derive(Clone, Debug)]
#[must_use]
pub struct BtpListenerConfig {
    address: SocketAddr,
    admits: Admits,
    tls: Option<TlsServerConfig>,
    login_timeout: Duration,
    max_pending_logins: usize,
    ping_interval: Duration,
}

#[derive(Clone, Debug)]
enum Admits {
    Nobody,
    Only(Token),
    AnyToken,
}

impl BtpListenerConfig {
    /// Listens on `address`, at any path. It needs [`token`](Self::token) or
    /// [`any_token`](Self::any_token) to say who gets in.
    pub fn new(address: SocketAddr) -> Self {
        Self {
            address,
            admits: Admits::Nobody,
            tls: None,
            login_timeout: CONNECT_TIMEOUT,
            max_pending_logins: MAX_STRANGERS,
            ping_interval: PING_INTERVAL,
        }
    }

    /// Lets in this token alone. It is compared in constant time.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { admits: Admits::Only(Token::new(token)), ..self }
    }

    /// Lets in any token, the empty one too, for a program that judges each [`BtpLogin`] itself.
    /// Whoever gets in can claim to pay.
    pub fn any_token(self) -> Self {
        Self { admits: Admits::AnyToken, ..self }
    }

    /// Serves `btp+wss`.
    #[cfg(feature = "tls")]
    pub fn tls(self, tls: TlsServerConfig) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// The time from connecting to being logged in: 10 seconds by default.
    pub fn login_timeout(self, login_timeout: Duration) -> Self {
        Self { login_timeout, ..self }
    }

    /// The sockets that may be logging in: 256 by default. Past it the oldest is cut off.
    pub fn max_pending_logins(self, max_pending_logins: usize) -> Self {
        Self { max_pending_logins, ..self }
    }

    /// The time between pings: 10 seconds by default. Three silent intervals end a link.
    pub fn ping_interval(self, ping_interval: Duration) -> Self {
        Self { ping_interval, ..self }
    }
}

/// Who logged in.
#[derive(Clone, Debug)]
pub struct BtpLogin {
    username: String,
    token: Token,
    peer_addr: SocketAddr,
}

impl BtpLogin {
    /// The username, often empty. Nothing has checked it.
    pub fn username(&self) -> &str {
        &self.username
    }

    /// The token. Keep it out of logs and addresses.
    pub fn expose_token(&self) -> &str {
        self.token.expose()
    }

    /// Where the socket comes from.
    pub fn peer_addr(&self) -> SocketAddr {
        self.peer_addr
    }
}

/// A BTP server. Logins run in the background, each in its own task.
///
/// Dropping it frees the port. Links that were accepted live on.
#[derive(Debug)]
pub struct BtpListener {
    local_addr: SocketAddr,
    links: Receiver<(BtpLink, BtpLogin)>,
    stop: Latch,
}

impl BtpListener {
    /// Starts listening. Cancel safe.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if the token is missing or
    /// empty, and [`Listen`](crate::link::LinkErrorKind::Listen) if the address cannot be bound.
    pub async fn bind(
        runtime: Arc<dyn Runtime>,
        config: BtpListenerConfig,
    ) -> Result<Self, LinkError> {
        match &config.admits {
            Admits::Nobody => {
                return Err(LinkError::invalid(
                    "a BTP listener needs a token, or anyone could claim to pay: call \
                     `BtpListenerConfig::token`, or `any_token` to let in everybody",
                ));
            }
            Admits::Only(token) if token.expose().is_empty() => {
                return Err(LinkError::invalid("the listener's token is empty"));
            }
            Admits::Only(_) | Admits::AnyToken => {}
        }
        let acceptor =
            Acceptor::bind(runtime.clone(), config.address, config.tls.clone(), &[]).await?;
        let (sender, links) = async_channel::bounded(MAX_UNACCEPTED);
        let listener = Self { local_addr: acceptor.local_addr, links, stop: Latch::default() };
        let (stop, limit) = (listener.stop.clone(), config.max_pending_logins);
        let door = Arc::new(Door { runtime: runtime.clone(), config, links: sender });
        runtime.spawn(Box::pin(acceptor.run(stop.clone(), limit, move |arrival, stranger| {
            let (door, stop) = (door.clone(), stop.clone());
            async move {
                let _stranger = stranger;
                let peer = arrival.peer;
                let login = door.runtime.timeout(door.config.login_timeout, door.admit(arrival));
                if let Some(Some(Err(error))) = stop.unless_set(login).await {
                    tracing::debug!(%peer, %error, "a BTP login failed");
                }
            }
        })));
        Ok(listener)
    }

    /// The address that was bound, with the port that was picked if 0 was asked for.
    pub fn local_addr(&self) -> SocketAddr {
        self.local_addr
    }

    /// Waits for a client to log in. Its link ends with its socket: a client that reconnects
    /// arrives as a new link. Cancel safe.
    ///
    /// # Errors
    ///
    /// [`Closed`](crate::link::LinkErrorKind::Closed) if the runtime has shut down.
    pub async fn accept(&self) -> Result<(BtpLink, BtpLogin), LinkError> {
        self.links.recv().await.map_err(|_| LinkError::closed())
    }
}

impl Drop for BtpListener {
    fn drop(&mut self) {
        self.stop.set();
    }
}

struct Door {
    runtime: Arc<dyn Runtime>,
    config: BtpListenerConfig,
    links: Sender<(BtpLink, BtpLogin)>,
}

impl Door {
    async fn admit(&self, arrival: Arrival) -> Result<(), Box<dyn Error + Send + Sync>> {
        let peer = arrival.peer;
        let socket = arrival.handshake().await?;
        let mut socket = accept_async_with_config(socket, Some(messages::socket_config())).await?;
        let packet = btp::Packet::decode(frames::read_login(&mut socket).await?)?;
        let login = match self.check(&packet, peer) {
            Ok(login) => login,
            Err(why) => {
                let error =
                    messages::not_accepted(packet.request_id, why, self.runtime.timestamp());
                socket.send(Message::Binary(error)).await?;
                socket.close(None).await?;
                while let Some(Ok(_)) = socket.next().await {}
                return Err(why.into());
            }
        };
        socket.send(Message::Binary(messages::empty_response(packet.request_id))).await?;
        let link = self.start(socket, peer);
        self.links.send((link, login)).await.map_err(|_| "the listener is gone".into())
    }

    fn check(&self, packet: &btp::Packet, peer_addr: SocketAddr) -> Result<BtpLogin, &'static str> {
        let is_auth = packet.entries.first().is_some_and(|entry| entry.name == "auth");
        if packet.kind != Kind::Message || !is_auth {
            return Err("the first message must be a login");
        }
        let text = |name| {
            let data = packet.entry(name).map_or(&[][..], |data| data);
            str::from_utf8(data).map_err(|_| "the login is not UTF-8")
        };
        let (username, token) = (text("auth_username")?, text("auth_token")?);
        let is_admitted = match &self.config.admits {
            Admits::Nobody => false,
            Admits::Only(wanted) => wanted.matches(token.as_bytes()),
            Admits::AnyToken => true,
        };
        if packet.entry("auth_token").is_none() || !is_admitted {
            return Err("invalid auth_token");
        }
        Ok(BtpLogin { username: username.to_owned(), token: Token::new(token), peer_addr })
    }

    fn start(&self, socket: WebSocket, peer: SocketAddr) -> BtpLink {
        let (link, owner) = BtpLink::new(self.runtime.clone(), Sharing::Alone);
        let (runtime, ping_interval) = (self.runtime.clone(), self.config.ping_interval);
        self.runtime.spawn(Box::pin(async move {
            let why = session::run(&runtime, socket, &owner, ping_interval).await;
            owner.end(LinkError::new(LinkErrorKind::Closed, LinkError::disconnected(peer, why)));
        }));
        link
    }
}
