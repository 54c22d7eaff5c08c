//! Money that awaits the application, and the application's answer.

use alloc::{string::String, sync::Arc, vec::Vec};
use core::{fmt, time::Duration};

use ilpv4_packet::{Asset, Condition, Prepare};

use super::{
    Grant, Request, TokenName,
    shares::{Share, Shares},
};
use crate::{
    Instant, Now, Room, SharedSecret, StreamId,
    refusal::Refusal,
    wire::{Frame, StreamPacket, hmac},
};

/// What a ticket's deadline leaves for the Fulfill to travel, where the expiry allows.
const RETURN_TIME: Duration = Duration::from_secs(1);

/// When to stop waiting for the application, which gets `timeout` if the expiry allows.
pub(crate) fn reply_deadline(now: Now, prepare: &Prepare, timeout: Duration) -> Instant {
    let left = prepare.expires_at.saturating_duration_since(now.wall);
    now.instant + (left - RETURN_TIME.min(left / 2)).min(timeout)
}

/// Names a [`Ticket`] within its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TicketId {
    /// First, so that tickets sort by deadline.
    pub(crate) deadline: Instant,
    pub(crate) serial: u64,
}

/// Money that has passed every check and awaits the application's [`Verdict`].
#[derive(Clone, Debug)]
pub struct Ticket {
    pub(crate) id: TicketId,
    pub(crate) amount: u64,
    pub(crate) sequence: u64,
    pub(crate) condition: Condition,
    pub(crate) shares: Shares,
    pub(crate) secret: SharedSecret,
    name: TokenName,
    pub(crate) asset: Asset,
    told_asset: Option<Asset>,
    pub(crate) tag: Option<Arc<str>>,
    pub(crate) receipt_nonce: Option<[u8; 16]>,
    pub(crate) data: Vec<u8>,
}

impl Ticket {
    pub(crate) fn new(
        id: TicketId,
        prepare: &Prepare,
        packet: &StreamPacket<'_>,
        shares: Shares,
        asset: Asset,
        Grant { secret, options, name }: &Grant,
    ) -> Self {
        let data = packet.frames().iter().find_map(|frame| match *frame {
            Frame::StreamData { data, offset: 0, .. } => Some(data.to_vec()),
            _ => None,
        });
        Self {
            id,
            amount: prepare.amount,
            sequence: packet.sequence(),
            condition: prepare.condition,
            shares,
            secret: secret.clone(),
            name: *name,
            asset,
            told_asset: options.asset.clone(),
            tag: options.tag.clone(),
            receipt_nonce: options.receipts.as_ref().map(|key| *key.nonce()),
            data: data.unwrap_or_default(),
        }
    }

    /// What to decide it by.
    pub fn id(&self) -> TicketId {
        self.id
    }

    /// The money, in base units of [`asset`](Self::asset). It is never zero.
    pub fn amount(&self) -> u64 {
        self.amount
    }

    /// The asset of the link that the money arrived on.
    pub fn asset(&self) -> &Asset {
        &self.asset
    }

    /// The asset that the credentials were issued with, which is the one that the sender is told.
    /// It is the link's unless [`CredentialOptions::asset`](crate::CredentialOptions::asset) was set.
    pub fn credentials_asset(&self) -> &Asset {
        self.told_asset.as_ref().unwrap_or(&self.asset)
    }

    /// Sixteen letters and digits that name the packet's credentials, and so its connection. They
    /// are the same on every receiver and after a restart, and begin with the id in the logs.
    pub fn connection_id(&self) -> &str {
        self.name.as_str()
    }

    /// The money by stream. The parts add up to the amount.
    pub fn shares(&self) -> &[Share] {
        &self.shares.0
    }

    /// The packet's id, as `ilp-protocol-stream` computes it. A sender that reuses credentials
    /// repeats ids with new money, so tell replays by the [`condition`](Self::condition).
    pub fn packet_id(&self) -> PacketId {
        PacketId::derive(&self.secret, self.sequence)
    }

    /// The packet's condition. Only a replay repeats it.
    pub fn condition(&self) -> Condition {
        self.condition
    }

    /// The tag that the credentials were issued with.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// The nonce that receipts carry, if the credentials ask for receipts. Keep receipt totals
    /// by tag, nonce and stream: whoever asks for credentials picks the nonce, and could
    /// otherwise raise another tag's total by paying its own.
    pub fn receipt_nonce(&self) -> Option<&[u8; 16]> {
        self.receipt_nonce.as_ref()
    }

    /// The start of a stream's data, if the packet carries it: a payment's application data.
    pub fn application_data(&self) -> &[u8] {
        &self.data
    }

    /// When the ticket lapses and its packet gets T99.
    pub fn deadline(&self) -> Instant {
        self.id.deadline
    }
}

/// The application's answer to a [`Ticket`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Fulfil the packet. A stateless receiver knows no totals, and so signs no receipt.
    Accept,
    /// Fulfil it, and sign receipts for these totals from the application's own books. They
    /// include this packet.
    AcceptWithTotals(Vec<(StreamId, u64)>),
    /// As [`AcceptWithTotals`](Self::AcceptWithTotals), and tell the sender the room that is left
    /// after this packet.
    AcceptWithRoom(Room, Vec<(StreamId, u64)>),
    /// Reject it as too large for this room, which the sender is told and may then fill. A room
    /// that is [closed](Room::closed) refuses it with that reason.
    LimitTo(Room),
    /// Reject it with T99. The sender backs off and tries again.
    Defer,
    /// Reject it with F99, as one that the application has booked before. The connection stays.
    Replayed,
    /// Reject it and close the connection. The sender is told this reason.
    Refuse(String),
}

impl Verdict {
    /// Whether it fulfils the packet.
    pub fn is_accept(&self) -> bool {
        matches!(self, Self::Accept | Self::AcceptWithTotals(_) | Self::AcceptWithRoom(..))
    }

    pub(crate) fn room(&self) -> Option<Room> {
        if let Self::AcceptWithRoom(room, _) | Self::LimitTo(room) = self {
            Some(*room)
        } else {
            None
        }
    }

    /// The reason to close the connection with.
    pub(crate) fn final_refusal(&self) -> Option<&str> {
        match self {
            Self::Refuse(reason) => Some(reason),
            Self::LimitTo(room) => room.closed_because().map(|reason| reason.as_str()),
            _ => None,
        }
    }

    /// Why its packet is rejected, or for an accept, why a copy of it is.
    pub(crate) fn refusal(&self, request: Request) -> Refusal {
        match self {
            _ if self.final_refusal().is_some() => Refusal::DECLINED,
            Self::LimitTo(_) => request.over_room(),
            Self::Defer => Refusal::DEFERRED,
            _ => Refusal::REPLAYED,
        }
    }

    pub(crate) fn total_of(&self, stream: StreamId) -> Option<u64> {
        let (Self::AcceptWithTotals(totals) | Self::AcceptWithRoom(_, totals)) = self else {
            return None;
        };
        totals.iter().find_map(|&(id, total)| (id == stream).then_some(total))
    }
}

/// Names a packet under one shared secret. It displays as hex.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PacketId([u8; 32]);

impl PacketId {
    /// The id of the packet numbered `sequence`. Either end can compute it.
    pub fn derive(secret: &SharedSecret, sequence: u64) -> Self {
        let mut message = *b"ilp_stream_packet_id........";
        message[20..].copy_from_slice(&sequence.to_be_bytes());
        Self(hmac(secret.expose_bytes(), &message))
    }

    /// The 32 bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Display for PacketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for PacketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PacketId({self})")
    }
}
