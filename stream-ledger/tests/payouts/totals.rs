//! Killed payouts to an Open Payments incoming payment, whose receiver keeps no conditions.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use ilp_stream_ledger::{
    ErrorKind, Intent, PaymentState,
    payouts::{Payout, Payouts},
};
use ilp_stream_tokio::{
    Condition, Goal, Order, Settlement, Timestamp,
    journal::{Entry, Journal, Record},
    runtime,
    spsp::PaymentPointer,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use crate::world::{Fate, World, assert_complete, assert_fails, only, usd};

/// What the server answers. The amount is that of others, and all that the connector has delivered.
struct Answer {
    status: u16,
    from_others: u64,
    code: &'static str,
    /// How many seconds its clock is ahead, if it dates its answers.
    clock: Option<i64>,
    age: u64,
}

struct Wallet {
    world: Arc<World>,
    url: PaymentPointer,
    answer: Arc<Mutex<Answer>>,
}

impl Wallet {
    async fn new() -> Self {
        let (world, listener) =
            (Arc::new(World::new().await), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let url = format!("http://{}/incoming-payments/1", listener.local_addr().unwrap());
        let answer = Answer { status: 200, from_others: 5000, code: "USD", clock: Some(0), age: 0 };
        let wallet = Self { world, url: url.parse().unwrap(), answer: Arc::new(answer.into()) };
        let (world, answer) = (wallet.world.clone(), wallet.answer.clone());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let mut lines = BufReader::new(socket).lines();
                while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
                let response = answer.lock().unwrap().response(world.paid());
                lines.get_mut().write_all(response.as_bytes()).await.unwrap();
            }
        });
        wallet
    }

    fn set(&self, change: impl FnOnce(&mut Answer)) {
        change(&mut self.answer.lock().unwrap());
    }

    fn payout(&self, id: &str) -> Payout {
        self.without_url(id).incoming_payment(self.url.clone())
    }

    fn without_url(&self, id: &str) -> Payout {
        Payout::new(id, self.world.payee(), Order::send(700)).named("bob")
    }

    async fn is_denied(&self, id: &str) -> bool {
        let stored = self.world.stored(id).await;
        stored.history().open_records().next().unwrap().receiver_says.is_some()
    }
}

impl Answer {
    fn response(&self, delivered: u64) -> String {
        let (Self { status, code, age, .. }, value) = (self, self.from_others + delivered);
        let date = self.clock.map_or(String::new(), |ahead| {
            let step = Duration::from_secs(ahead.unsigned_abs());
            let time = if ahead < 0 { SystemTime::now() - step } else { SystemTime::now() + step };
            format!("Date: {}\r\n", httpdate::fmt_http_date(time))
        });
        let body = format!(
            r#"{{"receivedAmount":{{"value":"{value}","assetCode":"{code}","assetScale":2}},"authServer":"x"}}"#
        );
        let len = body.len();
        format!("HTTP/1.1 {status} -\r\n{date}Age: {age}\r\nContent-Length: {len}\r\n\r\n{body}")
    }
}

#[tokio::test]
async fn a_total_that_is_read_unasked_completes_a_payout_with_no_packet() {
    let wallet = Wallet::new().await;
    wallet.world.kill("may", wallet.payout("may"), Fate::Arrives).await;
    let books = wallet.world.connector.books();
    assert_complete(&wallet.world.pay(wallet.without_url("may")).await, 0);
    assert_eq!((wallet.world.connector.books(), books.sent), (books, 700));
}

#[tokio::test]
async fn a_total_denies_only_what_had_expired_by_both_clocks() {
    let wallet = Wallet::new().await;
    let world = &wallet.world;
    // How long ago the packet expired, the server's clock, the answer's age, and the verdict.
    let cases = [
        (100, Some(0), 0, true),
        (-100, Some(3600), 0, false),
        (100, Some(-3600), 0, false),
        (100, Some(0), 3600, false),
        (100, None, 0, false),
        (301, None, 0, true),
    ];
    for (at, (expired, clock, age, is_denied)) in cases.into_iter().enumerate() {
        let id = at.to_string();
        world.kill(&id, wallet.payout(&id), Fate::IsLost).await;
        world.age_doubts(expired);
        wallet.set(|it| (it.clock, it.age) = (clock, age));
        assert_fails(&world.pay(wallet.payout(&id)).await, "in doubt", !is_denied);
        assert_eq!(wallet.is_denied(&id).await, is_denied, "case {at}");
    }
    assert_eq!(world.paid(), 0);
    assert_complete(&only(world.payouts().trust_receiver(true), wallet.payout("0")).await, 700);
}

#[tokio::test]
async fn a_payout_waits_for_its_total_and_no_later_one_passes_for_its_doubts() {
    let wallet = Wallet::new().await;
    let world = &wallet.world;
    world.kill("may", wallet.payout("may"), Fate::IsLost).await;
    world.age_doubts(9);
    let payouts = world.payouts().max_wait(Duration::from_secs(60));
    let mut run = payouts.run(["may", "june"].map(|id| wallet.payout(id)));
    assert_fails(&run.next().await.unwrap(), "in doubt", false);
    assert_complete(&run.next().await.unwrap(), 700);

    assert_fails(&world.pay(wallet.payout("may")).await, "in doubt", false);
    assert_complete(&only(world.payouts().trust_receiver(true), wallet.payout("may")).await, 700);
    assert_eq!(world.paid(), 1400);
}

#[tokio::test]
async fn what_others_pay_between_attempts_joins_the_baseline() {
    let wallet = Wallet::new().await;
    let world = &wallet.world;
    let too_dear = Payout::new("may", world.payee(), Order::send(700).max_send(1)).named("bob");
    assert_fails(
        &world.pay(too_dear.incoming_payment(wallet.url.clone())).await,
        "at most 1",
        false,
    );
    wallet.set(|it| it.from_others += 700);
    world.kill("may", wallet.payout("may"), Fate::IsLost).await;
    world.age_doubts(100);
    assert_fails(&world.pay(wallet.payout("may")).await, "in doubt", false);
}

#[tokio::test]
async fn nothing_is_sent_without_a_baseline_in_the_receivers_asset() {
    let wallet = Wallet::new().await;
    let world = &wallet.world;
    let guarded = Payouts::new(&world.ledger, &world.wallet);
    assert_fails(&only(guarded, wallet.payout("private")).await, "allow_private", false);
    for (status, code, words, is_retryable) in [
        (404, "USD", "no such incoming payment", false),
        (503, "USD", "503", true),
        (200, "\"", "not an incoming payment", false),
        (200, "EUR", "the incoming payment is in EUR", false),
    ] {
        wallet.set(|it| (it.status, it.code) = (status, code));
        assert_fails(&world.pay(wallet.payout(words)).await, words, is_retryable);
    }
    let intent = Intent::new("bob", Goal::Send(700), &usd());
    let journal = world.ledger.journal("503", &intent).await.unwrap();
    let refusal = world.wallet.pay_journalled(&world.payee(), Order::send(700), journal).await;
    assert!(refusal.unwrap_err().to_string().contains("must be read before the first packet"));
    assert_eq!(world.paid(), 0);
}

#[tokio::test]
async fn a_total_from_a_person_settles_what_it_proves() {
    let world = World::new().await;
    let payout = |id| Payout::new(id, world.payee(), Order::send(700));
    world.kill("arrived", payout("arrived"), Fate::Arrives).await;
    let mut journal = world.ledger.existing_journal("arrived").await.unwrap();
    journal.settle_total(700).await.unwrap();
    assert_eq!(journal.settle_total(699).await.unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(world.stored("arrived").await.state(), PaymentState::Complete);

    let intent = Intent::new("bob", Goal::Send(700), &usd());
    for (expired, state) in [(60, PaymentState::InDoubt), (301, PaymentState::Incomplete)] {
        let expiry =
            Timestamp::from_unix_millis(runtime().timestamp().unix_millis() - expired * 1000);
        let record = Record::new(Condition::new([1; 32]), 700, 700, expiry);
        let mut journal = world.ledger.journal(&expired.to_string(), &intent).await.unwrap();
        journal.write(vec![Entry::Opened(record)]).await.unwrap();
        journal.settle_total(0).await.unwrap();
        assert_eq!(journal.payment().state(), PaymentState::InDoubt);
        journal.trust_receiver().await.unwrap();
        assert_eq!(journal.payment().state(), state);
    }
}

#[tokio::test]
async fn a_url_that_was_never_read_can_be_corrected_or_left_out() {
    let wallet = Wallet::new().await;
    let world = &wallet.world;
    let mistyped: PaymentPointer = format!("{}x", wallet.url.url()).parse().unwrap();
    for (id, corrected) in [("may", wallet.payout("may")), ("june", wallet.without_url("june"))] {
        let intent = Intent::new("bob", Goal::Send(700), &usd());
        let part = Record::new(Condition::new([1; 32]), 200, 200, Timestamp::default());
        let entries = vec![Entry::Opened(part), Entry::Closed(part, Settlement::Delivered(200))];
        world.ledger.journal(id, &intent).await.unwrap().write(entries).await.unwrap();

        wallet.set(|it| it.status = 404);
        let wrong = wallet.without_url(id).incoming_payment(mistyped.clone());
        assert_fails(&world.pay(wrong).await, "no such incoming payment", false);
        wallet.set(|it| it.status = if id == "may" { 200 } else { 404 });
        assert_complete(&world.pay(corrected).await, 500);
    }
}

#[tokio::test]
async fn a_packet_that_a_total_may_have_counted_as_another_is_not_paid_by_name_too() {
    let (world, intent) = (World::new().await, Intent::new("bob", Goal::Send(200), &usd()));
    let record = |n| Record::new(Condition::new([n; 32]), 100, 100, Timestamp::default());
    for (total, is_refused) in [(100, true), (0, false)] {
        let id = total.to_string();
        let mut journal = world.ledger.journal(&id, &intent).await.unwrap();
        let quote = world.wallet.quote(&world.payee(), Order::send(200)).await.unwrap();
        let entries =
            [Entry::Quoted(quote.into()), Entry::Opened(record(1)), Entry::Opened(record(2))];
        journal.write(entries.into()).await.unwrap();
        journal.settle_total(total).await.unwrap();
        drop(journal);

        let mut journal = world.ledger.existing_journal(&id).await.unwrap();
        let denied = journal.history().open_records().next().unwrap();
        assert!(denied.receiver_says.is_some());
        let settled = journal.settle([(denied.condition, Settlement::Paid)]).await;
        assert_eq!((settled.is_err(), journal.history().totals().sent), (is_refused, 100));
    }
}
