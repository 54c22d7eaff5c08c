//! `receive` among more sockets than it can serve. These read `/proc`.

use std::{io::Write, net::TcpStream};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};

use crate::{
    process::{Net, Process, Run, ilp_stream, status_of, text, totals},
    receive::{destination, receive},
};

/// Lets this process, and those that it starts from now on, open as many sockets as the system allows.
fn raise_own_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
}

fn connect(host: &str) -> TcpStream {
    TcpStream::connect(host.trim_start_matches("http://")).unwrap()
}

/// A figure of `/proc/PID/status`, in MiB.
fn memory(process: &Process, name: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
}

#[test]
fn spsp_and_health_answer_when_silent_sockets_outnumber_the_descriptors() {
    raise_own_descriptor_limit();
    let net = Net::start("");
    let (mut receiver, ready) = receive(&net, "--spsp 0 --metrics 0");
    let limit = Rlimit { current: Some(256), maximum: Some(256) };
    prlimit(Pid::from_raw(receiver.id().cast_signed()), Resource::Nofile, limit).unwrap();
    let (spsp, metrics) = (text(&ready["spsp"]), text(&ready["metrics"]));

    let mut silent = Vec::new();
    for _ in 0..25 {
        silent.extend((0..100).map(|_| connect(spsp)));
        silent.extend((0..10).map(|_| connect(metrics)));
        assert_eq!([status_of(spsp, "/bob"), status_of(metrics, "/health")], [Some(200); 2]);
    }
    receiver.signal("TERM");
    let ended = receiver.finish();
    // It warns once a minute, and waiting for the silent clients to time out would take longer.
    assert_eq!(ended.stderr.matches("cannot accept").count(), 1, "{ended:?}");
}

#[test]
fn slow_clients_with_the_token_stay_within_the_links_memory() {
    raise_own_descriptor_limit();
    let flags = "--listen 127.0.0.1:0 --token right --address test.bob --asset USD:2";
    let mut receiver =
        ilp_stream(&format!("receive --json {flags}")).env_remove("ILP_STREAM_LINK").start();
    let ready = receiver.ready();
    let (host, idle) = (text(&ready["listen"]), memory(&receiver, "VmRSS"));

    // Heads that are too long and that only just fit, with the largest bodies and with small ones.
    for (head_len, body_len) in [(60_000, 43_000), (16_000, 43_000), (16_000, 2000)] {
        let (padding, body) = ("x".repeat(head_len), "x".repeat(body_len - 1));
        let request = format!(
            "POST / HTTP/1.1\r\nAuthorization: right\r\nX: {padding}\r\nContent-Length: {body_len}\r\n\r\n{body}"
        );
        let mut slow = Vec::new();
        for _ in 0..4096 / 64 {
            for _ in 0..64 {
                let mut client = connect(host);
                // The receiver may have refused it already.
                client.write_all(request.as_bytes()).ok();
                slow.push(client);
            }
            // Once this is answered the earlier ones have been read, so they count as peers.
            assert_eq!(status_of(host, "/"), Some(401));
        }
    }

    let link = format!("--link http://{host} --token right --address test.alice --asset USD:2");
    let done = ilp_stream(&format!("pay {} {link} --send 1000 --json", destination(&ready))).run();
    assert_eq!(totals(&done.last("done", 0)), [1000, 1000, 0]);
    let (peak, after) = (memory(&receiver, "VmHWM"), memory(&receiver, "VmRSS"));
    println!("MiB resident: {idle} idle, {peak} at the peak, {after} after they left");
    assert!(peak - idle <= 64, "it grew from {idle} to {peak} MiB");
}
