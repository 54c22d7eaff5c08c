//! How many Fulfills without the receiver's word stop the money.

use super::*;
use crate::{Settlement, send::response::Disposition};

/// Judges a packet that was paid, as its Fulfill has it.
fn fulfill(trust: &mut Trust, paid: Settlement) -> Result<(), Error> {
    trust.judge(paid.movement(10, 10), &Response::without_reply(Disposition::Fulfilled))
}

#[test]
fn eight_unreadable_fulfills_stop_the_money_and_eight_readable_ones_make_up_for_one() {
    for (readable, more_allowed) in [(0, 0), (1, 1), (8, 1), (9, 2)] {
        let mut trust = Trust::default();
        (0..7).for_each(|_| fulfill(&mut trust, Settlement::Paid).unwrap());
        (0..readable).for_each(|_| fulfill(&mut trust, Settlement::Delivered(10)).unwrap());
        (0..more_allowed).for_each(|_| fulfill(&mut trust, Settlement::Paid).unwrap());
        assert_eq!(fulfill(&mut trust, Settlement::Paid), Err(Error::UnreadableReplies));
        assert_eq!(trust.check(), Err(Error::UnreadableReplies));
    }
}

#[test]
fn doubts_that_are_settled_without_an_amount_are_not_held_against_the_path() {
    let (mut trust, paid) = (Trust::default(), Settlement::Paid);
    for _ in 0..2 * UNREADABLE_RUN {
        assert_eq!(trust.judge(paid.movement(10, 10), &Response::from_settlement(paid)), Ok(()));
    }
}
