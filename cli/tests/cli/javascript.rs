//! `net` and `receive` with the JavaScript peers of the conformance suite.

use serde_json::{Value, json};

use crate::{
    node::Node,
    process::{Net, Run, amount, assert_says, ilp_stream, text},
};

/// The JavaScript peers, with accounts on a [`Net`].
pub(crate) struct Peers {
    node: Node,
    port: String,
    calls: usize,
}

impl Peers {
    pub(crate) fn start(net: &Net) -> Self {
        Self { node: Node::start(), port: net.url.rsplit(':').next().unwrap().into(), calls: 0 }
    }

    /// Each peer gets a token of its own, or it would reject the packets of the others.
    pub(crate) fn call(&mut self, method: &str, mut params: Value) -> Value {
        self.calls += 1;
        let login = json!({ "port": self.port, "token": format!("peer{}", self.calls) });
        params["account"] = self.node.call("accountAt", login);
        self.node.call(method, params)
    }
}

#[test]
#[ignore = "needs Node, and `npm ci` in conformance/js"]
fn net_carries_payments_between_the_javascript_peers() {
    let mut net = Net::start("--rate 0.995 --max-packet 0.01USD --delay 1ms");
    let mut node = Peers::start(&net);
    let mut call = |method, params| node.call(method, params);

    let spsp = |receiver: &Value| format!("{}/bob", receiver["spsp"].as_str().unwrap());
    let (stateless, server) =
        (call("statelessReceiver", json!({})), call("streamServer", json!({})));
    let paid = call("pay", json!({ "spsp": spsp(&stateless), "send": "100000000" }));
    assert_eq!(amount(&paid["delivered"]), 99_500_000, "{paid}");
    let connection = call("connect", json!({ "spsp": spsp(&server) }));
    let stream = call("openStream", json!({ "connection": connection }));
    call("send", json!({ "stream": stream, "amount": "100000000", "seed": 1, "length": 0 }));

    for receiver in [stateless, server] {
        let packets = call("packets", json!({ "receiver": receiver["receiver"] }));
        let amounts = packets.as_array().unwrap().iter().map(|packet| amount(&packet["amount"]));
        assert_eq!(amounts.sum::<u64>(), 99_500_000);
    }
    let books = net.process.stop();
    assert_eq!([amount(&books["sent"]), amount(&books["delivered"])], [200_000_000, 199_000_000]);
}

#[test]
#[ignore = "needs Node, and `npm ci` in conformance/js"]
fn their_senders_pay_an_invoice_once_through_the_real_connector() {
    let (mut node, folder) = (Node::start(), tempfile::tempdir().unwrap());
    let ledger = format!("--json --ledger {}", folder.path().join("books.db").display());
    ilp_stream(&format!("init {ledger}")).run().exited(0);
    let invoice = |arguments: &str| {
        ilp_stream(&format!("invoice {arguments} {ledger}")).run().last("done", 0)
    };
    for (tag, kind) in [("a", ""), ("b", "--stateless")] {
        let mut account =
            |scale| node.call("account", json!({ "transport": "btp", "scale": scale }));
        let (ours, payers) = (account(6), [9; 3].map(|scale| account(scale)["account"].take()));
        let link =
            format!("--link btp+ws://127.0.0.1:{} --token {}", ours["port"], text(&ours["token"]));
        let mut receiver = ilp_stream(&format!("receive --spsp 0 {link} {ledger} {kind}")).start();
        let spsp = format!("{}/{tag}", text(&receiver.ready()["spsp"]));

        invoice(&format!("{tag} --amount 80007 --asset USD:6"));
        let mut order = json!({ "account": payers[0], "spsp": spsp, "deliver": "80007" });
        let paid = node.call("pay", order.clone());
        assert_eq!((amount(&paid["delivered"]), &paid["error"]), (80_007, &Value::Null));
        order["account"] = payers[1].clone();
        assert_says(&node.try_call("pay", order).unwrap_err(), &["ApplicationError"]);
        assert_eq!(node.call("balance", json!({ "account": payers[1] })), "0");
        assert_eq!(["status", "received"].map(|it| invoice(tag)[it].take()), ["paid", "80007"]);

        // A sender that would pay for ever fills the invoice, and is then told why it must stop.
        invoice(&format!("{tag}2 --amount 35003 --asset USD:6"));
        let connection =
            node.call("connect", json!({ "account": payers[2], "spsp": format!("{spsp}2") }));
        let stream = node.call("openStream", json!({ "connection": connection }));
        node.call("setLimits", json!({ "stream": stream, "sendMax": "1000000000" }));
        let closed = node.call("connectionClosed", json!({ "connection": connection }));
        assert_says(text(&closed["error"]), &["the invoice is paid"]);
        assert_eq!(closed["delivered"], invoice(&format!("{tag}2"))["received"]);
        assert!((35_003..=35_353).contains(&amount(&closed["delivered"])), "{closed}");
    }
}
