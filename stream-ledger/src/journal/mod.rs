//! The payer's side of a ledger: a journal for each payment.
//!
//! One process has a payment at a time. A lock that dies with its process makes the others wait,
//! and the number of the attempt, which every write checks, keeps them out even if the lock fails.

mod payment;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::{collections::BTreeMap, fmt, time::Duration, vec};

use ilp_stream_tokio::{
    Condition, Settlement, Timestamp,
    journal::{Entry, History, Journal},
    packet::Printable,
};
use payment::Selection;
pub use payment::{Intent, Payment, PaymentState};
use tokio::time::{Instant, sleep};

use crate::{Error, Ledger, books::now, store::Store};

/// The longest id, in bytes.
const MAX_ID_LEN: usize = 256;
/// How long a lock is waited for. That is enough for one whose holder has just died or finished.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
const LOCK_INTERVAL: Duration = Duration::from_millis(20);

/// The journal of one payment, which nobody else can open until this is dropped.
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
    link: Link,
}

/// A connection that is the journal's alone. It is never replaced, since its lock would be lost.
enum Link {
    #[cfg(feature = "sqlite")]
    Sqlite(crate::store::sqlite::Sqlite, Option<sqlite::Lock>),
    #[cfg(feature = "postgres")]
    Postgres(Box<crate::store::postgres::Session>),
}

/// Calls the function of that name in the module of the link's store.
macro_rules! on_link {
    ($link:expr, $call:ident($($argument:expr),*)) => {
        match $link {
            #[cfg(feature = "sqlite")]
            Link::Sqlite(store, _) => sqlite::$call(store, $($argument),*).await,
            #[cfg(feature = "postgres")]
            Link::Postgres(session) => postgres::$call(session, $($argument),*).await,
        }
    };
}

/// The journalled payments in the order of their creation, from [`Ledger::payments`].
pub struct Payments {
    link: Link,
    page: vec::IntoIter<Payment>,
    read_to: i64,
}

impl Ledger {
    /// Opens the journal of the payment `id`, which is created if it is new.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if the id is empty, is longer than 256 bytes, or has
    /// another intent. [`Failed`](crate::ErrorKind::Failed) if somebody else has the journal open,
    /// and keeps it for three seconds.
    pub async fn journal(&self, id: &str, intent: &Intent) -> Result<PaymentJournal, Error> {
        if id.is_empty() || id.len() > MAX_ID_LEN {
            return Err(Error::invalid(format_args!(
                "an id must have from 1 to {MAX_ID_LEN} bytes"
            )));
        }
        let link = Link::of(self.connect().await?).await?;
        on_link!(&link, create(id, intent))?;
        let payment = link.find(id).await?;
        payment.check_intent(intent)?;
        link.claim(&payment).await
    }

    /// Opens the journal of a payment that is there, to settle its doubts.
    ///
    /// # Errors
    ///
    /// Those of [`journal`](Self::journal), and [`Invalid`](crate::ErrorKind::Invalid) if there is
    /// no such payment.
    pub async fn existing_journal(&self, id: &str) -> Result<PaymentJournal, Error> {
        let payment = self.payment(id).await?.ok_or_else(|| unknown(id))?;
        Link::of(self.connect().await?).await?.claim(&payment).await
    }

    /// The payment `id` as it stands, if there is one. It takes no lock.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn payment(&self, id: &str) -> Result<Option<Payment>, Error> {
        let link = Link::of(self.connect().await?).await?;
        Ok(on_link!(&link, read(&Selection::Id(id.into())))?.pop())
    }

    /// Reads every journalled payment, on a connection of its own.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn payments(&self) -> Result<Payments, Error> {
        Ok(Payments {
            link: Link::of(self.connect().await?).await?,
            page: vec::IntoIter::default(),
            read_to: 0,
        })
    }
}

impl Link {
    async fn of(store: Store) -> Result<Self, Error> {
        Ok(match store {
            #[cfg(feature = "sqlite")]
            Store::Sqlite(store) => Self::Sqlite(store, None),
            #[cfg(feature = "postgres")]
            Store::Postgres(mut store) => Self::Postgres(Box::new(store.take_session().await?)),
        })
    }

    async fn find(&self, id: &str) -> Result<Payment, Error> {
        on_link!(self, read(&Selection::Id(id.into())))?.pop().ok_or_else(|| unknown(id))
    }

    async fn try_lock(&mut self, number: i64) -> Result<bool, Error> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(store, lock) => {
                *lock = sqlite::Lock::try_take(store, number).await?;
                Ok(lock.is_some())
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(session) => postgres::try_lock(session, number).await,
        }
    }

    /// The payment is read again once no earlier attempt can write to it.
    async fn claim(
        mut self,
        Payment { id, number, .. }: &Payment,
    ) -> Result<PaymentJournal, Error> {
        let deadline = Instant::now() + LOCK_PATIENCE;
        while !self.try_lock(*number).await? {
            if Instant::now() >= deadline {
                let id = Printable(id);
                return Err(Error::failed(format_args!(
                    "another process is paying or settling \"{id}\""
                )));
            }
            sleep(LOCK_INTERVAL).await;
        }
        let attempt = on_link!(&self, begin_attempt(*number))?.ok_or_else(|| unknown(id))?;
        Ok(PaymentJournal { payment: Payment { attempt, ..self.find(id).await? }, link: self })
    }
}

fn unknown(id: &str) -> Error {
    Error::invalid(format_args!("the ledger has no payment with the id \"{}\"", Printable(id)))
}

impl PaymentJournal {
    /// How far our clock may be ahead of a connector's. A packet can be paid until it has expired
    /// by the connector's clock, so [`settle`](Self::settle) waits this much longer.
    pub const CLOCK_MARGIN: Duration = Duration::from_secs(300);

    /// The payment as it stands.
    pub fn payment(&self) -> &Payment {
        &self.payment
    }

    /// Settles open records from what the application has learnt elsewhere, all or none of them.
    /// Conditions that are not in doubt are passed over.
    ///
    /// # Errors
    ///
    /// [`Failed`](crate::ErrorKind::Failed) if a packet is called unpaid that has not been expired
    /// for the [`CLOCK_MARGIN`](Self::CLOCK_MARGIN), since it could still be paid.
    /// [`Invalid`](crate::ErrorKind::Invalid) if one is settled in two ways.
    pub async fn settle(
        &mut self,
        settlements: impl IntoIterator<Item = (Condition, Settlement)>,
    ) -> Result<(), Error> {
        let margin = Self::CLOCK_MARGIN.as_secs().cast_signed() * 1000;
        let surely_past = Timestamp::from_unix_millis(now().unix_millis() - margin);
        self.settle_as_of(surely_past, settlements).await
    }

    /// As [`settle`](Self::settle), from books that our connector drew up at `connector_time` by its
    /// own clock. That clock decides when a packet expires, so it needs no margin.
    ///
    /// # Errors
    ///
    /// Those of [`settle`](Self::settle), for packets that had not expired by then.
    pub async fn settle_as_of(
        &mut self,
        connector_time: Timestamp,
        settlements: impl IntoIterator<Item = (Condition, Settlement)>,
    ) -> Result<(), Error> {
        let mut known = BTreeMap::new();
        for (condition, settlement) in settlements {
            if known.insert(condition, settlement).is_some_and(|other| other != settlement) {
                return Err(Error::invalid(format_args!("{condition} is settled in two ways")));
            }
        }
        let records = self.payment.history.open_records();
        let settled: Vec<_> =
            records.filter_map(|it| Some((it, *known.get(&it.condition)?))).collect();
        let unpaid = settled.iter().filter(|(_, settlement)| *settlement == Settlement::Unpaid);
        if let Some(expiry) =
            unpaid.map(|(record, _)| record.expires_at).max().filter(|&at| at > connector_time)
        {
            let seconds = expiry.saturating_duration_since(connector_time).as_secs() + 1;
            return Err(Error::failed(format_args!(
                "a packet that has not expired by every clock on its path cannot be called unpaid; \
                 look them up again in {seconds} s"
            )));
        }
        self.write(settled.into_iter().map(|(record, it)| Entry::Closed(record, it)).collect())
            .await
    }
}

impl Journal for PaymentJournal {
    type Error = Error;

    fn history(&self) -> History {
        self.payment.history.clone()
    }

    async fn write(&mut self, entries: Vec<Entry>) -> Result<(), Error> {
        if entries.is_empty() {
            return Ok(());
        }
        let change = self.payment.change(&entries, now())?;
        // Until this write is known to have ended well, the rows may differ from `payment`. No
        // attempt has a negative number, so any further write is then fenced off.
        self.payment.attempt = -1;
        self.payment = on_link!(&self.link, write(change))?;
        Ok(())
    }
}

impl Payments {
    /// The next payment, or `None` at the end.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn next(&mut self) -> Result<Option<Payment>, Error> {
        if self.page.len() == 0 {
            self.page = on_link!(&self.link, read(&Selection::After(self.read_to)))?.into_iter();
        }
        Ok(self.page.next().inspect(|payment| self.read_to = payment.number))
    }
}

impl fmt::Debug for PaymentJournal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PaymentJournal").field(&self.payment).finish()
    }
}

impl fmt::Debug for Payments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Payments").finish_non_exhaustive()
    }
}
