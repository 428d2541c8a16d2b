//! A run's life: its turn in the queue, set-up, agent, capture, gate, push, final status.

mod attempt;
mod byline;
mod earlier;
mod equipment;
mod extras;
mod ground;
mod program;
mod propose;
mod publish;
mod round;
mod script;
mod set_up;
mod turn;
mod verify;
mod watch;
mod withheld;

use std::convert::Infallible;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock};

use lockwork_core::{
    Account, AuditEntry, Code, Error, Finding, ModelName, Payer, Publication, Result, Run,
    RunEvent, RunResult, RunStatus, SetUpReport,
};
use lockwork_directory::{Caller, Cancel, McpRefusal, Permitted, ResolvedAgent, Terms};
use lockwork_model::Model;
use lockwork_scan::Masker;
use lockwork_store::{Mark, Owner};
use lockwork_workspace::{Change, Diff, Origin, Start};
use tokio_util::sync::CancellationToken;

use self::extras::Relay;
use self::ground::Ground;
use crate::accounts::RunLedger;
use crate::destination::Destination;
use crate::live::ASK_POLL_INTERVAL;
use crate::log::{Log, mask, masked};
use crate::mcp::Binding;
use crate::network::{DeniedHosts, Outlet};
use crate::queue::Turn;
use crate::warrant::Warrant;
use crate::{Engine, Launched, Means, OnHost, blocking, keep};

/// One owner's execution of one run.
struct Execution<'a> {
    engine: &'a Engine,
    means: &'a Means,
    owner: Owner,
    run: Run,
    origin: Origin,
    destination: Option<Destination>,
    terms: Terms,
    outlet: Outlet,
    agent: Option<ResolvedAgent>,
    on_host: Option<OnHost>,
    /// `None` if it names no connection.
    mcp: Option<Result<Binding, McpRefusal>>,
    relay: OnceLock<Arc<Relay>>,
    near_caps: Arc<Mutex<Vec<Payer>>>,
    masker: Arc<Masker>,
    log: Log,
    denied_hosts: DeniedHosts,
    set_up_report: OnceLock<SetUpReport>,
    cancel: &'a CancellationToken,
    /// Why, if it was the platform that canceled the run.
    halted_by: OnceLock<Error>,
}

impl Engine {
    /// Carries a run to its final status. A run that fails is still `Ok`, and so is one that stays
    /// queued because admission was stopped. An `Err` means that the
    /// status could not be stored, and the next command will close the run.
    pub async fn execute(
        &self,
        launched: Launched,
        means: &Means,
        cancel: &CancellationToken,
    ) -> Result<Run> {
        self.execute_telling(launched, means, cancel, &|_| {}).await
    }

    /// The same, and it calls `started` when the run's turn has come.
    pub async fn execute_telling(
        &self,
        launched: Launched,
        means: &Means,
        cancel: &CancellationToken,
        started: &(dyn Fn(&Run) + Sync),
    ) -> Result<Run> {
        let (id, cancel) = (launched.receipt.run_id, cancel.child_token());
        let listed = self.live.list(id, cancel.clone());
        let ended = tokio::select! {
            ended = self.run_to_end(launched, means, &cancel, started) => ended,
            never = self.relay_asks() => match never {},
        };
        drop(listed);
        self.admission.wake();
        let run = ended.and(self.store.run(id).await);
        if let Some(run) = run.as_ref().ok().filter(|run| run.status.is_final()) {
            self.inbox.wake();
            self.note_end(run, means.link_to(id)).await.ok();
        }
        // The run is over either way, and the next one tidies too.
        self.tidy(means).await.ok();
        run
    }

    /// Asks the run's owner, in whichever process, to cancel it.
    pub async fn cancel(&self, caller: &Caller, run: Permitted<Cancel>) -> Result<Run> {
        if !run.status.is_final() {
            self.store.mark(run.id, Mark::CancelAsked).await?;
            self.live.cancel(run.id);
            self.store
                .audit(None, AuditEntry::now(caller.actor(), "run.cancel", run.id, &()))
                .await?;
        }
        // The right to cancel is not the right to read what came of it.
        let (may_read, mut run) = (caller.reach_to_read().is_ok(), run.into_inner());
        run.result.take_if(|_| !may_read);
        Ok(run)
    }

    async fn relay_asks(&self) -> Infallible {
        loop {
            tokio::time::sleep(ASK_POLL_INTERVAL).await;
            self.live.relay_asks(&self.store).await;
        }
    }

    async fn run_to_end(
        &self,
        launched: Launched,
        means: &Means,
        cancel: &CancellationToken,
        started: &(dyn Fn(&Run) + Sync),
    ) -> Result<()> {
        let id = launched.receipt.run_id;
        let turn = match cancel.run_until_cancelled(self.wait_for_slot(id, means)).await {
            Some(turn) => turn?,
            // A server that stops cancels all its runs, but means only those that have begun.
            None if !self.is_admitting() && self.store.is_adoptable(id).await? => Turn::Later,
            None => Turn::Never(Error::canceled()),
        };
        let admitted = match turn {
            Turn::Now => Ok(()),
            Turn::Later => return Ok(()),
            Turn::Never(error) => Err(error),
        };
        let Some(owner) = self.store.claim(id).await? else { return Ok(()) };
        if self.store.is_cancel_asked(id).await? {
            cancel.cancel();
        }
        let mut run = self.store.run(id).await?;
        if admitted.is_ok() && !cancel.is_cancelled() {
            started(&run);
        }
        let warrant = async {
            admitted?;
            self.warrant(&run.spec, launched.login.clone(), means).await
        };
        let Warrant { origin, destination, terms, outlet, agent, on_host } = match warrant.await {
            Ok(warrant) => warrant,
            Err(mut error) => {
                let status =
                    if cancel.is_cancelled() { RunStatus::Canceled } else { RunStatus::Failed };
                mask(&Masker::new(means.models.secrets()), error.texts_mut());
                return self.store.finish(&owner, status, Some(error), RunResult::default()).await;
            }
        };
        run.spec.limits = terms.clamp(run.spec.limits);
        run.spec.allow_public_hosts.retain(|host| terms.check_host(host).is_ok());

        let start = self.start_of(&run, &origin).await;
        let copied = start.as_ref().map(|start| start.secrets.clone()).unwrap_or_default();
        let token = destination.as_ref().map(|it| it.secrets.clone()).unwrap_or_default();
        let secrets =
            [means.models.secrets(), means.upstream.secrets(), origin.secrets(), token, copied];
        let mcp = self.mcp_binding(&run.spec, agent.as_ref()).await;
        let of_mcp = mcp.iter().flatten().flat_map(|binding| binding.access.secrets());
        let masker = Arc::new(Masker::new(secrets.into_iter().flatten().chain(of_mcp)));
        let log = Log::start(self.clone(), owner.clone(), masker.clone());
        let execution = Execution {
            engine: self,
            means,
            owner,
            run,
            origin,
            destination,
            terms,
            outlet,
            agent,
            on_host,
            mcp,
            relay: OnceLock::new(),
            near_caps: Arc::default(),
            masker,
            log,
            denied_hosts: Arc::default(),
            set_up_report: OnceLock::new(),
            cancel,
            halted_by: OnceLock::new(),
        };
        let mut result = RunResult::default();
        let outcome = tokio::select! {
            outcome = async { execution.carry_out(start?, &mut result).await } => outcome,
            never = execution.watch() => match never {},
        };
        execution.close_extras().await;
        execution.finish(outcome, result).await
    }
}

impl Execution<'_> {
    /// Fills `result` as it goes, so that a failure keeps all that came before it.
    async fn carry_out(&self, start: Start, result: &mut RunResult) -> Result<()> {
        match &self.run.spec.publishes {
            Some(publication) => self.republish(publication, start, result).await,
            None => self.attempt(start, result).await,
        }
    }

    async fn republish(
        &self,
        publication: &Publication,
        start: Start,
        result: &mut RunResult,
    ) -> Result<()> {
        let store = &self.engine.store;
        let source = store.run(publication.run).await?.result.unwrap_or_default();
        (result.commit_subject, result.stopped_reason) =
            (source.commit_subject, source.stopped_reason);
        let change = start.change.ok_or_else(|| Error::internal("a publication has no change"))?;
        let diff = self.keep_as_it_is(change).await?;
        let ground = self.ground().await;
        self.describe(&diff, result);
        let ground = ground?;
        if let Some(round) = &ground.round {
            return self.republish_round(&diff, &start.copies, (&ground, round), result).await;
        }
        // Again, because leaving files out makes it another change.
        self.verify_again(&diff, &start.copies, &ground, result).await?;
        self.publish(&diff, &ground, result).await
    }

    /// For a change that no checkout holds.
    async fn keep_as_it_is(&self, change: Change) -> Result<Diff> {
        self.engine.store.keep_change(&self.owner, change.to_record()?).await?;
        blocking(|| Ok(Diff::new(change))).await
    }

    /// Where branches are pushed to.
    async fn remote(&self) -> Result<Origin> {
        match &self.destination {
            Some(destination) => destination.renewed_remote().await,
            None => Ok(self.origin.clone()),
        }
    }

    async fn unless_canceled<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.cancel.run_until_cancelled(work).await.ok_or_else(Error::canceled)
    }

    fn notice(&self, text: impl Into<String>) {
        self.log.events.emit(RunEvent::Notice { text: text.into() });
    }

    fn describe(&self, diff: &Diff, result: &mut RunResult) {
        keep::describe(diff, &self.masker, result);
        let files = &result.files_changed;
        self.log.events.emit(RunEvent::Captured {
            files: files.len(),
            lines_added: files.iter().map(|file| u64::from(file.lines_added)).sum(),
            lines_removed: files.iter().map(|file| u64::from(file.lines_removed)).sum(),
        });
    }

    async fn finish(self, outcome: Result<()>, mut result: RunResult) -> Result<()> {
        let logged = self.log.close().await;
        // A broken log stops a run as a cancel does, and is then the real cause.
        let mut error = match outcome {
            Err(error) if error.code == Code::RunCanceled => logged.err().or(Some(error)),
            // Ctrl-C reaches git too, which may fail before we see the signal.
            Err(error) if self.cancel.is_cancelled() && is_from_git(&error) => {
                Some(Error::canceled())
            }
            outcome => outcome.err(),
        };
        if error.as_ref().is_some_and(|error| error.code == Code::RunCanceled) {
            error = self.halted_by.into_inner().or(error);
        }
        let status = match &error {
            None => RunStatus::Succeeded,
            Some(error) if error.code == Code::RunCanceled => RunStatus::Canceled,
            Some(error) if error.code == Code::RunTimedOut => RunStatus::TimedOut,
            Some(_) => RunStatus::Failed,
        };
        result.text = masked(&self.masker, &result.text);
        // The gate would not use a subject that holds a secret, so it need not be kept.
        result.commit_subject.take_if(|subject| masked(&self.masker, subject) != *subject);
        mask(&self.masker, error.iter_mut().flat_map(Error::texts_mut));
        mask(&self.masker, result.findings.iter_mut().flat_map(Finding::texts_mut));
        result.setup = self.set_up_report.into_inner();
        result.denied_hosts =
            self.denied_hosts.lock().map(|hosts| hosts.clone()).unwrap_or_default();
        mask(&self.masker, &mut result.denied_hosts);
        // It only tidies the list, so it must not keep the run from ending.
        self.engine.supersede(&self.run, status, &result).await.ok();
        self.engine.store.finish(&self.owner, status, error, result).await
    }

    fn model(
        &self,
        name: &ModelName,
        account: Account,
        percent_used: Arc<AtomicU64>,
    ) -> Result<Model> {
        let events = self.log.events.clone();
        let ledger = RunLedger {
            engine: self.engine.clone(),
            tenancy: self.run.spec.tenancy,
            model: name.clone(),
            purse: Mutex::default(),
            told_of: self.near_caps.clone(),
            owner: self.owner.clone(),
            account,
            limits: self.run.spec.limits,
            events: events.clone(),
            percent_used,
            needed: Default::default(),
        };
        Ok(Model::new(name.clone(), self.means.models.connect(name)?, Arc::new(ledger), events))
    }
}

fn is_from_git(error: &Error) -> bool {
    matches!(error.code, Code::GitFailed | Code::RepoUnreachable | Code::PushFailed)
}
