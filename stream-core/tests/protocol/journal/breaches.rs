//! A journal remembers that the path kept money, so that no later attempt loses more.

use ilp_stream_core::{
    journal::{Breach, Entry, History},
    packet::{Bytes, Fulfill, PacketType, Reply},
    wire::StreamPacket,
    *,
};

use super::{Bench, at_first_write, record};
use crate::{peer::Forge, world::*};

/// Runs a payment whose Fulfills say that `arrived` did, or say nothing.
fn cheated(arrived: Option<u64>) -> Bench {
    let mut bench = at_first_write(Config::new(), Order::send(100_000));
    let mut forge = Forge::new(bench.credentials.clone());
    while bench.end_write(Ok(())) {
        while let Some((id, prepare)) = bench.out.pop_front() {
            let mut reply = bench.carry(prepare);
            if let Reply::Fulfill(Fulfill { data, .. }) = &mut reply {
                let word = |it| StreamPacket::new(PacketType::Fulfill, id.sequence(), it, &[]);
                *data = arrived.map_or(Bytes::new(), |amount| forge.seal(&word(amount)));
            }
            let now = bench.now();
            bench.payment().handle_reply(now, id, &reply.into());
        }
        bench.poll();
    }
    bench
}

#[test]
fn no_attempt_sends_anything_after_one_that_was_cheated() {
    for (arrived, breach) in [(Some(1), Breach::Underdelivered), (None, Breach::UnreadableReplies)]
    {
        let mut bench = cheated(arrived);
        let (books, prepares) = (bench.books(), bench.prepares);
        assert!((1..100_000).contains(&books.0), "{books:?}");
        let refusal = Error::BreachedEarlier(breach);
        assert!(!refusal.is_retryable());

        bench.crash(0, 0);
        bench.start_payment(Order::send(100_000));
        bench.run();
        assert_eq!((bench.report().unwrap().error(), bench.prepares), (Some(&refusal), prepares));

        bench.start_connection();
        bench.connection().pay(ONE, 100).unwrap();
        bench.run();
        assert_eq!((bench.calls()[0].error(), bench.books()), (Some(&refusal), books));
    }
}

#[test]
fn a_doubt_that_is_settled_below_its_minimum_is_a_breach() {
    for (delivered, breach) in [(99, None), (98, Some(Breach::Underdelivered))] {
        let (mut history, record) = (History::default(), record(1, 100, 99));
        history.apply(&Entry::Opened(record)).unwrap();
        history.apply(&Entry::Closed(record, Settlement::Delivered(delivered))).unwrap();
        assert_eq!(history.breach(), breach);
    }
}
