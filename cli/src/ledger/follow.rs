//! `ilp-stream ledger --follow`: prints the feed until it is stopped, or has caught up.

use std::{
    io,
    time::{Duration, Instant},
};

use ilp_stream_ledger::{Cursor, Event, Feed};
use serde_json::json;
use tokio::io::{AsyncWriteExt, BufWriter};

use super::{
    invoice::invoice_json,
    report::{COLUMNS, ReadError, cells, csv_writer, packet_json, unwrap_io},
    text::quoted,
};
use crate::{amount::real_units, output::json_line};

const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// How often a fault that lasts is logged again.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Lines,
    Json,
    /// Packets and voids alone.
    Csv,
}

/// Where following ends.
#[derive(Clone, Copy)]
pub(super) enum End {
    Never,
    /// After the event that was the latest at the start, if there was one.
    At(Option<Cursor>),
}

/// Fails only with an error that no retry could cure. Each line is written in one piece, and on
/// another thread, so that a signal ends this even while stdout is full.
pub(super) async fn follow(mut feed: Feed, format: Format, end: End) -> Result<(), ReadError> {
    let (mut out, mut last_logged) = (BufWriter::new(tokio::io::stdout()), None::<Instant>);
    if format == Format::Csv {
        out.write_all(&csv_line(COLUMNS.into_iter().chain(["cursor"]))?).await?;
    }
    loop {
        let next = match (feed.try_next().await.transpose(), end) {
            (Some(Ok((cursor, _))), End::At(last)) if Some(cursor) > last => break,
            (Some(next), _) => next,
            (None, End::At(_)) => break,
            (None, End::Never) => {
                out.flush().await?;
                feed.next().await
            }
        };
        match next {
            Ok((cursor, event)) => out.write_all(&line(format, cursor, &event)?).await?,
            Err(error) if error.is_retryable() => {
                out.flush().await?;
                if last_logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
                    last_logged = Some(Instant::now());
                    tracing::warn!("cannot read the ledger, and will go on trying: {error}");
                }
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
            Err(error) => return Err(error.into()),
        }
    }
    if let (End::At(last), Format::Json) = (end, format) {
        let fields = json!({ "cursor": last.map(|cursor| cursor.to_string()) });
        out.write_all(json_line("done", &fields).as_bytes()).await?;
    }
    Ok(out.flush().await?)
}

fn line(format: Format, cursor: Cursor, event: &Event) -> io::Result<Vec<u8>> {
    let (name, mut fields, money) = match event {
        Event::Packet(packet) | Event::Void(packet) if format == Format::Csv => {
            return csv_line(cells(packet).into_iter().chain([cursor.to_string()]));
        }
        Event::Packet(packet) | Event::Void(packet) => {
            let name = if packet.is_void { "void" } else { "packet" };
            (name, packet_json(packet), real_units(packet.amount, &packet.asset))
        }
        Event::Invoice(it) if format != Format::Csv => {
            let (received, amount) =
                (real_units(it.received, &it.asset), real_units(it.amount, &it.asset));
            ("invoice", invoice_json(it), format!("{}, {received} of {amount}", it.status))
        }
        _ => return Ok(Vec::new()),
    };
    let line = if format == Format::Json {
        fields["cursor"] = cursor.to_string().into();
        json_line(name, &fields)
    } else {
        let tag = event.tag().map_or("(none)".into(), quoted);
        let memo = fields["memo"].as_str().map(|memo| format!("  memo {}", quoted(memo)));
        format!("{cursor}  {name:<7}  {money}  {tag}{}\n", memo.unwrap_or_default())
    };
    Ok(line.into_bytes())
}

pub(super) fn csv_line(cells: impl Iterator<Item: AsRef<[u8]>>) -> io::Result<Vec<u8>> {
    let mut line = csv_writer(Vec::new());
    line.write_record(cells).map_err(unwrap_io)?;
    line.into_inner().map_err(csv::IntoInnerError::into_error)
}
