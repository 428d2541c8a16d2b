//! People, and their tokens.

use lockwork_directory::{Identity, IssuedToken, NewToken, NewUser, Token, User, UserChange};

use super::prelude::*;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(me))
        .routes(routes!(list_users, create_user))
        .routes(routes!(show_user, change_user))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(super) struct Whose {
    /// Without it, the caller's own. Another's takes an ADMIN.
    pub user_id: Option<String>,
}

/// Whom the token stands for.
#[utoipa::path(get, path = "/api/v1/me", responses((status = 200, body = Data<Identity>)))]
async fn me(Signed(caller): Signed) -> Reply<Data<Identity>> {
    data(caller.identity().clone())
}

#[utoipa::path(get, path = "/api/v1/users",
    params(PageParams), responses((status = 200, body = List<User>)))]
async fn list_users(Signed(caller): Signed, Paged(paging): Paged) -> Reply<List<User>> {
    Ok(List::by_name(Vec::from_iter(caller.users()?).iter(), |it| &it.name, paging))
}

#[utoipa::path(post, path = "/api/v1/users",
    request_body = NewUser, responses((status = 201, body = Data<User>)))]
async fn create_user(
    State(app): State<App>,
    Signed(caller): Signed,
    Json(body): Json<NewUser>,
) -> Reply<Created<User>> {
    Ok(Created(app.engine.edit(&caller, move |it, editor| it.create_user(editor, body)).await?))
}

#[utoipa::path(get, path = "/api/v1/users/{id}", responses((status = 200, body = Data<User>)))]
async fn show_user(Signed(caller): Signed, Path(id): Path<String>) -> Reply<Data<User>> {
    data(caller.user(&id)?)
}

#[utoipa::path(patch, path = "/api/v1/users/{id}",
    request_body = UserChange, responses((status = 200, body = Data<User>)))]
async fn change_user(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
    Json(body): Json<UserChange>,
) -> Reply<Data<User>> {
    data(app.engine.edit(&caller, move |it, editor| it.change_user(editor, &id, body)).await?)
}

#[utoipa::path(get, path = "/api/v1/tokens",
    params(Whose, PageParams), responses((status = 200, body = List<Token>)))]
async fn list_tokens(
    Signed(caller): Signed,
    Query(query): Query<Whose>,
    Paged(paging): Paged,
) -> Reply<List<Token>> {
    Ok(List::by_name(caller.tokens(query.user_id.as_deref())?, |it| &it.name, paging))
}

#[utoipa::path(post, path = "/api/v1/tokens",
    request_body = NewToken, params(Whose), responses((status = 201, body = Data<IssuedToken>)))]
async fn create_token(
    State(app): State<App>,
    Signed(caller): Signed,
    Query(query): Query<Whose>,
    Json(body): Json<NewToken>,
) -> Reply<Created<IssuedToken>> {
    Ok(Created(
        app.engine
            .edit(&caller, move |it, editor| {
                it.create_token(editor, query.user_id.as_deref(), body)
            })
            .await?,
    ))
}

#[utoipa::path(delete, path = "/api/v1/tokens/{id}",
    params(Whose), responses((status = 200, body = Data<Token>)))]
async fn revoke_token(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
    Query(query): Query<Whose>,
) -> Reply<Data<Token>> {
    data(
        app.engine
            .edit(&caller, move |it, editor| it.revoke_token(editor, query.user_id.as_deref(), &id))
            .await?,
    )
}
