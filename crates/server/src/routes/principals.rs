use lockwork_directory::{IssuedToken, NewPrincipal, NewToken, Principal, PrincipalChange, Token};

use super::prelude::*;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_principals, create_principal))
        .routes(routes!(show_principal, change_principal))
        .routes(routes!(list_principal_tokens, create_principal_token))
        .routes(routes!(revoke_principal_token))
}

#[utoipa::path(get, path = "/api/v1/teams/{teamId}/service-principals",
    params(PageParams), responses((status = 200, body = List<Principal>)))]
async fn list_principals(
    Signed(caller): Signed,
    Path(team): Path<String>,
    Paged(paging): Paged,
) -> Reply<List<Principal>> {
    Ok(List::by_name(caller.principals(&team)?, |it| &it.name, paging))
}

#[utoipa::path(post, path = "/api/v1/teams/{teamId}/service-principals",
    request_body = NewPrincipal, responses((status = 201, body = Data<Principal>)))]
async fn create_principal(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(team): Path<String>,
    Json(body): Json<NewPrincipal>,
) -> Reply<Created<Principal>> {
    Ok(Created(app.engine.create_principal(&caller, team, body).await?))
}

#[utoipa::path(get, path = "/api/v1/teams/{teamId}/service-principals/{id}",
    responses((status = 200, body = Data<Principal>)))]
async fn show_principal(
    Signed(caller): Signed,
    Path((team, id)): Path<(String, String)>,
) -> Reply<Data<Principal>> {
    data(caller.principal(&team, &id)?.clone())
}

#[utoipa::path(patch, path = "/api/v1/teams/{teamId}/service-principals/{id}",
    request_body = PrincipalChange, responses((status = 200, body = Data<Principal>)))]
async fn change_principal(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((team, id)): Path<(String, String)>,
    Json(body): Json<PrincipalChange>,
) -> Reply<Data<Principal>> {
    data(app.engine.change_principal(&caller, team, id, body).await?)
}

#[utoipa::path(get, path = "/api/v1/teams/{teamId}/service-principals/{id}/tokens",
    params(PageParams), responses((status = 200, body = List<Token>)))]
async fn list_principal_tokens(
    Signed(caller): Signed,
    Path((team, id)): Path<(String, String)>,
    Paged(paging): Paged,
) -> Reply<List<Token>> {
    Ok(List::by_name(caller.principal_tokens(&team, &id)?, |it| &it.name, paging))
}

/// It expires within 365 days, and at most two are live.
#[utoipa::path(post, path = "/api/v1/teams/{teamId}/service-principals/{id}/tokens",
    request_body = NewToken, responses((status = 201, body = Data<IssuedToken>)))]
async fn create_principal_token(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((team, id)): Path<(String, String)>,
    Json(body): Json<NewToken>,
) -> Reply<Created<IssuedToken>> {
    Ok(Created(
        app.engine
            .edit(&caller, move |it, editor| it.create_principal_token(editor, &team, &id, body))
            .await?,
    ))
}

#[utoipa::path(delete, path = "/api/v1/teams/{teamId}/service-principals/{id}/tokens/{tokenId}",
    responses((status = 200, body = Data<Token>)))]
async fn revoke_principal_token(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((team, id, token)): Path<(String, String, String)>,
) -> Reply<Data<Token>> {
    data(
        app.engine
            .edit(&caller, move |it, editor| it.revoke_principal_token(editor, &team, &id, &token))
            .await?,
    )
}
