//! A container that waits for commands, driven with the `docker` program.

use anyhow::Result;

use super::Image;
use crate::process::Succeed;

pub struct Container<'a> {
    image: &'a Image,
    pub id: String,
}

impl<'a> Container<'a> {
    pub fn start(image: &'a Image, options: &[&str]) -> Result<Self> {
        let mut run = image.docker.command();
        run.args(["run", "--detach", "--network", "none"]).args(options);
        Ok(Self { image, id: run.args([&image.name, "sleep", "86400"]).succeed()? })
    }

    pub fn exec(&self, argv: &[&str]) -> Result<String> {
        self.image.docker.command().args(["exec", &self.id]).args(argv).succeed()
    }

    pub fn shell(&self, script: &str) -> Result<String> {
        self.exec(&["sh", "-ec", script])
    }
}

impl Drop for Container<'_> {
    fn drop(&mut self) {
        let _ = self.image.docker.command().args(["rm", "--force", "--volumes", &self.id]).output();
    }
}
