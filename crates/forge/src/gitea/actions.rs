//! Gitea's own CI, whose jobs show as statuses that link to their pages. No link is ever fetched.

use serde::{Deserialize, Serialize};

use super::Gitea;
use crate::failure::Optional;
use crate::github::checks::{Status, Wrapped};
use crate::{Check, CheckState, Failure, LogId};

/// A run or a job. The numbers in its page's address need not be ids.
#[derive(Deserialize, Serialize)]
struct Paged {
    id: u64,
    #[serde(default)]
    html_url: String,
}

pub(super) fn check(status: Status, sha: &str) -> Check {
    let log = status.target_url.as_deref().and_then(|link| {
        let (run, job) = link.rsplit_once("/actions/runs/")?.1.split_once("/jobs/")?;
        Some(LogId { job: job.parse().ok()?, run: Some((run.parse().ok()?, sha.to_owned())) })
    });
    let mut check = status.read(log);
    // Its status calls that a failure.
    if check.log.is_some() && check.summary == "Has been cancelled" {
        check.state = CheckState::Neutral;
    }
    check
}

impl Gitea {
    pub(super) async fn job_id(&self, log: &LogId) -> Result<Option<u64>, Failure> {
        let LogId { job, run: Some((run, sha)) } = log else { return Ok(None) };
        let (runs, page) =
            (self.0.api.beneath(&["actions", "runs"]), format!("/actions/runs/{run}"));
        let with_page = |list: Option<Vec<Paged>>, page: &str| {
            list?.into_iter().find(|it| it.html_url.ends_with(page)).map(|it| it.id)
        };
        // Only the repository's owner may list them. For others the number may be the id.
        let listed = runs.clone().asking("head_sha", sha).all::<Wrapped<Paged>>().await;
        let id = with_page(listed.unless(&[403, 404])?, &page).unwrap_or(*run);
        let jobs = runs.beneath(&[&id.to_string(), "jobs"]).all::<Wrapped<Paged>>().await;
        Ok(with_page(jobs.unless(&[403, 404])?, &format!("{page}/jobs/{job}")))
    }
}
