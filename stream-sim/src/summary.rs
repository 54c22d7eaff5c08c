use std::{collections::BTreeMap, fmt};

use sha2::{Digest as _, Sha256};

use crate::Planning;

/// A SHA-256 hash of every byte exchanged. It displays as hex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest(pub(crate) [u8; 32]);

impl Digest {
    /// The 32 bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// What happened in one seed or in many. The default is that of no seeds.
///
/// ```
/// let mut all = ilp_stream_sim::Summary::default();
/// for seed in 0..3 {
///     all.add(&ilp_stream_sim::run_seed(seed)?);
/// }
/// assert_eq!(all.seeds(), 3);
/// # Ok::<(), ilp_stream_sim::Failure>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub(crate) seeds: u64,
    pub(crate) recoverable_seeds: u64,
    pub(crate) steps: u64,
    pub(crate) digest: Digest,
    pub(crate) faults: BTreeMap<&'static str, u64>,
    pub(crate) endings: BTreeMap<&'static str, u64>,
    pub(crate) planning: Planning,
}

impl Summary {
    /// Adds more seeds. The digest depends on the order in which they are added.
    pub fn add(&mut self, other: &Self) {
        self.digest = match (self.seeds, other.seeds) {
            (0, _) => other.digest,
            (_, 0) => self.digest,
            _ => Digest(Sha256::digest([self.digest.0, other.digest.0].as_flattened()).into()),
        };
        self.seeds += other.seeds;
        self.recoverable_seeds += other.recoverable_seeds;
        self.steps += other.steps;
        self.planning.add(&other.planning);
        for (ours, theirs) in
            [(&mut self.faults, &other.faults), (&mut self.endings, &other.endings)]
        {
            theirs.iter().for_each(|(name, count)| *ours.entry(name).or_default() += count);
        }
    }

    /// The number of seeds.
    pub fn seeds(&self) -> u64 {
        self.seeds
    }

    /// The number of seeds that had only recoverable faults, and so had to deliver everything.
    pub fn recoverable_seeds(&self) -> u64 {
        self.recoverable_seeds
    }

    /// The number of packet movements and timers, or for the whole stack that of polls.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The digest of every byte exchanged, or for the whole stack that of the schedule.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// How often each kind of fault struck, by name, with those that never did.
    pub fn faults(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.faults.iter().map(|(&name, &count)| (name, count))
    }

    /// How often a call, stream, connection or payment ended in each way, likewise.
    pub fn endings(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.endings.iter().map(|(&name, &count)| (name, count))
    }

    /// How well the payments over steady paths were planned.
    pub fn planning(&self) -> &Planning {
        &self.planning
    }
}

impl<'a> std::iter::Sum<&'a Self> for Summary {
    fn sum<I: Iterator<Item = &'a Self>>(summaries: I) -> Self {
        let mut all = Self::default();
        summaries.for_each(|summary| all.add(summary));
        all
    }
}

/// Writes a headline, and a line for each fault and each ending.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seeds, recoverable_seeds, steps, digest, .. } = self;
        write!(
            f,
            "{seeds} seeds ({recoverable_seeds} recoverable), {steps} steps, digest {digest}"
        )?;
        for (title, counts) in [("faults", &self.faults), ("endings", &self.endings)] {
            write!(f, "\n{title}:")?;
            counts.iter().try_for_each(|(name, count)| write!(f, "\n{count:>12}  {name}"))?;
        }
        if self.planning.paths() == 0 {
            Ok(())
        } else {
            write!(f, "\nplanning:\n{}", self.planning)
        }
    }
}
