//! Fits a socket to hyper.

use std::{
    cell::Cell,
    io,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::{AsyncRead, AsyncWrite};
use hyper::rt::{Read, ReadBufCursor, Write};

/// The most that one read takes, which is more than the largest packet with its head.
const READ_LEN: usize = 48 * 1024;

thread_local!(static READ_BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

/// A socket reads only into memory that has been zeroed, and hyper tries to read several times for
/// each request. The usual adapters zero all of hyper's buffer each time. This one reads into a
/// buffer that its thread keeps, and copies what came.
pub(super) struct HyperIo<S>(pub(super) S);

type Polled<T> = Poll<io::Result<T>>;

impl<S: AsyncRead + Unpin> Read for HyperIo<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut out: ReadBufCursor<'_>,
    ) -> Polled<()> {
        let mut buffer = READ_BUFFER.try_with(Cell::take).unwrap_or_default();
        buffer.resize(READ_LEN, 0);
        let room = &mut buffer[..out.remaining().min(READ_LEN)];
        let read = Pin::new(&mut self.0).poll_read(cx, room);
        let read = read.map_ok(|len| out.put_slice(&buffer[..len]));
        let _ = READ_BUFFER.try_with(|kept| kept.set(buffer));
        read
    }
}

impl<S: AsyncWrite + Unpin> Write for HyperIo<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, data: &[u8]) -> Polled<usize> {
        Pin::new(&mut self.0).poll_write(cx, data)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Polled<usize> {
        Pin::new(&mut self.0).poll_write_vectored(cx, parts)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        Pin::new(&mut self.0).poll_close(cx)
    }
}
