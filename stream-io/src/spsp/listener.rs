use std::{net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, request::Parts};
use ilp_stream_core::Credentials;

use super::{CredentialRequest, Refusal, respond_async};
use crate::{
    Runtime,
    link::LinkError,
    net::{
        acceptor::{Acceptor, REQUEST_TIMEOUT},
        http_server::{Admission, Answer, Handler, HttpServer, Timeouts},
        tls::TlsServerConfig,
    },
};

/// Where an [`SpspListener`] listens.
#[derive(Clone, Debug)]
#[must_use]
pub struct SpspListenerConfig {
    address: SocketAddr,
    tls: Option<TlsServerConfig>,
    keep_alive: Duration,
}

impl SpspListenerConfig {
    /// Plain HTTP on `address`. That is for loopback, or for behind a proxy that ends TLS.
    pub fn new(address: SocketAddr) -> Self {
        Self { address, tls: None, keep_alive: REQUEST_TIMEOUT }
    }

    /// The time for which a connection may idle between requests: 10 seconds by default, and at
    /// least 1. Behind a load balancer, make it longer than the balancer's own.
    pub fn keep_alive(self, keep_alive: Duration) -> Self {
        Self { keep_alive, ..self }
    }

    /// Serves `https`.
    #[cfg(feature = "tls")]
    pub fn tls(self, certificate: TlsServerConfig) -> Self {
        Self { tls: Some(certificate), ..self }
    }
}

/// A web server that does nothing but [`respond`](super::respond). It serves until it is dropped.
///
/// It speaks HTTP/1.1, and keeps up to 256 connections before it cuts the oldest. A request has 10
/// s for a head of up to 64 KiB, and as long again for a body of up to 1 KiB. A tag of over 256
/// bytes gets 404.
#[derive(Debug)]
#[must_use = "the listener stops when it is dropped"]
pub struct SpspListener {
    server: HttpServer,
    url: String,
}

impl SpspListener {
    /// Starts listening. `issue` runs on the runtime, so it must not block. Cancel safe.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if the keep-alive time is too
    /// short, and [`Listen`](crate::link::LinkErrorKind::Listen) if the address cannot be bound.
    pub async fn bind(
        runtime: Arc<dyn Runtime>,
        config: SpspListenerConfig,
        issue: impl Fn(&CredentialRequest) -> Result<Credentials, Refusal> + Send + Sync + 'static,
    ) -> Result<Self, LinkError> {
        Self::bind_async(runtime, config, move |request| std::future::ready(issue(&request))).await
    }

    /// As [`bind`](Self::bind), for an `issue` that must wait, as for a database.
    ///
    /// # Errors
    ///
    /// Those of [`bind`](Self::bind).
    pub async fn bind_async<F: Future<Output = Result<Credentials, Refusal>> + Send>(
        runtime: Arc<dyn Runtime>,
        config: SpspListenerConfig,
        issue: impl Fn(CredentialRequest) -> F + Send + Sync + 'static,
    ) -> Result<Self, LinkError> {
        let scheme = if config.tls.is_some() { "https" } else { "http" };
        let timeouts = Timeouts::new(REQUEST_TIMEOUT, config.keep_alive)?;
        let acceptor = Acceptor::bind(runtime, config.address, config.tls, &[]).await?;
        let server = HttpServer::start(acceptor, timeouts, Arc::new(Issuer(issue)));
        Ok(Self { url: format!("{scheme}://{}", server.local_addr), server })
    }

    /// The address that was bound, with the port that was picked if 0 was asked for.
    pub fn local_addr(&self) -> SocketAddr {
        self.server.local_addr
    }

    /// The base URL, such as `http://127.0.0.1:7770`. Add `/` and a tag to name a receiver.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Frees the port and finishes open requests, in bounded time. Cancel safe.
    pub async fn close(self) {
        self.server.close().await;
    }
}

struct Issuer<F>(F);

impl<I, F> Handler for Issuer<I>
where
    I: Fn(CredentialRequest) -> F + Send + Sync + 'static,
    F: Future<Output = Result<Credentials, Refusal>> + Send,
{
    const MAX_HEAD_LEN: usize = 64 * 1024;
    const MAX_BODY_LEN: usize = 1024;

    type Head = Parts;

    fn admit(&self, head: Parts, _: Option<u64>) -> Admission<Parts> {
        Admission::Anyone(head)
    }

    async fn answer(&self, head: Parts, _: Bytes) -> Answer {
        let response = respond_async(&Request::from_parts(head, ()), &self.0).await;
        Answer { response: response.map(Bytes::from), on_written: None }
    }
}
