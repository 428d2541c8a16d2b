//! A history that only grows, and that a provider accepts whatever the model put into it.

use std::collections::HashSet;

use serde_json::Value;

use crate::meter::PromptSize;
use crate::reply::{Reasoning, Reply};
use crate::wire::{Encoded, Wire};

/// Code runs at three to four bytes a token; erring high compacts early rather than late.
const BYTES_PER_TOKEN: u64 = 3;
/// The markup that a provider puts around a message, a tool, a call or a result.
const FRAME_BYTES: u64 = 48;
/// The instructions that a provider adds to a request with tools.
pub(crate) const PREAMBLE_BYTES: u64 = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema of type `object`.
    pub parameters: Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolResult {
    pub id: String,
    pub text: String,
    pub is_error: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(String),
    Assistant(Reply),
    /// One for each call of the reply before it, in the same order.
    ToolResults(Vec<ToolResult>),
}

/// A place in one conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    conversation: u64,
    messages: usize,
}

#[derive(Debug)]
pub struct Conversation {
    id: u64,
    system: String,
    tools: Vec<ToolSpec>,
    messages: Vec<Message>,
    call_ids: HashSet<String>,
    reported_tokens: u64,
    bytes_since_report: u64,
    pub(crate) encoded: Encoded,
}

impl Conversation {
    pub fn new(system: impl Into<String>, tools: Vec<ToolSpec>) -> Self {
        let system = system.into();
        let tool_bytes = tools.iter().map(|tool| {
            framed(tool.name.len() + tool.description.len() + tool.parameters.to_string().len())
        });
        let preamble = if tools.is_empty() { 0 } else { PREAMBLE_BYTES };
        Self {
            id: fastrand::u64(..),
            bytes_since_report: preamble + framed(system.len()) + tool_bytes.sum::<u64>(),
            system,
            tools,
            messages: Vec::new(),
            call_ids: HashSet::new(),
            reported_tokens: 0,
            encoded: Encoded::default(),
        }
    }

    pub fn system(&self) -> &str {
        &self.system
    }

    pub fn tools(&self) -> &[ToolSpec] {
        &self.tools
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Adds a message of any kind, such as one kept from another conversation.
    pub fn push(&mut self, message: Message) {
        match message {
            Message::User(text) => self.push_user(text),
            Message::Assistant(reply) => self.push_reply(reply),
            Message::ToolResults(results) => self.push_tool_results(results),
        }
    }

    pub fn push_user(&mut self, text: impl Into<String>) {
        self.close_open_calls();
        let text = text.into();
        self.bytes_since_report += framed(text.len());
        self.messages.push(Message::User(text));
    }

    /// A reply that was given elsewhere loses its signed reasoning, which is valid only after the
    /// history that produced it, and its usage says nothing about this conversation's size.
    pub fn push_reply(&mut self, mut reply: Reply) {
        let given_here = reply.reasoning.position == Some(self.position());
        self.close_open_calls();
        self.name_calls(&mut reply);
        self.call_ids.extend(reply.tool_calls.iter().map(|call| call.id.clone()));
        let frames = FRAME_BYTES * (1 + reply.tool_calls.len() as u64);
        if given_here {
            self.reported_tokens =
                reply.usage.input_tokens.saturating_add(reply.usage.output_tokens);
            self.bytes_since_report = frames;
        } else {
            if reply.reasoning.wire != Some(Wire::Chat) {
                reply.reasoning = Reasoning::default();
            }
            self.bytes_since_report += frames + reply.bytes() as u64;
        }
        self.messages.push(Message::Assistant(reply));
    }

    /// Answers the last reply's calls, all at once. A call without a result gets an error, and a
    /// result without a call is dropped.
    pub fn push_tool_results(&mut self, mut results: Vec<ToolResult>) {
        let Some(Message::Assistant(reply)) = self.messages.last() else { return };
        let answer = |id: &String| match results.iter().position(|result| result.id == *id) {
            Some(index) => results.swap_remove(index),
            None => {
                ToolResult { id: id.clone(), text: "This call did not run.".into(), is_error: true }
            }
        };
        let answers: Vec<_> = reply.tool_calls.iter().map(|call| &call.id).map(answer).collect();
        if !answers.is_empty() {
            let bytes = answers.iter().map(|result| framed(result.id.len() + result.text.len()));
            self.bytes_since_report += bytes.sum::<u64>();
            self.messages.push(Message::ToolResults(answers));
        }
    }

    /// The size of the next request: what the provider last reported, and a guess at the rest.
    pub fn estimated_tokens(&self) -> u64 {
        self.reported_tokens.saturating_add(tokens_in(self.bytes_since_report))
    }

    pub(crate) fn size(&self) -> PromptSize {
        PromptSize {
            // No token is shorter than a byte.
            most: self.reported_tokens.saturating_add(self.bytes_since_report),
            likely: self.estimated_tokens(),
            cached: self.reported_tokens,
        }
    }

    pub(crate) fn cache_key(&self) -> String {
        format!("lockwork-{:016x}", self.id)
    }

    /// Makes `reply` fit to be this conversation's next message.
    pub(crate) fn adopt(&self, reply: &mut Reply) {
        reply.reasoning.position = Some(self.position());
        self.name_calls(reply);
    }

    fn position(&self) -> Position {
        Position { conversation: self.id, messages: self.messages.len() }
    }

    fn name_calls(&self, reply: &mut Reply) {
        let mut seen = HashSet::new();
        for call in &mut reply.tool_calls {
            if call.id.is_empty()
                || self.call_ids.contains(&call.id)
                || !seen.insert(call.id.clone())
            {
                call.id = format!("call_{:016x}", fastrand::u64(..));
            }
        }
    }

    fn close_open_calls(&mut self) {
        self.push_tool_results(Vec::new());
    }
}

pub(crate) fn tokens_in(bytes: u64) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN)
}

fn framed(bytes: usize) -> u64 {
    FRAME_BYTES + bytes as u64
}
