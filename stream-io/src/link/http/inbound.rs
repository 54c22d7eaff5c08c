//! What the listener does with a request.

use std::sync::Arc;

use async_channel::Sender;
use bytes::Bytes;
use futures_channel::oneshot;
use http::{
    HeaderValue, Method, StatusCode,
    header::{ALLOW, AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE},
    request::Parts,
};
use ilpv4_packet::{MAX_INCOMING_PACKET_LEN, Packet, Prepare};

use super::{
    OCTET_STREAM, REQUEST_ID,
    callback::{Acceptance, Callbacks},
    outbound::Awaited,
};
use crate::{
    link::{Incoming, memory::turned_away},
    net::{
        http_server::{Admission, Answer, Service},
        jobs::Jobs,
        token::Token,
    },
};

/// A UUID has 36 characters.
const MAX_REQUEST_ID_LEN: usize = 64;

pub(super) struct Inbound {
    pub(super) token: Token,
    pub(super) inbox: Sender<Incoming>,
    /// Replies that have been given and not yet written.
    pub(super) replies: Jobs,
    pub(super) callback_mode: Option<CallbackMode>,
}

pub(super) struct CallbackMode {
    pub(super) callbacks: Arc<Callbacks>,
    pub(super) awaited: Awaited,
}

impl Service for Inbound {
    const MAX_BODY_LEN: usize = MAX_INCOMING_PACKET_LEN;

    /// The content type is not checked: peers send two different ones, or none.
    fn admit(&self, head: &Parts) -> Admission {
        let offered = head.headers.get(AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
        // ilp-plugin-http may leave the scheme out.
        let offered = match offered.split_at_checked(7) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"bearer ") => token.trim_ascii(),
            _ => offered,
        };
        if !self.token.matches(offered) {
            let answer = Answer::text(StatusCode::UNAUTHORIZED, "the token is wrong or missing");
            Admission::Refused(answer.with(WWW_AUTHENTICATE, "Bearer"))
        } else if head.method != Method::POST {
            let answer = Answer::text(StatusCode::METHOD_NOT_ALLOWED, "POST an ILP packet");
            Admission::Refused(answer.with(ALLOW, "POST"))
        } else {
            Admission::Peer
        }
    }

    async fn answer(&self, head: Parts, body: Bytes) -> Answer {
        match (Packet::decode(body), &self.callback_mode) {
            (Err(error), _) => bad_request(format!("the body is not an ILP packet: {error}")),
            (Ok(packet), Some(mode)) => self.in_callback_mode(mode, &head, packet),
            (Ok(Packet::Prepare(prepare)), None) => self.reply_in_body(prepare).await,
            (Ok(Packet::Reply(_)), None) => bad_request("this link is not in callback mode"),
        }
    }
}

impl Inbound {
    async fn reply_in_body(&self, prepare: Prepare) -> Answer {
        let (sender, receiver) = oneshot::channel();
        let replies = self.replies.clone();
        self.enqueue(Incoming::new(prepare, move |reply, confirmation| {
            drop(sender.send((reply, confirmation, replies.start())));
        }));
        let Ok((reply, confirmation, job)) = receiver.await else {
            return Answer::text(StatusCode::INTERNAL_SERVER_ERROR, "the packet was dropped");
        };
        let mut answer = Answer::text(StatusCode::OK, reply.to_bytes());
        answer.on_written = Some(Box::new(move |handover| {
            confirmation.report(handover);
            drop(job);
        }));
        answer.with(CONTENT_TYPE, OCTET_STREAM)
    }

    fn in_callback_mode(&self, mode: &CallbackMode, head: &Parts, packet: Packet) -> Answer {
        let id = head.headers.get(REQUEST_ID).map(HeaderValue::as_bytes);
        let id = id.filter(|id| (1..=MAX_REQUEST_ID_LEN).contains(&id.len()));
        // A copy, since the header's own bytes would pin the connection's read buffer.
        let Some(Ok(id)) = id.map(HeaderValue::from_bytes) else {
            return bad_request("callback mode needs a UUID in Request-Id");
        };
        let prepare = match packet {
            Packet::Prepare(prepare) => prepare,
            Packet::Reply(reply) => {
                // Our own ids are lower case, and the peer's go back as they came.
                let ours = HeaderValue::from_bytes(&id.as_bytes().to_ascii_lowercase());
                return match ours.is_ok_and(|id| mode.awaited.settle(&id, reply)) {
                    true => Answer::text(StatusCode::OK, ""),
                    false => bad_request("no Prepare awaits this Request-Id"),
                };
            }
        };
        match mode.callbacks.accept(id, prepare, self.replies.clone()) {
            Acceptance::New(incoming) => self.enqueue(incoming),
            Acceptance::Repeated => {}
            Acceptance::Busy => {
                return Answer::text(StatusCode::TOO_MANY_REQUESTS, "too many open Prepares");
            }
        }
        Answer::text(StatusCode::ACCEPTED, "")
    }

    fn enqueue(&self, incoming: Incoming) {
        if let Err(error) = self.inbox.try_send(incoming) {
            error.into_inner().into_parts().1.respond(turned_away());
        }
    }
}

fn bad_request(why: impl Into<Bytes>) -> Answer {
    Answer::text(StatusCode::BAD_REQUEST, why)
}
