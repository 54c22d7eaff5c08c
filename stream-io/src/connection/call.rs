use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_channel::oneshot;
use ilp_stream_core::{self as core, CallId, Error as StreamError, Report};

use super::Shared;
use crate::{Error, runtime::BoxFuture};

/// A [`pay`](crate::Stream::pay), a [`charge`](crate::Stream::charge) or a [`debit`](crate::Stream::debit), which is under way
/// whether or not this is polled. Await it for the money of this call alone.
///
/// Dropping it withdraws what is left. Packets in flight are still booked in the stream's totals.
#[must_use = "dropping a call withdraws it"]
pub struct Call {
    shared: Arc<Shared>,
    /// `None` once there is nothing to withdraw.
    id: Option<CallId>,
    ending: BoxFuture<Result<Report, Error>>,
}

impl Call {
    pub(super) fn start(
        shared: &Arc<Shared>,
        command: impl FnOnce(&mut core::Connection) -> Result<CallId, StreamError>,
    ) -> Self {
        let (sender, receiver) = oneshot::channel();
        let started = shared.update(|state, _| {
            command(&mut state.core).inspect(|&id| drop(state.calls.insert(id, sender)))
        });
        let (id, connection) = (started.as_ref().ok().copied(), shared.clone());
        let ending = async move {
            started?;
            let report = receiver.await.map_err(|_| StreamError::Closed)?;
            // The program may exit as soon as it has been paid, so its Fulfills must be out first.
            if report.totals().received > 0 {
                connection.flush_replies().await;
            }
            Error::unless_complete(report)
        };
        Self { shared: shared.clone(), id, ending: Box::pin(ending) }
    }

    /// Withdraws what is left. Awaiting the call then gives its totals, once its packets are answered.
    pub fn cancel(&mut self) {
        if let Some(id) = self.id.take() {
            self.shared.update(|state, _| state.core.cancel(id));
        }
    }

    /// Cancels the call after `limit`. Unlike a runtime's timeout, this still gives its totals.
    /// Dropping the future withdraws the call.
    ///
    /// # Errors
    ///
    /// Those of the call itself, and [`Error::Incomplete`] with
    /// [`TimedOut`](StreamError::TimedOut) if the time ran out first.
    pub async fn timeout(mut self, limit: Duration) -> Result<Report, Error> {
        let runtime = self.shared.node.runtime.clone();
        if let Some(ending) = runtime.timeout(limit, &mut self).await {
            return ending;
        }
        if let Some(id) = self.id.take() {
            self.shared.update(|state, _| state.core.time_out(id));
        }
        self.await
    }
}

impl Future for Call {
    type Output = Result<Report, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let ending = std::task::ready!(self.ending.as_mut().poll(cx));
        self.id = None;
        Poll::Ready(ending)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("id", &self.id).finish_non_exhaustive()
    }
}
