//! The platform as a whole: its health, settings, spend and audit log.

use lockwork_core::AuditEntry;
use lockwork_directory::{Overrides, Settings};
use lockwork_engine::{AuditFilter, CapStanding, Grouping, UsageLine};
use serde::Serialize;

use super::prelude::*;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(health))
        .routes(routes!(openapi))
        .routes(routes!(show_settings, change_settings))
        .routes(routes!(usage))
        .routes(routes!(monthly_caps))
        .routes(routes!(audit_log))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Scope {
    organization_id: Option<String>,
    team_id: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct UsageQuery {
    /// Such as `2031-04`, in UTC. Without it, this one.
    month: Option<String>,
    #[serde(default)]
    #[param(inline)]
    by: By,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum By {
    Organization,
    #[default]
    Team,
    Person,
    Repository,
    Model,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct AuditQuery {
    actor_id: Option<String>,
    action: Option<String>,
    target: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Health {
    version: &'static str,
}

/// It fails once the server drains.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = Data<Health>)))]
async fn health(State(app): State<App>) -> Reply<Data<Health>> {
    app.runner()?;
    data(Health { version: env!("CARGO_PKG_VERSION") })
}

#[utoipa::path(get, path = "/api/v1/openapi.json", security(()), responses((status = 200, body = Object)))]
async fn openapi() -> axum::Json<&'static utoipa::openapi::OpenApi> {
    static DOCUMENT: std::sync::OnceLock<utoipa::openapi::OpenApi> = std::sync::OnceLock::new();
    axum::Json(DOCUMENT.get_or_init(crate::document::document))
}

/// As they hold on the platform, in an organization, or in a team.
#[utoipa::path(get, path = "/api/v1/admin/platform-settings",
    params(Scope), responses((status = 200, body = Data<Settings>)))]
async fn show_settings(
    Signed(caller): Signed,
    Query(query): Query<Scope>,
) -> Reply<Data<Settings>> {
    data(caller.settings(
        caller.settings_scope(query.organization_id.as_deref(), query.team_id.as_deref())?,
    )?)
}

/// Changes the keys that are given. `null` goes back to what holds above.
#[utoipa::path(put, path = "/api/v1/admin/platform-settings",
    request_body = Settings, params(Scope), responses((status = 200, body = Data<Settings>)))]
async fn change_settings(
    State(app): State<App>,
    Signed(caller): Signed,
    Query(query): Query<Scope>,
    Json(body): Json<Overrides>,
) -> Reply<Data<Settings>> {
    data(
        app.engine
            .edit(&caller, move |it, editor| {
                let scope =
                    it.settings_scope(query.organization_id.as_deref(), query.team_id.as_deref())?;
                it.change_settings(editor, scope, body)
            })
            .await?,
    )
}

/// A month's spend on the repositories that the caller can reach, the costliest first.
#[utoipa::path(get, path = "/api/v1/usage",
    params(UsageQuery, PageParams), responses((status = 200, body = List<UsageLine>)))]
async fn usage(
    State(app): State<App>,
    Signed(caller): Signed,
    Query(query): Query<UsageQuery>,
    Paged(paging): Paged,
) -> Reply<List<UsageLine>> {
    let by = match query.by {
        By::Organization => Grouping::Organization,
        By::Team => Grouping::Team,
        By::Person => Grouping::Launcher,
        By::Repository => Grouping::Repository,
        By::Model => Grouping::Model,
    };
    Ok(List::of(app.engine.usage(&caller, query.month.as_deref(), by).await?, paging))
}

/// The monthly caps that bind the caller, and how much of each is used.
#[utoipa::path(get, path = "/api/v1/usage/caps",
    params(PageParams), responses((status = 200, body = List<CapStanding>)))]
async fn monthly_caps(
    State(app): State<App>,
    Signed(caller): Signed,
    Paged(paging): Paged,
) -> Reply<List<CapStanding>> {
    Ok(List::of(app.engine.monthly_caps(&caller).await?, paging))
}

/// Who did what, newest first.
#[utoipa::path(get, path = "/api/v1/admin/audit-log",
    params(AuditQuery, PageParams), responses((status = 200, body = List<AuditEntry>)))]
async fn audit_log(
    State(app): State<App>,
    Signed(caller): Signed,
    Query(query): Query<AuditQuery>,
    Paged(paging): Paged,
) -> Reply<List<AuditEntry>> {
    let filter = AuditFilter { actor: query.actor_id, action: query.action, target: query.target };
    Ok(List::new(app.engine.audit_log(caller.may_administer()?, filter, paging).await?, paging))
}
