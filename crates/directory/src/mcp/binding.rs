//! Which runs get a connection's tools.

use std::sync::Arc;

use lockwork_core::{Actor, Code, Error, McpId, Result, RunSpec, Tenancy, UserId};

use super::{McpConnection, McpTransport};
use crate::names::{self, find};
use crate::{AgentVersion, Caller, Directory};

const NOT_GRANTED: &str = "the agent's toolKeys leave out `mcp`";
const OPERATORS_OWN: &str =
    "a program on the host serves only the operator's own runs, on a folder or a URL";

pub struct McpRefusal {
    /// Its id, where its name is not this run's to know.
    pub connection: String,
    pub reason: String,
}

impl AgentVersion {
    fn takes_mcp(&self) -> bool {
        let keys = self.tool_keys.as_deref().unwrap_or_default();
        keys.is_empty() || keys.iter().any(|key| key == "mcp")
    }
}

impl Caller {
    /// The connection that a launch names in place of its agent's.
    pub fn mcp_to_launch(&self, typed: &str, agent: &AgentVersion, run: &Tenancy) -> Result<McpId> {
        if !self.may_use_mcp(run) {
            let message = "the repository is not shared with you to use its team's MCP connections";
            let hint = "ask a LEAD of the team that owns it to share it with --mcp";
            return Err(Error::new(Code::Forbidden, message, hint));
        }
        let connection = find(self.mcp_connections_of(run.team_id), typed)?;
        if connection.transport == McpTransport::Stdio && run.repo_id.is_some() {
            return Err(Error::new(Code::InvalidRequest, OPERATORS_OWN, "use one with a URL"));
        }
        if !agent.takes_mcp() {
            let hint = format!("add `mcp` to the tools of `{}`", agent.key);
            return Err(Error::new(Code::InvalidRequest, NOT_GRANTED, hint));
        }
        Ok(connection.id)
    }

    /// The connection that an agent names, of any team.
    pub(crate) fn mcp_for_agent(&self, typed: &str) -> Result<McpId> {
        find(self.visible_mcp_connections(), typed).map(|it| it.id).map_err(|error| Error {
            message: format!("`mcpConnectionId`: {}", error.message),
            ..error
        })
    }
}

impl Directory {
    /// `linked` gives the user behind a login on its forge.
    pub fn mcp_to_bind<'a>(
        self: &'a Arc<Self>,
        id: McpId,
        spec: &RunSpec,
        agent: &AgentVersion,
        linked: impl Fn(&str) -> Option<UserId>,
    ) -> Result<&'a McpConnection, McpRefusal> {
        let run = &spec.tenancy;
        let Some(it) = self.mcp_connection(id).filter(|it| it.team_id == run.team_id) else {
            let reason = "the team that owns the repository has no such connection".to_owned();
            return Err(McpRefusal { connection: id.to_string(), reason });
        };
        let may = |actor| self.clone().acting_for(actor).is_ok_and(|it| it.may_use_mcp(run));
        let mut askers = spec.asked_by.iter().flatten();
        let is_the_operators = run.repo_id.is_none() && spec.asked_by.is_none();
        let reason = if !agent.takes_mcp() {
            NOT_GRANTED.to_owned()
        } else if is_the_operators {
            return Ok(it);
        } else if it.transport == McpTransport::Stdio {
            OPERATORS_OWN.to_owned()
        } else if !may(run.launched_by) {
            "the repository is shared with its launcher without `canUseMcp`".to_owned()
        } else if let Some(login) = askers.find(|it| !linked(it).map(Actor::User).is_some_and(may))
        {
            let login = names::quoted(login);
            format!("{login} asked on the forge, and is not linked to anyone who may use it")
        } else {
            return Ok(it);
        };
        Err(McpRefusal { connection: it.name.clone(), reason })
    }
}
