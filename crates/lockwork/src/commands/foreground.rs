//! A run that this process executes while the user watches.

use std::process::ExitCode;

use lockwork_core::{Error, Result, Run, RunStatus};
use lockwork_engine::Launched;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::Runner;
use crate::terminal::{self, Format, Progress, report};

impl Runner {
    pub(super) async fn watch(&self, launched: Launched) -> Result<Run> {
        let cancel = cancel_on_signal()?;
        let run = self.engine.find(&self.caller, &launched.receipt.run_id.to_string()).await?;
        let ahead = self.engine.runs_ahead(&run).await?;
        let show = async {
            // The run goes on if its log cannot be read.
            Progress::beside(&run)
                .waiting_for(ahead)
                .follow(self.engine.follow(&run, 0))
                .await
                .ok();
            Ok(())
        };
        Ok(tokio::try_join!(self.engine.execute(launched, &self.means, &cancel), show)?.0)
    }
}

/// Prints a run that has ended, and gives the exit status that stands for it.
pub(super) fn conclude(run: &Run, format: Format) -> Result<ExitCode> {
    match format {
        Format::Json => terminal::print_json(run)?,
        Format::Text => report::answer_and_diff(run)?,
    }
    report::ending(run);
    terminal::next::suggest(run);
    Ok(exit_status(std::slice::from_ref(run)))
}

pub(super) fn exit_status(runs: &[Run]) -> ExitCode {
    let all_succeeded = runs.iter().all(|run| run.status == RunStatus::Succeeded);
    if all_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// A second signal ends the process at once; the next command then keeps the run's change.
pub(super) fn cancel_on_signal() -> Result<CancellationToken> {
    let listen = |kind| signal(kind).map_err(Error::internal);
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let obeys_hangup = !is_under_nohup();
    let mut hangup = listen(SignalKind::hangup())?;
    let cancel = CancellationToken::new();
    let token = cancel.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv(), if obeys_hangup => {}
        }
        token.cancel();
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        std::process::exit(1);
    });
    Ok(cancel)
}

/// Whether SIGHUP, the lowest bit of the mask, was ignored when we started.
fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    ignored
        .and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|mask| mask & 1 == 1)
}
