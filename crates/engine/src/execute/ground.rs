//! Fetching a run's base, and reading its settings within the platform's bounds.

use lockwork_broker::HostRule;
use lockwork_core::{Error, Result, RunEvent, listed};
use lockwork_workspace::{Base, Mirror};
use tokio::sync::OnceCell;

use super::Execution;
use super::byline::Byline;
use super::equipment::Equipment;
use crate::repo_config::RepoConfig;

/// The repository, as a run finds it.
pub(super) struct Ground {
    pub mirror: Mirror,
    pub base: Base,
    /// The branch that a delivery is meant for.
    pub target_branch: Option<String>,
    pub config: RepoConfig,
    pub byline: Byline,
    pub equipment: OnceCell<Equipment>,
}

impl Execution<'_> {
    pub(super) async fn ground(&self) -> Result<Ground> {
        let (spec, mirrors) = (&self.run.spec, self.engine.home.mirrors());
        let commit =
            spec.base_commit.as_deref().map(str::parse).transpose().map_err(Error::internal)?;
        let update = Mirror::update(
            &mirrors,
            spec.tenancy.repo_id,
            &self.origin,
            spec.base_branch.as_deref(),
            commit,
        );
        let (updated, signer) =
            self.unless_canceled(async { tokio::join!(update, self.signer()) }).await?;
        let ((mirror, base), signer) = (updated?, signer?);
        let target_branch = self.unless_canceled(self.target_branch(&mirror, &base)).await??;
        let mut config = RepoConfig::of(spec, &mirror, base.commit)?;
        self.check_image(&config)?;
        let (base_branch, base_sha) = (base.branch.clone(), base.commit.to_string());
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
        Ok(Ground { mirror, base, target_branch, config, byline, equipment: OnceCell::new() })
    }
}
