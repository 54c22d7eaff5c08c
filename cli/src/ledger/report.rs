//! A ledger's contents as a table, as CSV and as JSON events.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Stdout, Write},
};

use ilp_stream_tokio::Asset;
use serde_json::{Value, json};

use super::{
    entry::{Record, Sums, TagTotal},
    store::{ReadError, Store},
    text::{printable, to_cell},
};
use crate::{
    amount::real_units,
    output::{Output, json_line},
};

/// The tag comes first and is quoted, so that it stays one cell under any list separator.
const COLUMNS: [&str; 10] = [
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
];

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

    fn total(&mut self, TagTotal { tag, asset, sums }: TagTotal) -> io::Result<()> {
        self.overall.add(&asset, sums);
        if self.is_json {
            let mut fields = sums_json(&asset, sums);
            fields["tag"] = tag.into();
            return self.event("total", &fields);
        }
        // Quoted, so that no tag can pass for one of the labels.
        let label = tag.map_or("(none)".into(), |tag| format!("\"{}\"", printable(&tag)));
        write_row(&mut self.out, &label, &asset, sums)
    }

    fn finish(mut self) -> io::Result<()> {
        if self.is_json {
            self.event("done", &self.overall.json())?;
        } else {
            for (asset, sums) in self.overall.iter() {
                write_row(&mut self.out, "(all)", &asset, sums)?;
            }
        }
        self.out.flush()
    }
}

pub(super) async fn totals(store: &mut Store, output: Output) -> Result<(), ReadError> {
    let mut page = Page::new(output);
    if !page.is_json {
        writeln!(page.out, "{:>24} {:>10}  TAG", "RECEIVED", "PACKETS")
            .map_err(ReadError::Output)?;
    }
    store.totals(&mut |total| page.total(total)).await?;
    page.finish().map_err(ReadError::Output)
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

pub(super) async fn packets(store: &mut Store, output: Output) -> Result<(), ReadError> {
    if output.is_json() {
        let mut page = Page::new(output);
        let mut show = |record: Record| {
            page.overall.add(&record.asset, Sums::of(&record));
            page.event("packet", &packet_json(&record))
        };
        store.records(&mut show).await?;
        return page.finish().map_err(ReadError::Output);
    }
    let mut csv = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::NonNumeric)
        .from_writer(io::stdout());
    csv.write_record(COLUMNS).map_err(|error| ReadError::Output(unwrap_io(error)))?;
    store.records(&mut |record| csv.write_record(cells(&record)).map_err(unwrap_io)).await?;
    csv.flush().map_err(ReadError::Output)
}

/// The crate's own conversion hides the kind, and so a closed pipe.
fn unwrap_io(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

fn cells(record: &Record) -> [String; COLUMNS.len()] {
    [
        record.tag.as_deref().map(to_cell).unwrap_or_default(),
        record.amount.to_string(),
        to_cell(record.asset.code()),
        record.asset.scale().to_string(),
        status(record).into(),
        record.covered.to_string(),
        record.time.to_string(),
        hex::encode(&record.condition),
        hex::encode(&record.packet_id),
        record.receipt_nonce.as_ref().map(hex::encode).unwrap_or_default(),
    ]
}

fn packet_json(record: &Record) -> Value {
    json!({
        "tag": record.tag,
        "amount": record.amount.to_string(),
        "asset": record.asset.code(),
        "scale": record.asset.scale(),
        "status": status(record),
        "covered": record.covered.to_string(),
        "time": record.time.to_string(),
        "condition": hex::encode(&record.condition),
        "packet_id": hex::encode(&record.packet_id),
        "receipt_nonce": record.receipt_nonce.as_ref().map(hex::encode),
    })
}

fn status(record: &Record) -> &'static str {
    if record.is_void { "void" } else { "booked" }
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
        self.0.entry((asset.code().to_owned(), asset.scale())).or_default().add(sums);
    }

    fn iter(&self) -> impl Iterator<Item = (Asset, Sums)> {
        self.0.iter().map(|((code, scale), sums)| (Asset::new(code, *scale), *sums))
    }

    /// Amounts in different assets have no sum, so those fields are then null.
    fn json(&self) -> Value {
        let mut all = Sums::default();
        self.0.values().for_each(|sums| all.add(*sums));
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
