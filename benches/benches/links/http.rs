//! The stateless receiver over HTTP, beside a bare echo and beside `@interledger/stream-receiver`.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use ilp_stream_benches::{
    measure::{Effort, median},
    pair::issuer,
    stateless::Stateless,
};
use ilp_stream_tokio::{Prepare, condition_of, runtime};

use crate::{
    load,
    servers::{SECRET, TOKEN, one_thread},
    this_program,
};

const ECHO: &str = "A bare hyper echo";
const OURS: &str = "Our stateless receiver";
const OURS_ON_HTTP2: &str = "The same over HTTP/2, on one connection";
const NODE: &str = "stream-receiver behind Node's server";

/// Turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

/// A server's process, which ends when this is dropped.
struct Server {
    label: &'static str,
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    port: u16,
    /// Seconds a request in each round, by the wall clock and of the server's CPU.
    rounds: Vec<[f64; 2]>,
}

impl Server {
    fn start(label: &'static str, command: &mut Command) -> Self {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.expect("a process");
        let output = BufReader::new(child.stdout.take().expect("a pipe")).lines();
        let mut server = Self { label, child, output, port: 0, rounds: Vec::new() };
        server.port = server.read_number() as u16;
        server
    }

    fn read_number(&mut self) -> u64 {
        self.output.next().and_then(|line| line.ok()?.parse().ok()).expect("a running server")
    }

    fn cpu_time(&mut self) -> Duration {
        writeln!(self.child.stdin.as_ref().expect("a pipe")).expect("a running server");
        Duration::from_nanos(self.read_number())
    }

    async fn measure(&mut self, prepare: &Prepare, time: Duration) -> [f64; 2] {
        let (cpu_before, start) = (self.cpu_time(), Instant::now());
        let served = tokio::time::timeout(PATIENCE, async {
            match self.label {
                OURS_ON_HTTP2 => load::http2(self.port, prepare, time).await,
                _ => load::http1(self.port, prepare, time).await,
            }
        });
        let served = served.await.expect("an answer");
        let times = [start.elapsed(), self.cpu_time() - cpu_before];
        let is_paid = condition_of(&served.last_reply.fulfillment) == prepare.condition;
        assert_eq!(is_paid, self.label != ECHO);
        times.map(|time| time.as_secs_f64() / served.requests as f64)
    }

    fn medians(&self) -> [f64; 2] {
        std::array::from_fn(|at| median(self.rounds.iter().map(|round| round[at]).collect()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}

fn start_servers() -> Vec<Server> {
    let ours = [
        (ECHO, "echo"),
        (OURS, "ours"),
        ("The same with a hook that accepts", "hook"),
        (OURS_ON_HTTP2, "ours"),
    ];
    let start = |(label, name)| Server::start(label, this_program().args(["serve", name]));
    let mut servers = Vec::from(ours.map(start));
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../conformance/js");
    if folder.join("node_modules").exists() {
        let secret: String = SECRET.iter().map(|byte| format!("{byte:02x}")).collect();
        let mut node = Command::new("node");
        node.arg(folder.join("http_server.js"));
        node.args([issuer().account().address().as_str(), &secret, TOKEN]);
        servers.push(Server::start(NODE, &mut node));
    } else {
        println!("\nSKIPPED: Node's row, which needs `npm ci` in conformance/js");
    }
    servers
}

/// Every round loads each server in turn, so that a slow spell of the machine touches them alike.
pub(crate) fn table(effort: Effort) {
    let mut servers = start_servers();
    let time = Duration::from_millis(effort.pick(500, 1));
    one_thread().block_on(async {
        let prepare = Prepare::decode(Stateless::new().prepare).expect("a Prepare");
        for round in 0..=effort.pick(9, 1) {
            for server in &mut servers {
                let expires_at = runtime().timestamp().saturating_add(PATIENCE);
                let prepare = Prepare { expires_at, ..prepare.clone() };
                // The first round only warms up, which Node needs longer for.
                let figures = server.measure(&prepare, time * if round == 0 { 3 } else { 1 }).await;
                server.rounds.extend((round > 0).then_some(figures));
            }
        }
    });

    println!(
        "\n| Server, on one thread with {} requests under way | Requests a second | Of the echo's \
         | Its CPU a request | The echo's CPU over that |\n|---|---|---|---|---|",
        load::IN_FLIGHT
    );
    let [echo_wall, echo_cpu] = servers[0].medians();
    for server in &servers {
        let [wall, cpu] = server.medians();
        let (rate, micros) = (1e-3 / wall, cpu * 1e6);
        let [by_wall, by_cpu] = [echo_wall / wall, echo_cpu / cpu].map(|ratio| 100.0 * ratio);
        println!(
            "| {} | {rate:.1}k | {by_wall:.0}% | {micros:.1} µs | {by_cpu:.0}% |",
            server.label
        );
    }
    let medians = |label| Some(servers.iter().find(|server| server.label == label)?.medians());
    if let (Some(ours), Some(node)) = (medians(OURS), medians(NODE)) {
        let [by_wall, by_cpu] = [node[0] / ours[0], node[1] / ours[1]];
        println!(
            "\nOurs is {by_wall:.1} x as fast as Node's by the clock, and {by_cpu:.1} x by CPU."
        );
    }
}
