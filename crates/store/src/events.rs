//! Each run's append-only log.

use jiff::Timestamp;
use lockwork_core::{LoggedEvent, Result, RunEvent, RunId};

use crate::db::{Connection, Durability, Value};
use crate::{Owner, Store, steers};

impl Store {
    /// Adds events to the run's log, in order. Times are kept to the microsecond.
    pub async fn append(&self, owner: &Owner, events: &[(Timestamp, RunEvent)]) -> Result<()> {
        let events = events.to_vec();
        self.write_as(owner, Durability::Lazy, move |db, run| append(db, run, &events)).await
    }

    /// Up to `limit` events that follow number `after_seq`; 0 starts from the first.
    pub async fn events(&self, run: RunId, after_seq: u64, limit: u64) -> Result<Vec<LoggedEvent>> {
        let read = move |db: &mut dyn Connection| {
            db.all(
                "SELECT seq, at, event FROM events WHERE run_id = ?1 AND seq > ?2
                 ORDER BY seq LIMIT ?3",
                &[run.into(), after_seq.into(), limit.into()],
                |row| Ok(LoggedEvent { seq: row.count()?, at: row.time()?, event: row.json()? }),
            )
        };
        self.db.read(read).await
    }
}

pub(crate) fn append(
    db: &mut dyn Connection,
    run: RunId,
    events: &[(Timestamp, RunEvent)],
) -> Result<()> {
    let last = db
        .first("SELECT MAX(seq) FROM events WHERE run_id = ?1", &[run.into()], |row| row.count())?;
    for (seq, (at, event)) in (last.unwrap_or(0) + 1..).zip(events) {
        db.execute(
            "INSERT INTO events (run_id, seq, at, event) VALUES (?1, ?2, ?3, ?4)",
            &[run.into(), seq.into(), (*at).into(), Value::json(event)?],
        )?;
        if let RunEvent::Steered { .. } = event {
            steers::mark_next_taken(db, run)?;
        }
    }
    Ok(())
}
