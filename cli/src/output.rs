//! Results go to stdout, as plain lines or as JSON. Everything else goes to stderr.

use std::{
    fmt::{Display, Write as _},
    io::{self, IsTerminal, Write},
    iter,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use ilp_stream_tokio::packet::Printable;
use serde_json::Value;

static IS_STDOUT_GIVEN_UP: AtomicBool = AtomicBool::new(false);

/// Where a command prints. No method panics on a closed pipe, and none lets a control character
/// through.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Output {
    is_json: bool,
}

impl Output {
    pub(crate) fn new(is_json: bool) -> Self {
        Self { is_json }
    }

    pub(crate) fn is_json(self) -> bool {
        self.is_json
    }

    /// Whether a person is watching both stdout and stderr.
    pub(crate) fn is_terminal(self) -> bool {
        !self.is_json && io::stdout().is_terminal() && io::stderr().is_terminal()
    }

    /// With `--json`, prints the object `fields` as the event `name`. Amounts go in as strings.
    pub(crate) fn event(self, name: &str, fields: Value) {
        if self.is_json {
            self.write(json_line(name, &fields).as_bytes());
        }
    }

    /// Without `--json`, prints one line.
    pub(crate) fn line(self, text: impl Display) {
        if !self.is_json {
            self.write(printable_line(text).as_bytes());
        }
    }

    /// Without `--json`, prints one row of a two-column summary.
    pub(crate) fn row(self, label: &str, value: impl Display) {
        self.line(format_args!("{label:<10} {value}"));
    }

    /// Prints one line on stderr.
    pub(crate) fn note(self, text: impl Display) {
        io::stderr().write_all(printable_line(text).as_bytes()).ok();
    }

    /// Drops whatever is printed on stdout from now on, since a write to it is stuck.
    pub(crate) fn give_up_stdout(self) {
        IS_STDOUT_GIVEN_UP.store(true, Relaxed);
    }

    /// A failed write does not fail the command: its money has moved all the same, and a script
    /// would take the exit code as a reason to pay again.
    pub(crate) fn write(self, bytes: &[u8]) {
        if IS_STDOUT_GIVEN_UP.load(Relaxed) {
            return;
        }
        let mut stdout = io::stdout().lock();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                self.note(format_args!("warning: cannot write to stdout: {error}"));
            }
            _ => {}
        }
    }
}

/// Ends when stdout is a pipe or a socket that nobody reads any more, though nothing is written.
pub(crate) async fn reader_gone() {
    #[cfg(unix)]
    {
        use rustix::event::{PollFd, PollFlags, poll};

        let has_gone = tokio::task::spawn_blocking(|| {
            let stdout = io::stdout();
            let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
            rustix::io::retry_on_intr(|| poll(&mut watched, None)).is_ok()
                && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
        });
        if has_gone.await.unwrap_or(false) {
            return;
        }
    }
    std::future::pending().await
}

fn printable_line(text: impl Display) -> String {
    format!("{}\n", Printable(&text.to_string()))
}

pub(crate) fn json_line(name: &str, fields: &Value) -> String {
    let mut json = Vec::with_capacity(512);
    let (name, fields) = (Value::from(name), fields.as_object().into_iter().flatten());
    for (key, value) in iter::once(("event", &name)).chain(fields.map(|(k, v)| (k.as_str(), v))) {
        json.push(if json.is_empty() { b'{' } else { b',' });
        // Memory takes every write.
        serde_json::to_writer(&mut json, key).ok();
        json.push(b':');
        serde_json::to_writer(&mut json, value).ok();
    }
    json.extend(b"}\n");
    in_ascii(&String::from_utf8(json).unwrap_or_default())
}

/// JSON lets C1 controls and bidirectional overrides stand, and a terminal obeys them.
fn in_ascii(mut json: &str) -> String {
    let mut line = String::with_capacity(json.len());
    while let Some(at) = json.bytes().position(|byte| byte >= 0x7f) {
        let (plain, rest) = json.split_at(at);
        let (other, rest) = rest.split_at(rest.chars().next().map_or(0, char::len_utf8));
        line += plain;
        other.encode_utf16().for_each(|unit| _ = write!(line, "\\u{unit:04x}"));
        json = rest;
    }
    line + json
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_json_line_is_printable_ascii_and_loses_nothing() {
        let text = "\x1b[2J\u{9b}\x7f\n\u{202e}é💸";
        let line = json_line("note", &json!({ "text": text }));
        assert!(line.trim_end().bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{line}");
        let parsed: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(parsed, json!({ "event": "note", "text": text }));
    }
}
