//! What a payment may do within its cap and within the receiver's room.

use ilpv4_packet::Asset;

use super::*;
use crate::{
    Order, RateFloor, Ratio, StreamId,
    room::EVERY_STREAM,
    send::{Chain, sampled},
    wire::Frame,
};

/// A plan for an order with a floor of 1/2, over a path that has been surveyed.
struct Case {
    plan: Plan,
    quote: Quote,
    chain: Chain,
    path: Path,
    rate: RateBounds,
}

impl Case {
    /// Packets carry at most 100.
    fn over(rates: &[&str], order: Order) -> Self {
        let (mut chain, mut path) = (Chain::new(rates, 100), Path::default());
        let rate = chain.run(&mut path, Instant::START, |_, rate| Ok(rate)).unwrap();
        let (config, usd) = (Settings::default(), Asset::new("USD", 2));
        let order = order.rate_floor(RateFloor::Exact(Ratio::percent(50)));
        let quote = order.draw_up(&config, &usd, None, (rate, 100)).unwrap();
        Self { plan: Plan::new(order.earlier, &config), quote, chain, path, rate }
    }

    fn at_par(order: Order) -> Self {
        Self::over(&["1"], order)
    }

    /// The receiver states a room.
    fn due(mut self, due: u64, tolerance: u64) -> Self {
        let (stream, receive_max) = (EVERY_STREAM, due + tolerance);
        let frame = Frame::StreamMaxMoney { stream, receive_max, total_received: due };
        self.plan.evidence.note_offer(&[frame], 0);
        self
    }

    /// The receiver states the limit of a new stream.
    fn limit(mut self, receive_max: u64) -> Self {
        let stream = StreamId::new(1);
        self.plan.evidence.note(&Frame::StreamMaxMoney { stream, receive_max, total_received: 0 });
        self
    }

    fn check(&mut self) -> Result<(), Error> {
        let Self { plan, quote, chain, path, .. } = self;
        chain.run(path, Instant::START, |path, rate| plan.check(quote, path, rate)).map_err(|it| {
            let Obstacle::Impossible(error) = it else { panic!("{it:?}") };
            error
        })
    }

    /// Sends the next packet, and gives its amount unless it must wait.
    fn send(&mut self) -> Result<Option<u64>, Error> {
        self.plan.open(&self.quote);
        let Step::Send(portion) = self.plan.next(Instant::START, &self.quote, &mut self.path)?
        else {
            return Ok(None);
        };
        self.plan.on_sent(portion);
        Ok(Some(portion.amount))
    }
}

fn no_room(room: u64, nearest: Option<u64>) -> Error {
    Error::ReceiverLimit { room, nearest }
}

#[test]
fn a_probed_packet_completes_a_delivery_only_within_the_budget_and_with_nothing_in_doubt() {
    for (cap, in_doubt, is_enough) in [(100, 0, true), (99, 0, false), (200, 1, false)] {
        let order = Order::deliver(100).max_send(cap).resume(Totals::new(0, 0, in_doubt));
        let Case { mut plan, quote, path, rate, .. } = Case::at_par(order);
        assert_eq!(plan.is_one_packet(&quote, &path, rate), is_enough, "{cap}, {in_doubt}");
    }
}

#[test]
fn a_send_with_nothing_left_needs_no_room() {
    let order = Order::send(100).resume(Totals::new(100, 100, 0));
    assert_eq!(Case::at_par(order).limit(0).check(), Ok(()));
}

#[test]
fn a_send_is_refused_if_what_it_delivers_would_pass_64_bits() {
    let check = |amount| Case::over(&["2"], Order::send(amount)).check();
    assert_eq!([u64::MAX / 2, u64::MAX / 2 + 1].map(check), [Ok(()), Err(Error::Overflow)]);
}

#[test]
fn a_cap_that_only_rounding_passes_is_named_with_a_cost_above_it() {
    // A connector rounds to tens, so 995 take 1,000.
    let check = |cap| Case::over(&["1/10", "10"], Order::deliver(995).max_send(cap)).check();
    assert_eq!(check(1000), Ok(()));
    assert_eq!(check(999), Err(Error::OverMaxSend { cost: 1000, max_send: 999 }));
}

#[test]
fn a_delivery_that_its_cap_could_not_buy_at_any_possible_rate_is_refused_without_probes() {
    let known = || sampled(&[(1, 1), (2, 2), (1000, 1000)]);
    let most = rate_ceiling(&known()).unwrap().mul_ceil(10_000);
    let [possible, impossible] = [most, most + 1].map(|total| {
        let Case { mut plan, quote, rate, .. } =
            Case::at_par(Order::deliver(total).max_send(10_000));
        plan.check(&quote, &mut known(), rate).unwrap_err()
    });
    assert!(matches!(possible, Obstacle::Probing), "{possible:?}");
    let refusal = Error::OverMaxSend { cost: most + 1, max_send: 10_000 };
    assert!(matches!(impossible, Obstacle::Impossible(error) if error == refusal));
}

#[test]
fn a_refusal_names_what_is_due_and_nothing_of_the_tolerance() {
    let check = |tolerance| Case::at_par(Order::send(1000)).due(500, tolerance).check();
    assert_eq!([0, 1].map(check), [Err(no_room(500, Some(500))), Err(no_room(500, None))]);
}

#[test]
fn under_half_a_packet_of_tolerance_counts_unless_a_delivery_is_within_what_is_due() {
    for (order, room) in
        [(Order::send(1000), 1049), (Order::deliver(1001), 1049), (Order::deliver(1000), 1080)]
    {
        let Case { plan, quote, path, rate, .. } = Case::at_par(order).due(1000, 80);
        let terms = Terms { rate, floor: quote.rate_floor, patience: Duration::MAX };
        assert_eq!(plan.room(&quote, &path, terms), Some(room), "{:?}", quote.goal);
    }
}

#[test]
fn a_send_uses_the_tolerance_only_if_that_lets_it_finish() {
    let first = |amount| Case::at_par(Order::send(amount)).due(50, 40).send();
    assert_eq!([90, 91].map(first), [Ok(Some(90)), Ok(Some(50))]);
}

#[test]
fn what_an_earlier_attempt_delivered_takes_nothing_from_the_limit_of_a_new_stream() {
    let resumed =
        |order: Order, limit| Case::at_par(order.resume(Totals::new(300, 300, 0))).limit(limit);
    assert_eq!(resumed(Order::send(800), 500).check(), Ok(()));
    assert_eq!(resumed(Order::send(800), 50).send(), Ok(Some(50)));
    assert_eq!(resumed(Order::deliver(800), 50).send(), Err(no_room(50, None)));
}

#[test]
fn a_delivery_whose_next_packet_does_not_fit_fills_a_stated_room_and_stops_at_a_limit() {
    let delivery = || Case::at_par(Order::deliver(1000));
    assert_eq!(delivery().limit(100).send(), Ok(Some(100)));
    assert_eq!(delivery().limit(99).send(), Err(no_room(99, None)));
    assert_eq!(delivery().due(99, 0).send(), Ok(Some(99)));
    // What is in flight may come back, so the rest of the room waits for it.
    let mut case = delivery().due(150, 0);
    assert_eq!([case.send(), case.send()], [Ok(Some(100)), Ok(None)]);
}
