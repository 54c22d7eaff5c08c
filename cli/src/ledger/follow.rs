//! `ilp-stream ledger --follow`: prints the feed until it is stopped, or has caught up.

use std::time::{Duration, Instant};

use ilp_stream_ledger::{Cursor, Event, Feed};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::{
    invoice::invoice_json,
    listing::{Format, Listing, ReadError},
    report::{PACKET_COLUMNS, packet_json},
    text::quoted,
};
use crate::amount::real_units;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// How often a fault that lasts is logged again.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Where following ends.
#[derive(Clone, Copy)]
pub(super) enum End {
    Never,
    /// After the event that was the latest at the start, if there was one.
    At(Option<Cursor>),
}

/// Fails only with an error that no retry could cure.
pub(super) async fn follow(
    mut feed: Feed,
    end: End,
    listing: &mut Listing,
) -> Result<(), ReadError> {
    let mut last_logged = None::<Instant>;
    listing.start("", &[PACKET_COLUMNS, &["cursor"]].concat()).await?;
    let last = loop {
        let next = match (feed.try_next().await.transpose(), end) {
            (Some(Ok((cursor, _))), End::At(last)) if Some(cursor) > last => break last,
            (Some(next), _) => next,
            (None, End::At(last)) => break last,
            (None, End::Never) => {
                listing.out.flush().await?;
                feed.next().await
            }
        };
        match next {
            Ok((cursor, event)) => add(listing, cursor, &event).await?,
            Err(error) if error.is_retryable() => {
                listing.out.flush().await?;
                if last_logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
                    last_logged = Some(Instant::now());
                    tracing::warn!("cannot read the ledger, and will go on trying: {error}");
                }
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
            Err(error) => return Err(error.into()),
        }
    };
    listing.finish(&json!({ "cursor": last.map(|cursor| cursor.to_string()) })).await
}

/// The CSV has packets and voids alone.
async fn add(listing: &mut Listing, cursor: Cursor, event: &Event) -> std::io::Result<()> {
    let (name, mut fields, money) = match event {
        Event::Packet(packet) | Event::Void(packet) => {
            let name = if packet.is_void { "void" } else { "packet" };
            (name, packet_json(packet), real_units(packet.amount, &packet.asset))
        }
        Event::Invoice(it) if listing.format != Format::Csv => {
            let (received, amount) =
                (real_units(it.received, &it.asset), real_units(it.amount, &it.asset));
            ("invoice", invoice_json(it), format!("{}, {received} of {amount}", it.status))
        }
        _ => return Ok(()),
    };
    fields["cursor"] = cursor.to_string().into();
    let line = || {
        let tag = event.tag().map_or("(none)".into(), quoted);
        let memo = fields["memo"].as_str().map(|memo| format!("  memo {}", quoted(memo)));
        format!("{cursor}  {name:<7}  {money}  {tag}{}\n", memo.unwrap_or_default())
    };
    listing.add(name, &fields, line).await
}
