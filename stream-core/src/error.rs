use alloc::sync::Arc;
use core::fmt;

use ilpv4_packet::{Asset, Printable, Reject};

use crate::{CloseCode, Decline, Ratio};

/// Why something failed. Its text is safe to print: whatever came from a peer is escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A connector or the receiver rejected a packet.
    #[error("a packet was rejected with {0}")]
    Rejected(#[source] Arc<Reject>),
    /// The receiver could not decrypt our packets.
    #[error(
        "the receiver cannot read our packets, so the shared secret or the address is wrong: {0}"
    )]
    WrongSecret(#[source] Arc<Reject>),
    /// Packets have expired five times over, and the peer has never answered one.
    #[error(
        "packets expire with no answer; check that the peer is running and this machine's clock is right, or raise the packet expiry: {0}"
    )]
    Expired(#[source] Arc<Reject>),
    /// The link failed to carry a packet.
    #[error("the link failed: {}", Printable(.0))]
    LinkFailed(Arc<str>),
    /// The link will not carry any packet.
    #[error("the link refused the packet: {}", Printable(.0))]
    LinkRefused(Arc<str>),
    /// A packet got no reply.
    #[error("a packet got no reply")]
    NoReply,
    /// A Fulfill came back that does not match its condition. It may be the reply to another
    /// packet, so this one's money is in doubt.
    #[error("a Fulfill did not match its condition, so any money in that packet is in doubt")]
    WrongFulfillment,
    /// The receiver fulfilled a packet and said that less than its minimum had arrived, so a
    /// connector kept the difference. The totals have what the receiver said, and nothing more is
    /// sent on the connection.
    #[error(
        "the receiver took a packet of {sent} that delivered only {delivered}, below its minimum of {minimum}"
    )]
    #[non_exhaustive]
    Underdelivered {
        /// What the packet cost, in our units.
        sent: u64,
        /// What the receiver said had arrived, in its units.
        delivered: u64,
        /// The least that the packet allowed, in the receiver's units.
        minimum: u64,
    },
    /// Eight Fulfills in a row, or more than one in nine over time, did not say what had arrived.
    /// [`Totals::assumed`](crate::Totals::assumed) says how much is a guess, and nothing more is
    /// sent on the connection.
    #[error("the receiver's replies keep arriving unreadable, so what was delivered is unknown")]
    UnreadableReplies,
    /// The [`journal`](crate::journal) shows that the path kept money in an earlier attempt, and
    /// another would lose more.
    #[error("no more is sent under this journal, since in an earlier attempt {0}")]
    BreachedEarlier(Breach),
    /// The peer gave no address, so nothing can be sent to it.
    #[error("the peer gave no address, so nothing can be sent to it")]
    NoAddress,
    /// This end has no address, as on a link that only sends, so the peer's money and bytes can
    /// never arrive.
    #[error(
        "the link only sends, so nothing can be read or charged for; use a link that also receives"
    )]
    CannotReceive,
    /// Nothing got through for the stall timeout. This holds the latest cause.
    #[error("gave up for lack of progress: {0}")]
    Stalled(#[source] Arc<Error>),
    /// The path's exchange rate is below the floor.
    #[error("the path's exchange rate of about {rate} is below the floor of {floor}")]
    #[non_exhaustive]
    RateTooLow {
        /// The rate that the path showed.
        rate: Ratio,
        /// The least that was allowed.
        floor: Ratio,
    },
    /// Par does not apply, and the caller gave no other usable [`RateFloor`](crate::RateFloor).
    #[error("{}", FloorHint(.receiver))]
    #[non_exhaustive]
    FloorNeeded {
        /// The receiver's asset, if it told us.
        receiver: Option<Asset>,
    },
    /// The amount, or what is left of it, would deliver nothing or too little.
    #[error(
        "{amount} is too small to deliver at this rate; the least that can be sent is {minimum}"
    )]
    #[non_exhaustive]
    AmountTooSmall {
        /// What could not be sent.
        amount: u64,
        /// The least that can be.
        minimum: u64,
    },
    /// Packets within the path's limit lose too much to rounding.
    #[error(
        "the path takes at most {max_packet} a packet, and the amount cannot be split into such packets without losing too much to rounding{}", Nearest(*.nearest)
    )]
    #[non_exhaustive]
    PacketLimitTooLow {
        /// The most that one packet can carry.
        max_packet: u64,
        /// See [`nearest_amount`](Error::nearest_amount).
        nearest: Option<u64>,
    },
    /// The amount falls between two that the path converts well, and would lose more to rounding
    /// than the floor allows. Both figures are in the units of the payment's goal.
    #[error("{amount} would lose too much to rounding on this path{}", Nearest(*.nearest))]
    #[non_exhaustive]
    LostToRounding {
        /// What could not be sent or delivered.
        amount: u64,
        /// See [`nearest_amount`](Error::nearest_amount).
        nearest: Option<u64>,
    },
    /// The receiver takes less than we would deliver. Above rate 1 that can be the rest of a limit
    /// which no packet fits: at rate 10, a limit of 105 takes 100. Only a room of 0 is retryable,
    /// since the receiver may have yet to set its limit. A payment waits about a second for that.
    #[error("{}{}", RoomLeft(*.room), Nearest(*.nearest))]
    #[non_exhaustive]
    ReceiverLimit {
        /// What it still takes, in its own units.
        room: u64,
        /// See [`nearest_amount`](Error::nearest_amount).
        nearest: Option<u64>,
    },
    /// The peer wants to pay a charge, and no packet that meets its floor fits in what is left of it.
    /// [`Config::receive_overshoot`](crate::Config::receive_overshoot) makes room for one.
    #[error(
        "the peer cannot pay the last {room} units, since no packet that it may send delivers so little"
    )]
    #[non_exhaustive]
    Unfillable {
        /// What is left, in our units.
        room: u64,
    },
    /// A fixed delivery has spent all that its quote allows.
    #[error("the payment has spent all that its quote allows, and the delivery is not complete")]
    BudgetSpent,
    /// The payment cannot be made for what [`Order::max_send`](crate::Order::max_send) allows.
    #[error("the payment would cost about {cost}, and may send at most {max_send}")]
    #[non_exhaustive]
    OverMaxSend {
        /// An estimate of what it would send in all. Rounding can add to it.
        cost: u64,
        /// The cap.
        max_send: u64,
    },
    /// The [`journal`](crate::journal) failed or hung, so no more money leaves. The totals are
    /// true, but the journal may have records open that they count as paid or unsent. It is not
    /// retryable, since the journal may be lost, and another in its place would pay again.
    #[error("the journal failed, so no more money is sent: {}", Printable(.0))]
    JournalFailed(Arc<str>),
    /// An end's asset is not the one that was expected of it.
    #[error("expected the asset {expected}, and found {found}")]
    #[non_exhaustive]
    AssetConflict {
        /// What was known before.
        expected: Asset,
        /// What contradicts it.
        found: Asset,
    },
    /// Packets with money got no reply and may have been paid. The totals say how much.
    #[error("some packets got no reply, so their money is in doubt and may have been paid")]
    InDoubt,
    /// The application cancelled it.
    #[error("the call was cancelled")]
    Cancelled,
    /// The time that the application allowed for it ran out.
    #[error("the call timed out")]
    TimedOut,
    /// The stream or connection was closed normally before this could finish.
    #[error("the stream or its connection is closed")]
    Closed,
    /// The application aborted the stream or connection, or refused its money.
    #[error("this end aborted the stream or its connection: {}", Printable(.0))]
    Aborted(Arc<str>),
    /// The peer closed the stream or connection with an error, or declined the payment.
    #[error("{}", Closing(*.code, .reason))]
    #[non_exhaustive]
    ClosedByPeer {
        /// The peer's code.
        code: CloseCode,
        /// The peer's words, unescaped and cut to 1,024 bytes.
        reason: Arc<str>,
    },
    /// The peer broke the protocol, and the connection was closed.
    #[error("the peer broke the protocol ({code}): {reason}")]
    #[non_exhaustive]
    Violation {
        /// The code that the peer was given.
        code: CloseCode,
        /// The rule that it broke.
        reason: &'static str,
    },
    /// The peer was silent for the idle timeout.
    #[error("the connection has closed because the peer was silent for too long; connect again")]
    IdleTimeout,
    /// The peer began a new connection with the same credentials, or has forgotten this one. A
    /// server's connection ends so when a second client uses its credentials, unless it has only
    /// received money from a client with no address. The bytes of the two never mix.
    #[error(
        "the peer has restarted or forgotten this connection, so bytes may be lost; connect again"
    )]
    PeerRestarted,
    /// The connection has encrypted as many packets as one secret safely can.
    #[error("the connection has encrypted as many packets as is safe; get new credentials")]
    KeyExhausted,
    /// The credentials have passed their expiry.
    #[error("the credentials have expired; get new ones from the receiver")]
    CredentialsExpired,
    /// A total or a rate would not fit in 64 bits.
    #[error("an amount or a rate does not fit in 64 bits")]
    Overflow,
    /// A receive limit cannot be lowered (RFC 29 §4.4.4).
    #[error("a receive limit cannot be lowered")]
    LimitLowered,
    /// A named limit of this library was reached. A stream can have 4,096 pays and as many charges
    /// waiting, and a connection 8,192 packets in flight or in doubt.
    #[error("too many {0}")]
    TooMany(&'static str),
    /// Something that the application gave exceeds a size limit: 2,048 bytes for a payment's
    /// application data, or 32,767 for the data of a raw packet.
    #[error("{0} is too large")]
    TooLarge(&'static str),
    /// No such stream is open, or it was released.
    #[error("there is no such stream, or it was released")]
    UnknownStream,
    /// No such Prepare is in doubt.
    #[error("no such packet is in doubt")]
    NotInDoubt,
    /// A journal's open record was called unpaid while it can still be paid.
    #[error("a packet that has not expired can still be paid, so it cannot be called unpaid yet")]
    NotExpired,
    /// The ticket's deadline has passed or it was decided before. Its packet was not fulfilled now.
    #[error("the ticket has lapsed or was decided before, so this answer had no effect")]
    TicketClosed,
    /// The options do not fit in an ILP address.
    #[error("the tag is too long to fit in an ILP address")]
    TagTooLong,
    /// The error of a [`Report`](crate::Report) that was stored and read back.
    #[error("{}", Printable(.message))]
    #[non_exhaustive]
    Stored {
        /// The text of the original.
        message: Arc<str>,
        /// What [`is_retryable`](Error::is_retryable) gave for the original.
        is_retryable: bool,
    },
}

impl Error {
    /// Whether its cause may pass, so that what is left could be sent later.
    /// [`Report::is_retryable`](crate::Report::is_retryable) says whether the same call may be repeated.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::Rejected(reject) => reject.code().class() != ilpv4_packet::ErrorClass::Final,
            Self::ClosedByPeer { code, .. } => {
                matches!(*code, CloseCode::ENDPOINT_BUSY | CloseCode::INTERNAL_ERROR)
            }
            Self::Stalled(cause) => **cause != Self::NoAddress,
            Self::Stored { is_retryable, .. } => *is_retryable,
            Self::LinkFailed(_)
            | Self::NoReply
            | Self::WrongFulfillment
            | Self::RateTooLow { .. }
            // A receiver's application may be slow to set its limit.
            | Self::ReceiverLimit { room: 0, .. }
            | Self::IdleTimeout
            | Self::TimedOut
            | Self::NotExpired
            | Self::TooMany(_) => true,
            _ => false,
        }
    }

    /// For an amount that was refused, the nearest one that was found to work. It is in our units
    /// for a pay or a fixed send, and in the receiver's for a fixed delivery. A new payment searches
    /// afresh, and in rare cases misses it.
    pub fn nearest_amount(&self) -> Option<u64> {
        match *self {
            Self::AmountTooSmall { minimum, .. } => Some(minimum),
            Self::LostToRounding { nearest, .. }
            | Self::PacketLimitTooLow { nearest, .. }
            | Self::ReceiverLimit { nearest, .. } => nearest,
            _ => None,
        }
    }

    /// Why the receiver declined the payment, if it gave one of the reasons that this library
    /// knows.
    pub fn decline(&self) -> Option<Decline> {
        match self {
            Self::ClosedByPeer { reason, .. }
                if &**reason == Self::CredentialsExpired.as_close().1 =>
            {
                Some(Decline::Expired)
            }
            Self::ClosedByPeer { reason, .. } => Decline::from_text(reason),
            _ => None,
        }
    }

    /// The Reject behind this error, if there is one.
    pub fn reject(&self) -> Option<&Reject> {
        match self {
            Self::Rejected(reject) | Self::WrongSecret(reject) | Self::Expired(reject) => {
                Some(reject)
            }
            Self::Stalled(cause) => cause.reject(),
            _ => None,
        }
    }

    /// `None` for a normal close.
    pub(crate) fn from_close(code: CloseCode, reason: &str) -> Option<Self> {
        (code != CloseCode::NO_ERROR)
            .then(|| Self::ClosedByPeer { code, reason: clip(reason).into() })
    }

    /// What to tell the peer when this error closes a stream or a connection. The message is
    /// never empty, because `ilp-protocol-stream` takes an empty one for a normal close.
    pub(crate) fn as_close(&self) -> (CloseCode, &str) {
        match self {
            Self::Aborted(reason) if !reason.is_empty() => {
                (CloseCode::APPLICATION_ERROR, clip(reason))
            }
            Self::Aborted(_) | Self::Cancelled => (CloseCode::APPLICATION_ERROR, "aborted"),
            Self::CredentialsExpired => {
                (CloseCode::APPLICATION_ERROR, "the credentials have expired")
            }
            Self::Violation { code, reason } => (*code, reason),
            Self::AssetConflict { .. } => {
                (CloseCode::PROTOCOL_VIOLATION, "the asset details changed")
            }
            Self::KeyExhausted => {
                (CloseCode::INTERNAL_ERROR, "the connection has used up its packets")
            }
            _ => (CloseCode::INTERNAL_ERROR, "the endpoint gave up"),
        }
    }
}

/// How a path showed that it keeps money (money rule 9).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breach {
    /// Less than a packet's minimum arrived.
    Underdelivered,
    /// Too many Fulfills came back without the receiver's word on what had arrived.
    UnreadableReplies,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Underdelivered => "a packet was paid and delivered less than its minimum",
            Self::UnreadableReplies => "the receiver's replies kept arriving unreadable",
        })
    }
}

/// The most bytes of a close reason that are sent or kept.
pub(crate) const MAX_REASON_LEN: usize = 1024;

pub(crate) fn clip(reason: &str) -> &str {
    (0..=MAX_REASON_LEN.min(reason.len()))
        .rev()
        .find_map(|len| reason.get(..len))
        .unwrap_or_default()
}

struct RoomLeft(u64);

impl fmt::Display for RoomLeft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => f.write_str("the receiver has all that it asked for, or has yet to ask for money"),
            room => write!(f, "the receiver's limit leaves room for only {room} more of its units"),
        }
    }
}

struct Nearest(Option<u64>);

impl fmt::Display for Nearest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |amount| write!(f, "; the nearest amount that works is {amount}"))
    }
}

struct Closing<'a>(CloseCode, &'a str);

impl fmt::Display for Closing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (Decline::from_text(self.1), self) {
            (Some(reason), _) => write!(f, "the receiver declined the payment: {reason}"),
            (None, Self(code, "")) => write!(f, "closed by the peer ({code})"),
            (None, Self(code, text)) => {
                write!(f, "closed by the peer ({code}): {}", Printable(text))
            }
        }
    }
}

struct FloorHint<'a>(&'a Option<Asset>);

impl fmt::Display for FloorHint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(asset) => write!(
                f,
                "the receiver's asset is {asset}, not ours; give a price or a minimum rate, or accept any rate"
            ),
            None => f.write_str(
                "the receiver did not name its asset; give a minimum rate, or accept any rate",
            ),
        }
    }
}
