//! What reaches a run's agent from outside its sandbox.

use async_trait::async_trait;
use lockwork_agent::{Extras, Mcp, McpServer};
use lockwork_core::{McpId, Result, RunEvent, listed};
use lockwork_directory::{McpConnection, McpRefusal};
use lockwork_mcp::{Session, Tool};
use lockwork_model::{Arguments, ToolSpec};

use super::Execution;
use crate::Engine;

/// Providers take 128 tools, and every request carries them all.
const MAX_OFFERED_TOOLS: usize = 100;
const MAX_OFFERED_BYTES: usize = 150_000;
const MAX_NAMED: usize = 10;

impl Execution<'_> {
    /// Once for a run, as its runtime starts. Only a cancel makes it fail.
    pub(super) async fn extras(&self) -> Result<Extras> {
        let steering = self.engine.steering(self.run.id, self.log.events.clone());
        let mcp = self.unless_canceled(Box::pin(self.bind())).await?.unwrap_or_default();
        Ok(Extras { steering, mcp })
    }

    pub(super) async fn close_extras(&self) {
        if let Some(relay) = self.relay.get() {
            Box::pin(relay.session.close()).await;
        }
    }

    async fn bind(&self) -> Option<Mcp> {
        let refuse = |connection: &str, reason: &str| {
            let (connection, reason) = (connection.to_owned(), reason.to_owned());
            self.log.events.emit(RunEvent::McpRefused { connection, reason });
        };
        let binding = self.mcp.as_ref()?.as_ref();
        let binding =
            binding.map_err(|McpRefusal { connection, reason }| refuse(connection, reason)).ok()?;
        let connection = &binding.connection;
        let opened = binding.open(&self.means.mcp).await;
        let (session, tools) = opened.map_err(|why| refuse(&connection.name, &why)).ok()?;
        let offered = self.offered(connection, tools);
        if offered.is_empty() {
            refuse(&connection.name, "its allowlist names none of the server's tools");
            session.close().await;
            return None;
        }
        let relay = Relay { session, engine: self.engine.clone(), connection: connection.id };
        let mcp =
            Mcp::new(self.relay.get_or_init(|| relay.into()).clone(), offered, self.masker.clone());
        let tools = mcp.specs().iter().map(|spec| spec.name.clone()).collect();
        self.log.events.emit(RunEvent::McpBound { connection: connection.name.clone(), tools });
        Some(mcp)
    }

    fn offered(&self, connection: &McpConnection, tools: Vec<Tool>) -> Vec<ToolSpec> {
        let (mut offered, mut left_out, mut bytes) = (Vec::new(), Vec::new(), 0);
        for Tool { name, description, parameters } in tools {
            match parameters {
                _ if !connection.allows(&name) => {}
                Err(why) => left_out.push(format!("{name} ({why})")),
                Ok(parameters) => {
                    bytes += description.len() + parameters.to_string().len();
                    if offered.len() < MAX_OFFERED_TOOLS && bytes <= MAX_OFFERED_BYTES {
                        offered.push(ToolSpec { name, description, parameters });
                    } else {
                        left_out.push(format!("{name} (there is no room for more)"));
                    }
                }
            }
        }
        if !left_out.is_empty() {
            self.notice(format!("MCP tools left out: {}", listed(left_out.iter(), MAX_NAMED)));
        }
        offered
    }
}

pub(super) struct Relay {
    session: Session,
    engine: Engine,
    connection: McpId,
}

#[async_trait]
impl McpServer for Relay {
    /// By the allowlist as it is now, so that taking a tool away holds for runs under way.
    async fn call(&self, tool: &str, arguments: Arguments) -> Result<String, String> {
        let directory = self.engine.directory().await.map_err(|error| error.message)?;
        match directory.mcp_connection(self.connection).is_some_and(|it| it.allows(tool)) {
            true => self.session.call(tool, arguments).await,
            false => Err("Nothing was sent: this tool is no longer allowed.".to_owned()),
        }
    }
}
