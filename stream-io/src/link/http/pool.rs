//! POSTs to one URL over a bounded set of connections.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method, Request,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE},
};
use http_body_util::Full;
use ilpv4_packet::MAX_INCOMING_PACKET_LEN;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{CALLBACK_URL, HttpConfig, OCTET_STREAM, REQUEST_ID};
use crate::{
    Runtime,
    link::LinkError,
    net::{
        http_client::{self, Answered, Connection, Unanswered},
        target::Target,
        tls::TlsClientConfig,
    },
    wait::Latch,
};

/// An older idle connection is not used again. Node closes its end after 5 seconds, and a request
/// that crosses that close is in doubt.
const MAX_IDLE: Duration = Duration::from_secs(4);

pub(super) struct Pool {
    runtime: Arc<dyn Runtime>,
    pub(super) target: Target,
    tls: Option<TlsClientConfig>,
    connect_timeout: Duration,
    template: Request<Full<Bytes>>,
    /// Each request under way holds one. This semaphore is fair, and needs no tokio runtime.
    permits: Semaphore,
    /// The most recently used is last.
    idle: Mutex<VecDeque<(Connection, Instant)>>,
    closed: Latch,
}

impl Pool {
    pub(super) fn new(
        runtime: &Arc<dyn Runtime>,
        target: &Target,
        config: &HttpConfig,
    ) -> Result<Self, LinkError> {
        target.check_features()?;
        if !(1..=usize::from(u16::MAX)).contains(&config.max_connections) {
            return Err(LinkError::invalid("max_connections must be from 1 to 65535"));
        }
        Ok(Self {
            runtime: runtime.clone(),
            target: target.clone(),
            tls: config.tls.clone(),
            connect_timeout: config.connect_timeout,
            template: http_client::request(Method::POST, target, headers(config)?)?,
            permits: Semaphore::new(config.max_connections),
            idle: Mutex::default(),
            closed: Latch::default(),
        })
    }

    /// Waits for the right to one connection. `None` means that the pool has closed.
    pub(super) async fn permit(&self) -> Option<SemaphorePermit<'_>> {
        self.permits.acquire().await.ok()
    }

    /// Sends `packet` at most once.
    pub(super) async fn post(
        &self,
        packet: Bytes,
        request_id: Option<&HeaderValue>,
    ) -> Result<Answered, Unanswered> {
        let closed = || Unanswered::NotSent(LinkError::closed());
        let _permit = self.permit().await.ok_or_else(closed)?;
        loop {
            let idle = self.take_idle();
            let is_reused = idle.is_some();
            let mut connection = match idle {
                Some(connection) => connection,
                None => self.closed.unless_set(self.connect()).await.ok_or_else(closed)??,
            };
            let mut request = self.template.clone().map(|_| Full::new(packet.clone()));
            request.headers_mut().extend(request_id.map(|id| (REQUEST_ID, id.clone())));
            let exchange = connection.exchange(&self.target, request, MAX_INCOMING_PACKET_LEN);
            match self.closed.unless_set(exchange).await {
                None => return Err(Unanswered::Lost(LinkError::closed())),
                Some(Err(Unanswered::NotSent(_))) if is_reused => {}
                Some(Err(unanswered)) => return Err(unanswered),
                Some(Ok(response)) => {
                    if response.body().is_ok() && !self.closed.is_set() {
                        let now = self.runtime.now();
                        self.idle.lock().push_back((connection, now));
                    }
                    return Ok(response);
                }
            }
        }
    }

    fn take_idle(&self) -> Option<Connection> {
        let now = self.runtime.now();
        let is_old = |(_, since): &(Connection, Instant)| now.duration_since(*since) > MAX_IDLE;
        loop {
            let mut idle = self.idle.lock();
            let old = idle.iter().take_while(|entry| is_old(entry)).count();
            let (expired, newest) = (idle.drain(..old).collect::<Vec<_>>(), idle.pop_back());
            drop(idle);
            drop(expired);
            let (mut connection, _) = newest?;
            if connection.is_usable() {
                return Some(connection);
            }
        }
    }

    async fn connect(&self) -> Result<Connection, Unanswered> {
        let open = Connection::open(&self.runtime, &self.target, self.tls.as_ref());
        let outcome = self.runtime.timeout(self.connect_timeout, open).await;
        let outcome = outcome.unwrap_or_else(|| Err(self.target.timed_out(self.connect_timeout)));
        outcome.map_err(Unanswered::NotSent)
    }

    /// Ends every request, and drops every connection.
    pub(super) fn close(&self) {
        self.closed.set();
        self.permits.close();
        let _idle = std::mem::take(&mut *self.idle.lock());
    }
}

fn headers(config: &HttpConfig) -> Result<HeaderMap, LinkError> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(OCTET_STREAM));
    headers.insert(ACCEPT, HeaderValue::from_static(OCTET_STREAM));
    if let Some(token) = &config.token {
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.expose()))
            .map_err(|_| LinkError::invalid("the token has a line break or a control character"))?;
        bearer.set_sensitive(true);
        headers.insert(AUTHORIZATION, bearer);
    }
    if let Some(own) = &config.own_callback_url {
        let url = HeaderValue::try_from(own.url().as_str()).map_err(LinkError::invalid)?;
        headers.insert(CALLBACK_URL, url);
    }
    Ok(headers)
}
