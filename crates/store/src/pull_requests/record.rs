//! A pull request as scripts and people see it.

use jiff::Timestamp;
use lockwork_core::{RequestId, RunId, Tenancy, Usd};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Topic, TopicKind, Watched};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PullRequest {
    pub url: String,
    pub number: u64,
    /// The repository's web address.
    pub place: String,
    /// Its git URL.
    pub repo: String,
    #[serde(flatten)]
    pub tenancy: Tenancy,
    /// The run that opened it.
    pub run_id: RunId,
    pub work_request_id: RequestId,
    pub agent: String,
    pub model: String,
    pub title: String,
    pub branch: String,
    pub base_branch: String,
    pub head_sha: String,
    pub state: PullState,
    pub is_draft: bool,
    /// Of all `checks` together. `null` while there is none.
    pub ci_status: Option<CheckStatus>,
    /// On its head, without Lockwork's own.
    pub checks: Vec<CheckResult>,
    /// Each reviewer's latest verdict.
    pub reviews: Vec<Review>,
    /// How many comments and reviews it has.
    pub comments: usize,
    /// Whether a failed check starts a round.
    pub repairs: bool,
    /// The follow-up rounds so far.
    pub rounds: usize,
    /// Of the work that it began with, and of every round.
    pub cost_usd: Usd,
    /// `null` while it is open.
    pub outcome: Option<MergeOutcome>,
    pub opened_at: Timestamp,
    /// When it was last seen to change.
    pub active_at: Timestamp,
    pub merged_at: Option<Timestamp>,
    pub closed_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum PullState {
    Open,
    Closed,
    Merged,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MergeOutcome {
    /// Every commit on it was Lockwork's.
    MergedAsDelivered,
    MergedEdited,
    Closed,
}

/// The last of these outweighs the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Neutral,
    Passed,
    Pending,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CheckResult {
    pub name: String,
    pub status: CheckStatus,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Review {
    pub login: String,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    ChangesRequested,
}

impl PullRequest {
    pub fn topic(&self) -> Topic {
        let repository = Watched { repo_id: self.tenancy.repo_id, place: self.place.clone() };
        Topic { repository, kind: TopicKind::Pull, number: self.number }
    }
}
