//! The export and the totals. Both are read in pages, and hold nothing in the database between
//! them, so a slow reader costs the receivers nothing.

use std::{fmt, vec};

use crate::{Error, Ledger, Packet, Total, store::Store};

/// The packets that were booked before [`Ledger::packets`] was called, oldest first. Each is as it
/// stands when it is read.
pub struct Packets {
    store: Store,
    page: vec::IntoIter<(i64, Packet)>,
    read_to: i64,
    last: i64,
}

/// What each tag has received in each asset, in the order of tags, from [`Ledger::totals`].
pub struct Totals {
    store: Store,
    page: vec::IntoIter<Total>,
    read_to: Option<Total>,
}

impl Ledger {
    /// Reads every packet, on a connection of its own.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn packets(&self) -> Result<Packets, Error> {
        let mut store = self.connect().await?;
        let last = store.last_packet().await?;
        Ok(Packets { store, page: vec::IntoIter::default(), read_to: 0, last })
    }

    /// Reads the totals, on a connection of its own. They are kept with each commit, so this takes
    /// no longer as the packets add up.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn totals(&self) -> Result<Totals, Error> {
        let store = self.connect().await?;
        Ok(Totals { store, page: vec::IntoIter::default(), read_to: None })
    }
}

impl Packets {
    /// The next packet, or `None` at the end.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn next(&mut self) -> Result<Option<Packet>, Error> {
        if self.page.len() == 0 {
            self.page = self.store.packets(self.read_to, self.last).await?.into_iter();
        }
        Ok(self.page.next().map(|(id, packet)| {
            self.read_to = id;
            packet
        }))
    }
}

impl Totals {
    /// The next total, or `None` at the end.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn next(&mut self) -> Result<Option<Total>, Error> {
        if self.page.len() == 0 {
            let page = self.store.totals(self.read_to.as_ref()).await?;
            self.read_to = page.last().cloned().or(self.read_to.take());
            self.page = page.into_iter();
        }
        Ok(self.page.next())
    }
}

impl fmt::Debug for Packets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packets").finish_non_exhaustive()
    }
}

impl fmt::Debug for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Totals").finish_non_exhaustive()
    }
}
