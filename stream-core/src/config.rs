use alloc::sync::Arc;
use core::time::Duration;

use ilpv4_packet::{Asset, MAX_DATA_LEN};

use crate::{Error, Ratio, doubt::BooksId};

/// What peers assume of each other before any advertisement, so the least that can be offered.
pub(crate) const ASSUMED_STREAM_WINDOW: u64 = 16_384;
pub(crate) const ASSUMED_CONNECTION_WINDOW: u64 = 65_534;
pub(crate) const ASSUMED_MAX_STREAM_ID: u64 = 20;

/// The worst exchange rate at which money may leave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum RateFloor {
    /// Par less the slippage, if both ends have the same asset code. Otherwise a pay or a
    /// payment fails with [`Error::FloorNeeded`].
    #[default]
    Par,
    /// The worth of one whole unit of our asset in the receiver's, less the slippage. The
    /// assets' scales are applied to it.
    Price(Ratio),
    /// Exactly this many of the receiver's base units for each of ours. No slippage applies.
    Exact(Ratio),
    /// The first rate that the path shows, less the slippage. This trusts the connectors.
    Probed,
    /// No floor, except that each packet must deliver something. A fixed delivery needs a
    /// budget, and takes [`Probed`](Self::Probed) instead.
    Any,
}

impl RateFloor {
    /// The floor in base units.
    pub(crate) fn resolve(
        self,
        slippage: Ratio,
        ours: &Asset,
        theirs: Option<&Asset>,
        probed: Ratio,
    ) -> Result<Ratio, Error> {
        let (price, theirs) = match (self, theirs) {
            (Self::Exact(floor), _) => return Ok(floor),
            (Self::Any, _) => return Ok(Ratio::ZERO),
            (Self::Probed, _) => return probed.times(slippage.complement()).ok_or(Error::Overflow),
            (Self::Price(price), Some(theirs)) => (price, theirs),
            (Self::Par, Some(theirs)) if theirs.code() == ours.code() => (Ratio::ONE, theirs),
            (Self::Par | Self::Price(_), _) => {
                return Err(Error::FloorNeeded { receiver: theirs.cloned() });
            }
        };
        let shift = i16::from(theirs.scale()) - i16::from(ours.scale());
        price
            .times(slippage.complement())
            .and_then(|price| price.shifted(shift))
            .ok_or(Error::Overflow)
    }
}

/// The settings of connections, payments and servers. Clones are cheap.
///
/// Each method states its default. A value outside the stated range is clamped to it.
/// Each setting has a getter, whose name starts with `get_`.
///
/// ```
/// # use std::time::Duration;
/// let config = ilp_stream_core::Config::new().receive_max(u64::MAX).stall_timeout(Duration::from_secs(10));
/// assert_eq!(config.get_stall_timeout(), Duration::from_secs(10));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Config(pub(crate) Arc<Settings>);

macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident, $getter:ident: $type:ty = $default:expr $(, within $range:expr)?;)*) => {
        #[derive(Clone, Debug)]
        pub(crate) struct Settings {
            $(pub(crate) $name: $type,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl Config {
            /// The defaults.
            pub fn new() -> Self {
                Self::default()
            }

            $(
                $(#[$doc])*
                #[must_use]
                pub fn $name(mut self, $name: $type) -> Self {
                    Arc::make_mut(&mut self.0).$name = $name$(.clamp(*$range.start(), *$range.end()))?;
                    self
                }

                #[doc = concat!("The value of [`", stringify!($name), "`](Self::", stringify!($name), ").")]
                pub fn $getter(&self) -> $type {
                    self.0.$name
                }
            )*
        }
    };
}

const TIMER: core::ops::RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::MAX;

settings! {
    /// The worst rate at which money may leave. Default: [`RateFloor::Par`].
    rate_floor, get_rate_floor: RateFloor = RateFloor::Par;
    /// How far below par, a price or the probed rate the floor lies. Default: 1%. At most 1.
    slippage, get_slippage: Ratio = Ratio::percent(1), within Ratio::ZERO..=Ratio::ONE;
    /// Lets the last packet of each pay or payment round its minimum down, which can cost one of
    /// the receiver's units each time. When it is off, an amount that needs this is refused. An
    /// allowance never rounds down. Default: on.
    round_down, get_round_down: bool = true;
    /// Sends money in doubt again once the receiver says that it never arrived and never will. A
    /// receiver that lies is then paid twice. Default: off.
    trust_receiver, get_trust_receiver: bool = false;
    /// How long a Prepare is good for. A second after that, its money is in doubt and its data is
    /// sent again. Default: 30 s. Raise it if the local clock is slow.
    packet_expiry, get_packet_expiry: Duration = Duration::from_secs(30), within TIMER;
    /// How long sending may go on failing, or find no room on its link, before it gives up.
    /// Default: 30 s.
    ///
    /// Sending never fails while a packet may still be answered, and the wait for the first three
    /// failures does not count. So any expiry works with any timeout, and a path on which every
    /// packet expires is given up after four expiries.
    stall_timeout, get_stall_timeout: Duration = Duration::from_secs(30), within TIMER;
    /// How long a connection lives without hearing from its peer, while nothing of ours is in
    /// flight. It then closes, and a server forgets it. Default: 60 s.
    idle_timeout, get_idle_timeout: Option<Duration> = Some(Duration::from_secs(60));
    /// Sends an empty packet after this much silence, so that the connection does not time out.
    /// Default: never. At least 100 ms.
    keepalive, get_keepalive: Option<Duration> = None;
    /// The most Prepares that await a reply. Default: 256. From 1 to 4,096.
    max_in_flight, get_max_in_flight: usize = 256, within 1..=4096;
    /// The most money that awaits a reply, and so the most in one packet. With a
    /// [`journal`](crate::journal), one crash leaves no more than this in doubt. Default: no cap.
    max_amount_in_flight, get_max_amount_in_flight: u64 = u64::MAX, within 1..=u64::MAX;
    /// The size of the largest ILP packet that is sent. Data is split to fit. Default: 32,767. From
    /// 4,096 to 32,767.
    max_packet_len, get_max_packet_len: usize = MAX_DATA_LEN, within 4096..=MAX_DATA_LEN;
    /// Pads packets to the largest size, to hide what they carry. A connector can still tell probes
    /// by their round amounts. Default: off.
    padding, get_padding: bool = false;
    /// The most packets that either end encrypts under one secret, replies included.
    /// Default and upper bound: 2<sup>31</sup> (RFC 29 §5.1.3). An end also runs out of sequences,
    /// after 400 million Prepares or more.
    max_packets, get_max_packets: u64 = 1 << 31, within 16..=1 << 31;
    /// The money that each new stream takes before any `charge`. Set it for one-shot payers, who
    /// refuse a payment that the limit has no room for. Default: 0.
    receive_max, get_receive_max: u64 = 0;
    /// How far past its receive limit a stream may end up. Above rate 1 not every total can be
    /// reached, and this lets a sender round up. Default: 0, an exact limit.
    receive_overshoot, get_receive_overshoot: u64 = 0;
    /// Holds each packet with money until the application decides on its ticket. Default: off.
    approval, get_approval: bool = false;
    /// Has a server's connection ask the application for its [`Room`](crate::Room) before it
    /// answers a greeting, a probe or a blocked sender. Default: off.
    room_lookup, get_room_lookup: bool = false;
    /// The books from which a receiver answers [doubt queries](crate::doubt_query). It names them
    /// to each sender of this library. Default: none.
    books, get_books: Option<BooksId> = None;
    /// The longest that a ticket stays open. It also lapses a second before its packet expires, and
    /// the packet then gets T99. Default: 4 s, since Rafiki holds a packet's funds for 5 s and
    /// credits no later Fulfill.
    ticket_timeout, get_ticket_timeout: Duration = Duration::from_secs(4), within TIMER;
    /// The longest that a reply waits for a lookup of its room or of doubts, if its packet's expiry
    /// allows. A connection has up to 64 replies waiting for its room, and answers more with T99.
    /// Default: 20 s.
    lookup_timeout, get_lookup_timeout: Duration = Duration::from_secs(20), within TIMER;
    /// The most tickets that a connection has open. Further money gets T99. Default: 1,024.
    max_tickets, get_max_tickets: usize = 1024, within 1..=usize::MAX;
    /// How many fulfilled conditions a connection remembers in order to reject replays. It keeps up
    /// to twice as many, and fewer on a server that is near [`max_memory`](Self::max_memory).
    /// Default: 3,000.
    replay_memory, get_replay_memory: usize = 3000, within 1..=usize::MAX;
    /// The most streams that the peer may have open. A peer that opens more, and does not wait, has
    /// its connection closed. Default: 10.
    max_streams, get_max_streams: u64 = 10, within 1..=1 << 32;
    /// The most unread bytes of one stream. The window grows to this from 64 KiB, and a peer that
    /// overruns it has its connection closed. Default: 4 MiB. From 16 KiB to 1 GiB.
    stream_window, get_stream_window: u64 = 4 << 20, within ASSUMED_STREAM_WINDOW..=1 << 30;
    /// The most unread bytes of one connection. Data beyond it gets T99. Default: 16 MiB. From 64
    /// KiB to 1 GiB.
    connection_window, get_connection_window: u64 = 16 << 20, within 1 << 16..=1 << 30;
    /// The most unacknowledged bytes that one stream holds before a write waits. Default: 4 MiB.
    /// From 1 to 1 GiB.
    send_buffer, get_send_buffer: usize = 4 << 20, within 1..=1 << 30;
    /// The most separate runs of bytes that one stream holds beyond a gap. Data that would add
    /// another gets T99. Default: 1,024.
    max_fragments, get_max_fragments: usize = 1024, within 1..=usize::MAX;
    /// The most connections that a server holds. When it is full, it closes the connection that has
    /// been silent for longest, if that has been silent for 2 s and has never moved money. If there
    /// is none, the new one gets T99. Default: 100,000.
    max_connections, get_max_connections: usize = 100_000, within 1..=usize::MAX;
    /// The bytes that all of a server's connections may hold together. Near this limit data slows
    /// down, while money on a connection's first stream needs none of it. Default: 256 MiB. At
    /// least 1 MiB.
    ///
    /// The budget has three parts, so that a peer which exhausts one leaves the others.
    ///
    /// | Part | Size | It holds | When it is short |
    /// |---|---|---|---|
    /// | Buffers | A half | Stream data, and the data of open tickets | Windows shrink down to 16 KiB, data gets T99, and writes wait |
    /// | Replay memory | A quarter | Fulfilled conditions | A connection forgets sooner, but keeps its last 14 |
    /// | Streams | A quarter | 512 bytes for each stream but a connection's first | A packet that would open another gets T99 |
    ///
    /// Half of the buffers and of the replay memory is shared equally by the connections that hold
    /// over 16 KiB. The other half is a reserve for the least that lets a connection go on: the
    /// next bytes for a waiting reader, 16 KiB of writes, one ticket's data and the last 256
    /// conditions. So peers that hoard memory can slow the others down, but cannot stop them. Data
    /// that the application leaves unread, or writes to peers that never take it, can fill the
    /// reserve too, and then all data waits.
    ///
    /// Only bytes that have arrived count, whatever offsets a peer names. Buffers give their memory
    /// back after five seconds of silence. The fixed cost of each connection is outside the budget.
    max_memory, get_max_memory: usize = 256 << 20, within 1 << 20..=usize::MAX;
}
