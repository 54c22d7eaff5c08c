//! The ranges from which servers, our clients and other clients take their sequences.

use core::convert::Infallible;

use rand_core::{TryCryptoRng, TryRng};

use super::*;
use crate::SharedSecret;

/// The epochs of six-byte sequences, less those of other implementations and of servers.
const DRAWABLE: u32 = (1 << 17) - 2;

/// Always gives the same number.
struct Constant(u32);

impl TryRng for Constant {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.0)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.0.into())
    }

    fn try_fill_bytes(&mut self, _: &mut [u8]) -> Result<(), Infallible> {
        unreachable!("nothing is sealed")
    }
}

impl TryCryptoRng for Constant {}

#[test]
fn other_implementations_and_servers_have_the_first_two_epochs() {
    assert_eq!((Epoch::NONE.first_sequence(), FIRST_SERVER_SEQUENCE), (1, (1 << 31) + 1));
    assert!(Epoch::of((1 << 31) - 1) == Epoch::NONE && Epoch::of(1 << 31) == Epoch::SERVER);
}

#[test]
fn a_draw_gives_any_epoch_above_the_servers_that_fits_in_six_bytes() {
    for (draw, epoch) in [(0, 2), (1, 3), (DRAWABLE - 1, (1 << 17) - 1), (DRAWABLE, 2)] {
        let mut sealer = Sealer::for_secret(&SharedSecret::new([0; 32]), Constant(draw));
        assert_eq!(Epoch::random(&mut sealer).first_sequence(), (epoch << 31) + 1, "{draw}");
    }
}

#[test]
fn only_epochs_that_a_draw_can_give_count_as_drawn() {
    let sequences = [1, (1 << 32) - 1, 1 << 32, (1 << 48) - 1, 1 << 48];
    assert_eq!(sequences.map(|it| Epoch::of(it).is_drawn()), [false, false, true, true, false]);
}
