//! The engine, within this process.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use lockwork_core::{Code, Context, Error, Paging, Result, Run, RunId};
use lockwork_directory::{Caller, Read};
use lockwork_engine::{
    Engine, Follower, KeptWork, Launch, Launched, Means, Models, RunQuery, Source, left_out,
    may_be_left_out,
};

use super::signals::cancel_on_signal;
use super::{Backend, Detached, Log, Order, QUEUED, Task, process};
use crate::host::{self, Host};
use crate::terminal::Progress;

/// A launch must feel instant, and the run's log says it in any case.
const LEFT_OUT_PATIENCE: Duration = Duration::from_millis(10);

pub struct Local<'a> {
    host: &'a Host,
    engine: Engine,
    caller: Caller,
    /// In place of the host's providers.
    models: Option<Arc<dyn Models>>,
}

impl<'a> Local<'a> {
    pub async fn open(host: &'a Host) -> Result<Self> {
        let engine = host.engine().await?;
        Ok(Self { host, caller: engine.operator().await?, engine, models: None })
    }

    pub fn with_models(self, models: Arc<dyn Models>) -> Self {
        Self { models: Some(models), ..self }
    }

    async fn start(&self, order: Order) -> Result<(Launched, Means)> {
        let Self { host, engine, caller, models } = self;
        let means = host.means(models.clone().map_or_else(|| host.providers(), Ok)?)?;
        let launched = match order {
            Order::Launch(task) => engine.launch(caller, self.launch(task)?, &means).await,
            Order::Rerun(rerun) => engine.rerun(caller, rerun, &means).await,
            Order::Publish(run, publish) => {
                engine.publish(caller, engine.find(caller, &run).await?, publish, &means).await
            }
        };
        Ok((launched?, means))
    }

    /// A folder or a URL is taken as it is typed, even if it is registered too. Any other name
    /// is a registered repository's, or else one on a forge.
    fn launch(&self, task: Task) -> Result<Launch> {
        let directory = host::directory()?;
        let is_a_name = !directory.join(&task.repo).exists() && !task.repo.contains(':');
        let is_registered = is_a_name
            && self
                .caller
                .repository(&task.repo)
                .err()
                .is_none_or(|it| it.code == Code::AmbiguousId);
        if is_registered {
            task.check_needs_no_files()?;
        }
        let Task { agent, prompt, repo, base, dirty, copy, choices } = task;
        let repo = match is_a_name && !is_registered {
            true => self.engine.forges().url_of(&repo)?.unwrap_or(repo),
            false => repo,
        };
        let source = match is_registered {
            true => Source::Registered(repo),
            false => Source::Typed { repo, directory, dirty, copy },
        };
        Ok(Launch { agent, prompt, source, base_branch: base, choices, manner: QUEUED })
    }
}

#[async_trait(?Send)]
impl Backend for Local<'_> {
    async fn watch(&self, order: Order) -> Result<Run> {
        let (launched, means) = self.start(order).await?;
        let cancel = cancel_on_signal()?;
        let run = self.engine.find(&self.caller, &launched.receipt.run_id.to_string()).await?;
        let ahead = launched.receipt.runs_ahead;
        let show = async {
            let log = events(self.engine.follow(&run, 0));
            // The run goes on if its log cannot be read.
            Progress::beside(&run).waiting_for(ahead).follow(log).await.ok();
            Ok(())
        };
        Ok(tokio::try_join!(self.engine.execute(launched, &means, &cancel), show)?.0)
    }

    async fn detach(&self, order: Order) -> Result<Detached> {
        let (launched, _) = self.start(order).await?;
        let receipt = launched.receipt.clone();
        let run = self.engine.find::<Read>(&self.caller, &receipt.run_id.to_string()).await?;
        let notes = tokio::time::timeout(LEFT_OUT_PATIENCE, left_out(&run.spec)).await;
        let notes = notes.unwrap_or_else(|_| vec![may_be_left_out(&run.spec)]);
        process::spawn(launched.hand_over()).context(Code::Internal, "start the run's process")?;
        Ok(Detached { receipt, run: Some(run.into_inner()), notes })
    }

    async fn list(&self, request: Option<String>, paging: Paging) -> Result<Vec<Run>> {
        let query = RunQuery { request, ..RunQuery::default() };
        Ok(self.engine.runs(&self.caller, query, paging).await?.items)
    }

    async fn find(&self, run: &str) -> Result<Run> {
        Ok(self.engine.find::<Read>(&self.caller, run).await?.into_inner())
    }

    async fn log(&self, run: RunId) -> Result<Log<'_>> {
        Ok(events(self.engine.follow(&self.engine.find(&self.caller, &run.to_string()).await?, 0)))
    }

    async fn follow(&self, run: &Run, progress: Progress) -> Result<Run> {
        progress.follow(self.log(run.id).await?).await?;
        self.find(&run.id.to_string()).await
    }

    async fn cancel(&self, run: &str) -> Result<Run> {
        self.engine.cancel(&self.caller, self.engine.find(&self.caller, run).await?).await
    }

    async fn steer(&self, run: &str, message: &str) -> Result<Run> {
        self.engine.steer(&self.caller, self.engine.find(&self.caller, run).await?, message).await
    }

    async fn dismiss(&self, run: &str) -> Result<Run> {
        self.engine.dismiss(&self.engine.find(&self.caller, run).await?).await
    }

    async fn kept_work(&self, run: &str) -> Result<KeptWork> {
        self.engine.kept_work(self.engine.find(&self.caller, run).await?).await
    }

    async fn mark_applied(&self, run: RunId) -> Result<()> {
        let run = self.engine.find(&self.caller, &run.to_string()).await?;
        self.engine.mark_applied(&run).await.map(drop)
    }

    fn is_local(&self) -> bool {
        true
    }
}

fn events(follower: Follower) -> Log<'static> {
    let batches = stream::try_unfold(follower, |mut follower| async {
        let batch = follower.next().await?;
        Ok::<_, Error>(batch.map(|events| (stream::iter(events).map(Ok), follower)))
    });
    batches.try_flatten().boxed_local()
}
