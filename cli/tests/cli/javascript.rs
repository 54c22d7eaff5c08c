//! `net` between the JavaScript peers of the conformance suite.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::process::{Net, Process, Run, amount};

/// The JavaScript peers, with an account on a [`Net`].
pub(crate) struct Node {
    process: Process,
    account: Value,
}

impl Node {
    pub(crate) fn start(net: &Net) -> Self {
        let port = net.url.rsplit(':').next().unwrap();
        let script = format!(
            "console.log(JSON.stringify(require('./handles').keep({{ port: {port} }}))); require('./main')"
        );
        let mut node = Command::new("node");
        node.args(["-e", &script])
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../conformance/js"));
        let mut process = node.stdin(Stdio::piped()).stdout(Stdio::piped()).start();
        Self { account: process.next_json(), process }
    }

    pub(crate) fn call(&mut self, method: &str, mut params: Value) -> Value {
        params["account"] = self.account.clone();
        self.process.write_line(json!({ "id": 0, "method": method, "params": params }));
        let mut reply = self.process.next_json();
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }
}

#[test]
#[ignore = "needs Node, and `npm ci` in conformance/js"]
fn net_carries_payments_between_the_javascript_peers() {
    let mut net = Net::start("--rate 0.995 --max-packet 0.01USD --delay 1ms");
    let mut node = Node::start(&net);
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
