//! Either kind of sender, for the harnesses that drive both alike.

use ilp_stream_core::{Connection, Payment};

pub(crate) enum Sender {
    Payment(Box<Payment>),
    Connection(Box<Connection>),
}

/// Makes a call that both kinds have.
macro_rules! on_sender {
    ($sender:expr, $it:ident => $call:expr) => {
        match $sender {
            $crate::sender::Sender::Payment($it) => $call,
            $crate::sender::Sender::Connection($it) => $call,
        }
    };
}
pub(crate) use on_sender;
