//! What a run kept, as plain data that can be shown and applied on another machine.

use std::collections::HashMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use lockwork_core::{Finding, Result, Run, RunId};
use lockwork_directory::{Control, Permitted, Read};
use lockwork_gate::file_key;
use lockwork_store::Mark;
use lockwork_workspace::Change;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use utoipa::ToSchema;

use crate::Engine;

const VERDICTS_PER_READ: usize = 500;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct KeptWork {
    pub run: Run,
    /// `null` if it never had a workspace.
    pub(crate) change: Option<ChangeRecord>,
    /// The runs whose work it took up, nearest first.
    pub(crate) earlier: Vec<Ancestor>,
    /// The user's own edits that the first of them started from.
    pub(crate) dirty: Option<ChangeRecord>,
    /// Critical findings that stand against files of the change.
    pub(crate) objections: Vec<Objection>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Ancestor {
    pub id: RunId,
    pub change: Option<ChangeRecord>,
    /// What it left out, as a publication.
    pub excluded: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Objection {
    pub path: String,
    pub description: String,
}

/// A change with all its bytes, in Lockwork's own binary format and base64.
#[derive(ToSchema)]
#[schema(value_type = String)]
pub(crate) struct ChangeRecord(pub Change);

impl KeptWork {
    pub fn into_change(self) -> Option<Change> {
        self.change.map(|record| record.0)
    }
}

impl Engine {
    /// Of a run that has ended. The runs of one request have one repository, and so one audience.
    pub async fn kept_work(&self, run: Permitted<Read>) -> Result<KeptWork> {
        let run = run.into_inner();
        let change = self.kept_if_any(&run).await?;
        let (mut earlier, mut first) = (Vec::new(), run.id);
        for ancestor in self.ancestors(&run).await? {
            first = ancestor.id;
            earlier.push(Ancestor {
                change: self.change(ancestor.id).await?.map(ChangeRecord),
                id: ancestor.id,
                excluded: ancestor.spec.excluded().to_vec(),
            });
        }
        let dirty =
            self.store.dirty(first).await?.as_deref().map(Change::from_record).transpose()?;
        let mut objections = Vec::new();
        for edits in change.iter().flat_map(|change| change.files.chunks(VERDICTS_PER_READ)) {
            let keys: Vec<String> = edits.iter().map(file_key).collect();
            let verdicts = self.store.verdicts(run.spec.tenancy.organization_id, &keys).await?;
            let standing: HashMap<String, Vec<Finding>> = verdicts.into_iter().collect();
            objections.extend(edits.iter().zip(&keys).filter_map(|(edit, key)| {
                let description = standing.get(key)?.first()?.description.clone();
                Some(Objection { path: edit.path.to_string(), description })
            }));
        }
        let (change, dirty) = (change.map(ChangeRecord), dirty.map(ChangeRecord));
        Ok(KeptWork { run, change, earlier, dirty, objections })
    }

    /// Records that its change was written into a working tree.
    pub async fn mark_applied(&self, run: &Permitted<Control>) -> Result<Run> {
        crate::relaunch::require_ended(run)?;
        self.store.mark(run.id, Mark::Applied).await?;
        self.store.run(run.id).await
    }
}

impl Serialize for ChangeRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let record = self.0.to_record().map_err(ser::Error::custom)?;
        serializer.serialize_str(&BASE64_STANDARD.encode(record))
    }
}

impl<'de> Deserialize<'de> for ChangeRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let record = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        let change =
            Change::from_record(&record.map_err(de::Error::custom)?).map_err(de::Error::custom)?;
        // A path that came twice could be judged with one content and written with the other.
        match change.files.is_sorted_by(|one, next| one.path < next.path) {
            true => Ok(Self(change)),
            false => Err(de::Error::custom("a change's files are out of order")),
        }
    }
}
