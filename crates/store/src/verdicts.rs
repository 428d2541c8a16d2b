//! The reviewer's verdicts, shared by all runs of an organization so that none can be rolled again.

use std::collections::HashMap;

use lockwork_core::{Finding, OrgId, Result};

use crate::db::{Connection, Durability, Value};
use crate::{Owner, Store};

/// One prepared statement serves any number of keys, this many at a time.
const BATCH: usize = 16;
const SELECT_BATCH: &str =
    "SELECT subject, findings FROM verdicts WHERE organization_id = ?17 AND subject IN
    (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16)";

impl Store {
    /// The verdicts that exist for `keys`, once each and in the order of the keys.
    pub async fn verdicts(
        &self,
        organization: OrgId,
        keys: &[String],
    ) -> Result<Vec<(String, Vec<Finding>)>> {
        let keys = keys.to_vec();
        let read = move |db: &mut dyn Connection| {
            let mut found = HashMap::new();
            for batch in keys.chunks(BATCH) {
                let padded = batch.iter().cycle().take(BATCH);
                let params: Vec<Value> =
                    padded.map(|key| key.as_bytes().into()).chain([organization.into()]).collect();
                found
                    .extend(db.all(SELECT_BATCH, &params, |row| Ok((row.string()?, row.json()?)))?);
            }
            Ok(keys.iter().filter_map(|key| found.remove_entry(key)).collect())
        };
        self.db.read(read).await
    }

    /// A key that has a verdict keeps it.
    pub async fn record_verdicts(
        &self,
        owner: &Owner,
        verdicts: &[(String, Vec<Finding>)],
    ) -> Result<()> {
        let mut verdicts = verdicts.to_vec();
        // Two runs that inserted the same keys in different orders would deadlock on PostgreSQL.
        verdicts.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.write_as(owner, Durability::Lazy, move |db, run| {
            verdicts.iter().try_for_each(|(key, findings)| {
                db.execute(
                    "INSERT INTO verdicts (organization_id, subject, findings)
                     SELECT organization_id, ?1, ?2 FROM runs WHERE id = ?3
                     ON CONFLICT (organization_id, subject) DO NOTHING",
                    &[key.as_bytes().into(), Value::json(findings)?, run.into()],
                )
            })
        })
        .await
    }
}
