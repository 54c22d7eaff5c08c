use std::{fmt, str::FromStr};

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::{SpspError, SpspErrorKind};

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
/// A URL is `https`, or `http` on loopback, and is read as a browser reads it. A host name outside
/// ASCII is given in its `xn--` form. Whitespace and a byte order mark around the text are ignored.
/// A fragment and a `.` or `..` segment are refused, since the server would see another path.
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
        // A URL parser would mend these, or keep what nobody can see, and so pay someone else.
        if let Some(c) = text.chars().find(|&c| is_invisible(c) || c == '\\') {
            return Err(malformed(format_args!("it contains '{}'", c.escape_default())));
        }
        let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        let url = match (text.strip_prefix('$'), scheme.as_deref()) {
            (Some(_), Some(_)) => return Err(malformed("it has both a $ and a scheme")),
            (Some(pointer), None) => resolve(pointer)?,
            (None, Some("http" | "https")) => Url::parse(text).map_err(malformed)?,
            (None, _) => return Err(malformed("it starts with neither $ nor https://")),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err(malformed("it has a login before the host"));
        }
        if let (Some(_), Some(c)) = (url.domain(), look_alike_in_host(text)) {
            return Err(malformed(format_args!(
                "its host contains '{}', so give the name's xn-- form",
                c.escape_default()
            )));
        }
        if url.fragment().is_some() {
            return Err(malformed("no server sees what follows a #; write one in a path as %23"));
        }
        if has_dot_segment(text) {
            return Err(malformed("its path has a . or .. segment, which names another receiver"));
        }
        check_secure(&url)?;
        Ok(Self(url))
    }
}

fn is_invisible(c: char) -> bool {
    let is_format = matches!(
        c,
        '\u{ad}' | '\u{200b}' | '\u{200e}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}'
    );
    c.is_control() || c.is_whitespace() || is_format
}

/// A URL parser takes these out of the path, escaped or not.
fn has_dot_segment(text: &str) -> bool {
    let mut segments = text.split('?').next().unwrap_or_default().split('/');
    segments.any(|it| matches!(&*percent_decode_str(it).decode_utf8_lossy(), "." | ".."))
}

/// A letter outside ASCII can pass for another, and so name a stranger's host.
fn look_alike_in_host(text: &str) -> Option<char> {
    let rest = text.split_once("://").map_or(text, |(_, rest)| rest.trim_start_matches('/'));
    let host = rest.split(['/', '?', '#']).next()?;
    percent_decode_str(host).decode_utf8_lossy().chars().find(|c| !c.is_ascii())
}

fn resolve(pointer: &str) -> Result<Url, SpspError> {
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

pub(super) fn names_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        _ => url.domain() == Some("localhost"),
    }
}

pub(super) fn check_secure(url: &Url) -> Result<(), SpspError> {
    match url.scheme() {
        "https" => Ok(()),
        "http" if names_loopback(url) => Ok(()),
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
        let short = format!("${}{}", self.0.host_str().unwrap_or_default(), path.unwrap_or(""));
        f.write_str(if short.parse().as_ref() == Ok(self) { &short } else { self.url() })
    }
}

impl fmt::Debug for PaymentPointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PaymentPointer({self})")
    }
}
