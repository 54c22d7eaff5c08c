//! The lists of packets, totals, invoices and payments.

use std::{fmt, vec};

use crate::{
    Error, Invoice, Ledger, Packet, Payment, Total,
    books::now,
    journal::row,
    store::{
        PAGE_LEN, Store,
        invoices::INVOICES,
        rows::{self, Rows},
        sql::{Statement, Value, values},
        tables::{LAST_PACKET, PACKET, TOTALS},
    },
};

/// Reads a list in pages, on a connection of its own. It holds nothing in the database between
/// them, so a slow reader costs the receivers nothing. Each item is as it stands when it is read.
pub struct Listing<T> {
    store: Store,
    /// It gives the page after `key`. Each row begins with its own key.
    sql: String,
    key: Vec<Value>,
    parse: fn(&Rows) -> Result<Vec<T>, Error>,
    page: vec::IntoIter<T>,
}

/// The packets that were booked before [`Ledger::packets`] was called, oldest first.
pub type Packets = Listing<Packet>;
/// What each tag has received in each asset, in the order of tags, from [`Ledger::totals`].
pub type Totals = Listing<Total>;
/// Every invoice, in the order of tags, from [`Ledger::invoices`].
pub type Invoices = Listing<Invoice>;
/// The journalled payments in the order of their creation, from [`Ledger::payments`].
pub type Payments = Listing<Payment>;

impl Ledger {
    /// Reads every packet.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn packets(&self) -> Result<Packets, Error> {
        let last =
            self.with_store(async |store| store.read(Statement::new(LAST_PACKET, vec![])).await);
        let last: i64 = last.await?.only(|row| row.integer())?;
        let sql = format!(
            "SELECT {PACKET} FROM packets p WHERE id > $1 AND id <= {last} ORDER BY id LIMIT {PAGE_LEN}"
        );
        self.list(sql, values![0_i64], |page| page.parse(|row| Ok(rows::packet(row)?.1))).await
    }

    /// Reads the totals. They are kept with each commit, so this takes no longer as the packets add
    /// up.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn totals(&self) -> Result<Totals, Error> {
        let key = "tag, asset_code, asset_scale";
        let sql = format!("{TOTALS} WHERE ({key}) > ($1, $2, $3) ORDER BY {key} LIMIT {PAGE_LEN}");
        self.list(sql, values!["", "", -1_i64], |page| page.parse(rows::total)).await
    }

    /// Reads every invoice.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn invoices(&self) -> Result<Invoices, Error> {
        let sql = format!("{INVOICES} WHERE tag > $1 ORDER BY tag LIMIT {PAGE_LEN}");
        let parse = |page: &Rows| {
            let mut invoices: Vec<Invoice> = page.parse(rows::invoice)?;
            invoices.iter_mut().for_each(|invoice| _ = invoice.review(now()));
            Ok(invoices)
        };
        self.list(sql, values![""], parse).await
    }

    /// Reads every journalled payment.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn payments(&self) -> Result<Payments, Error> {
        let sql = row::select("WHERE number > $1 ORDER BY number LIMIT 64");
        self.list(sql, values![0_i64], row::payments).await
    }

    async fn list<T>(
        &self,
        sql: String,
        key: Vec<Value>,
        parse: fn(&Rows) -> Result<Vec<T>, Error>,
    ) -> Result<Listing<T>, Error> {
        Ok(Listing { store: self.connect().await?, sql, key, parse, page: Default::default() })
    }
}

impl<T> Listing<T> {
    /// The next item, or `None` at the end.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn next(&mut self) -> Result<Option<T>, Error> {
        if self.page.len() == 0 {
            let rows = self.store.read(Statement::new(&self.sql, self.key.clone())).await?;
            self.page = (self.parse)(&rows)?.into_iter();
            if let Some(last) = rows.0.last() {
                self.key = last[..self.key.len()].into();
            }
        }
        Ok(self.page.next())
    }
}

impl<T> fmt::Debug for Listing<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listing").finish_non_exhaustive()
    }
}
