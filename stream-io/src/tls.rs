//! TLS settings for `https` and `btp+wss`, on rustls with the aws-lc-rs provider.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

/// The version of rustls whose configurations these types wrap. It follows rustls's releases, so
/// it and the `From` conversions are outside this crate's promise of stability.
pub use rustls;
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    client::Resumption,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
    sign::{CertifiedKey, SingleCertAndKey},
};

use crate::error::LinkError;

/// Whom a client trusts. Certificates and host names are always verified.
///
/// For another provider, convert a [`ClientConfig`] with `From`.
#[derive(Clone)]
pub struct TlsClientConfig(pub(crate) Arc<ClientConfig>);

impl TlsClientConfig {
    /// Trusts the system's roots, as every link does by default. The first call that succeeds
    /// reads them from disk, honouring `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if the system has no root
    /// certificates.
    pub fn system_roots() -> Result<Self, LinkError> {
        static LOADED: OnceLock<TlsClientConfig> = OnceLock::new();
        if let Some(config) = LOADED.get() {
            return Ok(config.clone());
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if roots.is_empty() {
            return Err(LinkError::invalid(
                "no certificate can be trusted: this system has no root certificates",
            ));
        }
        let config = Self::trusting(roots)?;
        Ok(LOADED.get_or_init(|| config).clone())
    }

    /// Trusts only the certificate authorities in `pem`.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if `pem` has no certificate, or
    /// one that cannot be used.
    pub fn from_ca_pem(pem: impl AsRef<[u8]>) -> Result<Self, LinkError> {
        Self::trusting(authorities(pem.as_ref())?)
    }

    /// Shows a client certificate to servers that ask for one: a chain, leaf first, and the leaf's
    /// private key.
    ///
    /// # Errors
    ///
    /// Those of [`TlsServerConfig::from_pem`].
    pub fn with_certificate_pem(
        mut self,
        chain: impl AsRef<[u8]>,
        key: impl AsRef<[u8]>,
    ) -> Result<Self, LinkError> {
        let (chain, key) = (certificates(chain.as_ref())?, private_key(key.as_ref())?);
        let certified = CertifiedKey::from_der(chain, key, self.0.crypto_provider());
        let config = Arc::make_mut(&mut self.0);
        config.client_auth_cert_resolver =
            Arc::new(SingleCertAndKey::from(certified.map_err(unusable)?));
        // A session belongs to the identity that began it.
        config.resumption = Resumption::default();
        Ok(self)
    }

    fn trusting(roots: RootCertStore) -> Result<Self, LinkError> {
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?;
        Ok(builder.with_root_certificates(roots).with_no_client_auth().into())
    }
}

/// A listener's certificate and key.
///
/// For renewal without a restart, convert a [`ServerConfig`] with `From`.
#[derive(Clone)]
pub struct TlsServerConfig(pub(crate) Arc<ServerConfig>);

impl TlsServerConfig {
    /// From a certificate chain, leaf first, and the leaf's private key.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if either is not in PEM form,
    /// or they cannot be used together.
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<Self, LinkError> {
        Self::new(chain.as_ref(), key.as_ref(), WebPkiClientVerifier::no_client_auth())
    }

    /// As [`from_pem`](Self::from_pem), for clients that show a certificate from one of the
    /// authorities in `client_ca`. Any other fails the handshake.
    ///
    /// # Errors
    ///
    /// Those of [`from_pem`](Self::from_pem) and of [`TlsClientConfig::from_ca_pem`].
    pub fn from_pem_with_client_ca(
        chain: impl AsRef<[u8]>,
        key: impl AsRef<[u8]>,
        client_ca: impl AsRef<[u8]>,
    ) -> Result<Self, LinkError> {
        let roots = Arc::new(authorities(client_ca.as_ref())?);
        let clients = WebPkiClientVerifier::builder_with_provider(roots, provider()).build();
        Self::new(chain.as_ref(), key.as_ref(), clients.map_err(unusable)?)
    }

    fn new(
        chain: &[u8],
        key: &[u8],
        clients: Arc<dyn ClientCertVerifier>,
    ) -> Result<Self, LinkError> {
        let (chain, key) = (certificates(chain)?, private_key(key)?);
        let builder = ServerConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?;
        let builder = builder.with_client_cert_verifier(clients);
        Ok(builder.with_single_cert(chain, key).map_err(unusable)?.into())
    }
}

macro_rules! wraps {
    ($wrapper:ident, $config:ident) => {
        /// An HTTP link fills in the ALPN protocols unless the configuration names its own. Whatever
        /// speaks only HTTP/1.1, as BTP and SPSP do, leaves `h2` out of them.
        impl From<Arc<$config>> for $wrapper {
            fn from(config: Arc<$config>) -> Self {
                Self(config)
            }
        }

        impl From<$config> for $wrapper {
            fn from(config: $config) -> Self {
                Self(Arc::new(config))
            }
        }

        impl fmt::Debug for $wrapper {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($wrapper)).finish_non_exhaustive()
            }
        }
    };
}

wraps!(TlsClientConfig, ClientConfig);
wraps!(TlsServerConfig, ServerConfig);

/// Named here, since the process-wide default panics when an application links two providers.
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, LinkError> {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    let certificates = certificates.ok().filter(|certificates| !certificates.is_empty());
    certificates.ok_or_else(|| LinkError::invalid("the TLS certificate is not in PEM form"))
}

fn authorities(pem: &[u8]) -> Result<RootCertStore, LinkError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(pem)? {
        roots.add(certificate).map_err(unusable)?;
    }
    Ok(roots)
}

fn private_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, LinkError> {
    // The parser's error may quote a line of the key.
    PrivateKeyDer::from_pem_slice(pem)
        .map_err(|_| LinkError::invalid("the TLS key is not a private key in PEM form"))
}

fn unusable(error: impl std::error::Error + Send + Sync + 'static) -> LinkError {
    LinkError::invalid(format_args!("the TLS certificate or key cannot be used: {error}"))
        .caused_by(error)
}
