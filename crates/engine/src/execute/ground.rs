//! Fetching a run's base, and reading its settings within the platform's bounds.

use lockwork_broker::HostRule;
use lockwork_core::{Code, Error, Result, RunEvent, listed};
use lockwork_workspace::{Base, Change, Files, Mirror, ObjectId};
use tokio::sync::OnceCell;

use super::Execution;
use super::byline::Byline;
use super::equipment::Equipment;
use super::round::Round;
use crate::repo_config::{FILE_NAME, RepoConfig};

/// The repository, as a run finds it.
pub(super) struct Ground {
    pub mirror: Mirror,
    /// Always a commit of the base branch, so set-up may run on it.
    pub base: Base,
    pub round: Option<Round>,
    /// The branch that a delivery is meant for.
    pub target_branch: Option<String>,
    pub config: RepoConfig,
    pub byline: Byline,
    pub equipment: OnceCell<Equipment>,
}

impl Ground {
    /// What a checkout holds before `change` is written into it.
    pub fn under(&self, change: Option<&Change>) -> Base {
        match self.round.as_ref().zip(change) {
            Some((round, change)) => {
                Base { branch: Some(round.branch.to_string()), commit: change.base }
            }
            None => self.base.clone(),
        }
    }
}

impl Execution<'_> {
    pub(super) async fn ground(&self) -> Result<Ground> {
        let (spec, mirrors) = (&self.run.spec, self.engine.home.mirrors());
        // A round's would be a commit of the work branch, which has no say in settings or set-up.
        let commit = spec.base_commit.as_deref().filter(|_| spec.follows.is_none());
        let commit = commit.map(str::parse).transpose().map_err(Error::internal)?;
        let update = Mirror::update(
            &mirrors,
            spec.tenancy.repo_id,
            &self.origin,
            spec.base_branch.as_deref(),
            commit,
        );
        let (updated, signer) =
            self.unless_canceled(async { tokio::join!(update, self.signer()) }).await?;
        let ((mirror, mut base), signer) = (updated?, signer?);
        let target_branch = self.unless_canceled(self.target_branch(&mirror, &base)).await??;
        let mut config = RepoConfig::of(spec, &mirror, base.commit)?;
        self.check_image(&config)?;
        let round = self.round(&mirror, base.commit).await?;
        let (mut base_branch, mut base_sha) = (base.branch.clone(), base.commit.to_string());
        if let Some(round) = &round {
            (base_branch, base_sha) = (Some(round.branch.to_string()), round.head.to_string());
            // Its lock files are the branch's own, and the first run has left its set-up cached.
            if settings_at(&mirror, round.fork)? == settings_at(&mirror, base.commit)? {
                base.commit = round.fork;
            }
        }
        self.log.events.emit(RunEvent::WorkspaceReady { base_branch, base_sha });
        if config.narrow_network(self.terms.settings.max_network_mode) {
            self.notice(format!(
                "this platform limits the network mode to {}",
                config.network_mode
            ));
        }
        let is_barred = |host: &mut HostRule| self.terms.check_host(&host.to_string()).is_err();
        let barred = Vec::from_iter(config.allowed_hosts.extract_if(.., is_barred));
        if !barred.is_empty() {
            self.notice(format!("this platform does not allow {}", listed(barred.iter(), 3)));
        }
        let byline = self.byline(signer, config.pull_request.sign_off);
        let byline = self.unless_canceled(byline).await??;
        Ok(Ground {
            mirror,
            base,
            round,
            target_branch,
            config,
            byline,
            equipment: OnceCell::new(),
        })
    }

    /// The branch that the change is meant for. A forge or a base that would stop a pull request
    /// shows here, before anything is spent.
    async fn target_branch(&self, mirror: &Mirror, base: &Base) -> Result<Option<String>> {
        let Some(destination) = &self.destination else { return Ok(base.branch.clone()) };
        let remote = &destination.remote;
        destination.check().await?;
        let tip = mirror.refresh(remote, base.branch.as_deref()).await?;
        if mirror.is_ancestor(base.commit, tip.commit).await {
            return Ok(tip.branch);
        }
        let branch = tip.branch.unwrap_or_default();
        Err(Error::new(
            Code::InvalidBaseBranch,
            format!("the run would start from commits that are not on `{branch}` of {remote}"),
            "push them first, or the pull request would carry them unchecked",
        ))
    }
}

fn settings_at(mirror: &Mirror, commit: ObjectId) -> Result<Option<Vec<u8>>> {
    Files::of_commit(mirror, commit)?.read(FILE_NAME)
}
