//! What a link must keep as it came, and what it must not show.

use std::{sync::Mutex, time::Duration};

use futures_util::{AsyncReadExt, AsyncWriteExt};
use ilp_stream_conformance::{on_every_runtime, on_smol};
use ilp_stream_tokio::link::{BtpConfig, BtpLink, BtpListener, BtpListenerConfig, LinkConfig};

use crate::{
    Rt,
    ends::client,
    environment::{is_child, run_in_child},
    pairs::{TOKEN, any_port},
    raw_packets::prepare,
};

on_every_runtime!(a_callback_repeats_the_request_id_in_its_own_case);

async fn a_callback_repeats_the_request_id_in_its_own_case(runtime: Rt) {
    const ID: &str = "42EE09C8-A6DE-4AE3-8A47-4732B0CBB07B";
    let peer = runtime.listen(any_port()).await.unwrap();
    let url = format!("http://{}", peer.local_addr().unwrap());
    let config = LinkConfig::new(&url).unwrap().token(TOKEN).listen(any_port());
    let link = config.callback_url(&url).unwrap().open(runtime.clone()).await.unwrap();
    let address = link.local_addr();
    let _bob = client(&runtime, "test.bob", link).await;

    let body = prepare(&runtime, Duration::from_secs(60)).to_bytes();
    let head = format!(
        "POST / HTTP/1.1\r\nHost: bob\r\nAuthorization: Bearer {TOKEN}\r\n\
         Request-Id: {ID}\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let mut request = runtime.connect("127.0.0.1", address.unwrap().port()).await.unwrap();
    request.write_all(&[head.as_bytes(), &body].concat()).await.unwrap();

    let (mut callback, mut head, mut byte) = (peer.accept().await.unwrap().0, String::new(), [0]);
    while !head.ends_with("\r\n\r\n") {
        callback.read_exact(&mut byte).await.unwrap();
        head.push(byte[0].into());
    }
    assert!(head.contains(ID), "{head}");
}

#[test]
fn a_token_without_its_colon_is_never_shown() {
    let error = LinkConfig::new("https://hunter2@connector.example").unwrap_err();
    assert!(error.to_string().contains("colon"), "{error}");
    let url = "btp+wss://hunter2@connector.example";
    let shown =
        format!("{error:?} {:?} {:?}", LinkConfig::new(url).unwrap(), BtpConfig::new(url).unwrap());
    assert!(!shown.contains("hunter2"), "{shown}");
}

struct Transcript(Mutex<String>);

impl log::Log for Transcript {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        *self.0.lock().unwrap() += &format!("{} {}\n", record.target(), record.args());
    }

    fn flush(&self) {}
}

/// A logger is global, so this runs in a process of its own.
#[test]
fn neither_end_logs_a_btp_token_at_trace_level() {
    static TRANSCRIPT: Transcript = Transcript(Mutex::new(String::new()));
    on_smol(async |runtime| {
        if !is_child() {
            let test = "link_details::neither_end_logs_a_btp_token_at_trace_level";
            return run_in_child(test, &[]).await;
        }
        log::set_logger(&TRANSCRIPT).unwrap();
        log::set_max_level(log::LevelFilter::Trace);
        let config = BtpListenerConfig::new(any_port()).token(TOKEN);
        let listener = BtpListener::bind(runtime.clone(), config).await.unwrap();
        let config = BtpConfig::new(&format!("btp+ws://:{TOKEN}@{}", listener.local_addr()));
        let _link = BtpLink::connect(runtime, config.unwrap()).await.unwrap();
        let logged = TRANSCRIPT.0.lock().unwrap().clone();
        assert!(logged.contains("received frame"), "{logged}");
        assert!(!logged.contains(TOKEN) && !logged.contains(&hex::encode(TOKEN)), "{logged}");
    });
}
