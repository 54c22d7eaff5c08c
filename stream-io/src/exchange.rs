//! Single Prepares outside STREAM: raw packets, and the ILDCP query.

use std::{sync::Arc, time::Duration};

use ilp_stream_core::{Config, Error as StreamError, wire::condition_of};
use ilpv4_packet::{
    Address, ErrorClass, ErrorCode, Fulfill, MAX_DATA_LEN, Prepare, Reject, Reply,
    ildcp::{self, Account},
};

use crate::{
    Error, Link, Runtime,
    link::{LinkError, LinkErrorKind, SendError, SharedLink},
};

/// A connector answers an expired Prepare with R00, which takes a moment to come back.
const EXPIRY_GRACE: Duration = Duration::from_secs(1);

const ILDCP_EXPIRY: Duration = Duration::from_secs(60);
const ILDCP_TIMEOUT: Duration = Duration::from_secs(10);
const ILDCP_RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];

/// The pause before a query that failed after a new login is repeated.
const RECHECK_DELAY: Duration = Duration::from_secs(10);

/// Sends an application's own Prepare once the link has room. If it expires first, the Reject
/// names `ours`.
pub(crate) async fn send_raw(
    runtime: &Arc<dyn Runtime>,
    link: &SharedLink,
    ours: &Address,
    prepare: Prepare,
) -> Result<Fulfill, Error> {
    if prepare.data.len() > MAX_DATA_LEN {
        return Err(StreamError::TooLarge("the packet's data").into());
    }
    let time_left = || prepare.expires_at.saturating_duration_since(runtime.timestamp());
    runtime.timeout(time_left(), link.ready()).await;
    match time_left() {
        Duration::ZERO => {
            let reject = Reject::new(
                ErrorCode::R00_TRANSFER_TIMED_OUT,
                "the packet expired before it was sent",
            );
            Err(StreamError::Expired(Arc::new(reject.with_triggered_by(ours.clone()))).into())
        }
        left => exchange(runtime, link, prepare, left.saturating_add(EXPIRY_GRACE)).await,
    }
}

/// Sends `prepare` once, waits up to `limit`, and checks the fulfillment.
async fn exchange(
    runtime: &Arc<dyn Runtime>,
    link: &SharedLink,
    prepare: Prepare,
    limit: Duration,
) -> Result<Fulfill, Error> {
    let condition = prepare.condition;
    match runtime
        .timeout(limit, link.send(prepare))
        .await
        .ok_or_else(|| SendError::lost("the packet got no reply in time"))??
    {
        Reply::Fulfill(fulfill) if condition_of(&fulfill.fulfillment) == condition => Ok(fulfill),
        Reply::Fulfill(_) => Err(StreamError::WrongFulfillment.into()),
        Reply::Reject(reject) => Err(StreamError::Rejected(Arc::new(reject)).into()),
    }
}

/// Asks the connector for our address and asset.
pub(crate) async fn fetch_account(
    runtime: &Arc<dyn Runtime>,
    link: &SharedLink,
    config: &Config,
) -> Result<Account, Error> {
    let mut delays = ILDCP_RETRY_DELAYS.into_iter();
    loop {
        let request = ildcp::request(
            runtime.timestamp().saturating_add(config.get_packet_expiry().max(ILDCP_EXPIRY)),
        );
        let error = match exchange(runtime, link, request, ILDCP_TIMEOUT).await {
            Ok(fulfill) => {
                return Account::from_fulfill(&fulfill)
                    .map_err(|error| Error::Ildcp(Box::new(error.into())));
            }
            Err(error) => error,
        };
        let kind = link_error_kind(&error);
        let may_pass = error.is_retryable()
            || matches!(kind, Some(LinkErrorKind::Unavailable | LinkErrorKind::Disconnected));
        match (delays.next().filter(|_| may_pass), error) {
            (Some(delay), _) => runtime.sleep(delay).await,
            (None, Error::Stream(StreamError::Rejected(reject)))
                if reject.code().class() == ErrorClass::Relative =>
            {
                return Err(StreamError::Expired(reject).into());
            }
            // The link itself is at fault, and a static address would not help.
            (None, Error::Send(error))
                if !error.is_in_doubt() && kind != Some(LinkErrorKind::PeerError) =>
            {
                return Err(error.into());
            }
            (None, error) => return Err(Error::Ildcp(Box::new(error))),
        }
    }
}

/// Asks again after each of the link's new logins, until the answer is not `ours`.
pub(crate) async fn changed_account(
    runtime: &Arc<dyn Runtime>,
    link: &SharedLink,
    config: &Config,
    ours: &Account,
) -> Account {
    let mut checked = 0;
    loop {
        let logins = link.reconnected(checked).await;
        match fetch_account(runtime, link, config).await {
            Ok(account) if account != *ours => return account,
            Ok(_) => checked = logins,
            Err(error) => {
                tracing::warn!(%error, "cannot check the address after a new login");
                if error.is_retryable() {
                    runtime.timeout(RECHECK_DELAY, link.reconnected(logins)).await;
                } else {
                    checked = logins;
                }
            }
        }
    }
}

fn link_error_kind(error: &Error) -> Option<LinkErrorKind> {
    let Error::Send(error) = error else { return None };
    error.get_ref().downcast_ref().map(LinkError::kind)
}
