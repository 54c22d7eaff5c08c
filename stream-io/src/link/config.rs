//! One configuration for any kind of link.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use super::{
    LinkError, SharedLink,
    btp_config::BtpConfig,
    http_config::{HttpConfig, HttpVersion},
};
#[cfg(feature = "tls")]
use crate::tls::{TlsClientConfig, TlsServerConfig};
use crate::{
    Runtime,
    net::target::{LinkUrl, Transport},
};

/// A link chosen by its URL: `btp+ws`, `btp+wss`, `http` or `https`.
///
/// Most timeouts and limits keep their defaults here. `BtpConfig` and `HttpConfig` change them.
#[derive(Clone, Debug)]
#[must_use]
pub struct LinkConfig(Settings);

#[derive(Clone, Debug)]
enum Settings {
    Btp(Box<BtpConfig>),
    Http(Box<HttpConfig>),
    /// A BTP link was given this setting of HTTP's.
    Mismatched(&'static str),
}

impl LinkConfig {
    /// The link at `url`, which may have `username:token@` before its host.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if `url` is malformed or has
    /// another scheme.
    pub fn new(url: &str) -> Result<Self, LinkError> {
        let url = LinkUrl::parse(url)?;
        Ok(Self(match url.transport {
            Transport::Btp => Settings::Btp(BtpConfig::from_url(url).into()),
            Transport::Http => Settings::Http(HttpConfig::from_url(Some(url)).into()),
        }))
    }

    /// An HTTP link that only listens, as one of many receivers behind a load balancer does.
    pub fn receive_only(address: SocketAddr) -> Self {
        Self(Settings::Http(HttpConfig::receive_only(address).into()))
    }

    /// The token to show the peer, in place of the URL's. Without either, BTP uses a random one.
    pub fn token(self, token: impl Into<String>) -> Self {
        let token = &token.into();
        self.either(|btp| btp.token(token), |http| http.token(token))
    }

    /// Lets the token go unencrypted to a public address, where anybody on the way can read it and
    /// spend from the account. Without this, a link without TLS reaches only loopback and private networks.
    ///
    /// The private networks are `10/8`, `172.16/12`, `192.168/16`, `100.64/10`, `fc00::/7` and the
    /// link-local ones. A name is resolved for each new connection, and only the addresses that
    /// pass are dialled.
    pub fn allow_cleartext(self) -> Self {
        self.either(BtpConfig::allow_cleartext, HttpConfig::allow_cleartext)
    }

    /// Whom to trust, in place of the system's roots.
    #[cfg(feature = "tls")]
    pub fn tls(self, tls: TlsClientConfig) -> Self {
        self.either(|btp| btp.tls(tls.clone()), |http| http.tls(tls.clone()))
    }

    /// As `HttpConfig::keep_alive`. It changes nothing for BTP.
    pub fn keep_alive(self, keep_alive: Duration) -> Self {
        self.either(|btp| btp, |http| http.keep_alive(keep_alive))
    }

    /// As `HttpConfig::http_version`. BTP starts with HTTP/1.1.
    pub fn http_version(self, version: HttpVersion) -> Self {
        match version {
            HttpVersion::Http2 => self.http_only("HTTP/2", |http| http.http_version(version)),
            _ => self.either(|btp| btp, |http| http.http_version(version)),
        }
    }

    /// HTTP only: as `HttpConfig::jwt_secret`.
    pub fn jwt_secret(self, secret: impl Into<String>) -> Self {
        self.http_only("JWT secret", |http| http.jwt_secret(secret))
    }

    /// HTTP only: as `HttpConfig::jwt_subject`.
    pub fn jwt_subject(self, subject: impl Into<String>) -> Self {
        self.http_only("JWT subject", |http| http.jwt_subject(subject))
    }

    /// HTTP only: takes incoming packets on `address`.
    pub fn listen(self, address: SocketAddr) -> Self {
        self.http_only("listen address", |http| http.listen(address))
    }

    /// HTTP only: the token that the peer must show, if it is not the one that we show.
    pub fn incoming_token(self, token: impl Into<String>) -> Self {
        self.incoming_tokens([token])
    }

    /// HTTP only: as `HttpConfig::incoming_tokens`.
    pub fn incoming_tokens(self, tokens: impl IntoIterator<Item: Into<String>>) -> Self {
        self.http_only("incoming token", |http| http.incoming_tokens(tokens))
    }

    /// HTTP only: as `HttpConfig::incoming_jwt_secrets`.
    pub fn incoming_jwt_secrets(self, secrets: impl IntoIterator<Item: Into<String>>) -> Self {
        self.http_only("incoming JWT secret", |http| http.incoming_jwt_secrets(secrets))
    }

    /// HTTP only: turns on RFC 35's callback mode, with our replies posted to the peer's `url`.
    ///
    /// # Errors
    ///
    /// Those of `HttpConfig::callback_url`.
    pub fn callback_url(self, url: &str) -> Result<Self, LinkError> {
        let callback_url = Some(LinkUrl::parse_as(Transport::Http, url)?.target);
        Ok(self.http_only("callback URL", |http| HttpConfig { callback_url, ..http }))
    }

    /// HTTP only: the public URL of our listener, sent as `Callback-Url` in callback mode.
    ///
    /// # Errors
    ///
    /// Those of `HttpConfig::own_callback_url`.
    pub fn own_callback_url(self, url: &str) -> Result<Self, LinkError> {
        let own_callback_url = Some(LinkUrl::parse_as(Transport::Http, url)?.target);
        Ok(self.http_only("callback URL", |http| HttpConfig { own_callback_url, ..http }))
    }

    /// HTTP only: makes the listener serve `https`.
    #[cfg(feature = "tls")]
    pub fn server_tls(self, tls: TlsServerConfig) -> Self {
        self.http_only("server certificate", |http| http.server_tls(tls))
    }

    /// Opens the link. BTP connects and logs in; HTTP binds its listener and connects on demand.
    /// Cancel safe.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::link::LinkErrorKind::InvalidConfig) if the settings do not fit
    /// together, [`FeatureOff`](crate::link::LinkErrorKind::FeatureOff) if the URL needs a feature
    /// that is off, and those of `BtpLink::connect` or `HttpLink::open`.
    #[cfg_attr(not(any(feature = "btp", feature = "http")), allow(unused_variables))]
    pub async fn open(self, runtime: Arc<dyn Runtime>) -> Result<SharedLink, LinkError> {
        match self.0 {
            #[cfg(feature = "btp")]
            Settings::Btp(btp) => super::BtpLink::connect(runtime, *btp).await.map(SharedLink::new),
            #[cfg(not(feature = "btp"))]
            Settings::Btp(_) => Err(LinkError::feature_off("btp")),
            #[cfg(feature = "http")]
            Settings::Http(http) => {
                let link = super::HttpLink::open(runtime, *http).await?;
                Ok(SharedLink::listening_on(link.local_addr(), link))
            }
            #[cfg(not(feature = "http"))]
            Settings::Http(_) => Err(LinkError::feature_off("http")),
            Settings::Mismatched(setting) => Err(LinkError::invalid(format_args!(
                "this link takes no {setting}, which is for an http or https link, not BTP"
            ))),
        }
    }

    fn either(
        self,
        for_btp: impl FnOnce(BtpConfig) -> BtpConfig,
        for_http: impl FnOnce(HttpConfig) -> HttpConfig,
    ) -> Self {
        Self(match self.0 {
            Settings::Btp(btp) => Settings::Btp(for_btp(*btp).into()),
            Settings::Http(http) => Settings::Http(for_http(*http).into()),
            mismatched => mismatched,
        })
    }

    fn http_only(self, setting: &'static str, set: impl FnOnce(HttpConfig) -> HttpConfig) -> Self {
        match self.0 {
            Settings::Btp(_) => Self(Settings::Mismatched(setting)),
            _ => self.either(|btp| btp, set),
        }
    }
}
