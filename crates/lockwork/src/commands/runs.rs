use std::io::{self, IsTerminal};
use std::process::ExitCode;

use bstr::ByteSlice;
use futures::TryStreamExt;
use lockwork_core::{Code, Error, Paging, Result, Run};
use lockwork_engine::{KeptWork, Publish};
use lockwork_workspace::{Binaries, Diff};
use serde_json::json;

use super::apply;
use super::launching::{self, Place};
use crate::args::{RunArg, RunsCommand};
use crate::backend::{self, Backend, Order, QUEUED};
use crate::host::{self, Host};
use crate::input;
use crate::terminal::{self, Format, Progress, next, report};

pub async fn run(command: RunsCommand, format: Format) -> Result<ExitCode> {
    let host = Host::new()?;
    let backend = &*backend::open(&host).await?;
    match command {
        RunsCommand::List { work_request_id: request, limit, offset } => {
            let runs = backend.list(request, Paging { limit, offset: offset.into() }).await?;
            match format {
                Format::Json => terminal::print_json(&runs)?,
                Format::Text => terminal::print_runs(&runs)?,
            }
        }
        RunsCommand::Show(RunArg { run }) => {
            let run = backend.find(&run).await?;
            match format {
                Format::Json => terminal::print_json(&run)?,
                Format::Text => report::details(&run).map(|()| next::suggest(&run))?,
            }
        }
        RunsCommand::Tail(RunArg { run }) => {
            tail(backend, &backend.find(&run).await?, format).await?
        }
        RunsCommand::Wait { runs } => return wait(backend, &runs, format).await,
        RunsCommand::Steer { run, message } => {
            let message = input::typed_or_piped(message, "the message")?;
            print_state(&backend.steer(&run, &message).await?, format)?
        }
        RunsCommand::Cancel(RunArg { run }) => {
            let run = backend.cancel(&run).await?;
            match backend.follow(&run, Progress::quiet(&run)).await {
                // The right to cancel is not the right to see it end.
                Err(error) if error.code == Code::InsufficientScope => print_state(&run, format)?,
                ended => print_state(&ended?, format)?,
            }
        }
        RunsCommand::Dismiss(RunArg { run }) => print_state(&backend.dismiss(&run).await?, format)?,
        RunsCommand::Diff { run, side } => {
            print_patch(backend.kept_work(&run).await?, side.as_deref(), format)?
        }
        RunsCommand::Apply(args) => apply::run(&host, backend, args, format).await?,
        RunsCommand::Publish { run, deliver, exclude, admit, repo } => {
            let publish =
                Publish { deliver, exclude, admit, repo: host::origin(repo)?, manner: QUEUED };
            return launching::start(
                backend,
                Order::Publish(run, publish),
                Place::Foreground,
                format,
            )
            .await;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn wait(backend: &dyn Backend, prefixes: &[String], format: Format) -> Result<ExitCode> {
    let (mut awaited, mut runs) = (Vec::new(), Vec::new());
    for prefix in prefixes {
        awaited.push(backend.find(prefix).await?);
    }
    for run in &awaited {
        runs.push(backend.follow(run, Progress::quiet(run)).await?);
    }
    match (runs.as_slice(), format) {
        ([run], _) => return launching::conclude(run, format),
        (_, Format::Json) => terminal::print_json(&runs)?,
        (_, Format::Text) => terminal::print_runs(&runs)?,
    }
    Ok(launching::exit_status(&runs))
}

async fn tail(backend: &dyn Backend, run: &Run, format: Format) -> Result<()> {
    let log = backend.log(run.id).await?;
    if format == Format::Json {
        return log.try_for_each(async |event| terminal::print_json_line(&event)).await;
    }
    Progress::as_data(run).follow(log).await?;
    let run = backend.find(&run.id.to_string()).await?;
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

fn print_patch(work: KeptWork, side: Option<&str>, format: Format) -> Result<()> {
    let is_for_a_person = format == Format::Text && io::stdout().is_terminal();
    let (id, change) = (work.run.id.short(), work.into_change());
    let mut patch = Vec::new();
    if let Some(name) = side {
        let mut kept = change.into_iter().flat_map(|change| change.side_work);
        let work = kept.find(|work| work.name == name).ok_or_else(|| {
            let hint = format!("`lockwork runs show {id}` lists what it left aside");
            Error::new(Code::InvalidRequest, format!("the run kept no `{name}`"), hint)
        })?;
        patch = work.patch.into();
    } else if let Some(change) = change {
        let binaries = if is_for_a_person { Binaries::Named } else { Binaries::Encoded };
        Diff::new(change).write(&mut patch, binaries).map_err(Error::internal)?;
    }
    match format {
        Format::Json => terminal::print_json(&json!({"diff": patch.to_str_lossy()})),
        Format::Text if is_for_a_person => terminal::print_diff(&patch.to_str_lossy()),
        Format::Text => terminal::print_bytes(&patch),
    }
}
