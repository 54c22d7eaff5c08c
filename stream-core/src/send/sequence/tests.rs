//! The ranges from which servers, our clients and other clients take their sequences.

use core::convert::Infallible;

use rand_core::{TryCryptoRng, TryRng};

use super::*;
use crate::{
    Config, SharedSecret,
    send::{
        GreetingPolicy,
        rig::{Rig, money},
    },
};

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
fn every_start_leaves_a_client_400_million_sequences_below_the_servers() {
    for draw in [0, 1, (1 << 17) - 1, 1 << 17, u32::MAX] {
        let mut sealer = Sealer::new(&SharedSecret::new([0; 32]), Constant(draw));
        let first = Epoch::random(&mut sealer).first_sequence();
        let last = first + sequences_left(first) - 1;
        assert!(last - first > 400_000_000 && is_drawn(first) && is_drawn(last), "{draw}");
        assert!(Epoch::of(first) != Epoch::NONE && last < FIRST_SERVER_SEQUENCE);
        assert_eq!(sequences_left(last + 1), 0);
    }
}

#[test]
fn a_server_stops_below_2_to_the_31() {
    assert_eq!(FIRST_SERVER_SEQUENCE + sequences_left(FIRST_SERVER_SEQUENCE), 1 << 31);
    assert!(!is_drawn(FIRST_SERVER_SEQUENCE) && !is_drawn(FIRST_SEQUENCE));
}

#[test]
fn a_session_closes_while_it_still_has_sequences_for_its_goodbye() {
    for end in [CLIENTS_END, SERVERS_END] {
        let mut rig = Rig::starting_at(end - 100, Config::new(), GreetingPolicy::BestEffort);
        while rig.session.check_packets_left(0).is_ok() {
            rig.pass(money(10));
        }
        assert!((end - 10..end - 3).contains(&rig.session.next_sequence()));
    }
}
