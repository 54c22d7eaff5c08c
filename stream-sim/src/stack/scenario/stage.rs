//! What all the programs of a seed share: the clock, the connector's books and the common checks.

use std::{collections::BTreeMap, future::pending, pin::pin, sync::Arc, time::Duration};

use futures_channel::oneshot;
use futures_util::{
    FutureExt,
    future::{Either, Shared, select},
};
use ilp_stream_io::{
    Address, Condition, Config, Doubt, Error, Ratio, Runtime, Settlement, StreamError, Timestamp,
    Totals,
};
use parking_lot::Mutex;

use crate::{
    Summary,
    stack::{Connector, Fault, Transfer, World},
};

/// When the payers start. Every receiver has logged in by then, unless a fault has struck.
pub(super) const OPENING_TIME: Duration = Duration::from_secs(3);
/// How long the effects of faults can last. A socket is held up for 45 s, a payment then outlives
/// its packets and its stall timeout, and its task listens for late replies for another minute.
const RECOVERY_TIME: Duration = Duration::from_secs(240);
/// What paused hosts can add to any wait.
const PAUSES: Duration = Duration::from_secs(35);

/// Fifty times what the largest job needs.
const MAX_PACKETS: usize = 2000;

const CONNECTOR_FAULTS: [(Fault, &str); 8] = [
    (Fault::Reject, "connector: rejected with T00"),
    (Fault::Drop, "connector: dropped a Prepare"),
    (Fault::LoseFulfill, "connector: withheld a Fulfill"),
    (Fault::Delay, "connector: held a Prepare up"),
    (Fault::Skim, "connector: skimmed"),
    (Fault::ErrorAfterForwarding, "connector: gave an error after forwarding"),
    (Fault::RefuseAfterForwarding, "proxy: refused a stream after forwarding"),
    (Fault::Repeat, "proxy: repeated a request, and passed on a replay's Reject"),
];

macro_rules! incidents {
    ($($incident:ident $name:literal,)*) => {
        /// A fault that the programs themselves bring about.
        #[derive(Clone, Copy)]
        pub(super) enum Incident {
            $($incident,)*
        }

        const INCIDENTS: &[&str] = &[$($name,)*];
    };
}

incidents! {
    ConnectorKilled "host: connector killed",
    ReceiverKilled "host: receiver killed",
    PayerKilled "host: payer killed",
    ReceiverClosed "host: receiver closed early, and started again",
    HookDeferred "hook: deferred",
    HookLate "hook: slower than a close",
    Replay "hook: met a packet that its twin had booked",
    Barred "hook: met a late packet that was barred",
    OverInvoice "hook: met a packet that its invoice had no room for",
    SaidArrived "books: said that a doubt had arrived",
    SaidBarred "books: barred a doubt",
    SaidUnknown "books: could not vouch for a doubt",
    Lied "books: lied about a doubt",
    BooksLost "books: lost in a restart",
    KilledInQuery "host: receiver killed during a doubt query",
    SpspQuery "payment: got fresh credentials over SPSP",
    Unprobed "payment: skipped its probes",
    JournalFailed "journal: a write failed",
    JournalHung "journal: a write hung",
    RecordsLeftOpen "journal: an attempt began with open records",
    Cancelled "payment: cancelled",
    Dropped "payment: dropped",
    BtpFull "link: BTP had no room",
    HttpFull "link: HTTP had no room",
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Climate {
    /// Only the schedule and healthy sockets vary, so everything must succeed at once.
    Smooth,
    /// Receivers also close and start again, and payers are killed. No Fulfill may be lost.
    Gentle,
    /// Any fault strikes.
    Rough,
}

/// A flag that is set once.
pub(super) struct Cue {
    unset: Mutex<Option<oneshot::Sender<()>>>,
    set: Shared<oneshot::Receiver<()>>,
}

impl Cue {
    pub(super) fn new() -> Self {
        let (sender, receiver) = oneshot::channel();
        Self { unset: Mutex::new(Some(sender)), set: receiver.shared() }
    }

    pub(super) fn set(&self) {
        let _sender = self.unset.lock().take();
    }

    pub(super) fn wait(&self) -> impl Future<Output = ()> + Unpin + use<> {
        self.set.clone().map(drop)
    }
}

/// What the connector paid to one address.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Statement {
    pub(super) sent: u64,
    pub(super) delivered: u64,
}

/// A Prepare as it left its sender.
#[derive(Clone)]
pub(super) struct Sent {
    pub(super) token: Arc<str>,
    pub(super) destination: Address,
    pub(super) amount: u64,
}

pub(super) struct Stage {
    pub(super) world: World,
    /// It has no links. The connector's process shares its books and its faults.
    pub(super) connector: Connector,
    pub(super) climate: Climate,
    pub(super) payers_done: Cue,
    pub(super) clients_done: Cue,
    runtime: Arc<dyn Runtime>,
    calm_at: Duration,
    /// The Prepares that a link has said were rejected or not sent.
    unpaid: Mutex<Vec<Condition>>,
    /// Every Prepare with an amount that a client has sent.
    prepares: Mutex<BTreeMap<Condition, Sent>>,
    /// What receivers have said had arrived of packets in doubt, truly or not.
    claims: Mutex<BTreeMap<Condition, u64>>,
    /// For each address that SPSP gave out, the one under which its job is audited.
    aliases: Mutex<BTreeMap<Address, Address>>,
    incidents: Mutex<[u64; INCIDENTS.len()]>,
    endings: Mutex<BTreeMap<&'static str, u64>>,
}

/// One try at a job.
pub(super) struct Attempt {
    must_succeed: bool,
}

impl Stage {
    pub(super) fn new(
        world: &World,
        connector: Connector,
        climate: Climate,
        calm_at: Duration,
    ) -> Self {
        Self {
            world: world.clone(),
            connector,
            climate,
            payers_done: Cue::new(),
            clients_done: Cue::new(),
            runtime: world.runtime(),
            calm_at,
            unpaid: Mutex::default(),
            prepares: Mutex::default(),
            claims: Mutex::default(),
            aliases: Mutex::default(),
            incidents: Mutex::new([0; INCIDENTS.len()]),
            endings: Mutex::default(),
        }
    }

    pub(super) async fn sleep(&self, wait: Duration) {
        self.runtime.sleep(wait).await;
    }

    pub(super) async fn sleep_until(&self, elapsed: Duration) {
        self.sleep(elapsed.saturating_sub(self.world.elapsed())).await;
    }

    pub(super) fn timestamp(&self) -> Timestamp {
        self.runtime.timestamp()
    }

    pub(super) fn is_calm(&self) -> bool {
        self.world.elapsed() >= self.calm_at
    }

    pub(super) async fn until_calm(&self) {
        self.sleep_until(self.calm_at).await;
    }

    /// Gives `future`'s output. If that takes longer than `limit`, the simulation fails.
    pub(super) async fn within<F: Future>(
        &self,
        limit: Duration,
        what: &str,
        future: F,
    ) -> F::Output {
        let limit = if self.climate == Climate::Rough { limit + PAUSES } else { limit };
        // A plain timeout would poll the future once more, and so mend a lost wakeup.
        let (deadline, future) = (self.runtime.sleep(limit), pin!(future));
        match select(deadline, future).await {
            Either::Right((output, _)) => output,
            Either::Left(_) => {
                self.world.fail(format!("liveness: {what} took over {limit:?}"));
                pending().await
            }
        }
    }

    /// Waits until every Prepare that was sent under `config` has expired, so that the books are final.
    pub(super) async fn outwait_packets(&self, config: &Config) {
        self.sleep(config.get_packet_expiry() + Duration::from_secs(2)).await;
    }

    pub(super) fn begin_attempt(&self) -> Attempt {
        let has_recovered = self.world.elapsed() > self.calm_at + RECOVERY_TIME;
        Attempt { must_succeed: self.climate == Climate::Smooth || has_recovered }
    }

    /// Judges an attempt that ended with `error`, and pauses before the next.
    pub(super) async fn fail_attempt(&self, attempt: Attempt, what: &str, error: &Error) {
        note!("{what} failed: {error}");
        check!(self, !attempt.must_succeed, "delivery: {what} failed with no fault: {error}");
        let longest = if self.is_calm() { 20_000 } else { 2000 };
        self.sleep(self.world.roll(|dice| dice.millis(longest / 20..=longest))).await;
    }

    pub(super) fn transfers_to(&self, destination: &Address) -> Vec<Transfer> {
        let mut transfers = self.connector.transfers();
        transfers.retain(|transfer| self.stands_for(&transfer.destination, destination));
        transfers
    }

    /// From now on, what is paid to `fresh` counts as paid to `destination`.
    pub(super) fn alias(&self, fresh: Address, destination: Address) {
        self.aliases.lock().insert(fresh, destination);
    }

    fn stands_for(&self, address: &Address, destination: &Address) -> bool {
        self.aliases.lock().get(address).unwrap_or(address) == destination
    }

    pub(super) fn note_sent(&self, condition: Condition, sent: Sent) {
        self.prepares.lock().insert(condition, sent);
    }

    pub(super) fn sent(&self, condition: Condition) -> Option<Sent> {
        self.prepares.lock().get(&condition).cloned()
    }

    pub(super) fn note_claim(&self, condition: Condition, arrived: u64) {
        self.claims.lock().insert(condition, arrived);
    }

    /// What the receiver at `destination` has said had arrived, and the connector has not paid. A
    /// sender believes it, at the receiver's own cost.
    pub(super) fn false_claims(&self, destination: &Address) -> Statement {
        let mut sum = Statement::default();
        for (&condition, &arrived) in self.claims.lock().iter() {
            let sent =
                self.sent(condition).filter(|it| self.stands_for(&it.destination, destination));
            if let (Some(sent), None) = (sent, self.connector.transfer(condition)) {
                (sum.sent, sum.delivered) = (sum.sent + sent.amount, sum.delivered + arrived);
            }
        }
        sum
    }

    pub(super) fn statement(&self, destination: &Address) -> Statement {
        let transfers = self.transfers_to(destination);
        let is_brisk = transfers.len() <= MAX_PACKETS;
        check!(self, is_brisk, "packet count: one job has taken over {MAX_PACKETS} packets");
        Statement {
            sent: transfers.iter().map(|transfer| transfer.sent).sum(),
            delivered: transfers.iter().map(|transfer| transfer.delivered).sum(),
        }
    }

    pub(super) fn settlement(&self, doubt: &Doubt) -> Settlement {
        let transfer = self.connector.transfer(doubt.condition);
        note!("settles a doubt of {} as paid: {}", doubt.amount, transfer.is_some());
        transfer.map_or(Settlement::Unpaid, |paid| Settlement::Delivered(paid.delivered))
    }

    /// Checks the totals of all that was sent to `destination`, at any moment.
    pub(super) fn audit_totals(&self, destination: &Address, totals: Totals, budget: u64) {
        let (books, open) = (self.statement(destination), totals.in_flight + totals.in_doubt);
        check!(self, totals.sent + open <= budget, "rule 1: {totals:?} are over {budget}");
        let claimed = self.false_claims(destination);
        let is_proven = totals.sent <= books.sent + claimed.sent;
        check!(self, is_proven, "rule 2: {totals:?} against {books:?} and {claimed:?}");
        check!(self, books.sent <= totals.sent + open, "rule 3: {totals:?} against {books:?}");
        let stated = books.delivered..=books.delivered + claimed.delivered;
        let is_exact = totals.assumed == 0 && (open > 0 || stated.contains(&totals.delivered));
        check!(self, is_exact, "rule 9: {totals:?} against {books:?}");
    }

    /// Checks the books alone, which holds for a payer that was killed too.
    pub(super) fn audit_books(&self, destination: &Address, budget: u64, floor: Ratio) {
        let books = self.statement(destination);
        check!(self, books.sent <= budget, "rule 1: {books:?} is over {budget}");
        for Transfer { sent, delivered, .. } in self.transfers_to(destination) {
            let is_fair = delivered >= floor.mul_floor(sent).max(1);
            check!(self, is_fair, "rule 6: a packet of {sent} was paid and delivered {delivered}");
        }
    }

    /// Notes the word of a link or of honest books that the packet with `condition` has not been paid, and never will be.
    pub(super) fn hold_unpaid(&self, condition: Condition) {
        self.unpaid.lock().push(condition);
    }

    pub(super) fn audit_unpaid(&self) {
        for Transfer { condition, sent, .. } in self.connector.transfers() {
            let is_denied = self.unpaid.lock().contains(&condition);
            check!(
                self,
                !is_denied,
                "rule 3: {sent} was paid, and its link or its receiver said otherwise"
            );
        }
    }

    pub(super) fn count(&self, incident: Incident) {
        self.incidents.lock()[incident as usize] += 1;
    }

    pub(super) fn count_ending(&self, error: Option<&Error>) {
        *self.endings.lock().entry(ending_of(error)).or_default() += 1;
    }

    pub(super) fn summary(&self) -> Summary {
        let mut faults = BTreeMap::from_iter(self.world.fault_counts());
        faults.extend(CONNECTOR_FAULTS.map(|(it, name)| (name, self.connector.strikes_of(it))));
        faults.insert("connector: copied a Prepare", self.connector.copied_prepares());
        faults.extend(INCIDENTS.iter().copied().zip(*self.incidents.lock()));
        let recoverable_seeds = u64::from(self.climate != Climate::Rough);
        Summary {
            recoverable_seeds,
            faults,
            endings: self.endings.lock().clone(),
            ..Summary::default()
        }
    }
}

pub(super) fn connector_faults() -> impl Iterator<Item = Fault> {
    CONNECTOR_FAULTS.into_iter().map(|(fault, _)| fault)
}

fn ending_of(error: Option<&Error>) -> &'static str {
    match error.map(Error::stream_error) {
        None => "attempt: complete",
        Some(Some(StreamError::InDoubt)) => "attempt: ended in doubt",
        Some(Some(StreamError::Stalled(_))) => "attempt: stalled",
        Some(Some(StreamError::Cancelled)) => "attempt: cancelled",
        Some(Some(StreamError::Rejected(_))) => "attempt: rejected",
        Some(Some(StreamError::LinkRefused(_))) => "attempt: link refused",
        Some(Some(StreamError::ClosedByPeer { .. } | StreamError::Closed)) => "attempt: closed",
        Some(Some(StreamError::IdleTimeout)) => "attempt: idle timeout",
        Some(Some(StreamError::PeerRestarted)) => "attempt: peer restarted",
        Some(_) => "attempt: failed otherwise",
    }
}
