//! Where a client connects.

use std::{fmt, io, net::IpAddr, sync::Arc, time::Duration};

use super::{
    tls::{self, Alpn, Connected, TlsClientConfig},
    token::Token,
    url::{Host, Url},
};
use crate::{
    Runtime,
    error::{LinkError, LinkErrorKind},
    runtime::Socket,
};

/// The default time to connect, start TLS and log in.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Btp,
    Http,
}

/// A link's URL, taken apart.
#[derive(Clone, Debug)]
pub(crate) struct LinkUrl {
    pub(crate) transport: Transport,
    pub(crate) target: Target,
    /// Kept like a token, which it is if the colon was forgotten.
    pub(crate) username: Token,
    pub(crate) token: Option<Token>,
}

impl LinkUrl {
    /// No error quotes `text`, since it may hold a token.
    pub(crate) fn parse(text: &str) -> Result<Self, LinkError> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let transport = match &*scheme {
            "btp+ws" | "btp+wss" => Transport::Btp,
            "http" | "https" => Transport::Http,
            _ => {
                return Err(LinkError::invalid(
                    "a link's URL starts with btp+ws://, btp+wss://, http:// or https://",
                ));
            }
        };
        let text = format!("{}://{rest}", scheme.trim_start_matches("btp+"));
        let (url, login) = Url::parse(&text).map_err(|error| {
            LinkError::invalid(format_args!("malformed link URL: {error}")).caused_by(error)
        })?;
        let utf8 = |part| {
            String::from_utf8(part)
                .map_err(|_| LinkError::invalid("the login in the link's URL is not UTF-8"))
        };
        let username = utf8(login.username)?;
        let token = Some(utf8(login.password)?).filter(|token| !token.is_empty()).map(Token::new);
        if transport == Transport::Http && token.is_none() && !username.is_empty() {
            return Err(LinkError::invalid(
                "a token in a link's URL follows a colon, as in https://:token@host",
            ));
        }
        Ok(Self { transport, target: Target::new(url), username: Token::new(username), token })
    }

    pub(crate) fn parse_as(transport: Transport, text: &str) -> Result<Self, LinkError> {
        let url = Self::parse(text)?;
        match transport {
            _ if url.transport == transport => Ok(url),
            Transport::Btp => Err(LinkError::invalid("a BTP URL starts with btp+ws or btp+wss")),
            Transport::Http => Err(LinkError::invalid("an HTTP URL starts with http or https")),
        }
    }
}

/// A `ws`, `wss`, `http` or `https` URL with no login in it. It shows as host and port alone,
/// because a path or a query may be a secret too.
#[derive(Clone)]
pub(crate) struct Target {
    url: Url,
    /// Where to connect, in place of wherever the host's name leads by then.
    address: Option<IpAddr>,
}

impl Target {
    pub(crate) fn new(url: Url) -> Self {
        Self { url: url.without_fragment(), address: None }
    }

    /// The same URL, reached at `address`. The certificate must still name the host.
    pub(crate) fn at(&self, address: IpAddr) -> Self {
        Self { address: Some(address), ..self.clone() }
    }

    pub(crate) fn url(&self) -> &Url {
        &self.url
    }

    /// The name or the IP address, with no brackets.
    pub(crate) fn host(&self) -> String {
        match self.url.host() {
            Host::Name(name) => name.clone(),
            Host::Address(address) => address.to_string(),
        }
    }

    fn port(&self) -> u16 {
        self.url.port()
    }

    fn is_secure(&self) -> bool {
        matches!(self.url.scheme(), "https" | "wss")
    }

    pub(crate) fn check_features(&self) -> Result<(), LinkError> {
        if self.is_secure() && !cfg!(feature = "tls") {
            Err(LinkError::feature_off("tls"))
        } else {
            Ok(())
        }
    }

    /// Connects, with TLS if the scheme asks for it. The caller limits the time.
    pub(crate) async fn connect(
        &self,
        runtime: &Arc<dyn Runtime>,
        tls: Option<&TlsClientConfig>,
    ) -> Result<Box<dyn Socket>, LinkError> {
        Ok(self.connect_offering(runtime, tls, &[]).await?.socket)
    }

    /// As [`connect`](Self::connect), with a choice of protocols for the server.
    pub(crate) async fn connect_offering(
        &self,
        runtime: &Arc<dyn Runtime>,
        tls: Option<&TlsClientConfig>,
        alpn: Alpn,
    ) -> Result<Connected, LinkError> {
        self.check_features()?;
        let host = self.address.map_or_else(|| self.host(), |address| address.to_string());
        let socket = runtime.connect(&host, self.port()).await;
        let socket = socket.map_err(|error| self.unreachable(error))?;
        if self.is_secure() {
            tls::connect(tls, alpn, self.host(), self, socket).await
        } else {
            Ok(Connected { socket, chose_http2: false })
        }
    }

    pub(crate) fn unreachable(&self, error: io::Error) -> LinkError {
        LinkError::new(LinkErrorKind::Unreachable, format_args!("cannot reach {self}: {error}"))
            .caused_by(error)
    }

    pub(crate) fn timed_out(&self, limit: Duration) -> LinkError {
        let message = format!("{self} did not answer within {limit:?}");
        LinkError::new(LinkErrorKind::TimedOut, message)
    }

    pub(crate) fn disconnected(&self, why: impl fmt::Display) -> LinkError {
        LinkError::disconnected(self, why)
    }

    /// The meaning of an HTTP status that is not a success.
    pub(crate) fn answered(&self, status: u16) -> LinkError {
        let (kind, what) = match status {
            401 | 403 => (LinkErrorKind::TokenRefused, "refused the token"),
            408 | 429 | 500.. => (LinkErrorKind::Unavailable, "is unavailable"),
            413 => (LinkErrorKind::Unsupported, "takes no packet this large"),
            _ => (LinkErrorKind::Protocol, "does not serve this link at this URL"),
        };
        LinkError::new(kind, format_args!("{self} {what} (HTTP status {status})"))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.url.host(), self.port())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{self}", self.url.scheme())
    }
}
