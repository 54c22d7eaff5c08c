//! Who is at each end, and where our Prepares go (RFC 29 §4.3).

use alloc::boxed::Box;

use ilpv4_packet::{Address, Asset};

use crate::{send::PLACEHOLDER_ADDRESS, wire::Frame};

pub(super) struct Local {
    pub(super) address: Option<Address>,
    pub(super) asset: Asset,
}

impl Local {
    pub(super) fn address_frame(&self) -> Frame<'_> {
        self.address_frame_or("")
    }

    /// An end with no address gives `stand_in`.
    pub(super) fn address_frame_or(&self, stand_in: &'static str) -> Frame<'_> {
        let address = self.address.as_ref().map_or(stand_in, Address::as_str);
        Frame::ConnectionNewAddress { address }
    }
}

pub(super) struct Peer {
    pub(super) address: Option<Address>,
    pub(super) asset: Option<Asset>,
    /// The last address that answered before the peer moved.
    previous: Option<Box<Address>>,
    /// The peer's sequence that named the current address.
    named_at: u64,
}

impl Peer {
    pub(super) fn new(address: Option<Address>) -> Self {
        Self { address, asset: None, previous: None, named_at: 0 }
    }

    /// Returns whether the peer has moved. `named_at` is the sequence of its Prepare, or `None`
    /// for a frame in a reply. An empty, invalid or placeholder address means that the peer only sends.
    pub(super) fn on_address(
        &mut self,
        address: &str,
        named_at: Option<u64>,
        has_answered: bool,
    ) -> bool {
        let is_stale = named_at.is_some_and(|sequence| sequence < self.named_at);
        let is_real = !is_stale && address != PLACEHOLDER_ADDRESS;
        let Some(address) = address.parse::<Address>().ok().filter(|_| is_real) else {
            return false;
        };
        self.named_at = named_at.unwrap_or(self.named_at);
        if self.address.as_ref() == Some(&address) {
            return false;
        }
        let old = self.address.replace(address);
        if has_answered {
            self.previous = old.map(Box::new);
        }
        true
    }

    /// Goes back to the last address that answered. Returns whether there is one.
    pub(super) fn revert(&mut self) -> bool {
        self.previous.take().map(|previous| self.address = Some(*previous)).is_some()
    }
}
