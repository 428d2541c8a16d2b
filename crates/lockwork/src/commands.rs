pub mod admin;
mod agent;
mod apply;
pub mod backup;
mod check;
pub mod config;
mod demo;
pub mod doctor;
mod init;
mod launching;
mod runs;
pub mod serve;

use std::process::ExitCode;

use lockwork_core::Result;

use self::launching::Place;
use crate::args::Command;
use crate::backend;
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
        Command::Execute { run } => backend::execute(run).await.map(|()| ExitCode::SUCCESS),
    }
}
