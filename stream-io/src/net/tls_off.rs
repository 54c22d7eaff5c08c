//! Stands in for `tls.rs` when the `tls` feature is off: no configuration can exist.

use std::{fmt, io};

use crate::{error::LinkError, runtime::Socket};

#[derive(Clone, Debug)]
pub(crate) enum TlsClientConfig {}

#[derive(Clone, Debug)]
pub(crate) enum TlsServerConfig {}

pub(crate) type Alpn = &'static [&'static [u8]];

pub(super) async fn connect(
    _: Option<&TlsClientConfig>,
    _: Alpn,
    _: String,
    _: impl fmt::Display,
    _: Box<dyn Socket>,
) -> Result<(Box<dyn Socket>, bool), LinkError> {
    Err(LinkError::feature_off("tls"))
}

pub(super) fn late_refusal(_: impl fmt::Display, _: &io::Error) -> Option<LinkError> {
    None
}

pub(super) fn offering(config: TlsServerConfig, _: Alpn) -> TlsServerConfig {
    config
}

pub(super) async fn accept(
    config: &TlsServerConfig,
    _: Box<dyn Socket>,
) -> io::Result<Box<dyn Socket>> {
    match *config {}
}
