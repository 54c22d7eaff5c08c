//! Journalled payments and streams, with journals that work, fail, hang and panic.

use std::{
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use futures_util::FutureExt;
use ilp_stream_conformance::{on_every_adapter, on_every_runtime};
use ilp_stream_tokio::{
    Config, Order, StreamError, Totals,
    journal::{Entry, History, Journal},
};

use crate::{
    Rt,
    ends::{Ends, credentials},
};

on_every_runtime!(
    a_payment_is_made_once_and_its_journal_is_free_when_it_ends,
    a_connection_journals_its_streams,
    no_end_is_reported_while_the_journal_is_being_dropped,
);
// A task that panics fails a simulation.
on_every_adapter!(a_journal_that_breaks_stops_the_payment_and_is_dropped);

#[derive(Clone, Copy, Debug)]
enum Breakdown {
    Fails,
    Hangs,
    Panics,
}

/// The number of handles to `disk` shows whether the journal has been dropped.
struct Notebook {
    disk: Arc<Mutex<History>>,
    /// It strikes once anything is known to be paid.
    breakdown: Option<Breakdown>,
}

impl Journal for Notebook {
    type Error = &'static str;

    fn history(&self) -> History {
        self.disk.lock().unwrap().clone()
    }

    async fn write(&mut self, entries: Vec<Entry>) -> Result<(), &'static str> {
        match self.breakdown.filter(|_| entries.iter().any(|it| matches!(it, Entry::Closed(..)))) {
            Some(Breakdown::Fails) => return Err("the disk is full"),
            Some(Breakdown::Hangs) => std::future::pending().await,
            Some(Breakdown::Panics) => panic!("a journal panics, as this test wants"),
            None => {}
        }
        entries.iter().for_each(|entry| self.disk.lock().unwrap().apply(entry).unwrap());
        Ok(())
    }
}

async fn a_payment_is_made_once_and_its_journal_is_free_when_it_ends(runtime: Rt) {
    let (ends, disk) = (Ends::in_hundreds(&runtime).await, Arc::<Mutex<History>>::default());
    let server = ends.open_server().listen().unwrap();
    for _ in 0..2 {
        let journal = Notebook { disk: disk.clone(), breakdown: None };
        let payment = ends.alice.pay_journalled(&credentials(&server), Order::send(1000), journal);
        assert_eq!(payment.finished().await.unwrap().totals().sent, 1000);
        assert_eq!(disk.lock().unwrap().totals(), Totals::new(1000, 1000, 0));
        drop(payment);
        assert_eq!((Arc::strong_count(&disk), server.totals().received), (1, 1000));
    }
}

async fn a_journal_that_breaks_stops_the_payment_and_is_dropped(runtime: Rt) {
    for breakdown in [Breakdown::Fails, Breakdown::Hangs, Breakdown::Panics] {
        let (ends, disk) = (Ends::in_hundreds(&runtime).await, Arc::<Mutex<History>>::default());
        let server = ends.open_server().listen().unwrap();
        let alice = ends.alice.with_config(Config::new().stall_timeout(Duration::from_secs(1)));
        let journal = Notebook { disk: disk.clone(), breakdown: Some(breakdown) };
        let payment = alice.pay_journalled(&credentials(&server), Order::send(100_000), journal);
        let error = payment.await.unwrap_err();
        assert!(
            matches!(error.stream_error(), Some(StreamError::JournalFailed(_))),
            "{breakdown:?}: {error}"
        );
        let (totals, spent) = (error.totals().unwrap(), disk.lock().unwrap().spent());
        assert_eq!((totals.sent, totals.in_doubt), (server.totals().received as u64, 0));
        assert!((1..=spent).contains(&totals.sent) && spent < 100_000, "{totals:?}");
        while Arc::strong_count(&disk) > 1 {
            runtime.sleep(Duration::from_millis(1)).await;
        }
    }
}

async fn a_connection_journals_its_streams(runtime: Rt) {
    let (ends, disk) = (Ends::in_hundreds(&runtime).await, Arc::<Mutex<History>>::default());
    let server = ends.open_server().listen().unwrap();
    let connection = ends.alice.open_connection(&credentials(&server)).await.unwrap();
    let [first, second] = [(); 2].map(|()| Notebook { disk: disk.clone(), breakdown: None });
    connection.set_journal(first).unwrap();
    assert!(connection.set_journal(second).is_err());
    for amount in [700, 300] {
        connection.open_stream().await.unwrap().pay(amount).await.unwrap();
    }
    connection.close().await.unwrap();
    assert_eq!(disk.lock().unwrap().totals(), Totals::new(1000, 1000, 0));
}

type Look = Box<dyn FnOnce() + Send>;

/// It writes only once it has been given something to run when it is dropped.
struct Watched {
    given: futures_channel::oneshot::Receiver<Look>,
    on_drop: Option<Look>,
}

impl Journal for Watched {
    type Error = &'static str;

    fn history(&self) -> History {
        History::default()
    }

    async fn write(&mut self, _: Vec<Entry>) -> Result<(), &'static str> {
        if self.on_drop.is_none() {
            self.on_drop = (&mut self.given).await.ok();
        }
        Ok(())
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.on_drop.take().into_iter().for_each(|look| look());
    }
}

async fn no_end_is_reported_while_the_journal_is_being_dropped(runtime: Rt) {
    let ends = Ends::in_hundreds(&runtime).await;
    let server = ends.open_server().listen().unwrap();
    let (tell, had_ended) = mpsc::channel();

    let (give, given) = futures_channel::oneshot::channel::<Look>();
    let journal = Watched { given, on_drop: None };
    let payment = ends.alice.pay_journalled(&credentials(&server), Order::send(1000), journal);
    let (payment, told) = (Arc::new(payment), tell.clone());
    let watched = payment.clone();
    let look = move || told.send(watched.finished().now_or_never().is_some()).unwrap();
    assert!(give.send(Box::new(look)).is_ok());
    payment.finished().await.unwrap();
    assert_eq!(had_ended.try_recv(), Ok(false));

    let (give, given) = futures_channel::oneshot::channel::<Look>();
    let connection = Arc::new(ends.alice.open_connection(&credentials(&server)).await.unwrap());
    connection.set_journal(Watched { given, on_drop: None }).unwrap();
    let watched = connection.clone();
    let look = move || tell.send(watched.closed().now_or_never().is_some()).unwrap();
    assert!(give.send(Box::new(look)).is_ok());
    connection.open_stream().await.unwrap().pay(100).await.unwrap();
    connection.close().await.unwrap();
    assert_eq!(had_ended.try_recv(), Ok(false));
}
