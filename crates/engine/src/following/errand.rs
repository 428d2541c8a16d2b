//! Acting on what was heard: a launch, a notice, or nothing.

use std::collections::HashSet;
use std::sync::Arc;

use lockwork_core::{Actor, Code, Deliver, Error, FollowUp, Result, Run, RunSpec};
use lockwork_directory::{Caller, Directory, Repository, SettingsScope};
use lockwork_forge::{Notice, Remark, Thread};
use lockwork_store::{Errand, Topic};

use super::asks::{Writers, ids};
use super::trouble::{Trouble, is_passing};
use super::watch::Watch;
use crate::launch::Draft;
use crate::{Choices, Launch, Manner, Source};

const AGENT_FOR_ISSUES: &str = "implementer";

pub(super) struct Order {
    errand: Errand,
    job: Option<Job>,
    asking: Vec<Remark>,
}

pub(super) enum Job {
    Round { first: Box<Run>, repo: String, base_branch: String, follows: FollowUp, brief: String },
    Issue { number: u64, prompt: String },
}

impl Order {
    pub fn telling(errand: Errand, notice: Notice<'_>) -> Self {
        let errand = Errand { notice: Some(notice.to_string()), ..errand };
        Self { errand, job: None, asking: Vec::new() }
    }

    pub fn running(errand: Errand, job: Job, asking: &[&Remark]) -> Self {
        Self { errand, job: Some(job), asking: asking.iter().copied().cloned().collect() }
    }
}

impl Watch {
    /// The others are passed over for good, so that no later grant of rights can wake them.
    pub(super) async fn listened_to<'a>(
        &self,
        topic: Topic,
        writers: &mut Writers<'_>,
        asking: Vec<&'a Remark>,
    ) -> Result<Vec<&'a Remark>, Trouble> {
        let (heeded, others) = match asking.is_empty() || self.follows_up().await? {
            true => writers.part(asking).await?,
            false => (Vec::new(), asking),
        };
        if !others.is_empty() {
            self.pass_over(Errand::new(topic, ids(&others))).await?;
        }
        Ok(heeded)
    }

    pub(super) async fn follows_up(&self) -> Result<bool> {
        let directory = self.engine().directory().await?;
        let team = self.registered(&directory).map(|it| SettingsScope::Team(it.team_id));
        Ok(directory.settings_at(team.unwrap_or(SettingsScope::Global)).follows_up)
    }

    pub(super) async fn pass_over(&self, errand: Errand) -> Result<(), Trouble> {
        match self.engine().store.hear(errand).await {
            // Another server was first.
            Err(error) if error.code == Code::RunConflict => Ok(()),
            heard => Ok(heard?),
        }
    }

    pub(super) async fn carry_out(
        self: &Arc<Self>,
        thread: Thread,
        order: Order,
    ) -> Result<(), Trouble> {
        let Order { errand, job, asking } = order;
        let Some(job) = job else { return self.pass_over(errand).await };
        let mut asked_by = Vec::from_iter(asking.iter().map(|it| it.author.login.clone()));
        let mut named = HashSet::new();
        asked_by.retain(|login| named.insert(login.clone()));
        // In a task of its own, so that a watch that ends cannot leave half a launch.
        let launch = self.clone().launch(job, errand.clone(), asked_by);
        match self.common.launches.spawn(launch).await.map_err(Error::internal)? {
            Err(error) if is_passing(&error) => Err(error.into()),
            Err(error) if error.code != Code::RunConflict => {
                let (repository, cause) = (&self.watched.place, &error.message);
                tracing::warn!(repository, code = %error.code, cause, "refused what a forge asked");
                self.pass_over(Order::telling(errand, Notice::Refused(&error)).errand).await
            }
            Err(_) => Ok(()),
            Ok(()) => {
                self.acknowledge(thread, &asking).await;
                Ok(())
            }
        }
    }

    async fn launch(
        self: Arc<Self>,
        job: Job,
        errand: Errand,
        asked_by: Vec<String>,
    ) -> Result<()> {
        let (engine, means) = (self.engine(), self.common.means());
        let (directory, manner) =
            (engine.directory().await?, Manner { queue: true, ..Manner::default() });
        let (caller, mut draft) = match job {
            Job::Round { first, repo, base_branch, follows, brief } => {
                let Run { work_request_id: request, mut spec, .. } = *first;
                let caller = match spec.tenancy.repo_id {
                    Some(_) => acting_for(directory, spec.tenancy.launched_by)?,
                    None => directory.operator(),
                };
                // The operator opened private addresses for their own prompt, not for a reviewer's.
                spec.allow_public_hosts.append(&mut spec.allow_hosts);
                let spec = RunSpec {
                    repo,
                    base_branch: Some(base_branch),
                    base_commit: None,
                    dirty: false,
                    copy: Vec::new(),
                    continues: None,
                    publishes: None,
                    instructions: Some(brief),
                    follows: Some(follows),
                    ..spec
                };
                let entry = engine.entry(manner, &spec.tenancy).await?;
                (caller, Draft::new(request, spec, entry, "run.follow_up"))
            }
            Job::Issue { number, prompt } => {
                let repository = self
                    .registered(&directory)
                    .ok_or_else(|| Error::internal("an issue has no repository"))?;
                let caller = self.launcher_for(&directory, repository, &asked_by)?;
                let launch = Launch {
                    agent: AGENT_FOR_ISSUES.to_owned(),
                    prompt,
                    source: Source::Registered(repository.id.to_string()),
                    base_branch: None,
                    choices: Choices { deliver: Some(Deliver::DraftPr), ..Choices::default() },
                    manner,
                };
                let mut draft = engine.draft(&caller, launch, means).await?;
                draft.spec.issue = Some(number);
                (caller, draft)
            }
        };
        (draft.errand, draft.spec.asked_by) = (Some(errand), Some(asked_by));
        self.common.executor.clone().execute(engine.enqueue(&caller, draft, means).await?);
        Ok(())
    }

    fn registered<'a>(&self, directory: &'a Directory) -> Option<&'a Repository> {
        directory.repository(self.watched.repo_id?)
    }

    /// Whoever asked, if they can launch there. Else whoever registered the repository.
    fn launcher_for(
        &self,
        directory: &Arc<Directory>,
        repository: &Repository,
        asked_by: &[String],
    ) -> Result<Caller> {
        let place = self.engine().forges.locate(&repository.url)?;
        let asker =
            asked_by.first().and_then(|login| directory.user_linked_to(place.site(), login));
        let asker = asker.and_then(|id| directory.clone().acting_for(Actor::User(id)).ok());
        let may_launch =
            |it: &Caller| it.may_launch(&repository.id.to_string(), Deliver::DraftPr).is_ok();
        let registrant = || acting_for(directory.clone(), Actor::User(repository.registered_by));
        asker.filter(may_launch).map_or_else(registrant, Ok)
    }
}

fn acting_for(directory: Arc<Directory>, actor: Actor) -> Result<Caller> {
    directory.acting_for(actor).map_err(|_| {
        let message = "whoever the run would belong to is deactivated";
        Error::new(Code::Forbidden, message, "launch a run as yourself")
    })
}
