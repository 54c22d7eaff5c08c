//! A payer that moves money and bytes both ways on a connection, and starts afresh if that fails.

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::{try_join_all, try_join4};
use ilp_stream_io::{Address, Client, Connection, Error, StreamError, runtime::BoxFuture};
use parking_lot::Mutex;

use super::{
    job::{Job, Setup},
    payee::Kind,
    process::Life,
    stage::Stage,
    streams::{Deal, Terms, pattern, read_pattern},
    transport::Transport,
};
use crate::scenario::dice::Dice;

/// Far more than the idle, stall and packet timeouts of both ends together.
const CONNECTION_TIME: Duration = Duration::from_secs(600);
/// How long it waits for what no timeout of the library ends.
const PATIENCE: Duration = Duration::from_secs(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Money {
    Pay(u64),
    /// It goes as far as the receiver makes room.
    Allowance(u64),
}

pub(super) struct Streamer {
    setup: Arc<Setup>,
    streams: u64,
    money: Money,
    data_len: usize,
    terms: Terms,
    /// Each connection that it has begun.
    deals: Mutex<Vec<(Address, Arc<Deal>)>>,
}

impl Streamer {
    pub(super) fn draw(dice: &mut Dice, setup: &Arc<Setup>) -> Option<Arc<dyn Job>> {
        let amount = setup.draw_amount(dice, 10);
        let (enough, pause) = (setup.rate.mul_ceil(amount), dice.millis(1..=200));
        let (money, room) = match setup.payee.kind {
            Kind::Stateless => return None,
            Kind::Open => (Money::Pay(amount), None),
            Kind::Charging if dice.chance(50) => (Money::Pay(amount), Some((enough, pause))),
            Kind::Charging => (Money::Allowance(amount), Some((enough / 2, pause))),
        };
        let can_receive = setup.access.transport != Transport::HttpSendOnly;
        let refund = setup.rate.mul_floor(setup.draw_amount(dice, 3));
        let refund = if can_receive && dice.chance(40) { refund } else { 0 };
        let most_bytes = if setup.is_bulky { 200_000..=400_000 } else { 1..=4000 };
        Some(Arc::new(Self {
            setup: setup.clone(),
            streams: dice.pick(&[1, 1, 2, 3]),
            money,
            data_len: dice.scaled(most_bytes) as usize,
            terms: Terms { room, refund, is_echoed: can_receive && dice.chance(60) },
            deals: Mutex::default(),
        }))
    }

    async fn attempt(&self, life: &Life, client: &Client) -> Result<(), Error> {
        let stage = &*life.stage;
        let (credentials, deal) = self.setup.payee.credentials_for_streams(self.terms);
        self.deals.lock().push((credentials.address().clone(), deal.clone()));
        note!("connects");
        let connection = client.open_connection(&credentials).await?;
        let streams = (0..self.streams).map(|_| self.use_stream(life, &connection));
        let result = match try_join_all(streams).await {
            Ok(_) => connection.close().await.map(drop),
            Err(error) => {
                connection.abort("a stream failed");
                drop(connection.closed().await);
                Err(error)
            }
        };
        note!("the connection ends with {:?}", connection.totals());
        self.settle(stage, &connection, credentials.address()).await;
        let totals = connection.totals();
        if let (Ok(()), Money::Pay(amount)) = (&result, self.money) {
            check!(stage, totals.sent == amount * self.streams, "rule 7: it paid {totals:?}");
        }
        let refunded = deal.client_address.get().map_or(0, |to| stage.statement(to).delivered);
        check!(stage, refunded <= totals.received, "rule 4: {refunded} came, and {totals:?}");
        result
    }

    async fn use_stream(&self, life: &Life, connection: &Connection) -> Result<(), Error> {
        let stream = connection.open_stream().await?;
        let pay = async {
            match self.money {
                Money::Pay(amount) => stream.pay(amount).await.map(drop),
                Money::Allowance(amount) => {
                    stream.pay_up_to(amount)?;
                    // Money in doubt makes no event, and may have taken all the room.
                    let moved = life.runtime.timeout(PATIENCE, stream.next_money()).await;
                    moved.ok_or(StreamError::NoReply)?;
                    Ok(())
                }
            }
        };
        let take_refund = async {
            if self.terms.refund > 0 {
                // No rate is so high that the refund is worth more than this.
                stream.charge_up_to(u64::from(u32::MAX))?;
                stream.charge(1).timeout(PATIENCE).await?;
            }
            Ok(())
        };
        let write = async {
            let mut bytes = vec![0; self.data_len];
            pattern(0, &mut bytes);
            stream.write_all(&bytes).await?;
            stream.flush().await
        };
        let read = async {
            let mut offset = 0;
            while self.terms.is_echoed && offset < self.data_len {
                match read_pattern(&life.stage, &stream, offset).await?.len() {
                    0 => return Err(StreamError::Closed.into()),
                    len => offset += len,
                }
            }
            Ok(())
        };
        // A receiver that restarts forgets the echo that it owed, and an allowance that waits for
        // room keeps the connection from falling idle.
        let read = async {
            let read = life.runtime.timeout(PATIENCE, read).await;
            read.unwrap_or(Err(StreamError::NoReply.into()))
        };
        try_join4(pay, take_refund, write, read).await?;
        stream.close().await.map(drop)
    }

    async fn settle(&self, stage: &Stage, connection: &Connection, destination: &Address) {
        let audit = || stage.audit_totals(destination, connection.totals(), self.budget());
        let is_open = || connection.totals().in_flight + connection.totals().in_doubt > 0;
        audit();
        if is_open() {
            stage.outwait_packets(&self.setup.config).await;
            audit();
            for doubt in connection.doubts() {
                let settled = connection.settle(doubt.id, stage.settlement(&doubt));
                check!(stage, settled.is_ok(), "rule 3: a doubt cannot be settled: {settled:?}");
            }
            audit();
        }
    }

    fn budget(&self) -> u64 {
        let (Money::Pay(amount) | Money::Allowance(amount)) = self.money;
        amount * self.streams
    }
}

impl Job for Streamer {
    fn run(self: Arc<Self>, life: Life, client: Client) -> BoxFuture<()> {
        Box::pin(async move {
            let stage = &*life.stage;
            loop {
                let attempt = stage.begin_attempt();
                let result = self.attempt(&life, &client);
                let result = stage.within(CONNECTION_TIME, "a connection", result).await;
                stage.count_ending(result.as_ref().err());
                let Err(error) = result else { return };
                stage.fail_attempt(attempt, "a connection", &error).await;
            }
        })
    }

    fn audit(&self, stage: &Stage) {
        for (destination, deal) in self.deals.lock().iter() {
            stage.audit_books(destination, self.budget(), self.setup.floor);
            let (books, room) = (stage.statement(destination), deal.room_made.load(Relaxed));
            let fits = deal.terms.room.is_none() || books.delivered <= room;
            check!(stage, fits, "rule 5: {books:?} is over the room of {room}");
            if let Some(client) = deal.client_address.get() {
                stage.audit_books(client, deal.refunds_offered.load(Relaxed), 0.into());
            }
        }
    }
}

impl fmt::Debug for Streamer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { setup, streams, money, data_len, terms, .. } = self;
        write!(f, "{setup:?} has {streams} streams of {money:?} and {data_len} bytes; {terms:?}")
    }
}
