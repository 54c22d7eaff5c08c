//! Stands in for `tls.rs` when the `tls` feature is off: no configuration can exist.

use std::{fmt, io};

use crate::{error::LinkError, runtime::Socket};

#[derive(Clone, Debug)]
pub(crate) enum TlsClientConfig {}

#[derive(Clone, Debug)]
pub(crate) enum TlsServerConfig {}

pub(super) async fn connect(
    _: Option<&TlsClientConfig>,
    _: String,
    _: impl fmt::Display,
    _: Box<dyn Socket>,
) -> Result<Box<dyn Socket>, LinkError> {
    Err(LinkError::feature_off("tls"))
}

pub(super) async fn accept(
    config: &TlsServerConfig,
    _: Box<dyn Socket>,
) -> io::Result<Box<dyn Socket>> {
    match *config {}
}
