//! Reads what a file says of packets: a plain list, or one of our own exports.
//!
//! A row that was misread would be a packet that is paid twice, or never. So every line must be
//! understood, whichever payment it is about, or the whole file is refused.

use hex::FromHex;
use ilp_stream_tokio::Condition;

use crate::{
    input::trim,
    ledger::{payments::DOUBT_COLUMNS, report::PACKET_COLUMNS},
    table::{BadLine, Columns, Row, Table, has},
};

const LIST_COLUMNS: &[&str] = &["condition", "amount"];

/// What one line says of a packet, apart from the flag that the file was given with.
pub(super) struct Claim {
    pub(super) condition: Condition,
    /// Whether the receiver has it booked or void, if the line is the receiver's word.
    pub(super) is_booked: Option<bool>,
    /// In the receiver's base units.
    pub(super) arrived: Option<u64>,
    /// The asset of `arrived`, as `CODE:SCALE`.
    pub(super) asset: Option<String>,
    /// In our base units, so it says nothing of what arrived.
    pub(super) sent: Option<u64>,
}

/// Gives each line's claim to `take`, whose error is a clause about that line.
pub(super) fn read(
    mut table: Table<'_>,
    mut take: impl FnMut(Claim) -> Result<(), String>,
) -> Result<(), BadLine> {
    let (list, mut header, mut is_first) = (Columns(LIST_COLUMNS.into()), None, true);
    while let Some(Row { line, cells }) = table.next_row()? {
        let cells: Vec<_> = cells.iter().map(|cell| plain(cell)).collect();
        let read = match &header {
            // Files that were joined have a header each.
            Some(names) if has(&cells, "condition") && columns(&cells).as_ref() == Ok(names) => {
                Ok(())
            }
            Some(names) => claim(names, &cells).and_then(&mut take),
            None if is_first && has(&cells, "condition") => {
                columns(&cells).map(|names| header = Some(names))
            }
            None => {
                let words: Vec<_> = cells.iter().flat_map(|it| it.split_whitespace()).collect();
                claim(&list, &words).and_then(&mut take)
            }
        };
        read.map_err(|why| BadLine::new(line, why))?;
        is_first = false;
    }
    Ok(())
}

/// An export may have lost columns in a spreadsheet, but must have gained none.
fn columns(header: &[&str]) -> Result<Columns, String> {
    let known = match (has(header, "status"), has(header, "expires_at")) {
        (true, _) => PACKET_COLUMNS,
        (_, true) => DOUBT_COLUMNS,
        _ => LIST_COLUMNS,
    };
    Columns::of(header, known)
}

fn claim(names: &Columns, cells: &[&str]) -> Result<Claim, String> {
    let cell = |name| names.get(cells, name);
    let condition = condition(cell("condition").unwrap_or_default())?;
    if let Some(at) = names.stray(cells) {
        return Err(format!("{} is in no column that is understood", quoted(cells[at])));
    }
    let is_booked = match (cell("status"), cell("receiver_says")) {
        (None, None | Some("")) => None,
        (Some(word), _) if has(&["booked", "void"], word) => Some(has(&["booked"], word)),
        (_, Some(word)) if has(&["unpaid"], word) => Some(false),
        (Some(word), _) | (_, Some(word)) => {
            return Err(format!("{} is not a status that `ledger` writes", quoted(word)));
        }
    };
    let amount = cell("amount").filter(|it| !it.is_empty()).map(amount).transpose()?;
    let (sent, arrived) =
        if cell("expires_at").is_some() { (amount, None) } else { (None, amount) };
    let asset = [cell("asset"), cell("scale")];
    let asset = (asset != [None; 2]).then(|| asset.map(Option::unwrap_or_default).join(":"));
    Ok(Claim { condition, is_booked, arrived, asset, sent })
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
