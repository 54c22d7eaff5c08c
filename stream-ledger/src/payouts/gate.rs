//! Where payouts that share something take turns, and learn whether it is there at all.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use ilp_stream_tokio::{Credentials, spsp::PaymentPointer};
use tokio::{sync::OwnedMutexGuard, time::Instant};

use super::Cause;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Link,
    /// A pointer's URL, or an ILP address.
    Payee(String),
    IncomingPayment(String),
    /// The host and port of a URL.
    Host(String),
    /// An ILP address without its last segment, in which a receiver's credentials differ.
    Node(String),
}

impl Key {
    pub(super) fn host(url: &PaymentPointer) -> Self {
        Self::Host(url.url().split('/').nth(2).unwrap_or_default().into())
    }

    pub(super) fn node(credentials: &Credentials) -> Self {
        Self::Node(credentials.address().as_str().rsplit_once('.').unwrap_or_default().0.into())
    }
}

/// What the last payout through a gate found.
#[derive(Default)]
pub(super) enum Health {
    #[default]
    Unknown,
    Up,
    Down(Instant, Arc<Cause>),
}

pub(super) type Gate = tokio::sync::Mutex<Health>;
pub(super) type Turn = OwnedMutexGuard<Health>;

/// What the payouts with one key share. It is forgotten once none of them holds it.
pub(super) struct Shared<T>(Mutex<HashMap<Key, Weak<T>>>);

impl<T> Shared<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(super) fn get(&self, key: Key, make: impl FnOnce() -> T) -> Arc<T> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() == all.capacity() {
            all.retain(|_, it| it.strong_count() > 0);
            let held = all.len();
            all.reserve(held);
        }
        let entry = all.entry(key).or_default();
        let shared = entry.upgrade().unwrap_or_else(|| Arc::new(make()));
        *entry = Arc::downgrade(&shared);
        shared
    }
}

/// Waits for a turn. If the payout before has found nobody there meanwhile, that is this one's
/// failure too, so that a queue does not wait out the same timeout one by one.
pub(super) async fn enter(gate: Arc<Gate>) -> Result<Turn, Arc<Cause>> {
    let began = Instant::now();
    let turn = gate.lock_owned().await;
    match &*turn {
        Health::Down(at, cause) if *at > began => Err(cause.clone()),
        _ => Ok(turn),
    }
}
