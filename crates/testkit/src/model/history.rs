//! A request's history in one form for all formats, and the rules that providers hold it to.

use std::collections::HashSet;

use serde_json::Value;

use super::request::text_of;
use super::{ToolResult, Wire};

pub(super) enum Item {
    User(String),
    Assistant(String),
    /// `seal` is the signature or the encrypted content. Chat has neither.
    Reasoning {
        text: String,
        seal: Option<String>,
    },
    Call {
        id: String,
        arguments: Option<Value>,
    },
    Result(ToolResult),
}

/// Stands in for a provider's signature over `reasoning`.
pub(super) fn seal(reasoning: &str) -> String {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    format!("sealed-{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(reasoning))
}

pub(super) fn check(wire: Wire, body: &[u8]) -> Result<(), String> {
    let json = serde_json::from_slice(body).map_err(|error| format!("invalid JSON: {error}"))?;
    let items = items(wire, &json);
    let (mut seen, mut open) = (HashSet::new(), HashSet::new());
    let mut answering = false;
    for (index, item) in items.iter().enumerate() {
        let is_result = matches!(item, Item::Result(_));
        let moves_on = matches!(item, Item::User(_)) || (answering && !is_result);
        if moves_on && !open.is_empty() {
            return Err(format!("no result follows the tool calls {open:?}"));
        }
        answering = is_result;
        match item {
            Item::User(text) | Item::Assistant(text) if text.trim().is_empty() => {
                return Err("a message is empty".into());
            }
            Item::Reasoning { text, seal: Some(given) } if *given != seal(text) => {
                return Err("reasoning has a missing or invalid signature".into());
            }
            Item::Reasoning { .. }
                if !matches!(
                    items.get(index + 1),
                    Some(Item::Assistant(_) | Item::Call { .. })
                ) =>
            {
                return Err("reasoning is not followed by the text or call that it led to".into());
            }
            Item::Call { id, arguments } => {
                if !arguments.as_ref().is_some_and(Value::is_object) {
                    return Err(format!("the arguments of tool call {id} are not a JSON object"));
                }
                if id.is_empty() || !seen.insert(id) {
                    return Err(format!("the tool call id {id:?} is empty or used twice"));
                }
                open.insert(id);
            }
            Item::Result(result) if !open.remove(&result.id) => {
                return Err(format!("the result {} answers no tool call", result.id));
            }
            _ => {}
        }
    }
    match items.last() {
        _ if !open.is_empty() => Err(format!("no result follows the tool calls {open:?}")),
        Some(Item::User(_) | Item::Result(_)) => Ok(()),
        _ => Err("the history must end with a user message or tool results".into()),
    }
}

pub(super) fn items(wire: Wire, request: &Value) -> Vec<Item> {
    match wire {
        Wire::Messages => list(&request["messages"]).flat_map(from_messages).collect(),
        Wire::Responses => list(&request["input"]).filter_map(from_responses).collect(),
        Wire::Chat => list(&request["messages"]).flat_map(from_chat).collect(),
    }
}

fn from_messages(message: &Value) -> Vec<Item> {
    if list(&message["content"]).next().is_none() {
        return Vec::from_iter(spoken(message, &message["content"]));
    }
    let item = |block: &Value| match block["type"].as_str()? {
        "text" => spoken(message, &block["text"]),
        "thinking" => Some(Item::Reasoning {
            text: text_of(&block["thinking"]),
            seal: Some(text_of(&block["signature"])),
        }),
        "tool_use" => {
            Some(Item::Call { id: text_of(&block["id"]), arguments: Some(block["input"].clone()) })
        }
        "tool_result" => Some(Item::Result(ToolResult {
            id: text_of(&block["tool_use_id"]),
            text: text_of(&block["content"]),
            is_error: block["is_error"] == true,
        })),
        _ => None,
    };
    list(&message["content"]).filter_map(item).collect()
}

fn from_responses(item: &Value) -> Option<Item> {
    match item["type"].as_str() {
        Some("reasoning") => Some(Item::Reasoning {
            text: text_of(&item["summary"]),
            seal: Some(text_of(&item["encrypted_content"])),
        }),
        Some("function_call") => Some(call(&item["call_id"], &item["arguments"])),
        Some("custom_tool_call") => Some(call(&item["call_id"], &"{}".into())),
        Some("function_call_output" | "custom_tool_call_output") => {
            Some(result(&item["call_id"], &item["output"]))
        }
        _ => spoken(item, &item["content"]),
    }
}

fn from_chat(message: &Value) -> Vec<Item> {
    if message["role"] == "tool" {
        return vec![result(&message["tool_call_id"], &message["content"])];
    }
    let reasoning = message["reasoning_content"].as_str();
    let reasoning = reasoning.map(|text| Item::Reasoning { text: text.to_owned(), seal: None });
    let calls: Vec<Item> = list(&message["tool_calls"])
        .map(|tool_call| call(&tool_call["id"], &tool_call["function"]["arguments"]))
        .collect();
    let only_calls = !calls.is_empty() && text_of(&message["content"]).is_empty();
    let said = spoken(message, &message["content"]).filter(|_| !only_calls);
    reasoning.into_iter().chain(said).chain(calls).collect()
}

fn spoken(message: &Value, content: &Value) -> Option<Item> {
    match message["role"].as_str()? {
        "user" => Some(Item::User(text_of(content))),
        "assistant" => Some(Item::Assistant(text_of(content))),
        _ => None,
    }
}

fn call(id: &Value, arguments: &Value) -> Item {
    Item::Call { id: text_of(id), arguments: serde_json::from_str(&text_of(arguments)).ok() }
}

fn result(id: &Value, output: &Value) -> Item {
    let output = text_of(output);
    let error = output.strip_prefix("Error: ");
    let text = error.unwrap_or(&output).to_owned();
    Item::Result(ToolResult { id: text_of(id), text, is_error: error.is_some() })
}

pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_provider_rejects_is_rejected() {
        let user = json!({"role": "user", "content": "Go."});
        let call = |json| json!({"type": "function_call", "call_id": "a", "arguments": json});
        let result = json!({"type": "function_call_output", "call_id": "a", "output": "ok"});
        let thought = |seal| json!({"type": "reasoning", "summary": [], "encrypted_content": seal});
        let verdict =
            |input| check(Wire::Responses, json!({"input": input}).to_string().as_bytes());

        assert_eq!(verdict(json!([user, thought(seal("")), call("{}"), result])), Ok(()));
        for (input, reason) in [
            (json!([user, call("{"), result]), "not a JSON object"),
            (json!([user, call("null"), result]), "not a JSON object"),
            (json!([user, call("{}")]), "no result follows"),
            (json!([user, call("{}"), user, result]), "no result follows"),
            (json!([user, result]), "answers no tool call"),
            (json!([user, call("{}"), result, call("{}"), result]), "used twice"),
            (json!([user, thought(String::new()), call("{}"), result]), "signature"),
            (json!([user, thought(seal("")), user]), "not followed"),
            (json!([user, {"role": "assistant", "content": ""}, user]), "empty"),
            (json!([user, {"role": "assistant", "content": "Hi."}]), "must end with"),
        ] {
            assert!(verdict(input).unwrap_err().contains(reason), "{reason}");
        }
    }
}
