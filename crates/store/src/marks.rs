//! What people, and time, do to a run from outside. None of it needs the run's owner.

use jiff::Timestamp;
use lockwork_core::{Result, RunId};

use crate::db::{Connection, Durability, Lock};
use crate::{Store, steers};

/// So that a home which lay unused for a year does not hold up one command for long.
const MAX_EXPIRED_AT_ONCE: u64 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// Its owner is to cancel it. An ended run is left as it is.
    CancelAsked,
    /// The ended run no longer waits for a person.
    Handled,
    /// Its change was written into a working tree, which also handles it.
    Applied,
}

/// What is asked of the runs that have not ended.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Asks {
    pub cancels: Vec<RunId>,
    /// Those with a steer that waits, and how many they have had.
    pub steers: Vec<(RunId, u64)>,
}

impl Store {
    pub async fn mark(&self, run: RunId, mark: Mark) -> Result<()> {
        let sql = match mark {
            Mark::CancelAsked => {
                "UPDATE runs SET cancel_asked_at = ?2 WHERE id = ?1 AND ended_at IS NULL"
            }
            Mark::Handled => {
                "UPDATE runs SET handled_at = ?2 WHERE id = ?1 AND ended_at IS NOT NULL"
            }
            Mark::Applied => "UPDATE runs SET handled_at = ?2, applied_at = ?2 WHERE id = ?1",
        };
        let update =
            move |db: &mut dyn Connection| db.execute(sql, &[run.into(), Timestamp::now().into()]);
        self.db.write(Lock::Run(run), Durability::Lazy, update).await
    }

    pub async fn is_cancel_asked(&self, run: RunId) -> Result<bool> {
        let sql = "SELECT id FROM runs WHERE id = ?1 AND cancel_asked_at IS NOT NULL";
        self.matches(sql, run).await
    }

    pub async fn asks(&self) -> Result<Asks> {
        let sql = "SELECT id FROM runs WHERE ended_at IS NULL AND cancel_asked_at IS NOT NULL";
        let read = |db: &mut dyn Connection| {
            Ok(Asks {
                cancels: db.all(sql, &[], |row| row.parsed())?,
                steers: steers::waiting(db)?,
            })
        };
        self.db.read(read).await
    }

    pub(crate) async fn matches(&self, sql: &'static str, run: RunId) -> Result<bool> {
        self.db.read(move |db| Ok(db.first(sql, &[run.into()], |_| Ok(()))?.is_some())).await
    }

    /// Removes the changes and logs of runs that ended before `cutoff`. Their summaries and spend
    /// stay.
    pub async fn expire(&self, cutoff: Timestamp) -> Result<()> {
        let sql = "SELECT id FROM runs WHERE expired_at IS NULL AND ended_at < ?1 LIMIT ?2";
        let find = move |db: &mut dyn Connection| {
            db.all(sql, &[cutoff.into(), MAX_EXPIRED_AT_ONCE.into()], |row| row.parsed::<RunId>())
        };
        for run in self.db.read(find).await? {
            self.db.write(Lock::Run(run), Durability::Lazy, move |db| expire(db, run)).await?;
        }
        Ok(())
    }
}

fn expire(db: &mut dyn Connection, run: RunId) -> Result<()> {
    db.execute("DELETE FROM change_parts WHERE run_id = ?1", &[run.into()])?;
    db.execute("DELETE FROM events WHERE run_id = ?1", &[run.into()])?;
    db.execute(
        "UPDATE results SET diff = ?2 WHERE run_id = ?1",
        &[run.into(), b"".as_slice().into()],
    )?;
    db.execute(
        "UPDATE runs SET expired_at = ?2, handled_at = ?2 WHERE id = ?1",
        &[run.into(), Timestamp::now().into()],
    )
}
