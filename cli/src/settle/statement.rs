//! Reads what a file says of packets: a plain list, or one of our own exports.
//!
//! A row that was misread would be a packet that is paid twice, or never. So every line must be
//! understood, whichever payment it is about, or the whole file is refused.

use hex::FromHex;
use ilp_stream_tokio::{Asset, Condition};

use crate::{
    input::{self, trim},
    ledger::payments::DOUBT_COLUMNS,
    table::{BadLine, Row, Table},
};

const LIST_COLUMNS: &[&str] = &["condition", "amount"];
/// Those of `ledger --csv`. None but `status` bears on whether a packet was paid.
const PACKET_COLUMNS: &[&str] = &[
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

/// What one line says of a packet, apart from the flag that the file was given with.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Claim {
    pub(super) condition: Condition,
    pub(super) status: Option<Status>,
    pub(super) amount: Option<Amount>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Booked,
    Void,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Amount {
    /// In the receiver's base units, with its asset if the file names that.
    Arrived(u64, Option<Asset>),
    /// In ours, so it says nothing of what arrived.
    Sent(u64),
}

/// Gives each line's claim to `take`, whose error is a clause about that line.
pub(super) fn read(
    mut table: Table<'_>,
    mut take: impl FnMut(Claim) -> Result<(), String>,
) -> Result<(), BadLine> {
    let (mut header, mut is_first) = (None::<Header>, true);
    while let Some(Row { line, cells }) = table.next_row()? {
        let cells: Vec<_> = cells.iter().map(|cell| plain(cell)).collect();
        let is_header = std::mem::take(&mut is_first)
            && cells.iter().any(|cell| cell.eq_ignore_ascii_case("condition"));
        let read = match &header {
            None if is_header => Header::new(&cells).map(|it| header = Some(it)),
            None => listed(&cells).and_then(&mut take),
            // Files that were joined have a header each.
            Some(header) if header.is(&cells) => Ok(()),
            Some(header) => header.claim(&cells).and_then(&mut take),
        };
        read.map_err(|why| BadLine::new(line, why))?;
    }
    Ok(())
}

/// A line of a list that has no header.
fn listed(cells: &[&str]) -> Result<Claim, String> {
    let mut words = cells.iter().flat_map(|cell| cell.split_whitespace());
    let condition = condition(words.next().unwrap_or_default())?;
    let amount = words.next().map(amount).transpose()?.map(|it| Amount::Arrived(it, None));
    match words.next() {
        Some(more) => Err(format!("{} follows the condition and the amount", quoted(more))),
        None => Ok(Claim { condition, status: None, amount }),
    }
}

struct Header {
    names: Vec<String>,
    form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    List,
    /// The receiver's `ledger --csv`.
    Packets,
    /// Our own `ledger --doubts --csv`.
    Doubts,
}

impl Header {
    /// An export may have lost columns in a spreadsheet, but must have gained none.
    fn new(cells: &[&str]) -> Result<Self, String> {
        let names: Vec<_> = cells.iter().map(|cell| cell.to_ascii_lowercase()).collect();
        let has = |name: &str| names.iter().any(|it| it == name);
        let (form, known) = if has("status") {
            (Form::Packets, PACKET_COLUMNS)
        } else if has("expires_at") {
            (Form::Doubts, DOUBT_COLUMNS)
        } else {
            (Form::List, LIST_COLUMNS)
        };
        for (at, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            if !known.contains(&name.as_str()) {
                return Err(format!("the column {} is not understood", quoted(cells[at])));
            } else if names[..at].contains(name) {
                return Err(format!("two columns are headed `{name}`"));
            }
        }
        Ok(Self { names, form })
    }

    fn is(&self, cells: &[&str]) -> bool {
        cells.iter().map(|cell| cell.to_ascii_lowercase()).eq(self.names.iter().map(String::as_str))
    }

    fn claim(&self, cells: &[&str]) -> Result<Claim, String> {
        let is_headed = |at: usize| self.names.get(at).is_some_and(|name| !name.is_empty());
        if let Some(at) = (0..cells.len()).find(|&at| !cells[at].is_empty() && !is_headed(at)) {
            return Err(format!("{} is in a column that has no heading", quoted(cells[at])));
        }
        let cell = |name: &str| {
            let at = self.names.iter().position(|it| it == name)?;
            Some(cells.get(at).copied().unwrap_or_default())
        };
        let condition = condition(cell("condition").unwrap_or_default())?;
        let word = cell("status").or(cell("receiver_says")).unwrap_or_default();
        let status = match (self.form, word.to_ascii_lowercase().as_str()) {
            (Form::Packets, "booked") => Some(Status::Booked),
            (Form::Packets, "void") | (Form::Doubts, "unpaid") => Some(Status::Void),
            (Form::List | Form::Doubts, "") => None,
            _ => return Err(format!("{} is not a status that `ledger` writes", quoted(word))),
        };
        let asset = match (cell("asset"), cell("scale")) {
            (None, None) => None,
            (code, scale) => {
                let text = format!("{}:{}", code.unwrap_or_default(), scale.unwrap_or_default());
                Some(
                    input::asset(&text)
                        .map_err(|_| format!("{} is not an asset and its scale", quoted(&text)))?,
                )
            }
        };
        let amount = cell("amount").filter(|it| !it.is_empty()).map(amount).transpose()?;
        let amount = amount.map(|amount| match self.form {
            Form::Doubts => Amount::Sent(amount),
            Form::List | Form::Packets => Amount::Arrived(amount, asset),
        });
        Ok(Claim { condition, status, amount })
    }
}

/// Takes off what keeps a cell text in a spreadsheet: `'x`, `"x"` and `="x"`.
fn plain(cell: &str) -> &str {
    trim(cell.trim_start_matches('=').trim_matches(['"', '\'']))
}

fn condition(text: &str) -> Result<Condition, String> {
    let digits =
        ["0x", "0X", "\\x"].into_iter().find_map(|it| text.strip_prefix(it)).unwrap_or(text);
    let bytes = <[u8; 32]>::from_hex(digits);
    bytes
        .map(Condition::new)
        .map_err(|_| format!("{} is not a condition of 64 hex digits", quoted(text)))
}

/// A spreadsheet's other forms have lost digits, or mean different numbers in different countries.
fn amount(cell: &str) -> Result<u64, String> {
    let digits = Some(cell).filter(|cell| cell.bytes().all(|byte| byte.is_ascii_digit()));
    digits
        .and_then(|digits| digits.parse().ok())
        .ok_or_else(|| format!("{} is not an amount of base units in plain digits", quoted(cell)))
}

fn quoted(text: &str) -> String {
    const SHOWN: usize = 80;
    let cut = if text.chars().count() > SHOWN { "..." } else { "" };
    format!("\"{}{cut}\"", text.chars().take(SHOWN).collect::<String>())
}
