//! Stands in for `http2_client.rs` when the `http2` feature is off: no connection can exist.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use http::Request;

use super::{
    http_client::{Answered, Unanswered},
    target::Target,
};
use crate::{Runtime, error::LinkError, runtime::Socket, wait::Latch};

#[derive(Default)]
pub(crate) struct Connections(());

impl Connections {
    pub(crate) fn slot(&self, _: Instant) -> Option<Slot> {
        None
    }

    pub(crate) async fn open(
        &self,
        _: &Arc<dyn Runtime>,
        _: &Target,
        _: Box<dyn Socket>,
    ) -> Result<Slot, LinkError> {
        Err(LinkError::feature_off("http2"))
    }

    pub(crate) fn clear(&self) {}
}

pub(crate) enum Slot {}

impl Slot {
    pub(crate) fn has_ended(&self) -> bool {
        match *self {}
    }

    pub(crate) fn unresponsive(&self) -> Latch {
        match *self {}
    }

    pub(crate) async fn exchange(
        &mut self,
        _: &Target,
        _: Request<Bytes>,
        _: usize,
    ) -> Result<Answered, Unanswered> {
        match *self {}
    }
}
