//! Who may deliver to a repository without a linked account.

use lockwork_directory::{Grantee, NamedGrant};

use super::prelude::*;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_grants))
        .routes(routes!(grant_to_user, revoke_from_user))
        .routes(routes!(grant_to_principal, revoke_from_principal))
}

#[utoipa::path(get, path = "/api/v1/repositories/{id}/grants",
    params(PageParams), responses((status = 200, body = List<NamedGrant>)))]
async fn list_grants(
    Signed(caller): Signed,
    Path(id): Path<String>,
    Paged(paging): Paged,
) -> Reply<List<NamedGrant>> {
    Ok(List::of(caller.grants(&id)?, paging))
}

/// It takes an ADMIN, or the LEAD who gave the repository its URL and its credential.
#[utoipa::path(put, path = "/api/v1/repositories/{id}/grants/users/{userId}",
    responses((status = 200, body = Data<NamedGrant>)))]
async fn grant_to_user(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((id, user)): Path<(String, String)>,
) -> Reply<Data<NamedGrant>> {
    let whom = Grantee::User(user);
    data(app.engine.edit(&caller, move |it, editor| it.grant(editor, &id, &whom)).await?)
}

#[utoipa::path(delete, path = "/api/v1/repositories/{id}/grants/users/{userId}",
    responses((status = 200, body = Data<NamedGrant>)))]
async fn revoke_from_user(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((id, user)): Path<(String, String)>,
) -> Reply<Data<NamedGrant>> {
    let whom = Grantee::User(user);
    data(app.engine.edit(&caller, move |it, editor| it.revoke_grant(editor, &id, &whom)).await?)
}

/// The repository must be in the service principal's list.
#[utoipa::path(put, path = "/api/v1/repositories/{id}/grants/service-principals/{principalId}",
    responses((status = 200, body = Data<NamedGrant>)))]
async fn grant_to_principal(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((id, principal)): Path<(String, String)>,
) -> Reply<Data<NamedGrant>> {
    let whom = Grantee::ServicePrincipal(principal);
    data(app.engine.edit(&caller, move |it, editor| it.grant(editor, &id, &whom)).await?)
}

#[utoipa::path(delete, path = "/api/v1/repositories/{id}/grants/service-principals/{principalId}",
    responses((status = 200, body = Data<NamedGrant>)))]
async fn revoke_from_principal(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((id, principal)): Path<(String, String)>,
) -> Reply<Data<NamedGrant>> {
    let whom = Grantee::ServicePrincipal(principal);
    data(app.engine.edit(&caller, move |it, editor| it.revoke_grant(editor, &id, &whom)).await?)
}
