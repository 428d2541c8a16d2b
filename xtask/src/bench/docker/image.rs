//! An image made of this machine's programs: nothing is pulled, and both sides use the same git.

use anyhow::Result;
use lockwork_testkit::ImageRoot;

use super::Docker;
use crate::process::pipe;

pub struct Image {
    pub docker: Docker,
    pub name: String,
}

impl Image {
    pub fn import(docker: Docker) -> Result<Self> {
        let root = ImageRoot::with_git_and(["bash", "sh", "sleep", "rm", "mv"])?;
        let name = format!("lockwork-bench-{:08x}", fastrand::u32(..));
        pipe(&mut root.archive(), docker.command().args(["import", "-", &name]))?;
        Ok(Self { docker, name })
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let _ = self.docker.command().args(["rmi", "--force", &self.name]).output();
    }
}
