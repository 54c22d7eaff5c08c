//! What a receiver has booked: the totals, the packets and the invoices.

use std::collections::BTreeMap;

use ilp_stream_ledger::{Invoice, InvoiceStatus, Ledger, Packet, Sums, Total};
use ilp_stream_tokio::Asset;
use serde_json::{Value, json};

use super::{
    invoice::invoice_json,
    listing::{Listing, ReadError},
    text::{printable, quoted},
};
use crate::amount::real_units;

/// The tag comes first and is quoted, so that it stays one cell under any list separator.
pub(crate) const PACKET_COLUMNS: &[&str] = &[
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

const INVOICE_COLUMNS: &[&str] = &[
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

pub(super) async fn totals(ledger: &Ledger, listing: &mut Listing) -> Result<(), ReadError> {
    let (mut totals, mut overall) = (ledger.totals().await?, Overall::default());
    listing.start(&format!("{:>24} {:>10}  TAG\n", "RECEIVED", "PACKETS"), &[]).await?;
    while let Some(Total { tag, asset, sums, .. }) = totals.next().await? {
        overall.add(&asset, sums);
        let mut fields = sums_json(&asset, sums);
        fields["tag"] = tag.as_deref().into();
        let label = || tag.as_deref().map_or("(none)".into(), quoted);
        listing.add("total", &fields, || sums_lines(&label(), &asset, sums)).await?;
    }
    // Two scales of one code would look alike.
    let label = |asset: &Asset| match overall.0.len() {
        1 => "(all)".into(),
        _ => format!("(all in {}:{})", printable(asset.code()), asset.scale()),
    };
    let lines = overall.iter().map(|(asset, sums)| sums_lines(&label(&asset), &asset, sums));
    Ok(listing.add("done", &overall.json(), || lines.collect()).await?)
}

fn sums_lines(label: &str, asset: &Asset, sums: Sums) -> String {
    let [received, void, covered] =
        [sums.received, sums.void, sums.covered].map(|it| real_units(it, asset));
    let line = format!("{received:>24} {:>10}  {label}\n", sums.packets);
    match sums.void_packets {
        0 => line,
        packets => format!(
            "{line}{void:>24} {packets:>10}    void, not counted above; receipts covered {covered}\n"
        ),
    }
}

pub(super) async fn packets(ledger: &Ledger, listing: &mut Listing) -> Result<(), ReadError> {
    let (mut packets, mut overall) = (ledger.packets().await?, Overall::default());
    listing.start("", PACKET_COLUMNS).await?;
    while let Some(packet) = packets.next().await? {
        overall.add(&packet.asset, Sums::from(&packet));
        listing.add("packet", &packet_json(&packet), String::new).await?;
    }
    listing.finish(&overall.json()).await
}

pub(super) async fn invoices(
    ledger: &Ledger,
    wanted: Option<InvoiceStatus>,
    listing: &mut Listing,
) -> Result<(), ReadError> {
    let (mut invoices, mut count) = (ledger.invoices().await?, 0_u64);
    let heading = format!("{:<9} {:>24} {:>24}  TAG\n", "STATUS", "RECEIVED", "AMOUNT");
    listing.start(&heading, INVOICE_COLUMNS).await?;
    while let Some(invoice) = invoices.next().await? {
        let Invoice { tag, status, asset, amount, received, .. } = &invoice;
        if wanted.is_none_or(|wanted| wanted == *status) {
            count += 1;
            let (received, amount) = (real_units(*received, asset), real_units(*amount, asset));
            let line = || format!("{status:<9} {received:>24} {amount:>24}  {}\n", quoted(tag));
            listing.add("invoice", &invoice_json(&invoice), line).await?;
        }
    }
    listing.finish(&json!({ "invoices": count })).await
}

pub(super) fn packet_json(packet: &Packet) -> Value {
    json!({
        "tag": packet.tag,
        "amount": packet.amount.to_string(),
        "asset": packet.asset.code(),
        "scale": packet.asset.scale(),
        "status": if packet.is_void { "void" } else { "booked" },
        "covered": packet.covered.to_string(),
        "time": packet.time.to_string(),
        "condition": hex::encode(packet.condition.as_bytes()),
        "packet_id": hex::encode(packet.packet_id),
        "receipt_nonce": packet.receipt_nonce.as_ref().map(hex::encode),
        "connection_id": packet.connection_id,
        "memo": packet.memo,
    })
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
