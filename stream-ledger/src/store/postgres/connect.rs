//! Reaches one of a URL's hosts. The driver times only the TCP handshake, so a host that accepts
//! and then stays silent would keep the others from being tried. Here each address is timed by
//! itself, up to the end of the login, as libpq does it.

use std::{net::IpAddr, path::Path, sync::Arc, time::Duration};

use ilp_stream_tokio::{rng, sans_io::rand_core::Rng};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_postgres::{
    Client, Connection, Socket,
    config::{LoadBalanceHosts, SslMode},
    tls::MakeTlsConnect,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Target, target::Host, within};
use crate::{Error, store::CALL_TIMEOUT};

/// The time that an address gets while there are others to try, unless the URL gives one.
const TURN: Duration = Duration::from_millis(2500);

type Stream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;

pub(super) async fn connect(
    target: &Target,
    tls: &MakeRustlsConnect,
) -> Result<(Client, Connection<Socket, Stream>), Error> {
    let mut hosts: Vec<_> = target.hosts.iter().collect();
    let is_random = target.config.get_load_balance_hosts() == LoadBalanceHosts::Random;
    shuffle_if(is_random, &mut hosts);
    let limit = |is_last| {
        let default = if is_last { CALL_TIMEOUT } else { TURN };
        target.config.get_connect_timeout().copied().unwrap_or(default)
    };
    let mut failure = Error::timed_out();
    for (at, host) in hosts.iter().enumerate() {
        let is_last_host = at + 1 == hosts.len();
        let mut addresses = match within(limit(is_last_host), resolve(host)).await {
            Ok(addresses) => addresses,
            Err(error) => {
                failure = error;
                continue;
            }
        };
        shuffle_if(is_random, &mut addresses);
        for (at, address) in addresses.iter().enumerate() {
            let mut config = target.config.clone();
            config.host(&host.name).port(host.port);
            if let Some(address) = *address {
                config.hostaddr(address);
            }
            let is_last = is_last_host && at + 1 == addresses.len();
            match within(limit(is_last), config.connect(tls.clone())).await {
                Ok(connected) => return Ok(connected),
                Err(error) => failure = error,
            }
        }
    }
    Err(failure)
}

/// `None` stands for a Unix socket.
async fn resolve(host: &Host) -> Result<Vec<Option<IpAddr>>, Error> {
    if host.address.is_some() || host.is_socket() {
        return Ok(vec![host.address]);
    }
    let found = tokio::net::lookup_host((&*host.name, host.port)).await;
    let found =
        found.map_err(|error| Error::failed(format_args!("cannot find the host: {error}")))?;
    Ok(found.map(|address| Some(address.ip())).collect())
}

fn shuffle_if<T>(is_random: bool, items: &mut [T]) {
    if is_random {
        items.sort_by_cached_key(|_| rng().next_u32());
    }
}

/// Whenever TLS is used, it verifies the certificate and the host name.
pub(super) fn tls(target: &Target) -> Result<MakeRustlsConnect, Error> {
    let is_used = target.config.get_ssl_mode() != SslMode::Disable;
    let mut roots = RootCertStore::empty();
    if is_used {
        roots.add_parsable_certificates(match &target.root_file {
            None => rustls_native_certs::load_native_certs().certs,
            Some(path) => certificates(path)?,
        });
        if roots.is_empty() {
            return Err(Error::refused(
                "no certificate authority is trusted; name a PEM file with sslrootcert",
            ));
        }
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(Error::refused)?
        .with_root_certificates(roots);
    let mut config = match target.identity.as_ref().filter(|_| is_used) {
        None => builder.with_no_client_auth(),
        Some((certificate, key)) => {
            let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
            builder.with_client_auth_cert(certificates(certificate)?, key).map_err(|error| {
                Error::refused(format_args!("cannot use sslcert with sslkey: {error}"))
            })?
        }
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    all.map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, error: rustls::pki_types::pem::Error) -> Error {
    Error::refused(format_args!("cannot read {}: {error}", path.display()))
}
