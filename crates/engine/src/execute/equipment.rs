//! What a run's sandboxes are given: dependencies, a network and an environment.

use std::sync::Arc;

use lockwork_core::{RepoPath, Result};
use lockwork_guest::{Guest, HOME, WORKSPACE};
use lockwork_sandbox::{Backend, BackendName, Env, Sandbox, Spec, USUAL_PATH};
use lockwork_workspace::{Checkout, SetUp};
use tokio_util::task::AbortOnDropHandle;

use super::set_up::Installed;
use super::withheld::Withheld;
use super::{Execution, Ground};
use crate::network::{Network, Phase};
use crate::repo_config::RepoConfig;
use crate::set_up_plan::SetUpPlan;
use crate::{OnHost, sandboxing};

/// For whatever runs commands on a tree that an agent may have touched.
pub(super) struct Equipment {
    network: Network,
    pub installed: Option<Installed>,
}

#[derive(Clone, Copy)]
pub(super) struct Access<'a> {
    pub network: &'a Network,
    pub has_set_up: bool,
}

impl Equipment {
    pub fn access(&self) -> Access<'_> {
        Access { network: &self.network, has_set_up: self.installed.is_some() }
    }

    pub fn set_up(&self) -> Option<SetUp> {
        self.installed.as_ref().map(|installed| installed.result.clone())
    }

    /// Whether files that have this plan, and differ from the base at `paths`, need another set-up.
    pub fn is_outdated(&self, plan: &SetUpPlan, paths: &[RepoPath]) -> bool {
        let suits =
            |it: &Installed| it.plan.commands == plan.commands && !it.recipe.is_outdated_by(paths);
        !plan.commands.is_empty() && !self.installed.as_ref().is_some_and(suits)
    }

    /// For an agent whose files differ from the base at `paths`.
    pub fn describe(&self, paths: &[RepoPath]) -> String {
        let Some(installed) = &self.installed else { return self.network.description.clone() };
        let commands = installed.plan.commands.iter().map(|command| format!("\n- {command}"));
        let mut parts = vec![format!(
            "These ran before you, and what they made is in place and no part of your change:{}",
            String::from_iter(commands)
        )];
        parts.extend(installed.failures().iter().map(|failure| {
            let (command, output) = (&failure.command, &failure.output);
            format!(
                "`{command}` failed, so dependencies may be missing:\n<output>\n{output}\n</output>"
            )
        }));
        if installed.recipe.is_outdated_by(paths) {
            parts
                .push("The dependencies have been edited since, so install them again.".to_owned());
        }
        parts.push(self.network.description.clone());
        parts.join("\n\n")
    }
}

impl Execution<'_> {
    /// Set-up runs when this is first asked for.
    pub(super) async fn equipment<'a>(&self, ground: &'a Ground) -> Result<&'a Equipment> {
        let equip = || async {
            let installed = self.set_up(ground).await?;
            let learned =
                installed.iter().flat_map(|it| it.result.outcome().hosts.clone()).collect();
            Ok(Equipment {
                network: self.network(Phase::Agent { learned }, &ground.config)?,
                installed,
            })
        };
        ground.equipment.get_or_try_init(equip).await
    }

    pub(super) fn network(&self, phase: Phase, config: &RepoConfig) -> Result<Network> {
        let (events, denied) = (self.log.events.clone(), self.denied_hosts.clone());
        Network::new(phase, &self.run.spec, config, &self.outlet, events, denied)
    }

    pub(super) fn backend(&self) -> Result<Arc<dyn Backend>> {
        Ok(self.means.sandboxes.get(self.backend_name()?))
    }

    pub(super) fn image(&self, config: &RepoConfig) -> Option<String> {
        config.image_for(&self.run.spec).filter(|image| self.terms.check_image(image).is_ok())
    }

    /// A repository may name an image for those who use containers, and still run without one.
    pub(super) fn check_image(&self, config: &RepoConfig) -> Result<()> {
        let checked = config.image_for(&self.run.spec).map(|image| self.terms.check_image(&image));
        let Some(Err(error)) = checked else { return Ok(()) };
        match self.backend_name()? {
            Some(BackendName::Docker | BackendName::Podman) => return Err(error),
            Some(BackendName::Namespaces) => {}
            None => self.notice(format!("{}, so none is used", error.message)),
        }
        Ok(())
    }

    fn backend_name(&self) -> Result<Option<BackendName>> {
        self.terms.sandbox(self.run.spec.sandbox.as_deref())?.map(str::parse).transpose()
    }

    /// Gives `work` a sandbox of its own. Also returns whether that passed its disk limit.
    pub(super) async fn in_sandbox<Work: Future>(
        &self,
        checkout: &Checkout,
        ground: &Ground,
        access: Access<'_>,
        work: impl FnOnce(Guest) -> Work,
    ) -> Result<(Work::Output, bool)> {
        let (sandbox, _network) = self.start_with(None, checkout, ground, Some(access)).await?;
        let done = self.unless_canceled(work(sandbox.guest().clone())).await;
        let has_exceeded = sandbox.has_exceeded();
        sandbox.stop().await;
        Ok((done?, has_exceeded))
    }

    /// For the agent. Its network lasts until the handle is dropped. One that runs no commands
    /// needs no `access`.
    pub(super) async fn start_sandbox(
        &self,
        checkout: &Checkout,
        ground: &Ground,
        access: Option<Access<'_>>,
    ) -> Result<(Sandbox, Option<AbortOnDropHandle<()>>)> {
        self.start_with(self.on_host.as_ref(), checkout, ground, access).await
    }

    async fn start_with(
        &self,
        program: Option<&OnHost>,
        checkout: &Checkout,
        ground: &Ground,
        access: Option<Access<'_>>,
    ) -> Result<(Sandbox, Option<AbortOnDropHandle<()>>)> {
        let mut env = access.map(|access| environment(&ground.config, access)).unwrap_or_default();
        let withheld = program.map(|_| Withheld::taken_from(&mut env)).unwrap_or_default();
        let sandbox = Spec {
            programs: program.map(OnHost::parts).unwrap_or_default(),
            limits: self.means.sandbox_limits,
            env,
            image: self.image(&ground.config),
            ..sandboxing::spec(checkout)?
        };
        let sandbox = self.backend()?.start(sandbox).await?;
        let Some(Access { network, .. }) = access else { return Ok((sandbox, None)) };
        let equip = async {
            withheld.give_to_commands(sandbox.guest()).await?;
            network.attach(sandbox.guest()).await
        };
        match equip.await {
            Ok(network) => Ok((sandbox, Some(network))),
            Err(error) => {
                sandbox.stop().await;
                Err(error)
            }
        }
    }
}

fn environment(config: &RepoConfig, access: Access<'_>) -> Env {
    let mut env = config.env.clone();
    if access.has_set_up {
        let installed = format!("{WORKSPACE}/.venv/bin:{HOME}/.local/bin:{USUAL_PATH}");
        let path =
            env.get("PATH").map_or(USUAL_PATH, String::as_str).replace(USUAL_PATH, &installed);
        env.insert("PATH".to_owned(), path);
        // The home and the workspace are two mounts, which no hard link can join.
        env.entry("UV_LINK_MODE".to_owned()).or_insert_with(|| "copy".to_owned());
    }
    env.extend(access.network.variables());
    env
}
