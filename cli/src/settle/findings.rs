//! What the files establish of the open doubts. A doubt that no line names stays one.

use std::collections::BTreeMap;

use ilp_stream_ledger::PaymentJournal;
use ilp_stream_tokio::{
    Condition, Settlement, Timestamp,
    journal::{History, Record},
};

use super::statement::{Amount, Claim, Status};

/// No rate rises this many times over within a payment, and every other scale is further off.
const MAX_RISE: u64 = 4;

/// What the flag that a file was given with says of its packets.
#[derive(Clone, Copy, Debug)]
pub(super) enum Verdict {
    Paid,
    /// They had not been paid when the file was saved.
    Unpaid {
        as_of: Timestamp,
    },
}

pub(super) struct Findings<'a>(BTreeMap<Condition, Doubt<'a>>);

struct Doubt<'a> {
    record: Record,
    history: &'a History,
    finding: Option<Finding>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Finding {
    Settled(Settlement),
    /// A file of paid packets has it as void. It was not paid, but only `--unpaid` frees money.
    Void,
}

impl<'a> Findings<'a> {
    pub(super) fn new(histories: impl IntoIterator<Item = &'a History>) -> Self {
        let doubts = histories.into_iter().flat_map(|history| {
            let doubt = move |record| Doubt { record, history, finding: None };
            history.open_records().map(move |record| (record.condition, doubt(record)))
        });
        Self(doubts.collect())
    }

    pub(super) fn of(&self, condition: Condition) -> Option<Settlement> {
        match self.0.get(&condition)?.finding? {
            Finding::Settled(settlement) => Some(settlement),
            Finding::Void => None,
        }
    }

    /// How many doubts stay open although a file has them as void.
    pub(super) fn voids(&self) -> usize {
        self.0.values().filter(|doubt| doubt.finding == Some(Finding::Void)).count()
    }

    /// Files of paid packets come first. The error is a clause about the claim's line.
    pub(super) fn add(&mut self, claim: Claim, verdict: Verdict) -> Result<(), String> {
        // Even where the packet is not in doubt, this shows that the file is the wrong one.
        let has_arrived = matches!(
            (claim.status, &claim.amount),
            (Some(Status::Booked), _) | (None, Some(Amount::Arrived(1.., _)))
        );
        if has_arrived && matches!(verdict, Verdict::Unpaid { .. }) {
            return Err("it says that money arrived, and the file was given as --unpaid".into());
        }
        let Some(doubt) = self.0.get_mut(&claim.condition) else { return Ok(()) };
        let finding = doubt.judge(claim, verdict)?;
        match (doubt.finding.replace(finding), finding) {
            (None, _) | (Some(Finding::Void), Finding::Settled(Settlement::Unpaid)) => Ok(()),
            (Some(earlier), _) if earlier == finding => Ok(()),
            (_, Finding::Settled(Settlement::Unpaid)) => {
                Err("the file of --paid names this packet too".into())
            }
            _ => Err("an earlier line says something else of the same packet".into()),
        }
    }
}

impl Doubt<'_> {
    fn judge(&self, claim: Claim, verdict: Verdict) -> Result<Finding, String> {
        let Record { amount: ours, min_delivery: least, expires_at, .. } = self.record;
        let surely_expired = expires_at.saturating_add(PaymentJournal::CLOCK_MARGIN);
        let settlement = match (verdict, claim.amount) {
            (_, Some(Amount::Sent(amount))) if amount != ours => {
                return Err(format!(
                    "that packet sent {ours}, not {amount}; give what arrived in a plain list"
                ));
            }
            (Verdict::Unpaid { as_of }, _) if as_of < surely_expired => {
                return Err(format!(
                    "the file is from {as_of}, and by a slow clock that packet can be paid until \
                     {surely_expired}; look it up again after that"
                ));
            }
            (Verdict::Unpaid { .. }, _) => Settlement::Unpaid,
            (Verdict::Paid, _) if claim.status == Some(Status::Void) => return Ok(Finding::Void),
            (Verdict::Paid, None | Some(Amount::Sent(_))) => Settlement::Paid,
            (Verdict::Paid, Some(Amount::Arrived(amount, asset))) => {
                if let Some((named, theirs)) = asset.zip(self.history.receiver_asset())
                    && !(named.code().eq_ignore_ascii_case(theirs.code())
                        && named.scale() == theirs.scale())
                {
                    return Err(format!("its amount is in {named}, and the receiver has {theirs}"));
                }
                // A fixed delivery would pay the difference twice, or never.
                let best = self.history.high_rate().map_or(u64::MAX, |rate| rate.mul_ceil(ours));
                if !(least..=best.saturating_mul(MAX_RISE)).contains(&amount) {
                    return Err(format!(
                        "it says that {amount} arrived, but that packet was worth {least} or a \
                         little more of the receiver's base units"
                    ));
                }
                Settlement::Delivered(amount)
            }
        };
        Ok(Finding::Settled(settlement))
    }
}
