//! The faults that strike single packets.

use std::{cell::Cell, collections::BTreeMap, rc::Rc, time::Duration};

use ilp_stream_core::{
    packet::{Bytes, ErrorCode, Fulfill, Fulfillment, Prepare, Reject, Reply},
    wire::StreamPacket,
};

use super::{
    conditions::Conditions,
    dice::Dice,
    rogue::{self, has_stream_data, with_data},
    tally::{Fault, Tally},
};
use crate::{Action, EndId, Sighting};

/// A sender that has never been answered takes five expiries in a row for a wrong clock, and
/// says so. That is its job, so a recoverable seed gives it fewer.
const PASSING_EXPIRIES: u8 = 4;
/// A sender rightly stops at its eighth unreadable Fulfill, so a recoverable seed ruins fewer.
const PASSING_RUINS: u8 = 7;

/// What the run tells its interceptor.
#[derive(Default)]
pub(super) struct Signals {
    pub(super) outage_until: Cell<Duration>,
    /// The ends that can recover from money in doubt, by settling it and resuming.
    pub(super) resumers: std::cell::RefCell<Vec<EndId>>,
    /// The ends that have heard their peer answer.
    pub(super) answered: std::cell::RefCell<Vec<EndId>>,
}

pub(super) struct Chaos {
    pub(super) dice: Dice,
    pub(super) conditions: Conditions,
    pub(super) signals: Rc<Signals>,
    pub(super) tally: Tally,
    pub(super) memory: Memory,
}

#[derive(Default)]
pub(super) struct Memory {
    prepare: Option<Prepare>,
    reply_data: Rc<Cell<Bytes>>,
    expiries: BTreeMap<EndId, u8>,
    ruins: BTreeMap<EndId, u8>,
    /// The packets with money whose replies are still to be ruined.
    ruinous_packets: u64,
}

impl Chaos {
    pub(super) fn strike(&mut self, sighting: &Sighting<'_>) -> Action {
        if sighting.elapsed() >= self.conditions.window {
            return Action::Pass;
        }
        if sighting.elapsed() < self.signals.outage_until.get() {
            return reject(ErrorCode::T01_PEER_UNREACHABLE);
        }
        if self.memory.ruinous_packets > 0 && sighting.is_money() {
            self.memory.ruinous_packets -= 1;
            return Action::alter_reply(|reply| with_data(Bytes::new(), reply));
        }
        let earlier = self.memory.prepare.replace(sighting.prepare().clone());
        let fault = self.conditions.roll(&mut self.dice, Fault::ON_PACKETS);
        match fault.filter(|&fault| self.applies(fault, sighting)) {
            Some(fault) => {
                self.tally.fault(fault);
                self.action(fault, sighting, earlier)
            }
            None if self.conditions.has(Fault::SwapReply) => {
                let kept = self.memory.reply_data.clone();
                Action::alter_reply(move |reply| {
                    kept.set(reply.data().clone());
                    reply
                })
            }
            None => Action::Pass,
        }
    }

    fn applies(&mut self, fault: Fault, sighting: &Sighting<'_>) -> bool {
        let sender = sighting.sender();
        match fault {
            Fault::Skim => sighting.prepare().amount > 0,
            Fault::FavourProbes | Fault::FulfillShort => sighting.is_money(),
            _ if !self.conditions.is_recoverable => true,
            Fault::Lose
            | Fault::LoseReply
            | Fault::BreakLink
            | Fault::LateReply
            | Fault::WrongFulfillment => self.may_cast_doubt(sighting),
            Fault::Expire | Fault::RelativeReject
                if !self.signals.answered.borrow().contains(&sender) =>
            {
                count(&mut self.memory.expiries, sender) <= PASSING_EXPIRIES
            }
            Fault::CorruptReply | Fault::SwapReply if sighting.is_money() => {
                count(&mut self.memory.ruins, sender) <= PASSING_RUINS
            }
            _ => true,
        }
    }

    /// A stream never resends money in doubt, so its pay would rightly fall short.
    fn may_cast_doubt(&self, sighting: &Sighting<'_>) -> bool {
        !self.conditions.is_recoverable
            || self.signals.resumers.borrow().contains(&sighting.sender())
            || !sighting.is_money()
    }

    fn action(
        &mut self,
        fault: Fault,
        sighting: &Sighting<'_>,
        earlier: Option<Prepare>,
    ) -> Action {
        let may_cast_doubt = self.may_cast_doubt(sighting);
        let (dice, prepare) = (&mut self.dice, sighting.prepare());
        let longest = if self.conditions.is_recoverable { 1_000 } else { 40_000 };
        match fault {
            Fault::Delay => Action::Delay(dice.millis(1..=longest)),
            Fault::DelayReply => Action::DelayReply(dice.millis(1..=1_000)),
            Fault::LateReply => Action::DelayReply(dice.millis(6_000..=40_000)),
            // The copy overtakes, and the receiver's Reject of a replay leaves a doubt.
            Fault::Duplicate if dice.chance(30) && may_cast_doubt => Action::All(vec![
                Action::Duplicate(Duration::ZERO),
                Action::Delay(dice.millis(1..=50)),
            ]),
            Fault::Duplicate => Action::Duplicate(dice.millis(1..=4_000)),
            Fault::DuplicateReply => Action::DuplicateReply(dice.millis(1..=2_000)),
            Fault::TemporaryReject => {
                one_of(dice, &[b"T00", b"T01", b"T02", b"T03", b"T04", b"T05", b"T99", b"T42"])
            }
            Fault::RelativeReject => one_of(dice, &[b"R00", b"R02", b"R99"]),
            Fault::BareDecline => one_of(dice, &[b"F04", b"F05", b"F99"]),
            Fault::FalseReject => one_of(dice, &[b"F08", b"R01"]),
            Fault::FinalReject => {
                one_of(dice, &[b"F00", b"F01", b"F02", b"F03", b"F06", b"F07", b"X00"])
            }
            Fault::Expire => Action::Expire,
            Fault::Lose => Action::Lose,
            Fault::LoseReply => Action::LoseReply,
            Fault::BreakLink => Action::BreakLink,
            Fault::NotSent => Action::NotSent,
            Fault::LinkRefused => Action::Refused,
            Fault::FulfillToReject => Action::alter_reply(|reply| match reply {
                Reply::Fulfill(fulfill) => Reject::new(ErrorCode::T00_INTERNAL_ERROR, "mislaid")
                    .with_data(fulfill.data)
                    .into(),
                reject => reject,
            }),
            Fault::WrongFulfillment => Action::Reply(
                Fulfill {
                    fulfillment: Fulfillment::new(dice.pick(&[[0; 32], [7; 32]])),
                    data: Bytes::new(),
                }
                .into(),
            ),
            Fault::CorruptReply => {
                let mut dice = dice.fork();
                Action::alter_reply(move |reply| with_data(corrupt(&mut dice, reply.data()), reply))
            }
            Fault::SwapReply => {
                let kept = self.memory.reply_data.clone();
                Action::alter_reply(move |reply| match has_stream_data(&reply) {
                    true => with_data(kept.replace(reply.data().clone()), reply),
                    false => reply,
                })
            }
            Fault::CorruptPrepare => {
                Action::Replace(Prepare { data: corrupt(dice, &prepare.data), ..prepare.clone() })
            }
            Fault::SwapPrepare => {
                earlier.map_or(Action::Pass, |Prepare { data, condition, .. }| {
                    let condition = dice.pick(&[condition, prepare.condition]);
                    Action::Replace(Prepare { data, condition, ..prepare.clone() })
                })
            }
            Fault::Skim | Fault::FavourProbes => {
                let amount = prepare.amount - dice.scaled(1..=prepare.amount);
                Action::Replace(Prepare { amount, ..prepare.clone() })
            }
            Fault::FulfillShort => {
                let plaintext = sighting.keys().open(&prepare.data).unwrap_or_default();
                let minimum = StreamPacket::decode(&plaintext).map_or(1, |it| it.amount());
                Action::FulfillShort(dice.pick(&[0, minimum / 2, minimum - 1]))
            }
            Fault::RuinReplies => {
                self.memory.ruinous_packets = dice.scaled(4..=200);
                Action::Pass
            }
            Fault::RogueReply => rogue::reply(dice, sighting),
            _ => Action::Pass,
        }
    }
}

fn count(counts: &mut BTreeMap<EndId, u8>, end: EndId) -> u8 {
    let count = counts.entry(end).or_default();
    *count = count.saturating_add(1);
    *count
}

fn reject(code: ErrorCode) -> Action {
    Action::Reject(Reject::new(code, "injected"))
}

fn one_of(dice: &mut Dice, codes: &[&[u8; 3]]) -> Action {
    ErrorCode::new(*dice.pick(codes)).map_or(Action::Pass, reject)
}

fn corrupt(dice: &mut Dice, data: &[u8]) -> Bytes {
    let (mut data, at) = (data.to_vec(), dice.index(data.len()));
    match data.get_mut(at).filter(|_| dice.chance(70)) {
        Some(byte) => *byte ^= 1 << dice.within(0..=7),
        None => data.truncate(at),
    }
    data.into()
}
