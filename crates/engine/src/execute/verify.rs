//! Runs the repository's own checks on exactly the captured change: in another checkout and a new
//! sandbox, which nothing that the agent left aside can reach.

use std::sync::Arc;

use lockwork_core::{Code, Error, Result, RunResult, Verification};
use lockwork_guest::Guest;
use lockwork_workspace::{Change, Copied, Diff, Files, Start};

use super::equipment::Access;
use super::script::Purpose;
use super::{Execution, Ground};
use crate::blocking;
use crate::repo_config::Verify;
use crate::set_up_plan::SetUpPlan;

impl Execution<'_> {
    /// `None` where there is nothing to run, or nothing whole to run it on.
    pub(super) async fn verify(
        &self,
        change: &Change,
        copies: &[Copied],
        ground: &Ground,
    ) -> Result<Option<Verification>> {
        let is_bare = change.files.is_empty() && change.merged.is_none();
        if ground.config.verify.commands.is_empty() || is_bare {
            return Ok(None);
        }
        change.check_complete()?;
        let equipment = self.equipment(ground).await?;
        let files = Files::of_commit(&ground.mirror, ground.mirror.beneath(change)?)?.after(change);
        let off_base = ground.mirror.paths_between(ground.base.commit, change)?;
        let again = Some(SetUpPlan::new(&ground.config, &files))
            .filter(|plan| equipment.is_outdated(plan, &off_base));
        let start = Arc::new(Start {
            change: Some(change.clone()),
            copies: copies.to_vec(),
            secrets: Vec::new(),
            // A repository's own script may not bear being run over its result.
            set_up: equipment.set_up().filter(|_| again.as_ref().is_none_or(|plan| plan.detected)),
        });
        let (pool, mirror, base) =
            (self.engine.pool(), ground.mirror.clone(), ground.under(Some(change)));
        let first = start.clone();
        let mut checkout = blocking(move || pool.borrow(&mirror, &base, &first)).await?;
        let access = equipment.access();
        let access = Access { has_set_up: access.has_set_up || again.is_some(), ..access };

        let mut failure = Ok(None);
        if let Some(plan) = again {
            let install = |guest| async move { self.run_set_up(&guest, &plan).await };
            let failures = self.in_sandbox(&checkout, ground, access, install).await;
            // One that failed on the base, or never ran there, says nothing about the change.
            let worked = equipment.installed.as_ref().is_some_and(|it| it.failures().is_empty());
            failure = failures.map(|(failures, _)| failures.into_iter().next().filter(|_| worked));
            // Else it could mend a lock file that is delivered unmended.
            checkout = blocking(move || checkout.undo_edits(&start).map(|()| checkout)).await?;
        }
        let verified = match failure {
            Ok(None) => {
                let check = |guest| async move { self.check(&guest, &ground.config.verify).await };
                self.in_sandbox(&checkout, ground, access, check)
                    .await
                    .map(|(verified, _)| verified)
            }
            failure => {
                failure.map(|it| Verification { passed: false, commands: Vec::from_iter(it) })
            }
        };
        blocking(|| {
            checkout.give_back();
            verified.map(Some)
        })
        .await
    }

    /// For a change that is no longer quite what was verified, and that no agent will mend.
    pub(super) async fn verify_again(
        &self,
        diff: &Diff,
        copies: &[Copied],
        ground: &Ground,
        result: &mut RunResult,
    ) -> Result<()> {
        ground.mirror.check_resolved(diff.change())?;
        result.verification = self.verify(diff.change(), copies, ground).await?;
        require(&ground.config.verify, result)
    }

    async fn check(&self, guest: &Guest, verify: &Verify) -> Verification {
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
