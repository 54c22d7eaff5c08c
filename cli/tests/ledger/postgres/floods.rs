//! A port that is not PostgreSQL's, and sends bytes without end. Linux alone enforces `ulimit -v`.
#![cfg(target_os = "linux")]

use std::{
    io::{Read, Write},
    net::TcpListener,
    process::{Command, Stdio},
    thread,
};

use crate::{
    harness::Cluster,
    process::{Run, assert_says, text},
};

/// That the login has worked, and that the server is ready.
const WELCOME: &[u8] = b"R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I";
const LONGEST_MESSAGE: &[u8] = b"E\x7f\xff\xff\xff";
const NOTICE: &[u8] = b"N\0\0\0\x19SWARNING\0C01000\0Mno\0\0";

#[test]
fn a_port_that_never_stops_sending_is_a_plain_error_within_little_memory() {
    for (welcome, start, piece, words) in [
        (&b""[..], &b""[..], &b"y\n"[..], "far more than was asked"),
        (b"", &WELCOME[..9], NOTICE, "far more than was asked"),
        (WELCOME, LONGEST_MESSAGE, b"\0", "cannot use the ledger"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = Cluster::url_at("127.0.0.1", listener.local_addr().unwrap().port());
        thread::spawn(move || -> std::io::Result<()> {
            let (mut socket, flood) = (listener.accept()?.0, piece.repeat(1 << 16));
            socket.write_all(welcome)?;
            socket.read_exact(&mut [0])?;
            socket.write_all(start)?;
            loop {
                socket.write_all(&flood)?;
            }
        });
        let mut command = Command::new("sh");
        command.args(["-c", r#"ulimit -v 400000; exec "$0" ledger --json --ledger "$1""#]);
        command.args([env!("CARGO_BIN_EXE_ilp-stream"), &url]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        assert_says(text(&command.run().last("error", 1)["message"]), &[words]);
    }
}
