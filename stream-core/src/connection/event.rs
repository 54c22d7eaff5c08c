use alloc::boxed::Box;

use crate::{Error, Report, RoomQuery, StreamId, Ticket};

/// Names one [`pay`](crate::Connection::pay) or [`charge`](crate::Connection::charge).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId {
    pub(super) stream: StreamId,
    pub(super) serial: u64,
}

impl CallId {
    /// The stream that it was made on.
    pub fn stream(self) -> StreamId {
        self.stream
    }
}

/// The caller's own name for an incoming Prepare. It comes back with the reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReplyToken(pub u64);

/// Something that happened on a [`Connection`](crate::Connection). Totals are updated before
/// the event that announces them, and a stream's repeated events merge until they are polled.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// The server has answered a client for the first time.
    Connected,
    /// The peer opened a stream. Release it when done, or the peer runs out of stream ids.
    StreamOpened(StreamId),
    /// An `open_stream` that was pending is worth trying again.
    StreamsAvailable,
    /// A `read` that was pending is worth trying again.
    Readable(StreamId),
    /// A `write` or `flush` that was pending is worth trying again.
    Writable(StreamId),
    /// This much has arrived on the stream since its last such event.
    MoneyReceived(StreamId, u64),
    /// This much has been paid from the stream since its last such event.
    MoneySent(StreamId, u64),
    /// A pay or a charge has ended, and none of its packets is in flight. The id is the one that
    /// the call returned.
    CallEnded(CallId, Box<Report>),
    /// The stream's allowance could not be sent, and was withdrawn.
    AllowanceFailed(StreamId, Box<Error>),
    /// The peer has room for this much more, in its units, and no packet of the allowance fits in it.
    /// The allowance stays, and goes on if the room grows.
    RoomUnfillable(StreamId, u64),
    /// Money awaits a [`decide`](crate::Connection::decide). The token is its Prepare's.
    Ticket(ReplyToken, Box<Ticket>),
    /// Replies await a [`set_room`](crate::Connection::set_room). It comes only with
    /// [`Config::room_lookup`](crate::Config::room_lookup), and not again until it is answered.
    RoomQuery(Box<RoomQuery>),
    /// The stream is closed and its totals are final, money in doubt aside.
    StreamClosed(StreamId),
    /// The connection and all its streams are closed.
    Closed,
    /// The connection has nothing more to do, and can be dropped. A server connection that was
    /// closed from this end first stays a few seconds, to tell a client that has not heard.
    Finished,
}
