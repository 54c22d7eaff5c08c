use std::{
    any::Any,
    fmt,
    net::SocketAddr,
    sync::{Arc, Weak},
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};
use ilpv4_packet::{Prepare, Reply};
use parking_lot::Mutex;

use super::{Incoming, Link, SendError, incoming::Origin};
use crate::wait::repeat;

/// Any [`Link`], with its type erased. Clones use the same link.
#[derive(Clone)]
pub struct SharedLink(Arc<dyn ErasedLink>, Option<SocketAddr>);

impl SharedLink {
    /// Erases the type of `link`.
    pub fn new(link: impl Link) -> Self {
        match (&link as &dyn Any).downcast_ref::<Self>() {
            Some(shared) => shared.clone(),
            None => Self::listening_on(None, link),
        }
    }

    /// Where a link from [`LinkConfig::open`](super::LinkConfig::open) listens, if it does, with the
    /// port that was picked if 0 was asked for.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.1
    }

    /// All that [`receive`](Link::receive) gives, with no allocation for each.
    pub(crate) fn incoming(&self) -> BoxStream<'_, Incoming> {
        self.0.boxed_incoming()
    }

    pub(super) fn listening_on(address: Option<SocketAddr>, link: impl Link) -> Self {
        Self(Arc::new(Erased { link, origins: Mutex::default() }), address)
    }
}

impl Link for SharedLink {
    fn send(&self, prepare: Prepare) -> impl Future<Output = Result<Reply, SendError>> + Send {
        self.0.boxed_send(prepare)
    }

    fn can_receive(&self) -> bool {
        self.0.receives()
    }

    fn receive(&self) -> impl Future<Output = Option<Incoming>> + Send {
        self.incoming().into_future().map(|(next, _)| next)
    }

    fn may_be_shared(&self) -> bool {
        self.0.is_shareable()
    }

    fn is_up(&self) -> bool {
        self.0.carries()
    }

    fn reconnected(&self, seen: u64) -> impl Future<Output = u64> + Send {
        self.0.boxed_reconnected(seen)
    }

    fn ready(&self) -> impl Future<Output = ()> + Send {
        self.0.boxed_ready()
    }

    fn flush(&self) -> impl Future<Output = ()> + Send {
        self.0.boxed_flush()
    }

    fn close(&self) -> impl Future<Output = ()> + Send {
        self.0.boxed_close()
    }
}

impl fmt::Debug for SharedLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedLink").finish_non_exhaustive()
    }
}

trait ErasedLink: Send + Sync {
    fn boxed_send(&self, prepare: Prepare) -> BoxFuture<'_, Result<Reply, SendError>>;
    fn receives(&self) -> bool;
    fn boxed_incoming(&self) -> BoxStream<'_, Incoming>;
    fn is_shareable(&self) -> bool;
    fn carries(&self) -> bool;
    fn boxed_reconnected(&self, seen: u64) -> BoxFuture<'_, u64>;
    fn boxed_ready(&self) -> BoxFuture<'_, ()>;
    fn boxed_flush(&self) -> BoxFuture<'_, ()>;
    fn boxed_close(&self) -> BoxFuture<'_, ()>;
}

struct Erased<L> {
    link: L,
    /// The links that Prepares have come by. `link` may wrap them and not pass `flush` on.
    origins: Mutex<Vec<Weak<dyn Origin>>>,
}

impl<L> Erased<L> {
    fn note_origin(&self, incoming: &Incoming) {
        let Some(origin) = incoming.origin() else { return };
        let mut origins = self.origins.lock();
        if !origins.iter().any(|known| std::ptr::addr_eq(known.as_ptr(), Arc::as_ptr(origin))) {
            origins.retain(|known| known.strong_count() > 0);
            origins.push(Arc::downgrade(origin));
        }
    }
}

impl<L: Link> ErasedLink for Erased<L> {
    fn boxed_send(&self, prepare: Prepare) -> BoxFuture<'_, Result<Reply, SendError>> {
        Box::pin(self.link.send(prepare))
    }

    fn receives(&self) -> bool {
        self.link.can_receive()
    }

    fn boxed_incoming(&self) -> BoxStream<'_, Incoming> {
        Box::pin(repeat(|| self.link.receive()).inspect(|next| self.note_origin(next)))
    }

    fn is_shareable(&self) -> bool {
        self.link.may_be_shared()
    }

    fn carries(&self) -> bool {
        self.link.is_up()
    }

    fn boxed_reconnected(&self, seen: u64) -> BoxFuture<'_, u64> {
        Box::pin(self.link.reconnected(seen))
    }

    fn boxed_ready(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.link.ready())
    }

    fn boxed_flush(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.link.flush().await;
            let origins: Vec<_> = self.origins.lock().iter().filter_map(Weak::upgrade).collect();
            for origin in origins {
                origin.flush_replies().await;
            }
        })
    }

    fn boxed_close(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.link.close())
    }
}
