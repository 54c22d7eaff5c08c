//! `pay --ledger --id`: the journal that lets a payment be killed and run again.

use std::env;

use ilp_stream_ledger::{Error, ErrorKind, Intent, Ledger, Payment, PaymentJournal};

use super::terms::{Args, Prepared};
use crate::{
    failure::Failure,
    input,
    ledger::{LedgerArg, cannot_use},
};

const LEDGER_VARIABLE: &str = "ILP_STREAM_LEDGER";

#[derive(Debug, clap::Args)]
pub(super) struct JournalArgs {
    /// Journal the payment under this id. The same command then continues it, and never pays twice
    #[arg(long, value_name = "ID", allow_hyphen_values = true, value_parser = input::payment_id)]
    #[arg(help_heading = "Journal")]
    id: Option<String>,
    /// A SQLite file or a postgres:// URL, from `init`. With --id, ILP_STREAM_LEDGER will do
    #[arg(long, value_name = "PATH_OR_URL", requires = "id", help_heading = "Journal")]
    ledger: Option<LedgerArg>,
}

/// One run of a journalled payment.
pub(super) struct Attempt {
    ledger: Ledger,
    id: String,
    /// It is open from the start if the payment is known, so that wrong usage needs no network.
    journal: Option<PaymentJournal>,
}

impl JournalArgs {
    /// `None` without `--id`.
    pub(super) async fn begin(&self, terms: &Args) -> Result<Option<Attempt>, Failure> {
        let Some(id) = self.id.clone() else { return Ok(None) };
        let variable = env::var_os(LEDGER_VARIABLE)
            .filter(|it| !input::trim(&it.to_string_lossy()).is_empty());
        let location = self.ledger.clone().or(variable.map(LedgerArg::from)).ok_or_else(|| {
            Failure::usage("--id needs a ledger to keep the journal in")
                .hint(format_args!("give --ledger PATH_OR_URL, or set {LEDGER_VARIABLE}"))
        })?;
        let destination = terms.destination_name()?;
        let mut attempt = Attempt { ledger: location.open().await?, id, journal: None };
        if let Some(known) =
            attempt.ledger.payment(&attempt.id).await.map_err(|it| attempt.failure(&it))?
        {
            let (ours, theirs) = (known.intent().asset(), known.history().receiver_asset());
            let goal = terms.goal(ours, theirs)?.unwrap_or(known.intent().goal());
            attempt.journal = Some(attempt.open(&Intent::new(destination, goal, ours)).await?);
        }
        Ok(Some(attempt))
    }
}

impl Attempt {
    /// What earlier runs have left.
    pub(super) fn earlier(&self) -> Option<&Payment> {
        self.journal.as_ref().map(PaymentJournal::payment)
    }

    /// The payment, if all of its money has left. Its receiver need not be there any more.
    pub(super) fn fully_sent(&self) -> Option<&Payment> {
        self.earlier().filter(|it| it.intent().goal().is_exhausted(it.history().totals()))
    }

    /// The journal, now that the link has told its asset.
    pub(super) async fn take_journal(
        &mut self,
        terms: &Args,
        prepared: &Prepared,
    ) -> Result<PaymentJournal, Failure> {
        let intent = Intent::new(terms.destination_name()?, prepared.goal, prepared.client.asset());
        if let Some(payment) = self.earlier() {
            payment.check_intent(&intent).map_err(|error| self.failure(&error))?;
        }
        match self.journal.take() {
            Some(journal) => Ok(journal),
            None => self.open(&intent).await,
        }
    }

    async fn open(&self, intent: &Intent) -> Result<PaymentJournal, Failure> {
        self.ledger.journal(&self.id, intent).await.map_err(|error| match error.kind() {
            ErrorKind::Invalid => self.failure(&error),
            _ => {
                self.failure(&error).reworded(format!("cannot open the payment's journal: {error}"))
            }
        })
    }

    fn failure(&self, error: &Error) -> Failure {
        cannot_use(self.ledger.location(), error)
    }
}
