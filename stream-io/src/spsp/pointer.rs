use std::{fmt, str::FromStr};

use super::{SpspError, SpspErrorKind};
use crate::net::url::{Host, Login, Url};

pub(super) const WELL_KNOWN_PATH: &str = "/.well-known/pay";
const MAX_LEN: usize = 2048;

/// Where to ask for credentials: a payment pointer, or the URL of an SPSP endpoint.
///
/// ```
/// use ilp_stream_io::spsp::PaymentPointer;
///
/// let pointer: PaymentPointer = "$Wallet.example/alice/".parse()?;
/// assert_eq!(pointer.url(), "https://wallet.example/alice");
/// assert_eq!(pointer.to_string(), "$wallet.example/alice");
/// # Ok::<(), ilp_stream_io::spsp::SpspError>(())
/// ```
///
/// A URL is `https`, or `http` on loopback, and its path is used as it is. Whitespace and a byte
/// order mark around the text are ignored.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PaymentPointer(pub(super) Url);

impl PaymentPointer {
    /// The URL that is queried.
    pub fn url(&self) -> &str {
        self.0.as_str()
    }
}

impl FromStr for PaymentPointer {
    type Err = SpspError;

    fn from_str(text: &str) -> Result<Self, SpspError> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if text.len() > MAX_LEN {
            return Err(malformed(format_args!("it is longer than {MAX_LEN} bytes")));
        }
        // A URL parser would mend these, or map look-alike letters, and so pay someone else.
        if let Some(c) = text.chars().find(|&c| !c.is_ascii_graphic() || c == '\\') {
            return Err(malformed(format_args!("it contains '{}'", c.escape_default())));
        }
        let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        let (url, login) = match (text.strip_prefix('$'), scheme.as_deref()) {
            (Some(_), Some(_)) => return Err(malformed("it has both a $ and a scheme")),
            (Some(pointer), None) => resolve(pointer)?,
            (None, Some("http" | "https")) => Url::parse(text).map_err(malformed)?,
            (None, _) => return Err(malformed("it starts with neither $ nor https://")),
        };
        if !login.username.is_empty() || !login.password.is_empty() {
            return Err(malformed("it has a login before the host"));
        }
        check_secure(&url)?;
        Ok(Self(url))
    }
}

fn resolve(pointer: &str) -> Result<(Url, Login), SpspError> {
    let (host, path) = pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
    if pointer.contains(['?', '#']) {
        return Err(malformed("it has a query or a fragment"));
    } else if host.is_empty() {
        return Err(malformed("it has no host"));
    } else if host.contains('@') {
        return Err(malformed("it has a login before the host"));
    } else if host.rsplit(']').next().is_some_and(|tail| tail.contains(':')) {
        return Err(malformed("it has a port, which only the URL form may have"));
    }
    let path = Some(path.trim_end_matches('/')).filter(|path| !path.is_empty());
    Url::parse(&format!("https://{host}{}", path.unwrap_or(WELL_KNOWN_PATH))).map_err(malformed)
}

pub(super) fn check_secure(url: &Url) -> Result<(), SpspError> {
    let is_loopback = match url.host() {
        Host::Name(name) => name == "localhost",
        Host::Address(address) => address.is_loopback(),
    };
    match url.scheme() {
        "https" => Ok(()),
        "http" if is_loopback => Ok(()),
        _ => Err(SpspError::new(
            SpspErrorKind::Insecure,
            "SPSP carries a secret, so it needs https unless the host is loopback",
        )),
    }
}

fn malformed(why: impl fmt::Display) -> SpspError {
    SpspError::new(SpspErrorKind::InvalidPointer, format_args!("malformed payment pointer: {why}"))
}

/// Writes the `$` form if that parses back to the same URL, and otherwise the URL.
impl fmt::Display for PaymentPointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = Some(self.0.path()).filter(|path| *path != WELL_KNOWN_PATH);
        let short = format!("${}{}", self.0.host(), path.unwrap_or(""));
        f.write_str(if short.parse().as_ref() == Ok(self) { &short } else { self.url() })
    }
}

impl fmt::Debug for PaymentPointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PaymentPointer({self})")
    }
}
