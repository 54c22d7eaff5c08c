//! The I/O traits of `futures-io` and tokio, for [`Stream`].

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::{AsyncRead, AsyncWrite};
use ilp_stream_core::Error as StreamError;

use super::{Stream, stream::Inner};
use crate::{Error, wait::poll_until};

impl Stream {
    fn poll_writing<T>(
        &mut self,
        cx: &mut Context<'_>,
        attempt: impl Fn(&Inner) -> Poll<Result<T, StreamError>>,
    ) -> Poll<io::Result<T>> {
        poll_until(&self.inner.watch.changed, &mut self.write_listener, cx, || attempt(&self.inner))
            .map_err(|error| Error::from(error).into())
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let Self { inner, read_listener, .. } = self.get_mut();
        poll_until(&inner.watch.changed, read_listener, cx, || {
            inner.command(|core, id| core.read(id, buffer))
        })
        .map_err(|error| Error::from(error).into())
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_writing(cx, |inner| inner.command(|core, id| core.write(id, bytes)))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_writing(cx, |inner| inner.inspect(|core, id| core.flush(id)))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner.command(ilp_stream_core::Connection::close_stream);
        let outcome = ready!(
            self.poll_writing(cx, |inner| inner.inspect(|core, id| core.stream_outcome(id)))
        );
        let shared = self.connection().shared().clone();
        let flushing = self.flushing.get_mut();
        let flush =
            flushing.get_or_insert_with(|| Box::pin(async move { shared.flush_replies().await }));
        ready!(flush.as_mut().poll(cx));
        *flushing = None;
        Poll::Ready(outcome)
    }
}

#[cfg(feature = "tokio-io")]
impl tokio::io::AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut tokio::io::ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // Zeroing all of a huge buffer for each small read would take quadratic time.
        let room = buffer.initialize_unfilled_to(buffer.remaining().min(1 << 16));
        AsyncRead::poll_read(self, cx, room).map_ok(|len| buffer.advance(len))
    }
}

#[cfg(feature = "tokio-io")]
impl tokio::io::AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        AsyncWrite::poll_write(self, cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        AsyncWrite::poll_flush(self, cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        AsyncWrite::poll_close(self, cx)
    }
}
