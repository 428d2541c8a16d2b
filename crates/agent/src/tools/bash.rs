use std::time::Duration;

use lockwork_guest::{Exec, Exit, Output};
use serde::Deserialize;

use super::readable::readable;
use super::{Outcome, ToolError, Tools};
use crate::clip::clipped;

pub(crate) const DEFAULT_TIMEOUT_SECONDS: u64 = 300;
pub(super) const MAX_TIMEOUT_SECONDS: u64 = 3600;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Bash {
    command: String,
    timeout_seconds: Option<u64>,
}

impl Tools {
    pub(super) async fn bash(
        &self,
        Bash { command, timeout_seconds }: Bash,
        max_bytes: usize,
    ) -> Outcome {
        self.check_command(&command).await?;
        let seconds = timeout_seconds.filter(|&seconds| seconds > 0);
        let seconds = seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).min(MAX_TIMEOUT_SECONDS);
        let exec = Exec {
            argv: vec!["bash".to_owned(), "-c".to_owned(), command],
            timeout: Duration::from_secs(seconds),
            keep_bytes: max_bytes,
        };
        let output = self.guest.exec(exec).await?;
        let mut parts = shown(&output, max_bytes);
        parts.extend(output.exceeded.map(|limit| format!("[{limit}]")));
        parts.push(match output.exit {
            Exit::Code(code) => format!("[exit status {code}]"),
            Exit::Signal(signal) => format!("[killed by signal {signal}]"),
            Exit::TimedOut => format!(
                "[timed out after {seconds} s and was killed; raise timeoutSeconds, or start a \
                 server with &]"
            ),
        });
        parts.retain(|part| !part.is_empty());
        let text = parts.join("\n");
        if output.exit == Exit::Code(0) { Ok(text) } else { Err(ToolError::Told(text)) }
    }
}

fn shown(output: &Output, max_bytes: usize) -> Vec<String> {
    // Spelling out control bytes makes text longer, so it is bounded once more.
    let [head, tail] = [&output.head, &output.tail].map(|bytes| {
        let room = if output.tail.is_empty() { max_bytes } else { max_bytes / 2 };
        clipped(&readable(bytes), room + room / 4).into_owned()
    });
    if output.omitted_bytes() == 0 {
        return vec![head, tail];
    }
    let rest = match &output.full_output_path {
        Some(path) if output.saved_bytes == output.total_bytes => {
            format!("; all of it is in {path}")
        }
        Some(path) => format!("; the first {} are in {path}", output.saved_bytes),
        None => String::new(),
    };
    let (omitted, total) = (output.omitted_bytes(), output.total_bytes);
    vec![head, format!("[{omitted} of {total} bytes left out{rest}]"), tail]
}
