//! POSTs to one URL, a bounded number at a time.

use std::{pin::pin, sync::Arc, time::Instant};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method, Request,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE},
};
use tokio::sync::Semaphore;

use super::{
    CALLBACK_URL, HttpConfig, OCTET_STREAM, REQUEST_ID, auth::Credential, connections::Connections,
    pause::Pause,
};
use crate::{
    Runtime,
    link::{LinkError, LinkErrorKind},
    net::{
        http_client::{self, Answered, Unanswered},
        target::Target,
    },
    wait::Latch,
};

/// What a pool posts, which decides what a peer's `Retry-After` does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Posts {
    /// None leaves during a pause.
    Prepares,
    /// The caller weighs a pause against the reply's expiry.
    Replies,
}

pub(super) struct Pool {
    runtime: Arc<dyn Runtime>,
    pub(super) target: Target,
    posts: Posts,
    template: Request<()>,
    credential: Credential,
    /// Each request under way holds one. This semaphore is fair, and needs no tokio runtime.
    permits: Semaphore,
    connections: Connections,
    pause: Pause,
    closed: Latch,
}

impl Pool {
    /// The pool of a link that has a URL to send to.
    pub(super) async fn for_prepares(
        runtime: &Arc<dyn Runtime>,
        config: &HttpConfig,
    ) -> Result<Option<Self>, LinkError> {
        let Some(target) = &config.target else { return Ok(None) };
        Self::new(runtime, target, Posts::Prepares, config).await.map(Some)
    }

    pub(super) async fn new(
        runtime: &Arc<dyn Runtime>,
        target: &Target,
        posts: Posts,
        config: &HttpConfig,
    ) -> Result<Self, LinkError> {
        target.check_features()?;
        if !(1..=usize::from(u16::MAX)).contains(&config.max_connections) {
            return Err(LinkError::invalid("max_connections must be from 1 to 65535"));
        }
        let credential = Credential::new(config)?;
        let target = &match credential {
            Credential::None => target.clone(),
            _ => target.for_token(config.allows_cleartext),
        };
        // Each connection is judged as it is made. But a callback URL that can never be used must
        // show before money is taken whose Fulfill could not be delivered.
        if let Some(Err(error)) =
            runtime.timeout(config.connect_timeout, target.routes(runtime)).await
            && !error.is_retryable()
        {
            return Err(error);
        }
        Ok(Self {
            runtime: runtime.clone(),
            target: target.clone(),
            posts,
            template: http_client::request(Method::POST, target, headers(config)?)?.map(drop),
            credential,
            permits: Semaphore::new(config.max_connections),
            connections: Connections::new(runtime, target, config),
            pause: Pause::default(),
            closed: Latch::default(),
        })
    }

    /// Waits until a request could leave, or the pool has closed.
    pub(super) async fn ready(&self) {
        while self.permits.acquire().await.is_ok()
            && let Some(end) = self.pause_end()
        {
            self.closed.unless_set(self.runtime.sleep_until(end)).await;
        }
    }

    /// The time before which the peer wants no request.
    pub(super) fn pause_end(&self) -> Option<Instant> {
        self.pause.end(&self.runtime)
    }

    /// Posts `packet`. It goes out again only on proof that it was not taken.
    pub(super) async fn post(
        &self,
        packet: Bytes,
        request_id: Option<&HeaderValue>,
    ) -> Result<Answered, Unanswered> {
        let closed = || Unanswered::NotSent(LinkError::closed());
        let mut permit = Some(self.permits.acquire().await.map_err(|_| closed())?);
        loop {
            self.check_pause()?;
            let mut carrier = match self.connections.existing() {
                Some(carrier) => carrier,
                None => {
                    let dialed = self.closed.unless_set(Box::pin(self.connections.dial())).await;
                    let carrier = dialed.ok_or_else(closed)?.map_err(Unanswered::NotSent)?;
                    self.check_pause()?;
                    carrier
                }
            };
            let mut request = self.template.clone().map(|()| packet.clone());
            let headers = request.headers_mut();
            headers.extend(self.credential.header(&self.runtime).map(|it| (AUTHORIZATION, it)));
            headers.extend(request_id.map(|id| (REQUEST_ID, id.clone())));
            let exchange = async {
                let unresponsive = carrier.unresponsive();
                let mut exchange = pin!(carrier.exchange(&self.target, request));
                if let Some(unresponsive) = unresponsive {
                    match unresponsive.unless_set(&mut exchange).await {
                        Some(outcome) => return outcome,
                        // Otherwise one dead connection could keep every permit from those that work.
                        None => drop(permit.take()),
                    }
                }
                exchange.await
            };
            match self.closed.unless_set(exchange).await {
                None => return Err(Unanswered::Lost(LinkError::closed())),
                Some(Err(Unanswered::NotSent(_))) if carrier.was_stale() => {}
                Some(Err(unanswered)) => return Err(unanswered),
                Some(Ok(response)) => {
                    self.pause.note(&self.runtime, &response);
                    if !self.closed.is_set() {
                        self.connections.put_back(carrier, &response);
                    }
                    return Ok(response);
                }
            }
        }
    }

    /// A Prepare fails during a pause. If it waited, it could expire here and count as in doubt.
    fn check_pause(&self) -> Result<(), Unanswered> {
        if self.posts == Posts::Prepares && self.pause_end().is_some() {
            let message = format!("{} is unavailable, and has asked for a pause", self.target);
            return Err(Unanswered::NotSent(LinkError::new(LinkErrorKind::Unavailable, message)));
        }
        Ok(())
    }

    /// Ends every request, and drops every connection.
    pub(super) fn close(&self) {
        self.closed.set();
        self.permits.close();
        self.connections.clear();
    }
}

fn headers(config: &HttpConfig) -> Result<HeaderMap, LinkError> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, OCTET_STREAM);
    headers.insert(ACCEPT, OCTET_STREAM);
    if let Some(own) = &config.own_callback_url {
        let url = HeaderValue::try_from(own.url().as_str()).map_err(LinkError::invalid)?;
        headers.insert(CALLBACK_URL, url);
    }
    Ok(headers)
}
