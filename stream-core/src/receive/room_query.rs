//! What a receiver asks its application before it answers a sender that has not yet paid.

use alloc::sync::Arc;

use ilpv4_packet::Asset;

use super::{Grant, TokenName};

/// Asks for the [`Room`](crate::Room) of one set of credentials.
#[derive(Clone, Debug)]
pub struct RoomQuery {
    name: TokenName,
    tag: Option<Arc<str>>,
    asset: Asset,
    told_asset: Option<Asset>,
}

impl RoomQuery {
    pub(crate) fn new(grant: &Grant, asset: &Asset) -> Self {
        let (tag, told_asset) = (grant.options.tag.clone(), grant.options.asset.clone());
        Self { name: grant.name, tag, asset: asset.clone(), told_asset }
    }

    /// The tag that the credentials were issued with.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// As [`Ticket::connection_id`](crate::Ticket::connection_id).
    pub fn connection_id(&self) -> &str {
        self.name.as_str()
    }

    /// The asset of the link, which is that of the room.
    pub fn asset(&self) -> &Asset {
        &self.asset
    }

    /// As [`Ticket::credentials_asset`](crate::Ticket::credentials_asset).
    pub fn credentials_asset(&self) -> &Asset {
        self.told_asset.as_ref().unwrap_or(&self.asset)
    }
}
