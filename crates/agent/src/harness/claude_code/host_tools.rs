//! The host's tools, which Claude Code asks for in MCP's words over its own stream.

use lockwork_core::Result;
use lockwork_model::ToolSpec;
use serde_json::{Value, json};

use crate::harness::driver::Brief;
use crate::harness::talk::{Talk, text};

pub(super) const SERVER: &str = "host";
const PREFIX: &str = "mcp__host__";
const METHOD_NOT_FOUND: i32 = -32601;

pub(super) fn is_offered(name: &str, brief: &Brief) -> bool {
    name.strip_prefix(PREFIX).is_some_and(|name| brief.offered.iter().any(|it| it.name == name))
}

pub(super) async fn answer(message: &Value, brief: &Brief, talk: &mut Talk) -> Result<Value> {
    let (id, params) = (&message["id"], &message["params"]);
    let result = match text(&message["method"]) {
        "initialize" => json!({
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": SERVER, "version": env!("CARGO_PKG_VERSION")},
        }),
        "tools/list" => json!({"tools": Vec::from_iter(brief.offered.iter().map(listed))}),
        "tools/call" => {
            let call_id = params["_meta"]["claudecode/toolUseId"]
                .as_str()
                .map_or_else(|| id.to_string(), str::to_owned);
            let result =
                talk.call(&call_id, text(&params["name"]), params["arguments"].clone()).await?;
            json!({"content": [{"type": "text", "text": result.text}], "isError": result.is_error})
        }
        method if method == "ping" || id.is_null() => json!({}),
        _ => {
            let error = json!({"code": METHOD_NOT_FOUND, "message": "not supported"});
            return Ok(json!({"jsonrpc": "2.0", "id": id, "error": error}));
        }
    };
    // Its stream wants an answer to a notification too.
    let id = if id.is_null() { 0.into() } else { id.clone() };
    Ok(json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

fn listed(tool: &ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "inputSchema": tool.parameters})
}
