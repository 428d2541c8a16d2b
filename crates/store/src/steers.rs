//! What people tell a run's agent while it works. A row lives only as long as its run.

use jiff::Timestamp;
use lockwork_core::{Actor, AuditEntry, Code, Error, Result, RunEvent, RunId};
use serde::{Deserialize, Serialize};

use crate::db::{Connection, Durability, Lock, Value};
use crate::{Store, audit, ownership};

/// An agent keeps each word for word, so together they must fit its context.
const MAX_STEERS: u64 = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Steer {
    pub by: Actor,
    pub author: String,
    pub text: String,
}

impl Store {
    /// Gives its number, counted from 1 for each run.
    pub async fn steer(&self, run: RunId, steer: Steer) -> Result<u64> {
        let add = move |db: &mut dyn Connection| {
            let refused = |why: &str| {
                let id = run.short();
                let hint = format!(
                    "after its end, go on from its work: lockwork agent rerun {id} --continue \
                     --instructions TEXT"
                );
                Error::new(Code::RunConflict, format!("run {id} {why}"), hint)
            };
            ownership::live_epoch(db, run)?.ok_or_else(|| refused("has ended"))?;
            let sql = "SELECT COUNT(*) FROM steers WHERE run_id = ?1";
            let number = db.first(sql, &[run.into()], |row| row.count())?.unwrap_or(0) + 1;
            if number > MAX_STEERS {
                return Err(refused(&format!("has had its {MAX_STEERS} steers")));
            }
            db.execute(
                "INSERT INTO steers (run_id, number, is_taken, body) VALUES (?1, ?2, 0, ?3)",
                &[run.into(), number.into(), Value::json(&steer)?],
            )?;
            let detail = serde_json::json!({"number": number});
            audit::add(db, None, &AuditEntry::now(steer.by, "run.steer", run, &detail))?;
            Ok(number)
        };
        self.db.write(Lock::Run(run), Durability::Lazy, add).await
    }

    /// Those that follow number `after`, in order.
    pub async fn steers(&self, run: RunId, after: u64) -> Result<Vec<Steer>> {
        let sql = "SELECT body FROM steers WHERE run_id = ?1 AND number > ?2 ORDER BY number";
        self.db.read(move |db| db.all(sql, &[run.into(), after.into()], |row| row.json())).await
    }
}

/// The runs with a steer that no step has taken, each with its latest number.
pub(crate) fn waiting(db: &mut dyn Connection) -> Result<Vec<(RunId, u64)>> {
    let sql = "SELECT run_id, MAX(number) FROM steers WHERE is_taken = 0 GROUP BY run_id";
    db.all(sql, &[], |row| Ok((row.parsed()?, row.count()?)))
}

/// Steers are taken in order, and one counts as taken once the log shows it.
pub(crate) fn mark_next_taken(db: &mut dyn Connection, run: RunId) -> Result<()> {
    db.execute(
        "UPDATE steers SET is_taken = 1 WHERE run_id = ?1
         AND number = (SELECT MIN(number) FROM steers WHERE run_id = ?1 AND is_taken = 0)",
        &[run.into()],
    )
}

/// Gives a notice for each that no step took. It leaves their text out, which nobody has masked.
pub(crate) fn run_ended(
    db: &mut dyn Connection,
    run: RunId,
    now: Timestamp,
) -> Result<Vec<(Timestamp, RunEvent)>> {
    let sql = "SELECT number, body FROM steers WHERE run_id = ?1 AND is_taken = 0 ORDER BY number";
    let notices = db.all(sql, &[run.into()], |row| {
        let (number, Steer { author, .. }) = (row.count()?, row.json()?);
        let text =
            format!("steer {number}, from {author}, never reached the agent: no step followed it");
        Ok((now, RunEvent::Notice { text }))
    })?;
    db.execute("DELETE FROM steers WHERE run_id = ?1", &[run.into()]).map(|()| notices)
}
