//! A server that is a program on the host.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::Values;

/// Leads the server's process group, and kills it when its input closes. The kernel closes that
/// however Lockwork dies, whereas a parent-death signal would miss what `npx` or a script starts.
const KEEPER: &str = r#"trap '' HUP INT TERM; read -r _; rmdir "$1"; kill -s KILL 0"#;
/// For a server to end by itself once its input has closed.
const GRACE: Duration = Duration::from_millis(200);
const MAX_LAST_WORDS_BYTES: usize = 1000;

/// Dropping it kills the server and all that it started.
pub(crate) struct Process {
    stop: oneshot::Sender<()>,
    /// Gives the end of its standard error.
    ended: JoinHandle<String>,
}

impl Process {
    pub fn start(command: &[String], env: Values) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        // Empty, so that it picks up no repository's files or settings.
        let folder = tempfile::Builder::new().prefix("lockwork-mcp-").tempdir()?;
        let mut keeper = (Command::new("/bin/sh").args(["-c", KEEPER, "lockwork-mcp"]))
            .arg(folder.path())
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let group = keeper.id().and_then(|id| id.try_into().ok()).ok_or(io::ErrorKind::NotFound)?;
        let mut server = (Command::new(program).args(arguments))
            .env_clear()
            .envs(env)
            .current_dir(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(group)
            .kill_on_drop(true)
            .spawn()?;
        let (Some(input), Some(output), Some(errors)) =
            (server.stdin.take(), server.stdout.take(), server.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let (stop, stopped) = oneshot::channel();
        let ended = tokio::spawn(async move {
            let last_words = tokio::spawn(last_lines(errors));
            // If it dies first, a child that lives on would keep its output open and calls waiting.
            tokio::select! {
                _ = server.wait() => {}
                _ = stopped => drop(timeout(GRACE, server.wait()).await),
            }
            // Waiting closes its input first.
            timeout(GRACE, keeper.wait()).await.ok();
            drop(folder);
            timeout(GRACE, last_words).await.ok().and_then(Result::ok).unwrap_or_default()
        });
        Ok((Self { stop, ended }, output, input))
    }

    /// Gives the end of its standard error.
    pub async fn stop(self) -> String {
        drop(self.stop);
        self.ended.await.unwrap_or_default()
    }
}

/// Only whole lines, since half a secret could not be masked.
async fn last_lines(mut errors: ChildStderr) -> String {
    let (mut kept, mut was_cut) = (Vec::with_capacity(8 * MAX_LAST_WORDS_BYTES), false);
    while errors.read_buf(&mut kept).await.is_ok_and(|read| read > 0) {
        was_cut |= kept.drain(..kept.len().saturating_sub(MAX_LAST_WORDS_BYTES)).len() > 0;
    }
    let text = String::from_utf8_lossy(&kept);
    Vec::from_iter(text.lines().skip(was_cut.into())).join("\n").trim().to_owned()
}
