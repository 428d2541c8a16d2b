//! A run in a process of its own, which needs no server and outlives the terminal.
//!
//! That process inherits the owner's lock as its standard input, so the run always has an owner.

use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{env, io};

use lockwork_core::{Error, Result, RunId};
use lockwork_engine::Handover;
use lockwork_workspace::Login;

use super::signals::cancel_on_signal;
use crate::host::Host;

#[allow(unsafe_code)]
pub(super) fn spawn(Handover { run, lock, login }: Handover) -> io::Result<()> {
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
    let host = Host::new()?;
    let (means, engine) = (host.means(host.providers()?)?, host.engine().await?);
    let launched = engine.adopt(Handover { run, lock, login }).await?;
    engine.execute(launched, &means, &cancel).await.map(drop)
}
