//! Fits a [`Socket`] to hyper, and reads bodies within a limit.

use std::{
    cell::Cell,
    io,
    pin::{Pin, pin},
    task::{Context, Poll},
};

use bytes::{Buf, BufMut, Bytes};
use http_body_util::BodyExt;
use hyper::{
    body::Body,
    rt::{Read, ReadBufCursor, Write},
};

use crate::runtime::Socket;

/// Reading straight into hyper's buffer would take `unsafe`, so reads go through one this big.
const READ_LEN: usize = 8 * 1024;

thread_local! {
    /// Kept, since hyper tries to read several times for each request and a new one must be zeroed.
    static READ_BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// A head and a body that together are no longer than this leave in one write.
const JOINED_LEN: usize = 1024;

pub(super) struct HyperIo<F> {
    pub(super) socket: Box<dyn Socket>,
    /// What was read from the socket before, and comes first.
    pub(super) unread: Bytes,
    /// Called whenever all that hyper has written so far is out.
    pub(super) on_flushed: F,
}

impl<F: Unpin> Read for HyperIo<F> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut out: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.unread.is_empty() {
            let len = self.unread.len().min(out.remaining());
            out.put_slice(&self.unread.split_to(len));
            return Poll::Ready(Ok(()));
        }
        let mut buffer = READ_BUFFER.try_with(Cell::take).unwrap_or_default();
        buffer.resize(READ_LEN, 0);
        let room = out.remaining().min(READ_LEN);
        let read = Pin::new(&mut *self.socket).poll_read(cx, &mut buffer[..room]);
        let read = read.map_ok(|len| out.put_slice(&buffer[..len]));
        let _ = READ_BUFFER.try_with(|kept| kept.set(buffer));
        read
    }
}

impl<F: Fn() + Unpin> Write for HyperIo<F> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.socket).poll_write(cx, data)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let first = parts.iter().find(|part| !part.is_empty()).map_or(&[][..], |part| part);
        if first.len() >= JOINED_LEN {
            return self.poll_write(cx, first);
        }
        let mut joined = [0; JOINED_LEN];
        let len = io::Write::write_vectored(&mut &mut joined[..], parts)?;
        self.poll_write(cx, &joined[..len])
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.socket).poll_flush(cx).map_ok(|()| (self.on_flushed)())
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.socket).poll_close(cx)
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BodyError {
    #[error("the body is longer than {0} bytes")]
    TooLong(usize),
    #[error("the body was cut short")]
    Broken,
}

/// A body that declares more than `limit` bytes is not read at all.
pub(crate) async fn read_body(body: impl Body, limit: usize) -> Result<Bytes, BodyError> {
    let declared = body.size_hint().lower();
    if declared > limit as u64 {
        return Err(BodyError::TooLong(limit));
    }
    // Chunks are copied as they come: each may pin a whole read buffer, however small it is.
    let (mut whole, mut body) = (Vec::with_capacity(declared as usize), pin!(body));
    while let Some(frame) = body.frame().await {
        let Ok(chunk) = frame.map_err(|_| BodyError::Broken)?.into_data() else { continue };
        if whole.len() + chunk.remaining() > limit {
            return Err(BodyError::TooLong(limit));
        }
        whole.reserve_exact(chunk.remaining());
        whole.put(chunk);
    }
    Ok(whole.into())
}
