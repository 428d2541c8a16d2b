//! The stages do what `Stage` says, and the stand-ins notice what they should.

use std::env;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::http::Response;
use ureq::{Agent, Body};

use super::contract::{Contract, GITHUB, Request};
use crate::{Client, On, Repo, SeenPull, Stage, StandIn, Who, on_both_stand_ins, on_every_forge};

on_every_forge!(a_pull_request_is_reviewed_and_merged, git_gives_each_token_its_own_rights);
on_both_stand_ins!(
    a_webhook_can_be_sent_again,
    all_that_can_be_read_is_as_described,
    lists_are_paged_and_asked_for_conditionally,
    what_breaks_the_contract_is_noticed
);

/// Nothing listens there, and nothing can.
const NOWHERE: &str = "http://127.0.0.1:0/";

fn hosted(stage: &dyn Stage) -> (Repo, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let clone = Repo::init(folder.path());
    stage.host(clone.write("a", "a\n").commit("Start"));
    (clone, folder)
}

/// The owner's, at the repository.
fn client(stage: &dyn Stage) -> Client {
    let repository = match stage.prefix() {
        "GITEA" => "v1/repos/owner/shop",
        "GITHUB" => "v3/repos/owner/shop",
        _ => "v4/projects/owner%2Fshop",
    };
    Client::at(&format!("{}/api/{repository}", stage.site()), Some(&stage.token(Who::Owner)))
        .with_header("Content-Type", "application/json")
}

/// As the owner, with `If-None-Match`. It follows no redirect.
#[track_caller]
fn get(forge: &StandIn, url: &str, tag: &str) -> Response<Body> {
    let agent = Agent::from(Agent::config_builder().proxy(None).max_redirects(0).build());
    let bearer = format!("Bearer {}", forge.token(Who::Owner));
    agent.get(url).header("authorization", bearer).header("if-none-match", tag).call().expect(url)
}

fn open_draft(stage: &dyn Stage, branch: &str, body: &str) -> SeenPull {
    let (path, draft) = match stage.prefix() {
        "GITEA" => {
            ("/pulls", json!({"head": branch, "base": "main", "title": "WIP: B", "body": body}))
        }
        "GITHUB" => (
            "/pulls",
            json!({"head": branch, "base": "main", "title": "B", "body": body, "draft": true}),
        ),
        _ => (
            "/merge_requests",
            json!({"source_branch": branch, "target_branch": "main", "title": "Draft: B", "description": body}),
        ),
    };
    assert_eq!(client(stage).post(path, draft).status, 201);
    stage.pulls().pop().unwrap()
}

fn a_pull_request_is_reviewed_and_merged(stage: &dyn Stage) {
    let (clone, _folder) = hosted(stage);
    let push = |text: &str| {
        clone.write("a", text).commit("Edit").git([
            "push",
            "-q",
            &stage.git_url(Who::Reviewer),
            "HEAD:refs/heads/b",
        ]);
        clone.git(["rev-parse", "HEAD"])
    };
    stage.send_webhooks(NOWHERE, "secret");
    let [kept, closed] =
        ["Kept", "Closed"].map(|title| stage.open_issue(Who::Stranger, title, "Do it"));
    push("b\n");
    let draft = open_draft(stage, "b", &format!("See #{kept}. Fixes #{closed}."));
    let (number, head) = (draft.number, push("b\nc\n"));

    stage.comment(Who::Bot, On::Pull(number), "Hello");
    stage.comment(Who::Stranger, On::Issue(kept), "Please");
    stage.request_changes(Who::Reviewer, number, "No", &[("a", 2, "Not this")]);
    stage.approve(Who::Reviewer, number);
    stage.pass_check(&head, "lint");
    stage.pass_check(&head, "test");
    stage.fail_check(&head, "test", "It broke");
    stage.set_open(number, false);
    assert!(!stage.pulls()[0].is_open);
    stage.set_open(number, true);
    stage.merge(number);

    assert!(draft.is_draft && draft.is_open);
    assert_eq!(
        [&draft.title, &draft.author, &draft.branch, &draft.base],
        ["B", "owner", "b", "main"]
    );
    let merged = SeenPull { reviewers: Vec::new(), ..stage.pulls().remove(0) };
    assert_eq!(merged, SeenPull { is_draft: false, is_open: false, ..draft });
    assert_eq!(stage.comments(On::Pull(number)), ["Hello"]);
    assert_eq!(stage.passed_checks(&head), ["lint"]);
    assert_eq!([kept, closed].map(|it| stage.is_issue_open(it)), [true, false]);
    clone.git(["fetch", "-q", &stage.git_url(Who::Stranger), "main"]);
    assert_eq!(clone.git(["rev-parse", "FETCH_HEAD^2"]), head);
}

fn git_gives_each_token_its_own_rights(stage: &dyn Stage) {
    let (clone, _folder) = hosted(stage);
    let (own, stranger) = (stage.token(Who::Reviewer), stage.token(Who::Stranger));
    let rights = |token: &str| {
        let url = stage.git_url(Who::Reviewer).replace(&own, token);
        let script = format!(
            "git ls-remote {url} && echo -n read >&3; git push {url} main:b-$$ && echo -n ' push' >&3; :"
        );
        clone.bash(&format!("({script}) 3>rights")).read("rights")
    };

    let rights = [&own, &stage.read_only_token(), &stranger, "wrong"].map(rights);

    assert_eq!(rights, ["read push", "read", "read", ""]);
}

fn all_that_can_be_read_is_as_described(forge: &StandIn) {
    a_pull_request_is_reviewed_and_merged(forge);
    let (client, pull, sha) =
        (client(forge), forge.pulls()[0].number, forge.repo().git(["rev-parse", "b"]));
    assert_eq!(client.post(&format!("/statuses/{sha}"), json!({"state": "success"})).status, 201);
    let id_at = |path: String, pointer| client.get(&path).json().pointer(pointer).unwrap().clone();
    let paths = if forge.prefix() == "GITHUB" {
        let job = id_at(format!("/commits/{sha}/check-runs"), "/check_runs/0/id");
        format!(
            "? /collaborators/robot/permission /pulls?state=all /pulls/{pull} /pulls/{pull}/reviews \
             /pulls/{pull}/comments /issues?state=all /issues/1 /issues/{pull}/comments \
             /commits/{sha}/status /commits/{sha}/statuses /check-runs/{job} \
             /check-runs/{job}/annotations"
        )
    } else {
        let (pull, commit) =
            (format!("/merge_requests/{pull}"), format!("/repository/commits/{sha}"));
        let (pipeline, member) =
            (id_at("/pipelines".into(), "/0/id"), id_at("/members/all".into(), "/0/id"));
        let job = id_at(format!("/pipelines/{pipeline}/jobs"), "/0/id");
        format!(
            "? /members/all/{member} /merge_requests {pull} {pull}/notes {pull}/discussions \
             {pull}/reviewers {pull}/approvals /issues /issues/1 /issues/1/notes {commit} \
             {commit}/statuses {commit}/merge_requests /jobs/{job} /jobs/{job}/trace"
        )
    };

    for path in paths.split(' ') {
        assert_eq!(get(forge, &format!("{}{path}", client.url), "").status(), 200);
    }

    assert_eq!(forge.take_violations(), [""; 0]);
}

fn lists_are_paged_and_asked_for_conditionally(forge: &StandIn) {
    for title in ["A", "B", "C"] {
        forge.open_issue(Who::Owner, title, "");
    }
    forge.limit_pages_to(2);
    let url = format!("{}/issues?per_page=100", client(forge).url);

    let first = get(forge, &url, "");
    let header = |name| first.headers()[name].to_str().unwrap();
    let next = header("link")
        .split(", ")
        .find_map(|it| it.strip_prefix('<')?.strip_suffix(">; rel=\"next\""));
    let last: Value =
        serde_json::from_reader(get(forge, next.unwrap(), "").into_body().into_reader()).unwrap();

    assert_eq!((last.as_array().unwrap().len(), &last[0]["title"]), (1, &json!("A")));
    assert_eq!(get(forge, &url, header("etag")).status(), 304);
    assert_eq!(forge.counted_calls(), if forge.prefix() == "GITHUB" { 2 } else { 3 });
}

fn a_webhook_can_be_sent_again(forge: &StandIn) {
    forge.send_webhooks(NOWHERE, "secret");
    forge.open_issue(Who::Stranger, "A", "");
    let (webhook, receiver) =
        (forge.webhooks().pop().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (url, (_, proof)) = (
        format!("http://{}", receiver.local_addr().unwrap()),
        webhook.headers.last().unwrap().clone(),
    );

    std::thread::spawn(move || webhook.send_to(&url));

    let lines = BufReader::new(receiver.accept().unwrap().0).lines().map(Result::unwrap);
    assert!(lines.take_while(|it| !it.is_empty()).any(|it| it.ends_with(&proof)));
}

fn what_breaks_the_contract_is_noticed(forge: &StandIn) {
    let (clone, _folder) = hosted(forge);
    let (client, sha) = (client(forge), clone.git(["rev-parse", "HEAD"]));

    client.get("/issues?state=any&colour=red");
    client.post(&format!("/statuses/{sha}"), json!({"description": 7, "colour": "red"}));
    client.get("/colours");

    let mut expected = vec!["does not serve GET"];
    if env::var_os(format!("{}_API_DESCRIPTION", forge.prefix())).is_some() {
        expected.extend([
            "query `state`: value must be one of",
            "query `colour` is not described",
            "body: missing properties 'state'",
            "body/description: want string",
            "body/colour is not described",
            "/colours: it is not described",
        ]);
    }
    let violations = forge.take_violations().join("\n");
    assert!(expected.iter().all(|it| violations.contains(it)), "{violations}");
}

#[test]
#[should_panic(expected = "GitLab would run the quick action `/close`")]
fn a_violation_fails_the_test_by_itself() {
    let gitlab = StandIn::gitlab();
    gitlab.open_issue(Who::Owner, "A", "");
    client(&gitlab).post("/issues/1/notes", json!({"body": "Done.\n/close"}));
}

#[test]
fn a_reply_or_a_webhook_that_breaks_the_contract_is_noticed() {
    let contract = Contract::of(&GITHUB);
    if env::var_os("GITHUB_API_DESCRIPTION").is_none() {
        return;
    }
    let path = "/repos/a/b/pulls/1".to_owned();
    let request = Request { method: "GET".into(), path, query: Vec::new(), body: Value::Null };

    contract.exchange(request, 200, Some(&mut json!({"state": "merged"})));
    contract.webhook("ping", &mut json!({"colour": "red"}));

    let expected = [
        "GET /repos/a/b/pulls/1: reply/state: value must be one of 'open', 'closed'",
        "webhook ping/colour is not described",
    ];
    assert_eq!(Vec::from_iter(contract.take_violations()), expected);
}

#[test]
fn a_token_that_follows_githubs_redirect_to_a_log_is_noticed() {
    let github = StandIn::github();
    let (_clone, client) = (hosted(&github), client(&github));
    github.fail_check(&github.repo().git(["rev-parse", "main"]), "test", "It broke");
    let job = client.get("/commits/main/check-runs").json()["check_runs"][0]["id"].take();
    let get = |url: &str| get(&github, url, "");

    let redirect = get(&format!("{}/actions/jobs/{job}/logs", client.url));
    let log = get(redirect.headers()["location"].to_str().unwrap());

    assert!(log.into_body().read_to_string().unwrap().contains("Z It broke\n"));
    assert!(
        matches!(&github.take_violations()[..], [one] if one.starts_with("a token came along"))
    );
}

#[test]
fn an_app_must_sign_with_its_key() {
    let github = StandIn::github();
    let (app, now) =
        (github.install_app(Duration::from_hours(1)), jiff::Timestamp::now().as_second());
    let parts =
        [json!({"alg": "RS256"}), json!({"iss": app.id, "iat": now, "exp": now + 300}), json!(0)];
    let unsigned = parts.map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string())).join(".");

    assert_eq!(client(&github).with_token(&unsigned).get("/installation").status, 401);
}
