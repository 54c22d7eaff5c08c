//! A payer that sends or delivers a fixed amount, settles its doubts and resumes until it is done.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use ilp_stream_io::{
    Client, Credentials, Decline, Error, Goal, Order, Payment, StreamError, Totals,
    runtime::BoxFuture,
};

use super::{
    job::{Job, Setup},
    ledger::tolerance,
    pointer,
    process::Life,
    stage::{Incident, Stage, Statement},
};
use crate::{scenario::dice::Dice, stack::Fault};

/// Below this many units, at either end, what is left of an order may be lost to rounding.
const DUST: u64 = 100;

/// What the application does to its first payment, after this many reports of progress.
#[derive(Clone, Copy, Debug)]
enum Whim {
    Cancel(u64),
    Drop(u64),
}

pub(super) struct Wallet {
    pub(super) setup: Arc<Setup>,
    pub(super) credentials: Credentials,
    pub(super) goal: Goal,
    quotes_first: bool,
    pub(super) skips_probes: bool,
    uses_spsp: bool,
    /// The tag of the invoice that it pays, if it pays one.
    invoice: Option<String>,
    /// Whether the invoice was too full to go on, with packets that were booked and never paid.
    was_turned_away: AtomicBool,
    whim: Option<Whim>,
    attempts: AtomicU64,
}

impl Wallet {
    pub(super) fn draw(dice: &mut Dice, setup: &Arc<Setup>) -> Option<Arc<dyn Job>> {
        Some(Arc::new(Self::new(dice, setup)?))
    }

    pub(super) fn new(dice: &mut Dice, setup: &Arc<Setup>) -> Option<Self> {
        let (amount, after) = (setup.draw_amount(dice, 40), dice.scaled(1..=10));
        let delivery = setup.rate.mul_floor(amount);
        let (payee, goal) =
            (&setup.payee, dice.pick(&[Goal::Send(amount), Goal::Deliver(delivery)]));
        let credentials = payee.credentials_for_payments()?;
        let ledger =
            payee.ledger.as_ref().filter(|_| goal == Goal::Deliver(delivery) && dice.chance(50));
        let invoice = ledger.map(|ledger| {
            let tag = payee.tag_of(&credentials);
            ledger.create_invoice(&tag, delivery);
            tag
        });
        Some(Self {
            setup: setup.clone(),
            credentials,
            goal,
            quotes_first: dice.chance(25),
            skips_probes: dice.chance(25),
            uses_spsp: dice.chance(40),
            invoice,
            was_turned_away: AtomicBool::new(false),
            whim: dice.chance(20).then(|| dice.pick(&[Whim::Cancel(after), Whim::Drop(after)])),
            attempts: AtomicU64::new(0),
        })
    }

    async fn pay(&self, life: &Life, client: &Client) {
        let stage = &*life.stage;
        if life.is_restart {
            stage.outwait_packets(&self.setup.config).await;
        }
        // Between attempts nothing is in flight or in doubt, so the books are the totals.
        while self.left(stage) > 0 {
            let (attempt, left) = (stage.begin_attempt(), self.left(stage));
            let whim = self.whim.filter(|_| self.attempts.load(Relaxed) == 0);
            self.attempts.fetch_add(1, Relaxed);
            let Some(result) = self.attempt(life, client, whim).await else {
                stage.outwait_packets(&self.setup.config).await;
                continue;
            };
            stage.count_ending(result.as_ref().err());
            match result {
                Ok(()) => {
                    check!(stage, self.unclaimed(stage) == 0, "rule 7: it is complete and short")
                }
                Err(error) if self.is_turned_away(stage, &error) => return,
                Err(error) if self.is_dust(left) && is_refusal(&error) => return,
                Err(error) if whim.is_some() && is_cancelled(&error) => {}
                Err(error) => stage.fail_attempt(attempt, "a payment", &error).await,
            }
            // A packet that the receiver has claimed may still be on its way into the books.
            if stage.false_claims(self.credentials.address()).sent > 0 {
                stage.outwait_packets(&self.setup.config).await;
            }
        }
    }

    /// `None` means that the payment was dropped.
    async fn attempt(
        &self,
        life: &Life,
        client: &Client,
        whim: Option<Whim>,
    ) -> Option<Result<(), Error>> {
        let stage = &*life.stage;
        let credentials = match self.find_payee(life).await {
            Ok(credentials) => credentials,
            Err(error) => return Some(Err(error)),
        };
        let Statement { sent, delivered } = stage.statement(self.credentials.address());
        note!("pays {:?}, having sent {sent} and delivered {delivered}", self.goal);
        let mut order = Order::from(self.goal).resume(Totals::new(sent, delivered, 0));
        if self.quotes_first {
            let quote = client.quote(&credentials, order);
            match stage.within(self.longest_silence(), "a quote", quote).await {
                Ok(quote) => order = quote.into(),
                Err(error) => return Some(Err(error)),
            }
        }
        let payment = client.pay(&credentials, self.hasten(stage, order));
        self.watch(stage, &payment, whim).await?;
        let result = payment.finished().await.map(drop);
        let totals = payment.totals();
        note!("the payment ends with {totals:?}");
        check!(stage, totals.in_flight == 0, "rule 7: a payment ended with {totals:?}");
        self.audit_totals(stage, &payment);
        if totals.in_doubt > 0 {
            check!(stage, result.is_err(), "rule 7: a payment succeeded with {totals:?}");
            self.settle(stage, &payment).await;
        }
        Some(result)
    }

    pub(super) async fn find_payee(&self, life: &Life) -> Result<Credentials, Error> {
        match self.uses_spsp {
            true => pointer::fetch(life, &self.setup.payee, &self.credentials).await,
            false => Ok(self.credentials.clone()),
        }
    }

    pub(super) fn hasten(&self, stage: &Stage, order: Order) -> Order {
        if !self.skips_probes {
            return order;
        }
        stage.count(Incident::Unprobed);
        order.no_probe()
    }

    /// Whether `error` comes of an invoice that counts packets which the connector never paid.
    pub(super) fn is_turned_away(&self, stage: &Stage, error: &Error) -> bool {
        let (Some(tag), Some(ledger)) = (&self.invoice, &self.setup.payee.ledger) else {
            return false;
        };
        let is_full = error.stream_error().is_some_and(|error| {
            error.decline() == Some(Decline::Paid)
                || matches!(error, StreamError::ReceiverLimit { .. })
        });
        let is_overbooked =
            ledger.received(tag) > stage.statement(self.credentials.address()).delivered;
        self.was_turned_away.fetch_or(is_full && is_overbooked, Relaxed);
        is_full && is_overbooked
    }

    /// Follows the payment to its end, or gives `None` if it is to be dropped.
    async fn watch(&self, stage: &Stage, payment: &Payment, whim: Option<Whim>) -> Option<()> {
        let mut reports = 0;
        let next =
            || stage.within(self.longest_silence(), "a payment's next step", payment.progress());
        while next().await.is_some() {
            self.audit_totals(stage, payment);
            reports += 1;
            match whim {
                Some(Whim::Drop(after)) if reports == after => {
                    note!("drops the payment");
                    stage.count(Incident::Dropped);
                    return None;
                }
                Some(Whim::Cancel(after)) if reports == after => {
                    note!("cancels the payment");
                    stage.count(Incident::Cancelled);
                    payment.cancel();
                    // Its packets expire, and then its goodbye does.
                    let limit =
                        2 * (self.setup.config.get_packet_expiry() + Duration::from_secs(2));
                    drop(stage.within(limit, "a cancelled payment", payment.finished()).await);
                }
                _ => {}
            }
        }
        Some(())
    }

    async fn settle(&self, stage: &Stage, payment: &Payment) {
        stage.outwait_packets(&self.setup.config).await;
        self.audit_totals(stage, payment);
        for doubt in payment.doubts() {
            let settled = payment.settle(doubt.id, stage.settlement(&doubt));
            check!(stage, settled.is_ok(), "rule 3: a doubt cannot be settled: {settled:?}");
        }
        check!(stage, payment.totals().in_doubt == 0, "rule 3: money in doubt is not listed");
        self.audit_totals(stage, payment);
    }

    pub(super) fn audit_totals(&self, stage: &Stage, payment: &Payment) {
        stage.audit_totals(self.credentials.address(), payment.totals(), self.budget());
    }

    /// The greeting, the survey and the goodbye can each stall and leave a packet to expire.
    pub(super) fn longest_silence(&self) -> Duration {
        3 * (self.setup.config.get_stall_timeout() + self.setup.config.get_packet_expiry())
    }

    /// Each attempt at a delivery may round its budget up.
    pub(super) fn budget(&self) -> u64 {
        let worst_cost = self.setup.floor.inverse().expect("the floor is not zero");
        match self.goal {
            Goal::Deliver(amount) => worst_cost.mul_ceil(amount) + self.attempts.load(Relaxed),
            Goal::Send(amount) => amount,
        }
    }

    /// What the books have yet to show, in the goal's units.
    pub(super) fn left(&self, stage: &Stage) -> u64 {
        let books = stage.statement(self.credentials.address());
        match self.goal {
            Goal::Deliver(amount) => amount.saturating_sub(books.delivered),
            Goal::Send(amount) => amount.saturating_sub(books.sent),
        }
    }

    /// What is left, less what the receiver has cheated itself of.
    pub(super) fn unclaimed(&self, stage: &Stage) -> u64 {
        let claimed = stage.false_claims(self.credentials.address());
        let claimed = if let Goal::Send(_) = self.goal { claimed.sent } else { claimed.delivered };
        self.left(stage).saturating_sub(claimed)
    }

    pub(super) fn is_dust(&self, left: u64) -> bool {
        let rate = self.setup.rate;
        let other_end = match self.goal {
            Goal::Deliver(_) => rate.inverse().map_or(0, |cost| cost.mul_floor(left)),
            Goal::Send(_) => rate.mul_floor(left),
        };
        left.min(other_end) < DUST
    }
}

impl Job for Wallet {
    fn run(self: Arc<Self>, life: Life, client: Client) -> BoxFuture<()> {
        Box::pin(async move { self.pay(&life, &client).await })
    }

    fn audit(&self, stage: &Stage) {
        let (destination, left) = (self.credentials.address(), self.unclaimed(stage));
        stage.audit_books(destination, self.budget(), self.setup.floor);
        let is_done = self.is_dust(left) || self.was_turned_away.load(Relaxed);
        check!(stage, is_done, "delivery: {left} of {:?} is unpaid", self.goal);
        if let (Goal::Deliver(amount), Some(_)) = (self.goal, &self.invoice) {
            let delivered = stage.statement(destination).delivered;
            let fits = delivered <= amount + tolerance(amount);
            check!(stage, fits, "rule 5: {delivered} was paid to an invoice for {amount}");
        }
        // A skimmed probe makes the path look worse than it is.
        if let (Goal::Deliver(amount), 0) = (self.goal, stage.connector.strikes_of(Fault::Skim)) {
            let delivered = stage.statement(destination).delivered;
            let is_exact = delivered <= amount + self.setup.rate.mul_floor(1);
            check!(stage, is_exact, "delivery: {delivered} arrived of an order for {amount}");
        }
    }
}

/// It leaves out the credentials, which differ from run to run.
impl fmt::Debug for Wallet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { setup, goal, quotes_first, skips_probes, uses_spsp, invoice, whim, .. } = self;
        write!(f, "{setup:?} is to {goal:?}; quotes first: {quotes_first}; whim: {whim:?}; ")?;
        write!(f, "skips probes: {skips_probes}; SPSP: {uses_spsp}; invoice: {invoice:?}")
    }
}

fn is_cancelled(error: &Error) -> bool {
    error.stream_error() == Some(&StreamError::Cancelled)
}

pub(super) fn is_refusal(error: &Error) -> bool {
    use StreamError::{AmountTooSmall, LostToRounding, PacketLimitTooLow};
    matches!(
        error.stream_error(),
        Some(AmountTooSmall { .. } | LostToRounding { .. } | PacketLimitTooLow { .. })
    )
}
