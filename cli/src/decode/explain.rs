//! BTP, ILP and ILDCP packets, field by field.

use ilp_stream_tokio::{
    Bytes, Fulfill, Prepare, Receipt, Reject, Reply, condition_of,
    packet::{
        Packet, PacketType,
        btp::{self, ContentType, Kind},
        ildcp,
        oer::Reader,
    },
    sans_io::wire::{Keys, StreamPacket},
};

use super::{frames, section::Section};
use crate::failure::Failure;

pub(super) struct Explainer {
    keys: Option<Keys>,
    /// What was wrong inside a packet whose outer layers could still be shown.
    inner_failure: Option<Failure>,
}

impl Explainer {
    pub(super) fn new(keys: Option<Keys>) -> Self {
        Self { keys, inner_failure: None }
    }

    pub(super) fn explain(&mut self, bytes: Bytes) -> Result<Section, Failure> {
        if let Some(receipt) = as_receipt(&bytes) {
            return Ok(Section::new("STREAM receipt")
                .bytes("nonce", &receipt.nonce())
                .text("stream", receipt.stream())
                .text("total", receipt.total())
                .value("verified", false));
        }
        let (section, head_len) = match bytes.first() {
            Some(12..=14) => (self.ilp(bytes.clone())?, 1),
            Some(1 | 2 | 6 | 7) => (self.btp(bytes.clone())?, 5),
            other => {
                return Err(Failure::new(format_args!(
                    "this is not a packet: its first byte is {}, where ILP has 12, 13 or 14, \
                     and BTP 1, 2, 6 or 7",
                    other.map_or("missing".into(), u8::to_string)
                )));
            }
        };
        // Decoders ignore these, but they may be a second packet that was pasted along.
        let mut reader = Reader::new(&bytes[head_len..]);
        reader.octets("body").ok();
        Ok(match &bytes[head_len + reader.offset()..] {
            [] => section,
            rest => section.bytes("trailing", rest),
        })
    }

    pub(super) fn finish(self) -> Result<(), Failure> {
        self.inner_failure.map_or(Ok(()), Err)
    }

    fn note<T>(&mut self, result: Result<T, Failure>) -> Option<T> {
        result.map_err(|failure| self.inner_failure = Some(failure)).ok()
    }

    fn btp(&mut self, bytes: Bytes) -> Result<Section, Failure> {
        let packet = btp::Packet::decode(bytes)
            .map_err(|error| Failure::new(format_args!("malformed BTP packet: {error}")))?;
        let start = |kind| Section::new(kind).value("request_id", packet.request_id);
        let section = match &packet.kind {
            Kind::Response => start("BTP Response"),
            Kind::Message => start("BTP Message"),
            Kind::Transfer(amount) => start("BTP Transfer").text("amount", amount),
            Kind::Error(error) => start("BTP Error")
                .text("code", error.code)
                .text("name", String::from_utf8_lossy(&error.name))
                .text("triggered_at", error.triggered_at)
                .text("message", String::from_utf8_lossy(&error.data)),
            _ => start("BTP packet"),
        };
        Ok(section.list("entries", packet.entries.iter().map(|entry| self.entry(entry)).collect()))
    }

    fn entry(&mut self, entry: &btp::Entry) -> Section {
        let section = Section::new("Entry")
            .text("name", String::from_utf8_lossy(&entry.name))
            .value("content_type", entry.content_type.0);
        match (&entry.name[..], entry.content_type) {
            // Explanations get pasted into bug reports.
            (b"auth_token", _) => section.value("hidden_bytes", entry.data.len()),
            (b"ilp", _) => {
                let packet = self.ilp(entry.data.clone());
                section.nested("packet", self.note(packet))
            }
            (_, ContentType::TEXT | ContentType::JSON) => {
                section.text("text", String::from_utf8_lossy(&entry.data))
            }
            _ => section.bytes("data", &entry.data),
        }
    }

    fn ilp(&mut self, bytes: Bytes) -> Result<Section, Failure> {
        let packet = Packet::decode(bytes)
            .map_err(|error| Failure::new(format_args!("malformed ILP packet: {error}")))?;
        Ok(match &packet {
            Packet::Prepare(prepare) => self.prepare(prepare),
            Packet::Reply(Reply::Fulfill(fulfill)) => self.fulfill(fulfill),
            Packet::Reply(Reply::Reject(reject)) => self.reject(reject),
        })
    }

    fn prepare(&mut self, prepare: &Prepare) -> Section {
        let mut section = Section::new("ILP Prepare")
            .text("destination", &prepare.destination)
            .text("amount", prepare.amount)
            .text("expires_at", prepare.expires_at)
            .text("condition", prepare.condition)
            .bytes("data", &prepare.data);
        if ildcp::is_request(prepare) {
            return section.nested("ildcp", Some(Section::new("ILDCP request")));
        }
        let stream = self.stream(PacketType::Prepare, &prepare.data);
        if let (Some(keys), Some(_)) = (&self.keys, &stream) {
            let condition = condition_of(&keys.fulfillment(&prepare.data));
            section = section.value("fulfillable", condition == prepare.condition);
        }
        section.nested("stream", stream)
    }

    fn fulfill(&mut self, fulfill: &Fulfill) -> Section {
        let section = Section::new("ILP Fulfill")
            .text("fulfillment", fulfill.fulfillment)
            .text("condition", condition_of(&fulfill.fulfillment))
            .bytes("data", &fulfill.data);
        match ildcp::Account::from_fulfill(fulfill) {
            Ok(account) if account.to_fulfill().fulfillment == fulfill.fulfillment => {
                let response = Section::new("ILDCP response")
                    .text("address", account.address())
                    .text("asset", account.asset().code())
                    .value("scale", account.asset().scale());
                section.nested("ildcp", Some(response))
            }
            _ => section.nested("stream", self.stream(PacketType::Fulfill, &fulfill.data)),
        }
    }

    fn reject(&mut self, reject: &Reject) -> Section {
        let section = Section::new("ILP Reject")
            .text("code", reject.code())
            .text("name", reject.code().name().unwrap_or("unknown"))
            .text("triggered_by", reject.triggered_by().map_or("", |origin| origin.as_str()))
            .text("message", reject.message())
            .bytes("data", reject.data());
        match reject.amount_too_large() {
            Some(limit) => section.text("received", limit.received).text("maximum", limit.maximum),
            None => section.nested("stream", self.stream(PacketType::Reject, reject.data())),
        }
    }

    fn stream(&mut self, carrier: PacketType, data: &[u8]) -> Option<Section> {
        let plaintext = self.keys.as_ref().filter(|_| !data.is_empty())?.open(data);
        let plaintext = self.note(plaintext.ok_or_else(|| {
            Failure::new("the secret does not decrypt this packet's data")
                .hint("check that --secret belongs to the packet's connection")
        }))?;
        let packet = StreamPacket::decode(&plaintext)
            .map_err(|error| Failure::new(format_args!("malformed STREAM packet: {error}")));
        let packet = self.note(packet)?;
        let kind = packet.packet_type();
        let mut section = Section::new(format_args!("STREAM {kind:?}"))
            .text("sequence", packet.sequence())
            .text(if kind == PacketType::Prepare { "minimum" } else { "arrived" }, packet.amount());
        if kind != carrier {
            section = section.text("warning", format_args!("it must not travel in a {carrier:?}"));
        }
        Some(section.list("frames", packet.frames().iter().map(frames::explain).collect()))
    }
}

/// A receipt starts with the same byte as a BTP Response, and its nonce can pass for the rest of a
/// short one. So these bytes are a Response only if one takes them all.
fn as_receipt(bytes: &Bytes) -> Option<Receipt> {
    let receipt = Receipt::decode(bytes).ok()?;
    let is_response = btp::Packet::decode(bytes.clone()).is_ok_and(|it| it.to_bytes() == bytes);
    (!is_response).then_some(receipt)
}
