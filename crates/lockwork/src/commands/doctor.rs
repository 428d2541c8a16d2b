//! Checks that a run could work on this machine, and says what to do where it could not.

mod check;
mod disk;
mod forge;
mod git;
mod model;
mod runtimes;
mod sandbox;
mod server;

use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use clap::Args;
use lockwork_core::{Result, shell_quoted};
use lockwork_sandbox::BackendName;

use self::check::{Check, Report};
use crate::api::Connection;
use crate::config::Config;
use crate::host::Host;
use crate::terminal::{self, Format};

#[derive(Args)]
pub struct DoctorArgs {
    /// Send nothing to the model's provider, and run no key command
    #[arg(long)]
    offline: bool,
    /// Try this sandbox: namespaces, docker or podman
    #[arg(long, value_name = "NAME")]
    sandbox: Option<BackendName>,
    /// The image to try a container with
    #[arg(long)]
    image: Option<String>,
}

pub async fn run(args: DoctorArgs, format: Format) -> Result<ExitCode> {
    let host = Host::new()?;
    let report = Report::of(match Connection::of(&host).transpose() {
        Some(server) => [
            vec![git::check().await, config_file(&host)],
            server::checks(server, args.offline).await,
        ]
        .concat(),
        None => machine_checks(&host, &args).await,
    });
    match format {
        Format::Json => terminal::print_json(&report)?,
        Format::Text => terminal::print_lines(report.lines())?,
    }
    Ok(if report.ready { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn machine_checks(host: &Host, args: &DoctorArgs) -> Vec<Check> {
    let defaults = Config::default();
    let config = host.config().unwrap_or(&defaults);
    let models = async {
        match host.config() {
            Ok(config) => model::checks(host, config, args).await,
            // The defaults would try a provider that the file may have meant to replace.
            Err(_) => vec![Check::warning("model", "not checked", "mend the config file first")],
        }
    };
    let (git, forge, models, sandbox) =
        tokio::join!(git::check(), forge::check(host), models, sandbox::checks(host, config, args));
    let disk = disk::checks(host, config).await;
    [
        vec![git, config_file(host)],
        models,
        disk,
        sandbox,
        runtimes::checks(host, config),
        vec![forge],
    ]
    .concat()
}

fn config_file(host: &Host) -> Check {
    const NAME: &str = "config";
    let path = host.config_file().path();
    let shown = path.to_string_lossy();
    match (host.config(), path.metadata()) {
        (Err(error), _) => Check::failed(NAME, error),
        (Ok(_), Err(_)) => Check::ok(NAME, "no file, so the defaults apply"),
        (Ok(_), Ok(file)) if file.permissions().mode() & 0o077 != 0 => Check::warning(
            NAME,
            format!("{shown} is open to other users"),
            format!("chmod 600 {}", shell_quoted(&shown)),
        ),
        (Ok(_), Ok(_)) => Check::ok(NAME, shown),
    }
}
