//! Finding out what a backend can do on this machine, by starting a sandbox.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::time::{Duration, Instant};

use lockwork_core::{Code, Context, Result};
use lockwork_guest::{Exec, Exit, GuestError};
use tempfile::TempDir;

use crate::unavailable::unavailable;
use crate::{Backend, BackendName, Env, Limits, Spec, sandbox_user};

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub backend: BackendName,
    pub start_time: Duration,
    /// The kernel caps its memory, and not only the watchdog.
    pub has_cgroup: bool,
    pub has_git: bool,
}

/// Starts a sandbox on empty folders, runs a shell in it, and stops it.
pub async fn trial(backend: &dyn Backend, limits: Limits, image: Option<String>) -> Result<Trial> {
    let (spec, _scratch) = empty_spec(limits, image)?;
    let began = Instant::now();
    let sandbox = backend.start(spec).await?;
    let (start_time, backend, has_cgroup) = (began.elapsed(), sandbox.backend, sandbox.has_cgroup);
    let argv = ["bash", "-c", "git --version"].map(String::from).to_vec();
    let exec = Exec { argv, timeout: Duration::from_secs(10), keep_bytes: 1024 };
    let output = sandbox.guest().exec(exec).await;
    sandbox.stop().await;
    let has_git = match output {
        Ok(output) => output.exit == Exit::Code(0),
        // An image may have no shell.
        Err(GuestError::Failed(_)) => false,
        Err(GuestError::Gone(error)) => return Err(error),
    };
    Ok(Trial { backend, start_time, has_cgroup, has_git })
}

/// Its folders last until the second value is dropped.
pub(crate) fn empty_spec(limits: Limits, image: Option<String>) -> Result<(Spec, TempDir)> {
    let scratch = tempfile::Builder::new()
        .prefix("lockwork-trial-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()
        .map_err(|cause| {
            let why = format!("could not make a temporary folder: {cause}");
            unavailable(why, "set TMPDIR to a folder that you can write")
        })?;
    let (uid, gid) = sandbox_user().unzip();
    let folder = |name| {
        let path = scratch.path().join(name);
        let made = fs::create_dir(&path).and_then(|()| chown(&path, uid, gid));
        made.map(|()| path).context(Code::SandboxFailed, "make the folders of a sandbox")
    };
    let spec = Spec {
        workspace: folder("workspace")?,
        home: folder("home")?,
        tmp: folder("tmp")?,
        objects: folder("objects")?,
        programs: Vec::new(),
        limits,
        env: Env::new(),
        image,
        held: None,
    };
    Ok((spec, scratch))
}
