/// A limit at which a [`Server`](crate::Server) turns something away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// A new connection got T99 at [`max_connections`](crate::Config::max_connections).
    Connections,
    /// An idle connection that never paid was closed, to make way for a new one.
    IdleConnections,
    /// Data or a further stream got T99 at [`max_memory`](crate::Config::max_memory).
    Memory,
    /// Money got T99 at [`max_tickets`](crate::Config::max_tickets).
    Tickets,
    /// Money was rejected at a stream's receive limit.
    ReceiveMax,
    /// Data got T99 at [`max_fragments`](crate::Config::max_fragments).
    Fragments,
    /// Data overran the window of its stream or of its connection.
    Window,
    /// A connection was closed for passing [`max_streams`](crate::Config::max_streams).
    Streams,
}

impl Limit {
    /// Every limit. Later releases may add more.
    pub const ALL: &[Self] = &[
        Self::Connections,
        Self::IdleConnections,
        Self::Memory,
        Self::Tickets,
        Self::ReceiveMax,
        Self::Fragments,
        Self::Window,
        Self::Streams,
    ];

    /// A name in snake case, for a log or the label of a metric.
    pub fn name(self) -> &'static str {
        match self {
            Self::Connections => "connections",
            Self::IdleConnections => "idle_connections",
            Self::Memory => "memory",
            Self::Tickets => "tickets",
            Self::ReceiveMax => "receive_max",
            Self::Fragments => "fragments",
            Self::Window => "window",
            Self::Streams => "streams",
        }
    }
}
