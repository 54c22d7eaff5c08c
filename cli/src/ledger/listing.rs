//! Prints a list as lines, as JSON events or as CSV. A row of CSV has the fields of its event.

use std::{borrow::Cow, io};

use serde_json::Value;
use tokio::io::{AsyncWriteExt, BufWriter, Stdout};

use super::text::to_cell;
use crate::output::json_line;

/// The columns whose text comes from outside.
const TEXT_COLUMNS: [&str; 9] =
    ["tag", "memo", "connection_id", "id", "destination", "asset", "sent_asset", "error", "code"];

/// Each write of this many bytes is handed to another thread.
const BUFFER_LEN: usize = 64 * 1024;

/// Why a report stopped. Unlike a payment, it has failed if it cannot be written.
#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    #[error(transparent)]
    Ledger(#[from] ilp_stream_ledger::Error),
    #[error(transparent)]
    Output(#[from] io::Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Lines,
    Json,
    Csv,
}

/// Each item is written in one piece, and on another thread, so that a signal can end a command
/// while stdout is full.
pub(super) struct Listing {
    pub(super) format: Format,
    pub(super) out: BufWriter<Stdout>,
    columns: Vec<&'static str>,
}

impl Listing {
    pub(super) fn new(format: Format) -> Self {
        Self {
            format,
            out: BufWriter::with_capacity(BUFFER_LEN, tokio::io::stdout()),
            columns: Vec::new(),
        }
    }

    /// `heading` goes above the lines, and `columns` are those of the CSV.
    pub(super) async fn start(
        &mut self,
        heading: &str,
        columns: &[&'static str],
    ) -> io::Result<()> {
        self.columns = columns.into();
        match self.format {
            Format::Lines => self.out.write_all(heading.as_bytes()).await,
            Format::Json => Ok(()),
            Format::Csv => self.out.write_all(&csv_line(columns)?).await,
        }
    }

    pub(super) async fn add(
        &mut self,
        event: &str,
        fields: &Value,
        lines: impl FnOnce() -> String,
    ) -> io::Result<()> {
        let cell = |column: &&str| match &fields[column] {
            Value::Null => Cow::from(&[]),
            Value::String(text) if TEXT_COLUMNS.contains(column) => {
                to_cell(text).into_bytes().into()
            }
            Value::String(text) => text.as_bytes().into(),
            number => number.to_string().into_bytes().into(),
        };
        let item = match self.format {
            Format::Lines => lines().into(),
            Format::Json => json_line(event, fields).into(),
            Format::Csv => csv_line(self.columns.iter().map(cell))?,
        };
        self.out.write_all(&item).await
    }

    /// Only JSON has a last word.
    pub(super) async fn finish(&mut self, fields: &Value) -> Result<(), ReadError> {
        if self.format == Format::Json {
            self.add("done", fields, String::new).await?;
        }
        Ok(())
    }
}

fn csv_line(cells: impl IntoIterator<Item: AsRef<[u8]>>) -> io::Result<Vec<u8>> {
    let mut csv = csv::WriterBuilder::new();
    let mut line =
        csv.quote_style(csv::QuoteStyle::NonNumeric).buffer_capacity(512).from_writer(Vec::new());
    line.write_record(cells)?;
    line.into_inner().map_err(csv::IntoInnerError::into_error)
}
