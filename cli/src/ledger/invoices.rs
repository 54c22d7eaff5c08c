//! `ilp-stream ledger --invoices`.

use std::io::{self, BufWriter, Write};

use ilp_stream_ledger::{Invoice, InvoiceStatus, Ledger};
use serde_json::json;

use super::{
    follow::{Format, csv_line},
    invoice::invoice_json,
    report::ReadError,
    text::{quoted, to_cell},
};
use crate::{amount::real_units, output::json_line};

const COLUMNS: [&str; 11] = [
    "tag",
    "status",
    "amount",
    "received",
    "tolerance",
    "asset",
    "scale",
    "created_at",
    "expires_at",
    "paid_at",
    "path",
];

pub(super) async fn list(
    ledger: &Ledger,
    status: Option<InvoiceStatus>,
    format: Format,
) -> Result<(), ReadError> {
    let (mut invoices, mut out) = (ledger.invoices().await?, BufWriter::new(io::stdout()));
    match format {
        Format::Csv => out.write_all(&csv_line(COLUMNS.into_iter())?)?,
        Format::Lines => writeln!(out, "{:<9} {:>24} {:>24}  TAG", "STATUS", "RECEIVED", "AMOUNT")?,
        Format::Json => {}
    }
    let mut count = 0_u64;
    while let Some(invoice) = invoices.next().await? {
        if status.is_none_or(|status| status == invoice.status) {
            count += 1;
            write_one(&mut out, &invoice, format)?;
        }
    }
    if format == Format::Json {
        out.write_all(json_line("done", &json!({ "invoices": count })).as_bytes())?;
    }
    Ok(out.flush()?)
}

fn write_one(out: &mut impl Write, invoice: &Invoice, format: Format) -> io::Result<()> {
    let fields = invoice_json(invoice);
    match format {
        Format::Json => out.write_all(json_line("invoice", &fields).as_bytes()),
        Format::Csv => {
            let cells = COLUMNS.map(|name| match (name, fields[name].as_str()) {
                ("scale", _) => invoice.asset.scale().to_string(),
                ("tag" | "asset", Some(text)) => to_cell(text),
                (_, text) => text.unwrap_or_default().into(),
            });
            out.write_all(&csv_line(cells.into_iter())?)
        }
        Format::Lines => {
            let Invoice { tag, status, asset, .. } = invoice;
            let received = real_units(invoice.received, asset);
            let amount = real_units(invoice.amount, asset);
            writeln!(out, "{status:<9} {received:>24} {amount:>24}  {}", quoted(tag))
        }
    }
}
