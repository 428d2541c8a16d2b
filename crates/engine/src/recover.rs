//! Closes the runs whose owner died, keeping what they had done.

use lockwork_core::{
    Code, Deliver, Error, GateOutcome, Result, RunId, RunResult, RunSpec, RunStatus,
};
use lockwork_sandbox::Spec;
use lockwork_scan::Masker;
use lockwork_store::{Owner, Publish};
use lockwork_workspace::{Checkout, Diff, SideWork};

use crate::destination::with_any_token;
use crate::repo_config::RepoConfig;
use crate::{Engine, Launched, blocking, keep, sandboxing};

impl Engine {
    pub(crate) async fn recover(&self, suspects: &[RunId]) -> Result<()> {
        for &run in suspects.iter().filter(|run| !self.live.has(**run)) {
            let Some(_lock) = self.home.lock(run)? else { continue };
            if self.store.is_adoptable(run).await? {
                continue;
            }
            // A run that cannot be closed now, on a full disk say, must not stop every command.
            self.close_dead(run).await.ok();
        }
        Ok(())
    }

    /// For a server, now and then: closes dead runs, and takes up the queued ones that a stopped
    /// server left.
    pub async fn sweep(&self) -> Result<Vec<Launched>> {
        let mut others = self.store.unfinished().await?;
        others.retain(|run| !self.live.has(*run));
        self.recover(&others).await?;
        let mut adopted = Vec::new();
        for run in others {
            if let Some(lock) = self.home.lock(run)?
                && self.store.is_adoptable(run).await?
            {
                adopted.push(self.launched(run, lock, None).await?);
            }
        }
        Ok(adopted)
    }

    async fn close_dead(&self, run: RunId) -> Result<()> {
        let Some(owner) = self.store.claim(run).await? else { return Ok(()) };
        let mut result = RunResult::default();
        if owner.is_first() && self.store.is_cancel_asked(run).await? {
            return self
                .store
                .finish(&owner, RunStatus::Canceled, Some(Error::canceled()), result)
                .await;
        }
        tracing::warn!(%run, "closing a run whose process died");
        let error = match self.salvage(&owner, &mut result).await {
            Ok(()) => Error::new(
                Code::RunOwnerLost,
                "the process that ran it died",
                match result.base_sha {
                    Some(_) => "what it had done is kept; apply or continue that, or run it again",
                    None => "run it again",
                },
            ),
            Err(error) if error.code == Code::DiskFull => return Err(error),
            Err(error) => error,
        };
        self.store.finish(&owner, RunStatus::Failed, Some(error), result).await?;
        self.note_end(&self.store.run(run).await?, None).await
    }

    /// The run may have died between a `git stash` and its `pop`.
    async fn rescue_side_work(&self, spec: &RunSpec, checkout: &Checkout) -> Option<Vec<SideWork>> {
        let backend = (self.bare_sandboxes)(&self.home)
            .ok()?
            .get(spec.sandbox.as_deref().and_then(|name| name.parse().ok()));
        let config = match spec.follows {
            // Its checkout is of the work branch, whose settings are not trusted.
            Some(_) => RepoConfig::default(),
            None => RepoConfig::of(spec, checkout.mirror(), checkout.base()).unwrap_or_default(),
        };
        let terms = self.directory().await.ok()?.terms(&spec.tenancy);
        let image = config.image_for(spec).filter(|image| terms.check_image(image).is_ok());
        let sandbox = Spec { image, ..sandboxing::spec(checkout).ok()? };
        sandboxing::stop(backend.start(sandbox).await.ok()?, checkout).await
    }

    async fn salvage(&self, owner: &Owner, result: &mut RunResult) -> Result<()> {
        let run = owner.run();
        let spec = self.store.run(run).await?.spec;
        let (pool, mut diff) = (self.pool(), self.change(run).await?.map(Diff::new));
        if let Some(checkout) = blocking(move || pool.reclaim(run)).await? {
            let stored = diff.as_ref().map(|diff| diff.change().side_work.clone());
            let side_work =
                self.rescue_side_work(&spec, &checkout).await.or(stored).unwrap_or_default();
            let earlier = diff.as_ref().map(|diff| keep::Earlier { diff, was_cut_short: true });
            let (captured, checkout) = self.keep(owner, checkout, side_work, earlier).await?;
            checkout.release().await?;
            diff = Some(captured);
        }
        if let Some(diff) = diff {
            keep::describe(&diff, &Masker::new(&diff.change().withheld), result);
        }
        if let Some(Publish { branch, sha }) = self.store.publish(run).await? {
            result.gate = GateOutcome::Passed;
            let mut origin = self.origin_of(&*self.directory().await?, &spec, None)?;
            if spec.deliver == Deliver::DraftPr {
                origin = origin.cloned_from().await.unwrap_or(origin);
            }
            let origin = with_any_token(origin, &self.forges).await;
            if origin.has_branch_at(&branch, &sha).await {
                (result.branch, result.head_sha) = (Some(branch), Some(sha));
                result.pr_url = spec.follows.map(|follows| follows.url);
            }
        }
        Ok(())
    }
}
