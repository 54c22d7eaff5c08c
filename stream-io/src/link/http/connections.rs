//! The connections to one URL: which one a request takes, and when another is opened.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::Request;
use ilpv4_packet::MAX_INCOMING_PACKET_LEN;
use parking_lot::Mutex;

use crate::{
    Runtime,
    link::{HttpConfig, HttpVersion, LinkError},
    net::{
        http_client::{self, Answered, Unanswered},
        http2_client::{self, Slot},
        target::Target,
        tls::{Alpn, TlsClientConfig},
    },
    wait::Latch,
};

pub(super) struct Connections {
    runtime: Arc<dyn Runtime>,
    target: Target,
    tls: Option<TlsClientConfig>,
    version: HttpVersion,
    connect_timeout: Duration,
    /// HTTP/1.1 connections, each with the time until which it may be used. The newest is last.
    idle: Mutex<VecDeque<(http_client::Connection, Instant)>>,
    shared: http2_client::Connections,
    /// Whether the next connection is likely to be HTTP/2, and so to serve all who wait for one.
    expects_http2: AtomicBool,
    /// Held while such a connection is opened. It keeps the last failure.
    dialing: tokio::sync::Mutex<Option<LinkError>>,
    failed_dials: AtomicU64,
}

/// What carries one request.
pub(super) struct Carrier {
    kind: CarrierKind,
    is_reused: bool,
}

enum CarrierKind {
    Http1(http_client::Connection),
    Http2(Slot),
}

impl Connections {
    pub(super) fn new(runtime: &Arc<dyn Runtime>, target: &Target, config: &HttpConfig) -> Self {
        Self {
            runtime: runtime.clone(),
            target: target.clone(),
            tls: config.tls.clone(),
            version: config.version,
            connect_timeout: config.connect_timeout,
            idle: Mutex::default(),
            shared: http2_client::Connections::default(),
            expects_http2: (config.version == HttpVersion::Http2).into(),
            dialing: tokio::sync::Mutex::default(),
            failed_dials: AtomicU64::default(),
        }
    }

    pub(super) fn existing(&self) -> Option<Carrier> {
        let now = self.runtime.now();
        let kind = (self.shared.slot(now).map(CarrierKind::Http2))
            .or_else(|| self.take_idle(now).map(CarrierKind::Http1))?;
        Some(Carrier { kind, is_reused: true })
    }

    fn take_idle(&self, now: Instant) -> Option<http_client::Connection> {
        loop {
            let mut idle = self.idle.lock();
            let old = idle.iter().take_while(|(_, until)| *until < now).count();
            let (expired, newest) = (idle.drain(..old).collect::<Vec<_>>(), idle.pop_back());
            drop(idle);
            drop(expired);
            let (mut connection, until) = newest?;
            if now <= until && connection.is_usable() {
                return Some(connection);
            }
        }
    }

    /// Opens a connection, or shares the outcome of an HTTP/2 one that is being opened.
    pub(super) async fn dial(&self) -> Result<Carrier, LinkError> {
        if !self.expects_http2.load(Relaxed) {
            return self.connect().await;
        }
        let failed_before = self.failed_dials.load(Relaxed);
        let mut last_failure = self.dialing.lock().await;
        if let Some(carrier) = self.existing() {
            return Ok(carrier);
        }
        let has_failed_since = self.failed_dials.load(Relaxed) != failed_before;
        if let Some(failure) = last_failure.as_ref().filter(|_| has_failed_since) {
            return Err(failure.clone());
        }
        if !self.expects_http2.load(Relaxed) {
            drop(last_failure);
            return self.connect().await;
        }
        self.connect().await.inspect_err(|failure| {
            *last_failure = Some(failure.clone());
            self.failed_dials.fetch_add(1, Relaxed);
        })
    }

    async fn connect(&self) -> Result<Carrier, LinkError> {
        let Self { runtime, target, tls, version, .. } = self;
        let alpn: Alpn = match version {
            HttpVersion::Http2 => &[b"h2"],
            HttpVersion::Auto if cfg!(feature = "http2") => &[b"h2", b"http/1.1"],
            _ => &[],
        };
        let open = Box::pin(async {
            let (socket, chose_http2) = target.connect(runtime, tls.as_ref(), alpn).await?;
            let is_http2 = chose_http2 || *version == HttpVersion::Http2;
            self.expects_http2.store(is_http2, Relaxed);
            let kind = if is_http2 {
                CarrierKind::Http2(self.shared.open(runtime, target, socket).await?)
            } else {
                CarrierKind::Http1(http_client::Connection::start(target, socket).await?)
            };
            Ok(Carrier { kind, is_reused: false })
        });
        let outcome = runtime.timeout(self.connect_timeout, open).await;
        outcome.unwrap_or_else(|| Err(target.timed_out(self.connect_timeout)))
    }

    /// Keeps the connection on which `response` came, if it can take another request.
    pub(super) fn put_back(&self, carrier: Carrier, response: &Answered) {
        if let CarrierKind::Http1(connection) = carrier.kind
            && response.body().is_ok()
        {
            let until = self.runtime.deadline_after(http_client::max_idle(response.headers()));
            self.idle.lock().push_back((connection, until));
        }
    }

    pub(super) fn clear(&self) {
        self.shared.clear();
        let _idle = std::mem::take(&mut *self.idle.lock());
    }
}

impl Carrier {
    pub(super) async fn exchange(
        &mut self,
        target: &Target,
        request: Request<Bytes>,
    ) -> Result<Answered, Unanswered> {
        match &mut self.kind {
            CarrierKind::Http1(connection) => {
                connection.exchange(target, request, MAX_INCOMING_PACKET_LEN).await
            }
            CarrierKind::Http2(slot) => {
                slot.exchange(target, request, MAX_INCOMING_PACKET_LEN).await
            }
        }
    }

    /// Set once the connection is known to carry nothing. HTTP/1.1 has no way to tell.
    pub(super) fn unresponsive(&self) -> Option<Latch> {
        match &self.kind {
            CarrierKind::Http1(_) => None,
            CarrierKind::Http2(slot) => Some(slot.unresponsive()),
        }
    }

    /// Whether a request was not taken only because an old connection was ending, so that another
    /// connection is worth trying at once.
    pub(super) fn was_stale(&self) -> bool {
        self.is_reused
            && match &self.kind {
                CarrierKind::Http1(_) => true,
                CarrierKind::Http2(slot) => slot.has_ended(),
            }
    }
}
