//! The part of a run in which its branch becomes a draft pull request.

use lockwork_core::{Error, Finding, Result, RunEvent, RunResult};
use lockwork_forge::{Description, Draft, TEMPLATE_FOLDERS, TEMPLATE_NAME};
use lockwork_workspace::Files;

use super::{Execution, Ground};
use crate::log::{mask, masked};
use crate::repo_config::PullRequestConfig;

pub(super) const CHECK_NAME: &str = "lockwork/gate";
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
        let description = Description {
            run: self.run.id,
            task: &masked(&self.masker, self.quotable_prompt().map_or("", String::as_str)),
            agent: &spec.agent,
            model: &spec.model.to_string(),
            cost: runs.iter().fold(Default::default(), |sum, run| sum + run.usage.cost_usd),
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
