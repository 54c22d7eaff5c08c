use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use ilp_stream_core::{CredentialOptions, Credentials, Decline, ReceiptKey};
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::{MEDIA_TYPE, RECEIPT_NONCE, RECEIPT_SECRET, pointer::WELL_KNOWN_PATH};

/// A longer tag gets 404. Tags travel inside ILP addresses, which are short.
const MAX_TAG_LEN: usize = 256;

const METHODS: &str = "GET, HEAD, OPTIONS";

/// The header of a query for doubts, and its value, which is `true` as RFC 9651 writes it.
pub(super) const FOR_DOUBTS: (&str, &str) = ("stream-doubts", "?1");

/// What an SPSP client asked for.
#[derive(Clone, Debug)]
pub struct CredentialRequest {
    tag: Option<String>,
    receipt_key: Option<ReceiptKey>,
    is_for_doubts: bool,
    /// Whether the reply promises receipts. Clones share it.
    promises_receipts: Arc<AtomicBool>,
}

impl CredentialRequest {
    /// The path, percent-decoded and without its outer slashes: `alice` for `/alice`. There is
    /// none for `/` and `/.well-known/pay`. Anyone can ask for any tag.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// The key to sign receipts with, if the client wants them.
    pub fn receipt_key(&self) -> Option<&ReceiptKey> {
        self.receipt_key.as_ref()
    }

    /// Whether the client wants to [ask about doubts](super::Query::for_doubts). The packet that it
    /// lost may be the one that paid an invoice, so a closed invoice is no reason to refuse it.
    /// Anyone can say this, and it is the hook that keeps money out.
    pub fn is_for_doubts(&self) -> bool {
        self.is_for_doubts
    }

    /// Options with the tag and the receipt key.
    pub fn options(&self) -> CredentialOptions {
        let mut options = CredentialOptions::new();
        if let Some(tag) = &self.tag {
            options = options.tag(tag);
        }
        if let Some(key) = &self.receipt_key {
            options = options.receipts(key.clone());
        }
        options
    }

    /// As [`options`](Self::options), with receipts under `key` unless the client brought its own.
    /// The reply then promises receipts. This is for a receiver that gets the keys of a verifier
    /// some other way than in headers, and offers receipts on its behalf.
    pub fn options_with_receipts(&self, key: ReceiptKey) -> CredentialOptions {
        self.promises_receipts.store(true, Relaxed);
        self.options().receipts(self.receipt_key.clone().unwrap_or(key))
    }
}

/// Why an SPSP client gets no credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// There is no such receiver: 404.
    UnknownReceiver,
    /// The receiver cannot be paid just now: 503.
    Unavailable,
    /// The receiver takes no more money there: 404, with the reason as its message.
    Declined(Decline),
}

impl From<Decline> for Refusal {
    fn from(reason: Decline) -> Self {
        Self::Declined(reason)
    }
}

/// Answers one SPSP request, in any web framework. Serve it over HTTPS only.
///
/// `issue` is called at most once, for a well-formed GET or HEAD. If the request has a receipt
/// key, the reply promises receipts, so issue with [`CredentialRequest::options`].
pub fn respond<B>(
    request: &Request<B>,
    issue: impl FnOnce(&CredentialRequest) -> Result<Credentials, Refusal>,
) -> Response<String> {
    response(read(request).map_or_else(|early| early, |asked| answer(&asked, issue(&asked))))
}

/// As [`respond`], for an `issue` that must wait, as for a database. It reads `request` at once.
///
/// ```
/// use ilp_stream_io::{Server, spsp};
/// use spsp::{Refusal, http::{Request, Response}};
///
/// # async fn has_account(_: Option<&str>) -> bool { true }
/// async fn serve(server: &Server, request: Request<()>) -> Response<String> {
///     let issue = async |asked: spsp::CredentialRequest| match has_account(asked.tag()).await {
///         true => server.credentials(&asked.options()).map_err(|_| Refusal::UnknownReceiver),
///         false => Err(Refusal::UnknownReceiver),
///     };
///     spsp::respond_async(&request, issue).await
/// }
/// ```
pub fn respond_async<B, I, F>(
    request: &Request<B>,
    issue: I,
) -> impl Future<Output = Response<String>> + use<B, I, F>
where
    I: FnOnce(CredentialRequest) -> F,
    F: Future<Output = Result<Credentials, Refusal>>,
{
    let asked = read(request);
    async move {
        response(match asked {
            Ok(asked) => answer(&asked, issue(asked.clone()).await),
            Err(early) => early,
        })
    }
}

/// A status and a body.
type Answer = (StatusCode, String);

fn response((status, body): Answer) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, MEDIA_TYPE),
        // Each reply has its own secret, which no cache may keep or share.
        (header::CACHE_CONTROL, "no-cache, no-store"),
        (header::ALLOW, METHODS),
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "web-monetization-id"),
    ];
    let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}

/// Gives the answer itself to a request that is not for credentials.
fn read<B>(request: &Request<B>) -> Result<CredentialRequest, Answer> {
    match *request.method() {
        Method::GET | Method::HEAD => {}
        Method::OPTIONS => return Err((StatusCode::NO_CONTENT, String::new())),
        _ => return Err(error(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowedError", "Use GET")),
    }
    let receipt_key = receipt_key(request.headers())
        .map_err(|why| error(StatusCode::BAD_REQUEST, "InvalidReceiptHeadersError", why))?;
    let promises_receipts = Arc::new(receipt_key.is_some().into());
    let tag = tag(request.uri().path()).map_err(refuse)?;
    let is_for_doubts = request.headers().get(FOR_DOUBTS.0).is_some_and(|it| it == FOR_DOUBTS.1);
    Ok(CredentialRequest { tag, receipt_key, is_for_doubts, promises_receipts })
}

fn answer(asked: &CredentialRequest, issued: Result<Credentials, Refusal>) -> Answer {
    match issued {
        Ok(credentials) => {
            let body = json!({
                "destination_account": credentials.address().as_str(),
                "shared_secret": credentials.secret().to_base64(),
                "receipts_enabled": asked.promises_receipts.load(Relaxed),
            });
            (StatusCode::OK, body.to_string())
        }
        Err(refusal) => refuse(refusal),
    }
}

fn refuse(refusal: Refusal) -> Answer {
    let not_found = |message| error(StatusCode::NOT_FOUND, "InvalidReceiverError", message);
    match refusal {
        Refusal::UnknownReceiver => not_found("There is no such receiver"),
        Refusal::Declined(reason) => not_found(reason.as_str()),
        Refusal::Unavailable => {
            error(StatusCode::SERVICE_UNAVAILABLE, "UnavailableError", "Try again later")
        }
    }
}

fn error(status: StatusCode, id: &str, message: &str) -> Answer {
    (status, json!({ "id": id, "message": message }).to_string())
}

fn tag(path: &str) -> Result<Option<String>, Refusal> {
    let path = path.trim_end_matches('/');
    if path.is_empty() || path == WELL_KNOWN_PATH {
        return Ok(None);
    }
    match percent_decode_str(path.trim_start_matches('/')).decode_utf8() {
        Ok(tag) if tag.len() <= MAX_TAG_LEN && !tag.contains(char::is_control) => {
            Ok(Some(tag.into_owned()))
        }
        _ => Err(Refusal::UnknownReceiver),
    }
}

fn receipt_key(headers: &HeaderMap) -> Result<Option<ReceiptKey>, &'static str> {
    match (headers.get(RECEIPT_NONCE), headers.get(RECEIPT_SECRET)) {
        (None, None) => Ok(None),
        (Some(nonce), Some(secret)) => Ok(Some(ReceiptKey::new(
            decode(nonce).ok_or("Receipt-Nonce must be 16 bytes in base64")?,
            decode(secret).ok_or("Receipt-Secret must be 32 bytes in base64")?,
        ))),
        _ => Err("Send both Receipt-Nonce and Receipt-Secret, or neither"),
    }
}

/// Reads either base64 alphabet, padded or not.
fn decode<const N: usize>(value: &HeaderValue) -> Option<[u8; N]> {
    let text = value.to_str().ok()?.trim_end_matches('=').replace('-', "+").replace('_', "/");
    STANDARD_NO_PAD.decode(text).ok()?.try_into().ok()
}
