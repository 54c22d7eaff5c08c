//! A private copy of a batch file, so that what is paid is what was checked.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    path::Path,
};

use sha2::{Digest, Sha256};

use super::row::Rows;
use crate::{input, table::BadLine};

/// They bound the disk and the memory that any input takes.
const MAX_LEN: u64 = 4 << 30;
const MAX_LINES: u32 = 5_000_000;

/// The copy has no name, so nobody can change or read it, and a kill leaves nothing behind.
pub(super) struct BatchFile {
    copy: File,
    /// How many payouts it has.
    pub(super) len: u64,
}

/// The digest of a cell that no other row may have, and its line.
type Mark = ([u8; 12], u32);

impl BatchFile {
    /// Reads `path`, or stdin for `-`, once and to its end. It checks all that the file alone shows.
    pub(super) fn read(path: &Path) -> Result<Self, String> {
        let source = input::open(path).map_err(|why| why.to_string())?;
        let copy = tempfile::tempfile().map_err(|why| cannot_copy(why).to_string())?;
        let rows = Rows::new(Copying { source, copy: &copy, len: 0 });
        let len = rows.and_then(check).map_err(|why| why.to_string())?;
        // A job that made its file badly must not look as if it had paid everybody.
        (len > 0).then_some(Self { copy, len }).ok_or_else(|| "it has no payouts".into())
    }

    /// The payouts, from the first. Those of an earlier call share their place with these.
    pub(super) fn rows(&self) -> Result<Rows<'_>, BadLine> {
        (&self.copy).rewind().map_err(|why| BadLine::new(1, why))?;
        Rows::new(&self.copy)
    }
}

/// Counts the payouts.
fn check(mut rows: Rows<'_>) -> Result<u64, BadLine> {
    let (mut ids, mut incoming_payments) = (Vec::new(), Vec::new());
    while let Some(row) = rows.next_row()? {
        let line = u32::try_from(row.line).ok().filter(|&line| line <= MAX_LINES);
        let line = line.ok_or_else(|| BadLine::new(row.line, "split a file that is this long"))?;
        ids.push(mark(&row.id, line));
        incoming_payments.extend(row.incoming_payment.map(|it| mark(it.url(), line)));
    }
    let len = ids.len() as u64;
    refuse_repeats(ids, "id")?;
    // Each would take the other's money in the total for its own, and leave the payee short.
    refuse_repeats(incoming_payments, "incoming_payment")?;
    Ok(len)
}

fn mark(text: &str, line: u32) -> Mark {
    (Sha256::digest(text).first_chunk().copied().unwrap_or_default(), line)
}

fn refuse_repeats(mut marks: Vec<Mark>, column: &str) -> Result<(), BadLine> {
    marks.sort_unstable();
    let repeats = marks.windows(2).filter(|pair| pair[0].0 == pair[1].0);
    match repeats.map(|pair| (pair[1].1, pair[0].1)).min() {
        Some((line, first)) => {
            Err(BadLine::new(line.into(), format_args!("line {first} has the same `{column}`")))
        }
        None => Ok(()),
    }
}

/// Writes all that is read from it to `copy`.
struct Copying<'a> {
    source: Box<dyn Read + Send>,
    copy: &'a File,
    len: u64,
}

impl Read for Copying<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(buffer)?;
        self.len += len as u64;
        if self.len > MAX_LEN {
            return Err(io::Error::other("the file is larger than 4 GiB"));
        }
        self.copy.write_all(&buffer[..len]).map_err(cannot_copy)?;
        Ok(len)
    }
}

fn cannot_copy(why: io::Error) -> io::Error {
    io::Error::other(format!("cannot keep a copy in {}: {why}", std::env::temp_dir().display()))
}
