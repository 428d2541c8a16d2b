//! GitHub, and GitHub Enterprise.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use url::Url;

use crate::api::{Api, Failure};
use crate::{Draft, Forge, PullRequest, State};

pub(crate) struct GitHub {
    /// At the repository.
    pub api: Api,
    pub owner: String,
}

#[derive(Deserialize)]
pub(crate) struct Pull {
    number: u64,
    html_url: String,
    #[serde(default)]
    draft: bool,
    state: String,
    merged_at: Option<String>,
    #[serde(default)]
    user: Value,
    title: String,
    head: Value,
    #[serde(default)]
    base: Value,
}

impl Pull {
    pub fn read(self) -> Result<PullRequest, Failure> {
        let url =
            Url::parse(&self.html_url).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
        let url =
            url.ok_or_else(|| Failure::Passing("the forge gave no web address".to_owned()))?;
        let state = match (self.merged_at, self.state.as_str(), self.draft) {
            (Some(_), ..) => State::Merged,
            (None, "closed", _) => State::Closed,
            (None, _, true) => State::Draft,
            (None, _, false) => State::Ready,
        };
        let author = self.user["login"].as_str().unwrap_or_default().to_owned();
        let text = |it: &Value| it.as_str().unwrap_or_default().to_owned();
        let (base_branch, head_sha) = (text(&self.base["ref"]), text(&self.head["sha"]));
        let (number, title) = (self.number, self.title);
        Ok(PullRequest { number, url, state, author, title, base_branch, head_sha, ended_at: None })
    }
}

impl GitHub {
    pub async fn create(&self, body: Value) -> Result<PullRequest, Failure> {
        match self.api.beneath(&["pulls"]).post::<Pull>(body).await {
            Err(Failure::Refused(_, said))
                if said.contains("Draft pull requests are not supported") =>
            {
                Err(Failure::NoDrafts)
            }
            // The next attempt finds it.
            Err(Failure::Refused(_, said)) if said.contains("already exists") => {
                Err(Failure::Passing(said))
            }
            created => created?.read(),
        }
    }

    async fn post(&self, path: &[&str], body: Value) -> Result<(), Failure> {
        self.api.beneath(path).post::<IgnoredAny>(body).await.map(drop)
    }
}

#[async_trait::async_trait]
impl Forge for GitHub {
    async fn check(&self) -> Result<(), Failure> {
        let repository: Value = self.api.get().await?;
        if repository["archived"] == true { Err(Failure::Archived) } else { Ok(()) }
    }

    async fn find(&self, branch: &str, _: &str) -> Result<Option<PullRequest>, Failure> {
        let all = self.api.beneath(&["pulls"]).asking("state", "all");
        let found: Vec<Pull> =
            all.asking("head", &format!("{}:{branch}", self.owner)).get().await?;
        found.into_iter().next().map(Pull::read).transpose()
    }

    async fn create_draft(&self, draft: &Draft<'_>) -> Result<PullRequest, Failure> {
        let Draft { branch, base, title, body } = draft;
        self.create(
            json!({"head": branch, "base": base, "title": title, "body": body, "draft": true}),
        )
        .await
    }

    async fn close(&self, number: u64) -> Result<(), Failure> {
        let pull = self.api.beneath(&["pulls", &number.to_string()]);
        pull.patch::<IgnoredAny>(json!({"state": "closed"})).await.map(drop)
    }

    async fn pass_check(&self, sha: &str, name: &str, summary: &str) -> Result<(), Failure> {
        let status = json!({"state": "success", "context": name, "description": summary});
        self.post(&["statuses", sha], status).await
    }

    async fn label(&self, number: u64, labels: &[String]) -> Result<(), Failure> {
        self.post(&["issues", &number.to_string(), "labels"], json!({"labels": labels})).await
    }

    async fn ask_for_review(
        &self,
        pull: &PullRequest,
        reviewers: &[String],
    ) -> Result<(), Failure> {
        let names = || reviewers.iter().map(|name| name.trim().trim_start_matches('@'));
        // Asking the author would fail the whole request.
        let is_another =
            |name: &&str| !name.contains('/') && !name.eq_ignore_ascii_case(&pull.author);
        let people = Vec::from_iter(names().filter(is_another));
        let teams = Vec::from_iter(names().filter_map(|name| Some(name.split_once('/')?.1)));
        let body = json!({"reviewers": people, "team_reviewers": teams});
        self.post(&["pulls", &pull.number.to_string(), "requested_reviewers"], body).await
    }
}
