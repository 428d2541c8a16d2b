//! Running the repository's own commands, for set-up and for verification.

use std::time::{Duration, Instant};

use lockwork_agent::readable;
use lockwork_core::{Error, RunEvent, Verified};
use lockwork_guest::{Exec, Exit, Guest, GuestError, Output};

use super::Execution;
use crate::log::masked;

const COMMAND_MINUTES: u64 = 30;
/// Stops at a failing line, and sees a failure in a pipe where the image has bash.
const STRICT_SHELL: &str =
    r#"command -v bash >/dev/null && exec bash -eo pipefail -c "$1"; exec sh -ec "$1""#;
const KEPT_OUTPUT_BYTES: usize = 12_000;

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    SetUp,
    Verify,
}

impl Execution<'_> {
    /// A command that wrecks its sandbox has failed, which is not the end of the run.
    pub(super) async fn run_command(
        &self,
        guest: &Guest,
        command: &str,
        purpose: Purpose,
    ) -> Verified {
        let (named, started) = (|| command.to_owned(), Instant::now());
        self.log.events.emit(match purpose {
            Purpose::SetUp => RunEvent::SettingUp { command: named() },
            Purpose::Verify => RunEvent::Verifying { command: named() },
        });
        let (exit_code, output) = match shell(guest, command).await {
            Ok(output @ Output { exit: Exit::Code(code), .. }) => (Some(code), text_of(&output)),
            Ok(output) => (None, text_of(&output)),
            Err(error) => (None, format!("[{}]", Error::from(error).message)),
        };
        let ran = Verified { command: named(), exit_code, output: masked(&self.masker, &output) };
        let (passed, millis) = (ran.passed(), started.elapsed().as_millis() as u64);
        self.log.events.emit(match purpose {
            Purpose::SetUp => {
                let output = if passed { String::new() } else { ran.output.clone() };
                RunEvent::SetUpEnded { command: named(), passed, millis, output }
            }
            Purpose::Verify => RunEvent::Verified { command: named(), passed, millis },
        });
        ran
    }
}

pub(super) async fn shell(guest: &Guest, command: &str) -> Result<Output, GuestError> {
    let argv = ["sh", "-c", STRICT_SHELL, "sh", command].map(str::to_owned).into();
    let timeout = Duration::from_mins(COMMAND_MINUTES);
    guest.exec(Exec { argv, timeout, keep_bytes: KEPT_OUTPUT_BYTES }).await
}

fn text_of(output: &Output) -> String {
    let mut parts = vec![readable(&output.head)];
    if output.omitted_bytes() > 0 {
        parts.push(format!("[{} bytes left out]", output.omitted_bytes()));
    }
    parts.push(readable(&output.tail));
    parts.extend(output.exceeded.map(|limit| format!("[{limit}]")));
    if output.exit == Exit::TimedOut {
        parts.push(format!("[stopped after {COMMAND_MINUTES} minutes]"));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}
