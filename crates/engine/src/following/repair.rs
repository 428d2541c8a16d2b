//! Whether a failed check starts a round.

use lockwork_core::{FollowUpKind, Run};
use lockwork_forge::{Check, CheckState, Notice};
use lockwork_store::Errand;

use super::asks::{Writers, of_people};
use super::brief;
use super::errand::Order;
use super::pull::Scene;
use super::round::Base;
use super::trouble::{Trouble, is_passing};
use super::watch::Watch;

const MAX_REPAIRS_UNSEEN: usize = 2;
const MAX_LOGS: usize = 4;

impl Watch {
    pub(super) async fn repair(
        &self,
        scene: &Scene,
        writers: &mut Writers<'_>,
    ) -> Result<Option<Order>, Trouble> {
        let Scene { pull, history, .. } = scene;
        let failures = scene.failures().filter(|(name, _)| !history.heard.contains(name));
        let (names, failed): (Vec<String>, Vec<&Check>) = failures.unzip();
        // A forge shows a push on the pull request only after a moment.
        if failed.is_empty()
            || !self.remote().await?.has_branch_at(&pull.branch, &pull.head_sha).await
        {
            return Ok(None);
        }
        let errand = scene.errand(names);
        let base = match self.base_of(pull).await {
            Ok(base) if base.config.repair && self.follows_up().await? => base,
            Err(Trouble::Own(error)) if is_passing(&error) => return Err(error.into()),
            _ => return self.pass_over(errand).await.map(|()| None),
        };
        let (inherited, failed) = self.part_inherited(failed, &base, scene).await?;
        if failed.is_empty() {
            return self.decline(Notice::BaseFails(&inherited), scene, errand).await;
        }
        if let Some(notice) = scene.limit(&base) {
            return self.decline(notice, scene, errand).await;
        }
        if scene.has_used_its_repairs(writers).await? {
            return self.decline(Notice::RepairLimit, scene, errand).await;
        }
        let mut logs = Vec::new();
        for (number, check) in failed.into_iter().enumerate() {
            let log = match check.log.as_ref().filter(|_| number < MAX_LOGS) {
                // A log may have expired, or be closed to the token. The name still helps.
                Some(log) => self.forge().await?.log(log).await.ok(),
                None => None,
            };
            logs.push((check, log));
        }
        Ok(Some(scene.round(FollowUpKind::Repair, brief::failures(&logs), &[], errand)))
    }

    /// Checks fail one by one, so each reason is told only once for a head.
    async fn decline(
        &self,
        notice: Notice<'_>,
        scene: &Scene,
        mut errand: Errand,
    ) -> Result<Option<Order>, Trouble> {
        let is_a_limit = !matches!(notice, Notice::BaseFails(_));
        let told = format!("{} {}", if is_a_limit { "limit" } else { "base" }, scene.pull.head_sha);
        if scene.history.heard.contains(&told) {
            return self.pass_over(errand).await.map(|()| None);
        }
        errand.heard.push(told);
        Ok(Some(match is_a_limit {
            true => self.stop_at(notice, scene, errand).await?,
            false => Order::telling(errand, notice),
        }))
    }

    /// Those that the base fails too, and the others. Where the base's tip has no result yet, the
    /// commit that the pull request started from speaks for it.
    async fn part_inherited<'a>(
        &self,
        failed: Vec<&'a Check>,
        base: &Base,
        scene: &Scene,
    ) -> Result<(Vec<&'a Check>, Vec<&'a Check>), Trouble> {
        let forge = self.forge().await?;
        let mut results = forge.checks(&base.tip).await?;
        let start = scene.lineage.first.result.as_ref().and_then(|it| it.base_sha.as_ref());
        if let Some(start) = start.filter(|start| **start != base.tip) {
            results.extend(forge.checks(start).await?);
        }
        results.retain(|it| matches!(it.state, CheckState::Passed | CheckState::Failed));
        let on_base = |check: &Check| results.iter().find(|it| it.name == check.name);
        Ok(failed
            .into_iter()
            .partition(|it| on_base(it).is_some_and(|it| it.state == CheckState::Failed)))
    }
}

impl Scene {
    /// A person has seen a head if they pushed it, or have spoken since the repair that made it.
    async fn has_used_its_repairs(&self, writers: &mut Writers<'_>) -> Result<bool, Trouble> {
        let rounds = self.history.runs.iter().rev().map(|(run, _)| run);
        let is_repair = |run: &&Run| {
            run.spec.parent().is_none()
                && run.spec.follows.as_ref().is_some_and(|it| it.kind == FollowUpKind::Repair)
        };
        let repairs = Vec::from_iter(rounds.take_while(is_repair).take(MAX_REPAIRS_UNSEEN));
        let Some((oldest, later)) = repairs.split_last() else { return Ok(false) };
        let starts = later.iter().filter_map(|run| run.result.as_ref()?.base_sha.as_ref());
        let mut heads = starts.chain([&self.pull.head_sha]);
        let began_at = oldest.result.as_ref().and_then(|it| it.base_sha.as_ref());
        if repairs.len() < MAX_REPAIRS_UNSEEN
            || heads.any(|head| !self.lineage.is_ours(head) && Some(head) != began_at)
        {
            return Ok(false);
        }
        // GitHub and Gitea count whole seconds.
        let since = oldest.ended_at.unwrap_or(oldest.created_at).as_second();
        let spoken = of_people(&self.remarks).filter(|it| it.at.as_second() >= since).collect();
        Ok(writers.part(spoken).await?.0.is_empty())
    }
}
