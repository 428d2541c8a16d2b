//! Gitea and Forgejo, whose API follows GitHub's in much.

mod access;
mod actions;
mod labels;
mod reviews;

use jiff::Timestamp;
use secrecy::SecretString;
use serde_json::json;

use crate::failure::Optional;
use crate::github::GitHub;
use crate::github::wire::{Listed, Pull};
use crate::thread::{oldest_first, without_mark};
use crate::{
    Access, Changed, Check, Draft, Failure, Forge, Issue, LogId, PullRequest, Remark, Thread,
};

/// A title that starts so makes a draft, unless the site has chosen other words.
const DRAFT_MARK: &str = "WIP:";

pub(crate) struct Gitea(pub GitHub);

fn unmarked(pull: PullRequest) -> PullRequest {
    PullRequest { title: without_mark(&pull.title, &["wip:", "[wip]"]), ..pull }
}

#[async_trait::async_trait]
impl Forge for Gitea {
    async fn check(&self) -> Result<(), Failure> {
        self.check_own_access().await
    }

    async fn find(&self, branch: &str, base: &str) -> Result<Option<PullRequest>, Failure> {
        let found = self.0.api.beneath(&["pulls", base, branch]).get().await.unless(&[404])?;
        Ok(found.map(Pull::read).transpose()?.map(unmarked))
    }

    async fn create_draft(&self, draft: &Draft<'_>) -> Result<PullRequest, Failure> {
        let Draft { branch, base, title, body } = draft;
        let title = format!("{DRAFT_MARK} {title}");
        let asked = json!({"head": branch, "base": base, "title": title, "body": body});
        self.0.create(asked).await.map(unmarked)
    }

    async fn close(&self, number: u64) -> Result<(), Failure> {
        self.0.close(number).await
    }

    async fn pass_check(&self, sha: &str, name: &str, summary: &str) -> Result<(), Failure> {
        self.0.pass_check(sha, name, summary).await
    }

    async fn label(&self, number: u64, labels: &[String]) -> Result<(), Failure> {
        self.add_labels(number, labels).await
    }

    async fn ask_for_review(
        &self,
        pull: &PullRequest,
        reviewers: &[String],
    ) -> Result<(), Failure> {
        self.0.ask_for_review(pull, reviewers).await
    }

    async fn token(&self) -> Result<SecretString, Failure> {
        self.0.token().await
    }

    async fn login(&self) -> Result<String, Failure> {
        self.0.login().await
    }

    async fn access_of(&self, login: &str) -> Result<Access, Failure> {
        self.proven_access(login).await
    }

    async fn pull(&self, number: u64) -> Result<PullRequest, Failure> {
        self.0.pull(number).await.map(unmarked)
    }

    async fn issue(&self, number: u64) -> Result<Issue, Failure> {
        self.0.issue(number).await
    }

    async fn remarks(&self, thread: Thread) -> Result<Vec<Remark>, Failure> {
        let mut remarks = self.0.comments(thread).await?;
        if let Thread::Pull(number) = thread {
            remarks.extend(self.reviews(number).await?);
        }
        Ok(oldest_first(remarks))
    }

    async fn say(&self, thread: Thread, text: &str) -> Result<(), Failure> {
        self.0.say(thread, text).await
    }

    async fn acknowledge(&self, thread: Thread, remark: &Remark) -> Result<(), Failure> {
        self.0.react(thread, remark, "issues").await
    }

    async fn checks(&self, sha: &str) -> Result<Vec<Check>, Failure> {
        Ok(self.0.statuses(sha).await?.into_iter().map(|it| actions::check(it, sha)).collect())
    }

    async fn log(&self, log: &LogId) -> Result<String, Failure> {
        let Some(job) = self.job_id(log).await? else { return Ok(String::new()) };
        Ok(self.0.job_log(job).await?.unwrap_or_default())
    }

    async fn changed(&self, since: Timestamp) -> Result<Vec<Changed>, Failure> {
        // All or nothing, since they cannot be had in the order of their changes.
        let listed = self.0.issues_since(since).all::<Vec<Listed>>().await?;
        Ok(listed.into_iter().map(Listed::read).collect())
    }
}
