//! The store, as the meter and the gate need it for one run.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lockwork_core::{
    Account, Ask, AuditEntry, Charge, Code, Error, Events, Finding, Fit, Grant, Limits, ModelName,
    MonthlyCap, OrgId, Payer, ReservationId, Result, RunEvent, Spend, Tenancy,
};
use lockwork_gate::Verdicts;
use lockwork_model::Ledger;
use lockwork_scan::Masker;
use lockwork_store::{Owner, Purse, Store, this_month};

use crate::{CapStanding, Engine};

const RETRY_WAIT: Duration = Duration::from_millis(50);

pub(crate) struct RunLedger {
    pub engine: Engine,
    pub owner: Owner,
    pub tenancy: Tenancy,
    pub model: ModelName,
    pub account: Account,
    pub limits: Limits,
    pub events: Events,
    pub percent_used: Arc<AtomicU64>,
    /// What the last call had to have left, and so about what the next will.
    pub needed: Mutex<Spend>,
    /// What the last call was held to.
    pub purse: Mutex<Option<Purse>>,
    /// The monthly caps that the run has been told are near.
    pub told_of: Arc<Mutex<Vec<Payer>>>,
}

#[async_trait::async_trait]
impl Ledger for RunLedger {
    async fn reserve(&self, ask: &Ask) -> Result<Grant> {
        *self.needed() = ask.worst_case(ask.least_output_tokens).into();
        loop {
            // Read for each call, so that a lowered cap or the kill switch stops a run at once.
            let terms = self.engine.directory().await?.terms(&self.tenancy);
            terms.check_enabled()?;
            let (account, model) = (self.account, self.model.clone());
            let budget = terms.budget(&self.limits, account);
            let purse = Purse { account, model, budget, caps: terms.caps };
            *self.purse() = Some(purse.clone());
            match self.engine.store.reserve(&self.owner, purse, ask).await? {
                Fit::Fits(grant) => return Ok(grant),
                Fit::Wait => tokio::time::sleep(RETRY_WAIT).await,
                Fit::Exceeded => return Err(self.exceeded()),
            }
        }
    }

    async fn settle(&self, reservation: ReservationId, charge: Charge) -> Result<()> {
        let spent = self.engine.store.settle(&self.owner, reservation, charge).await?;
        let Charge { usage, estimated } = charge;
        self.events.emit(RunEvent::Usage { account: self.account, usage, estimated });
        let Some(Purse { budget, caps, .. }) = self.purse().clone() else { return Ok(()) };
        self.percent_used.store(budget.percent_used(spent + *self.needed()), Ordering::Relaxed);
        for cap in caps {
            self.tell_if_near(cap).await?;
        }
        Ok(())
    }
}

impl RunLedger {
    /// Once in each run's log, and once a month in the audit log.
    async fn tell_if_near(&self, cap: MonthlyCap) -> Result<()> {
        let told_of = || self.told_of.lock().unwrap_or_else(PoisonError::into_inner);
        if told_of().contains(&cap.payer) {
            return Ok(());
        }
        let standing = self.engine.cap_standing(cap).await?;
        let CapStanding { cap, spent_usd, is_near: true } = &standing else { return Ok(()) };
        told_of().push(cap.payer);
        self.events.emit(RunEvent::Notice { text: format!("{spent_usd} of {cap} is used") });
        let entry = AuditEntry::now(self.tenancy.launched_by, "budget.near", &cap.name, &standing);
        let once = format!("{} {:?} {}", this_month(), cap.payer, cap.limit_usd);
        self.engine.store.audit(Some(once), entry).await
    }

    fn needed(&self) -> MutexGuard<'_, Spend> {
        self.needed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn purse(&self) -> MutexGuard<'_, Option<Purse>> {
        self.purse.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn exceeded(&self) -> Error {
        let tier = self.limits.budget_tier;
        let (budget, hint) = match (self.account, self.limits.max_cost_usd) {
            (Account::Review, _) => ("the review's allowance".to_owned(), "split the task"),
            (Account::Agent, Some(cap)) => (
                format!("the cap of {cap} or the {tier} token budget"),
                "raise --max-cost or --budget, or split the task",
            ),
            (Account::Agent, None) => (
                format!("the {tier} token budget"),
                "raise --budget (LARGE, EPIC), or split the task",
            ),
        };
        Error::new(Code::BudgetExceeded, format!("another model call could pass {budget}"), hint)
    }
}

pub(crate) struct StoredVerdicts<'a> {
    pub store: &'a Store,
    pub owner: &'a Owner,
    pub organization: OrgId,
    pub masker: &'a Masker,
}

#[async_trait::async_trait]
impl Verdicts for StoredVerdicts<'_> {
    async fn find(&self, keys: &[String]) -> Result<Vec<(String, Vec<Finding>)>> {
        self.store.verdicts(self.organization, keys).await
    }

    async fn record(&self, verdicts: &[(String, Vec<Finding>)]) -> Result<()> {
        let mut verdicts = verdicts.to_vec();
        let findings = verdicts.iter_mut().flat_map(|(_, findings)| findings);
        crate::log::mask(self.masker, findings.flat_map(Finding::texts_mut));
        self.store.record_verdicts(self.owner, &verdicts).await
    }
}
