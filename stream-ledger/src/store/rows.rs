//! Reads the rows of either store. Both select the same columns in the same order, each as a
//! 64-bit integer, as text or as bytes. Amounts are text, since SQL's integers are too small.

use std::str::FromStr;

use ilp_stream_tokio::{Asset, Condition, Timestamp};

use super::text::from_sql;
use crate::{
    Cursor, Error, Event, Invoice, InvoiceStatus, Packet, Sums, Total,
    books::{Account, Booked, Counter, CounterKey, Known, Share, VoidPacket, VoidShare},
    records::BatchId,
};

/// A row of a query's result. `None` is SQL's NULL.
pub(crate) trait Row {
    fn integer(&self, column: usize) -> Result<Option<i64>, Error>;
    fn text(&self, column: usize) -> Result<Option<&str>, Error>;
    fn bytes(&self, column: usize) -> Result<Option<&[u8]>, Error>;
}

/// Reads a row from left to right.
pub(crate) struct Columns<'a> {
    row: &'a dyn Row,
    next: usize,
}

impl<'a> Columns<'a> {
    pub(crate) fn of(row: &'a dyn Row) -> Self {
        Self { row, next: 0 }
    }

    fn advance(&mut self) -> usize {
        self.next += 1;
        self.next - 1
    }

    pub(crate) fn optional_integer(&mut self) -> Result<Option<i64>, Error> {
        self.row.integer(self.advance())
    }

    pub(crate) fn integer<T: TryFrom<i64>>(&mut self) -> Result<T, Error> {
        let value = self.optional_integer()?.and_then(|value| value.try_into().ok());
        value.ok_or_else(|| Error::damaged("number"))
    }

    /// Text that is stored as it is.
    pub(crate) fn word(&mut self) -> Result<Option<&'a str>, Error> {
        self.row.text(self.advance())
    }

    /// Text from outside, of which the empty one means none.
    pub(crate) fn text(&mut self) -> Result<Option<String>, Error> {
        Ok(self.word()?.filter(|text| !text.is_empty()).map(from_sql))
    }

    pub(crate) fn amount<T: FromStr>(&mut self) -> Result<T, Error> {
        self.word()?.and_then(|text| text.parse().ok()).ok_or_else(|| Error::damaged("amount"))
    }

    pub(crate) fn optional_bytes<const N: usize>(&mut self) -> Result<Option<[u8; N]>, Error> {
        let bytes = self.row.bytes(self.advance())?.map(<[u8; N]>::try_from);
        bytes.transpose().map_err(|_| Error::damaged("id"))
    }

    pub(crate) fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        self.optional_bytes()?.ok_or_else(|| Error::damaged("id"))
    }

    pub(crate) fn condition(&mut self) -> Result<Condition, Error> {
        self.bytes().map(Condition::new)
    }

    /// A code and a scale.
    pub(crate) fn asset(&mut self) -> Result<Asset, Error> {
        Ok(Asset::new(&self.text()?.unwrap_or_default(), self.integer()?))
    }

    /// Unix milliseconds.
    pub(crate) fn time(&mut self) -> Result<Timestamp, Error> {
        self.integer().map(Timestamp::from_unix_millis)
    }

    pub(crate) fn flag(&mut self) -> Result<bool, Error> {
        Ok(self.integer::<i64>()? != 0)
    }

    fn account(&mut self) -> Result<Account, Error> {
        Ok(Account::new(self.text()?.as_deref(), &self.asset()?))
    }

    /// Amounts with commas between them, since SQLite cannot add them.
    fn sum(&mut self) -> Result<u64, Error> {
        let mut amounts = self.word()?.unwrap_or_default().split_terminator(',');
        let sum = amounts.try_fold(0, |sum: u64, text| sum.checked_add(text.parse().ok()?));
        sum.ok_or_else(|| Error::damaged("amount"))
    }
}

/// The columns that [`packet`] reads.
const PACKET_COLUMNS: usize = 13;

pub(super) fn packet(row: &mut Columns<'_>) -> Result<(i64, Packet), Error> {
    let id = row.integer()?;
    let packet = Packet {
        tag: row.text()?,
        asset: row.asset()?,
        amount: row.amount()?,
        is_void: row.flag()?,
        time: row.time()?,
        condition: row.condition()?,
        packet_id: row.bytes()?,
        receipt_nonce: row.optional_bytes()?,
        connection_id: row.text()?,
        memo: row.text()?,
        covered: row.sum()?,
    };
    Ok((id, packet))
}

pub(super) fn total(row: &mut Columns<'_>) -> Result<Total, Error> {
    Ok(Total { tag: row.text()?, asset: row.asset()?, sums: sums(row)? })
}

pub(super) fn sums(row: &mut Columns<'_>) -> Result<Sums, Error> {
    Ok(Sums {
        received: row.amount()?,
        packets: row.integer()?,
        void: row.amount()?,
        void_packets: row.integer()?,
        covered: row.amount()?,
    })
}

pub(super) fn invoice(row: &mut Columns<'_>) -> Result<Invoice, Error> {
    let status = |name| InvoiceStatus::ALL.into_iter().find(|status| Some(status.name()) == name);
    Ok(Invoice {
        tag: row.text()?.unwrap_or_default(),
        asset: row.asset()?,
        amount: row.amount()?,
        tolerance: row.amount()?,
        created_at: row.time()?,
        expires_at: row.optional_integer()?.map(Timestamp::from_unix_millis),
        status: status(row.word()?).ok_or_else(|| Error::damaged("status"))?,
        received: row.amount()?,
        paid_at: row.optional_integer()?.map(Timestamp::from_unix_millis),
    })
}

pub(super) fn booked(row: &mut Columns<'_>) -> Result<(Condition, Booked), Error> {
    let (condition, amount, is_void) = (row.condition()?, row.amount()?, row.flag()?);
    Ok((condition, Booked { amount, is_void, batch: BatchId(row.integer()?) }))
}

pub(super) fn known(row: &mut Columns<'_>) -> Result<(Condition, Known), Error> {
    Ok((row.condition()?, Known::of(row.flag()?)))
}

pub(super) fn cursor(row: &mut Columns<'_>) -> Result<Cursor, Error> {
    Ok(Cursor { position: row.integer()?, packet: row.integer()?, stamp: row.integer()? })
}

pub(super) fn counter(row: &mut Columns<'_>) -> Result<Counter, Error> {
    Ok(Counter { serial: row.integer()?, booked: row.amount()?, signed: row.amount()? })
}

pub(super) fn void_packet(row: &mut Columns<'_>) -> Result<VoidPacket, Error> {
    let (id, condition, account) = (row.integer()?, row.condition()?, row.account()?);
    let (amount, nonce) = (row.amount()?, row.optional_bytes()?.unwrap_or_default());
    let shares = Share::parse_all(row.word()?.unwrap_or_default())?.into_iter();
    let shares = shares.map(|it| (CounterKey::new(&nonce, it.stream, Some(&account.tag)), it));
    Ok(VoidPacket { id, condition, amount, shares: shares.collect(), account })
}

pub(super) fn void_share(
    row: &mut Columns<'_>,
    key: &CounterKey,
) -> Result<(VoidShare, Account), Error> {
    let (stream, serial) = (key.stream(), row.integer()?);
    let void = VoidShare {
        share: Share { stream, serial, amount: row.amount()?, total_before: row.amount()? },
        packet: row.integer()?,
        voided_after: row.integer()?,
        is_covered: row.flag()?,
    };
    Ok((void, row.account()?))
}

/// The events after a cursor. The query starts at the cursor's own position, which gives at least
/// one row for each position, and so shows whether this ledger gave the cursor.
pub(crate) struct EventPage {
    pub(crate) events: Vec<(Cursor, Event)>,
    /// Where the next page starts.
    pub(crate) end: Option<Cursor>,
    start: Option<Cursor>,
    is_start_known: bool,
}

impl EventPage {
    pub(super) fn after(start: Option<Cursor>) -> Self {
        Self { events: Vec::new(), end: start, start, is_start_known: start.is_none() }
    }

    /// The position to start at, and the last packet that was given of it.
    pub(super) fn start(&self) -> (i64, i64) {
        self.start.map_or((0, 0), |cursor| (cursor.position, cursor.packet))
    }

    /// Takes a position, its time, its kind, and the columns of a packet and of an invoice.
    pub(super) fn push(&mut self, row: &mut Columns<'_>) -> Result<(), Error> {
        let (position, stamp, kind) = (row.integer()?, row.integer()?, row.word()?);
        let start = self.start.filter(|start| start.position == position);
        self.is_start_known |= start.is_some_and(|start| start.stamp == stamp);
        let has_packet = row.row.integer(row.next)?.is_some();
        let (id, event) = match kind {
            Some("packets") if has_packet => {
                let (id, packet) = packet(row)?;
                (id, Some(Event::Packet(Packet { is_void: false, covered: 0, ..packet })))
            }
            Some("void") if has_packet => {
                packet(row).map(|(id, it)| (id, Some(Event::Void(it))))?
            }
            _ if start.is_some() => return Ok(()),
            Some("invoice") => {
                row.next += PACKET_COLUMNS;
                (0, Some(Event::Invoice(invoice(row)?)))
            }
            _ => (0, None),
        };
        let cursor = Cursor { position, packet: id, stamp };
        self.end = Some(cursor);
        self.events.extend(event.map(|event| (cursor, event)));
        Ok(())
    }

    pub(super) fn checked(self) -> Result<Self, Error> {
        const UNKNOWN: &str = "the cursor is not one of this ledger's: it is cut short, is from \
                               another ledger, or is newer than the backup that this one came from";
        if self.is_start_known { Ok(self) } else { Err(Error::invalid(UNKNOWN)) }
    }
}
