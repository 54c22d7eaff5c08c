//! What the connector has paid.

use std::collections::VecDeque;

use ilp_stream_io::{Address, Condition};

/// All that a [`Connector`](super::Connector) has forwarded. Amounts are summed over all assets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Books {
    /// Fulfilled packets with money.
    pub packets: u64,
    /// Rejects of any origin, those of rate probes included.
    pub rejected: u64,
    /// What senders paid.
    pub sent: u128,
    /// What receivers were paid.
    pub delivered: u128,
}

/// A packet with money that was paid, whether or not its sender heard so.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// What a sender's doubt and a receiver's ticket know it by.
    pub condition: Condition,
    /// The address that it was sent to.
    pub destination: Address,
    /// What it cost, in the sender's units.
    pub sent: u64,
    /// What arrived, in the receiver's units.
    pub delivered: u64,
}

pub(super) struct Ledger {
    pub(super) books: Books,
    /// The latest, oldest first.
    pub(super) transfers: VecDeque<Transfer>,
    history_len: usize,
    /// The Prepares that went to more than one socket.
    pub(super) copied: u64,
}

impl Ledger {
    pub(super) fn new(history_len: usize) -> Self {
        Self { books: Books::default(), transfers: VecDeque::new(), history_len, copied: 0 }
    }

    pub(super) fn book(&mut self, mut transfer: Transfer) {
        if transfer.sent == 0 {
            return;
        }
        self.books.packets += 1;
        self.books.sent += u128::from(transfer.sent);
        self.books.delivered += u128::from(transfer.delivered);
        if self.history_len == 0 {
            return;
        }
        if self.transfers.len() == self.history_len {
            self.transfers.pop_front();
        }
        // The address is a slice of its packet, and would keep all of that alive.
        if let Ok(copy) = transfer.destination.as_str().parse() {
            transfer.destination = copy;
        }
        self.transfers.push_back(transfer);
    }
}
