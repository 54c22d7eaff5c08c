//! Every way in which a link can end a Prepare, and what that means for its money.

use std::sync::Mutex;

use async_tungstenite::tungstenite::Message;
use futures_util::{
    AsyncWriteExt,
    future::{Either, join, select},
};
use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Asset, Client, Config, CredentialOptions, Error, Issuer, Link, Order, ServerSecret,
    link::LinkErrorKind,
    packet::{
        AmountTooLarge, Bytes, ErrorCode, MAX_INCOMING_PACKET_LEN, Prepare, Reject, Reply,
        Timestamp,
        btp::{Kind, Packet},
        ildcp::Account,
    },
    rng,
    sans_io::{Instant, Now, Received, StatelessReceiver, Verdict},
};

use crate::{
    Rt,
    btp::logged_in,
    http::sender,
    http_callback::{self, with_id},
    packets::*,
    pairs::TOKEN,
    raw::Port,
};

on_every_runtime!(
    only_three_statuses_free_money,
    a_proxys_own_401_frees_no_money,
    a_response_that_is_cut_anywhere_or_is_no_reply_leaves_doubt,
    a_callback_settles_what_its_status_left_in_doubt,
    only_an_ilp_reply_settles_a_btp_request,
    a_btp_reply_that_is_cut_anywhere_leaves_doubt,
    a_packet_that_was_forwarded_and_got_408_is_not_paid_again,
    a_packet_that_was_forwarded_and_got_a_btp_error_is_not_paid_again,
    a_wrong_url_fails_a_payment_at_once_with_nothing_in_doubt,
    a_failed_ildcp_query_names_its_cause,
);

const CLOSE: &str = "Connection: close\r\n";

fn response(status: u16, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status} X\r\n{CLOSE}Content-Length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

/// The table in the docs of `SendError`.
fn fate_of(status: u16, amount: u64) -> (Fate, LinkErrorKind) {
    use LinkErrorKind::{Protocol, TokenRefused, Unavailable, Unsupported};
    let lasting = if amount == 0 { Fate::Refused } else { Fate::Lost };
    match status {
        401 => (Fate::Refused, TokenRefused),
        413 => (Fate::Refused, Unsupported),
        429 => (Fate::NotSent, Unavailable),
        200..=299 => (Fate::Lost, Protocol),
        408 | 500.. => (Fate::Lost, Unavailable),
        403 => (lasting, TokenRefused),
        _ => (lasting, Protocol),
    }
}

async fn only_three_statuses_free_money(runtime: Rt) {
    let (plain, plain_port) = sender(&runtime, 1).await;
    let (calling, calling_port, _) = http_callback::open(&runtime).await;
    // Any other informational status is followed by the real one.
    for status in [101].into_iter().chain(200..=599).chain([600, 999]) {
        for (link, port) in [(&plain, &plain_port), (&calling, &calling_port)] {
            if status == 202 && link.can_receive() {
                continue;
            }
            for amount in [0, 1] {
                // In callback mode a doubt lasts until the expiry.
                let expired = Prepare { expires_at: Timestamp::default(), ..prepare(amount) };
                let serve = async { port.accept().await.answer(status, CLOSE, b"").await };
                let error = join(link.send(expired), serve).await.0.unwrap_err();
                assert_eq!(fate(&error), fate_of(status, amount), "{status}, {amount}: {error}");
                assert!(!error.to_string().contains(TOKEN));
            }
        }
    }
}

async fn a_proxys_own_401_frees_no_money(runtime: Rt) {
    let (link, port) = sender(&runtime, 1).await;
    let headers = format!("{CLOSE}Content-Type: text/html\r\n");
    for (amount, expected) in [(0, Fate::Refused), (1, Fate::Lost)] {
        let serve = async { port.accept().await.answer(401, &headers, b"<html>").await };
        let error = join(link.send(prepare(amount)), serve).await.0.unwrap_err();
        assert_eq!(fate(&error), (expected, LinkErrorKind::TokenRefused));
    }
}

async fn a_response_that_is_cut_anywhere_or_is_no_reply_leaves_doubt(runtime: Rt) {
    let (link, port) = sender(&runtime, 1).await;
    let answered_with = async |response: &[u8]| {
        let serve = async {
            let mut server = port.accept().await;
            server.read_http().await;
            // The link may hang up on a body that is too long.
            let _ = server.0.write_all(response).await;
        };
        join(link.send(prepare(1)), serve).await.0
    };
    let reject = Reply::from(Reject::new(ErrorCode::T00_INTERNAL_ERROR, "no"));
    let whole = response(200, &reject.to_bytes());
    for len in 0..whole.len() {
        assert!(answered_with(&whole[..len]).await.unwrap_err().is_in_doubt(), "{len}");
    }
    assert_eq!(answered_with(&whole).await.unwrap(), reject);

    let endless = vec![0; MAX_INCOMING_PACKET_LEN + 1];
    for odd in [
        response(200, b"<html>"),
        response(200, &endless),
        response(200, &prepare(1).to_bytes()),
        response(400, &reject.to_bytes()),
        response(100, b""),
        b"not HTTP\r\n\r\n".into(),
    ] {
        assert!(answered_with(&odd).await.unwrap_err().is_in_doubt());
    }
    assert!(!answered_with(&response(401, &endless)).await.unwrap_err().is_in_doubt());
}

async fn a_callback_settles_what_its_status_left_in_doubt(runtime: Rt) {
    let (link, port, mut client) = http_callback::open(&runtime).await;
    for status in [Some(200), Some(302), Some(400), Some(408), Some(504), None] {
        let script = async {
            let mut server = port.accept().await;
            let request = match status {
                Some(status) => server.answer(status, CLOSE, b"").await,
                None => server.read_http().await,
            };
            server.0.close().await.unwrap();
            server.ended().await;
            let headers = with_id(request.header("request-id").unwrap());
            client.post(&headers, &fulfill(1).to_bytes()).await
        };
        assert_eq!(join(link.send(prepare(1)), script).await.0.unwrap(), fulfill(1), "{status:?}");
    }

    let accept_and_close = async {
        let mut server = port.accept().await;
        server.answer(202, CLOSE, b"").await;
        server.ended().await;
        link.close().await;
    };
    let error = join(link.send(prepare(1)), accept_and_close).await.0.unwrap_err();
    assert_eq!(fate(&error), (Fate::Lost, LinkErrorKind::Closed));
}

async fn only_an_ilp_reply_settles_a_btp_request(runtime: Rt) {
    use LinkErrorKind::{PeerError, Protocol, Unavailable};
    let (mut peer, link) = logged_in(&runtime).await;
    // `answer` comes under the Prepare's id, and then a Fulfill, which counts only if it did not.
    let mut answered_with = async |amount, answer: Packet| {
        let script = async {
            let request_id = loop {
                let message = peer.read().await;
                if message.kind == Kind::Message {
                    break message.request_id;
                }
            };
            peer.write(Packet { request_id, ..answer }).await;
            peer.write(Packet::ilp(request_id, Kind::Response, fulfill(7).to_bytes())).await;
        };
        join(link.send(prepare(amount)), script).await.0.map_err(|error| fate(&error))
    };

    for (class, number) in b"FRT".iter().flat_map(|&class| (0..100).map(move |n| (class, n))) {
        let code = ErrorCode::new([class, b'0' + number / 10, b'0' + number % 10]).unwrap();
        let (kind, with_no_money) =
            if class == b'T' { (Unavailable, Fate::Lost) } else { (PeerError, Fate::Refused) };
        assert_eq!(answered_with(1, btp_error(0, code)).await, Err((Fate::Lost, kind)), "{code}");
        assert_eq!(
            answered_with(0, btp_error(0, code)).await,
            Err((with_no_money, kind)),
            "{code}"
        );
    }

    let reject = Reply::from(Reject::new(ErrorCode::T00_INTERNAL_ERROR, "no"));
    let (ignored, malformed) = (|| Ok(fulfill(7)), || Err((Fate::Lost, Protocol)));
    for (content, in_response, in_message) in [
        (Some(fulfill(1).to_bytes()), Ok(fulfill(1)), Ok(fulfill(1))),
        (Some(reject.to_bytes()), Ok(reject.clone()), Ok(reject.clone())),
        (Some(reject.to_bytes().slice(..5)), malformed(), malformed()),
        (Some(prepare(1).to_bytes()), ignored(), ignored()),
        (Some(Bytes::from("junk")), malformed(), ignored()),
        (None, malformed(), ignored()),
    ] {
        let kinds = [Kind::Response, Kind::Message, Kind::Transfer(1)];
        for (kind, expected) in kinds.into_iter().zip([in_response, in_message, ignored()]) {
            let answer = match content.clone() {
                Some(content) => Packet::ilp(0, kind, content),
                None => Packet { request_id: 0, kind, entries: Vec::new() },
            };
            assert_eq!(answered_with(1, answer.clone()).await, expected, "{answer:?}, {content:?}");
        }
    }
}

async fn a_btp_reply_that_is_cut_anywhere_leaves_doubt(runtime: Rt) {
    let reject = Reply::from(Reject::new(ErrorCode::T00_INTERNAL_ERROR, "no"));
    let frame = |id| {
        let message = Packet::ilp(id, Kind::Response, reject.to_bytes()).to_bytes();
        // A client's final binary frame, whose mask is zero.
        [&[0x82, 0x80 | message.len() as u8, 0, 0, 0, 0][..], &message].concat()
    };
    for len in 0..=frame(0).len() {
        let (mut peer, link) = logged_in(&runtime).await;
        let script = async {
            let (id, _) = peer.read_ilp().await;
            peer.0.get_mut().write_all(&frame(id)[..len]).await.unwrap();
            drop(peer);
        };
        match join(link.send(prepare(1)), script).await.0 {
            Ok(reply) => assert_eq!((len, &reply), (frame(0).len(), &reject)),
            Err(error) => assert!(error.is_in_doubt() && len < frame(0).len(), "{len}: {error}"),
        }
    }

    let (mut peer, link) = logged_in(&runtime).await;
    let close = async {
        peer.read_ilp().await;
        peer.0.send(Message::Close(None)).await.unwrap();
    };
    assert!(join(link.send(prepare(1)), close).await.0.unwrap_err().is_in_doubt());
}

/// A receiver behind a path that carries 100 a packet, and loses the reply to the third with money.
pub(crate) struct FarEnd {
    runtime: Rt,
    receiver: StatelessReceiver,
    pub(crate) received: Mutex<u64>,
}

impl FarEnd {
    pub(crate) fn new(runtime: &Rt) -> Self {
        let account = Account::new("test.bob".parse().unwrap(), Asset::new("USD", 2));
        let issuer = Issuer::new(account, &ServerSecret::generate(&mut rng()));
        let receiver = StatelessReceiver::new(Config::new(), issuer);
        Self { runtime: runtime.clone(), receiver, received: Mutex::default() }
    }

    pub(crate) fn answer(&self, packet: Bytes) -> Option<Reply> {
        let prepare = Prepare::decode(packet).unwrap();
        if prepare.amount > 100 {
            let excess = AmountTooLarge { received: prepare.amount, maximum: 100 };
            return Some(Reject::from(excess).into());
        }
        let now = Now::new(Instant::START, self.runtime.timestamp());
        match self.receiver.receive(now, &prepare, &mut rng()) {
            Received::Reply(reply) => Some(reply),
            Received::Money(money) => {
                let mut received = self.received.lock().unwrap();
                *received += prepare.amount;
                (*received != 300).then(|| money.decide(now, &Verdict::Accept, &mut rng()))
            }
        }
    }

    /// Sends 1,000 over `link` while `serve` runs. No outcome of these tests is a success.
    pub(crate) async fn pay(&self, link: impl Link, serve: impl Future) -> Error {
        self.send(1000, link, serve).await
    }

    pub(crate) async fn send(&self, amount: u64, link: impl Link, serve: impl Future) -> Error {
        let builder = Client::builder(self.runtime.clone());
        let builder = builder.account("test.alice".parse().unwrap(), Asset::new("USD", 2));
        let to = self.receiver.issuer().issue(&CredentialOptions::new(), &mut rng()).unwrap();
        let payment = builder.open(link).await.unwrap().pay(&to, Order::send(amount));
        until_served(payment.into_future(), serve).await.unwrap_err()
    }

    pub(crate) fn assert_one_packet_in_doubt(&self, error: &Error) {
        let totals = error.totals().unwrap();
        assert_eq!(
            (totals.sent, totals.in_doubt, *self.received.lock().unwrap()),
            (900, 100, 1000)
        );
    }
}

pub(crate) async fn until_served<T>(work: impl Future<Output = T>, serve: impl Future) -> T {
    match select(Box::pin(work), Box::pin(serve)).await {
        Either::Left((output, _)) => output,
        Either::Right(_) => panic!("the peer has ended"),
    }
}

/// Answers every request with the status and the body that `answer` makes of its body.
async fn serve_http(port: &Port, answer: impl Fn(Bytes) -> (u16, Bytes)) {
    loop {
        let mut server = port.accept().await;
        // A payment that ends drops the requests that it still has open.
        let Some(request) = server.try_read_http().await else { continue };
        let (status, body) = answer(request.body);
        let _ = server.0.write_all(&response(status, &body)).await;
    }
}

async fn a_packet_that_was_forwarded_and_got_408_is_not_paid_again(runtime: Rt) {
    let ((link, port), far) = (sender(&runtime, 1).await, FarEnd::new(&runtime));
    let answer = |body| far.answer(body).map_or((408, Bytes::new()), |it| (200, it.to_bytes()));
    far.assert_one_packet_in_doubt(&far.pay(link, serve_http(&port, answer)).await);
}

async fn a_packet_that_was_forwarded_and_got_a_btp_error_is_not_paid_again(runtime: Rt) {
    let ((mut peer, link), far) = (logged_in(&runtime).await, FarEnd::new(&runtime));
    let serve = async {
        loop {
            let (id, packet) = peer.read_ilp().await;
            let reply = far.answer(packet).map(|it| Packet::ilp(id, Kind::Response, it.to_bytes()));
            peer.write(reply.unwrap_or(btp_error(id, ErrorCode::T00_INTERNAL_ERROR))).await;
        }
    };
    // The handle keeps the socket open until the payment's end has been seen.
    far.assert_one_packet_in_doubt(&far.pay(link.clone(), serve).await);
}

async fn a_wrong_url_fails_a_payment_at_once_with_nothing_in_doubt(runtime: Rt) {
    for status in [301, 400, 403, 404, 405] {
        let (link, port) = sender(&runtime, 1).await;
        let serve = serve_http(&port, |_| (status, Bytes::new()));
        let error = FarEnd::new(&runtime).pay(link, serve).await;
        // A stall would be retryable.
        assert!(!error.is_in_doubt() && !error.is_retryable(), "{error}");
        assert!(error.to_string().contains(&format!("HTTP status {status}")), "{error}");
    }
}

async fn a_failed_ildcp_query_names_its_cause(runtime: Rt) {
    let open = || Client::builder(runtime.clone());
    for (status, is_retryable) in [(401, false), (403, false), (404, false), (408, true)] {
        let (link, port) = sender(&runtime, 1).await;
        let serve = serve_http(&port, |_| (status, Bytes::new()));
        let error = until_served(open().open(link), serve).await.unwrap_err();
        assert!(error.to_string().contains(&format!("HTTP status {status}")), "{error}");
        assert_eq!((error.is_retryable(), error.is_in_doubt()), (is_retryable, false), "{error}");
        assert_eq!(matches!(error, Error::Send(_)), !is_retryable, "{error}");
    }

    // A temporary Error is asked again, and a final one means that the peer has no ILDCP.
    let (mut peer, link) = logged_in(&runtime).await;
    let script = async {
        for code in [ErrorCode::T00_INTERNAL_ERROR, ErrorCode::F00_BAD_REQUEST] {
            let (id, _) = peer.read_ilp().await;
            peer.write(btp_error(id, code)).await;
        }
    };
    let error = join(open().open(link), script).await.0.unwrap_err();
    assert!(matches!(error, Error::Ildcp(_)) && !error.is_retryable(), "{error}");
    assert!(error.to_string().contains("F00 Error: no handler"), "{error}");
}
