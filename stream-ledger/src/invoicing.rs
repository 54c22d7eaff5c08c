//! The calls that end, await and list invoices.

use std::{fmt, vec};

use crate::{
    Error, Invoice, InvoiceStatus, Ledger, books::now, feed::POLL_INTERVAL, invoice::TagState,
    store::Store,
};

/// Every invoice, in the order of tags, from [`Ledger::invoices`].
pub struct Invoices {
    store: Store,
    page: vec::IntoIter<Invoice>,
    read_to: String,
}

impl Ledger {
    /// Closes the invoice of `tag` for good, if it has one, and gives it with all that it will ever
    /// receive. One that has expired or is cancelled stays as it is.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if it is paid.
    pub async fn cancel_invoice(&self, tag: &str) -> Result<Option<Invoice>, Error> {
        let mut lease = self.lease().await?;
        let found = lease.store.cancel_invoice(tag).await?;
        lease.release();
        match found {
            Some(Invoice { status: InvoiceStatus::Paid, .. }) => {
                Err(Error::invalid("the invoice is paid, and so cannot be cancelled"))
            }
            found => Ok(found),
        }
    }

    /// Waits until the invoice of `tag` is no longer open, or gives `None` if it has none. It
    /// outlasts faults that are [retryable](Error::is_retryable). Cancel safe.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read, and no retry could cure that.
    pub async fn wait_for_invoice(&self, tag: &str) -> Result<Option<Invoice>, Error> {
        loop {
            match self.tag_state(tag).await {
                Ok(TagState { invoice: Some(it), unconfirmed, .. })
                    if it.status == InvoiceStatus::Open || unconfirmed > 0 => {}
                Ok(state) => return Ok(state.invoice),
                Err(error) if error.is_retryable() => tracing::debug!(%error, "still waiting"),
                Err(error) => return Err(error),
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Reads every invoice, on a connection of its own.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn invoices(&self) -> Result<Invoices, Error> {
        let store = self.connect().await?;
        Ok(Invoices { store, page: vec::IntoIter::default(), read_to: String::new() })
    }

    pub(crate) async fn tag_state(&self, tag: &str) -> Result<TagState, Error> {
        let mut lease = self.lease().await?;
        let mut state = lease.store.tag_state(tag).await?;
        lease.release();
        if let Some(invoice) = &mut state.invoice {
            invoice.review(now());
        }
        Ok(state)
    }
}

impl Invoices {
    /// The next invoice as it stands, or `None` at the end.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn next(&mut self) -> Result<Option<Invoice>, Error> {
        if self.page.len() == 0 {
            self.page = self.store.invoices(&self.read_to).await?.into_iter();
        }
        Ok(self.page.next().map(|mut invoice| {
            self.read_to.clone_from(&invoice.tag);
            invoice.review(now());
            invoice
        }))
    }
}

impl fmt::Debug for Invoices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invoices").finish_non_exhaustive()
    }
}
