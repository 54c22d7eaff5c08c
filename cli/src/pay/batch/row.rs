//! What the lines of a batch file order.
//!
//! A cell that was misread would pay the wrong amount, or pay under a new id and so twice. So every
//! cell must be understood. No error repeats a cell, since a secret may be in the wrong column.

use std::io::Read;

use ilp_stream_tokio::{Address, Asset, Ratio, SharedSecret, spsp::PaymentPointer};

use crate::{
    amount::Amount,
    input,
    table::{self, BadLine, Columns, Table, has},
};

const COLUMNS: [&str; 9] =
    ["id", "to", "send", "deliver", "asset", "price", "memo", "secret", "incoming_payment"];
/// Those of a file with no header.
const DEFAULT_COLUMNS: [&str; 3] = ["id", "to", "send"];
/// It is longer than any asset's code, and shorter than a secret.
const MAX_CODE_LEN: usize = 24;

/// One payout.
#[derive(Debug)]
pub(super) struct Row {
    pub(super) line: u64,
    pub(super) id: String,
    pub(super) to: To,
    pub(super) is_delivery: bool,
    /// It is in whole units, and more than zero.
    pub(super) amount: Amount,
    /// The amount's asset, if the row gives its scale too.
    pub(super) asset: Option<Asset>,
    pub(super) price: Option<Ratio>,
    pub(super) memo: Option<String>,
    pub(super) incoming_payment: Option<PaymentPointer>,
}

#[derive(Debug)]
pub(super) enum To {
    Pointer(PaymentPointer),
    Address(Address, Option<SharedSecret>),
}

/// The payouts of a file, in its order.
pub(super) struct Rows<'a> {
    table: Table<'a>,
    /// `None` until the first line has shown whether there is a header.
    columns: Option<Columns>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(file: impl Read + Send + 'a) -> Result<Self, BadLine> {
        Ok(Self { table: Table::new(file).map_err(|why| BadLine::new(1, why))?, columns: None })
    }

    /// `None` at the end of the file.
    pub(super) fn next_row(&mut self) -> Result<Option<Row>, BadLine> {
        let has_commas = self.table.separator() == b',';
        while let Some(table::Row { line, cells }) = self.table.next_row()? {
            let bad = |why| BadLine::new(line, why);
            let cells: Vec<_> = cells.iter().map(|cell| plain(cell)).collect();
            // No payout has such cells, so files that were joined can have a header each.
            if has(&cells, "id") && has(&cells, "to") {
                self.columns = Some(header(&cells).map_err(bad)?);
                continue;
            }
            let is_first = self.columns.is_none();
            let columns = self.columns.get_or_insert_with(|| Columns(DEFAULT_COLUMNS.into()));
            return Cells { columns, cells: &cells, has_commas }.row(line).map(Some).map_err(
                |why| match is_first {
                    true => bad(format!(
                        "it is neither a header with `id` and `to`, nor a payout as \
                         id,to,send: {why}"
                    )),
                    false => bad(why),
                },
            );
        }
        Ok(None)
    }
}

/// Takes off the `="..."` that keeps a cell text in a spreadsheet, which saves it without.
fn plain(cell: &str) -> &str {
    cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).map_or(cell, input::trim)
}

fn header(cells: &[&str]) -> Result<Columns, String> {
    let (columns, has_amounts) =
        (Columns::of(cells, &COLUMNS)?, has(cells, "send") || has(cells, "deliver"));
    has_amounts.then_some(columns).ok_or_else(|| "no column is headed `send` or `deliver`".into())
}

struct Cells<'a> {
    columns: &'a Columns,
    cells: &'a [&'a str],
    /// With any other separator, a spreadsheet may have taken the comma for the decimal mark.
    has_commas: bool,
}

impl Cells<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.columns.get(self.cells, name).filter(|cell| !cell.is_empty())
    }

    fn read<T, E: ToString>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, String> {
        let parse = |cell: &str| match cell.contains('\u{fffd}') {
            true => Err("it is not UTF-8; save the sheet as CSV in UTF-8".to_owned()),
            false => parse(cell).map_err(|why| why.to_string()),
        };
        self.get(name).map(parse).transpose().map_err(|why| format!("`{name}`: {why}"))
    }

    fn row(&self, line: u64) -> Result<Row, String> {
        if let Some(at) = self.columns.stray(self.cells).map(|at| at + 1) {
            return Err(format!(
                "cell {at} is in no column; a cell with a comma in it needs quotes"
            ));
        }
        let id = self.read("id", id)?.ok_or("it has no `id`")?;
        let to = match (self.read("to", to)?, self.read("secret", str::parse)?) {
            (None, _) => return Err("it has no `to`".into()),
            (Some(To::Address(address, _)), secret) => To::Address(address, secret),
            (Some(pointer), None) if self.get("incoming_payment").is_none() => pointer,
            _ => return Err("`secret` and `incoming_payment` are only for an ILP address".into()),
        };
        let (code, asset) = self.read("asset", asset)?.unzip();
        let amount = |cell: &str| self.amount(cell, code.as_deref());
        let (is_delivery, amount) =
            match (self.read("send", amount)?, self.read("deliver", amount)?) {
                (Some(amount), None) => (false, amount),
                (None, Some(amount)) => (true, amount),
                (None, None) => return Err("it has no amount under `send` or `deliver`".into()),
                _ => return Err("it has an amount under both `send` and `deliver`".into()),
            };
        let price = |cell: &str| input::positive_ratio(&self.with_point(cell)?);
        Ok(Row {
            line,
            id,
            to,
            is_delivery,
            amount,
            asset: asset.flatten(),
            price: self.read("price", price)?,
            memo: self.read("memo", input::memo)?,
            incoming_payment: self.read("incoming_payment", input::incoming_payment)?,
        })
    }

    fn amount(&self, cell: &str, column_code: Option<&str>) -> Result<Amount, &'static str> {
        let cell = self.with_point(cell)?;
        let text = match (cell.contains(char::is_alphabetic), column_code) {
            (true, _) => cell,
            (false, Some(code)) => format!("{cell} {code}"),
            // A spreadsheet means whole units by it, and a flag means base units.
            (false, None) => {
                return Err("a number needs its asset code, as in 12.50 USD, or an `asset` column");
            }
        };
        let amount: Amount = text.parse().map_err(|why| match why {
            Amount::NO_NUMBER => "expected a number and then its asset code, as in 12.50 USD",
            why => why,
        })?;
        match amount.code().filter(|code| code.len() <= MAX_CODE_LEN) {
            None => Err("expected only an asset code after the number, as in 12.50 USD"),
            Some(code) if column_code.is_some_and(|it| !it.eq_ignore_ascii_case(code)) => {
                Err("its asset code is not the one under `asset`")
            }
            Some(_) if amount.is_zero() => Err("the amount must be more than zero"),
            Some(_) => Ok(amount),
        }
    }

    /// Turns a decimal comma into a point, unless the mark may as well separate thousands.
    fn with_point(&self, cell: &str) -> Result<String, &'static str> {
        let Some((whole, rest)) = cell.split_once([',', '.']) else { return Ok(cell.into()) };
        let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        if after.contains([',', '.']) {
            return Err("a thousands separator is not allowed: write 1250.50");
        }
        let may_be_grouped =
            rest.len() - after.len() == 3 && (1..=3).contains(&whole.len()) && whole != "0";
        if may_be_grouped && (!self.has_commas || cell.contains(',')) {
            return Err("three digits after the mark may be thousands or decimals; write \
                        thousands as 1250, or save the file with commas and decimal points");
        }
        Ok(format!("{whole}.{rest}"))
    }
}

fn id(cell: &str) -> Result<String, &'static str> {
    let is_rounded = cell.split_once("E+").is_some_and(|(digits, exponent)| {
        digits.replace(',', ".").parse::<f64>().is_ok() && exponent.parse::<u16>().is_ok()
    });
    if is_rounded {
        return Err("a spreadsheet has rounded it as a number; format the column as text");
    }
    input::payment_id(cell)
}

fn to(cell: &str) -> Result<To, String> {
    if input::is_pointer(cell) {
        return cell.parse().map(To::Pointer).map_err(|why| why.to_string());
    }
    let address = input::address(cell);
    let why = |why| format!("it is not a payment pointer or a URL, nor an ILP address: {why}");
    Ok(To::Address(address.map_err(why)?, None))
}

/// The code, and the whole asset if the cell is `CODE:SCALE`.
fn asset(cell: &str) -> Result<(String, Option<Asset>), &'static str> {
    let asset = cell.contains(':').then(|| input::asset(cell)).transpose()?;
    let code = asset.as_ref().map_or(cell, Asset::code);
    let is_code = code.len() <= MAX_CODE_LEN && code.starts_with(|c: char| c.is_ascii_alphabetic());
    is_code.then(|| (code.into(), asset.clone())).ok_or("expected a code, as in USD or USD:2")
}
