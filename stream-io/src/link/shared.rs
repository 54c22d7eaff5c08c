use std::{any::Any, fmt, sync::Arc};

use futures_util::future::BoxFuture;
use ilpv4_packet::{Prepare, Reply};

use super::{Incoming, Link, SendError};

/// Any [`Link`], with its type erased. Clones use the same link.
#[derive(Clone)]
pub struct SharedLink(Arc<dyn ErasedLink>);

impl SharedLink {
    /// Erases the type of `link`.
    pub fn new(link: impl Link) -> Self {
        match (&link as &dyn Any).downcast_ref::<Self>() {
            Some(shared) => shared.clone(),
            None => Self(Arc::new(link)),
        }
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
        self.0.boxed_receive()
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
    fn boxed_receive(&self) -> BoxFuture<'_, Option<Incoming>>;
    fn is_shareable(&self) -> bool;
    fn carries(&self) -> bool;
    fn boxed_reconnected(&self, seen: u64) -> BoxFuture<'_, u64>;
    fn boxed_ready(&self) -> BoxFuture<'_, ()>;
    fn boxed_flush(&self) -> BoxFuture<'_, ()>;
    fn boxed_close(&self) -> BoxFuture<'_, ()>;
}

impl<L: Link> ErasedLink for L {
    fn boxed_send(&self, prepare: Prepare) -> BoxFuture<'_, Result<Reply, SendError>> {
        Box::pin(self.send(prepare))
    }

    fn receives(&self) -> bool {
        self.can_receive()
    }

    fn boxed_receive(&self) -> BoxFuture<'_, Option<Incoming>> {
        Box::pin(self.receive())
    }

    fn is_shareable(&self) -> bool {
        self.may_be_shared()
    }

    fn carries(&self) -> bool {
        self.is_up()
    }

    fn boxed_reconnected(&self, seen: u64) -> BoxFuture<'_, u64> {
        Box::pin(self.reconnected(seen))
    }

    fn boxed_ready(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.ready())
    }

    fn boxed_flush(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.flush())
    }

    fn boxed_close(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.close())
    }
}
