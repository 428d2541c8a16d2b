//! Gitea, whose API follows GitHub's in all but drafts and searching.

use reqwest::StatusCode;
use serde_json::json;

use crate::api::Failure;
use crate::github::{GitHub, Pull};
use crate::{Draft, Forge, PullRequest};

/// A title that starts so makes a draft, unless the site has chosen other words.
const DRAFT_MARK: &str = "WIP:";

pub(crate) struct Gitea(pub GitHub);

#[async_trait::async_trait]
impl Forge for Gitea {
    async fn check(&self) -> Result<(), Failure> {
        self.0.check().await
    }

    async fn find(&self, branch: &str, base: &str) -> Result<Option<PullRequest>, Failure> {
        match self.0.api.beneath(&["pulls", base, branch]).get::<Pull>().await {
            Err(Failure::Refused(StatusCode::NOT_FOUND, _)) => Ok(None),
            found => found?.read().map(Some),
        }
    }

    async fn create_draft(&self, draft: &Draft<'_>) -> Result<PullRequest, Failure> {
        let Draft { branch, base, title, body } = draft;
        let title = format!("{DRAFT_MARK} {title}");
        self.0.create(json!({"head": branch, "base": base, "title": title, "body": body})).await
    }

    async fn close(&self, number: u64) -> Result<(), Failure> {
        self.0.close(number).await
    }

    async fn pass_check(&self, sha: &str, name: &str, summary: &str) -> Result<(), Failure> {
        self.0.pass_check(sha, name, summary).await
    }

    async fn label(&self, number: u64, labels: &[String]) -> Result<(), Failure> {
        self.0.label(number, labels).await
    }

    async fn ask_for_review(
        &self,
        pull: &PullRequest,
        reviewers: &[String],
    ) -> Result<(), Failure> {
        self.0.ask_for_review(pull, reviewers).await
    }
}
