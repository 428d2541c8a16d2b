//! Puts a gated commit on a new branch, or on the head of one. No commit is ever taken off a
//! branch, and no hook of the user's runs.

use std::fmt::{self, Display};
use std::path::Path;
use std::time::Duration;

use lockwork_core::{Code, Error, Result, RunId};
use lockwork_workspace::{Git, GitFailure, Mirror, ObjectId, Origin, check_branch_name};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::GatedCommit;

pub const BRANCH_PREFIX: &str = "lockwork/";
const PUSH_TIME: Duration = Duration::from_secs(600);
/// For learning what came of a push that failed, which a cancel must wait for too.
const LOOK_TIME: Duration = Duration::from_secs(30);

/// A branch under [`BRANCH_PREFIX`]. No other can be pushed to.
#[derive(Clone, Debug)]
pub struct WorkBranch(String);

impl WorkBranch {
    pub fn of_run(run: RunId) -> Self {
        Self(format!("{BRANCH_PREFIX}agent-{run}"))
    }

    pub fn named(name: &str) -> Result<Self> {
        if !name.starts_with(BRANCH_PREFIX) {
            return Err(Error::new(
                Code::InvalidRequest,
                format!("`{name}` is not one of Lockwork's own branches"),
                format!("Lockwork pushes only under {BRANCH_PREFIX}; launch a new run"),
            ));
        }
        check_branch_name(name).map(|()| Self(name.to_owned()))
    }
}

impl Display for WorkBranch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where a commit is to go.
pub struct Target {
    pub origin: Origin,
    pub mirror: Mirror,
    /// The origin's branch that the change's base came from.
    pub base_branch: Option<String>,
    pub branch: WorkBranch,
    pub landing: Landing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Landing {
    NewBranch,
    /// The branch must still stand at the commit's first parent. Else the push fails as
    /// [`Code::BranchMoved`].
    OnHead,
}

impl GatedCommit {
    pub async fn push(&self, interrupt: &CancellationToken) -> Result<()> {
        let Target { origin, branch, landing, .. } = &self.target;
        let pushed = match origin {
            Origin::Local(path) => self.write_into(path).await,
            Origin::Remote { url, .. } => {
                match interrupt.run_until_cancelled(timeout(PUSH_TIME, self.send_to(url))).await {
                    Some(Ok(sent)) => sent,
                    Some(Err(_)) => {
                        Err(self.failed(GitFailure::Failed("no answer in ten minutes".into())))
                    }
                    None => Err(Error::canceled()),
                }
            }
        };
        // The answer can be lost after the branch was written.
        match (pushed, landing) {
            (Err(error), Landing::OnHead) => timeout(LOOK_TIME, self.outcome_by_head())
                .await
                .ok()
                .flatten()
                .unwrap_or(Err(error)),
            (Err(_), _) if origin.has_branch_at(&branch.0, &self.sha()).await => Ok(()),
            (pushed, _) => pushed,
        }
    }

    /// `None` where the branch is as it was, or cannot be seen.
    async fn outcome_by_head(&self) -> Option<Result<()>> {
        let Target { origin, mirror, branch, .. } = &self.target;
        match mirror.refresh(origin, Some(&branch.0)).await {
            Ok(head) if head.commit == self.commit.parent() => None,
            Ok(head) if mirror.is_ancestor(self.commit.id(), head.commit).await => Some(Ok(())),
            Err(error) if error.code != Code::InvalidBaseBranch => None,
            _ => {
                let message = format!("`{branch}` moved before the push");
                Some(Err(Error::new(Code::BranchMoved, message, "publish the kept change again")))
            }
        }
    }

    /// Where the branch must stand at the moment of the push. Empty if it must not exist.
    fn expected_head(&self) -> String {
        match self.target.landing {
            Landing::NewBranch => String::new(),
            Landing::OnHead => self.commit.parent().to_string(),
        }
    }

    /// The parents that the branch does not have yet. If one was rewritten away, to purge a secret
    /// say, the push would bring it back.
    fn parents_from_base(&self) -> impl Iterator<Item = ObjectId> {
        let first = (self.target.landing == Landing::NewBranch).then(|| self.commit.parent());
        first.into_iter().chain(self.commit.merged())
    }

    /// Two plumbing commands do what a push would, at a fraction of its cost.
    async fn write_into(&self, repository: &Path) -> Result<()> {
        let (has_parents, unpacked) =
            tokio::join!(self.are_parents_in(repository), self.unpack(Git::at(repository)));
        unpacked?;
        if !has_parents {
            return Err(self.base_is_gone());
        }
        Git::at(repository)
            .args(["update-ref", "-m", "lockwork: deliver"])
            .args([self.full_name(), self.sha(), self.expected_head()])
            .run()
            .await
            .map(drop)
            .map_err(|failure| self.failed(failure))
    }

    async fn are_parents_in(&self, repository: &Path) -> bool {
        let parents = Vec::from_iter(self.parents_from_base().map(|parent| parent.to_string()));
        let is_reached_from = async |tips: &[&str]| {
            let beyond =
                Git::at(repository).args(["rev-list", "-1"]).args(&parents).args(["--not"]);
            beyond.args(tips).args(["--"]).run().await.is_ok_and(|commits| commits.is_empty())
        };
        is_reached_from(&["HEAD"]).await
            || is_reached_from(&["--branches", "--remotes", "--tags"]).await
    }

    async fn send_to(&self, url: &str) -> Result<()> {
        let Target { origin, mirror, base_branch, .. } = &self.target;
        // As for a local repository; here only the base branch is known.
        for parent in self.parents_from_base() {
            match mirror.refresh(origin, base_branch.as_deref()).await {
                Ok(base) if mirror.is_ancestor(parent, base.commit).await => {}
                Err(error) if error.code != Code::InvalidBaseBranch => return Err(error),
                _ => return Err(self.base_is_gone()),
            }
        }
        let objects = mirror.quarantine()?;
        let quarantined = |git: Git| git.bare().env("GIT_OBJECT_DIRECTORY", objects.path());
        self.unpack(quarantined(Git::at(mirror.path()))).await?;
        // Despite its name it forces nothing, since the lease is on the commit's own parent. A plain
        // push would also go onto a branch that was rewound or deleted, and bring all of it back.
        let lease = format!("--force-with-lease={}:{}", self.full_name(), self.expected_head());
        let push = quarantined(origin.transport(mirror.path()))
            .args(["push", "--quiet", "--no-follow-tags", "--no-recurse-submodules", &lease])
            .args(["--", url, &format!("{}:{}", self.sha(), self.full_name())]);
        push.run().await.map(drop).map_err(|failure| self.failed(failure))
    }

    async fn unpack(&self, git: Git) -> Result<()> {
        let unpacked = git.args(["unpack-objects", "-q"]).run_with(self.commit.pack()).await;
        unpacked.map(drop).map_err(|failure| self.failed(failure))
    }

    fn full_name(&self) -> String {
        format!("refs/heads/{}", self.target.branch)
    }

    fn failed(&self, failure: GitFailure) -> Error {
        let doing = format!("push to {}", self.target.origin);
        let hint = "check that your git credentials may write branches there";
        failure.into_error(Code::PushFailed, &doing, hint)
    }

    fn base_is_gone(&self) -> Error {
        Error::new(
            Code::AgentRunBaseMismatch,
            format!("the commit that the run started from is no longer on {}", self.target.origin),
            "take the kept change with `lockwork runs apply`, or run again",
        )
    }
}
