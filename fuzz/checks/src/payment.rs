//! A one-shot payment against arbitrary replies, calls and time.

use arbitrary::Arbitrary;
use ilp_stream_core::{
    CredentialOptions, Goal, Instant, Order, Payment, PaymentEvent, Totals, wire::Frame,
};

use crate::{
    fixtures::{MAX_POLLS, MAX_WAKEUPS, assert_printable, at, issuer, rng, usd},
    remote::{Path, Remote, Response},
    script::{self, BOOKS, Frames, Number, Settings, Span},
};

#[derive(Arbitrary, Debug)]
struct Setup {
    delivers: bool,
    amount: Number,
    has_data: bool,
    /// Sent, delivered and in doubt.
    earlier: Option<Option<[Number; 3]>>,
    path: Path,
    settings: Settings,
}

#[derive(Arbitrary, Debug)]
enum Step {
    /// Honest answers to everything, for up to 16 round trips.
    Converse(u8),
    Poll,
    Respond(u8, Response),
    RespondToAll(Response),
    Wait(Span),
    WaitForDeadline,
    Settle(u8, bool),
    ChangePath(Path),
    Cancel(u8),
}

/// Drives a [`Payment`], and checks the money rules after every step.
pub fn payment(input: &[u8]) {
    let Some((setup, steps)) = script::read::<Setup, Step>(input) else { return };
    let mut run = Run::new(&setup);
    for step in &steps {
        run.step(step);
        run.audit();
    }
    for _ in 0..MAX_WAKEUPS {
        run.step(&Step::WaitForDeadline);
        run.audit();
        if run.has_ended {
            return;
        }
        assert!(run.payment.next_deadline().is_some(), "it has not ended, and has no timer");
    }
    panic!("it does not end when the peer is silent");
}

struct Run {
    payment: Payment,
    remote: Remote,
    goal: Goal,
    earlier: Totals,
    now: Instant,
    has_ended: bool,
}

impl Run {
    fn new(setup: &Setup) -> Self {
        let credentials = issuer().issue(&CredentialOptions::new(), &mut rng(1)).unwrap();
        let goal = if setup.delivers { Goal::Deliver } else { Goal::Send }(setup.amount.0);
        let mut earlier = Totals::default();
        if let Some(amounts) = setup.earlier.flatten() {
            [earlier.sent, earlier.delivered, earlier.in_doubt] = amounts.map(|amount| amount.0);
        }
        let data = if setup.has_data { "invoice" } else { "" };
        let order = Order::from(goal).resume(earlier).application_data(data);
        let (now, config) = (Instant::START, setup.settings.config());
        Self {
            payment: Payment::new(at(now), config, &credentials, usd(), order, rng(2)),
            remote: Remote::new(credentials.secret(), setup.path, &setup.settings),
            goal,
            earlier,
            now,
            has_ended: false,
        }
    }

    fn step(&mut self, step: &Step) {
        match *step {
            Step::Converse(rounds) => {
                let asset = Frame::ConnectionAssetDetails { code: "USD", scale: 2 };
                let books = (rounds >= 128).then_some(Frame::ConnectionBooks { books: BOOKS });
                let frames = Frames([asset].into_iter().chain(books).collect());
                let honest = Step::RespondToAll(Response::Honest(frames));
                for _ in 0..=rounds % 16 {
                    self.step(&honest);
                    self.wake(self.now + std::time::Duration::from_millis(20));
                }
            }
            Step::Poll => self.poll(),
            Step::Respond(which, ref response) => self.respond(which, response),
            Step::RespondToAll(ref response) => {
                self.poll();
                (0..self.remote.open_count()).for_each(|_| self.respond(0, response));
            }
            Step::Wait(span) => self.wake(self.now + span.duration()),
            Step::WaitForDeadline => {
                self.poll();
                self.wake(self.payment.next_deadline().unwrap_or(self.now).max(self.now));
            }
            Step::Settle(which, is_paid) => {
                let Some(id) = self.remote.pick(which) else { return };
                let is_in_doubt = self.payment.doubts().any(|doubt| doubt.id == id);
                self.remote.settle(id, is_paid, is_in_doubt, |settlement| {
                    self.payment.settle(at(self.now), id, settlement)
                });
            }
            Step::ChangePath(path) => self.remote.path = path,
            Step::Cancel(0..32) => self.payment.cancel(at(self.now)),
            Step::Cancel(_) => {}
        }
    }

    fn respond(&mut self, which: u8, response: &Response) {
        if let Some(id) = self.remote.pick(which) {
            let outcome = self.remote.respond(id, response);
            self.payment.handle_reply(at(self.now), id, &outcome);
        }
    }

    fn wake(&mut self, now: Instant) {
        self.now = now;
        for _ in 0..4 {
            self.payment.handle_timeout(at(now));
            self.poll();
            if self.payment.next_deadline().is_none_or(|deadline| deadline > now) {
                return;
            }
        }
        panic!("its deadline spins");
    }

    fn poll(&mut self) {
        for _ in 0..MAX_POLLS {
            let Some((id, prepare)) = self.payment.poll_prepare(at(self.now)) else { return };
            assert!(!self.has_ended, "a packet after the end");
            let (_, is_fulfillable) = self.remote.take(id, &prepare);
            if is_fulfillable && prepare.amount > 0 {
                let quote = self.payment.quote().expect("money before the quote");
                self.remote.check_floor(quote.rate_floor(), 1);
                let Totals { sent, in_flight, in_doubt, .. } = self.payment.totals();
                let spent = u128::from(sent) + u128::from(in_flight) + u128::from(in_doubt);
                assert!(spent <= quote.max_send().into(), "over the budget");
            }
        }
        panic!("it sends without bound");
    }

    fn audit(&mut self) {
        self.remote.audit(self.payment.totals(), self.earlier);
        while let Some(event) = self.payment.poll_event() {
            assert!(!self.has_ended, "{event:?} after the end");
            let PaymentEvent::Ended(report) = event else { continue };
            self.has_ended = true;
            let totals = report.totals();
            assert_eq!((totals, totals.in_flight), (self.payment.totals(), 0));
            match (report.error(), self.goal) {
                (Some(error), _) => assert_printable(error),
                (None, Goal::Send(amount)) => assert!(totals.sent >= amount),
                (None, Goal::Deliver(amount)) => assert!(totals.delivered >= amount),
            }
        }
    }
}
