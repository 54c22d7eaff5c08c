//! What each of a connection's Prepares carried, so that its reply can confirm or undo that.

use alloc::vec::Vec;

use super::{
    owed::Update,
    stream::{Source, Span},
};
use crate::{CallId, StreamId};

#[derive(Clone)]
pub(super) enum Payload {
    /// A probe, a greeting, a query or a goodbye.
    Nothing,
    Money(StreamId, Source),
    Frames(Vec<Item>),
}

impl Payload {
    /// Whether the application waits for it: it has money, bytes or a close.
    pub(super) fn is_awaited(&self) -> bool {
        match self {
            Self::Nothing => false,
            Self::Money(..) => true,
            Self::Frames(items) => {
                items.iter().any(|item| matches!(item, Item::Data(..) | Item::Close(_)))
            }
        }
    }

    pub(super) fn is_of(&self, call: CallId) -> bool {
        matches!(*self, Self::Money(_, Source::Pay { serial }) if serial == call.serial)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Item {
    Data(StreamId, Span),
    Update(Update),
    Close(StreamId),
}
