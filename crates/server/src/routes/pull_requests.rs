//! The pull requests that runs opened, and the webhooks that tell of them.

use axum::http::{HeaderMap, StatusCode};
use lockwork_engine::{OutcomeLine, PullGrouping, PullRequest, PullState, Webhook};

use super::prelude::*;
use crate::extract::Raw;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_pull_requests))
        .routes(routes!(merge_outcomes))
        .routes(routes!(renew_webhook))
        .routes(routes!(receive_webhook))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Filter {
    repo_id: Option<String>,
    #[param(inline)]
    state: Option<PullState>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct OutcomeQuery {
    /// In which they were opened, such as `2031-04`, in UTC. Without it, any.
    month: Option<String>,
    #[serde(default)]
    #[param(inline)]
    by: By,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum By {
    #[default]
    Agent,
    Model,
    Team,
    Repository,
}

/// Newest first, as a server last saw them.
#[utoipa::path(get, path = "/api/v1/pull-requests",
    params(Filter, PageParams), responses((status = 200, body = List<PullRequest>)))]
async fn list_pull_requests(
    State(app): State<App>,
    Signed(caller): Signed,
    Query(Filter { repo_id, state }): Query<Filter>,
    Paged(paging): Paged,
) -> Reply<List<PullRequest>> {
    Ok(List::new(
        app.engine.pull_requests(&caller, repo_id.as_deref(), state, paging).await?,
        paging,
    ))
}

/// How many were merged, and what a merged change cost.
#[utoipa::path(get, path = "/api/v1/pull-requests/outcomes",
    params(OutcomeQuery, PageParams), responses((status = 200, body = List<OutcomeLine>)))]
async fn merge_outcomes(
    State(app): State<App>,
    Signed(caller): Signed,
    Query(OutcomeQuery { month, by }): Query<OutcomeQuery>,
    Paged(paging): Paged,
) -> Reply<List<OutcomeLine>> {
    let by = match by {
        By::Agent => PullGrouping::Agent,
        By::Model => PullGrouping::Model,
        By::Team => PullGrouping::Team,
        By::Repository => PullGrouping::Repository,
    };
    Ok(List::of(app.engine.merge_outcomes(&caller, month.as_deref(), by).await?, paging))
}

/// Makes a new secret for the repository's webhook. The one before it stops working.
#[utoipa::path(post, path = "/api/v1/repositories/{id}/webhook",
    responses((status = 200, body = Data<Webhook>)))]
async fn renew_webhook(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
) -> Reply<Data<Webhook>> {
    data(app.engine.renew_webhook(&caller, id, &app.site).await?)
}

/// For GitHub, GitLab and Gitea, each with its own signature in place of a token.
#[utoipa::path(post, path = "/api/v1/webhooks/forge", security(()),
    request_body = Object, responses((status = 204)))]
async fn receive_webhook(
    State(app): State<App>,
    headers: HeaderMap,
    Raw(body): Raw,
) -> Reply<StatusCode> {
    app.runner()?.engine.receive_webhook(&headers, &body).await?;
    Ok(StatusCode::NO_CONTENT)
}
