//! What is beneath `/repos/owner/shop`. `None` is a 404.

use serde_json::{Value, json};

use super::{REPOSITORY, REPOSITORY_BY_ID, not_accessible, refusal, shapes};
use crate::forge::stand_in::call::{Call, Reply, joined, sorted, strings};
use crate::forge::stand_in::ledger::{
    Access, Actor, Check, Kind, Ledger, Pull, Source, State, Thread, Token,
};
use crate::{Mishap, On};

const LONGEST_TITLE: usize = 256;
const LONGEST_BODY: usize = 65_536;
const LONGEST_STATUS: usize = 140;

pub fn read(ledger: &mut Ledger, call: &Call, token: Token, path: &[&str]) -> Option<Reply> {
    let one = |body| Reply::json(200, body);
    let list = |items: Vec<Value>| paged(ledger, call, items, Value::from);
    Some(match path {
        [] => {
            let permissions = shapes::permissions(token.of.access());
            one(joined(shapes::repository(ledger), json!({"permissions": permissions})))
        }
        ["collaborators", _, "permission"] if token.of.access() < Access::Write => {
            refusal(403, "Must have push access to view collaborator permission.")
        }
        ["collaborators", login, "permission"] => one(permission(Actor::named(login)?)),
        ["pulls"] => {
            let is_asked = |it: &&Thread| {
                // Without the owner's name before it, a branch is no filter.
                let head = call.asks("head").filter(|head| head.contains(':'));
                head.is_none_or(|head| head == format!("owner:{}", it.pull.branch))
                    && call.allows("base", &it.pull.base)
            };
            let usual = if call.allows("sort", "created") { "desc" } else { "asc" };
            let pulls = listed(call, ledger.pulls().filter(is_asked), usual);
            list(pulls.into_iter().map(|it| shapes::short_pull(ledger, it)).collect())
        }
        ["pulls", number] => one(shapes::pull(ledger, pull(ledger, number)?)),
        ["pulls", number, "reviews"] => {
            let pull = pull(ledger, number)?;
            list(pull.reviews().map(|it| shapes::remark(pull, it)).collect())
        }
        ["pulls", number, "comments"] => {
            let pull = pull(ledger, number)?;
            let on_code = pull.remarks.iter().filter(|it| matches!(it.kind, Kind::OnCode { .. }));
            list(on_code.map(|it| shapes::remark(pull, it)).collect())
        }
        ["issues"] => {
            let since = call.time("since").as_second();
            let issues = listed(
                call,
                ledger.threads.iter().filter(|it| it.updated.as_second() >= since),
                "desc",
            );
            list(issues.into_iter().map(|it| shapes::issue(ledger, it)).collect())
        }
        ["issues", number] => one(shapes::issue(ledger, issue(ledger, number)?)),
        ["issues", number, "comments"] => {
            let (issue, since) = (issue(ledger, number)?, call.time("since").as_second());
            let comments = issue.comments().filter(|it| it.at.as_second() >= since);
            list(comments.map(|it| shapes::remark(issue, it)).collect())
        }
        ["commits", name, "statuses"] => {
            let all = ledger.checks_of(&ledger.resolve(name)?, true).into_iter().rev();
            list(all.filter(|it| !it.is_a_job()).map(full_status).collect())
        }
        ["commits", name, "status"] => combined_status(ledger, call, &ledger.resolve(name)?),
        ["commits", name, "check-runs"] => {
            let Some(sha) = ledger.resolve(name) else {
                return Some(refusal(422, &format!("No commit found for SHA: {name}")));
            };
            let jobs = ledger.checks_of(&sha, call.asks("filter") == Some("all")).into_iter().rev();
            let jobs = jobs.filter(|it| it.is_a_job() && call.allows("check_name", &it.name));
            let runs = Vec::from_iter(jobs.map(|it| shapes::check_run(ledger, it)));
            let total = runs.len();
            paged(ledger, call, runs, |runs| json!({"total_count": total, "check_runs": runs}))
        }
        ["check-runs", id] => one(shapes::check_run(ledger, job(ledger, id)?)),
        ["check-runs", id, "annotations"] => {
            let message = job(ledger, id)?.log();
            let at = json!({"path": "a", "start_line": 1, "end_line": 1});
            list(vec![joined(at, json!({"annotation_level": "failure", "message": message}))])
        }
        // A commit has one run, whose id is that of its first check.
        ["actions", "runs"] => {
            let first = ledger.checks.iter().find(|it| call.allows("head_sha", &it.sha));
            let runs = Vec::from_iter(first.map(|it| json!({"id": it.id, "head_sha": it.sha})));
            one(json!({"total_count": runs.len(), "workflow_runs": runs}))
        }
        ["actions", "runs", id, "jobs"] => {
            let all = ledger.checks_of(&ledger.check(id.parse().ok()?)?.sha, false);
            let jobs = all.into_iter().filter(|it| it.is_a_job());
            let jobs = Vec::from_iter(jobs.map(shapes::job));
            one(json!({"total_count": jobs.len(), "jobs": jobs}))
        }
        ["actions", "jobs", id, "logs"] => {
            let url = format!("{}/logs/{}?signature=valid", ledger.storage, job(ledger, id)?.id);
            Reply::empty(302).with("location", url)
        }
        _ => ledger.unserved(call),
    })
}

pub fn write(ledger: &mut Ledger, call: &Call, token: Token, path: &[&str]) -> Option<Reply> {
    let is_too_long = |field, limit| call.text(field).is_some_and(|it| it.chars().count() > limit);
    for (field, limit) in
        [("title", LONGEST_TITLE), ("body", LONGEST_BODY), ("description", LONGEST_STATUS)]
    {
        if is_too_long(field, limit) {
            return Some(invalid(&format!("{field} is too long (maximum is {limit} characters)")));
        }
    }
    Some(match (call.method.as_str(), path) {
        ("POST", ["issues", number, "comments"]) => {
            let on = issue(ledger, number)?.on;
            let Some(text) = call.text("body").filter(|it| !it.trim().is_empty()) else {
                return Some(invalid("Body cannot be blank"));
            };
            let remark = ledger.remark(token.of, on, Kind::Comment, text);
            Reply::json(201, shapes::remark(ledger.thread(on), &remark))
        }
        ("POST", ["issues", number, "reactions"]) => {
            react(ledger, call, token.of, issue(ledger, number)?.id)
        }
        ("POST", [list @ ("issues" | "pulls"), "comments", id, "reactions"]) => {
            let mut remarks = ledger.threads.iter().flat_map(|it| &it.remarks);
            let remark = remarks.find(|it| id.parse() == Ok(it.id))?;
            match (*list, &remark.kind) {
                ("issues", Kind::Comment) | ("pulls", Kind::OnCode { .. }) => {
                    react(ledger, call, token.of, remark.id)
                }
                _ => return None,
            }
        }
        _ if token.of.access() < Access::Write => not_accessible(token),
        ("POST", ["pulls"]) => open(ledger, call, token.of),
        ("PATCH", ["pulls", number]) => {
            let on = pull(ledger, number)?.on;
            let thread = ledger.update(on);
            call.text("title").inspect(|it| (*it).clone_into(&mut thread.title));
            call.text("body").inspect(|it| (*it).clone_into(&mut thread.body));
            if let Some(state) = call.text("state") {
                ledger.set_state(
                    token.of,
                    on,
                    if state == "open" { State::Open } else { State::Closed },
                );
            }
            Reply::json(200, shapes::pull(ledger, ledger.thread(on)))
        }
        ("POST", ["issues", number, "labels"]) => {
            let on = issue(ledger, number)?.on;
            ledger.label(on, strings(call.body.get("labels").unwrap_or(&call.body)));
            Reply::json(200, shapes::labels(ledger.thread(on)))
        }
        ("POST", ["pulls", number, "requested_reviewers"]) => {
            ask_for_review(ledger, call, pull(ledger, number)?.on)
        }
        ("POST", ["statuses", sha]) if ledger.resolve(sha).is_none() => {
            refusal(422, &format!("No commit found for SHA: {sha}"))
        }
        ("POST", ["statuses", sha]) => {
            let [description, url] =
                ["description", "target_url"].map(|it| call.text(it).map(str::to_owned));
            let (name, state) =
                (call.text("context").unwrap_or("default"), call.text("state").unwrap_or_default());
            let status =
                ledger.add_check(token.of, sha, name, state, Source::Status { description, url });
            Reply::json(201, full_status(status))
        }
        _ => ledger.unserved(call),
    })
}

fn react(ledger: &mut Ledger, call: &Call, by: Actor, to: u64) -> Reply {
    let content = call.text("content").unwrap_or_default();
    ledger.reactions.push((to, content.to_owned()));
    Reply::json(201, json!({"id": ledger.next_id(), "content": content, "user": shapes::user(by)}))
}

fn open(ledger: &mut Ledger, call: &Call, by: Actor) -> Reply {
    let mishap = ledger.mishaps.pop_front();
    let [title, body, head, base] =
        ["title", "body", "head", "base"].map(|it| call.text(it).unwrap_or_default());
    let branch = head.trim_start_matches("owner:");
    match mishap {
        Some(Mishap::RateLimited) => {
            return refusal(403, "You have exceeded a secondary rate limit.")
                .with("retry-after", 0);
        }
        Some(Mishap::Redirected) => return Reply::empty(307).with("location", "/elsewhere"),
        Some(Mishap::DraftsRefused) => {
            return invalid("Draft pull requests are not supported in this repository.");
        }
        Some(Mishap::LostReply | Mishap::DraftIgnored) | None => {}
    }
    if title.is_empty() || [branch, base].iter().any(|it| !ledger.branches.contains_key(*it)) {
        return invalid("The title, head or base is invalid.");
    }
    if ledger.open_pull_of(branch, base).is_some() {
        return invalid(&format!("A pull request already exists for owner:{branch}."));
    }
    if ledger.repo.git(["rev-list", &format!("{base}..{branch}")]).is_empty() {
        return invalid(&format!("No commits between {base} and {branch}"));
    }
    let is_draft = call.body["draft"] == true && mishap != Some(Mishap::DraftIgnored);
    let pull =
        Pull { branch: branch.to_owned(), base: base.to_owned(), is_draft, ..Pull::default() };
    let on = ledger.open(by, title, body, Some(pull));
    match mishap {
        Some(Mishap::LostReply) => Reply::empty(502),
        _ => Reply::json(201, shapes::pull(ledger, ledger.thread(on))),
    }
}

/// One name that is refused spoils the whole call.
fn ask_for_review(ledger: &mut Ledger, call: &Call, on: On) -> Reply {
    let mut people = Vec::new();
    for login in strings(&call.body["reviewers"]) {
        match Actor::named(&login) {
            Some(author) if author == ledger.thread(on).author => {
                return refusal(422, "Review cannot be requested from pull request author.");
            }
            Some(Actor::Person(who)) => people.push(who),
            Some(Actor::App) | None => {
                return refusal(422, "Reviews may only be requested from collaborators.");
            }
        }
    }
    let (pull, mut teams) = (&mut ledger.update(on).pull, strings(&call.body["team_reviewers"]));
    people.retain(|it| !pull.reviewers.contains(it));
    teams.retain(|it| !pull.teams.contains(it));
    pull.reviewers.extend(people);
    pull.teams.extend(teams);
    Reply::json(201, shapes::short_pull(ledger, ledger.thread(on)))
}

fn permission(of: Actor) -> Value {
    let name = match of.access() {
        // An app is no collaborator, whatever its installation may do.
        _ if of == Actor::App => "none",
        Access::Read => "read",
        Access::Write => "write",
        Access::Admin => "admin",
    };
    json!({"permission": name, "role_name": name, "user": shapes::user(of)})
}

/// It leaves check runs out, and is pending where there is no status at all.
fn combined_status(ledger: &Ledger, call: &Call, sha: &str) -> Reply {
    let statuses =
        Vec::from_iter(ledger.checks_of(sha, false).into_iter().filter(|it| !it.is_a_job()));
    let state = match statuses.iter().all(|it| it.has_passed()) {
        true if !statuses.is_empty() => "success",
        _ if statuses.iter().any(|it| ["failure", "error"].contains(&&*it.state)) => "failure",
        _ => "pending",
    };
    let whole =
        |page| json!({"state": state, "sha": sha, "total_count": statuses.len(), "statuses": page});
    paged(ledger, call, statuses.iter().copied().map(shapes::status).collect(), whole)
}

fn full_status(status: &Check) -> Value {
    joined(shapes::status(status), json!({"creator": shapes::user(status.by)}))
}

fn listed<'a>(
    call: &Call,
    all: impl Iterator<Item = &'a Thread>,
    usual_direction: &str,
) -> Vec<&'a Thread> {
    let state = call.asks("state").unwrap_or("open");
    let asked = all.filter(|it| state == "all" || (state == "open") == (it.state == State::Open));
    sorted(
        asked,
        call.asks("sort") == Some("updated"),
        call.asks("direction").unwrap_or(usual_direction) == "asc",
    )
}

fn paged(
    ledger: &Ledger,
    call: &Call,
    all: Vec<Value>,
    wrap: impl FnOnce(Vec<Value>) -> Value,
) -> Reply {
    let page = call.page(ledger, 30, all);
    let url = format!("{}/api/v3{}", ledger.site, call.path.replace(REPOSITORY, REPOSITORY_BY_ID));
    let links = (page.last() > 1).then(|| ("link", call.links(&url, &page)));
    Reply { headers: Vec::from_iter(links), ..Reply::json(200, wrap(page.items)) }
}

fn pull<'a>(ledger: &'a Ledger, number: &str) -> Option<&'a Thread> {
    ledger.find(On::Pull(number.parse().ok()?))
}

fn issue<'a>(ledger: &'a Ledger, number: &str) -> Option<&'a Thread> {
    ledger.find(On::Issue(number.parse().ok()?)).or(pull(ledger, number))
}

fn job<'a>(ledger: &'a Ledger, id: &str) -> Option<&'a Check> {
    ledger.check(id.parse().ok()?).filter(|it| it.is_a_job())
}

fn invalid(why: &str) -> Reply {
    let errors = [json!({"code": "custom", "message": why})];
    let help = "https://docs.github.com/rest";
    Reply::json(
        422,
        json!({"message": "Validation Failed", "errors": errors, "documentation_url": help}),
    )
}
