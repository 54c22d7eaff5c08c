//! How a reply is put together.

use bytes::Bytes;
use ilpv4_packet::{Address, Asset, Fulfill, Fulfillment, PacketType, Prepare, Reply};

use super::shares::Share;
use crate::{
    CloseCode, ReceiptKey, StreamId,
    config::Settings,
    doubt::BooksId,
    error::clip,
    refusal::{Refusal, plain_reject},
    send::is_drawn,
    wire::{Draft, Frame, StreamPacket},
};

/// A reply's bytes other than its origin and data, with room for any of our messages.
const REPLY_OVERHEAD: usize = 128;

/// What a reply must repeat of its Prepare.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub(crate) sequence: u64,
    pub(crate) amount: u64,
}

impl Request {
    pub(crate) fn of(prepare: &Prepare, packet: &StreamPacket<'_>) -> Self {
        Self { sequence: packet.sequence(), amount: prepare.amount }
    }

    /// Whether it comes from a client or a payment of this library, which can hear room fall.
    pub(crate) fn is_from_kin(self) -> bool {
        is_drawn(self.sequence)
    }

    /// The refusal of money that passes a room. `ilp-protocol-stream` reads a limit only in an F99,
    /// but resends after one at once and for ever, so some of its packets get T99 to slow it down.
    pub(crate) fn over_room(self) -> Refusal {
        const EVERY: u64 = 4;
        if !self.is_from_kin() && self.sequence.is_multiple_of(EVERY) {
            Refusal::OVER_LIMIT.for_the_moment()
        } else {
            Refusal::OVER_LIMIT
        }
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
            // Quilt fails on a frame that it does not know.
            books: config.books.filter(|_| self.is_from_kin()),
        }
    }
}

/// A reply that is still taking frames.
pub(crate) struct ReplyDraft<'a> {
    pub(crate) draft: Draft,
    decision: Result<Fulfillment, Refusal>,
    origin: Option<&'a Address>,
    books: Option<BooksId>,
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

    /// Answers a greeting with our asset, and with the books that doubts can be asked of.
    pub(crate) fn introduce(&mut self, asset: &Asset) {
        self.draft.push(Frame::ConnectionAssetDetails { code: asset.code(), scale: asset.scale() });
        self.books.into_iter().for_each(|books| self.draft.push(Frame::ConnectionBooks { books }));
    }

    /// Signs a receipt for each paid stream whose total is known.
    pub(crate) fn push_receipts(
        &mut self,
        key: &ReceiptKey,
        shares: &[Share],
        total_of: impl Fn(StreamId) -> Option<u64>,
    ) {
        for receipt in shares.iter().filter_map(|it| key.sign(it.stream, total_of(it.stream)?)) {
            let (stream, receipt) = (receipt.stream(), receipt.as_bytes());
            self.draft.push(Frame::StreamReceipt { stream, receipt });
        }
    }

    pub(crate) fn finish(&mut self, seal: impl FnOnce(&mut Draft) -> Bytes) -> Reply {
        let data = seal(&mut self.draft);
        match self.decision {
            Ok(fulfillment) => Fulfill { fulfillment, data }.into(),
            Err(refusal) => plain_reject(refusal, self.origin).with_data(data).into(),
        }
    }
}
