use lockwork_directory::{NewOrganization, OrgRole, Organization, OrganizationChange, User};

use super::prelude::*;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_organizations, create_organization))
        .routes(routes!(show_organization, change_organization))
        .routes(routes!(put_organization_member, remove_organization_member))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct OrgMembership {
    #[serde(default)]
    role: OrgRole,
}

#[utoipa::path(get, path = "/api/v1/organizations",
    params(PageParams), responses((status = 200, body = List<Organization>)))]
async fn list_organizations(
    Signed(caller): Signed,
    Paged(paging): Paged,
) -> Reply<List<Organization>> {
    Ok(List::by_name(caller.organizations()?, |it| &it.name, paging))
}

#[utoipa::path(post, path = "/api/v1/organizations",
    request_body = NewOrganization, responses((status = 201, body = Data<Organization>)))]
async fn create_organization(
    State(app): State<App>,
    Signed(caller): Signed,
    Json(body): Json<NewOrganization>,
) -> Reply<Created<Organization>> {
    Ok(Created(
        app.engine.edit(&caller, move |it, editor| it.create_organization(editor, body)).await?,
    ))
}

#[utoipa::path(get, path = "/api/v1/organizations/{id}",
    responses((status = 200, body = Data<Organization>)))]
async fn show_organization(
    Signed(caller): Signed,
    Path(id): Path<String>,
) -> Reply<Data<Organization>> {
    data(caller.organization(Some(&id))?.clone())
}

#[utoipa::path(patch, path = "/api/v1/organizations/{id}",
    request_body = OrganizationChange, responses((status = 200, body = Data<Organization>)))]
async fn change_organization(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
    Json(body): Json<OrganizationChange>,
) -> Reply<Data<Organization>> {
    data(
        app.engine
            .edit(&caller, move |it, editor| it.change_organization(editor, &id, body))
            .await?,
    )
}

#[utoipa::path(put, path = "/api/v1/organizations/{id}/members/{userId}",
    request_body = OrgMembership, responses((status = 200, body = Data<User>)))]
async fn put_organization_member(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((id, user)): Path<(String, String)>,
    Json(body): Json<OrgMembership>,
) -> Reply<Data<User>> {
    data(
        app.engine
            .edit(&caller, move |it, editor| {
                it.set_organization_role(editor, &id, &user, Some(body.role))
            })
            .await?,
    )
}

/// Takes a user out of the organization and all its teams.
#[utoipa::path(delete, path = "/api/v1/organizations/{id}/members/{userId}",
    responses((status = 200, body = Data<User>)))]
async fn remove_organization_member(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((id, user)): Path<(String, String)>,
) -> Reply<Data<User>> {
    data(
        app.engine
            .edit(&caller, move |it, editor| it.set_organization_role(editor, &id, &user, None))
            .await?,
    )
}
