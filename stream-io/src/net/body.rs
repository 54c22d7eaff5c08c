//! Reads HTTP bodies within a limit.

use std::pin::pin;

use bytes::{Buf, BufMut, Bytes};
use futures_util::{Stream, StreamExt};
use http_body_util::BodyExt;
use hyper::body::Body;

#[derive(Debug, thiserror::Error)]
pub(crate) enum BodyError {
    #[error("the body is longer than {0} bytes")]
    TooLong(usize),
    #[error("the body was cut short")]
    Broken,
}

pub(crate) async fn read_body(body: impl Body, limit: usize) -> Result<Bytes, BodyError> {
    read_chunks(body.size_hint().exact(), body.into_data_stream(), limit).await
}

/// h2 resets a stream whose body has another length than this.
#[cfg(feature = "http2")]
pub(super) fn declared_len(headers: &http::HeaderMap) -> Option<u64> {
    headers.get(http::header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

#[cfg(feature = "http2")]
pub(super) async fn read_http2_body(
    mut body: h2::RecvStream,
    declared_len: Option<u64>,
    limit: usize,
) -> Result<Bytes, BodyError> {
    let mut window = body.flow_control().clone();
    let chunks = futures_util::stream::poll_fn(|cx| body.poll_data(cx));
    let chunks = chunks.map(|it| it.and_then(|it| window.release_capacity(it.len()).map(|()| it)));
    read_chunks(declared_len, chunks, limit).await
}

/// A body that declares more than `limit` bytes is not read at all.
async fn read_chunks<E>(
    declared_len: Option<u64>,
    chunks: impl Stream<Item = Result<impl Buf, E>>,
    limit: usize,
) -> Result<Bytes, BodyError> {
    let declared_len = declared_len.unwrap_or_default();
    if declared_len > limit as u64 {
        return Err(BodyError::TooLong(limit));
    }
    // Chunks are copied as they come: each may pin a whole read buffer, however small it is.
    let (mut whole, mut chunks) = (Vec::with_capacity(declared_len as usize), pin!(chunks));
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| BodyError::Broken)?;
        if whole.len() + chunk.remaining() > limit {
            return Err(BodyError::TooLong(limit));
        }
        whole.reserve_exact(chunk.remaining());
        whole.put(chunk);
    }
    Ok(whole.into())
}
