//! Whether a pull request gets another round, and for what.

use jiff::Timestamp;
use lockwork_core::{FollowUp, FollowUpKind, Run, RunStatus};
use lockwork_forge::{Check, CheckState, Notice, Remark, RemarkKind};
use lockwork_store::{Errand, PullRequest};
use lockwork_workspace::Mirror;

use super::asks::{Ask, Writers, ask_of, ids, of_people, unheard};
use super::brief;
use super::errand::{Job, Order};
use super::pull::Scene;
use super::trouble::{Trouble, is_passing};
use super::watch::Watch;
use crate::repo_config::{PullRequestConfig, RepoConfig};

const MAX_REPAIRS_UNSEEN: usize = 2;
const MAX_LOGS: usize = 4;

/// The base branch, as it stands.
struct Base {
    tip: String,
    config: PullRequestConfig,
}

impl Watch {
    /// What arrives during a round waits for the look after it.
    pub(super) async fn next_round(&self, scene: &Scene) -> Result<Option<Order>, Trouble> {
        let Scene { remarks, history, .. } = scene;
        if history.runs.iter().any(|(run, _)| !run.status.is_final()) {
            return Ok(None);
        }
        let asking = unheard(remarks, &history.heard, Timestamp::now());
        let asking = asking.filter(|it| ask_of(it, remarks).is_some()).collect();
        let mut writers = Writers::on(self.forge().await?);
        let asking = self.listened_to(scene.pull.topic(), &mut writers, asking).await?;
        let Some(ask) = asking.first().and_then(|it| ask_of(it, remarks)) else {
            return self.repair(scene, &mut writers).await;
        };
        let asking =
            Vec::from_iter(asking.into_iter().filter(|it| ask_of(it, remarks) == Some(ask)));
        let errand = scene.errand(ids(&asking));
        let kind = match ask {
            Ask::Fix => FollowUpKind::Fix,
            Ask::Update => FollowUpKind::Update,
            Ask::Unknown => return Ok(Some(Order::telling(errand, Notice::UnknownCommand))),
        };
        let base = match self.base_of(&scene.pull).await {
            Err(Trouble::Own(error)) if !is_passing(&error) => {
                return Ok(Some(Order::telling(errand, Notice::Refused(&error))));
            }
            base => base?,
        };
        if let Some(notice) = scene.limit(&base) {
            return self.stop_at(notice, scene, errand).await;
        }
        let (brief, quoted) = match kind {
            FollowUpKind::Update => (brief::feedback(&asking, &[]), Vec::new()),
            _ => scene.feedback(&mut writers).await?,
        };
        Ok(Some(scene.round(kind, brief, &asking, Errand { quoted, ..errand })))
    }

    async fn repair(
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
            return Ok(Some(Order::telling(errand, Notice::BaseFails(&inherited))));
        }
        if let Some(notice) = scene.limit(&base) {
            return self.stop_at(notice, scene, errand).await;
        }
        if scene.has_used_its_repairs(writers).await? {
            return self.stop_at(Notice::RepairLimit, scene, errand).await;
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

    async fn stop_at(
        &self,
        notice: Notice<'_>,
        scene: &Scene,
        errand: Errand,
    ) -> Result<Option<Order>, Trouble> {
        self.engine().note_limit(&scene.pull).await?;
        Ok(Some(Order::telling(errand, notice)))
    }

    async fn base_of(&self, pull: &PullRequest) -> Result<Base, Trouble> {
        let (engine, remote) = (self.engine(), &self.remote().await?);
        let (repo_id, branch) = (self.watched.repo_id, Some(pull.base_branch.as_str()));
        let (mirror, base) =
            Mirror::update(&engine.home.mirrors(), repo_id, remote, branch, None).await?;
        let config = RepoConfig::at(&mirror, base.commit)?.pull_request;
        if config.repair != pull.repairs {
            let pull = PullRequest { repairs: config.repair, ..pull.clone() };
            engine.store.update_pull_request(pull).await?;
        }
        Ok(Base { tip: base.commit.to_string(), config })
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
    fn errand(&self, heard: Vec<String>) -> Errand {
        Errand { topic: self.pull.topic(), heard, quoted: Vec::new(), notice: None }
    }

    fn round(
        &self,
        kind: FollowUpKind,
        brief: String,
        asking: &[&Remark],
        errand: Errand,
    ) -> Order {
        let Self { pull, lineage, .. } = self;
        let (number, url, branch) = (pull.number, pull.url.clone(), pull.branch.clone());
        let job = Job::Round {
            first: lineage.first.clone().into(),
            repo: pull.repo.clone(),
            base_branch: pull.base_branch.clone(),
            follows: FollowUp { kind, number, url, branch },
            brief,
        };
        Order::running(errand, job, asking)
    }

    /// Those that pushed nothing count too. One that called no model, as a clean update, is free.
    fn limit(&self, base: &Base) -> Option<Notice<'static>> {
        let spent = self.history.runs.iter().filter(|(run, _)| run.usage.input_tokens > 0);
        let most = base.config.max_rounds;
        (spent.count() >= most).then_some(Notice::RoundLimit(most))
    }

    /// The brief, and the remarks in it that no round has dealt with.
    async fn feedback(&self, writers: &mut Writers<'_>) -> Result<(String, Vec<String>), Trouble> {
        let is_new_ask = |it: &Remark| {
            ask_of(it, &self.remarks) == Some(Ask::Fix) && !self.history.heard.contains(&it.id)
        };
        let matters = |it: &&Remark| {
            let is_resolved = matches!(it.kind, RemarkKind::OnCode { is_resolved: true, .. });
            let is_feedback = ask_of(it, &self.remarks).is_none_or(|ask| ask == Ask::Fix);
            is_new_ask(it) || (is_feedback && !is_resolved)
        };
        let (remarks, _) = writers.part(of_people(&self.remarks).filter(matters).collect()).await?;
        let done = self.history.runs.iter().filter(|(run, _)| has_finished(run));
        let done = Vec::from_iter(done.flat_map(|(_, quoted)| quoted));
        let (earlier, new): (Vec<_>, Vec<_>) =
            remarks.into_iter().partition(|it| done.contains(&&it.id) && !is_new_ask(it));
        Ok((brief::feedback(&new, &earlier), ids(&new)))
    }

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
        let since = oldest.ended_at.unwrap_or(oldest.created_at);
        let spoken = of_people(&self.remarks).filter(|it| it.at > since).collect();
        Ok(writers.part(spoken).await?.0.is_empty())
    }
}

fn has_finished(run: &Run) -> bool {
    run.status == RunStatus::Succeeded
        && run.result.as_ref().is_some_and(|it| it.stopped_reason.is_none())
}
