//! What earlier tries pushed of a change, so that publishing it again adds nothing.

use std::collections::BTreeSet;

use lockwork_core::{Deliver, Reach, Result, Run, RunId};
use lockwork_store::Publish;
use lockwork_workspace::{Mirror, ObjectId};

use super::Execution;

impl Execution<'_> {
    /// The branch that an earlier try at a pull request pushed this very change to, if it is there.
    pub(super) async fn earlier_branch(&self) -> Result<Option<Publish>> {
        let Some(destination) = &self.destination else { return Ok(None) };
        for pushed in self.pushes_of(self.run.id).await? {
            if destination.renewed_remote().await?.has_branch(&pushed.branch).await? {
                return Ok(Some(pushed));
            }
        }
        Ok(None)
    }

    /// The commit in `head`'s history that was made of the change that this run takes up.
    pub(super) async fn earlier_commit(
        &self,
        mirror: &Mirror,
        head: ObjectId,
    ) -> Result<Option<Publish>> {
        for pushed in self.pushes_of(self.run.spec.continues.unwrap_or(self.run.id)).await? {
            if let Ok(commit) = pushed.sha.parse()
                && mirror.is_ancestor(commit, head).await
            {
                return Ok(Some(pushed));
            }
        }
        Ok(None)
    }

    /// Every intent to push what `run` kept. Any of them may have failed.
    async fn pushes_of(&self, run: RunId) -> Result<Vec<Publish>> {
        let request = self.run.work_request_id.to_string();
        let runs = self.engine.attempts(&request, Reach::Everything).await?;
        let run = self.engine.store.run(run).await?;
        let own = content(&run, &runs);
        let is_akin = |it: &&Run| it.spec.deliver == Deliver::DraftPr && content(it, &runs) == own;
        let mut pushes = Vec::new();
        for run in runs.iter().filter(is_akin) {
            pushes.extend(self.engine.store.publish(run.id).await?);
        }
        Ok(pushes)
    }
}

/// The run whose agent made the change, and all that publications have left out of it since.
fn content<'a>(mut run: &'a Run, runs: &'a [Run]) -> (RunId, BTreeSet<&'a String>) {
    let mut excluded = BTreeSet::new();
    while let Some(publication) = &run.spec.publishes {
        excluded.extend(&publication.exclude);
        let Some(source) = runs.iter().find(|it| it.id == publication.run) else {
            return (publication.run, excluded);
        };
        run = source;
    }
    (run.id, excluded)
}
