//! A receiver whose socket is reset, and which logs in again.

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

use crate::{
    peer::block_on,
    process::{Net, Run, amount, assert_says, ilp_stream, status_of, text, totals},
    receive::destination,
};

/// Relays one socket at a time, to the network that it was last given.
struct Proxy {
    url: String,
    targets: mpsc::UnboundedSender<String>,
}

impl Proxy {
    fn to(net: &Net) -> Self {
        let (targets, mut next) = mpsc::unbounded_channel::<String>();
        let address = block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            tokio::spawn(async move {
                let (mut target, mut left_open) = (next.recv().await, Vec::new());
                while let Some(url) = target {
                    let (mut near, _) = listener.accept().await.unwrap();
                    let mut far = TcpStream::connect(url.replace("btp+ws://", "")).await.unwrap();
                    let relay = async {
                        copy_bidirectional(&mut near, &mut far).await.ok();
                        std::future::pending().await
                    };
                    target =
                        tokio::select! { target = next.recv() => target, never = relay => never };
                    left_open.push(far);
                }
            });
            address
        });
        targets.send(net.url.clone()).unwrap();
        Self { url: format!("btp+ws://{address}"), targets }
    }

    /// Cuts only the client's side of the socket. The next one goes to `net`.
    fn reset(&self, net: &Net) {
        self.targets.send(net.url.clone()).unwrap();
    }

    fn receive(&self) -> std::process::Command {
        ilp_stream(&format!("receive --json -v --token bob --metrics 0 --link {}", self.url))
    }
}

#[test]
fn a_receiver_is_reached_again_while_its_old_socket_lingers() {
    let net = Net::start("");
    let proxy = Proxy::to(&net);
    let mut receiver = proxy.receive().start();
    let ready = receiver.ready();
    proxy.reset(&net);
    receiver.wait_for_stderr("up again");
    let done = net.command(&format!("pay {} --send 1000 --json", destination(&ready))).run();
    assert_eq!(totals(&done.last("done", 0)), [1000, 1000, 0]);
    assert_eq!(status_of(text(&ready["metrics"]), "/health"), Some(200));
    assert_eq!(amount(&receiver.stop()["received"]), 1000);
}

#[cfg(unix)]
#[test]
fn health_fails_while_the_link_is_down() {
    let net = Net::start("");
    let proxy = Proxy::to(&net);
    let mut receiver = proxy.receive().start();
    let ready = receiver.ready();
    net.process.signal("STOP");
    proxy.reset(&net);
    receiver.wait_for_stderr("link is down");
    // The line is logged just before the link is marked.
    assert!((0..1000).any(|_| status_of(text(&ready["metrics"]), "/health") == Some(503)));
    net.process.signal("CONT");
    receiver.wait_for_stderr("up again");
    assert_eq!(status_of(text(&ready["metrics"]), "/health"), Some(200));
}

#[test]
fn a_receiver_that_is_given_another_address_says_so_and_exits() {
    let (net, other) = (Net::start(""), Net::start("--address test.other"));
    let proxy = Proxy::to(&net);
    let mut receiver = proxy.receive().start();
    receiver.ready();
    proxy.reset(&other);
    let ended = receiver.finish();
    let error = ended.last("error", 1);
    assert_says(text(&error["message"]), &["from test.net.", "to test.other."]);
    assert_says(&ended.stderr, &["another account", "test.net.", "test.other."]);
}
