//! Managing connections to MCP servers, and opening them.

use std::time::Duration;

use lockwork_core::{Code, Error, Result, RunSpec, inert_line, shortened};
use lockwork_directory::{
    Caller, Directory, McpAccess, McpConnection, McpRefusal, McpSettings, ResolvedAgent,
};
use lockwork_mcp::{Dialer, Server, Session, Tool};
use lockwork_scan::Masker;
use serde::Serialize;
use url::Url;
use utoipa::ToSchema;

use crate::Engine;
use crate::callbacks::{clearance, remedy};
use crate::log::masked;

const MAX_SHOWN_CHARS: usize = 2000;

/// One of the tools that a connection's server lists.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct McpTool {
    pub name: String,
    pub description: String,
    /// By the connection's `tools`.
    pub is_allowed: bool,
    /// Why no model could be offered it.
    pub fault: Option<String>,
}

/// A connection with its credentials.
pub(crate) struct Binding {
    pub connection: McpConnection,
    pub access: McpAccess,
}

impl Engine {
    pub async fn create_mcp_connection(
        &self,
        caller: &Caller,
        team: String,
        new: McpSettings,
    ) -> Result<McpConnection> {
        let key = self.secret_key().await?;
        self.edit(caller, move |it, editor| {
            it.create_mcp_connection(editor, &team, new, &key, check_url)
        })
        .await
    }

    pub async fn change_mcp_connection(
        &self,
        caller: &Caller,
        team: String,
        typed: String,
        change: McpSettings,
    ) -> Result<McpConnection> {
        let key = self.secret_key().await?;
        self.edit(caller, move |it, editor| {
            it.change_mcp_connection(editor, (&team, &typed), change, &key, check_url)
        })
        .await
    }

    /// Asks its server now.
    pub async fn mcp_tools(
        &self,
        caller: &Caller,
        team: &str,
        typed: &str,
        dialer: &Dialer,
    ) -> Result<Vec<McpTool>> {
        let connection = caller.mcp_connection(team, typed)?;
        let binding = self.unsealed(&*self.directory().await?, connection)?;
        let masker = Masker::new(binding.access.secrets());
        let shown = |text: &str| shortened(&masked(&masker, text), MAX_SHOWN_CHARS).into_owned();
        let (session, tools) = binding.open(dialer).await.map_err(|why| {
            let (name, why) = (&connection.name, shown(&why));
            let why = Vec::from_iter(why.split_whitespace()).join(" ");
            let message = format!("`{name}` did not list its tools: {}", inert_line(&why));
            let hint = match binding.access {
                McpAccess::Http { .. } => "check its URL and its headers",
                McpAccess::Stdio { .. } => {
                    "check its command and its variables: each word of the command is an argument \
                     of its own after `--`, and it starts in an empty folder, so paths must be absolute"
                }
            };
            Error::new(Code::McpUnavailable, message, hint)
        })?;
        session.close().await;
        let described = |Tool { name, description, parameters }| McpTool {
            is_allowed: connection.allows(&name),
            name: shown(&name),
            description: shown(&description),
            fault: parameters.err(),
        };
        Ok(tools.into_iter().map(described).collect())
    }

    /// `None` if the run names no connection.
    pub(crate) async fn mcp_binding(
        &self,
        spec: &RunSpec,
        agent: Option<&ResolvedAgent>,
    ) -> Option<Result<Binding, McpRefusal>> {
        let agent = &agent?.version;
        let id = spec.asked.mcp_connection_id.or(agent.mcp_connection_id)?;
        let refusal =
            |error: Error| McpRefusal { connection: id.to_string(), reason: error.message };
        let directory = match self.directory().await {
            Ok(directory) => directory,
            Err(error) => return Some(Err(refusal(error))),
        };
        let linked = |login: &str| {
            directory.user_linked_to(self.forges.locate(&spec.repo).ok()?.site(), login)
        };
        let connection = directory.mcp_to_bind(id, spec, agent, linked);
        Some(connection.and_then(|it| self.unsealed(&directory, it).map_err(refusal)))
    }

    fn unsealed(&self, directory: &Directory, connection: &McpConnection) -> Result<Binding> {
        let access = directory.mcp_access(connection, &self.home.secret_key()?)?;
        Ok(Binding { connection: connection.clone(), access })
    }
}

impl Binding {
    /// No text in what it gives has been masked.
    pub async fn open(&self, dialer: &Dialer) -> Result<(Session, Vec<Tool>), String> {
        let server = match &self.access {
            McpAccess::Http { url, headers } => Server::Http {
                url: url.parse().map_err(|_| "its URL cannot be read")?,
                clearance: clearance(self.connection.allow_private_network),
                headers: headers.clone(),
            },
            McpAccess::Stdio { command, env } => {
                Server::Stdio { command: command.clone(), env: env.clone() }
            }
        };
        dialer.open(server, Duration::from_secs(self.connection.timeout_seconds.into())).await
    }
}

/// It only tells early what every request would find.
fn check_url(connection: &McpConnection, url: &Url) -> Result<()> {
    clearance(connection.allow_private_network).check(url).map_err(|why| {
        let hint = remedy(&why).unwrap_or("give another URL");
        Error::new(Code::InvalidRequest, format!("`url` is refused: {why}"), hint)
    })
}
