//! A run's life: its turn in the queue, set-up, agent, capture, gate, push, final status.

mod attempt;
mod equipment;
mod publish;
mod script;
mod set_up;
mod turn;
mod verify;

use std::convert::Infallible;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lockwork_core::{
    Account, Code, Error, Finding, ModelName, Publication, Result, Run, RunEvent, RunId, RunResult,
    RunStatus, SetUpReport,
};
use lockwork_model::Model;
use lockwork_scan::Masker;
use lockwork_store::{Mark, Owner};
use lockwork_workspace::{Base, Diff, Mirror, Origin, Start};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use self::equipment::Equipment;
use crate::accounts::RunLedger;
use crate::launch::check_models;
use crate::log::{Log, mask, masked};
use crate::network::DeniedHosts;
use crate::repo_config::RepoConfig;
use crate::{Engine, Launched, Means, blocking, keep};

const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// One owner's execution of one run.
struct Execution<'a> {
    engine: &'a Engine,
    means: &'a Means,
    owner: Owner,
    run: Run,
    origin: Origin,
    masker: Arc<Masker>,
    log: Log,
    denied_hosts: DeniedHosts,
    set_up_report: OnceLock<SetUpReport>,
    cancel: &'a CancellationToken,
}

/// The repository, as a run finds it.
struct Ground {
    mirror: Mirror,
    base: Base,
    config: RepoConfig,
    equipment: OnceCell<Equipment>,
}

impl Engine {
    /// Carries a run to its final status. A run that fails is still `Ok`; an `Err` means that the
    /// status could not be stored, and the next command will close the run.
    pub async fn execute(
        &self,
        launched: Launched,
        means: &Means,
        cancel: &CancellationToken,
    ) -> Result<Run> {
        let (id, cancel) = (launched.id, cancel.child_token());
        tokio::select! {
            ended = self.run_to_end(launched, means, &cancel) => ended?,
            never = self.relay_cancel(id, &cancel) => match never {},
        }
        let run = self.store.run(id).await;
        // The run is over either way, and the next one tidies too.
        self.tidy(means).await.ok();
        run
    }

    /// Asks the run's owner, in whichever process, to cancel it.
    pub async fn cancel(&self, run: RunId) -> Result<()> {
        self.store.mark(run, Mark::CancelAsked).await
    }

    async fn relay_cancel(&self, run: RunId, cancel: &CancellationToken) -> Infallible {
        loop {
            tokio::time::sleep(CANCEL_POLL_INTERVAL).await;
            if self.store.is_cancel_asked(run).await == Ok(true) {
                cancel.cancel();
            }
        }
    }

    async fn run_to_end(
        &self,
        launched: Launched,
        means: &Means,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let run = self.store.run(launched.id).await?;
        // A publication takes no sandbox, and so waits for no slot.
        if run.spec.publishes.is_none() {
            cancel
                .run_until_cancelled(self.wait_for_slot(run.id, means.max_running))
                .await
                .transpose()?;
        }
        let Some(owner) = self.store.claim(run.id).await? else { return Ok(()) };
        if self.store.is_cancel_asked(run.id).await? {
            cancel.cancel();
        }

        let origin = Origin::from_parts(run.spec.repo.clone(), launched.login.clone());
        let start = self.start_of(&run, &origin).await;
        let copied = start.as_ref().map(|start| start.secrets.clone()).unwrap_or_default();
        let secrets = [means.models.secrets(), means.upstream.secrets(), origin.secrets(), copied];
        let masker = Arc::new(Masker::new(secrets.concat()));
        let log = Log::start(self.clone(), owner.clone(), masker.clone());
        let execution = Execution {
            engine: self,
            means,
            owner,
            run,
            origin,
            masker,
            log,
            denied_hosts: Arc::default(),
            set_up_report: OnceLock::new(),
            cancel,
        };
        let mut result = RunResult::default();
        let outcome = async { execution.carry_out(start?, &mut result).await }.await;
        execution.finish(outcome, result).await
    }
}

impl Execution<'_> {
    /// Fills `result` as it goes, so that a failure keeps all that came before it.
    async fn carry_out(&self, start: Start, result: &mut RunResult) -> Result<()> {
        // The launch checked this too, but the operator's settings may have changed since.
        check_models(&self.run.spec, self.means)?;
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
        store.keep_change(&self.owner, change.to_record()?).await?;
        let diff = blocking(|| Ok(Diff::new(change))).await?;
        let ground = self.ground().await;
        self.describe(&diff, result);
        let ground = ground?;
        // Again, because leaving files out makes it another change.
        result.verification = self.verify(diff.change(), &start.copies, &ground).await?;
        verify::require(&ground.config.verify, result)?;
        self.publish(&diff, &ground, result).await
    }

    async fn ground(&self) -> Result<Ground> {
        let (spec, mirrors) = (&self.run.spec, self.engine.home.mirrors());
        let commit =
            spec.base_commit.as_deref().map(str::parse).transpose().map_err(Error::internal)?;
        let update = Mirror::update(&mirrors, &self.origin, spec.base_branch.as_deref(), commit);
        let (mirror, base) =
            self.cancel.run_until_cancelled(update).await.ok_or_else(Error::canceled)??;
        let config = RepoConfig::of(&self.origin, &mirror, base.commit)?;
        let (base_branch, base_sha) = (base.branch.clone(), base.commit.to_string());
        self.log.events.emit(RunEvent::WorkspaceReady { base_branch, base_sha });
        Ok(Ground { mirror, base, config, equipment: OnceCell::new() })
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
        let status = match &error {
            None => RunStatus::Succeeded,
            Some(error) if error.code == Code::RunCanceled => RunStatus::Canceled,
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
        let finished = self.engine.store.finish(&self.owner, status, error, result).await;
        self.engine.log_grew.send_replace(());
        finished
    }

    fn model(
        &self,
        name: &ModelName,
        account: Account,
        percent_used: Arc<AtomicU64>,
    ) -> Result<Model> {
        let events = self.log.events.clone();
        let ledger = RunLedger {
            store: self.engine.store.clone(),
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
