//! Looks at a file before SQLite does, which may replay a journal or make side files as soon as it
//! reads.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read, Seek},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use super::log::side_file;
use crate::{Error, store::known_schema};

pub(super) const APPLICATION_ID: [u8; 4] = *b"ILPS";

/// Tells a file from another that later has its name.
pub(super) type Identity = (u64, u64);

/// The files that were looked at. On Unix, closing any descriptor of a file drops all of the
/// process's locks on it, SQLite's too. So a file stays open here while it is among the latest, or
/// has a log and so may be in use.
static OPENED: Mutex<Vec<(File, PathBuf)>> = Mutex::new(Vec::new());
const LATEST: usize = 32;

pub(super) enum Header {
    Absent,
    Ours,
}

pub(super) fn check(path: &Path) -> Result<Header, Error> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Header::Absent),
        Ok(found) if !found.is_file() => return Err(Error::refused("it is not a regular file")),
        other => other.map_err(unreadable)?,
    };
    let header = read(path).map_err(unreadable)?;
    let field = |at: usize| header.get(at..)?.first_chunk::<4>().copied();
    match (field(60), field(68)) {
        _ if header.is_empty() => Ok(Header::Absent),
        (Some(version), Some(APPLICATION_ID)) if header.starts_with(b"SQLite format 3\0") => {
            known_schema(i32::from_be_bytes(version)).map(|_| Header::Ours)
        }
        _ => Err(Error::foreign()),
    }
}

/// Whether it is not in WAL mode, as a backup is until it is first opened.
pub(super) fn is_snapshot(path: &Path) -> Result<bool, Error> {
    Ok(read(path).map_err(unreadable)?.get(18) == Some(&1))
}

fn unreadable(error: io::Error) -> Error {
    Error::failed(&error).because(error)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    let identity_of = |file: &File| linked_identity(&file.metadata().ok()?);
    let wanted = identity(path);
    let known = opened.iter().position(|(file, _)| wanted.is_some() && identity_of(file) == wanted);
    let mut file = known.map_or_else(|| File::open(path), |at| Ok(opened.remove(at).0))?;
    let mut header = Vec::new();
    let result = file.rewind().and_then(|()| (&file).take(100).read_to_end(&mut header));
    opened.push((file, side_file(path, "-wal")));
    let mut later = opened.len();
    opened.retain(|(file, log)| {
        later -= 1;
        identity_of(file).is_some() && (later < LATEST || log.exists())
    });
    result.map(|_| header)
}

pub(super) fn identity(path: &Path) -> Option<Identity> {
    linked_identity(&path.metadata().ok()?)
}

/// `None` for a file that has been deleted.
#[cfg(unix)]
fn linked_identity(file: &Metadata) -> Option<Identity> {
    use std::os::unix::fs::MetadataExt;
    (file.nlink() > 0).then(|| (file.dev(), file.ino()))
}

/// Elsewhere locks belong to a handle, and an open database cannot be moved.
#[cfg(not(unix))]
fn linked_identity(_: &Metadata) -> Option<Identity> {
    None
}
