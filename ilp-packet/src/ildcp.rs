//! ILDCP (RFC 31): how a node learns its address and asset from its parent.

use alloc::vec::Vec;

use bytes::Bytes;

use crate::{
    Address, Asset, Condition, DecodeError, Fulfill, Fulfillment, Prepare, Timestamp,
    oer::{Reader, Writer},
};

const DESTINATION: &str = "peer.config";
const FULFILLMENT: Fulfillment = Fulfillment::new([0; 32]);
/// The SHA-256 hash of `FULFILLMENT`.
const CONDITION: Condition = Condition::new([
    0x66, 0x68, 0x7a, 0xad, 0xf8, 0x62, 0xbd, 0x77, 0x6c, 0x8f, 0xc1, 0x8b, 0x8e, 0x9f, 0x8e, 0x20,
    0x08, 0x97, 0x14, 0x85, 0x6e, 0xe2, 0x33, 0xb3, 0x90, 0x2a, 0x59, 0x1d, 0x0d, 0x5f, 0x29, 0x25,
]);

/// The Prepare that asks the parent for an [`Account`].
pub fn request(expires_at: Timestamp) -> Prepare {
    Prepare {
        destination: Address::from_valid(DESTINATION),
        amount: 0,
        condition: CONDITION,
        expires_at,
        data: Bytes::new(),
    }
}

/// Whether a parent should answer `prepare` with an [`Account`].
pub fn is_request(prepare: &Prepare) -> bool {
    prepare.destination.as_bytes() == DESTINATION.as_bytes() && prepare.condition == CONDITION
}

/// A node's place on a link: its address, and the asset that its amounts count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    address: Address,
    asset: Asset,
}

impl Account {
    /// An account at `address`, in `asset`.
    pub fn new(address: Address, asset: Asset) -> Self {
        Self { address, asset }
    }

    /// The node's address.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The link's asset.
    pub fn asset(&self) -> &Asset {
        &self.asset
    }

    /// Reads the parent's answer to a [`request`].
    pub fn from_fulfill(fulfill: &Fulfill) -> Result<Self, DecodeError> {
        // An account lives long, so it must not keep a link's whole read buffer alive.
        let data = Bytes::copy_from_slice(&fulfill.data);
        let mut reader = Reader::new(&data);
        let address = Address::read(&mut reader, &data, "ILDCP address")?;
        let scale = reader.u8("ILDCP asset scale")?;
        Ok(Self::new(address, Asset::new(reader.text("ILDCP asset code")?, scale)))
    }

    /// The answer to a [`request`].
    pub fn to_fulfill(&self) -> Fulfill {
        let mut data = Vec::new();
        data.put_octets(self.address.as_bytes());
        data.put(&[self.asset.scale()]);
        data.put_octets(self.asset.code().as_bytes());
        Fulfill { fulfillment: FULFILLMENT, data: data.into() }
    }
}
