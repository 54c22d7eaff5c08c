//! A session under test, with a clock and a peer that says what the test tells it to.

use alloc::vec::Vec;
use core::{iter, time::Duration};

use chacha20::ChaCha8Rng;
use ilpv4_packet::{
    Address, ErrorCode, Fulfill, MAX_DATA_LEN, PacketType, Prepare, Reject, Reply, Timestamp,
};
use rand_core::SeedableRng;

use super::{
    FIRST_SEQUENCE, GreetingPolicy, Lane, Outcome, PacketKind, Portion, Resolved, ReturnAddress,
    Session,
};
use crate::{
    Config, Error, Instant, Now, PrepareId, Ratio, SharedSecret,
    wire::{Draft, Frame, Scratch, Sealer},
};

pub(super) type Sent = (PrepareId, Prepare);

pub(super) struct Rig {
    pub(super) session: Session<()>,
    pub(super) now: Instant,
    peer: Sealer,
}

pub(super) fn at(millis: u64) -> Instant {
    Instant::START + Duration::from_millis(millis)
}

/// A packet of `amount`, of which half must arrive.
pub(super) fn money(amount: u64) -> PacketKind {
    PacketKind::Money(Portion::strict(amount, Ratio::percent(50)))
}

/// A connector's Reject.
pub(super) fn rejection(code: ErrorCode) -> Outcome {
    Reply::from(Reject::new(code, "")).into()
}

pub(super) fn lost() -> Outcome {
    Outcome::Lost("the link broke".into())
}

impl Rig {
    /// The session of a payment.
    pub(super) fn new(config: Config) -> Self {
        Self::greeting_with(config, GreetingPolicy::BestEffort)
    }

    pub(super) fn greeting_with(config: Config, policy: GreetingPolicy) -> Self {
        Self::starting_at(FIRST_SEQUENCE, config, policy)
    }

    pub(super) fn starting_at(sequence: u64, config: Config, policy: GreetingPolicy) -> Self {
        let [ours, peer] = [1, 2]
            .map(|seed| Sealer::new(&SharedSecret::new([7; 32]), ChaCha8Rng::seed_from_u64(seed)));
        let session = Session::new(config, ours, sequence, policy, ReturnAddress::Empty);
        Self { session, now: Instant::START, peer }
    }

    /// One whose peer has answered: 1,000 were paid, and arrived as 500.
    pub(super) fn answered() -> Self {
        let mut rig = Self::new(Config::new());
        rig.pass(money(1000));
        rig
    }

    pub(super) fn send(&mut self, kind: PacketKind) -> Sent {
        let destination: Address = "test.bob".parse().unwrap();
        let mut draft = self.session.draft(kind, &destination);
        let now = Now::new(self.now, Timestamp::default());
        self.session.send(now, &destination, &mut draft, kind, ())
    }

    /// Sends those probes of the path's round that may leave now.
    pub(super) fn send_probes(&mut self) -> Vec<Sent> {
        iter::from_fn(|| self.session.next_probe(self.now).map(|it| self.send(it)))
            .take(100)
            .collect()
    }

    /// The peer's own reply, as a Fulfill or as an F99.
    pub(super) fn reply(
        &mut self,
        (id, prepare): &Sent,
        kind: PacketType,
        arrived: u64,
        frames: &[Frame<'_>],
    ) -> Outcome {
        let mut draft = Draft::new(kind, id.sequence(), arrived, MAX_DATA_LEN);
        frames.iter().for_each(|&frame| draft.push(frame));
        let data = self.peer.seal(&mut draft, false);
        Outcome::Reply(if kind == PacketType::Fulfill {
            Fulfill { fulfillment: self.peer.keys().fulfillment(&prepare.data), data }.into()
        } else {
            Reject::new(ErrorCode::F99_APPLICATION_ERROR, "").with_data(data).into()
        })
    }

    /// A valid Fulfill that has lost its data.
    pub(super) fn hollow_fulfill(&mut self, (_, prepare): &Sent) -> Outcome {
        let fulfillment = self.peer.keys().fulfillment(&prepare.data);
        Outcome::Reply(Fulfill { fulfillment, data: Default::default() }.into())
    }

    /// Resolves a Prepare, and gives what `look` sees in the result.
    pub(super) fn resolve<T>(
        &mut self,
        (id, _): &Sent,
        outcome: &Outcome,
        look: impl FnOnce(Resolved<'_, ()>) -> T,
    ) -> T {
        look(self.session.on_outcome(self.now, *id, outcome, &mut Scratch::new()).unwrap())
    }

    /// Has the peer answer with half of the amount.
    pub(super) fn answer(&mut self, sent: &Sent, kind: PacketType) {
        let reply = self.reply(sent, kind, sent.1.amount / 2, &[]);
        self.resolve(sent, &reply, |_| ());
    }

    /// Has a connector reject it, and gives the failure if that is one for good.
    pub(super) fn reject(&mut self, sent: &Sent, code: ErrorCode) -> Option<Error> {
        self.resolve(sent, &rejection(code), |it| it.failure.map(|error| *error))
    }

    /// Sends a packet that is fulfilled.
    pub(super) fn pass(&mut self, kind: PacketKind) {
        let sent = self.send(kind);
        self.answer(&sent, PacketType::Fulfill);
    }

    /// Sends a packet that meets a passing fault.
    pub(super) fn fail(&mut self, kind: PacketKind) {
        let sent = self.send(kind);
        assert_eq!(self.reject(&sent, ErrorCode::T00_INTERNAL_ERROR), None);
    }

    /// What `lane` gives as its cause, if it ever stalls with no further news.
    pub(super) fn stall(&mut self, lane: Lane) -> Option<Error> {
        match self.session.take_stall(lane, self.now + Duration::MAX)? {
            Error::Stalled(cause) => Some((*cause).clone()),
            other => panic!("{other}"),
        }
    }
}
