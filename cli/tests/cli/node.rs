//! The JavaScript peers of the conformance suite, in a Node process.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::process::{Process, Run};

pub(crate) struct Node(Process);

impl Node {
    pub(crate) fn start() -> Self {
        let mut node = Command::new("node");
        node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../conformance/js/main.js"));
        Self(node.stdin(Stdio::piped()).stdout(Stdio::piped()).start())
    }

    pub(crate) fn call(&mut self, method: &str, params: Value) -> Value {
        self.0.write_line(json!({ "id": 0, "method": method, "params": params }));
        let mut reply = self.0.next_json();
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }
}
