//! Installing a repository's dependencies: once, on the base, before any agent.

use std::time::Duration;

use lockwork_core::{
    Code, Error, Result, RunEvent, SetUpReport, Verified, inert_line, listed, shortened,
};
use lockwork_guest::{Exit, Guest};
use lockwork_workspace::{Files, Found, Installation, Outcome, Recipe, SetUp, Slot};

use super::equipment::Access;
use super::script::{Purpose, shell};
use super::{Execution, Ground};
use crate::blocking;
use crate::network::Phase;
use crate::repo_config::FILE_NAME;
use crate::set_up_plan::SetUpPlan;

const WAIT_POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_NAMED: usize = 3;
const MAX_QUOTED_LINES: usize = 5;

/// A result of set-up, and how it came about.
pub(super) struct Installed {
    pub plan: SetUpPlan,
    pub recipe: Recipe,
    pub result: SetUp,
}

impl Installed {
    pub fn failures(&self) -> &[Verified] {
        &self.result.outcome().failures
    }
}

impl Execution<'_> {
    /// `None` for a repository that needs none.
    pub(super) async fn set_up(&self, ground: &Ground) -> Result<Option<Installed>> {
        let plan =
            SetUpPlan::new(&ground.config, &Files::of_commit(&ground.mirror, ground.base.commit)?);
        if plan.commands.is_empty() {
            return Ok(None);
        }
        let config = &ground.config;
        let toolchains = self.backend()?.toolchains(self.image(config).as_deref()).await?;
        let registries = self.outlet.upstream.fingerprint();
        // What an ADMIN's word let set-up fetch is not for the runs of others.
        let spec = &self.run.spec;
        let private = spec.tenancy.repo_id.map(|_| (&spec.allow_hosts, &self.outlet.registries));
        let surroundings =
            (toolchains, registries, private, &config.env, config.network_mode, plan.detected);
        let surroundings = serde_json::to_string(&surroundings).map_err(Error::internal)?;
        let recipe = Recipe::new(&plan.commands, surroundings);
        let slot = self.engine.pool().set_up_slot(
            &ground.mirror,
            &ground.base,
            &recipe,
            self.operators_hosts(),
        )?;

        let (result, cached) = match self.wait_for_turn(slot).await? {
            Err(installation) => (self.install(*installation, &plan, ground).await?, false),
            Ok(result) => (result, true),
        };
        let failures = result.outcome().failures.clone();
        if cached {
            self.log.events.emit(RunEvent::SetUpCached { commands: plan.commands.clone() });
        }
        if !failures.is_empty() {
            self.notice(format!(
                "going on without a full set-up; `setup` in {FILE_NAME} replaces the detected one"
            ));
        }
        self.report_set_up(&plan, cached, failures);
        Ok(Some(Installed { plan, recipe, result }))
    }

    /// Gives the cached result, or else the right to make it.
    async fn wait_for_turn(&self, slot: Slot) -> Result<Result<SetUp, Box<Installation>>> {
        let mut has_waited = false;
        loop {
            let slot = slot.clone();
            match blocking(move || slot.look()).await? {
                Found::Cached(result) => return Ok(Ok(result)),
                Found::Vacant(installation) => return Ok(Err(installation)),
                Found::Busy if has_waited => {}
                Found::Busy => self.notice("waiting for another run's set-up, to share it"),
            }
            has_waited = true;
            self.unless_canceled(tokio::time::sleep(WAIT_POLL_INTERVAL)).await?;
        }
    }

    async fn install(
        &self,
        mut installation: Installation,
        plan: &SetUpPlan,
        ground: &Ground,
    ) -> Result<SetUp> {
        let outcome = async {
            self.check_program(installation.checkout(), ground).await?;
            let network = self.network(Phase::SetUp, &ground.config)?;
            let access = Access { network: &network, has_set_up: true };
            let install = |guest| async move { self.run_set_up(&guest, plan).await };
            let (failures, is_too_large) =
                self.in_sandbox(installation.checkout(), ground, access, install).await?;
            if let Some(error) = failures.first().filter(|_| !plan.detected).map(failed) {
                self.report_set_up(plan, false, failures);
                return Err(error);
            }
            let was_denied = self.denied_hosts.lock().is_ok_and(|hosts| !hosts.is_empty());
            let denied_by = was_denied.then(|| self.operators_hosts());
            Ok((Outcome { hosts: network.reached(), failures, denied_by }, is_too_large))
        };
        let outcome = outcome.await;
        let (result, undone) = blocking(move || match outcome {
            Ok((outcome, is_too_large)) => {
                // With those files, the agent's sandbox would pass the limit too.
                if is_too_large {
                    installation.wipe()?;
                }
                installation.finish(outcome)
            }
            Err(error) => {
                installation.abandon();
                Err(error)
            }
        })
        .await?;
        if !undone.is_empty() {
            let names = listed(undone.iter(), MAX_NAMED);
            self.notice(format!("set-up's changes to tracked files are undone: {names}"));
        }
        Ok(result)
    }

    /// Returns the commands that failed. Detected ones do not build on each other, so all run.
    pub(super) async fn run_set_up(&self, guest: &Guest, plan: &SetUpPlan) -> Vec<Verified> {
        for tool in &plan.tools {
            let found = shell(guest, &format!("command -v {}", tool.name)).await;
            if !found.is_ok_and(|found| found.exit == Exit::Code(0)) {
                // If this fails, so does the command that needs it.
                self.run_command(guest, &tool.install, Purpose::SetUp).await;
            }
        }
        let mut failures = Vec::new();
        for command in &plan.commands {
            if failures.is_empty() || plan.detected {
                let ran = self.run_command(guest, command, Purpose::SetUp).await;
                failures.extend(Some(ran).filter(|ran| !ran.passed()));
            }
        }
        failures
    }

    /// All that can turn a denial in set-up into a download.
    fn operators_hosts(&self) -> String {
        format!("{:?} {:?}", self.run.spec.allow_hosts, self.outlet.registries)
    }

    fn report_set_up(&self, plan: &SetUpPlan, cached: bool, failures: Vec<Verified>) {
        let (commands, detected) = (plan.commands.clone(), plan.detected);
        self.set_up_report.set(SetUpReport { commands, detected, cached, failures }).ok();
    }
}

fn failed(Verified { command, output, .. }: &Verified) -> Error {
    let mut last = Vec::from_iter(output.lines().rev().take(MAX_QUOTED_LINES).map(str::trim));
    last.reverse();
    let said = if output.is_empty() { "it printed nothing".to_owned() } else { last.join(" ") };
    let (command, said) = (shortened(command.trim(), 100), shortened(&said, 400));
    Error::new(
        Code::SetupFailed,
        inert_line(&format!("the set-up `{command}` failed: {said}")),
        format!("`lockwork runs show` has its output; mend `setup` in {FILE_NAME}"),
    )
}
