//! A reply that is not streamed: what a client would have made of the stream.

use serde_json::{Value, json};

use super::Wire;

pub(super) fn gathered(wire: Wire, stream: &str) -> String {
    let data = stream.lines().filter_map(|line| line.strip_prefix("data: "));
    let events = data.filter_map(|data| serde_json::from_str::<Value>(data).ok());
    let fold = match wire {
        Wire::Messages => add_to_message,
        Wire::Responses => add_to_response,
        Wire::Chat => add_to_completion,
    };
    let mut whole = Value::Null;
    events.for_each(|event| fold(&mut whole, event));
    whole.to_string()
}

fn add_to_message(message: &mut Value, mut event: Value) {
    let index = event["index"].as_u64().unwrap_or_default() as usize;
    match event["type"].take().as_str().unwrap_or_default() {
        "message_start" => *message = event["message"].take(),
        "content_block_start" => push(&mut message["content"], event["content_block"].take()),
        "content_block_delta" => {
            let fields = ["text", "thinking", "signature", "partial_json"];
            append(&mut message["content"][index], &event["delta"], &fields);
        }
        "content_block_stop" => {
            let block = &mut message["content"][index];
            if let Some(Value::String(input)) =
                block.as_object_mut().and_then(|it| it.remove("partial_json"))
            {
                block["input"] = serde_json::from_str(&input).unwrap_or_default();
            }
        }
        "message_delta" => {
            message["stop_reason"] = event["delta"]["stop_reason"].take();
            message["usage"] = event["usage"].take();
        }
        _ => {}
    }
}

fn add_to_response(response: &mut Value, mut event: Value) {
    *response = event["response"].take();
}

fn add_to_completion(completion: &mut Value, mut chunk: Value) {
    if completion.is_null() {
        *completion = chunk.clone();
        completion["object"] = "chat.completion".into();
        completion["choices"] = json!([{"index": 0, "message": {"role": "assistant"}}]);
    }
    completion["usage"] = chunk["usage"].take();
    let Some(piece) = chunk["choices"].get(0) else { return };
    let choice = &mut completion["choices"][0];
    choice["finish_reason"] = piece["finish_reason"].clone();
    append(&mut choice["message"], &piece["delta"], &["content", "reasoning_content"]);
    if let Some(call) = piece["delta"]["tool_calls"].get(0) {
        let calls = &mut choice["message"]["tool_calls"];
        match calls.as_array_mut().and_then(|calls| calls.last_mut()) {
            Some(last) if call["id"].is_null() => {
                append(&mut last["function"], &call["function"], &["arguments"])
            }
            _ => push(
                calls,
                json!({"id": call["id"], "type": "function", "function": call["function"]}),
            ),
        }
    }
}

fn append(whole: &mut Value, delta: &Value, fields: &[&str]) {
    for field in fields {
        if let Some(more) = delta[field].as_str() {
            whole[field] = format!("{}{more}", whole[field].as_str().unwrap_or_default()).into();
        }
    }
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(list) => list.push(item),
        None => *list = json!([item]),
    }
}
