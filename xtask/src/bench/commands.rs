//! The commands that should feel instant.

use std::time::Duration;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use lockwork_core::{Paging, RunId};
use lockwork_store::{Database, NewRun, RunFilter, Store};
use lockwork_testkit::{Script, ScriptedModel, Wire};

use super::report::{Figure, Report, Row};
use super::sitting::Sitting;
use crate::process::{Succeed, flush_disks};

const NOTE: &str = "Commands are timed from launch to exit. Each detached run is waited for before \
    the next is launched. The stored runs are copies of one real run that wrote a file.";

const STORED_RUNS: usize = 10_000;

pub fn detach(sitting: &Sitting, name: &str, runs: u32) -> Result<Row> {
    let model = writing(runs);
    let launch = |_| {
        let started = Instant::now();
        let id = sitting.run("Write a note", &model, Wire::Messages).arg("--detach").succeed()?;
        let took = started.elapsed();
        sitting.lockwork().args(["runs", "wait", &id]).succeed()?;
        Ok(took)
    };
    let times: Vec<_> = (0..runs).map(launch).collect::<Result<_>>()?;
    Ok(row(format!("`run --detach`, mean of {runs}: {name}"), &times, 30))
}

pub fn list(sitting: &Sitting, runs: u32, report: &mut Report) -> Result<()> {
    sitting.empty_home()?;
    sitting.run("Write a note", &writing(1), Wire::Messages).succeed()?;
    tokio::runtime::Builder::new_current_thread().build()?.block_on(multiply(sitting))?;
    flush_disks();
    let list = |_| {
        let started = Instant::now();
        let listed = sitting.lockwork().args(["runs", "list"]).succeed()?;
        ensure!(listed.matches("Write a note").count() == 50, "the list is short:\n{listed}");
        Ok(started.elapsed())
    };
    let times: Vec<_> = (0..runs).map(list).collect::<Result<_>>()?;
    report.add(row(format!("`runs list` with 10,000 stored runs, mean of {runs}"), &times, 20));
    report.note(NOTE);
    Ok(())
}

async fn multiply(sitting: &Sitting) -> Result<()> {
    let store = Store::open(Database::Sqlite(sitting.database())).await?;
    let newest = store
        .list(RunFilter::everything(), Paging { limit: 1, offset: 0 })
        .await?
        .items
        .pop()
        .context("no run is stored")?;
    let run = store.run(newest.id).await?;
    let events = store.events(run.id, 0, 100).await?.into_iter();
    let events: Vec<_> = events.map(|logged| (logged.at, logged.event)).collect();
    for _ in 1..STORED_RUNS {
        let id = RunId::random();
        store
            .create_run(NewRun::new(id, &run.title, run.spec.clone()), |_, _| Ok(Vec::new()))
            .await?;
        let owner = store.claim(id).await?.context("a new run has ended")?;
        store.append(&owner, &events).await?;
        store.finish(&owner, run.status, None, run.result.clone().unwrap_or_default()).await?;
    }
    Ok(())
}

fn writing(runs: u32) -> ScriptedModel {
    let write =
        |script: Script, _| script.writes("note.txt", "A note.\n").says("I wrote the note.");
    ScriptedModel::start((0..runs).fold(Script::new(), write))
}

fn row(what: String, times: &[Duration], limit_millis: u64) -> Row {
    Row::under(what, Figure::mean(times), Figure::millis(limit_millis))
}
