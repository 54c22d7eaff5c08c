//! The payments that have given their report and still await the answer to their goodbye.
//!
//! Their callers have moved on, so whatever could cut a goodbye off or be mistaken for its target
//! waits here. The core gives up on a goodbye within seconds, which bounds every wait.

use std::{collections::BTreeMap, sync::Arc};

use ilpv4_packet::Address;
use parking_lot::Mutex;

use crate::wait::{Counted, Gauge};

#[derive(Clone, Default)]
pub(crate) struct Goodbyes(Arc<Mutex<BTreeMap<Address, Arc<Gauge>>>>);

/// One payment's goodbye, until this is dropped.
pub(crate) struct Goodbye {
    goodbyes: Goodbyes,
    receiver: Address,
    counted: Option<Counted>,
}

impl Goodbyes {
    pub(crate) fn begin(&self, receiver: &Address) -> Goodbye {
        let counted = Some(self.0.lock().entry(receiver.clone()).or_default().enter());
        Goodbye { goodbyes: self.clone(), receiver: receiver.clone(), counted }
    }

    /// The wait for the goodbyes to `receiver`, if there are any.
    pub(crate) fn with(&self, receiver: &Address) -> Option<impl Future<Output = ()> + use<>> {
        let gauge = self.0.lock().get(receiver).cloned()?;
        Some(async move { gauge.emptied().await })
    }

    /// Waits for those that are under way now.
    pub(crate) async fn all(&self) {
        let gauges: Vec<_> = self.0.lock().values().cloned().collect();
        for gauge in gauges {
            gauge.emptied().await;
        }
    }
}

impl Drop for Goodbye {
    fn drop(&mut self) {
        drop(self.counted.take());
        let mut gauges = self.goodbyes.0.lock();
        if gauges.get(&self.receiver).is_some_and(|gauge| gauge.count() == 0) {
            gauges.remove(&self.receiver);
        }
    }
}
