//! How each product is started apart from the machine's own.

use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use crate::which;

pub const SOCKET: &str = "api.sock";

const PODMAN_SETTINGS: &str = r#"
[containers]
# Podman's own are higher than a root without CAP_SYS_RESOURCE may grant.
default_ulimits = ["nofile=4096:4096", "nproc=8192:8192"]
[engine]
# The usual locks are in memory that every Podman on the machine shares.
lock_type = "file"
"#;

/// What serves Docker's API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Docker,
    Podman,
    /// As the user with this id, who needs no account.
    RootlessPodman(u32),
}

impl Product {
    /// `state` is for its sockets and settings, and `data` for its images and containers.
    pub(super) fn command(self, state: &Path, data: &Path) -> io::Result<Command> {
        let mut unshare = Command::new("unshare");
        unshare.args(["--net", "--mount"]);
        match self {
            Self::Docker => dockerd(&mut unshare, state, data)?,
            Self::Podman => podman(&mut unshare, state, data)?,
            Self::RootlessPodman(uid) => {
                for folder in [state, data] {
                    chown(folder, Some(uid), Some(uid))?;
                }
                unshare.arg(format!("--setuid={uid}")).arg(format!("--setgid={uid}"));
                unshare.env("HOME", state).env("XDG_RUNTIME_DIR", state).current_dir(state);
                podman(&mut unshare, state, data)?;
            }
        }
        Ok(unshare)
    }
}

fn dockerd(command: &mut Command, state: &Path, data: &Path) -> io::Result<()> {
    fs::write(state.join("daemon.json"), "{}")?;
    command.arg(which("dockerd")?);
    command.arg(format!("--host=unix://{}", state.join(SOCKET).display()));
    command.arg("--config-file").arg(state.join("daemon.json"));
    command.arg("--data-root").arg(data).arg("--exec-root").arg(state.join("exec"));
    command.arg("--pidfile").arg(state.join("pid"));
    command.args(["--bridge=none", "--iptables=false", "--ip-masq=false", "--ip-forward=false"]);
    Ok(())
}

fn podman(command: &mut Command, state: &Path, data: &Path) -> io::Result<()> {
    let settings = state.join("containers.conf");
    fs::write(&settings, PODMAN_SETTINGS)?;
    command.env("CONTAINERS_CONF", settings).arg(which("podman")?);
    command.arg("--root").arg(data).arg("--runroot").arg(state.join("run"));
    command.arg("--tmpdir").arg(state.join("tmp"));
    command.arg("--network-config-dir").arg(state.join("networks"));
    // Copied, since it may lie in a folder that only root can enter.
    let runtime = state.join("bin/runc");
    fs::create_dir(state.join("bin"))?;
    fs::copy(which("runc")?, &runtime)?;
    command.arg("--runtime").arg(runtime);
    command.arg("--default-mounts-file").arg(subscription(state)?);
    command.args(["--cgroup-manager=cgroupfs", "--events-backend=file"]);
    command.args(["system", "service", "--time=0"]);
    command.arg(format!("unix://{}", state.join(SOCKET).display()));
    Ok(())
}

/// As on Red Hat's systems, where every container is given the host's keys unless it declines.
fn subscription(state: &Path) -> io::Result<PathBuf> {
    let (keys, mounts) = (state.join("subscription"), state.join("mounts.conf"));
    fs::create_dir(&keys)?;
    fs::write(keys.join("key.pem"), "a stand-in")?;
    fs::write(&mounts, format!("{}:/run/secrets\n", keys.display()))?;
    Ok(mounts)
}
