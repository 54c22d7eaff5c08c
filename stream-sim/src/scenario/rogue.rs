//! A peer that holds the secret and breaks the protocol.

use std::time::Duration;

use ilp_stream_core::{
    CloseCode, Now, StreamId,
    packet::{Address, Bytes, ErrorCode, Fulfill, PacketType, Prepare, Reply},
    wire::{Frame, Keys, StreamPacket, condition_of},
};

use super::{dice::Dice, workload::pattern};
use crate::{Action, Sighting, Site};

/// Answers a Prepare in the peer's place, or adds to what the peer says.
pub(super) fn reply(dice: &mut Dice, sighting: &Sighting<'_>) -> Action {
    let (mut dice, keys) = (dice.fork(), sighting.keys().clone());
    if dice.chance(15) {
        let fulfillment = keys.fulfillment(&sighting.prepare().data);
        return Action::Reply(Fulfill { fulfillment, data: Bytes::new() }.into());
    }
    Action::alter_reply(move |reply| {
        let plaintext = keys.open(reply.data()).unwrap_or_default();
        let Ok(honest) = StreamPacket::decode(&plaintext) else { return reply };
        let mut frames = if dice.chance(70) { honest.frames().to_vec() } else { Vec::new() };
        frames.extend((0..dice.within(0..=2)).map(|_| frame(&mut dice)));
        let amount = if dice.chance(30) { number(&mut dice) } else { honest.amount() };
        let forged = StreamPacket::new(honest.packet_type(), honest.sequence(), amount, &frames);
        with_data(keys.seal(&forged.to_vec(), &mut dice.0), reply)
    })
}

/// A fulfillable Prepare in `author`'s name. Its stream data is true, though out of turn.
pub(super) fn prepare(
    dice: &mut Dice,
    keys: &Keys,
    (author, destination): (Site, Address),
    now: Now,
    most: u64,
) -> Prepare {
    let (stream, offset) = (stream(dice), number(dice));
    let byte = |at| pattern(stream.get(), author, offset.wrapping_add(at));
    let data: Vec<u8> = (0..dice.within(0..=200)).map(byte).collect();
    let mut frames = Vec::new();
    let amount = if dice.chance(60) { dice.scaled(1..=most) } else { 0 };
    for _ in 0..dice.within(0..=3).min(amount) {
        frames.push(Frame::StreamMoney { stream: self::stream(dice), shares: number(dice) });
    }
    if dice.chance(25) {
        frames.push(Frame::StreamData { stream, offset, data: &data });
    }
    frames.extend((0..dice.pick(&[0, 0, 1, 3])).map(|_| frame(dice)));
    let packet_type = if dice.chance(95) { PacketType::Prepare } else { PacketType::Fulfill };
    let minimum = dice.rarely(10, 1..=u64::MAX, 0);
    let mut plaintext = StreamPacket::new(packet_type, number(dice), minimum, &frames).to_vec();
    if dice.chance(5) {
        plaintext.truncate(dice.index(plaintext.len()));
    }
    let data = keys.seal(&plaintext, &mut dice.0);
    let (condition, expires_at) = (
        condition_of(&keys.fulfillment(&data)),
        now.wall().saturating_add(Duration::from_secs(30)),
    );
    Prepare { destination, amount, condition, expires_at, data }
}

fn number(dice: &mut Dice) -> u64 {
    match dice.within(0..=9) {
        0 => 0,
        1 => u64::MAX - dice.within(0..=2),
        2 => dice.scaled(1..=u64::MAX),
        _ => dice.scaled(1..=100_000),
    }
}

fn stream(dice: &mut Dice) -> StreamId {
    StreamId::new(if dice.chance(95) { dice.pick(&[1, 1, 1, 3, 3, 5, 2, 4]) } else { number(dice) })
}

fn frame(dice: &mut Dice) -> Frame<'static> {
    let (stream, first, second) = (stream(dice), number(dice), number(dice));
    let code = CloseCode::new(dice.pick(&[1, 1, 2, 6, 9, 200]));
    match dice.within(0..=16) {
        0 => Frame::ConnectionClose { code, message: "rogue" },
        1 => Frame::ConnectionNewAddress {
            address: dice.pick(&["", "test.nobody", "test.client0", "?"]),
        },
        2 | 3 => Frame::ConnectionMaxData { max_offset: first },
        4 => Frame::ConnectionDataBlocked { max_offset: first },
        5 => Frame::ConnectionMaxStreamId { max_stream_id: first },
        6 => Frame::ConnectionStreamIdBlocked { max_stream_id: first },
        7 => Frame::ConnectionAssetDetails { code: "XAU", scale: dice.pick(&[0, 6, 255]) },
        8 | 9 => Frame::StreamClose { stream, code, message: "" },
        10 | 11 => Frame::StreamMaxMoney { stream, receive_max: first, total_received: second },
        12 => Frame::StreamMoneyBlocked { stream, send_max: first, total_sent: second },
        13 | 14 => Frame::StreamMaxData { stream, max_offset: first },
        15 => Frame::StreamDataBlocked { stream, max_offset: first },
        _ => Frame::StreamReceipt { stream, receipt: &[1; 58] },
    }
}

/// Other data under an F08 would be a false packet limit, which is a fault of its own.
pub(super) fn has_stream_data(reply: &Reply) -> bool {
    !matches!(reply, Reply::Reject(reject) if reject.code() == ErrorCode::F08_AMOUNT_TOO_LARGE)
}

pub(super) fn with_data(data: Bytes, reply: Reply) -> Reply {
    match reply {
        _ if !has_stream_data(&reply) => reply,
        Reply::Fulfill(fulfill) => Fulfill { data, ..fulfill }.into(),
        Reply::Reject(reject) => reject.with_data(data).into(),
    }
}
