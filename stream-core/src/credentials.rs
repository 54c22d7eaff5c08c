//! What a receiver gives a sender, and what it seals into that.

use alloc::{boxed::Box, sync::Arc};

use ilpv4_packet::{Address, Asset, Timestamp};

use crate::{ReceiptKey, SharedSecret};

/// What a sender needs to reach a receiver. Pass it over an encrypted channel only.
///
/// With the `serde` feature they are stored as in an SPSP reply, with the secret in the clear.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    address: Address,
    secret: SharedSecret,
}

impl Credentials {
    /// Credentials that a receiver issued.
    pub fn new(address: Address, secret: SharedSecret) -> Self {
        Self { address, secret }
    }

    /// Where packets go.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// What they are encrypted with.
    pub fn secret(&self) -> &SharedSecret {
        &self.secret
    }
}

/// What a receiver seals into the address of the [`Credentials`] that it issues, and reads back
/// from every packet. Senders can neither read nor change it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CredentialOptions {
    pub(crate) tag: Option<Arc<str>>,
    pub(crate) receipts: Option<Box<ReceiptKey>>,
    pub(crate) asset: Option<Asset>,
    pub(crate) expires_at: Option<Timestamp>,
}

impl CredentialOptions {
    /// No tag, no receipts and no expiry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Labels the money that arrives: with an account or an invoice, say. The address must
    /// still fit in 1,023 characters, which leaves a tag some 600 bytes.
    #[must_use]
    pub fn tag(mut self, tag: &str) -> Self {
        self.tag = (!tag.is_empty()).then(|| tag.into());
        self
    }

    /// Signs a receipt (RFC 39) into every Fulfill with money.
    ///
    /// A stateful server signs its streams' totals. For stream ids up to 16 these go on from the
    /// earlier connections of the same credentials, so that a resumed payment is credited in full.
    /// The server remembers that for 10,000 credentials, and not across a restart. A receipt has no
    /// room for a stream id above 255, so such streams take no money.
    #[must_use]
    pub fn receipts(mut self, key: ReceiptKey) -> Self {
        self.receipts = Some(Box::new(key));
        self
    }

    /// The asset to tell the sender, where it is not the receiver's own: for a receiver that
    /// serves accounts in several assets.
    #[must_use]
    pub fn asset(mut self, asset: Asset) -> Self {
        self.asset = Some(asset);
        self
    }

    /// Refuses every packet from this moment on.
    #[must_use]
    pub fn expires_at(mut self, moment: Timestamp) -> Self {
        self.expires_at = Some(moment);
        self
    }

    pub(crate) fn has_expired(&self, wall: Timestamp) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= wall)
    }
}
