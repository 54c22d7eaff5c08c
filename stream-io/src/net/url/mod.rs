//! `http`, `https`, `ws` and `wss` URLs, read as the WHATWG URL Standard reads them.
//!
//! The `url` crate would cost every user 27 more crates, nearly all for Unicode tables. `http::Uri`
//! and the parsers of RFC 3986 refuse what people paste, such as a token with an `@` in it. The tests
//! compare this module with `url`.

mod host;
mod punycode;
#[cfg(test)]
mod tests;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

pub(crate) use host::Host;

const ALWAYS_ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>');
const ESCAPED_IN_PATH: &AsciiSet = &ALWAYS_ESCAPED.add(b'^').add(b'`').add(b'{').add(b'}');
const ESCAPED_IN_QUERY: &AsciiSet = &ALWAYS_ESCAPED.add(b'\'');
const ESCAPED_IN_FRAGMENT: &AsciiSet = &ALWAYS_ESCAPED.add(b'`');

/// Up to the query, a backslash counts as a slash.
const SLASHES: [char; 2] = ['/', '\\'];
const DEFAULT_PORTS: [(&str, u16); 4] = [("http", 80), ("https", 443), ("ws", 80), ("wss", 443)];

/// No variant quotes the text, since it may hold a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum UrlError {
    #[error("the scheme is not http, https, ws or wss")]
    Scheme,
    #[error("empty host")]
    EmptyHost,
    #[error("invalid domain name")]
    Name,
    #[error("invalid IPv4 address")]
    Ipv4,
    #[error("invalid IPv6 address")]
    Ipv6,
    #[error("invalid port number")]
    Port,
}

/// A URL in its normal form, which is all ASCII. It never holds a login.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Url {
    text: String,
    scheme: &'static str,
    host: Host,
    port: u16,
    path_start: usize,
    path_end: usize,
    query_end: usize,
}

/// What stood before the host, with its escapes decoded. A missing part is empty.
#[derive(Default)]
pub(crate) struct Login {
    pub(crate) username: Vec<u8>,
    pub(crate) password: Vec<u8>,
}

impl Url {
    pub(crate) fn parse(text: &str) -> Result<(Self, Login), UrlError> {
        let text = without_stray_whitespace(text);
        let (scheme, rest) = split_scheme(&text).ok_or(UrlError::Scheme)?;
        Self::from_authority(scheme, rest)
    }

    /// Resolves `reference`, such as a redirect's `Location`, against this URL. A login is dropped.
    pub(crate) fn join(&self, reference: &str) -> Result<Self, UrlError> {
        let reference = without_stray_whitespace(reference);
        let (scheme, rest) = split_scheme(&reference).unwrap_or((self.scheme, &reference));
        let slashes = rest.len() - rest.trim_start_matches(SLASHES).len();
        if slashes >= 2 || !scheme.eq_ignore_ascii_case(self.scheme) {
            return Ok(Self::from_authority(scheme, rest)?.0);
        }
        let kept = match rest.chars().next() {
            None | Some('#') => self.path_and_query(),
            Some('?') => self.path(),
            Some('/' | '\\') => "",
            Some(_) => self.path().trim_end_matches(|c| c != '/'),
        };
        Ok(Self::from_authority(scheme, &format!("{}{kept}{rest}", self.authority()))?.0)
    }

    /// `rest` is all that follows the scheme's colon.
    fn from_authority(scheme: &str, rest: &str) -> Result<(Self, Login), UrlError> {
        let known = DEFAULT_PORTS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(scheme));
        let (scheme, default_port) = known.ok_or(UrlError::Scheme)?;
        let (rest, fragment) = split_off(rest.trim_start_matches(SLASHES), '#');
        let (rest, query) = split_off(rest, '?');
        let (authority, path) = rest.split_once(SLASHES).unwrap_or((rest, ""));
        let (login, host_and_port) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (host, port) = split_port(host_and_port);
        let (host, port) = (Host::parse(host)?, parse_port(port)?.unwrap_or(default_port));

        let mut text = format!("{scheme}://{host}");
        if port != default_port {
            text += &format!(":{port}");
        }
        let path_start = text.len();
        for segment in resolve_dots(path) {
            push_escaped(&mut text, '/', Some(segment), ESCAPED_IN_PATH);
        }
        let path_end = text.len();
        push_escaped(&mut text, '?', query, ESCAPED_IN_QUERY);
        let query_end = text.len();
        push_escaped(&mut text, '#', fragment, ESCAPED_IN_FRAGMENT);

        let (username, password) = login.split_once(':').unwrap_or((login, ""));
        let [username, password] = [username, password].map(|it| percent_decode_str(it).collect());
        let url = Self { text, scheme, host, port, path_start, path_end, query_end };
        Ok((url, Login { username, password }))
    }

    pub(crate) fn without_fragment(mut self) -> Self {
        self.text.truncate(self.query_end);
        self
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn scheme(&self) -> &'static str {
        self.scheme
    }

    pub(crate) fn host(&self) -> &Host {
        &self.host
    }

    /// The scheme's default, if none was given.
    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    /// The host, and the port unless it is the default.
    pub(crate) fn authority(&self) -> &str {
        &self.text[self.scheme.len() + "://".len()..self.path_start]
    }

    pub(crate) fn path(&self) -> &str {
        &self.text[self.path_start..self.path_end]
    }

    pub(crate) fn path_and_query(&self) -> &str {
        &self.text[self.path_start..self.query_end]
    }
}

fn without_stray_whitespace(text: &str) -> String {
    text.trim_matches(|c| c <= ' ').replace(['\t', '\n', '\r'], "")
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    text.split_once(':').filter(|(scheme, _)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    })
}

fn split_off(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// The colons inside brackets belong to an IPv6 address.
fn split_port(text: &str) -> (&str, &str) {
    text.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((text, ""))
}

fn parse_port(text: &str) -> Result<Option<u16>, UrlError> {
    match text.parse() {
        _ if text.is_empty() => Ok(None),
        Ok(port) if !text.starts_with('+') => Ok(Some(port)),
        _ => Err(UrlError::Port),
    }
}

/// The segments that are left once `.` and `..` have had their effect. There is at least one.
fn resolve_dots(path: &str) -> Vec<&str> {
    let (mut segments, mut ends_in_dots) = (Vec::new(), false);
    for segment in path.split(SLASHES) {
        let unescaped = || percent_decode_str(segment);
        let is_parent = unescaped().eq(*b"..");
        ends_in_dots = is_parent || unescaped().eq(*b".");
        if is_parent {
            segments.pop();
        } else if !ends_in_dots {
            segments.push(segment);
        }
    }
    segments.extend(ends_in_dots.then_some(""));
    segments
}

fn push_escaped(text: &mut String, mark: char, part: Option<&str>, escaped: &'static AsciiSet) {
    if let Some(part) = part {
        text.push(mark);
        text.extend(utf8_percent_encode(part, escaped));
    }
}
