//! What Rust programs expect of a library: streams, and errors with a source.

use std::error::Error as _;

use futures_util::{StreamExt, TryStreamExt};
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
