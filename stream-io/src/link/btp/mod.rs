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
use futures_util::{TryFutureExt, future::BoxFuture};
use ilpv4_packet::{Prepare, Reply, ildcp};
pub use listener::{BtpListener, BtpListenerConfig, BtpLogin};
use queues::{Owner, Queues, Sharing};

use super::{BtpConfig, Incoming, Link, LinkError, SendError, incoming::Origin};
use crate::Runtime;

/// A BTP link: a client that reconnects by itself, or one socket of a [`BtpListener`].
///
/// Clones use the same link. Dropping the last one closes it in the background.
///
/// Await [`close`](Link::close) before the program exits, so that the last Fulfills reach the peer.
/// When a socket breaks, the Prepares that came on it and were not yet received are dropped, and
/// replies to the others count as not sent.
///
/// Prepares and replies are told apart by their ILP type, since interledger-rs swaps the BTP types.
/// Other subprotocols get an empty Response, a Transfer gets an Error, and a message that is not
/// BTP is ignored. The `tungstenite` crate logs whole messages and the URL's path at `trace` level,
/// but never sees the login.
///
/// # Processes that share a token
///
/// moneyd and `ilp-stream net` copy every message to all the sockets of a token, and keep the first
/// answer. A link that was given a token therefore counts as shared. It draws its request ids at
/// random, so that it can pass over the replies to others. Its client also [holds
/// back](crate::sans_io::RejectHold) each Reject that could beat another process's Fulfill. A close
/// waits up to 2 s for those, and never sends the rest. These risks remain:
///
/// - Receivers with one token and one secret must be stateless and use one ledger. Otherwise each
///   credits every packet, and only one is paid.
/// - A Fulfill that takes over 2 s can still lose to another receiver's Reject. Its booking stands,
///   so reconcile it.
/// - Other programs do not wait, and neither does code that uses a [`Link`] directly.
/// - Ids have 32 bits, so a Reject that is meant for another process can be believed by chance. At
///   high volume, give each payer its own token.
/// - A process that only sends hides that the receiver is down, so its senders time out.
///
/// # Limits
///
/// The buffers of one link stay within 64 MiB.
///
/// | Limit | Value | Past it |
/// |---|---|---|
/// | The pause before reconnecting, less up to half as jitter | 100 ms, doubling to 5 s | It stays at 5 s |
/// | An incoming message | 64 KiB | The socket is cut |
/// | An outgoing packet | 43,022 bytes | A Prepare is refused, and a reply is replaced by T00 |
/// | Queued Prepares | 256 KiB | `ready` waits, and past 12 MiB they are not sent |
/// | Prepares that await a reply | 65,536 | They are not sent |
/// | Prepares that wait to be received | 4,096, or 1 MiB | Reading pauses, for 1 s at most |
/// | The same | 8,192, or 12 MiB | They get T99, or no answer on a shared link |
/// | Replies that the peer has not read | 32 MiB | The socket is cut |
/// | Rejects that are held back | 4 MiB | The first is sent early, or never on a shared link |
/// | The time to close | 3 s | The socket is dropped |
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
    fn send(&self, prepare: Prepare) -> impl Future<Output = Result<Reply, SendError>> + Send {
        let asks_for_account = ildcp::is_request(&prepare);
        self.queues().send(prepare).inspect_ok(move |reply| {
            if asks_for_account {
                self.0.1.start(self.queues(), reply);
            }
        })
    }

    fn can_receive(&self) -> bool {
        true
    }

    fn receive(&self) -> impl Future<Output = Option<Incoming>> + Send {
        self.queues().receive()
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
