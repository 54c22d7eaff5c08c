//! Reaches one of a URL's hosts. Each address is timed by itself, up to the end of the login, as
//! libpq does it. So a host that accepts and then stays silent keeps no other from being tried.

use std::{
    net::IpAddr,
    path::Path,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use ilp_stream_tokio::{rng, sans_io::rand_core::Rng};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_postgres::{
    config::{LoadBalanceHosts, SslMode, TargetSessionAttrs},
    error::SqlState,
    tls::MakeTlsConnect,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Session, Target, socket::Socket, target::Host, within};
use crate::{
    Error, ErrorKind,
    store::{CALL_TIMEOUT, Opening},
};

/// The time that an address gets while there are others to try, unless the URL gives one.
const TURN: Duration = Duration::from_millis(2500);

/// A user's name that is longer may be a name and a password with no colon between them.
const MAX_SHOWN_USER_LEN: usize = 4;

pub(super) async fn connect(
    target: &Target,
    tls: &MakeRustlsConnect,
    opening: Opening,
) -> Result<Session, Error> {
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
            let is_last = is_last_host && at + 1 == addresses.len();
            match within(limit(is_last), log_in(target, host, *address, tls, opening)).await {
                Ok(connected) => return Ok(connected),
                Err(error) => failure = error,
            }
        }
    }
    let user = target.config.get_user().filter(|user| user.len() > MAX_SHOWN_USER_LEN);
    // The server's own errors quote the name.
    Err(match user {
        Some(user) if failure.kind() != ErrorKind::Missing => failure.without(user),
        _ => failure,
    })
}

async fn log_in(
    target: &Target,
    host: &Host,
    address: Option<IpAddr>,
    tls: &MakeRustlsConnect,
    opening: Opening,
) -> Result<Session, Error> {
    let config = &target.config;
    let socket = Socket::connect(host, address, config).await;
    let socket = socket
        .map_err(|error| Error::failed(format_args!("cannot connect: {error}")).because(error))?;
    let tls = MakeTlsConnect::<Socket>::make_tls_connect(&mut tls.clone(), &host.name);
    let is_logged_in = socket.is_logged_in.clone();
    let (client, connection) = match config.connect_raw(socket, tls.map_err(Error::refused)?).await
    {
        Err(error)
            if opening != Opening::New && error.code() == Some(&SqlState::INVALID_CATALOG_NAME) =>
        {
            return Err(Error::missing(target));
        }
        other => other?,
    };
    is_logged_in.store(true, Relaxed);
    let session = Session::new(client, connection);
    let (read_only, otherwise) = match config.get_target_session_attrs() {
        TargetSessionAttrs::ReadWrite => ("off", "the database does not allow writes"),
        TargetSessionAttrs::ReadOnly => ("on", "the database is not read-only"),
        _ => return Ok(session),
    };
    let row = session.client.query_typed_one("SHOW transaction_read_only", &[]).await?;
    if row.try_get::<_, &str>(0)? == read_only {
        Ok(session)
    } else {
        Err(Error::failed(otherwise))
    }
}

/// `None` stands for a Unix socket.
async fn resolve(host: &Host) -> Result<Vec<Option<IpAddr>>, Error> {
    if host.address.is_some() || host.is_socket() {
        return Ok(vec![host.address]);
    }
    let found = tokio::net::lookup_host((&*host.name, host.port)).await;
    let found = found.map_err(|error| {
        Error::failed(format_args!("cannot find the host: {error}")).because(error)
    })?;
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
        .with_protocol_versions(&target.tls_versions)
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
    config.enable_sni = target.sends_name;
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    all.map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, error: rustls::pki_types::pem::Error) -> Error {
    Error::refused(format_args!("cannot read {}: {error}", path.display())).because(error)
}
