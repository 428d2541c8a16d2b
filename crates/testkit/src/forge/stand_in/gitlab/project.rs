//! What is beneath `/projects/owner%2Fshop`. `None` is a 404.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{paged, people, person, quick_actions, refusal, shapes};
use crate::forge::stand_in::call::{Body, Call, Reply, sorted, strings};
use crate::forge::stand_in::ledger::{
    Access, Actor, Check, Kind, Ledger, Pull, Source, State, Thread,
};
use crate::{Mishap, On};

/// Of a title, and of a status's description.
const LONGEST_LINE: usize = 255;

pub fn read(ledger: &mut Ledger, call: &Call, reader: Actor, path: &[&str]) -> Option<Reply> {
    let one = |body| Reply::json(200, body);
    Some(match path {
        [] => one(shapes::project(ledger, reader)),
        ["members", "all"] => {
            // Any part of a name matches.
            let query = call.asks("query").unwrap_or_default().to_lowercase();
            let asked = people().filter(|it| it.login().contains(&query));
            paged(ledger, call, asked.map(|it| shapes::member(ledger, it)))
        }
        ["members", "all", id] => one(shapes::member(ledger, person(id)?)),
        [kind @ ("merge_requests" | "issues")] => {
            let is_asked = |it: &&Thread| {
                it.is_a_pull() == (*kind == "merge_requests")
                    && (call.allows("state", shapes::state(it)) || call.allows("state", "all"))
                    && call.allows("source_branch", &it.pull.branch)
                    && call.allows("target_branch", &it.pull.base)
                    && it.updated >= call.time("updated_after")
            };
            let by_update = call.asks("order_by") == Some("updated_at");
            let asked = sorted(
                ledger.threads.iter().filter(is_asked),
                by_update,
                call.asks("sort") == Some("asc"),
            );
            paged(ledger, call, asked.into_iter().map(|it| shapes::thread(ledger, it)))
        }
        [kind @ ("merge_requests" | "issues"), number, beneath @ ..] => {
            let thread = thread(ledger, kind, number)?;
            let mut notes = shapes::notes(ledger, thread);
            match beneath {
                [] => one(shapes::whole_thread(ledger, thread)),
                ["discussions"] => paged(ledger, call, notes.into_iter().map(shapes::discussion)),
                ["notes"] => {
                    if call.allows("sort", "desc") {
                        notes.reverse();
                    }
                    paged(ledger, call, notes)
                }
                ["reviewers"] if thread.is_a_pull() => {
                    paged(ledger, call, shapes::reviewers(ledger, thread))
                }
                ["approvals"] if thread.is_a_pull() => {
                    let approvers = shapes::reviewers(ledger, thread)
                        .into_iter()
                        .filter(|it| it["state"] == "approved");
                    one(
                        json!({"approved_by": Value::from_iter(approvers.map(|it| json!({"user": it["user"]})))}),
                    )
                }
                _ => ledger.unserved(call),
            }
        }
        ["repository", "commits", name] => {
            let sha = ledger.resolve(name)?;
            let parents = ledger.repo.git(["rev-parse", &format!("{sha}^@")]);
            one(json!({"id": sha, "parent_ids": Vec::from_iter(parents.lines())}))
        }
        ["repository", "commits", name, "merge_requests"] => {
            let sha = ledger.resolve(name)?;
            let brings_it = |it: &&Thread| {
                let range = format!("{}..{}", it.pull.base, it.pull.head);
                it.pull.head == sha || ledger.repo.git(["rev-list", &range]).contains(&sha)
            };
            paged(
                ledger,
                call,
                ledger.pulls().filter(brings_it).map(|it| shapes::thread(ledger, it)),
            )
        }
        ["repository", "commits", name, "statuses"] => {
            let all = ledger.checks_of(&ledger.resolve(name)?, call.asks("all") == Some("true"));
            let mut asked =
                Vec::from_iter(all.into_iter().filter(|it| call.allows("name", &it.name)));
            if !call.allows("sort", "asc") {
                asked.reverse();
            }
            paged(ledger, call, asked.into_iter().map(|it| shapes::status(ledger, it)))
        }
        ["pipelines"] => {
            let commits = BTreeSet::from_iter(ledger.checks.iter().map(|it| &it.sha));
            let asked = commits.into_iter().filter(|sha| call.allows("sha", sha));
            let mut pipelines =
                Vec::from_iter(asked.filter_map(|sha| shapes::pipeline(ledger, sha)));
            pipelines.sort_by_key(|it| std::cmp::Reverse(it["id"].as_u64()));
            paged(ledger, call, pipelines)
        }
        ["pipelines", id, beneath @ ("jobs" | "bridges")] => {
            let sha = &ledger
                .checks
                .iter()
                .find(|it| id.parse() == Ok(shapes::pipeline_id(ledger, it)))?
                .sha;
            let all = ledger
                .checks_of(sha, call.asks("include_retried") == Some("true"))
                .into_iter()
                .rev();
            let jobs = all.filter(|it| it.is_a_job() && *beneath == "jobs");
            paged(ledger, call, jobs.map(|it| shapes::job(ledger, it)))
        }
        ["jobs", id] => one(shapes::job(ledger, job(ledger, id)?)),
        ["jobs", id, "trace"] => {
            Reply { body: Body::Text(shapes::trace(job(ledger, id)?)?), ..Reply::empty(200) }
        }
        _ => ledger.unserved(call),
    })
}

pub fn write(ledger: &mut Ledger, call: &Call, by: Actor, path: &[&str]) -> Option<Reply> {
    let is_too_long = |field| call.text(field).is_some_and(|it| it.chars().count() > LONGEST_LINE);
    if let ["merge_requests" | "issues", ..] = path {
        let texts = ["description", "body"].into_iter().filter_map(|it| call.text(it));
        let actions = texts.flat_map(quick_actions::in_text);
        ledger
            .violations
            .extend(actions.map(|it| format!("GitLab would run the quick action `{it}`")));
    }
    Some(match (call.method.as_str(), path) {
        ("POST", [kind @ ("merge_requests" | "issues"), number, "notes"]) => {
            let on = thread(ledger, kind, number)?.on;
            let Some(text) = call.text("body").filter(|it| !it.trim().is_empty()) else {
                return Some(refusal(400, "400 Bad request - Note can't be blank"));
            };
            let remark = ledger.remark(by, on, Kind::Comment, text);
            Reply::json(201, shapes::notes_of(ledger, ledger.thread(on), &remark).remove(0))
        }
        ("POST", [kind @ ("merge_requests" | "issues"), number, to @ .., "award_emoji"]) => {
            let thread = thread(ledger, kind, number)?;
            let to = match to {
                [] => thread.id,
                ["notes", id] => {
                    thread.remarks.iter().find(|it| id.parse() == Ok(shapes::note_id(it)))?.id
                }
                _ => return None,
            };
            let name = call.text("name").unwrap_or_default();
            ledger.reactions.push((to, name.to_owned()));
            Reply::json(201, json!({"id": ledger.next_id(), "name": name}))
        }
        _ if by.access() < Access::Write => refusal(403, "403 Forbidden"),
        _ if is_too_long("title") => too_long("title"),
        ("POST", ["merge_requests"]) => open(ledger, call, by),
        ("PUT", [kind @ "merge_requests", number]) => {
            let on = thread(ledger, kind, number)?.on;
            edit(ledger, call, by, on);
            Reply::json(200, shapes::thread(ledger, ledger.thread(on)))
        }
        ("POST", ["statuses", _]) if is_too_long("description") => too_long("description"),
        ("POST", ["statuses", sha]) => {
            let [description, url] =
                ["description", "target_url"].map(|it| call.text(it).map(str::to_owned));
            let name = call.text("name").or(call.text("context")).unwrap_or("default");
            let (sha, state) = (ledger.resolve(sha)?, call.text("state").unwrap_or_default());
            let id =
                ledger.add_check(by, &sha, name, state, Source::Status { description, url }).id;
            Reply::json(201, shapes::status(ledger, ledger.check(id)?))
        }
        _ => ledger.unserved(call),
    })
}

fn open(ledger: &mut Ledger, call: &Call, by: Actor) -> Reply {
    let mishap = ledger.mishaps.pop_front();
    let [title, body, branch, base] = ["title", "description", "source_branch", "target_branch"]
        .map(|it| call.text(it).unwrap_or_default());
    match mishap {
        Some(Mishap::RateLimited) => {
            return Reply { body: Body::Text("Retry later\n".to_owned()), ..Reply::empty(429) }
                .with("retry-after", 0);
        }
        Some(Mishap::Redirected) => return Reply::empty(307).with("location", "/elsewhere"),
        Some(Mishap::DraftsRefused) => panic!("GitLab refuses no draft"),
        Some(Mishap::LostReply | Mishap::DraftIgnored) | None => {}
    }
    for (field, name) in [("source_branch", branch), ("target_branch", base)] {
        if !ledger.branches.contains_key(name) {
            return refusal(400, json!({field: ["does not exist"]}));
        }
    }
    if let Some(other) = ledger.open_pull_of(branch, base) {
        let why = format!(
            "Another open merge request already exists for this source branch: !{}",
            other.on.number()
        );
        return refusal(409, json!([why]));
    }
    let pull = Pull { branch: branch.to_owned(), base: base.to_owned(), ..Pull::default() };
    let on = ledger.open(by, title, body, Some(pull));
    edit(ledger, call, by, on);
    ledger.update(on).pull.is_draft &= mishap != Some(Mishap::DraftIgnored);
    match mishap {
        Some(Mishap::LostReply) => Reply::empty(502),
        _ => Reply::json(201, shapes::thread(ledger, ledger.thread(on))),
    }
}

fn edit(ledger: &mut Ledger, call: &Call, by: Actor, on: On) {
    let thread = ledger.update(on);
    if let Some(title) = call.text("title") {
        let is_marked = |mark: &&str| title.to_lowercase().starts_with(mark);
        let mark = ["draft:", "[draft]", "(draft)"].into_iter().find(is_marked);
        thread.pull.is_draft = mark.is_some();
        title[mark.map_or(0, str::len)..].trim().clone_into(&mut thread.title);
    }
    call.text("description").inspect(|it| (*it).clone_into(&mut thread.body));
    // These take the place of the earlier ones, and an unknown id is passed over.
    if let Some(ids) = call.body["reviewer_ids"].as_array() {
        thread.pull.reviewers =
            ids.iter().filter_map(|id| person(&id.to_string())?.who()).collect();
    }
    if call.body.get("labels").is_some() {
        thread.labels.clear();
    }
    for labels in [&call.body["labels"], &call.body["add_labels"]] {
        let labels = labels.as_str().map_or_else(|| strings(labels).join(","), str::to_owned);
        let labels = labels.split(',').map(str::trim).filter(|it| !it.is_empty());
        ledger.label(on, labels.map(str::to_owned).collect());
    }
    if let Some(event) = call.text("state_event") {
        ledger.set_state(by, on, if event == "close" { State::Closed } else { State::Open });
    }
}

fn too_long(field: &str) -> Reply {
    refusal(400, json!({field: [format!("is too long (maximum is {LONGEST_LINE} characters)")]}))
}

fn thread<'a>(ledger: &'a Ledger, kind: &str, number: &str) -> Option<&'a Thread> {
    let number = number.parse().ok()?;
    ledger.find(if kind == "issues" { On::Issue(number) } else { On::Pull(number) })
}

fn job<'a>(ledger: &'a Ledger, id: &str) -> Option<&'a Check> {
    ledger.check(id.parse().ok()?).filter(|it| it.is_a_job())
}
