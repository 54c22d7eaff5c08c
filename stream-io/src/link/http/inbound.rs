//! What a link does with a request, from its own listener or from the application's web server.

use std::sync::Arc;

use bytes::Bytes;
use futures_channel::oneshot;
use futures_util::future::BoxFuture;
use http::{
    HeaderValue, Method, StatusCode,
    header::{ALLOW, AUTHORIZATION, WWW_AUTHENTICATE},
    request::Parts,
};
use ilpv4_packet::{MAX_INCOMING_PACKET_LEN, Packet, Prepare};

use super::{
    OCTET_STREAM, REQUEST_ID,
    auth::Gate,
    callback::{Acceptance, Callbacks},
    memory,
    outbound::Awaited,
};
use crate::{
    budget::{Budget, Charge},
    link::{Responder, inbox::Inbox, incoming::Origin},
    net::{
        http_server::{Admission, Answer, Handler},
        jobs::Jobs,
    },
};

/// A UUID has 36 characters.
const MAX_REQUEST_ID_LEN: usize = 64;

pub(super) struct Inbound {
    pub(super) gate: Gate,
    pub(super) wants_http2: bool,
    pub(super) inbox: Inbox<Responder>,
    /// Replies that have been given and not yet written.
    pub(super) replies: Jobs,
    pub(super) budget: Budget,
    pub(super) callback_mode: Option<CallbackMode>,
}

pub(super) struct CallbackMode {
    pub(super) callbacks: Arc<Callbacks>,
    pub(super) awaited: Awaited,
}

/// What is kept of a request's head. The head itself would pin the connection's read buffer.
pub(super) struct Admitted {
    request_id: Option<HeaderValue>,
    charge: Charge,
}

impl Handler for Inbound {
    const MAX_HEAD_LEN: usize = 16 * 1024;
    const MAX_BODY_LEN: usize = MAX_INCOMING_PACKET_LEN;

    type Head = Admitted;

    fn wants_http2(&self) -> bool {
        self.wants_http2
    }

    /// The content type is not checked: peers send two different ones, or none.
    fn admit(&self, head: Parts, declared_len: Option<u64>) -> Admission<Admitted> {
        if let Err(why) = self.gate.check(head.headers.get(AUTHORIZATION)) {
            let answer = Answer::text(StatusCode::UNAUTHORIZED, why.to_string());
            Admission::Refused(answer.with(WWW_AUTHENTICATE, "Bearer"))
        } else if head.method != Method::POST {
            let answer = Answer::text(StatusCode::METHOD_NOT_ALLOWED, "POST an ILP packet");
            Admission::Refused(answer.with(ALLOW, "POST"))
        } else {
            let id = head.headers.get(REQUEST_ID).map(HeaderValue::as_bytes);
            let id = id.filter(|id| (1..=MAX_REQUEST_ID_LEN).contains(&id.len()));
            let request_id = id.and_then(|id| HeaderValue::from_bytes(id).ok());
            let max_len = declared_len.unwrap_or(u64::MAX).min(Self::MAX_BODY_LEN as u64);
            match memory::reserve(&self.budget, max_len as usize) {
                Some(charge) => Admission::Peer(Admitted { request_id, charge }),
                None => Admission::Refused(self.no_room_for(request_id.as_ref())),
            }
        }
    }

    fn busy(&self, head: &Admitted) -> Answer {
        self.no_room_for(head.request_id.as_ref())
    }

    async fn answer(&self, head: Admitted, body: Bytes) -> Answer {
        let Some(charge) = memory::resize(head.charge, body.len()) else {
            return self.no_room_for(head.request_id.as_ref());
        };
        match (Packet::decode(body), &self.callback_mode) {
            (Err(error), _) => bad_request(format!("the body is not an ILP packet: {error}")),
            (Ok(packet), Some(mode)) => {
                self.in_callback_mode(mode, head.request_id, packet, charge)
            }
            (Ok(Packet::Prepare(prepare)), None) => self.reply_in_body(prepare, charge).await,
            (Ok(Packet::Reply(_)), None) => bad_request("this link is not in callback mode"),
        }
    }
}

impl Origin for Inbound {
    fn is_shared(&self) -> bool {
        false
    }

    fn flush_replies(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.replies.finish_current())
    }
}

impl Inbound {
    fn take_in(&self, arrival: (Prepare, Responder)) {
        self.inbox.push([arrival]).into_iter().for_each(|(_, responder)| responder.turn_away());
    }

    async fn reply_in_body(&self, prepare: Prepare, charge: Charge) -> Answer {
        let (sender, receiver) = oneshot::channel();
        let replies = self.replies.clone();
        let responder = Responder::new(move |reply, confirmation| {
            drop(sender.send((reply, confirmation, replies.start(), charge)));
        });
        self.take_in((prepare, responder));
        // The Prepare was handed on, so no status from here on may say that it was not taken.
        let failed = |why| Answer::text(StatusCode::INTERNAL_SERVER_ERROR, why);
        let Ok((reply, confirmation, job, charge)) = receiver.await else {
            return failed("the packet was dropped");
        };
        let Some(charge) = memory::resize(charge, reply.encoded_len()) else {
            return failed("too many replies are unread");
        };
        let mut answer = Answer::new(StatusCode::OK, OCTET_STREAM, reply.to_bytes());
        answer.on_written = Some(Box::new(move |handover| {
            confirmation.report(handover);
            drop((job, charge));
        }));
        answer
    }

    fn in_callback_mode(
        &self,
        mode: &CallbackMode,
        request_id: Option<HeaderValue>,
        packet: Packet,
        charge: Charge,
    ) -> Answer {
        let Some(id) = request_id else {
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
        match mode.callbacks.accept(id, prepare, charge, self.replies.clone()) {
            Acceptance::New(incoming) => self.take_in(incoming.into_parts()),
            Acceptance::Repeated => {}
            Acceptance::Busy => return self.no_room_for(None),
        }
        Answer::text(StatusCode::ACCEPTED, "")
    }

    /// A 429 proves that a Prepare was not taken, so the repeat of one that was must not get it.
    fn no_room_for(&self, request_id: Option<&HeaderValue>) -> Answer {
        match self.callback_mode.as_ref().zip(request_id) {
            Some((mode, id)) if mode.callbacks.knows(id) => Answer::text(StatusCode::ACCEPTED, ""),
            _ => Answer::text(StatusCode::TOO_MANY_REQUESTS, "the receiver is busy"),
        }
    }
}

fn bad_request(why: impl Into<Bytes>) -> Answer {
    Answer::text(StatusCode::BAD_REQUEST, why)
}
