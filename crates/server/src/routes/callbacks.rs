use lockwork_directory::{
    Endpoint, EndpointChange, EndpointWithSecret, NewEndpoint, NewSlackWebhook,
};
use lockwork_engine::Delivery;

use super::prelude::*;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_endpoints, create_endpoint))
        .routes(routes!(show_endpoint, change_endpoint, remove_endpoint))
        .routes(routes!(create_slack_webhook))
        .routes(routes!(rotate_secret))
        .routes(routes!(list_deliveries))
        .routes(routes!(redeliver))
}

#[utoipa::path(get, path = "/api/v1/teams/{teamId}/callback-endpoints",
    params(PageParams), responses((status = 200, body = List<Endpoint>)))]
async fn list_endpoints(
    Signed(caller): Signed,
    Path(team): Path<String>,
    Paged(paging): Paged,
) -> Reply<List<Endpoint>> {
    Ok(List::by_name(caller.endpoints(&team)?, |it| &it.name, paging))
}

/// Registers a place that the team's launches may be called back at.
#[utoipa::path(post, path = "/api/v1/teams/{teamId}/callback-endpoints",
    request_body = NewEndpoint, responses((status = 201, body = Data<EndpointWithSecret>)))]
async fn create_endpoint(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(team): Path<String>,
    Json(body): Json<NewEndpoint>,
) -> Reply<Created<EndpointWithSecret>> {
    Ok(Created(app.engine.create_endpoint(&caller, team, body).await?))
}

/// Has the team's notes sent to Slack. It is listed and removed as an endpoint.
#[utoipa::path(post, path = "/api/v1/teams/{teamId}/slack-webhooks",
    request_body = NewSlackWebhook, responses((status = 201, body = Data<Endpoint>)))]
async fn create_slack_webhook(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(team): Path<String>,
    Json(body): Json<NewSlackWebhook>,
) -> Reply<Created<Endpoint>> {
    Ok(Created(app.engine.create_slack_webhook(&caller, team, body).await?))
}

#[utoipa::path(get, path = "/api/v1/teams/{teamId}/callback-endpoints/{id}",
    responses((status = 200, body = Data<Endpoint>)))]
async fn show_endpoint(
    Signed(caller): Signed,
    Path((team, id)): Path<(String, String)>,
) -> Reply<Data<Endpoint>> {
    data(caller.endpoint(&team, &id)?.clone())
}

#[utoipa::path(patch, path = "/api/v1/teams/{teamId}/callback-endpoints/{id}",
    request_body = EndpointChange, responses((status = 200, body = Data<Endpoint>)))]
async fn change_endpoint(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((team, id)): Path<(String, String)>,
    Json(body): Json<EndpointChange>,
) -> Reply<Data<Endpoint>> {
    data(app.engine.change_endpoint(&caller, team, id, body).await?)
}

/// Nothing more is sent to it.
#[utoipa::path(delete, path = "/api/v1/teams/{teamId}/callback-endpoints/{id}",
    responses((status = 200, body = Data<Endpoint>)))]
async fn remove_endpoint(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((team, id)): Path<(String, String)>,
) -> Reply<Data<Endpoint>> {
    data(app.engine.edit(&caller, move |it, editor| it.remove_endpoint(editor, &team, &id)).await?)
}

/// Makes a new secret. For 24 hours the one before it signs too.
#[utoipa::path(post, path = "/api/v1/teams/{teamId}/callback-endpoints/{id}/rotate-secret",
    responses((status = 200, body = Data<EndpointWithSecret>)))]
async fn rotate_secret(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((team, id)): Path<(String, String)>,
) -> Reply<Data<EndpointWithSecret>> {
    data(app.engine.rotate_endpoint_secret(&caller, team, id).await?)
}

/// Those of the last 30 days, newest first.
#[utoipa::path(get, path = "/api/v1/teams/{teamId}/callback-endpoints/{id}/deliveries",
    params(PageParams), responses((status = 200, body = List<Delivery>)))]
async fn list_deliveries(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((team, id)): Path<(String, String)>,
    Paged(paging): Paged,
) -> Reply<List<Delivery>> {
    Ok(List::new(app.engine.deliveries(&caller, &team, &id, paging).await?, paging))
}

/// Sends a dead delivery again, with the same id and bytes.
#[utoipa::path(post,
    path = "/api/v1/teams/{teamId}/callback-endpoints/{id}/deliveries/{deliveryId}/redeliver",
    responses((status = 200, body = Data<Delivery>)))]
async fn redeliver(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((team, id, delivery)): Path<(String, String, String)>,
) -> Reply<Data<Delivery>> {
    data(app.engine.redeliver(&caller, &team, &id, &delivery).await?)
}
