//! A runtime's program, as the agent's sandbox has it.

use std::time::Duration;

use lockwork_agent::readable;
use lockwork_core::{Code, Error, Result, shortened};
use lockwork_guest::{Exec, Exit, FailureKind, Guest, GuestError, HOME, Installed, TMP, WORKSPACE};
use lockwork_sandbox::{Sandbox, shown_program};
use lockwork_workspace::Checkout;

use super::{Execution, Ground};
use crate::programs::Wanted;

/// All of a container but its image.
const NOT_THE_IMAGE: [&str; 6] = [WORKSPACE, HOME, TMP, "/var/tmp", "/dev", "/lockwork"];
const VERSION_TIME: Duration = Duration::from_secs(30);
const MAX_SAID_CHARS: usize = 300;

pub(super) struct Program {
    pub argv: Vec<String>,
    pub version: String,
}

impl Execution<'_> {
    /// `None` for `native`.
    pub(super) async fn program(&self, sandbox: &Sandbox) -> Result<Option<Program>> {
        let Some(on_host) = &self.on_host else { return Ok(None) };
        let find = async {
            let (program, version) =
                usable(sandbox, &on_host.wanted, on_host.program.clone()).await?;
            let mut argv = Vec::new();
            if let Some(wanted) = on_host.wanted.node_for(&program) {
                let hosts = on_host.node.clone().unwrap_or_else(|| Err(wanted.missing()));
                let (node, _) = usable(sandbox, &wanted, hosts).await?;
                // Or it would load modules from the home, which set-up has written.
                argv = vec![node.file, "--no-global-search-paths".into()];
            }
            argv.push(program.file);
            Ok(Some(Program { argv, version }))
        };
        self.unless_canceled(find).await?
    }

    /// Only a sandbox can tell what an image has, and a long set-up should not come first.
    pub(super) async fn check_program(&self, checkout: &Checkout, ground: &Ground) -> Result<()> {
        if self.on_host.is_none() {
            return Ok(());
        }
        let (sandbox, _) = self.start_sandbox(checkout, ground, None).await?;
        let found = self.program(&sandbox).await;
        sandbox.stop().await;
        found.map(drop)
    }
}

/// An image's own, or else the host's, with its path inside and its version.
async fn usable(
    sandbox: &Sandbox,
    wanted: &Wanted,
    hosts: Result<Installed>,
) -> Result<(Installed, String)> {
    let guest = sandbox.guest();
    let hosts = hosts.map(|it| Installed { file: shown_program(&it.file), ..it });
    let Some(search_path) = sandbox.image_path() else {
        return with_version(guest, wanted, hosts?).await;
    };
    let findings = guest.find(wanted.sought(search_path, &NOT_THE_IMAGE.map(Into::into))).await?;
    let images_error = match wanted.choose(findings) {
        Some(Ok(own)) => return with_version(guest, wanted, own).await,
        chosen => chosen.and_then(Result::err),
    };
    let borrowed = async {
        let mut hosts = hosts?;
        // Only starting a binary shows whether the image has the libraries for it.
        hosts.version.take_if(|_| hosts.oldest_node.is_none());
        with_version(guest, wanted, hosts).await
    };
    borrowed.await.map_err(|hosts_error| {
        let (error, place) = match images_error {
            Some(error) => (error, " in the image"),
            None => (hosts_error, "; nor has the image one"),
        };
        let hint =
            format!("choose another image with --image, or in this one's build {}", wanted.fix());
        match error.code {
            Code::RuntimeUnavailable => Error::new(error.code, error.message + place, hint),
            _ => error,
        }
    })
}

async fn with_version(
    guest: &Guest,
    wanted: &Wanted,
    installed: Installed,
) -> Result<(Installed, String)> {
    let text = match &installed.version {
        Some(version) => version.clone(),
        None => asked(guest, wanted, &installed.file).await?,
    };
    let version = wanted.check_version(&installed.file, &text)?;
    Ok((installed, version))
}

async fn asked(guest: &Guest, wanted: &Wanted, file: &str) -> Result<String> {
    let argv = vec![file.into(), "--version".into()];
    let said = match guest.exec(Exec { argv, timeout: VERSION_TIME, keep_bytes: 4096 }).await {
        Ok(output) if output.exit == Exit::Code(0) => return Ok(readable(&output.head)),
        Ok(output) => readable(&output.head),
        // The file is there.
        Err(GuestError::Failed(failure)) if failure.kind == FailureKind::NotFound => {
            "its loader is missing".into()
        }
        Err(GuestError::Failed(failure)) => failure.message,
        Err(GuestError::Gone(error)) => return Err(error),
    };
    let said = shortened(said.trim(), MAX_SAID_CHARS);
    Err(wanted.unavailable(format!("{file} does not run in the sandbox ({said})"), wanted.fix()))
}
