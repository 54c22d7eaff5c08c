//! What Rust programs expect of a library: streams, and errors with a source.

use std::error::Error as _;

use futures_util::{FutureExt, StreamExt, TryStreamExt, future::join_all};
use ilp_stream_ledger::{ErrorKind, Ledger, Terms};

use crate::world::{World, usd};

#[tokio::test]
async fn the_feed_is_a_stream_that_ends_after_an_error_which_cannot_pass() {
    let world = World::new().await;
    let ledger = &world.ledger;
    for tag in ["a", "b"] {
        ledger.create_invoice(tag, &Terms::new(5, usd())).await.unwrap();
    }
    let tags = ledger.feed().into_stream().map_ok(|(_, event)| event.tag().unwrap().to_owned());
    let tags: Vec<_> = tokio::spawn(tags.take(2).try_collect()).await.unwrap().unwrap();
    assert_eq!(tags, ["a", "b"]);

    let foreign = ledger.feed().after(Some("e9-0-0".parse().unwrap())).into_stream();
    let kinds: Vec<_> = foreign.map(|item| item.unwrap_err().kind()).collect().await;
    assert_eq!(kinds, [ErrorKind::Invalid]);
}

#[tokio::test]
async fn an_error_has_that_of_the_system_or_the_driver_as_its_source() {
    let folder = tempfile::tempdir().unwrap();
    let error = Ledger::create(folder.path().join("absent/books.db")).await.unwrap_err();
    let source = error.source().unwrap().downcast_ref::<std::io::Error>();
    assert_eq!(source.unwrap().kind(), std::io::ErrorKind::NotFound);

    let path = folder.path().join("books.db");
    let ledger = Ledger::create(&path).await.unwrap();
    rusqlite::Connection::open(&path).unwrap().execute_batch("DROP TABLE invoices").unwrap();
    assert!(ledger.invoice("a").await.unwrap_err().source().unwrap().is::<rusqlite::Error>());
}

#[tokio::test]
async fn lookups_at_once_each_get_their_own_answer_whatever_becomes_of_the_others() {
    let world = World::new().await;
    let ledger = &world.ledger;
    for (tag, amount) in [("a\\", 1), ("b", 2), ("damaged", 3)] {
        ledger.create_invoice(tag, &Terms::new(amount, usd())).await.unwrap();
    }
    let file = rusqlite::Connection::open(ledger.location().path().unwrap()).unwrap();
    file.execute_batch("UPDATE invoices SET amount = 'x' WHERE tag = 'damaged'").unwrap();
    let mut neglected = Box::pin(ledger.invoice("b"));
    assert!((&mut neglected).now_or_never().is_none());

    // They are more than one query takes.
    let tags = ["a\\", "", "b", "damaged", "B"].repeat(300);
    let found = join_all(tags.iter().map(|tag| ledger.invoice(tag))).await.into_iter();
    let amounts: Vec<_> = found.map(|it| Some(it.ok()?.map_or(0, |it| it.amount))).collect();
    assert_eq!(amounts, [Some(1), Some(0), Some(2), None, Some(0)].repeat(300));
}
