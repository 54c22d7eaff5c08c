//! Runs the binary, and reads what it prints.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use serde_json::Value;

/// Only turns a hang into a failure.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// The binary with these space-separated arguments.
pub(crate) fn ilp_stream(arguments: &str) -> Command {
    let mut command = isolated(env!("CARGO_BIN_EXE_ilp-stream"));
    command.args(arguments.split_whitespace());
    command
}

/// `program` with a link that cannot be opened, so that no test reaches the default port by mistake.
pub(crate) fn isolated(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("ILP_STREAM_") {
            command.env_remove(name);
        }
    }
    command.env("ILP_STREAM_LINK", "no link was given");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub(crate) trait Run {
    fn start(&mut self) -> Process;

    fn run_with(&mut self, input: &[u8]) -> Ended {
        let mut process = self.start();
        let (mut stdin, input) = (process.child.stdin.take().unwrap(), input.to_vec());
        // The process is free to end without reading it all.
        thread::spawn(move || stdin.write_all(&input).ok());
        process.finish()
    }

    fn run(&mut self) -> Ended {
        self.run_with(b"")
    }
}

impl Run for Command {
    fn start(&mut self) -> Process {
        let mut child = self.spawn().unwrap();
        let (stdout, stderr) = (lines(child.stdout.take()), lines(child.stderr.take()));
        Process { child, stdout, stderr }
    }
}

fn lines(source: Option<impl Read + Send + 'static>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || -> Option<()> {
        let mut reader = BufReader::new(source?);
        loop {
            let mut line = Vec::new();
            reader.read_until(b'\n', &mut line).ok().filter(|&len| len > 0)?;
            sender.send(line).ok()?;
        }
    });
    receiver
}

/// Dropping it kills the process.
pub(crate) struct Process {
    child: Child,
    stdout: Receiver<Vec<u8>>,
    stderr: Receiver<Vec<u8>>,
}

impl Process {
    pub(crate) fn next_json(&mut self) -> Value {
        self.next_line().parse().unwrap()
    }

    pub(crate) fn next_line(&mut self) -> String {
        match self.stdout.recv_timeout(PATIENCE) {
            Ok(line) => String::from_utf8(line).unwrap(),
            Err(_) => panic!("no line came: {:?}", self.finish()),
        }
    }

    pub(crate) fn ready(&mut self) -> Value {
        let ready = self.next_json();
        assert_eq!(ready["event"], "ready", "{ready}");
        ready
    }

    pub(crate) fn wait_for_stderr(&self, words: &str) {
        assert!(self.wait_for_stderr_or_end(words), "it never said {words:?}");
    }

    /// Whether the words came.
    pub(crate) fn wait_for_stderr_or_end(&self, words: &str) -> bool {
        let mut lines = std::iter::from_fn(|| self.stderr.recv_timeout(PATIENCE).ok());
        lines.any(|line| String::from_utf8_lossy(&line).contains(words))
    }

    pub(crate) fn write_line(&mut self, line: impl std::fmt::Display) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub(crate) fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Stops a service, and gives its `stopped` event.
    pub(crate) fn stop(&mut self) -> Value {
        self.signal("TERM");
        self.finish().last("stopped", 0)
    }

    pub(crate) fn finish(&mut self) -> Ended {
        let rest = |lines: &Receiver<Vec<u8>>| {
            let mut all = Vec::new();
            loop {
                match lines.recv_timeout(PATIENCE) {
                    Ok(line) => all.extend(line),
                    Err(RecvTimeoutError::Disconnected) => return all,
                    Err(RecvTimeoutError::Timeout) => panic!("it hangs: {}", all.escape_ascii()),
                }
            }
        };
        let (bytes, stderr) = (rest(&self.stdout), String::from_utf8(rest(&self.stderr)).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        let stdout = String::from_utf8_lossy(&bytes).into();
        Ended { code: self.child.wait().unwrap().code(), bytes, stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

pub(crate) struct Ended {
    pub(crate) code: Option<i32>,
    /// Stdout as it was written.
    pub(crate) bytes: Vec<u8>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ended {
    #[track_caller]
    pub(crate) fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:?}");
        self
    }

    pub(crate) fn events(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    /// Checks the exit code, that stdout is all JSON, and the name of its last event.
    #[track_caller]
    pub(crate) fn last(&self, event: &str, code: i32) -> Value {
        let last = self.events().pop().unwrap_or_default();
        assert_eq!((last["event"].as_str(), self.code), (Some(event), Some(code)), "{self:?}");
        last
    }

    /// Both streams.
    pub(crate) fn printed(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

impl std::fmt::Debug for Ended {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit {:?}\n{:.4000}\n{:.4000}", self.code, self.stdout, self.stderr)
    }
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

#[track_caller]
pub(crate) fn amount(value: &Value) -> u64 {
    text(value).parse().unwrap()
}

/// `sent`, `delivered` and `in_doubt`.
#[track_caller]
pub(crate) fn totals(event: &Value) -> [u64; 3] {
    [amount(&event["sent"]), amount(&event["delivered"]), amount(&event["in_doubt"])]
}

#[track_caller]
pub(crate) fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is missing from:\n{text:.4000}");
    }
}

/// The status of a GET from `host`, which may start with `http://`. `None` if no answer comes.
pub(crate) fn status_of(host: &str, path: &str) -> Option<u16> {
    let mut socket = TcpStream::connect(host.trim_start_matches("http://")).ok()?;
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let request =
        format!("GET {path} HTTP/1.1\r\nHost: test\r\nAccept: application/spsp4+json\r\n\r\n");
    socket.write_all(request.as_bytes()).ok()?;
    let mut line = String::new();
    BufReader::new(socket).read_line(&mut line).ok()?;
    line.split(' ').nth(1)?.parse().ok()
}

/// `ilp-stream net` on a free port.
pub(crate) struct Net {
    pub(crate) process: Process,
    pub(crate) url: String,
}

impl Net {
    pub(crate) fn start(flags: &str) -> Self {
        let mut process = ilp_stream(&format!("net --json --listen 127.0.0.1:0 {flags}")).start();
        Self { url: text(&process.ready()["url"]).into(), process }
    }

    /// The binary, with this network as its link.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = ilp_stream(arguments);
        command.env("ILP_STREAM_LINK", &self.url);
        command
    }
}
