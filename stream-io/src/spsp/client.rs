use std::{fmt, io, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{
    HeaderMap, HeaderValue, Method,
    header::{ACCEPT, CONTENT_TYPE, LOCATION, USER_AGENT},
};
use ilp_stream_core::{Credentials, ReceiptKey};
use ilpv4_packet::Printable;
use serde_json::Value;

use super::{
    PaymentPointer, RECEIPT_NONCE, RECEIPT_SECRET, SpspError, SpspErrorKind, pointer::check_secure,
    public,
};
use crate::{
    Runtime,
    error::LinkErrorKind,
    net::{
        http_client::{self, Answered, BodyError, Connection, Unanswered},
        target::Target,
        tls::TlsClientConfig,
        url::{Url, UrlError},
    },
};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;
const MAX_REPLY_LEN: usize = 64 * 1024;

/// Gets credentials from `pointer`, with the defaults of [`Query`]. Cancel safe.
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
#[derive(Clone, Debug)]
#[must_use]
pub struct Query {
    pointer: PaymentPointer,
    receipts: Option<ReceiptKey>,
    tls: Option<TlsClientConfig>,
    timeout: Duration,
    is_public_only: bool,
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
        Self { pointer, receipts: None, tls: None, timeout: TIMEOUT, is_public_only: false }
    }

    /// Asks the receiver to sign receipts with `key` (RFC 39).
    pub fn receipts(self, key: ReceiptKey) -> Self {
        Self { receipts: Some(key), ..self }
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

    /// Connects only to public addresses, for a pointer that a stranger gave. A host that has only
    /// loopback, private, link-local or other special ones fails with
    /// [`NotPublic`](SpspErrorKind::NotPublic), as does a redirect to one.
    ///
    /// Each name is [resolved](Runtime::resolve) once, and the address that passed is the one dialled.
    pub fn public_only(self) -> Self {
        Self { is_public_only: true, ..self }
    }

    /// Runs the query once. Cancel safe.
    ///
    /// # Errors
    ///
    /// An [`SpspError`] if the server cannot be reached securely and in time, refuses, or gives no
    /// SPSP reply. Its [`SpspErrorKind`] says which.
    pub async fn send(&self, runtime: Arc<dyn Runtime>) -> Result<Resolved, SpspError> {
        let mut target = Target::new(self.pointer.0.clone());
        let outcome = runtime.timeout(self.timeout, self.follow(&runtime, &mut target)).await;
        outcome.ok_or_else(|| SpspError::from_link(target.timed_out(self.timeout)))?
    }

    async fn follow(
        &self,
        runtime: &Arc<dyn Runtime>,
        target: &mut Target,
    ) -> Result<Resolved, SpspError> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.get(runtime, target).await?;
            match response.status().as_u16() {
                200..=299 => return read_reply(target, response),
                301..=303 | 307 | 308 => *target = Target::new(redirect(target, &response)?),
                _ => return Err(refusal(target, &response)),
            }
        }
        Err(not_spsp(target, format_args!("it is a redirect, after {MAX_REDIRECTS} others")))
    }

    async fn get(
        &self,
        runtime: &Arc<dyn Runtime>,
        target: &Target,
    ) -> Result<Answered, SpspError> {
        let request = http_client::request(Method::GET, target, self.headers())
            .map_err(|error| SpspError::new(SpspErrorKind::InvalidPointer, error))?;
        let mut connection = self.open(runtime, target).await?;
        let response = connection.exchange(target, request, MAX_REPLY_LEN).await;
        response.map_err(|(Unanswered::NotSent(e) | Unanswered::Lost(e))| SpspError::from_link(e))
    }

    async fn open(
        &self,
        runtime: &Arc<dyn Runtime>,
        target: &Target,
    ) -> Result<Connection, SpspError> {
        let mut routes = vec![target.clone()];
        if self.is_public_only {
            let addresses = public::addresses(runtime, target).await?;
            routes = addresses.into_iter().map(|address| target.at(address)).collect();
        }
        let mut outcome = Err(target.unreachable(io::ErrorKind::NotFound.into()));
        for route in &routes {
            outcome = Connection::open(runtime, route, self.tls.as_ref()).await;
            if !outcome.as_ref().is_err_and(|error| error.kind() == LinkErrorKind::Unreachable) {
                break;
            }
        }
        outcome.map_err(SpspError::from_link)
    }

    fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let accept = "application/spsp4+json, application/spsp+json";
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        // Some firewalls refuse a request that has none.
        headers.insert(USER_AGENT, HeaderValue::from_static("ilp-stream"));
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
    let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
    let is_downgrade = |to: &Url| from.url().scheme() == "https" && to.scheme() != "https";
    match location.map(|location| from.url().join(location)) {
        Some(Ok(to)) if check_secure(&to).is_ok() && !is_downgrade(&to) => Ok(to),
        Some(Ok(_) | Err(UrlError::Scheme)) => {
            let message = format!("the SPSP server {from} redirects to a URL that is not https");
            Err(SpspError::new(SpspErrorKind::Insecure, message))
        }
        Some(Err(_)) | None => Err(not_spsp(from, "it is a redirect with no valid Location")),
    }
}

/// No error quotes the body, since it may hold the secret.
fn refusal(target: &Target, response: &Answered) -> SpspError {
    let body = response.body().as_deref().unwrap_or_default();
    let body: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let reason = body["message"].as_str().and_then(ilp_stream_core::Decline::from_text);
    let status = response.status().as_u16();
    let what = if status == 404 && reason.is_none() { "has no such receiver" } else { "refused" };
    let message = format!("the SPSP server {target} {what} (HTTP status {status})");
    reason
        .into_iter()
        .fold(SpspError::new(SpspErrorKind::Status(status), message), SpspError::declined)
}

fn read_reply(target: &Target, response: Answered) -> Result<Resolved, SpspError> {
    let (head, body) = response.into_parts();
    let body = body.map_err(|error| match error {
        BodyError::TooLong(_) => not_spsp(target, error),
        BodyError::Broken => SpspError::from_link(target.disconnected(error)),
    })?;
    let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
    let json: Value = serde_json::from_slice(json).map_err(|_| {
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
