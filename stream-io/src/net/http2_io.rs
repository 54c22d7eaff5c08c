//! Fits a socket to h2, and reads bodies within a limit.
//!
//! h2 is used without hyper, which tells neither when a response's last byte has been written nor
//! whether a GOAWAY came for a request or only for its connection.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::{AsyncRead, AsyncWrite};
use h2::RecvStream;
use http::{HeaderMap, header::CONTENT_LENGTH};
use tokio::io::ReadBuf;

use super::hyper_io::BodyError;

/// The most requests under way on one connection, in either direction.
pub(super) const MAX_STREAMS: usize = 256;

pub(super) struct Http2Io<S, F> {
    pub(super) socket: S,
    /// What was read from the socket before, and comes first.
    pub(super) unread: Bytes,
    /// Called whenever all that h2 has written so far is out.
    pub(super) on_flushed: F,
}

impl<S: AsyncRead + Unpin, F: Unpin> tokio::io::AsyncRead for Http2Io<S, F> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            let len = ready!(Pin::new(&mut self.socket).poll_read(cx, out.initialize_unfilled()))?;
            out.advance(len);
        } else {
            let len = self.unread.len().min(out.remaining());
            out.put_slice(&self.unread.split_to(len));
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin, F: Fn() + Unpin> tokio::io::AsyncWrite for Http2Io<S, F> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, data)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx).map_ok(|()| (self.on_flushed)())
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_close(cx)
    }
}

/// h2 resets a stream whose body has another length than this.
pub(super) fn declared_len(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// A body that declares more than `limit` bytes is not read at all.
pub(super) async fn read_body(
    mut body: RecvStream,
    declared: Option<u64>,
    limit: usize,
) -> Result<Bytes, BodyError> {
    if declared.is_some_and(|len| len > limit as u64) {
        return Err(BodyError::TooLong(limit));
    }
    // Chunks are copied as they come: each may pin a whole read buffer, however small it is.
    let mut whole = Vec::with_capacity(declared.unwrap_or_default() as usize);
    while let Some(chunk) = body.data().await {
        let chunk = chunk.map_err(|_| BodyError::Broken)?;
        if whole.len() + chunk.len() > limit {
            return Err(BodyError::TooLong(limit));
        }
        whole.reserve_exact(chunk.len());
        whole.extend_from_slice(&chunk);
        body.flow_control().release_capacity(chunk.len()).map_err(|_| BodyError::Broken)?;
    }
    Ok(whole.into())
}
