//! TLS with Node on the other side, as server and as client.

use ilp_stream_tokio::{
    Config,
    link::LinkConfig,
    tls::{TlsClientConfig, TlsServerConfig},
};
use serde_json::json;

use crate::{
    Rt,
    network::{NANO, Network, any_port},
    streams::Peers,
};

with_node!(money_and_data_cross_wss_and_https);

/// Node ends TLS in front of the connector. On `https` it also verifies our listener.
async fn money_and_data_cross_wss_and_https(runtime: Rt) {
    let network = Network::start(runtime);
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (certificate, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
    for transport in ["btp", "http"] {
        let account =
            network.call("account", json!({ "transport": transport, "scale": NANO })).await;
        let front = network.call("tunnel", json!({ "cert": certificate, "key": key })).await;
        network.call("aim", json!({ "tunnel": front["tunnel"], "port": account["port"] })).await;
        let link = if transport == "btp" {
            LinkConfig::new(&format!("btp+wss://127.0.0.1:{}", front["port"])).unwrap()
        } else {
            let link =
                LinkConfig::new(&format!("https://127.0.0.1:{}/ilp", front["port"])).unwrap();
            link.listen(any_port())
                .server_tls(TlsServerConfig::from_pem(&certificate, &key).unwrap())
        };
        let link = link.tls(TlsClientConfig::from_ca_pem(&certificate).unwrap());
        let config = Config::new().receive_max(u64::MAX).stream_window(16 << 10);
        let client = network.open(link, config, &account, Some(&certificate)).await;
        let peers = Peers::connect_from(&network, &client, account["account"].clone(), "btp", true);
        peers.await.exchange_and_close(100_000).await;
    }
}
