//! The far side of outgoing Prepares: a path and a receiver, honest or not, with their own books.

use std::collections::BTreeSet;

use arbitrary::Arbitrary;
use chacha20::ChaCha8Rng;
use ilp_stream_core::{
    Error, Outcome, PrepareId, Ratio, Settlement, SharedSecret, Totals,
    packet::{
        AmountTooLarge, Bytes, ErrorCode, Fulfill, Fulfillment, PacketType, Prepare, Reject, Reply,
    },
    wire::{Frame, Keys, StreamPacket, condition_of},
};

use crate::{
    fixtures::rng,
    script::{Fraction, Frames, Number, Settings},
};

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(crate) struct Path {
    rate: Option<Fraction>,
    max_packet: Option<Number>,
    explains_f08: bool,
}

/// What to do with a Prepare.
#[derive(Arbitrary, Clone, Debug)]
pub(crate) enum Response {
    Honest(Frames),
    Fulfill(Payload),
    Reject(u8, Payload),
    TooLarge(Number, Number),
    WrongFulfillment,
    NotSent,
    Refused,
    Lost,
}

#[derive(Arbitrary, Clone, Debug)]
pub(crate) enum Payload {
    Empty,
    Claim(Number, Frames),
    WrongType(Frames),
    WrongSequence(Frames),
}

struct Sent {
    id: PrepareId,
    amount: u64,
    minimum: u64,
    /// `None` for a probe.
    fulfillment: Option<Fulfillment>,
    is_open: bool,
    /// Whether its minimum is rounded down, unless it has come back unpaid.
    rounds_down: bool,
}

pub(crate) struct Remote {
    pub(crate) keys: Keys,
    pub(crate) path: Path,
    rng: ChaCha8Rng,
    sent: Vec<Sent>,
    nonces: BTreeSet<[u8; 12]>,
    max_packet_len: usize,
    max_packets: u64,
    paid: u128,
    /// The sum of the minimums of what was paid.
    promised: u128,
}

impl Remote {
    pub(crate) fn new(secret: &SharedSecret, path: Path, settings: &Settings) -> Self {
        Self {
            keys: Keys::derive(secret),
            path,
            rng: rng(0),
            sent: Vec::new(),
            nonces: BTreeSet::new(),
            max_packet_len: settings.max_packet_len(),
            max_packets: settings.max_packets(),
            paid: 0,
            promised: 0,
        }
    }

    /// Decrypts what the endpoint sealed, and checks the rules of the cipher.
    pub(crate) fn open(&mut self, envelope: &[u8], packet_len: usize) -> Vec<u8> {
        assert!(packet_len <= self.max_packet_len, "a packet of {packet_len} bytes");
        assert!(self.nonces.insert(*envelope.first_chunk().unwrap()), "a nonce was repeated");
        assert!(self.nonces.len() as u64 <= self.max_packets, "the packet limit was exceeded");
        self.keys.open(envelope).expect("its packet does not decrypt")
    }

    /// Books a Prepare. Gives its plaintext, and whether it can be fulfilled.
    pub(crate) fn take(&mut self, id: PrepareId, prepare: &Prepare) -> (Vec<u8>, bool) {
        let plaintext = self.open(&prepare.data, prepare.encoded_len());
        let packet = StreamPacket::decode(&plaintext).unwrap();
        assert_eq!((packet.packet_type(), packet.sequence()), (PacketType::Prepare, id.sequence()));
        assert!(self.sent.last().is_none_or(|last| last.id < id), "a sequence was repeated");
        let fulfillment = Some(self.keys.fulfillment(&prepare.data))
            .filter(|fulfillment| condition_of(fulfillment) == prepare.condition);
        let (amount, minimum) = (prepare.amount, packet.amount());
        assert!(fulfillment.is_none() || amount == 0 || minimum > 0, "money for nothing");
        self.sent.push(Sent {
            id,
            amount,
            minimum,
            fulfillment,
            is_open: true,
            rounds_down: false,
        });
        drop(packet);
        (plaintext, fulfillment.is_some())
    }

    /// Money rule 6, for the latest Prepare: each of so many `pays` may round one minimum down.
    pub(crate) fn check_floor(&mut self, floor: Ratio, pays: usize) {
        let latest = self.sent.last_mut().unwrap();
        assert!(latest.minimum >= floor.mul_floor(latest.amount), "below the floor");
        latest.rounds_down = latest.minimum < floor.mul_ceil(latest.amount);
        assert!(
            self.sent.iter().filter(|it| it.rounds_down).count() <= pays,
            "it rounds down again"
        );
    }

    pub(crate) fn open_count(&self) -> usize {
        self.sent.iter().filter(|sent| sent.is_open).count()
    }

    /// Small values of `which` pick among the unanswered Prepares, and large ones among all.
    pub(crate) fn pick(&self, which: u8) -> Option<PrepareId> {
        let choices = self.sent.iter().filter(|sent| sent.is_open || which >= 240);
        choices.clone().nth(usize::from(which).checked_rem(choices.count())?).map(|sent| sent.id)
    }

    pub(crate) fn respond(&mut self, id: PrepareId, response: &Response) -> Outcome {
        let index = self.index_of(id);
        let Sent { amount, minimum, fulfillment, .. } = self.sent[index];
        let arrived = self.path.rate.map_or(Ratio::ONE, Fraction::ratio).mul_floor(amount);
        let maximum = self.path.max_packet.map_or(u64::MAX, |limit| limit.0);
        let reject = |code| Reject::new(code, "\u{1b}no");
        let reply = match response {
            Response::Honest(_) if amount > maximum && self.path.explains_f08 => {
                Reject::from(AmountTooLarge { received: amount, maximum }).into()
            }
            Response::Honest(_) if amount > maximum => {
                reject(ErrorCode::F08_AMOUNT_TOO_LARGE).into()
            }
            Response::Honest(frames) => {
                let payload = Payload::Claim(Number(arrived), frames.clone());
                let verdict = fulfillment.filter(|_| arrived >= minimum);
                self.reply(id, verdict.ok_or(reject(ErrorCode::F99_APPLICATION_ERROR)), &payload)
            }
            Response::Fulfill(payload) => {
                self.reply(id, Ok(fulfillment.unwrap_or(Fulfillment::new([0; 32]))), payload)
            }
            Response::Reject(code, payload) => {
                const CODES: &[u8] = b"F99F99T99T04T04T00T01T02T05R00R01R02F02F04F05F06F07F08X00";
                let code = CODES.as_chunks::<3>().0.iter().cycle().nth(usize::from(*code));
                self.reply(id, Err(reject(ErrorCode::new(*code.unwrap()).unwrap())), payload)
            }
            Response::TooLarge(Number(received), Number(maximum)) => {
                Reject::from(AmountTooLarge { received: *received, maximum: *maximum }).into()
            }
            Response::WrongFulfillment => {
                self.reply(id, Ok(Fulfillment::new([1; 32])), &Payload::Empty)
            }
            Response::Lost => return Outcome::Lost("lost".into()),
            Response::NotSent | Response::Refused => {
                self.close(index, None);
                let is_final = matches!(response, Response::Refused);
                return if is_final { Outcome::Refused } else { Outcome::NotSent }("down".into());
            }
        };
        let stated = match response {
            Response::Honest(_) => arrived,
            Response::Fulfill(Payload::Claim(amount, _)) => amount.0,
            _ => minimum,
        };
        match &reply {
            Reply::Fulfill(it) if Some(it.fulfillment) == fulfillment => {
                self.close(index, Some(stated))
            }
            // A wrong fulfillment settles nothing.
            Reply::Fulfill(_) => {}
            Reply::Reject(_) => self.close(index, None),
        }
        reply.into()
    }

    /// Only a Prepare in doubt can be settled.
    pub(crate) fn settle(
        &mut self,
        id: PrepareId,
        is_paid: bool,
        is_in_doubt: bool,
        settle: impl FnOnce(Settlement) -> Result<(), Error>,
    ) {
        let result = settle(if is_paid { Settlement::Paid } else { Settlement::Unpaid });
        assert_eq!(result, if is_in_doubt { Ok(()) } else { Err(Error::NotInDoubt) });
        if is_in_doubt {
            let index = self.index_of(id);
            self.close(index, is_paid.then_some(self.sent[index].minimum));
        }
    }

    /// Money rules 2, 3 and 9: `totals`, less what came `earlier`, must equal these books.
    pub(crate) fn audit(&self, totals: Totals, earlier: Totals) {
        let open = self.sent.iter().filter(|sent| sent.is_open && sent.fulfillment.is_some());
        let unsettled: u128 = open.map(|sent| u128::from(sent.amount)).sum();
        assert_eq!(u128::from(totals.sent - earlier.sent), self.paid, "sent");
        let in_doubt = totals.in_doubt - earlier.in_doubt;
        assert_eq!(u128::from(totals.in_flight) + u128::from(in_doubt), unsettled, "unsettled");
        let promised = self.promised + u128::from(earlier.delivered);
        assert!(u128::from(totals.delivered) >= promised.min(u64::MAX.into()), "delivered");
    }

    pub(crate) fn seal(
        &mut self,
        packet_type: PacketType,
        sequence: u64,
        amount: u64,
        frames: &[Frame<'_>],
    ) -> Bytes {
        let plaintext = StreamPacket::new(packet_type, sequence, amount, frames).to_vec();
        self.keys.seal(&plaintext, &mut self.rng)
    }

    fn index_of(&self, id: PrepareId) -> usize {
        self.sent.binary_search_by_key(&id, |sent| sent.id).unwrap()
    }

    /// `delivered` is what the sender must book, if the Prepare was paid.
    fn close(&mut self, index: usize, delivered: Option<u64>) {
        let sent = &mut self.sent[index];
        sent.rounds_down &= !sent.is_open || delivered.is_some();
        if let (true, Some(delivered), 1..) =
            (std::mem::take(&mut sent.is_open), delivered, sent.amount)
        {
            self.paid += u128::from(sent.amount);
            self.promised += u128::from(delivered);
        }
    }

    fn reply(
        &mut self,
        id: PrepareId,
        verdict: Result<Fulfillment, Reject>,
        payload: &Payload,
    ) -> Reply {
        let packet_type = if verdict.is_ok() { PacketType::Fulfill } else { PacketType::Reject };
        let sequence = id.sequence();
        let data = match payload {
            Payload::Empty => Bytes::new(),
            Payload::Claim(amount, frames) => self.seal(packet_type, sequence, amount.0, &frames.0),
            Payload::WrongType(frames) => self.seal(PacketType::Prepare, sequence, 1, &frames.0),
            Payload::WrongSequence(frames) => self.seal(packet_type, sequence + 1, 1, &frames.0),
        };
        match verdict {
            Ok(fulfillment) => Fulfill { fulfillment, data }.into(),
            Err(reject) => reject.with_data(data).into(),
        }
    }
}
