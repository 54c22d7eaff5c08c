//! The payer's side of a ledger: a journal for each payment.
//!
//! One process has a payment at a time. Its row names the [writer] that holds it, whose one lock
//! dies with its process, and makes the others wait. Every write also names the row's last stamp
//! and draws a new one, which keeps an earlier holder out even if its lock fails.

mod evidence;
mod payment;
pub(crate) mod row;
pub(crate) mod writer;

use std::{collections::BTreeSet, fmt, time::Duration};

pub(crate) use evidence::Reading;
use ilp_stream_tokio::{
    Condition, Receipt, Settlement,
    journal::{Entry, History, Journal},
    packet::Printable,
    runtime,
};
pub use payment::{Failure, Intent, Payment, PaymentState};
use row::Change;
use tokio::time::{Instant, sleep};
use writer::Seat;

use crate::{Error, Ledger, books::now};

/// The longest id, in bytes.
const MAX_ID_LEN: usize = 256;
/// How long another holder is waited for. That is enough for one that has just died or finished.
const HOLDER_PATIENCE: Duration = Duration::from_secs(3);
const HOLDER_INTERVAL: Duration = Duration::from_millis(20);

/// The journal of one payment, which nobody else can open until this is dropped or the payment is
/// complete. It costs no connection or file: all journals of a [`Ledger`] are committed together.
///
/// In SQLite the lock is a file beside the ledger, so all payers must be on one machine. In
/// PostgreSQL it belongs to a session, and is freed within half a minute if the payer's machine
/// vanishes. In both only the latest attempt can write, so a lost lock lets nothing be paid twice.
/// A write waits up to two minutes for another program's lock or for the database, though a payment
/// gives up on it after its stall timeout.
///
/// ```
/// use ilp_stream_ledger::{Intent, Ledger};
/// use ilp_stream_tokio::Order;
/// # use ilp_stream_tokio::{Asset, Client, CredentialOptions, link::MemoryLink, runtime};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let (near, far) = MemoryLink::pair();
/// # let builder = |address| Client::builder(runtime()).account(address, Asset::new("USD", 2));
/// # let alice = builder("test.alice".parse()?).open(near).await?;
/// # let server = builder("test.bob".parse()?).open(far).await?.server().stateless().listen()?;
/// # let credentials = server.credentials(&CredentialOptions::new())?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("books.db");
/// # #[cfg(feature = "sqlite")] {
/// # Ledger::create(&path).await?;
/// let ledger = Ledger::open(path).await?;
/// for _ in 0..2 {
///     let order = Order::send(1250);
///     let intent = Intent::new("$wallet.example/bob", order.goal(), alice.asset());
///     let journal = ledger.journal("payout-7", &intent).await?;
///     alice.pay_journalled(&credentials, order, journal).await?;
/// }
/// assert_eq!(server.close().await.received, 1250);
/// # }
/// # Ok(()) }
/// ```
pub struct PaymentJournal {
    payment: Payment,
    seat: Seat,
    /// Why the rows may differ from `payment`, after which nothing more is written.
    fault: Option<Error>,
    pub(crate) tally: Tally,
}

/// What one run has sent of a payment, as against the doubts that it took over.
#[derive(Default)]
pub(crate) struct Tally {
    open: BTreeSet<Condition>,
    pub(crate) sent: u64,
}

impl Ledger {
    /// Opens the journal of the payment `id`, which is created if it is new. One that has moved
    /// nothing takes the new intent.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if the id is empty, is longer than 256 bytes, or has
    /// moved money or been abandoned under another intent. [`Failed`](crate::ErrorKind::Failed) if
    /// somebody else has the journal open, and keeps it for three seconds.
    pub async fn journal(&self, id: &str, intent: &Intent) -> Result<PaymentJournal, Error> {
        check_id(id)?;
        self.claim(id, Some(intent), self.payment(id).await?).await
    }

    /// Opens the journal of a payment that is there, to settle its doubts or to abandon it.
    ///
    /// # Errors
    ///
    /// Those of [`journal`](Self::journal), and [`Invalid`](crate::ErrorKind::Invalid) if there is
    /// no such payment.
    pub async fn existing_journal(&self, id: &str) -> Result<PaymentJournal, Error> {
        self.claim(id, None, self.payment(id).await?).await
    }

    /// The payment `id` as it stands, if there is one. Calls that are made at once share one query.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn payment(&self, id: &str) -> Result<Option<Payment>, Error> {
        writer::read(self, id).await
    }

    /// `known` is what was last read under `id`. If it is stale its stamp is too, and it is read again.
    pub(crate) async fn claim(
        &self,
        id: &str,
        intent: Option<&Intent>,
        mut known: Option<Payment>,
    ) -> Result<PaymentJournal, Error> {
        let mut deadline = None;
        loop {
            let payment = match (known, intent) {
                (Some(known), Some(intent)) => known.under(intent)?.unwrap_or(known),
                (Some(known), None) => known,
                (None, Some(intent)) => Payment::new(id, intent),
                (None, None) => {
                    let id = Printable(id);
                    return Err(Error::invalid(format_args!(
                        "the ledger has no payment with the id \"{id}\""
                    )));
                }
            };
            let seat = payment.holder.is_none().then(|| Seat::take(self, id)).flatten();
            if let Some(seat) = seat {
                // Nothing can be sent under a complete payment, so it needs no holder.
                let is_done =
                    payment.state() == PaymentState::Complete && payment.history.spent() > 0;
                let mut journal =
                    PaymentJournal { payment, seat, fault: None, tally: Tally::default() };
                if is_done || journal.try_store(journal.payment.clone()).await? {
                    return Ok(journal);
                }
            }
            // The wait begins now, since the ledger's own lock may have held that write up.
            if Instant::now() >= *deadline.get_or_insert_with(|| Instant::now() + HOLDER_PATIENCE) {
                let id = Printable(id);
                return Err(Error::failed(format_args!(
                    "another process is paying or settling \"{id}\""
                )));
            }
            sleep(HOLDER_INTERVAL).await;
            known = self.payment(id).await?;
        }
    }
}

pub(crate) fn check_id(id: &str) -> Result<(), Error> {
    if (1..=MAX_ID_LEN).contains(&id.len()) {
        return Ok(());
    }
    Err(Error::invalid(format_args!("an id must have from 1 to {MAX_ID_LEN} bytes")))
}

impl PaymentJournal {
    /// The payment as it stands.
    pub fn payment(&self) -> &Payment {
        &self.payment
    }

    /// Ends the payment for good: no more is sent under its id. Its totals and its doubts stay, and
    /// those can still be settled.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if it is complete.
    pub async fn abandon(&mut self) -> Result<(), Error> {
        match self.payment.state() {
            PaymentState::Abandoned => Ok(()),
            PaymentState::Complete => Err(Error::invalid(format_args!(
                "the payment \"{}\" is complete, so there is nothing to abandon",
                Printable(&self.payment.id)
            ))),
            _ => self.update(|payment| payment.abandoned_at = Some(now())).await,
        }
    }

    /// Keeps why an attempt ended short, until money moves again.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be written.
    pub async fn record_failure(&mut self, failure: Failure) -> Result<(), Error> {
        self.update(|payment| payment.failure = Some(failure)).await
    }

    /// Keeps a receipt that you have verified, in place of any earlier one.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be written.
    pub async fn record_receipt(&mut self, receipt: Receipt) -> Result<(), Error> {
        self.update(|payment| payment.receipt = Some(receipt)).await
    }

    pub(crate) async fn set_intent(&mut self, intent: &Intent) -> Result<(), Error> {
        match self.payment.under(intent)? {
            Some(renewed) => self.store(renewed).await,
            None => Ok(()),
        }
    }

    pub(crate) fn fault(&self) -> Option<&Error> {
        self.fault.as_ref()
    }

    async fn update(&mut self, change: impl FnOnce(&mut Payment)) -> Result<(), Error> {
        let mut after = self.payment.clone();
        change(&mut after);
        self.store(after).await
    }

    async fn store(&mut self, after: Payment) -> Result<(), Error> {
        if self.try_store(after).await? {
            return Ok(());
        }
        // It is not retryable, since a ledger that was put back to an earlier state looks the same.
        let fenced = Error::refused(
            "another process has taken this payment over, or the ledger is no longer the one that it \
             began in",
        );
        Err(self.fault.insert(fenced).clone())
    }

    /// Gives `false`, and changes nothing, if somebody else has written the payment meanwhile.
    async fn try_store(&mut self, mut after: Payment) -> Result<bool, Error> {
        self.fault.clone().map_or(Ok(()), Err)?;
        after.holder = (after.state() != PaymentState::Complete).then(|| self.seat.writer());
        (after.stamp, after.updated_at) = (runtime().random_u64().cast_signed(), now());
        // This stands if the caller stops waiting. The write itself goes on.
        self.fault = Some(Error::failed("the ledger was locked or away for too long").in_doubt());
        let written = self.seat.write(Change::between(&self.payment, &after)).await;
        self.fault = written.clone().err();
        let Some(number) = written? else { return Ok(false) };
        self.seat.is_named = after.holder.is_some();
        self.payment = Payment { number: Some(number), ..after };
        Ok(true)
    }
}

impl Journal for PaymentJournal {
    type Error = Error;

    fn history(&self) -> History {
        self.payment.history.clone()
    }

    async fn write(&mut self, entries: Vec<Entry>) -> Result<(), Error> {
        let mut after = self.payment.clone();
        entries.iter().try_for_each(|entry| after.apply(entry))?;
        // Terms matter only once money leaves on them, so they are stored with its record.
        if entries.iter().all(|entry| matches!(entry, Entry::Quoted(_))) {
            self.payment = after;
            return Ok(());
        }
        self.store(after).await?;
        entries.iter().for_each(|entry| self.tally.count(entry));
        Ok(())
    }
}

impl Tally {
    fn count(&mut self, entry: &Entry) {
        match entry {
            Entry::Opened(record) => drop(self.open.insert(record.condition)),
            Entry::Closed(record, settlement) => {
                let is_paid =
                    self.open.remove(&record.condition) && *settlement != Settlement::Unpaid;
                self.sent += if is_paid { record.amount } else { 0 };
            }
            _ => {}
        }
    }
}

impl fmt::Debug for PaymentJournal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PaymentJournal").field(&self.payment).finish()
    }
}
