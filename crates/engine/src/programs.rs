//! The programs of the runtimes: which installation is used, and what to do when none will serve.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use lockwork_agent::{Needs, needs_of};
use lockwork_core::{Code, Error, ModelName, Result, RuntimeName, inert_line, shell_quoted};
use lockwork_guest::{Finding, Installed, Sought};
use lockwork_model::Wire;
use lockwork_sandbox::Env;
use semver::Version;

use crate::Models;

/// Where the operator keeps programs.
#[derive(Clone)]
pub struct Programs {
    search_path: String,
    home: Option<PathBuf>,
}

/// What this machine has for one runtime.
#[derive(Clone)]
pub struct OnHost {
    pub(crate) wanted: Wanted,
    pub(crate) program: Result<Installed>,
    /// Only for a program that is a script.
    pub(crate) node: Option<Result<Installed>>,
}

/// A runtime's program, or its Node.
#[derive(Clone)]
pub(crate) struct Wanted {
    runtime: RuntimeName,
    command: &'static str,
    package: Option<&'static str>,
    oldest: String,
}

impl Programs {
    pub fn new(env: &Env) -> Self {
        let search_path = env.get("PATH").cloned().unwrap_or_default();
        Self { search_path, home: env.get("HOME").map(Into::into) }
    }

    /// `None` for a runtime that has no program. Nothing is run, and nothing taken from `repository`.
    pub fn find(&self, runtime: RuntimeName, repository: Option<&Path>) -> Option<OnHost> {
        let &Needs { command, package, oldest, .. } = needs_of(runtime)?;
        let wanted = Wanted { runtime, command, package: Some(package), oldest: oldest.into() };
        // Some keep their whole home in git, and all their programs in their home.
        let holds_home = |top: &Path| self.home.as_ref().is_some_and(|home| home.starts_with(top));
        // One that is named by its `.git` still has its files beside that.
        let repository =
            repository.and_then(|it| if it.ends_with(".git") { it.parent() } else { Some(it) });
        let not_under = Vec::from_iter(
            repository.filter(|top| top.is_absolute() && !holds_home(top)).map(Into::into),
        );
        let look = |wanted: &Wanted| {
            let findings = wanted.sought(&self.search_path, &not_under).find();
            let chosen = wanted.choose(findings).unwrap_or_else(|| Err(wanted.missing()))?;
            wanted.check_readable(&chosen).map(|()| chosen)
        };
        let program = look(&wanted);
        let node = program.as_ref().ok().and_then(|it| wanted.node_for(it)).map(|it| look(&it));
        Some(OnHost { wanted, program, node })
    }
}

impl OnHost {
    /// The program, if all that it needs is here.
    pub fn ready(&self) -> Result<&Installed> {
        self.node.clone().transpose()?;
        self.program.as_ref().map_err(Clone::clone)
    }

    pub fn is_missing(&self) -> bool {
        self.program.as_ref().is_err_and(|error| *error == self.wanted.missing())
    }

    /// What a sandbox must be shown.
    pub(crate) fn parts(&self) -> Vec<PathBuf> {
        let found = self.program.iter().chain(self.node.iter().flatten());
        found.flat_map(|it| it.parts.clone()).collect()
    }
}

impl Wanted {
    pub fn node_for(&self, program: &Installed) -> Option<Self> {
        let oldest = program.oldest_node.clone()?;
        Some(Self { runtime: self.runtime, command: "node", package: None, oldest })
    }

    pub fn sought(&self, search_path: &str, not_under: &[PathBuf]) -> Sought {
        Sought {
            command: self.command.into(),
            package: self.package.map(Into::into),
            search_path: search_path.into(),
            not_under: not_under.into(),
        }
    }

    /// The first that will serve, or else what is wrong with the first. `None` if there is none.
    pub fn choose(&self, findings: Vec<Finding>) -> Option<Result<Installed>> {
        let judge = |Finding { command, installed }| {
            let installed: Installed = installed.ok_or_else(|| {
                let why = format!("{command} is a launcher that Lockwork cannot see through");
                self.unavailable(
                    why,
                    format!("put the real program's folder on PATH, or {}", self.fix()),
                )
            })?;
            installed
                .version
                .iter()
                .try_for_each(|it| self.check_version(&command, it).map(drop))?;
            Ok(installed)
        };
        findings.into_iter().map(judge).min_by_key(Result::is_err)
    }

    /// Gives the version in `text`, which may be all that `--version` printed.
    pub fn check_version(&self, file: &str, text: &str) -> Result<String> {
        let Some(version) = text.split_whitespace().find_map(version_in) else {
            return Err(self.unavailable(format!("{file} does not say its version"), self.fix()));
        };
        if version_in(&self.oldest).is_some_and(|oldest| version < oldest) {
            return Err(self.unavailable(format!("{file} is version {version}"), self.fix()));
        }
        Ok(version.to_string())
    }

    pub fn missing(&self) -> Error {
        self.unavailable("there is none on PATH", self.fix())
    }

    pub fn unavailable(&self, why: impl AsRef<str>, hint: impl Into<String>) -> Error {
        let Self { runtime, command, oldest, .. } = self;
        let why = why.as_ref();
        let message =
            format!("the runtime {runtime} needs `{command}` {oldest} or later, and {why}");
        Error::new(Code::RuntimeUnavailable, inert_line(&message), hint)
    }

    pub fn fix(&self) -> String {
        match self.package {
            Some(package) => format!("run `npm install --global {package}@latest`"),
            None => "install a newer Node, as with `nvm install --lts`, and put it on PATH".into(),
        }
    }

    /// Under root, the sandbox's user owns nothing.
    fn check_readable(&self, installed: &Installed) -> Result<()> {
        let is_closed =
            |path: &&Path| path.metadata().is_ok_and(|it| it.permissions().mode() & 0o4 == 0);
        let mut paths =
            installed.parts.iter().map(PathBuf::as_path).chain([installed.file.as_ref()]);
        if lockwork_sandbox::sandbox_user().is_none() || !paths.any(|path| is_closed(&path)) {
            return Ok(());
        }
        let parts = installed.parts.iter().map(|part| shell_quoted(&part.to_string_lossy()));
        Err(self.unavailable(
            format!("the sandbox's user may not read {}", installed.file),
            format!("run `chmod -R a+rX {}`", Vec::from_iter(parts).join(" ")),
        ))
    }
}

/// It may still be one that the runtime cannot speak to.
pub fn default_model_for(runtime: RuntimeName, models: &dyn Models) -> Result<ModelName> {
    let Some(needs) = needs_of(runtime) else { return models.default_model() };
    models.default_model_speaking(needs.wires).map_err(|error| match needs.wires {
        // The usual hint offers every maker's key, and most would not serve.
        &[wire] if error.hint.contains(wire.key_variable()) => {
            let hint = format!(
                "set {}; {runtime} is not given your subscription's login",
                wire.key_variable()
            );
            Error { hint, ..error }
        }
        _ => error,
    })
}

pub fn check_wire(runtime: RuntimeName, model: &ModelName, wire: Wire) -> Result<()> {
    let Some(needs) = needs_of(runtime).filter(|it| !it.wires.contains(&wire)) else {
        return Ok(());
    };
    let about = |wire: &Wire| match wire {
        Wire::Messages => ("Messages", "anthropic/<id>, with ANTHROPIC_API_KEY set"),
        Wire::Responses => ("Responses", "openai/<id>, with OPENAI_API_KEY set"),
        Wire::Chat => ("Chat Completions", "openai-compatible/<id>, with OPENAI_BASE_URL set"),
    };
    let (spoken, models): (Vec<_>, Vec<_>) = needs.wires.iter().map(about).unzip();
    let (spoken, models, other) = (spoken.join(" and "), models.join(" or "), about(&wire).0);
    Err(Error::new(
        Code::RuntimeUnavailable,
        format!("the runtime {runtime} speaks only {spoken}, and {model} speaks {other}"),
        format!("give --model {models}; or use --runtime native or pi, which speak to any model"),
    ))
}

fn version_in(word: &str) -> Option<Version> {
    word.trim_start_matches('v').parse().ok()
}
