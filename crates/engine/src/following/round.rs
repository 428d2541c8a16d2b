//! Whether a pull request gets another round, and for what.

use jiff::Timestamp;
use lockwork_core::{FollowUp, FollowUpKind, Run, RunStatus};
use lockwork_forge::{Notice, Remark, RemarkKind};
use lockwork_store::{Errand, PullRequest};
use lockwork_workspace::Mirror;

use super::asks::{Ask, Writers, ask_of, ids, of_people, unheard};
use super::brief;
use super::errand::{Job, Order};
use super::pull::Scene;
use super::trouble::{Trouble, is_passing};
use super::watch::Watch;
use crate::repo_config::{PullRequestConfig, RepoConfig};

/// The base branch, as it stands.
pub(super) struct Base {
    pub tip: String,
    pub config: PullRequestConfig,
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
            return self.stop_at(notice, scene, errand).await.map(Some);
        }
        let (brief, quoted) = match kind {
            FollowUpKind::Update => (brief::feedback(&asking, &[]), Vec::new()),
            _ => scene.feedback(&mut writers).await?,
        };
        Ok(Some(scene.round(kind, brief, &asking, Errand { quoted, ..errand })))
    }

    pub(super) async fn stop_at(
        &self,
        notice: Notice<'_>,
        scene: &Scene,
        errand: Errand,
    ) -> Result<Order, Trouble> {
        self.engine().note_limit(&scene.pull).await?;
        Ok(Order::telling(errand, notice))
    }

    pub(super) async fn base_of(&self, pull: &PullRequest) -> Result<Base, Trouble> {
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
}

impl Scene {
    pub(super) fn errand(&self, heard: Vec<String>) -> Errand {
        Errand::new(self.pull.topic(), heard)
    }

    pub(super) fn round(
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
    pub(super) fn limit(&self, base: &Base) -> Option<Notice<'static>> {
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
}

fn has_finished(run: &Run) -> bool {
    run.status == RunStatus::Succeeded
        && run.result.as_ref().is_some_and(|it| it.stopped_reason.is_none())
}
