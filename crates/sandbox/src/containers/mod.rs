//! The Docker and Podman backend, from the engine's side: telling a warden what to start.
//!
//! Here "daemon" is whatever serves Docker's API, since "engine" is Lockwork's own.

mod claim;
mod daemon;
mod guest;
mod recipe;
mod relay;
mod sockets;
mod warden;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lockwork_core::{Code, Context, Error, Result};
use serde::{Deserialize, Serialize};

pub use self::guest::{GUEST_PATH, be_guest};
pub use self::sockets::Product;
use self::sockets::Socket;
pub use self::warden::{WARDEN_NAME, keep};
use crate::backend::overlaid;
use crate::plan::{self, Folders};
use crate::supervisor::Supervisor;
use crate::view::{FIXED_ENV, SYSTEM_PATH};
use crate::{Backend, Env, Limits, Sandbox, Spec};

/// An official image with bash, git and a C compiler, on which most language images are built.
const DEFAULT_IMAGE: &str = "buildpack-deps:stable";

/// Images point these at folders of their own, which are read-only here. Unset, they mean home.
const DOWNLOAD_FOLDERS: [&str; 2] = ["CARGO_HOME", "GOPATH"];

#[derive(Debug)]
pub struct Containers {
    program: PathBuf,
    sockets: Result<Vec<Socket>>,
    lockwork_home: PathBuf,
}

/// What the engine tells the warden.
#[derive(Serialize, Deserialize)]
struct Order {
    /// The first that answers is used.
    sockets: Vec<Socket>,
    lockwork_home: OsString,
    image: String,
    folders: Folders,
    limits: Limits,
}

impl Containers {
    pub fn new(program: &Path, products: &[Product], env: &Env, lockwork_home: &Path) -> Self {
        let sockets = sockets::candidates(products, env);
        Self { program: program.into(), sockets, lockwork_home: lockwork_home.into() }
    }
}

#[async_trait::async_trait]
impl Backend for Containers {
    async fn start(&self, spec: Spec) -> Result<Sandbox> {
        let home = std::path::absolute(&self.lockwork_home);
        let order = Order {
            sockets: self.sockets.clone()?,
            lockwork_home: home.context(Code::SandboxFailed, "find Lockwork's home")?.into(),
            image: spec.image.as_deref().map_or(DEFAULT_IMAGE, str::trim).into(),
            folders: Folders::of(&spec)?,
            limits: spec.limits,
        };
        let mut warden = Supervisor::spawn(&self.program, WARDEN_NAME, spec.held)?;
        let started = warden.start(&plan::line(&order).map_err(Error::internal)?).await?;

        let mut env = started.image_env.clone();
        env.retain(|name, _| !DOWNLOAD_FOLDERS.contains(&name.as_str()));
        let path = env.entry("PATH".into()).or_insert_with(|| SYSTEM_PATH.join(":")).clone();
        env.extend(FIXED_ENV.map(|(name, value)| (name.into(), value.into())));
        let sandbox = warden.connect(started, overlaid(env, spec.env), spec.limits).await?;
        Ok(Sandbox { image_path: Some(path), ..sandbox })
    }

    async fn toolchains(&self, image: Option<&str>) -> Result<String> {
        let daemon = daemon::Daemon::first_to_answer(&self.sockets.clone()?).await?;
        Ok(daemon.image(image.map_or(DEFAULT_IMAGE, str::trim)).await?.id)
    }
}
