//! A Docker daemon to measure on: the one in `DOCKER_HOST`, or a private one.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use lockwork_testkit::DockerDaemon;

use crate::process::{Succeed, command};

pub struct Docker {
    pub host: OsString,
    _private: Option<DockerDaemon>,
}

impl Docker {
    /// A private daemon keeps its containers under `work`, on the same disk as Lockwork's home.
    pub fn connect(work: &Path) -> Result<Self> {
        let given = env::var_os("DOCKER_HOST").filter(|host| !host.is_empty());
        if let Some(docker) = given.map(|host| Self { host, _private: None })
            && docker.describe().is_ok()
        {
            return Ok(docker);
        }
        let private = DockerDaemon::start(work).context(
            "some measures need Docker: set DOCKER_HOST to a running daemon, or run as root with \
             dockerd on the PATH, or leave them out with --only",
        )?;
        Ok(Self { host: private.host().into(), _private: Some(private) })
    }

    pub fn command(&self) -> Command {
        let mut docker = command("docker");
        docker.env("DOCKER_HOST", &self.host).env_remove("DOCKER_CONTEXT");
        docker
    }

    /// The version and the storage driver, which decides how fast a container's files are.
    pub fn describe(&self) -> Result<String> {
        let version = ["version", "--format", "{{.Server.Version}}"];
        let version = self.command().args(version).succeed()?;
        let driver = self.command().args(["info", "--format", "{{.Driver}}"]).succeed()?;
        Ok(format!("Docker {version} on {driver}"))
    }
}
