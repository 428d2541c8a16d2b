//! Starting a run, and printing what came of it.

use std::process::ExitCode;

use lockwork_core::{Result, Run, RunStatus};

use crate::backend::{Backend, Detached, Order};
use crate::terminal::{self, Format, next, report};

#[derive(Clone, Copy)]
pub(super) enum Place {
    Foreground,
    Background,
}

pub(super) async fn start(
    backend: &dyn Backend,
    order: Order,
    place: Place,
    format: Format,
) -> Result<ExitCode> {
    if let Place::Foreground = place {
        return conclude(&backend.watch(order).await?, format);
    }
    let Detached { receipt, run, notes } = backend.detach(order).await?;
    match format {
        Format::Text => terminal::print_lines([receipt.run_id.short()])?,
        Format::Json => terminal::print_json(&receipt)?,
    }
    report::detached(receipt.runs_ahead, notes);
    run.iter().for_each(next::suggest);
    Ok(ExitCode::SUCCESS)
}

/// Prints a run that has ended, and gives the exit status that stands for it.
pub(super) fn conclude(run: &Run, format: Format) -> Result<ExitCode> {
    match format {
        Format::Json => terminal::print_json(run)?,
        Format::Text => report::answer_and_diff(run)?,
    }
    report::ending(run);
    next::suggest(run);
    Ok(exit_status(std::slice::from_ref(run)))
}

pub(super) fn exit_status(runs: &[Run]) -> ExitCode {
    let all_succeeded = runs.iter().all(|run| run.status == RunStatus::Succeeded);
    if all_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
