//! The ways to start a run, and what a form needs to know first.

use std::fmt::Display;
use std::str::FromStr;

use axum::http::HeaderMap;
use lockwork_core::{Code, Deliver, Error, ModelName, Result, RuntimeName, Tier, Usd};
use lockwork_directory::{AgentSummary, LaunchLimits};
use lockwork_engine::{Callback, Choices, Launch, Manner, Publish, Receipt, Rerun, Source};
use serde::Serialize;

use super::prelude::*;
use crate::extract::invalid;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(launch))
        .routes(routes!(rerun))
        .routes(routes!(retry))
        .routes(routes!(publish))
        .routes(routes!(launchable_agents))
        .routes(routes!(launch_limits))
}

/// A body with these fields and those of [`Choices`]. `flatten` would let unknown ones through.
macro_rules! with_choices {
    ($(#[$doc:meta])* $name:ident { $($fields:tt)* }) => {
        $(#[$doc])*
        #[derive(Default, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            $($fields)*
            pub base_branch: Option<String>,
            pub deliver: Option<Deliver>,
            /// It can only lower the ceiling, as can the next.
            #[schema(minimum = 1)]
            pub max_steps: Option<u32>,
            #[schema(minimum = 1)]
            pub max_wall_clock_seconds: Option<u32>,
            pub budget_tier: Option<Tier>,
            pub max_cost_usd: Option<f64>,
            /// `provider/id`
            pub model: Option<ModelName>,
            /// Without it, the agent's.
            pub runtime: Option<RuntimeName>,
            /// The id or name of one of the owning team's, in place of the agent's.
            pub mcp_connection_id: Option<String>,
            /// Only an ADMIN's may have a private address.
            pub allow_hosts: Option<Vec<String>>,
            pub sandbox: Option<String>,
            pub image: Option<String>,
            /// Wait for a slot, rather than get a 429.
            pub queue: Option<bool>,
        }

        impl $name {
            fn choices(&self) -> Result<Choices> {
                let hosts = self.allow_hosts.iter().flatten().map(|host| parsed("allowHosts", host));
                Ok(Choices {
                    deliver: self.deliver,
                    model: self.model.clone(),
                    runtime: self.runtime,
                    mcp: self.mcp_connection_id.clone(),
                    max_steps: self.max_steps,
                    timeout: self.max_wall_clock_seconds,
                    budget: self.budget_tier,
                    max_cost: self.max_cost_usd.map(|it| parsed::<Usd>("maxCostUsd", &it.to_string())).transpose()?,
                    allow_hosts: hosts.collect::<Result<_>>()?,
                    sandbox: self.sandbox.as_deref().map(str::parse).transpose()?,
                    image: self.image.clone(),
                })
            }
        }
    };
}

with_choices!(LaunchBody {
    /// `key`, or `key@version` to pin a GLOBAL version.
    #[schema(example = "implementer")]
    pub agent: String,
    /// Up to 20,000 characters.
    #[schema(example = "Fix the failing test")]
    pub prompt: String,
    /// A repository's id, name or URL.
    #[schema(example = "acme/shop")]
    pub repo_id: String,
    pub callback: Option<Callback>,
});

with_choices!(
    /// What is left out stays as it was.
    RerunBody {
        /// Up to 4,000 characters, for this attempt alone.
        pub instructions: Option<String>,
        /// Start from the kept change.
        #[serde(rename = "continue")]
        pub continuing: Option<bool>,
    }
);

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct PublishBody {
    /// `branch` unless given.
    pub deliver: Option<Deliver>,
    pub exclude: Vec<String>,
    /// It takes a LEAD of the owning team.
    pub admit: Vec<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct ForRepository {
    repo_id: Option<String>,
}

fn parsed<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<T> {
    text.parse().map_err(|why| invalid(format!("{field}: {why}")))
}

fn manner(headers: &HeaderMap, queue: Option<bool>) -> Manner {
    let key = headers.get("idempotency-key").map(|key| key.as_bytes().escape_ascii().to_string());
    Manner { queue: queue.unwrap_or(false), idempotency_key: key, callback: None }
}

/// Launches an agent on a repository.
#[utoipa::path(post, path = "/api/v1/agent-runs", request_body = LaunchBody,
    params(("Idempotency-Key" = Option<String>, Header)), responses((status = 201, body = Data<Receipt>)))]
async fn launch(
    State(app): State<App>,
    Signed(caller): Signed,
    headers: HeaderMap,
    Json(body): Json<LaunchBody>,
) -> Reply<Created<Receipt>> {
    let (choices, site) = (body.choices()?, app.runner()?.site.clone());
    let callback = body.callback.map(|callback| Callback { site, ..callback });
    let launch = Launch {
        choices,
        manner: Manner { callback, ..manner(&headers, body.queue) },
        agent: body.agent,
        prompt: body.prompt,
        source: Source::Registered(body.repo_id),
        base_branch: body.base_branch,
    };
    let started =
        app.runner()?.start(async move |it| it.engine.launch(&caller, launch, &it.means).await);
    Ok(Created(started.await?))
}

/// Starts another attempt at a request, as the caller, and checks everything again.
#[utoipa::path(post, path = "/api/v1/agent-runs/{id}/rerun", request_body = RerunBody,
    params(("Idempotency-Key" = Option<String>, Header)), responses((status = 201, body = Data<Receipt>)))]
async fn rerun(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(target): Path<String>,
    headers: HeaderMap,
    Json(body): Json<RerunBody>,
) -> Reply<Created<Receipt>> {
    let rerun = Rerun {
        target,
        choices: body.choices()?,
        manner: manner(&headers, body.queue),
        instructions: body.instructions,
        continuing: body.continuing.unwrap_or(false),
        repo: None,
        base_branch: body.base_branch,
    };
    let started =
        app.runner()?.start(async move |it| it.engine.rerun(&caller, rerun, &it.means).await);
    Ok(Created(started.await?))
}

/// Always refuses an agent run, whose every attempt needs a branch of its own.
#[utoipa::path(post, path = "/api/v1/work-requests/{id}/retry")]
async fn retry(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
) -> Reply<()> {
    caller.person()?;
    let hint =
        format!("POST /api/v1/agent-runs/{}/rerun", app.engine.request(&caller, &id).await?.id);
    Err(Error::new(Code::UseAgentRunRerun, "an agent run is not retried, but run again", hint)
        .into())
}

/// Sends a kept change through the gate again, as a new run with no agent. It waits for a slot.
#[utoipa::path(post, path = "/api/v1/workflow-runs/{id}/publish", request_body = PublishBody,
    params(("Idempotency-Key" = Option<String>, Header)), responses((status = 201, body = Data<Receipt>)))]
async fn publish(
    State(app): State<App>,
    Signed(caller): Signed,
    Path(id): Path<String>,
    headers: HeaderMap,
    Json(body): Json<PublishBody>,
) -> Reply<Created<Receipt>> {
    let run = app.engine.find(&caller, &id).await?;
    let publish = Publish {
        deliver: body.deliver.unwrap_or(Deliver::Branch),
        exclude: body.exclude,
        admit: body.admit,
        repo: None,
        manner: manner(&headers, Some(true)),
    };
    let started = app
        .runner()?
        .start(async move |it| it.engine.publish(&caller, run, publish, &it.means).await);
    Ok(Created(started.await?))
}

/// The agents that can be launched, as a launch would resolve them.
#[utoipa::path(get, path = "/api/v1/agent-runs/agents", params(ForRepository),
    responses((status = 200, body = Data<Vec<AgentSummary>>)))]
async fn launchable_agents(
    Signed(caller): Signed,
    Query(query): Query<ForRepository>,
) -> Reply<Data<Vec<AgentSummary>>> {
    data(caller.launchable_agents(query.repo_id.as_deref())?)
}

/// The ceilings that a launch would meet.
#[utoipa::path(get, path = "/api/v1/agent-runs/limits", params(ForRepository),
    responses((status = 200, body = Data<LaunchLimits>)))]
async fn launch_limits(
    Signed(caller): Signed,
    Query(query): Query<ForRepository>,
) -> Reply<Data<LaunchLimits>> {
    data(caller.launch_limits(query.repo_id.as_deref())?)
}
