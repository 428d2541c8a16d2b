use lockwork_directory::{NewRepository, Repository, RepositoryChange, Share};

use super::prelude::*;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_repositories, create_repository))
        .routes(routes!(show_repository, change_repository))
        .routes(routes!(put_share, remove_share))
}

#[utoipa::path(get, path = "/api/v1/repositories",
    params(PageParams), responses((status = 200, body = List<Repository>)))]
async fn list_repositories(
    Signed(caller): Signed,
    Paged(paging): Paged,
) -> Reply<List<Repository>> {
    Ok(List::by_name(caller.repositories()?, |it| &it.name, paging))
}

/// It takes a LEAD of the team. Only an ADMIN may give a path, or a host that is not allowed.
#[utoipa::path(post, path = "/api/v1/repositories",
    request_body = NewRepository, responses((status = 201, body = Data<Repository>)))]
async fn create_repository(
    State(app): State<App>,
    Signed(caller): Signed,
    Json(body): Json<NewRepository>,
) -> Reply<Created<Repository>> {
    Ok(Created(app.engine.create_repository(&caller, body).await?))
}

#[utoipa::path(get, path = "/api/v1/repositories/{id}",
    responses((status = 200, body = Data<Repository>)))]
async fn show_repository(
    Signed(caller): Signed,
    Path(id): Path<String>,
) -> Reply<Data<Repository>> {
    data(caller.repository(&id)?.clone())
}

#[utoipa::path(patch, path = "/api/v1/repositories/{id}",
    request_body = RepositoryChange, responses((status = 200, body = Data<Repository>)))]
async fn change_repository(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
    Json(body): Json<RepositoryChange>,
) -> Reply<Data<Repository>> {
    data(app.engine.change_repository(&caller, id, body).await?)
}

/// Lets another team view the repository and its runs, and do what the body grants.
#[utoipa::path(put, path = "/api/v1/repositories/{id}/shares/{teamId}",
    request_body = Share, responses((status = 200, body = Data<Repository>)))]
async fn put_share(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((id, team)): Path<(String, String)>,
    Json(body): Json<Share>,
) -> Reply<Data<Repository>> {
    data(
        app.engine
            .edit(&caller, move |it, editor| it.set_share(editor, &id, &team, Some(body)))
            .await?,
    )
}

#[utoipa::path(delete, path = "/api/v1/repositories/{id}/shares/{teamId}",
    responses((status = 200, body = Data<Repository>)))]
async fn remove_share(
    State(app): State<App>,
    Signed(caller): Signed,
    Path((id, team)): Path<(String, String)>,
) -> Reply<Data<Repository>> {
    data(app.engine.edit(&caller, move |it, editor| it.set_share(editor, &id, &team, None)).await?)
}
