use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use lockwork_core::{Error, Result};
use lockwork_guest::Guest;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::watch;

use crate::{BackendName, Env, Limits};

#[async_trait::async_trait]
pub trait Backend: Send + Sync {
    /// Fails with `SANDBOX_UNAVAILABLE` where it cannot confine: there is no weaker mode.
    async fn start(&self, spec: Spec) -> Result<Sandbox>;

    /// Names the programs that a sandbox would have. What was built with others may not work.
    async fn toolchains(&self, image: Option<&str>) -> Result<String>;
}

/// In the `PATH` of a [`Spec`], it stands for the sandbox's own.
pub const USUAL_PATH: &str = "$PATH";

/// Beneath it a program's files keep their places, so that links among them hold. No command can
/// move it, as one could a folder in /tmp.
const PROGRAMS: &str = "/lockwork/program";

/// Where a file of [`Spec::programs`] is inside.
pub fn shown_program(on_host: &str) -> String {
    format!("{PROGRAMS}{on_host}")
}

pub(crate) fn program_mount_point(on_host: &Path) -> PathBuf {
    Path::new(PROGRAMS).join(on_host.strip_prefix("/").unwrap_or(on_host))
}

/// These go with the sandbox's own `PATH`, and would lead installers away from another.
const ACTIVE_ENVIRONMENTS: [&str; 2] = ["CONDA_PREFIX", "VIRTUAL_ENV"];

pub(crate) fn overlaid(mut own: Env, mut added: Env) -> Env {
    if let Some(path) = added.get_mut("PATH") {
        *path = path.replace(USUAL_PATH, own.get("PATH").map_or("", String::as_str));
        own.retain(|name, _| !ACTIVE_ENVIRONMENTS.contains(&name.as_str()));
    }
    own.extend(added);
    own
}

/// The folders are the host's, and must exist. Under root, the three writable ones must belong to
/// [`sandbox_user`](crate::sandbox_user), who must also be able to read what is in `objects`.
#[derive(Debug)]
pub struct Spec {
    pub workspace: PathBuf,
    pub home: PathBuf,
    pub tmp: PathBuf,
    /// Shown read-only at [`lockwork_guest::OBJECTS`].
    pub objects: PathBuf,
    /// Files and folders by their real paths, each shown read-only at [`shown_program`].
    pub programs: Vec<PathBuf>,
    pub limits: Limits,
    /// Added to the environment of every command.
    pub env: Env,
    /// For the container backends, which have a default.
    pub image: Option<String>,
    /// A locked file that stays open, out of any command's reach, until every process is dead.
    /// Whoever gets that lock after a crash knows that nothing still writes the workspace.
    /// Only `kill -9` of the launcher or warden itself frees it sooner, by a moment. Where a
    /// container's processes cannot be seen from here, their death is the daemon's word.
    pub held: Option<OwnedFd>,
}

/// A running sandbox. Dropping it kills everything in it, as does the death of this process.
#[derive(Debug)]
pub struct Sandbox {
    pub(crate) guest: Guest,
    /// Its closing is the order to kill. The kernel closes it for us if we die.
    pub(crate) lifeline: OwnedWriteHalf,
    /// Holds the limit that ended the sandbox, if one did. It closes when every process is dead.
    pub(crate) fate: watch::Receiver<Option<Error>>,
    pub(crate) backend: BackendName,
    pub(crate) has_cgroup: bool,
    pub(crate) image_path: Option<String>,
}

impl Sandbox {
    pub fn guest(&self) -> &Guest {
        &self.guest
    }

    pub fn backend(&self) -> BackendName {
        self.backend
    }

    /// In a container, the `PATH` of its image.
    pub fn image_path(&self) -> Option<&str> {
        self.image_path.as_deref()
    }

    /// Resolves only if a limit ends the sandbox. Calls to the guest then fail with the same error.
    pub async fn exceeded(&self) -> Error {
        let mut fate = self.fate.clone();
        let error = fate.wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
        match error {
            Some(error) => error,
            None => std::future::pending().await,
        }
    }

    pub fn has_exceeded(&self) -> bool {
        self.fate.borrow().is_some()
    }

    /// Kills every process in the sandbox, and returns when all are dead and `held` is closed.
    pub async fn stop(mut self) {
        drop(self.lifeline);
        while self.fate.changed().await.is_ok() {}
    }
}
