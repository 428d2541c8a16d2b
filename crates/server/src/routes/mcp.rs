use lockwork_directory::{Caller, Editor, McpConnection, McpSettings};
use lockwork_engine::McpTool;

use super::prelude::*;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_connections, create_connection))
        .routes(routes!(show_connection, change_connection, remove_connection))
        .routes(routes!(list_tools))
}

#[utoipa::path(get, path = "/api/v1/teams/{teamId}/mcp-connections",
    params(PageParams), responses((status = 200, body = List<McpConnection>)))]
async fn list_connections(
    Signed(caller): Signed,
    Path(team): Path<String>,
    Paged(paging): Paged,
) -> Reply<List<McpConnection>> {
    Ok(List::by_name(caller.mcp_connections(&team)?, |it| &it.name, paging))
}

/// Registers an MCP server, whose tools runs on the team's repositories may use.
#[utoipa::path(post, path = "/api/v1/teams/{teamId}/mcp-connections",
    request_body = McpSettings, responses((status = 201, body = Data<McpConnection>)))]
async fn create_connection(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(team): Path<String>,
    Json(body): Json<McpSettings>,
) -> Reply<Created<McpConnection>> {
    Ok(Created(app.engine.create_mcp_connection(&caller, team, body).await?))
}

#[utoipa::path(get, path = "/api/v1/teams/{teamId}/mcp-connections/{id}",
    responses((status = 200, body = Data<McpConnection>)))]
async fn show_connection(
    Signed(caller): Signed,
    Path((team, id)): Path<(String, String)>,
) -> Reply<Data<McpConnection>> {
    data(caller.mcp_connection(&team, &id)?.clone())
}

/// A new `url` needs the `headers` again.
#[utoipa::path(patch, path = "/api/v1/teams/{teamId}/mcp-connections/{id}",
    request_body = McpSettings, responses((status = 200, body = Data<McpConnection>)))]
async fn change_connection(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((team, id)): Path<(String, String)>,
    Json(body): Json<McpSettings>,
) -> Reply<Data<McpConnection>> {
    data(app.engine.change_mcp_connection(&caller, team, id, body).await?)
}

/// No further call is sent to it, even by a run under way.
#[utoipa::path(delete, path = "/api/v1/teams/{teamId}/mcp-connections/{id}",
    responses((status = 200, body = Data<McpConnection>)))]
async fn remove_connection(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((team, id)): Path<(String, String)>,
) -> Reply<Data<McpConnection>> {
    let remove =
        move |it: &Caller, editor: &mut Editor| it.remove_mcp_connection(editor, &team, &id);
    data(app.engine.edit(&caller, remove).await?)
}

/// Asks the connection's server for all its tools, allowed or not.
#[utoipa::path(get, path = "/api/v1/teams/{teamId}/mcp-connections/{id}/tools",
    responses((status = 200, body = Data<Vec<McpTool>>), (status = 422, body = crate::reply::ErrorBody)))]
async fn list_tools(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((team, id)): Path<(String, String)>,
) -> Reply<Data<Vec<McpTool>>> {
    data(app.engine.mcp_tools(&caller, &team, &id, &app.mcp).await?)
}
