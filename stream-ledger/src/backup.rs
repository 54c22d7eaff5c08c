//! Backups, and the way back from one.

#[cfg(feature = "sqlite")]
use std::{ffi::OsStr, path::Path};

use crate::{Error, Ledger};
#[cfg(feature = "sqlite")]
use crate::{Location, store::sqlite};

impl Ledger {
    /// Writes a snapshot of the SQLite ledger at `location` to a new file, and checks it. Receivers
    /// and payers may be running, and a ledger of an older schema is not migrated.
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open), [`Corrupt`](crate::ErrorKind::Corrupt), and
    /// [`Invalid`](crate::ErrorKind::Invalid) if `to` exists or the ledger is in PostgreSQL.
    #[cfg(feature = "sqlite")]
    pub async fn backup(location: impl AsRef<OsStr>, to: impl AsRef<Path>) -> Result<(), Error> {
        copy(location.as_ref(), to.as_ref().as_os_str(), sqlite::back_up).await
    }

    /// Makes a SQLite ledger at `location` from a checked copy of `backup`, which stays as it is.
    ///
    /// The ledger lacks all that happened after the backup. It vouches for no packet from before
    /// the restore that it does not have, but **its journals pay again what they do not show**.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if there is no backup, or `location` is taken or is in
    /// PostgreSQL. [`Corrupt`](crate::ErrorKind::Corrupt) if the backup is.
    /// [`Refused`](crate::ErrorKind::Refused) if it is no ledger, or a `-wal` file is in the way.
    #[cfg(feature = "sqlite")]
    pub async fn restore(
        backup: impl AsRef<Path>,
        location: impl AsRef<OsStr>,
    ) -> Result<Self, Error> {
        copy(backup.as_ref().as_os_str(), location.as_ref(), sqlite::restore).await?;
        Self::open(location).await
    }

    /// Gives the books a new id, so that they no longer vouch for the absence of any earlier packet.
    /// Start the receivers after it.
    ///
    /// A ledger does this by itself when it is restored, copied or loaded from a dump. This is for
    /// what it cannot see, such as a disk that is rolled back to a snapshot.
    ///
    /// A SQLite ledger also notices a copy at another place, a snapshot that is written over it,
    /// and the loss of its `-wal`. PostgreSQL also notices a recovery to a point in time, and a
    /// failover. Neither notices a plain copy of its files that is put back in their place.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be written.
    pub async fn renew_books(&self) -> Result<(), Error> {
        self.with_store(async |store| store.renew_books().await).await
    }
}

#[cfg(feature = "sqlite")]
async fn copy(
    from: &OsStr,
    to: &OsStr,
    work: fn(&Path, &Path) -> Result<(), Error>,
) -> Result<(), Error> {
    let file = |text| {
        let path = Location::parse(text)?.path().map(Path::to_owned);
        path.ok_or_else(|| Error::invalid("for PostgreSQL, use pg_dump and pg_restore"))
    };
    let (from, to) = (file(from)?, file(to)?);
    tokio::task::spawn_blocking(move || work(&from, &to)).await.map_err(Error::failed)?
}
