//! All that a container is given, and all that it is denied.

use std::fs;
use std::path::{Path, PathBuf};

use lockwork_core::{Code, Context, Result};
use lockwork_guest::{HOME, OBJECTS, TMP, WORKSPACE};
use rustix::process::{getegid, geteuid};
use serde_json::{Map, Value, json};

use super::claim::{Claim, HOME_LABEL};
use super::daemon::Daemon;
use super::{GUEST_PATH, Order};
use crate::backend::program_mount_point;
use crate::unavailable::unavailable;
use crate::{etc, sandbox_user, sys, user};

const LIBRARIES: &str = "/lockwork/lib";
/// Unless they are covered, Podman makes one writable, and may put the host's keys in the other.
const PODMANS_MOUNTS: [&str; 2] = ["/run", "/run/secrets"];
/// Above the limit, so that the guest's watchdog sees it passed and can say so.
const PROCESS_HEADROOM: u64 = 64;

struct Mount {
    source: PathBuf,
    target: PathBuf,
    access: Access,
}

#[derive(PartialEq)]
enum Access {
    Read,
    Write,
}

/// The body of the call that creates the container. `volumes` are those that the image declares.
pub fn recipe(
    order: &Order,
    daemon: &Daemon,
    claim: &Claim,
    image_id: &str,
    volumes: Vec<String>,
) -> Result<Value> {
    let (uid, gid) = user_inside(daemon)?;
    let (command, mut mounts) = guest()?;
    mounts.extend(own_files(claim.folder(), (uid, gid))?);
    let folders = &order.folders;
    mounts.extend([
        Mount::new(&folders.workspace, WORKSPACE, Access::Write),
        Mount::new(&folders.home, HOME, Access::Write),
        Mount::new(&folders.tmp, TMP, Access::Write),
        Mount::new(&folders.tmp, "/var/tmp", Access::Write),
        Mount::new(&folders.objects, OBJECTS, Access::Read),
    ]);
    let programs = folders.programs.iter().map(Path::new);
    mounts.extend(programs.map(|part| Mount::new(part, program_mount_point(part), Access::Read)));
    let is_in_workspace = |volume: &&String| {
        Path::new(volume).parent().is_some_and(|above| above.starts_with(WORKSPACE))
    };
    if let Some(volume) = volumes.iter().find(is_in_workspace) {
        let why = format!("the image's volume {volume} would hide a part of the workspace");
        return Err(unavailable(why, "use an image without that volume"));
    }
    // Left alone, each would be writable space that no limit counts.
    let covers: Map<_, _> = (volumes.into_iter().chain(PODMANS_MOUNTS.map(Into::into)))
        .filter(|volume| mounts.iter().all(|mount| mount.target != Path::new(volume)))
        .map(|volume| (volume, "ro".into()))
        .collect();
    let limits = order.limits;
    Ok(json!({
        "Image": image_id,
        "Entrypoint": command,
        "Cmd": [],
        // They would load the image's code into the guest, before it has confined itself.
        "Env": ["LD_PRELOAD=", "LD_AUDIT=", "GLIBC_TUNABLES="],
        "User": format!("{uid}:{gid}"),
        "Hostname": etc::HOST_NAME,
        "WorkingDir": "/",
        "Labels": { HOME_LABEL: claim.home.to_string_lossy() },
        "Healthcheck": { "Test": ["NONE"] },
        "AttachStdin": true,
        "AttachStdout": true,
        "AttachStderr": true,
        "OpenStdin": true,
        // With `AutoRemove`, this ends and removes the container even if the warden is killed.
        "StdinOnce": true,
        "NetworkDisabled": true,
        "HostConfig": {
            "AutoRemove": true,
            "Init": false,
            "NetworkMode": "none",
            "IpcMode": "private",
            // A daemon that remaps ids would leave files that the user does not own.
            "UsernsMode": "host",
            "CapDrop": ["ALL"],
            // SELinux would deny every mount, short of relabelling the user's files.
            "SecurityOpt": ["no-new-privileges", "label=disable"],
            "ReadonlyRootfs": true,
            "Mounts": mounts.iter().map(Mount::json).collect::<Result<Vec<_>>>()?,
            "Tmpfs": covers,
            "Memory": limits.memory_bytes,
            "MemorySwap": limits.memory_bytes,
            "ShmSize": limits.memory_bytes / 2,
            "PidsLimit": limits.processes.saturating_add(PROCESS_HEADROOM),
            // A log would keep a copy of every file that the agent reads.
            "LogConfig": { "Type": "none" },
        },
    }))
}

/// The ids inside whose files belong to the user outside.
fn user_inside(daemon: &Daemon) -> Result<(u32, u32)> {
    match (daemon.uid, geteuid().as_raw()) {
        (0, 0) => sandbox_user().ok_or_else(user::no_spare_id),
        (0, own) => Ok((own, getegid().as_raw())),
        (owner, own) if owner == own => Ok((0, 0)),
        (owner, _) => Err(unavailable(
            format!("{} runs as user {owner}, who would own the agent's files", daemon.name()),
            "set DOCKER_HOST to an engine that runs as you or as root",
        )),
    }
}

/// This very program, with its own loader and libraries, so that the image need have none.
fn guest() -> Result<(Vec<PathBuf>, Vec<Mount>)> {
    let program = std::env::current_exe().context(Code::SandboxFailed, "find Lockwork's binary")?;
    if program.as_os_str().as_encoded_bytes().ends_with(b" (deleted)") {
        return Err(unavailable("Lockwork's binary was replaced while it ran", "start it again"));
    }
    let (mut command, mut mounts) =
        (Vec::new(), vec![Mount::new(program, GUEST_PATH, Access::Read)]);
    for object in sys::shared_objects() {
        let target = Path::new(LIBRARIES).join(object.path.file_name().unwrap_or_default());
        if object.is_loader {
            command = vec![target.clone(), "--library-path".into(), LIBRARIES.into()];
        }
        mounts.push(Mount::new(object.path, target, Access::Read));
    }
    command.push(GUEST_PATH.into());
    Ok((command, mounts))
}

fn own_files(folder: &Path, user: (u32, u32)) -> Result<Vec<Mount>> {
    let place = |(name, text)| {
        let source = folder.join(name);
        fs::write(&source, text).context(Code::SandboxFailed, "write a container's /etc")?;
        Ok(Mount::new(source, Path::new("/etc").join(name), Access::Read))
    };
    // Empty, for the same reason as `LD_PRELOAD`.
    let preload = ("ld.so.preload", String::new());
    etc::own_files(user).into_iter().chain([preload]).map(place).collect()
}

impl Mount {
    fn new(source: impl Into<PathBuf>, target: impl Into<PathBuf>, access: Access) -> Self {
        Self { source: source.into(), target: target.into(), access }
    }

    fn json(&self) -> Result<Value> {
        let (source, target) = self.source.to_str().zip(self.target.to_str()).ok_or_else(|| {
            let why = format!("a container cannot mount {}", self.source.display());
            unavailable(why, "move it to a path that is valid UTF-8")
        })?;
        let read_only = self.access == Access::Read;
        Ok(json!({ "Type": "bind", "Source": source, "Target": target, "ReadOnly": read_only }))
    }
}
