//! What must survive a power cut: a run's kept change, and its intent to publish.

use lockwork_core::{Result, RunId};

use crate::db::{Connection, Durability, Value};
use crate::{Owner, Store};

/// Both databases copy a value whole, more than once, so a large change goes in parts.
const PART_BYTES: usize = 1 << 20;

const KEPT: &str = "kept";
const DIRTY: &str = "dirty";

/// A commit that is about to be pushed, or has been.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Publish {
    pub branch: String,
    pub sha: String,
}

impl Store {
    /// Keeps `record` as the run's change, in place of any earlier one. It is on disk on return.
    pub async fn keep_change(&self, owner: &Owner, record: Vec<u8>) -> Result<()> {
        self.write_as(owner, Durability::Synced, move |db, run| replace(db, run, KEPT, &record))
            .await
    }

    pub async fn change(&self, run: RunId) -> Result<Option<Vec<u8>>> {
        self.db.read(move |db| read(db, run, KEPT)).await
    }

    /// The working tree that a run started from.
    pub async fn dirty(&self, run: RunId) -> Result<Option<Vec<u8>>> {
        self.db.read(move |db| read(db, run, DIRTY)).await
    }

    /// Call this before the push: after a crash it tells what may have reached the destination.
    pub async fn record_publish(&self, owner: &Owner, publish: Publish) -> Result<()> {
        self.write_as(owner, Durability::Synced, move |db, run| {
            db.execute(
                "INSERT INTO publishes (run_id, branch, sha) VALUES (?1, ?2, ?3)
                 ON CONFLICT (run_id) DO UPDATE SET branch = ?2, sha = ?3",
                &[run.into(), publish.branch.as_bytes().into(), publish.sha.as_bytes().into()],
            )
        })
        .await
    }

    /// The run's latest intent to publish.
    pub async fn publish(&self, run: RunId) -> Result<Option<Publish>> {
        let read = move |db: &mut dyn Connection| {
            db.first("SELECT branch, sha FROM publishes WHERE run_id = ?1", &[run.into()], |row| {
                Ok(Publish { branch: row.string()?, sha: row.string()? })
            })
        };
        self.db.read(read).await
    }
}

pub(crate) fn keep_dirty(db: &mut dyn Connection, run: RunId, record: &[u8]) -> Result<()> {
    replace(db, run, DIRTY, record)
}

fn replace(db: &mut dyn Connection, run: RunId, role: &'static str, record: &[u8]) -> Result<()> {
    let role = || Value::Text(role.into());
    db.execute("DELETE FROM change_parts WHERE run_id = ?1 AND role = ?2", &[run.into(), role()])?;
    // An empty record is still a record.
    let parts = record.chunks(PART_BYTES).chain(record.is_empty().then_some(&[][..]));
    for (number, part) in (0_u64..).zip(parts) {
        db.execute(
            "INSERT INTO change_parts (run_id, role, part, bytes) VALUES (?1, ?2, ?3, ?4)",
            &[run.into(), role(), number.into(), part.into()],
        )?;
    }
    Ok(())
}

fn read(db: &mut dyn Connection, run: RunId, role: &'static str) -> Result<Option<Vec<u8>>> {
    let mut record = None::<Vec<u8>>;
    // One statement, so that all parts are of the same record.
    db.each(
        "SELECT bytes FROM change_parts WHERE run_id = ?1 AND role = ?2 ORDER BY part",
        &[run.into(), Value::Text(role.into())],
        &mut |row| row.bytes().map(|part| record.get_or_insert_default().extend(part)),
    )?;
    Ok(record)
}
