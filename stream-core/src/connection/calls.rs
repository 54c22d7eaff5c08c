//! What the application does with a connection's streams.

use core::task::Poll;

use super::{
    CallId, Connection,
    lifecycle::Phase,
    owed::Update,
    shared::{Queue, Shared},
    stream::Stream,
};
use crate::{Error, Receipt, StreamId, Totals, send::Rounding};

/// Streams. Amounts are in base units of the local asset, and the two directions never net.
/// A call that gives `Poll::Pending` names the event after which to try again.
impl Connection {
    /// Opens a stream. Pending until [`Event::StreamsAvailable`](crate::Event::StreamsAvailable).
    pub fn open_stream(&mut self) -> Poll<Result<StreamId, Error>> {
        match &self.endpoint.phase {
            Phase::Open => {}
            Phase::Closing => return Poll::Ready(Err(Error::Closed)),
            Phase::Ended(end) => {
                return Poll::Ready(Err(end.error.clone().unwrap_or(Error::Closed)));
            }
        }
        let opened = self.endpoint.streams.open_local(self.endpoint.is_connected);
        opened.map_or(Poll::Pending, |id| Poll::Ready(Ok(id)))
    }

    /// Sends `amount` more, after earlier pays and before the allowance. It ends in an
    /// [`Event::CallEnded`](crate::Event::CallEnded) with its own totals.
    pub fn pay(&mut self, stream: StreamId, amount: u64) -> Result<CallId, Error> {
        let call = self.next_call(stream);
        self.endpoint.session.on_new_money();
        let rounding = Rounding::of(&self.endpoint.config.0);
        self.command(stream, |stream, _| stream.money.pay(call.serial, amount, rounding))
            .map(|()| call)
    }

    /// Adds `amount` to the allowance, which leaves as the peer makes room. An allowance never
    /// rounds down, so a remainder too small to meet the rate floor waits for more.
    pub fn pay_up_to(&mut self, stream: StreamId, amount: u64) -> Result<(), Error> {
        self.endpoint.session.on_new_money();
        self.command(stream, |stream, _| {
            stream.money.pay_up_to(amount);
            Ok(())
        })
    }

    /// Sets the allowance so that the stream sends `total` in all. Queued pays count towards it,
    /// and go ahead even if they exceed it. Later pays come on top.
    pub fn set_send_max(&mut self, stream: StreamId, total: u64) -> Result<(), Error> {
        self.endpoint.session.on_new_money();
        self.command(stream, |stream, _| {
            stream.money.set_send_max(total);
            Ok(())
        })
    }

    /// Makes room for `amount` more, and ends in an [`Event::CallEnded`](crate::Event::CallEnded)
    /// when that has arrived. Money counts towards charges in their order. A client with no address
    /// fails with [`Error::CannotReceive`].
    pub fn charge(&mut self, stream: StreamId, amount: u64) -> Result<CallId, Error> {
        self.check_address()?;
        let call = self.next_call(stream);
        self.raise_limit(stream, |stream| stream.money.charge(call.serial, amount)).map(|()| call)
    }

    /// Takes `amount` of the [prepaid](Self::prepaid) balance, all or nothing, and ends in an
    /// [`Event::CallEnded`](crate::Event::CallEnded): at once if the money is there, and else when it
    /// has arrived. It keeps room open for twice as much again, or for up to a thousand times as
    /// much if the peer can send no smaller packet. It fails as a charge does.
    pub fn debit(&mut self, stream: StreamId, amount: u64) -> Result<CallId, Error> {
        self.check_address()?;
        let call = self.next_call(stream);
        self.raise_limit(stream, |stream| stream.money.debit(call.serial, amount)).map(|()| call)
    }

    /// What the stream has received that no charge has counted and no debit has taken.
    pub fn prepaid(&self, stream: StreamId) -> Result<u64, Error> {
        Ok(self.stream(stream)?.money.prepaid())
    }

    /// Makes room for `amount` more.
    pub fn charge_up_to(&mut self, stream: StreamId, amount: u64) -> Result<(), Error> {
        self.raise_limit(stream, |stream| {
            stream.money.charge_up_to(amount);
            Ok(())
        })
    }

    /// Sets the most that the stream receives in all. It cannot be lowered.
    pub fn set_receive_max(&mut self, stream: StreamId, total: u64) -> Result<(), Error> {
        self.raise_limit(stream, |stream| stream.money.set_receive_max(total))
    }

    /// Sets [`Config::receive_overshoot`](crate::Config::receive_overshoot) for one stream.
    pub fn set_receive_overshoot(&mut self, stream: StreamId, amount: u64) -> Result<(), Error> {
        self.command(stream, |stream, _| {
            stream.money.set_overshoot(amount);
            Ok(())
        })
    }

    /// Withdraws what is left of a pay or a charge. A pay ends once its packets are answered.
    /// The room that a charge made stays, and the next charge reuses it.
    pub fn cancel(&mut self, call: CallId) {
        self.withdraw(call, Error::Cancelled);
    }

    /// As [`cancel`](Self::cancel), for a call whose time has run out. It ends with [`Error::TimedOut`].
    pub fn time_out(&mut self, call: CallId) {
        self.withdraw(call, Error::TimedOut);
    }

    fn withdraw(&mut self, call: CallId, why: Error) {
        self.endpoint
            .streams
            .with(call.stream, |stream, _, shared| stream.money.cancel(call.serial, why, shared));
        self.drop_idle_payers();
    }

    /// Queues some of `bytes`. Pending until [`Event::Writable`](crate::Event::Writable) or the
    /// stream's close.
    pub fn write(&mut self, stream: StreamId, bytes: &[u8]) -> Poll<Result<usize, Error>> {
        self.endpoint
            .streams
            .with(stream, |stream, config, shared| stream.write(bytes, config, shared))
            .ok_or(Error::UnknownStream)?
    }

    /// Whether the peer has acknowledged every byte. Pending as [`write`](Self::write) is.
    pub fn flush(&self, stream: StreamId) -> Poll<Result<(), Error>> {
        self.stream(stream)?.flush()
    }

    /// Reads bytes in order. Zero is a normal close. Bytes that arrived stay readable after any
    /// close. Pending until [`Event::Readable`](crate::Event::Readable) or the stream's close. A
    /// client with no address fails with [`Error::CannotReceive`] where it would wait.
    pub fn read(&mut self, stream: StreamId, buffer: &mut [u8]) -> Poll<Result<usize, Error>> {
        let read = (self.endpoint.streams)
            .with(stream, |stream, config, shared| stream.read(buffer, config, shared))
            .ok_or(Error::UnknownStream)?;
        if read.is_pending() {
            self.check_address()?;
        }
        read
    }

    /// Closes both directions, after the queued pays, the written bytes and as much of the
    /// allowance as the peer has room for. The stall timeout bounds the wait.
    pub fn close_stream(&mut self, stream: StreamId) {
        self.endpoint.streams.with(stream, |stream, _, _| stream.close());
    }

    /// Closes both directions now, and drops what is unsent. The peer gets an error with `reason`.
    pub fn abort_stream(&mut self, stream: StreamId, reason: &str) {
        self.endpoint
            .streams
            .with(stream, |stream, _, shared| stream.abort(Error::Aborted(reason.into()), shared));
        self.drop_idle_payers();
    }

    /// Closes the stream, discards its unread bytes, and forgets it once it has finished.
    /// Releasing a stream that the peer opened lets the peer open another.
    pub fn release_stream(&mut self, stream: StreamId) {
        self.endpoint.streams.with(stream, |stream, _, _| stream.release());
    }

    /// How the stream ended. Pending until [`Event::StreamClosed`](crate::Event::StreamClosed).
    /// It is an error too if written bytes were never acknowledged.
    pub fn stream_outcome(&self, stream: StreamId) -> Poll<Result<(), Error>> {
        self.stream(stream)?.outcome()
    }

    /// The stream's money.
    pub fn stream_totals(&self, stream: StreamId) -> Result<Totals, Error> {
        Ok(self.stream(stream)?.money.totals())
    }

    /// The receipt with the highest total that the peer has sent for the stream.
    pub fn receipt(&self, stream: StreamId) -> Option<&Receipt> {
        self.endpoint.streams.get(stream)?.money.evidence().receipt.as_deref()
    }

    fn stream(&self, id: StreamId) -> Result<&Stream, Error> {
        self.endpoint.streams.get(id).ok_or(Error::UnknownStream)
    }

    fn check_address(&self) -> Result<(), Error> {
        self.endpoint.local.address.as_ref().map(drop).ok_or(Error::CannotReceive)
    }

    fn next_call(&mut self, stream: StreamId) -> CallId {
        self.last_call += 1;
        CallId { stream, serial: self.last_call }
    }

    fn command(
        &mut self,
        id: StreamId,
        change: impl FnOnce(&mut Stream, &mut Shared) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let result = self.endpoint.streams.with(id, |stream, _, shared| {
            stream.check_open().and_then(|()| change(stream, shared))
        });
        self.drop_idle_payers();
        result.ok_or(Error::UnknownStream)?
    }

    fn raise_limit(
        &mut self,
        id: StreamId,
        change: impl FnOnce(&mut Stream) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.command(id, |stream, shared| {
            let before = stream.money.limit_frame();
            change(stream)?;
            if stream.money.limit_frame() != before {
                shared.owed.add(Update::StreamLimits(id));
            }
            Ok(())
        })
    }

    /// Money that was withdrawn must not go on drawing probes, or keep the stall clock running.
    fn drop_idle_payers(&mut self) {
        self.endpoint.streams.drop_idle(Queue::Money);
        self.endpoint.rest_idle_lanes();
    }
}
