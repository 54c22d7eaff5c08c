//! The receiving side of callback mode: each request id once, and its reply posted back.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, StatusCode};
use ilpv4_packet::{Prepare, Timestamp};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::{memory, pool::Pool};
use crate::{
    Runtime,
    budget::Charge,
    link::{Handover, Incoming},
    net::{http_client::Unanswered, jobs::Jobs},
    wait::Latch,
};

/// The accepted Prepares whose reply has yet to be delivered. Past it, new ones get 429.
const MAX_OPEN: usize = 8192;

/// The finished request ids that are remembered. Past it the oldest is forgotten.
const MAX_FINISHED: usize = 65_536;

/// A reply is tried until its Prepare expires, but within these bounds.
const DELIVERY_TIME: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(1);

pub(super) struct Callbacks {
    runtime: Arc<dyn Runtime>,
    /// Apart from the Prepares' pool, so that replies never wait behind them.
    pool: Pool,
    ids: Mutex<Ids>,
    stopped: Latch,
}

#[derive(Default)]
struct Ids {
    /// Both open and finished ones.
    known: HashSet<IdDigest>,
    finished: VecDeque<IdDigest>,
}

/// Stands for a request id in a fraction of its memory.
type IdDigest = [u8; 16];

fn digest_of(id: &HeaderValue) -> IdDigest {
    let digest = Sha256::digest(id);
    std::array::from_fn(|at| digest[at])
}

pub(super) enum Acceptance {
    New(Incoming),
    Repeated,
    Busy,
}

impl Callbacks {
    pub(super) fn new(runtime: Arc<dyn Runtime>, pool: Pool) -> Self {
        Self { runtime, pool, ids: Mutex::default(), stopped: Latch::default() }
    }

    /// Whether a Prepare was accepted under `id`.
    pub(super) fn knows(&self, id: &HeaderValue) -> bool {
        let digest = digest_of(id);
        self.ids.lock().known.contains(&digest)
    }

    /// `replies` gets a job from when the Prepare is answered until that answer is delivered.
    pub(super) fn accept(
        self: &Arc<Self>,
        id: HeaderValue,
        prepare: Prepare,
        charge: Charge,
        replies: Jobs,
    ) -> Acceptance {
        let digest = digest_of(&id);
        let mut ids = self.ids.lock();
        if ids.known.contains(&digest) {
            return Acceptance::Repeated;
        }
        if ids.known.len() - ids.finished.len() >= MAX_OPEN || self.stopped.is_set() {
            return Acceptance::Busy;
        }
        ids.known.insert(digest);
        drop(ids);
        let (callbacks, expires_at) = (self.clone(), prepare.expires_at);
        Acceptance::New(Incoming::new(prepare, move |reply, confirmation| {
            let Some(charge) = memory::resize(charge, reply.encoded_len()) else {
                // The peer has left too many replies undelivered, so this one is not sent.
                return callbacks.finish(digest);
            };
            let (reply, job) = (reply.to_bytes(), replies.start());
            callbacks.runtime.clone().spawn(Box::pin(async move {
                confirmation.report(callbacks.deliver(&id, reply, expires_at).await);
                callbacks.finish(digest);
                drop((job, charge));
            }));
        }))
    }

    async fn deliver(&self, id: &HeaderValue, reply: Bytes, expires_at: Timestamp) -> Handover {
        let left = expires_at.saturating_duration_since(self.runtime.timestamp());
        let deadline = self.runtime.deadline_after(left.clamp(DELIVERY_TIME.0, DELIVERY_TIME.1));
        let (mut handover, mut backoff) = (Handover::NotSent, FIRST_BACKOFF);
        loop {
            // A pause that would outlast the reply is ignored: the peer needs it to settle money.
            if let Some(end) = self.pool.pause_end().filter(|&end| end + MAX_BACKOFF < deadline) {
                self.stopped.unless_set(self.runtime.sleep_until(end)).await;
            }
            let attempt = self.pool.post(reply.clone(), Some(id));
            match self.runtime.timeout(ATTEMPT_TIMEOUT, attempt).await {
                Some(Ok(response)) if response.status().is_success() => return Handover::Sent,
                // The peer has not looked at it.
                Some(Ok(response)) if response.status() == StatusCode::TOO_MANY_REQUESTS => {}
                Some(Ok(response)) if !response.status().is_server_error() => {
                    // RFC 35 forbids another attempt. The peer has seen the reply all the same.
                    let cause = self.pool.target.answered(response.status().as_u16());
                    tracing::warn!(%cause, "a callback was refused");
                    return Handover::Unknown;
                }
                Some(Err(Unanswered::NotSent(cause))) => {
                    tracing::debug!(%cause, "a callback was not sent");
                }
                Some(Ok(_) | Err(Unanswered::Lost(_))) | None => handover = Handover::Unknown,
            }
            if self.runtime.deadline_after(backoff) > deadline
                || self.stopped.unless_set(self.runtime.sleep(backoff)).await.is_none()
            {
                tracing::warn!(peer = %self.pool.target, "gave up on delivering a callback");
                return handover;
            }
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }

    fn finish(&self, id: IdDigest) {
        let mut ids = self.ids.lock();
        ids.finished.push_back(id);
        if ids.finished.len() > MAX_FINISHED
            && let Some(oldest) = ids.finished.pop_front()
        {
            ids.known.remove(&oldest);
        }
    }

    /// Ends every delivery.
    pub(super) fn stop(&self) {
        self.stopped.set();
        self.pool.close();
    }
}
