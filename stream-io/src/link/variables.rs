//! A link's settings as text, which the environment and the command line share.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fmt::{self, Display},
    net::{Ipv4Addr, SocketAddr},
    str::FromStr,
    time::Duration,
};

use ilpv4_packet::ildcp::Account;

use super::{LinkConfig, LinkError};
#[cfg(feature = "tls")]
use crate::tls::{TlsClientConfig, TlsServerConfig};

/// Where moneyd, the usual local connector, listens.
const DEFAULT_URL: &str = "btp+ws://localhost:7768";
const PREFIX: &str = "ILP_STREAM_";

/// The variables that choose a link. An empty one counts as unset. An error names the variable, and
/// never its value.
///
/// | Variable | Sets |
/// |---|---|
/// | `ILP_STREAM_LINK` | The URL |
/// | `ILP_STREAM_TOKEN` | [`token`](LinkConfig::token) |
/// | `ILP_STREAM_JWT_SECRET` | [`jwt_secret`](LinkConfig::jwt_secret) |
/// | `ILP_STREAM_JWT_SUBJECT` | [`jwt_subject`](LinkConfig::jwt_subject) |
/// | `ILP_STREAM_ALLOW_CLEARTEXT` | [`allow_cleartext`](LinkConfig::allow_cleartext), if it is `1` or `true` and not `0` or `false` |
/// | `ILP_STREAM_HTTP_VERSION` | [`http_version`](LinkConfig::http_version), as `auto`, `1.1` or `2` |
/// | `ILP_STREAM_LISTEN` | [`listen`](LinkConfig::listen), as [`parse_listen_address`] reads it |
/// | `ILP_STREAM_INCOMING_TOKEN` | [`incoming_tokens`](LinkConfig::incoming_tokens), one a line |
/// | `ILP_STREAM_INCOMING_JWT_SECRET` | [`incoming_jwt_secrets`](LinkConfig::incoming_jwt_secrets), one a line |
/// | `ILP_STREAM_KEEP_ALIVE` | [`keep_alive`](LinkConfig::keep_alive), in seconds or as in `2m` |
/// | `ILP_STREAM_CALLBACK_URL` | [`callback_url`](LinkConfig::callback_url) |
/// | `ILP_STREAM_OWN_CALLBACK_URL` | [`own_callback_url`](LinkConfig::own_callback_url) |
/// | `ILP_STREAM_ADDRESS`, `ILP_STREAM_ASSET` | Our [`account`](Self::account), on a link without ILDCP |
/// | `ILP_STREAM_TLS_CA` | A PEM file of the authorities to trust |
/// | `ILP_STREAM_TLS_CERT`, `ILP_STREAM_TLS_KEY` | A listener's PEM files |
/// | `ILP_STREAM_TLS_CLIENT_CERT`, `ILP_STREAM_TLS_CLIENT_KEY` | The PEM files of a certificate to show the peer |
/// | `ILP_STREAM_TLS_CLIENT_CA` | A PEM file of the authorities whose certificates the link's listener requires |
pub struct LinkVariables {
    /// By name, without the prefix.
    values: BTreeMap<String, OsString>,
    are_flags: bool,
}

impl LinkConfig {
    /// The link that the environment names: see [`LinkVariables`].
    ///
    /// # Errors
    ///
    /// Those of [`LinkVariables::link`].
    pub fn from_env() -> Result<Self, LinkError> {
        LinkVariables::from_env().link()
    }
}

impl LinkVariables {
    /// Those of this process.
    pub fn from_env() -> Self {
        let ours = |(name, value): (OsString, _)| {
            Some((name.to_str()?.strip_prefix(PREFIX)?.into(), value))
        };
        Self { values: env::vars_os().filter_map(ours).collect(), are_flags: false }
    }

    /// For a command line whose flags stand for them, as `--tls-ca` does for `ILP_STREAM_TLS_CA`.
    /// Errors then name the flag.
    pub fn from_flags<'a>(flags: impl IntoIterator<Item = (&'a str, OsString)>) -> Self {
        let key = |flag: &str| flag.trim_start_matches('-').replace('-', "_").to_uppercase();
        Self {
            values: flags.into_iter().map(|(flag, it)| (key(flag), it)).collect(),
            are_flags: true,
        }
    }

    /// With no URL, a listen address gives a link that only receives. With neither, the link is
    /// moneyd's: `btp+ws://localhost:7768`.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if a value is malformed or a
    /// file cannot be used, and [`FeatureOff`](crate::link::LinkErrorKind::FeatureOff) for a TLS
    /// variable without the `tls` feature.
    pub fn link(&self) -> Result<LinkConfig, LinkError> {
        let listen = self.read("LISTEN", parse_listen_address)?;
        let mut link = match (self.read("LINK", LinkConfig::new)?, listen) {
            (Some(link), listen) => listen.into_iter().fold(link, LinkConfig::listen),
            (None, Some(address)) => LinkConfig::receive_only(address),
            (None, None) => LinkConfig::new(DEFAULT_URL)?,
        };
        type Set = fn(LinkConfig, &str) -> Result<LinkConfig, LinkError>;
        let setters: [(_, Set); 9] = [
            ("TOKEN", |link, text| Ok(link.token(text))),
            ("JWT_SECRET", |link, text| Ok(link.jwt_secret(text))),
            ("JWT_SUBJECT", |link, text| Ok(link.jwt_subject(text))),
            ("HTTP_VERSION", |link, text| Ok(link.http_version(text.parse()?))),
            ("INCOMING_TOKEN", |link, text| Ok(link.incoming_tokens(lines(text)))),
            ("INCOMING_JWT_SECRET", |link, text| Ok(link.incoming_jwt_secrets(lines(text)))),
            ("CALLBACK_URL", LinkConfig::callback_url),
            ("OWN_CALLBACK_URL", LinkConfig::own_callback_url),
            ("ALLOW_CLEARTEXT", |link, text| match &*text.to_ascii_lowercase() {
                "1" | "true" => Ok(link.allow_cleartext()),
                "0" | "false" => Ok(link),
                _ => Err(LinkError::invalid("expected 1, true, 0 or false")),
            }),
        ];
        for (key, set) in setters {
            link = self.read(key, |text| set(link.clone(), text))?.unwrap_or(link);
        }
        self.with_tls(self.keep_alive()?.into_iter().fold(link, LinkConfig::keep_alive))
    }

    /// Our address and asset, if they are given.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if one is malformed or missing.
    pub fn account(&self) -> Result<Option<Account>, LinkError> {
        self.check_pair("ADDRESS", "ASSET")?;
        let both = self.read("ADDRESS", parse)?.zip(self.read("ASSET", parse)?);
        Ok(both.map(|(address, asset)| Account::new(address, asset)))
    }

    /// How long a connection to a listener may idle, if that is given.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if it is malformed.
    pub fn keep_alive(&self) -> Result<Option<Duration>, LinkError> {
        self.read("KEEP_ALIVE", |text| {
            let unit = if text.contains(char::is_alphabetic) { "" } else { "s" };
            humantime::parse_duration(&format!("{text}{unit}"))
                .map_err(|_| LinkError::invalid("expected seconds, or a time such as 2m"))
        })
    }

    fn read<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, LinkError>,
    ) -> Result<Option<T>, LinkError> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let text = value.to_str().ok_or_else(|| LinkError::invalid("the value is not UTF-8"));
        text.map(trim).and_then(parse).map(Some).map_err(|error| error.about(&self.name(key)))
    }

    fn get(&self, key: &str) -> Option<&OsString> {
        self.values.get(key).filter(|value| value.to_str().map(trim) != Some(""))
    }

    fn check_pair(&self, one: &str, other: &str) -> Result<(), LinkError> {
        self.check_need(one, other).and(self.check_need(other, one))
    }

    fn check_need(&self, key: &str, needed: &str) -> Result<(), LinkError> {
        if self.get(key).is_some() && self.get(needed).is_none() {
            return Err(LinkError::invalid(format!(
                "{} needs {}",
                self.name(key),
                self.name(needed)
            )));
        }
        Ok(())
    }

    fn name(&self, key: &str) -> String {
        match self.are_flags {
            true => format!("--{}", key.replace('_', "-").to_lowercase()),
            false => format!("{PREFIX}{key}"),
        }
    }

    #[cfg(not(feature = "tls"))]
    fn with_tls(&self, link: LinkConfig) -> Result<LinkConfig, LinkError> {
        match self.values.keys().find(|key| key.starts_with("TLS_") && self.get(key).is_some()) {
            Some(key) => Err(LinkError::feature_off("tls").about(&self.name(key))),
            None => Ok(link),
        }
    }
}

#[cfg(feature = "tls")]
impl LinkVariables {
    /// The authorities to trust, with no certificate of ours, as for SPSP queries to strangers.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if their file cannot be used.
    pub fn client_tls(&self) -> Result<Option<TlsClientConfig>, LinkError> {
        let trust = self.file("TLS_CA")?.map(TlsClientConfig::from_ca_pem).transpose();
        trust.map_err(|error| error.about(&self.name("TLS_CA")))
    }

    /// The certificate of a listener that asks its clients for none, as one for SPSP does.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if its files cannot be used.
    pub fn server_tls(&self) -> Result<Option<TlsServerConfig>, LinkError> {
        let files = self.identity("TLS_CERT", "TLS_KEY")?;
        files.map(|[chain, key]| TlsServerConfig::from_pem(chain, key)).transpose()
    }

    fn with_tls(&self, mut link: LinkConfig) -> Result<LinkConfig, LinkError> {
        let mut client = self.client_tls()?;
        if let Some([chain, key]) = self.identity("TLS_CLIENT_CERT", "TLS_CLIENT_KEY")? {
            let trust = client.map_or_else(TlsClientConfig::system_roots, Ok)?;
            client = Some(trust.with_certificate_pem(chain, key)?);
        }
        self.check_need("TLS_CLIENT_CA", "TLS_CERT")?;
        self.check_need("TLS_CLIENT_CA", "LISTEN")?;
        let server = match (self.identity("TLS_CERT", "TLS_KEY")?, self.file("TLS_CLIENT_CA")?) {
            (Some([chain, key]), Some(ca)) => {
                Some(TlsServerConfig::from_pem_with_client_ca(chain, key, ca)?)
            }
            _ => self.server_tls()?,
        };
        // Without a listener of the link's, the certificate may still be for SPSP.
        if let Some(tls) = server.filter(|_| self.get("LISTEN").is_some()) {
            link = link.server_tls(tls);
        }
        Ok(client.into_iter().fold(link, LinkConfig::tls))
    }

    fn identity(&self, chain: &str, key: &str) -> Result<Option<[Vec<u8>; 2]>, LinkError> {
        self.check_pair(chain, key)?;
        Ok(self.file(chain)?.zip(self.file(key)?).map(Into::into))
    }

    /// The error leaves out the path, in case the key itself was given for one.
    fn file(&self, key: &str) -> Result<Option<Vec<u8>>, LinkError> {
        use std::{fs::File, io::Read};
        const MAX_PEM_LEN: u64 = 4 << 20;
        let Some(path) = self.get(key) else { return Ok(None) };
        let (path, mut pem) = (path.to_str().map_or(&**path, |it| trim(it).as_ref()), Vec::new());
        File::open(path).and_then(|it| it.take(MAX_PEM_LEN).read_to_end(&mut pem)).map_err(
            |error| {
                let message = format!("cannot read the file of {}: {error}", self.name(key));
                LinkError::invalid(message).caused_by(error)
            },
        )?;
        Ok(Some(pem))
    }
}

impl fmt::Debug for LinkVariables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LinkVariables").field(&self.values.keys()).finish()
    }
}

/// Reads `IP:PORT`, `localhost:PORT`, or a port alone, which is on loopback.
///
/// # Errors
///
/// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) for any other text.
pub fn parse_listen_address(text: &str) -> Result<SocketAddr, LinkError> {
    let text = trim(text).to_ascii_lowercase();
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(&text);
    port.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into()).or(text.parse()).map_err(
        |_| {
            LinkError::invalid(
                "expected an IP address or localhost, and a port, as in 127.0.0.1:7770",
            )
        },
    )
}

fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, LinkError> {
    text.parse().map_err(LinkError::invalid)
}

/// Drops the whitespace, byte order marks and zero-width spaces around pasted text.
fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'))
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(trim).filter(|line| !line.is_empty())
}
