//! TLS handshakes. Nothing else uses futures-rustls.

use std::{fmt, io};

use futures_rustls::{TlsAcceptor, TlsConnector};
use rustls::pki_types::ServerName;

pub(crate) use crate::tls::{TlsClientConfig, TlsServerConfig};
use crate::{
    error::{LinkError, LinkErrorKind},
    runtime::Socket,
};

/// Starts TLS on `socket`, trusting the system's roots unless `config` is given. The certificate
/// must name `host`, and errors name `target`.
pub(super) async fn connect(
    config: Option<&TlsClientConfig>,
    host: String,
    target: impl fmt::Display,
    socket: Box<dyn Socket>,
) -> Result<Box<dyn Socket>, LinkError> {
    let config = config.cloned().map_or_else(TlsClientConfig::system_roots, Ok)?;
    let name = ServerName::try_from(host).map_err(|_| {
        LinkError::invalid(format_args!("no certificate can name the host of {target}"))
    })?;
    match TlsConnector::from(config.0).connect(name, socket).await {
        Ok(stream) => Ok(Box::new(stream)),
        Err(error) => Err(match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(why)) => LinkError::new(
                LinkErrorKind::UntrustedCertificate,
                format_args!("the certificate of {target} is not trusted: {why}"),
            ),
            Some(_) => LinkError::new(
                LinkErrorKind::Protocol,
                format_args!("the TLS handshake with {target} failed: {error}"),
            ),
            None => LinkError::disconnected(target, format_args!("{error}, in the TLS handshake")),
        }
        .caused_by(error)),
    }
}

pub(super) async fn accept(
    config: &TlsServerConfig,
    socket: Box<dyn Socket>,
) -> io::Result<Box<dyn Socket>> {
    Ok(Box::new(TlsAcceptor::from(config.0.clone()).accept(socket).await?))
}
