//! TLS handshakes. Nothing else uses futures-rustls.

use std::{fmt, io, sync::Arc};

use futures_rustls::{TlsAcceptor, TlsConnector};
use futures_util::{
    AsyncReadExt, AsyncWriteExt,
    io::{copy, sink},
};
use rustls::{AlertDescription, pki_types::ServerName};

pub(crate) use crate::tls::{TlsClientConfig, TlsServerConfig};
use crate::{
    error::{LinkError, LinkErrorKind},
    runtime::Socket,
};

/// The most input that is read after a handshake has failed.
const MAX_DISCARDED: u64 = 64 * 1024;

/// The protocols to offer by ALPN, the best first. A configuration that names its own keeps them,
/// except for an `h2` that would not be spoken.
pub(crate) type Alpn = &'static [&'static [u8]];

/// Starts TLS on `socket`, trusting the system's roots unless `config` is given. The certificate
/// must name `host`, and errors name `target`.
pub(super) async fn connect(
    config: Option<&TlsClientConfig>,
    alpn: Alpn,
    host: String,
    target: impl fmt::Display,
    socket: Box<dyn Socket>,
) -> Result<(Box<dyn Socket>, bool), LinkError> {
    let mut config = config.cloned().map_or_else(TlsClientConfig::system_roots, Ok)?;
    if let Some(protocols) = to_offer(&config.0.alpn_protocols, alpn) {
        Arc::make_mut(&mut config.0).alpn_protocols = protocols;
    }
    let name = ServerName::try_from(host).map_err(|_| {
        LinkError::invalid(format_args!("no certificate can name the host of {target}"))
    })?;
    match TlsConnector::from(config.0).connect(name, socket).await {
        Ok(stream) => {
            let chose_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
            Ok((Box::new(stream), chose_http2))
        }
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

/// In TLS 1.3 a client's handshake ends before the server has judged its certificate, so a refusal
/// comes as the error of a later read.
pub(super) fn late_refusal(target: impl fmt::Display, error: &io::Error) -> Option<LinkError> {
    use AlertDescription::*;
    let rustls::Error::AlertReceived(alert) = error.get_ref()?.downcast_ref()? else { return None };
    let is_about_certificate = matches!(
        alert,
        CertificateRequired
            | BadCertificate
            | UnsupportedCertificate
            | CertificateRevoked
            | CertificateExpired
            | CertificateUnknown
            | UnknownCA
            | DecryptError
            | AccessDenied
    );
    let message = format_args!("the TLS handshake with {target} failed: {error}");
    is_about_certificate.then(|| LinkError::new(LinkErrorKind::Protocol, message))
}

pub(super) fn offering(mut config: TlsServerConfig, alpn: Alpn) -> TlsServerConfig {
    if let Some(protocols) = to_offer(&config.0.alpn_protocols, alpn) {
        Arc::make_mut(&mut config.0).alpn_protocols = protocols;
    }
    config
}

/// What to offer in place of `named`, if that is anything else.
fn to_offer(named: &[Vec<u8>], alpn: Alpn) -> Option<Vec<Vec<u8>>> {
    let is_spoken = |name: &&Vec<u8>| *name != b"h2" || alpn.contains(&name.as_slice());
    let offered: Vec<_> = match named {
        [] => alpn.iter().map(|name| name.to_vec()).collect(),
        _ => named.iter().filter(is_spoken).cloned().collect(),
    };
    (offered != named).then_some(offered)
}

/// The caller limits the time.
pub(super) async fn accept(
    config: &TlsServerConfig,
    socket: Box<dyn Socket>,
) -> io::Result<Box<dyn Socket>> {
    match TlsAcceptor::from(config.0.clone()).accept(socket).into_fallible().await {
        Ok(stream) => Ok(Box::new(stream)),
        Err((error, mut socket)) => {
            // A client may be sending already. Dropping a socket with unread input resets it, and
            // the client might never see the alert that says why it was turned away.
            if socket.close().await.is_ok() {
                let _ = copy(socket.take(MAX_DISCARDED), &mut sink()).await;
            }
            Err(error)
        }
    }
}
