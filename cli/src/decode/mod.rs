//! `decode`: explains one ILP or BTP packet, or a receipt.

mod explain;
mod frames;
mod pasted;
mod section;

use std::{
    ffi::OsString,
    io::{self, IsTerminal, Read},
};

use ilp_stream_tokio::{SharedSecret, sans_io::wire::Keys};

use self::explain::Explainer;
use crate::{failure::Failure, input::Hidden, output::Output};

pub(crate) const EXAMPLES: &str = "\
Examples:
  ilp-stream decode 0e0c46303206746573742e610000
  ilp-stream decode --secret \"$SECRET\" < prepare.bin
  pbpaste | ilp-stream decode --json";

/// The largest packet fits many times over, even as spaced hex in UTF-16.
const MAX_INPUT_LEN: usize = 4 << 20;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The packet or receipt, as hex, base64, decimal bytes or a Buffer's JSON. Without it, or with
    /// `-`, stdin is read, and may be raw bytes
    packet: Vec<OsString>,
    /// The shared secret, to show the STREAM packet inside
    #[arg(long, value_name = "BASE64", env = "ILP_STREAM_SECRET", hide_env_values = true)]
    #[arg(allow_hyphen_values = true)]
    secret: Option<Hidden>,
}

pub(crate) fn run(args: &Args, output: Output) -> Result<(), Failure> {
    let secret = args.secret.as_ref().map(|secret| secret.parse::<SharedSecret>("--secret"));
    let mut explainer = Explainer::new(secret.transpose()?.as_ref().map(Keys::derive));
    // Hex with spaces arrives as many arguments unless it is quoted.
    let input = match args.packet.join(" ".as_ref()).into_encoded_bytes() {
        text if args.packet.is_empty() || text == b"-" => read_stdin(output)?,
        text => text,
    };
    let section = explainer.explain(pasted::to_bytes(input).map_err(Failure::new)?.into())?;
    section.print(output);
    output.event("packet", section.to_json());
    explainer.finish()
}

fn read_stdin(output: Output) -> Result<Vec<u8>, Failure> {
    if io::stdin().is_terminal() {
        output.note("paste a packet as hex or base64, then press Enter and Ctrl-D");
    }
    let mut input = Vec::new();
    (io::stdin().take(MAX_INPUT_LEN as u64 + 1).read_to_end(&mut input))
        .map_err(|error| Failure::new(format_args!("cannot read stdin: {error}")))?;
    if input.len() > MAX_INPUT_LEN {
        return Err(Failure::new("the input is over 4 MiB, far more than one packet"));
    }
    Ok(input)
}
