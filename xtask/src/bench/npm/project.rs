//! A Node project with real dependencies, and installing them outside any sandbox.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::{Succeed, command, empty_folder, flush_disks, timed};

/// Several hundred packages in all, and none that compiles anything.
pub const PACKAGE: &str = r#"{
  "name": "bench",
  "private": true,
  "dependencies": { "eslint": "8", "express": "4", "jest": "29" }
}
"#;
const LOCK: &str = r#"npm install --package-lock-only --no-audit --cache "$(mktemp -d)""#;
/// A retry waits ten seconds, and should spoil the benchmark rather than a figure.
pub const INSTALL: &str =
    r#"npm ci --no-audit --no-update-notifier --fetch-retries 0 --cache "$(mktemp -d)""#;
pub const COUNT: &str = "find node_modules -type f | wc -l";

pub struct Project {
    folder: PathBuf,
    pub lock_file: String,
}

impl Project {
    pub fn new(folder: &Path) -> Result<Self> {
        let mut project = Self { folder: folder.into(), lock_file: String::new() };
        project.reset()?;
        project.shell(LOCK).succeed().context(
            "`npm ci` is measured with npm and the network: leave it out with --only, if need be",
        )?;
        project.lock_file = fs::read_to_string(folder.join("package-lock.json"))?;
        Ok(project)
    }

    /// Gives the time, and the count of files.
    pub fn install(&self) -> Result<(Duration, String)> {
        self.reset()?;
        fs::write(self.folder.join("package-lock.json"), &self.lock_file)?;
        flush_disks();
        Ok((timed(|| self.shell(INSTALL).succeed())?, self.shell(COUNT).succeed()?))
    }

    pub fn registry(&self) -> Result<String> {
        self.shell("npm config get registry").succeed()
    }

    pub fn packages(&self) -> Result<usize> {
        let lock: Value = serde_json::from_str(&self.lock_file)?;
        // One entry is the project itself.
        Ok(lock["packages"].as_object().context("the lock file lists nothing")?.len() - 1)
    }

    fn reset(&self) -> Result<()> {
        empty_folder(&self.folder)?;
        fs::create_dir(self.folder.join("tmp"))?;
        Ok(fs::write(self.folder.join("package.json"), PACKAGE)?)
    }

    /// Its temporary files are on the same disk as a sandbox's.
    fn shell(&self, script: &str) -> Command {
        let mut bash = command("bash");
        bash.args(["-c", script]).current_dir(&self.folder).env("TMPDIR", self.folder.join("tmp"));
        bash
    }
}
