pub mod admin;
mod agent;
mod apply;
mod background;
pub mod backup;
mod check;
pub mod config;
mod demo;
pub mod doctor;
mod foreground;
mod init;
mod runs;
pub mod serve;

use std::process::ExitCode;

use lockwork_core::Result;
use lockwork_directory::Caller;
use lockwork_engine::{Engine, Launched, Manner, Means};

use crate::args::Command;
use crate::host::Host;
use crate::terminal::Format;

pub async fn dispatch(command: Command, format: Format) -> Result<ExitCode> {
    match command {
        Command::Run { run, detach } => {
            let place = if detach { Place::Background } else { Place::Foreground };
            agent::launch("implementer".to_owned(), run, place, format).await
        }
        Command::Agent(command) => agent::run(command, format).await,
        Command::Runs(command) => runs::run(command, format).await,
        Command::Admin(command) => admin::run(command, format).await.map(|()| ExitCode::SUCCESS),
        Command::Serve(args) => serve::run(args, format).await.map(|()| ExitCode::SUCCESS),
        Command::Config(command) => config::run(command, format).await.map(|()| ExitCode::SUCCESS),
        Command::Backup(args) => backup::run(args, format).await.map(|()| ExitCode::SUCCESS),
        Command::Init => init::run(format).await.map(|()| ExitCode::SUCCESS),
        Command::Check => check::run(format).await.map(|()| ExitCode::SUCCESS),
        Command::Doctor(args) => doctor::run(args, format).await,
        Command::Demo => demo::run(format).await.map(|()| ExitCode::SUCCESS),
        Command::Execute { run } => background::execute(run).await.map(|()| ExitCode::SUCCESS),
    }
}

const QUEUED: Manner = Manner { queue: true, idempotency_key: None, callback: None };

/// Which process executes a run.
#[derive(Clone, Copy)]
enum Place {
    Foreground,
    Background,
}

/// An engine that can execute runs, as well as read them.
struct Runner {
    engine: Engine,
    caller: Caller,
    means: Means,
}

impl Runner {
    async fn new(host: &Host) -> Result<Self> {
        let means = host.means(host.providers()?)?;
        let engine = host.engine().await?;
        Ok(Self { caller: engine.operator().await?, engine, means })
    }

    async fn start(&self, launched: Launched, place: Place, format: Format) -> Result<ExitCode> {
        match place {
            Place::Foreground => foreground::conclude(&self.watch(launched).await?, format),
            Place::Background => self.detach(launched, format).await.map(|()| ExitCode::SUCCESS),
        }
    }
}
