//! Runs that follow from an earlier one. A final status never changes, so each is a new run of the
//! same request.

use lockwork_core::{
    Code, Deliver, Error, Paging, Publication, Reach, Result, Run, RunResult, RunSpec, RunStatus,
    Tenancy, cleaned,
};
use lockwork_directory::{Caller, Control, Permitted, Read};
use lockwork_store::{Mark, RunFilter};
use lockwork_workspace::{Change, Login, Origin};

use crate::launch::{
    Cast, Choices, Draft, Launched, MAX_PROMPT_CHARS, Manner, allow_hosts, check_base,
};
use crate::{Engine, Means};

const MAX_INSTRUCTION_CHARS: usize = 4000;
const MAX_ATTEMPTS_SEARCHED: u64 = 100;

pub struct Rerun {
    /// The id of a request, or of one of its runs, or the start of either.
    pub target: String,
    pub instructions: Option<String>,
    /// Start from the kept change, rather than afresh.
    pub continuing: bool,
    pub repo: Option<Origin>,
    pub base_branch: Option<String>,
    pub choices: Choices,
    pub manner: Manner,
}

pub struct Publish {
    pub deliver: Deliver,
    pub exclude: Vec<String>,
    pub admit: Vec<String>,
    /// For a repository that has moved, or a URL with a fresh token.
    pub repo: Option<Origin>,
    pub manner: Manner,
}

impl Engine {
    pub async fn rerun(&self, caller: &Caller, rerun: Rerun, means: &Means) -> Result<Launched> {
        let Rerun { target, instructions, continuing, repo, base_branch, choices, manner } = rerun;
        caller.person()?;
        let mut attempts = self.attempts(&target, caller.reach()).await?;
        if attempts.is_empty() {
            attempts.push(self.find::<Read>(caller, &target).await?.into_inner());
        }
        // Afresh, it is the task that is tried again, and not a round of its pull request.
        let is_an_attempt =
            |run: &&Run| run.spec.publishes.is_none() && (continuing || run.spec.follows.is_none());
        let last = attempts.iter().find(is_an_attempt).unwrap_or(&attempts[0]);
        let deliver = choices.deliver.unwrap_or(last.spec.deliver);
        let tenancy = tenancy_after(&last.spec, caller, deliver)?;
        let entry = self.entry(manner, &tenancy).await?;
        let Cast { agent, agent_pin, model, runtime, limits, asked } = self
            .cast(caller, &last.spec.agent, &tenancy, &choices, Some(&last.spec), means)
            .await?;
        let mut spec = RunSpec {
            agent,
            agent_pin,
            tenancy,
            instructions: checked_instructions(&last.spec.prompt, instructions.as_deref())?,
            continues: None,
            publishes: None,
            follows: None,
            asked_by: None,
            deliver,
            limits,
            asked,
            model,
            runtime,
            sandbox: choices
                .sandbox
                .map(|name| name.to_string())
                .or_else(|| last.spec.sandbox.clone()),
            image: choices.image.or_else(|| last.spec.image.clone()),
            ..last.spec.clone()
        };
        allow_hosts(&mut spec, caller, &choices.allow_hosts)?;
        let mut dirty = None;
        if continuing {
            // An attempt that never got as far as a workspace has nothing to go on from.
            let has_ended_early =
                |run: &&Run| run.result.as_ref().is_some_and(|r| r.base_sha.is_none());
            let from = attempts.iter().find(|run| !has_ended_early(run)).unwrap_or(last);
            spec.base_commit = Some(self.kept(from).await?.base.to_string());
            (spec.continues, spec.follows) = (Some(from.id), from.spec.follows.clone());
            check_round(&spec)?;
        } else if spec.dirty {
            let first = self.ancestors(last).await?.pop().map_or(last.id, |first| first.id);
            dirty = Some(self.store.dirty(first).await?.ok_or_else(|| expired(last))?);
        } else if spec.base_branch.is_some() {
            spec.base_commit = None;
        }
        if let Some(branch) = base_branch {
            if continuing || spec.dirty {
                let hint = "leave --base out, or launch a new run";
                return Err(Error::new(
                    Code::InvalidRequest,
                    "that work is bound to its base",
                    hint,
                ));
            }
            check_base(&branch)?;
            (spec.base_branch, spec.base_commit) = (Some(branch), None);
        }
        let login = redirect(&mut spec, repo).await?;
        let draft = Draft::new(last.work_request_id, spec, entry, "run.rerun");
        self.enqueue(caller, Draft { dirty, login, ..draft }, means).await
    }

    /// Launches a run with no agent, which sends kept work through the gate again.
    pub async fn publish(
        &self,
        caller: &Caller,
        source: Permitted<Control>,
        Publish { deliver, exclude, admit, repo, manner }: Publish,
        means: &Means,
    ) -> Result<Launched> {
        if deliver == Deliver::None {
            let message = "a publication must deliver something";
            return Err(Error::new(Code::InvalidRequest, message, "choose branch or draft_pr"));
        }
        let source = source.into_inner();
        let tenancy = tenancy_after(&source.spec, caller, deliver)?;
        let entry = self.entry(manner, &tenancy).await?;
        let action = if admit.is_empty() { "run.publish" } else { "run.admit" };
        if !admit.is_empty() {
            caller.may_admit(&tenancy)?;
        }
        let change = trimmed(self.kept(&source).await?, &exclude, &source)?;
        if let Some(name) =
            admit.iter().find(|name| !change.files.iter().any(|edit| edit.path.is_named(name)))
        {
            return Err(not_in_change(&format!("--admit {name}"), &source));
        }
        let mut spec = RunSpec {
            tenancy,
            instructions: None,
            base_commit: Some(change.base.to_string()),
            continues: None,
            publishes: Some(Publication { run: source.id, exclude, admit }),
            asked_by: None,
            deliver,
            ..source.spec
        };
        let login = redirect(&mut spec, repo).await?;
        allow_hosts(&mut spec, caller, &[])?;
        check_round(&spec)?;
        let draft = Draft::new(source.work_request_id, spec, entry, action);
        self.enqueue(caller, Draft { login, ..draft }, means).await
    }

    /// Earlier runs stop waiting for their user once `run` has done the job, or holds their work.
    pub(crate) async fn supersede(
        &self,
        run: &Run,
        status: RunStatus,
        result: &RunResult,
    ) -> Result<()> {
        let taken_up = run.spec.parent().filter(|_| result.base_sha.is_some());
        let attempts = self.attempts(&run.work_request_id.to_string(), Reach::Everything).await?;
        let who = run.spec.tenancy.launched_by;
        let launcher = self.directory().await?.acting_for(who);
        let is_theirs_to_close = |it: &Run| {
            it.spec.tenancy.launched_by == who
                || launcher.as_ref().is_ok_and(|who| who.may::<Control>(it.clone()).is_ok())
        };
        let open = attempts.iter().filter(|it| it.needs_user && it.created_at < run.created_at);
        for earlier in open.filter(|it| is_theirs_to_close(it)) {
            let kept_nothing =
                earlier.result.as_ref().is_some_and(|it| it.files_changed.is_empty());
            if status == RunStatus::Succeeded || kept_nothing || Some(earlier.id) == taken_up {
                self.store.mark(earlier.id, Mark::Handled).await?;
            }
        }
        Ok(())
    }

    /// Records that an ended run needs nothing more from its user.
    pub async fn dismiss(&self, run: &Permitted<Control>) -> Result<Run> {
        require_ended(run)?;
        self.store.mark(run.id, Mark::Handled).await?;
        self.store.run(run.id).await
    }

    /// A request's runs, newest first.
    pub(crate) async fn attempts(&self, request: &str, reach: Reach) -> Result<Vec<Run>> {
        let filter = RunFilter { reach, request: Some(request.to_owned()), ..RunFilter::default() };
        Ok(self.store.list(filter, Paging { limit: MAX_ATTEMPTS_SEARCHED, offset: 0 }).await?.items)
    }

    /// The runs whose work `run` took up, nearest first.
    pub(crate) async fn ancestors(&self, run: &Run) -> Result<Vec<Run>> {
        let mut ancestors: Vec<Run> = Vec::new();
        while let Some(parent) = ancestors.last().unwrap_or(run).spec.parent() {
            ancestors.push(self.store.run(parent).await?);
        }
        Ok(ancestors)
    }

    /// The change of a run that has ended.
    pub(crate) async fn kept(&self, run: &Run) -> Result<Change> {
        require_ended(run)?;
        match self.change(run.id).await? {
            Some(change) => Ok(change),
            None if run.expired_at.is_some() => Err(expired(run)),
            None => Err(kept_nothing(run)),
        }
    }
}

/// The caller needs the same rights as for a first launch.
fn tenancy_after(before: &RunSpec, caller: &Caller, deliver: Deliver) -> Result<Tenancy> {
    match before.tenancy.repo_id {
        Some(id) => caller.may_launch(&id.to_string(), deliver).map(|(_, tenancy)| tenancy),
        None => caller.may_launch_unregistered(),
    }
}

fn check_round(spec: &RunSpec) -> Result<()> {
    if spec.follows.is_none() || spec.deliver == Deliver::DraftPr {
        return Ok(());
    }
    let message = "that is the work of a follow-up round, which can go only to its pull request";
    Err(Error::new(Code::InvalidRequest, message, "give --deliver draft_pr"))
}

async fn redirect(spec: &mut RunSpec, repo: Option<Origin>) -> Result<Option<Login>> {
    let Some(origin) = repo else { return Ok(None) };
    if spec.tenancy.repo_id.is_some() {
        let hint = "leave --repo out; `lockwork repos change` gives it another URL";
        return Err(Error::new(
            Code::InvalidRequest,
            "that run's repository is a registered one",
            hint,
        ));
    }
    let login;
    (spec.repo, login) = origin.locate().await?.0.into_parts()?;
    Ok(login)
}

/// `change` without `exclude`, each of which must name something: a typo would leave it in.
fn trimmed(change: Change, exclude: &[String], run: &Run) -> Result<Change> {
    match exclude.iter().find(|name| !change.paths().any(|path| path.is_within(name))) {
        Some(name) => Err(not_in_change(&format!("--exclude {name}"), run)),
        None => Ok(change.without(exclude)),
    }
}

pub(crate) fn not_in_change(argument: &str, run: &Run) -> Error {
    Error::new(
        Code::InvalidRequest,
        format!("{argument}: the change holds no such file"),
        format!(
            "give it from the repository's root, as `lockwork runs show {}` lists it",
            run.id.short()
        ),
    )
}

pub(crate) fn require_ended(run: &Run) -> Result<()> {
    if run.status.is_final() {
        return Ok(());
    }
    let id = run.id.short();
    let hint = format!("wait for it to end: lockwork runs wait {id}");
    Err(Error::new(Code::RunConflict, format!("run {id} is still {}", run.status), hint))
}

pub(crate) fn kept_nothing(run: &Run) -> Error {
    let id = run.id.short();
    Error::new(
        Code::NoKeptChange,
        format!("run {id} ended before it had a workspace, so it kept no change"),
        format!("start it afresh: lockwork agent rerun {id}"),
    )
}

fn expired(run: &Run) -> Error {
    let message = format!("what run {} kept was removed for its age", run.id.short());
    Error::new(Code::NoKeptChange, message, "launch a new run")
}

fn checked_instructions(prompt: &str, instructions: Option<&str>) -> Result<Option<String>> {
    let Some(text) = instructions.map(cleaned).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let room = MAX_INSTRUCTION_CHARS.min(MAX_PROMPT_CHARS.saturating_sub(prompt.chars().count()));
    if text.chars().count() > room {
        let message = format!("the instructions pass the {room} characters that there is room for");
        return Err(Error::new(Code::PromptTooLong, message, "shorten them, or launch a new run"));
    }
    Ok(Some(text))
}
