//! A commit's statuses and check runs, and their logs.

use std::cmp::Reverse;
use std::collections::HashSet;

use lockwork_core::shortened;
use serde::{Deserialize, Serialize};

use super::GitHub;
use crate::api::{Keep, MAX_LOG_BYTES, Page};
use crate::failure::Optional;
use crate::{Check, CheckState, Failure, LogId};

/// These lists come inside an object, each under its own name. Gitea has null for an empty one.
#[derive(Deserialize, Serialize)]
pub(crate) struct Wrapped<T> {
    #[serde(alias = "statuses", alias = "check_runs", alias = "workflow_runs", alias = "jobs")]
    list: Option<Vec<T>>,
}

impl<T: Keep> Page for Wrapped<T> {
    type Item = T;

    fn count(&self) -> usize {
        self.list.as_ref().map_or(0, Vec::len)
    }

    fn into_items(self) -> Vec<T> {
        self.list.unwrap_or_default()
    }
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Status {
    context: String,
    /// The other name is Gitea's.
    #[serde(alias = "status")]
    state: String,
    pub description: Option<String>,
    pub target_url: Option<String>,
}

impl Status {
    pub fn read(self, log: Option<LogId>) -> Check {
        let state = match self.state.as_str() {
            "pending" => CheckState::Pending,
            "success" => CheckState::Passed,
            "failure" | "error" => CheckState::Failed,
            _ => CheckState::Neutral,
        };
        Check { name: self.context, state, summary: self.description.unwrap_or_default(), log }
    }
}

#[derive(Deserialize, Serialize)]
struct Id {
    id: u64,
}

/// A job of Actions is one, under the same id.
#[derive(Deserialize, Serialize)]
struct CheckRun {
    id: u64,
    name: String,
    status: String,
    conclusion: Option<String>,
    check_suite: Option<Id>,
    #[serde(default)]
    output: Heading,
}

#[derive(Default, Deserialize, Serialize)]
struct Heading {
    title: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Report {
    output: Output,
}

#[derive(Deserialize, Serialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Annotation {
    path: String,
    start_line: u32,
    annotation_level: Option<String>,
    message: Option<String>,
}

impl CheckRun {
    fn read(self) -> Check {
        let state = match (self.status.as_str(), self.conclusion.as_deref()) {
            (_, Some("success")) => CheckState::Passed,
            (_, Some("failure" | "timed_out")) => CheckState::Failed,
            ("completed" | "waiting", _) => CheckState::Neutral,
            _ => CheckState::Pending,
        };
        let summary = self.output.title.unwrap_or_default();
        Check { name: self.name, state, summary, log: Some(LogId::of_job(self.id)) }
    }
}

impl GitHub {
    /// The latest of each name.
    pub async fn statuses(&self, sha: &str) -> Result<Vec<Status>, Failure> {
        self.api.beneath(&["commits", sha, "status"]).all::<Wrapped<Status>>().await
    }

    pub(super) async fn check_runs(&self, sha: &str) -> Result<Vec<Check>, Failure> {
        let list = self.api.beneath(&["commits", sha, "check-runs"]).asking("filter", "latest");
        let mut runs = match list.all::<Wrapped<CheckRun>>().await.unless(&[403])? {
            Some(runs) => runs,
            // A fine-grained token may be unable to read checks, but can be let into Actions.
            None => self.jobs(sha).await?,
        };
        // Two workflows, each a suite, may give their jobs the same name.
        let mut seen = HashSet::new();
        runs.sort_by_key(|it| Reverse(it.id));
        runs.retain(|it| seen.insert((it.check_suite.as_ref().map(|it| it.id), it.name.clone())));
        Ok(runs.into_iter().rev().map(CheckRun::read).collect())
    }

    async fn jobs(&self, sha: &str) -> Result<Vec<CheckRun>, Failure> {
        let (runs, mut all) = (self.api.beneath(&["actions", "runs"]), Vec::new());
        for Id { id } in runs.clone().asking("head_sha", sha).all::<Wrapped<Id>>().await? {
            let jobs = runs.beneath(&[&id.to_string(), "jobs"]).all::<Wrapped<CheckRun>>().await?;
            all.extend(jobs.into_iter().map(|it| CheckRun { check_suite: Some(Id { id }), ..it }));
        }
        Ok(all)
    }

    /// `None` if it is no job of Actions, its log has expired, or the token may not read it.
    pub async fn job_log(&self, job: u64) -> Result<Option<String>, Failure> {
        let log = self.api.beneath(&["actions", "jobs", &job.to_string(), "logs"]);
        log.end_of_log().await.unless(&[403, 404, 410])
    }

    /// What a check run wrote about itself and about the code.
    pub(super) async fn report_of(&self, id: u64) -> Result<String, Failure> {
        let run = self.api.beneath(&["check-runs", &id.to_string()]);
        let Some(Report { output }) = run.get().await.unless(&[403, 404])? else {
            return Ok(String::new());
        };
        let notes = run.beneath(&["annotations"]).first_pages::<Vec<Annotation>>().await?;
        let notes =
            notes.into_iter().map(|Annotation { path, start_line, annotation_level, message }| {
                let (level, message) =
                    (annotation_level.unwrap_or_default(), message.unwrap_or_default());
                format!("{path}:{start_line}: {level}: {message}")
            });
        let parts = [output.title, output.summary, output.text].into_iter().flatten().chain(notes);
        Ok(shortened(&Vec::from_iter(parts).join("\n"), MAX_LOG_BYTES).to_string())
    }
}
