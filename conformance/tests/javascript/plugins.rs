//! Our links facing `ilp-plugin-http` and `ilp-plugin-btp`, with no connector in between.

use futures_util::future::join;
use ilp_stream_tokio::{
    Asset, Client, Condition, Config, Link, Order, Prepare,
    link::{BtpConfig, BtpLink, BtpListener, BtpListenerConfig, HttpConfig, HttpLink, HttpVersion},
    tls::{TlsClientConfig, TlsServerConfig},
};
use serde_json::{Value, json};

use crate::{
    Rt,
    network::{Network, any_port},
    node::amount,
};

with_node!(
    money_crosses_both_ways_over_http2_with_jwts,
    an_expired_or_wrongly_signed_jwt_gets_401_at_either_end,
    a_btp_url_gives_another_token_than_theirs_only_where_the_manual_says,
);

const OURS: &str = "the long secret that we sign our tokens with";
const THEIRS: &str = "the long secret that they sign theirs with";

/// The plugin, and the settings of a link that faces it: by ALPN with TLS, and by prior knowledge
/// without.
async fn plugin(network: &Network, has_tls: bool) -> (Value, HttpConfig) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (cert, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
    let tls = has_tls.then(|| json!({ "cert": cert, "key": key }));
    let params = json!({ "incomingSecret": OURS, "outgoingSecret": THEIRS, "tls": tls });
    let plugin = network.call("jwtPlugin", params).await;
    let to = |scheme| HttpConfig::new(&format!("{scheme}://127.0.0.1:{}", plugin["port"])).unwrap();
    let config = if has_tls {
        let config = to("https").tls(TlsClientConfig::from_ca_pem(&cert).unwrap());
        config.server_tls(TlsServerConfig::from_pem(&cert, &key).unwrap())
    } else {
        to("http").http_version(HttpVersion::Http2)
    };
    (plugin, config.jwt_secret(OURS).listen(any_port()).incoming_jwt_secrets([THEIRS]))
}

async fn open(network: &Network, plugin: &Value, config: HttpConfig) -> HttpLink {
    let link = HttpLink::open(network.runtime.clone(), config).await.unwrap();
    let port = link.local_addr().unwrap().port();
    network.call("aim", json!({ "tunnel": plugin["tunnel"], "port": port })).await;
    link
}

async fn money_crosses_both_ways_over_http2_with_jwts(runtime: Rt) {
    let network = Network::start(runtime.clone());
    for has_tls in [false, true] {
        let (plugin, config) = plugin(&network, has_tls).await;
        let builder = Client::builder(runtime.clone()).config(Config::new().receive_max(u64::MAX));
        let builder = builder.account("test.us".parse().unwrap(), Asset::new("USD", 2));
        let client = builder.open(open(&network, &plugin, config).await).await.unwrap();
        let account = json!({ "account": plugin["account"] });

        let receiver = network.call("statelessReceiver", account.clone()).await;
        let (credentials, _) = network.query(&receiver, "in").await;
        let totals = client.pay(&credentials, Order::send(1250)).await.unwrap().totals();
        assert_eq!((totals.delivered, network.received(&receiver, "in").await), (1250, 1250));
        assert_eq!(network.call("versionsSeen", account.clone()).await, json!(["2.0"]));

        let server = client.server().stateless().listen().unwrap();
        let spsp = network.serve_spsp(&server).await;
        let params = json!({ "account": plugin["account"], "spsp": spsp.url(), "send": "700" });
        let paid = network.call("pay", params).await;
        assert_eq!((amount(&paid["delivered"]), server.close().await.received), (700, 700));
    }
}

async fn an_expired_or_wrongly_signed_jwt_gets_401_at_either_end(runtime: Rt) {
    let network = Network::start(runtime.clone());
    let (plugin, config) = plugin(&network, false).await;
    let link =
        open(&network, &plugin, config.jwt_secret("another secret that is long enough")).await;
    let prepare = Prepare {
        destination: "test.us".parse().unwrap(),
        amount: 1,
        condition: Condition::new([1; 32]),
        expires_at: runtime.timestamp(),
        data: "".into(),
    };
    let error = link.send(prepare.clone()).await.unwrap_err();
    assert!(!error.is_in_doubt() && error.to_string().contains("status 401"), "{error}");

    let send = async |secret: &str, options: Value| {
        let (account, packet) = (&plugin["account"], hex::encode(prepare.to_bytes()));
        let params =
            json!({ "account": account, "packet": packet, "secret": secret, "options": options });
        network.try_call("sendWithJwt", params).await
    };
    let answer = async { drop(link.receive().await.unwrap()) };
    join(send(THEIRS, json!({ "expiresIn": 600 })), answer).await.0.unwrap();
    for (secret, options) in [
        (THEIRS, json!({ "expiresIn": -1 })),
        (THEIRS, json!({ "notBefore": 600, "expiresIn": 900 })),
        (THEIRS, json!({})),
        (THEIRS, json!({ "algorithm": "none", "expiresIn": 600 })),
        (OURS, json!({ "expiresIn": 600 })),
    ] {
        assert_eq!(send(secret, options).await.unwrap_err(), "failed to fetch. code=401");
    }
}

/// We decode a URL's token, and `ilp-plugin-btp` sends it as the URL parser has encoded it.
async fn a_btp_url_gives_another_token_than_theirs_only_where_the_manual_says(runtime: Rt) {
    let network = Network::start(runtime.clone());
    let listener =
        BtpListener::bind(runtime.clone(), BtpListenerConfig::new(any_port()).any_token());
    let listener = listener.await.unwrap();
    // A client whose link is dropped logs in again.
    let mut links = Vec::new();
    for (written, ours, theirs) in [
        ("abc-_+.~", "abc-_+.~", "abc-_+.~"),
        ("abc=", "abc=", "abc%3D"),
        ("abc%3D", "abc=", "abc%3D"),
        ("abc%253D", "abc%3D", "abc%253D"),
    ] {
        let url = format!("btp+ws://:{written}@{}", listener.local_addr());
        let _ours = BtpLink::connect(runtime.clone(), BtpConfig::new(&url).unwrap()).await.unwrap();
        let (link, login) = listener.accept().await.unwrap();
        assert_eq!(login.expose_token(), ours);
        links.push(link);
        let (_, login) =
            join(network.call("btpLogin", json!({ "url": url })), listener.accept()).await;
        let (link, login) = login.unwrap();
        assert_eq!(login.expose_token(), theirs);
        links.push(link);
    }
}
