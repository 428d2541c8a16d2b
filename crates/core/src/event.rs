use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Account, Actor, Error, Finding, ModelName, RunStatus, RuntimeName, Usage};

/// One entry of a run's append-only log. The terminal and recovery both read that log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum RunEvent {
    #[serde(rename = "workspace.ready")]
    WorkspaceReady { base_branch: Option<String>, base_sha: String },
    #[serde(rename = "setup.started")]
    SettingUp { command: String },
    /// Only a failure has its output.
    #[serde(rename = "setup.ended")]
    SetUpEnded { command: String, passed: bool, millis: u64, output: String },
    #[serde(rename = "setup.cached")]
    SetUpCached { commands: Vec<String> },
    #[serde(rename = "agent.runtime")]
    Runtime { runtime: RuntimeName, version: Option<String>, model: ModelName },
    /// Something that a runtime's program said, and that Lockwork does not know.
    #[serde(rename = "agent.unknown")]
    Unknown { kind: String },
    /// A person's message, as it is handed to the agent. `author` is their name.
    #[serde(rename = "agent.steered")]
    Steered { by: Actor, author: String, text: String },
    #[serde(rename = "mcp.bound")]
    McpBound { connection: String, tools: Vec<String> },
    /// The agent works without that connection.
    #[serde(rename = "mcp.binding_refused")]
    McpRefused { connection: String, reason: String },
    #[serde(rename = "agent.step")]
    Step { number: u32 },
    #[serde(rename = "agent.message")]
    Message { text: String },
    #[serde(rename = "tool.call")]
    ToolCall { call_id: String, tool: String, subject: String },
    #[serde(rename = "tool.result")]
    ToolResult { call_id: String, ok: bool, output: String, millis: u64 },
    #[serde(rename = "model.usage")]
    Usage { account: Account, usage: Usage, estimated: bool },
    #[serde(rename = "model.retry")]
    Retry { reason: String, wait_millis: u64 },
    /// Something that a person watching should know, and that does not stop the run.
    #[serde(rename = "run.notice")]
    Notice { text: String },
    #[serde(rename = "change.captured")]
    Captured { files: usize, lines_added: u64, lines_removed: u64 },
    #[serde(rename = "network.denied")]
    Denied { host: String, reason: String },
    #[serde(rename = "verify.started")]
    Verifying { command: String },
    #[serde(rename = "verify.ended")]
    Verified { command: String, passed: bool, millis: u64 },
    #[serde(rename = "agent_run.push_policy")]
    PushPolicy { violations: Vec<Finding> },
    #[serde(rename = "agent_run.code_scan")]
    CodeScan { findings: Vec<Finding> },
    #[serde(rename = "agent_run.review")]
    Review { findings: Vec<Finding> },
    #[serde(rename = "git.commit_push")]
    Pushed { branch: String, sha: String },
    #[serde(rename = "pr.opened")]
    Proposed { url: String },
    /// Always the last.
    #[serde(rename = "run.ended")]
    Ended { status: RunStatus, error: Option<Error> },
}

impl RunEvent {
    /// Every text that came from outside, for masking. The match is exhaustive so that no new
    /// event can be forgotten.
    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Message { text } | Self::Notice { text } => vec![text],
            Self::ToolCall { call_id, tool, subject } => vec![call_id, tool, subject],
            Self::ToolResult { call_id, output, .. } => vec![call_id, output],
            Self::Denied { host, reason } => vec![host, reason],
            Self::SetUpEnded { command, output, .. } => vec![command, output],
            Self::SetUpCached { commands } => commands.iter_mut().collect(),
            Self::SettingUp { command }
            | Self::Verifying { command }
            | Self::Verified { command, .. } => vec![command],
            Self::Runtime { version, .. } => version.iter_mut().collect(),
            Self::Unknown { kind } => vec![kind],
            Self::Steered { author, text, .. } => vec![author, text],
            Self::McpBound { connection, tools } => [connection].into_iter().chain(tools).collect(),
            Self::McpRefused { connection, reason } => vec![connection, reason],
            Self::Proposed { url } => vec![url],
            Self::Retry { reason, .. } => vec![reason],
            Self::PushPolicy { violations: findings }
            | Self::CodeScan { findings }
            | Self::Review { findings } => {
                findings.iter_mut().flat_map(Finding::texts_mut).collect()
            }
            Self::Ended { error, .. } => error.iter_mut().flat_map(Error::texts_mut).collect(),
            Self::WorkspaceReady { .. }
            | Self::Step { .. }
            | Self::Usage { .. }
            | Self::Captured { .. }
            | Self::Pushed { .. } => Vec::new(),
        }
    }
}

/// An event with its place in the log, counted from 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedEvent {
    pub seq: u64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: RunEvent,
}

/// Takes a run's events without making the run wait.
pub trait EventSink: Send + Sync {
    fn emit(&self, event: RunEvent);
}

pub type Events = Arc<dyn EventSink>;
