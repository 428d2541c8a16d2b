//! Lists and run pages in a well-used store. Every answer is checked against what was stored.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lockwork_core::RunStatus;
use lockwork_testkit::{Client, Step};
use serde_json::{Value, json};

use super::company::{Company, Sees, Viewer, team_of};
use super::history::{self, STORED_RUNS, Stored};
use super::{Serving, check_notes, launch, note_taking};
use crate::bench::report::{Figure, Report, Row};
use crate::bench::sitting::Sitting;
use crate::process::flush_disks;

const NOTE: &str = "The 100,000 stored runs are copies of a real one, without its log, spread \
    unevenly over 250 repositories, 25 teams, 200 people, a service principal (a fifth of them), \
    two agents and four statuses. Lists are of runs and of requests, with no filter, each filter, \
    and some pairs, and the first, middle and last page of 50 is read of each, one call at a time. \
    Every total, and the ids on every page, are checked. Beside each p99 is the median of the \
    slowest kind of call.";

const ROUNDS: usize = 5;
const PAGE: usize = 50;

/// A call, and what its answer must hold at these JSON pointers.
struct Call {
    path: String,
    expected: Vec<(String, Value)>,
}

/// A query string, and which runs it lets through.
type Filter<'a> = (String, Box<dyn Fn(&Stored) -> bool + 'a>);

pub fn measure(sitting: &Sitting, report: &mut Report) -> Result<()> {
    let answer = |call| if call == 0 { note_taking(call) } else { Step::says("Done.") };
    let serving = Serving::start(sitting, answer)?;
    let admin = serving.server.admin();
    let original = launch(&admin);
    check_notes(&admin, &original, 1)?;
    let tokens = admin.wait(&original).0["usage"]["outputTokens"].as_u64().context("no usage")?;
    let (company, runs) = (Company::found(&admin, &sitting.checkout), history::invent());
    history::store(&sitting.database(), &company, &runs)?;
    flush_disks();

    let (mut pages, mut usage) = (Vec::new(), Vec::new());
    for viewer in &company.viewers {
        let seen = Vec::from_iter(runs.iter().filter(|run| sees(viewer, run)));
        let timed = time(&viewer.client, lists(&company, viewer, &seen))?;
        report.add(row(&format!("Lists, as {}", viewer.name), timed));
        pages.extend(time(&viewer.client, run_pages(&seen))?);
        if viewer.sees != Sees::ThePrincipalsRuns {
            usage.extend(time(&viewer.client, usage_reports(tokens * seen.len() as u64))?);
        }
    }
    report.add(row("A run's or a request's page, as each of them", pages));
    report.add(row("Usage by each grouping, as each person", usage));
    report.add(row("The audit log", time(&admin, audit_log(&company, &runs))?));
    report.note(NOTE);
    Ok(())
}

fn sees(viewer: &Viewer, run: &Stored) -> bool {
    match viewer.sees {
        Sees::Everything => true,
        Sees::Teams(count) => team_of(run.repository) < count,
        Sees::ThePrincipalsRuns => run.person.is_none(),
    }
}

fn filters<'a>(company: &Company, viewer: &Viewer, request: &'a str) -> Vec<Filter<'a>> {
    fn by<'a>(key: &str, value: &str, test: impl Fn(&Stored) -> bool + 'a) -> Filter<'a> {
        (format!("{key}={value}&"), Box::new(test))
    }
    fn both<'a>((first, one): Filter<'a>, (second, other): Filter<'a>) -> Filter<'a> {
        (first + &second, Box::new(move |run| one(run) && other(run)))
    }
    let status = |status: RunStatus| by("status", status.into(), move |run| run.status == status);
    let agent = |key: &'static str| by("agent", key, move |run| run.agent == key);
    let repository = || by("repoId", &company.repositories[0], |run| run.repository == 0);
    let team = || by("teamId", &company.teams[0], |run| team_of(run.repository) == 0);
    let person = || by("userId", &company.people[0], |run| run.person == Some(0));
    let mut filters: Vec<Filter<'a>> = vec![
        (String::new(), Box::new(|_| true)),
        by("workRequestId", request, move |run| run.request == request),
        status(RunStatus::Succeeded),
        status(RunStatus::TimedOut),
        status(RunStatus::Running),
        agent("implementer"),
        agent("contentwriter"),
        both(agent("implementer"), status(RunStatus::Succeeded)),
    ];
    if viewer.sees != Sees::ThePrincipalsRuns {
        filters.extend([repository(), team(), person(), both(team(), person())]);
        filters.extend(
            [repository(), team(), person()].map(|it| both(it, status(RunStatus::Succeeded))),
        );
    }
    filters
}

fn lists(company: &Company, viewer: &Viewer, seen: &[&Stored]) -> Vec<Call> {
    let mut calls = Vec::new();
    for (query, test) in filters(company, viewer, &seen[seen.len() / 2].request) {
        let runs = seen.iter().filter(|run| test(run));
        let ids = runs.clone().map(|run| &run.id).collect();
        calls.extend(paged(&format!("workflow-runs?{query}"), "id", ids));
        let ids = runs.filter(|run| run.is_latest).map(|run| &run.request).collect();
        calls.extend(paged(&format!("work-requests?{query}"), "id", ids));
    }
    calls
}

/// The first, middle and last page of a list, whose items have these `values` in their `field`.
fn paged(list: &str, field: &str, values: Vec<&String>) -> [Call; 3] {
    let last = values.len().saturating_sub(PAGE);
    [0, last / 2, last].map(|offset| {
        let page = values[offset..].iter().take(PAGE).enumerate();
        let items = page.map(|(place, value)| (format!("/data/{place}/{field}"), json!(value)));
        let expected = items.chain([("/meta/total".to_owned(), json!(values.len()))]).collect();
        Call { path: format!("{list}offset={offset}"), expected }
    })
}

fn run_pages(seen: &[&Stored]) -> Vec<Call> {
    let call = |list, id: &String| Call {
        path: format!("{list}/{id}"),
        expected: vec![("/data/id".to_owned(), json!(id))],
    };
    let runs = seen.iter().step_by(seen.len() / 10);
    runs.flat_map(|run| [call("workflow-runs", &run.id), call("work-requests", &run.request)])
        .collect()
}

fn usage_reports(output_tokens: u64) -> Vec<Call> {
    let report = |by| {
        // There is one of each of these, so its line is the whole sum.
        let is_whole = ["organization", "model"].contains(&by);
        let sum = ("/data/0/usage/outputTokens".to_owned(), json!(output_tokens));
        Call { path: format!("usage?by={by}"), expected: Vec::from_iter(is_whole.then_some(sum)) }
    };
    ["organization", "team", "person", "repository", "model"].map(report).into()
}

fn audit_log(company: &Company, runs: &[Stored]) -> Vec<Call> {
    let (principal, target) = (&company.principal, &runs[STORED_RUNS / 2].id);
    let entries = |query: String, test: &dyn Fn(&Stored) -> bool| {
        let targets = runs.iter().filter(|run| test(run)).map(|run| &run.id).collect();
        paged(&format!("admin/audit-log?{query}&"), "target", targets)
    };
    // The newest entries are those of the company's founding.
    let whole = [0, STORED_RUNS / 2, STORED_RUNS - PAGE].map(|offset| {
        let action = ("/data/0/action".to_owned(), json!("run.launch"));
        let expected = Vec::from_iter((offset > 0).then_some(action));
        Call { path: format!("admin/audit-log?offset={offset}"), expected }
    });
    let calls = [
        whole,
        entries("action=run.launch".to_owned(), &|_| true),
        entries(format!("actorId={principal}"), &|run| run.person.is_none()),
        entries(format!("actorId={principal}&action=run.launch"), &|run| run.person.is_none()),
        entries(format!("target={target}"), &|run| run.id == *target),
        entries(format!("target={target}&action=run.launch"), &|run| run.id == *target),
    ];
    calls.into_iter().flatten().collect()
}

/// Round by round, so that no call finds the caches as it left them.
fn time(client: &Client, calls: Vec<Call>) -> Result<Vec<(String, Vec<Duration>)>> {
    let mut timed = Vec::from_iter(calls.iter().map(|call| (call.path.clone(), Vec::new())));
    for _ in 0..ROUNDS {
        for (Call { path, expected }, (_, times)) in calls.iter().zip(&mut timed) {
            let sent = Instant::now();
            let answer = client.get(path);
            times.push(sent.elapsed());
            ensure!(answer.status == 200, "{path} failed: {}", answer.text);
            let answer = answer.json();
            for (pointer, value) in expected {
                let found = answer.pointer(pointer);
                ensure!(found == Some(value), "{path} has {found:?} at {pointer}, not {value}");
            }
        }
    }
    Ok(timed)
}

fn row(what: &str, mut timed: Vec<(String, Vec<Duration>)>) -> Row {
    timed.iter_mut().for_each(|(_, times)| times.sort_unstable());
    let slowest = timed.iter().map(|(path, times)| (times[ROUNDS / 2], path)).max();
    slowest.inspect(|(_, path)| eprintln!("The slowest call is {path}"));
    let all = Vec::from_iter(timed.iter().flat_map(|(_, times)| times).copied());
    let what = format!("{what}, p99 of {}", all.len());
    Row {
        peer: slowest.map(|(time, _)| ("the slowest kind", Figure::Time(time))),
        ..Row::under(what, Figure::p99(&all), Figure::millis(20))
    }
}
