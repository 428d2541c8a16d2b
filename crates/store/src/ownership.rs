//! A run's life: queued, claimed by one owner at a time, then final for good.

use jiff::Timestamp;
use lockwork_core::{Code, Error, Result, RunEvent, RunId, RunResult, RunStatus};

use crate::db::{Connection, Durability, Lock, Value};
use crate::{Store, callbacks, events, ledger, lookup, steers};

/// The right to write to a run, until the run ends or is claimed again.
#[derive(Clone, Debug)]
pub struct Owner {
    run: RunId,
    epoch: u64,
}

impl Owner {
    pub fn run(&self) -> RunId {
        self.run
    }

    /// Nobody has worked on the run before.
    pub fn is_first(&self) -> bool {
        self.epoch == 1
    }
}

impl Store {
    /// Takes the run from whoever had it, and charges the calls that they left open as estimates.
    /// `None` once the run has ended.
    pub async fn claim(&self, run: RunId) -> Result<Option<Owner>> {
        let claim = move |db: &mut dyn Connection| {
            let Some(epoch) = live_epoch(db, run)? else { return Ok(None) };
            let owner = Owner { run, epoch: epoch + 1 };
            db.execute(
                "UPDATE runs SET epoch = ?2, status = ?3 WHERE id = ?1",
                &[run.into(), owner.epoch.into(), RunStatus::Running.into()],
            )?;
            ledger::charge_open(db, run)?;
            Ok(Some(owner))
        };
        self.db.write(Lock::Run(run), Durability::Lazy, claim).await
    }

    /// Ends the run: charges its open calls as estimates, logs [`RunEvent::Ended`], sets a
    /// status that never changes and puts its callback in the outbox, all or nothing.
    pub async fn finish(
        &self,
        owner: &Owner,
        status: RunStatus,
        error: Option<Error>,
        mut result: RunResult,
    ) -> Result<()> {
        if !status.is_final() {
            return Err(Error::internal(format!("a run cannot end as {status}")));
        }
        let diff = std::mem::take(&mut result.diff);
        let ended = self.write_as(owner, Durability::Lazy, move |db, run| {
            ledger::charge_open(db, run)?;
            db.execute(
                "INSERT INTO results (run_id, error, summary, diff) VALUES (?1, ?2, ?3, ?4)",
                &[run.into(), Value::json(&error)?, Value::json(&result)?, diff.as_bytes().into()],
            )?;
            let now = Timestamp::now();
            let mut last = steers::run_ended(db, run, now)?;
            last.push((now, RunEvent::Ended { status, error }));
            events::append(db, run, &last)?;
            db.execute(
                "UPDATE runs SET status = ?2, ended_at = ?3 WHERE id = ?1",
                &[run.into(), status.into(), now.into()],
            )?;
            callbacks::run_ended(db, run, now)
        });
        if ended.await? {
            self.outbox_grew.notify_one();
        }
        Ok(())
    }

    /// Runs `work` in a write that first checks that `owner` still has the run.
    pub(crate) async fn write_as<T: Send + 'static>(
        &self,
        owner: &Owner,
        durability: Durability,
        work: impl FnOnce(&mut dyn Connection, RunId) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Owner { run, epoch } = *owner;
        let checked = move |db: &mut dyn Connection| match live_epoch(db, run)? {
            Some(current) if current == epoch => work(db, run),
            Some(_) => Err(owner_lost(run, "was taken over by another process")),
            None => Err(owner_lost(run, "has already ended")),
        };
        self.db.write(Lock::Run(run), durability, checked).await
    }
}

/// The run's epoch, unless it has ended.
pub(crate) fn live_epoch(db: &mut dyn Connection, run: RunId) -> Result<Option<u64>> {
    let (epoch, status) = db
        .first("SELECT epoch, status FROM runs WHERE id = ?1", &[run.into()], |row| {
            Ok((row.count()?, row.parsed::<RunStatus>()?))
        })?
        .ok_or_else(|| lookup::not_found("run", &run.to_string()))?;
    Ok((!status.is_final()).then_some(epoch))
}

fn owner_lost(run: RunId, why: &str) -> Error {
    let run = run.short();
    Error::new(
        Code::RunOwnerLost,
        format!("run {run} {why}"),
        format!("see where it stands: lockwork runs show {run}"),
    )
}
