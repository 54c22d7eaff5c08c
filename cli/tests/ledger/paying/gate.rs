//! Stands before a receiver that keeps books, and takes the doubt queries that are meant for it.

use ilp_stream_sim::stack::Connector;
use ilp_stream_tokio::{
    Config, ErrorCode, Issuer, Link, Prepare, Reject, Reply,
    doubt_query::{Answer, DoubtQuery},
    link::{BtpListener, BtpListenerConfig, SharedLink},
    packet::ildcp::Account,
    rng, runtime,
    sans_io::{Instant, Now},
};

use crate::harness::server_secret;

/// What a payer hears when it asks about its doubts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Answers {
    /// What the receiver's books say.
    Truly,
    /// Nothing, though the receiver has named its books.
    Never,
    /// That each packet is barred, though it may have been taken.
    Falsely,
}

/// Gives the link for the receiver whose account is `token`.
pub(super) async fn open(connector: &Connector, token: &str, answers: Answers) -> String {
    let client = connector.client(token).await.unwrap();
    let account = Account::new(client.address().clone(), client.asset().clone());
    let issuer = Issuer::new(account, &server_secret());
    client.close().await;
    let config = BtpListenerConfig::new(([127, 0, 0, 1], 0).into()).any_token();
    let listener = BtpListener::bind(runtime(), config).await.unwrap();
    let (url, outer) =
        (format!("btp+ws://{}", listener.local_addr()), SharedLink::new(connector.link(token)));
    tokio::spawn(async move {
        let inner = SharedLink::new(listener.accept().await.unwrap().0);
        let answer = |prepare: &Prepare| answer(&issuer, answers, prepare);
        tokio::join!(relay(&inner, &outer, |_| None), relay(&outer, &inner, answer));
    });
    url
}

async fn relay(from: &SharedLink, to: &SharedLink, answer: impl Fn(&Prepare) -> Option<Reply>) {
    while let Some(incoming) = from.receive().await {
        let ((prepare, responder), to) = (incoming.into_parts(), to.clone());
        match answer(&prepare) {
            Some(reply) => responder.respond(reply),
            None => drop(tokio::spawn(async move {
                to.send(prepare).await.map(|reply| responder.respond(reply))
            })),
        }
    }
}

fn answer(issuer: &Issuer, answers: Answers, prepare: &Prepare) -> Option<Reply> {
    let now = Now::new(Instant::default(), runtime().timestamp());
    let query = DoubtQuery::read(issuer, &Config::new(), now, prepare)?;
    let barred = vec![Answer::Barred; query.questions().len()];
    match answers {
        Answers::Truly => None,
        Answers::Never => Some(Reject::new(ErrorCode::F99_APPLICATION_ERROR, "").into()),
        Answers::Falsely => Some(query.answer(Some(&barred), &mut rng())),
    }
}
