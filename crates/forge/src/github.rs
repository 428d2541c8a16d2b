//! GitHub, and GitHub Enterprise.

mod app;
pub(crate) mod checks;
mod remarks;
pub(crate) mod wire;

use jiff::Timestamp;
use reqwest::Method;
use secrecy::SecretString;
use serde_json::{Value, json};

pub(crate) use self::app::{App, Installation};
use self::wire::{Listed, Opening, Permission, Pull, Repository, User};
use crate::api::Api;
use crate::failure::Optional;
use crate::{
    Access, Changed, Check, Draft, Failure, Forge, Issue, LogId, Place, PullRequest, Remark, Thread,
};

pub(crate) struct GitHub {
    pub root: Api,
    /// At the repository.
    pub api: Api,
    pub owner: String,
}

impl GitHub {
    pub fn new(root: Api, place: &Place) -> Self {
        let api = root.beneath(&["repos", &place.owner, &place.name]);
        Self { root, api, owner: place.owner.clone() }
    }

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

    /// Pull requests are among them.
    pub fn issues_since(&self, since: Timestamp) -> Api {
        self.api.beneath(&["issues"]).asking("state", "all").asking_from("since", since)
    }

    async fn post(&self, path: &[&str], body: Value) -> Result<(), Failure> {
        self.api.beneath(path).tell(Method::POST, body).await
    }
}

#[async_trait::async_trait]
impl Forge for GitHub {
    async fn check(&self) -> Result<(), Failure> {
        self.api.get::<Repository>().await?.check()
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
        pull.tell(Method::PATCH, json!({"state": "closed"})).await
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
        let (people, teams) = pull.people_and_teams(reviewers);
        let teams = Vec::from_iter(teams.into_iter().filter_map(|it| it.rsplit('/').next()));
        let body = json!({"reviewers": people, "team_reviewers": teams});
        self.post(&["pulls", &pull.number.to_string(), "requested_reviewers"], body).await
    }

    async fn token(&self) -> Result<SecretString, Failure> {
        self.api.token().await
    }

    async fn login(&self) -> Result<String, Failure> {
        match self.api.installation() {
            Some(installation) => installation.login().await,
            None => Ok(self.root.beneath(&["user"]).get::<User>().await?.login),
        }
    }

    async fn access_of(&self, login: &str) -> Result<Access, Failure> {
        let asked = self.api.beneath(&["collaborators", login, "permission"]);
        Ok(asked.get().await.unless(&[404])?.map_or(Access::None, Permission::read))
    }

    async fn pull(&self, number: u64) -> Result<PullRequest, Failure> {
        self.api.beneath(&["pulls", &number.to_string()]).get::<Pull>().await?.read()
    }

    async fn issue(&self, number: u64) -> Result<Issue, Failure> {
        self.api.beneath(&["issues", &number.to_string()]).get::<Opening>().await?.read()
    }

    async fn remarks(&self, thread: Thread) -> Result<Vec<Remark>, Failure> {
        self.comments_and_reviews(thread).await
    }

    async fn say(&self, thread: Thread, text: &str) -> Result<(), Failure> {
        let number = thread.number().to_string();
        self.post(&["issues", &number, "comments"], json!({"body": text})).await
    }

    async fn acknowledge(&self, thread: Thread, remark: &Remark) -> Result<(), Failure> {
        self.react(thread, remark, "pulls").await
    }

    async fn checks(&self, sha: &str) -> Result<Vec<Check>, Failure> {
        let statuses = self.statuses(sha).await?.into_iter().map(|it| it.read(None));
        Ok(statuses.chain(self.check_runs(sha).await?).collect())
    }

    async fn log(&self, log: &LogId) -> Result<String, Failure> {
        match self.job_log(log.job).await? {
            Some(text) => Ok(text),
            None => self.report_of(log.job).await,
        }
    }

    async fn changed(&self, since: Timestamp) -> Result<Vec<Changed>, Failure> {
        let newest = self.issues_since(since).asking("sort", "updated").asking("direction", "desc");
        Ok(newest.first_pages::<Vec<Listed>>().await?.into_iter().map(Listed::read).collect())
    }
}
