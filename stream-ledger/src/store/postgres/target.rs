//! A `postgres://` URL, and the TLS that it asks for.

use std::{fmt, net::IpAddr, path::PathBuf, sync::Arc};

use ilp_stream_tokio::tls::rustls::{
    self, ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use percent_encoding::percent_decode_str;
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::ledger::store::{CALL_TIMEOUT, StoreError};

/// The driver's own message may quote a piece of the password.
const MALFORMED: &str = "the PostgreSQL URL is malformed or has an unknown parameter; \
                         percent-encode any @, ? or / in its user name and password";

/// A database to connect to. It has no `Debug`, and displays without user and password.
#[derive(Clone)]
pub(crate) struct Target {
    pub(super) config: Config,
    /// The authorities to trust, in place of the system's.
    root_file: Option<PathBuf>,
}

impl Target {
    /// Reads what follows `postgres://`.
    pub(crate) fn parse(url: &str) -> Result<Self, String> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        if base.matches('@').count() > 1 || query.contains('@') {
            return Err(MALFORMED.into());
        }
        // The driver knows neither `sslrootcert` nor the verifying modes.
        let (mut mode, mut root_file, mut rest) = ("prefer", None, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("sslmode", value)) => mode = value,
                Some(("sslrootcert", value)) => root_file = Some(percent_decode_str(value)),
                _ => rest.push(parameter),
            }
        }
        let url = format!("postgres://{base}?{}", rest.join("&"));
        let mut config: Config = url.parse().map_err(|_| MALFORMED)?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err("the PostgreSQL URL names no host".into());
        }
        config.ssl_mode(match mode {
            "disable" => SslMode::Disable,
            "allow" | "prefer" if root_file.is_none() && is_local(&config) => SslMode::Disable,
            "allow" | "prefer" | "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => return Err("sslmode must be disable, prefer, require or verify-full".into()),
        });
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("ilp-stream");
        }
        if config.get_connect_timeout().is_none() {
            // Leaves time to try a second host.
            config.connect_timeout(CALL_TIMEOUT / 3);
        }
        let root_file = root_file.map(|path| path.decode_utf8_lossy().into_owned());
        Ok(Self { config, root_file: root_file.filter(|path| path != "system").map(PathBuf::from) })
    }

    /// Whenever TLS is used, it verifies the certificate and the host name.
    pub(super) fn tls(&self) -> Result<MakeRustlsConnect, StoreError> {
        let mut roots = RootCertStore::empty();
        if self.config.get_ssl_mode() != SslMode::Disable {
            roots.add_parsable_certificates(match &self.root_file {
                None => rustls_native_certs::load_native_certs().certs,
                Some(path) => CertificateDer::pem_file_iter(path)
                    .and_then(Iterator::collect)
                    .map_err(|error| {
                        StoreError::Refused(format!("cannot read {}: {error}", path.display()))
                    })?,
            });
            if roots.is_empty() {
                return Err(StoreError::Refused(
                    "no certificate authority is trusted; name a PEM file with sslrootcert".into(),
                ));
            }
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| StoreError::Refused(error.to_string()))?;
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

fn is_local(config: &Config) -> bool {
    let is_loopback = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_loopback)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("postgres://")?;
        if let Some(Host::Tcp(host)) = self.config.get_hosts().first() {
            write!(f, "{host}:{}", self.config.get_ports().first().unwrap_or(&5432))?;
        }
        write!(f, "/{}", self.config.get_dbname().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_beyond_loopback_unless_turned_off() {
        for (url, expected) in [
            ("me@db.example/books", SslMode::Require),
            ("me@db.example/books?sslmode=prefer", SslMode::Require),
            ("me@localhost,db.example/books", SslMode::Require),
            ("me@localhost/books?hostaddr=192.0.2.1", SslMode::Require),
            ("me@localhost/books?sslmode=verify-full", SslMode::Require),
            ("me@localhost/books?sslrootcert=ca.pem", SslMode::Require),
            ("me@db.example/books?sslmode=disable", SslMode::Disable),
            ("me@[::1]:5433/books", SslMode::Disable),
        ] {
            assert_eq!(Target::parse(url).unwrap().config.get_ssl_mode(), expected, "{url}");
        }
    }

    #[test]
    fn no_part_of_a_password_is_shown() {
        for url in [
            "me:hunter2@db/books",
            "me@db/books?password=hunter2",
            "me:a@hunter2@db/books",
            "me:a?hunter2=b@db/books",
            "me:a/hunter2@db/books",
            "me:hunter2/books",
            "me@db/books?password=a&hunter2=b",
        ] {
            let shown = Target::parse(url).map_or_else(|error| error, |target| target.to_string());
            assert!(!shown.contains("hunter"), "{shown}");
        }
    }
}
