use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures_util::future::join_all;
use ilp_stream_tokio::{
    Asset, Client, Config, Link, Prepare, Reject, Reply,
    link::{SendError, SharedLink},
    packet::AmountTooLarge,
    runtime,
};
use tokio::{sync::watch, time::timeout};

use super::PATIENCE;

/// The largest packet, which makes a payment many packets.
const PACKET_LIMIT: u64 = 10;

/// A sender's link that deals packets out to receivers in turn, and notes what becomes of them.
#[derive(Clone)]
pub(crate) struct Connector {
    receivers: Arc<[SharedLink]>,
    turn: Arc<AtomicUsize>,
    /// Every third packet goes to all receivers at once.
    replays: bool,
    pub(crate) seen: watch::Sender<Seen>,
}

#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) fulfilled: BTreeMap<[u8; 32], u64>,
    pub(crate) fulfilled_twice: usize,
    pub(crate) rejected: usize,
    pub(crate) in_flight: usize,
    /// Packets that may have reached a receiver, and got no reply.
    pub(crate) lost: BTreeSet<[u8; 32]>,
}

impl Connector {
    pub(crate) fn new(receivers: &[SharedLink], replays: bool) -> Self {
        let (turn, seen) = Default::default();
        Self { receivers: receivers.into(), turn, replays, seen }
    }

    pub(crate) async fn client(&self) -> Client {
        let builder = Client::builder(runtime()).config(Config::new().stall_timeout(PATIENCE));
        let builder = builder.account("test.alice".parse().unwrap(), Asset::new("USD", 2));
        builder.open(self.clone()).await.unwrap()
    }

    /// Calls `act` at a moment when `is_due` holds. No reply is noted in between.
    pub(crate) async fn when(&self, is_due: impl FnMut(&Seen) -> bool, act: impl FnOnce()) {
        let mut seen = self.seen.subscribe();
        let _moment = timeout(PATIENCE, seen.wait_for(is_due)).await.unwrap().unwrap();
        act();
    }

    async fn forward(self, at: usize, prepare: Prepare) -> Result<Reply, SendError> {
        let (condition, amount) = (*prepare.condition.as_bytes(), prepare.amount);
        self.seen.send_modify(|seen| seen.in_flight += 1);
        let reply = self.receivers[at % self.receivers.len()].send(prepare).await;
        self.seen.send_modify(|seen| {
            seen.in_flight -= 1;
            match &reply {
                Ok(Reply::Fulfill(_)) if amount > 0 => {
                    seen.fulfilled_twice +=
                        usize::from(seen.fulfilled.insert(condition, amount).is_some());
                }
                Ok(Reply::Reject(_)) => seen.rejected += 1,
                Err(error) if error.is_in_doubt() => drop(seen.lost.insert(condition)),
                _ => {}
            }
        });
        reply
    }
}

impl Link for Connector {
    async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        if prepare.amount > PACKET_LIMIT {
            let excess = AmountTooLarge { received: prepare.amount, maximum: PACKET_LIMIT };
            return Ok(Reject::from(excess).into());
        }
        let turn = self.turn.fetch_add(1, Relaxed);
        let copies = if self.replays && turn.is_multiple_of(3) { self.receivers.len() } else { 1 };
        // Tasks, so that a reply is noted even after the sender has given up.
        let tasks = (0..copies)
            .map(|copy| tokio::spawn(self.clone().forward(turn + copy, prepare.clone())));
        let replies = join_all(tasks).await.into_iter().map(Result::unwrap);
        replies.max_by_key(|reply| matches!(reply, Ok(Reply::Fulfill(_)))).unwrap()
    }
}
