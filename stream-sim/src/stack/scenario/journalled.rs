//! A wallet with a journal. After a kill it knows only what that holds, and starts again at once.

use std::{fmt, future::pending, sync::Arc, time::Duration};

use ilp_stream_io::{
    Client, Settlement,
    journal::{Entry, History, Journal},
    runtime::BoxFuture,
};
use parking_lot::Mutex;

use super::{
    job::{Job, Setup},
    ledger::Character,
    process::Life,
    stage::{Climate, Incident, Stage},
    wallet::{Wallet, is_refusal},
};
use crate::scenario::dice::Dice;

pub(super) struct JournalledWallet {
    /// Its order, and the checks of it. It has no whims here.
    wallet: Wallet,
    max_amount_in_flight: u64,
    write_time: Duration,
    /// It survives a kill.
    disk: Mutex<History>,
}

struct DiskJournal {
    owner: Arc<JournalledWallet>,
    life: Life,
}

impl JournalledWallet {
    pub(super) fn draw(dice: &mut Dice, setup: &Arc<Setup>) -> Option<Arc<dyn Job>> {
        Some(Arc::new(Self {
            wallet: Wallet::new(dice, setup)?,
            max_amount_in_flight: dice.rarely(40, setup.packet..=setup.packet * 8, u64::MAX),
            write_time: dice.millis(1..=300),
            disk: Mutex::default(),
        }))
    }

    async fn pay(self: Arc<Self>, life: &Life, client: &Client) {
        let (stage, wallet, config) = (&life.stage, &self.wallet, &self.wallet.setup.config);
        let client =
            client.with_config(config.clone().max_amount_in_flight(self.max_amount_in_flight));
        loop {
            let (attempt, before) = (stage.begin_attempt(), self.disk.lock().totals());
            note!("pays {:?} from the journal's {before:?}", wallet.goal);
            let credentials = match wallet.find_payee(life).await {
                Ok(credentials) => credentials,
                Err(error) => {
                    stage.fail_attempt(attempt, "an SPSP query", &error).await;
                    continue;
                }
            };
            if before.in_doubt > 0 {
                stage.count(Incident::RecordsLeftOpen);
                life.aim_kill();
            }
            let journal = DiskJournal { owner: self.clone(), life: life.clone() };
            let order = wallet.hasten(stage, wallet.goal.into());
            let payment = client.pay_journalled(&credentials, order, journal);
            let patience = wallet.longest_silence();
            while stage
                .within(patience, "a payment's next step", payment.progress())
                .await
                .is_some()
            {
                wallet.audit_totals(stage, &payment);
                self.audit_journal(stage);
            }
            let result = payment.await;
            stage.count_ending(result.as_ref().err());
            let Err(error) = result else {
                return check!(
                    stage,
                    wallet.unclaimed(stage) == 0,
                    "rule 7: it is complete and short"
                );
            };
            let is_dust = is_refusal(&error) && wallet.is_dust(wallet.unclaimed(stage));
            let has_doubts = self.disk.lock().totals().in_doubt > 0;
            if !has_doubts && (is_dust || wallet.is_turned_away(stage, &error)) {
                return;
            }
            if before.in_doubt == 0 || self.needs_no_person() {
                stage.fail_attempt(attempt, "a journalled payment", &error).await;
            }
            if !self.needs_no_person() {
                self.settle(stage).await;
            }
        }
    }

    /// Whether running it again must be enough to finish it. A packet that leaves unprobed names
    /// no books, so none can say that it never came.
    fn needs_no_person(&self) -> bool {
        let Setup { payee, config, .. } = &*self.wallet.setup;
        payee.character() == Some(Character::Honest)
            && config.get_trust_receiver()
            && !self.wallet.skips_probes
    }

    /// What a person does, with the connector's books.
    async fn settle(&self, stage: &Stage) {
        if self.disk.lock().totals().in_doubt == 0 {
            return;
        }
        stage.outwait_packets(&self.wallet.setup.config).await;
        let mut disk = self.disk.lock();
        for record in disk.clone().open_records() {
            let paid = stage.connector.transfer(record.condition);
            let settlement =
                paid.map_or(Settlement::Unpaid, |it| Settlement::Delivered(it.delivered));
            check!(
                stage,
                disk.apply(&Entry::Closed(record, settlement)).is_ok(),
                "journal: a record is not open"
            );
        }
    }

    /// Whenever the process is killed, the journal must cover all that has been paid.
    fn audit_journal(&self, stage: &Stage) {
        let totals = self.disk.lock().totals();
        stage.audit_totals(self.wallet.credentials.address(), totals, self.wallet.budget());
    }
}

impl Journal for DiskJournal {
    type Error = &'static str;

    fn history(&self) -> History {
        self.owner.disk.lock().clone()
    }

    /// A write that fails or is killed may have been stored, or not.
    async fn write(&mut self, entries: Vec<Entry>) -> Result<(), &'static str> {
        let (stage, owner) = (&*self.life.stage, &*self.owner);
        let is_troubled = stage.climate == Climate::Rough && !stage.is_calm();
        let (times, fails, hangs, is_stored) = stage.world.roll(|dice| {
            let times = [(); 2].map(|()| dice.up_to(owner.write_time));
            (times, is_troubled && dice.chance(2), is_troubled && dice.chance(1), dice.chance(50))
        });
        stage.sleep(times[0]).await;
        owner.audit_journal(stage);
        for entry in entries.iter().filter(|_| is_stored || !fails && !hangs) {
            let applied = owner.disk.lock().apply(entry);
            check!(stage, applied.is_ok(), "journal: an entry does not follow: {applied:?}");
        }
        stage.sleep(times[1]).await;
        if hangs {
            note!("FAULT a journal hangs");
            stage.count(Incident::JournalHung);
            return pending().await;
        }
        if fails {
            note!("FAULT a journal fails");
            stage.count(Incident::JournalFailed);
            return Err("injected");
        }
        // The first packets are about to leave.
        if matches!(entries[..], [Entry::Quoted(_), ..]) {
            self.life.aim_kill();
        }
        Ok(())
    }
}

impl Job for JournalledWallet {
    fn run(self: Arc<Self>, life: Life, client: Client) -> BoxFuture<()> {
        Box::pin(async move { self.pay(&life, &client).await })
    }

    fn audit(&self, stage: &Stage) {
        self.wallet.audit(stage);
        self.audit_journal(stage);
        let totals = self.disk.lock().totals();
        check!(stage, totals.in_doubt == 0, "journal: it ends with {totals:?}");
    }
}

impl fmt::Debug for JournalledWallet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { wallet, max_amount_in_flight, write_time, .. } = self;
        write!(
            f,
            "{wallet:?}; with a journal; in flight: {max_amount_in_flight}; writes: {write_time:?}"
        )
    }
}
