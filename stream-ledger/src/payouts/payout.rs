//! One payout, as it is ordered.

use std::{error::Error, fmt, sync::Arc};

use ilp_stream_tokio::{Asset, Credentials, Goal, Order, ReceiptKey, spsp::PaymentPointer};

use super::Cause;
use crate::{Intent, Ledger, Payment, journal::check_id};

type Priced = Result<Option<Order>, Box<dyn Error + Send + Sync>>;
type Pricing = dyn Fn(&Asset, Option<&Asset>) -> Priced + Send + Sync;

/// An amount for a payee, under an id that names it for good.
#[must_use]
pub struct Payout {
    pub(super) id: String,
    pub(super) payee: Payee,
    pub(super) destination: String,
    pricing: Box<Pricing>,
    receiver_asset: Option<Asset>,
    pub(super) incoming_payment: Option<PaymentPointer>,
    pub(super) receipts: Option<ReceiptKey>,
    pub(super) watcher: Option<Box<dyn Fn(Watch) + Send + Sync>>,
}

/// Whom a payout goes to.
#[derive(Clone, Debug)]
pub enum Payee {
    /// It is asked for new credentials at each attempt.
    Pointer(PaymentPointer),
    /// An ILP address and its shared secret.
    Credentials(Credentials),
}

/// An attempt that has just started, for [`Payout::watch`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Watch {
    /// It shows the attempt's totals and statistics.
    pub payment: Arc<ilp_stream_tokio::Payment>,
    /// What is to be sent or delivered.
    pub goal: Goal,
    /// Our asset.
    pub asset: Asset,
    /// The SPSP endpoint that answered, or else the ILP address.
    pub receiver: String,
}

impl Payout {
    /// A payout of an [`Order`] in base units.
    pub fn new(id: impl Into<String>, to: impl Into<Payee>, order: impl Into<Order>) -> Self {
        let order = order.into();
        Self::in_assets(id, to, move |_, _| Ok(Some(order.clone())))
    }

    /// A payout whose order depends on the assets, as an amount in whole units does.
    ///
    /// `order` is called with our asset, several times. If it gives `None`, it is called with the
    /// receiver's asset too, and no receiver in another is then paid. Both come from the journal
    /// where it has them, and else from the link and a quote.
    pub fn in_assets(
        id: impl Into<String>,
        to: impl Into<Payee>,
        order: impl Fn(&Asset, Option<&Asset>) -> Priced + Send + Sync + 'static,
    ) -> Self {
        let payee = to.into();
        Self {
            id: id.into(),
            destination: payee.name().into(),
            payee,
            pricing: Box::new(order),
            receiver_asset: None,
            incoming_payment: None,
            receipts: None,
            watcher: None,
        }
    }

    /// What the journal knows the payee by, in place of the pointer's URL or the ILP address. Give
    /// one if the address changes from run to run, as that of an incoming payment does.
    pub fn named(self, destination: impl Into<String>) -> Self {
        Self { destination: destination.into(), ..self }
    }

    /// The asset that the receiver must have. It spares [`in_assets`](Self::in_assets) a quote, and
    /// the ledger shows a delivery in it even if the receiver is never reached.
    pub fn receiver_asset(self, asset: Asset) -> Self {
        Self { receiver_asset: Some(asset), ..self }
    }

    /// The URL of the Open Payments incoming payment that the credentials are for. Its total then
    /// settles doubts, and nothing is sent while it cannot be read. Once it has been read, the
    /// journal keeps the URL for later runs.
    ///
    /// Money that somebody else pays into it between a kill and the next run passes for ours, so
    /// the payee may stay short by the doubts. It is never paid twice for that.
    ///
    /// The journal keeps the total that stood there before the first packet. A total that falls
    /// short says nothing until the packets have been expired for 10 s by both our clock and the
    /// wallet's, or for five minutes if the wallet sends no `Date`.
    pub fn incoming_payment(self, url: PaymentPointer) -> Self {
        Self { incoming_payment: Some(url), ..self }
    }

    /// Pays only a pointer whose receiver signs receipts with `key`, and keeps the one it verifies.
    pub fn receipts(self, key: ReceiptKey) -> Self {
        Self { receipts: Some(key), ..self }
    }

    /// Calls `watcher` as each attempt starts to send.
    pub fn watch(self, watcher: impl Fn(Watch) + Send + Sync + 'static) -> Self {
        Self { watcher: Some(Box::new(watcher)), ..self }
    }

    /// Gives what the ledger has under its id. It writes nothing, and uses no link.
    ///
    /// # Errors
    ///
    /// [`Cause::Ledger`] if the id is malformed or is taken by another payment, or if the ledger
    /// cannot be read. [`Cause::Order`] if its order cannot be had in the assets of that payment.
    pub async fn check(&self, ledger: &Ledger) -> Result<Option<Payment>, Cause> {
        let known = ledger.payment(&self.id).await?;
        self.intent(known.as_ref(), None).map(|_| known)
    }

    /// Its intent, as far as that is known without the network.
    pub(super) fn intent(
        &self,
        known: Option<&Payment>,
        ours: Option<&Asset>,
    ) -> Result<Intent, Cause> {
        check_id(&self.id)?;
        // The assets of a payment that has moved nothing may be those of a mistake.
        let bound = known.filter(|it| it.history().spent() > 0);
        let intent = match bound.map(|it| it.intent().asset()).or(ours) {
            Some(ours) => self.order(ours, bound.and_then(Payment::receiver_asset))?.map(|it| it.1),
            None => None,
        };
        let intent = intent.unwrap_or_else(|| Intent::unpriced(&*self.destination));
        known.map(|known| known.under(&intent)).transpose()?;
        Ok(intent)
    }

    /// `None` if it takes the receiver's asset, and that is not given.
    pub(super) fn order(
        &self,
        ours: &Asset,
        theirs: Option<&Asset>,
    ) -> Result<Option<(Order, Intent)>, Cause> {
        let given = self.receiver_asset.as_ref();
        let price = |theirs| (self.pricing)(ours, theirs).map_err(Cause::Order);
        let (order, theirs) = match (price(None)?, given.or(theirs)) {
            (None, theirs @ Some(_)) => (price(theirs)?, theirs.cloned()),
            (order, _) => (order, given.cloned()),
        };
        Ok(order.map(|order| {
            let mut intent = Intent::new(&*self.destination, order.goal(), ours);
            intent.receiver_asset = theirs.clone();
            (theirs.into_iter().fold(order, Order::receiver_asset), intent)
        }))
    }
}

impl Payee {
    /// The pointer's URL or the ILP address, which is what a journal knows the payee by.
    pub fn name(&self) -> &str {
        match self {
            Self::Pointer(pointer) => pointer.url(),
            Self::Credentials(credentials) => credentials.address().as_str(),
        }
    }
}

impl From<PaymentPointer> for Payee {
    fn from(pointer: PaymentPointer) -> Self {
        Self::Pointer(pointer)
    }
}

impl From<Credentials> for Payee {
    fn from(credentials: Credentials) -> Self {
        Self::Credentials(credentials)
    }
}

impl fmt::Debug for Payout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Payout")
            .field("id", &self.id)
            .field("to", &self.destination)
            .finish_non_exhaustive()
    }
}
