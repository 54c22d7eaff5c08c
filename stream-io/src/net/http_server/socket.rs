//! A client's socket, which tells its visit when responses have been written.

use std::{
    io, mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::{AsyncRead, AsyncWrite};
use parking_lot::Mutex;

use super::Visit;
use crate::{handover::Handover, runtime::Socket};

/// A head and a body that together are no longer than this leave in one write.
const JOINED_LEN: usize = 1024;

pub(super) struct ClientSocket {
    pub(super) socket: Box<dyn Socket>,
    /// What was read from the socket before, and comes first.
    pub(super) unread: Bytes,
    pub(super) visit: Arc<Mutex<Visit>>,
}

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for ClientSocket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, out: &mut [u8]) -> Polled<usize> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.socket).poll_read(cx, out);
        }
        let len = self.unread.len().min(out.len());
        out[..len].copy_from_slice(&self.unread.split_to(len));
        Poll::Ready(Ok(len))
    }
}

impl AsyncWrite for ClientSocket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, data: &[u8]) -> Polled<usize> {
        Pin::new(&mut self.socket).poll_write(cx, data)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Polled<usize> {
        let first = parts.iter().find(|part| !part.is_empty()).map_or(&[][..], |part| part);
        if first.len() >= JOINED_LEN {
            return self.poll_write(cx, first);
        }
        let mut joined = [0; JOINED_LEN];
        let len = io::Write::write_vectored(&mut &mut joined[..], parts)?;
        self.poll_write(cx, &joined[..len])
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        ready!(Pin::new(&mut self.socket).poll_flush(cx))?;
        let mut flushed = mem::take(&mut self.visit.lock().unflushed);
        flushed.report(Handover::Sent);
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        Pin::new(&mut self.socket).poll_close(cx)
    }
}
