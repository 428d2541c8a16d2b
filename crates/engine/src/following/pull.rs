//! A look at a pull request: what is stored of it, and the answers that it is owed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use lockwork_core::{Result, shortened};
use lockwork_forge::{self as forge, CHECK_NAME, Check, CheckState, Remark, RemarkKind, Thread};
use lockwork_store::{
    CheckResult, CheckStatus, History, MergeOutcome, PullRequest, PullState, Review, Verdict,
};

use super::lineage::Lineage;
use super::pace::Interest;
use super::thread::Sight;
use super::trouble::Trouble;
use super::watch::Watch;

const MAX_TITLE_CHARS: usize = 300;
const MAX_STORED: usize = 200;

/// An open pull request, at one moment.
pub(super) struct Scene {
    pub pull: PullRequest,
    pub remarks: Vec<Remark>,
    pub checks: Vec<Check>,
    pub history: History,
    pub lineage: Lineage,
}

impl Watch {
    pub(super) async fn look_at_pull(&self, number: u64) -> Result<Sight, Trouble> {
        let (engine, thread) = (self.engine(), Thread::Pull(number));
        let topic = self.topic(thread);
        let Some(known) = engine.store.pull_request(&topic).await? else {
            return Ok(Sight::NOTHING);
        };
        // Before the forge is read: a round that has ended by now has pushed by now.
        let history = engine.store.history(&topic).await?;
        let forge = self.forge().await?;
        let head = async {
            let seen = forge.pull(number).await?;
            self.note_head(number, &seen.head_sha);
            forge.checks(&seen.head_sha).await.map(|checks| (seen, checks))
        };
        let ((seen, mut checks), remarks) = tokio::try_join!(head, forge.remarks(thread))?;
        checks.retain(|check| check.name != CHECK_NAME);
        let lineage = Lineage::read(engine, &known, &history).await?;

        let mut scene = Scene { pull: known.clone(), remarks, checks, history, lineage };
        scene.take_in(seen);
        let has_changed = scene.pull != known;
        if has_changed {
            scene.pull.active_at = Timestamp::now();
            if scene.pull.state == PullState::Merged {
                engine.note_merge(&scene.pull).await?;
            }
            engine.store.update_pull_request(scene.pull.clone()).await?;
        }
        self.give_answers(thread, &scene.remarks).await?;
        match scene.pull.state {
            PullState::Open => {}
            PullState::Merged => return Ok(Sight::NOTHING),
            // No list would show that it was reopened within the same second.
            PullState::Closed => {
                return Ok(Sight { interest: Interest::Passing, has_changed, order: None });
            }
        }

        let awaits_checks = scene.checks.iter().any(|it| it.state == CheckState::Pending);
        let interest = Interest::Open { repairs: scene.pull.repairs, awaits_checks };
        let order = self.next_round(&scene).await?.map(|order| (order, scene.contents()));
        Ok(Sight { interest, has_changed, order })
    }
}

impl Scene {
    /// Each with the name under which it is heard.
    pub fn failures(&self) -> impl Iterator<Item = (String, &Check)> {
        let failed = self.checks.iter().filter(|it| it.state == CheckState::Failed);
        failed.map(|it| (format!("check {} {}", self.pull.head_sha, name_of(it)), it))
    }

    fn contents(&self) -> Vec<String> {
        let said = self.remarks.iter().map(|it| it.id.clone());
        said.chain(self.failures().map(|(name, _)| name)).collect()
    }

    fn take_in(&mut self, seen: forge::PullRequest) {
        let Self { pull, remarks, checks, history, lineage } = self;
        (pull.rounds, pull.cost_usd) = (history.runs.len(), lineage.cost);
        if pull.state == PullState::Merged {
            return;
        }
        let ended_at = seen.ended_at.or(pull.closed_at).unwrap_or_else(Timestamp::now);
        (pull.state, pull.outcome) = match seen.state {
            forge::State::Draft | forge::State::Ready => (PullState::Open, None),
            forge::State::Closed => (PullState::Closed, Some(MergeOutcome::Closed)),
            forge::State::Merged if lineage.is_all_ours(&seen.head_sha) => {
                (PullState::Merged, Some(MergeOutcome::MergedAsDelivered))
            }
            forge::State::Merged => (PullState::Merged, Some(MergeOutcome::MergedEdited)),
        };
        pull.merged_at = (pull.state == PullState::Merged).then_some(ended_at);
        pull.closed_at = (pull.state == PullState::Closed).then_some(ended_at);
        pull.is_draft = seen.state == forge::State::Draft;
        pull.title = shortened(&seen.title, MAX_TITLE_CHARS).into_owned();
        (pull.head_sha, pull.base_branch) = (seen.head_sha, seen.base_branch);
        pull.ci_status = checks.iter().map(status_of).max();
        let result = |it: &Check| CheckResult { name: name_of(it), status: status_of(it) };
        pull.checks = checks.iter().map(result).take(MAX_STORED).collect();
        (pull.reviews, pull.comments) = (reviews(remarks), remarks.len());
    }
}

/// Gitea sets no limit, and PostgreSQL indexes no long text.
fn name_of(check: &Check) -> String {
    shortened(&check.name, MAX_TITLE_CHARS).into_owned()
}

fn status_of(check: &Check) -> CheckStatus {
    match check.state {
        CheckState::Pending => CheckStatus::Pending,
        CheckState::Passed => CheckStatus::Passed,
        CheckState::Failed => CheckStatus::Failed,
        CheckState::Neutral => CheckStatus::Neutral,
    }
}

fn reviews(remarks: &[Remark]) -> Vec<Review> {
    let latest = BTreeMap::from_iter(remarks.iter().filter_map(|it| match it.kind {
        RemarkKind::Approval => Some((&it.author.login, Verdict::Approved)),
        RemarkKind::ChangesRequested => Some((&it.author.login, Verdict::ChangesRequested)),
        RemarkKind::Comment | RemarkKind::OnCode { .. } => None,
    }));
    let review = |(login, verdict): (&String, _)| Review { login: login.clone(), verdict };
    latest.into_iter().map(review).take(MAX_STORED).collect()
}
