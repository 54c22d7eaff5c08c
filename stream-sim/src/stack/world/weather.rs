//! Which faults a seed has, and when they strike.

use std::time::Duration;

use crate::scenario::dice::Dice;

/// The most times that harsh faults strike in one simulation.
const MAX_HARSH_STRIKES: u64 = 8;
/// A socket's delay and buffer while there are no faults.
const STILL_DELAY: Duration = Duration::from_micros(50);
const STILL_BUFFER_LEN: usize = 256 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::stack) enum Severity {
    Still,
    /// What any healthy network does. Nothing may fail for it.
    Mild,
    Harsh,
}

macro_rules! faults {
    ($($fault:ident $name:literal $severity:ident one in $odds:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Fault {
            $($fault,)*
        }

        /// Each fault's name, its severity, and the range that its odds are drawn from.
        const FAULTS: &[(&str, Severity, std::ops::RangeInclusive<u64>)] =
            &[$(($name, Severity::$severity, $odds),)*];
    };
}

// The odds are for each poll, read, write or connect.
faults! {
    SlowPoll "task: took time to run" Mild one in 4..=100,
    SpuriousWake "task: woken for nothing" Mild one in 4..=200,
    Pause "host: paused" Harsh one in 100..=3000,
    PowerLoss "host: died without closing its sockets" Harsh one in 1..=2,
    ShortRead "socket: short read" Mild one in 2..=20,
    ShortWrite "socket: short write" Mild one in 2..=20,
    Delay "socket: bytes delayed" Harsh one in 10..=400,
    FullBuffer "socket: buffer stayed full" Harsh one in 10..=400,
    Reset "socket: reset" Harsh one in 10..=400,
    ResetInWrite "socket: reset midway through a write" Harsh one in 10..=400,
    ResetOneEnd "socket: reset at one end only" Harsh one in 10..=400,
    Silence "socket: fell silent" Harsh one in 10..=400,
    SilenceOneWay "socket: fell silent one way" Harsh one in 10..=400,
    Refusal "connect: refused" Harsh one in 2..=20,
    NoAnswer "connect: never answered" Harsh one in 2..=20,
}

pub(super) struct Weather {
    pub(super) dice: Dice,
    pub(super) severity: Severity,
    /// `None` for a fault that this seed does not have.
    odds: Vec<Option<u64>>,
    counts: Vec<u64>,
    harsh_strikes_left: u64,
    longest_delay: Duration,
    buffer_len: usize,
}

impl Weather {
    pub(super) fn draw(mut dice: Dice) -> Self {
        let odds = FAULTS.iter().map(|(_, severity, odds)| {
            let percent = if *severity == Severity::Mild { 60 } else { 35 };
            dice.chance(percent).then(|| dice.scaled(odds.clone()))
        });
        Self {
            odds: odds.collect(),
            counts: vec![0; FAULTS.len()],
            severity: Severity::Still,
            harsh_strikes_left: dice.within(1..=MAX_HARSH_STRIKES),
            longest_delay: Duration::from_micros(dice.scaled(50..=10_000)),
            buffer_len: dice.scaled(256..=STILL_BUFFER_LEN as u64) as usize,
            dice,
        }
    }

    pub(super) fn strikes(&mut self, fault: Fault) -> bool {
        let (name, severity, _) = &FAULTS[fault as usize];
        let is_harsh = *severity == Severity::Harsh;
        let strikes = *severity <= self.severity
            && (!is_harsh || self.harsh_strikes_left > 0)
            && self.odds[fault as usize].is_some_and(|odds| self.dice.within(1..=odds) == 1);
        self.counts[fault as usize] += u64::from(strikes);
        if strikes && is_harsh {
            self.harsh_strikes_left -= 1;
            note!("FAULT {name}");
        }
        strikes
    }

    /// `len`, or less but not zero if `fault` strikes.
    pub(super) fn shorten(&mut self, fault: Fault, len: usize) -> usize {
        match len > 1 && self.strikes(fault) {
            true => self.dice.scaled(1..=len as u64 - 1) as usize,
            false => len,
        }
    }

    /// The one-way delay and the buffer of a new connection.
    pub(super) fn path(&mut self) -> (Duration, usize) {
        match self.severity {
            Severity::Still => (STILL_DELAY, STILL_BUFFER_LEN),
            _ => (self.dice.up_to(self.longest_delay).max(STILL_DELAY), self.buffer_len),
        }
    }

    pub(super) fn widen_buffers(&mut self, len: usize) {
        self.buffer_len = self.buffer_len.max(len);
    }

    pub(super) fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        FAULTS.iter().map(|(name, ..)| *name).zip(self.counts.iter().copied())
    }
}
