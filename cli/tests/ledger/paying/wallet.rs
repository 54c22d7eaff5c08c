//! `@interledger/stream-receiver` behind incoming payments that are served as Rafiki serves them.

use serde_json::{Value, json};

use super::{node::Node, town::Town};
use crate::process::text;

pub(super) struct Wallet {
    node: Node,
    handle: Value,
}

pub(super) struct IncomingPayment {
    pub(super) url: String,
    pub(super) address: String,
    pub(super) secret: String,
}

impl Wallet {
    /// One that `lies` leaves the latest packet out of each total.
    pub(super) fn start(town: &Town, lies: bool) -> Self {
        let (mut node, port) = (Node::start(), town.link.rsplit(':').next());
        let account = node.call("accountAt", json!({ "port": port, "token": "wallet" }));
        let handle = node.call("wallet", json!({ "account": account, "lies": lies }));
        Self { node, handle }
    }

    /// One for each amount that is asked for. Others have paid `received` into each already.
    pub(super) fn ask_for(
        &mut self,
        amounts: &[Option<u64>],
        received: u64,
    ) -> Vec<IncomingPayment> {
        let params = json!({ "wallet": self.handle, "amounts": amounts, "received": received });
        let payments = self.node.call("incomingPayments", params);
        let payment = |it: &Value| {
            let [url, address, secret] =
                ["url", "address", "secret"].map(|at| text(&it[at]).into());
            IncomingPayment { url, address, secret }
        };
        payments.as_array().unwrap().iter().map(payment).collect()
    }
}
