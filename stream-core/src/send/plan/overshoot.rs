//! Steps down from packets that were cut to fit the receiver's room, and delivered more than that.
//!
//! A cut goes by the best rate so far, which is below the true one. Where the path rounds, a run of
//! amounts all deliver the same, and each Reject lowers the next cut by as little as one unit.

use crate::send::path::Curve;

/// Each step down is this many times the last, so that a few cross a run of any length.
const STEP_GROWTH: u64 = 16;

/// The last two amounts that came back unpaid, while they fall and nothing is paid.
#[derive(Default)]
pub(super) struct Overshoot {
    earlier: u64,
    latest: u64,
}

impl Overshoot {
    pub(super) fn on_unpaid(&mut self, amount: u64) {
        if amount != self.latest {
            *self = Self { earlier: self.latest.max(amount), latest: amount };
        }
    }

    /// The most to send next, if both amounts delivered the same and more than `room`.
    pub(super) fn next_cut(&self, curve: &Curve, room: u64) -> Option<u64> {
        let Self { earlier, latest } = *self;
        let arrived = curve.exactly(latest).filter(|&it| it > room && earlier > latest)?;
        curve.exactly(earlier).filter(|&it| it == arrived)?;
        let step = (earlier - latest).saturating_mul(STEP_GROWTH).max(latest.div_ceil(arrived));
        let fits = curve.samples().iter().rfind(|it| it.arrived <= room).map_or(0, |it| it.sent);
        Some(latest.saturating_sub(step).max(fits.midpoint(latest)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::send::sampled;

    fn next_cut(unpaid: &[u64], room: u64) -> Option<u64> {
        let path = sampled(&[(5000, 50), (10_000, 100), (10_099, 100), (10_100, 101)]);
        let mut overshoot = Overshoot::default();
        unpaid.iter().for_each(|&amount| overshoot.on_unpaid(amount));
        overshoot.next_cut(path.curve(), room)
    }

    #[test]
    fn only_falling_amounts_that_overshot_alike_call_for_a_step() {
        for unpaid in [&[][..], &[10_099], &[10_098, 10_099], &[10_100, 10_099]] {
            assert_eq!(next_cut(unpaid, 99), None, "{unpaid:?}");
        }
        assert_eq!(next_cut(&[10_099, 10_098], 100), None);
    }

    #[test]
    fn a_step_is_worth_a_unit_and_grows_but_goes_only_halfway_to_what_fits() {
        assert_eq!(next_cut(&[10_099, 10_098, 10_098], 99), Some(10_098 - 101));
        assert_eq!(next_cut(&[10_099, 10_089], 99), Some(10_089 - 160));
        let path = sampled(&[(90, 0), (100, 1), (199, 1)]);
        let overshoot = Overshoot { earlier: 199, latest: 150 };
        assert_eq!(overshoot.next_cut(path.curve(), 0), Some(120));
    }
}
