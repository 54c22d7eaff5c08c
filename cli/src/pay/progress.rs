//! Progress: a bar on a terminal, and otherwise a line a second on stderr.

use std::time::{Duration, Instant};

use ilp_stream_tokio::{Asset, Goal, Payment, Ratio};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::{Interval, MissedTickBehavior, interval};

use crate::{
    amount::{real_rate, units_of},
    output::Output,
};

const LINE_INTERVAL: Duration = Duration::from_secs(1);
const BAR_INTERVAL: Duration = Duration::from_millis(50);
const TEMPLATE: &str = "{wide_bar:.cyan/blue} {percent:>3}% {prefix:<14}\n{wide_msg}";

/// When to call [`Meter::show`]. Without a bar that is seldom, so that hundreds of waiting
/// processes do not keep a machine busy.
pub(super) fn redraws(output: Output) -> Interval {
    let mut redraws = interval(if output.is_terminal() { BAR_INTERVAL } else { LINE_INTERVAL / 4 });
    redraws.set_missed_tick_behavior(MissedTickBehavior::Delay);
    redraws
}

/// Where progress is shown.
pub(super) struct Meter {
    output: Output,
    bar: Option<ProgressBar>,
    next_line_at: Instant,
}

impl Meter {
    pub(super) fn new(output: Output, target: u64) -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).ok().filter(|_| output.is_terminal());
        let bar = style.map(|style| {
            ProgressBar::new(target).with_style(style).with_finish(ProgressFinish::AndClear)
        });
        // A dumb terminal hides the bar.
        let bar = bar.filter(|bar| !bar.is_hidden());
        Self { output, bar, next_line_at: Instant::now() + LINE_INTERVAL }
    }

    pub(super) fn for_goal(
        output: Output,
        (Goal::Send(target) | Goal::Deliver(target)): Goal,
    ) -> Self {
        Self::new(output, target)
    }

    /// `status` gives how much of the target is done, and that in words.
    pub(super) fn show(&mut self, status: impl FnOnce() -> (u64, String)) {
        if let Some(bar) = &self.bar {
            let (done, status) = status();
            bar.set_position(done);
            if done > 0 {
                bar.set_prefix(format!("{:#} left", indicatif::HumanDuration(bar.eta())));
            }
            bar.set_message(status);
        } else if Instant::now() >= self.next_line_at {
            self.next_line_at = Instant::now() + LINE_INTERVAL;
            self.output.note(status().1);
        }
    }

    pub(super) fn note(&self, text: &str) {
        match &self.bar {
            Some(bar) => bar.suspend(|| self.output.note(text)),
            None => self.output.note(text),
        }
    }
}

/// That of one payment, for [`Meter::show`].
pub(super) fn status(payment: &Payment, goal: Goal, ours: &Asset) -> (u64, String) {
    let Some(quote) = payment.quote() else { return (0, "probing the path".into()) };
    let (totals, theirs) = (payment.totals(), quote.receiver_asset());
    let (verb, done, target, asset) = match goal {
        Goal::Send(target) => ("sent", totals.sent, target, Some(ours)),
        Goal::Deliver(target) => ("delivered", totals.delivered, target, theirs),
    };
    let rate = Ratio::new(totals.delivered, totals.sent).unwrap_or(quote.low_rate());
    let status = format!(
        "{verb} {} of {} at {}, {} packets in flight",
        units_of(done, asset),
        units_of(target, asset),
        real_rate(rate, ours, theirs),
        payment.packets_in_flight(),
    );
    (done, status)
}
