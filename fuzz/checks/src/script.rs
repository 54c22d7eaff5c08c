//! The vocabulary that the state-machine checks draw from the input. Its values cluster where
//! things collide: few stream ids, small amounts, and the edges of `u64`.

use std::time::Duration;

use arbitrary::{Arbitrary, Unstructured};
use ilp_stream_core::{
    CloseCode, Config, RateFloor, Ratio, StreamId, doubt_query::BooksId, wire::Frame,
};

/// The most steps that are read from one input.
const MAX_STEPS: usize = 200;

/// Reads a setup, and then steps until the input runs out.
pub(crate) fn read<'a, S: Arbitrary<'a>, T: Arbitrary<'a>>(input: &'a [u8]) -> Option<(S, Vec<T>)> {
    let mut input = Unstructured::new(input);
    let setup = input.arbitrary().ok()?;
    let steps = std::iter::from_fn(|| if input.is_empty() { None } else { input.arbitrary().ok() });
    Some((setup, steps.take(MAX_STEPS).collect()))
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Number(pub(crate) u64);

impl Arbitrary<'_> for Number {
    fn arbitrary(input: &mut Unstructured<'_>) -> arbitrary::Result<Self> {
        let [shape, byte]: [u8; 2] = input.arbitrary()?;
        let small = u64::from(byte);
        Ok(Self(match shape % 8 {
            0 => small % 4,
            1 | 2 => small,
            3 | 4 => small * 100,
            5 => 10u64.pow(u32::from(byte % 20)),
            6 => u64::MAX - small % 4,
            _ => input.arbitrary::<u64>()? >> (byte % 64),
        }))
    }
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(crate) struct Fraction(Number, Number);

impl Fraction {
    pub(crate) fn ratio(self) -> Ratio {
        Ratio::new(self.0.0, self.1.0).unwrap_or(Ratio::ONE)
    }
}

/// Mostly the first few ids of either end.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub(crate) struct Id(u8);

impl Id {
    pub(crate) const FIRST: Self = Self(0);

    pub(crate) fn stream(self) -> StreamId {
        StreamId::new(match self.0 {
            255 => u64::MAX,
            240.. => u64::from(self.0 - 240) * 3,
            small => [1, 1, 1, 1, 2, 3, 3, 5][usize::from(small % 8)],
        })
    }
}

/// From a millisecond to half a minute.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub(crate) struct Span(u8);

impl Span {
    pub(crate) fn duration(self) -> Duration {
        Duration::from_millis(1 << (self.0 % 16))
    }
}

/// The byte that every stream holds at `offset`, so that readers need no record of writers.
pub(crate) fn content(offset: u64, len: usize) -> &'static [u8] {
    static PATTERN: std::sync::LazyLock<Vec<u8>> =
        std::sync::LazyLock::new(|| (0..=250).cycle().take(MAX_CONTENT_LEN + 251).collect());
    &PATTERN[(offset % 251) as usize..][..len.min(MAX_CONTENT_LEN)]
}

pub(crate) const MAX_CONTENT_LEN: usize = 70_000;
pub(crate) const BOOKS: BooksId = BooksId(std::num::NonZeroU64::MAX);

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(crate) enum FramePlan {
    Money(Id, Number),
    OneShare(Id),
    Data(Id, Number, Number),
    FirstData(Id, u8),
    MaxMoney(Id, Number, Number),
    MaxData(Id, Number),
    Blocked(Id, Number, u8),
    ConnectionMaxData(Number),
    MaxStreamId(Number),
    Address(u8),
    Asset(u8),
    Receipt(Id, u8),
    Close(Option<Id>, u8),
}

impl FramePlan {
    pub(crate) fn frame(self) -> Frame<'static> {
        match self {
            Self::Money(id, shares) => Frame::StreamMoney { stream: id.stream(), shares: shares.0 },
            Self::OneShare(id) => Frame::StreamMoney { stream: id.stream(), shares: 1 },
            Self::Data(id, Number(offset), len) => {
                let data = content(offset, (len.0 % 26_000) as usize);
                Frame::StreamData { stream: id.stream(), offset, data }
            }
            Self::FirstData(id, len) => {
                Frame::StreamData { stream: id.stream(), offset: 0, data: content(0, len.into()) }
            }
            Self::MaxMoney(id, Number(receive_max), Number(total_received)) => {
                Frame::StreamMaxMoney { stream: id.stream(), receive_max, total_received }
            }
            Self::MaxData(id, Number(max_offset)) => {
                Frame::StreamMaxData { stream: id.stream(), max_offset }
            }
            Self::Blocked(id, Number(wanted), kind) => match (id.stream(), kind % 4) {
                (stream, 0) => {
                    Frame::StreamMoneyBlocked { stream, send_max: wanted, total_sent: 0 }
                }
                (stream, 1) => Frame::StreamDataBlocked { stream, max_offset: wanted },
                (_, 2) => Frame::ConnectionDataBlocked { max_offset: wanted },
                _ => Frame::ConnectionStreamIdBlocked { max_stream_id: wanted },
            },
            Self::ConnectionMaxData(Number(max_offset)) => Frame::ConnectionMaxData { max_offset },
            Self::MaxStreamId(Number(max_stream_id)) => {
                Frame::ConnectionMaxStreamId { max_stream_id }
            }
            Self::Address(which) => {
                let address = ["test.one", "test.two", "", "invalid"][usize::from(which % 4)];
                Frame::ConnectionNewAddress { address }
            }
            Self::Asset(scale @ 224..) => Frame::ConnectionAssetDetails { code: "EUR", scale },
            Self::Asset(scale @ 192..) => {
                Frame::ConnectionAssetDetails { code: "USD", scale: (scale - 192) * 8 }
            }
            Self::Asset(160..) => Frame::ConnectionBooks { books: BOOKS },
            Self::Asset(_) => Frame::ConnectionAssetDetails { code: "USD", scale: 2 },
            Self::Receipt(id, len) => {
                let receipt = &[1; 59][..57 + usize::from(len % 3)];
                Frame::StreamReceipt { stream: id.stream(), receipt }
            }
            Self::Close(id, code) => {
                let (code, message) = match code % 20 {
                    10.. => (CloseCode::NO_ERROR, ""),
                    code => (CloseCode::new(code), "\u{1b}no"),
                };
                id.map_or(Frame::ConnectionClose { code, message }, |id| Frame::StreamClose {
                    stream: id.stream(),
                    code,
                    message,
                })
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Frames(pub(crate) Vec<Frame<'static>>);

impl Arbitrary<'_> for Frames {
    fn arbitrary(input: &mut Unstructured<'_>) -> arbitrary::Result<Self> {
        let count = [0, 1, 1, 1, 2, 2, 3, 6][usize::from(input.arbitrary::<u8>()? % 8)];
        let frames = (0..count).map(|_| input.arbitrary().map(FramePlan::frame));
        frames.collect::<Result<_, _>>().map(Self)
    }
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Floor {
    Par,
    Probed,
    Any,
    Price(Fraction),
    Exact(Fraction),
}

/// Settings. The receive limit and its overshoot are apart, because the checks must know them.
#[derive(Arbitrary, Clone, Debug)]
pub(crate) struct Settings {
    floor: Floor,
    approval: bool,
    packet_expiry: Option<Span>,
    stall_timeout: Option<Span>,
    ticket_timeout: Option<Span>,
    keepalive: Option<Span>,
    /// Each bit makes one limit tiny.
    tight: u8,
    rare: u8,
}

pub(crate) const MAX_IN_FLIGHT: usize = 32;
pub(crate) const CONNECTION_WINDOW: u64 = 1 << 17;

impl Settings {
    pub(crate) fn max_packet_len(&self) -> usize {
        if self.tight & 1 == 0 && !self.is_padded() { 32_767 } else { 4096 }
    }

    pub(crate) fn max_packets(&self) -> u64 {
        if self.rare % 8 == 1 { 16 + u64::from(self.rare / 8) } else { 1 << 31 }
    }

    fn is_padded(&self) -> bool {
        self.rare % 16 == 2
    }

    pub(crate) fn config(&self) -> Config {
        let limit =
            |bit: u8, tiny: usize, usual| if self.tight >> bit & 1 == 1 { tiny } else { usual };
        let time = |span: Option<Span>| span.map_or(Duration::from_secs(10), Span::duration);
        Config::new()
            .rate_floor(match self.floor {
                Floor::Par => RateFloor::Par,
                Floor::Probed => RateFloor::Probed,
                Floor::Any => RateFloor::Any,
                Floor::Price(price) => RateFloor::Price(price.ratio()),
                Floor::Exact(floor) => RateFloor::Exact(floor.ratio()),
            })
            .approval(self.approval)
            .packet_expiry(time(self.packet_expiry))
            .stall_timeout(time(self.stall_timeout))
            .ticket_timeout(time(self.ticket_timeout))
            .idle_timeout(Some(Duration::from_secs(20)))
            .keepalive(self.keepalive.map(|gap| gap.duration() + Duration::from_secs(1)))
            .padding(self.is_padded())
            .max_packets(self.max_packets())
            .max_packet_len(self.max_packet_len())
            .connection_window(CONNECTION_WINDOW)
            .max_in_flight(limit(1, 2, MAX_IN_FLIGHT))
            .max_tickets(limit(2, 2, 100))
            .max_streams(limit(3, 2, 10) as u64)
            .stream_window(limit(4, 0, 1 << 20) as u64)
            .send_buffer(limit(5, 100, 1 << 17))
            .max_fragments(limit(6, 2, 100))
    }
}
