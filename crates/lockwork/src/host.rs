//! All that Lockwork takes from its process's environment.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use etcetera::BaseStrategy;
use lockwork_broker::Upstream;
use lockwork_core::{Code, Error, Result};
use lockwork_engine::{Engine, Home, McpDialer, Means, Models, Programs};
use lockwork_forge::Accounts;
use lockwork_model::Providers;
use lockwork_sandbox::{Backends, Env, HostView, Limits, Namespaces};
use lockwork_workspace::{Origin, Signer};
use url::Url;

use crate::config::{Config, ConfigFile};

/// This very program, even if its file was replaced by an upgrade since it started.
const THIS_PROGRAM: &str = "/proc/self/exe";

pub struct Host {
    env: Env,
    home: PathBuf,
    forges: Arc<Accounts>,
    /// Read when first needed, so that a mistake in it stops only the commands that use it.
    config: OnceLock<Result<Config>>,
}

impl Host {
    pub fn new() -> Result<Self> {
        let home = match env::var_os("LOCKWORK_HOME").filter(|home| !home.is_empty()) {
            Some(home) => directory()?.join(home),
            None => {
                etcetera::choose_base_strategy().map_err(|_| no_home())?.data_dir().join("lockwork")
            }
        };
        Ok(Self::with_home(&home))
    }

    pub fn with_home(home: &Path) -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let env = env::vars_os().filter_map(text).collect();
        let forges = Arc::new(Accounts::from_env(&env));
        Self { env, home: home.to_owned(), forges, config: OnceLock::new() }
    }

    pub fn home(&self) -> Home {
        Home::new(self.home.clone(), self.variable(Home::SECRET_KEY_VARIABLE).map(Into::into))
    }

    pub async fn engine(&self) -> Result<Engine> {
        Engine::open(self.home(), self.forges.clone(), |home| {
            let namespaces = sandbox(HostView::new(&Env::new(), &[], home.path())?);
            Ok(Backends::new(namespaces, &Self::with_home(home.path()).env, home.path()))
        })
        .await
    }

    pub fn home_path(&self) -> &Path {
        &self.home
    }

    pub fn environment(&self) -> &Env {
        &self.env
    }

    /// A blank variable counts as unset.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn config_file(&self) -> ConfigFile {
        ConfigFile::in_home(&self.home)
    }

    pub fn config(&self) -> Result<&Config> {
        let read = || Config::read(&self.config_file().read()?);
        self.config.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    pub fn providers(&self) -> Result<Arc<dyn Models>> {
        Ok(Arc::new(self.providers_of(self.config()?)))
    }

    pub fn providers_of(&self, config: &Config) -> Providers {
        Providers::new(&self.env, config.model_settings())
    }

    pub fn sandbox_view(&self, config: &Config) -> Result<HostView> {
        HostView::new(&self.env, config.shown_folders(), &self.home)
    }

    pub fn sandbox_limits(&self, config: &Config) -> Result<Limits> {
        config.sandbox_limits().overridden_by(&self.env)
    }

    pub fn public_url(&self) -> Result<Option<Url>> {
        let parse = |text| {
            let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.ok_or_else(|| {
                let hint = "write it as https://lockwork.example.com";
                Error::new(
                    Code::InvalidConfig,
                    "LOCKWORK_PUBLIC_URL is not an http or https URL",
                    hint,
                )
            })
        };
        self.variable("LOCKWORK_PUBLIC_URL").map(parse).transpose()
    }

    pub fn means(&self, models: Arc<dyn Models>) -> Result<Means> {
        let (config, upstream) = (self.config()?, Upstream::from_env(&self.env));
        Ok(Means {
            models,
            signer: config.signing_key.as_deref().map(Signer::named),
            reviewer: config.reviewer.clone(),
            sandboxes: Backends::new(sandbox(self.sandbox_view(config)?), &self.env, &self.home),
            runtime: config.run.runtime.unwrap_or_default(),
            programs: Programs::new(&self.env),
            mcp: McpDialer::new(upstream.clone(), &self.env),
            upstream,
            registries: config.registries.clone(),
            sandbox_limits: self.sandbox_limits(config)?,
            max_running: config.max_running(),
            cache_bytes: config.cache_bytes,
            keep_changes_for: config.keep_changes_for,
            public_url: self.public_url()?.map(String::from),
        })
    }
}

pub fn sandbox(view: HostView) -> Namespaces {
    Namespaces::new(THIS_PROGRAM.into(), view)
}

pub fn directory() -> Result<PathBuf> {
    env::current_dir().map_err(|cause| {
        let message = format!("the current folder cannot be read: {cause}");
        Error::new(Code::InvalidRequest, message, "change to a folder that exists")
    })
}

/// The top of the repository that the current folder is in, or else that folder.
pub async fn repository_top() -> Result<PathBuf> {
    let directory = directory()?;
    let found = Origin::Local(directory.clone()).locate().await.ok();
    Ok(found.and_then(|(top, _)| top.work_tree()).map_or(directory, |tree| tree.path().to_owned()))
}

/// A repository as the user typed it.
pub fn origin(typed: Option<String>) -> Result<Option<Origin>> {
    typed.map(|typed| Origin::parse(&typed, &directory()?)).transpose()
}

fn no_home() -> Error {
    Error::new(
        Code::StoreUnavailable,
        "this user has no home folder",
        "set LOCKWORK_HOME to a folder",
    )
}

/// A registered repository's name, id or URL, as it may be sent and logged.
pub fn without_credential(typed: &str) -> Result<String> {
    match typed.contains("://") && typed.contains('@') {
        true => Ok(Origin::parse(typed, &directory()?)?.into_parts()?.0),
        false => Ok(typed.to_owned()),
    }
}
