//! Runs a step's tool calls. Whatever is wrong with a call goes back to the model as its result.

mod bash;
mod mcp;
mod policy;
mod read;
mod readable;
mod specs;
mod text_file;
mod write;

use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use lockwork_core::{Error, Events, Result, RunEvent, shortened};
use lockwork_guest::{Guest, GuestError};
use lockwork_model::{Arguments, ToolCall, ToolResult};
use serde::Deserialize;

pub(crate) use self::bash::DEFAULT_TIMEOUT_SECONDS;
pub use self::mcp::{Mcp, McpServer};
pub use self::readable::readable;
pub(crate) use self::specs::Tool;
use crate::Grant;

const MAX_CALLS_AT_ONCE: usize = 8;
const MAX_CALLS_PER_STEP: usize = 100;
const MAX_STEP_BYTES: u64 = 256_000;
pub(crate) const MAX_RESULT_BYTES: usize = 32_000;
const MIN_RESULT_BYTES: usize = 1000;

pub(crate) struct Tools {
    pub guest: Guest,
    pub grant: Grant,
    pub events: Events,
    pub mcp: Mcp,
}

pub(crate) enum ToolError {
    /// Worded for the model, which can try something else.
    Told(String),
    Fatal(Error),
}

type Outcome = Result<String, ToolError>;

impl From<GuestError> for ToolError {
    fn from(error: GuestError) -> Self {
        match error {
            GuestError::Failed(failure) => Self::Told(failure.message),
            GuestError::Gone(error) => Self::Fatal(error),
        }
    }
}

impl From<String> for ToolError {
    fn from(text: String) -> Self {
        Self::Told(text)
    }
}

impl Tools {
    /// Neighbouring reads run together. A call that may write runs alone and in its turn, so edits
    /// never undo each other and a command sees the edits before it.
    pub async fn run(&self, calls: &[ToolCall], context_window: u64) -> Result<Vec<ToolResult>> {
        let only_reads = |call: &ToolCall| call.name.parse().is_ok_and(Tool::only_reads);
        let (taken, excess) = calls.split_at(calls.len().min(MAX_CALLS_PER_STEP));
        let max_bytes = result_bytes(taken, context_window);
        let mut results = Vec::with_capacity(calls.len());
        for batch in taken.chunk_by(|a, b| only_reads(a) && only_reads(b)) {
            let running: Vec<_> = batch.iter().map(|call| self.run_one(call, max_bytes)).collect();
            let done: Vec<_> =
                stream::iter(running).buffered(MAX_CALLS_AT_ONCE).try_collect().await?;
            results.extend(done);
        }
        results.extend(excess.iter().map(|call| ToolResult {
            id: call.id.clone(),
            text: format!("Not run: a step may have at most {MAX_CALLS_PER_STEP} calls."),
            is_error: true,
        }));
        Ok(results)
    }

    async fn run_one(&self, call: &ToolCall, max_bytes: usize) -> Result<ToolResult> {
        let (id, started) = (call.id.clone(), Instant::now());
        let (call_id, tool, subject) = (id.clone(), call.name.clone(), self.subject(call));
        self.events.emit(RunEvent::ToolCall { call_id, tool, subject });
        let (text, is_error) = match self.dispatch(call, max_bytes).await {
            Ok(text) => (text, false),
            Err(ToolError::Told(text)) => (text, true),
            Err(ToolError::Fatal(error)) => return Err(error),
        };
        self.events.emit(RunEvent::ToolResult {
            call_id: id.clone(),
            ok: !is_error,
            output: text.clone(),
            millis: started.elapsed().as_millis() as u64,
        });
        Ok(ToolResult { id, text, is_error })
    }

    async fn dispatch(&self, call: &ToolCall, max_bytes: usize) -> Outcome {
        let arguments = call.arguments.as_ref().map_err(|fault| malformed(fault));
        if let Some(tool) = self.mcp.tool(&call.name) {
            return tool.call(arguments?, max_bytes).await;
        }
        let Some(tool) = call.name.parse().ok().filter(|&tool| self.grant.allows(tool)) else {
            let mut names = Vec::from_iter(self.grant.tools().iter().map(Tool::to_string));
            names.extend(self.mcp.specs().iter().map(|spec| spec.name.clone()));
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            return Err(format!("You have no such tool. Your tools: {names}.").into());
        };
        let arguments = arguments?;
        match tool {
            Tool::ReadFile => self.read_file(parse(arguments)?, max_bytes).await,
            Tool::SearchFiles => self.search_files(parse(arguments)?, max_bytes).await,
            Tool::ListDirectory => self.list_directory(parse(arguments)?, max_bytes).await,
            Tool::WriteFile => self.write_file(parse(arguments)?).await,
            Tool::EditFile => self.edit_file(parse(arguments)?).await,
            Tool::Bash => self.bash(parse(arguments)?, max_bytes).await,
        }
    }

    /// What a call is about, for people. Of one that leaves the machine, that is all of it.
    fn subject(&self, call: &ToolCall) -> String {
        let Ok(arguments) = &call.arguments else { return String::new() };
        if self.mcp.tool(&call.name).is_some() {
            return serde_json::to_string(arguments).unwrap_or_default();
        }
        let text = |key: &str| arguments.get(key)?.as_str();
        ["command", "pattern", "path"].into_iter().find_map(text).unwrap_or_default().to_owned()
    }
}

/// What each result may add to the conversation. A token is several bytes, so a whole step takes
/// at most about a third of the context.
fn result_bytes(calls: &[ToolCall], context_window: u64) -> usize {
    let may_be_long = |call: &&ToolCall| call.name.parse().ok().is_none_or(Tool::gives_output);
    let sharing = calls.iter().filter(may_be_long).count().max(1);
    (context_window.min(MAX_STEP_BYTES) as usize / sharing)
        .clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES)
}

fn parse<'a, T: Deserialize<'a>>(arguments: &'a Arguments) -> Result<T, String> {
    T::deserialize(arguments).map_err(|fault| malformed(&fault.to_string()))
}

fn malformed(fault: &str) -> String {
    let fault = shortened(fault.trim_end_matches('.'), 500);
    format!("Nothing ran: {fault}. Correct the arguments.")
}
