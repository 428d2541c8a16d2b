//! A developer at work: a checkout, a Lockwork home, and the binary.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use lockwork_testkit::{ScriptedModel, Wire};
use serde_json::json;

use super::docker::Image;
use super::subject::Subject;
use crate::process::{Succeed, command, empty_folder, flush_disks, git};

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
        // Or a real repository's dependencies would be installed, which no peer does.
        sitting.set_up_with(&[])?;
        sitting.empty_home()?;
        Ok(sitting)
    }

    /// Replaces the checkout's settings, and commits nothing.
    pub fn set_up_with(&self, commands: &[&str]) -> Result<()> {
        let settings = format!("setup: {}\n", json!(commands));
        Ok(fs::write(self.checkout.join(".lockwork.yml"), settings)?)
    }

    /// Adds these files to the base branch.
    pub fn commit(&self, files: &[(&str, &str)]) -> Result<()> {
        for (path, text) in files {
            fs::write(self.checkout.join(path), text)?;
            git(&self.checkout).args(["add", path]).succeed()?;
        }
        let author = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"];
        git(&self.checkout).args(author).args(["commit", "-qm", "Add files"]).succeed().map(drop)
    }

    /// With this machine's proxy, for all but the scripted model.
    pub fn online(mut self) -> Self {
        self.variables.extend(env::vars_os().filter(|(name, _)| is_proxy_setting(name)));
        let exempt = env::var("no_proxy").or_else(|_| env::var("NO_PROXY")).unwrap_or_default();
        let exempt = format!("127.0.0.1,{exempt}");
        self.with_variable("no_proxy", &exempt).with_variable("NO_PROXY", &exempt)
    }

    /// The same checkout and home, with every run in a container.
    pub fn on_docker(&self, image: &Image) -> Self {
        self.with_options(&["--sandbox", "docker", "--image", &image.name])
            .with_variable("DOCKER_HOST", &image.docker.host)
    }

    pub fn with_options(&self, options: &[&str]) -> Self {
        let mut sitting = self.clone();
        sitting.options.extend(options.iter().map(|&option| option.into()));
        sitting
    }

    pub fn with_variable(&self, name: &str, value: impl Into<OsString>) -> Self {
        let mut sitting = self.clone();
        sitting.variables.push((name.into(), value.into()));
        sitting
    }

    pub fn empty_home(&self) -> Result<()> {
        empty_folder(&self.home)?;
        flush_disks();
        Ok(())
    }

    pub fn database(&self) -> PathBuf {
        self.home.join("store/lockwork.db")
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
            if SETTINGS.iter().any(|prefix| text.starts_with(prefix)) || is_proxy_setting(&name) {
                lockwork.env_remove(name);
            }
        }
        lockwork.envs(self.variables.iter().cloned());
        lockwork.env("LOCKWORK_HOME", &self.home).current_dir(&self.checkout);
        lockwork
    }
}

fn is_proxy_setting(name: &OsStr) -> bool {
    name.to_string_lossy().to_uppercase().ends_with("_PROXY")
}
