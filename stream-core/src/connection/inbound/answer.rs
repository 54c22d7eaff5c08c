//! Writes a connection's replies. Their frames are never acknowledged, so each reply is made
//! afresh from the state.

use ilpv4_packet::Fulfillment;

use super::{Inbound, accepted::Asked};
use crate::{
    CloseCode, ReplyToken, Room, StreamId, Verdict,
    config::Settings,
    connection::{endpoint::Endpoint, lifecycle::Phase, stream::CLOSED_BEFORE, streams::Streams},
    receive::{Request, Shares},
    refusal::{Refusal, plain_reject},
    wire::{Draft, Frame},
};

impl Inbound {
    /// Rejects a Prepare with no STREAM packet, which costs no encryption.
    pub(super) fn refuse_plainly(
        &mut self,
        endpoint: &mut Endpoint,
        token: ReplyToken,
        refusal: Refusal,
    ) {
        refusal
            .limit
            .into_iter()
            .for_each(|limit| endpoint.streams.shared.lease.count_refusal(limit));
        self.replies
            .push_back((token, plain_reject(refusal, endpoint.local.address.as_ref()).into()));
    }

    /// Rejects a Prepare whose frames were not looked at.
    pub(super) fn refuse(
        &mut self,
        endpoint: &mut Endpoint,
        token: ReplyToken,
        request: Request,
        refusal: Refusal,
    ) {
        self.answer(endpoint, token, request, Err(refusal), &Asked::default(), None);
    }

    /// Tells a client that another has taken its place. This connection is not affected.
    pub(super) fn dismiss(&mut self, endpoint: &mut Endpoint, token: ReplyToken, request: Request) {
        if endpoint.session.check_packets_left(self.open_tickets()).is_err() {
            return self.refuse_plainly(endpoint, token, Refusal::CLOSED);
        }
        let mut reply = request.reply(
            Err(Refusal::CLOSED),
            endpoint.local.address.as_ref(),
            &endpoint.config.0,
        );
        let (code, message) =
            (CloseCode::APPLICATION_ERROR, "another client has taken over these credentials");
        reply.draft.push(Frame::ConnectionClose { code, message });
        self.replies.push_back((token, reply.finish(|draft| endpoint.session.seal(draft))));
    }

    pub(super) fn answer(
        &mut self,
        endpoint: &mut Endpoint,
        token: ReplyToken,
        request: Request,
        decision: Result<(Fulfillment, &Shares), Refusal>,
        asked: &Asked,
        verdict: Option<&Verdict>,
    ) {
        match decision {
            Err(refusal) if endpoint.session.packets_left(self.open_tickets()) == 0 => {
                return self.refuse_plainly(endpoint, token, refusal);
            }
            Err(Refusal { limit: Some(limit), .. }) => {
                endpoint.streams.shared.lease.count_refusal(limit)
            }
            _ => {}
        }
        let config = &*endpoint.config.0;
        let mut reply = request.reply(
            decision.map(|(fulfillment, _)| fulfillment),
            endpoint.local.address.as_ref(),
            config,
        );
        match (&endpoint.phase, verdict.and_then(Verdict::final_refusal)) {
            (_, Some(reason)) => reply.push_final_refusal(reason),
            (Phase::Ended(end), _) if decision.is_err() => {
                let (code, message) = match end.close_reason() {
                    // After a normal close `ilp-protocol-stream` would resend its money forever.
                    (CloseCode::NO_ERROR, _) if request.amount > 0 => {
                        (CloseCode::APPLICATION_ERROR, Refusal::CLOSED.message)
                    }
                    reason => reason,
                };
                reply.draft.push(Frame::ConnectionClose { code, message });
            }
            _ => {}
        }
        if let (Ok((_, shares)), Some(key), Some(verdict)) =
            (decision, &self.grant.options.receipts, verdict)
        {
            reply.push_receipts(key, &shares.0, |id| {
                let own = || Some(endpoint.streams.get(id)?.money.totals().received);
                let carried = self.receipt_totals.as_ref().map(|totals| totals.get(id));
                verdict.total_of(id).or_else(|| own().max(carried))
            });
        }
        if asked.greeting {
            reply.introduce(self.grant.options.asset.as_ref().unwrap_or(&endpoint.local.asset));
        }
        let shared = &endpoint.streams.shared;
        if shared.owed.needs_address_in_reply(shared.has_route) {
            reply.draft.push(endpoint.local.address_frame());
        }
        if !endpoint.has_ended() || decision.is_ok() {
            let room = verdict.and_then(Verdict::room).or(self.room());
            let (whole, by_stream) =
                if request.is_from_kin() { (room, None) } else { (None, room) };
            if let Some(room) = whole {
                reply.draft.push(room.frame());
            }
            push_limits(&mut endpoint.streams, &mut reply.draft, asked, by_stream, config);
        }
        self.replies.push_back((token, reply.finish(|draft| endpoint.session.seal(draft))));
    }
}

/// `room` narrows the limit of each stream.
fn push_limits(
    streams: &mut Streams,
    draft: &mut Draft,
    asked: &Asked,
    room: Option<Room>,
    config: &Settings,
) {
    let narrowed = |own| room.map_or(own, |room| room.narrow(own, asked.is_blocked));
    // A probe names no stream, and is made on behalf of the first.
    let stream = StreamId::new(1);
    if room.is_some_and(|room| !room.is_unlimited()) && asked.mentions.is_empty() {
        let own = match streams.get(stream) {
            Some(first) => first.can_receive().then(|| first.money.limit_frame()),
            None => (config.receive_max > 0 && streams.ids.is_new(stream)).then_some(
                Frame::StreamMaxMoney {
                    stream,
                    receive_max: config.receive_max,
                    total_received: 0,
                },
            ),
        };
        own.into_iter().for_each(|own| draft.push(narrowed(own)));
    }
    if asked.limits {
        draft.push(Frame::ConnectionMaxData {
            max_offset: streams.shared.receive_credit.advertise(),
        });
        draft.push(Frame::ConnectionMaxStreamId { max_stream_id: streams.ids.local_max() });
    }
    for mention in &asked.mentions {
        match streams.get_mut(mention.stream) {
            Some(stream) if stream.can_receive() => {
                // `@interledger/pay` gives up on a limit of 0, which the application may yet raise.
                if stream.money.has_limit() || !mention.is_new {
                    draft.push(narrowed(stream.money.limit_frame()));
                }
                if mention.beyond_money {
                    draft.push(stream.data_limit_frame(config));
                }
            }
            Some(stream) => draft.push(stream.close_frame()),
            None => draft.push(Frame::StreamClose {
                stream: mention.stream,
                code: CLOSED_BEFORE.0,
                message: CLOSED_BEFORE.1,
            }),
        }
    }
}
