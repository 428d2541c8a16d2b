//! The part of a run in which a kept change is gated and pushed.

use std::sync::Arc;

use lockwork_core::{
    Account, Code, Error, GateOutcome, RefusedPath, RepoPath, Result, RunEvent, RunResult,
};
use lockwork_gate::{CommitMessage, Gate, Policy, Refusal, Target, WorkBranch};
use lockwork_store::Publish;
use lockwork_workspace::Diff;

use super::{Execution, Ground};
use crate::accounts::StoredVerdicts;

impl Execution<'_> {
    pub(super) async fn publish(
        &self,
        diff: &Diff,
        ground: &Ground,
        result: &mut RunResult,
    ) -> Result<()> {
        if diff.change().is_empty() {
            result.gate = GateOutcome::NoChanges;
            return Ok(());
        }
        let (store, owner, spec, id) =
            (&self.engine.store, &self.owner, &self.run.spec, self.run.id);
        // A publication does not know every copied value that the prompt may quote.
        let prompt = (spec.publishes.is_none() || spec.copy.is_empty()).then_some(&spec.prompt);
        let subjects = result.commit_subject.iter().chain(prompt);
        let subjects: Vec<_> = subjects.map(|subject| self.masker.mask(subject)).collect();
        let message =
            CommitMessage::new(subjects.iter().map(AsRef::as_ref), id, result.stopped_reason);
        let Ground { mirror, base, config, .. } = ground;
        let branch = WorkBranch::of_run(id);
        let target = Target {
            origin: self.origin.clone(),
            mirror: mirror.clone(),
            base_branch: base.branch.clone(),
            branch: branch.clone(),
        };
        let gate = Gate {
            policy: &Policy {
                allow_binary: config.allow_binary.clone(),
                admitted: self.admitted(diff),
                allow_ci: self.terms.settings.allow_workflow_changes,
            },
            reviewer: &self.model(
                &self.means.reviewer_for(spec)?,
                Account::Review,
                Arc::default(),
            )?,
            verdicts: &StoredVerdicts {
                store,
                owner,
                organization: spec.tenancy.organization_id,
                masker: &self.masker,
            },
            events: &self.log.events,
            interrupt: self.cancel,
        };
        let commit =
            gate.check(diff, &message, target).await.map_err(|refusal| record(refusal, result))?;
        (result.gate, result.findings) = (GateOutcome::Passed, commit.findings().to_vec());

        if self.cancel.is_cancelled() {
            return Err(Error::canceled());
        }
        let (branch, sha) = (branch.to_string(), commit.sha());
        store.record_publish(owner, Publish { branch: branch.clone(), sha: sha.clone() }).await?;
        commit.push(self.cancel).await?;
        (result.branch, result.head_sha) = (Some(branch.clone()), Some(sha.clone()));
        self.log.events.emit(RunEvent::Pushed { branch, sha });
        Ok(())
    }

    fn admitted(&self, diff: &Diff) -> Vec<RepoPath> {
        let names = || self.run.spec.publishes.iter().flat_map(|publication| &publication.admit);
        diff.change()
            .paths()
            .filter(|path| names().any(|name| path.is_named(name)))
            .cloned()
            .collect()
    }
}

fn record(refusal: Refusal, result: &mut RunResult) -> Error {
    let Refusal { error, findings, excludable, admissible } = refusal;
    if error.code != Code::RunCanceled {
        let listed = |paths: Vec<RepoPath>, admissible| {
            paths.into_iter().map(move |path| RefusedPath { path: path.to_string(), admissible })
        };
        (result.gate, result.findings) = (GateOutcome::Refused, findings);
        result.refused_paths = listed(excludable, false).chain(listed(admissible, true)).collect();
    }
    error
}
