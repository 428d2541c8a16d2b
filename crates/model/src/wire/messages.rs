//! Anthropic's Messages format.

use serde_json::{Value, json};

use super::draft::Block;
use super::request::{Piece, never_blank, pieces};
use super::{Draft, Flow, Request, Wire, text, tokens};
use crate::info::Thinking;
use crate::{Conversation, Message, Stop, ToolResult, ToolSpec};

pub(super) fn settings(request: &Request, conversation: &Conversation) -> Value {
    let breakpoint = json!({"type": "ephemeral"});
    // At the top level the breakpoint follows the last message, and no sent byte has to change.
    let mut settings = json!({"cache_control": breakpoint});
    if !conversation.system().trim().is_empty() {
        // This one covers the tools too, and still holds after a compaction and in the next run.
        settings["system"] =
            json!([{"type": "text", "text": conversation.system(), "cache_control": breakpoint}]);
    }
    if request.thinking == Thinking::On {
        settings["thinking"] = json!({"type": "adaptive"});
    }
    settings
}

pub(super) fn tool(tool: &ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})
}

pub(super) fn items(message: &Message) -> Vec<Value> {
    let (role, content): (_, Value) = match message {
        Message::User(text) => ("user", json!([{"type": "text", "text": never_blank(text)}])),
        Message::ToolResults(results) => ("user", results.iter().map(result_block).collect()),
        Message::Assistant(reply) => {
            ("assistant", pieces(reply, Wire::Messages).into_iter().map(reply_block).collect())
        }
    };
    vec![json!({"role": role, "content": content})]
}

fn result_block(result: &ToolResult) -> Value {
    json!({
        "type": "tool_result",
        "tool_use_id": result.id,
        "content": never_blank(&result.text),
        "is_error": result.is_error,
    })
}

fn reply_block(piece: Piece<'_>) -> Value {
    match piece {
        Piece::Thought(block) => block.clone(),
        Piece::Text { text, .. } => json!({"type": "text", "text": text}),
        Piece::Call(call) => json!({
            "type": "tool_use",
            "id": call.id,
            "name": call.sendable_name(),
            "input": call.sendable_arguments(),
        }),
    }
}

pub(super) fn read(event: &Value, draft: &mut Draft) -> Flow {
    let index = event["index"].as_u64().unwrap_or(0);
    match text(&event["type"]) {
        "message_start" => update_usage(&event["message"]["usage"], draft),
        "content_block_start" => {
            draft.blocks.extend(opened(&event["content_block"]).map(|block| (index, block)));
        }
        "content_block_delta" => extend_block(index, &event["delta"], draft),
        "message_delta" => {
            update_usage(&event["usage"], draft);
            let stop = event["delta"]["stop_reason"].as_str().map(|reason| match reason {
                "max_tokens" | "model_context_window_exceeded" => Stop::OutputLimit,
                "refusal" => Stop::Refusal,
                _ => Stop::EndTurn,
            });
            draft.stop = stop.or(draft.stop);
        }
        "message_stop" => {
            draft.blocks.retain(|(_, block)| !is_unsigned(block));
            return Flow::Done;
        }
        _ => {}
    }
    Flow::More
}

fn is_unsigned(block: &Block) -> bool {
    matches!(block, Block::Thought(thought)
        if thought["type"] == "thinking" && text(&thought["signature"]).is_empty())
}

fn opened(block: &Value) -> Option<Block> {
    Some(match text(&block["type"]) {
        "thinking" | "redacted_thinking" => Block::Thought(block.clone()),
        "text" => Block::Text { text: text(&block["text"]).to_owned(), phase: None },
        "tool_use" => Block::Call {
            id: text(&block["id"]).to_owned(),
            name: text(&block["name"]).to_owned(),
            // Anthropic opens with `{}` and streams the rest; some gateways send it all here.
            arguments: match &block["input"] {
                Value::Object(input) if !input.is_empty() => block["input"].to_string(),
                _ => String::new(),
            },
        },
        _ => return None,
    })
}

fn extend_block(index: u64, delta: &Value, draft: &mut Draft) {
    let field = match text(&delta["type"]) {
        "text_delta" => "text",
        "input_json_delta" => "partial_json",
        "thinking_delta" => "thinking",
        "signature_delta" => "signature",
        _ => return,
    };
    let piece = text(&delta[field]);
    if field != "signature" {
        draft.count_output(piece);
    }
    match draft.block(index) {
        Some(Block::Text { text: so_far, .. } | Block::Call { arguments: so_far, .. }) => {
            so_far.push_str(piece);
        }
        Some(Block::Thought(thought)) => match &mut thought[field] {
            Value::String(so_far) => so_far.push_str(piece),
            absent => *absent = piece.into(),
        },
        None => {}
    }
}

/// Counts are running totals, and an event may leave any of them out.
pub(super) fn update_usage(reported: &Value, draft: &mut Draft) {
    let searches = tokens(&reported["server_tool_use"]["web_search_requests"]);
    draft.progress.web_searches = searches.unwrap_or(draft.progress.web_searches);
    let usage = &mut draft.progress.usage;
    let uncached = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens;
    let latest = |field: &str, before: u64| tokens(&reported[field]).unwrap_or(0).max(before);
    usage.output_tokens = latest("output_tokens", usage.output_tokens);
    usage.cache_read_tokens = latest("cache_read_input_tokens", usage.cache_read_tokens);
    usage.cache_write_tokens = latest("cache_creation_input_tokens", usage.cache_write_tokens);
    let uncached = tokens(&reported["input_tokens"]).unwrap_or(uncached);
    usage.input_tokens = uncached + usage.cache_read_tokens + usage.cache_write_tokens;
}
