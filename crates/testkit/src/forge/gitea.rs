//! A real Gitea of a test's own, on loopback.

mod process;
mod runner;

use std::io;

use serde_json::{Value, json};

use self::process::Process;
use super::wait_until;
use crate::{Answer, Client, On, Repo, SeenPull, Stage, Who};

const DRAFT_MARK: &str = "WIP: ";

pub struct Gitea {
    pub url: String,
    /// The owner's.
    pub token: String,
    process: Process,
}

impl Gitea {
    pub fn start() -> io::Result<Self> {
        let process = Process::start()?;
        let token = process.accounts.tokens[Who::Owner as usize].clone();
        Ok(Self { url: format!("http://{}", process.address), token, process })
    }

    pub fn push(&self, clone: &Repo, refspec: &str) {
        clone.git(["push", "-q", &self.git_url(Who::Owner), refspec]);
    }

    /// As the owner. It must succeed. `path` is beneath `/api/v1`.
    pub fn call(&self, method: &str, path: &str, body: Value) -> Value {
        success(self.attempt(Who::Owner, method, path, body))
    }

    /// `path` is beneath the repository.
    pub fn read(&self, path: &str) -> Value {
        self.act(Who::Owner, "GET", path, Value::Null)
    }

    fn act(&self, who: Who, method: &str, path: &str, body: Value) -> Value {
        success(self.attempt(who, method, &format!("repos/owner/shop/{path}"), body))
    }

    fn attempt(&self, who: Who, method: &str, path: &str, body: Value) -> Answer {
        let client = Client::at(&self.url, Some(&self.token(who)));
        client.with_header("Content-Type", "application/json").call(method, path, body)
    }

    /// Once the background queue has carried the branch's last push over to it.
    fn settled_pull(&self, number: u64) -> Value {
        let pull = self.read(&format!("pulls/{number}"));
        wait_until("the pull request has its branch's head", || {
            let copy = self.read(&format!("git/refs/pull/{number}/head"));
            copy.get(0).unwrap_or(&copy)["object"]["sha"] == pull["head"]["sha"]
        });
        pull
    }

    fn review(&self, who: Who, pull: u64, mut review: Value) {
        review["commit_id"] = self.settled_pull(pull)["head"]["sha"].take();
        self.act(who, "POST", &format!("pulls/{pull}/reviews"), review);
    }

    fn set_status(&self, sha: &str, status: Value) {
        self.act(Who::Bot, "POST", &format!("statuses/{sha}"), status);
    }
}

impl Stage for Gitea {
    fn prefix(&self) -> &'static str {
        "GITEA"
    }

    fn site(&self) -> String {
        self.url.clone()
    }

    fn token(&self, who: Who) -> String {
        self.process.accounts.tokens[who as usize].clone()
    }

    fn read_only_token(&self) -> String {
        self.process.accounts.read_only_token.clone()
    }

    fn host(&self, clone: &Repo) -> String {
        self.call("POST", "user/repos", json!({"name": "shop", "private": true}));
        for (who, may) in [(Who::Reviewer, "write"), (Who::Stranger, "read"), (Who::Bot, "write")] {
            let path = format!("collaborators/{}", who.login());
            self.act(Who::Owner, "PUT", &path, json!({"permission": may}));
        }
        let url = format!("{}/owner/shop.git", self.url);
        clone.git(["remote", "add", "origin", &url]);
        self.push(clone, "main");
        wait_until("Gitea has taken the push in", || {
            self.call("GET", "repos/owner/shop", Value::Null)["empty"] == false
        });
        url
    }

    fn send_webhooks(&self, url: &str, secret: &str) {
        let hook = json!({
            "type": "gitea", "active": true,
            "config": {"url": url, "secret": secret, "content_type": "json"},
            "events": ["create", "delete", "push", "issues", "pull_request", "status"],
        });
        self.act(Who::Owner, "POST", "hooks", hook);
    }

    fn define_label(&self, name: &str) {
        self.act(Who::Owner, "POST", "labels", json!({"name": name, "color": "#000000"}));
    }

    fn pulls(&self) -> Vec<SeenPull> {
        let seen = |pull: &Value| SeenPull {
            number: pull["number"].as_u64().unwrap(),
            url: text(&pull["html_url"]),
            title: text(&pull["title"]).trim_start_matches(DRAFT_MARK).to_owned(),
            body: text(&pull["body"]),
            author: text(&pull["user"]["login"]),
            is_draft: pull["draft"] == true,
            is_open: pull["state"] == "open",
            branch: text(&pull["head"]["label"]),
            base: text(&pull["base"]["ref"]),
            labels: each(&pull["labels"], "name"),
            reviewers: each(&pull["requested_reviewers"], "login"),
        };
        let pulls = self.read("pulls?state=all&limit=50");
        let mut pulls = Vec::from_iter(pulls.as_array().unwrap().iter().map(seen));
        pulls.sort_by_key(|pull| pull.number);
        pulls
    }

    fn comments(&self, on: On) -> Vec<String> {
        each(&self.read(&format!("issues/{}/comments", on.number())), "body")
    }

    fn eyed(&self, on: On) -> Vec<String> {
        let list = |path: &str| self.read(path).as_array().cloned().unwrap_or_default();
        let has_eyes =
            |at: &str| each(&self.read(&format!("{at}/reactions")), "content") == ["eyes"];
        let (own, reviews) =
            (format!("issues/{}", on.number()), format!("pulls/{}/reviews", on.number()));
        let mut comments = list(&format!("{own}/comments"));
        for review in if let On::Pull(_) = on { list(&reviews) } else { Vec::new() } {
            comments.extend(list(&format!("{reviews}/{}/comments", review["id"])));
        }
        comments.retain(|it| has_eyes(&format!("issues/comments/{}", it["id"])));
        let opening = has_eyes(&own).then(|| self.read(&own));
        opening.iter().chain(&comments).map(|it| text(&it["body"])).collect()
    }

    fn passed_checks(&self, sha: &str) -> Vec<String> {
        let latest = self.read(&format!("commits/{sha}/status"));
        let latest = latest["statuses"].as_array().into_iter().flatten();
        latest.filter(|it| it["status"] == "success").map(|it| text(&it["context"])).collect()
    }

    fn is_issue_open(&self, number: u64) -> bool {
        self.read(&format!("issues/{number}"))["state"] == "open"
    }

    fn comment(&self, who: Who, on: On, text: &str) {
        self.act(who, "POST", &format!("issues/{}/comments", on.number()), json!({"body": text}));
    }

    fn request_changes(&self, who: Who, pull: u64, text: &str, on_code: &[(&str, u32, &str)]) {
        let comment =
            |(path, line, text): &_| json!({"path": path, "new_position": line, "body": text});
        let comments = Vec::from_iter(on_code.iter().map(comment));
        self.review(
            who,
            pull,
            json!({"event": "REQUEST_CHANGES", "body": text, "comments": comments}),
        );
    }

    fn approve(&self, who: Who, pull: u64) {
        self.review(who, pull, json!({"event": "APPROVED"}));
    }

    fn pass_check(&self, sha: &str, name: &str) {
        self.set_status(sha, json!({"state": "success", "context": name}));
    }

    fn fail_check(&self, sha: &str, name: &str, log: &str) {
        self.set_status(sha, json!({"state": "failure", "context": name, "description": log}));
    }

    fn open_issue(&self, who: Who, title: &str, text: &str) -> u64 {
        let issue = self.act(who, "POST", "issues", json!({"title": title, "body": text}));
        issue["number"].as_u64().unwrap()
    }

    fn merge(&self, pull: u64) {
        let (path, title) = (format!("pulls/{pull}"), text(&self.settled_pull(pull)["title"]));
        let ready = json!({"title": title.trim_start_matches(DRAFT_MARK)});
        self.act(Who::Reviewer, "PATCH", &path, ready);
        let merge = format!("repos/owner/shop/{path}/merge");
        wait_until("Gitea knows whether it can be merged", || {
            // To look at it is what starts a check that was put off.
            self.read(&path);
            let answer = self.attempt(Who::Reviewer, "POST", &merge, json!({"Do": "merge"}));
            assert!(answer.status == 200 || answer.text.contains("try again later"), "{answer:?}");
            answer.status == 200
        });
    }

    fn set_open(&self, pull: u64, is_open: bool) {
        let state = if is_open { "open" } else { "closed" };
        self.act(Who::Reviewer, "PATCH", &format!("pulls/{pull}"), json!({"state": state}));
    }
}

#[track_caller]
fn success(answer: Answer) -> Value {
    assert!(answer.status < 300, "{answer:?}");
    serde_json::from_str(&answer.text).unwrap_or_default()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn each(list: &Value, field: &str) -> Vec<String> {
    list.as_array().into_iter().flatten().map(|it| text(&it[field])).collect()
}
