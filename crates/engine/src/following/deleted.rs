//! A pull request or an issue that the forge no longer has.

use jiff::Timestamp;
use lockwork_forge::{Failure, Thread};
use lockwork_store::{MergeOutcome, PullState};

use super::lineage::Lineage;
use super::trouble::Trouble;
use super::watch::Watch;

impl Watch {
    /// A forge answers alike where the repository has moved or is closed to the token. That can be
    /// mended, so nothing is given up for it.
    pub(super) async fn is_deleted(&self, thread: Thread) -> Result<bool, Trouble> {
        let forge = self.forge().await?;
        let failure = match thread {
            Thread::Pull(number) => forge.pull(number).await.err(),
            Thread::Issue(number) => forge.issue(number).await.err(),
        };
        Ok(failure.is_some_and(|it| it.is_gone())
            && matches!(forge.check().await, Ok(()) | Err(Failure::Archived | Failure::ReadOnly)))
    }

    /// An open pull request counts as closed.
    pub(super) async fn give_up(&self, thread: Thread) -> Result<(), Trouble> {
        let (engine, topic) = (self.engine(), self.topic(thread));
        if let Some(mut pull) = engine.store.pull_request(&topic).await? {
            let history = engine.store.history(&topic).await?;
            let cost = Lineage::read(engine, &pull, &history).await?.cost;
            (pull.rounds, pull.cost_usd) = (history.runs.len(), cost);
            if pull.state == PullState::Open {
                (pull.state, pull.outcome) = (PullState::Closed, Some(MergeOutcome::Closed));
                pull.closed_at = Some(Timestamp::now());
            }
            engine.store.update_pull_request(pull).await?;
        }
        self.drop_answers(thread).await
    }
}
