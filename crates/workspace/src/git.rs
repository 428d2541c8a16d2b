//! Runs the host's `git`, for transport and for the user's own repository. Never in a workspace.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::Stdio;

use lockwork_core::{Code, Error, shortened};
use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// Set when Lockwork is started from a hook or an alias; each would point git somewhere else.
const REPOSITORY_VARIABLES: [&str; 10] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// Each could lead git to a credential.
const USER_VARIABLES: [&str; 9] = [
    "GIT_ASKPASS",
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_PARAMETERS",
    "GIT_SSL_CERT",
    "GIT_SSL_KEY",
    "NETRC",
    "SSH_ASKPASS",
    "XDG_CONFIG_HOME",
];

/// One git command, with hooks and prompts off. Dropping its future kills it.
pub struct Git {
    command: Command,
    leads_a_group: bool,
}

/// Kills a process group, unless its leader has been waited for.
pub(crate) struct Group(Option<Pid>);

impl Group {
    pub fn led_by(leader: Option<u32>) -> Self {
        Self(leader.and_then(|id| Pid::from_raw(id as i32)))
    }

    pub fn spare(mut self) {
        self.0 = None;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            kill_process_group(leader, Signal::KILL).ok();
        }
    }
}

#[derive(Debug)]
pub enum GitFailure {
    NotStarted(io::Error),
    /// With what git said.
    Failed(String),
}

impl Git {
    pub fn at(repository: &Path) -> Self {
        let mut command = Command::new("git");
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        command
            .arg("-C")
            .arg(repository)
            .args(["-c", "core.hooksPath=/dev/null", "--no-replace-objects"])
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("LC_ALL", "C")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        Self { command, leads_a_group: false }
    }

    /// Names a bare repository outright, which `safe.bareRepository = explicit` asks for.
    pub fn bare(self) -> Self {
        self.args(["--git-dir=."])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// With no git configuration and no `.netrc`. Variables for a proxy or a CA still hold.
    pub(crate) fn without_the_user(mut self) -> Self {
        for name in USER_VARIABLES {
            self.command.env_remove(name);
        }
        self.env("HOME", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1")
    }

    /// Dropping it kills its children too. They then cannot use the terminal, as `ssh` must.
    pub(crate) fn with_its_helpers(mut self) -> Self {
        self.command.process_group(0);
        Self { leads_a_group: true, ..self }
    }

    /// For a transfer, which could otherwise go on long after Lockwork was killed.
    #[allow(unsafe_code)]
    pub(crate) fn dying_with_us(mut self) -> Self {
        // SAFETY: the closure makes one async-signal-safe system call and allocates nothing.
        unsafe {
            self.command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?))
        };
        self
    }

    pub async fn run(self) -> Result<Vec<u8>, GitFailure> {
        self.run_with(&[]).await
    }

    pub async fn run_with(mut self, input: &[u8]) -> Result<Vec<u8>, GitFailure> {
        let mut child =
            self.command.stdin(Stdio::piped()).spawn().map_err(GitFailure::NotStarted)?;
        let group = Group::led_by(child.id().filter(|_| self.leads_a_group));
        let stdin = child.stdin.take();
        let feed = async move {
            if let Some(mut stdin) = stdin {
                // A git that stops reading says why in its exit status.
                stdin.write_all(input).await.ok();
            }
        };
        let ((), output) = tokio::join!(feed, child.wait_with_output());
        group.spare();
        let output = output.map_err(GitFailure::NotStarted)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(GitFailure::Failed(String::from_utf8_lossy(&output.stderr).into_owned()))
    }
}

impl GitFailure {
    /// `doing` completes "could not …".
    pub fn into_error(self, code: Code, doing: &str, hint: &str) -> Error {
        match self {
            Self::NotStarted(cause) => Error::new(
                Code::GitFailed,
                format!("could not run git: {cause}"),
                "install git 2.29 or newer, and put it on PATH",
            ),
            Self::Failed(said) if said.contains("No space left on device") => {
                Error::disk_full(doing)
            }
            Self::Failed(said) => {
                let lines = said.lines().map(|line| line.trim().trim_start_matches("fatal: "));
                let said = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ");
                Error::new(code, format!("could not {doing}: {}", shortened(&said, 2000)), hint)
            }
        }
    }
}
