use std::fmt;

/// How well payments over steady paths were planned. The means are of those that completed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Planning {
    pub(crate) paths: u64,
    pub(crate) needless_refusals: u64,
    pub(crate) charges: u64,
    pub(crate) needless_unfilled: u64,
    pub(crate) completed: u64,
    /// In millionths.
    pub(crate) round_trips: u64,
    pub(crate) prepares: u64,
    pub(crate) packets: u64,
    /// In millionths.
    pub(crate) loss: u64,
}

pub(crate) const MILLION: u64 = 1_000_000;

impl Planning {
    pub(crate) fn add(&mut self, other: &Self) {
        self.paths += other.paths;
        self.needless_refusals += other.needless_refusals;
        self.charges += other.charges;
        self.needless_unfilled += other.needless_unfilled;
        self.completed += other.completed;
        self.round_trips += other.round_trips;
        self.prepares += other.prepares;
        self.packets += other.packets;
        self.loss += other.loss;
    }

    /// The number of paths, each with one payment.
    pub fn paths(&self) -> u64 {
        self.paths
    }

    /// The payments that were refused, although a search that knows the path finds a split.
    pub fn needless_refusals(&self) -> u64 {
        self.needless_refusals
    }

    /// The number of charges, each against an ample allowance.
    pub fn charges(&self) -> u64 {
        self.charges
    }

    /// The charges that ended short, although that search finds packets which fill them.
    pub fn needless_unfilled(&self) -> u64 {
        self.needless_unfilled
    }

    /// The mean time until the last money is answered, in round trips.
    pub fn round_trips(&self) -> f64 {
        self.mean(self.round_trips) / MILLION as f64
    }

    /// The mean number of Prepares, with probes, the greeting and the goodbye.
    pub fn prepares(&self) -> f64 {
        self.mean(self.prepares)
    }

    /// The mean number of packets with money.
    pub fn packets(&self) -> f64 {
        self.mean(self.packets)
    }

    /// The mean share by which a payment did worse than one packet would on a path without a limit.
    pub fn loss(&self) -> f64 {
        self.mean(self.loss) / MILLION as f64
    }

    fn mean(&self, sum: u64) -> f64 {
        sum as f64 / self.completed.max(1) as f64
    }
}

impl fmt::Display for Planning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:>12}  steady paths", self.paths)?;
        writeln!(f, "{:>12}  needless refusals", self.needless_refusals)?;
        writeln!(f, "{:>12}  charges", self.charges)?;
        writeln!(f, "{:>12}  charges needlessly unfilled", self.needless_unfilled)?;
        writeln!(f, "{:>12.3}  round trips a payment", self.round_trips())?;
        writeln!(f, "{:>12.3}  Prepares a payment", self.prepares())?;
        writeln!(f, "{:>12.3}  packets with money a payment", self.packets())?;
        write!(f, "{:>11.4}%  lost to rounding", self.loss() * 100.0)
    }
}
