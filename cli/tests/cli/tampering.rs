//! `pay` through a connector that forwards probes honestly, and tampers with money.

use ilp_stream_tokio::{
    Credentials, Link, Prepare, Reply, condition_of,
    link::{BtpListener, BtpListenerConfig, LinkConfig},
    runtime,
    sans_io::wire::Keys,
    spsp,
};
use serde_json::json;

use crate::{
    javascript::Peers,
    peer::{Peer, block_on},
    process::{Ended, Net, Run, amount, assert_says, ilp_stream, text, totals},
};

#[derive(Clone, Copy)]
struct Tampering {
    prepare: fn(&mut Prepare),
    reply: fn(&mut Reply),
}

impl Tampering {
    /// Runs `pay` with this between it and `net`. It knows the secret, to tell money from probes.
    fn pay(self, net: &Net, to: &Credentials, flags: &str) -> Ended {
        let keys = Keys::derive(to.secret());
        let address = block_on(async {
            let upstream = LinkConfig::new(&net.url).unwrap().token("alice").open(runtime());
            let upstream = upstream.await.unwrap();
            let config = BtpListenerConfig::new(([127, 0, 0, 1], 0).into()).any_token();
            let listener = BtpListener::bind(runtime(), config).await.unwrap();
            let address = listener.local_addr();
            tokio::spawn(async move {
                let (payer, _) = listener.accept().await.unwrap();
                while let Some(incoming) = payer.receive().await {
                    let (mut prepare, responder) = incoming.into_parts();
                    let is_money = prepare.amount > 0
                        && condition_of(&keys.fulfillment(&prepare.data)) == prepare.condition;
                    if is_money {
                        (self.prepare)(&mut prepare);
                    }
                    let mut reply = upstream.send(prepare).await.unwrap();
                    if is_money {
                        (self.reply)(&mut reply);
                    }
                    responder.respond(reply);
                }
            });
            address
        });
        let (to, secret) = (to.address(), to.secret().to_base64());
        ilp_stream(&format!("pay {to} --secret {secret} --link btp+ws://{address} {flags}")).run()
    }
}

/// `@interledger/stream-receiver` fulfils any packet of 0, and says that 0 arrived.
#[test]
#[ignore = "needs Node, and `npm ci` in conformance/js"]
fn money_that_is_forwarded_as_nothing_stops_the_payment() {
    let net = Net::start("--rate 99/113 --max-packet 10000");
    let mut node = Peers::start(&net);
    let receiver = node.call("statelessReceiver", json!({}));
    let pointer = format!("{}/bob", text(&receiver["spsp"])).parse().unwrap();
    let to = block_on(async { spsp::Query::new(pointer).allow_loopback().send(runtime()).await })
        .unwrap();

    let thief = Tampering { prepare: |prepare| prepare.amount = 0, reply: |_| {} };
    // The thief keeps what is in flight at the first reply, and the first window has 16 packets.
    for order in [100_000, 10_000_000] {
        let ended =
            thief.pay(&net, to.credentials(), &format!("--send {order} --min-rate 0.87 --json"));
        let error = ended.last("error", 1);
        let [sent, delivered, in_doubt] = totals(&error);
        assert!((1..=order.min(160_000)).contains(&sent), "{ended:?}");
        assert_eq!([delivered, amount(&error["assumed"]), in_doubt], [0, 0, 0]);
        assert_eq!(error["retryable"], false);
        assert_says(&ended.stderr, &["delivered only 0", "kept the difference"]);
    }
    assert_eq!(node.call("packets", json!({ "receiver": receiver["receiver"] })), json!([]));
}

#[test]
fn fulfills_with_ruined_data_stop_the_payment_and_are_reported_as_assumed() {
    let net = Net::start("--rate 0.99 --max-packet 20");
    let bob = Peer::start(&net);
    let pay = |flags: &str| {
        let ruin = |reply: &mut Reply| {
            if let Reply::Fulfill(fulfill) = reply {
                fulfill.data = "ruined".into();
            }
        };
        let to = bob.server.credentials(&Default::default()).unwrap();
        Tampering { prepare: |_| {}, reply: ruin }.pay(
            &net,
            &to,
            &format!("{flags} --slippage 0.1"),
        )
    };
    let ended = pay("--deliver 20000 --json");
    let error = ended.last("error", 1);
    let [_, delivered, _] = totals(&error);
    assert!((1..2000).contains(&delivered) && delivered <= bob.received(), "{ended:?}");
    assert_eq!(amount(&error["assumed"]), delivered);
    assert_says(&ended.stderr, &["unreadable", "ask the receiver what arrived"]);

    assert_eq!(amount(&pay("--send 20 --json").last("done", 0)["assumed"]), 18);
    assert_says(&pay("--send 20").exited(0).stdout, &["assumed    0.000000018 USD"]);
    let honest = net.command(&format!("pay {} --send 20 --slippage 0.1", bob.destination())).run();
    assert!(!honest.exited(0).stdout.contains("assumed"));
}
