//! A quantity, such as bytes of memory, that many tasks draw on with no lock.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// Counts what is in use. Clones share it. Each charge names the limit that it must stay within,
/// so that less urgent ones can stop sooner.
#[derive(Clone, Default)]
pub(crate) struct Budget(Arc<AtomicUsize>);

/// A part of a [`Budget`], which is given back on drop.
pub(crate) struct Charge {
    budget: Budget,
    size: usize,
}

impl Budget {
    pub(crate) fn used(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn charge(&self, size: usize, limit: usize) -> Option<Charge> {
        Charge { budget: self.clone(), size: 0 }.resize(size, limit)
    }
}

impl Charge {
    /// Only growing can fail, which gives back the whole charge.
    pub(crate) fn resize(mut self, size: usize, limit: usize) -> Option<Self> {
        let fits = |used: &usize| size <= self.size || *used <= limit;
        let resized = |used| Some(used - self.size + size).filter(fits);
        self.budget.0.fetch_update(Relaxed, Relaxed, resized).ok()?;
        self.size = size;
        Some(self)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.size, Relaxed);
    }
}
