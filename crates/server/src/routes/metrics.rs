//! For Prometheus.

use axum::http::header::{CONTENT_TYPE, HeaderName};

use super::prelude::*;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(metrics))
}

/// In Prometheus's text format, for an ADMIN.
#[utoipa::path(get, path = "/metrics", responses((status = 200, content_type = "text/plain", body = String)))]
async fn metrics(
    State(app): State<App>,
    Signed(caller): Signed,
) -> Reply<([(HeaderName, &'static str); 1], String)> {
    let report = app.metrics()?.report(&app.engine, &caller).await?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], report))
}
