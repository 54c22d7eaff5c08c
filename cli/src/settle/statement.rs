//! Reads which packets were paid, from a list of conditions or a table.
//!
//! A row that was misread would be a packet that is paid twice. So every line must be understood,
//! whichever payment it is about, or the whole file is refused.

use std::collections::BTreeMap;

use csv::StringRecord;
use hex::FromHex;
use ilp_stream_tokio::{
    Condition, Settlement,
    journal::{History, Record},
};

use crate::input::{is_blank, trim};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// The most lines above a table's header.
const MAX_TITLE_LINES: usize = 10;
/// So many letters and digits in a row are no word of a title, and may be a damaged condition.
const LONGEST_WORD: usize = 24;

/// No rate rises this many times over within a payment, and every other scale is further off.
const MAX_RISE: u64 = 4;
const UNPAID: [&str; 3] = ["void", "unpaid", "rejected"];

/// What a file says of the packets that are in doubt.
pub(super) struct Statement<'a> {
    /// Each with its settlement, once the file has named it.
    doubts: BTreeMap<Condition, (Record, Option<Settlement>)>,
    history: &'a History,
}

/// Where a table has the columns that count.
struct Columns {
    condition: usize,
    amount: Option<usize>,
    status: Option<usize>,
    asset: Option<usize>,
    scale: Option<usize>,
}

impl<'a> Statement<'a> {
    /// The error is a clause about the file.
    pub(super) fn read(text: &str, history: &'a History) -> Result<Self, String> {
        let doubts = history.open_records().map(|it| (it.condition, (it, None)));
        let mut statement = Self { doubts: doubts.collect(), history };
        if trim(text).starts_with(['{', '[']) {
            return Err("it is JSON; export with `ledger --csv` and without --json".into());
        }
        let mut offset = 0;
        for (above, line) in text.split_inclusive('\n').take(MAX_TITLE_LINES + 1).enumerate() {
            if let Some(separator) = header_separator(line) {
                return statement.read_table(&text[offset..], above, separator).map(|()| statement);
            }
            if !is_title(line) {
                break;
            }
            offset += line.len();
        }
        statement.read_list(text).map(|()| statement)
    }

    pub(super) fn of(&self, condition: Condition) -> Option<Settlement> {
        self.doubts.get(&condition)?.1
    }

    /// Only its first line with any text may be a title.
    fn read_list(&mut self, text: &str) -> Result<(), String> {
        let is_gap =
            |c: char| is_blank(c) || u8::try_from(c).is_ok_and(|c| SEPARATORS.contains(&c));
        let mut lines =
            (1..).zip(text.lines()).filter(|(_, line)| !line.chars().all(is_gap)).peekable();
        let title = lines.next_if(|(_, line)| is_title(line));
        if lines.peek().is_none() {
            return Err(match title {
                Some(_) => "it names no condition, and has no column headed `condition`".into(),
                None => "it is empty".into(),
            });
        }
        for (number, line) in lines {
            for word in line.split(is_gap).filter(|word| !word.is_empty()) {
                let read = condition(word).and_then(|it| self.note(it, Settlement::Paid));
                read.map_err(|why| {
                    format!("line {number}: {why}, and no column is headed `condition`")
                })?;
            }
        }
        Ok(())
    }

    /// A header with no row under it says that nothing arrived, as a new receiver's export does.
    fn read_table(&mut self, text: &str, lines_above: usize, separator: u8) -> Result<(), String> {
        let mut rows = rows(text, separator);
        let header = rows.next().and_then(Result::ok).unwrap_or_default();
        let columns = Columns::of(&header)?;
        let mut is_empty = true;
        for row in rows {
            let row = row.map_err(|error| error.to_string())?;
            let start = row.position().map_or(0, |it| it.byte() as usize);
            if row != header && !row.iter().all(|cell| trim(cell).is_empty()) {
                is_empty = false;
                self.read_row(&row, header.len(), &columns).map_err(|why| {
                    let line = text[..start].lines().count()
                        + text[start..].chars().take_while(|&c| c == '\n').count();
                    format!("line {}: {why}", lines_above + line + 1)
                })?;
            }
        }
        if is_empty && self.history.totals().sent > 0 {
            return Err(
                "it has no rows, although a part of this payment is known to have arrived".into()
            );
        }
        Ok(())
    }

    fn read_row(
        &mut self,
        row: &StringRecord,
        width: usize,
        columns: &Columns,
    ) -> Result<(), String> {
        // A quote that is never closed swallows the rows after it.
        if row.iter().any(|cell| cell.contains('\n')) {
            return Err("a quote is not closed before the line ends".into());
        }
        if row.len() != width {
            return Err(format!("it has {} cells, and the header has {width}", row.len()));
        }
        let cell = |column: Option<usize>| column.map(|at| plain(&row[at]));
        let condition = condition(&row[columns.condition])?;
        let amount = cell(columns.amount).map(amount).transpose()?;
        let settlement = match cell(columns.status).map(str::to_lowercase).as_deref() {
            None if row.iter().any(|cell| UNPAID.iter().any(|word| is_named(cell, word))) => {
                return Err(
                    "it says that a packet is unpaid, but no column is headed `status`".into()
                );
            }
            None | Some("booked" | "paid" | "fulfilled") => {
                amount.map_or(Settlement::Paid, Settlement::Delivered)
            }
            Some(word) if UNPAID.contains(&word) => Settlement::Unpaid,
            Some(other) => {
                return Err(format!("the status {} is neither booked nor void", quoted(other)));
            }
        };
        if let Some(asset) =
            self.history.receiver_asset().filter(|_| self.doubts.contains_key(&condition))
        {
            let is_ours = cell(columns.asset)
                .is_none_or(|code| code.eq_ignore_ascii_case(asset.code()))
                && cell(columns.scale).is_none_or(|scale| scale.parse() == Ok(asset.scale()));
            if !is_ours && amount.is_some() {
                return Err(format!("its amount is not in the receiver's asset, which is {asset}"));
            }
        }
        self.note(condition, settlement)
    }

    fn note(&mut self, condition: Condition, settlement: Settlement) -> Result<(), String> {
        let Some((record, known)) = self.doubts.get_mut(&condition) else { return Ok(()) };
        let best = self.history.high_rate().map_or(u64::MAX, |rate| rate.mul_ceil(record.amount));
        let (least, most) = (record.min_delivery, best.saturating_mul(MAX_RISE));
        match (known.replace(settlement), settlement) {
            (Some(earlier), _) if earlier != settlement => {
                Err("an earlier line says something else of the same packet".into())
            }
            // A delivery would pay the difference twice, or never.
            (_, Settlement::Delivered(amount)) if !(least..=most).contains(&amount) => {
                Err(format!(
                    "it says that {amount} arrived, but that packet was worth {least} or a little more \
                 of the receiver's base units; remove the `amount` column if it has other units"
                ))
            }
            _ => Ok(()),
        }
    }
}

impl Columns {
    fn of(header: &StringRecord) -> Result<Self, String> {
        if header.iter().any(|cell| cell.contains('\n')) {
            return Err("a quote in its header is not closed".into());
        }
        let find = |name: &str| {
            let mut found = header.iter().enumerate().filter(|(_, cell)| is_named(cell, name));
            match (found.next(), found.next()) {
                (first, None) => Ok(first.map(|(at, _)| at)),
                _ => Err(format!("it has two columns headed `{name}`")),
            }
        };
        Ok(Self {
            condition: find("condition")?.ok_or("no column is headed `condition`")?,
            amount: find("amount")?,
            status: find("status")?,
            asset: find("asset")?,
            scale: find("scale")?,
        })
    }
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(text.as_bytes())
        .into_records()
}

/// The separator that cuts `line` into the most cells, of those that leave one headed `condition`.
fn header_separator(line: &str) -> Option<u8> {
    let width = |separator| {
        let cells = rows(line, separator).next()?.ok()?;
        cells.iter().any(|cell| is_named(cell, "condition")).then(|| (cells.len(), separator))
    };
    SEPARATORS.into_iter().filter_map(width).max().map(|(_, separator)| separator)
}

fn is_named(cell: &str, name: &str) -> bool {
    plain(cell).eq_ignore_ascii_case(name)
}

/// A title has nothing that could be a condition, nor what a spreadsheet makes of one.
fn is_title(line: &str) -> bool {
    let is_number = |word: &str| word.to_ascii_lowercase().contains("e+");
    let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '+' | '/'));
    words.all(|word| word.len() < LONGEST_WORD && !is_number(word))
}

/// Takes off what keeps a cell text in a spreadsheet: `'x`, `"x"` and `="x"`.
fn plain(cell: &str) -> &str {
    trim(trim(cell).trim_start_matches('=').trim_matches(['"', '\'']))
}

fn condition(cell: &str) -> Result<Condition, String> {
    let text = plain(cell);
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
    digits.and_then(|digits| digits.parse().ok()).ok_or_else(|| {
        format!(
            "the amount {} is not base units in plain digits; format that column as text",
            quoted(cell)
        )
    })
}

fn quoted(text: &str) -> String {
    const SHOWN: usize = 80;
    let cut = if text.chars().count() > SHOWN { "..." } else { "" };
    format!("\"{}{cut}\"", text.chars().take(SHOWN).collect::<String>())
}

#[cfg(test)]
mod tests;
