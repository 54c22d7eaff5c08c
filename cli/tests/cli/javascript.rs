//! `net` between the JavaScript peers of the conformance suite.

use serde_json::{Value, json};

use crate::{
    node::Node,
    process::{Net, amount},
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
