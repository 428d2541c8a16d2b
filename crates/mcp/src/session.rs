//! One conversation with a server.

use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientCapabilities, ClientConfig, ClientResult,
    ErrorCode, Implementation, PaginatedRequestParams, ProtocolVersion, ServerNotification,
    ServerRequest,
};
use rmcp::service::{NotificationContext, RequestContext, RunningService};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, Peer, RoleClient, Service, ServiceExt};
use serde_json::{Map, Value};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::process::Process;
use crate::{Dialer, MAX_MESSAGE_BYTES, Server, Tool, failure, http, tool};

/// To connect and list. A program may first have to install itself, and gets as long as a call.
const MAX_TO_OPEN_HTTP: Duration = Duration::from_secs(15);
const MAX_TO_CLOSE: Duration = Duration::from_millis(300);
const MAX_PAGES: usize = 100;
const MAX_TOOLS: usize = 1000;

type Running = RunningService<RoleClient, Declining>;

/// Dropping it ends the conversation too, without a goodbye.
pub struct Session {
    peer: Peer<RoleClient>,
    patience: Duration,
    open: Mutex<Option<(Running, Option<Process>)>>,
}

impl Dialer {
    /// With the server's tools. `patience` is for each call.
    pub async fn open(
        &self,
        server: Server,
        patience: Duration,
    ) -> Result<(Session, Vec<Tool>), String> {
        let limit = match server {
            Server::Http { .. } => patience.min(MAX_TO_OPEN_HTTP),
            Server::Stdio { .. } => patience,
        };
        let mut process = None;
        let open = async {
            let running = self.connect(server, &mut process).await?;
            list(running.peer()).await.map(|tools| (running, tools))
        };
        match timeout(limit, open).await.unwrap_or_else(|_| Err(failure::too_slow(limit))) {
            Ok((running, tools)) => {
                let peer = running.peer().clone();
                Ok((Session { peer, patience, open: Some((running, process)).into() }, tools))
            }
            Err(why) => Err(match stop(process).await {
                said if said.is_empty() => why,
                said => format!("{why}; it said: {said}"),
            }),
        }
    }

    async fn connect(
        &self,
        server: Server,
        process: &mut Option<Process>,
    ) -> Result<Running, String> {
        let running = match server {
            Server::Http { url, clearance, headers } => {
                let transport =
                    http::Client::transport(self.upstream.clone(), url, clearance, headers);
                Declining.serve(transport?).await
            }
            Server::Stdio { command, env } => {
                let env = self.inherited.clone().into_iter().chain(env).collect();
                let (started, output, input) = Process::start(&command, env)
                    .map_err(|cause| format!("its program could not be started: {cause}"))?;
                *process = Some(started);
                let transport = AsyncRwTransport::<RoleClient, _, _>::new(output, input);
                Declining.serve(transport.with_max_line_length(MAX_MESSAGE_BYTES)).await
            }
        };
        running.map_err(failure::of_start)
    }
}

impl Session {
    /// If it is dropped or runs out of time, the server is told to stop working on it.
    pub async fn call(&self, name: &str, arguments: Map<String, Value>) -> Result<String, String> {
        let request = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
        let answer = timeout(self.patience, self.peer.call_tool_once(request)).await;
        let answer = answer.map_err(|_| failure::too_slow(self.patience));
        let why = match answer.and_then(|answer| answer.map_err(failure::of_request)) {
            Ok(CallToolResponse::Complete(result)) => return tool::outcome(result),
            Ok(_) => "it wants more input or a later visit, and Lockwork gives neither".to_owned(),
            Err(why) => why,
        };
        Err(format!("The call to the server failed: {why}"))
    }

    pub async fn close(&self) {
        if let Some((mut running, process)) = self.open.lock().await.take() {
            running.close_with_timeout(MAX_TO_CLOSE).await.ok();
            stop(process).await;
        }
    }
}

async fn stop(process: Option<Process>) -> String {
    match process {
        Some(process) => process.stop().await,
        None => String::new(),
    }
}

async fn list(peer: &Peer<RoleClient>) -> Result<Vec<Tool>, String> {
    let (mut tools, mut cursor) = (Vec::<Tool>::new(), None);
    for _ in 0..MAX_PAGES {
        let request = PaginatedRequestParams::default().with_cursor(cursor);
        let page = peer.list_tools(Some(request)).await.map_err(failure::of_request)?;
        if tools.len() + page.tools.len() > MAX_TOOLS {
            return Err(format!("it lists over {MAX_TOOLS} tools"));
        }
        for tool in page.tools.into_iter().filter_map(Tool::new) {
            if tools.iter().all(|earlier| earlier.name != tool.name) {
                tools.push(tool);
            }
        }
        cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
        if cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(format!("its list of tools has over {MAX_PAGES} pages"))
}

/// A client that offers a server nothing: no model, no roots and no person to ask.
struct Declining;

impl Service<RoleClient> for Declining {
    async fn handle_request(
        &self,
        request: ServerRequest,
        _: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        match request {
            ServerRequest::PingRequest(_) => Ok(ClientResult::empty(())),
            _ => Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "Lockwork declines that", None)),
        }
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let client = Implementation::new("lockwork", env!("CARGO_PKG_VERSION"));
        let mut config = ClientConfig::new(ClientCapabilities::default(), client);
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config
    }
}
