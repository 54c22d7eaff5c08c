//! ILP over HTTP (RFC 35), with the reply in the response or in a callback.

mod auth;
mod callback;
mod connections;
mod inbound;
mod jwt;
mod memory;
mod outbound;
mod pause;
mod pool;
mod service;

use std::{fmt, net::SocketAddr, sync::Arc};

use auth::Gate;
use callback::Callbacks;
use http::{HeaderName, HeaderValue};
use ilpv4_packet::{Prepare, Reply};
use inbound::{CallbackMode, Inbound};
use outbound::Awaited;
use pool::{Pool, Posts};
pub use service::HttpService;

use super::{
    HttpConfig, HttpVersion, Incoming, Link, LinkError, LinkErrorKind, SendError, inbox::Inbox,
};
use crate::{
    Runtime,
    budget::Budget,
    net::{
        acceptor::Acceptor,
        http_server::{ALPN_WITH_HTTP2, CLOSE_TIMEOUT, HttpServer, Timeouts},
        jobs::Jobs,
    },
    wait::Latch,
};

/// The Prepares that may wait to be received. Past it they get T99.
const MAX_UNRECEIVED: usize = 4096;

const OCTET_STREAM: HeaderValue = HeaderValue::from_static("application/octet-stream");
const REQUEST_ID: HeaderName = HeaderName::from_static("request-id");
const CALLBACK_URL: HeaderName = HeaderName::from_static("callback-url");

/// An ILP-over-HTTP link to one peer. It sends, listens, or does both.
///
/// Clones use the same link. Dropping the last one closes it in the background.
///
/// By default a reply is the body of the 200 response, as with Rafiki, interledger-rs and
/// `ilp-plugin-http`. Requests carry `Authorization: Bearer` and `application/octet-stream`. The
/// listener takes any content type, and a token with or without `Bearer`. It answers 401 to a wrong
/// token, 405 to anything but POST, and 400 to a body that is not a packet. It gives a 4xx only for
/// a Prepare that it has not handed on, and 429 or the Reject T99 when it is full.
///
/// After a 429 or a 503 with `Retry-After`, no Prepare leaves until that time, or for 60 s at most.
/// Payments wait meanwhile.
///
/// # Limits
///
/// The listener's buffers stay within 64 MiB. TLS sessions, HTTP/2 streams and the connections that
/// we open come on top.
///
/// | Limit | Value | Past it |
/// |---|---|---|
/// | A request or response body | 43,022 bytes | A request gets 413, and a response counts as lost |
/// | A request's head | 16 KiB | 431 |
/// | The idle time of a pooled connection | 4 s, or 1 s less than the peer's `Keep-Alive` | It is replaced |
/// | Prepares that wait to be received | 4,096, or 12 MiB | T99 |
/// | Connections that have shown the token | 1,024 | 429 |
/// | Other connections | 256, and fewer for a minute after descriptors ran out | The oldest is cut |
/// | Requests that are being read or await their reply | 12 MiB, or 8 MiB for one over 2 KiB | 429 |
/// | Those, and replies that are not yet written | 16 MiB | The reply is not sent |
/// | The time to close | 3 s | The sockets are dropped |
/// | HTTP/2: our streams on one connection | 256, or the peer's limit | Another connection is opened |
/// | HTTP/2: a connection that owes answers and gives none | 1 s | It takes no more requests, and another is opened |
/// | HTTP/2: a client's streams on one connection | 256 | `REFUSED_STREAM` |
/// | HTTP/2: all clients' streams | 4,096 | A new connection gets an eighth of those left, and at least 2 |
/// | HTTP/2: unread bodies on one connection | 256 KiB of requests, or 1 MiB of responses | Flow control stops the peer |
/// | HTTP/2: answers on a connection that has shown no token | 1 | `GOAWAY` |
/// | Callbacks: our Prepares that await one | 65,536 | They are not sent |
/// | Callbacks: replies that are not yet delivered | 8,192 | 429 |
/// | Callbacks: finished request ids, of up to 64 bytes | 65,536 | The oldest is forgotten |
/// | Callbacks: the time to deliver a reply | Until the expiry, from 5 s to 60 s | It is given up |
#[derive(Clone)]
pub struct HttpLink(Arc<Halves>);

struct Halves {
    runtime: Arc<dyn Runtime>,
    pool: Option<Pool>,
    listening: Option<Listening>,
}

struct Listening {
    local_addr: Option<SocketAddr>,
    inbound: Arc<Inbound>,
    closing: Latch,
    closed: Jobs,
}

impl HttpLink {
    /// Checks `config` and binds its listener, if it has one. Connections to the peer are made as
    /// Prepares need them, so it is `send` that reports a wrong token or an unreachable host.
    ///
    /// Cancel safe.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if the settings do not fit
    /// together, [`FeatureOff`](crate::link::LinkErrorKind::FeatureOff) for `https` without the
    /// `tls` feature or HTTP/2 without `http2`,
    /// [`AddressNotAllowed`](crate::link::LinkErrorKind::AddressNotAllowed) if a token would go in
    /// clear to a public address, and [`Listen`](crate::link::LinkErrorKind::Listen)
    /// if the address cannot be bound.
    pub async fn open(runtime: Arc<dyn Runtime>, config: HttpConfig) -> Result<Self, LinkError> {
        check(&config, config.listen.is_some())?;
        let pool = Pool::for_prepares(&runtime, &config).await?;
        let listening = match config.listen {
            Some(_) => Some(Listening::start(&runtime, &config).await?),
            None => None,
        };
        Ok(Self(Arc::new(Halves { runtime, pool, listening })))
    }

    /// Opens a link that needs no port of its own, and gives the service that receives for it, to
    /// mount in axum or any other tower router. It needs a token or a JWT secret. Cancel safe.
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open).
    pub async fn with_service(
        runtime: Arc<dyn Runtime>,
        config: HttpConfig,
    ) -> Result<(Self, HttpService), LinkError> {
        check(&config, true)?;
        let pool = Pool::for_prepares(&runtime, &config).await?;
        let listening = Listening::start(&runtime, &config).await?;
        let (inbound, request_timeout) = (listening.inbound.clone(), config.request_timeout);
        let service = HttpService { runtime: runtime.clone(), inbound, request_timeout };
        Ok((Self(Arc::new(Halves { runtime, pool, listening: Some(listening) })), service))
    }

    /// The address that it listens on, with the port that was picked if 0 was asked for.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.0.listening.as_ref()?.local_addr
    }
}

/// Refuses settings that would have no effect.
fn check(config: &HttpConfig, receives: bool) -> Result<(), LinkError> {
    if config.version == HttpVersion::Http2 && !cfg!(feature = "http2") {
        return Err(LinkError::feature_off("http2"));
    }
    let for_listener = [
        (config.callback_url.is_some() && !receives, "a callback URL"),
        (config.incoming_tokens.is_some() && !receives, "an incoming token"),
        (config.incoming_jwt_secrets.is_some() && !receives, "an incoming JWT secret"),
        (config.server_tls.is_some(), "a TLS certificate"),
    ];
    match for_listener.iter().find(|(is_set, _)| *is_set && config.listen.is_none()) {
        Some((_, setting)) => Err(LinkError::invalid(format!("{setting} needs a listen address"))),
        None if config.own_callback_url.is_some() && config.callback_url.is_none() => {
            Err(LinkError::invalid("callback mode needs the peer's callback URL as well as ours"))
        }
        None if config.jwt_subject.is_some() && config.jwt_secret.is_none() => {
            Err(LinkError::invalid("a JWT subject needs a JWT secret"))
        }
        None => Ok(()),
    }
}

impl Listening {
    async fn start(runtime: &Arc<dyn Runtime>, config: &HttpConfig) -> Result<Self, LinkError> {
        let gate = Gate::new(runtime, config)?;
        let timeouts = Timeouts::new(config.request_timeout, config.keep_alive)?;
        let pool = match &config.callback_url {
            Some(url) => Some(Pool::new(runtime, url, Posts::Replies, config).await?),
            None => None,
        };
        let callback_mode = pool.map(|pool| CallbackMode {
            callbacks: Arc::new(Callbacks::new(runtime.clone(), pool)),
            awaited: Awaited::default(),
        });
        let wants_http2 = cfg!(feature = "http2") && config.version != HttpVersion::Http1;
        let alpn = if wants_http2 { ALPN_WITH_HTTP2 } else { &[] };
        let (replies, budget) = (Jobs::default(), Budget::default());
        let inbound = Arc::new(Inbound {
            gate,
            wants_http2,
            inbox: Inbox::new(MAX_UNRECEIVED),
            replies,
            budget,
            callback_mode,
        });
        let mut server = None;
        if let Some(address) = config.listen {
            let acceptor =
                Acceptor::bind(runtime.clone(), address, config.server_tls.clone(), alpn);
            server = Some(HttpServer::start(acceptor.await?, timeouts, inbound.clone()));
        }
        let (closing, closed) = (Latch::default(), Jobs::default());
        let local_addr = server.as_ref().map(|server| server.local_addr);
        let listening = Self { local_addr, inbound, closing, closed };
        runtime.spawn(Box::pin(listening.wind_down(runtime.clone(), server)));
        Ok(listening)
    }

    /// The task that closes the listener in good order, whether `close` or a drop asks for it.
    fn wind_down(
        &self,
        runtime: Arc<dyn Runtime>,
        server: Option<HttpServer>,
    ) -> impl Future<Output = ()> + use<> {
        let (inbound, closing, job) =
            (self.inbound.clone(), self.closing.clone(), self.closed.start());
        async move {
            closing.wait().await;
            let drain = async {
                if let Some(server) = &server {
                    server.close().await;
                }
                inbound.replies.finish_current().await;
            };
            runtime.timeout(CLOSE_TIMEOUT, drain).await;
            if let Some(mode) = &inbound.callback_mode {
                mode.callbacks.stop();
                mode.awaited.abandon_all();
            }
            drop(job);
        }
    }
}

impl Halves {
    fn begin_close(&self) {
        if let Some(pool) = &self.pool {
            pool.close();
        }
        if let Some(listening) = &self.listening {
            listening.inbound.inbox.shut(|(_, responder)| responder.turn_away());
            listening.closing.set();
        }
    }
}

impl Drop for Halves {
    fn drop(&mut self) {
        self.begin_close();
    }
}

impl Link for HttpLink {
    async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        let Halves { runtime, pool, listening } = &*self.0;
        let pool = pool.as_ref().ok_or_else(|| {
            let message = "this link only receives: it has no URL to send to";
            LinkError::new(LinkErrorKind::Unsupported, message).unsent()
        })?;
        match listening.as_ref().and_then(|listening| listening.inbound.callback_mode.as_ref()) {
            Some(mode) => mode.awaited.send(runtime, pool, prepare).await,
            None => outbound::send(pool, prepare).await,
        }
    }

    fn can_receive(&self) -> bool {
        self.0.listening.is_some()
    }

    async fn receive(&self) -> Option<Incoming> {
        let inbound = &self.0.listening.as_ref()?.inbound;
        let (prepare, responder) = inbound.inbox.next().await?;
        Some(Incoming::from_origin(inbound.clone(), prepare, responder))
    }

    async fn ready(&self) {
        if let Some(pool) = &self.0.pool {
            pool.ready().await;
        }
    }

    async fn flush(&self) {
        if let Some(listening) = &self.0.listening {
            listening.inbound.replies.finish_current().await;
        }
    }

    async fn close(&self) {
        self.0.begin_close();
        if let Some(listening) = &self.0.listening {
            listening.closed.finish_current().await;
        }
    }
}

impl fmt::Debug for HttpLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpLink")
            .field("peer", &self.0.pool.as_ref().map(|pool| &pool.target))
            .field("local_addr", &self.local_addr())
            .finish_non_exhaustive()
    }
}
