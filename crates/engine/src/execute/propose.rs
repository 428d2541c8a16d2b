//! The part of a run in which its branch becomes a draft pull request.

use lockwork_core::{Error, Finding, Result, RunEvent, RunResult};
use lockwork_forge::{CHECK_NAME, Description, Draft, TEMPLATE_FOLDERS, TEMPLATE_NAME};
use lockwork_store::{PullRequest, PullState};
use lockwork_workspace::Files;

use super::{Execution, Ground};
use crate::following::without_context;
use crate::log::{mask, masked};
use crate::repo_config::PullRequestConfig;

pub(super) const CHECK_SUMMARY: &str = "The change passed the gate";

impl Execution<'_> {
    pub(super) async fn propose(&self, ground: &Ground, result: &mut RunResult) -> Result<()> {
        let (Some(destination), Some(branch), Some(sha)) =
            (&self.destination, &result.branch, &result.head_sha)
        else {
            return Ok(());
        };
        let base = ground.target_branch.as_deref();
        let base = base.ok_or_else(|| Error::internal("the forge names no default branch"))?;
        let (title, body) = self.describe_proposal(ground, result).await?;
        let (forge, draft) = (&destination.forge, Draft { branch, base, title, body });
        let pull = self.unless_canceled(forge.open(&draft)).await??;
        if let Err(error) = self.record(&pull, &draft, ground).await {
            self.notice(format!("the pull request will not be followed: {}", error.message));
        }
        self.log.events.emit(RunEvent::Proposed { url: pull.url.to_string() });

        // The pull request stands without these.
        let PullRequestConfig { labels, reviewers, .. } = &ground.config.pull_request;
        let trimmings = [
            Some(("its status", forge.pass_check(sha, CHECK_NAME, CHECK_SUMMARY))),
            (!labels.is_empty()).then(|| ("its labels", forge.label(pull.number, labels))),
            (!reviewers.is_empty())
                .then(|| ("its reviewers", forge.ask_for_review(&pull, reviewers))),
        ];
        for (what, setting) in trimmings.into_iter().flatten() {
            if let Some(Err(failure)) = self.cancel.run_until_cancelled(setting).await {
                self.notice(format!("the pull request lacks {what}: {failure}"));
            }
        }
        result.pr_url = Some(pull.url.to_string());
        Ok(())
    }

    async fn record(
        &self,
        pull: &lockwork_forge::PullRequest,
        draft: &Draft<'_>,
        ground: &Ground,
    ) -> Result<()> {
        let (engine, now) = (self.engine, jiff::Timestamp::now());
        let repo = self.destination.as_ref().map(|it| it.remote.to_string()).unwrap_or_default();
        let run = engine.store.run(self.run.id).await?;
        let record = PullRequest {
            url: pull.url.to_string(),
            number: pull.number,
            place: engine.forges.locate(&repo)?.to_string(),
            repo,
            tenancy: run.spec.tenancy,
            run_id: run.id,
            work_request_id: run.work_request_id,
            agent: run.spec.agent_key(),
            model: run.spec.model.to_string(),
            title: pull.title.clone(),
            branch: draft.branch.to_owned(),
            base_branch: draft.base.to_owned(),
            head_sha: pull.head_sha.clone(),
            state: PullState::Open,
            is_draft: true,
            ci_status: None,
            checks: Vec::new(),
            reviews: Vec::new(),
            comments: 0,
            repairs: ground.config.pull_request.repair,
            rounds: 0,
            cost_usd: engine.cost_so_far(&run).await?,
            outcome: None,
            opened_at: now,
            active_at: now,
            merged_at: None,
            closed_at: None,
        };
        engine.store.add_pull_request(record).await.inspect(|()| engine.inbox.wake())
    }

    async fn describe_proposal(
        &self,
        ground: &Ground,
        result: &RunResult,
    ) -> Result<(String, String)> {
        let (spec, mut shown) = (&self.run.spec, result.clone());
        let mut runs = self.engine.ancestors(&self.run).await?;
        runs.insert(0, self.engine.store.run(self.run.id).await?);
        if spec.publishes.is_some() {
            let written = runs.iter().find(|run| run.spec.publishes.is_none());
            shown.text = written.and_then(|run| Some(run.result.clone()?.text)).unwrap_or_default();
        }
        shown.text = masked(&self.masker, &shown.text);
        mask(&self.masker, shown.findings.iter_mut().flat_map(Finding::texts_mut));
        let template = template(&Files::of_commit(&ground.mirror, ground.base.commit)?);
        let link = self.means.link_to(self.run.id);
        let description = Description {
            run: &self.run,
            link: link.as_deref(),
            task: &masked(
                &self.masker,
                self.quotable_prompt().map_or("", |it| without_context(it)),
            ),
            cost: self.engine.cost_so_far(&runs[0]).await?,
            result: &shown,
            template: template.as_deref(),
        };
        Ok((description.title(self.commit_message(result).subject()), description.body()))
    }
}

fn template(files: &Files) -> Option<String> {
    TEMPLATE_FOLDERS.into_iter().find_map(|folder| {
        let name =
            files.names(folder).into_iter().find(|it| it.eq_ignore_ascii_case(TEMPLATE_NAME))?;
        let bytes = files.read(format!("{folder}/{name}").trim_start_matches('/')).ok()??;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    })
}
