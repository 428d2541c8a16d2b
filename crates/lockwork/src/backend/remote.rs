//! A server's runs.

use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryFutureExt;
use lockwork_core::{Code, Error, Paging, Result, Run, RunId};
use lockwork_engine::{Choices, KeptWork, Receipt};
use lockwork_server::PublishBody;
use lockwork_workspace::Origin;

use super::clone::Cloned;
use super::signals::cancel_on_signal;
use super::stream::{self, patiently};
use super::{Backend, Detached, Log, Order, Task};
use crate::api::{Call, Connection};
use crate::host;
use crate::terminal::{self, Progress};

const RUNS: &str = "workflow-runs";
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub struct Remote {
    server: Connection,
}

impl Remote {
    pub fn new(server: Connection) -> Self {
        Self { server }
    }

    /// With notes on what the run starts from.
    async fn start(&self, order: Order) -> Result<(Receipt, Vec<String>)> {
        self.send(order).await.inspect_err(|error| {
            if error.code == Code::ServerUnavailable {
                terminal::note("if only the answer was lost, the run is in `lockwork runs list`");
            }
        })
    }

    async fn send(&self, order: Order) -> Result<(Receipt, Vec<String>)> {
        let call = match order {
            Order::Launch(task) => return self.launch(task).await,
            Order::Rerun(rerun) => {
                check_unmoved(rerun.repo)?;
                with_choices(Call::post(&["agent-runs", &rerun.target, "rerun"]), &rerun.choices)
                    .maybe("instructions", rerun.instructions)
                    .maybe("baseBranch", rerun.base_branch)
                    .with("continue", rerun.continuing)
            }
            Order::Publish(run, publish) => {
                check_unmoved(publish.repo)?;
                let body = PublishBody {
                    exclude: publish.exclude,
                    admit: publish.admit,
                    deliver: Some(publish.deliver),
                };
                Call::post(&[RUNS, &run, "publish"]).sending(body)
            }
        };
        Ok((self.server.ask(&call).await?, Vec::new()))
    }

    async fn launch(&self, task: Task) -> Result<(Receipt, Vec<String>)> {
        task.check_needs_no_files()?;
        let call =
            Call::post(&["agent-runs"]).with("agent", task.agent).with("prompt", task.prompt);
        let call = with_choices(call, &task.choices);
        let on = |repo: &str, base: Option<&str>| {
            call.clone().with("repoId", repo).maybe("baseBranch", base)
        };
        let Some(clone) = Cloned::at(&task.repo).await? else {
            let call = on(&host::without_credential(&task.repo)?, task.base.as_deref());
            return Ok((self.server.ask(&call).await?, Vec::new()));
        };
        // The API finds a repository only as it launches on it, for a caller who may do no more.
        for place in clone.places().await {
            let start = match &task.base {
                Some(base) => Ok((Some(base.clone()), Vec::new())),
                None => clone.start_at(&place).await,
            };
            let outcome = match start {
                Ok((base, notes)) => self
                    .server
                    .ask(&on(&place.address, base.as_deref()))
                    .await
                    .map(|receipt| (receipt, notes)),
                Err(unpushed) => Err(self.lookup_failure(&place.address).await.unwrap_or(unpushed)),
            };
            if !outcome.as_ref().is_err_and(|error| error.code == Code::ConnectionNotFound) {
                return outcome;
            }
        }
        Err(clone.unregistered())
    }

    /// Why the server does not know a repository, if the caller may ask.
    async fn lookup_failure(&self, address: &str) -> Option<Error> {
        let call = Call::get(&[RUNS]).query("repoId", Some(address)).query("limit", Some(1));
        self.server
            .ask::<Vec<Run>>(&call)
            .await
            .err()
            .filter(|error| error.code != Code::InsufficientScope)
    }

    async fn reload(&self, run: RunId) -> Result<Run> {
        patiently(async || self.find(&run.to_string()).await).await
    }
}

#[async_trait(?Send)]
impl Backend for Remote {
    async fn watch(&self, order: Order) -> Result<Run> {
        // First, so that a signal during the launch leaves no run behind.
        let cancel = cancel_on_signal()?;
        let (Receipt { run_id, runs_ahead, .. }, notes) = self.start(order).await?;
        let mut watching = pin!(async {
            let run = self.reload(run_id).await?;
            self.follow(&run, Progress::beside(&run).noting(&notes).waiting_for(runs_ahead)).await
        });
        let outcome = tokio::select! {
            outcome = &mut watching => outcome,
            () = cancel.cancelled() => match self.cancel(&run_id.to_string()).await {
                Ok(_) => watching.await,
                Err(error) => Err(error),
            },
        };
        outcome.inspect_err(|_| {
            terminal::note(&format!("run {} may still go on at the server", run_id.short()))
        })
    }

    async fn detach(&self, order: Order) -> Result<Detached> {
        let (receipt, notes) = self.start(order).await?;
        let run = self.find(&receipt.run_id.to_string()).await.ok();
        Ok(Detached { receipt, run, notes })
    }

    async fn list(&self, request: Option<String>, paging: Paging) -> Result<Vec<Run>> {
        let call = Call::get(&[RUNS]).query("workRequestId", request);
        self.server
            .ask(&call.query("limit", Some(paging.limit)).query("offset", Some(paging.offset)))
            .await
    }

    async fn find(&self, run: &str) -> Result<Run> {
        self.server.ask(&Call::get(&[RUNS, run])).await
    }

    async fn log(&self, run: RunId) -> Result<Log<'_>> {
        stream::open(&self.server, run).await
    }

    async fn follow(&self, run: &Run, progress: Progress) -> Result<Run> {
        let shown = self.log(run.id).and_then(|log| progress.follow(log));
        match shown.await {
            // Without its log, the run can still be asked after.
            Err(error)
                if matches!(error.code, Code::ServiceTokenNotAllowed | Code::TooManyStreams) => {}
            outcome => outcome?,
        }
        loop {
            match self.reload(run.id).await? {
                run if run.status.is_final() => return Ok(run),
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    async fn cancel(&self, run: &str) -> Result<Run> {
        self.server.ask(&Call::post(&[RUNS, run, "cancel"])).await
    }

    async fn steer(&self, run: &str, message: &str) -> Result<Run> {
        self.server.ask(&Call::post(&[RUNS, run, "steer"]).with("message", message)).await
    }

    async fn dismiss(&self, run: &str) -> Result<Run> {
        self.server.ask(&Call::post(&[RUNS, run, "dismiss"])).await
    }

    async fn kept_work(&self, run: &str) -> Result<KeptWork> {
        self.server.ask(&Call::get(&[RUNS, run, "kept-work"])).await
    }

    async fn mark_applied(&self, run: RunId) -> Result<()> {
        match self.server.ask::<Run>(&Call::post(&[RUNS, &run.to_string(), "applied"])).await {
            Err(error) if matches!(error.code, Code::Forbidden | Code::ServiceTokenNotAllowed) => {
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    fn is_local(&self) -> bool {
        false
    }
}

fn with_choices(call: Call, choices: &Choices) -> Call {
    let Choices {
        deliver,
        model,
        runtime,
        mcp,
        max_steps,
        timeout,
        budget,
        max_cost,
        allow_hosts,
        sandbox,
        image,
    } = choices;
    call.with("queue", true)
        .with("allowHosts", Vec::from_iter(allow_hosts.iter().map(ToString::to_string)))
        .maybe("deliver", *deliver)
        .maybe("model", model.as_ref())
        .maybe("runtime", *runtime)
        .maybe("mcpConnectionId", mcp.as_ref())
        .maybe("maxSteps", *max_steps)
        .maybe("maxWallClockSeconds", *timeout)
        .maybe("budgetTier", *budget)
        .maybe("maxCostUsd", *max_cost)
        .maybe("sandbox", sandbox.as_ref().map(ToString::to_string))
        .maybe("image", image.as_ref())
}

fn check_unmoved(repo: Option<Origin>) -> Result<()> {
    let hint = "leave --repo out; `lockwork repos change` gives it another URL";
    repo.map_or(Ok(()), |_| {
        Err(Error::new(Code::InvalidRequest, "a run on a server stays with its repository", hint))
    })
}
