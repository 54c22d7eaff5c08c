//! Reassembly, the memory that it takes, and the window.

use alloc::{vec, vec::Vec};

use proptest::prelude::*;

use super::*;

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn reassembles_like_an_array_of_options(steps in prop::collection::vec((0..60usize, 0..40usize, 0..30usize), 0..80)) {
        let byte_at = |offset: usize| (offset * 7 % 251) as u8;
        let mut buffer = ReceiveBuffer::new(&Settings::default());
        let (mut model, mut read) = (vec![None; 4000], 0usize);
        for (ahead, len, wanted) in steps {
            let offset = (read + ahead).saturating_sub(20);
            let data: Vec<u8> = (offset..offset + len).map(byte_at).collect();
            buffer.insert(offset as u64, &data);
            (offset..offset + len).for_each(|at| model[at] = Some(byte_at(at)));

            let expected: Vec<u8> = model[read..].iter().map_while(|&byte| byte).take(wanted).collect();
            let mut out = vec![0; wanted];
            let got = buffer.read(&mut out);
            prop_assert_eq!(&out[..got], expected);
            read += got;
            let runs = model[read..].chunk_by(|a, b| a.is_some() == b.is_some()).skip(1).filter(|run| run[0].is_some());
            prop_assert!(runs.map(<[_]>::len).eq(buffer.runs.values().map(Ring::len)));
            prop_assert_eq!(buffer.has_gap(), model.iter().skip_while(|byte| byte.is_some()).any(Option::is_some));
        }
    }
}

const PLENTY: usize = usize::MAX;

fn buffer() -> ReceiveBuffer {
    ReceiveBuffer::new(&Settings::default())
}

#[test]
fn bytes_beyond_a_gap_cost_their_run_and_the_first_run_costs_the_map_too() {
    let mut buffer = buffer();
    for (offset, len, cost, fragments) in [
        (0, 100, 100, None),
        (101, 10, 10 + RUN_OVERHEAD + MAP_OVERHEAD, Some(1)),
        (60_000, 20, 20 + RUN_OVERHEAD, Some(2)),
        (0, 100, 0, None),
    ] {
        let before = buffer.footprint();
        assert_eq!((buffer.cost_of(offset, len), buffer.fragments_with(offset)), (cost, fragments));
        buffer.insert(offset, &vec![0; len]);
        assert_eq!(buffer.footprint(), before + cost);
    }
    buffer.insert(100, &vec![0; 59_900]);
    assert_eq!((buffer.readable(), buffer.footprint()), (60_020, buffer.in_order.footprint()));
}

#[test]
fn bytes_in_order_cost_only_what_is_new_and_finds_no_spare_room() {
    let mut buffer = buffer();
    buffer.insert(0, &[0; 100]);
    buffer.skip(60);
    let costs = [(100, 60), (100, 61), (90, 75)].map(|(at, len)| buffer.cost_of(at, len));
    assert_eq!((costs, buffer.fragments_with(100)), ([0, 1, 5], None));
    buffer.trim();
    assert_eq!((buffer.footprint(), buffer.cost_of(100, 60)), (40, 60));
}

#[test]
fn it_holds_everything_from_the_reader_to_the_highest_offset() {
    let mut buffer = buffer();
    [500, 300].into_iter().for_each(|end| buffer.reserve(end));
    buffer.insert(0, &[0; 100]);
    buffer.skip(70);
    assert_eq!((buffer.held(), [499, 502].map(|end| buffer.growth_to(end))), (430, [0, 2]));
}

#[test]
fn an_update_is_due_when_the_limit_has_moved_by_half_a_window() {
    let mut buffer = buffer();
    assert_eq!(buffer.advertise(), 65_536);
    buffer.insert(0, &vec![0; 40_000]);
    for (len, limit, is_due) in [(32_767, 98_303, false), (1, 98_304, true)] {
        buffer.skip(len);
        assert_eq!(buffer.slide_window(&Settings::default(), PLENTY), 0);
        assert_eq!((buffer.limit(), buffer.is_update_due()), (limit, is_due));
    }
}

#[test]
fn the_window_doubles_once_when_the_reader_catches_up_with_a_peer_that_was_near_the_limit() {
    for (ends, growth) in
        [([1, 65_536 - 1024], 0), ([65_536 - 1023, 1], 65_536), ([65_536; 2], 65_536)]
    {
        let mut buffer = buffer();
        buffer.advertise();
        ends.into_iter().for_each(|end| buffer.reserve(end));
        buffer.insert(0, b"ab");
        let grown = [1, 1, 0].map(|len| {
            buffer.skip(len);
            buffer.slide_window(&Settings::default(), PLENTY)
        });
        assert_eq!((grown, buffer.limit()), ([0, growth, 0], 2 + 65_536 + growth));
    }
}

#[test]
fn the_window_keeps_within_memory_and_the_limit_never_falls() {
    // What the buffer has allocated already counts towards what it can afford.
    for (own, memory, windows) in [
        (65_536, 0, [32_768, 16_384, 16_384]),
        (65_536, 1, [65_537; 3]),
        (1000, 64_535, [32_768, 65_535, 65_535]),
        (1000, 64_536, [65_536; 3]),
        (1000, 199_000, [131_072, 200_000, 200_000]),
    ] {
        let (mut buffer, mut limit) = (buffer(), 65_536);
        buffer.insert(0, &vec![0; own]);
        buffer.skip(own);
        for window in windows {
            buffer.on_peer_blocked();
            buffer.slide_window(&Settings::default(), memory);
            limit = limit.max(own as u64 + window);
            assert_eq!((buffer.window, buffer.limit()), (window, limit), "{own} {memory}");
        }
    }
}

#[test]
fn bytes_that_touch_a_run_join_it_and_are_counted_once() {
    for (offset, runs, footprint) in [(15, 1, 15), (20, 1, 20), (21, 2, 20 + RUN_OVERHEAD)] {
        let mut buffer = buffer();
        buffer.insert(10, &[0; 10]);
        buffer.insert(offset, &[0; 10]);
        assert_eq!(buffer.fragments_with(99), Some(runs + 1));
        assert_eq!(buffer.footprint(), footprint + RUN_OVERHEAD + MAP_OVERHEAD);
    }
}
