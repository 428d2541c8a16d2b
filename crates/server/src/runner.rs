//! Executes the server's runs.

use std::sync::Arc;
use std::time::Duration;

use lockwork_core::{Error, Result};
use lockwork_engine::{Engine, Launched, Means, Receipt};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub struct Runner {
    pub engine: Engine,
    pub means: Means,
    /// Where others find this server.
    pub site: String,
    tasks: TaskTracker,
    cancel: CancellationToken,
}

impl Runner {
    pub fn new(engine: Engine, means: Means, site: String) -> Arc<Self> {
        Arc::new(Self {
            engine,
            means,
            site,
            tasks: TaskTracker::new(),
            cancel: CancellationToken::new(),
        })
    }

    /// In a task of its own, so that a client that hangs up cannot leave half a launch.
    pub async fn start<Launching>(
        self: &Arc<Self>,
        launch: impl FnOnce(Arc<Self>) -> Launching,
    ) -> Result<Receipt>
    where
        Launching: Future<Output = Result<Launched>> + Send + 'static,
    {
        let (launching, runner) = (launch(self.clone()), self.clone());
        let task = self.tasks.spawn(async move { Ok(runner.execute(launching.await?)) });
        task.await.map_err(Error::internal)?
    }

    fn execute(self: Arc<Self>, launched: Launched) -> Receipt {
        let (receipt, tasks) = (launched.receipt.clone(), self.tasks.clone());
        let id = receipt.run_id;
        tasks.spawn(async move {
            match Box::pin(self.engine.execute(launched, &self.means, &self.cancel)).await {
                Ok(run) => {
                    let code = run.error.map(|error| tracing::field::display(error.code));
                    tracing::info!(run = %id, status = %run.status, code, "run left this server");
                }
                Err(error) => tracing::error!(run = %id, code = %error.code, "{}", error.message),
            }
        });
        receipt
    }

    /// Until it drains.
    pub async fn keep_sweeping(self: Arc<Self>) {
        while !self.is_draining() {
            match self.engine.sweep().await {
                Ok(adopted) => adopted.into_iter().for_each(|run| drop(self.clone().execute(run))),
                Err(error) => tracing::error!(code = %error.code, "{}", error.message),
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    pub fn is_draining(&self) -> bool {
        self.tasks.is_closed()
    }

    /// Starts no more runs, and waits for those that have begun. They are canceled once `patience`
    /// resolves.
    pub async fn drain(&self, patience: impl Future<Output = ()>) {
        self.tasks.close();
        self.engine.stop_admitting();
        tokio::select! {
            () = self.tasks.wait() => {}
            () = patience => self.cancel.cancel(),
        }
        self.tasks.wait().await;
    }
}
