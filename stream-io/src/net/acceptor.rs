//! The accept loop of every listener.

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::{AbortHandle, Abortable};
use parking_lot::Mutex;

use super::tls::{self, Alpn, TlsServerConfig};
use crate::{
    Runtime,
    error::{LinkError, LinkErrorKind},
    runtime::{Listener, Socket},
    wait::{Latch, yield_once},
};

/// The default time for an HTTP client to send a request's head, and again its body.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// The default time for which a peer may keep an HTTP connection idle. It outlasts the 60 seconds
/// of common load balancers, since a close that crosses a request leaves that request in doubt.
pub(crate) const PEER_KEEP_ALIVE: Duration = Duration::from_secs(75);

/// The default limit on sockets that have not yet shown a token.
pub(crate) const MAX_STRANGERS: usize = 256;

/// `accept` fails again at once for as long as the process is out of descriptors.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

/// However short of descriptors the process is, this many strangers are let in.
const MIN_STRANGERS: usize = 8;

/// How long a shortage of descriptors lowers the limit on strangers, with one warning.
const SHORTAGE_TIME: Duration = Duration::from_secs(60);

/// A bound port that is not yet being served.
pub(crate) struct Acceptor {
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) local_addr: SocketAddr,
    listener: Box<dyn Listener>,
    tls: Option<TlsServerConfig>,
}

impl Acceptor {
    pub(crate) async fn bind(
        runtime: Arc<dyn Runtime>,
        address: SocketAddr,
        tls: Option<TlsServerConfig>,
        alpn: Alpn,
    ) -> Result<Self, LinkError> {
        let failed = |error: io::Error| {
            let message = format!("cannot listen on {address}: {error}");
            LinkError::new(LinkErrorKind::Listen, message).caused_by(error)
        };
        let listener = runtime.listen(address).await.map_err(failed)?;
        let tls = tls.map(|config| tls::offering(config, alpn));
        Ok(Self { local_addr: listener.local_addr().map_err(failed)?, runtime, listener, tls })
    }

    /// Gives each client a task of its own until `stop` is set, then frees the port.
    ///
    /// Past `max_strangers` the oldest [`Stranger`] is cut off. Refusing the newest would let
    /// silent clients lock everyone else out. If descriptors run out first, strangers give up half
    /// of theirs, so that this listener and the rest of the process can go on.
    pub(crate) async fn run<F>(
        self,
        stop: Latch,
        max_strangers: usize,
        serve: impl Fn(Arrival, Stranger) -> F,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let strangers = Strangers::default();
        let (mut number, mut shortage) = (0, None::<Shortage>);
        while let Some(accepted) = stop.unless_set(self.listener.accept()).await {
            shortage.take_if(|shortage| shortage.ends_at <= self.runtime.now());
            let (socket, peer) = match accepted {
                Ok(client) => client,
                Err(error) if concerns_one_client(&error) => {
                    tracing::debug!(%error, "a client left before it was accepted");
                    yield_once().await;
                    continue;
                }
                Err(error) => {
                    let ends_at = shortage.map(|shortage| shortage.ends_at).unwrap_or_else(|| {
                        tracing::warn!(%error, address = %self.local_addr, "cannot accept connections");
                        self.runtime.deadline_after(SHORTAGE_TIME)
                    });
                    let max_strangers =
                        MIN_STRANGERS.max(strangers.lock().len() / 2).min(max_strangers);
                    shortage = Some(Shortage { max_strangers, ends_at });
                    cut_oldest(&strangers, max_strangers);
                    self.runtime.sleep(PAUSE_AFTER_ERROR).await;
                    continue;
                }
            };
            number += 1;
            let (abort, registration) = AbortHandle::new_pair();
            strangers.lock().insert(number, abort);
            cut_oldest(&strangers, shortage.map_or(max_strangers, |it| it.max_strangers));
            let arrival = Arrival { socket, peer, tls: self.tls.clone() };
            let task = serve(arrival, Stranger { strangers: strangers.clone(), number });
            self.runtime.spawn(Box::pin(async {
                let _ = Abortable::new(task, registration).await;
            }));
            // On one thread, a flood of arrivals would evict clients that never had a turn.
            yield_once().await;
        }
    }
}

/// A spell in which `accept` has failed.
#[derive(Clone, Copy)]
struct Shortage {
    max_strangers: usize,
    ends_at: Instant,
}

fn concerns_one_client(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::ConnectionAborted | io::ErrorKind::ConnectionReset)
}

fn cut_oldest(strangers: &Strangers, keep: usize) {
    loop {
        let mut strangers = strangers.lock();
        let oldest = if strangers.len() > keep.max(1) { strangers.pop_first() } else { None };
        drop(strangers);
        let Some((_, oldest)) = oldest else { return };
        oldest.abort();
    }
}

/// A client that has just connected.
pub(crate) struct Arrival {
    pub(crate) peer: SocketAddr,
    socket: Box<dyn Socket>,
    tls: Option<TlsServerConfig>,
}

impl Arrival {
    /// Runs the TLS handshake, if the listener has a certificate. The caller limits the time.
    pub(crate) async fn handshake(self) -> io::Result<Box<dyn Socket>> {
        match &self.tls {
            Some(config) => tls::accept(config, self.socket).await,
            None => Ok(self.socket),
        }
    }
}

type Strangers = Arc<Mutex<BTreeMap<u64, AbortHandle>>>;

/// While this exists, the client's task may be ended to make room for a newer client.
pub(crate) struct Stranger {
    strangers: Strangers,
    number: u64,
}

impl Drop for Stranger {
    fn drop(&mut self) {
        let _abort = self.strangers.lock().remove(&self.number);
    }
}
