//! Ctrl-C, and the other signals that would end the process.

use std::{
    net::TcpListener,
    process::Stdio,
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use ilp_stream_tokio::Ticket;
use rustix::{
    process::{Pid, Signal, kill_process},
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
};

use crate::{
    peer::{Peer, block_on},
    process::{Net, PATIENCE, Process, Run, assert_says, ilp_stream, totals},
};

/// Numbers 34 and 64 are the ends of Linux's real-time range.
const SIGNALS: &str = if cfg!(target_os = "linux") {
    "INT TERM QUIT ABRT USR1 USR2 ALRM VTALRM PROF XCPU IO PWR 34 64"
} else {
    "INT TERM QUIT ABRT USR1 USR2 ALRM VTALRM PROF XCPU"
};

/// A payment of many packets, with its first ticket still open.
fn paying(net: &Net) -> (Peer, Process, Ticket, Receiver<Ticket>) {
    paying_with(net, Stdio::piped())
}

fn paying_with(net: &Net, stderr: Stdio) -> (Peer, Process, Ticket, Receiver<Ticket>) {
    let (sender, tickets) = mpsc::channel();
    let bob = Peer::start_with(net, |server| {
        server.should_fulfill(move |ticket| {
            sender.send(ticket).ok();
            async {}
        })
    });
    let pay = net
        .command(&format!("pay {} --send 100000 --json", bob.destination()))
        .stderr(stderr)
        .start();
    (bob, pay, tickets.recv_timeout(PATIENCE).unwrap(), tickets)
}

fn interrupted(net: &Net, signal: &str) -> (Peer, Process, Ticket, Receiver<Ticket>) {
    let (bob, pay, first, tickets) = paying(net);
    pay.signal(signal);
    pay.wait_for_stderr("waiting for the packets in flight");
    (bob, pay, first, tickets)
}

fn accept_all(first: Ticket, tickets: Receiver<Ticket>) {
    std::thread::spawn(move || {
        for ticket in [first].into_iter().chain(tickets) {
            block_on(async { ticket.accept().await }).unwrap();
        }
    });
}

#[test]
fn the_first_waits_for_the_packets_in_flight() {
    for signal in SIGNALS.split(' ') {
        let net = Net::start("--max-packet 1000");
        let (bob, mut pay, first, tickets) = interrupted(&net, signal);
        accept_all(first, tickets);
        let ended = pay.finish();
        let error = ended.last("error", 1);
        let [sent, delivered, in_doubt] = totals(&error);
        assert!((1000..100_000).contains(&sent) && error["retryable"] == false, "{ended:?}");
        assert_eq!([delivered, in_doubt], [bob.received(), 0]);
        assert_says(&ended.stderr, &["interrupted", "the same command would pay it again"]);
    }
}

/// GNU `timeout` signals its child and then the child's group, and systemd may add another kind.
#[test]
fn two_within_milliseconds_are_one() {
    let net = Net::start("--max-packet 1000");
    for pair in [[Signal::TERM; 2], [Signal::INT; 2], [Signal::TERM, Signal::INT]] {
        let (bob, mut pay, first, tickets) = paying(&net);
        for signal in pair {
            kill_process(Pid::from_raw(pay.id() as i32).unwrap(), signal).unwrap();
            // The kernel would merge two that come before the process has taken the first.
            std::thread::sleep(Duration::from_millis(5));
        }
        pay.wait_for_stderr("waiting for the packets in flight");
        accept_all(first, tickets);
        let [_, delivered, in_doubt] = totals(&pay.finish().last("error", 1));
        assert_eq!([delivered, in_doubt], [bob.received(), 0]);
    }
}

#[test]
fn a_hangup_with_no_terminal_and_the_signals_of_failed_writes_stop_nothing() {
    let net = Net::start("--max-packet 1000");
    let (_bob, mut pay, first, tickets) = paying(&net);
    ["HUP", "PIPE", "XFSZ"].into_iter().for_each(|signal| pay.signal(signal));
    accept_all(first, tickets);
    assert_eq!(totals(&pay.finish().last("done", 0)), [100_000, 100_000, 0]);
}

/// A closed terminal may send two, which is no reason to leave money in doubt.
#[test]
fn hangups_at_a_terminal_stop_in_good_order() {
    use std::{io::BufRead, os::unix::fs::OpenOptionsExt};

    let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&terminal).and_then(|()| unlockpt(&terminal)).unwrap();
    let name = ptsname(&terminal, []).unwrap().into_string().unwrap();
    let stderr =
        std::fs::File::options().write(true).custom_flags(libc::O_NOCTTY).open(name).unwrap();
    let net = Net::start("--max-packet 1000");
    let (bob, mut pay, first, tickets) = paying_with(&net, stderr.into());
    pay.signal("HUP");
    let mut shown = std::io::BufReader::new(std::fs::File::from(terminal)).lines();
    assert!(shown.any(|line| line.unwrap().contains("waiting for the packets in flight")));
    // One that came at once would count as a part of the first.
    std::thread::sleep(Duration::from_millis(400));
    pay.signal("HUP");
    accept_all(first, tickets);
    let [_, delivered, in_doubt] = totals(&pay.finish().last("error", 1));
    assert_eq!([delivered, in_doubt], [bob.received(), 0]);
}

#[test]
fn one_before_the_payment_reports_that_nothing_was_sent() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let link = format!("--link btp+ws://{}", silent.local_addr().unwrap());
    let mut pay = ilp_stream(&format!(
        "pay http://{}/bob --send 1 --json {link}",
        silent.local_addr().unwrap()
    ))
    .start();
    let _socket = silent.accept().unwrap();
    pay.signal("TERM");
    let error = pay.finish().last("error", 1);
    assert_eq!((totals(&error), error["retryable"].as_bool()), ([0, 0, 0], Some(true)));
}

#[test]
fn one_while_the_link_closes_leaves_the_payment_done() {
    let net = Net::start("");
    let bob = Peer::start(&net);
    let mut pay = net.command(&format!("pay {} --send 5 --json", bob.destination())).start();
    assert_eq!(totals(&pay.next_json()), [5, 5, 0]);
    pay.signal("TERM");
    assert_eq!(pay.finish().exited(0).stdout, "");
}

#[test]
fn the_demo_reports_its_totals_too() {
    let mut demo = ilp_stream("demo --send 1000000USD --json").start();
    demo.wait_for_stderr("packets in flight");
    demo.signal("TERM");
    let error = demo.finish().last("error", 1);
    assert!(totals(&error)[2] == 0 && error["retryable"] == true, "{error}");
}

#[test]
fn each_stops_a_receiver_in_good_order() {
    let net = Net::start("");
    for signal in SIGNALS.split(' ') {
        let mut receiver = net.command("receive --json").start();
        receiver.ready();
        receiver.signal(signal);
        assert_eq!(receiver.finish().last("stopped", 0)["received"], "0");
    }
}

#[test]
fn the_second_exits_with_them_in_doubt() {
    let net = Net::start("--max-packet 1000");
    let (_bob, mut pay, first, _tickets) = interrupted(&net, "INT");
    // One that came at once would count as a part of the first.
    std::thread::sleep(Duration::from_millis(400));
    pay.signal("INT");
    let ended = pay.finish();
    let error = ended.last("error", 3);
    let [sent, _, in_doubt] = totals(&error);
    assert_eq!(error["retryable"], false);
    assert!(sent == 0 && (first.amount()..100_000).contains(&in_doubt), "{ended:?}");
}
