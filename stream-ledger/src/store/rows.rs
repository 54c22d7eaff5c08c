//! Reads the rows of either store.

use std::str::FromStr;

use ilp_stream_tokio::{Asset, Condition, Timestamp};

use super::{sql::Value, text::from_sql};
use crate::{
    Cursor, Error, Invoice, InvoiceStatus, Packet, Sums, Total,
    books::{Account, Booked, Counter, CounterKey, Known, Share, VoidPacket, VoidShare},
    invoice::TagState,
    records::BatchId,
};

/// What a statement gave.
#[derive(Default)]
pub(crate) struct Rows(pub(crate) Vec<Vec<Value>>);

impl Rows {
    pub(crate) fn parse<'a, T, C: FromIterator<T>>(
        &'a self,
        mut parse: impl FnMut(&mut Columns<'a>) -> Result<T, Error>,
    ) -> Result<C, Error> {
        self.0.iter().map(|row| parse(&mut Columns(row))).collect()
    }

    pub(crate) fn first<T>(&self, parse: Parse<T>) -> Result<Option<T>, Error> {
        self.0.first().map(|row| parse(&mut Columns(row))).transpose()
    }

    pub(crate) fn only<T>(&self, parse: Parse<T>) -> Result<T, Error> {
        self.first(parse)?.ok_or_else(|| Error::damaged("table"))
    }
}

type Parse<T> = fn(&mut Columns<'_>) -> Result<T, Error>;

/// Reads a row from left to right. A NULL may come as that of an integer, whatever its column.
pub(crate) struct Columns<'a>(pub(super) &'a [Value]);

impl<'a> Columns<'a> {
    pub(crate) fn optional_integer(&mut self) -> Result<Option<i64>, Error> {
        match self.0.split_off_first() {
            Some(Value::Integer(number)) => Ok(*number),
            _ => Err(Error::damaged("number")),
        }
    }

    pub(crate) fn integer<T: TryFrom<i64>>(&mut self) -> Result<T, Error> {
        let value = self.optional_integer()?.and_then(|value| value.try_into().ok());
        value.ok_or_else(|| Error::damaged("number"))
    }

    /// Text that is stored as it is.
    pub(crate) fn word(&mut self) -> Result<Option<&'a str>, Error> {
        match self.0.split_off_first() {
            Some(Value::Text(text)) => Ok(text.as_deref()),
            Some(Value::Integer(None)) => Ok(None),
            _ => Err(Error::damaged("text")),
        }
    }

    /// Text from outside, of which the empty one means none.
    pub(crate) fn text(&mut self) -> Result<Option<String>, Error> {
        Ok(self.word()?.filter(|text| !text.is_empty()).map(from_sql))
    }

    pub(crate) fn amount<T: FromStr>(&mut self) -> Result<T, Error> {
        self.word()?.and_then(|text| text.parse().ok()).ok_or_else(|| Error::damaged("amount"))
    }

    pub(super) fn blob(&mut self) -> Result<Option<&'a [u8]>, Error> {
        match self.0.split_off_first() {
            Some(Value::Bytes(bytes)) => Ok(bytes.as_deref()),
            Some(Value::Integer(None)) => Ok(None),
            _ => Err(Error::damaged("id")),
        }
    }

    pub(crate) fn optional_bytes<const N: usize>(&mut self) -> Result<Option<[u8; N]>, Error> {
        self.blob()?.map(<[u8; N]>::try_from).transpose().map_err(|_| Error::damaged("id"))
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

    pub(super) fn account(&mut self) -> Result<Account, Error> {
        Ok(Account::new(self.text()?.as_deref(), &self.asset()?))
    }

    /// Amounts with commas between them, since SQLite cannot add them.
    fn sum(&mut self) -> Result<u64, Error> {
        let mut amounts = self.word()?.unwrap_or_default().split_terminator(',');
        let sum = amounts.try_fold(0, |sum: u64, text| sum.checked_add(text.parse().ok()?));
        sum.ok_or_else(|| Error::damaged("amount"))
    }
}

pub(crate) fn packet(row: &mut Columns<'_>) -> Result<(i64, Packet), Error> {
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

pub(crate) fn total(row: &mut Columns<'_>) -> Result<Total, Error> {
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

pub(crate) fn invoice(row: &mut Columns<'_>) -> Result<Invoice, Error> {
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

pub(super) fn tag_state(row: &mut Columns<'_>) -> Result<TagState, Error> {
    let (is_absent, is_mistyped, unconfirmed) = (row.flag()?, row.flag()?, row.amount()?);
    let invoice = (!is_absent).then(|| invoice(row)).transpose()?;
    Ok(TagState { invoice, unconfirmed, is_mistyped })
}

pub(super) fn booked(row: &mut Columns<'_>) -> Result<(Condition, Booked), Error> {
    let (condition, amount, is_void) = (row.condition()?, row.amount()?, row.flag()?);
    Ok((condition, Booked { amount, is_void, batch: BatchId(row.integer()?) }))
}

pub(super) fn known(row: &mut Columns<'_>) -> Result<(Condition, Known), Error> {
    Ok((row.condition()?, if row.flag()? { Known::Barred } else { Known::Standing }))
}

pub(crate) fn cursor(row: &mut Columns<'_>) -> Result<Cursor, Error> {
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
