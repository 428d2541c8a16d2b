//! A commit's jobs and outside statuses, which GitLab keeps in one list.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::GitLab;
use super::wire::MergeRequest;
use crate::api::Api;
use crate::failure::Optional;
use crate::{Check, CheckState, Failure, LogId, Thread};

#[derive(Deserialize, Serialize)]
struct Status {
    id: u64,
    name: String,
    status: String,
    description: Option<String>,
    allow_failure: Option<bool>,
}

#[derive(Deserialize, Serialize)]
struct Commit {
    parent_ids: Vec<String>,
}

impl Status {
    fn read(self) -> Check {
        let state = match self.status.as_str() {
            "success" => CheckState::Passed,
            "failed" if self.allow_failure != Some(true) => CheckState::Failed,
            "failed" | "canceling" | "canceled" | "skipped" | "manual" => CheckState::Neutral,
            _ => CheckState::Pending,
        };
        // The list does not say which of them are jobs.
        let (summary, log) = (self.description.unwrap_or_default(), Some(LogId::of_job(self.id)));
        Check { name: self.name, state, summary, log }
    }
}

impl GitLab {
    pub(super) async fn jobs_and_statuses(&self, sha: &str) -> Result<Vec<Check>, Failure> {
        let (mut commits, mut all) = (self.trial_merges(sha).await?, Vec::new());
        commits.push(sha.to_owned());
        for sha in commits {
            all.extend(self.commit(&sha).beneath(&["statuses"]).all::<Vec<Status>>().await?);
        }
        // A commit may have had several pipelines.
        all.sort_by_key(|it| it.id);
        let latest = BTreeMap::from_iter(all.into_iter().map(|it| (it.name.clone(), it)));
        Ok(latest.into_values().map(Status::read).collect())
    }

    /// A merged-results pipeline runs on a commit of GitLab's own, which has the head as a parent.
    async fn trial_merges(&self, sha: &str) -> Result<Vec<String>, Failure> {
        let list = self.commit(sha).beneath(&["merge_requests"]).get::<Vec<MergeRequest>>().await;
        let is_at_head = |it: &MergeRequest| {
            it.state == "opened" && it.sha.as_deref() == Some(sha) && !it.is_from_a_fork()
        };
        let mut merges = Vec::new();
        for listed in list.unless(&[404])?.into_iter().flatten().filter(is_at_head) {
            let whole: MergeRequest = self.at(Thread::Pull(listed.iid)).get().await?;
            let Some(pipeline) = whole.head_pipeline.filter(|it| it.sha != sha) else { continue };
            // Just after a push, it is still that of the head before.
            let merge = self.commit(&pipeline.sha).get::<Commit>().await.unless(&[404])?;
            if merge.is_some_and(|it| it.parent_ids.iter().any(|parent| parent == sha)) {
                merges.push(pipeline.sha);
            }
        }
        Ok(merges)
    }

    fn commit(&self, sha: &str) -> Api {
        self.api.beneath(&["repository", "commits", sha])
    }
}
