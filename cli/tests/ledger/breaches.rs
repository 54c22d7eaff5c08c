//! `pay --id` remembers that its path kept money.

use ilp_stream_ledger::Ledger;
use ilp_stream_sim::stack::Connector;
use ilp_stream_tokio::{
    CredentialOptions, Link, Reply, condition_of,
    journal::Breach,
    link::{BtpListener, BtpListenerConfig},
    packet::PacketType,
    rng, runtime,
    sans_io::wire::{Keys, StreamPacket},
};
use tokio::task::block_in_place;

use crate::{
    harness::{Books, Cluster},
    process::{Run, amount, assert_says, ilp_stream, text},
    sqlite::File,
};

async fn a_second_run_loses_nothing(books: Books<'_>, breach: Breach) {
    let connector = Connector::builder().max_packet(100).start(runtime()).unwrap();
    let server = connector.client("bob").await.unwrap().server().stateless().listen().unwrap();
    let to = server.credentials(&CredentialOptions::new()).unwrap();
    let config = BtpListenerConfig::new(([127, 0, 0, 1], 0).into()).any_token();
    let listener = BtpListener::bind(runtime(), config).await.unwrap();
    let (address, secret, link) = (to.address(), to.secret().to_base64(), listener.local_addr());
    let pay = format!(
        "pay {address} --secret {secret} --link btp+ws://{link} --json --send 100000 \
         --id {breach:?} --ledger {}",
        books.0
    );

    // It passes everything on, and changes what the Fulfills of money say.
    let (upstream, keys) = (connector.link("alice"), Keys::derive(to.secret()));
    tokio::spawn(async move {
        while let Ok((payer, _)) = listener.accept().await {
            while let Some(incoming) = payer.receive().await {
                let (prepare, responder) = incoming.into_parts();
                let is_money = prepare.amount > 0
                    && condition_of(&keys.fulfillment(&prepare.data)) == prepare.condition;
                let mut reply = upstream.send(prepare).await.unwrap();
                if let (true, Reply::Fulfill(fulfill)) = (is_money, &mut reply) {
                    let plaintext = keys.open(&fulfill.data).unwrap();
                    let sequence = StreamPacket::decode(&plaintext).unwrap().sequence();
                    let lie = StreamPacket::new(PacketType::Fulfill, sequence, 1, &[]).to_vec();
                    fulfill.data = match breach {
                        Breach::Underdelivered => keys.seal(&lie, &mut rng()),
                        Breach::UnreadableReplies => "ruined".into(),
                    };
                }
                responder.respond(reply);
            }
        }
    });

    let [first, second] =
        [(); 2].map(|()| block_in_place(|| ilp_stream(&pay).run().last("error", 1)));
    assert!((1..100_000).contains(&amount(&first["sent"])), "{first}");
    assert_eq!(connector.books().sent, amount(&first["sent"]).into());
    assert_says(text(&second["message"]), &["earlier attempt"]);
    assert_eq!(second["retryable"], false);
    let payment = Ledger::open(books.0).await.unwrap().payment(&format!("{breach:?}")).await;
    assert_eq!(payment.unwrap().unwrap().history().breach(), Some(breach));
}

async fn both_kinds_are_remembered(books: Books<'_>) {
    a_second_run_loses_nothing(books, Breach::Underdelivered).await;
    a_second_run_loses_nothing(books, Breach::UnreadableReplies).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_file_remembers_a_breach() {
    both_kinds_are_remembered(File::new().books()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_database_remembers_a_breach() {
    let cluster = Cluster::start();
    both_kinds_are_remembered(Books(&cluster.url()).init()).await;
}
