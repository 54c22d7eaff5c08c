use std::{fmt, sync::Arc, task::Poll};

use event_listener::EventListener;
use ilp_stream_core::{self as core, Error as StreamError, Receipt, Stats, StreamId, Totals};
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
    /// The peer has room for this much more, in its units, and no packet of the allowance fits in it.
    /// The allowance stays, and goes on if the room grows.
    RoomUnfillable(u64),
}

/// Money and ordered bytes, in both directions. Amounts are in base units of the local asset.
///
/// Clones refer to the same stream, so one task can read while another writes or pays. Dropping
/// the last clone closes the stream in the background, as [`close`](Self::close) does.
///
/// It implements the `futures-io` traits, and tokio's with the tokio adapter. Closing or shutting
/// it down through them ends both directions: STREAM peers have no half-close.
///
/// ```
/// # use ilp_stream_io::{Asset, Client, CredentialOptions, link::MemoryLink};
/// # smol::block_on(async {
/// # let (near, far) = MemoryLink::pair();
/// # let builder = |address| Client::builder(ilp_stream_smol::runtime()).account(address, Asset::new("USD", 2));
/// # let alice = builder("test.alice".parse()?).open(near).await?;
/// # let bob = builder("test.bob".parse()?).open(far).await?;
/// # let server = bob.server().listen()?;
/// # let credentials = server.credentials(&CredentialOptions::new())?;
/// let ours = alice.open_connection(&credentials).await?.open_stream().await?;
/// ours.pay_up_to(100)?;
/// ours.write_all(b"?").await?;
///
/// // The receiver takes 30 of the allowance before it answers.
/// let theirs = server.accept().await.unwrap().accept_stream().await.unwrap();
/// theirs.charge(30).await?;
/// theirs.write_all(b"!").await?;
///
/// let mut answer = [0];
/// ours.read(&mut answer).await?;
/// assert_eq!((&answer, ours.close().await?.sent), (b"!", 30));
/// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
/// ```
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
    ///
    /// A stream cannot know what it will be asked to pay, so it probes amounts of up to
    /// 10<sup>12</sup> before its first pay. A pay is planned as a payment is, except against the
    /// peer's limit, which may yet rise.
    ///
    /// # Errors
    ///
    /// Awaiting the call gives [`Error::Incomplete`] if it ended short, with the money that did
    /// move: for [`Stalled`](StreamError::Stalled), [`Rejected`](StreamError::Rejected),
    /// [`RateTooLow`](StreamError::RateTooLow), [`ReceiverLimit`](StreamError::ReceiverLimit) or
    /// [`InDoubt`](StreamError::InDoubt), say. It gives [`Error::Stream`] if it never began: the
    /// stream is closed, [`TooMany`](StreamError::TooMany) pays wait, or the total would
    /// [`Overflow`](StreamError::Overflow).
    pub fn pay(&self, amount: u64) -> Call {
        Call::start(self.connection().shared(), |core| core.pay(self.id(), amount))
    }

    /// Adds `amount` to the allowance, which leaves as the peer makes room by charging.
    ///
    /// It is split so that it fills the room exactly, and never rounds down: a rest that is too
    /// small to meet the floor waits for more.
    ///
    /// # Errors
    ///
    /// [`Closed`](StreamError::Closed) if the stream is closing or has closed, or the error that
    /// ended it. An allowance that fails later is a [`MoneyEvent::AllowanceFailed`].
    pub fn pay_up_to(&self, amount: u64) -> Result<(), Error> {
        Ok(self.inner.command(|core, id| core.pay_up_to(id, amount))?)
    }

    /// Makes room for `amount` more, and waits until that has arrived and its Fulfills have been
    /// written to the link. Nothing forces a peer to pay, so consider [`Call::timeout`].
    ///
    /// Money counts towards charges in their order, whatever this end has paid. A limit can never
    /// be lowered, so a charge that ends early leaves its room for the next one.
    ///
    /// # Errors
    ///
    /// Awaiting the call gives [`Error::Incomplete`], with the money that did arrive, if it was
    /// cancelled, the stream closed first, or the rest is [`Unfillable`](StreamError::Unfillable). It gives [`Error::Stream`] if it never began, as for
    /// [`pay`](Self::pay).
    pub fn charge(&self, amount: u64) -> Call {
        Call::start(self.connection().shared(), |core| core.charge(self.id(), amount))
    }

    /// Takes `amount` of the [prepaid](Self::prepaid) balance, all or nothing. It needs no round trip
    /// if the money is there, and else waits for it. It keeps room open for twice as much again, which
    /// the peer's allowance fills ahead of the next debits.
    ///
    /// If the peer's smallest packet does not fit, as across a connector's fee, it widens that room
    /// up to 1,024 times `amount`.
    ///
    /// # Errors
    ///
    /// Those of [`charge`](Self::charge). A debit that fails has taken nothing.
    pub fn debit(&self, amount: u64) -> Call {
        Call::start(self.connection().shared(), |core| core.debit(self.id(), amount))
    }

    /// What it has received that no charge has counted and no debit has taken.
    pub fn prepaid(&self) -> u64 {
        self.inner.inspect(|core, id| core.prepaid(id)).unwrap_or_default()
    }

    /// Makes room for `amount` more.
    ///
    /// # Errors
    ///
    /// [`Closed`](StreamError::Closed) if the stream is closing or has closed, or the error that
    /// ended it.
    pub fn charge_up_to(&self, amount: u64) -> Result<(), Error> {
        Ok(self.inner.command(|core, id| core.charge_up_to(id, amount))?)
    }

    /// Sets the allowance so that the stream sends `total` in all. Queued pays count towards it,
    /// and go ahead even if they exceed it. Later pays come on top, so this is no cap on them.
    ///
    /// # Errors
    ///
    /// [`Closed`](StreamError::Closed) if the stream is closing or has closed, or the error that
    /// ended it.
    pub fn set_send_max(&self, total: u64) -> Result<(), Error> {
        Ok(self.inner.command(|core, id| core.set_send_max(id, total))?)
    }

    /// Sets the most that the stream receives in all. It cannot be lowered.
    ///
    /// # Errors
    ///
    /// [`LimitLowered`](StreamError::LimitLowered) if `total` is below the present limit.
    /// [`Closed`](StreamError::Closed) if the stream is closing or has closed, or the error that
    /// ended it.
    pub fn set_receive_max(&self, total: u64) -> Result<(), Error> {
        Ok(self.inner.command(|core, id| core.set_receive_max(id, total))?)
    }

    /// Sets [`Config::receive_overshoot`](crate::Config::receive_overshoot) for this stream.
    ///
    /// # Errors
    ///
    /// [`Closed`](StreamError::Closed) if the stream is closing or has closed, or the error that
    /// ended it.
    pub fn set_receive_overshoot(&self, amount: u64) -> Result<(), Error> {
        Ok(self.inner.command(|core, id| core.set_receive_overshoot(id, amount))?)
    }

    /// Its money so far. It stays readable after any close.
    pub fn totals(&self) -> Totals {
        self.inner.inspect(|core, id| core.stream_totals(id)).unwrap_or_default()
    }

    /// How sending is going on its connection, whose streams share one path and one window.
    pub fn stats(&self) -> Stats {
        self.connection().stats()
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
            } else if let Some(room) = self.inner.watch.unfillable_room.lock().take() {
                Poll::Ready(Some(MoneyEvent::RoomUnfillable(room)))
            } else {
                outcome.map(|_| None)
            }
        })
        .await
    }

    /// Reads some bytes. Zero is a normal close. Bytes that arrived stay readable after any close.
    /// Cancel safe.
    ///
    /// # Errors
    ///
    /// The error that ended the stream, once its bytes have all been read.
    pub async fn read(&self, buffer: &mut [u8]) -> Result<usize, Error> {
        Ok(self.wait(|| self.inner.command(|core, id| core.read(id, buffer))).await?)
    }

    /// Queues some of `bytes`, waiting while the send buffer is full. Cancel safe.
    ///
    /// A server that cannot reach its client fails the bytes that it has written, and keeps the
    /// stream open for the client's money. It aborts that stream once another needs the window that
    /// those bytes hold.
    ///
    /// # Errors
    ///
    /// [`Closed`](StreamError::Closed) if the stream is closing or has closed, or the error that
    /// ended it.
    pub async fn write(&self, bytes: &[u8]) -> Result<usize, Error> {
        Ok(self.wait(|| self.inner.command(|core, id| core.write(id, bytes))).await?)
    }

    /// Queues all of `bytes`. Not cancel safe: a part of them may have been queued.
    ///
    /// # Errors
    ///
    /// Those of [`write`](Self::write).
    pub async fn write_all(&self, mut bytes: &[u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            bytes = &bytes[self.write(bytes).await?..];
        }
        Ok(())
    }

    /// Waits until the peer has acknowledged every byte. Cancel safe.
    ///
    /// # Errors
    ///
    /// [`Error::Stream`] if the stream ended with bytes that were never acknowledged.
    pub async fn flush(&self) -> Result<(), Error> {
        Ok(self.wait(|| self.inner.inspect(|core, id| core.flush(id))).await?)
    }

    /// Closes both directions, after the queued pays, the written bytes and as much of the allowance
    /// as the peer has room for. That starts at once; the future waits as
    /// [`closed`](Self::closed) does. Cancel safe.
    ///
    /// # Errors
    ///
    /// Those of [`closed`](Self::closed).
    pub fn close(&self) -> impl Future<Output = Result<Totals, Error>> + Send + '_ {
        self.inner.command(core::Connection::close_stream);
        self.closed()
    }

    /// Closes both directions now, and drops what is unsent. The peer gets an error with `reason`.
    pub fn abort(&self, reason: &str) {
        self.inner.command(|core, id| core.abort_stream(id, reason));
    }

    /// Waits until the stream has closed and the link has written its replies. Cancel safe.
    ///
    /// # Errors
    ///
    /// [`Error::Incomplete`], with the totals, if the close was not normal, as with
    /// [`ClosedByPeer`](StreamError::ClosedByPeer) or [`Aborted`](StreamError::Aborted), or if
    /// written bytes were never acknowledged.
    pub async fn closed(&self) -> Result<Totals, Error> {
        let outcome = self.wait(|| self.inner.inspect(|core, id| core.stream_outcome(id))).await;
        self.connection().shared().flush_replies().await;
        Error::unless_closed(outcome, self.totals())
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
