//! How `pipe` ends.

use ilp_stream_tokio::Stream;

use crate::{
    peer::{Peer, block_on},
    process::{Net, Process, Run, assert_says},
};

/// A pipe whose stdin stays open, and the other end of its stream.
fn connected(net: &Net, flags: &str) -> (Peer, Process, Stream) {
    let bob = Peer::start(net);
    let mut pipe = net.command(&format!("pipe {} {flags}", bob.destination())).start();
    pipe.write_line("ping");
    let stream = block_on(async {
        let stream = bob.server.accept().await.unwrap().accept_stream().await.unwrap();
        assert_eq!(stream.read(&mut [0; 16]).await.unwrap(), 5);
        stream
    });
    (bob, pipe, stream)
}

#[test]
fn it_ends_when_the_peer_closes() {
    let net = Net::start("");
    let (_bob, mut pipe, stream) = connected(&net, "--linger 0");
    block_on(async {
        stream.write_all(b"\x1b\xffpong").await.unwrap();
        stream.close().await.unwrap();
    });
    assert_eq!(pipe.finish().exited(0).bytes, b"\x1b\xffpong");
}

#[test]
fn input_that_a_closed_stream_cannot_take_is_a_failure() {
    let net = Net::start("");
    let (_bob, mut pipe, stream) = connected(&net, "--linger 50");
    block_on(async { stream.close().await.unwrap() });
    pipe.write_line("too late");
    assert_says(&pipe.finish().exited(1).stderr, &["closed"]);
}

#[test]
fn an_abort_is_a_failure_with_its_reason() {
    let net = Net::start("");
    let (_bob, mut pipe, stream) = connected(&net, "--json");
    stream.abort("out of paper");
    assert_says(&pipe.finish().last("error", 1).to_string(), &["out of paper"]);
}

#[test]
fn a_closed_stdout_ends_it_quietly() {
    let net = Net::start("");
    let bob = Peer::start(&net);
    let mut command = net.command(&format!("pipe {}", bob.destination()));
    let mut pipe = command.stdout(std::io::pipe().unwrap().1).start();
    pipe.write_line("ping");
    let _stream = block_on(async {
        let stream = bob.server.accept().await.unwrap().accept_stream().await.unwrap();
        stream.write_all(b"pong").await.unwrap();
        stream
    });
    assert_eq!(pipe.finish().exited(0).stderr, "");
}

#[test]
fn by_default_it_lingers_for_an_answer_over_a_slow_path() {
    let net = Net::start("--delay 0.75");
    let (_bob, mut pipe, stream) = connected(&net, "");
    pipe.close_stdin();
    block_on(async {
        stream.write_all(b"pong").await.unwrap();
        stream.close().await.unwrap();
    });
    assert_eq!(pipe.finish().exited(0).bytes, b"pong");
}

#[test]
fn one_that_is_stopped_after_some_input_is_not_retryable() {
    let net = Net::start("");
    let (_bob, mut pipe, _stream) = connected(&net, "--json");
    pipe.signal("TERM");
    let ended = pipe.finish();
    assert_eq!(ended.last("error", 1)["retryable"], false);
    assert_says(&ended.stderr, &["the same command would send it again"]);
}
