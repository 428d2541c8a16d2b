//! Agents and skills, for ADMINs.

use lockwork_directory::{AgentVersion, NewAgent, NewSkill, Skill};

use super::prelude::*;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_agents, save_agent))
        .routes(routes!(show_agent, activate_agent))
        .routes(routes!(list_skills, save_skill))
        .routes(routes!(show_skill))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Owner {
    /// Without it, the GLOBAL agent.
    organization_id: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Activation {
    is_active: bool,
}

/// Every version of every agent.
#[utoipa::path(get, path = "/api/v1/admin/agents",
    params(PageParams), responses((status = 200, body = List<AgentVersion>)))]
async fn list_agents(Signed(caller): Signed, Paged(paging): Paged) -> Reply<List<AgentVersion>> {
    Ok(List::of(caller.agents()?.cloned(), paging))
}

/// Adds a version, unless the latest is the same.
#[utoipa::path(post, path = "/api/v1/admin/agents",
    request_body = NewAgent, responses((status = 201, body = Data<AgentVersion>)))]
async fn save_agent(
    State(app): State<App>,
    Signed(caller): Signed,
    Json(body): Json<NewAgent>,
) -> Reply<Created<AgentVersion>> {
    Ok(Created(app.engine.edit(&caller, move |it, editor| it.save_agent(editor, body)).await?))
}

/// The versions of `key`, newest first, or just `key@version`.
#[utoipa::path(get, path = "/api/v1/admin/agents/{key}",
    params(Owner, PageParams), responses((status = 200, body = List<AgentVersion>)))]
async fn show_agent(
    Signed(caller): Signed,
    Path(key): Path<String>,
    Query(query): Query<Owner>,
    Paged(paging): Paged,
) -> Reply<List<AgentVersion>> {
    let versions = caller.agent_versions(&key, query.organization_id.as_deref())?;
    Ok(List::of(versions.into_iter().rev().cloned(), paging))
}

/// Activates or deactivates all versions of `key`, or just `key@version`.
#[utoipa::path(patch, path = "/api/v1/admin/agents/{key}",
    request_body = Activation, params(Owner), responses((status = 200, body = Data<Vec<AgentVersion>>)))]
async fn activate_agent(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(key): Path<String>,
    Query(query): Query<Owner>,
    Json(body): Json<Activation>,
) -> Reply<Data<Vec<AgentVersion>>> {
    data(
        app.engine
            .edit(&caller, move |it, editor| {
                it.set_agent_active(editor, &key, query.organization_id.as_deref(), body.is_active)
            })
            .await?,
    )
}

/// Every revision of every skill.
#[utoipa::path(get, path = "/api/v1/admin/skills",
    params(PageParams), responses((status = 200, body = List<Skill>)))]
async fn list_skills(Signed(caller): Signed, Paged(paging): Paged) -> Reply<List<Skill>> {
    Ok(List::of(caller.skills()?.cloned(), paging))
}

/// Adds a revision, unless the latest is the same.
#[utoipa::path(post, path = "/api/v1/admin/skills",
    request_body = NewSkill, responses((status = 201, body = Data<Skill>)))]
async fn save_skill(
    State(app): State<App>,
    Signed(caller): Signed,
    Json(body): Json<NewSkill>,
) -> Reply<Created<Skill>> {
    Ok(Created(app.engine.edit(&caller, move |it, editor| it.save_skill(editor, body)).await?))
}

/// The latest revision of `name`, or `name@revision`.
#[utoipa::path(get, path = "/api/v1/admin/skills/{name}",
    responses((status = 200, body = Data<Skill>)))]
async fn show_skill(Signed(caller): Signed, Path(name): Path<String>) -> Reply<Data<Skill>> {
    data(caller.skill(&name)?.clone())
}
