//! `pipe`: stdin to a stream, and the stream to stdout.

use std::{
    cell::Cell,
    io::{self, IsTerminal},
    pin::pin,
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use ilp_stream_tokio::{Error, Stream, StreamError, packet::Printable};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    destination::DestinationArgs,
    failure::Failure,
    input,
    link::{self, LinkArgs},
    output::Output,
    signals::Signals,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  echo hello | ilp-stream pipe http://127.0.0.1:8080/bob
  ilp-stream pipe '$files.example/bob' --linger 5 < request.bin > response.bin";

const CHUNK_LEN: usize = 256 << 10;
/// Well within the minute after which peers give up on a silent connection.
const KEEPALIVE: Duration = Duration::from_secs(20);
/// The default linger leaves the peer this long to think, on top of the round trips.
const THINKING_TIME: Duration = Duration::from_secs(1);
/// A peer greets our address before it sends, and may have to send a packet again.
const LINGER_ROUND_TRIPS: u32 = 4;
/// The longest that a finished pipe spends on telling its peer.
const FAREWELL_TIME: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    destination: DestinationArgs,
    /// After stdin ends, stay until this long passes in silence [default: 1 s and four round trips]
    #[arg(long, value_name = "SECONDS", value_parser = input::seconds)]
    linger: Option<Duration>,
    #[command(flatten)]
    link: LinkArgs,
}

struct Pipe {
    stream: Stream,
    output: Output,
    linger: Option<Duration>,
    has_read_input: Cell<bool>,
    bytes_sent: Cell<u64>,
    bytes_received: Cell<u64>,
    /// Whether stdin has ended and the peer has acknowledged all of it.
    is_sent: watch::Sender<bool>,
}

/// Why there is nothing more to write to stdout.
enum Ending {
    StreamClosed,
    StdoutClosed,
    Silence,
}

pub(crate) async fn run(args: Args, output: Output) -> Result<(), Failure> {
    let receiver = args.destination.resolve(&args.link, None).await?;
    let config = args.destination.config().keepalive(Some(KEEPALIVE));
    let client = args.link.open(config).await?.client;
    let connection = client.open_connection(&receiver.credentials).await?;
    let pipe = Pipe {
        stream: connection.open_stream().await?,
        output,
        linger: args.linger,
        has_read_input: Cell::new(false),
        bytes_sent: Cell::new(0),
        bytes_received: Cell::new(0),
        is_sent: watch::Sender::new(false),
    };
    let result = Signals::catch()?.or_interrupted(pipe.copy()).await;
    if result.is_err() {
        connection.abort("the pipe was stopped");
    }
    // Every byte is accounted for by now, so a farewell that gets lost is no failure.
    timeout(FAREWELL_TIME, connection.close()).await.ok();
    link::close(&client).await;
    result.map_err(
        |failure| if pipe.has_read_input.get() { failure.after_data() } else { failure },
    )?;
    let (sent, received) = (pipe.bytes_sent.get(), pipe.bytes_received.get());
    output.event("done", json!({ "bytes_sent": sent, "bytes_received": received }));
    Ok(())
}

impl Pipe {
    fn linger(&self) -> Duration {
        let round_trip = || self.stream.stats().round_trip().unwrap_or_default();
        self.linger.unwrap_or_else(|| THINKING_TIME + round_trip() * LINGER_ROUND_TRIPS)
    }

    async fn copy(&self) -> Result<(), Failure> {
        let (mut sending, mut receiving) = (pin!(self.send()), pin!(self.receive()));
        tokio::select! {
            ending = &mut receiving => match ending? {
                // More input would be lost, and that must not pass for success.
                Ending::StreamClosed => match timeout(self.linger(), sending).await {
                    Ok(sent) => sent,
                    Err(_) => Ok(self.stream.flush().await?),
                },
                Ending::StdoutClosed | Ending::Silence => Ok(()),
            },
            sent = &mut sending => {
                // What has arrived is still written out after a failure.
                self.is_sent.send_replace(true);
                if sent.is_err() {
                    self.stream.abort("the pipe was stopped");
                }
                sent.and(receiving.await.map(drop))
            }
        }
    }

    async fn send(&self) -> Result<(), Failure> {
        let (mut stdin, mut buffer) = (tokio::io::stdin(), vec![0; CHUNK_LEN]);
        loop {
            let len = (stdin.read(&mut buffer).await)
                .map_err(|error| Failure::new(format_args!("cannot read stdin: {error}")))?;
            if len == 0 {
                return Ok(self.stream.flush().await?);
            }
            self.has_read_input.set(true);
            self.stream.write_all(&buffer[..len]).await?;
            self.bytes_sent.set(self.bytes_sent.get() + len as u64);
        }
    }

    /// Over a link that only sends no bytes come, but a reply can still tell of the stream's close.
    async fn read(&self, buffer: &mut [u8]) -> Result<usize, Error> {
        match self.stream.read(buffer).await {
            Err(Error::Stream(StreamError::CannotReceive)) => self.stream.closed().await.map(|_| 0),
            read => read,
        }
    }

    async fn receive(&self) -> Result<Ending, Failure> {
        let (mut sink, mut buffer) = (Sink::new(self.output), vec![0; CHUNK_LEN]);
        let mut is_sent = self.is_sent.subscribe();
        loop {
            let silence = async {
                is_sent.wait_for(|is_sent| *is_sent).await.ok();
                sleep(self.linger()).await;
            };
            let len = tokio::select! {
                biased;
                len = self.read(&mut buffer) => len?,
                () = silence => return Ok(Ending::Silence),
            };
            if len == 0 {
                return Ok(Ending::StreamClosed);
            }
            self.bytes_received.set(self.bytes_received.get() + len as u64);
            match sink.write(&buffer[..len]).await {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    return Ok(Ending::StdoutClosed);
                }
                Err(error) => {
                    return Err(Failure::new(format_args!("cannot write to stdout: {error}")));
                }
            }
        }
    }
}

/// The form in which the peer's bytes reach stdout.
enum Sink {
    Raw(tokio::io::Stdout),
    /// With the start of a character that the next bytes may finish.
    Terminal(tokio::io::Stdout, Vec<u8>),
    Json(tokio::io::Stdout),
}

impl Sink {
    fn new(output: Output) -> Self {
        match tokio::io::stdout() {
            stdout if output.is_json() => Self::Json(stdout),
            stdout if io::stdout().is_terminal() => Self::Terminal(stdout, Vec::new()),
            stdout => Self::Raw(stdout),
        }
    }

    async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (stdout, text) = match self {
            Self::Raw(stdout) => (stdout, None),
            Self::Terminal(stdout, pending) => (stdout, Some(for_terminal(pending, bytes))),
            Self::Json(stdout) => {
                let fields = json!({ "base64": STANDARD.encode(bytes) });
                (stdout, Some(crate::output::json_line("data", &fields)))
            }
        };
        stdout.write_all(text.as_ref().map_or(bytes, String::as_bytes)).await?;
        stdout.flush().await
    }
}

/// Keeps text, newlines and tabs, and escapes the rest.
fn for_terminal(pending: &mut Vec<u8>, bytes: &[u8]) -> String {
    pending.extend_from_slice(bytes);
    let tail = pending.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_unfinished = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
    let rest = pending.split_off(pending.len() - if is_unfinished { tail.len() } else { 0 });
    let text = String::from_utf8_lossy(pending).replace("\r\n", "\n");
    *pending = rest;
    let mut safe = String::with_capacity(text.len());
    for piece in text.split_inclusive(['\n', '\t']) {
        let (words, ending) = piece.split_at(piece.trim_end_matches(['\n', '\t']).len());
        safe += &Printable(words).to_string();
        safe += ending;
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_text_but_no_control_codes_however_the_bytes_are_split() {
        let bytes = "é\t💸\x1b]0;x\x07\u{9b}2J\rz\n".as_bytes();
        for at in 0..=bytes.len() {
            let mut pending = Vec::new();
            let (head, tail) = bytes.split_at(at);
            let text = for_terminal(&mut pending, head) + &for_terminal(&mut pending, tail);
            assert_eq!(text, "é\t💸\\u{1b}]0;x\\u{7}\\u{9b}2J\\rz\n");
        }
        assert_eq!(for_terminal(&mut Vec::new(), b"\x9b\xff"), "\u{fffd}\u{fffd}");
    }
}
