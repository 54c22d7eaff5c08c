//! A process that pays, whatever its kind of job.

use std::{fmt, sync::Arc, time::Duration};

use ilp_stream_io::{Client, Config, RateFloor, Ratio, runtime::BoxFuture};

use super::{
    access::Access,
    journalled::JournalledWallet,
    payee::Payee,
    process::{Ending, Life, Process, Role},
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

/// What a payer does. It lives outside the process, so its fields survive a kill as a disk would.
pub(super) trait Job: fmt::Debug + Send + Sync {
    /// Keeps trying until the job is done. It is called again after each kill.
    fn run(self: Arc<Self>, life: Life, client: Client) -> BoxFuture<()>;

    /// Checks the connector's books, once nothing moves any more.
    fn audit(&self, stage: &Stage);
}

/// Who pays whom, and over what path.
pub(super) struct Setup {
    pub(super) access: Access,
    pub(super) config: Config,
    pub(super) payee: Arc<Payee>,
    /// The payee's base units for each of the payer's.
    pub(super) rate: Ratio,
    /// The client's rate floor.
    pub(super) floor: Ratio,
    /// About the most that one packet carries, in the payer's units.
    pub(super) packet: u64,
    /// Whether it may move enough bytes to fill a link.
    pub(super) is_bulky: bool,
}

impl Setup {
    /// An amount of up to `packets` packets, and large enough to lose little to rounding.
    pub(super) fn draw_amount(&self, dice: &mut Dice, packets: u64) -> u64 {
        dice.scaled(self.packet / 2..=self.packet * packets)
    }
}

/// The trace has had all of it by the time that a job is shown.
impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = &self.config;
        f.debug_struct(&self.access.host)
            .field("expiry", &config.get_packet_expiry())
            .field("stall", &config.get_stall_timeout())
            .field("max_in_flight", &config.get_max_in_flight())
            .field("trusts", &config.get_trust_receiver())
            .field("padding", &config.get_padding())
            .finish()
    }
}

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
