//! Where a client connects.

use std::{fmt, io, net::IpAddr, sync::Arc, time::Duration};

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::{
    reach::Reach,
    tls::{self, Alpn, TlsClientConfig},
    token::Token,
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
        let url = Url::parse(&text).map_err(|error| {
            LinkError::invalid(format_args!("malformed link URL: {error}")).caused_by(error)
        })?;
        let utf8 = |part| {
            String::from_utf8(percent_decode_str(part).collect())
                .map_err(|_| LinkError::invalid("the login in the link's URL is not UTF-8"))
        };
        let username = utf8(url.username())?;
        let token = Some(utf8(url.password().unwrap_or_default())?)
            .filter(|token| !token.is_empty())
            .map(Token::new);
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
    reach: Reach,
}

impl Target {
    pub(crate) fn new(mut url: Url) -> Self {
        url.set_fragment(None);
        // These fail only for a URL that can have no login.
        let _ = (url.set_username(""), url.set_password(None));
        Self { url, reach: Reach::Anywhere }
    }

    /// The same URL, dialled only at addresses within `reach`.
    pub(crate) fn within(&self, reach: Reach) -> Self {
        Self { reach, ..self.clone() }
    }

    /// The same URL, for requests that carry a token.
    pub(crate) fn for_token(&self, allows_cleartext: bool) -> Self {
        let is_safe = self.is_secure() || allows_cleartext;
        self.within(if is_safe { Reach::Anywhere } else { Reach::Private })
    }

    pub(crate) fn url(&self) -> &Url {
        &self.url
    }

    /// The name or the IP address, with no brackets.
    pub(crate) fn host(&self) -> String {
        self.url.host_str().unwrap_or_default().trim_matches(['[', ']']).into()
    }

    /// Each of our four schemes has a default.
    fn port(&self) -> u16 {
        self.url.port_or_known_default().unwrap_or_default()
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

    /// Connects, with TLS and an offer of `alpn` if the scheme asks for it. Also says whether the
    /// server chose HTTP/2. The caller limits the time.
    pub(crate) async fn connect(
        &self,
        runtime: &Arc<dyn Runtime>,
        tls: Option<&TlsClientConfig>,
        alpn: Alpn,
    ) -> Result<(Box<dyn Socket>, bool), LinkError> {
        self.check_features()?;
        let mut socket = Err(io::ErrorKind::NotFound.into());
        for host in self.routes(runtime).await? {
            socket = runtime.connect(&host, self.port()).await;
            if socket.is_ok() {
                break;
            }
        }
        let socket = socket.map_err(|error| self.unreachable(error))?;
        if self.is_secure() {
            tls::connect(tls, alpn, self.host(), self, socket).await
        } else {
            Ok((socket, false))
        }
    }

    /// What may be dialled, in order.
    pub(crate) async fn routes(
        &self,
        runtime: &Arc<dyn Runtime>,
    ) -> Result<Vec<String>, LinkError> {
        let addresses: Vec<IpAddr> = match self.url.host() {
            _ if self.reach == Reach::Anywhere => return Ok(vec![self.host()]),
            Some(Host::Ipv4(address)) => vec![address.into()],
            Some(Host::Ipv6(address)) => vec![address.into()],
            _ => runtime.resolve(&self.host()).await.map_err(|error| self.unreachable(error))?,
        };
        let allowed = addresses.iter().filter(|address| self.reach.allows(**address));
        let routes: Vec<_> = allowed.map(IpAddr::to_string).collect();
        // The message leaves the addresses out, since it may be shown to whoever named the host.
        match self.reach {
            _ if !routes.is_empty() => Ok(routes),
            Reach::Public | Reach::Nowhere => Err(self.out_of_reach("has no public address")),
            Reach::Loopback => Err(self.out_of_reach("has no loopback address")),
            _ => Err(self.out_of_reach("is not on a private network")),
        }
    }

    fn out_of_reach(&self, why: &str) -> LinkError {
        let message = match self.reach {
            Reach::Private => format!(
                "no token is sent in clear to {self}, which {why}: use https or btp+wss, or allow \
                 it with `allow_cleartext` or ILP_STREAM_ALLOW_CLEARTEXT=1"
            ),
            _ => format!("{self} {why}"),
        };
        LinkError::new(LinkErrorKind::AddressNotAllowed, message)
    }

    fn unreachable(&self, error: io::Error) -> LinkError {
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
        write!(f, "{}:{}", self.url.host_str().unwrap_or_default(), self.port())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{self}", self.url.scheme())
    }
}
