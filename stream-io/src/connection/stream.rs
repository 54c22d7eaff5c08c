use std::{fmt, sync::Arc, task::Poll};

use event_listener::EventListener;
use ilp_stream_core::{self as core, Error as StreamError, Receipt, StreamId, Totals};
use parking_lot::Mutex;

use super::{Call, Connection, shared::Watch};
use crate::{Error, runtime::BoxFuture, wait};

/// Money that moved on a [`Stream`] since its last such event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MoneyEvent {
    /// This much arrived.
    Received(u64),
    /// This much was paid.
    Sent(u64),
    /// The allowance could not be sent, and was withdrawn.
    AllowanceFailed(StreamError),
}

/// Money and ordered bytes, in both directions. Amounts are in base units of the local asset.
///
/// Clones refer to the same stream, so one task can read while another writes or pays. Dropping
/// the last clone closes the stream in the background, as [`close`](Self::close) does.
///
/// It implements the `futures-io` traits, and tokio's with the tokio adapter. Closing or shutting
/// it down through them ends both directions: STREAM peers have no half-close.
pub struct Stream {
    pub(super) inner: Arc<Inner>,
    pub(super) read_listener: Option<EventListener>,
    pub(super) write_listener: Option<EventListener>,
    /// The last step of `poll_close`. The lock only keeps the stream `Sync`.
    pub(super) flushing: Mutex<Option<BoxFuture<()>>>,
}

pub(super) struct Inner {
    connection: Connection,
    id: StreamId,
    pub(super) watch: Arc<Watch>,
    /// What `next_money` has reported as received and as sent.
    reported: Mutex<(u64, u64)>,
}

impl Inner {
    pub(super) fn command<T>(
        &self,
        command: impl FnOnce(&mut core::Connection, StreamId) -> T,
    ) -> T {
        self.connection.shared().update(|state, _| command(&mut state.core, self.id))
    }

    pub(super) fn inspect<T>(&self, look: impl FnOnce(&core::Connection, StreamId) -> T) -> T {
        look(&self.connection.shared().state.lock().core, self.id)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.connection.shared().update(|state, _| {
            state.watches.remove(&self.id);
            state.core.release_stream(self.id);
        });
    }
}

impl Stream {
    pub(super) fn new(connection: Connection, id: StreamId) -> Self {
        let watch = Arc::new(Watch::default());
        connection.shared().state.lock().watches.insert(id, watch.clone());
        let inner = Arc::new(Inner { connection, id, watch, reported: Mutex::default() });
        Self { inner, read_listener: None, write_listener: None, flushing: Mutex::default() }
    }

    /// Its number on the connection.
    pub fn id(&self) -> StreamId {
        self.inner.id
    }

    /// Its connection, for opening and accepting more streams.
    pub fn connection(&self) -> &Connection {
        &self.inner.connection
    }

    /// Sends `amount` more, whatever came before. Pays are served in order, before the allowance.
    /// It fails if the peer makes no room for the stall timeout.
    pub fn pay(&self, amount: u64) -> Call {
        Call::start(self.connection().shared(), |core| core.pay(self.id(), amount))
    }

    /// Adds `amount` to the allowance, which leaves as the peer makes room by charging.
    pub fn pay_up_to(&self, amount: u64) -> Result<(), Error> {
        Ok(self.inner.command(|core, id| core.pay_up_to(id, amount))?)
    }

    /// Makes room for `amount` more, and waits until that has arrived and its Fulfills have been
    /// written to the link. Nothing forces a peer to pay, so consider [`Call::timeout`].
    pub fn charge(&self, amount: u64) -> Call {
        Call::start(self.connection().shared(), |core| core.charge(self.id(), amount))
    }

    /// Makes room for `amount` more.
    pub fn charge_up_to(&self, amount: u64) -> Result<(), Error> {
        Ok(self.inner.command(|core, id| core.charge_up_to(id, amount))?)
    }

    /// Sets the allowance so that the stream sends `total` in all. Queued pays count towards it,
    /// and go ahead even if they exceed it.
    pub fn set_send_max(&self, total: u64) -> Result<(), Error> {
        Ok(self.inner.command(|core, id| core.set_send_max(id, total))?)
    }

    /// Sets the most that the stream receives in all. It cannot be lowered.
    pub fn set_receive_max(&self, total: u64) -> Result<(), Error> {
        Ok(self.inner.command(|core, id| core.set_receive_max(id, total))?)
    }

    /// Sets [`Config::receive_overshoot`](crate::Config::receive_overshoot) for this stream.
    pub fn set_receive_overshoot(&self, amount: u64) -> Result<(), Error> {
        Ok(self.inner.command(|core, id| core.set_receive_overshoot(id, amount))?)
    }

    /// Its money so far. It stays readable after any close.
    pub fn totals(&self) -> Totals {
        self.inner.inspect(|core, id| core.stream_totals(id)).unwrap_or_default()
    }

    /// Received less sent.
    pub fn balance(&self) -> i128 {
        self.totals().balance()
    }

    /// The receipt with the highest total that the peer has sent.
    pub fn receipt(&self) -> Option<Receipt> {
        self.inner.inspect(|core, id| core.receipt(id).copied())
    }

    /// Waits for money to move. The totals already include it. `None` means that the stream has
    /// closed and all its money has been reported. Cancel safe.
    pub async fn next_money(&self) -> Option<MoneyEvent> {
        self.wait(|| {
            let (received, sent) = &mut *self.inner.reported.lock();
            let (outcome, totals) =
                (self.inner.inspect(|core, id| core.stream_outcome(id)), self.totals());
            if totals.received > *received {
                Poll::Ready(Some(MoneyEvent::Received(
                    totals.received - std::mem::replace(received, totals.received),
                )))
            } else if totals.sent > *sent {
                Poll::Ready(Some(MoneyEvent::Sent(
                    totals.sent - std::mem::replace(sent, totals.sent),
                )))
            } else if let Some(error) = self.inner.watch.allowance_failure.lock().take() {
                Poll::Ready(Some(MoneyEvent::AllowanceFailed(*error)))
            } else {
                outcome.map(|_| None)
            }
        })
        .await
    }

    /// Reads some bytes. Zero is a normal close. Bytes that arrived stay readable after any close.
    /// Cancel safe.
    pub async fn read(&self, buffer: &mut [u8]) -> Result<usize, Error> {
        Ok(self.wait(|| self.inner.command(|core, id| core.read(id, buffer))).await?)
    }

    /// Queues some of `bytes`, waiting while the send buffer is full. Cancel safe.
    pub async fn write(&self, bytes: &[u8]) -> Result<usize, Error> {
        Ok(self.wait(|| self.inner.command(|core, id| core.write(id, bytes))).await?)
    }

    /// Queues all of `bytes`. Not cancel safe: a part of them may have been queued.
    pub async fn write_all(&self, mut bytes: &[u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            bytes = &bytes[self.write(bytes).await?..];
        }
        Ok(())
    }

    /// Waits until the peer has acknowledged every byte. Cancel safe.
    pub async fn flush(&self) -> Result<(), Error> {
        Ok(self.wait(|| self.inner.inspect(|core, id| core.flush(id))).await?)
    }

    /// Closes both directions, after the queued pays, the written bytes and as much of the allowance
    /// as the peer has room for. That starts at once; the future waits as
    /// [`closed`](Self::closed) does. Cancel safe.
    pub fn close(&self) -> impl Future<Output = Result<Totals, Error>> + Send + '_ {
        self.inner.command(core::Connection::close_stream);
        self.closed()
    }

    /// Closes both directions now, and drops what is unsent. The peer gets an error with `reason`.
    pub fn abort(&self, reason: &str) {
        self.inner.command(|core, id| core.abort_stream(id, reason));
    }

    /// Waits until the stream has closed and the link has written its replies. It fails if the
    /// close was not normal, or written bytes were never acknowledged. Cancel safe.
    pub async fn closed(&self) -> Result<Totals, Error> {
        let outcome = self.wait(|| self.inner.inspect(|core, id| core.stream_outcome(id))).await;
        self.connection().shared().flush_replies().await;
        Ok(outcome.map(|()| self.totals())?)
    }

    async fn wait<T>(&self, attempt: impl FnMut() -> Poll<T>) -> T {
        wait::until(&self.inner.watch.changed, attempt).await
    }
}

impl Clone for Stream {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            read_listener: None,
            write_listener: None,
            flushing: Mutex::default(),
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream")
            .field("id", &self.id())
            .field("totals", &self.totals())
            .finish_non_exhaustive()
    }
}
