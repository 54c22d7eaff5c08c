//! The trace of the simulation that runs on this thread.
//!
//! It is found through the thread, because a connector knows its runtime only as a trait object.

use std::{cell::RefCell, fmt, time::Duration};

thread_local! {
    static TRACE: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

#[derive(Default)]
struct Trace {
    /// The time and the host that each line starts with.
    prefix: String,
    lines: Vec<String>,
}

/// Runs `run`, and gives the lines that it noted if `is_traced`.
pub(super) fn record<T>(is_traced: bool, run: impl FnOnce() -> T) -> (T, Vec<String>) {
    let outer = TRACE.replace(is_traced.then(Trace::default));
    let output = run();
    (output, TRACE.replace(outer).unwrap_or_default().lines)
}

/// Later lines are from `host`, at `now`.
pub(super) fn enter(now: Duration, host: &str) {
    TRACE.with_borrow_mut(|trace| {
        if let Some(trace) = trace {
            trace.prefix = format!("{:4}.{:06} {host}", now.as_secs(), now.subsec_micros());
        }
    });
}

pub(super) fn note(text: fmt::Arguments<'_>) {
    // A connector's task may be dropped while its thread's locals are being torn down.
    if TRACE.try_with(|trace| trace.borrow().is_some()) == Ok(true) {
        let text = text.to_string();
        TRACE.with_borrow_mut(|trace| {
            if let Some(Trace { prefix, lines }) = trace {
                lines.push(format!("{prefix}: {text}"));
            }
        });
    }
}
