//! The checks that every incoming Prepare goes through, and the forms of its reply.

use bytes::Bytes;
use ilpv4_packet::{Address, ErrorCode, Fulfill, Fulfillment, PacketType, Prepare, Reject, Reply};

use crate::{
    CloseCode, Limit, Now, StreamId,
    config::Settings,
    error::clip,
    wire::{Draft, Frame, Keys, Scratch, StreamPacket, condition_of},
};

/// A reply's bytes other than its origin and data, with room for any of our messages.
const REPLY_OVERHEAD: usize = 128;

/// Why a Prepare is rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub(crate) code: ErrorCode,
    pub(crate) message: &'static str,
    /// The limit that a server counts it under.
    pub(crate) limit: Option<Limit>,
}

impl Refusal {
    pub(crate) const UNREADABLE: Self =
        Self::new(ErrorCode::F06_UNEXPECTED_PAYMENT, "the packet could not be decrypted");
    pub(crate) const MALFORMED: Self =
        Self::new(ErrorCode::F00_BAD_REQUEST, "the STREAM packet is malformed");
    pub(crate) const NO_STREAM: Self =
        Self::new(ErrorCode::F00_BAD_REQUEST, "the money names no stream");
    pub(crate) const UNKNOWN_ADDRESS: Self =
        Self::new(ErrorCode::F02_UNREACHABLE, "nobody listens at this address");
    pub(crate) const OVERFLOW: Self =
        Self::new(ErrorCode::F07_CANNOT_RECEIVE, "the total would exceed 64 bits");
    pub(crate) const EXPIRED: Self =
        Self::new(ErrorCode::R00_TRANSFER_TIMED_OUT, "the packet has expired");
    pub(crate) const SHUTTING_DOWN: Self = Self::for_now("the receiver is shutting down");
    pub(crate) const NO_MEMORY: Self =
        Self::for_now("the receiver is short of memory").at(Limit::Memory);
    pub(crate) const CLOSED: Self = Self::firm("the connection is closed");
    pub(crate) const REPLAYED: Self = Self::firm("the packet was fulfilled before");
    pub(crate) const DECLINED: Self = Self::firm("the receiver declined the money");
    pub(crate) const DEFERRED: Self = Self::for_now("the receiver cannot take the money now");

    const fn new(code: ErrorCode, message: &'static str) -> Self {
        Self { code, message, limit: None }
    }

    /// F99 is the one final code whose data every sender reads.
    pub(crate) const fn firm(message: &'static str) -> Self {
        Self::new(ErrorCode::F99_APPLICATION_ERROR, message)
    }

    pub(crate) const fn for_now(message: &'static str) -> Self {
        Self::new(ErrorCode::T99_APPLICATION_ERROR, message)
    }

    pub(crate) const fn at(self, limit: Limit) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

pub(crate) fn plain_reject(refusal: Refusal, origin: Option<&Address>) -> Reject {
    let reject = Reject::new(refusal.code, refusal.message);
    match origin {
        Some(origin) => reject.with_triggered_by(origin.clone()),
        None => reject,
    }
}

/// Decrypts a Prepare, and checks that it is one and is still good.
#[inline(always)]
pub(crate) fn authenticate<'s>(
    keys: &Keys,
    now: Now,
    prepare: &Prepare,
    scratch: &'s mut Scratch,
) -> Result<StreamPacket<'s>, Refusal> {
    let plaintext = keys.cipher.open(&prepare.data, scratch).ok_or(Refusal::UNREADABLE)?;
    let packet = StreamPacket::decode(plaintext).map_err(|_| Refusal::MALFORMED)?;
    if packet.packet_type() != PacketType::Prepare {
        return Err(Refusal::UNREADABLE);
    }
    if prepare.expires_at <= now.wall {
        return Err(Refusal::EXPIRED);
    }
    Ok(packet)
}

/// What a reply must repeat of its Prepare.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub(crate) sequence: u64,
    pub(crate) amount: u64,
}

impl Request {
    #[inline]
    pub(crate) fn of(prepare: &Prepare, packet: &StreamPacket<'_>) -> Self {
        Self { sequence: packet.sequence(), amount: prepare.amount }
    }

    /// The fulfillment, if enough arrived and the sender meant it to be fulfilled.
    #[inline]
    pub(crate) fn fulfillment(
        keys: &Keys,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
    ) -> Result<Fulfillment, Refusal> {
        if prepare.amount < packet.amount() {
            return Err(Refusal::firm("less arrived than the sender's minimum"));
        }
        let fulfillment = keys.fulfillment(&prepare.data);
        if condition_of(&fulfillment) != prepare.condition {
            return Err(Refusal::firm("the packet is unfulfillable"));
        }
        Ok(fulfillment)
    }

    #[inline(always)]
    pub(crate) fn reply<'a>(
        self,
        decision: Result<Fulfillment, Refusal>,
        origin: Option<&'a Address>,
        config: &Settings,
    ) -> ReplyDraft<'a> {
        let packet_type = if decision.is_ok() { PacketType::Fulfill } else { PacketType::Reject };
        let capacity = config.max_packet_len
            - REPLY_OVERHEAD
            - origin.map_or(0, |origin| origin.as_bytes().len());
        ReplyDraft {
            draft: Draft::new(packet_type, self.sequence, self.amount, capacity),
            decision,
            origin,
        }
    }
}

/// A reply that is still taking frames.
pub(crate) struct ReplyDraft<'a> {
    pub(crate) draft: Draft,
    decision: Result<Fulfillment, Refusal>,
    origin: Option<&'a Address>,
}

impl ReplyDraft<'_> {
    /// Ends the sender's payment. NoError would leave `ilp-protocol-stream` resending forever,
    /// and `@interledger/pay` looks for the reason in stream data.
    pub(crate) fn push_final_refusal(&mut self, reason: &str) {
        let message = if reason.is_empty() { "declined" } else { clip(reason) };
        self.draft.push(Frame::ConnectionClose { code: CloseCode::APPLICATION_ERROR, message });
        self.draft.push(Frame::StreamData {
            stream: StreamId::new(1),
            offset: 0,
            data: message.as_bytes(),
        });
    }

    #[inline]
    pub(crate) fn finish(&mut self, seal: impl FnOnce(&mut Draft) -> Bytes) -> Reply {
        let data = seal(&mut self.draft);
        match self.decision {
            Ok(fulfillment) => Fulfill { fulfillment, data }.into(),
            Err(refusal) => plain_reject(refusal, self.origin).with_data(data).into(),
        }
    }
}
