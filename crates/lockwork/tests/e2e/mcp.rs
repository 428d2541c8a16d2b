//! MCP servers' tools, relayed from the host.

mod binding;
mod managing;
mod misbehaving;
mod programs;
mod reference;
pub mod rogue;

use std::io;

use lockwork_testkit::{Purpose, World, which};
use serde_json::Value;

/// Never the reference server's tool that fetches a URL.
const HARMLESS: &str = "echo,get-*,trigger-long-running-operation";

/// Gives `world` the reference server over stdio. A run with the flags is offered `mcp_echo`
/// (`message`) and `mcp_get_sum` (`a`, `b`), among others.
pub fn with_everything(world: World) -> io::Result<(World, Vec<&'static str>)> {
    let [node, script] = everything()?;
    let add = ["mcp", "add", "everything", "--tool", HARMLESS, "--", &node, &script, "stdio"];
    world.lockwork(add).exits(0);
    Ok((world, vec!["--mcp", "everything"]))
}

/// The command that starts the reference server.
fn everything() -> io::Result<[String; 2]> {
    let command = [which("node")?, which("mcp-server-everything")?.canonicalize()?];
    Ok(command.map(|path| path.to_string_lossy().into_owned()))
}

/// A connection named `tools`, to a server on loopback.
fn connect<'a>(world: &World, url: &'a str, more: impl IntoIterator<Item = &'a str>) {
    let add = ["mcp", "add", "tools", url];
    world.lockwork(add.into_iter().chain(more).chain(["--allow-private-network"])).exits(0);
}

fn events(world: &World, run: &str, kind: &str) -> Vec<Value> {
    let log = world.runs(["tail", run]).exits(0).stdout;
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.filter(|event| event["type"] == kind).collect()
}

/// Why the run had to do without its connection.
#[track_caller]
fn refusal(world: &World, run: &str) -> String {
    let [event] = events(world, run, "mcp.binding_refused").try_into().expect("one refusal");
    event["reason"].as_str().unwrap().to_owned()
}

/// Those in the agent's latest request.
fn offered(world: &World) -> Vec<String> {
    let mut names = world.model().requests_for(Purpose::Agent).pop().unwrap().tool_names();
    names.retain(|name| name.starts_with("mcp_"));
    names
}

/// Each result in the agent's latest request, without its frame, and after `!` if it is an error.
fn results(world: &World) -> Vec<String> {
    let bare = |result: lockwork_testkit::ToolResult| {
        let framed = result.text.split_once("<mcp-result>\n");
        let inside = framed.and_then(|(_, rest)| rest.strip_suffix("\n</mcp-result>"));
        format!("{}{}", if result.is_error { "!" } else { "" }, inside.unwrap_or(&result.text))
    };
    world.tool_results().into_iter().map(bare).collect()
}
