//! Bytes on their way in: what is admitted, and what is kept.

use super::*;
use crate::Limit;

#[test]
fn the_gaps_of_one_packet_count_together_against_the_limit() {
    for (frames, limit) in [
        (&[(20, 1), (30, 1)][..], None),
        (&[(20, 1), (30, 1), (0, 1)], None),
        (&[(20, 1), (30, 1), (40, 1)], Some(Limit::Fragments)),
    ] {
        let mut rig = Rig::new();
        rig.config.max_fragments = 3;
        rig.receive(10, 1);
        assert_eq!(rig.offer(frames).err().and_then(|refusal| refusal.limit), limit);
    }
}

#[test]
fn a_duplicate_needs_no_memory_even_after_frames_that_drew_on_the_reserve() {
    let (mut rig, pending) = (Rig::new(), &mut Pending::default());
    rig.receive(0, 10);
    rig.leave_memory(Need::Optional, 0);
    let Rig { stream, config, shared, .. } = &mut rig;
    let mut other = Stream::new(StreamId::new(3), config);
    assert!(other.admit_data(0, 100, pending, config, shared).is_ok());
    assert!(stream.admit_data(0, 10, pending, config, shared).is_ok());
}

#[test]
fn a_released_stream_discards_what_arrives_and_one_that_is_only_closed_keeps_it() {
    for (close, held) in [(Stream::close as fn(&mut Stream), 10), (Stream::release, 0)] {
        let mut rig = Rig::new();
        rig.with(|stream, _, _| close(stream));
        rig.receive(0, 10);
        assert_eq!((rig.stream.buffered().0, rig.shared.receive_credit.buffered()), (held, held));
    }
}
