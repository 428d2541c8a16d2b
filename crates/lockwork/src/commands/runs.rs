use std::io::{self, IsTerminal};
use std::process::ExitCode;

use bstr::ByteSlice;
use lockwork_core::{Code, Error, Paging, Result, Run};
use lockwork_directory::{Caller, Permitted, Read, Trace};
use lockwork_engine::{Engine, Publish, RunQuery};
use lockwork_workspace::Binaries;
use serde_json::json;

use super::{Place, QUEUED, Runner, apply, foreground};
use crate::args::{RunArg, RunsCommand};
use crate::host::{self, Host};
use crate::terminal::{self, Format, Progress, next, report};

pub async fn run(command: RunsCommand, format: Format) -> Result<ExitCode> {
    let host = Host::new()?;
    let engine = host.engine().await?;
    let caller = engine.operator().await?;
    match command {
        RunsCommand::List { work_request_id: request, limit, offset } => {
            let runs = engine
                .runs(
                    &caller,
                    RunQuery { request, ..RunQuery::default() },
                    Paging { limit, offset: offset.into() },
                )
                .await?
                .items;
            match format {
                Format::Json => terminal::print_json(&runs)?,
                Format::Text => terminal::print_runs(&runs)?,
            }
        }
        RunsCommand::Show(RunArg { run }) => {
            let run = engine.find::<Read>(&caller, &run).await?.into_inner();
            match format {
                Format::Json => terminal::print_json(&run)?,
                Format::Text => report::details(&run).map(|()| next::suggest(&run))?,
            }
        }
        RunsCommand::Tail(RunArg { run }) => {
            tail(&engine, &engine.find(&caller, &run).await?, format).await?
        }
        RunsCommand::Wait { runs } => return wait(&engine, &caller, &runs, format).await,
        RunsCommand::Cancel(RunArg { run }) => {
            engine.cancel(&caller, engine.find(&caller, &run).await?).await?;
            let run = engine.find(&caller, &run).await?;
            Progress::quiet(&run).follow(engine.follow(&run, 0)).await?;
            print_state(&engine.reload(&run).await?, format)?;
        }
        RunsCommand::Dismiss(RunArg { run }) => {
            let run = engine.find(&caller, &run).await?;
            print_state(&engine.dismiss(&run).await?, format)?;
        }
        RunsCommand::Diff { run, side } => {
            print_patch(&engine, &engine.find(&caller, &run).await?, side.as_deref(), format)
                .await?;
        }
        RunsCommand::Apply(args) => apply::run(&engine, &caller, args, format).await?,
        RunsCommand::Publish { run, exclude, admit, repo, .. } => {
            let run = engine.find(&caller, &run).await?;
            let runner = Runner { engine, caller, means: host.means(host.providers()?)? };
            let launched = runner
                .engine
                .publish(
                    &runner.caller,
                    run,
                    Publish { exclude, admit, repo: host::origin(repo)?, manner: QUEUED },
                    &runner.means,
                )
                .await?;
            return runner.start(launched, Place::Foreground, format).await;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn wait(
    engine: &Engine,
    caller: &Caller,
    prefixes: &[String],
    format: Format,
) -> Result<ExitCode> {
    let (mut awaited, mut runs) = (Vec::new(), Vec::new());
    for prefix in prefixes {
        awaited.push(engine.find(caller, prefix).await?);
    }
    for run in &awaited {
        Progress::quiet(run).follow(engine.follow(run, 0)).await?;
        runs.push(engine.reload(run).await?);
    }
    match (runs.as_slice(), format) {
        ([run], _) => return foreground::conclude(run, format),
        (_, Format::Json) => terminal::print_json(&runs)?,
        (_, Format::Text) => terminal::print_runs(&runs)?,
    }
    Ok(foreground::exit_status(&runs))
}

async fn tail(engine: &Engine, run: &Permitted<Trace>, format: Format) -> Result<()> {
    let mut follower = engine.follow(run, 0);
    if format == Format::Json {
        while let Some(events) = follower.next().await? {
            events.iter().try_for_each(terminal::print_json_line)?;
        }
        return Ok(());
    }
    Progress::as_data(run).follow(follower).await?;
    let run = engine.reload(run).await?;
    report::ending(&run);
    next::suggest(&run);
    Ok(())
}

fn print_state(run: &Run, format: Format) -> Result<()> {
    match format {
        Format::Json => terminal::print_json(run),
        Format::Text => terminal::print_runs(std::slice::from_ref(run)),
    }
}

async fn print_patch(
    engine: &Engine,
    run: &Permitted<Read>,
    side: Option<&str>,
    format: Format,
) -> Result<()> {
    let diff = engine.diff(run).await?;
    let is_for_a_person = format == Format::Text && io::stdout().is_terminal();
    let mut patch = Vec::new();
    if let Some(name) = side {
        let mut kept = diff.iter().flat_map(|diff| &diff.change().side_work);
        let work = kept.find(|work| work.name == name).ok_or_else(|| {
            let hint = format!("`lockwork runs show {}` lists what it left aside", run.id.short());
            Error::new(Code::InvalidRequest, format!("the run kept no `{name}`"), hint)
        })?;
        patch.clone_from(&work.patch);
    } else if let Some(diff) = diff {
        let binaries = if is_for_a_person { Binaries::Named } else { Binaries::Encoded };
        diff.write(&mut patch, binaries).map_err(Error::internal)?;
    }
    match format {
        Format::Json => terminal::print_json(&json!({"diff": patch.to_str_lossy()})),
        Format::Text if is_for_a_person => terminal::print_diff(&patch.to_str_lossy()),
        Format::Text => terminal::print_bytes(&patch),
    }
}
