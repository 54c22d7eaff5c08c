//! `receive` among more sockets than it can serve. These read `/proc`.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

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

/// Checks that `receive` can still be paid after `flood`, and never grew by more than `max_mib`.
fn assert_survives(max_mib: u64, flood: impl FnOnce(&str)) {
    raise_own_descriptor_limit();
    let flags = "--listen 127.0.0.1:0 --token right --address test.bob --asset USD:2";
    let mut receiver =
        ilp_stream(&format!("receive --json {flags}")).env_remove("ILP_STREAM_LINK").start();
    let ready = receiver.ready();
    let (host, idle) = (text(&ready["listen"]), memory(&receiver, "VmRSS"));
    flood(host);

    let link = format!("--link http://{host} --token right --address test.alice --asset USD:2");
    let done = ilp_stream(&format!("pay {} {link} --send 1000 --json", destination(&ready))).run();
    assert_eq!(totals(&done.last("done", 0)), [1000, 1000, 0]);
    let (peak, after) = (memory(&receiver, "VmHWM"), memory(&receiver, "VmRSS"));
    println!("MiB resident: {idle} idle, {peak} at the peak, {after} after they left");
    assert!(peak - idle <= max_mib, "it grew from {idle} to {peak} MiB");
}

#[test]
fn slow_clients_with_the_token_stay_within_the_links_memory() {
    assert_survives(64, send_slowly);
}

fn send_slowly(host: &str) {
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
}

#[test]
fn http2_clients_that_open_every_stream_stay_within_the_links_memory() {
    assert_survives(96, |host| {
        let mut stuck = Vec::new();
        for (token, clients) in [("wrong", 300), ("right", 1100), ("wrong", 300)] {
            let opening = unfinished_http2_requests(token);
            for _ in 0..clients {
                let mut client = connect(host);
                // The listener's settings show that it has begun to read. It may leave instead.
                client.write_all(&opening).and_then(|()| client.read(&mut [0])).ok();
                stuck.push(client);
            }
        }
    });
}

/// A client's preface, a window that lets no answer's body out, and 256 heads with no body.
fn unfinished_http2_requests(token: &str) -> Vec<u8> {
    const HEADERS: [u8; 2] = [1, 4];
    const SETTINGS: [u8; 2] = [4, 0];
    const NO_WINDOW: [u8; 6] = [0, 4, 0, 0, 0, 0];
    let frame = |kind: [u8; 2], stream: u32, payload: &[u8]| {
        [&[0, 0, payload.len() as u8], &kind[..], &stream.to_be_bytes(), payload].concat()
    };
    let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
    let headers = [
        (":method", "POST"),
        (":scheme", "http"),
        (":path", "/"),
        ("authorization", token),
        ("content-length", "100"),
    ];
    let head = headers.map(|(name, value)| [vec![0], text(name), text(value)].concat()).concat();
    let mut bytes =
        [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &frame(SETTINGS, 0, &NO_WINDOW)].concat();
    bytes.extend((0..256).flat_map(|number| frame(HEADERS, 2 * number + 1, &head)));
    bytes
}
