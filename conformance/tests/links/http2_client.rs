//! Sending over HTTP/2: which failures free money, and how connections are shared.

use std::time::Duration;

use futures_util::{
    AsyncReadExt, FutureExt,
    future::{join, join_all, join3, select},
};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Link,
    link::{HttpConfig, HttpLink, HttpVersion, LinkErrorKind::*},
    packet::{MAX_INCOMING_PACKET_LEN, Prepare},
    tls::rustls::{ClientConfig, RootCertStore, ServerConfig, crypto::aws_lc_rs},
};

use crate::{
    Rt,
    clock::Clock,
    packets::*,
    pairs::{TOKEN, any_port},
    raw::Port,
    raw_http2::*,
};

on_every_runtime!(
    no_reset_frees_money,
    a_goaway_frees_only_the_streams_past_its_last,
    a_prepare_past_the_last_stream_of_an_old_connection_takes_a_new_one,
    a_response_that_breaks_off_or_is_too_long_leaves_doubt,
    nothing_is_sent_before_the_servers_settings,
    the_servers_limit_on_streams_takes_another_connection,
    a_connection_that_left_a_request_unanswered_or_has_idled_is_replaced,
    alpn_picks_the_version,
);

async fn sender(runtime: &Rt) -> (HttpLink, Port) {
    let port = Port::bind(runtime).await;
    let config = HttpConfig::new(&format!("http://:{TOKEN}@{}/ilp", port.address())).unwrap();
    (HttpLink::open(runtime.clone(), config.http_version(HttpVersion::Http2)).await.unwrap(), port)
}

/// Fulfils the next request, and gives its amount.
async fn serve(server: &mut Http2) -> u64 {
    let (stream, body) = server.body().await;
    let amount = Prepare::decode(body.into()).unwrap().amount;
    server.answer(stream, 200, &fulfill(amount).to_bytes()).await;
    amount
}

async fn pay_on_a_new_connection(link: &HttpLink, port: &Port) -> Http2 {
    let script = async {
        let mut server = Http2::accept(port, &[]).await;
        serve(&mut server).await;
        server
    };
    let (outcome, server) = join(link.send(prepare(9)), script).await;
    assert_eq!(outcome.unwrap(), fulfill(9));
    server
}

async fn no_reset_frees_money(runtime: Rt) {
    let (link, port) = sender(&Clock::stopped(&runtime).runtime()).await;
    let mut server = pay_on_a_new_connection(&link, &port).await;
    for code in (0..=14).chain([u32::MAX]) {
        let script = async {
            let (stream, _) = server.body().await;
            server.reset(stream, code).await;
        };
        let error = join(link.send(prepare(1)), script).await.0.unwrap_err();
        assert_eq!(fate(&error), (Fate::Lost, Disconnected), "code {code}");
    }
}

async fn a_goaway_frees_only_the_streams_past_its_last(runtime: Rt) {
    for code in [NO_ERROR, INTERNAL_ERROR, REFUSED_STREAM] {
        let (link, port) = sender(&Clock::stopped(&runtime).runtime()).await;
        let script = async move {
            let mut server = Http2::accept(&port, &[]).await;
            let mut amounts = Vec::new();
            for stream in [1, 3, 5] {
                let request = server.body().await;
                assert_eq!(request.0, stream);
                amounts.push(Prepare::decode(request.1.into()).unwrap().amount as usize);
            }
            // A second attempt finds nobody.
            drop(port);
            server.go_away(3, code).await;
            server.answer(1, 200, &fulfill(1).to_bytes()).await;
            server.hang_up().await;
            amounts
        };
        let sends = join_all((0..3).map(|amount| link.send(prepare(amount))));
        let (outcomes, amounts) = join(sends, script).await;
        let fates = amounts.iter().map(|&at| outcomes[at].as_ref().err().map(|it| fate(it).0));
        assert_eq!(Vec::from_iter(fates), [None, Some(Fate::Lost), Some(Fate::NotSent)], "{code}");
    }
}

async fn a_prepare_past_the_last_stream_of_an_old_connection_takes_a_new_one(runtime: Rt) {
    let (link, port) = sender(&Clock::stopped(&runtime).runtime()).await;
    let mut old = pay_on_a_new_connection(&link, &port).await;
    let script = async {
        assert_eq!(old.body().await.0, 3);
        old.go_away(1, NO_ERROR).await;
        let mut new = Http2::accept(&port, &[]).await;
        serve(&mut new).await;
        new
    };
    assert_eq!(join(link.send(prepare(2)), script).await.0.unwrap(), fulfill(2));
}

async fn a_response_that_breaks_off_or_is_too_long_leaves_doubt(runtime: Rt) {
    let (link, port) = sender(&Clock::stopped(&runtime).runtime()).await;
    for case in ["silence", "refused after 200", "gone after 200", "too long", "no frame"] {
        let mut server = pay_on_a_new_connection(&link, &port).await;
        let script = async {
            let (stream, _) = server.body().await;
            match case {
                "silence" => {}
                "too long" => server.answer(stream, 200, &[0; MAX_INCOMING_PACKET_LEN + 1]).await,
                "no frame" => server.0.write("HTTP/1.1 401 Unauthorized\r\n\r\n").await,
                _ => server.start_answer(stream, 200).await,
            }
            match case {
                "refused after 200" => server.reset(stream, REFUSED_STREAM).await,
                "gone after 200" => server.go_away(0, NO_ERROR).await,
                _ => {}
            }
            server.hang_up().await;
        };
        let error = join(link.send(prepare(1)), script).await.0.unwrap_err();
        assert!(error.is_in_doubt(), "{case}: {error}");
    }
}

async fn nothing_is_sent_before_the_servers_settings(runtime: Rt) {
    let (link, port) = sender(&runtime).await;
    let hang_up = async { Http2(port.accept().await).hang_up().await };
    let (first, second, ()) = join3(link.send(prepare(1)), link.send(prepare(2)), hang_up).await;
    for outcome in [first, second] {
        assert_eq!(fate(&outcome.unwrap_err()), (Fate::NotSent, Disconnected));
    }

    let speak_http1 = async {
        let (mut server, mut input) = (port.accept().await, Vec::new());
        server.write("HTTP/1.1 400 Bad Request\r\n\r\n").await;
        let _ = server.0.read_to_end(&mut input).await;
        assert!(!input.windows(13).any(|bytes| bytes == b"test.receiver"));
    };
    let error = join(link.send(prepare(1)), speak_http1).await.0.unwrap_err();
    assert_eq!(fate(&error), (Fate::Refused, Protocol));
    assert!(error.to_string().contains("does not speak HTTP/2"), "{error}");
}

async fn the_servers_limit_on_streams_takes_another_connection(runtime: Rt) {
    let (link, port) = sender(&Clock::stopped(&runtime).runtime()).await;
    let script = async {
        let mut first = Http2::accept(&port, &[(MAX_CONCURRENT_STREAMS, 2)]).await;
        let mut second = Http2::accept(&port, &[]).await;
        for _ in 0..48 {
            serve(&mut second).await;
        }
        for _ in 0..2 {
            serve(&mut first).await;
        }
        (first, second)
    };
    let sends = join_all((0..50).map(|amount| link.send(prepare(amount))));
    let (replies, _servers) = join(sends, script).await;
    assert!(replies.into_iter().map(Result::unwrap).eq((0..50).map(fulfill)));
    assert!(port.accept().now_or_never().is_none());
}

async fn a_connection_that_left_a_request_unanswered_or_has_idled_is_replaced(runtime: Rt) {
    let clock = Clock::stopped(&runtime);
    let (link, port) = sender(&clock.runtime()).await;
    let mut silent = pay_on_a_new_connection(&link, &port).await;
    drop(select(Box::pin(link.send(prepare(1))), Box::pin(silent.body())).await);
    let mut idle = pay_on_a_new_connection(&link, &port).await;
    silent.0.ended().await;

    clock.advance(Duration::from_secs(5));
    pay_on_a_new_connection(&link, &port).await;
    idle.0.ended().await;
}

async fn alpn_picks_the_version(runtime: Rt) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let provider = std::sync::Arc::new(aws_lc_rs::default_provider());
    let server = ServerConfig::builder_with_provider(provider.clone());
    let server = server.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    let server = server.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(made.cert.der().clone()).unwrap();
    let client = ClientConfig::builder_with_provider(provider);
    let client = client.with_safe_default_protocol_versions().unwrap();
    let client = client.with_root_certificates(roots).with_no_client_auth();
    let names = |names: &[&str]| names.iter().map(|name| name.as_bytes().to_vec()).collect();

    for (version, served, start) in [
        (HttpVersion::Auto, &["h2", "http/1.1"][..], b"PRI "),
        (HttpVersion::Auto, &["http/1.1"], b"POST"),
        (HttpVersion::Auto, &[], b"POST"),
        (HttpVersion::Http1, &["h2", "http/1.1"], b"POST"),
        (HttpVersion::Http2, &["http/1.1", "h2"], b"PRI "),
    ] {
        let (port, mut server) = (Port::bind(&runtime).await, server.clone());
        server.alpn_protocols = names(served);
        let config = HttpConfig::new(&format!("https://{}", port.address())).unwrap();
        let mut client = client.clone();
        if version == HttpVersion::Http1 {
            // What would not be spoken is not offered, whatever the configuration names.
            client.alpn_protocols = names(served);
        }
        let config = config.tls(client.into()).http_version(version);
        let link = HttpLink::open(runtime.clone(), config).await.unwrap();
        let script = async {
            let acceptor = futures_rustls::TlsAcceptor::from(std::sync::Arc::new(server));
            let mut seen = [0; 4];
            let mut socket = acceptor.accept(port.accept().await.0).await.unwrap();
            socket.read_exact(&mut seen).await.unwrap();
            seen
        };
        assert_eq!(&join(link.send(prepare(1)), script).await.1, start, "{version:?} {served:?}");
    }

    for (version, offered, chosen) in [
        (HttpVersion::Auto, &["http/1.1", "h2"][..], Some("h2")),
        (HttpVersion::Auto, &["http/1.0"], Some("http/1.0")),
        (HttpVersion::Http1, &["h2", "http/1.1"], None),
    ] {
        let config = HttpConfig::receive_only(any_port()).token(TOKEN).http_version(version);
        let mut server = server.clone();
        if version == HttpVersion::Http1 {
            server.alpn_protocols = names(&["h2"]);
        }
        let link = HttpLink::open(runtime.clone(), config.server_tls(server.into())).await;
        let (link, mut client) = (link.unwrap(), client.clone());
        client.alpn_protocols = names(offered);
        let socket = runtime.connect("127.0.0.1", link.local_addr().unwrap().port()).await.unwrap();
        let connector = futures_rustls::TlsConnector::from(std::sync::Arc::new(client));
        let socket = connector.connect("127.0.0.1".try_into().unwrap(), socket).await.unwrap();
        assert_eq!(socket.get_ref().1.alpn_protocol(), chosen.map(str::as_bytes));
    }
}
