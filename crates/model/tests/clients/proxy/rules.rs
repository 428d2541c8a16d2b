use lockwork_core::RunEvent;
use lockwork_testkit::Wire::{self, Chat, Messages, Responses};
use serde_json::{Value, json};

use super::{OPEN, Stand, always_done};

fn said(block: Value) -> Value {
    json!({"messages": [{"role": "user", "content": [block]}]})
}

fn result(block: Value) -> Value {
    said(json!({"type": "tool_result", "tool_use_id": "a", "content": [block]}))
}

fn item(item: Value) -> Value {
    json!({"input": [item]})
}

fn part(part: Value) -> Value {
    item(json!({"type": "function_call_output", "call_id": "a", "output": [part]}))
}

fn tool(tool: Value) -> Value {
    json!({"tools": [tool]})
}

async fn assert_refused(stand: &Stand, body: String, reason: &str) {
    let (status, text) = stand.call_with(body.clone()).await;
    assert!(status == 400 && text.contains(reason), "{body}: {text}");
    assert!(stand.server.requests().is_empty());
}

#[tokio::test]
async fn the_provider_reaches_the_network_only_for_a_run_whose_own_is_open() {
    let url = "https://example.test/a";
    let image = json!({"type": "image", "source": {"type": "url", "url": url}});
    let search = json!({"type": "web_search_20260318", "name": "web_search"});
    let added = json!({"type": "tool_definition", "definition": search});
    let space = json!({"type": "namespace", "name": "a", "tools": [{"type": "web_search"}]});
    for (wire, fields) in [
        (Messages, tool(search)),
        (Messages, tool(json!({"type": "code_execution_20260521", "name": "code_execution"}))),
        (Messages, json!({"mcp_servers": [{"type": "url", "url": url, "name": "a"}]})),
        (Messages, said(json!({"type": "tool_addition", "tool": added}))),
        (Messages, said(image.clone())),
        (
            Messages,
            result(json!({"type": "document", "source": {"type": "content", "content": [image]}})),
        ),
        (Responses, tool(json!({"type": "mcp", "server_label": "a", "server_url": url}))),
        (Responses, tool(json!({"type": "code_interpreter", "container": {"type": "auto"}}))),
        (
            Responses,
            item(json!({"type": "additional_tools", "role": "developer", "tools": [space]})),
        ),
        (Responses, item(json!({"type": "tool_search_output", "tools": [{"type": "web_search"}]}))),
        (Responses, part(json!({"type": "input_image", "image_url": url}))),
        (Responses, part(json!({"type": "input_file", "file_url": url}))),
        (Chat, json!({"web_search_options": {}})),
        (Chat, said(json!({"type": "image_url", "image_url": {"url": url}}))),
        (Chat, said(json!({"type": "file", "file": {"file_data": url}}))),
    ] {
        let closed = Stand::new(wire, always_done());
        assert_refused(&closed, closed.body(fields.clone()), "reach the network").await;
        let open = Stand::under(OPEN, wire, always_done());
        assert_eq!(open.call_with(open.body(fields)).await.0, 200);
        assert!(open.books.asks()[0].input_tokens >= open.proxy.model().info().context_window);
    }
}

#[tokio::test]
async fn what_is_stored_or_unmetered_or_new_never_passes() {
    let (stored, unmetered) = ("stored at the provider", "cannot meter");
    let files = json!({"type": "auto", "file_ids": ["a"]});
    for (wire, fields, reason) in [
        (Messages, json!({"container": "a"}), stored),
        (
            Messages,
            result(json!({"type": "image", "source": {"type": "file", "file_id": "a"}})),
            stored,
        ),
        (Messages, said(json!({"type": "container_upload", "file_id": "a"})), stored),
        (Responses, json!({"previous_response_id": "a"}), stored),
        (Responses, json!({"conversation": {"id": "a"}}), stored),
        (Responses, json!({"prompt": {"id": "a"}}), stored),
        (Responses, item(json!({"type": "item_reference", "id": "a"})), stored),
        (Responses, item(json!({"id": "a"})), stored),
        (Responses, part(json!({"type": "input_image", "file_id": "a"})), stored),
        (Responses, tool(json!({"type": "file_search", "vector_store_ids": ["a"]})), stored),
        (Responses, tool(json!({"type": "code_interpreter", "container": "a"})), stored),
        (Responses, tool(json!({"type": "code_interpreter", "container": files})), stored),
        (Responses, tool(json!({"type": "mcp", "connector_id": "a"})), stored),
        (Chat, said(json!({"type": "file", "file": {"file_id": "a"}})), stored),
        (Messages, json!({"inference_geo": "us"}), unmetered),
        (
            Messages,
            json!({"context_management": {"edits": [{"type": "compact_20260112"}]}}),
            unmetered,
        ),
        (Messages, tool(json!({"type": "advisor_20260301", "name": "advisor"})), unmetered),
        (Responses, json!({"context_management": [{"type": "compaction"}]}), unmetered),
        (Responses, json!({"background": true}), unmetered),
        (Responses, json!({"reasoning": {"mode": "pro"}}), unmetered),
        (Responses, json!({"multi_agent": {"enabled": true}}), unmetered),
        (Messages, json!({"resumption": {"type": "enabled"}}), stored),
        (Chat, json!({"n": 2}), unmetered),
        (Chat, json!({"max_tokens": -1}), "`max_tokens` is not a whole number"),
        (Chat, json!({"stream": "true"}), "neither true nor false"),
        (
            Messages,
            tool(json!({"type": "teleport_20270101"})),
            "tool type `teleport_20270101` is unknown",
        ),
        (Messages, said(json!({"type": "hologram"})), "content type `hologram` is unknown"),
        (Responses, tool(json!({"type": "Web_Search"})), "`Web_Search` is unknown"),
    ] {
        let stand = Stand::under(OPEN, wire, always_done());
        assert_refused(&stand, stand.body(fields), reason).await;
    }
}

#[tokio::test]
async fn a_request_that_two_parsers_could_read_differently_is_refused() {
    let stand = Stand::new(Responses, always_done());
    for (more, reason) in [
        (r#""model":"gpt-6-astra""#, "`model` is given twice"),
        (r#""Model":"gpt-6-astra""#, "must be written `model`"),
        (r#""previousResponseId":"a""#, "must be written `previous_response_id`"),
        (r#""t\u006fols":[{"type":"web_search"}]"#, "without escapes"),
        (r#""toolſ":[{"type":"web_search"}]"#, "plain ASCII"),
        (r#""tools":[{"type":"function","type":"web_search"}]"#, "`type` is given twice"),
        (r#""tools":[{"name":"a","TYPE":"web_search"}]"#, "must be written `type`"),
        (r#""tools":[{"type":"w\u0065b_search"}]"#, "is unknown"),
        (r#""a":1} {"b":2"#, "trailing characters"),
    ] {
        assert_refused(&stand, format!(r#"{{"model":"gpt-6.2-sol",{more}}}"#), reason).await;
    }
    for body in ["", "[]", "{}", "null"] {
        assert_refused(&stand, body.to_owned(), "refused a call").await;
    }
    let events = stand.books.other_events();
    assert!(events.len() == 10 && events.iter().all(|it| matches!(it, RunEvent::Notice { .. })));
}

#[tokio::test]
async fn schemas_arguments_and_inline_images_may_hold_anything() {
    let data = json!({"file_id": "a", "Type": "é", "tools": [{"type": "web_search"}]});
    let inline = "data:image/png;base64,AAAA";
    for (wire, fields) in [
        (Messages, tool(json!({"name": "a", "input_schema": {"properties": data}}))),
        (Messages, said(json!({"type": "tool_use", "id": "a", "name": "a", "input": data}))),
        (Responses, tool(json!({"type": "function", "name": "a", "parameters": data}))),
        (Responses, part(json!({"type": "input_image", "image_url": inline, "file_id": null}))),
        (Responses, item(json!({"type": "configuration_update", "reasoning": {"effort": "low"}}))),
        (Chat, said(json!({"type": "image_url", "image_url": {"url": inline}}))),
    ] {
        let stand = Stand::new(wire, always_done());
        let (status, text) = stand.call_with(stand.body(fields)).await;
        assert_eq!(status, 200, "{text}");
    }
}

#[tokio::test]
async fn what_would_change_the_price_or_be_stored_is_pinned() {
    let cached = |ttl| said(json!({"type": "text", "text": "a", "cache_control": {"ttl": ttl}}));
    let usage = json!({"stream_options": {"include_usage": true}});
    let bare = item(json!({"type": "reasoning", "summary": []}));
    let rows: [(Wire, _, _); _] = [
        (Messages, cached("1h"), cached("5m")),
        (Messages, json!({"speed": "fast"}), json!({"speed": "standard"})),
        (Messages, json!({"service_tier": "auto"}), json!({"service_tier": "standard_only"})),
        (Messages, json!({"fallbacks": [{"model": "a"}]}), json!({"fallbacks": null})),
        (Responses, json!({}), json!({"store": false})),
        (Responses, json!({"store": null}), json!({"store": false})),
        (Responses, json!({"service_tier": "priority"}), json!({"service_tier": "default"})),
        (
            Responses,
            json!({"prompt_cache_options": {"ttl": "12h"}}),
            json!({"prompt_cache_options": {"ttl": "30m"}}),
        ),
        (Responses, item(json!({"type": "reasoning", "id": "rs_1", "summary": []})), bare),
        (Chat, json!({"store": true}), json!({"store": false})),
        (Chat, json!({}), usage.clone()),
        (Chat, json!({"stream_options": null}), usage.clone()),
        (Chat, json!({"stream_options": {}}), usage.clone()),
        (Chat, json!({"stream_options": {"include_usage": false}}), usage),
        (
            Chat,
            json!({"stream_options": {"a": 1}}),
            json!({"stream_options": {"a": 1, "include_usage": true}}),
        ),
    ];
    for (wire, asked, pinned) in rows {
        let stand = Stand::new(wire, always_done());
        assert_eq!(stand.call_with(stand.body(asked)).await.0, 200);
        for (key, value) in pinned.as_object().unwrap() {
            assert_eq!(stand.sent()[key], *value);
        }
    }

    let stand = Stand::new(Messages, always_done());
    stand.call_with(r#"{"model":"claude-sonnet-5-6", "fallbacks": [{"model": "a"}] }"#).await;
    assert_eq!(stand.sent(), json!({"model": "claude-sonnet-5-6", "max_tokens": 128_000}));
}
