//! A person's accounts on forges, and their own tokens for repositories.

use lockwork_directory::{ForgeAccount, PersonalCredential};
use lockwork_engine::{NewCredential, NewLink};

use super::prelude::*;
use super::users::Whose;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_forge_accounts, link_forge_account, unlink_forge_account))
        .routes(routes!(list_credentials))
        .routes(routes!(save_credential, remove_credential))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Site {
    site: String,
}

#[utoipa::path(get, path = "/api/v1/forge-accounts",
    params(Whose, PageParams), responses((status = 200, body = List<ForgeAccount>)))]
async fn list_forge_accounts(
    Signed(caller): Signed,
    Query(whose): Query<Whose>,
    Paged(paging): Paged,
) -> Reply<List<ForgeAccount>> {
    Ok(List::of(caller.forge_accounts(whose.user_id.as_deref())?, paging))
}

/// A person has one account on a site, and an account belongs to one person.
#[utoipa::path(put, path = "/api/v1/forge-accounts",
    request_body = NewLink, params(Whose), responses((status = 200, body = Data<ForgeAccount>)))]
async fn link_forge_account(
    State(app): State<App>,
    Signed(caller): Signed,
    Query(whose): Query<Whose>,
    Json(body): Json<NewLink>,
) -> Reply<Data<ForgeAccount>> {
    data(app.engine.link(&caller, whose.user_id, body).await?)
}

/// Their grants on that host's repositories end with it.
#[utoipa::path(delete, path = "/api/v1/forge-accounts",
    params(Site, Whose), responses((status = 200, body = Data<ForgeAccount>)))]
async fn unlink_forge_account(
    State(app): State<App>,
    Signed(caller): Signed,
    Query(Site { site }): Query<Site>,
    Query(whose): Query<Whose>,
) -> Reply<Data<ForgeAccount>> {
    data(app.engine.unlink(&caller, whose.user_id, &site).await?)
}

#[utoipa::path(get, path = "/api/v1/credentials",
    params(Whose, PageParams), responses((status = 200, body = List<PersonalCredential>)))]
async fn list_credentials(
    Signed(caller): Signed,
    Query(whose): Query<Whose>,
    Paged(paging): Paged,
) -> Reply<List<PersonalCredential>> {
    Ok(List::of(caller.credentials(whose.user_id.as_deref())?, paging))
}

/// The caller's runs there then fetch, push and open their pull requests with this token.
#[utoipa::path(put, path = "/api/v1/repositories/{id}/credential",
    request_body = NewCredential, responses((status = 200, body = Data<PersonalCredential>)))]
async fn save_credential(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
    Json(body): Json<NewCredential>,
) -> Reply<Data<PersonalCredential>> {
    data(app.engine.save_credential(&caller, &id, body).await?)
}

#[utoipa::path(delete, path = "/api/v1/repositories/{id}/credential",
    params(Whose), responses((status = 200, body = Data<PersonalCredential>)))]
async fn remove_credential(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
    Query(Whose { user_id }): Query<Whose>,
) -> Reply<Data<PersonalCredential>> {
    data(
        app.engine
            .edit(&caller, move |it, editor| it.remove_credential(editor, user_id.as_deref(), &id))
            .await?,
    )
}
