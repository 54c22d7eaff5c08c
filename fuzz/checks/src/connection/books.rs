//! What the application allowed and what the wire showed, kept apart from the connection's own view.

use std::collections::{BTreeMap, BTreeSet};

use ilp_stream_core::{
    Connection, Now, ReplyToken, StreamId,
    packet::{Condition, PacketType, Prepare, Reply},
    wire::{Frame, Keys, StreamPacket, condition_of},
};

use crate::script::content;

#[derive(Clone, Default)]
pub(super) struct StreamBooks {
    pub(super) budget: u128,
    pub(super) limit: u64,
    /// The largest that it has had.
    pub(super) overshoot: u64,
    pub(super) written: u64,
    pub(super) read: u64,
    /// From offset to length.
    fragments: BTreeMap<u64, usize>,
}

impl StreamBooks {
    pub(super) fn make_room(&mut self, received: u64, amount: u64) {
        self.limit = self.limit.max(received).saturating_add(amount);
    }

    /// RFC 29 §5.3.11: a fragment repeats an earlier one exactly, or overlaps none.
    fn on_data(&mut self, offset: u64, data: &[u8]) {
        assert!(data == content(offset, data.len()), "wrong bytes were sent");
        assert!(offset + data.len() as u64 <= self.written);
        let end = self.fragments.last_key_value().map_or(0, |(at, &len)| at + len as u64);
        match self.fragments.insert(offset, data.len()) {
            Some(len) => assert_eq!(len, data.len(), "a resent fragment was cut anew"),
            None => assert_eq!(offset, end, "a new fragment is out of place"),
        }
    }
}

struct Incoming {
    amount: u64,
    condition: Condition,
    sequence: Option<u64>,
    may_be_fulfilled: bool,
}

pub(super) struct Books {
    fresh: StreamBooks,
    streams: BTreeMap<StreamId, StreamBooks>,
    unanswered: BTreeMap<ReplyToken, Incoming>,
    tokens: u64,
    paid_conditions: BTreeSet<Condition>,
    received: u128,
    advertised: BTreeMap<(&'static str, Option<StreamId>), u64>,
}

impl Books {
    pub(super) fn new(limit: u64, overshoot: u64) -> Self {
        Self {
            fresh: StreamBooks { limit, overshoot, ..StreamBooks::default() },
            streams: BTreeMap::new(),
            unanswered: BTreeMap::new(),
            tokens: 0,
            paid_conditions: BTreeSet::new(),
            received: 0,
            advertised: BTreeMap::new(),
        }
    }

    pub(super) fn stream(&mut self, id: StreamId) -> &mut StreamBooks {
        self.streams.entry(id).or_insert_with(|| self.fresh.clone())
    }

    pub(super) fn stream_ids(&self) -> Vec<StreamId> {
        self.streams.keys().copied().collect()
    }

    pub(super) fn next_token(&mut self) -> ReplyToken {
        self.tokens += 1;
        ReplyToken(self.tokens)
    }

    pub(super) fn awaits(&self, token: ReplyToken) -> bool {
        self.unanswered.contains_key(&token)
    }

    pub(super) fn unanswered(&self) -> usize {
        self.unanswered.len()
    }

    /// Books a Prepare under the latest token.
    pub(super) fn on_prepare(&mut self, prepare: &Prepare, now: Now, keys: &Keys) {
        let plaintext = keys.open(&prepare.data).unwrap_or_default();
        let packet = StreamPacket::decode(&plaintext).ok();
        let packet = packet.filter(|packet| packet.packet_type() == PacketType::Prepare);
        for frame in packet.iter().flat_map(StreamPacket::frames) {
            if let Frame::StreamMoney { stream, .. } | Frame::StreamData { stream, .. } = *frame {
                self.stream(stream);
            }
        }
        let is_enough = packet.as_ref().is_some_and(|packet| prepare.amount >= packet.amount());
        let incoming = Incoming {
            amount: prepare.amount,
            condition: prepare.condition,
            sequence: packet.map(|packet| packet.sequence()),
            may_be_fulfilled: is_enough && prepare.expires_at > now.wall(),
        };
        self.unanswered.insert(ReplyToken(self.tokens), incoming);
    }

    pub(super) fn on_reply(&mut self, token: ReplyToken, reply: &Reply, plaintext: Option<&[u8]>) {
        let prepare = self.unanswered.remove(&token).expect("a Prepare got a second reply");
        let packet_type = if let Reply::Fulfill(fulfill) = reply {
            assert!(prepare.may_be_fulfilled && plaintext.is_some());
            assert_eq!(condition_of(&fulfill.fulfillment), prepare.condition);
            let is_fresh = prepare.amount == 0 || self.paid_conditions.insert(prepare.condition);
            assert!(is_fresh, "a replay was fulfilled");
            self.received += u128::from(prepare.amount);
            PacketType::Fulfill
        } else {
            PacketType::Reject
        };
        if let Some(plaintext) = plaintext {
            let packet = StreamPacket::decode(plaintext).unwrap();
            assert_eq!(
                (packet.packet_type(), Some(packet.sequence()), packet.amount()),
                (packet_type, prepare.sequence, prepare.amount)
            );
            self.on_frames(&packet);
        }
    }

    /// Takes the connection's packets in the order that it made them.
    pub(super) fn on_frames(&mut self, packet: &StreamPacket<'_>) {
        for frame in packet.frames() {
            let (name, stream, limit) = match *frame {
                Frame::StreamData { stream, offset, data }
                    if packet.packet_type() == PacketType::Prepare =>
                {
                    self.stream(stream).on_data(offset, data);
                    continue;
                }
                Frame::StreamMaxMoney { stream, receive_max, .. } => {
                    ("money", Some(stream), receive_max)
                }
                Frame::StreamMaxData { stream, max_offset } => ("data", Some(stream), max_offset),
                Frame::ConnectionMaxData { max_offset } => ("data", None, max_offset),
                Frame::ConnectionMaxStreamId { max_stream_id } => ("id", None, max_stream_id),
                _ => continue,
            };
            let before = self.advertised.insert((name, stream), limit);
            assert!(before <= Some(limit), "{frame:?} lowers a limit of {before:?}");
        }
    }

    /// Money rules 1, 4 and 5.
    pub(super) fn audit(&self, connection: &Connection) {
        assert_eq!(u128::from(connection.totals().received), self.received);
        assert_eq!(connection.open_tickets(), self.unanswered.len(), "a reply is missing");
        for (&id, books) in &self.streams {
            let Ok(totals) = connection.stream_totals(id) else { continue };
            let spent = [totals.sent, totals.in_flight, totals.in_doubt].map(u128::from);
            assert!(spent.iter().sum::<u128>() <= books.budget, "stream {id} is over budget");
            let most = books.limit.saturating_add(books.overshoot);
            assert!(totals.received <= most, "stream {id} is over its receive limit");
        }
    }
}
