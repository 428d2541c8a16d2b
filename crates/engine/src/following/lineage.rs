//! Which commits of a pull request are Lockwork's, and what they cost.

use std::collections::HashMap;

use lockwork_core::{Result, Run, Usd};
use lockwork_store::{History, PullRequest};

use crate::Engine;

pub(super) struct Lineage {
    /// The run that opened it.
    pub first: Run,
    pub cost: Usd,
    /// Each commit that a run set out to push, with the head that a round added it to.
    pushes: HashMap<String, Option<String>>,
}

impl Lineage {
    pub async fn read(engine: &Engine, pull: &PullRequest, history: &History) -> Result<Self> {
        let first = engine.store.run(pull.run_id).await?;
        let rounds = || history.runs.iter().map(|(run, _)| run);
        let mut pushes = HashMap::new();
        for run in [&first].into_iter().chain(rounds()) {
            let before = run.spec.follows.as_ref().and(run.result.as_ref());
            let before = before.and_then(|result| result.base_sha.clone());
            pushes.extend(engine.store.publish(run.id).await?.map(|it| (it.sha, before)));
        }
        let cost = engine.cost_so_far(&first).await?;
        let cost = rounds().fold(cost, |sum, run| sum + run.usage.cost_usd);
        Ok(Self { first, cost, pushes })
    }

    pub fn is_ours(&self, commit: &str) -> bool {
        self.pushes.contains_key(commit)
    }

    /// Whether no person's commit lies between the base and `head`.
    pub fn is_all_ours(&self, head: &str) -> bool {
        let before = |commit: &&str| self.pushes.get(*commit)?.as_deref();
        std::iter::successors(Some(head), before)
            .take(self.pushes.len() + 1)
            .all(|it| self.is_ours(it))
    }
}
