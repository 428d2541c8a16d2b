//! Whose a run is, who pays for it, and who may see it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{OrgId, PrincipalId, RepoId, TeamId, Usd, UserId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", content = "id", rename_all = "snake_case")]
pub enum Actor {
    User(UserId),
    ServicePrincipal(PrincipalId),
}

impl Actor {
    pub fn id(self) -> String {
        match self {
            Self::User(id) => id.to_string(),
            Self::ServicePrincipal(id) => id.to_string(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tenancy {
    pub organization_id: OrgId,
    /// The repository's owner, whoever launched the run.
    pub team_id: TeamId,
    /// `None` for a path or a URL that was typed without a server.
    pub repo_id: Option<RepoId>,
    pub launched_by: Actor,
}

impl Tenancy {
    pub const LOCAL: Self = Self {
        organization_id: OrgId::DEFAULT,
        team_id: TeamId::DEFAULT,
        repo_id: None,
        launched_by: Actor::User(UserId::FIRST),
    };
}

/// The runs that someone may see.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    Nothing,
    Everything,
    Repositories(Vec<RepoId>),
    LaunchedBy(Actor),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(tag = "kind", content = "id", rename_all = "snake_case")]
pub enum Payer {
    Organization(OrgId),
    Team(TeamId),
    User(UserId),
}

/// On what all of a payer's runs cost in a calendar month, in UTC.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct MonthlyCap {
    pub payer: Payer,
    pub name: String,
    pub limit_usd: Usd,
}

impl MonthlyCap {
    pub const ADVICE: &str = "ask an administrator to raise it, or wait for the next month";
}

impl std::fmt::Display for MonthlyCap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = match self.payer {
            Payer::Organization(_) => "organization",
            Payer::Team(_) => "team",
            Payer::User(_) => "user",
        };
        write!(f, "the monthly cap of {} on the {kind} `{}`", self.limit_usd, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub at: Timestamp,
    pub actor: Actor,
    /// Such as `team.create` or `run.publish`.
    pub action: String,
    /// The id or name of what was acted on.
    pub target: String,
    /// It never holds a secret.
    pub detail: serde_json::Value,
}

impl AuditEntry {
    pub fn now(actor: Actor, action: &str, target: impl ToString, detail: &impl Serialize) -> Self {
        Self {
            at: Timestamp::now(),
            actor,
            action: action.to_owned(),
            target: target.to_string(),
            detail: serde_json::to_value(detail).unwrap_or_default(),
        }
    }
}

/// One row of the directory, as the store holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub kind: String,
    pub key: String,
    /// JSON, which is `null` for a row that was removed.
    pub body: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Paging {
    pub limit: u64,
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// On all pages together.
    pub total: u64,
}

impl Paging {
    pub fn of<T>(self, items: impl IntoIterator<Item = T>) -> Page<T> {
        let mut page = Page { items: Vec::new(), total: 0 };
        for item in items {
            if page.total >= self.offset && page.total - self.offset < self.limit {
                page.items.push(item);
            }
            page.total += 1;
        }
        page
    }
}
