//! The directory's rows. Each has the revision that last wrote it, so a reader fetches only news.

use lockwork_core::{AuditEntry, Record, Result};

use crate::db::{Connection, Durability, Lock, Value};
use crate::{Store, audit};

/// Oldest first, each with its revision.
pub type News = Vec<(u64, Record)>;

impl Store {
    pub async fn records_since(&self, revision: u64) -> Result<News> {
        self.db.read(move |db| since(db, revision)).await
    }

    /// Gives `edit` what is newer than `revision`, and stores what it returns. Edits take turns.
    pub async fn edit_records<T: Send + 'static>(
        &self,
        revision: u64,
        edit: impl FnOnce(News) -> Result<(Vec<Record>, Vec<AuditEntry>, T)> + Send + 'static,
    ) -> Result<T> {
        let write = move |db: &mut dyn Connection| {
            let news = since(db, revision)?;
            let next = news.last().map_or(revision, |(latest, _)| *latest) + 1;
            let (records, entries, answer) = edit(news)?;
            for Record { kind, key, body } in records {
                db.execute(
                    "INSERT INTO records (kind, name, revision, body) VALUES (?1, ?2, ?3, ?4)
                     ON CONFLICT (kind, name) DO UPDATE SET revision = ?3, body = ?4",
                    &[
                        kind.as_bytes().into(),
                        key.as_bytes().into(),
                        next.into(),
                        Value::Text(body.into()),
                    ],
                )?;
            }
            entries.iter().try_for_each(|entry| audit::add(db, None, entry))?;
            Ok(answer)
        };
        self.db.write(Lock::Directory, Durability::Synced, write).await
    }
}

fn since(db: &mut dyn Connection, revision: u64) -> Result<News> {
    db.all(
        "SELECT revision, kind, name, body FROM records WHERE revision > ?1 ORDER BY revision",
        &[revision.into()],
        |row| {
            Ok((
                row.count()?,
                Record { kind: row.string()?, key: row.string()?, body: row.parsed()? },
            ))
        },
    )
}
