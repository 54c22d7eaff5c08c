//! BTP 2.0 over WebSocket (RFC 23).
//!
//! Handles and the socket's one task meet in `queues`. `session` moves batches between those and
//! the socket, and `client` and `listener` supply sockets that are logged in.

mod account;
mod client;
mod frames;
mod listener;
mod messages;
mod queues;
mod replies;
mod requests;
mod session;

use std::{fmt, sync::Arc};

use account::AccountWatch;
use client::Dialer;
use futures_util::future::BoxFuture;
use ilpv4_packet::{Prepare, Reply, ildcp};
pub use listener::{BtpListener, BtpListenerConfig, BtpLogin};
use queues::{Owner, Queues, Sharing};

use super::{BtpConfig, Incoming, Link, LinkError, SendError, incoming::Origin};
use crate::Runtime;

/// A BTP link: a client that reconnects by itself, or one socket of a [`BtpListener`].
///
/// Clones use the same link. Dropping the last one closes it in the background.
#[derive(Clone)]
pub struct BtpLink(Arc<Handle>);

struct Handle(Arc<Queues>, Arc<AccountWatch>);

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
    ///
    /// # Errors
    ///
    /// [`Unreachable`](crate::link::LinkErrorKind::Unreachable),
    /// [`TimedOut`](crate::link::LinkErrorKind::TimedOut),
    /// [`Disconnected`](crate::link::LinkErrorKind::Disconnected) or
    /// [`Unavailable`](crate::link::LinkErrorKind::Unavailable) if a later try could succeed.
    /// Otherwise [`TokenRefused`](crate::link::LinkErrorKind::TokenRefused),
    /// [`AddressNotAllowed`](crate::link::LinkErrorKind::AddressNotAllowed),
    /// [`UntrustedCertificate`](crate::link::LinkErrorKind::UntrustedCertificate) or
    /// [`Protocol`](crate::link::LinkErrorKind::Protocol), say.
    pub async fn connect(runtime: Arc<dyn Runtime>, config: BtpConfig) -> Result<Self, LinkError> {
        let sharing = if config.token.is_some() { Sharing::Possible } else { Sharing::Alone };
        let dialer = Dialer::new(config);
        let socket = dialer.log_in(&runtime).await?;
        let (link, owner) = Self::new(runtime.clone(), sharing);
        runtime.spawn(Box::pin(dialer.stay_connected(runtime.clone(), socket, owner)));
        Ok(link)
    }

    #[cfg(feature = "connector")]
    pub(super) fn copy_replies_to(&self, other: &Self) {
        self.queues().copy_replies_to(other.queues());
    }

    fn new(runtime: Arc<dyn Runtime>, sharing: Sharing) -> (Self, Owner) {
        let owner = Owner::new(runtime, sharing);
        (Self(Arc::new(Handle(Arc::clone(&owner), Arc::default()))), owner)
    }

    fn queues(&self) -> &Arc<Queues> {
        &self.0.0
    }
}

impl Link for BtpLink {
    async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        let asks_for_account = ildcp::is_request(&prepare);
        let reply = self.queues().send(prepare).await?;
        if asks_for_account {
            self.0.1.start(self.queues(), &reply);
        }
        Ok(reply)
    }

    fn can_receive(&self) -> bool {
        true
    }

    async fn receive(&self) -> Option<Incoming> {
        self.queues().inbox.next().await
    }

    fn may_be_shared(&self) -> bool {
        self.queues().is_shared()
    }

    fn is_up(&self) -> bool {
        self.queues().is_up()
    }

    fn reconnected(&self, seen: u64) -> impl Future<Output = u64> + Send {
        self.0.1.leave_to_caller();
        self.queues().reconnected(seen)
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

impl Origin for Queues {
    fn is_shared(&self) -> bool {
        self.sharing == Sharing::Possible
    }

    fn flush_replies(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.flush())
    }
}

impl fmt::Debug for BtpLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BtpLink").finish_non_exhaustive()
    }
}
