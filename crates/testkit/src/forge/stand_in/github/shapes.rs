//! Things as GitHub shows them. Its description supplies the fields that the ledger has nothing for.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{GitHub, REPOSITORY};
use crate::Who;
use crate::forge::stand_in::Face;
use crate::forge::stand_in::call::joined;
use crate::forge::stand_in::ledger::{
    Access, Actor, Check, Kind, Ledger, NO_COMMIT, Remark, State, Thread,
};

/// GitHub counts whole seconds.
pub fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

pub fn user(actor: Actor) -> Value {
    json!({"id": actor.id(), "login": actor.login(), "type": if actor.is_a_bot() { "Bot" } else { "User" }})
}

pub fn repository(ledger: &Ledger) -> Value {
    json!({
        "id": 77, "name": "shop", "full_name": "owner/shop", "owner": user(Actor::Person(Who::Owner)),
        "private": true, "fork": false, "archived": false, "default_branch": "main",
        "url": format!("{}/api/v3{REPOSITORY}", ledger.site),
        "html_url": format!("{}/owner/shop", ledger.site),
        "clone_url": format!("{}/owner/shop.git", ledger.site),
    })
}

/// They are the account's, whatever its token may do.
pub fn permissions(access: Access) -> Value {
    let [pull, push, admin] = [Access::Read, Access::Write, Access::Admin].map(|it| access >= it);
    json!({"pull": pull, "triage": push, "push": push, "maintain": admin, "admin": admin})
}

pub fn labels(thread: &Thread) -> Value {
    thread.labels.iter().map(|name| json!({"name": name})).collect()
}

fn thread(ledger: &Ledger, thread: &Thread) -> Value {
    json!({
        "id": thread.id, "number": thread.on.number(), "html_url": GitHub.web_url(ledger, thread.on),
        "title": thread.title, "body": (!thread.body.is_empty()).then_some(&thread.body),
        "state": if thread.state == State::Open { "open" } else { "closed" },
        "user": user(thread.author), "labels": labels(thread),
        "created_at": time(thread.created), "updated_at": time(thread.updated),
        "closed_at": thread.ended.map(time),
    })
}

/// A pull request is an issue too.
pub fn issue(ledger: &Ledger, it: &Thread) -> Value {
    let mut issue = joined(thread(ledger, it), json!({"comments": it.comments().count()}));
    if it.is_a_pull() {
        issue["draft"] = it.pull.is_draft.into();
        issue["pull_request"] =
            json!({"html_url": issue["html_url"], "merged_at": it.merged_at().map(time)});
    }
    issue
}

/// As in a list, which does not say `merged`.
pub fn short_pull(ledger: &Ledger, it: &Thread) -> Value {
    let end = |branch: &str, sha: &str| {
        let owner = user(Actor::Person(Who::Owner));
        json!({"ref": branch, "sha": sha, "label": format!("owner:{branch}"), "user": owner, "repo": repository(ledger)})
    };
    let base = ledger.branches.get(&it.pull.base).map_or(NO_COMMIT, String::as_str);
    let reviewers = Value::from_iter(it.pull.reviewers.iter().map(|who| user(Actor::Person(*who))));
    let more = json!({
        "draft": it.pull.is_draft, "head": end(&it.pull.branch, &it.pull.head), "base": end(&it.pull.base, base),
        "merged_at": it.merged_at().map(time), "merge_commit_sha": it.pull.merge_commit,
        "requested_reviewers": reviewers,
    });
    joined(thread(ledger, it), more)
}

pub fn pull(ledger: &Ledger, it: &Thread) -> Value {
    joined(
        short_pull(ledger, it),
        json!({"merged": it.state == State::Merged, "comments": it.comments().count()}),
    )
}

/// A comment, a review, or a review's comment.
pub fn remark(thread: &Thread, it: &Remark) -> Value {
    let written = json!({"created_at": time(it.at), "updated_at": time(it.at)});
    let review =
        |state| json!({"state": state, "submitted_at": time(it.at), "commit_id": it.commit});
    let more = match &it.kind {
        Kind::Comment => written,
        Kind::Approval => review("APPROVED"),
        Kind::ChangesRequested => review("CHANGES_REQUESTED"),
        Kind::OnCode { path, line } => {
            let mut on_code = json!({
                "pull_request_review_id": thread.reviews().find(|review| review.id > it.id).map(|it| it.id),
                "path": path, "original_line": line, "side": "RIGHT", "subject_type": "line",
                "commit_id": it.commit, "original_commit_id": it.commit,
            });
            // A later push may outdate it, and here each one does.
            on_code["line"] = json!((it.commit == thread.pull.head).then_some(line));
            joined(written, on_code)
        }
    };
    joined(json!({"id": it.id, "user": user(it.author), "body": it.text}), more)
}

pub fn status(it: &Check) -> Value {
    let (description, url) = it.details();
    json!({
        "id": it.id, "context": it.name, "state": it.state, "description": description, "target_url": url,
        "created_at": time(it.at), "updated_at": time(it.at),
    })
}

/// A job of Actions has the id of its check run, and no output but its log.
pub fn job(it: &Check) -> Value {
    json!({
        "id": it.id, "name": it.name, "head_sha": it.sha, "status": "completed",
        "conclusion": if it.has_passed() { "success" } else { "failure" },
        "started_at": time(it.at), "completed_at": time(it.at),
    })
}

pub fn check_run(ledger: &Ledger, it: &Check) -> Value {
    let url = format!("{}/owner/shop/actions/runs/1/job/{}", ledger.site, it.id);
    let more = json!({
        "html_url": url, "details_url": url,
        "output": {"title": null, "summary": null, "text": null, "annotations_count": 0},
        "app": {"id": 15, "slug": "github-actions", "name": "GitHub Actions"},
        "check_suite": {"id": 1}, "pull_requests": [],
    });
    joined(job(it), more)
}
