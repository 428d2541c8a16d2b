//! Connections to MCP servers: a team's over HTTP, and the operator's own programs.

mod access;
mod binding;

use std::collections::BTreeMap;

use lockwork_core::{Code, Error, McpId, Result, TeamId};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

pub use self::access::McpAccess;
pub use self::binding::McpRefusal;
use crate::access::Permit;
use crate::names::{self, Named, find};
use crate::{Caller, Directory, Editor, SecretKey};

const MAX_CONNECTIONS_OF_A_TEAM: usize = 100;
const MAX_TOOL_RULES: usize = 100;
const DEFAULT_TIMEOUT_SECONDS: u32 = 60;
const MAX_TIMEOUT_SECONDS: u32 = 600;

/// Fails if the network's rules, which this crate does not know, refuse the connection's URL.
pub type CheckUrl = fn(&McpConnection, &Url) -> Result<()>;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct McpConnection {
    pub id: McpId,
    pub team_id: TeamId,
    pub name: String,
    pub transport: McpTransport,
    /// Its URL without the query, or its command, with what may be a secret masked.
    pub address: String,
    /// Those of its headers, or of its environment variables.
    pub secret_names: Vec<String>,
    /// The tools that agents may call. A `*` at the end of one stands for any ending.
    pub tools: Vec<String>,
    pub timeout_seconds: u32,
    pub allow_private_network: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum McpTransport {
    Http,
    Stdio,
}

/// A new connection needs `name` and `url`. In a change, what is left out stays as it was.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct McpSettings {
    pub name: Option<String>,
    /// Of a server that speaks streamable HTTP. It is stored encrypted.
    pub url: Option<String>,
    /// They replace all earlier ones, are stored encrypted, and are never returned.
    pub headers: Option<BTreeMap<String, String>>,
    /// In place of `url`. Only the command line on the server's machine may give it, or `env`.
    pub command: Option<Vec<String>>,
    pub env: Option<BTreeMap<String, String>>,
    /// None unless given.
    pub tools: Option<Vec<String>>,
    /// For each call; 60 unless given.
    #[schema(minimum = 1, maximum = 600)]
    pub timeout_seconds: Option<u32>,
    /// Admits http, and private and loopback addresses. It takes an ADMIN.
    pub allow_private_network: Option<bool>,
}

impl Named for McpConnection {
    type Id = McpId;
    const KIND: &'static str = "MCP connection";

    fn id(&self) -> McpId {
        self.id
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl McpConnection {
    pub fn allows(&self, tool: &str) -> bool {
        let tool = tool.to_lowercase();
        let covers = |rule: String| match rule.strip_suffix('*') {
            Some(start) => tool.starts_with(start),
            None => tool == rule,
        };
        self.tools.iter().map(|rule| rule.to_lowercase()).any(covers)
    }
}

impl Directory {
    pub fn mcp_connection(&self, id: McpId) -> Option<&McpConnection> {
        self.mcp_connections.get(&id)
    }
}

impl Caller {
    pub fn mcp_connections(&self, team: &str) -> Result<impl Iterator<Item = &McpConnection>> {
        self.as_lead_of(team).map(|(_, team)| self.mcp_connections_of(team.id))
    }

    pub fn mcp_connection(&self, team: &str, typed: &str) -> Result<&McpConnection> {
        self.managed_connection(team, typed).map(|(_, connection)| connection)
    }

    pub fn create_mcp_connection(
        &self,
        editor: &mut Editor,
        team: &str,
        new: McpSettings,
        key: &SecretKey,
        check: CheckUrl,
    ) -> Result<McpConnection> {
        let (permit, team) = self.as_lead_of(team)?;
        if self.mcp_connections_of(team.id).count() >= MAX_CONNECTIONS_OF_A_TEAM {
            let message = format!("the team has {MAX_CONNECTIONS_OF_A_TEAM} MCP connections");
            return Err(Error::new(Code::InvalidRequest, message, "remove one first"));
        }
        let blank = McpConnection {
            id: McpId::random(),
            team_id: team.id,
            name: String::new(),
            transport: McpTransport::Http,
            address: String::new(),
            secret_names: Vec::new(),
            tools: Vec::new(),
            timeout_seconds: DEFAULT_TIMEOUT_SECONDS,
            allow_private_network: false,
        };
        let (it, access) = self.changed_connection(&blank, None, new, check)?;
        editor.change(permit, "mcp.create", it.id, &it).save_connection(it, &access, key)
    }

    pub fn change_mcp_connection(
        &self,
        editor: &mut Editor,
        (team, typed): (&str, &str),
        change: McpSettings,
        key: &SecretKey,
        check: CheckUrl,
    ) -> Result<McpConnection> {
        let (permit, old) = self.managed_connection(team, typed)?;
        let before = self.directory.mcp_access(old, key)?;
        let (it, access) = self.changed_connection(old, Some(before), change, check)?;
        editor.change(permit, "mcp.change", it.id, &it).save_connection(it, &access, key)
    }

    pub fn remove_mcp_connection(
        &self,
        editor: &mut Editor,
        team: &str,
        typed: &str,
    ) -> Result<McpConnection> {
        let (permit, it) = self.managed_connection(team, typed)?;
        let draft = editor.change(permit, "mcp.remove", it.id, it);
        draft.mcp_connections.remove(it.id);
        draft.secrets.remove(it.id.to_string());
        Ok(it.clone())
    }

    /// Of every team. A program on the host is there only for the operator.
    pub(crate) fn visible_mcp_connections(&self) -> impl Iterator<Item = &McpConnection> {
        let all = self.directory.mcp_connections.values();
        all.filter(|it| it.transport == McpTransport::Http || self.is_operator())
    }

    fn mcp_connections_of(&self, team: TeamId) -> impl Iterator<Item = &McpConnection> {
        self.visible_mcp_connections().filter(move |it| it.team_id == team)
    }

    fn managed_connection(&self, team: &str, typed: &str) -> Result<(Permit, &McpConnection)> {
        let (permit, team) = self.as_lead_of(team)?;
        Ok((permit, find(self.mcp_connections_of(team.id), typed)?))
    }

    fn changed_connection(
        &self,
        old: &McpConnection,
        before: Option<McpAccess>,
        mut change: McpSettings,
        check: CheckUrl,
    ) -> Result<(McpConnection, McpAccess)> {
        if change.command.is_some() || change.env.is_some() {
            self.as_operator()?;
        }
        let old_origin = before.as_ref().and_then(McpAccess::url).map(|url| url.origin());
        let access = McpAccess::changed(before, &mut change)?;
        let others = self.directory.mcp_connections.values();
        let others = others.filter(|it| it.team_id == old.team_id && it.id != old.id);
        let tools = change.tools.as_ref().unwrap_or(&old.tools);
        names::within("the number of tools", tools.len(), 0..=MAX_TOOL_RULES)?;
        let seconds = change.timeout_seconds.unwrap_or(old.timeout_seconds);
        let it = McpConnection {
            name: names::unique(change.name.as_ref().unwrap_or(&old.name), others)?,
            transport: access.transport(),
            address: access.shown_address(),
            secret_names: access.secret_names(),
            tools: tools.iter().map(|rule| names::line("tools", rule)).collect::<Result<_>>()?,
            timeout_seconds: names::within("timeoutSeconds", seconds, 1..=MAX_TIMEOUT_SECONDS)?,
            allow_private_network: change
                .allow_private_network
                .unwrap_or(old.allow_private_network),
            ..*old
        };
        if let Some(url) = access.url() {
            let was_allowed = old.allow_private_network && old_origin == Some(url.origin());
            self.check_private_network(it.allow_private_network, was_allowed)?;
            check(&it, &url)?;
        }
        Ok((it, access))
    }
}
