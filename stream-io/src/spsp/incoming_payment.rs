//! What an Open Payments incoming payment shows to anybody: how much it has received.

use std::{sync::Arc, time::Duration};

use http::{
    HeaderMap, HeaderValue,
    header::{ACCEPT, AGE, CACHE_CONTROL, DATE},
};
use ilpv4_packet::{Asset, Timestamp};
use serde_json::Value;

use super::{Query, SpspError, SpspErrorKind, client::without_bom};
use crate::{Runtime, net::body::BodyError};

/// An incoming payment's `receivedAmount`, from [`Query::received_amount`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Received {
    /// What has arrived from all its payers, in base units.
    pub amount: u64,
    /// What that counts.
    pub asset: Asset,
    /// A time by the server's own clock at or before which the amount was read, if the answer is
    /// dated. It allows for the time that the answer spent on its way and in caches.
    pub as_of: Option<Timestamp>,
}

impl Query {
    /// Takes the query's URL for that of an Open Payments incoming payment, and reads what it has
    /// received. That needs no grant. The rules for addresses, redirects and time are those of
    /// [`send`](Self::send). Cancel safe.
    ///
    /// # Errors
    ///
    /// Those of [`send`](Self::send), with [`InvalidReply`](SpspErrorKind::InvalidReply) if the
    /// answer has no `receivedAmount`.
    pub async fn received_amount(&self, runtime: Arc<dyn Runtime>) -> Result<Received, SpspError> {
        let headers = [(ACCEPT, "application/json"), (CACHE_CONTROL, "no-cache")];
        let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
        let began = runtime.now();
        let (target, response) = self.fetch(&runtime, &HeaderMap::from_iter(headers)).await?;
        let (head, body) = response.into_parts();
        let status = head.status.as_u16();
        if !head.status.is_success() {
            let what = if status == 404 { "has no such incoming payment" } else { "refused" };
            let message = format_args!("the server {target} {what} (HTTP status {status})");
            return Err(SpspError::new(SpspErrorKind::Status(status), message));
        }
        if let Err(error @ BodyError::Broken) = body {
            return Err(SpspError::from_link(target.disconnected(error)));
        }
        let (amount, asset) = body.ok().and_then(|body| amount(&body)).ok_or_else(|| {
            let message = format_args!(
                "the answer of {target} is not an incoming payment: it has no valid receivedAmount"
            );
            SpspError::new(SpspErrorKind::InvalidReply, message)
        })?;
        Ok(Received { amount, asset, as_of: as_of(&head.headers, runtime.now() - began) })
    }
}

fn amount(body: &[u8]) -> Option<(u64, Asset)> {
    let json: Value = serde_json::from_slice(without_bom(body)).ok()?;
    let amount = &json["receivedAmount"];
    let scale = amount["assetScale"].as_u64()?.try_into().ok()?;
    Some((
        amount["value"].as_str()?.parse().ok()?,
        Asset::new(amount["assetCode"].as_str()?, scale),
    ))
}

/// A server dates its answer after it has read the amount, and some caches date it anew.
fn as_of(headers: &HeaderMap, elapsed: Duration) -> Option<Timestamp> {
    let date = httpdate::parse_http_date(headers.get(DATE)?.to_str().ok()?).ok()?;
    let age = headers.get(AGE).map_or(Some(0), |age| age.to_str().ok()?.parse().ok())?;
    Some(date.checked_sub(Duration::from_secs(age))?.checked_sub(elapsed)?.into())
}
