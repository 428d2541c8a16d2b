//! OpenAI's Responses format, with nothing stored at the provider.

use lockwork_core::Usage;
use serde_json::{Value, json};

use super::draft::Block;
use super::request::{Piece, marked, never_blank, pieces};
use super::{Draft, Flow, Request, Wire, list, openai_usage, text};
use crate::info::Thinking;
use crate::{Conversation, Message, Stop, ToolResult, ToolSpec};

pub(super) fn settings(request: &Request, conversation: &Conversation) -> Value {
    let mut settings = json!({
        "instructions": conversation.system(),
        "store": false,
        "prompt_cache_key": conversation.cache_key(),
    });
    if request.thinking != Thinking::Off {
        settings["include"] = json!(["reasoning.encrypted_content"]);
    }
    if request.thinking == Thinking::On {
        // Several models do not reason at all unless asked.
        settings["reasoning"] = json!({"effort": "medium"});
    }
    settings
}

pub(super) fn tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        // Strict mode would make every optional parameter required.
        "strict": false,
    })
}

pub(super) fn items(message: &Message) -> Vec<Value> {
    match message {
        Message::User(text) => vec![json!({"role": "user", "content": never_blank(text)})],
        Message::ToolResults(results) => results.iter().map(result_item).collect(),
        Message::Assistant(reply) => {
            pieces(reply, Wire::Responses).into_iter().map(reply_item).collect()
        }
    }
}

fn result_item(result: &ToolResult) -> Value {
    json!({"type": "function_call_output", "call_id": result.id, "output": marked(result)})
}

fn reply_item(piece: Piece<'_>) -> Value {
    match piece {
        Piece::Thought(item) => item.clone(),
        Piece::Text { text, phase } => {
            let mut item = json!({"type": "message", "role": "assistant", "content": text});
            if let Some(phase) = phase {
                item["phase"] = phase.into();
            }
            item
        }
        Piece::Call(call) => json!({
            "type": "function_call",
            "call_id": call.id,
            "name": call.sendable_name(),
            "arguments": call.sendable_arguments().to_string(),
        }),
    }
}

pub(super) fn read(event: &Value, draft: &mut Draft) -> Flow {
    let response = &event["response"];
    match text(&event["type"]) {
        "response.output_item.done" => add_item(&event["item"], draft),
        "response.completed" | "response.incomplete" => {
            read_whole(response, draft);
            match text(&response["incomplete_details"]["reason"]) {
                "content_filter" => draft.stop = Some(Stop::Refusal),
                "" if event["type"] == "response.completed" => {}
                _ => draft.stop = Some(Stop::OutputLimit),
            }
            return Flow::Done;
        }
        "response.failed" => {
            draft.progress.usage = usage(&response["usage"]);
            return Flow::Failed(json!({"error": response["error"]}));
        }
        _ => draft.count_output(text(&event["delta"])),
    }
    Flow::More
}

pub(super) fn read_whole(response: &Value, draft: &mut Draft) {
    // An item that the output limit cut, or any item of some gateways, is found only here.
    for item in list(&response["output"]).iter().skip(draft.items_done) {
        add_item(item, draft);
    }
    draft.progress.usage = usage(&response["usage"]);
}

fn usage(reported: &Value) -> Usage {
    openai_usage(reported, "input_tokens", "output_tokens")
}

fn add_item(item: &Value, draft: &mut Draft) {
    draft.items_done += 1;
    let block = match text(&item["type"]) {
        // Without its content the item is a reference to something that was never stored.
        "reasoning" if !text(&item["encrypted_content"]).is_empty() => Block::Thought(json!({
            "type": "reasoning",
            "id": item["id"],
            "summary": list(&item["summary"]),
            "encrypted_content": item["encrypted_content"],
        })),
        "message" => {
            let content = list(&item["content"]);
            if content.iter().any(|part| part["type"] == "refusal") {
                draft.stop = Some(Stop::Refusal);
            }
            let said = content.iter().flat_map(|part| [&part["text"], &part["refusal"]]);
            let phase = item["phase"].as_str().map(str::to_owned);
            Block::Text { text: said.map(text).collect(), phase }
        }
        "function_call" => Block::Call {
            id: text(&item["call_id"]).to_owned(),
            name: text(&item["name"]).to_owned(),
            arguments: text(&item["arguments"]).to_owned(),
        },
        "web_search_call" => {
            draft.progress.web_searches += 1;
            return;
        }
        _ => return,
    };
    draft.blocks.push((draft.items_done as u64, block));
}
