//! Closes a link whose account changes at a new login, if nobody else looks out for that.
//!
//! A client does look out, through `Link::reconnected`. But a link that wraps this one may not pass
//! that on, and amounts would then count another asset with nobody knowing.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use ilpv4_packet::{
    Reply,
    ildcp::{self, Account},
};

use super::queues::Queues;

/// The time that a query has, and the pause after one that failed.
const QUERY_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct AccountWatch {
    has_started: AtomicBool,
    is_left_to_caller: AtomicBool,
}

impl AccountWatch {
    /// Starts watching the account in `reply`, the first that an ILDCP query on this link has given.
    pub(super) fn start(self: &Arc<Self>, queues: &Arc<Queues>, reply: &Reply) {
        if let Some(ours) = account_in(reply)
            && !self.has_started.swap(true, Relaxed)
        {
            let (watch, link) = (self.clone(), queues.clone());
            queues.runtime.spawn(Box::pin(async move {
                link.ended.unless_set(watch.run(&link, ours)).await;
            }));
        }
    }

    pub(super) fn leave_to_caller(&self) {
        self.is_left_to_caller.store(true, Relaxed);
    }

    async fn run(&self, link: &Arc<Queues>, ours: Account) {
        let (runtime, mut checked) = (&link.runtime, 0);
        loop {
            let logins = link.reconnected(checked).await;
            if self.is_left_to_caller.load(Relaxed) {
                return;
            }
            let query = ildcp::request(runtime.timestamp().saturating_add(QUERY_TIME));
            let reply = runtime.timeout(QUERY_TIME, link.send(query)).await.and_then(Result::ok);
            match reply.as_ref().and_then(account_in) {
                Some(account) if account == ours => checked = logins,
                Some(_) => {
                    tracing::error!("the connector gave another account, so the link is closed");
                    return link.begin_close();
                }
                None => drop(runtime.timeout(QUERY_TIME, link.reconnected(logins)).await),
            }
        }
    }
}

fn account_in(reply: &Reply) -> Option<Account> {
    let Reply::Fulfill(fulfill) = reply else { return None };
    Account::from_fulfill(fulfill).ok()
}
