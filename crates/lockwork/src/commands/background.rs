//! A run in a process of its own, which needs no server and outlives the terminal.
//!
//! That process inherits the owner's lock as its standard input, so the run always has an owner.

use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, io};

use lockwork_core::{Code, Context, Error, Result, RunId};
use lockwork_directory::Read;
use lockwork_engine::{Handover, Launched, left_out, may_be_left_out};
use lockwork_workspace::Login;

use super::Runner;
use super::foreground::cancel_on_signal;
use crate::host::Host;
use crate::terminal::{self, Format, report};

/// A launch must feel instant, and the run's log says it in any case.
const LEFT_OUT_PATIENCE: Duration = Duration::from_millis(10);

impl Runner {
    pub(super) async fn detach(&self, launched: Launched, format: Format) -> Result<()> {
        let receipt = launched.receipt.clone();
        let run = self.engine.find::<Read>(&self.caller, &receipt.run_id.to_string()).await?;
        let ahead = self.engine.runs_ahead(&run).await?;
        let left_out = tokio::time::timeout(LEFT_OUT_PATIENCE, left_out(&run.spec)).await;
        let left_out = left_out.unwrap_or_else(|_| vec![may_be_left_out(&run.spec)]);
        spawn(launched.hand_over()).context(Code::Internal, "start the run's process")?;
        match format {
            Format::Text => terminal::print_lines([run.id.short()])?,
            Format::Json => terminal::print_json(&receipt)?,
        }
        report::detached(&run, ahead, left_out);
        Ok(())
    }
}

#[allow(unsafe_code)]
fn spawn(Handover { run, lock, login }: Handover) -> io::Result<()> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("lockwork").args(["execute", &run.to_string()]);
    command.stdin(lock).stdout(Stdio::null()).stderr(Stdio::null());
    command.envs(login.iter().flat_map(Login::variables));
    // SAFETY: the closure makes one async-signal-safe system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command.spawn().map(drop)
}

pub async fn execute(run: RunId) -> Result<()> {
    let lock = io::stdin().as_fd().try_clone_to_owned().map_err(Error::internal)?.into();
    let login = Login::from_variables(|name| env::var(name).ok());
    let cancel = cancel_on_signal()?;
    let Runner { engine, means, .. } = Runner::new(&Host::new()?).await?;
    let launched = engine.adopt(Handover { run, lock, login }).await?;
    engine.execute(launched, &means, &cancel).await.map(drop)
}
