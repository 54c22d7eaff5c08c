//! The simulator's own behaviour, and the core's under it.

mod network;
mod regressions;
mod seeds;

use std::{task::Poll, time::Duration};

use ilp_stream_sim::{
    Builder, Connector, EndId, Network, Receiver,
    stream::{Config, StreamId},
};

const MILLI: Duration = Duration::from_millis(1);
const MINUTE: Duration = Duration::from_secs(60);

/// A server that takes any money, behind `connectors` that each take 5 ms.
fn path(connectors: impl IntoIterator<Item = Connector>) -> Builder {
    let builder = Network::builder(1)
        .traced()
        .receiver(Receiver::server(Config::new().receive_max(u64::MAX)));
    connectors
        .into_iter()
        .map(|connector| connector.delay(5 * MILLI))
        .fold(builder, Builder::connector)
}

/// Connects a client, and returns it, the server's end and a stream that both know.
fn connect(network: &mut Network, config: Config) -> (EndId, EndId, StreamId) {
    let client = network.connect(config);
    let Poll::Ready(Ok(stream)) = network.connection(client).open_stream() else {
        panic!("the first stream opens at once");
    };
    network.run_for(200 * MILLI, |_, _| {}).unwrap();
    (client, network.peer(client).unwrap(), stream)
}
