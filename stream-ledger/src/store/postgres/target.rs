//! A `postgres://` URL, read as libpq reads it.
//!
//! The driver's own parser adds a `host` or `port` parameter to those before the path, where libpq
//! replaces them, and knows no TLS files. So it gets only the other parts.

use std::{collections::BTreeMap, fmt, net::IpAddr, path::PathBuf};

use percent_encoding::percent_decode_str;
use tokio_postgres::{
    Config,
    config::{SslMode, TargetSessionAttrs},
};

use crate::Error;

/// The parameters that are read here.
const OURS: [&str; 7] = ["host", "hostaddr", "port", "sslmode", "sslrootcert", "sslcert", "sslkey"];
const DEFAULT_PORT: u16 = 5432;

/// A database to connect to. It has no `Debug`, and displays without user and password.
#[derive(Clone)]
pub(crate) struct Target {
    /// All but the hosts.
    pub(super) config: Config,
    pub(super) hosts: Vec<Host>,
    /// The authorities to trust, in place of the system's.
    pub(super) root_file: Option<PathBuf>,
    /// The files of our certificate and of its key.
    pub(super) identity: Option<(PathBuf, PathBuf)>,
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
        if base.matches('@').count() > 1 || query.contains('@') {
            return Err(malformed());
        }
        let (login, place) = base.split_at(base.find('@').map_or(0, |at| at + 1));
        let (authority, database) = place.split_once('/').unwrap_or((place, ""));
        // Errors show hosts, databases and files, so a mistyped separator must not put a password there.
        if place.contains('=') || database.contains(':') || query.split('&').any(has_run_on) {
            return Err(malformed());
        }
        let (mut ours, mut rest) = (read_authority(authority)?, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=').filter(|(name, _)| OURS.contains(name)) {
                Some((name, value)) => drop(ours.insert(name, decode(value))),
                None => rest.push(parameter),
            }
        }
        let get = |name| ours.get(name).map(String::as_str).filter(|value| !value.is_empty());
        let url = format!("postgres://{login}/{database}?{}", rest.join("&"));
        let mut target = Self {
            config: url.parse().map_err(|_| malformed())?,
            hosts: hosts(get("host"), get("hostaddr"), get("port"))?,
            root_file: get("sslrootcert").filter(|path| *path != "system").map(PathBuf::from),
            identity: match (get("sslcert"), get("sslkey")) {
                (None, Some(_)) => return Err(Error::invalid("sslkey needs an sslcert")),
                (file, key) => file.map(|file| (file.into(), key.unwrap_or(file).into())),
            },
        };
        let is_optional = get("sslrootcert").or(get("sslcert")).is_none()
            && target.hosts.iter().all(Host::is_local);
        let config = &mut target.config;
        // After a failover the first of several hosts may be a standby, which books nothing.
        if target.hosts.len() > 1 && !rest.iter().any(|it| it.starts_with("target_session_attrs="))
        {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        config.ssl_mode(match get("sslmode").unwrap_or("prefer") {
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
            config.application_name("ilp-stream");
        }
        Ok(target)
    }
}

/// Whether a parameter's value has swallowed the next parameter.
fn has_run_on(parameter: &str) -> bool {
    match parameter.split_once('=') {
        Some(("password", _)) | None => false,
        Some(("options", value)) => value.to_lowercase().contains("password="),
        Some((_, value)) => value.contains('='),
    }
}

/// Turns `a:1,[::1]` into the parameters `host` and `port`, each a list with commas.
fn read_authority(authority: &str) -> Result<BTreeMap<&str, String>, Error> {
    let (mut names, mut ports) = (Vec::new(), Vec::new());
    for host in authority.split(',') {
        let (name, port) = match host.strip_prefix('[').map(|rest| rest.split_once(']')) {
            None => host.split_once(':').unwrap_or((host, "")),
            Some(Some((name, ""))) => (name, ""),
            Some(Some((name, port))) => (name, port.strip_prefix(':').ok_or_else(malformed)?),
            Some(None) => return Err(malformed()),
        };
        names.push(name);
        ports.push(port);
    }
    Ok([("host", decode(&names.join(","))), ("port", decode(&ports.join(",")))].into())
}

/// Pairs the three lists. One port stands for every host's.
fn hosts(
    names: Option<&str>,
    addresses: Option<&str>,
    ports: Option<&str>,
) -> Result<Vec<Host>, Error> {
    let [names, addresses, ports] = [names.or(addresses), addresses, ports]
        .map(|list| list.map_or(Vec::new(), |list| list.split(',').collect()));
    if names.is_empty() || names.contains(&"") {
        return Err(Error::invalid("the PostgreSQL URL names no host"));
    }
    if ![0, names.len()].contains(&addresses.len()) || ![0, 1, names.len()].contains(&ports.len()) {
        return Err(Error::invalid("the PostgreSQL URL needs one port and hostaddr for each host"));
    }
    let host = |(at, name): (usize, &&str)| {
        let port = ports.get(at).or(ports.first()).filter(|port| !port.is_empty());
        Some(Host {
            name: (*name).into(),
            address: addresses.get(at).map(|address| address.parse()).transpose().ok()?,
            port: port.map_or(Ok(DEFAULT_PORT), |port| port.parse()).ok()?,
        })
    };
    names.iter().enumerate().map(host).collect::<Option<_>>().ok_or_else(malformed)
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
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
