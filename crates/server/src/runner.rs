//! Executes the server's runs.

use std::sync::Arc;
use std::time::Duration;

use lockwork_core::{Code, Error, Result, Run};
use lockwork_engine::{Engine, Executor, Launched, Means, Receipt};
use opentelemetry::Context;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::run_threads::RunThreads;
use crate::telemetry::{RunWatch, Telemetry};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub struct Runner {
    pub engine: Engine,
    pub means: Means,
    /// Where others find this server.
    pub site: String,
    pub telemetry: Arc<Telemetry>,
    tasks: TaskTracker,
    cancel: CancellationToken,
    threads: RunThreads,
}

impl Runner {
    pub fn new(
        engine: Engine,
        means: Means,
        site: String,
        telemetry: Telemetry,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            engine,
            means,
            site,
            telemetry: telemetry.into(),
            tasks: TaskTracker::new(),
            cancel: CancellationToken::new(),
            threads: RunThreads::start()?,
        }))
    }

    /// In a task of its own, so that a client that hangs up cannot leave half a launch.
    pub async fn start<Launching>(
        self: &Arc<Self>,
        launch: impl FnOnce(Arc<Self>) -> Launching,
    ) -> Result<Receipt>
    where
        Launching: Future<Output = Result<Launched>> + Send + 'static,
    {
        let _awaited = self.hold_up_drain().ok_or_else(shutting_down)?;
        let (launching, runner, cause) = (launch(self.clone()), self.clone(), Context::current());
        let task = self.tasks.spawn(async move { Ok(runner.execute_for(launching.await?, cause)) });
        task.await.map_err(|_| Error::internal("the server failed while it launched the run"))?
    }

    fn execute_for(self: Arc<Self>, launched: Launched, cause: Context) -> Receipt {
        let (receipt, tasks) = (launched.receipt.clone(), self.tasks.clone());
        let (id, threads) = (receipt.run_id, self.threads.handle.clone());
        threads.spawn(tasks.track_future(async move {
            let Self { engine, means, telemetry, cancel, .. } = &*self;
            let watch = RunWatch::new(telemetry, cause);
            let started = |run: &Run| watch.started(run);
            match Box::pin(engine.execute_telling(launched, means, cancel, &started)).await {
                Ok(run) => watch.left(run, engine).await,
                Err(error) => tracing::error!(run = %id, code = %error.code, "{}", error.message),
            }
        }));
        receipt
    }

    /// While it drains too, since a queued run that is canceled then has no owner to close it.
    pub async fn keep_sweeping(self: Arc<Self>) {
        loop {
            match self.engine.sweep().await {
                Ok(adoptable) => self.adopt(adoptable),
                Err(error) => tracing::error!(code = %error.code, "{}", error.message),
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    fn adopt(self: &Arc<Self>, runs: Vec<Launched>) {
        if let Some(_awaited) = self.hold_up_drain() {
            runs.into_iter().for_each(|run| self.clone().execute(run));
        }
    }

    /// `None` if it has begun. The token comes first, so that no drain can end between the two.
    fn hold_up_drain(&self) -> Option<TaskTrackerToken> {
        Some(self.tasks.token()).filter(|_| !self.is_draining())
    }

    pub fn is_draining(&self) -> bool {
        self.tasks.is_closed()
    }

    /// Starts no more runs, and waits for those that have begun. They are canceled once `patience`
    /// resolves.
    pub async fn drain(&self, patience: impl Future<Output = ()>) {
        self.engine.stop_admitting();
        self.tasks.close();
        tracing::info!("draining: running runs may finish, and no other starts");
        tokio::select! {
            biased;
            () = self.tasks.wait() => {}
            () = patience => {
                tracing::warn!("canceling the runs that still run; their changes are kept");
                self.cancel.cancel();
            }
        }
        self.tasks.wait().await;
    }
}

impl Executor for Runner {
    fn means(&self) -> &Means {
        &self.means
    }

    fn execute(self: Arc<Self>, run: Launched) {
        self.execute_for(run, Context::new());
    }
}

pub fn shutting_down() -> Error {
    Error::new(Code::ServerUnavailable, "the server is shutting down", "try again in a moment")
}
