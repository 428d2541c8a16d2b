//! Every route. A handler reads its request and calls the engine, which decides who may do what.

mod callbacks;
mod grants;
pub mod launches;
mod library;
mod mcp;
mod metrics;
mod organizations;
mod personal;
mod platform;
mod principals;
mod pull_requests;
mod repositories;
mod runs;
mod teams;
mod users;

use utoipa_axum::router::OpenApiRouter;

use crate::App;

type Routes = OpenApiRouter<App>;

/// What every handler's file uses.
mod prelude {
    pub use axum::extract::State;
    pub use serde::Deserialize;
    pub use utoipa::{IntoParams, ToSchema};
    pub use utoipa_axum::routes;

    pub(super) use super::Routes;
    pub use crate::App;
    pub use crate::extract::{Json, PageParams, Paged, Path, Query};
    pub use crate::reply::{Created, Data, List, Reply, data};
    pub use crate::sign_in::Signed;
}

pub fn all() -> Routes {
    let parts = [
        launches::routes(),
        runs::routes(),
        pull_requests::routes(),
        repositories::routes(),
        grants::routes(),
        personal::routes(),
        organizations::routes(),
        teams::routes(),
        principals::routes(),
        callbacks::routes(),
        mcp::routes(),
        users::routes(),
        library::routes(),
        platform::routes(),
        metrics::routes(),
    ];
    parts.into_iter().fold(Routes::new(), Routes::merge)
}
