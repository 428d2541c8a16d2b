//! GitLab, whose pull requests are merge requests.

mod notes;
mod people;
mod pipelines;
mod wire;

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::{Method, StatusCode};
use secrecy::SecretString;
use serde_json::{Value, json};

use self::notes::without_quick_actions;
use self::wire::{Listed, MergeRequest, Opening, User};
use crate::api::Api;
use crate::failure::Optional;
use crate::github::wire::Repository;
use crate::thread::web_address;
use crate::{
    Access, Changed, Check, Draft, Failure, Forge, Issue, LogId, Place, PullRequest, Remark,
    RemarkKind, Thread,
};

/// A note that comes this soon after an update leaves `updated_at` as it is.
const UNDATED: Duration = Duration::from_mins(1);

pub(crate) struct GitLab {
    root: Api,
    /// At the project.
    api: Api,
    /// By user id.
    is_bot: Mutex<HashMap<u64, bool>>,
}

impl GitLab {
    pub fn new(root: Api, place: &Place) -> Self {
        let api = root.beneath(&["projects", &format!("{}/{}", place.owner, place.name)]);
        Self { root, api, is_bot: Mutex::default() }
    }

    fn at(&self, thread: Thread) -> Api {
        match thread {
            Thread::Pull(number) => self.api.beneath(&["merge_requests", &number.to_string()]),
            Thread::Issue(number) => self.api.beneath(&["issues", &number.to_string()]),
        }
    }

    async fn edit(&self, number: u64, changes: Value) -> Result<(), Failure> {
        self.at(Thread::Pull(number)).tell(Method::PUT, changes).await
    }

    async fn updated(&self, list: &str, since: Timestamp) -> Result<Vec<Listed>, Failure> {
        let from = since.checked_sub(UNDATED).unwrap_or(since);
        let list = self.api.beneath(&[list]).asking_from("updated_after", from);
        list.asking("order_by", "updated_at").asking("sort", "desc").first_pages::<Vec<_>>().await
    }
}

#[async_trait::async_trait]
impl Forge for GitLab {
    async fn check(&self) -> Result<(), Failure> {
        self.api.get::<Repository>().await?.check()
    }

    async fn find(&self, branch: &str, _: &str) -> Result<Option<PullRequest>, Failure> {
        let all = self.api.beneath(&["merge_requests"]).asking("state", "all");
        let found = all.asking("source_branch", branch).all::<Vec<MergeRequest>>().await?;
        // Anyone can give a fork's branch the same name.
        found.into_iter().find(|it| !it.is_from_a_fork()).map(MergeRequest::read).transpose()
    }

    async fn create_draft(&self, draft: &Draft<'_>) -> Result<PullRequest, Failure> {
        let Draft { branch, base, title, body } = draft;
        let asked = json!({
            "source_branch": branch,
            "target_branch": base,
            "title": format!("Draft: {title}"),
            "description": without_quick_actions(body),
        });
        match self.api.beneath(&["merge_requests"]).post::<MergeRequest>(asked).await {
            // The next attempt finds it.
            Err(Failure::Refused(StatusCode::CONFLICT, said)) => Err(Failure::Passing(said)),
            created => created?.read(),
        }
    }

    async fn close(&self, number: u64) -> Result<(), Failure> {
        self.edit(number, json!({"state_event": "close"})).await
    }

    async fn pass_check(&self, sha: &str, name: &str, summary: &str) -> Result<(), Failure> {
        let status = json!({"state": "success", "name": name, "description": summary});
        self.api.beneath(&["statuses", sha]).tell(Method::POST, status).await
    }

    async fn label(&self, number: u64, labels: &[String]) -> Result<(), Failure> {
        self.edit(number, json!({"add_labels": labels.join(",")})).await
    }

    async fn ask_for_review(
        &self,
        pull: &PullRequest,
        reviewers: &[String],
    ) -> Result<(), Failure> {
        let ((people, mut unknown), mut ids) = (pull.people_and_teams(reviewers), Vec::new());
        for login in people {
            match self.user_id(login).await? {
                Some(id) => ids.push(id),
                None => unknown.push(login),
            }
        }
        if !ids.is_empty() {
            // The list replaces the one that is there.
            let present: MergeRequest = self.at(Thread::Pull(pull.number)).get().await?;
            let others = present.reviewers.into_iter().flatten().map(|it| it.id);
            ids.extend(Vec::from_iter(others.filter(|it| !ids.contains(it))));
            self.edit(pull.number, json!({"reviewer_ids": ids})).await?;
        }
        match unknown.join(", ") {
            names if names.is_empty() => Ok(()),
            names => Err(Failure::Unsupported(format!("GitLab knows no person called {names}"))),
        }
    }

    async fn token(&self) -> Result<SecretString, Failure> {
        self.api.token().await
    }

    async fn login(&self) -> Result<String, Failure> {
        Ok(self.root.beneath(&["user"]).get::<User>().await?.username)
    }

    async fn access_of(&self, login: &str) -> Result<Access, Failure> {
        self.membership(login).await
    }

    async fn pull(&self, number: u64) -> Result<PullRequest, Failure> {
        self.at(Thread::Pull(number)).get::<MergeRequest>().await?.read()
    }

    async fn issue(&self, number: u64) -> Result<Issue, Failure> {
        let it: Opening = self.at(Thread::Issue(number)).get().await?;
        let opening = Remark {
            id: format!("issue-{number}"),
            author: self.author(it.author).await?,
            text: it.description.unwrap_or_default(),
            at: it.created_at,
            kind: RemarkKind::Comment,
        };
        let (url, is_open) = (web_address(&it.web_url)?, it.state == "opened");
        Ok(Issue { url, title: it.title, is_open, opening })
    }

    async fn remarks(&self, thread: Thread) -> Result<Vec<Remark>, Failure> {
        self.notes(thread).await
    }

    async fn say(&self, thread: Thread, text: &str) -> Result<(), Failure> {
        let note = json!({"body": without_quick_actions(text)});
        self.at(thread).beneath(&["notes"]).tell(Method::POST, note).await
    }

    async fn acknowledge(&self, thread: Thread, remark: &Remark) -> Result<(), Failure> {
        let subject = match remark.id.strip_prefix("note-") {
            Some(id) => self.at(thread).beneath(&["notes", id]),
            None => self.at(thread),
        };
        subject.beneath(&["award_emoji"]).tell(Method::POST, json!({"name": "eyes"})).await
    }

    async fn checks(&self, sha: &str) -> Result<Vec<Check>, Failure> {
        self.jobs_and_statuses(sha).await
    }

    async fn log(&self, log: &LogId) -> Result<String, Failure> {
        let trace = self.api.beneath(&["jobs", &log.job.to_string(), "trace"]);
        Ok(trace.end_of_log().await.unless(&[403, 404])?.unwrap_or_default())
    }

    async fn changed(&self, since: Timestamp) -> Result<Vec<Changed>, Failure> {
        let now = Timestamp::now();
        let read = |thread: fn(u64) -> Thread| {
            move |Listed { iid, updated_at }| {
                let dated_again = updated_at.checked_add(UNDATED).unwrap_or(updated_at);
                Changed { thread: thread(iid), at: now.clamp(updated_at, dated_again) }
            }
        };
        let pulls = self.updated("merge_requests", since).await?;
        // A project may have its issues turned off.
        let issues = self.updated("issues", since).await.unless(&[403])?.unwrap_or_default();
        let pulls = pulls.into_iter().map(read(Thread::Pull));
        Ok(pulls.chain(issues.into_iter().map(read(Thread::Issue))).collect())
    }
}
