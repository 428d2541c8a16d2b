//! Runs the repository's own checks on exactly the captured change: in another checkout and a new
//! sandbox, which nothing that the agent left aside can reach.

use lockwork_core::{Code, Error, Result, RunResult, Verification};
use lockwork_guest::Guest;
use lockwork_workspace::{Change, Copied, Start};

use super::script::Purpose;
use super::set_up::Installed;
use super::{Execution, Ground};
use crate::blocking;
use crate::repo_config::Verify;

impl Execution<'_> {
    /// `None` where there is nothing to run, or nothing whole to run it on.
    pub(super) async fn verify(
        &self,
        change: &Change,
        copies: &[Copied],
        ground: &Ground,
    ) -> Result<Option<Verification>> {
        if ground.config.verify.commands.is_empty() || change.files.is_empty() {
            return Ok(None);
        }
        change.check_complete()?;
        let equipment = self.equipment(ground).await?;
        let outdated = equipment.installed.as_ref().filter(|it| it.recipe.is_outdated_by(change));
        let start = Start {
            change: Some(change.clone()),
            copies: copies.to_vec(),
            secrets: Vec::new(),
            // A repository's own script may not bear being run over its result.
            set_up: equipment.set_up().filter(|_| outdated.is_none_or(|it| it.plan.detected)),
        };
        let (pool, mirror, base) = (self.engine.pool(), ground.mirror.clone(), ground.base.clone());
        let checkout = blocking(move || pool.borrow(&mirror, &base, &start)).await?;
        let verified = async {
            let (sandbox, _network) =
                self.start_sandbox(&checkout, ground, Some(equipment.access())).await?;
            let checks = self.check(sandbox.guest(), outdated, &ground.config.verify);
            let verified = self.cancel.run_until_cancelled(checks).await;
            sandbox.stop().await;
            verified.ok_or_else(Error::canceled)
        };
        let verified = verified.await;
        blocking(|| {
            checkout.give_back();
            verified.map(Some)
        })
        .await
    }

    async fn check(
        &self,
        guest: &Guest,
        outdated: Option<&Installed>,
        verify: &Verify,
    ) -> Verification {
        if let Some(installed) = outdated {
            let mut failures = self.run_set_up(guest, &installed.plan).await.into_iter();
            let failed_before =
                |command: &str| installed.failures().iter().any(|it| it.command == command);
            if let Some(failure) = failures.find(|failure| !failed_before(&failure.command)) {
                return Verification { passed: false, commands: vec![failure] };
            }
        }
        let mut commands = Vec::new();
        for command in &verify.commands {
            commands.push(self.run_command(guest, command, Purpose::Verify).await);
            if commands.last().is_some_and(|last| !last.passed()) {
                return Verification { passed: false, commands };
            }
        }
        Verification { passed: true, commands }
    }
}

pub(super) fn require(verify: &Verify, result: &RunResult) -> Result<()> {
    let failure = result.verification.as_ref().and_then(Verification::failure);
    let Some(failure) = failure.filter(|_| verify.required) else { return Ok(()) };
    Err(Error::new(
        Code::VerificationFailed,
        format!("`{}` failed on the change, and is required", failure.command),
        "`lockwork runs show` has its output; continue the run, or apply the change and mend it",
    ))
}
