//! What settles a journal's doubts from outside STREAM: named packets, and totals.

use std::{collections::BTreeMap, time::Duration};

use ilp_stream_tokio::{
    Condition, Settlement, Timestamp,
    journal::{Entry, Journal, Record},
    runtime,
    spsp::{PaymentPointer, Query, Received, SpspError},
};

use super::{
    PaymentJournal,
    payment::{Incoming, check_asset},
};
use crate::{Error, books::now, payouts::Cause};

/// How long after its expiry a packet may still show up in a total. Rafiki holds a packet's funds
/// for 5 s before it credits them, and the clocks of one wallet's machines differ a little.
const CREDIT_MARGIN: Duration = Duration::from_secs(10);

/// An incoming payment's total, and a time by which it has all packets that had expired.
pub(crate) struct Reading {
    received: Received,
    pub(crate) as_of: Timestamp,
}

impl Reading {
    /// With the server's date, its clock and ours would both have to be fast to call a packet
    /// expired too soon. Without one, ours alone needs its whole margin.
    pub(crate) async fn take(query: Query) -> Result<Self, SpspError> {
        let asked_at = now();
        let received = query.received_amount(runtime()).await?;
        let as_of = match received.as_of {
            Some(theirs) => before(theirs.min(asked_at), CREDIT_MARGIN),
            None => before(asked_at, PaymentJournal::CLOCK_MARGIN),
        };
        Ok(Self { received, as_of })
    }
}

fn before(time: Timestamp, margin: Duration) -> Timestamp {
    Timestamp::from_unix_millis(time.unix_millis() - margin.as_secs().cast_signed() * 1000)
}

impl PaymentJournal {
    /// How far our clock may be ahead of a connector's. A packet can be paid until it has expired
    /// by the connector's clock, so [`settle`](Self::settle) waits this much longer.
    pub const CLOCK_MARGIN: Duration = Duration::from_secs(300);

    /// Settles open records from what the application has learnt elsewhere, all or none of them.
    /// Conditions that are not in doubt are passed over.
    ///
    /// # Errors
    ///
    /// [`Failed`](crate::ErrorKind::Failed) if a packet is called unpaid that has not been expired
    /// for the [`CLOCK_MARGIN`](Self::CLOCK_MARGIN), since it could still be paid.
    /// [`Invalid`](crate::ErrorKind::Invalid) if one is settled in two ways, or is called paid
    /// after a [total](Self::settle_total) has settled other packets in its place.
    pub async fn settle(
        &mut self,
        settlements: impl IntoIterator<Item = (Condition, Settlement)>,
    ) -> Result<(), Error> {
        self.settle_as_of(before(now(), Self::CLOCK_MARGIN), settlements).await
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
        let is_counted = |(record, settlement): &&(Record, _)| {
            self.payment.has_stand_ins
                && record.receiver_says.is_some()
                && *settlement != Settlement::Unpaid
        };
        if let Some((Record { condition, .. }, _)) = settled.iter().find(is_counted) {
            return Err(Error::invalid(format_args!(
                "a total names no packets, so it may have counted {condition} as another already; \
                 give the receiver's total again, or send what it lacks by trusting the receiver"
            )));
        }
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

    /// Takes the receiver's word, given just now, that this payment has delivered `total` in all, in
    /// the receiver's base units. The doubts that it proves are settled as paid. Once all have been
    /// expired for the [`CLOCK_MARGIN`](Self::CLOCK_MARGIN) the rest are marked as denied, and stay
    /// in doubt unless you [trust the receiver](Self::trust_receiver).
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if more than that is known to have arrived.
    pub async fn settle_total(&mut self, total: u64) -> Result<(), Error> {
        let delivered = self.payment.history.totals().delivered;
        if total < delivered {
            return Err(Error::invalid(format_args!(
                "{delivered} base units are known to have arrived, so {total} is not this payment's total"
            )));
        }
        self.weigh_total(total, before(now(), Self::CLOCK_MARGIN)).await
    }

    async fn weigh_total(&mut self, total: u64, as_of: Timestamp) -> Result<(), Error> {
        let entries = self.payment.history.weigh_total(total, as_of);
        let denied = entries.iter().filter(|it| matches!(it, Entry::Denied(_))).count();
        self.payment.has_stand_ins |= (1..entries.len()).contains(&denied);
        self.write(entries).await
    }

    /// Frees the money of the doubts that the receiver has denied, so that the next attempt sends it
    /// again. A receiver that lied is then paid twice.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be written.
    pub async fn trust_receiver(&mut self) -> Result<(), Error> {
        self.write(self.payment.history.trust_receiver()).await
    }

    /// Keeps the URL of the Open Payments incoming payment that the money goes to. The first packet
    /// then leaves only once it has been [read](Self::read_incoming_payment).
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if money has gone to another incoming payment. One that
    /// has never been read may have been mistyped, and is replaced.
    pub async fn set_incoming_payment(&mut self, url: &PaymentPointer) -> Result<(), Error> {
        match self.payment.incoming_payment() {
            Some(known) if known == url => Ok(()),
            Some(known)
                if self.payment.history.spent() > 0 && self.payment.baseline().is_some() =>
            {
                Err(Error::invalid(format_args!(
                    "the id is taken by a payment to another incoming payment: {}",
                    known.url()
                )))
            }
            _ => {
                let incoming = Incoming { url: url.clone(), baseline: None };
                self.update(|payment| payment.incoming = Some(incoming)).await
            }
        }
    }

    /// Forgets an incoming payment that has never been read, and so is no evidence.
    pub(crate) async fn forget_unread_incoming_payment(&mut self) -> Result<(), Error> {
        match &self.payment.incoming {
            Some(Incoming { baseline: None, .. }) => self.update(|it| it.incoming = None).await,
            _ => Ok(()),
        }
    }

    /// Reads the [incoming payment](Self::set_incoming_payment), through a query that `adjust` may
    /// change. Call it before each attempt, and after one that ends in doubt.
    ///
    /// With doubts, what has come since the baseline is a [total](Self::settle_total). With none,
    /// whatever is not from this payment becomes the baseline. Gives the time by which a packet must
    /// have expired for this reading to decide it, or `None` if there was nothing to read for.
    ///
    /// # Errors
    ///
    /// [`Cause::IncomingPayment`] if it cannot be read. [`Cause::Ledger`] if it is not in the
    /// receiver's asset, or the ledger cannot be written.
    pub async fn read_incoming_payment(
        &mut self,
        adjust: impl FnOnce(Query) -> Query,
    ) -> Result<Option<Timestamp>, Cause> {
        let Some(url) = self.total_to_read() else { return Ok(None) };
        let reading =
            Reading::take(adjust(Query::new(url))).await.map_err(Cause::IncomingPayment)?;
        self.take_in(&reading).await?;
        Ok(Some(reading.as_of))
    }

    /// A doubt that was denied is not weighed again, since money that comes later is another
    /// payment's. Nor can a baseline be taken beside doubts, whose money it might include.
    pub(crate) fn total_to_read(&self) -> Option<PaymentPointer> {
        let payment = &self.payment;
        let is_of_use = payment.history.open_records().len() == 0 || payment.awaits_total();
        payment.incoming_payment().filter(|_| is_of_use).cloned()
    }

    pub(crate) async fn take_in(&mut self, reading: &Reading) -> Result<(), Error> {
        let Received { amount, asset, .. } = &reading.received;
        self.payment.receiver_asset().map_or(Ok(()), |known| check_asset(asset, known))?;
        let baseline = self.payment.baseline().map(|(baseline, _)| *baseline);
        if let Some(total) = baseline.and_then(|baseline| amount.checked_sub(baseline)) {
            self.weigh_total(total, reading.as_of).await?;
        }
        // A total that lags makes this too low, which is the safe side: it can only deny less.
        let foreign = amount.saturating_sub(self.payment.history.totals().delivered);
        if self.payment.history.open_records().len() > 0 || baseline >= Some(foreign) {
            return Ok(());
        }
        let baseline = Some((foreign, asset.clone()));
        let incoming = self.payment.incoming.clone().map(|it| Incoming { baseline, ..it });
        self.update(|payment| payment.incoming = incoming).await
    }
}
