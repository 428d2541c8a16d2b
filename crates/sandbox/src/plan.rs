//! What the engine and a launcher or warden say to each other: one JSON line per message.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use lockwork_core::{Code, Context, Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{BackendName, Env, Spec};

/// The launcher's `argv[0]`, and all that shows of its command line inside.
pub const LAUNCHER_NAME: &str = "lockwork-sandbox";

#[derive(Debug, Serialize, Deserialize)]
pub struct Folders {
    pub workspace: OsString,
    pub home: OsString,
    pub tmp: OsString,
    pub objects: OsString,
    pub programs: Vec<OsString>,
}

impl Folders {
    pub fn of(spec: &Spec) -> Result<Self> {
        let resolve = |folder: &Path| {
            let doing = format_args!("find {}", folder.display());
            folder.canonicalize().map(Into::into).context(Code::SandboxFailed, doing)
        };
        Ok(Self {
            workspace: resolve(&spec.workspace)?,
            home: resolve(&spec.home)?,
            tmp: resolve(&spec.tmp)?,
            objects: resolve(&spec.objects)?,
            programs: spec.programs.iter().map(|it| resolve(it)).collect::<Result<_>>()?,
        })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub folders: Folders,
    /// Each comes after those above it in the tree.
    pub view: Vec<Placement>,
    /// Who to become, under root.
    pub user: Option<(u32, u32)>,
    pub memory_bytes: u64,
    pub disk_bytes: Option<u64>,
    /// Where the sandbox may have a cgroup of its own.
    pub cgroup_parent: Option<PathBuf>,
}

/// What stands at `path` inside the sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub path: PathBuf,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum What {
    /// An empty file or folder, over one that would show.
    Hidden,
    /// The host's file or folder of the same path, read-only.
    Shown,
    Link(PathBuf),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The launcher is in a new user namespace, and waits for its ids and then for the plan.
    AwaitingIds,
    Started(Started),
    /// The sandbox could not start, or a limit ended it.
    Failed(Error),
    /// No process is left in the sandbox, and the held file is closed.
    Dead,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Started {
    pub backend: BackendName,
    /// The guest's process id on the host, if it has one there.
    pub pid: Option<i32>,
    pub has_cgroup: bool,
    /// The variables that a container's image sets.
    pub image_env: Env,
}

impl Report {
    pub fn send(&self) {
        // If the engine has gone, nobody needs to know.
        let _ = line(self).and_then(|line| io::stderr().write_all(&line));
    }
}

/// Reads the one line that the engine ever sends.
pub fn receive<T: DeserializeOwned>() -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(File::from(io::stderr().as_fd().try_clone_to_owned()?)).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

pub fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
