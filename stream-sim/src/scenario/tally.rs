//! The kinds of fault and of ending, and how often each occurred.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use ilp_stream_core::Error;

/// What a fault may cost the application.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Harm {
    /// Only time.
    Recoverable,
    /// The receiver may be paid more than the sender sees, which uses up an exact receive limit.
    /// It is recoverable wherever the receiver has no limit.
    Overpays,
    /// The job may fail.
    Fatal,
}

macro_rules! faults {
    ($($group:ident { $($fault:ident $name:literal $harm:ident,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Fault { $($($fault,)*)* }

        impl Fault {
            $(pub(super) const $group: &[Self] = &[$(Self::$fault,)*];)*

            fn name(self) -> &'static str {
                match self { $($(Self::$fault => $name,)*)* }
            }

            pub(super) fn harm(self) -> Harm {
                match self { $($(Self::$fault => Harm::$harm,)*)* }
            }
        }
    };
}

faults! {
    ON_PACKETS {
        Delay "Prepare delayed and reordered" Recoverable,
        DelayReply "reply delayed and reordered" Recoverable,
        LateReply "reply after the expiry" Recoverable,
        Duplicate "Prepare duplicated" Overpays,
        DuplicateReply "reply duplicated" Recoverable,
        TemporaryReject "reject: temporary code" Recoverable,
        RelativeReject "reject: relative code" Recoverable,
        BareDecline "reject: F04, F05 or F99 without data" Recoverable,
        FalseReject "reject: untrue F08 or R01" Fatal,
        FinalReject "reject: final or unknown code" Fatal,
        Expire "Prepare lost beyond a connector" Recoverable,
        Lose "Prepare lost in silence" Recoverable,
        LoseReply "reply lost in silence" Recoverable,
        BreakLink "link broke before the reply" Recoverable,
        NotSent "link could not send" Recoverable,
        LinkRefused "link refused for good" Fatal,
        FulfillToReject "Fulfill turned into a Reject" Overpays,
        WrongFulfillment "wrong fulfillment" Recoverable,
        CorruptReply "reply data corrupted" Recoverable,
        SwapReply "reply data swapped" Recoverable,
        CorruptPrepare "Prepare data corrupted" Fatal,
        SwapPrepare "Prepare data swapped" Fatal,
        Skim "connector skimmed" Fatal,
        FavourProbes "connector favoured probes" Fatal,
        FulfillShort "receiver fulfilled below the minimum" Fatal,
        RuinReplies "every Fulfill's data ruined for a while" Fatal,
        RogueReply "peer broke the protocol in a reply" Fatal,
    }
    ON_TICKETS {
        SlowHook "hook was slow" Recoverable,
        DeferringHook "hook deferred" Recoverable,
        LateHook "hook missed its deadline" Recoverable,
        RefusingHook "hook refused" Fatal,
    }
    TIMED {
        Drift "rate drifted" Recoverable,
        RateJump "rate jumped" Fatal,
        Shrink "packet limit shrank" Recoverable,
        Collapse "packet limit collapsed" Fatal,
        Outage "partition with rejects" Recoverable,
        Partition "partition in silence" Fatal,
        ClockStep "wall clock stepped a little" Recoverable,
        ClockLeap "wall clock stepped a lot" Fatal,
        Move "client changed address" Recoverable,
        CancelPayment "payment cancelled" Recoverable,
        RestartPayer "payer restarted" Recoverable,
        RestartClient "client restarted" Fatal,
        RestartReceiver "receiver restarted" Fatal,
        StopServer "server stopped accepting" Fatal,
        EndConnection "connection ended midway" Fatal,
        RoguePrepare "peer broke the protocol in a Prepare" Fatal,
    }
    OF_THE_PATH {
        TooLarge "packet limit met (F08)" Recoverable,
        NoLiquidity "liquidity ran out (T04)" Recoverable,
        RateLimited "packet rate limit met (T05)" Recoverable,
    }
}

/// What ended.
#[derive(Clone, Copy)]
pub(super) enum Job {
    Pay,
    Charge,
    Stream,
    Connection,
    Quote,
    Payment,
}

pub(super) const STEADY_COMPLETE: &str = "steady payment: complete";
pub(super) const STEADY_REFUSED: &str = "steady payment: refused";

/// Any other error counts as its job's "failed otherwise".
const ENDINGS: &[&str] = &[
    "pay: complete",
    "pay: cancelled",
    "pay: closed",
    "pay: in doubt",
    "pay: stalled",
    "pay: rejected",
    "pay: rate too low",
    "pay: amount too small",
    "pay: receiver's limit",
    "pay: underdelivered",
    "pay: unreadable replies",
    "pay: closed by the peer",
    "pay: failed otherwise",
    "charge: complete",
    "charge: cancelled",
    "charge: closed",
    "charge: failed otherwise",
    "stream: complete",
    "stream: aborted",
    "stream: closed by the peer",
    "stream: failed otherwise",
    "connection: complete",
    "connection: aborted",
    "connection: closed by the peer",
    "connection: stalled",
    "connection: rejected",
    "connection: idle",
    "connection: protocol violation",
    "connection: peer restarted",
    "connection: out of packets",
    "connection: failed otherwise",
    "quote: complete",
    "quote: failed otherwise",
    "payment: complete",
    "payment: cancelled",
    "payment: in doubt",
    "payment: stalled",
    "payment: rejected",
    "payment: rate too low",
    "payment: amount too small",
    "payment: receiver's limit",
    "payment: underdelivered",
    "payment: unreadable replies",
    "payment: closed by the peer",
    "payment: failed otherwise",
    STEADY_COMPLETE,
    STEADY_REFUSED,
];

type Counts = BTreeMap<&'static str, u64>;

/// Shared between the run and its interceptor.
#[derive(Clone, Default)]
pub(super) struct Tally(Rc<RefCell<[Counts; 2]>>);

impl Tally {
    pub(super) fn fault(&self, fault: Fault) {
        self.faults(fault, 1);
    }

    pub(super) fn faults(&self, fault: Fault, count: u64) {
        *self.0.borrow_mut()[0].entry(fault.name()).or_default() += count;
    }

    pub(super) fn ending(&self, job: Job, error: Option<&Error>) {
        let job = match job {
            Job::Pay => "pay",
            Job::Charge => "charge",
            Job::Stream => "stream",
            Job::Connection => "connection",
            Job::Quote => "quote",
            Job::Payment => "payment",
        };
        let find = |how| ENDINGS.iter().find(|name| name.split_once(": ") == Some((job, how)));
        if let Some(name) = find(describe(error)).or_else(|| find("failed otherwise")) {
            *self.0.borrow_mut()[1].entry(name).or_default() += 1;
        }
    }

    /// The faults and the endings, with zeros for those that never occurred.
    pub(super) fn finish(&self) -> [Counts; 2] {
        let groups = [Fault::ON_PACKETS, Fault::ON_TICKETS, Fault::TIMED, Fault::OF_THE_PATH];
        groups.concat().into_iter().for_each(|fault| self.faults(fault, 0));
        let mut counts = self.0.take();
        for name in ENDINGS {
            counts[1].entry(name).or_default();
        }
        counts
    }
}

fn describe(error: Option<&Error>) -> &'static str {
    match error {
        None => "complete",
        Some(Error::Cancelled) => "cancelled",
        Some(Error::Closed) => "closed",
        Some(Error::InDoubt) => "in doubt",
        Some(Error::Stalled(_)) => "stalled",
        Some(Error::Rejected(_) | Error::WrongSecret(_) | Error::Expired(_)) => "rejected",
        Some(Error::RateTooLow { .. }) => "rate too low",
        Some(Error::AmountTooSmall { .. }) => "amount too small",
        Some(Error::ReceiverLimit { .. }) => "receiver's limit",
        Some(Error::Underdelivered { .. }) => "underdelivered",
        Some(Error::UnreadableReplies) => "unreadable replies",
        Some(Error::ClosedByPeer { .. }) => "closed by the peer",
        Some(Error::Aborted(_)) => "aborted",
        Some(Error::IdleTimeout) => "idle",
        Some(Error::Violation { .. }) => "protocol violation",
        Some(Error::PeerRestarted) => "peer restarted",
        Some(Error::KeyExhausted) => "out of packets",
        Some(_) => "failed otherwise",
    }
}

/// Whether `error` says that the path did not deliver what it was paid for.
pub(super) fn is_breach(error: Option<&Error>) -> bool {
    matches!(error, Some(Error::Underdelivered { .. } | Error::UnreadableReplies))
}
