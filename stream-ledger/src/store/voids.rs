//! Marks bookings void, in one transaction that meets no booking.

use futures_util::future::{try_join, try_join_all, try_join4};
use ilp_stream_tokio::Condition;

use super::{
    invoices, rows,
    sql::{Database, Statement, values},
    tables,
};
use crate::{
    BookingId, Error,
    books::{Reversal, VoidShare, now},
};

const MARK: &str = "
    WITH named (its_condition, its_batch) AS ($ROWS)
    UPDATE packets SET void = true FROM named
    WHERE condition = its_condition AND batch = coalesce(its_batch, batch) AND NOT void
    RETURNING id, condition, tag, asset_code, asset_scale, amount::text, receipt_nonce, shares";

/// A counter's void shares, from the start of the last run that begins below a serial.
const EARLIER_SHARES: &str = "
    SELECT serial, amount::text, total_before::text, packet, voided_after, covered,
        (SELECT tag FROM packets WHERE id = packet), (SELECT asset_code FROM packets WHERE id = packet),
        (SELECT asset_scale FROM packets WHERE id = packet)
    FROM void_shares WHERE counter = $1 AND serial >= coalesce((
        SELECT serial FROM void_shares a WHERE counter = $1 AND serial < $2 AND NOT EXISTS (
            SELECT 1 FROM void_shares b WHERE b.counter = $1 AND b.serial = a.serial - 1)
        ORDER BY serial DESC LIMIT 1), $2)";

const SAVE_SHARES: &str = "
    INSERT INTO void_shares $ROWS ON CONFLICT (counter, serial) DO UPDATE SET covered = excluded.covered";

pub(super) async fn void(db: &impl Database, voids: &[BookingId]) -> Result<Vec<Condition>, Error> {
    let named = voids.iter().map(|it| values![it.condition, it.batch.map(|batch| batch.0)]);
    let mark = Statement::each(MARK, named);
    let ((), marked) = try_join(db.begin_alone(voids), db.query(mark)).await?;
    let mut packets: Vec<_> = marked.parse(rows::void_packet)?;
    packets.sort_by_key(|packet| packet.id);

    let mut reversal = Reversal::new(&packets);
    let (mut keys, mut earlier) = (Vec::new(), Vec::new());
    for (key, lowest) in reversal.counters() {
        keys.push(key);
        earlier.push(db.query(Statement::new(EARLIER_SHARES, values![key.as_bytes(), lowest])));
    }
    let (invoices, counters, totals, earlier) = try_join4(
        db.query(invoices::lock(reversal.tags())),
        db.query(tables::load_counters(&keys)),
        db.query(tables::load_sums(reversal.tags())),
        try_join_all(earlier),
    )
    .await?;

    let (mut counters, mut shares) = (tables::counters(&keys, &counters)?, Vec::new());
    for ((key, counter), earlier) in counters.iter_mut().zip(earlier) {
        let earlier = earlier.parse(|row| rows::void_share(row, key))?;
        for void in reversal.revise_counter(key, counter, earlier) {
            let VoidShare { share, packet, voided_after, is_covered } = void;
            let (key, serial, before) = (key.as_bytes(), share.serial, share.total_before);
            shares.push(values![
                key,
                serial,
                share.amount,
                before,
                packet,
                voided_after,
                is_covered
            ]);
        }
    }
    let (mut invoices, mut announced): (Vec<_>, _) = (invoices.parse(rows::invoice)?, Vec::new());
    for invoice in &mut invoices {
        if reversal.revise_invoice(invoice, now()) {
            announced.push(invoice.clone());
        }
    }
    let writes = [
        invoices::save(&invoices),
        tables::save_counters(&counters),
        Statement::each(SAVE_SHARES, shares),
        tables::save_sums(reversal.revise_totals(tables::sums(&totals)?)),
    ];
    let voids = tables::announce_packets("void", packets.iter().map(|it| (it.id, it.id)));
    db.commit(&writes, &[voids, invoices::announce(&announced)]).await?;
    Ok(packets.iter().map(|packet| packet.condition).collect())
}
