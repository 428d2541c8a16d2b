use std::io::{self, IsTerminal};

use lockwork_core::{Error, Result, inert_line};
use lockwork_engine::{Apply, Plan};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::args::ApplyArgs;
use crate::backend::Backend;
use crate::host::{self, Host};
use crate::terminal::style::{GOOD, WARN, paint};
use crate::terminal::{self, Format, figures, tell};

pub async fn run(
    host: &Host,
    backend: &dyn Backend,
    args: ApplyArgs,
    format: Format,
) -> Result<()> {
    let ApplyArgs { runs, exclude, admit, repo } = args;
    let mut works = Vec::new();
    for run in &runs {
        works.push(backend.kept_work(run).await?);
    }
    // A server has no say in which folder is written.
    let repo = repo.or_else(|| (!backend.is_local()).then(|| ".".to_owned()));
    let apply = Apply { exclude, admit, repo, directory: host::directory()? };
    let mut plan = Plan::new(works, &apply, &host.home()).await?;
    if !plan.concerns().is_empty() && io::stdin().is_terminal() && io::stderr().is_terminal() {
        ask(&mut plan);
    }
    let (files, folder, runs) =
        (plan.files(), plan.folder.display().to_string(), plan.runs.clone());
    // Listening is enough to keep a signal from stopping the writing halfway.
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        drop(signal(kind).map_err(Error::internal)?);
    }
    plan.write()?;
    for run in &runs {
        if let Err(error) = backend.mark_applied(*run).await {
            terminal::note(&format!(
                "run {} is not recorded as applied: {}",
                run.short(),
                error.message
            ));
        }
    }

    match format {
        Format::Json => {
            let files =
                files.iter().map(|(path, operation)| json!({"path": path, "operation": operation}));
            terminal::print_json(
                &json!({"runIds": runs, "repo": folder, "files": Vec::from_iter(files)}),
            )?;
        }
        Format::Text => terminal::print_lines(
            files.iter().map(|(path, operation)| format!("{operation:8} {}", inert_line(path))),
        )?,
    }
    let folder = inert_line(&folder);
    match files.len() {
        0 => tell(format_args!("Nothing to write: there is no change that {folder} lacks.")),
        count => tell(format_args!(
            "{} {} in {folder}. Nothing is staged or committed.",
            paint(GOOD, "Applied to"),
            figures::counted(count, "file")
        )),
    }
    Ok(())
}

fn ask(plan: &mut Plan) {
    tell("These need your word:");
    for concern in plan.concerns() {
        let path = inert_line(&concern.path.to_string()).into_owned();
        tell(format_args!("  {}: {}", paint(WARN, &path), inert_line(&concern.reason)));
    }
    eprint!("Write them too? [y/N] ");
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer).is_ok()
        && ["y", "yes"].contains(&&*answer.trim().to_lowercase())
    {
        plan.consent();
    }
}
