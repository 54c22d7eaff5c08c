//! What `receive` says on stdout while it runs, and when nobody reads that.

use std::io::{BufRead, BufReader};

use serde_json::Value;

use crate::{
    process::{Net, Run, amount, text},
    receive::receive,
};

#[test]
fn what_arrives_is_summed_by_tag() {
    let net = Net::start("--max-packet 10");
    for kind in ["", "--stateless"] {
        let (mut receiver, ready) = receive(&net, &format!("--spsp 0 {kind}"));
        for (tag, sent) in [("a", 3000), ("", 50)] {
            net.command(&format!("pay {}/{tag} --send {sent}", text(&ready["spsp"])))
                .run()
                .exited(0);
            let (mut arrived, mut events) = (0, 0);
            while arrived < sent {
                let event = receiver.next_json();
                assert_eq!(
                    (text(&event["event"]), event["tag"].as_str().unwrap_or("")),
                    ("received", tag)
                );
                (arrived, events) = (arrived + amount(&event["amount"]), events + 1);
            }
            assert!(arrived == sent && events < 100, "{arrived} in {events} events");
        }
    }
}

#[cfg(unix)]
#[test]
fn a_stdout_that_nobody_reads_holds_up_no_packet_and_no_shutdown() {
    use std::io::Write;

    let net = Net::start("--max-packet 10");
    let (near, far) = std::os::unix::net::UnixStream::pair().unwrap();
    let stdout = std::os::fd::OwnedFd::from(far.try_clone().unwrap());
    let mut receiver = net.command("receive --json --spsp 0").stdout(stdout).start();
    let ready: Value = BufReader::new(&near).lines().next().unwrap().unwrap().parse().unwrap();
    far.set_nonblocking(true).unwrap();
    while (&far).write(&[b'\n'; 512]).is_ok() {}
    far.set_nonblocking(false).unwrap();

    // The second payment comes after the receiver has tried to tell of the first.
    for pause in [1500, 0] {
        net.command(&format!("pay {} --send 500", text(&ready["spsp"]))).run().exited(0);
        std::thread::sleep(std::time::Duration::from_millis(pause));
    }
    receiver.signal("TERM");
    receiver.finish().exited(0);
}
