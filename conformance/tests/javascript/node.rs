//! A Node process that runs `js/main.js`.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
};

use futures_channel::oneshot;
use serde_json::{Value, json};

/// The callers, by id. `None` once the process has ended.
type Waiting = Arc<Mutex<Option<Vec<Option<oneshot::Sender<Value>>>>>>;

/// Dropping it kills the process, which also ends by itself if this one dies.
pub(crate) struct Node {
    child: Child,
    waiting: Waiting,
}

impl Node {
    pub(crate) fn start() -> Self {
        let mut child = Command::new("node")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/js/main.js"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("these tests need `node` on the PATH");
        let output = BufReader::new(child.stdout.take().unwrap());
        let waiting = Waiting::new(Mutex::new(Some(Vec::new())));
        let callers = waiting.clone();
        std::thread::spawn(move || {
            let replies = output.lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
            replies.for_each(|reply: Value| {
                let id = reply["id"].as_u64().unwrap() as usize;
                let caller = callers.lock().unwrap().as_mut().unwrap()[id].take();
                drop(caller.unwrap().send(reply));
            });
            callers.lock().unwrap().take();
        });
        Self { child, waiting }
    }

    pub(crate) async fn try_call(&self, method: &str, params: Value) -> Result<Value, String> {
        const ENDED: &str = "Node has ended; was `npm ci` run in conformance/js?";
        let (caller, reply) = oneshot::channel();
        let id = {
            let mut waiting = self.waiting.lock().unwrap();
            let callers = waiting.as_mut().expect(ENDED);
            callers.push(Some(caller));
            callers.len() - 1
        };
        let line = format!("{}\n", json!({ "id": id, "method": method, "params": params }));
        self.child.stdin.as_ref().unwrap().write_all(line.as_bytes()).expect(ENDED);
        // Shown only if the test fails, where it says how far that got.
        println!("{}", line.chars().take(200).collect::<String>().trim_end());
        let mut reply = reply.await.expect(ENDED);
        println!("{id} done");
        match reply["error"].as_str() {
            Some(error) => Err(error.to_owned()),
            None => Ok(reply["result"].take()),
        }
    }

    pub(crate) async fn call(&self, method: &str, params: Value) -> Value {
        self.try_call(method, params).await.unwrap_or_else(|error| panic!("{method}: {error}"))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

pub(crate) fn amount(value: &Value) -> u64 {
    text(value).parse().unwrap()
}
