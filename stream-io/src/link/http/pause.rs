//! The time for which a peer has asked to be left alone, with `Retry-After`.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http::{Response, StatusCode, header::RETRY_AFTER};
use parking_lot::Mutex;

use crate::Runtime;

/// A longer pause is cut to this, so that one wrong header cannot end the link.
const MAX_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Pause(Mutex<Option<Instant>>);

impl Pause {
    /// Starts or prolongs the pause if `response` asks for that.
    pub(super) fn note<B>(&self, runtime: &Arc<dyn Runtime>, response: &Response<B>) {
        if let StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE = response.status()
            && let Some(wait) = retry_after(runtime, response)
        {
            let end = runtime.deadline_after(wait.min(MAX_PAUSE));
            let mut ends_at = self.0.lock();
            *ends_at = ends_at.max(Some(end));
        }
    }

    /// When the pause ends, if it is under way.
    pub(super) fn end(&self, runtime: &Arc<dyn Runtime>) -> Option<Instant> {
        let ends_at = *self.0.lock();
        ends_at.filter(|&end| end > runtime.now())
    }
}

/// RFC 9110 §10.2.3 allows a number of seconds or a date.
fn retry_after<B>(runtime: &Arc<dyn Runtime>, response: &Response<B>) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(text.parse().map_or(MAX_PAUSE, Duration::from_secs));
    }
    httpdate::parse_http_date(text).ok()?.duration_since(runtime.wall_time()).ok()
}
