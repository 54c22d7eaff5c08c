//! BTP 2.0 over WebSocket (RFC 23).
//!
//! Handles and the socket's one task meet in `queues`. `session` moves batches between those and
//! the socket, and `client` and `listener` supply sockets that are logged in.

mod client;
mod listener;
mod queues;
mod requests;
mod session;
mod wire;

use std::{fmt, sync::Arc};

pub use client::BtpConfig;
use ilpv4_packet::{Prepare, Reply};
pub use listener::{BtpListener, BtpListenerConfig, BtpLogin};
use queues::{Owner, Queues};

use super::{Incoming, Link, LinkError, SendError};
use crate::Runtime;

/// A BTP link: a client that reconnects by itself, or one socket of a [`BtpListener`].
///
/// Clones use the same link. Dropping the last one closes it in the background.
#[derive(Clone)]
pub struct BtpLink(Arc<Handle>);

struct Handle(Arc<Queues>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.begin_close();
    }
}

impl BtpLink {
    /// Connects and logs in, once. From then on a broken socket is replaced, with backoff, until
    /// the link is closed; meanwhile [`send`](Link::send) fails at once and says why.
    ///
    /// Cancel safe: dropping the future drops the socket.
    pub async fn connect(runtime: Arc<dyn Runtime>, config: BtpConfig) -> Result<Self, LinkError> {
        let socket = config.log_in(&runtime).await?;
        let (link, owner) = Self::new();
        runtime.spawn(Box::pin(config.stay_connected(runtime.clone(), socket, owner)));
        Ok(link)
    }

    fn new() -> (Self, Owner) {
        let owner = Owner::new();
        (Self(Arc::new(Handle(Arc::clone(&owner)))), owner)
    }

    fn queues(&self) -> &Arc<Queues> {
        &self.0.0
    }
}

impl Link for BtpLink {
    fn send(&self, prepare: Prepare) -> impl Future<Output = Result<Reply, SendError>> + Send {
        self.queues().send(prepare)
    }

    fn can_receive(&self) -> bool {
        true
    }

    fn receive(&self) -> impl Future<Output = Option<Incoming>> + Send {
        self.queues().receive()
    }

    fn ready(&self) -> impl Future<Output = ()> + Send {
        self.queues().ready()
    }

    fn flush(&self) -> impl Future<Output = ()> + Send {
        self.queues().flush()
    }

    async fn close(&self) {
        self.queues().begin_close();
        self.queues().ended.wait().await;
    }
}

impl fmt::Debug for BtpLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BtpLink").finish_non_exhaustive()
    }
}
