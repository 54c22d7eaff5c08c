use std::{net::SocketAddr, time::Duration};

use crate::{
    link::LinkError,
    net::{
        acceptor::REQUEST_TIMEOUT,
        target::{CONNECT_TIMEOUT, LinkUrl, Target, Transport},
        tls::{TlsClientConfig, TlsServerConfig},
        token::Token,
    },
};

const MAX_CONNECTIONS: usize = 128;

/// Where an [`HttpLink`](super::HttpLink) sends, where it listens, and how replies travel.
#[derive(Clone, Debug)]
#[must_use]
pub struct HttpConfig {
    pub(super) target: Option<Target>,
    pub(super) token: Option<Token>,
    pub(super) listen: Option<SocketAddr>,
    pub(super) incoming_token: Option<Token>,
    pub(super) callback_url: Option<Target>,
    pub(super) own_callback_url: Option<Target>,
    pub(super) tls: Option<TlsClientConfig>,
    pub(super) server_tls: Option<TlsServerConfig>,
    pub(super) max_connections: usize,
    pub(super) connect_timeout: Duration,
    pub(super) request_timeout: Duration,
}

impl HttpConfig {
    /// Sends Prepares to the `http` or `https` URL. A `:token@` before the host is the token.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if `url` is not a valid `http`
    /// or `https` URL.
    pub fn new(url: &str) -> Result<Self, LinkError> {
        Ok(Self::from_url(Some(LinkUrl::parse_as(Transport::Http, url)?)))
    }

    /// Only listens, as one of many receivers behind a load balancer does. Its `send` fails.
    pub fn receive_only(address: SocketAddr) -> Self {
        Self::from_url(None).listen(address)
    }

    pub(super) fn from_url(url: Option<LinkUrl>) -> Self {
        let (target, token) = url.map(|url| (url.target, url.token)).unzip();
        Self {
            target,
            token: token.flatten(),
            listen: None,
            incoming_token: None,
            callback_url: None,
            own_callback_url: None,
            tls: None,
            server_tls: None,
            max_connections: MAX_CONNECTIONS,
            connect_timeout: CONNECT_TIMEOUT,
            request_timeout: REQUEST_TIMEOUT,
        }
    }

    /// The bearer token of outgoing requests.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(Token::new(token)), ..self }
    }

    /// Takes incoming packets on `address`, at any path. This needs a token.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { listen: Some(address), ..self }
    }

    /// The token that incoming requests must show, if it is not the outgoing one.
    pub fn incoming_token(self, token: impl Into<String>) -> Self {
        Self { incoming_token: Some(Token::new(token)), ..self }
    }

    /// Turns on RFC 35's callback mode, in both directions: a Prepare is answered 202, and its
    /// reply follows in a request of its own. `url` is the peer's, where our replies go; a
    /// `Callback-Url` header from the peer is never followed. This needs [`listen`](Self::listen).
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if `url` is not a valid `http`
    /// or `https` URL.
    pub fn callback_url(self, url: &str) -> Result<Self, LinkError> {
        Ok(Self { callback_url: Some(LinkUrl::parse_as(Transport::Http, url)?.target), ..self })
    }

    /// The public URL of our listener, sent as `Callback-Url` in callback mode. A peer that has it
    /// configured does not need it.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if `url` is not a valid `http`
    /// or `https` URL.
    pub fn own_callback_url(self, url: &str) -> Result<Self, LinkError> {
        let own_callback_url = Some(LinkUrl::parse_as(Transport::Http, url)?.target);
        Ok(Self { own_callback_url, ..self })
    }

    /// Whom to trust for `https`, in place of the system's roots.
    #[cfg(feature = "tls")]
    pub fn tls(self, tls: TlsClientConfig) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Makes the listener serve `https`.
    #[cfg(feature = "tls")]
    pub fn server_tls(self, tls: TlsServerConfig) -> Self {
        Self { server_tls: Some(tls), ..self }
    }

    /// The connections to the peer, each with one request at a time: 128 by default.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    /// The time to connect to the peer: 10 seconds by default.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// The time that a client has for a request's head, and again for its body: 10 seconds by
    /// default.
    pub fn request_timeout(self, request_timeout: Duration) -> Self {
        Self { request_timeout, ..self }
    }
}
