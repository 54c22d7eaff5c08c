//! What a receiver's books answer about a sender's doubts, on both stores.

use std::time::Duration;

use futures_util::future::join_all;
use ilp_stream_ledger::Ledger;
use ilp_stream_tokio::{
    Condition, ErrorCode, Prepare, Reply,
    doubt_query::{Answer, BooksId},
    runtime,
    sans_io::wire::{Frame, StreamPacket},
    spsp,
};

use crate::{
    harness::{Books, Cluster, PASSWORD, PATIENCE, Payer, Receiver},
    invoices::{invoice, refusal},
    sqlite::File,
};

pub(crate) async fn id_of(books: Books<'_>) -> BooksId {
    Ledger::open(books.0).await.unwrap().bookkeeper().start().await.unwrap().books_id()
}

/// Asks until there is an answer, as a sender does.
async fn ask_as(
    payer: &Payer,
    receiver: &Receiver,
    books: Option<BooksId>,
    packet: &Prepare,
) -> Answer {
    let Prepare { ref condition, expires_at, .. } = *packet;
    let question = Frame::DoubtQuestion { condition: condition.as_bytes(), books, expires_at };
    let mut query = payer.forge(1, 0, &[question]);
    query.condition = Condition::new(*query.data.first_chunk().unwrap());
    let asking = async {
        loop {
            let Some(reply) = payer.open(&receiver.send(&query).await) else { continue };
            let reply = StreamPacket::decode(&reply).unwrap();
            break reply.frames().iter().find_map(|frame| match *frame {
                Frame::DoubtAnswer { answer, .. } => Some(answer),
                _ => None,
            });
        }
    };
    tokio::time::timeout(PATIENCE, asking).await.unwrap().unwrap()
}

pub(crate) async fn ask(receiver: &Receiver, books: BooksId, packet: &Prepare) -> Answer {
    ask_as(&Payer::tagged("asker"), receiver, Some(books), packet).await
}

async fn is_deferred(receiver: &Receiver, packet: &Prepare) -> bool {
    let reply = receiver.send(packet).await;
    matches!(reply, Reply::Reject(it) if it.code() == ErrorCode::T99_APPLICATION_ERROR)
}

async fn the_books_say_what_arrived_and_bar_the_rest(books: Books<'_>, other: BooksId) {
    let (id, payer) = (id_of(books).await, Payer::tagged("alice"));
    let mut receiver = Receiver::start(&["--ledger", books.0]).await;
    let [booked, void, lost, foreign, mut distant] = [1, 2, 4, 8, 16].map(|it| payer.packet(it));
    distant.expires_at = distant.expires_at.saturating_add(Duration::from_secs(86_400));
    assert!(receiver.takes(&booked).await && receiver.takes(&void).await);
    books.text(&["--void", &hex::encode(void.condition.as_bytes())]);
    assert_eq!(ask(&receiver, other, &booked).await, Answer::Arrived(1));
    assert_eq!(ask(&receiver, id, &void).await, Answer::Barred);
    assert_eq!(ask(&receiver, id, &lost).await, Answer::Barred);
    assert_eq!(ask(&receiver, other, &foreign).await, Answer::Unknown);
    assert_eq!(ask_as(&payer, &receiver, None, &foreign).await, Answer::Unknown);
    assert_eq!(ask(&receiver, id, &distant).await, Answer::Unknown);
    receiver.signal(rustix::process::Signal::KILL);
    receiver.exit().await;

    let receiver = Receiver::start(&["--ledger", books.0, "--stateless"]).await;
    let copies = [&lost, &lost, &lost, &void, &void, &void].map(|it| is_deferred(&receiver, it));
    assert_eq!(join_all(copies).await, [true; 6]);
    assert!(receiver.takes(&foreign).await);
    assert_eq!(ask(&receiver, id, &payer.packet(1)).await, Answer::Barred);
    assert_eq!(books.totals()["received"], "9");
}

async fn a_query_and_a_booking_that_race_agree(books: Books<'_>) {
    let (id, payer) = (id_of(books).await, Payer::tagged("alice"));
    let flags = ["--ledger", books.0, "--stateless"];
    let (left, right) = tokio::join!(Receiver::start(&flags), Receiver::start(&flags));
    let race = async |turn: u64| {
        let packet = payer.packet(1);
        let after = |millis| tokio::time::sleep(Duration::from_millis(millis));
        let (is_taken, answer) = tokio::join!(
            async {
                after(turn * 3 + turn % 5 * 4).await;
                left.takes(&packet).await
            },
            async {
                after(turn * 3).await;
                ask(if turn.is_multiple_of(4) { &left } else { &right }, id, &packet).await
            },
        );
        assert!(!is_taken || answer == Answer::Arrived(1), "{answer:?} of a fulfilled packet");
        (*packet.condition.as_bytes(), answer)
    };
    let answers = join_all((0..100).map(race)).await;
    let standing = books.standing();
    assert!(answers.iter().all(|(it, said)| *said != Answer::Barred || !standing.contains_key(it)));
}

async fn a_paid_invoice_stops_no_query(books: Books<'_>) {
    invoice(books, "order --amount 10 --asset USD:2").exited(0);
    let receiver = Receiver::start(&["--ledger", books.0, "--invoices-only", "--spsp", "0"]).await;
    let packet = Payer::tagged("order").packet(10);
    assert!(receiver.takes(&packet).await);
    let pointer = format!("{}/order", receiver.ready["spsp"].as_str().unwrap());
    let query = spsp::Query::new(pointer.parse().unwrap()).allow_loopback();
    assert!(query.send(runtime()).await.is_err());
    let payer = Payer::with(query.for_doubts().send(runtime()).await.unwrap().into_credentials());
    assert_eq!(ask_as(&payer, &receiver, None, &packet).await, Answer::Arrived(10));
    assert_eq!(refusal(&receiver, &payer, &payer.packet(1)).await.unwrap(), "the invoice is paid");
}

#[tokio::test]
async fn a_file_answers_doubt_queries() {
    let other = File::new();
    let other_id = id_of(other.books()).await;
    the_books_say_what_arrived_and_bar_the_rest(File::new().books(), other_id).await;
    a_query_and_a_booking_that_race_agree(File::new().books()).await;
    a_paid_invoice_stops_no_query(other.books()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_database_answers_doubt_queries() {
    let cluster = Cluster::start();
    let ((a, _), (b, client)) = (cluster.new_schema("a").await, cluster.new_schema("b").await);
    let other_id = id_of(Books(&b).init()).await;
    the_books_say_what_arrived_and_bar_the_rest(Books(&a).init(), other_id).await;
    a_paid_invoice_stops_no_query(Books(&a)).await;
    // A booking dawdles once it has looked for bars, so that queries meet it there.
    let dawdle = "
        CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(0.03); RETURN NULL; END';
        CREATE TRIGGER dawdle BEFORE INSERT ON packets EXECUTE FUNCTION dawdle()";
    client.batch_execute(dawdle).await.unwrap();
    a_query_and_a_booking_that_race_agree(Books(&b)).await;
}

/// Schema 2's receivers on PostgreSQL look at the version only while they are idle.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_receiver_that_knows_no_bars_cannot_book() {
    let cluster = Cluster::start();
    let (url, client) = cluster.new_schema("a").await;
    let as_it_books = "INSERT INTO events (happened_at, kind, first_packet, last_packet, batch)
                       VALUES (0, 'packets', 1, 1, 1)";
    Books(&url).init();
    let refusal = client.batch_execute(as_it_books).await.unwrap_err();
    assert_eq!(refusal.as_db_error().unwrap().constraint(), Some("the_receiver_must_be_upgraded"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn an_ordinary_role_keeps_books_and_without_the_servers_identity_only_bars_nothing() {
    let cluster = Cluster::start();
    let client = cluster.connect().await;
    let role =
        format!("CREATE ROLE shop LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA AUTHORIZATION shop");
    client.batch_execute(&role).await.unwrap();
    let (url, payer) = (cluster.url().replace("books:", "shop:"), Payer::tagged("alice"));
    let (id, first) = (id_of(Books(&url).init()).await, Receiver::start(&["--ledger", &url]).await);
    assert_eq!(ask(&first, id, &payer.packet(1)).await, Answer::Barred);

    let revoke = "REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC";
    client.batch_execute(revoke).await.unwrap();
    let second = Receiver::start(&["--ledger", &url]).await;
    for receiver in [first, second] {
        let packet = payer.packet(7);
        assert!(receiver.takes(&packet).await);
        assert_eq!(ask(&receiver, id, &packet).await, Answer::Arrived(7));
        for id in [id, id_of(Books(&url)).await] {
            assert_eq!(ask(&receiver, id, &payer.packet(1)).await, Answer::Unknown);
        }
        assert_eq!(receiver.log().matches("pg_control_system").count(), 1, "{}", receiver.log());
    }
}
