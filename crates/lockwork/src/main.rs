//! The `lockwork` command: arguments, terminal output and wiring. It knows no SQL and no policy.

mod agent_file;
#[cfg(target_env = "gnu")]
mod allocator;
mod api;
mod args;
mod backend;
mod commands;
mod config;
mod host;
mod input;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use lockwork_core::Error;
use tokio::runtime::Builder;

use crate::args::{Cli, Command};

fn main() -> ExitCode {
    // First, while there is one thread: a sandbox is set up by a fresh copy of this program.
    lockwork_sandbox::run_hidden_mode();

    let cli = Cli::parse();
    let format = cli.format();
    // A command mostly waits, and one thread spares each step the hand-overs between several.
    let mut runtime = match cli.command {
        Command::Serve(_) => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };
    let outcome = runtime.enable_all().build().map_err(Error::internal).and_then(|runtime| {
        let outcome = runtime.block_on(commands::dispatch(cli.command, format));
        // A cancel may have left a thread waiting for another process's lock.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| terminal::fail(&error, format))
}
