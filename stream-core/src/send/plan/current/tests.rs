//! When a plan is kept, and when it gives way.

use super::*;
use crate::send::plan::fixtures::*;

fn packet(amount: u64) -> Portion {
    Portion::strict(amount, ratio("0.9"))
}

/// So many packets of `amount`, planned for `path` as it is.
fn planned(path: &mut Path, amount: u64, count: u64) -> Current<Split> {
    let (mut current, mut split) = (Current::default(), Split::default());
    split.push(packet(amount), count);
    current.replace(path, terms(path, "0.9"), Ok(Some(split))).unwrap();
    current
}

fn path_that_prefers(size: u64) -> Path {
    let mut path = sampled(&[(1000, 1000)]);
    drain_to(&mut path, size);
    path
}

#[test]
fn a_plan_is_dropped_once_its_next_packet_is_too_large_or_falls_short() {
    for (arrived, limit, is_kept) in [(90, 100, true), (89, 100, false), (90, 99, false)] {
        let mut current = planned(&mut limited(&[(100, 100)], 100), 100, 2);
        let will_do = current.will_do(&limited(&[(100, arrived)], limit));
        assert_eq!((will_do, current.get().is_some()), (is_kept, is_kept), "{arrived}, {limit}");
    }
}

#[test]
fn a_plan_gives_way_if_its_packets_outgrow_liquidity_or_many_could_be_larger() {
    for (amount, count, size, will_do) in [
        (100, 16, 200, true),
        (300, 16, 200, true),
        (100, 16, 100, true),
        (100, 16, 99, false),
        (100, 15, 201, true),
        (100, 16, 201, false),
        (100, 17, 201, false),
    ] {
        let mut current = planned(&mut path_that_prefers(200), amount, count);
        assert_eq!(current.will_do(&path_that_prefers(size)), will_do, "{count} at {size}");
        assert!(current.get().is_some());
    }
}

#[test]
fn a_plan_goes_on_at_the_new_size_if_no_other_is_found() {
    let mut current = planned(&mut path_that_prefers(200), 100, 2);
    let path = &mut path_that_prefers(50);
    let probing = current.replace(path, terms(path, "0.9"), Err(Obstacle::Probing));
    assert!(matches!(probing, Err(Obstacle::Probing)) && !current.will_do(path));
    current.replace(path, terms(path, "0.9"), Err(Obstacle::Impossible(Error::Overflow))).unwrap();
    assert!(current.will_do(path));
}

#[test]
fn a_plan_follows_its_packets_and_is_dropped_when_another_leaves() {
    let mut current = planned(&mut path_that_prefers(200), 100, 3);
    current.on_sent(packet(100));
    assert_eq!(runs(current.get().unwrap()), [(100, 2)]);
    current.on_unpaid(packet(100));
    assert_eq!(runs(current.get().unwrap()), [(100, 3)]);
    current.on_sent(packet(99));
    assert!(current.get().is_none());
}

#[test]
fn a_packet_of_an_earlier_plan_that_comes_back_too_large_calls_for_a_new_one() {
    let will_do = [200, 201].map(|amount| {
        let path = &mut path_that_prefers(200);
        let mut current = planned(path, 100, 3);
        current.on_unpaid(packet(amount));
        current.will_do(path)
    });
    assert_eq!(will_do, [true, false]);
}
