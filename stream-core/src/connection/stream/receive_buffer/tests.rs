//! Reassembly against a model.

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
