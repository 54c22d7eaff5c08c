use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use ilp_stream_tokio::{
    ErrorCode, Link, Prepare, Reply,
    link::{BtpListener, BtpListenerConfig, SharedLink},
    runtime,
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc,
    time::timeout,
};

use super::{PATIENCE, server_secret, until};

/// The binary, with none of the caller's settings.
pub(crate) fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ilp-stream"));
    command.env_clear().stdin(Stdio::null());
    command
}

/// `ilp-stream receive` as `test.bob`, on a BTP link whose other end is [`link`](Self::link).
pub(crate) struct Receiver {
    pub(crate) link: SharedLink,
    pub(crate) ready: Value,
    process: Process,
    events: mpsc::UnboundedReceiver<Value>,
    folder: TempDir,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

impl Receiver {
    /// Starts one under [`server_secret`].
    pub(crate) async fn start(arguments: &[&str]) -> Self {
        let mut command = command();
        command.env("ILP_STREAM_SERVER_SECRET", server_secret().to_base64());
        Self::start_from(command, arguments).await
    }

    pub(crate) async fn start_from(mut command: Command, arguments: &[&str]) -> Self {
        let config = BtpListenerConfig::new(([127, 0, 0, 1], 0).into()).any_token();
        let listener = BtpListener::bind(runtime(), config).await.unwrap();
        let folder = TempDir::new().unwrap();
        let log = folder.path().join("log");
        command
            .args(["receive", "--json", "--address", "test.bob", "--asset", "USD:2", "--link"])
            .arg(format!("btp+ws://{}", listener.local_addr()))
            .args(arguments)
            .stdout(Stdio::piped())
            .stderr(File::create(&log).unwrap());
        // On a busy disk a commit can outlast the default, and its packets would then get T99.
        if !arguments.contains(&"--ticket-timeout") {
            command.args(["--ticket-timeout", "30"]);
        }
        let mut process = Process(command.spawn().unwrap());
        let (sender, mut events) = mpsc::unbounded_channel();
        let lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        std::thread::spawn(move || {
            lines
                .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
                .try_for_each(|event| sender.send(event))
        });
        let ready: Value = timeout(PATIENCE, events.recv()).await.unwrap().unwrap_or_default();
        assert_eq!(ready["event"], "ready", "{}", std::fs::read_to_string(log).unwrap());
        let link = SharedLink::new(listener.accept().await.unwrap().0);
        Self { link, ready, process, events, folder }
    }

    pub(crate) async fn send(&self, prepare: &Prepare) -> Reply {
        timeout(PATIENCE, self.link.send(prepare.clone())).await.unwrap().unwrap()
    }

    /// Whether the packet is fulfilled. Any Reject must be T99, or the F99 of a replay.
    pub(crate) async fn takes(&self, prepare: &Prepare) -> bool {
        let Reply::Reject(reject) = self.send(prepare).await else { return true };
        let code = match reject.message().contains("fulfilled before") {
            true => ErrorCode::F99_APPLICATION_ERROR,
            false => ErrorCode::T99_APPLICATION_ERROR,
        };
        assert_eq!(reject.code(), code, "{reject}");
        false
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.process.0)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Waits for the process to end, and gives its exit code and last event.
    pub(crate) async fn exit(&mut self) -> (Option<i32>, Value) {
        let mut last = Value::Null;
        while let Some(event) = timeout(PATIENCE, self.events.recv()).await.unwrap() {
            last = event;
        }
        (self.process.0.wait().unwrap().code(), last)
    }

    /// Sends SIGTERM, and gives the `stopped` event.
    pub(crate) async fn stop(&mut self) -> Value {
        self.signal(Signal::TERM);
        let (code, last) = self.exit().await;
        assert_eq!((code, last["event"].as_str()), (Some(0), Some("stopped")), "{}", self.log());
        last
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// The whole response to a GET from the listener of `--metrics`.
    pub(crate) async fn get(&self, path: &str) -> String {
        let mut socket = TcpStream::connect(self.ready["metrics"].as_str().unwrap()).await.unwrap();
        let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n");
        socket.write_all(request.as_bytes()).await.unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).await.unwrap();
        response
    }

    pub(crate) async fn await_health(&self, status: u16) {
        let line = format!("HTTP/1.1 {status}");
        until(&line, async || self.get("/health").await.starts_with(&line)).await;
    }

    /// Watches the health check over several of the receiver's own tests, and how often it logs.
    pub(crate) async fn stays_unhealthy(&self) {
        let (began, lines) = (std::time::Instant::now(), self.log().lines().count());
        while began.elapsed().as_millis() < 1500 {
            assert!(self.get("/health").await.starts_with("HTTP/1.1 503"), "{}", self.log());
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        let allowed = 1 + began.elapsed().as_secs() as usize / 10;
        assert!(self.log().lines().count() <= lines + allowed, "{}", self.log());
    }

    pub(crate) async fn await_metric(&self, sample: &str) {
        let line = format!("\nilp_stream_{sample}\n");
        until(sample, async || self.get("/metrics").await.contains(&line)).await;
    }
}

/// A ledger, as `ilp-stream ledger` shows it.
#[derive(Clone, Copy)]
pub(crate) struct Books<'a>(pub(crate) &'a str);

impl Books<'_> {
    /// Creates it.
    pub(crate) fn init(self) -> Self {
        let output = command().args(["init", "--ledger", self.0]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        self
    }

    pub(crate) fn text(self, arguments: &[&str]) -> String {
        let output =
            command().args(["ledger", "--ledger", self.0]).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The events before `done`, and `done`.
    pub(crate) fn events(self, arguments: &[&str]) -> (Vec<Value>, Value) {
        let text = self.text(&[arguments, &["--json"]].concat());
        let mut events: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
        let done = events.pop().unwrap();
        assert_eq!(done["event"], "done");
        (events, done)
    }

    pub(crate) fn totals(self) -> Value {
        self.events(&[]).1
    }

    /// The amounts of the packets that stand, by condition. No condition may appear twice.
    pub(crate) fn standing(self) -> BTreeMap<[u8; 32], u64> {
        let mut all = BTreeMap::new();
        for packet in self.events(&["--csv"]).0 {
            let condition = hex::FromHex::from_hex(packet["condition"].as_str().unwrap()).unwrap();
            let amount: u64 = packet["amount"].as_str().unwrap().parse().unwrap();
            let earlier = all.insert(condition, (packet["status"] == "booked").then_some(amount));
            assert_eq!(earlier, None, "{packet} is booked twice");
        }
        all.into_iter().filter_map(|(condition, amount)| Some((condition, amount?))).collect()
    }

    /// The message with which both commands refuse this ledger.
    pub(crate) fn refusal(self) -> String {
        let receive = "receive --listen 0 --token t --address test.bob --asset USD:2";
        let folder = TempDir::new().unwrap();
        let [first, _] = [receive, "ledger"].map(|arguments| {
            let mut command = command();
            command.args(arguments.split(' ')).args(["--json", "-vvv", "--ledger", self.0]);
            command.current_dir(&folder).stdout(Stdio::piped()).stderr(Stdio::piped());
            let mut process = Process(command.spawn().unwrap());
            let line = BufReader::new(process.0.stdout.take().unwrap()).lines().next();
            let event: Value = line.unwrap().unwrap().parse().unwrap();
            assert_eq!(event["event"], "error");
            let log = std::io::read_to_string(process.0.stderr.take().unwrap()).unwrap();
            assert_eq!(process.0.wait().unwrap().code(), Some(1));
            format!("{event}\n{log}")
        });
        first
    }
}
