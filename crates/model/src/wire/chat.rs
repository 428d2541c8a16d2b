//! Chat Completions, as the many servers that imitate it speak it.

use lockwork_core::Usage;
use serde_json::{Value, json};

use super::draft::Block;
use super::request::{Piece, marked, never_blank, pieces};
use super::{Draft, Flow, Request, Wire, list, openai_usage, text};
use crate::{Conversation, Message, Reply, Stop, ToolResult, ToolSpec};

/// Servers name reasoning in either way, and want it back under the same name.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
/// Only tool calls have an index in this format; reasoning and text get ones that no call has.
const REASONING_INDEX: u64 = u64::MAX;
const TEXT_INDEX: u64 = u64::MAX - 1;

/// OpenAI's reasoning models reject the classic fields, and strict older servers the current ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Current,
    Classic,
}

impl Dialect {
    pub fn is_asked_to_be_classic(error_body: &str) -> bool {
        ["max_completion_tokens", "prompt_cache_key"].iter().any(|field| error_body.contains(field))
    }
}

pub(super) fn settings(request: &Request, conversation: &Conversation) -> Value {
    let mut settings = json!({"stream_options": {"include_usage": true}});
    if request.dialect == Dialect::Current {
        settings["prompt_cache_key"] = conversation.cache_key().into();
    }
    settings
}

pub(super) fn system(conversation: &Conversation) -> Option<Value> {
    let system = conversation.system();
    (!system.is_empty()).then(|| json!({"role": "system", "content": system}))
}

pub(super) fn tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "function": {
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
        },
    })
}

pub(super) fn items(message: &Message) -> Vec<Value> {
    match message {
        Message::User(text) => vec![json!({"role": "user", "content": never_blank(text)})],
        Message::ToolResults(results) => results.iter().map(result_message).collect(),
        Message::Assistant(reply) => vec![reply_message(reply)],
    }
}

fn result_message(result: &ToolResult) -> Value {
    json!({"role": "tool", "tool_call_id": result.id, "content": marked(result)})
}

fn reply_message(reply: &Reply) -> Value {
    let mut message = json!({"role": "assistant", "content": null});
    let mut calls = Vec::new();
    for piece in pieces(reply, Wire::Chat) {
        match piece {
            Piece::Thought(thought) => {
                for (field, reasoning) in thought.as_object().into_iter().flatten() {
                    message[field] = reasoning.clone();
                }
            }
            Piece::Text { text, .. } => message["content"] = text.into(),
            Piece::Call(call) => calls.push(json!({
                "id": call.id,
                "type": "function",
                "function": {
                    "name": call.sendable_name(),
                    "arguments": call.sendable_arguments().to_string(),
                },
            })),
        }
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}

pub(super) fn read(chunk: &Value, draft: &mut Draft) -> Flow {
    if chunk["usage"].is_object() {
        draft.progress.usage = usage(&chunk["usage"]);
    }
    let choice = &chunk["choices"][0];
    let delta = &choice["delta"];
    if let Some(field) = REASONING_FIELDS.into_iter().find(|field| !text(&delta[field]).is_empty())
    {
        extend_reasoning(field, text(&delta[field]), draft);
    }
    extend_text(text(&delta["content"]), draft);
    if !text(&delta["refusal"]).is_empty() {
        extend_text(text(&delta["refusal"]), draft);
        draft.stop = Some(Stop::Refusal);
    }
    for call in list(&delta["tool_calls"]) {
        extend_call(call, draft);
    }
    match text(&choice["finish_reason"]) {
        "" => {}
        "error" => return Flow::Failed(choice.clone()),
        "length" => draft.stop = Some(Stop::OutputLimit),
        "content_filter" => draft.stop = Some(Stop::Refusal),
        _ => draft.stop = draft.stop.or(Some(Stop::EndTurn)),
    }
    Flow::More
}

pub(super) fn usage(reported: &Value) -> Usage {
    openai_usage(reported, "prompt_tokens", "completion_tokens")
}

fn extend_reasoning(field: &str, piece: &str, draft: &mut Draft) {
    draft.count_output(piece);
    match draft.block(REASONING_INDEX) {
        Some(Block::Thought(thought)) => match &mut thought[field] {
            Value::String(so_far) => so_far.push_str(piece),
            absent => *absent = piece.into(),
        },
        _ => draft.blocks.insert(0, (REASONING_INDEX, Block::Thought(json!({field: piece})))),
    }
}

fn extend_text(piece: &str, draft: &mut Draft) {
    draft.count_output(piece);
    match draft.block(TEXT_INDEX) {
        Some(Block::Text { text, .. }) => text.push_str(piece),
        _ => draft.blocks.push((TEXT_INDEX, Block::Text { text: piece.to_owned(), phase: None })),
    }
}

/// Some servers put every call at index 0, some repeat the id and name in each piece, and some
/// send no id at all. So an index alone cannot tell a new call from more of the last.
fn extend_call(piece: &Value, draft: &mut Draft) {
    let index = piece["index"].as_u64().unwrap_or(0);
    let (new_id, new_name) = (text(&piece["id"]), text(&piece["function"]["name"]));
    let more = match &piece["function"]["arguments"] {
        Value::Null => String::new(),
        Value::String(json) => json.clone(),
        parsed => parsed.to_string(),
    };
    draft.count_output(&more);
    if let Some(Block::Call { id, name, arguments }) = draft.block(index) {
        let other_id = !new_id.is_empty() && !id.is_empty() && new_id != id;
        let starts_over = !new_name.is_empty()
            && (more.starts_with('{') || (more.is_empty() && new_id.is_empty()))
            && serde_json::from_str::<Value>(arguments).is_ok();
        if !other_id && !starts_over {
            for (known, new) in [(id, new_id), (name, new_name)] {
                if known.is_empty() {
                    known.push_str(new);
                }
            }
            arguments.push_str(&more);
            return;
        }
    }
    let call = Block::Call { id: new_id.to_owned(), name: new_name.to_owned(), arguments: more };
    draft.blocks.push((index, call));
}
