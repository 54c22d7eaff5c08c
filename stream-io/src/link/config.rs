//! One configuration for any kind of link.

use std::{
    env::{self, VarError},
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use super::{
    LinkError, SharedLink,
    http_config::{HttpConfig, HttpVersion},
};
use crate::{
    Runtime,
    net::{
        target::{LinkUrl, Transport},
        tls::{TlsClientConfig, TlsServerConfig},
        token::Token,
    },
};

/// Where moneyd, the usual local connector, listens.
const DEFAULT_URL: &str = "btp+ws://localhost:7768";

type Opened = Result<(SharedLink, Option<SocketAddr>), LinkError>;

/// A link chosen by its URL: `btp+ws`, `btp+wss`, `http` or `https`.
///
/// Most timeouts and limits keep their defaults here. `BtpConfig` and `HttpConfig` change them.
#[derive(Clone, Debug)]
#[must_use]
pub struct LinkConfig {
    /// The URL, if it is BTP's.
    btp: Option<LinkUrl>,
    /// Every other setting. BTP takes those for its token and for TLS from here, and refuses the rest.
    http: HttpConfig,
}

impl LinkConfig {
    /// The link at `url`, which may have `username:token@` before its host.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if `url` is malformed or has
    /// another scheme.
    pub fn new(url: &str) -> Result<Self, LinkError> {
        Ok(Self::with_url(Some(LinkUrl::parse(url)?)))
    }

    /// An HTTP link that only listens, as one of many receivers behind a load balancer does.
    pub fn receive_only(address: SocketAddr) -> Self {
        Self::with_url(None).listen(address)
    }

    fn with_url(url: Option<LinkUrl>) -> Self {
        match url {
            Some(url) if url.transport == Transport::Btp => {
                Self { btp: Some(url), http: HttpConfig::from_url(None) }
            }
            url => Self { btp: None, http: HttpConfig::from_url(url) },
        }
    }

    /// Reads the environment. An empty variable counts as unset.
    ///
    /// | Variable | Sets |
    /// |---|---|
    /// | `ILP_STREAM_LINK` | the URL |
    /// | `ILP_STREAM_TOKEN` | [`token`](Self::token) |
    /// | `ILP_STREAM_JWT_SECRET` | [`jwt_secret`](Self::jwt_secret) |
    /// | `ILP_STREAM_JWT_SUBJECT` | [`jwt_subject`](Self::jwt_subject) |
    /// | `ILP_STREAM_ALLOW_CLEARTEXT` | [`allow_cleartext`](Self::allow_cleartext), if it is `1` or `true` and not `0` or `false` |
    /// | `ILP_STREAM_HTTP_VERSION` | [`http_version`](Self::http_version), as `auto`, `1.1` or `2` |
    /// | `ILP_STREAM_LISTEN` | [`listen`](Self::listen), as `IP:PORT` or `localhost:PORT` |
    /// | `ILP_STREAM_INCOMING_TOKEN` | [`incoming_tokens`](Self::incoming_tokens), one a line |
    /// | `ILP_STREAM_INCOMING_JWT_SECRET` | [`incoming_jwt_secrets`](Self::incoming_jwt_secrets), one a line |
    /// | `ILP_STREAM_KEEP_ALIVE` | [`keep_alive`](Self::keep_alive), in whole seconds |
    /// | `ILP_STREAM_CALLBACK_URL` | [`callback_url`](Self::callback_url) |
    /// | `ILP_STREAM_OWN_CALLBACK_URL` | [`own_callback_url`](Self::own_callback_url) |
    /// | `ILP_STREAM_TLS_CA` | a PEM file of the authorities to trust |
    /// | `ILP_STREAM_TLS_CERT`, `ILP_STREAM_TLS_KEY` | the listener's PEM files |
    /// | `ILP_STREAM_TLS_CLIENT_CERT`, `ILP_STREAM_TLS_CLIENT_KEY` | the PEM files of a certificate to show the peer |
    /// | `ILP_STREAM_TLS_CLIENT_CA` | a PEM file of the authorities whose certificates the listener requires |
    ///
    /// With no URL, a listen address gives a link that only receives. With neither, the link is
    /// moneyd's: `btp+ws://localhost:7768`.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if a value is malformed or a
    /// file cannot be used, and [`FeatureOff`](crate::link::LinkErrorKind::FeatureOff) for a TLS
    /// variable without the `tls` feature.
    pub fn from_env() -> Result<Self, LinkError> {
        Self::from_variables(&|name| env::var(name))
    }

    fn from_variables(lookup: Lookup<'_>) -> Result<Self, LinkError> {
        let callback = |url: &str| Ok(LinkUrl::parse_as(Transport::Http, url)?.target);
        let token = |text: &str| Ok(Token::new(text));
        let tokens = |text: &str| {
            let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
            Ok(lines.map(Token::new).collect())
        };
        let listen = variable(lookup, "ILP_STREAM_LISTEN", parse_listen)?;
        let url = match variable(lookup, "ILP_STREAM_LINK", LinkUrl::parse)? {
            None if listen.is_none() => Some(LinkUrl::parse(DEFAULT_URL)?),
            url => url,
        };
        let (tls, server_tls) = tls_from_variables(lookup)?;
        let Self { btp, http } = Self::with_url(url);
        let http = HttpConfig {
            token: variable(lookup, "ILP_STREAM_TOKEN", token)?.or(http.token),
            listen,
            jwt_secret: variable(lookup, "ILP_STREAM_JWT_SECRET", token)?,
            jwt_subject: variable(lookup, "ILP_STREAM_JWT_SUBJECT", |text| Ok(text.into()))?,
            allows_cleartext: variable(lookup, "ILP_STREAM_ALLOW_CLEARTEXT", parse_switch)?
                .unwrap_or_default(),
            version: variable(lookup, "ILP_STREAM_HTTP_VERSION", str::parse)?.unwrap_or_default(),
            incoming_tokens: variable(lookup, "ILP_STREAM_INCOMING_TOKEN", tokens)?,
            incoming_jwt_secrets: variable(lookup, "ILP_STREAM_INCOMING_JWT_SECRET", tokens)?,
            keep_alive: variable(lookup, "ILP_STREAM_KEEP_ALIVE", parse_seconds)?
                .unwrap_or(http.keep_alive),
            callback_url: variable(lookup, "ILP_STREAM_CALLBACK_URL", callback)?,
            own_callback_url: variable(lookup, "ILP_STREAM_OWN_CALLBACK_URL", callback)?,
            tls,
            server_tls,
            ..http
        };
        Ok(Self { btp, http })
    }

    /// The token to show the peer, in place of the URL's. Without either, BTP uses a random one.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { http: self.http.token(token), ..self }
    }

    /// HTTP only: shows JWTs that are signed with `secret` by HS256, in place of a token.
    /// It needs 32 bytes or more.
    pub fn jwt_secret(self, secret: impl Into<String>) -> Self {
        Self { http: self.http.jwt_secret(secret), ..self }
    }

    /// HTTP only: the `sub` of our JWTs, which the Java connector compares with its account's
    /// `token_subject`. By default it is the ID of a URL that ends in `/accounts/ID/ilp`, or else absent.
    pub fn jwt_subject(self, subject: impl Into<String>) -> Self {
        Self { http: self.http.jwt_subject(subject), ..self }
    }

    /// Lets the token go unencrypted to a public address, where anybody on the way can read it and
    /// spend from the account. Without this, a link without TLS reaches only loopback and private networks.
    pub fn allow_cleartext(self) -> Self {
        Self { http: self.http.allow_cleartext(), ..self }
    }

    /// HTTP only: the version of HTTP, [`HttpVersion::Auto`] by default.
    pub fn http_version(self, version: HttpVersion) -> Self {
        Self { http: self.http.http_version(version), ..self }
    }

    /// HTTP only: takes incoming packets on `address`.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { http: self.http.listen(address), ..self }
    }

    /// HTTP only: the token that the peer must show, if it is not the one that we show.
    pub fn incoming_token(self, token: impl Into<String>) -> Self {
        Self { http: self.http.incoming_token(token), ..self }
    }

    /// HTTP only: as [`incoming_token`](Self::incoming_token), which it replaces, for any of several.
    pub fn incoming_tokens(self, tokens: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { http: self.http.incoming_tokens(tokens), ..self }
    }

    /// HTTP only: lets in JWTs that are signed by HS256 with any of `secrets`, beside the incoming
    /// tokens. Our own token or secret then lets nobody in.
    pub fn incoming_jwt_secrets(self, secrets: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { http: self.http.incoming_jwt_secrets(secrets), ..self }
    }

    /// The time for which an HTTP listener lets a peer's connection idle: 75 seconds by default,
    /// and at least 1. Behind a load balancer, make it longer than the balancer's own.
    pub fn keep_alive(self, keep_alive: Duration) -> Self {
        Self { http: self.http.keep_alive(keep_alive), ..self }
    }

    /// HTTP only: turns on RFC 35's callback mode, with our replies posted to the peer's `url`.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if `url` is not a valid `http`
    /// or `https` URL.
    pub fn callback_url(self, url: &str) -> Result<Self, LinkError> {
        Ok(Self { http: self.http.callback_url(url)?, ..self })
    }

    /// HTTP only: the public URL of our listener, sent as `Callback-Url` in callback mode.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if `url` is not a valid `http`
    /// or `https` URL.
    pub fn own_callback_url(self, url: &str) -> Result<Self, LinkError> {
        Ok(Self { http: self.http.own_callback_url(url)?, ..self })
    }

    /// Whom to trust, in place of the system's roots.
    #[cfg(feature = "tls")]
    pub fn tls(self, tls: TlsClientConfig) -> Self {
        Self { http: self.http.tls(tls), ..self }
    }

    /// HTTP only: makes the listener serve `https`.
    #[cfg(feature = "tls")]
    pub fn server_tls(self, tls: TlsServerConfig) -> Self {
        Self { http: self.http.server_tls(tls), ..self }
    }

    /// Opens the link. BTP connects and logs in; HTTP binds its listener and connects on demand.
    /// Cancel safe.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if the settings do not fit
    /// together, [`FeatureOff`](crate::link::LinkErrorKind::FeatureOff) if the URL needs a feature
    /// that is off, and those of `BtpLink::connect` or `HttpLink::open`.
    pub async fn open(self, runtime: Arc<dyn Runtime>) -> Result<SharedLink, LinkError> {
        Ok(self.open_with_local_addr(runtime).await?.0)
    }

    /// As [`open`](Self::open), and gives the address that the link listens on, if it does.
    /// Cancel safe.
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open).
    pub async fn open_with_local_addr(
        self,
        runtime: Arc<dyn Runtime>,
    ) -> Result<(SharedLink, Option<SocketAddr>), LinkError> {
        let Self { btp, http } = self;
        let Some(url) = btp else { return open_http(runtime, http).await };
        if http.listen.is_some()
            || http.incoming_tokens.is_some()
            || http.incoming_jwt_secrets.is_some()
            || http.callback_url.is_some()
            || http.own_callback_url.is_some()
            || http.server_tls.is_some()
        {
            return Err(LinkError::invalid(
                "a BTP link receives on its own socket, so it takes no listen address, \
                 incoming token, callback URL or server certificate",
            ));
        }
        if http.jwt_secret.is_some()
            || http.jwt_subject.is_some()
            || http.version == HttpVersion::Http2
        {
            return Err(LinkError::invalid(
                "JWTs and HTTP/2 are for an http or https link, not BTP",
            ));
        }
        open_btp(runtime, url, http).await
    }
}

#[cfg(feature = "http")]
async fn open_http(runtime: Arc<dyn Runtime>, config: HttpConfig) -> Opened {
    let link = super::HttpLink::open(runtime, config).await?;
    let local_addr = link.local_addr();
    Ok((SharedLink::new(link), local_addr))
}

#[cfg(not(feature = "http"))]
async fn open_http(_: Arc<dyn Runtime>, _: HttpConfig) -> Opened {
    Err(LinkError::feature_off("http"))
}

#[cfg(feature = "btp")]
async fn open_btp(runtime: Arc<dyn Runtime>, url: LinkUrl, settings: HttpConfig) -> Opened {
    let url = LinkUrl { token: settings.token.or(url.token), ..url };
    let mut config = super::BtpConfig::from_url(url, settings.tls);
    config.allows_cleartext = settings.allows_cleartext;
    let link = super::BtpLink::connect(runtime, config).await?;
    Ok((SharedLink::new(link), None))
}

#[cfg(not(feature = "btp"))]
async fn open_btp(_: Arc<dyn Runtime>, _: LinkUrl, _: HttpConfig) -> Opened {
    Err(LinkError::feature_off("btp"))
}

type Lookup<'a> = &'a dyn Fn(&str) -> Result<String, VarError>;

/// Errors name the variable, and never its value.
fn variable<T>(
    lookup: Lookup<'_>,
    name: &str,
    parse: impl FnOnce(&str) -> Result<T, LinkError>,
) -> Result<Option<T>, LinkError> {
    let parsed = match lookup(name) {
        Ok(value) if !value.trim().is_empty() => parse(value.trim()).map(Some),
        Ok(_) | Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(LinkError::invalid("the value is not UTF-8")),
    };
    parsed.map_err(|error| error.about(name))
}

fn parse_listen(text: &str) -> Result<SocketAddr, LinkError> {
    let address = match text.strip_prefix("localhost:") {
        Some(port) => port.parse().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into()),
        None => text.parse().ok(),
    };
    address.ok_or_else(|| LinkError::invalid("expected an IP address and port, as 127.0.0.1:7770"))
}

fn parse_switch(text: &str) -> Result<bool, LinkError> {
    match &*text.to_ascii_lowercase() {
        "1" | "true" => Ok(true),
        "0" | "false" => Ok(false),
        _ => Err(LinkError::invalid("expected 1, true, 0 or false")),
    }
}

fn parse_seconds(text: &str) -> Result<Duration, LinkError> {
    text.parse().map(Duration::from_secs).map_err(|_| LinkError::invalid("expected whole seconds"))
}

type TlsPair = (Option<TlsClientConfig>, Option<TlsServerConfig>);
const TLS_VARIABLES: [&str; 6] = [
    "ILP_STREAM_TLS_CA",
    "ILP_STREAM_TLS_CERT",
    "ILP_STREAM_TLS_KEY",
    "ILP_STREAM_TLS_CLIENT_CA",
    "ILP_STREAM_TLS_CLIENT_CERT",
    "ILP_STREAM_TLS_CLIENT_KEY",
];

#[cfg(feature = "tls")]
fn tls_from_variables(lookup: Lookup<'_>) -> Result<TlsPair, LinkError> {
    let read = |path: &str| {
        std::fs::read(path).map_err(|error| {
            LinkError::invalid(format!("cannot read it: {error}")).caused_by(error)
        })
    };
    let identity = |chain, key| match (variable(lookup, chain, read)?, variable(lookup, key, read)?)
    {
        (Some(chain), Some(key)) => Ok(Some((chain, key))),
        (None, None) => Ok(None),
        _ => Err(LinkError::invalid(format_args!("set both {chain} and {key}, or neither"))),
    };
    let [ca, chain, key, client_ca, client_chain, client_key] = TLS_VARIABLES;
    let mut client = variable(lookup, ca, |path| TlsClientConfig::from_ca_pem(read(path)?))?;
    if let Some((chain, key)) = identity(client_chain, client_key)? {
        let trust = client.map_or_else(TlsClientConfig::system_roots, Ok)?;
        client = Some(trust.with_certificate_pem(chain, key)?);
    }
    let server = match (identity(chain, key)?, variable(lookup, client_ca, read)?) {
        (Some((chain, key)), Some(ca)) => TlsServerConfig::from_pem_with_client_ca(chain, key, ca)?,
        (Some((chain, key)), None) => TlsServerConfig::from_pem(chain, key)?,
        (None, Some(_)) => {
            return Err(LinkError::invalid(format_args!("{client_ca} needs {chain}")));
        }
        (None, None) => return Ok((client, None)),
    };
    Ok((client, Some(server)))
}

#[cfg(not(feature = "tls"))]
fn tls_from_variables(lookup: Lookup<'_>) -> Result<TlsPair, LinkError> {
    for name in TLS_VARIABLES {
        variable::<()>(lookup, name, |_| Err(LinkError::feature_off("tls")))?;
    }
    Ok((None, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(variables: &[(&str, &str)]) -> Result<LinkConfig, LinkError> {
        LinkConfig::from_variables(&|name| {
            let found = variables.iter().find(|(key, _)| *key == name);
            found.map(|(_, value)| value.to_string()).ok_or(VarError::NotPresent)
        })
    }

    #[test]
    fn the_default_is_moneyd_unless_there_is_a_listen_address() {
        let url = from(&[("ILP_STREAM_LINK", " ")]).unwrap().btp.unwrap();
        assert_eq!((url.transport, &*url.target.to_string()), (Transport::Btp, "localhost:7768"));
        let config = from(&[("ILP_STREAM_LISTEN", "localhost:80")]).unwrap();
        assert!(config.btp.is_none() && config.http.target.is_none());
        assert_eq!(config.http.listen, Some(([127, 0, 0, 1], 80).into()));
    }

    #[test]
    fn tokens_are_read_and_never_shown() {
        let config = from(&[
            ("ILP_STREAM_LINK", "HTTPS://me:hunter%402@[::1]/hunter3?hunter4"),
            ("ILP_STREAM_TOKEN", "hunter5\n"),
            ("ILP_STREAM_INCOMING_TOKEN", "hunter6"),
        ])
        .unwrap();
        assert!(!format!("{config:?}").contains("hunter"));
        assert_eq!(config.http.target.unwrap().host(), "::1");
        let from_url = from(&[("ILP_STREAM_LINK", "https://me:hunter%402@host")]).unwrap();
        assert!(!format!("{from_url:?}").contains("hunter"));
        assert_eq!(from_url.http.token.unwrap().expose(), "hunter@2");
        assert_eq!(config.http.token.unwrap().expose(), "hunter5");
        assert_eq!(config.http.incoming_tokens.unwrap()[0].expose(), "hunter6");
    }

    #[test]
    fn several_tokens_and_secrets_take_a_line_each() {
        let config = from(&[
            ("ILP_STREAM_LISTEN", "localhost:80"),
            ("ILP_STREAM_INCOMING_TOKEN", "hunter 1,2\r\n\n hunter3\n"),
            ("ILP_STREAM_INCOMING_JWT_SECRET", "hunter4\nhunter5"),
            ("ILP_STREAM_JWT_SECRET", "hunter6"),
            ("ILP_STREAM_HTTP_VERSION", "2"),
            ("ILP_STREAM_KEEP_ALIVE", "620"),
        ]);
        let http = config.unwrap().http;
        assert!(!format!("{http:?}").contains("hunter"));
        let all = [http.incoming_tokens, http.incoming_jwt_secrets].map(Option::unwrap).concat();
        let all: Vec<_> = all.iter().chain(&http.jwt_secret).map(Token::expose).collect();
        assert_eq!(all, ["hunter 1,2", "hunter3", "hunter4", "hunter5", "hunter6"]);
        assert_eq!((http.version, http.keep_alive.as_secs()), (HttpVersion::Http2, 620));
    }

    #[test]
    fn cleartext_is_allowed_only_by_a_yes() {
        for (value, is_allowed) in [("", false), ("0", false), ("False", false), ("1", true)] {
            let config = from(&[("ILP_STREAM_ALLOW_CLEARTEXT", value)]).unwrap();
            assert_eq!(config.http.allows_cleartext, is_allowed, "{value}");
        }
    }

    #[test]
    fn an_error_names_the_variable_and_not_its_value() {
        for (name, value) in [
            ("ILP_STREAM_LINK", "ws://:hunter2@host"),
            ("ILP_STREAM_LINK", "btp+ws://:hunter2@"),
            ("ILP_STREAM_LINK", "hunter2"),
            ("ILP_STREAM_LISTEN", "hunter2"),
            ("ILP_STREAM_CALLBACK_URL", "btp+ws://:hunter2@host"),
            ("ILP_STREAM_TLS_CA", "hunter2"),
            ("ILP_STREAM_TLS_KEY", "hunter2"),
            ("ILP_STREAM_TLS_CLIENT_KEY", "hunter2"),
            ("ILP_STREAM_TLS_CLIENT_CA", "hunter2"),
            ("ILP_STREAM_HTTP_VERSION", "hunter2"),
            ("ILP_STREAM_KEEP_ALIVE", "hunter2"),
            ("ILP_STREAM_ALLOW_CLEARTEXT", "hunter2"),
        ] {
            let message = from(&[(name, value)]).unwrap_err().to_string();
            assert!(message.starts_with(name) && !message.contains("hunter"), "{message}");
        }
    }
}
