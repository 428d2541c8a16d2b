//! Who did what.

use lockwork_core::{AuditEntry, Page, Paging, RequestId, Result};

use crate::Store;
use crate::db::{Connection, Durability, Lock, Query, Search, Value};

#[derive(Clone, Debug, Default)]
pub struct AuditFilter {
    /// A user's or a service principal's id.
    pub actor: Option<String>,
    pub action: Option<String>,
    pub target: Option<String>,
}

impl Store {
    /// Of the entries that are given one `once` key, only the first is kept.
    pub async fn audit(&self, once: Option<String>, entry: AuditEntry) -> Result<()> {
        self.db.write(Lock::Audit, Durability::Lazy, move |db| add(db, once, &entry)).await
    }

    /// Newest first.
    pub async fn audit_log(&self, filter: AuditFilter, paging: Paging) -> Result<Page<AuditEntry>> {
        let read = move |db: &mut dyn Connection| {
            let [actor, action, target] = [&filter.actor, &filter.action, &filter.target]
                .map(|it| it.as_deref().map(str::as_bytes));
            let filtered = |select| {
                (Query::new(select).then(" FROM audit WHERE 1 = 1"))
                    .equal("target", target, Search::Index)
                    .equal("actor", actor, Search::index_if(target.is_none()))
                    .equal("action", action, Search::index_if(target.or(actor).is_none()))
            };
            let newest = filtered("SELECT entry").then(" ORDER BY at DESC, id DESC").paged(paging);
            Ok(Page {
                items: newest.all(db, |row| row.json())?,
                total: filtered("SELECT COUNT(*)").count(db)?,
            })
        };
        self.db.read(read).await
    }
}

pub(crate) fn add(db: &mut dyn Connection, once: Option<String>, entry: &AuditEntry) -> Result<()> {
    let (id, actor) = (once.unwrap_or_else(|| RequestId::random().to_string()), entry.actor.id());
    let [id, actor, action, target] =
        [&id, &actor, &entry.action, &entry.target].map(|it| it.as_bytes().into());
    db.execute(
        "INSERT INTO audit (id, at, actor, action, target, entry) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
         ON CONFLICT (id) DO NOTHING",
        &[id, entry.at.into(), actor, action, target, Value::json(entry)?],
    )
}
