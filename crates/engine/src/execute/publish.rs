//! The part of a run in which a kept change is gated and pushed.

use std::sync::Arc;

use lockwork_core::{
    Account, Code, Error, GateOutcome, RefusedPath, RepoPath, Result, RunEvent, RunResult,
};
use lockwork_forge::harmless_subject;
use lockwork_gate::{
    CommitMessage, Gate, GatedCommit, Landing, Policy, Refusal, Target, WorkBranch,
};
use lockwork_store::Publish;
use lockwork_workspace::Diff;

use super::round::telling;
use super::{Execution, Ground};
use crate::accounts::StoredVerdicts;

impl Execution<'_> {
    pub(super) async fn publish(
        &self,
        diff: &Diff,
        ground: &Ground,
        result: &mut RunResult,
    ) -> Result<()> {
        let (store, owner, branch) =
            (&self.engine.store, &self.owner, WorkBranch::of_run(self.run.id));
        let gated = self.gate(diff, ground, branch.clone(), Landing::NewBranch, result).await?;
        let Some(commit) = gated else { return Ok(()) };
        let earlier = self.earlier_branch().await?;
        let pushed =
            earlier.clone().unwrap_or(Publish { branch: branch.to_string(), sha: commit.sha() });
        store.record_publish(owner, pushed.clone()).await?;
        if earlier.is_none() {
            commit.push(self.cancel).await?;
        }
        self.report_push(pushed, result);
        self.propose(ground, result).await
    }

    pub(super) fn report_push(&self, Publish { branch, sha }: Publish, result: &mut RunResult) {
        (result.branch, result.head_sha) = (Some(branch.clone()), Some(sha.clone()));
        self.log.events.emit(RunEvent::Pushed { branch, sha });
    }

    /// `None` if there is nothing to commit.
    pub(super) async fn gate(
        &self,
        diff: &Diff,
        ground: &Ground,
        branch: WorkBranch,
        landing: Landing,
        result: &mut RunResult,
    ) -> Result<Option<GatedCommit>> {
        if diff.change().is_empty() {
            result.gate = GateOutcome::NoChanges;
            return Ok(None);
        }
        let (store, owner, spec) = (&self.engine.store, &self.owner, &self.run.spec);
        let message = ground.byline.added_to(self.commit_message(result));
        let Ground { mirror, target_branch, config, .. } = ground;
        let target = Target {
            origin: self.remote().await?,
            mirror: mirror.clone(),
            base_branch: target_branch.clone(),
            branch,
            landing,
        };
        let gate = Gate {
            policy: &Policy {
                allow_binary: config.allow_binary.clone(),
                admitted: self.admitted(diff),
                allow_ci: self.terms.settings.allow_workflow_changes,
            },
            authorship: &ground.byline.authorship,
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
        Ok(Some(commit))
    }

    pub(super) fn commit_message(&self, result: &RunResult) -> CommitMessage {
        let plain = telling::subject(&self.run.spec);
        let subjects =
            result.commit_subject.iter().chain(plain.as_ref().or(self.quotable_prompt()));
        let subjects = Vec::from_iter(subjects.map(|subject| self.masker.mask(subject)));
        let subjects = subjects.iter().map(AsRef::as_ref);
        let message = CommitMessage::new(subjects, self.run.id, result.stopped_reason);
        if self.destination.is_some() { message.reworded(harmless_subject) } else { message }
    }

    /// A publication does not know every copied value that the prompt may quote.
    pub(super) fn quotable_prompt(&self) -> Option<&String> {
        let spec = &self.run.spec;
        (spec.publishes.is_none() || spec.copy.is_empty()).then_some(&spec.prompt)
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
    if !matches!(error.code, Code::RunCanceled | Code::SigningFailed) {
        let listed = |paths: Vec<RepoPath>, admissible| {
            paths.into_iter().map(move |path| RefusedPath { path: path.to_string(), admissible })
        };
        (result.gate, result.findings) = (GateOutcome::Refused, findings);
        result.refused_paths = listed(excludable, false).chain(listed(admissible, true)).collect();
    }
    error
}
