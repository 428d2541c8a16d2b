//! What Lockwork reads of GitLab's merge requests and issues.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::thread::{web_address, without_mark};
use crate::{Failure, PullRequest, State};

#[derive(Deserialize, Serialize)]
pub(super) struct User {
    pub id: u64,
    pub username: String,
}

#[derive(Deserialize, Serialize)]
pub(super) struct MergeRequest {
    pub iid: u64,
    web_url: String,
    pub state: String,
    #[serde(default)]
    draft: bool,
    author: Option<User>,
    pub reviewers: Option<Vec<User>>,
    title: String,
    target_branch: String,
    source_project_id: Option<u64>,
    target_project_id: Option<u64>,
    pub sha: Option<String>,
    merged_at: Option<Timestamp>,
    closed_at: Option<Timestamp>,
    /// Not in lists.
    pub head_pipeline: Option<Pipeline>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Pipeline {
    pub sha: String,
}

impl MergeRequest {
    pub fn is_from_a_fork(&self) -> bool {
        self.source_project_id != self.target_project_id
    }

    pub fn read(self) -> Result<PullRequest, Failure> {
        let (state, ended_at) = match (self.state.as_str(), self.draft) {
            ("merged", _) => (State::Merged, self.merged_at),
            ("closed", _) => (State::Closed, self.closed_at),
            (_, true) => (State::Draft, None),
            (_, false) => (State::Ready, None),
        };
        Ok(PullRequest {
            number: self.iid,
            url: web_address(&self.web_url)?,
            state,
            author: self.author.map(|it| it.username).unwrap_or_default(),
            title: without_mark(&self.title, &["draft:", "[draft]", "(draft)"]),
            base_branch: self.target_branch,
            head_sha: self.sha.unwrap_or_default(),
            ended_at,
        })
    }
}

/// An issue.
#[derive(Deserialize, Serialize)]
pub(super) struct Opening {
    pub web_url: String,
    pub title: String,
    pub state: String,
    pub author: User,
    pub description: Option<String>,
    pub created_at: Timestamp,
}

/// An issue or a merge request.
#[derive(Deserialize, Serialize)]
pub(super) struct Listed {
    pub iid: u64,
    pub updated_at: Timestamp,
}
