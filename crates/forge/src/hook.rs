//! Webhooks. One only says where to look: all that it claims is read again from the forge.

mod signature;

use std::borrow::Cow;

use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::form_urlencoded;

use crate::Thread;

pub struct Hook {
    /// Its web address, for [`Accounts::locate`](crate::Accounts::locate).
    pub repository: String,
    /// Empty for an event that does not concern Lockwork, such as a ping.
    pub about: Vec<About>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum About {
    Thread(Thread),
    /// Its checks.
    Commit(String),
}

impl Hook {
    /// `None` if it is no forge's, or names no repository.
    pub fn read(headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        if headers.contains_key("x-gitlab-event") {
            return serde_json::from_slice::<GitLabEvent>(body).ok()?.read();
        }
        let names = ["x-github-event", "x-gitea-event", "x-forgejo-event"];
        let name = names.into_iter().find_map(|it| headers.get(it)?.to_str().ok())?;
        serde_json::from_slice::<GitHubEvent>(&json_in(body)).ok()?.read(name)
    }
}

/// A form is what GitHub sends unless told otherwise.
fn json_in(body: &[u8]) -> Cow<'_, [u8]> {
    let form = body.starts_with(b"payload=").then(|| form_urlencoded::parse(body).next());
    form.flatten().map_or(body.into(), |(_, json)| json.into_owned().into_bytes().into())
}

/// Gitea's have the same shapes.
#[derive(Deserialize)]
struct GitHubEvent {
    repository: Site,
    pull_request: Option<Numbered>,
    issue: Option<Numbered>,
    sha: Option<String>,
    check_run: Option<OnCommit>,
    check_suite: Option<OnCommit>,
    workflow_run: Option<OnCommit>,
    workflow_job: Option<OnCommit>,
}

#[derive(Deserialize)]
struct Site {
    html_url: Option<String>,
    web_url: Option<String>,
    homepage: Option<String>,
}

#[derive(Deserialize)]
struct Numbered {
    number: u64,
    /// On an issue that is one.
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct OnCommit {
    head_sha: Option<String>,
}

impl GitHubEvent {
    fn read(self, name: &str) -> Option<Hook> {
        let thread = match (self.pull_request, self.issue) {
            (Some(it), _) | (_, Some(it @ Numbered { pull_request: Some(_), .. })) => {
                Some(Thread::Pull(it.number))
            }
            (None, issue) => issue.map(|it| Thread::Issue(it.number)),
        };
        let checks = [self.check_run, self.check_suite, self.workflow_run, self.workflow_job];
        let sha = checks.into_iter().find_map(|it| it?.head_sha);
        let sha = sha.or(self.sha.filter(|_| name == "status"));
        Some(Hook { repository: self.repository.html_url?, about: about(thread, sha) })
    }
}

#[derive(Deserialize)]
struct GitLabEvent {
    object_kind: String,
    project: Option<Site>,
    /// All that a job's event has in older versions.
    repository: Option<Site>,
    #[serde(default)]
    object_attributes: Subject,
    merge_request: Option<Subject>,
    issue: Option<Subject>,
    sha: Option<String>,
    r#ref: Option<String>,
}

#[derive(Default, Deserialize)]
struct Subject {
    iid: Option<u64>,
    sha: Option<String>,
}

impl GitLabEvent {
    fn read(self) -> Option<Hook> {
        let Subject { iid, sha } = self.object_attributes;
        let pull = self.merge_request.and_then(|it| it.iid).map(Thread::Pull);
        let about = match self.object_kind.as_str() {
            "merge_request" => about(iid.map(Thread::Pull), None),
            "issue" | "work_item" => about(iid.map(Thread::Issue), None),
            "note" => about(pull.or(self.issue.and_then(|it| it.iid).map(Thread::Issue)), None),
            // The commit of a merged-results pipeline is no merge request's head.
            "pipeline" => about(pull, sha),
            "build" => about(self.r#ref.as_deref().and_then(merge_request_of), self.sha),
            _ => Vec::new(),
        };
        let repository = self.project.and_then(|it| it.web_url);
        Some(Hook { repository: repository.or_else(|| self.repository?.homepage)?, about })
    }
}

fn merge_request_of(reference: &str) -> Option<Thread> {
    let (number, _) = reference.strip_prefix("refs/merge-requests/")?.split_once('/')?;
    number.parse().ok().map(Thread::Pull)
}

fn about(thread: Option<Thread>, sha: Option<String>) -> Vec<About> {
    let is_a_sha =
        |it: &String| matches!(it.len(), 40 | 64) && it.bytes().all(|it| it.is_ascii_hexdigit());
    let commit = sha.filter(is_a_sha).map(|it| About::Commit(it.to_ascii_lowercase()));
    thread.map(About::Thread).into_iter().chain(commit).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const SITE: &str = "https://git.example.test/acme/shop";

    fn read(header: &str, name: &str, body: &[u8]) -> Option<Vec<About>> {
        let headers = HeaderMap::from_iter([(header.parse().unwrap(), name.parse().unwrap())]);
        Hook::read(&headers, body).inspect(|it| assert_eq!(it.repository, SITE)).map(|it| it.about)
    }

    fn subjects() -> (String, About, About, About) {
        let sha = "ab".repeat(20);
        let commit = About::Commit(sha.clone());
        (sha, commit, About::Thread(Thread::Pull(7)), About::Thread(Thread::Issue(7)))
    }

    #[test]
    fn an_event_of_github_or_gitea_names_its_thread_or_commit_as_json_and_as_a_form() {
        let (sha, commit, pull, issue) = subjects();
        for (name, mut event, about) in [
            ("pull_request_review", json!({"pull_request": {"number": 7}}), Some(&pull)),
            ("issue_comment", json!({"issue": {"number": 7, "pull_request": {}}}), Some(&pull)),
            ("issues", json!({"issue": {"number": 7, "pull_request": null}}), Some(&issue)),
            ("status", json!({"sha": sha}), Some(&commit)),
            ("check_run", json!({"check_run": {"head_sha": sha}}), Some(&commit)),
            ("check_suite", json!({"check_suite": {"head_sha": sha}}), Some(&commit)),
            ("workflow_run", json!({"workflow_run": {"head_sha": sha}}), Some(&commit)),
            ("workflow_job", json!({"workflow_job": {"head_sha": sha}}), Some(&commit)),
            ("status", json!({"sha": "../../user"}), None),
            ("create", json!({"sha": sha}), None),
        ] {
            event["repository"] = json!({"html_url": SITE, "homepage": "https://shop.test"});
            let (json, about) = (event.to_string(), Some(Vec::from_iter(about.cloned())));
            let form = format!(
                "payload={}",
                String::from_iter(form_urlencoded::byte_serialize(json.as_bytes()))
            );
            assert_eq!(read("x-github-event", name, json.as_bytes()), about, "{json}");
            assert_eq!(read("x-gitea-event", name, form.as_bytes()), about, "{form}");
            assert_eq!(read("x-other-event", name, json.as_bytes()), None);
        }
        assert_eq!(read("x-github-event", "ping", br#"{"zen": "none"}"#), None);
    }

    #[test]
    fn an_event_of_gitlab_names_its_thread_and_commit() {
        let (sha, commit, pull, issue) = subjects();
        let (seven, both) = (json!({"iid": 7}), vec![pull.clone(), commit]);
        let pipeline = json!({"object_attributes": {"iid": 9, "sha": sha}, "merge_request": seven});
        let events: [(_, Value, _); 7] = [
            ("merge_request", json!({"object_attributes": seven}), vec![pull.clone()]),
            ("issue", json!({"object_attributes": seven}), vec![issue.clone()]),
            ("note", json!({"merge_request": seven}), vec![pull]),
            ("note", json!({"issue": seven}), vec![issue]),
            ("pipeline", pipeline, both.clone()),
            ("build", json!({"sha": sha, "ref": "refs/merge-requests/7/merge"}), both),
            ("push", json!({"ref": "refs/heads/main"}), vec![]),
        ];
        for (kind, mut event, about) in events {
            (event["object_kind"], event["project"]) = (kind.into(), json!({"web_url": SITE}));
            assert_eq!(read("x-gitlab-event", "Hook", event.to_string().as_bytes()), Some(about));
        }
    }
}
