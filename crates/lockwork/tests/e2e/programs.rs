//! Finding a runtime's program, and what the sandbox is shown for it.

mod images;
mod refusals;

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use lockwork_testkit::{World, which};

const PI: &str = "@earendil-works/pi-coding-agent";

fn write(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

fn link(path: &Path, target: &Path) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    symlink(target, path).unwrap();
}

/// Gives the only folder on `PATH`. It holds git, and none of the developer's own runtimes.
fn with_own_programs(world: World) -> (World, PathBuf) {
    let folder = world.path("user/.local/bin");
    link(&folder.join("git"), &which("git").unwrap());
    (world.with_env("PATH", &folder), folder)
}
