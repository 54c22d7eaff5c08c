//! The applications that run under one set of credentials.

use ilp_stream_core::{CredentialOptions, Credentials, ReceiptKey, wire::Keys};

use super::{
    Check,
    ledger::Secrets,
    party::Parties,
    payer::Payer,
    stage::Stage,
    terms::Terms,
    workload::{Role, Workload},
};
use crate::Reach;

pub(super) struct Session<'a> {
    pub(super) terms: &'a Terms,
    pub(super) workload: &'a Workload,
    pub(super) credentials: Credentials,
    pub(super) parties: Parties<'a>,
    pub(super) payer: Option<Payer<'a>>,
}

impl<'a> Session<'a> {
    pub(super) fn start(stage: &mut Stage<'a>, index: usize, idle_role: &'a Role) -> Check<Self> {
        let (terms, workload) = &stage.script.workloads[index];
        let receipts = stage.dice.chance(40).then(|| ReceiptKey::generate(&mut stage.dice.0));
        let mut options =
            receipts.iter().cloned().fold(CredentialOptions::new(), CredentialOptions::receipts);
        if !stage.must_deliver() && stage.dice.chance(3) {
            let lifetime = stage.dice.up_to(stage.script.horizon);
            options = options.expires_at(stage.network.now().wall().saturating_add(lifetime));
        }
        let credentials = stage.network.issue(&options).map_err(|error| error.to_string())?;
        let secrets =
            Secrets { keys: Keys::derive(credentials.secret()), receipts: receipts.clone() };
        stage.ledger.learn(credentials.address().clone(), secrets);

        let parties = Parties::new(None, idle_role);
        let mut session = Self { terms, workload, credentials, parties, payer: None };
        match workload {
            Workload::Streams(conversation) => {
                session.parties = Parties::new(Some(conversation), idle_role);
                session.connect(stage, conversation.reach)?;
            }
            Workload::Payment(purchase) => {
                let payer =
                    Payer::new(index, (terms, purchase), session.credentials.clone(), receipts);
                session.payer.insert(payer).attempt(stage);
            }
        }
        Ok(session)
    }

    pub(super) fn connect(&mut self, stage: &mut Stage<'a>, reach: Reach) -> Check {
        let end = stage.network.connect_with(self.terms.config(), &self.credentials, reach);
        self.parties.join(stage, end, self.terms)
    }

    pub(super) fn is_over(&self, stage: &mut Stage<'_>) -> bool {
        self.payer.as_ref().is_none_or(|payer| payer.is_done) && self.parties.is_over(stage)
    }
}
