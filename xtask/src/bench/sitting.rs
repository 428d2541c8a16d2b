//! A developer at work: a checkout, a Lockwork home, and the binary.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use lockwork_testkit::{ScriptedModel, Wire};

use super::docker::Image;
use super::subject::Subject;
use crate::process::{command, empty_folder, flush_disks};

/// What could change a default, or send a run anywhere but to the scripted model.
const SETTINGS: [&str; 3] = ["LOCKWORK_", "ANTHROPIC_", "OPENAI_"];

#[derive(Clone)]
pub struct Sitting {
    binary: PathBuf,
    pub checkout: PathBuf,
    pub home: PathBuf,
    /// Whatever a run is given beyond the defaults.
    options: Vec<String>,
    variables: Vec<(OsString, OsString)>,
}

impl Sitting {
    /// Starts with an empty home.
    pub fn new(binary: &Path, subject: &Subject, work: &Path) -> Result<Self> {
        let sitting = Self {
            binary: binary.into(),
            checkout: work.join("checkout"),
            home: work.join("home"),
            options: Vec::new(),
            variables: Vec::new(),
        };
        subject.check_out(&sitting.checkout)?;
        sitting.empty_home()?;
        Ok(sitting)
    }

    /// The same checkout and home, with every run in a container.
    pub fn on_docker(&self, image: &Image) -> Self {
        let mut sitting = self.clone();
        sitting.options.extend(["--sandbox", "docker", "--image", &image.name].map(Into::into));
        sitting.variables.push(("DOCKER_HOST".into(), image.docker.host.clone()));
        sitting
    }

    pub fn empty_home(&self) -> Result<()> {
        empty_folder(&self.home)?;
        flush_disks();
        Ok(())
    }

    pub fn is_cold(&self) -> Result<bool> {
        Ok(fs::read_dir(&self.home)?.next().is_none())
    }

    /// `lockwork run <prompt>` in the checkout, with default settings.
    pub fn run(&self, prompt: &str, model: &ScriptedModel, wire: Wire) -> Command {
        let mut lockwork = self.lockwork();
        lockwork.envs(model.env(wire)).args(["run", prompt]).args(&self.options);
        lockwork
    }

    pub fn lockwork(&self) -> Command {
        let mut lockwork = command(&self.binary);
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy().to_uppercase();
            if SETTINGS.iter().any(|prefix| text.starts_with(prefix)) || text.ends_with("_PROXY") {
                lockwork.env_remove(name);
            }
        }
        lockwork.envs(self.variables.iter().cloned());
        lockwork.env("LOCKWORK_HOME", &self.home).current_dir(&self.checkout);
        lockwork
    }
}
