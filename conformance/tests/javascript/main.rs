//! Against the real JavaScript stack: `ilp-connector`, `ilp-protocol-stream`, `ilp-protocol-spsp`,
//! `@interledger/pay` and `@interledger/stream-receiver`. Each test has its own Node process.
//!
//! ```text
//! (cd conformance/js && npm ci)
//! cargo test -p ilp-stream-conformance --test javascript -- --ignored
//! ```

/// Makes ignored tests of each `async fn(Rt)`, on every runtime.
macro_rules! with_node {
    ($($test:ident),+ $(,)?) => {
        ilp_stream_conformance::on_every_adapter!(
            $(#[ignore = "needs Node 20, and `npm ci` in conformance/js"] $test),+
        );
    };
}

mod codec;
mod limits;
mod network;
mod node;
mod paying;
mod plugins;
mod receiving;
mod streams;
mod tls;

type Rt = std::sync::Arc<dyn ilp_stream_tokio::Runtime>;
