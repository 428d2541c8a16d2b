use serde_json::{Value, json};

use super::{Events, Reply};
use crate::model::history::seal;
use crate::model::step::{Call, Stop};

pub(super) fn events(reply: &Reply<'_>) -> Events {
    let Reply { step, number, tokens } = reply;
    let mut response = json!({
        "id": format!("resp_{number}"),
        "object": "response",
        "created_at": 0,
        "model": "scripted",
        "status": "in_progress",
        "error": null,
        "incomplete_details": null,
        "output": [],
    });
    let mut output = Output { events: Events::default(), items: Vec::new(), number: *number };
    emit(&mut output.events, "created", json!({"response": response}));
    if let Some(reasoning) = &step.reasoning {
        output.reasoning(reasoning);
    }
    if let Some(text) = &step.text {
        output.message(text, if step.calls.is_empty() { "final_answer" } else { "commentary" });
    }
    for (id, call) in reply.calls("call") {
        output.call(&id, call);
    }

    let (status, details) = match step.stop {
        Stop::Finished => ("completed", Value::Null),
        Stop::OutputLimit => ("incomplete", json!({"reason": "max_output_tokens"})),
        Stop::Refusal => ("incomplete", json!({"reason": "content_filter"})),
    };
    response["status"] = status.into();
    response["incomplete_details"] = details;
    response["output"] = output.items.into();
    response["usage"] = json!({
        "input_tokens": tokens.input,
        "input_tokens_details": {
            "cached_tokens": tokens.cache_read,
            "cache_write_tokens": tokens.cache_write,
        },
        "output_tokens": tokens.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": tokens.input + tokens.output,
    });
    emit(&mut output.events, status, json!({"response": response}));
    output.events
}

struct Output {
    events: Events,
    items: Vec<Value>,
    number: usize,
}

impl Output {
    fn reasoning(&mut self, text: &str) {
        let mut item = self.open("rs", json!({"type": "reasoning", "summary": []}));
        item["summary"] = json!([{"type": "summary_text", "text": text}]);
        item["encrypted_content"] = seal(text).into();
        self.close(item);
    }

    fn message(&mut self, text: &str, phase: &str) {
        let opening =
            json!({"type": "message", "role": "assistant", "phase": phase, "content": []});
        let mut item = self.open("msg", opening);
        let part = |text| json!({"type": "output_text", "text": text, "annotations": []});
        let place =
            json!({"item_id": item["id"], "output_index": self.items.len(), "content_index": 0});
        emit(&mut self.events, "content_part.added", with(&place, "part", part("")));
        self.events.push_halves(text, |events, half| {
            emit(events, "output_text.delta", with(&place, "delta", half));
        });
        emit(&mut self.events, "output_text.done", with(&place, "text", text));
        emit(&mut self.events, "content_part.done", with(&place, "part", part(text)));
        item["content"] = json!([part(text)]);
        self.close(item);
    }

    fn call(&mut self, id: &str, call: &Call) {
        let (kind, prefix, field) = match call.is_freeform {
            true => ("custom_tool_call", "ctc", "input"),
            false => ("function_call", "fc", "arguments"),
        };
        let item =
            self.open(prefix, json!({"type": kind, "call_id": id, "name": call.tool, field: ""}));
        let place = json!({"item_id": item["id"], "output_index": self.items.len()});
        let arguments = call.arguments.as_str();
        self.events.push_halves(arguments, |events, half| {
            emit(events, &format!("{kind}_{field}.delta"), with(&place, "delta", half));
        });
        emit(&mut self.events, &format!("{kind}_{field}.done"), with(&place, field, arguments));
        self.close(with(&item, field, arguments));
    }

    fn open(&mut self, prefix: &str, mut item: Value) -> Value {
        let index = self.items.len();
        item["id"] = format!("{prefix}_{}_{index}", self.number).into();
        item["status"] = "in_progress".into();
        emit(&mut self.events, "output_item.added", json!({"output_index": index, "item": item}));
        item
    }

    fn close(&mut self, mut item: Value) {
        let index = self.items.len();
        item["status"] = "completed".into();
        emit(&mut self.events, "output_item.done", json!({"output_index": index, "item": item}));
        self.items.push(item);
    }
}

fn emit(events: &mut Events, kind: &str, mut event: Value) {
    event["type"] = format!("response.{kind}").into();
    event["sequence_number"] = events.count.into();
    events.push(event);
}

fn with(object: &Value, field: &str, value: impl Into<Value>) -> Value {
    let mut object = object.clone();
    object[field] = value.into();
    object
}
