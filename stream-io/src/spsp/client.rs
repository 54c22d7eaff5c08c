use std::{fmt, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{
    HeaderMap, HeaderValue, Method,
    header::{ACCEPT, CONTENT_TYPE, LOCATION, USER_AGENT},
};
use ilp_stream_core::{Credentials, Decline, ReceiptKey};
use ilpv4_packet::Printable;
use serde_json::Value;
use url::Url;

use super::{
    PaymentPointer, RECEIPT_NONCE, RECEIPT_SECRET, SpspError, SpspErrorKind,
    pointer::{check_secure, names_loopback},
    server::FOR_DOUBTS,
};
use crate::{
    Runtime,
    net::{
        body::BodyError,
        http_client::{self, Answered, Connection, Unanswered},
        reach::Reach,
        target::Target,
        tls::TlsClientConfig,
        token::Token,
    },
};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;
const MAX_REPLY_LEN: usize = 64 * 1024;

/// Gets credentials from `pointer`, with the defaults of [`Query`], so only at a public address.
/// Cancel safe.
///
/// # Errors
///
/// Those of [`Query::send`].
pub async fn query(
    runtime: Arc<dyn Runtime>,
    pointer: &PaymentPointer,
) -> Result<Resolved, SpspError> {
    Query::new(pointer.clone()).send(runtime).await
}

/// An SPSP query. It follows up to five redirects, and never one from `https` to `http`.
///
/// Whoever gives you a pointer chooses its host, so a query connects only to public addresses. A
/// host that has only loopback, private, link-local or other special ones fails with
/// [`NotPublic`](SpspErrorKind::NotPublic), as does a redirect to one. Each name is
/// [resolved](Runtime::resolve) once, and the address that passed is the one dialled.
///
/// That check covers IPv4, IPv6 and IPv4 inside IPv6. It cannot know of public addresses that only
/// your network can reach, or of a NAT64 prefix other than `64:ff9b::/96`.
///
/// A query follows up to 5 redirects, but never from `https` to `http`, and reads a reply of up to
/// 64 KiB. If the server refuses, the error has the reason from its JSON, escaped and cut to 200
/// characters.
#[derive(Clone, Debug)]
#[must_use]
pub struct Query {
    pointer: PaymentPointer,
    receipts: Option<ReceiptKey>,
    tls: Option<TlsClientConfig>,
    timeout: Duration,
    private: Private,
    is_for_doubts: bool,
}

/// The addresses that a query may dial beside public ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Private {
    None,
    NamedLoopback,
    Any,
}

/// What an SPSP server answered.
#[derive(Clone, Debug)]
pub struct Resolved {
    credentials: Credentials,
    receipts_enabled: bool,
    endpoint: PaymentPointer,
}

impl Resolved {
    /// The receiver's address and the shared secret.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// Takes the credentials.
    pub fn into_credentials(self) -> Credentials {
        self.credentials
    }

    /// Whether the server says that it will sign receipts with the query's key.
    pub fn receipts_enabled(&self) -> bool {
        self.receipts_enabled
    }

    /// The endpoint that answered, after any redirects. RFC 26 asks that a payer can see its host.
    pub fn endpoint(&self) -> &PaymentPointer {
        &self.endpoint
    }
}

impl Query {
    /// A query of `pointer` that trusts the system's roots and asks for no receipts.
    pub fn new(pointer: PaymentPointer) -> Self {
        let (timeout, private) = (TIMEOUT, Private::None);
        Self { pointer, receipts: None, tls: None, timeout, private, is_for_doubts: false }
    }

    /// Asks the receiver to sign receipts with `key` (RFC 39).
    pub fn receipts(self, key: ReceiptKey) -> Self {
        Self { receipts: Some(key), ..self }
    }

    /// Says that the credentials are wanted to [ask about doubts](crate::doubt_query). A receiver
    /// with books then gives them even for an invoice that is paid, expired or cancelled, though it
    /// declines money under them. Other servers ignore the header, which is `Stream-Doubts: ?1`.
    pub fn for_doubts(self) -> Self {
        Self { is_for_doubts: true, ..self }
    }

    /// Trusts these certificate authorities, in place of the system's roots.
    #[cfg(feature = "tls")]
    pub fn tls(self, authorities: TlsClientConfig) -> Self {
        Self { tls: Some(authorities), ..self }
    }

    /// The time for the whole query, redirects included: 10 seconds by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Allows any address, after a redirect too. The pointer's server can then aim a request at
    /// your own network, so this is for pointers that you trust.
    pub fn allow_private(self) -> Self {
        Self { private: Private::Any, ..self }
    }

    /// Allows a pointer that itself names `localhost` or a loopback address, as in development. A
    /// redirect to another host or port must still lead to a public address.
    pub fn allow_loopback(self) -> Self {
        Self { private: Private::NamedLoopback, ..self }
    }

    /// Connects only to public addresses, which is the default.
    pub fn public_only(self) -> Self {
        Self { private: Private::None, ..self }
    }

    /// Runs the query once. Cancel safe.
    ///
    /// # Errors
    ///
    /// An [`SpspError`] if the server cannot be reached securely and in time, refuses, or gives no
    /// SPSP reply. Its [`SpspErrorKind`] says which.
    pub async fn send(&self, runtime: Arc<dyn Runtime>) -> Result<Resolved, SpspError> {
        let (target, response) = self.fetch(&runtime, &self.headers()).await?;
        if !response.status().is_success() {
            return Err(self.refusal(&target, &response));
        }
        read_reply(&target, response)
    }

    /// The first answer that is no redirect, and who gave it.
    pub(super) async fn fetch(
        &self,
        runtime: &Arc<dyn Runtime>,
        headers: &HeaderMap,
    ) -> Result<(Target, Answered), SpspError> {
        let mut target = Target::new(self.pointer.0.clone());
        let following = self.follow(runtime, headers, &mut target);
        match runtime.timeout(self.timeout, following).await {
            Some(response) => Ok((target, response?)),
            None => Err(SpspError::from_link(target.timed_out(self.timeout))),
        }
    }

    async fn follow(
        &self,
        runtime: &Arc<dyn Runtime>,
        headers: &HeaderMap,
        target: &mut Target,
    ) -> Result<Answered, SpspError> {
        let mut has_left_origin = false;
        for _ in 0..=MAX_REDIRECTS {
            has_left_origin |= target.url().origin() != self.pointer.0.origin();
            let reach = self.reach(target.url(), has_left_origin);
            let response = self.get(runtime, headers.clone(), &target.within(reach)).await?;
            match response.status().as_u16() {
                301..=303 | 307 | 308 => *target = Target::new(redirect(target, &response)?),
                _ => return Ok(response),
            }
        }
        Err(not_spsp(target, format_args!("it is a redirect, after {MAX_REDIRECTS} others")))
    }

    async fn get(
        &self,
        runtime: &Arc<dyn Runtime>,
        mut headers: HeaderMap,
        target: &Target,
    ) -> Result<Answered, SpspError> {
        // Some firewalls refuse a request that has none.
        headers.insert(USER_AGENT, HeaderValue::from_static("ilp-stream"));
        let request = http_client::request(Method::GET, target, headers)
            .map_err(|error| SpspError::new(SpspErrorKind::InvalidPointer, error))?;
        let connected = Box::pin(target.connect(runtime, self.tls.as_ref(), &[])).await;
        let connection =
            Connection::start(target, connected.map_err(SpspError::from_link)?.0).await;
        let mut connection = connection.map_err(SpspError::from_link)?;
        let response = connection.exchange(target, request, MAX_REPLY_LEN).await;
        response.map_err(|(Unanswered::NotSent(e) | Unanswered::Lost(e))| SpspError::from_link(e))
    }

    fn reach(&self, url: &Url, has_left_origin: bool) -> Reach {
        match self.private {
            // Plain `http` names loopback, and the secret must not leave it.
            Private::Any if url.scheme() == "http" => Reach::Loopback,
            Private::Any => Reach::Anywhere,
            Private::NamedLoopback if names_loopback(url) && !has_left_origin => Reach::Loopback,
            Private::NamedLoopback | Private::None if url.scheme() == "http" => Reach::Nowhere,
            Private::NamedLoopback | Private::None => Reach::Public,
        }
    }

    /// Of the body only the reason is quoted, since the rest may hold a secret.
    fn refusal(&self, target: &Target, response: &Answered) -> SpspError {
        let body = response.body().as_deref().unwrap_or_default();
        let body: Value = serde_json::from_slice(without_bom(body)).unwrap_or_default();
        let reason =
            [&body["message"], &body["error"], &body["error"]["description"], &body["title"]]
                .into_iter()
                .find_map(|text| text.as_str().filter(|text| !text.trim().is_empty()));
        let decline = reason.and_then(Decline::from_text);
        let status = response.status().as_u16();
        let what =
            if status == 404 && decline.is_none() { "has no such receiver" } else { "refused" };
        let message = format!("the SPSP server {target} {what} (HTTP status {status})");
        let kind = SpspErrorKind::Status(status);
        match (decline, reason) {
            (Some(decline), _) => SpspError::new(kind, message).declined(decline),
            (None, Some(reason)) => {
                let secret = self.receipts.as_ref().map(|key| STANDARD.encode(key.expose_secret()));
                let reason =
                    Token::new(secret.unwrap_or_default()).quote_without(reason.as_bytes());
                SpspError::new(kind, format_args!("{message}: {reason}"))
            }
            (None, None) => SpspError::new(kind, message),
        }
    }

    fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let accept = "application/spsp4+json, application/spsp+json";
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        if self.is_for_doubts {
            headers.insert(FOR_DOUBTS.0, HeaderValue::from_static(FOR_DOUBTS.1));
        }
        if let Some(key) = &self.receipts {
            let parts = [(RECEIPT_NONCE, &key.nonce()[..]), (RECEIPT_SECRET, key.expose_secret())];
            for (name, bytes) in parts {
                if let Ok(mut value) = HeaderValue::try_from(STANDARD.encode(bytes)) {
                    value.set_sensitive(true);
                    headers.insert(name, value);
                }
            }
        }
        headers
    }
}

fn redirect(from: &Target, response: &Answered) -> Result<Url, SpspError> {
    let location =
        response.headers().get(LOCATION).and_then(|it| str::from_utf8(it.as_bytes()).ok());
    let is_downgrade = |to: &Url| from.url().scheme() == "https" && to.scheme() != "https";
    match location.map(|location| from.url().join(location)) {
        Some(Ok(to)) if check_secure(&to).is_ok() && !is_downgrade(&to) => Ok(to),
        Some(Ok(_)) => {
            let message = format!("the SPSP server {from} redirects to a URL that is not https");
            Err(SpspError::new(SpspErrorKind::Insecure, message))
        }
        Some(Err(_)) | None => Err(not_spsp(from, "it is a redirect with no valid Location")),
    }
}

pub(super) fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

fn read_reply(target: &Target, response: Answered) -> Result<Resolved, SpspError> {
    let (head, body) = response.into_parts();
    let body = body.map_err(|error| match error {
        BodyError::TooLong(_) => not_spsp(target, error),
        BodyError::Broken => SpspError::from_link(target.disconnected(error)),
    })?;
    let json: Value = serde_json::from_slice(without_bom(&body)).map_err(|_| {
        let media_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let media_type: String = media_type.unwrap_or("none").chars().take(100).collect();
        not_spsp(target, format_args!("it is not JSON (content type: {})", Printable(&media_type)))
    })?;
    let is_wallet_address = json["authServer"].is_string() && json["assetCode"].is_string();
    if is_wallet_address && json["destination_account"].is_null() {
        let why =
            "it is an Open Payments wallet address, which is paid through an incoming payment";
        return Err(not_spsp(target, why).open_payments());
    }
    let text = |field: &str| {
        json[field].as_str().ok_or_else(|| not_spsp(target, format_args!("it has no {field}")))
    };
    let address = text("destination_account")?.parse().map_err(|error| {
        not_spsp(target, format_args!("destination_account is not an ILP address: {error}"))
    })?;
    let secret = text("shared_secret")?.parse();
    let secret = secret.map_err(|_| not_spsp(target, "shared_secret is not 32 bytes in base64"))?;
    Ok(Resolved {
        credentials: Credentials::new(address, secret),
        receipts_enabled: json["receipts_enabled"] == true,
        endpoint: PaymentPointer(target.url().clone()),
    })
}

fn not_spsp(target: &Target, why: impl fmt::Display) -> SpspError {
    let message = format!("the answer of {target} is not an SPSP reply: {why}");
    SpspError::new(SpspErrorKind::InvalidReply, message)
}
