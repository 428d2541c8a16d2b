//! The checks, in order. Each fails closed.

use lockwork_core::{Code, Error, Events, Finding, RunEvent};
use lockwork_model::Model;
use lockwork_workspace::{Authorship, Commit, Diff};
use tokio_util::sync::CancellationToken;

use crate::verdicts::{Memory, Verdict, Verdicts};
use crate::{CommitMessage, Inspection, Policy, Refusal, Target, review};

pub struct Gate<'a> {
    pub policy: &'a Policy,
    pub authorship: &'a Authorship,
    pub reviewer: &'a Model,
    pub verdicts: &'a dyn Verdicts,
    pub events: &'a Events,
    pub interrupt: &'a CancellationToken,
}

/// A commit that passed every check. Nothing else can be pushed, and only [`Gate::check`] makes one.
pub struct GatedCommit {
    pub(crate) commit: Commit,
    pub(crate) target: Target,
    findings: Vec<Finding>,
}

impl GatedCommit {
    pub fn sha(&self) -> String {
        self.commit.id().to_string()
    }

    /// What the gate noticed and let through.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }
}

impl Gate<'_> {
    pub async fn check(
        &self,
        diff: &Diff,
        message: &CommitMessage,
        target: Target,
    ) -> Result<GatedCommit, Refusal> {
        diff.change().check_complete()?;
        target.mirror.check_resolved(diff.change())?;

        // Before the review, so that the reviewer is never sent a new secret.
        let inspection = Inspection::new(self.policy, diff);
        let refusal = inspection.refusal();
        let violations = refusal.as_ref().map(|refusal| refusal.findings.clone());
        self.events.emit(RunEvent::PushPolicy { violations: violations.unwrap_or_default() });
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
        let patch = inspection.text_for_review()?;

        let mut findings = inspection.advice();
        self.events.emit(RunEvent::CodeScan { findings: findings.clone() });
        findings.extend(inspection.admissions());

        // Signed before the review, so that the commit that is judged is the one that is pushed.
        let message = message.admitting(&inspection.admitted());
        let commit = Commit::new(&target.mirror, diff.change(), &message, self.authorship);
        let commit = self.interrupt.run_until_cancelled(commit).await;
        let commit = commit.ok_or_else(Error::canceled)??;

        let memory = Memory::new(self.verdicts, target.mirror.name(), diff.change());
        let verdict = match self.verdict(&memory, &patch).await {
            Ok(verdict) => verdict,
            Err(error) => return Err(Refusal { findings, ..error.into() }),
        };
        self.events.emit(RunEvent::Review { findings: verdict.findings.clone() });
        findings.extend(verdict.findings);
        findings.sort_by_key(|finding| finding.severity);
        if let Some(refusal) = Refusal::for_critical(
            &findings,
            Code::SecurityGateFailure,
            "the security review found a critical issue",
            "read the finding and the kept change; it stands for as long as that file's content does",
        ) {
            return Err(Refusal { excludable: verdict.condemned, ..refusal });
        }

        Ok(GatedCommit { commit, target, findings })
    }

    async fn verdict(&self, memory: &Memory<'_>, patch: &str) -> Result<Verdict, Error> {
        // A clean merge holds nothing that is not on the destination already.
        if patch.is_empty() {
            return Ok(Verdict { findings: Vec::new(), condemned: Vec::new() });
        }
        if let Some(verdict) = memory.recall().await? {
            let text = "this content was reviewed before, and that verdict stands".to_owned();
            self.events.emit(RunEvent::Notice { text });
            return Ok(verdict);
        }
        memory.record(review::review(self.reviewer, patch, self.interrupt).await?).await
    }
}
