//! The calls that create, end and await invoices.

use crate::{
    Error, Invoice, InvoiceStatus, Ledger, Terms, books::now, feed::POLL_INTERVAL,
    invoice::TagState,
};

impl Ledger {
    /// Limits what `tag` receives, and gives the invoice as it stands. A second call with the same
    /// terms changes nothing.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if the tag has an invoice on other terms, is empty or
    /// is longer than 256 bytes, or if the amount is zero.
    pub async fn create_invoice(&self, tag: &str, terms: &Terms) -> Result<Invoice, Error> {
        let wanted = Invoice::new(tag, terms, now())?;
        let mut invoice = self.with_store(async |store| store.create_invoice(wanted).await).await?;
        invoice.review(now());
        invoice.check_terms(terms).map(|()| invoice)
    }

    /// The invoice of `tag` as it stands, if it has one. Calls that are made at once share one query.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn invoice(&self, tag: &str) -> Result<Option<Invoice>, Error> {
        Ok(self.tag_state(tag).await?.invoice)
    }

    /// Closes the invoice of `tag` for good, if it has one, and gives it with all that it will ever
    /// receive. One that has expired or is cancelled stays as it is.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if it is paid.
    pub async fn cancel_invoice(&self, tag: &str) -> Result<Option<Invoice>, Error> {
        match self.with_store(async |store| store.cancel_invoice(tag.into()).await).await? {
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
}
