//! A ledger's contents as a table, as CSV and as JSON events.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Stdout, Write},
};

use ilp_stream_ledger::{Ledger, Packet, Sums, Total};
use ilp_stream_tokio::Asset;
use serde_json::{Value, json};

use super::text::{printable, quoted, to_cell};
use crate::{
    amount::real_units,
    output::{Output, json_line},
};

/// The tag comes first and is quoted, so that it stays one cell under any list separator.
pub(super) const COLUMNS: [&str; 12] = [
    "tag",
    "amount",
    "asset",
    "scale",
    "status",
    "covered",
    "time",
    "condition",
    "packet_id",
    "receipt_nonce",
    "connection_id",
    "memo",
];

/// Why a report stopped.
#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    #[error(transparent)]
    Ledger(#[from] ilp_stream_ledger::Error),
    #[error(transparent)]
    Output(#[from] io::Error),
}

/// Stdout for a report, which unlike a payment has failed if it cannot be written.
struct Page {
    out: BufWriter<Stdout>,
    is_json: bool,
    overall: Overall,
}

impl Page {
    fn new(output: Output) -> Self {
        Self {
            out: BufWriter::new(io::stdout()),
            is_json: output.is_json(),
            overall: Overall::default(),
        }
    }

    fn event(&mut self, name: &str, fields: &Value) -> io::Result<()> {
        self.out.write_all(json_line(name, fields).as_bytes())
    }

    fn total(&mut self, Total { tag, asset, sums, .. }: Total) -> io::Result<()> {
        self.overall.add(&asset, sums);
        if self.is_json {
            let mut fields = sums_json(&asset, sums);
            fields["tag"] = tag.into();
            return self.event("total", &fields);
        }
        let label = tag.as_deref().map_or("(none)".into(), quoted);
        write_row(&mut self.out, &label, &asset, sums)
    }

    fn finish(mut self) -> io::Result<()> {
        if self.is_json {
            self.event("done", &self.overall.json())?;
        } else {
            for (asset, sums) in self.overall.iter() {
                // Two scales of one code would look alike.
                let label = match self.overall.0.len() {
                    1 => "(all)".into(),
                    _ => format!("(all in {}:{})", printable(asset.code()), asset.scale()),
                };
                write_row(&mut self.out, &label, &asset, sums)?;
            }
        }
        self.out.flush()
    }
}

pub(super) async fn totals(ledger: &Ledger, output: Output) -> Result<(), ReadError> {
    let (mut totals, mut page) = (ledger.totals().await?, Page::new(output));
    if !page.is_json {
        writeln!(page.out, "{:>24} {:>10}  TAG", "RECEIVED", "PACKETS")?;
    }
    while let Some(total) = totals.next().await? {
        page.total(total)?;
    }
    Ok(page.finish()?)
}

fn write_row(out: &mut impl Write, label: &str, asset: &Asset, sums: Sums) -> io::Result<()> {
    writeln!(out, "{:>24} {:>10}  {label}", real_units(sums.received, asset), sums.packets)?;
    if sums.void_packets == 0 {
        return Ok(());
    }
    let (void, covered) = (real_units(sums.void, asset), real_units(sums.covered, asset));
    let packets = sums.void_packets;
    writeln!(out, "{void:>24} {packets:>10}    void, not counted above; receipts covered {covered}")
}

pub(super) async fn packets(ledger: &Ledger, output: Output) -> Result<(), ReadError> {
    let mut packets = ledger.packets().await?;
    if output.is_json() {
        let mut page = Page::new(output);
        while let Some(packet) = packets.next().await? {
            page.overall.add(&packet.asset, Sums::from(&packet));
            page.event("packet", &packet_json(&packet))?;
        }
        return Ok(page.finish()?);
    }
    let mut csv = csv_writer(io::stdout());
    csv.write_record(COLUMNS).map_err(unwrap_io)?;
    while let Some(packet) = packets.next().await? {
        csv.write_record(cells(&packet)).map_err(unwrap_io)?;
    }
    Ok(csv.flush()?)
}

pub(super) fn csv_writer<W: Write>(out: W) -> csv::Writer<W> {
    csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out)
}

/// The crate's own conversion hides the kind, and so a closed pipe.
pub(super) fn unwrap_io(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

pub(super) fn cells(packet: &Packet) -> [String; COLUMNS.len()] {
    [
        packet.tag.as_deref().map(to_cell).unwrap_or_default(),
        packet.amount.to_string(),
        to_cell(packet.asset.code()),
        packet.asset.scale().to_string(),
        status(packet).into(),
        packet.covered.to_string(),
        packet.time.to_string(),
        hex::encode(packet.condition.as_bytes()),
        hex::encode(packet.packet_id),
        packet.receipt_nonce.as_ref().map(hex::encode).unwrap_or_default(),
        packet.connection_id.as_deref().map(to_cell).unwrap_or_default(),
        packet.memo.as_deref().map(to_cell).unwrap_or_default(),
    ]
}

pub(super) fn packet_json(packet: &Packet) -> Value {
    json!({
        "tag": packet.tag,
        "amount": packet.amount.to_string(),
        "asset": packet.asset.code(),
        "scale": packet.asset.scale(),
        "status": status(packet),
        "covered": packet.covered.to_string(),
        "time": packet.time.to_string(),
        "condition": hex::encode(packet.condition.as_bytes()),
        "packet_id": hex::encode(packet.packet_id),
        "receipt_nonce": packet.receipt_nonce.as_ref().map(hex::encode),
        "connection_id": packet.connection_id,
        "memo": packet.memo,
    })
}

fn status(packet: &Packet) -> &'static str {
    if packet.is_void { "void" } else { "booked" }
}

fn sums_json(asset: &Asset, sums: Sums) -> Value {
    json!({
        "asset": asset.code(),
        "scale": asset.scale(),
        "received": sums.received.to_string(),
        "packets": sums.packets,
        "void": sums.void.to_string(),
        "void_packets": sums.void_packets,
        "covered": sums.covered.to_string(),
    })
}

/// Sums by asset. Assets come from the receivers' links, never from senders, so they are few.
#[derive(Default)]
struct Overall(BTreeMap<(String, u8), Sums>);

impl Overall {
    fn add(&mut self, asset: &Asset, sums: Sums) {
        *self.0.entry((asset.code().to_owned(), asset.scale())).or_default() += sums;
    }

    fn iter(&self) -> impl Iterator<Item = (Asset, Sums)> {
        self.0.iter().map(|((code, scale), sums)| (Asset::new(code, *scale), *sums))
    }

    /// Amounts in different assets have no sum, so those fields are then null.
    fn json(&self) -> Value {
        let mut all = Sums::default();
        self.0.values().for_each(|sums| all += *sums);
        let amount = |sum: u128| (self.0.len() <= 1).then(|| sum.to_string());
        json!({
            "received": amount(all.received),
            "packets": all.packets,
            "void": amount(all.void),
            "void_packets": all.void_packets,
            "covered": amount(all.covered),
            "assets": self.iter().map(|(asset, sums)| sums_json(&asset, sums)).collect::<Value>(),
        })
    }
}
