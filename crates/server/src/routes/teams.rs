use lockwork_directory::{Member, NewTeam, Role, Team, TeamChange};

use super::prelude::*;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_teams, create_team))
        .routes(routes!(show_team, change_team))
        .routes(routes!(list_members))
        .routes(routes!(put_member, remove_member))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct TeamMembership {
    #[serde(default)]
    role: Role,
}

#[utoipa::path(get, path = "/api/v1/teams",
    params(PageParams), responses((status = 200, body = List<Team>)))]
async fn list_teams(Signed(caller): Signed, Paged(paging): Paged) -> Reply<List<Team>> {
    Ok(List::by_name(caller.teams()?, |it| &it.name, paging))
}

#[utoipa::path(post, path = "/api/v1/teams",
    request_body = NewTeam, responses((status = 201, body = Data<Team>)))]
async fn create_team(
    State(app): State<App>,
    Signed(caller): Signed,
    Json(body): Json<NewTeam>,
) -> Reply<Created<Team>> {
    Ok(Created(app.engine.edit(&caller, move |it, editor| it.create_team(editor, body)).await?))
}

#[utoipa::path(get, path = "/api/v1/teams/{teamId}", responses((status = 200, body = Data<Team>)))]
async fn show_team(Signed(caller): Signed, Path(team): Path<String>) -> Reply<Data<Team>> {
    data(caller.team(&team)?.clone())
}

#[utoipa::path(patch, path = "/api/v1/teams/{teamId}",
    request_body = TeamChange, responses((status = 200, body = Data<Team>)))]
async fn change_team(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(team): Path<String>,
    Json(body): Json<TeamChange>,
) -> Reply<Data<Team>> {
    data(app.engine.edit(&caller, move |it, editor| it.change_team(editor, &team, body)).await?)
}

#[utoipa::path(get, path = "/api/v1/teams/{teamId}/members",
    params(PageParams), responses((status = 200, body = List<Member>)))]
async fn list_members(
    Signed(caller): Signed,
    Path(team): Path<String>,
    Paged(paging): Paged,
) -> Reply<List<Member>> {
    Ok(List::by_name(Vec::from_iter(caller.members(&team)?).iter(), |it| &it.name, paging))
}

/// Adds a user to the team, and to its organization, or changes their role.
#[utoipa::path(put, path = "/api/v1/teams/{teamId}/members/{userId}",
    request_body = TeamMembership, responses((status = 200, body = Data<Member>)))]
async fn put_member(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((team, user)): Path<(String, String)>,
    Json(body): Json<TeamMembership>,
) -> Reply<Data<Member>> {
    data(
        app.engine
            .edit(&caller, move |it, editor| {
                it.set_team_role(editor, &team, &user, Some(body.role))
            })
            .await?,
    )
}

#[utoipa::path(delete, path = "/api/v1/teams/{teamId}/members/{userId}",
    responses((status = 200, body = Data<Member>)))]
async fn remove_member(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((team, user)): Path<(String, String)>,
) -> Reply<Data<Member>> {
    data(
        app.engine
            .edit(&caller, move |it, editor| it.set_team_role(editor, &team, &user, None))
            .await?,
    )
}
