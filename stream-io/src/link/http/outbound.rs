//! Sending a Prepare, and finding out what became of it.

use std::{collections::BTreeMap, mem, pin::pin, sync::Arc, time::Duration};

use futures_channel::oneshot;
use futures_util::future::{Either, select};
use http::{HeaderValue, StatusCode, header::CONTENT_TYPE};
use ilpv4_packet::{Prepare, Reply};
use parking_lot::Mutex;

use super::pool::Pool;
use crate::{
    Runtime,
    link::{LinkError, LinkErrorKind, SendError},
    net::http_client::{Answered, Unanswered},
};

/// The Prepares that may await a callback. Past it, `send` fails as not sent.
const MAX_AWAITED: usize = 65_536;

/// How long a callback that overtook its 202 waits for it, to keep the connection.
const WAIT_FOR_ACCEPTED: Duration = Duration::from_millis(100);

/// Sends a Prepare whose reply is the response's body.
pub(super) async fn send(pool: &Pool, prepare: Prepare) -> Result<Reply, SendError> {
    interpret(pool, prepare.amount, pool.post(prepare.to_bytes(), None).await)?.ok_or_else(|| {
        let message = format!("{} answered 202, so it wants callback mode", pool.target);
        SendError::lost(LinkError::new(LinkErrorKind::Protocol, message))
    })
}

/// `None` means that the peer accepted the Prepare and will call back.
fn interpret(
    pool: &Pool,
    amount: u64,
    outcome: Result<Answered, Unanswered>,
) -> Result<Option<Reply>, SendError> {
    let (status, is_not_taken, body) = match outcome {
        Ok(response) => (response.status(), proves_not_taken(&response), response.into_body()),
        Err(Unanswered::NotSent(cause)) => return Err(cause.unsent()),
        Err(Unanswered::Lost(cause)) if cause.kind() == LinkErrorKind::Protocol => {
            return Err(cause.unproven(amount));
        }
        Err(Unanswered::Lost(cause)) => return Err(SendError::lost(cause)),
    };
    let malformed = |why: &dyn std::fmt::Display| {
        let message = format!("the answer of {} is not an ILP reply: {why}", pool.target);
        LinkError::new(LinkErrorKind::Protocol, message)
    };
    if status == StatusCode::ACCEPTED {
        Ok(None)
    } else if status.is_success() {
        let body = body.map_err(|error| SendError::lost(malformed(&error)))?;
        Reply::decode(body)
            .map(Some)
            .map_err(|error| SendError::lost(malformed(&error).caused_by(error)))
    } else if is_not_taken {
        Err(pool.target.answered(status.as_u16()).unsent())
    } else {
        Err(pool.target.answered(status.as_u16()).unproven(amount))
    }
}

/// Three statuses come before any processing, and no stock proxy repeats a POST that it has sent,
/// so none hides an earlier attempt. A proxy can give any other after it has forwarded the request:
/// 408 or 5xx when it loses patience, and 3xx, 403 or 404 when it then looks for its own error page.
fn proves_not_taken(response: &Answered) -> bool {
    match response.status() {
        StatusCode::PAYLOAD_TOO_LARGE | StatusCode::TOO_MANY_REQUESTS => true,
        // nginx gives a 401 of its own, as a web page, if that error page needs a login.
        StatusCode::UNAUTHORIZED => (response.headers().get(CONTENT_TYPE))
            .is_none_or(|media_type| !media_type.as_bytes().starts_with(b"text/html")),
        _ => false,
    }
}

/// The Prepares that await a callback, by request id.
#[derive(Default)]
pub(super) struct Awaited(Mutex<BTreeMap<HeaderValue, oneshot::Sender<Reply>>>);

impl Awaited {
    /// Sends a Prepare whose reply comes in a request of its own.
    pub(super) async fn send(
        &self,
        runtime: &Arc<dyn Runtime>,
        pool: &Pool,
        prepare: Prepare,
    ) -> Result<Reply, SendError> {
        let (entry, mut callback) = self.register(runtime).map_err(LinkError::unsent)?;
        let post = pin!(pool.post(prepare.to_bytes(), Some(&entry.id)));
        let outcome = match select(post, &mut callback).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right((Ok(reply), post)) => {
                runtime.timeout(WAIT_FOR_ACCEPTED, post).await;
                return Ok(reply);
            }
            Either::Right((Err(oneshot::Canceled), post)) => post.await,
        };
        match interpret(pool, prepare.amount, outcome) {
            Ok(Some(reply)) => Ok(reply),
            Ok(None) => callback.await.map_err(|_| SendError::lost(LinkError::closed())),
            Err(error) if error.is_in_doubt() => {
                // Only the 202 may have been lost, and then the callback still settles it.
                let left = prepare.expires_at.saturating_duration_since(runtime.timestamp());
                runtime.timeout(left, callback).await.and_then(Result::ok).ok_or(error)
            }
            Err(error) => callback.try_recv().ok().flatten().ok_or(error),
        }
    }

    fn register(
        &self,
        runtime: &Arc<dyn Runtime>,
    ) -> Result<(Entry<'_>, oneshot::Receiver<Reply>), LinkError> {
        let id = uuid::Builder::from_random_bytes(runtime.random_bytes()).into_uuid();
        let id = HeaderValue::try_from(id.to_string()).map_err(LinkError::invalid)?;
        let (sender, receiver) = oneshot::channel();
        let mut table = self.0.lock();
        if table.len() >= MAX_AWAITED {
            let message = "too many Prepares await a callback on this link";
            return Err(LinkError::new(LinkErrorKind::Unavailable, message));
        }
        table.insert(id.clone(), sender);
        Ok((Entry { awaited: self, id }, receiver))
    }

    /// Hands over the first reply to `id`, and says whether anyone was waiting for it.
    pub(super) fn settle(&self, id: &HeaderValue, reply: Reply) -> bool {
        let sender = self.0.lock().remove(id);
        sender.is_some_and(|sender| sender.send(reply).is_ok())
    }

    pub(super) fn abandon_all(&self) {
        let _senders = mem::take(&mut *self.0.lock());
    }
}

/// Frees a Prepare's place when its `send` ends or is dropped.
struct Entry<'a> {
    awaited: &'a Awaited,
    id: HeaderValue,
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let _sender = self.awaited.0.lock().remove(&self.id);
    }
}
