use std::io::{self, IsTerminal};

use lockwork_core::{Error, Result, inert_line};
use lockwork_directory::Caller;
use lockwork_engine::{Apply, Engine, Plan};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::args::ApplyArgs;
use crate::host;
use crate::terminal::style::{GOOD, WARN, paint};
use crate::terminal::{self, Format, figures, tell};

pub async fn run(engine: &Engine, caller: &Caller, args: ApplyArgs, format: Format) -> Result<()> {
    let ApplyArgs { runs, exclude, admit, repo } = args;
    let mut plan = engine
        .plan(caller, Apply { runs, exclude, admit, repo, directory: host::directory()? })
        .await?;
    if !plan.concerns().is_empty() && io::stdin().is_terminal() && io::stderr().is_terminal() {
        ask(&mut plan);
    }
    let (files, folder, runs) =
        (plan.files(), plan.folder.display().to_string(), plan.runs.clone());
    // Listening is enough to keep a signal from stopping the writing halfway.
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        drop(signal(kind).map_err(Error::internal)?);
    }
    engine.apply(plan).await?;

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
