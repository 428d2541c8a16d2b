//! A client of the API: a server's over HTTP, or this home's within the process.

mod call;
mod connection;

use axum::Router;
use axum::body::{Body, to_bytes};
use lockwork_broker::Upstream;
use lockwork_core::{Error, Result};
use lockwork_engine::McpDialer;
use lockwork_server::{App, Operator};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tower::ServiceExt;

pub use self::call::Call;
pub use self::connection::Connection;
use crate::host::Host;

const PAGE: usize = 100;

pub enum Api {
    Server(Connection),
    InProcess(Router),
}

#[derive(Deserialize)]
struct Success<T> {
    data: T,
    meta: Option<Meta>,
}

#[derive(Deserialize)]
struct Meta {
    total: usize,
}

#[derive(Deserialize)]
struct Failure {
    error: Error,
}

impl Api {
    pub async fn open(host: &Host) -> Result<Self> {
        Ok(match Connection::of(host)? {
            Some(connection) => Self::Server(connection),
            None => {
                let site = host.public_url()?.map(String::from).unwrap_or_default();
                let env = host.environment();
                let mcp = McpDialer::new(Upstream::from_env(env), env);
                Self::InProcess(App::without_runner(host.engine().await?, &site, mcp).router())
            }
        })
    }

    /// What the answer has under `data`.
    pub async fn ask<T: DeserializeOwned>(&self, call: &Call) -> Result<T> {
        Ok(self.exchange(call).await?.data)
    }

    /// Page after page, up to `most` items.
    pub async fn list<T: DeserializeOwned>(&self, call: &Call, most: usize) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while items.len() < most {
            let limit = PAGE.min(most - items.len());
            let page = call.clone().query("limit", Some(limit)).query("offset", Some(items.len()));
            let Success::<Vec<T>> { data, meta } = self.exchange(&page).await?;
            let is_short = data.len() < limit;
            items.extend(data);
            if is_short || meta.is_none_or(|meta| items.len() >= meta.total) {
                break;
            }
        }
        Ok(items)
    }

    async fn exchange<T: DeserializeOwned>(&self, call: &Call) -> Result<Success<T>> {
        let router = match self {
            Self::Server(connection) => return connection.exchange(call).await,
            Self::InProcess(router) => router.clone(),
        };
        let base = "http://localhost".parse().map_err(Error::internal)?;
        let request = axum::http::Request::builder().method(call.method.clone());
        let request = request.uri(call.url(&base)?.as_str()).extension(Operator);
        let request = request.body(Body::from(call.body())).map_err(Error::internal)?;
        let Ok(response) = router.oneshot(request).await;
        let is_success = response.status().is_success();
        let bytes = to_bytes(response.into_body(), usize::MAX).await.map_err(Error::internal)?;
        match is_success {
            true => serde_json::from_slice(&bytes).map_err(Error::internal),
            false => Err(serde_json::from_slice::<Failure>(&bytes).map_err(Error::internal)?.error),
        }
    }
}
