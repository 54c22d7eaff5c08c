//! What the files establish of the open doubts. A doubt that no line names stays one.

use std::collections::BTreeMap;

use ilp_stream_ledger::PaymentJournal;
use ilp_stream_tokio::{
    Condition, Settlement, Timestamp,
    journal::{History, Record},
};

use super::statement::Claim;

/// No rate rises this many times over within a payment, and every other scale is further off.
const MAX_RISE: u64 = 4;

/// What the flag that a file was given with says of its packets.
#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Paid,
    /// They had not been paid at this time.
    Unpaid(Timestamp),
}

pub(super) struct Findings<'a> {
    doubts: BTreeMap<Condition, (Record, &'a History)>,
    /// `None` for a packet that is void in the file of `--paid`, since only `--unpaid` frees money.
    named: BTreeMap<Condition, Option<Settlement>>,
}

impl<'a> Findings<'a> {
    pub(super) fn new(histories: impl IntoIterator<Item = &'a History>) -> Self {
        let doubts = |all: &'a History| all.open_records().map(move |it| (it.condition, (it, all)));
        Self { doubts: histories.into_iter().flat_map(doubts).collect(), named: BTreeMap::new() }
    }

    pub(super) fn of(&self, condition: Condition) -> Option<Settlement> {
        *self.named.get(&condition)?
    }

    /// The file of `--paid` comes first. The error is a clause about the claim's line.
    pub(super) fn add(&mut self, claim: &Claim, verdict: Verdict) -> Result<(), String> {
        // Even where the packet is not in doubt, this shows that the file is the wrong one.
        let has_arrived = claim.is_booked.unwrap_or(claim.arrived > Some(0));
        if has_arrived && matches!(verdict, Verdict::Unpaid(_)) {
            return Err("it says that money arrived, and the file was given as --unpaid".into());
        }
        let Some(&(record, history)) = self.doubts.get(&claim.condition) else { return Ok(()) };
        let finding = judge(claim, verdict, record, history)?;
        match (self.named.insert(claim.condition, finding), finding) {
            (None, _) | (Some(None), Some(Settlement::Unpaid)) => Ok(()),
            (Some(earlier), _) if earlier == finding => Ok(()),
            (_, Some(Settlement::Unpaid)) => Err("the file of --paid names this packet too".into()),
            _ => Err("an earlier line says something else of the same packet".into()),
        }
    }
}

fn judge(
    claim: &Claim,
    verdict: Verdict,
    Record { amount: ours, min_delivery: least, expires_at, .. }: Record,
    history: &History,
) -> Result<Option<Settlement>, String> {
    let expired = expires_at.saturating_add(PaymentJournal::CLOCK_MARGIN);
    let best = history.high_rate().map_or(u64::MAX, |rate| rate.mul_ceil(ours));
    let theirs = history.receiver_asset().map(|it| format!("{}:{}", it.code(), it.scale()));
    if let Some(sent) = claim.sent.filter(|&sent| sent != ours) {
        return Err(format!("that packet sent {ours}, not {sent}; give what arrived in a list"));
    }
    match (verdict, claim.arrived, claim.asset.as_ref().zip(theirs)) {
        (Verdict::Unpaid(as_of), ..) if as_of < expired => Err(format!(
            "the file is from {as_of}, and by a slow clock that packet can be paid until \
             {expired}; look it up again after that"
        )),
        (Verdict::Unpaid(_), ..) => Ok(Some(Settlement::Unpaid)),
        _ if claim.is_booked == Some(false) => Ok(None),
        (_, None, _) => Ok(Some(Settlement::Paid)),
        (.., Some((named, theirs))) if !named.eq_ignore_ascii_case(&theirs) => {
            Err(format!("its amount is in {named}, and the receiver has {theirs}"))
        }
        (_, Some(amount), _) if (least..=best.saturating_mul(MAX_RISE)).contains(&amount) => {
            Ok(Some(Settlement::Delivered(amount)))
        }
        // A fixed delivery would pay the difference twice, or never.
        (_, Some(amount), _) => Err(format!(
            "it says that {amount} arrived, but that packet was worth {least} or a little more of \
             the receiver's base units"
        )),
    }
}
