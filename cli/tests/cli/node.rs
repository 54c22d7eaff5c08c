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
        self.try_call(method, params).unwrap_or_else(|error| panic!("{method}: {error}"))
    }

    pub(crate) fn try_call(&mut self, method: &str, params: Value) -> Result<Value, String> {
        self.0.write_line(json!({ "id": 0, "method": method, "params": params }));
        let mut reply = self.0.next_json();
        if reply["error"].is_null() { Ok(reply["result"].take()) } else { Err(reply.to_string()) }
    }
}
