//! Says what arrives, once a second for each tag.
//!
//! A thread of its own does the printing, and a packet only adds to a sum. So a stdout that nobody
//! reads holds up no packet, and when it is read again the sums are whole.

use std::{
    collections::BTreeMap,
    io, mem,
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use ilp_stream_tokio::Asset;
use serde_json::json;
use tokio::sync::oneshot;

use crate::{amount::real_units, ledger::text::quoted, output::Output};

const INTERVAL: Duration = Duration::from_secs(1);
/// The most tags that wait to be printed. Anyone can pay any tag.
const MAX_TAGS: usize = 65_536;
/// How long a shutdown waits for stdout to take the last lines.
const LAST_WORDS_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Arrivals(Mutex<(Sums, Total)>);

/// All the money so far, and its packets.
type Total = (u128, u64);

#[derive(Default)]
struct Sums {
    /// The empty tag stands for none.
    by_tag: BTreeMap<String, u128>,
    /// The money of the tags that found no place.
    overflow: u128,
}

impl Arrivals {
    pub(super) fn add(&self, tag: String, amount: u64) {
        let (Sums { by_tag, overflow }, total) =
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *total = (total.0 + u128::from(amount), total.1 + 1);
        let has_place = by_tag.len() < MAX_TAGS || by_tag.contains_key(&tag);
        *(if has_place { by_tag.entry(tag).or_default() } else { overflow }) += u128::from(amount);
    }

    pub(super) fn total(&self) -> Total {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).1
    }

    fn print(&self, asset: &Asset, output: Output) {
        let sums = mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner).0);
        for (tag, amount) in &sums.by_tag {
            let tag = Some(tag.as_str()).filter(|tag| !tag.is_empty());
            let payee = tag.map(|tag| format!(" for {}", quoted(tag))).unwrap_or_default();
            output.row("arrived", format_args!("{}{payee}", real_units(*amount, asset)));
            output.event("received", json!({ "tag": tag, "amount": amount.to_string() }));
        }
        if sums.overflow > 0 {
            let amount = sums.overflow;
            output.row("arrived", format_args!("{} for other tags", real_units(amount, asset)));
            let fields = json!({ "tag": null, "amount": amount.to_string(), "other_tags": true });
            output.event("received", fields);
        }
    }
}

type LastWords = Box<dyn FnOnce() + Send>;

/// The thread that prints.
pub(super) struct Printer(mpsc::Sender<LastWords>, Output);

impl Printer {
    pub(super) fn start(arrivals: Arc<Arrivals>, asset: Asset, output: Output) -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel::<LastWords>();
        std::thread::Builder::new().name("arrivals".into()).spawn(move || {
            let end = loop {
                let received = receiver.recv_timeout(INTERVAL);
                arrivals.print(&asset, output);
                if !matches!(received, Err(RecvTimeoutError::Timeout)) {
                    break received;
                }
            };
            end.into_iter().for_each(|last_words| last_words());
        })?;
        Ok(Self(sender, output))
    }

    /// Prints what is left, and then runs `last_words`. If stdout does not take that in time, it is
    /// given up on, so that the process can exit.
    pub(super) async fn finish(self, last_words: impl FnOnce() + Send + 'static) {
        let (done, finished) = oneshot::channel();
        let sent = self.0.send(Box::new(move || {
            last_words();
            done.send(()).ok();
        }));
        if sent.is_ok() && tokio::time::timeout(LAST_WORDS_TIME, finished).await.is_err() {
            self.1.give_up_stdout();
        }
    }
}
