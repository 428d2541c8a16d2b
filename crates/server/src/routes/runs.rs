//! Reading, steering and stopping runs.

use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use bstr::ByteSlice;
use futures::{Stream, TryStreamExt, stream};
use lockwork_core::{Error, LoggedEvent, Run, RunStatus};
use lockwork_directory::{Read, Trace};
use lockwork_engine::{KeptWork, RunQuery, WorkRequest};
use lockwork_workspace::Binaries;
use serde::Serialize;

use super::prelude::*;
use crate::extract::invalid;
use crate::sign_in::Credential;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_runs))
        .routes(routes!(show_run))
        .routes(routes!(events))
        .routes(routes!(diff))
        .routes(routes!(kept_work))
        .routes(routes!(mark_applied))
        .routes(routes!(cancel))
        .routes(routes!(steer))
        .routes(routes!(dismiss))
        .routes(routes!(list_requests))
        .routes(routes!(show_request))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Filter {
    work_request_id: Option<String>,
    #[param(inline)]
    status: Option<RunStatus>,
    repo_id: Option<String>,
    team_id: Option<String>,
    /// Who launched it.
    user_id: Option<String>,
    agent: Option<String>,
}

impl From<Filter> for RunQuery {
    fn from(Filter { work_request_id, status, repo_id, team_id, user_id, agent }: Filter) -> Self {
        Self {
            request: work_request_id,
            status,
            repository: repo_id,
            team: team_id,
            user: user_id,
            agent,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct Patch {
    diff: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SteerBody {
    /// Up to 4,000 characters.
    message: String,
}

/// One server-sent event. It has no name, so that a browser's `onmessage` gets every type.
#[derive(ToSchema)]
struct SentEvent {
    /// To resume after it, send this as `Last-Event-ID`.
    id: String,
    /// An object with `seq`, `at`, `type` and that type's fields.
    #[schema(content_media_type = "application/json")]
    data: String,
}

/// Runs, newest first, without their diffs.
#[utoipa::path(get, path = "/api/v1/workflow-runs", params(Filter, PageParams), responses((status = 200, body = List<Run>)))]
async fn list_runs(
    State(app): State<App>,
    Signed(caller): Signed,
    Query(filter): Query<Filter>,
    Paged(paging): Paged,
) -> Reply<List<Run>> {
    Ok(List::new(app.engine.runs(&caller, filter.into(), paging).await?, paging))
}

#[utoipa::path(get, path = "/api/v1/workflow-runs/{id}", responses((status = 200, body = Data<Run>)))]
async fn show_run(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
) -> Reply<Data<Run>> {
    data(app.engine.find::<Read>(&caller, &id).await?.into_inner())
}

/// The run's log, as server-sent events, until `run.ended`.
#[utoipa::path(get, path = "/api/v1/workflow-runs/{id}/events", params(("Last-Event-ID" = Option<u64>, Header)),
    responses((status = 200, content_type = "text/event-stream", body = SentEvent)))]
async fn events(
    State(app): State<App>,
    Signed(caller): Signed,
    credential: Credential,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Reply<Sse<impl Stream<Item = Result<Event, Error>>>> {
    let run = app.engine.find::<Trace>(&caller, &id).await?;
    let seat = app.streams.seat(caller.actor())?;
    let last =
        headers.get("last-event-id").map_or("", |value| value.to_str().unwrap_or("?").trim());
    let last = if last.is_empty() { Ok(0) } else { last.parse() };
    let follower = app
        .engine
        .follow(&run, last.map_err(|_| invalid("Last-Event-ID is not an event's number"))?);
    let next = |(mut follower, app, credential, run): (
        lockwork_engine::Follower,
        App,
        Credential,
        Run,
    )| async move {
        let Some(events) = follower.next().await? else { return Ok(None) };
        // The stream must not outlast the right to read it.
        let Ok(run) = credential.caller(&app).await.and_then(|caller| caller.may::<Trace>(run))
        else {
            return Ok(None);
        };
        let events = stream::iter(events.into_iter().map(sent));
        Ok::<_, Error>(Some((events, (follower, app, credential, run.into_inner()))))
    };
    let batches = stream::try_unfold((follower, app, credential, run.into_inner()), next);
    let events = batches.try_flatten().inspect_ok(move |_| {
        let _held_by_the_stream = &seat;
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}

fn sent(logged: LoggedEvent) -> Result<Event, Error> {
    let data = serde_json::to_string(&logged).map_err(Error::internal)?;
    let sent = SentEvent { id: logged.seq.to_string(), data };
    Ok(Event::default().id(sent.id).data(sent.data))
}

/// The whole change of a run that has ended, as a patch.
#[utoipa::path(get, path = "/api/v1/workflow-runs/{id}/diff",
    responses((status = 200, body = Data<Patch>), (status = 409, body = crate::reply::ErrorBody)))]
async fn diff(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
) -> Reply<Data<Patch>> {
    let mut patch = Vec::new();
    if let Some(diff) = app.engine.diff(&app.engine.find(&caller, &id).await?).await? {
        diff.write(&mut patch, Binaries::Encoded).map_err(Error::internal)?;
    }
    data(Patch { diff: patch.to_str_lossy().into_owned() })
}

/// What `lockwork runs diff` and `runs apply` work from: the change, and those that it grew out of.
#[utoipa::path(get, path = "/api/v1/workflow-runs/{id}/kept-work",
    responses((status = 200, body = Data<KeptWork>), (status = 409, body = crate::reply::ErrorBody)))]
async fn kept_work(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
) -> Reply<Data<KeptWork>> {
    data(app.engine.kept_work(app.engine.find(&caller, &id).await?).await?)
}

/// Records that an ended run's change was written into a working tree.
#[utoipa::path(post, path = "/api/v1/workflow-runs/{id}/applied", responses((status = 200, body = Data<Run>)))]
async fn mark_applied(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
) -> Reply<Data<Run>> {
    data(app.engine.mark_applied(&app.engine.find(&caller, &id).await?).await?)
}

/// Asks a run to stop. It keeps its change, and ends a moment later.
#[utoipa::path(post, path = "/api/v1/workflow-runs/{id}/cancel", responses((status = 200, body = Data<Run>)))]
async fn cancel(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
) -> Reply<Data<Run>> {
    data(app.engine.cancel(&caller, app.engine.find(&caller, &id).await?).await?)
}

/// Gives the run's agent a message, which its next step takes.
#[utoipa::path(post, path = "/api/v1/workflow-runs/{id}/steer", request_body = SteerBody,
    responses((status = 200, body = Data<Run>), (status = 409, body = crate::reply::ErrorBody)))]
async fn steer(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
    Json(body): Json<SteerBody>,
) -> Reply<Data<Run>> {
    data(app.engine.steer(&caller, app.engine.find(&caller, &id).await?, &body.message).await?)
}

/// Records that an ended run needs nothing more from anyone.
#[utoipa::path(post, path = "/api/v1/workflow-runs/{id}/dismiss", responses((status = 200, body = Data<Run>)))]
async fn dismiss(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
) -> Reply<Data<Run>> {
    data(app.engine.dismiss(&app.engine.find(&caller, &id).await?).await?)
}

/// Requests, by their latest runs, to which the filters apply.
#[utoipa::path(get, path = "/api/v1/work-requests", params(Filter, PageParams), responses((status = 200, body = List<WorkRequest>)))]
async fn list_requests(
    State(app): State<App>,
    Signed(caller): Signed,
    Query(filter): Query<Filter>,
    Paged(paging): Paged,
) -> Reply<List<WorkRequest>> {
    Ok(List::new(app.engine.requests(&caller, filter.into(), paging).await?, paging))
}

#[utoipa::path(get, path = "/api/v1/work-requests/{id}", responses((status = 200, body = Data<WorkRequest>)))]
async fn show_request(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
) -> Reply<Data<WorkRequest>> {
    data(app.engine.request(&caller, &id).await?)
}
