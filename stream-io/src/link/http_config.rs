use std::{net::SocketAddr, str::FromStr, time::Duration};

use crate::{
    link::LinkError,
    net::{
        acceptor::{PEER_KEEP_ALIVE, REQUEST_TIMEOUT},
        target::{CONNECT_TIMEOUT, LinkUrl, Target, Transport},
        tls::{TlsClientConfig, TlsServerConfig},
        token::Token,
    },
};

const MAX_CONNECTIONS: usize = 128;

/// The version of HTTP that a link speaks. It parses from `auto`, `1.1` and `2`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HttpVersion {
    /// Sends with HTTP/2 to an `https` peer that offers it, and otherwise with HTTP/1.1. The
    /// listener takes both. Without the `http2` feature this is [`Http1`](Self::Http1).
    #[default]
    Auto,
    /// Sends and listens with HTTP/1.1 alone.
    Http1,
    /// Sends with HTTP/2 alone, on `http` too, where the peer must be known to speak it. The
    /// listener takes both. This needs the `http2` feature.
    Http2,
}

impl FromStr for HttpVersion {
    type Err = LinkError;

    fn from_str(text: &str) -> Result<Self, LinkError> {
        match text.trim() {
            "auto" => Ok(Self::Auto),
            "1.1" | "1" => Ok(Self::Http1),
            "2" => Ok(Self::Http2),
            _ => Err(LinkError::invalid("expected auto, 1.1 or 2")),
        }
    }
}

/// Where an [`HttpLink`](super::HttpLink) sends, where it listens, and how replies travel.
#[derive(Clone, Debug)]
#[must_use]
pub struct HttpConfig {
    pub(super) target: Option<Target>,
    pub(super) token: Option<Token>,
    pub(super) jwt_secret: Option<Token>,
    pub(super) jwt_subject: Option<String>,
    pub(super) allows_cleartext: bool,
    pub(super) version: HttpVersion,
    pub(super) listen: Option<SocketAddr>,
    pub(super) incoming_tokens: Option<Vec<Token>>,
    pub(super) incoming_jwt_secrets: Option<Vec<Token>>,
    pub(super) callback_url: Option<Target>,
    pub(super) own_callback_url: Option<Target>,
    pub(super) tls: Option<TlsClientConfig>,
    pub(super) server_tls: Option<TlsServerConfig>,
    pub(super) max_connections: usize,
    pub(super) connect_timeout: Duration,
    pub(super) request_timeout: Duration,
    pub(super) keep_alive: Duration,
}

/// No URL and no address, for a link that only receives, through an `HttpService`.
impl Default for HttpConfig {
    fn default() -> Self {
        Self::from_url(None)
    }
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
            jwt_secret: None,
            jwt_subject: None,
            allows_cleartext: false,
            version: HttpVersion::Auto,
            listen: None,
            incoming_tokens: None,
            incoming_jwt_secrets: None,
            callback_url: None,
            own_callback_url: None,
            tls: None,
            server_tls: None,
            max_connections: MAX_CONNECTIONS,
            connect_timeout: CONNECT_TIMEOUT,
            request_timeout: REQUEST_TIMEOUT,
            keep_alive: PEER_KEEP_ALIVE,
        }
    }

    /// The bearer token of outgoing requests.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(Token::new(token)), ..self }
    }

    /// In place of a token, outgoing requests show JWTs that are signed with `secret` by HS256
    /// and last 30 seconds, as `ilp-plugin-http`'s `jwtSecret` has it. It needs 32 bytes or more.
    ///
    /// One JWT lets an observer test guesses at the secret, so make it with `openssl rand -hex 32`.
    pub fn jwt_secret(self, secret: impl Into<String>) -> Self {
        Self { jwt_secret: Some(Token::new(secret)), ..self }
    }

    /// The `sub` of our JWTs, which the Java connector compares with its account's
    /// `token_subject`. By default it is the ID of a URL that ends in `/accounts/ID/ilp`, or else absent.
    pub fn jwt_subject(self, subject: impl Into<String>) -> Self {
        Self { jwt_subject: Some(subject.into()), ..self }
    }

    /// Lets the token go unencrypted to a public address, where anybody on the way can read it and
    /// spend from the account. Without this, `http` reaches only loopback and private networks.
    /// That holds for JWTs too, and for the peer's callback URL.
    pub fn allow_cleartext(self) -> Self {
        Self { allows_cleartext: true, ..self }
    }

    /// The version of HTTP: [`HttpVersion::Auto`] by default.
    pub fn http_version(self, version: HttpVersion) -> Self {
        Self { version, ..self }
    }

    /// Takes incoming packets on `address`, at any path. This needs a token or a JWT secret.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { listen: Some(address), ..self }
    }

    /// The token that incoming requests must show, if it is not the outgoing one.
    pub fn incoming_token(self, token: impl Into<String>) -> Self {
        self.incoming_tokens([token])
    }

    /// As [`incoming_token`](Self::incoming_token), which it replaces, for any of several tokens:
    /// an old one and a new one, or one for each peer.
    ///
    /// The link does not say which of them a packet came with.
    pub fn incoming_tokens(self, tokens: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { incoming_tokens: Some(tokens.into_iter().map(Token::new).collect()), ..self }
    }

    /// Lets in JWTs that are signed by HS256 with any of `secrets` and have an `exp` to come, beside
    /// the incoming tokens. Each needs 32 bytes or more. The outgoing token or secret then lets nobody in.
    ///
    /// `exp` and any `nbf` are checked with no leeway, and other claims are ignored. This library
    /// replaces its JWTs after 15 of their 30 seconds, so the two clocks must be within 14 seconds
    /// of each other.
    pub fn incoming_jwt_secrets(self, secrets: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { incoming_jwt_secrets: Some(secrets.into_iter().map(Token::new).collect()), ..self }
    }

    /// Turns on RFC 35's callback mode, in both directions: a Prepare is answered 202, and its
    /// reply follows in a request of its own. `url` is the peer's, where our replies go; a
    /// `Callback-Url` header from the peer is never followed. This needs [`listen`](Self::listen).
    ///
    /// A Prepare needs a `Request-Id`, and a repeat of that id is not processed again. Our reply is
    /// posted again after a 5xx, a 429 or silence. Only the first callback for one of our Prepares
    /// counts, and others get 400.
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

    /// The requests to the peer that may be under way: 128 by default. With HTTP/1.1 each takes a
    /// connection, and with HTTP/2 they share one as far as the peer allows.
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

    /// The time for which the listener lets a peer's connection idle: 75 seconds by default, and at
    /// least 1. Behind a load balancer, make it longer than the balancer's own.
    pub fn keep_alive(self, keep_alive: Duration) -> Self {
        Self { keep_alive, ..self }
    }
}
