//! A follow-up round: a run that starts from a pull request's branch and adds one commit to it.
//! People push there too, so the branch is looked at again before every step that depends on it.

pub(super) mod telling;

use lockwork_core::{
    Code, Error, FollowUp, FollowUpKind, GateOutcome, RepoPath, Result, RunResult, listed,
};
use lockwork_forge::{CHECK_NAME, Forge, State};
use lockwork_gate::{Landing, WorkBranch};
use lockwork_store::Publish;
use lockwork_workspace::{Change, Copied, Diff, Mirror, ObjectId};

use super::propose::CHECK_SUMMARY;
use super::{Execution, Ground};
use crate::blocking;

const MAX_PUSHES: usize = 3;
const MAX_NAMED: usize = 5;
const ASK_AGAIN: &str = "the change is kept; ask for another round, which starts from the new head";

/// The branches, as the round found them.
pub(super) struct Round {
    follows: FollowUp,
    pub branch: WorkBranch,
    pub head: ObjectId,
    base_tip: ObjectId,
    /// The newest commit of the base branch that the round's files have in their history.
    pub fork: ObjectId,
}

impl Round {
    fn is_update(&self) -> bool {
        self.follows.kind == FollowUpKind::Update
    }
}

impl Execution<'_> {
    /// `None` for a run that is no round.
    pub(super) async fn round(&self, mirror: &Mirror, base_tip: ObjectId) -> Result<Option<Round>> {
        let Some(follows) = self.run.spec.follows.clone() else { return Ok(None) };
        let branch = WorkBranch::named(&follows.branch)?;
        let head = self.head_of(&follows, mirror).await?;
        let fork = match follows.kind {
            FollowUpKind::Update => None,
            FollowUpKind::Fix | FollowUpKind::Repair => mirror.fork(base_tip, head).await,
        };
        Ok(Some(Round { follows, branch, head, base_tip, fork: fork.unwrap_or(base_tip) }))
    }

    /// What the run starts with, where `kept` is the work that it takes up. A round always has a
    /// change, if an empty one, which names its parents.
    pub(super) async fn first_change(
        &self,
        kept: Option<Change>,
        ground: &Ground,
    ) -> Result<Option<Change>> {
        let Ground { round: Some(round), mirror, .. } = ground else { return Ok(kept) };
        let change = match kept {
            Some(_) if self.earlier_commit(mirror, round.head).await?.is_some() => {
                Change::empty(round.head)
            }
            Some(kept) => kept,
            None => Change {
                merged: round.is_update().then_some(round.base_tip),
                ..Change::empty(round.head)
            },
        };
        self.on_head(change, round.head, mirror).await.map(Some)
    }

    /// Whether `change`, which the run starts with, is an update that leaves an agent nothing to do.
    pub(super) fn is_clean_update(&self, change: &Change, ground: &Ground) -> Result<bool> {
        let is_update = ground.round.as_ref().is_some_and(Round::is_update);
        let is_first = self.run.spec.continues.is_none();
        Ok(is_update && is_first && ground.mirror.unresolved(change)?.is_empty())
    }

    /// Publishes a kept change on the branch as it is now, unless it is there already.
    pub(super) async fn republish_round(
        &self,
        diff: &Diff,
        copies: &[Copied],
        (ground, round): (&Ground, &Round),
        result: &mut RunResult,
    ) -> Result<()> {
        if let Some(pushed) = self.earlier_commit(&ground.mirror, round.head).await? {
            self.notice("the branch has this change already");
            result.gate = GateOutcome::Passed;
            return self.conclude(round, pushed, result).await;
        }
        let mut moved = None;
        if diff.change().base == round.head {
            self.verify_again(diff, copies, ground, result).await?;
        } else {
            moved = Some(self.catch_up(diff, round.head, copies, ground, result).await?);
        }
        self.add_to_branch(moved.as_ref().unwrap_or(diff), copies, (ground, round), result).await
    }

    /// Gates a verified change and pushes it, again on each head that someone else gets in first.
    pub(super) async fn add_to_branch(
        &self,
        diff: &Diff,
        copies: &[Copied],
        (ground, round): (&Ground, &Round),
        result: &mut RunResult,
    ) -> Result<()> {
        let mut moved = None;
        for _ in 0..MAX_PUSHES {
            let last = moved.as_ref().unwrap_or(diff);
            if !last.change().is_empty() {
                let head = self.head_of(&round.follows, &ground.mirror).await?;
                if head != last.change().base {
                    moved = Some(self.catch_up(last, head, copies, ground, result).await?);
                }
            }
            let (diff, branch) = (moved.as_ref().unwrap_or(diff), round.branch.clone());
            let Some(commit) = self.gate(diff, ground, branch, Landing::OnHead, result).await?
            else {
                return Ok(());
            };
            // The review may have taken minutes.
            self.require_open(&round.follows).await?;
            let pushed = Publish { branch: round.branch.to_string(), sha: commit.sha() };
            self.engine.store.record_publish(&self.owner, pushed.clone()).await?;
            match commit.push(self.cancel).await {
                Ok(()) => return self.conclude(round, pushed, result).await,
                Err(error) if error.code == Code::BranchMoved => {}
                Err(error) => return Err(error),
            }
        }
        Err(Error::new(
            Code::BranchMoved,
            format!("`{}` moved before each of {MAX_PUSHES} pushes", round.branch),
            "the change is kept; publish it when the branch is at rest",
        ))
    }

    /// Keeps and verifies the change as it is on `head`.
    async fn catch_up(
        &self,
        diff: &Diff,
        head: ObjectId,
        copies: &[Copied],
        ground: &Ground,
        result: &mut RunResult,
    ) -> Result<Diff> {
        let change = self.on_head(diff.change().clone(), head, &ground.mirror).await?;
        let unresolved = ground.mirror.unresolved(&change)?;
        if !unresolved.is_empty() {
            return Err(conflicting(&unresolved));
        }
        let diff = self.keep_as_it_is(change).await?;
        self.describe(&diff, result);
        (result.gate, result.findings) = (GateOutcome::NotApplicable, Vec::new());
        self.verify_again(&diff, copies, ground, result).await.map(|()| diff)
    }

    async fn on_head(&self, change: Change, head: ObjectId, mirror: &Mirror) -> Result<Change> {
        if head != change.base {
            self.notice("the branch has moved, so the change goes onto its new head");
        }
        let merged = match change.merged {
            Some(merged) if !mirror.is_ancestor(merged, head).await => Some(merged),
            _ => None,
        };
        let mirror = mirror.clone();
        let moved = blocking(move || change.onto(&mirror, head, merged)).await?;
        moved.map_err(|paths| conflicting(&paths))
    }

    /// Fetches the branch of a pull request that is still open.
    async fn head_of(&self, follows: &FollowUp, mirror: &Mirror) -> Result<ObjectId> {
        self.require_open(follows).await?;
        let remote = self.remote().await?;
        match self.unless_canceled(mirror.refresh(&remote, Some(&follows.branch))).await? {
            Ok(head) => Ok(head.commit),
            Err(error) if error.code == Code::InvalidBaseBranch => Err(Error::new(
                Code::BranchMoved,
                format!("`{}` was deleted, and is not made again", follows.branch),
                "restore the branch and try again, or launch a new run",
            )),
            Err(error) => Err(error),
        }
    }

    async fn require_open(&self, follows: &FollowUp) -> Result<()> {
        let pull = self.unless_canceled(self.forge()?.pull(follows.number)).await?;
        let pull = pull.map_err(|failure| {
            let hint = "check that the token is valid and may read pull requests";
            let message = format!("could not read {}: {failure}", follows.url);
            Error::new(Code::RepoUnreachable, message, hint)
        })?;
        let (state, hint) = match pull.state {
            State::Draft | State::Ready => return Ok(()),
            State::Closed => ("closed", "reopen it and try again"),
            State::Merged => ("merged", "launch a new run for what is left to do"),
        };
        Err(Error::new(Code::PullRequestClosed, format!("{} was {state}", follows.url), hint))
    }

    async fn conclude(&self, round: &Round, pushed: Publish, result: &mut RunResult) -> Result<()> {
        self.report_push(pushed.clone(), result);
        result.pr_url = Some(round.follows.url.clone());
        let passing = self.forge()?.pass_check(&pushed.sha, CHECK_NAME, CHECK_SUMMARY);
        if let Some(Err(failure)) = self.cancel.run_until_cancelled(passing).await {
            self.notice(format!("the commit lacks its status: {failure}"));
        }
        Ok(())
    }

    fn forge(&self) -> Result<&dyn Forge> {
        let forge = self.destination.as_ref().map(|destination| &*destination.forge);
        forge.ok_or_else(|| Error::internal("a round delivers to no pull request"))
    }
}

fn conflicting(paths: &[RepoPath]) -> Error {
    let paths = listed(paths.iter(), MAX_NAMED);
    let message = format!("someone pushed to the branch, and the change now conflicts in {paths}");
    Error::new(Code::BranchMoved, message, ASK_AGAIN)
}
