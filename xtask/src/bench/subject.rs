//! The repositories that runs are timed on.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::generate::{self, Size};
use crate::process::{Succeed, empty_folder, git};

pub struct Subject {
    pub name: String,
    /// Bare and packed. Runs are given clones of it, so it never changes.
    pub origin: PathBuf,
    pub files: usize,
}

impl Subject {
    pub fn generated(size: Size, work: &Path) -> Result<Self> {
        Self::new("generated".into(), generate::repository(size, &work.join("generated"))?)
    }

    /// Copies the branch that `repository` has checked out into `origin`.
    pub fn given(repository: &Path, origin: &Path) -> Result<Self> {
        let repository = fs::canonicalize(repository)
            .with_context(|| format!("could not find {}", repository.display()))?;
        empty_folder(origin)?;
        let clone = ["clone", "--quiet", "--bare", "--no-local", "--single-branch"];
        git(origin).args(clone).arg(&repository).arg(".").succeed()?;
        Self::new(repository.display().to_string(), origin.into())
    }

    fn new(name: String, origin: PathBuf) -> Result<Self> {
        let files = git(&origin).args(["ls-tree", "-r", "HEAD"]).succeed()?.lines().count();
        let commits = git(&origin).args(["rev-list", "--count", "HEAD"]).succeed()?;
        Ok(Self { name: format!("{name} ({files} files, {commits} commits)"), origin, files })
    }

    /// Makes `folder` a clone such as a developer works in.
    pub fn check_out(&self, folder: &Path) -> Result<()> {
        empty_folder(folder)?;
        git(folder).args(["clone", "--quiet"]).arg(&self.origin).arg(".").succeed()?;
        Ok(())
    }

    /// The target of the largest generated size that this repository reaches, or of the smallest.
    pub fn by_size<T>(&self, [small, medium, large]: [T; 3]) -> T {
        match self.files {
            50_000.. => large,
            3072.. => medium,
            _ => small,
        }
    }
}
