//! A process that pays, whatever its kind of job.

use std::{sync::Arc, time::Duration};

use ilp_stream_io::RateFloor;

use super::{
    job::{Job, Setup},
    journalled::JournalledWallet,
    process::{Ending, Process, Role},
    stage::{OPENING_TIME, Stage},
    streamer::Streamer,
    wallet::Wallet,
};
use crate::scenario::dice::Dice;

/// Draws a job of one kind, or gives `None` for a setup that this kind cannot do.
type Kind = fn(&mut Dice, &Arc<Setup>) -> Option<Arc<dyn Job>>;

const KINDS: &[Kind] = &[Wallet::draw, JournalledWallet::draw, Streamer::draw];

/// The time that a link gets to write its replies and close.
const CLOSE_TIME: Duration = Duration::from_secs(70);

pub(super) struct Payer {
    pub(super) setup: Arc<Setup>,
    job: Arc<dyn Job>,
    starts_at: Duration,
    closes_client: bool,
    ending: Ending,
}

impl Payer {
    pub(super) fn draw(dice: &mut Dice, mut setup: Setup) -> Self {
        setup.config = setup.config.rate_floor(RateFloor::Exact(setup.floor));
        let setup = Arc::new(setup);
        let job = loop {
            if let Some(job) = dice.pick(KINDS)(dice, &setup) {
                break job;
            }
        };
        note!("{job:?}");
        let starts_at = OPENING_TIME + dice.millis(1..=100);
        let ending = dice.pick(&[Ending::Returned, Ending::Exited]);
        Self { setup, job, starts_at, closes_client: dice.chance(50), ending }
    }

    pub(super) async fn supervise(&self, stage: &Arc<Stage>) {
        stage.sleep_until(self.starts_at).await;
        let process = Process::new(stage, &self.setup.access.host, Role::Payer);
        let running = process.supervise(|life| {
            let (setup, job) = (self.setup.clone(), self.job.clone());
            let (closes_client, ending) = (self.closes_client, self.ending);
            async move {
                let client = setup.access.join(&life, &setup.config).await;
                job.run(life.clone(), client.clone()).await;
                note!("is done");
                if closes_client {
                    life.stage.within(CLOSE_TIME, "closing a client", client.close()).await;
                }
                ending
            }
        });
        running.await;
    }

    pub(super) fn audit(&self, stage: &Stage) {
        self.job.audit(stage);
    }
}
