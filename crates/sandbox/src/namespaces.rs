//! The default backend, from the engine's side: telling the launcher what to build.

use std::path::{Path, PathBuf};
use std::time::Duration;

use lockwork_core::{Error, Result};

use crate::backend::overlaid;
use crate::plan::{self, Folders, LAUNCHER_NAME, Plan};
use crate::supervisor::Supervisor;
use crate::unavailable::{Obstacle, unavailable};
use crate::{Backend, HostView, Sandbox, Spec, cgroup, sandbox_user, user};

const START_TIME: Duration = Duration::from_secs(60);

/// Confines with Linux namespaces and seccomp, with or without root.
#[derive(Clone, Debug)]
pub struct Namespaces {
    program: PathBuf,
    host: HostView,
    user: Option<(u32, u32)>,
    cgroup_parent: Option<PathBuf>,
}

#[async_trait::async_trait]
impl Backend for Namespaces {
    async fn start(&self, spec: Spec) -> Result<Sandbox> {
        tokio::time::timeout(START_TIME, self.launch(spec)).await.unwrap_or_else(|_| {
            let fix = "check that no toolchain is on a network file system that hangs";
            Err(unavailable("its launcher did not answer", fix))
        })
    }

    async fn toolchains(&self, _image: Option<&str>) -> Result<String> {
        Ok(self.host.toolchains())
    }
}

impl Namespaces {
    /// `program` is a binary whose `main` starts with [`run_hidden_mode`](crate::run_hidden_mode).
    pub fn new(program: PathBuf, host: HostView) -> Self {
        Self { program, host, user: sandbox_user(), cgroup_parent: cgroup::delegated_parent() }
    }

    pub(crate) fn program(&self) -> &Path {
        &self.program
    }

    async fn launch(&self, spec: Spec) -> Result<Sandbox> {
        let plan = self.plan(&spec)?;
        let mut launcher = Supervisor::spawn(&self.program, LAUNCHER_NAME, spec.held)?;
        launcher.awaiting_ids().await?;
        user::map_ids(launcher.pid()).map_err(|error| {
            Obstacle::find().explain("map ids into a user namespace", &error, &self.program)
        })?;
        let started = launcher.start(&plan).await?;
        let env = overlaid(self.host.env.clone(), spec.env);
        launcher.connect(started, env, spec.limits).await
    }

    fn plan(&self, spec: &Spec) -> Result<Vec<u8>> {
        if self.user.is_none() && rustix::process::geteuid().is_root() {
            return Err(user::no_spare_id());
        }
        let plan = Plan {
            folders: Folders::of(spec)?,
            view: self.host.placements.clone(),
            user: self.user,
            memory_bytes: spec.limits.memory_bytes,
            disk_bytes: spec.limits.disk_bytes,
            cgroup_parent: self.cgroup_parent.clone(),
        };
        plan::line(&plan).map_err(Error::internal)
    }
}
