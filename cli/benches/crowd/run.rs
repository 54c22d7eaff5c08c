//! One run: the crowd arrives, stays, and falls silent, while an honest sender pays.

use std::{
    cell::{Cell, RefCell},
    process::Command,
    rc::Rc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use ilp_stream_tokio::{
    Asset, Client, Link, Order, Prepare, Reply,
    link::{SendError, SharedLink},
    runtime,
};
use tokio::time::sleep;

use crate::{
    client::Hoarder,
    harness::{Payer, Receiver, server_secret},
};

const ADDRESS_SPACE_KIB: u64 = 1 << 20;
/// The clients that are at work at any moment. The others hold on to what they have.
const AT_ONCE: usize = 16;
/// Well within the receiver's idle timeout, so that all of the crowd is there at the end.
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PAYMENT: u64 = 1000;

#[derive(Clone, Copy)]
pub(crate) struct Size {
    clients: usize,
    /// The most packets with money that each sends.
    packets: u64,
    silence: Duration,
    pub(crate) time_limit: Duration,
}

/// A connection remembers 6,000 conditions at most.
pub(crate) const FULL: Size = Size {
    clients: 10_000,
    packets: 6000,
    silence: Duration::from_secs(10),
    time_limit: Duration::from_secs(1800),
};
pub(crate) const SMALL: Size = Size {
    clients: 100,
    packets: 64,
    silence: Duration::ZERO,
    time_limit: Duration::from_secs(300),
};

pub(crate) async fn run(size: Size, flags: &[&str]) {
    let mut receiver = Receiver::start_from(capped(), flags).await;
    let (began, link) = (Instant::now(), receiver.link.clone());
    let sender = Client::builder(runtime()).account("test.alice".parse().unwrap(), usd());
    let sender = sender.open(SendOnly(link.clone())).await.unwrap();
    let (crowd, payments) = (RefCell::new(Vec::new()), Cell::new(0));

    let arrive = stream::iter(0..size.clients).for_each_concurrent(AT_ONCE, async |number| {
        let hoarder = Rc::new(Hoarder::new(&receiver));
        // Half of them can be written to, and never answer.
        hoarder.hoard_data(number % 2 == 0).await;
        hoarder.fill_replay_memory(size.packets).await;
        crowd.borrow_mut().push(hoarder);
    });
    let count_connected = async || {
        let crowd = stream::iter(crowd.borrow().clone());
        let pings = crowd.map(async |hoarder| hoarder.is_still_connected().await);
        pings.buffer_unordered(256).fold(0, async |count, is| count + usize::from(is)).await
    };
    let stay = async {
        loop {
            sleep(PING_INTERVAL).await;
            let (connected, resident) = (count_connected().await, mebibytes(&receiver, "VmRSS"));
            eprintln!("{:>5} s: {connected} clients, {resident} MiB", began.elapsed().as_secs());
        }
    };
    let pay = async || {
        let (to, began) = (Payer::tagged("honest").credentials, Instant::now());
        let report = sender.pay(&to, Order::deliver(PAYMENT)).await;
        let report = report.unwrap_or_else(|error| panic!("{error}\n{}", receiver.log()));
        assert_eq!(report.totals().delivered, PAYMENT);
        payments.set(payments.get() + 1);
        began.elapsed()
    };
    let (mut slowest, has_arrived) = (Duration::ZERO, Cell::new(false));
    let keep_paying = async {
        while !has_arrived.get() {
            slowest = slowest.max(pay().await);
            sleep(Duration::from_millis(500)).await;
        }
    };
    let arrive = async {
        tokio::select! {
            () = arrive => has_arrived.set(true),
            () = stay => {}
        }
    };
    // Dropping a Prepare would answer it.
    let mut unanswered = Vec::new();
    let ignore = async {
        while let Some(incoming) = link.receive().await {
            unanswered.push(incoming.into_parts().1);
        }
    };
    let everything = async {
        tokio::join!(arrive, keep_paying);
        let connected = count_connected().await;
        sleep(size.silence).await;
        (connected, pay().await)
    };
    let (connected, last) = tokio::select! {
        ending = everything => ending,
        () = ignore => panic!("the receiver has gone\n{}", receiver.log()),
    };

    let [resident, mapped] = ["VmHWM", "VmPeak"].map(|field| mebibytes(&receiver, field));
    let crowd = crowd.take().into_iter().map(|hoarder| hoarder.tally());
    let (packets, bytes) = crowd.fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    println!("clients          {}, of which {connected} were connected at the end", size.clients);
    println!("accepted         {packets} packets with money, and {} MiB of data", bytes >> 20);
    println!("honest payments  {}, the slowest in {:.2?}", payments.get(), slowest.max(last));
    println!("peak memory      {resident} MiB resident, {mapped} MiB of address space");
    println!("time             {:.0?}", began.elapsed());
    assert_eq!(connected, size.clients);
    let received = packets + payments.get() * PAYMENT;
    assert_eq!(receiver.stop().await["received"], received.to_string());
    assert!(receiver.log().contains(r#"limit="memory""#), "the crowd never reached the budget");
}

fn usd() -> Asset {
    Asset::new("USD", 2)
}

/// The binary under the limit, with the threads that it would start on a machine of 64 cores.
fn capped() -> Command {
    let mut shell = Command::new("/bin/sh");
    let script = format!(r#"ulimit -v {ADDRESS_SPACE_KIB} && ulimit -c 0 && exec "$0" "$@""#);
    shell.env_clear().args(["-c", &script, env!("CARGO_BIN_EXE_ilp-stream")]);
    shell.env("ILP_STREAM_SERVER_SECRET", server_secret().to_base64());
    shell.env("TOKIO_WORKER_THREADS", "64");
    shell
}

fn mebibytes(receiver: &Receiver, field: &str) -> u64 {
    let path = format!("/proc/{}/status", receiver.pid().as_raw_nonzero());
    let status = std::fs::read_to_string(path).unwrap();
    let line = status.lines().find(|line| line.starts_with(field));
    let line = line.unwrap_or_else(|| panic!("the receiver has gone\n{}", receiver.log()));
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
}

/// Leaves the link's incoming Prepares, which are for the crowd, to somebody else.
struct SendOnly(SharedLink);

impl Link for SendOnly {
    async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        self.0.send(prepare).await
    }
}
