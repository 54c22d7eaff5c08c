//! The receiving side: a server, or a stateless receiver and its application's books.

use std::collections::BTreeMap;

use chacha20::ChaCha12Rng;
use ilp_stream_core::{
    Config, Issuer, Now, Received, Server, StatelessReceiver, StreamId, Verdict,
    packet::{Prepare, Reply},
};

use crate::PacketNumber;

/// What takes the Prepares at the far end of the path.
#[derive(Clone, Debug)]
pub struct Receiver {
    config: Config,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Server,
    Stateless,
    Approving,
}

impl Receiver {
    /// A [`Server`]. Each of its connections becomes an end of its own.
    pub fn server(config: Config) -> Self {
        Self { config, kind: Kind::Server }
    }

    /// A [`StatelessReceiver`] that accepts all money, and keeps totals for its receipts.
    pub fn stateless(config: Config) -> Self {
        Self { config, kind: Kind::Stateless }
    }

    /// The same, but each packet's money comes as an [`Event::Money`](crate::Event::Money).
    pub fn stateless_with_approval(config: Config) -> Self {
        Self { config, kind: Kind::Approving }
    }

    pub(super) fn start(&self, issuer: Issuer) -> Running {
        match self.kind {
            Kind::Server => Running::Server(Server::new(self.config.clone(), issuer)),
            kind => Running::Stateless(Stateless {
                receiver: StatelessReceiver::new(self.config.clone(), issuer),
                asks: kind == Kind::Approving,
                pending: BTreeMap::new(),
                totals: BTreeMap::new(),
            }),
        }
    }
}

/// Names money that awaits [`Network::decide_money`](crate::Network::decide_money).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MoneyId(pub(crate) PacketNumber);

pub(super) enum Running {
    Server(Server),
    Stateless(Stateless),
}

pub(super) struct Stateless {
    pub(super) receiver: StatelessReceiver,
    pub(super) asks: bool,
    /// `PendingMoney` borrows its receiver, so the Prepare is kept and read again.
    pub(super) pending: BTreeMap<MoneyId, (Now, Prepare)>,
    totals: BTreeMap<([u8; 16], StreamId), u64>,
}

impl Stateless {
    /// A plain accept gets receipts from the totals that are kept here.
    pub(super) fn decide(
        &mut self,
        (arrived, prepare): (Now, &Prepare),
        now: Now,
        verdict: &Verdict,
        rng: &mut ChaCha12Rng,
    ) -> Reply {
        let money = match self.receiver.receive(arrived, prepare, rng) {
            Received::Reply(reply) => return reply,
            Received::Money(money) => money,
        };
        let ticket = money.ticket();
        let Some(&nonce) = ticket.receipt_nonce().filter(|_| *verdict == Verdict::Accept) else {
            return money.decide(now, verdict, rng);
        };
        let before = |stream| self.totals.get(&(nonce, stream)).copied().unwrap_or(0);
        let totals: Vec<_> = ticket
            .shares()
            .iter()
            .map(|share| (share.stream, before(share.stream).saturating_add(share.amount)))
            .collect();
        let reply = money.decide(now, &Verdict::AcceptWithTotals(totals.clone()), rng);
        if let Reply::Fulfill(_) = reply {
            self.totals.extend(totals.into_iter().map(|(stream, total)| ((nonce, stream), total)));
        }
        reply
    }
}
