//! What is kept of a run: records for checkers, and lines for people.

use std::{collections::VecDeque, fmt};

use ilp_stream_core::{Instant, wire::Keys};

use crate::Record;

/// The most lines of a trace. Older ones are dropped.
const MAX_TRACE_LINES: usize = 200_000;

pub(super) struct Journal {
    pub(super) records: Option<Vec<Record>>,
    lines: Option<VecDeque<String>>,
}

impl Journal {
    pub(super) fn new(is_traced: bool) -> Self {
        Self { records: None, lines: is_traced.then(VecDeque::new) }
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().flatten().map(String::as_str)
    }

    pub(super) fn note(&mut self, now: Instant, text: fmt::Arguments<'_>) {
        let Some(lines) = &mut self.lines else { return };
        if lines.len() == MAX_TRACE_LINES {
            lines.pop_front();
        }
        let time = now.since_start();
        lines.push_back(format!("{:>4}.{:06} {text}", time.as_secs(), time.subsec_micros()));
    }

    pub(super) fn record(
        &mut self,
        now: Instant,
        keys: Option<&Keys>,
        make: impl FnOnce() -> Record,
    ) {
        if self.lines.is_none() && self.records.is_none() {
            return;
        }
        let record = make();
        if self.lines.is_some() {
            self.note(now, format_args!("{}", record.describe(keys)));
        }
        if let Some(records) = &mut self.records {
            records.push(record);
        }
    }
}
