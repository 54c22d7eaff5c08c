//! Stands in for `tls.rs` when the `tls` feature is off: no configuration can exist.

use std::io;

use super::target::{Target, feature_off};
use crate::{link::LinkError, runtime::Socket};

#[derive(Clone, Debug)]
pub(crate) enum TlsClientConfig {}

#[derive(Clone, Debug)]
pub(crate) enum TlsServerConfig {}

pub(super) async fn connect(
    _: Option<&TlsClientConfig>,
    _: &Target,
    _: Box<dyn Socket>,
) -> Result<Box<dyn Socket>, LinkError> {
    Err(feature_off("tls"))
}

pub(super) async fn accept(
    config: &TlsServerConfig,
    _: Box<dyn Socket>,
) -> io::Result<Box<dyn Socket>> {
    match *config {}
}
