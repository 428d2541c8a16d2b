//! Running a case again, in a process that is not root's.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use libtest_mimic::Failed;
use lockwork_testkit::Product;
use tempfile::TempDir;

use crate::{daemon, this_program};

pub const ORDINARY_USER: u32 = 60_900;

#[derive(Default)]
pub struct OrdinaryUser {
    /// Holds a copy of this program: a rootless daemon could not mount it from the build folder.
    folder: OnceLock<TempDir>,
}

impl OrdinaryUser {
    pub fn run(&self, case: &str, product: Option<Product>) -> Result<(), Failed> {
        let mut command = Command::new(self.folder.get_or_init(copy_program).path().join("exe"));
        command.args(["--exact", case]).uid(ORDINARY_USER).gid(ORDINARY_USER).current_dir("/");
        if let Some(product) = product {
            command.env(daemon::HOST_VARIABLE, daemon::host(product)?);
        }
        let output = command.env_remove("TMPDIR").output()?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if text.contains("1 passed") { Ok(()) } else { Err(text.into()) }
    }
}

fn copy_program() -> TempDir {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
    // In another process, or a fork of this one might hold the copy open for writing.
    assert!(Command::new("cp").arg(this_program()).arg(folder.path()).status().unwrap().success());
    folder
}
