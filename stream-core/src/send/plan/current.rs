//! The plan that money is following, and when it gives way to another.

use core::cmp::Ordering;

use super::{Portion, Split, Terms};
use crate::Error;
use crate::send::path::{FreshLooks, Obstacle, Path};

/// With fewer packets than this to go, larger ones would not repay the probes that check them.
const PACKETS_WORTH_REPLANNING: u64 = 16;

/// `P` is a split, perhaps with more that its owner knows of it.
#[derive(Default)]
pub(crate) struct Current<P> {
    plan: Option<P>,
    /// The packet size that it was made for.
    made_for: u64,
    looks: FreshLooks,
}

impl<P: AsRef<Split> + AsMut<Split>> Current<P> {
    pub(crate) fn get(&self) -> Option<&P> {
        self.plan.as_ref()
    }

    pub(crate) fn forget(&mut self) {
        self.plan = None;
    }

    /// Whether there is a plan that suits the path as it is now. One that would fail is dropped.
    pub(crate) fn will_do(&mut self, path: &Path) -> bool {
        let would_fail = |it: Portion| {
            it.amount > path.packet_limit() || path.curve().at_most(it.amount) < it.minimum
        };
        self.plan.take_if(|plan| plan.as_ref().next().is_none_or(would_fail));
        let (Some(split), size) = (self.get().map(P::as_ref), path.preferred_size()) else {
            return false;
        };
        match size.cmp(&self.made_for) {
            Ordering::Equal => true,
            Ordering::Less => split.next().is_none_or(|next| next.amount <= size),
            Ordering::Greater => split.packet_count() < PACKETS_WORTH_REPLANNING,
        }
    }

    /// Takes up what a search has found.
    pub(crate) fn replace(
        &mut self,
        path: &mut Path,
        terms: Terms,
        found: Result<Option<P>, Obstacle>,
    ) -> Result<(), Obstacle> {
        match found {
            Ok(plan) => self.plan = plan,
            // The old plan still works, if more slowly.
            Err(Obstacle::Impossible(_)) if self.plan.is_some() => {}
            Err(Obstacle::Impossible(error)) => return Err(self.refuse(path, terms, error)),
            Err(obstacle) => return Err(obstacle),
        }
        self.made_for = path.preferred_size();
        path.on_used();
        Ok(())
    }

    /// No packet has been found, which is final unless the path is owed another look.
    pub(super) fn refuse(&mut self, path: &mut Path, terms: Terms, error: Error) -> Obstacle {
        path.refuse(error, terms.patience, &mut self.looks)
    }

    pub(crate) fn on_sent(&mut self, portion: Portion) {
        self.plan.take_if(|plan| !plan.as_mut().take(portion));
    }

    pub(crate) fn on_paid(&mut self) {
        self.looks = FreshLooks::default();
    }

    pub(crate) fn on_unpaid(&mut self, portion: Portion) {
        if let Some(plan) = &mut self.plan {
            plan.as_mut().put_back(portion);
            // It may be from an earlier plan, and too large for the size that this one is for.
            self.made_for = self.made_for.max(portion.amount);
        }
    }
}

#[cfg(test)]
mod tests;
