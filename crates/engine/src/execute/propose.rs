//! The part of a run in which its branch becomes a draft pull request.

use std::collections::BTreeSet;

use lockwork_core::{
    Code, Deliver, Error, Finding, Reach, Result, Run, RunEvent, RunId, RunResult,
};
use lockwork_forge::{Description, Draft, TEMPLATE_FOLDERS, TEMPLATE_NAME};
use lockwork_store::Publish;
use lockwork_workspace::{Base, Files, Mirror};

use super::{Execution, Ground};
use crate::log::{mask, masked};
use crate::repo_config::PullRequestConfig;

const CHECK_NAME: &str = "lockwork/gate";

impl Execution<'_> {
    /// The branch that the change is meant for. A forge or a base that would stop a pull request
    /// shows here, before anything is spent.
    pub(super) async fn target_branch(
        &self,
        mirror: &Mirror,
        base: &Base,
    ) -> Result<Option<String>> {
        let Some(destination) = &self.destination else { return Ok(base.branch.clone()) };
        let remote = &destination.remote;
        destination.forge.check().await.map_err(|failure| {
            let hint = "check the URL, and that the token is valid and may read the repository";
            Error::new(Code::RepoUnreachable, format!("could not read {remote}: {failure}"), hint)
        })?;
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

    /// The branch that an earlier try at a pull request pushed this very change to, if it is there.
    pub(super) async fn earlier_branch(&self) -> Result<Option<Publish>> {
        let Some(destination) = &self.destination else { return Ok(None) };
        let request = self.run.work_request_id.to_string();
        let runs = self.engine.attempts(&request, Reach::Everything).await?;
        let own = content(&self.run, &runs);
        let is_akin = |it: &&Run| it.spec.deliver == Deliver::DraftPr && content(it, &runs) == own;
        for run in runs.iter().filter(is_akin) {
            if let Some(pushed) = self.engine.store.publish(run.id).await?
                && destination.remote.has_branch(&pushed.branch).await?
            {
                return Ok(Some(pushed));
            }
        }
        Ok(None)
    }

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
            Some(("its status", forge.pass_check(sha, CHECK_NAME, "The change passed the gate"))),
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

/// The run whose agent made the change, and all that publications have left out of it since.
fn content<'a>(mut run: &'a Run, runs: &'a [Run]) -> (RunId, BTreeSet<&'a String>) {
    let mut excluded = BTreeSet::new();
    while let Some(publication) = &run.spec.publishes {
        excluded.extend(&publication.exclude);
        let Some(source) = runs.iter().find(|it| it.id == publication.run) else {
            return (publication.run, excluded);
        };
        run = source;
    }
    (run.id, excluded)
}

fn template(files: &Files) -> Option<String> {
    TEMPLATE_FOLDERS.into_iter().find_map(|folder| {
        let name =
            files.names(folder).into_iter().find(|it| it.eq_ignore_ascii_case(TEMPLATE_NAME))?;
        let bytes = files.read(format!("{folder}/{name}").trim_start_matches('/')).ok()??;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    })
}
