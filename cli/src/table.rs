//! The rows of a CSV file, as programs and spreadsheets save one, read a row at a time.

use std::{
    fmt::Display,
    io::{self, BufRead, BufReader, Cursor, Read, Take},
};

use crate::{
    input::{self, trim},
    ledger::text::quoted,
};

/// The last one wins a tie.
const SEPARATORS: [u8; 4] = [b'|', b'\t', b';', b','];
/// A longer cell in a header may be a secret, and is not shown.
const MAX_SHOWN_LEN: usize = 24;
/// It bounds the memory that any file takes.
const MAX_ROW_LEN: u64 = 1 << 20;

/// Reads UTF-8, or UTF-16 with a byte order mark, and passes over empty rows.
///
/// Other bytes, as a spreadsheet's local encoding makes of a name, become U+FFFD. A caller that
/// keeps a cell's text must refuse that character.
pub(crate) struct Table<'a> {
    csv: csv::Reader<Take<Box<dyn Read + Send + 'a>>>,
    separator: u8,
}

/// One line, with no blanks around its cells and no empty cells at its end.
pub(crate) struct Row {
    pub(crate) line: u64,
    pub(crate) cells: Vec<String>,
}

/// Why a file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {why}")]
pub(crate) struct BadLine {
    pub(crate) line: u64,
    pub(crate) why: String,
}

impl<'a> Table<'a> {
    /// The separator is the one that the first line with any text has most of.
    pub(crate) fn new(file: impl Read + Send + 'a) -> io::Result<Self> {
        let text = input::text(file);
        let mut text =
            BufReader::new(LineFeeds { text: text.chain(&b"\n"[..]), is_after_cr: false });
        let (mut start, mut head) = (String::new(), text.by_ref().take(MAX_ROW_LEN));
        let mut line = Vec::new();
        while head.read_until(b'\n', &mut line)? > 0 && line.trim_ascii().is_empty() {
            start.push('\n');
            line.clear();
        }
        let count = |separator: &u8| line.iter().filter(|byte| *byte == separator).count();
        let separator = SEPARATORS.into_iter().max_by_key(count).unwrap_or(b',');
        let text: Box<dyn Read + Send> =
            Box::new(Cursor::new(start).chain(Cursor::new(line)).chain(text));
        let mut csv = csv::ReaderBuilder::new();
        csv.has_headers(false).flexible(true).delimiter(separator);
        Ok(Self { csv: csv.from_reader(text.take(0)), separator })
    }

    pub(crate) fn separator(&self) -> u8 {
        self.separator
    }

    /// `None` at the end of the file.
    pub(crate) fn next_row(&mut self) -> Result<Option<Row>, BadLine> {
        let mut record = csv::ByteRecord::new();
        loop {
            let first = self.csv.position().line();
            self.csv.get_mut().set_limit(MAX_ROW_LEN);
            let has_row =
                self.csv.read_byte_record(&mut record).map_err(|why| BadLine::new(first, why))?;
            // The reader skips empty lines, so a row's line is counted back from its end.
            let breaks = record.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
            let line = first.max(self.csv.position().line().saturating_sub(breaks + 1));
            if record.as_slice().contains(&0) {
                return Err(BadLine::new(line, "it is not text; save the sheet as CSV in UTF-8"));
            } else if breaks > 0 {
                // Such a quote swallows the rows after it.
                return Err(BadLine::new(line, "a quote is not closed before the line ends"));
            } else if self.csv.get_ref().limit() == 0 {
                return Err(BadLine::new(line, "it is longer than 1 MiB"));
            } else if !has_row {
                return Ok(None);
            }
            let mut cells: Vec<_> =
                record.iter().map(|cell| trim(&String::from_utf8_lossy(cell)).to_owned()).collect();
            while cells.pop_if(|cell| cell.is_empty()).is_some() {}
            // Such a first line tells Excel the separator.
            if !(cells.is_empty() || line == 1 && cells == ["sep="]) {
                return Ok(Some(Row { line, cells }));
            }
        }
    }
}

impl BadLine {
    pub(crate) fn new(line: u64, why: impl Display) -> Self {
        Self { line, why: why.to_string() }
    }
}

/// The names of a file's columns, in their order. A column with no heading has the empty one.
#[derive(PartialEq)]
pub(crate) struct Columns(pub(crate) Vec<&'static str>);

impl Columns {
    /// Refuses any other column, which may say that a row is on hold, or be one of ours misspelt.
    pub(crate) fn of(header: &[&str], known: &[&'static str]) -> Result<Self, String> {
        let column = |(at, cell): (usize, &&str)| match known.iter().find(|it| has(&[cell], it)) {
            Some(name) if has(&header[..at], name) => {
                Err(format!("two columns are headed `{name}`"))
            }
            Some(name) => Ok(*name),
            None if cell.is_empty() => Ok(""),
            None => {
                let name = if cell.len() > MAX_SHOWN_LEN {
                    "with a long name".into()
                } else {
                    quoted(cell)
                };
                Err(format!("the column {name} is not one of {}", known.join(", ")))
            }
        };
        header.iter().enumerate().map(column).collect::<Result<_, _>>().map(Self)
    }

    /// The cell under `name`, if there is such a column.
    pub(crate) fn get<'a>(&self, cells: &[&'a str], name: &str) -> Option<&'a str> {
        let at = self.0.iter().position(|column| *column == name)?;
        Some(cells.get(at).copied().unwrap_or_default())
    }

    /// The place of the first cell that has text and no heading.
    pub(crate) fn stray(&self, cells: &[&str]) -> Option<usize> {
        (0..cells.len())
            .find(|&at| !cells[at].is_empty() && self.0.get(at).is_none_or(|it| it.is_empty()))
    }
}

/// Whether one of `cells` is `name`, in any case, and with spaces or hyphens for its underscores.
pub(crate) fn has(cells: &[&str], name: &str) -> bool {
    let is_name = |cell: &str| cell.replace([' ', '-'], "_").eq_ignore_ascii_case(name);
    cells.iter().any(|cell| cell.len() == name.len() && is_name(cell))
}

/// Ends every line in `\n` alone, which is all that the `csv` crate counts lines by.
struct LineFeeds<R> {
    text: R,
    is_after_cr: bool,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (len, mut kept) = (self.text.read(buffer)?, 0);
            for at in 0..len {
                let byte = buffer[at];
                if !(std::mem::replace(&mut self.is_after_cr, byte == b'\r') && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
            }
            if kept > 0 || len == 0 {
                return Ok(kept);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(file: impl Read + Send) -> Result<Vec<(u64, String)>, BadLine> {
        let mut table = Table::new(file).unwrap();
        let rows = std::iter::from_fn(|| table.next_row().transpose());
        rows.map(|row| row.map(|row| (row.line, row.cells.join("/")))).collect()
    }

    #[test]
    fn cells_and_line_numbers_are_the_same_however_the_file_was_saved() {
        let expected = Ok(vec![(2, "id/to".into()), (5, "José/a,;\"b".into()), (6, "/c".into())]);
        for separator in [",", ";", "\t", "|"] {
            for ending in ["\n", "\r\n", "\r"] {
                let text = "\nid~to~\n~~\n\n José ~\"a,;\"\"b\"\n~c";
                let text = text.replace('~', separator).replace('\n', ending);
                let marked = format!("\u{feff}{text}{ending}");
                let [little, big] = [u16::to_le_bytes, u16::to_be_bytes]
                    .map(|unit| marked.encode_utf16().flat_map(unit).collect::<Vec<_>>());
                for bytes in [text.as_bytes(), marked.as_bytes(), &little, &big] {
                    assert_eq!(rows(bytes), expected, "{}", bytes.escape_ascii());
                }
            }
        }
        assert_eq!(rows(&b"Jos\xe9,1"[..]), Ok(vec![(1, "Jos\u{fffd}/1".into())]));
    }

    #[test]
    fn what_is_no_table_is_refused_at_its_line_and_in_bounded_memory() {
        let refusal = |file: &mut (dyn Read + Send)| rows(file).unwrap_err().to_string();
        assert!(refusal(&mut &b"a\n\n\"b\nc\"\n"[..]).starts_with("line 3: a quote"));
        assert!(refusal(&mut &b"a\n\"b"[..]).starts_with("line 2: a quote"));
        assert!(refusal(&mut &b"PK\x03\x04\x14\0"[..]).starts_with("line 1: it is not text"));
        assert!(refusal(&mut b"a\n".chain(io::repeat(b'b'))).starts_with("line 2: it is longer"));
    }
}
