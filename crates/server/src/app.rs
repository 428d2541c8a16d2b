//! What every handler has, and the router over all of them.

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use lockwork_core::{Code, Error, Result};
use lockwork_engine::{Engine, McpDialer};

use crate::bounds::Streams;
use crate::extract::MAX_BODY_BYTES;
use crate::reply::Failure;
use crate::routes;
use crate::runner::{Runner, shutting_down};
use crate::sign_in::SignIns;
use crate::telemetry::Metrics;

#[derive(Clone)]
pub struct App {
    pub(crate) engine: Engine,
    pub(crate) mcp: McpDialer,
    runner: Option<Arc<Runner>>,
    pub(crate) sign_ins: Arc<SignIns>,
    pub(crate) streams: Arc<Streams>,
    /// Where others find the server. Empty if a command's own process was not told.
    pub(crate) site: Arc<str>,
}

/// On a request that the command line makes within its own process, in place of a token.
#[derive(Clone, Copy)]
pub struct Operator;

impl App {
    /// It answers all but launches.
    pub fn without_runner(engine: Engine, site: &str, mcp: McpDialer) -> Self {
        let streams = Streams::at_most(usize::MAX).into();
        Self { engine, mcp, runner: None, sign_ins: Arc::default(), streams, site: site.into() }
    }

    pub(crate) fn with(runner: Arc<Runner>, streams: Streams) -> Self {
        let plain =
            Self::without_runner(runner.engine.clone(), &runner.site, runner.means.mcp.clone());
        Self { runner: Some(runner), streams: streams.into(), ..plain }
    }

    pub fn router(self) -> Router {
        let failure = |code, message: &'static str| {
            async move || {
                Failure(Error::new(code, message, "the routes are in /api/v1/openapi.json"))
            }
        };
        (Router::from(routes::all()))
            .fallback(failure(Code::NotFound, "there is no such route"))
            .method_not_allowed_fallback(failure(
                Code::MethodNotAllowed,
                "the route does not take that method",
            ))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .with_state(self)
    }

    pub(crate) fn runner(&self) -> Result<&Arc<Runner>> {
        self.runner.as_ref().filter(|runner| !runner.is_draining()).ok_or_else(shutting_down)
    }

    pub(crate) fn metrics(&self) -> Result<&Metrics> {
        self.runner.as_ref().map(|runner| &runner.telemetry.metrics).ok_or_else(|| {
            Error::new(Code::NotFound, "only a server has metrics", "start one: lockwork serve")
        })
    }
}
