//! Where the server secret comes from.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use ilp_stream_ledger::Location;
use ilp_stream_tokio::{ServerSecret, rng};

use super::args::SecretArgs;
use crate::{failure::Failure, input, output::Output};

const MAX_FILE_LEN: u64 = 4096;

impl SecretArgs {
    pub(super) fn given(&self) -> Result<Option<ServerSecret>, Failure> {
        self.server_secret.as_ref().map(|secret| secret.parse("--server-secret")).transpose()
    }

    pub(super) fn retired(&self) -> Result<Vec<ServerSecret>, Failure> {
        let given = self.retired_secret.iter().filter(|secret| !secret.expose().is_empty());
        given.map(|secret| secret.parse("--retired-secret")).collect()
    }

    /// The secret for a receiver that was given none: the file's, if there is to be a file.
    pub(super) fn stored(
        &self,
        ledger: Option<&Location>,
        output: Output,
    ) -> Result<ServerSecret, Failure> {
        let path = match (&self.secret_file, ledger.map(Location::path)) {
            (Some(path), _) => path.clone(),
            (None, Some(Some(ledger))) => {
                let mut name = ledger.as_os_str().to_owned();
                name.push(".secret");
                PathBuf::from(name)
            }
            (None, Some(None)) => return Err(needs_shared_secret("none was given")),
            (None, None) => return Ok(ServerSecret::generate(&mut rng())),
        };
        // The secret itself may have been given for the path.
        if path.to_str().is_some_and(|text| text.ends_with('=') && text.len() == 44) {
            return Err(Failure::usage("--secret-file takes a path")
                .hint("give the secret itself with --server-secret"));
        }
        let is_shared = ledger.is_some_and(|ledger| ledger.path().is_none());
        let secret = if is_shared { read(&path) } else { read_or_create(&path, output) };
        secret.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if is_shared => {
                needs_shared_secret(&format!("there is no {}", path.display()))
            }
            _ => {
                Failure::new(format_args!("cannot use the secret file {}: {error}", path.display()))
            }
        })
    }
}

/// Receivers on several machines that each made a secret could not take each other's payers.
fn needs_shared_secret(but: &str) -> Failure {
    Failure::usage(format_args!(
        "the receivers on a PostgreSQL ledger must share one server secret, and {but}"
    ))
    .hint(
        "set ILP_STREAM_SERVER_SECRET to the same `openssl rand -base64 32` for all; if credentials \
         were issued under a generated ./ilp-stream.secret, give all that file with --secret-file",
    )
}

fn read_or_create(path: &Path, output: Output) -> io::Result<ServerSecret> {
    match read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        found => return found,
    }
    match create(path) {
        Ok(()) => output.note(format_args!(
            "note: generated a server secret in {}. Back it up, and give it to every receiver \
             that shares these credentials",
            path.display()
        )),
        // Another receiver was first, and its secret stands.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        Err(error) => return Err(error),
    }
    read(path)
}

/// The file appears whole or not at all, is never open to others, and replaces nothing.
fn create(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(draft, "{}", ServerSecret::generate(&mut rng()).to_base64())?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(&path)?;
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

fn read(path: &Path) -> io::Result<ServerSecret> {
    let metadata = fs::metadata(path)?;
    // Opening a pipe could wait for ever, with signals already caught.
    if !metadata.is_file() || metadata.len() > MAX_FILE_LEN {
        return Err(io::Error::other("it must be a small regular file"));
    }
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&metadata) & 0o077 != 0 {
        return Err(io::Error::other(
            "it is open to other users; run `chmod 600` on it, and rotate the secret if they may \
             have read it",
        ));
    }
    parse(File::open(path)?.take(MAX_FILE_LEN))
}

fn parse(file: impl Read) -> io::Result<ServerSecret> {
    let parsed = io::read_to_string(input::text(file))?.parse();
    parsed.map_err(|why| {
        io::Error::other(format!("{why}; the file must hold nothing but the secret"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_read_however_an_editor_saved_it() {
        let secret = ServerSecret::new([0xfb; 32]);
        let text = format!("\u{feff}{} \r\n\r\n", secret.to_base64());
        let little: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<_> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes(), &little, &big] {
            assert_eq!(parse(bytes).unwrap(), secret);
        }
        assert!(parse(io::empty()).unwrap_err().to_string().contains("0 bytes"));
        assert!(parse(&text.as_bytes()[..23]).is_err());
    }
}
