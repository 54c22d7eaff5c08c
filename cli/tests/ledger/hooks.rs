//! A bookkeeper beside the application's own hook and lookup.

use std::convert::Infallible;

use ilp_stream_ledger::{Bookkeeper, Ledger, Terms};
use ilp_stream_sim::stack::Connector;
use ilp_stream_tokio::{CredentialOptions, Order, Room, ServerBuilder, Ticket, runtime};

use crate::{
    harness::{Books, Cluster, server_secret},
    process::assert_says,
    sqlite::File,
};

async fn bookkeeper(location: &str) -> Bookkeeper {
    Ledger::open(location).await.unwrap().bookkeeper().start().await.unwrap()
}

#[tokio::test]
async fn a_second_hook_or_lookup_is_refused_in_either_order() {
    let (file, connector) = (File::new(), Connector::builder().start(runtime()).unwrap());
    let (books, bob) = (bookkeeper(&file.path).await, connector.client("bob").await.unwrap());
    type Addition = fn(ServerBuilder) -> ServerBuilder;
    let additions: [(Addition, _); 2] = [
        (|it| it.should_fulfill(async |ticket| ticket.accept().await.unwrap()), "attach_with"),
        (|it| it.room(async |_| Ok::<_, Infallible>(Room::UNLIMITED)), "one lookup"),
    ];
    for (add, words) in additions {
        for server in [add(books.attach(bob.server())), books.attach(add(bob.server()))] {
            assert_says(&server.listen().unwrap_err().to_string(), &[words]);
        }
    }
}

#[tokio::test]
async fn a_hook_that_ends_by_booking_runs_with_the_lookup_or_without() {
    for is_attached in [true, false] {
        let (file, connector) = (File::new(), Connector::builder().start(runtime()).unwrap());
        let (books, bob) = (bookkeeper(&file.path).await, connector.client("bob").await.unwrap());
        let ours = books.clone();
        let hook = move |ticket: Ticket| {
            let books = ours.clone();
            async move {
                match ticket.tag() {
                    Some("closed") => ticket.refuse("this account is closed"),
                    _ => drop(books.book(ticket).await),
                }
            }
        };
        let server = match is_attached {
            true => books.attach_with(bob.server().stateless(), hook),
            false => bob.server().stateless().should_fulfill(hook),
        };
        let (server, alice) = (server.listen().unwrap(), connector.client("alice").await.unwrap());
        let to = |tag| server.credentials(&CredentialOptions::new().tag(tag)).unwrap();
        alice.pay(&to("closed"), Order::send(5)).await.unwrap_err();
        alice.pay(&to("open"), Order::send(7)).await.unwrap();
        if is_attached {
            let terms = Terms::new(10, bob.asset().clone());
            books.ledger().create_invoice("order", &terms).await.unwrap();
            alice.quote(&to("order"), Order::deliver(1000)).await.unwrap_err();
        }
        assert_eq!(file.books().totals()["received"], "7");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_server_on_a_database_needs_a_secret() {
    let (cluster, connector) = (Cluster::start(), Connector::builder().start(runtime()).unwrap());
    let books = bookkeeper(Books(&cluster.url()).init().0).await;
    let bob = connector.client("bob").await.unwrap();
    assert_says(&books.attach(bob.server()).listen().unwrap_err().to_string(), &["one secret"]);
    books.attach(bob.server()).secret(server_secret()).listen().unwrap();
}
