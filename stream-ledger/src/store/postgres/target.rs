//! A `postgres://` URL, read as libpq reads it.
//!
//! The driver's parser reads it, apart from the parameters that the driver lacks or reads otherwise.
//! It would add a `host` or `port` to those before the path, for example, where libpq replaces them.

use std::{collections::BTreeMap, fmt, net::IpAddr, path::PathBuf, time::Duration};

use percent_encoding::percent_decode_str;
use rustls::{
    SupportedProtocolVersion,
    version::{TLS12, TLS13},
};
use tokio_postgres::{
    Config,
    config::{self, SslMode},
};

use crate::Error;

/// Parameters that make no difference to a client with UTF-8, no GSSAPI and no compression.
const IDLE: &str = "client_encoding gssdelegation gsslib krbsrvname sslcompression";
/// Parameters that are refused by name, since to pass over one could weaken or misdirect a login.
const UNSUPPORTED: &str = "gssencmode passfile replication require_auth requirepeer service \
                           sslcertmode sslcrl sslcrldir sslpassword";

/// A database to connect to. It has no `Debug`, and displays without user and password.
#[derive(Clone)]
pub(crate) struct Target {
    /// Its own hosts are not used.
    pub(super) config: Config,
    pub(super) hosts: Vec<Host>,
    /// The authorities to trust, in place of the system's.
    pub(super) root_file: Option<PathBuf>,
    /// The files of our certificate and of its key.
    pub(super) identity: Option<(PathBuf, PathBuf)>,
    pub(super) tls_versions: Vec<&'static SupportedProtocolVersion>,
    /// Whether TLS tells the server the host's name.
    pub(super) sends_name: bool,
}

#[derive(Clone)]
pub(super) struct Host {
    /// A name, an IP address, or the folder of a Unix socket.
    pub(super) name: String,
    /// Where to connect without looking the name up.
    pub(super) address: Option<IpAddr>,
    pub(super) port: u16,
}

impl Host {
    pub(super) fn is_socket(&self) -> bool {
        cfg!(unix) && self.name.starts_with('/')
    }

    fn is_local(&self) -> bool {
        let is_loopback = self.name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        (is_loopback || self.is_socket() || self.name == "localhost")
            && self.address.is_none_or(|address| address.is_loopback())
    }
}

impl Target {
    /// Reads what follows `postgres://`.
    pub(in crate::store) fn parse(url: &str) -> Result<Self, Error> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let place = base.split_once('@').map_or(base, |(_, place)| place);
        let database = place.split_once('/').map_or("", |(_, database)| database);
        // Errors show hosts, databases and files, so a mistyped separator must not put a password there.
        let is_mistyped =
            place.contains(['@', '=']) || database.contains(':') || query.contains('@');
        if is_mistyped || query.split('&').any(has_run_on) {
            return Err(malformed());
        }
        let mut parameters = read_parameters(query)?;
        let mut take = |name| parameters.remove(name).filter(|value| !value.is_empty());
        let lists = ["host", "hostaddr", "port"].into_iter().filter_map(|name| {
            let list = take(name)?.replace("%2C", ",").replace("%2c", ",");
            Some(format!("{name}={}", list.replace(',', &format!("&{name}="))))
        });
        let lists = read("", lists)?;
        let mut text = |name| take(name).map(|it| percent_decode_str(it).decode_utf8_lossy());
        let [mode, root, certificate, key, sni] =
            ["sslmode", "sslrootcert", "sslcert", "sslkey", "sslsni"].map(&mut text);
        let [oldest, newest] =
            ["ssl_min_protocol_version", "ssl_max_protocol_version"].map(&mut text);
        let [name, user_timeout] = ["fallback_application_name", "tcp_user_timeout"].map(&mut text);
        let mut config = read(base, parameters.iter().map(|(name, it)| format!("{name}={it}")))?;

        let hosts = hosts(&config, &lists)?;
        // After a failover the first of several hosts may be a standby, which books nothing.
        if hosts.len() > 1 && !parameters.contains_key("target_session_attrs") {
            config.target_session_attrs(config::TargetSessionAttrs::ReadWrite);
        }
        let is_optional =
            root.is_none() && certificate.is_none() && hosts.iter().all(Host::is_local);
        config.ssl_mode(match mode.as_deref().unwrap_or("prefer") {
            "disable" => SslMode::Disable,
            "allow" | "prefer" if is_optional => SslMode::Disable,
            "allow" | "prefer" | "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => {
                return Err(Error::invalid(
                    "sslmode must be disable, prefer, require or verify-full",
                ));
            }
        });
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name(name.as_deref().unwrap_or("ilp-stream"));
        }
        if let Some(millis) = user_timeout {
            config
                .tcp_user_timeout(Duration::from_millis(millis.parse().map_err(|_| malformed())?));
        }
        let allowed = oldest.as_deref().unwrap_or("")..=newest.as_deref().unwrap_or("TLSv1.3");
        let versions = [("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)].into_iter();
        Ok(Self {
            config,
            hosts,
            root_file: root.filter(|path| path != "system").map(|path| (*path).into()),
            identity: match (certificate.as_deref(), key.as_deref()) {
                (None, Some(_)) => return Err(Error::invalid("sslkey needs an sslcert")),
                (file, key) => file.map(|file| (file.into(), key.unwrap_or(file).into())),
            },
            tls_versions: versions.filter(|it| allowed.contains(&it.0)).map(|it| it.1).collect(),
            sends_name: sni.as_deref() != Some("0"),
        })
    }
}

/// The last value of each parameter, still percent-encoded, with libpq's other spellings replaced.
fn read_parameters(query: &str) -> Result<BTreeMap<&str, &str>, Error> {
    let mut parameters = BTreeMap::new();
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let (name, value) = match parameter.split_once('=').ok_or_else(malformed)? {
            ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
            ("keepalives_count", count) => ("keepalives_retries", count),
            (name @ "target_session_attrs", "primary") => (name, "read-write"),
            (name @ "target_session_attrs", "standby") => (name, "read-only"),
            (name @ "target_session_attrs", "prefer-standby") => (name, "any"),
            ("gssencmode", "disable" | "prefer")
            | ("sslcertmode", "allow")
            | ("requiressl", "0") => continue,
            (name, _) if IDLE.split(' ').any(|it| it == name) => continue,
            (name, _) if UNSUPPORTED.split(' ').any(|it| it == name) => {
                return Err(Error::invalid(format_args!("the URL's `{name}` is not supported")));
            }
            other => other,
        };
        parameters.insert(name, value);
    }
    Ok(parameters)
}

fn read(base: &str, parameters: impl Iterator<Item = String>) -> Result<Config, Error> {
    let url = format!("postgres://{base}?{}", Vec::from_iter(parameters).join("&"));
    url.parse().map_err(|_| malformed())
}

/// Whether a parameter's value has swallowed the next parameter.
fn has_run_on(parameter: &str) -> bool {
    match parameter.split_once('=') {
        Some(("password", _)) | None => false,
        Some(("options", value)) => value.to_lowercase().contains("password="),
        Some((_, value)) => value.contains('='),
    }
}

/// Pairs the three lists, of which those in `parameters` replace those before the path. One port
/// stands for every host's.
fn hosts(url: &Config, parameters: &Config) -> Result<Vec<Host>, Error> {
    let names = if parameters.get_hosts().is_empty() { url } else { parameters }.get_hosts();
    let ports = if parameters.get_ports().is_empty() { url } else { parameters }.get_ports();
    let addresses = parameters.get_hostaddrs();
    let host = |at: usize| {
        let address = addresses.get(at).copied();
        let name = match names.get(at) {
            Some(config::Host::Tcp(name)) if !name.is_empty() => name.clone(),
            #[cfg(unix)]
            Some(config::Host::Unix(folder)) => folder.display().to_string(),
            _ => address?.to_string(),
        };
        Some(Host { name, address, port: *ports.get(at).or(ports.first()).unwrap_or(&5432) })
    };
    let count = if names.is_empty() { addresses.len().max(1) } else { names.len() };
    if ![0, count].contains(&addresses.len()) || ![0, 1, count].contains(&ports.len()) {
        return Err(Error::invalid("the PostgreSQL URL needs one port and hostaddr for each host"));
    }
    let hosts = (0..count).map(host).collect::<Option<_>>();
    hosts.ok_or_else(|| Error::invalid("the PostgreSQL URL names no host"))
}

/// The driver's own message may quote a piece of the password.
fn malformed() -> Error {
    Error::invalid(
        "the PostgreSQL URL is malformed or has an unknown parameter; \
         percent-encode any @, ?, /, : or = within its parts",
    )
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("postgres://")?;
        if let Some(host) = self.hosts.first().filter(|host| !host.is_socket()) {
            write!(f, "{}:{}", host.name, host.port)?;
        }
        write!(f, "/{}", self.config.get_dbname().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::TargetSessionAttrs;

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
    fn hosts_and_ports_are_read_as_libpq_reads_them() {
        for (url, expected) in [
            ("db/books", "db:5432"),
            ("db/books?port=6000", "db:6000"),
            ("db:1/books?port=6000", "db:6000"),
            ("a,b/books?port=6000", "a:6000 b:6000"),
            ("a,b/books?port=1%2C2", "a:1 b:2"),
            ("a:1,b,[::1]:3,[::2]", "a:1 b:5432 ::1:3 ::2:5432"),
            ("a:1/books?host=b", "b:1"),
            ("/books?host=/run/postgresql&port=7", "/run/postgresql:7"),
            ("%2Frun%2Fpostgresql/books", "/run/postgresql:5432"),
            ("/books?hostaddr=192.0.2.1", "192.0.2.1:5432"),
        ] {
            let hosts = Target::parse(url).unwrap().hosts;
            let hosts: Vec<_> = hosts.iter().map(|it| format!("{}:{}", it.name, it.port)).collect();
            assert_eq!(hosts.join(" "), expected, "{url}");
        }
        for url in ["/books", "a,b?port=1,2,3", "a,b?hostaddr=::1", "[::1", "a?sslkey=k", "a:0x"] {
            assert!(Target::parse(url).is_err(), "{url}");
        }
    }

    #[test]
    fn of_several_hosts_one_that_writes_is_chosen_unless_the_url_says_otherwise() {
        for (url, expected) in [
            ("a/books", TargetSessionAttrs::Any),
            ("a,b/books", TargetSessionAttrs::ReadWrite),
            ("a,b/books?target_session_attrs=any", TargetSessionAttrs::Any),
        ] {
            let chosen = Target::parse(url).unwrap().config.get_target_session_attrs();
            assert_eq!(chosen, expected, "{url}");
        }
    }

    #[test]
    fn libpqs_other_parameters_are_obeyed_or_refused_by_name() {
        let Target { config, tls_versions, sends_name, .. } = Target::parse(
            "localhost/books?ssl=true&sslsni=0&ssl_min_protocol_version=TLSv1.3&gssencmode=disable\
             &client_encoding=UTF8&keepalives_count=3&tcp_user_timeout=1500\
             &fallback_application_name=a%20b&target_session_attrs=primary",
        )
        .unwrap();
        assert_eq!((config.get_ssl_mode(), sends_name), (SslMode::Require, false));
        assert_eq!((tls_versions, config.get_keepalives_retries()), (vec![&TLS13], Some(3)));
        assert_eq!(config.get_tcp_user_timeout(), Some(&Duration::from_millis(1500)));
        assert_eq!(config.get_application_name(), Some("a b"));
        assert_eq!(config.get_target_session_attrs(), TargetSessionAttrs::ReadWrite);
        for name in ["gssencmode", "sslcrl", "require_auth"] {
            let refusal = Target::parse(&format!("db/books?{name}=require")).err().unwrap();
            assert!(refusal.to_string().contains(name), "{refusal}");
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
            "me@db/books&password=hunter2",
            "me@db/books password=hunter2",
            "me@db;password=hunter2/books",
            "me@db/books?host=db,password=hunter2",
            "db/me:hunter2",
        ] {
            let shown = Target::parse(url)
                .map_or_else(|error| error.to_string(), |target| target.to_string());
            assert!(!shown.contains("hunter"), "{shown}");
        }
    }
}
