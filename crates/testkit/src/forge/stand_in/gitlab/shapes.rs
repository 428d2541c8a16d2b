//! Things as GitLab's API shows them.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{GitLab, PROJECT};
use crate::forge::stand_in::Face;
use crate::forge::stand_in::call::joined;
use crate::forge::stand_in::ledger::{Access, Actor, Check, Kind, Ledger, Remark, State, Thread};

pub fn time(at: Timestamp) -> String {
    format!("{at:.3}")
}

/// As an author or a member. It does not say who is a bot.
pub fn user(ledger: &Ledger, it: Actor) -> Value {
    let url = format!("{}/{}", ledger.site, it.login());
    json!({"id": it.id(), "username": it.login(), "name": it.login(), "state": "active", "locked": false, "web_url": url})
}

pub fn whole_user(ledger: &Ledger, it: Actor) -> Value {
    joined(user(ledger, it), json!({"bot": it.is_a_bot()}))
}

/// Reporter, Developer and Owner.
fn access_level(of: Actor) -> u8 {
    match of.access() {
        Access::Read => 20,
        Access::Write => 30,
        Access::Admin => 50,
    }
}

pub fn member(ledger: &Ledger, it: Actor) -> Value {
    joined(user(ledger, it), json!({"access_level": access_level(it)}))
}

pub fn project(ledger: &Ledger, reader: Actor) -> Value {
    let access = json!({"access_level": access_level(reader)});
    json!({
        "id": PROJECT, "name": "shop", "path": "shop", "path_with_namespace": "owner/shop",
        "visibility": "private", "archived": false, "default_branch": "main",
        "web_url": format!("{}/owner/shop", ledger.site),
        "http_url_to_repo": format!("{}/owner/shop.git", ledger.site),
        "permissions": {"project_access": access, "group_access": null},
    })
}

pub fn state(it: &Thread) -> &'static str {
    match it.state {
        State::Open => "opened",
        State::Closed => "closed",
        State::Merged => "merged",
    }
}

pub fn title(it: &Thread) -> String {
    format!("{}{}", if it.pull.is_draft { "Draft: " } else { "" }, it.title)
}

/// An issue or a merge request. One that was merged has no `closed_at`.
pub fn thread(ledger: &Ledger, it: &Thread) -> Value {
    let written = notes(ledger, it).into_iter().filter(|note| note["system"] == false).count();
    let thread = json!({
        "id": it.id, "iid": it.on.number(), "project_id": PROJECT, "web_url": GitLab.web_url(ledger, it.on),
        "title": title(it), "description": (!it.body.is_empty()).then_some(&it.body),
        "state": state(it), "author": user(ledger, it.author), "labels": it.labels,
        "created_at": time(it.created), "updated_at": time(it.updated),
        "closed_at": it.ended.filter(|_| it.state == State::Closed).map(time),
        "user_notes_count": written,
    });
    if !it.is_a_pull() {
        return thread;
    }
    let more = json!({
        "source_branch": it.pull.branch, "target_branch": it.pull.base, "sha": it.pull.head,
        "source_project_id": PROJECT, "target_project_id": PROJECT,
        "draft": it.pull.is_draft, "work_in_progress": it.pull.is_draft,
        "merged_at": it.merged_at().map(time), "merge_commit_sha": it.pull.merge_commit,
        "reviewers": Value::from_iter(reviewers(ledger, it).into_iter().map(|mut it| it["user"].take())),
    });
    joined(thread, more)
}

/// As it is when asked for alone.
pub fn whole_thread(ledger: &Ledger, it: &Thread) -> Value {
    let tested = it.pull.trial_merge.as_ref().unwrap_or(&it.pull.head);
    let more = it.is_a_pull().then(|| json!({"head_pipeline": pipeline(ledger, tested)}));
    joined(thread(ledger, it), more.into())
}

/// Those who were asked, and those who gave a verdict unasked. `created_at` is not the verdict's.
pub fn reviewers(ledger: &Ledger, it: &Thread) -> Vec<Value> {
    let reviewer = |actor: Actor| {
        let state = match it.reviews().filter(|review| review.author == actor).last() {
            Some(review) if review.kind == Kind::Approval => "approved",
            Some(_) => "requested_changes",
            None => it.pull.reviewers.contains(&actor.who()?).then_some("unreviewed")?,
        };
        Some(json!({"user": user(ledger, actor), "state": state, "created_at": time(it.created)}))
    };
    Actor::all().filter_map(reviewer).collect()
}

/// Oldest first.
pub fn notes(ledger: &Ledger, thread: &Thread) -> Vec<Value> {
    thread.remarks.iter().flat_map(|it| notes_of(ledger, thread, it)).collect()
}

/// A review is no one thing here: its text is a plain note, and its verdict one of the system's.
pub fn notes_of(ledger: &Ledger, thread: &Thread, it: &Remark) -> Vec<Value> {
    let note = |text: &str, is_the_systems: bool| {
        json!({
            "id": note_id(it) + u64::from(is_the_systems), "type": null, "body": text, "system": is_the_systems,
            "author": user(ledger, it.author), "created_at": time(it.at), "updated_at": time(it.at),
            "noteable_type": if thread.is_a_pull() { "MergeRequest" } else { "Issue" },
            "noteable_id": thread.id, "noteable_iid": thread.on.number(), "project_id": PROJECT,
            "resolvable": false, "confidential": false, "internal": false,
        })
    };
    let mut written = note(&it.text, false);
    let verdict = match &it.kind {
        Kind::Comment => None,
        Kind::Approval => Some(note("approved this merge request", true)),
        Kind::ChangesRequested => Some(note("requested changes", true)),
        Kind::OnCode { path, line } => {
            let position = json!({
                "position_type": "text", "head_sha": it.commit,
                "old_path": path, "new_path": path, "old_line": null, "new_line": line,
            });
            written = joined(
                written,
                json!({"type": "DiffNote", "position": position, "resolvable": true, "resolved": false}),
            );
            None
        }
    };
    (!it.text.is_empty()).then_some(written).into_iter().chain(verdict).collect()
}

/// That of its text. The system's note for a verdict has the next.
pub fn note_id(it: &Remark) -> u64 {
    it.id * 2
}

pub fn discussion(note: Value) -> Value {
    let id = format!("{:040x}", note["id"].as_u64().unwrap());
    json!({"id": id, "individual_note": note["type"].is_null(), "notes": [note]})
}

/// A commit has one, which holds its jobs and the statuses from outside.
pub fn pipeline(ledger: &Ledger, sha: &str) -> Option<Value> {
    let (first, latest) = (*ledger.checks_of(sha, true).first()?, ledger.checks_of(sha, false));
    let is_any = |state: &str| latest.iter().any(|it| it.state == state);
    let status = ["running", "pending", "failed", "canceled"].into_iter().find(|it| is_any(it));
    Some(json!({
        "id": pipeline_id(ledger, first), "project_id": PROJECT, "sha": sha, "ref": branch_of(ledger, sha),
        "status": status.unwrap_or("success"), "source": if first.is_a_job() { "push" } else { "external" },
        "created_at": time(first.at), "updated_at": time(latest.last()?.at),
    }))
}

pub fn pipeline_id(ledger: &Ledger, it: &Check) -> u64 {
    ledger.checks_of(&it.sha, true)[0].id + 1_000_000
}

pub fn branch_of<'a>(ledger: &'a Ledger, sha: &str) -> &'a str {
    ledger.branches.iter().find(|(_, head)| *head == sha).map_or("main", |(branch, _)| branch)
}

/// One whose name starts with `optional` may fail.
fn check(ledger: &Ledger, it: &Check) -> Value {
    json!({
        "id": it.id, "name": it.name, "status": it.state, "ref": branch_of(ledger, &it.sha),
        "allow_failure": it.name.starts_with("optional"), "created_at": time(it.at), "finished_at": time(it.at),
    })
}

/// A job is one too, and nothing in it says so.
pub fn status(ledger: &Ledger, it: &Check) -> Value {
    let (description, url) = it.details();
    let more = json!({
        "sha": it.sha, "description": description, "target_url": url,
        "pipeline_id": pipeline_id(ledger, it), "author": user(ledger, it.by),
    });
    joined(check(ledger, it), more)
}

pub fn job(ledger: &Ledger, it: &Check) -> Value {
    let url = format!("{}/owner/shop/-/jobs/{}", ledger.site, it.id);
    let mut job = json!({"stage": "test", "web_url": url, "pipeline": pipeline(ledger, &it.sha)});
    if !it.has_passed() {
        job["failure_reason"] = "script_failure".into();
    }
    joined(check(ledger, it), job)
}

/// As a runner writes it, with colours and the marks of sections.
pub fn trace(it: &Check) -> Option<String> {
    let end = match it.has_passed() {
        true => "\x1b[32;1mJob succeeded",
        false => "\x1b[31;1mERROR: Job failed: exit code 1",
    };
    let mark = |edge| format!("section_{edge}:{}:step_script\r\x1b[0K", it.at.as_second());
    Some(format!(
        "{}\x1b[32;1m$ make\x1b[0;m\n{}\n{}{end}\x1b[0;m\n",
        mark("start"),
        it.log()?,
        mark("end")
    ))
}
