//! A one-shot payment from its first packet to its report: frames, probes, events and endings.

use ilp_stream_core::{
    packet::{AmountTooLarge, Asset, ErrorCode, Reject, Reply},
    wire::Frame,
    *,
};

use crate::{peer::*, world::*};

const CAD: Frame<'_> = Frame::ConnectionAssetDetails { code: "CAD", scale: 2 };

/// A payment, and a receiver behind one connector.
struct Trip {
    payment: Payment,
    forge: Forge,
    rate: Ratio,
    max_packet: u64,
}

impl Trip {
    fn new(order: Order) -> Self {
        Self::of(payment(order, 1))
    }

    fn with(config: Config, order: Order) -> Self {
        let credentials = Forge::issued(&CredentialOptions::new()).credentials;
        Self::of(Payment::new(start(), config, &credentials, usd(), order, rng(1)))
    }

    fn of(payment: Payment) -> Self {
        let forge = Forge::issued(&CredentialOptions::new());
        Self { payment, forge, rate: Ratio::ONE, max_packet: u64::MAX }
    }

    /// A send of 100, in one packet that awaits its reply.
    fn paying() -> (Self, Sent) {
        let mut trip = Self::new(Order::send(100));
        let sent = trip.until_money();
        (trip, sent)
    }

    fn poll(&mut self) -> Vec<Sent> {
        let prepares = std::iter::from_fn(|| self.payment.poll_prepare(self.forge.now));
        prepares.take(100).map(|prepare| self.forge.receive(prepare)).collect()
    }

    fn land(&mut self, sent: &Sent, outcome: impl Into<Outcome>) {
        self.payment.handle_reply(self.forge.now, sent.id, &outcome.into());
    }

    fn reject(&mut self, sent: &Sent, code: ErrorCode) {
        self.land(sent, Reply::from(Reject::new(code, "")));
    }

    fn answer(&mut self, mut sent: Sent, frames: &[Frame<'_>]) {
        let (received, maximum) = (sent.prepare.amount, self.max_packet);
        if received > maximum {
            return self
                .land(&sent, Reply::from(Reject::from(AmountTooLarge { received, maximum })));
        }
        sent.prepare.amount = self.rate.mul_floor(received);
        sent.is_fulfillable &= sent.prepare.amount >= sent.packet.amount();
        let reply = self.forge.honest_reply(&sent, frames);
        self.land(&sent, reply);
    }

    /// Answers the Prepares that are ready now, and gives their amounts.
    fn round(&mut self, frames: &[Frame<'_>]) -> Vec<u64> {
        let round = self.poll();
        let amounts = round.iter().map(|sent| sent.prepare.amount).collect();
        round.into_iter().for_each(|sent| self.answer(sent, frames));
        amounts
    }

    /// The one packet with money that follows the first round.
    fn until_money(&mut self) -> Sent {
        self.round(&[USD]);
        let [sent] = self.poll().try_into().unwrap();
        assert!(sent.is_money());
        sent
    }

    fn finish(&mut self) -> Report {
        assert!((0..100).any(|_| self.round(&[USD]).is_empty()) && self.payment.is_final());
        self.payment.report()
    }

    /// The totals of the progress that has been announced since the last call.
    fn progress(&mut self) -> Option<Totals> {
        let events: Vec<_> = std::iter::from_fn(|| self.payment.poll_event()).take(10).collect();
        events.into_iter().find_map(|event| match event {
            PaymentEvent::Progress(totals) => Some(totals),
            _ => None,
        })
    }
}

fn introduces_us(sent: &Sent) -> bool {
    sent.packet.frames().contains(&USD)
}

#[test]
fn a_payment_shows_its_state_as_it_goes() {
    let mut trip = Trip::new(Order::send(100));
    assert_eq!((trip.payment.receiver_asset(), trip.payment.packets_in_flight()), (None, 0));
    let sent = trip.until_money();
    assert_eq!(
        (trip.payment.receiver_asset(), trip.payment.packets_in_flight()),
        (Some(&usd()), 1)
    );
    assert_eq!((trip.progress().unwrap().in_flight, trip.payment.report().error()), (100, None));
    let text = format!("{:?}", trip.payment);
    assert!(text.starts_with("Payment { goal: Send(100), totals:"), "{text}");
    trip.answer(sent, &[]);
    assert_eq!(trip.progress(), Some(Totals::new(100, 100, 0)));
    // The goodbye is no part of the payment.
    assert_eq!((trip.poll().len(), trip.payment.packets_in_flight()), (1, 0));
}

#[test]
fn packets_name_our_asset_only_until_the_receiver_has_answered() {
    let mut trip = Trip { max_packet: 60, ..Trip::new(Order::send(100)) };
    for round in 0..3 {
        let sent = trip.poll();
        assert!(!sent.is_empty() && sent.iter().all(|it| introduces_us(it) == (round == 0)));
        sent.into_iter().for_each(|sent| trip.answer(sent, &[USD]));
    }
    assert_eq!(trip.payment.totals().sent, 100);
    let [unprobed] = Trip::new(Order::send(100).rate_floor(RateFloor::Any).no_probe())
        .poll()
        .try_into()
        .unwrap();
    assert!(unprobed.is_money() && introduces_us(&unprobed));
}

#[test]
fn the_rate_is_probed_beyond_the_amount_only_for_a_quote_or_a_probed_floor() {
    let probed = Order::send(100).rate_floor(RateFloor::Probed);
    for (payment, first_round, precision) in [
        (payment(Order::send(100), 1), &[0, 100][..], 100),
        (payment(Order::send(100), 1).quote_only(), &[0, 100, 3200], 1000),
        (payment(probed, 1), &[0, 100, 3200], 1000),
    ] {
        let mut trip = Trip { max_packet: 1000, ..Trip::of(payment) };
        assert_eq!(trip.round(&[USD]), first_round);
        assert_eq!(trip.finish().error(), None);
        assert_eq!(
            trip.payment.quote().map(Quote::high_rate),
            Ratio::new(precision + 1, precision)
        );
    }
}

#[test]
fn a_probed_floor_does_not_follow_a_rate_that_moves_while_the_packets_are_planned() {
    let order = Order::deliver(250_000).rate_floor(RateFloor::Probed);
    let mut trip = Trip::with(Config::new().max_amount_in_flight(100_000), order);
    trip.rate = Ratio::new(9137, 10_000).unwrap();
    while trip.payment.rate_floor().is_none() {
        trip.round(&[USD]);
    }
    let floor = trip.payment.rate_floor();
    trip.rate = 2.into();
    assert_eq!(trip.finish().error(), None);
    assert!(floor < Some(Ratio::ONE) && trip.payment.quote().map(Quote::rate_floor) == floor);
}

#[test]
fn only_a_receiver_that_keeps_limits_and_has_stated_none_is_asked_again() {
    for (frame, is_asked) in [
        (max_money(1, 0, 0), true),
        (max_data(1, PLENTY), true),
        (max_money(1, 100, 0), false),
        // Stream 0 states a room, which a stateless receiver does too.
        (max_money(0, 100, 100), false),
    ] {
        let mut trip = Trip::new(Order::send(100));
        trip.round(&[USD, frame]);
        let next = if is_asked { max_money(1, 0, 0) } else { money(1, 1) };
        assert_eq!(frames_of(&trip.poll()), [next], "{frame:?}");
    }
}

#[test]
fn a_close_of_the_connection_or_of_our_stream_ends_the_payment() {
    let code = CloseCode::ENDPOINT_BUSY;
    let closed_by_peer = |frame| {
        let mut trip = Trip::new(Order::send(100));
        let greeting = trip.poll().remove(0);
        trip.answer(greeting, &[USD, frame]);
        trip.payment.report().error().cloned()
    };
    assert_eq!(
        [GOODBYE, stream_close(1), stream_close(3)].map(closed_by_peer),
        [Some(Error::Closed), Some(Error::Closed), None]
    );
    let error = closed_by_peer(Frame::ConnectionClose { code, message: "later" });
    assert!(
        matches!(error, Some(Error::ClosedByPeer { code: told, reason, .. }) if told == code && &*reason == "later")
    );
}

#[test]
fn a_final_reject_ends_the_payment_if_it_is_of_money_and_not_of_the_greeting() {
    let mut trip = Trip::new(Order::send(100));
    let [greeting, probe] = trip.poll().try_into().unwrap();
    trip.reject(&greeting, ErrorCode::F02_UNREACHABLE);
    trip.answer(probe, &[USD]);
    let [money] = trip.poll().try_into().unwrap();
    assert!(money.is_money());
    trip.reject(&money, ErrorCode::F07_CANNOT_RECEIVE);
    let code = trip.payment.report().error().and_then(Error::reject).map(Reject::code);
    assert_eq!(code, Some(ErrorCode::F07_CANNOT_RECEIVE));
}

#[test]
fn a_cancelled_payment_is_final_only_once_its_money_has_been_answered() {
    let (mut trip, sent) = Trip::paying();
    trip.payment.cancel(start());
    assert!(!trip.payment.is_final());
    trip.answer(sent, &[]);
    assert!(trip.payment.is_final());
    assert_eq!(trip.payment.report().error(), None);
}

#[test]
fn a_doubt_that_is_settled_after_the_end_changes_the_report_and_makes_no_event() {
    for (settlement, error) in
        [(Settlement::Paid, None), (Settlement::Unpaid, Some(&Error::NoReply))]
    {
        let (mut trip, sent) = Trip::paying();
        trip.land(&sent, Outcome::Lost("the link broke".into()));
        assert_eq!(trip.finish().error(), Some(&Error::InDoubt));
        assert_eq!(trip.progress(), Some(Totals::new(0, 0, 100)));
        trip.payment.settle(start(), sent.id, settlement).unwrap();
        assert_eq!((trip.progress(), trip.payment.report().error()), (None, error));
    }
}

#[test]
fn a_delivery_that_is_complete_still_reports_its_money_in_doubt() {
    let report = Trip::new(Order::deliver(100).resume(Totals::new(100, 100, 1))).finish();
    assert_eq!(report.error(), Some(&Error::InDoubt));
}

#[test]
fn a_payment_with_nothing_left_to_send_ends_although_its_lane_may_send_no_more() {
    let mut trip = Trip::with(Config::new().stall_timeout(SECOND), Order::send(100));
    let mut sent = trip.until_money();
    // After these rounds, the wait for a failure counts towards a stall.
    for round in 1..=3 {
        trip.reject(&sent, ErrorCode::T00_INTERNAL_ERROR);
        trip.forge.now = after(round * SECOND / 10);
        [sent] = trip.poll().try_into().unwrap();
    }
    trip.forge.now = after(5 * SECOND);
    trip.land(&sent, Outcome::Lost("the link broke".into()));
    assert_eq!(trip.finish().error(), Some(&Error::InDoubt));
}

#[test]
fn another_asset_in_the_last_reply_is_an_error_only_if_the_money_left_on_trust() {
    let (mut probed, sent) = Trip::paying();
    probed.answer(sent, &[CAD]);
    assert_eq!(probed.finish().error(), None);

    let quote = probed.payment.quote().unwrap().clone();
    let mut unprobed = Trip::new(Order::from(quote).no_probe());
    assert_eq!(unprobed.round(&[CAD]), [100]);
    let report = unprobed.finish();
    let Some(Error::AssetConflict { found, .. }) = report.error() else { panic!("{report:?}") };
    assert_eq!((found, report.totals().sent), (&Asset::new("CAD", 2), 100));
}

#[test]
fn a_packet_size_is_stated_only_where_the_path_has_a_limit() {
    for (max_packet, stated) in [(u64::MAX, None), (60, Some(60))] {
        let mut trip = Trip { max_packet, ..Trip::new(Order::send(100)) };
        assert_eq!(trip.finish().error(), None);
        assert_eq!(trip.payment.stats().packet_size(), stated);
    }
}

#[test]
fn a_rate_that_falls_during_the_search_is_named_as_the_cause() {
    let orders = || [Order::send(2500).rate_floor(RateFloor::Probed), Order::deliver(2500)];
    let rates = [50, 90, 97].map(Ratio::percent).into_iter();
    for (rate, order) in rates.flat_map(|rate| orders().map(|order| (rate, order))) {
        let mut trip = Trip::with(Config::new().max_amount_in_flight(1000), order);
        trip.round(&[USD]);
        trip.rate = rate;
        let report = trip.finish();
        let is_rate = matches!(report.error(), Some(Error::RateTooLow { .. }));
        assert!(is_rate && report.totals().sent == 0, "{rate}: {report:?}");
    }
}
