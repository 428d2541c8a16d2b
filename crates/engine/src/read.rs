//! Reading runs, from any process. What a caller cannot reach is not there.

use std::time::Duration;

use jiff::Timestamp;
use lockwork_core::{
    Code, LoggedEvent, Page, Paging, RequestId, Result, Run, RunEvent, RunId, RunStatus,
};
use lockwork_directory::{Act, Caller, Permitted, Read, Trace};
use lockwork_store::RunFilter;
use lockwork_workspace::{Change, Diff};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{Engine, blocking};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const EVENTS_PER_READ: u64 = 500;

/// What is left out matches all.
#[derive(Clone, Default)]
pub struct RunQuery {
    /// A request's id, or a unique prefix of it.
    pub request: Option<String>,
    pub status: Option<RunStatus>,
    /// Here and below, an id or a name.
    pub repository: Option<String>,
    pub team: Option<String>,
    pub user: Option<String>,
    pub agent: Option<String>,
}

/// What someone asked for, through all its attempts.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkRequest {
    pub id: RequestId,
    pub title: String,
    pub created_at: Timestamp,
    pub attempts: u64,
    pub latest_run: Run,
}

/// Reads one run's log as it grows.
pub struct Follower {
    engine: Engine,
    run: RunId,
    last_seq: u64,
    ended: bool,
    /// Nothing came in the last wait.
    is_idle: bool,
}

impl Engine {
    /// The run whose id starts with `prefix`.
    pub async fn find<A: Act>(&self, caller: &Caller, prefix: &str) -> Result<Permitted<A>> {
        caller.may(self.store.run(self.store.find(prefix, caller.reach()).await?).await?)
    }

    /// The same run, as it is now.
    pub async fn reload<A>(&self, run: &Permitted<A>) -> Result<Run> {
        self.store.run(run.id).await
    }

    /// Newest first, without their diffs.
    pub async fn runs(
        &self,
        caller: &Caller,
        query: RunQuery,
        paging: Paging,
    ) -> Result<Page<Run>> {
        self.store.list(filter(caller, query)?, paging).await
    }

    /// By their latest runs, which are what `query` is about.
    pub async fn requests(
        &self,
        caller: &Caller,
        query: RunQuery,
        paging: Paging,
    ) -> Result<Page<WorkRequest>> {
        let filter = RunFilter { only_latest: true, ..filter(caller, query)? };
        let Page { items, total } = self.store.list(filter, paging).await?;
        let histories =
            self.store.histories(items.iter().map(|run| run.work_request_id).collect()).await?;
        let request = |(run, (attempts, created_at)): (Run, _)| WorkRequest {
            id: run.work_request_id,
            title: run.title.clone(),
            created_at,
            attempts,
            latest_run: run,
        };
        Ok(Page { items: items.into_iter().zip(histories).map(request).collect(), total })
    }

    pub async fn request(&self, caller: &Caller, prefix: &str) -> Result<WorkRequest> {
        let query = RunQuery { request: Some(prefix.to_owned()), ..RunQuery::default() };
        let found = self.requests(caller, query, Paging { limit: 1, offset: 0 }).await?.items.pop();
        found.ok_or_else(|| lockwork_store::not_found("request", prefix))
    }

    /// The whole change of a run that has ended. `None` if it never had a workspace.
    pub async fn diff(&self, run: &Permitted<Read>) -> Result<Option<Diff>> {
        let change = self.kept_if_any(run).await?;
        blocking(|| Ok(change.map(Diff::new))).await
    }

    pub(crate) async fn kept_if_any(&self, run: &Run) -> Result<Option<Change>> {
        match self.kept(run).await {
            Err(error) if error.code == Code::NoKeptChange && run.expired_at.is_none() => Ok(None),
            change => change.map(Some),
        }
    }

    pub(crate) async fn change(&self, run: RunId) -> Result<Option<Change>> {
        self.store.change(run).await?.as_deref().map(Change::from_record).transpose()
    }

    /// Closes the run first if its owner has died, so that nobody waits for it in vain.
    async fn has_ended(&self, run: RunId) -> Result<bool> {
        self.recover(&[run]).await?;
        Ok(self.store.run(run).await?.status.is_final())
    }

    /// From the event after number `after_seq`; 0 is from the first.
    pub fn follow(&self, run: &Permitted<Trace>, after_seq: u64) -> Follower {
        let is_idle = run.status.is_final();
        Follower { engine: self.clone(), run: run.id, last_seq: after_seq, ended: false, is_idle }
    }
}

fn filter(caller: &Caller, query: RunQuery) -> Result<RunFilter> {
    let RunQuery { request, status, repository, team, user, agent } = query;
    Ok(RunFilter {
        reach: caller.reach_to_read()?,
        request,
        status,
        repository: repository.map(|typed| caller.repository_id(&typed)).transpose()?,
        team: team.map(|typed| caller.team(&typed).map(|it| it.id)).transpose()?,
        user: user.map(|typed| caller.user(&typed).map(|it| it.id)).transpose()?,
        agent: agent.map(|key| key.trim().to_ascii_lowercase()),
        only_latest: false,
    })
}

impl Follower {
    /// The next events, waiting for some if need be. `None` after the last.
    pub async fn next(&mut self) -> Result<Option<Vec<LoggedEvent>>> {
        while !self.ended {
            let log_grew = self.engine.live.watch_log(self.run);
            let had_ended =
                self.is_idle && log_grew.is_none() && self.engine.has_ended(self.run).await?;
            let events = self.engine.store.events(self.run, self.last_seq, EVENTS_PER_READ).await?;
            if let Some(last) = events.last() {
                self.last_seq = last.seq;
                self.ended = matches!(last.event, RunEvent::Ended { .. });
                return Ok(Some(events));
            }
            // An old run's log is gone, and with it the event that ends it.
            self.ended = had_ended;
            match log_grew {
                Some(mut log_grew) => self.is_idle = log_grew.changed().await.is_err(),
                None if had_ended => {}
                None => {
                    tokio::time::sleep(POLL_INTERVAL).await;
                    self.is_idle = true;
                }
            }
        }
        Ok(None)
    }
}
