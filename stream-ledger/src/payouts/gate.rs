//! Where payouts that share something take turns, and learn whether it is there at all.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use tokio::{sync::OwnedMutexGuard, time::Instant};

use super::Cause;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Link,
    /// A pointer's URL, or an ILP address.
    Payee(String),
    IncomingPayment(String),
}

/// What the last payout through a gate found.
#[derive(Default)]
pub(super) enum Health {
    #[default]
    Unknown,
    Up,
    Down(Instant, Arc<Cause>),
}

/// The gates that payouts are using, and how many use each. The others are forgotten.
#[derive(Default)]
pub(super) struct Gates(Mutex<HashMap<Key, (usize, Shared)>>);

pub(super) struct Gate {
    gates: Arc<Gates>,
    key: Key,
    pub(super) health: Shared,
}

pub(super) type Shared = Arc<tokio::sync::Mutex<Health>>;
pub(super) type Turn = OwnedMutexGuard<Health>;

impl Gates {
    pub(super) fn get(self: &Arc<Self>, key: Key) -> Gate {
        let mut gates = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (users, health) = gates.entry(key.clone()).or_default();
        *users += 1;
        Gate { gates: self.clone(), key, health: health.clone() }
    }
}

impl Gate {
    /// Waits for its turn. If the payout before it has found nobody there meanwhile, that is this
    /// one's failure too, so that a queue does not wait out the same timeout one by one.
    pub(super) async fn enter(&self) -> Result<Turn, Arc<Cause>> {
        let began = Instant::now();
        let turn = self.health.clone().lock_owned().await;
        match &*turn {
            Health::Down(at, cause) if *at > began => Err(cause.clone()),
            _ => Ok(turn),
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        let mut gates = self.gates.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((users, _)) = gates.get_mut(&self.key) {
            *users -= 1;
            if *users == 0 {
                gates.remove(&self.key);
            }
        }
    }
}
