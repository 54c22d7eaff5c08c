//! Our codec and cipher against those of `ilp-protocol-stream`, on generated packets.

use chacha20::ChaCha8Rng;
use ilp_stream_core::{
    CloseCode, PacketId, SharedSecret, StreamId,
    packet::PacketType,
    rand_core::{Rng, SeedableRng},
    wire::{Frame, Keys, StreamPacket},
};
use serde_json::{Value, json};

use crate::node::{Node, text};

const ROUNDS: u64 = 20;
const PACKETS_A_ROUND: usize = 250;

#[test]
#[ignore = "needs Node 20, and `npm ci` in conformance/js"]
fn each_codec_reads_what_the_other_writes() {
    ilp_stream_conformance::on_smol(async |_| {
        let node = Node::start();
        for seed in 0..ROUNDS {
            compare(&node, seed).await;
        }
    });
}

async fn compare(node: &Node, seed: u64) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let secret = SharedSecret::generate(&mut rng);
    let keys = Keys::derive(&secret);
    let mut bytes = vec![0; 3000];
    rng.fill_bytes(&mut bytes);
    let words = "test.a_b-c~0 é€𝄞\n\"".repeat(40);
    let mut generator = Generator { rng, bytes: &bytes, words: &words };
    let packets: Vec<_> = (0..PACKETS_A_ROUND).map(|_| generator.packet()).collect();

    let envelopes: Vec<_> =
        packets.iter().map(|packet| keys.seal(&packet.to_vec(), &mut generator.rng)).collect();
    let cases = packets.iter().zip(&envelopes).map(|(packet, envelope)| {
        let padding =
            (generator.below(8) == 0).then(|| envelope.len() as u64 + generator.below(99));
        json!({ "envelope": hex::encode(envelope), "packet": describe(packet), "padding": padding })
    });
    let params = json!({ "secret": secret.to_base64(), "cases": cases.collect::<Vec<_>>() });
    let answers = node.call("codec", params).await;

    for (index, (packet, envelope)) in packets.iter().zip(&envelopes).enumerate() {
        let (theirs, case) = (&answers[index], format!("seed {seed}, packet {index}"));
        assert_eq!(theirs["read"], describe(packet), "{case}");
        assert_eq!(theirs["plaintext"], hex::encode(packet.to_vec()), "{case}");
        assert_eq!(theirs["fulfillment"], hex::encode(keys.fulfillment(envelope).as_bytes()));
        assert_eq!(theirs["packetId"], PacketId::derive(&secret, packet.sequence()).to_string());
        let plaintext = keys.open(&hex::decode(text(&theirs["envelope"])).unwrap()).expect(&case);
        assert_eq!(
            describe(&StreamPacket::decode(&plaintext).unwrap()),
            describe(packet),
            "{case}"
        );
    }
}

struct Generator<'a> {
    rng: ChaCha8Rng,
    bytes: &'a [u8],
    words: &'a str,
}

impl<'a> Generator<'a> {
    fn below(&mut self, limit: u64) -> u64 {
        self.rng.next_u64() % limit
    }

    /// Every width is as likely as any other, and so are the values at its edges.
    fn uint(&mut self) -> u64 {
        let all_ones = u64::MAX >> self.below(64);
        [all_ones, all_ones.wrapping_add(1), all_ones & self.rng.next_u64()][self.below(3) as usize]
    }

    /// Favours the lengths around which a length prefix grows.
    fn len(&mut self, most: usize) -> usize {
        let (base, spread) = [(0, 4), (110, 24), (240, 24), (0, most)][self.below(4) as usize];
        base + self.below(spread as u64) as usize
    }

    fn text(&mut self) -> &'a str {
        let len = self.len(self.words.len());
        (0..=len).rev().find_map(|len| self.words.get(..len)).unwrap()
    }

    fn packet(&mut self) -> StreamPacket<'a> {
        let types = [PacketType::Prepare, PacketType::Fulfill, PacketType::Reject];
        let frames: Vec<_> = (0..self.below(9)).map(|_| self.frame()).collect();
        StreamPacket::new(types[self.below(3) as usize], self.uint(), self.uint(), &frames)
    }

    fn frame(&mut self) -> Frame<'a> {
        let (stream, a, b) = (StreamId::new(self.uint()), self.uint(), self.uint());
        let (byte, text) = (self.below(256) as u8, self.text());
        let (code, data) = (CloseCode::new(byte), &self.bytes[..self.len(self.bytes.len())]);
        match self.below(15) {
            0 => Frame::ConnectionClose { code, message: text },
            1 => Frame::ConnectionNewAddress { address: text },
            2 => Frame::ConnectionMaxData { max_offset: a },
            3 => Frame::ConnectionDataBlocked { max_offset: a },
            4 => Frame::ConnectionMaxStreamId { max_stream_id: a },
            5 => Frame::ConnectionStreamIdBlocked { max_stream_id: a },
            6 => Frame::ConnectionAssetDetails { code: text, scale: byte },
            7 => Frame::StreamClose { stream, code, message: text },
            8 => Frame::StreamMoney { stream, shares: a },
            9 => Frame::StreamMaxMoney { stream, receive_max: a, total_received: b },
            10 => Frame::StreamMoneyBlocked { stream, send_max: a, total_sent: b },
            11 => Frame::StreamData { stream, offset: a, data },
            12 => Frame::StreamMaxData { stream, max_offset: a },
            13 => Frame::StreamDataBlocked { stream, max_offset: a },
            _ => Frame::StreamReceipt { stream, receipt: data },
        }
    }
}

/// In the form that `js/codec.js` documents.
fn describe(packet: &StreamPacket<'_>) -> Value {
    let (sequence, amount) = (packet.sequence().to_string(), packet.amount().to_string());
    let head = [json!(packet.packet_type() as u8), json!(sequence), json!(amount)];
    head.into_iter().chain(packet.frames().iter().map(describe_frame)).collect()
}

fn describe_frame(frame: &Frame<'_>) -> Value {
    let uint = |value: u64| json!({ "uint": value.to_string() });
    let id = |stream: StreamId| uint(stream.get());
    let hex = |bytes| json!({ "hex": hex::encode(bytes) });
    match *frame {
        Frame::ConnectionClose { code, message } => {
            json!(["ConnectionClose", code.get(), { "text": message }])
        }
        Frame::ConnectionNewAddress { address } => {
            json!(["ConnectionNewAddress", { "text": address }])
        }
        Frame::ConnectionMaxData { max_offset } => json!(["ConnectionMaxData", uint(max_offset)]),
        Frame::ConnectionDataBlocked { max_offset } => {
            json!(["ConnectionDataBlocked", uint(max_offset)])
        }
        Frame::ConnectionMaxStreamId { max_stream_id } => {
            json!(["ConnectionMaxStreamId", uint(max_stream_id)])
        }
        Frame::ConnectionStreamIdBlocked { max_stream_id } => {
            json!(["ConnectionStreamIdBlocked", uint(max_stream_id)])
        }
        Frame::ConnectionAssetDetails { code, scale } => {
            json!(["ConnectionAssetDetails", { "text": code }, scale])
        }
        Frame::StreamClose { stream, code, message } => {
            json!(["StreamClose", id(stream), code.get(), { "text": message }])
        }
        Frame::StreamMoney { stream, shares } => json!(["StreamMoney", id(stream), uint(shares)]),
        Frame::StreamMaxMoney { stream, receive_max, total_received } => {
            json!(["StreamMaxMoney", id(stream), uint(receive_max), uint(total_received)])
        }
        Frame::StreamMoneyBlocked { stream, send_max, total_sent } => {
            json!(["StreamMoneyBlocked", id(stream), uint(send_max), uint(total_sent)])
        }
        Frame::StreamData { stream, offset, data } => {
            json!(["StreamData", id(stream), uint(offset), hex(data)])
        }
        Frame::StreamMaxData { stream, max_offset } => {
            json!(["StreamMaxData", id(stream), uint(max_offset)])
        }
        Frame::StreamDataBlocked { stream, max_offset } => {
            json!(["StreamDataBlocked", id(stream), uint(max_offset)])
        }
        Frame::StreamReceipt { stream, receipt } => {
            json!(["StreamReceipt", id(stream), hex(receipt)])
        }
        _ => unreachable!("{frame:?} is never generated"),
    }
}
